//! Follows the GStreamer pipelines of a recording as it grows, for the flight recorder and the terminal.

use framelight_analysis::explain::{Clues, ThreadHistories, explain_burst};
use framelight_analysis::frames::Distribution;
use framelight_analysis::gstreamer::{Burst, LONGEST_DELAY_NS, Pipeline, PipelineFold, Reading, Stall};
use framelight_analysis::scope::Scope;
use framelight_analysis::units::{counted, duration, percent, printable};
use framelight_capture::{Block, Facts};
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// A stall's waits are remembered for this long.
const HISTORY_NS: u64 = 30_000_000_000;
/// The fold begins again once it holds this many elements that are gone, so that a service cannot fill it.
const MOST_GONE: usize = 10_000;
const LINE_INTERVAL_NS: u64 = 1_000_000_000;
const SINKS_IN_LINE: usize = 3;

pub struct LivePipelines {
    fold: PipelineFold,
    threads: ThreadHistories,
    /// The drops that earlier folds counted.
    earlier_drops: u64,
}

fn new_fold() -> PipelineFold {
    PipelineFold::by_path(&Facts::default(), &Scope::of(None)).with_readings()
}

impl Default for LivePipelines {
    fn default() -> Self {
        Self { fold: new_fold(), threads: ThreadHistories::default(), earlier_drops: 0 }
    }
}

impl LivePipelines {
    pub fn add_block(&mut self, block: &Block, facts: &Facts) {
        self.fold.learn(facts);
        if self.fold.instances() > 0 {
            self.fold.add(block);
            self.threads.add_block(block);
        }
    }

    /// The recording pauses here.
    pub fn interrupt(&mut self) {
        self.fold.interrupt();
    }

    /// What has been read since the last time. `u64::MAX` is the end of the recording.
    pub fn take_readings(&mut self, now_ns: u64) -> Vec<Reading> {
        self.fold.end_bursts(now_ns.saturating_sub(LONGEST_DELAY_NS));
        self.fold.take_readings()
    }

    /// Call it only when no reading or burst is still to be named, since rows may change.
    pub fn forget_old(&mut self, now_ns: u64, facts: &Facts) {
        self.threads.forget_before(now_ns.saturating_sub(HISTORY_NS));
        if self.fold.instances() > facts.elements.len() + MOST_GONE {
            self.earlier_drops = self.drops();
            self.fold = new_fold();
        }
    }

    /// Since the recording began, with those of any burst that is still going on.
    fn drops(&self) -> u64 {
        let elements = &self.fold.so_far().elements;
        self.earlier_drops + elements.iter().map(|element| element.dropped + element.lost).sum::<u64>()
    }

    /// The longest stall that is going on, with its element's name.
    pub fn ongoing_stall(&self, now_ns: u64) -> Option<(Stall, &str)> {
        let stall = self.fold.ongoing_stall(now_ns.saturating_sub(LONGEST_DELAY_NS))?;
        let pipeline = self.fold.so_far();
        let name = pipeline.title(&pipeline.elements[stall.element]);
        Some((stall, name))
    }

    pub fn explain(&self, burst: &mut Burst, facts: &Facts, clues: &Clues) {
        explain_burst(burst, self.fold.so_far(), facts, &self.threads, clues);
    }
}

/// The buffers that reached one sink.
struct Arrivals {
    /// The first only starts the clock, and is not counted.
    span_ns: Range<u64>,
    buffers: u64,
}

/// The figures since the last line.
#[derive(Default)]
struct Figures {
    arrivals: BTreeMap<usize, Arrivals>,
    /// By the sink and the source.
    latencies: BTreeMap<(usize, usize), Distribution>,
    cpu_ns: BTreeMap<usize, u64>,
    /// When the first reading of a CPU clock was, and the last.
    cpu_span_ns: Option<Range<u64>>,
    bursts: Vec<Burst>,
}

/// The line that `--live` prints each second.
#[derive(Default)]
pub struct PipelineLine {
    pipelines: LivePipelines,
    figures: Figures,
    next_line_ns: u64,
}

impl PipelineLine {
    pub fn add_block(&mut self, block: &Block, facts: &Facts) {
        self.pipelines.add_block(block, facts);
        self.take_readings(0);
    }

    pub fn interrupt(&mut self) {
        self.pipelines.interrupt();
    }

