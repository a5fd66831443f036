use super::{JsonArray, Source, print};
use crate::chain::{self, Logger, Shown};
use crate::terminal;
use framelight_analysis::calls::number_set::NumberSet;
use framelight_analysis::statistics::CounterFold;
use framelight_capture::Capture;
use serde_json::json;
use std::io::Write;

/// Prints named statistics for each frame, as buGLe's log lines
///
/// buGLe's standard statistics are built in. More come from ~/.bugle/statistics or BUGLE_STATISTICS,
/// and chains from ~/.bugle/filters or BUGLE_FILTERS.
#[derive(clap::Args)]
pub struct Stats {
    #[command(flatten)]
    source: Source,
    /// A statistic, such as "frames per second" or "calls per frame"
    #[arg(long, value_name = "NAME", num_args = 1..)]
    show: Vec<String>,
    /// Run this chain of filtersets over the capture [default, without --show: BUGLE_CHAIN]
    #[arg(long, value_name = "NAME")]
    chain: Option<String>,
    /// Only these frames, such as 7 or 10-20,35
    #[arg(long, value_name = "SET")]
    frames: Option<NumberSet>,
    /// Print the statistics as JSON
    #[arg(long)]
    json: bool,
}

impl Stats {
    pub fn run(self) -> anyhow::Result<()> {
        let name =
            self.chain.clone().or_else(|| chain::named_by_environment().filter(|_| self.show.is_empty()));
        let (chain, known) = (name.as_deref().map(chain::load).transpose()?, chain::Library::default());
        if chain.is_none() && self.show.is_empty() {
            anyhow::bail!("give --chain NAME, or --show with any of: {}", known.get()?.names().join(", "));
        }
        self.source.read(|capture| {
            let mut counters = CounterFold::default();
            let mut statistics = known.named(&self.show)?;
            for set in ["logstats", "showstats"] {
                statistics.extend(known.of_set(chain.as_ref(), set, &["show", "graph"])?);
            }
            statistics.iter().try_for_each(|statistic| counters.admit(statistic, Some(capture.names())))?;
            chain.iter().for_each(|chain| chain::warn_of_live_sets(chain, capture));
            let mut logger = Logger::new(chain.as_ref(), Shown::new(statistics), Some(&self.source.file))?;
            print(|out| self.write(capture, counters, &mut logger, out))
        })
    }

    fn write(
        &self,
        capture: &Capture,
        mut counters: CounterFold,
        logger: &mut Logger,
        out: &mut dyn Write,
    ) -> anyhow::Result<()> {
        let is_wanted = |pid, frame: Option<u64>| {
            self.source.pid.is_none_or(|only| only == pid)
                && self.frames.as_ref().is_none_or(|frames| frame.is_some_and(|frame| frames.contains(frame)))
        };
        let (names, mut array, mut has_printed) = (capture.names(), JsonArray::default(), false);
        for number in 0..=capture.summaries().len() {
            let mut rows = Vec::new();
            let mut take = |counters: &mut CounterFold, logger: &mut Logger| {
                while let Some(interval) = counters.next_interval() {
                    if !is_wanted(interval.pid, Some(interval.frame)) {
                        continue;
                    }
                    logger.interval(&interval, &counters.names);
                    rows.extend(logger.shown.values(&counters.names, &interval.from, &interval.to).filter(|_| self.json).map(|(instance, value)| {
                        json!({ "pid": interval.pid, "frame": interval.frame, "name": instance.statistic.name, "label": instance.label, "value": value })
                    }));
                }
            };
            match capture.block(number) {
                Some(block) => {
                    counters.begin(&block, names);
                    block.for_each_item(|item| {
                        logger.item(&block, names, item, is_wanted);
                        counters.add(&block, names, item);
                        take(&mut counters, logger);
                    });
                }
                None => {
                    counters.interrupt();
                    take(&mut counters, logger);
                }
            }
            if number == capture.summaries().len() {
                logger.finish(Some(capture))?;
            }
            let lines = logger.log.take_results();
            has_printed |= !lines.is_empty();
            rows.iter().try_for_each(|row| array.push(out, row))?;
            out.write_all(if self.json { &[] } else { lines.as_bytes() })?;
        }
        if !has_printed {
            let reason = if counters.wants_fragments() {
                "nothing has a value: fragments are counted only while recording, by a chain with stats_fragments"
            } else {
                "nothing has a value: that needs two frames, and counters that were measured"
            };
            // A chain may only be looking for errors, and then silence is a result.
            anyhow::ensure!(self.show.is_empty(), reason);
            terminal::note(reason);
        }
        Ok(if self.json { array.finish(out) } else { Ok(()) }?)
    }
}
