//! Turns a stream of reports into samples and totals.
//!
//! The decoder subtracts each report from the next, and adds the differences up until they span a sample's
//! period. It then runs the set's equations on those sums, and adds the sums to those of the whole run.
//!
//! A report's timestamp has only 32 bits, and wraps within minutes. Between neighbouring reports the
//! difference is still right, so the decoder keeps the time in 64 bits by adding the differences up.
//!
//! Reports can be lost. The counters run on meanwhile, so after one lost report the next difference is still
//! right if the gap was too short for a counter to wrap twice. Such a gap is *bridged*: its counts reach the
//! totals. After a longer gap, or when the kernel's buffer overflowed, they are left out. A gap shows as a
//! sample with no values, unless it was bridged and fits within one period.
//!
//! ```text
//! reports  r   r   r   r   r   (lost)       r   r   r   r
//! samples  |-----------|---|- - no values - |-----------|
//! ```

use super::bytes::u32_at;
use super::device::Device;
use super::layout::{Differences, Layout, MAX_REPORT_BYTES, SUM_COUNT, Sums};
use super::set::Set;
use framelight_capture::{ContextRun, CounterSample, CounterTotals};
use framelight_formulas::Value;
use std::collections::BTreeMap;

const NO_CONTEXT: u32 = u32::MAX;
/// A longer gap may hide a whole wrap of a busy counter.
const MAX_BRIDGED_NS: u64 = 50_000_000;
/// Why the unit wrote a report. Each reason has a bit in the report's first word, from `FIRST_REASON_BIT` up.
const REASONS: [&str; 7] =
    ["timer", "trigger-1", "trigger-2", "context-switch", "go-transition", "clock-change", "register-write"];
const FIRST_REASON_BIT: u32 = 19;
const REASON_COMBINATIONS: usize = 1 << REASONS.len();
const MAX_RUNS_PER_SAMPLE: usize = 10_000;
/// A damaged timestamp must not give a time that overflows in later sums.
const MAX_TIME_NS: i128 = 1 << 59;

/// The worse loss comes later.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Loss {
    Report,
    Buffer,
}

/// One moment by the reports' clock and by the samples'.
#[derive(Clone, Copy, Default)]
struct Anchor {
    ticks: u64,
    ns: u64,
}

/// A stretch in which the GPU ran one context.
struct Run {
    start_ticks: u64,
    end_ticks: u64,
    context: u32,
}

pub struct Decoder {
    pub set: Set,
    /// The finished samples, for the caller to take.
    pub samples: Vec<CounterSample>,

    layout: Layout,
    timestamp_hz: u64,
    /// A report's context is valid if its first word has all of these bits. Haswell's never is.
    context_valid_bits: Option<u32>,
    /// How many of `REASONS` this chip has.
    reason_count: usize,
    /// With 0 each pair of reports is a sample, and with `None` there are only totals.
    min_sample_ticks: Option<u64>,
    anchor: Option<Anchor>,

    previous_report: [u8; MAX_REPORT_BYTES],
    /// The previous report's timestamp, in 64 bits.
    previous_ticks: Option<u64>,
    /// The worst loss since the previous report.
    loss: Option<Loss>,

    // The sample that is in progress.
    sample_start_ticks: u64,
    runs: Vec<Run>,
    differences: Differences,

    // The whole run.
    sums: Sums,
    /// How many reports have had each combination of the reasons' bits.
    reports_by_reasons: [u64; REASON_COMBINATIONS],
    totals: CounterTotals,
}

/// A count stays exact as long as it fits a signed 64-bit integer.
fn to_json(value: Value) -> Option<serde_json::Number> {
    match value {
        Value::Whole(whole) if whole <= i64::MAX as u128 => Some((whole as u64).into()),
        other => serde_json::Number::from_f64(other.real()),
    }
}