    fn take_readings(&mut self, now_ns: u64) {
        let figures = &mut self.figures;
        for reading in self.pipelines.take_readings(now_ns) {
            match reading {
                Reading::Arrived { sink, time_ns, buffers } => match figures.arrivals.get_mut(&sink) {
                    Some(arrivals) => {
                        arrivals.span_ns.end = time_ns;
                        arrivals.buffers += buffers;
                    }
                    None => {
                        figures.arrivals.insert(sink, Arrivals { span_ns: time_ns..time_ns, buffers: 0 });
                    }
                },
                Reading::Latency { source, sink, latency_ns, .. } => {
                    figures.latencies.entry((sink, source)).or_default().add(latency_ns);
                }
                Reading::Cpu { element, span_ns, cpu_ns } => {
                    *figures.cpu_ns.entry(element).or_default() += cpu_ns;
                    let whole_ns = figures.cpu_span_ns.get_or_insert(span_ns.clone());
                    whole_ns.end = whole_ns.end.max(span_ns.end);
                }
                Reading::Burst(burst) => figures.bursts.push(*burst),
                Reading::Late { .. } | Reading::Level { .. } => {}
            }
        }
    }

    /// Prints a line if one is due, and a pipeline has run since the last. `u64::MAX` is the end of the recording.
    pub fn update(&mut self, now_ns: u64, facts: &Facts, clues: &Clues) {
        if now_ns < self.next_line_ns {
            return;
        }
        self.next_line_ns = (now_ns / LINE_INTERVAL_NS + 1).saturating_mul(LINE_INTERVAL_NS);
        self.take_readings(now_ns);
        let mut figures = std::mem::take(&mut self.figures);
        let mut parts = self.describe_sinks(&figures, facts);
        // The last line may cover too short a time for a buffer to have come.
        if now_ns < u64::MAX {
            parts.extend(self.describe_standstill(&figures, now_ns));
        }
        let worst = figures.bursts.iter_mut().max_by_key(|burst| burst.harm_ns());
        if let Some(burst) = worst {
            self.pipelines.explain(burst, facts, clues);
        }
        if !parts.is_empty() || !figures.bursts.is_empty() {
            parts.extend(describe_cpu(&figures, self.pipelines.fold.so_far()));
            parts.push(format!("{} so far", counted(self.pipelines.drops(), "drop")));
            parts
                .extend(figures.bursts.into_iter().map(|burst| burst.sentence).find(|text| !text.is_empty()));
            log::info!("{}", printable(&parts.join(" · ")));
        }
        self.pipelines.forget_old(now_ns, facts);
    }

    /// The sinks that got nothing though their pipelines run, and any stall that is going on.
    fn describe_standstill(&self, figures: &Figures, now_ns: u64) -> Vec<String> {
        let fold = &self.pipelines.fold;
        let pipeline = fold.so_far();
        let title = |element: usize| pipeline.title(&pipeline.elements[element]);
        let starved: BTreeSet<_> =
            fold.running_sinks().filter(|sink| !figures.arrivals.contains_key(sink)).collect();
        let mut parts = Vec::new();
        for &sink in starved.iter().take(SINKS_IN_LINE) {
            parts.push(format!("{}  0 buffers/s", title(sink)));
        }
        if let Some((stall, name)) = self.pipelines.ongoing_stall(now_ns) {
            parts.push(format!("{name} has stalled since {}", duration(stall.start_ns)));
        }
        parts
    }

    fn describe_sinks(&self, figures: &Figures, facts: &Facts) -> Vec<String> {
        let pipeline = self.pipelines.fold.so_far();
        let declared_ns = self.pipelines.fold.declared_latencies(facts);
        let mut parts = Vec::new();
        for (&sink, Arrivals { span_ns, buffers }) in figures.arrivals.iter().take(SINKS_IN_LINE) {
            let mut text = pipeline.title(&pipeline.elements[sink]).to_owned();
            if !span_ns.is_empty() {
                text += &format!(
                    "  {:.1} buffers/s",
                    *buffers as f64 * 1e9 / (span_ns.end - span_ns.start) as f64
                );
            }
            let of_sources = figures.latencies.range((sink, 0)..(sink + 1, 0));
            if let Some(latency_ns) = of_sources.filter_map(|(_, times)| times.percentile(50)).max() {
                text += &format!("  latency {}", duration(latency_ns));
            }
            if let Some(&ns @ 1..) = declared_ns.get(&sink) {
                text += &format!(" (declared {})", duration(ns));
            }
            parts.push(text);
        }
        if figures.arrivals.len() > SINKS_IN_LINE {
            parts.push(counted((figures.arrivals.len() - SINKS_IN_LINE) as u64, "more sink"));
        }
        parts
    }
}

fn describe_cpu(figures: &Figures, pipeline: &Pipeline) -> Option<String> {
    let span_ns = figures.cpu_span_ns.as_ref().filter(|span_ns| !span_ns.is_empty())?;
    let share = |ns| percent(ns, span_ns.end - span_ns.start);
    let (&costliest, &ns) = figures.cpu_ns.iter().max_by_key(|(_, ns)| **ns)?;
    let name = pipeline.title(&pipeline.elements[costliest]);
    Some(format!("CPU {} ({name} {})", share(figures.cpu_ns.values().sum()), share(ns)))
}
