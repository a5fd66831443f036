use super::{JsonArray, Source, print};
use crate::terminal;
use framelight_analysis::calls::number_set::NumberSet;
use framelight_analysis::statistics::CounterFold;
use framelight_capture::{Block, Capture, FrameNumber};
use framelight_import::bugle::Chain;
use framelight_live::chain::{self, KnownStatistics, Logger, ShownStatistics};
use serde_json::{Value, json};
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
    frames: Option<NumberSet<FrameNumber>>,
    /// Print the statistics as JSON
    #[arg(long)]
    json: bool,
}

/// Also prints what is doubtful in it.
pub fn load_chain(name: &str) -> anyhow::Result<Chain> {
    let chain = chain::load(name)?;
    for warning in &chain.warnings {
        terminal::warning(warning);
        terminal::point_at(warning);
    }
    Ok(chain)
}

/// One pass over a capture.
struct Pass<'a> {
    flags: &'a Stats,
    counters: CounterFold,
    logger: Logger,
    /// For `--json`, those that have not been printed.
    rows: Vec<Value>,
    array: JsonArray,
    has_results: bool,
}

impl Pass<'_> {
    fn take_intervals(&mut self) {
        while let Some(interval) = self.counters.next_interval() {
            if !self.flags.is_wanted(interval.pid, Some(interval.frame)) {
                continue;
            }
            self.logger.interval(&interval, &self.counters.names);
            if self.flags.json {
                for (instance, value) in
                    self.logger.shown.values(&self.counters.names, &interval.from, &interval.to)
                {
                    self.rows.push(json!({
                        "pid": interval.pid,
                        "frame": interval.frame,
                        "name": instance.statistic.name,
                        "label": instance.label,
                        "value": value,
                    }));
                }
            }
        }
    }

    fn add(&mut self, block: &Block, capture: &Capture) {
        let names = capture.names();
        self.counters.begin(block, names);
        block.for_each_item(|item| {
            self.logger.item(block, names, item, |pid, frame| self.flags.is_wanted(pid, frame));
            self.counters.add(block, names, item);
            self.take_intervals();
        });
    }

    /// At a damaged block, and at the end.
    fn interrupt(&mut self) {
        self.counters.interrupt();
        self.take_intervals();
    }

    fn print_results(&mut self, out: &mut dyn Write) -> std::io::Result<()> {
        let lines = self.logger.log.take_results();
        self.has_results |= !lines.is_empty();
        if !self.flags.json {
            return out.write_all(lines.as_bytes());
        }
        for row in self.rows.drain(..) {
            self.array.push(out, &row)?;
        }
        Ok(())
    }

    fn run(mut self, capture: &Capture, out: &mut dyn Write) -> anyhow::Result<()> {
        for number in 0..capture.summaries().len() {
            match capture.block(number) {
                Some(block) => self.add(&block, capture),
                None => self.interrupt(),
            }
            self.print_results(out)?;
        }
        self.interrupt();
        self.logger.finish(Some(capture))?;
        self.print_results(out)?;
        if !self.has_results {
            let reason = if self.counters.wants_fragments() {
                "nothing has a value: fragments are counted only while recording, by a chain with stats_fragments"
            } else {
                "nothing has a value: that needs two frames, and counters that were measured"
            };
            // A chain may only be looking for errors, and then silence is a result.
            anyhow::ensure!(self.flags.show.is_empty(), reason);
            terminal::note(reason);
        }
        if self.flags.json {
            self.array.finish(out)?;
        }
        Ok(())
    }
}

impl Stats {
    fn is_wanted(&self, pid: u32, frame: Option<FrameNumber>) -> bool {
        self.source.pid.is_none_or(|only| only == pid)
            && self.frames.as_ref().is_none_or(|frames| frame.is_some_and(|frame| frames.contains(frame)))
    }

    pub fn run(self) -> anyhow::Result<()> {
        let mut name = self.chain.clone();
        if name.is_none() && self.show.is_empty() {
            name = chain::named_by_environment();
        }
        let chain = name.as_deref().map(load_chain).transpose()?;
        let known = KnownStatistics::default();
        if chain.is_none() && self.show.is_empty() {
            anyhow::bail!("give --chain NAME, or --show with any of: {}", known.get()?.names().join(", "));
        }
        self.source.read(|capture| {
            let mut statistics = known.named(&self.show)?;
            for set in ["logstats", "showstats"] {
                statistics.extend(known.of_set(chain.as_ref(), set, &["show", "graph"])?);
            }
            let mut counters = CounterFold::default();
            for statistic in &statistics {
                counters.admit(statistic, Some(capture.names()))?;
            }
            if let Some(chain) = &chain {
                chain::warn_of_live_sets(chain, capture);
            }
            let logger =
                Logger::new(chain.as_ref(), ShownStatistics::new(statistics), Some(&self.source.file))?;
            let pass = Pass {
                flags: &self,
                counters,
                logger,
                rows: Vec::new(),
                array: JsonArray::default(),
                has_results: false,
            };
            print(|out| pass.run(capture, out))
        })
    }
}