impl Decoder {
    /// A sample ends at the first report after `min_sample_ns`. With `None` there are only totals.
    pub fn new(set: Set, device: &Device, min_sample_ns: Option<u64>) -> Self {
        let layout = set.layout;
        let (context_valid_bits, reason_count) = match device.generation() {
            _ if layout == Layout::Haswell => (None, 0),
            ..90 => (Some(1 << 25), 5),
            90..120 => (Some(1 << 16), 6),
            _ => (Some(0), 7),
        };
        let timestamp_hz = device.timestamp_hz.max(1);
        let to_ticks = |ns: u64| (u128::from(ns) * u128::from(timestamp_hz) / 1_000_000_000) as u64;
        Self {
            set,
            samples: Vec::new(),
            layout,
            timestamp_hz,
            context_valid_bits,
            reason_count,
            min_sample_ticks: min_sample_ns.map(to_ticks),
            anchor: None,
            previous_report: [0; MAX_REPORT_BYTES],
            previous_ticks: None,
            loss: None,
            sample_start_ticks: 0,
            runs: Vec::new(),
            differences: Differences::default(),
            sums: [0; SUM_COUNT],
            reports_by_reasons: [0; REASON_COMBINATIONS],
            totals: CounterTotals::default(),
        }
    }

    /// Ties the GPU's clock to the CPU's anew, so that the samples' times follow the CPU's as the two drift.
    pub fn tie_clocks(&mut self, ticks: u64, ns: u64) {
        self.anchor = Some(Anchor { ticks, ns });
    }

    /// Notes the GPU's time in all 64 bits, which places the reports after a loss. The clocks are tied only
    /// if nothing has come before, so that the samples' times keep to the GPU's clock.
    pub fn note_gpu_time(&mut self, ticks: u64, ns: u64) {
        let is_first = self.anchor.is_none() && self.previous_ticks.is_none();
        self.tie_clocks(ticks, if is_first { ns } else { self.to_ns(ticks) });
    }

    /// The time of the latest report.
    pub fn latest_ns(&self) -> Option<u64> {
        self.previous_ticks.map(|ticks| self.to_ns(ticks))
    }

    fn to_ns(&self, ticks: u64) -> u64 {
        let anchor = self.anchor.unwrap_or_default();
        let elapsed_ticks = i128::from(ticks) - i128::from(anchor.ticks);
        let elapsed_ns = elapsed_ticks * 1_000_000_000 / i128::from(self.timestamp_hz);
        (i128::from(anchor.ns) + elapsed_ns).clamp(0, MAX_TIME_NS) as u64
    }

    pub fn add_loss(&mut self, loss: Loss) {
        self.totals.losses += 1;
        self.loss = self.loss.max(Some(loss));
    }

    /// The report must have the layout's size.
    #[inline(always)]
    pub fn add_report(&mut self, report: &[u8]) {
        let ticks = match self.previous_ticks {
            Some(previous_ticks) if self.loss.is_none() => self.add_pair(previous_ticks, report),
            _ => self.resume(report),
        };
        self.previous_ticks = Some(ticks);
        self.totals.reports += 1;
        self.reports_by_reasons[(u32_at(report, 0) >> FIRST_REASON_BIT) as usize % REASON_COMBINATIONS] += 1;
        self.previous_report[..report.len()].copy_from_slice(report);
    }

    /// Adds what happened between the previous report and this one, and returns this one's time.
    #[inline(always)]
    fn add_pair(&mut self, previous_ticks: u64, report: &[u8]) -> u64 {
        let previous = &self.previous_report[..report.len()];
        let elapsed = self.layout.timestamp(report).wrapping_sub(self.layout.timestamp(previous));
        let ticks = previous_ticks.saturating_add(elapsed.into());
        self.differences.add(self.layout, previous, report);
        if let Some(min_sample_ticks) = self.min_sample_ticks {
            // The time between two reports belongs to the earlier one's context.
            if let Some(context) = self.context_of(previous) {
                self.add_run(Run { start_ticks: previous_ticks, end_ticks: ticks, context });
            }
            if ticks - self.sample_start_ticks >= min_sample_ticks {
                self.end_sample(ticks);
            }
        }
        ticks
    }

    #[inline(always)]
    fn context_of(&self, report: &[u8]) -> Option<u32> {
        let valid_bits = self.context_valid_bits?;
        let context = self.layout.context(report);
        (u32_at(report, 0) & valid_bits == valid_bits && context != NO_CONTEXT).then_some(context)
    }

    #[inline(always)]
    fn add_run(&mut self, run: Run) {
        if let Some(last) = self.runs.last_mut()
            && last.end_ticks == run.start_ticks
            && last.context == run.context
        {
            last.end_ticks = run.end_ticks;
        } else if self.runs.len() < MAX_RUNS_PER_SAMPLE {
            self.runs.push(run);
        }
    }

    /// Takes the first report of all or the first after a loss, and returns its time.
    #[cold]
    fn resume(&mut self, report: &[u8]) -> u64 {
        let timestamp = self.layout.timestamp(report);
        // Of all the times that end in these 32 bits, this is the nearest to the anchor.
        let near_anchor = self.anchor.map(|anchor| {
            let from_anchor = timestamp.wrapping_sub(anchor.ticks as u32) as i32;
            anchor.ticks.saturating_add_signed(from_anchor.into())
        });
        let loss = self.loss.take();
        let Some(previous_ticks) = self.previous_ticks else {
            self.sample_start_ticks = near_anchor.unwrap_or(timestamp.into());
            return self.sample_start_ticks;
        };
        let earliest = previous_ticks.saturating_add(timestamp.wrapping_sub(previous_ticks as u32).into());
        let ticks = earliest.max(near_anchor.unwrap_or(0));

        let is_bridged =
            loss == Some(Loss::Report) && self.to_ns(ticks) - self.to_ns(previous_ticks) <= MAX_BRIDGED_NS;
        let outlasts_a_sample = self.min_sample_ticks.is_some_and(|period| period < ticks - previous_ticks);
        let shows_as_gap = !is_bridged || outlasts_a_sample;
        if shows_as_gap {
            self.end_sample(previous_ticks);
        }
        if is_bridged {
            self.differences.add(self.layout, &self.previous_report[..report.len()], report);
        }
        if shows_as_gap {
            self.end_gap(ticks);
        }
        ticks
    }

    fn end_sample(&mut self, ticks: u64) {
        let has_length = ticks > self.sample_start_ticks;
        let (sample, sums) = self.end_interval(ticks);
        if self.min_sample_ticks.is_some() && has_length {
            let values = self.set.evaluate(&sums).map(|value| value.map(Value::real)).collect();
            self.samples.push(CounterSample { values, ..sample });
        }
    }

    fn end_gap(&mut self, ticks: u64) {
        let (sample, _) = self.end_interval(ticks);
        if self.min_sample_ticks.is_some() {
            self.samples.push(sample);
        }
    }

    /// Adds the interval that ends at `ticks` to the totals, and begins the next. Returns its sums, and a
    /// sample of it that has no values yet.
    fn end_interval(&mut self, ticks: u64) -> (CounterSample, Sums) {
        let sums = std::mem::take(&mut self.differences).sums(self.layout);
        for (total, more) in self.sums.iter_mut().zip(sums) {
            *total = total.saturating_add(more);
        }
        let start_ticks = std::mem::replace(&mut self.sample_start_ticks, ticks);
        // The clocks may have been tied anew since the last sample ended. That must leave no gap or overlap
        // between two samples, and must not cut a context's run in two.
        let start_ns = if self.totals.end_ns > 0 { self.totals.end_ns } else { self.to_ns(start_ticks) };
        let end_ns = self.to_ns(ticks).max(start_ns);
        self.totals.end_ns = end_ns;
        let within =
            |ticks| if ticks == start_ticks { start_ns } else { self.to_ns(ticks).clamp(start_ns, end_ns) };
        let contexts = self.runs.iter().map(|run| ContextRun {
            start_ns: within(run.start_ticks),
            duration_ns: within(run.end_ticks) - within(run.start_ticks),
            context: run.context,
        });
        let sample = CounterSample {
            start_ns,
            duration_ns: end_ns - start_ns,
            values: Vec::new(),
            contexts: contexts.collect(),
        };
        self.runs.clear();
        (sample, sums)
    }

    fn reports_by_reason(&self) -> BTreeMap<String, u64> {
        let mut counts = BTreeMap::new();
        for (bit, &reason) in REASONS[..self.reason_count].iter().enumerate() {
            let with_bit = (0..REASON_COMBINATIONS).filter(|combination| combination & (1 << bit) != 0);
            let count = with_bit.map(|combination| self.reports_by_reasons[combination]).sum();
            if count > 0 {
                counts.insert(reason.into(), count);
            }
        }
        counts
    }

    /// Ends the last sample. With fewer than two reports, no counter has a total.
    pub fn finish(&mut self) -> CounterTotals {
        if let Some(ticks) = self.previous_ticks {
            self.end_sample(ticks);
        }
        let has_pair = self.totals.reports > 1;
        let values = self.set.evaluate(&self.sums).map(|value| if has_pair { to_json(value?) } else { None });
        CounterTotals { values: values.collect(), reasons: self.reports_by_reason(), ..self.totals.clone() }
    }
}
