//! Turns a stream of reports into samples and totals.

use super::layout::{Differences, LONGEST_REPORT, Layout, Sums, word};
use super::set::Set;
use framelight_capture::{ContextRun, CounterSample, CounterTotals};
use framelight_formulas::Value;

const NO_CONTEXT: u32 = u32::MAX;
/// Across a lost report, a longer pair may hide a whole wrap of a busy counter.
const LONGEST_BRIDGE_NS: u64 = 50_000_000;
/// By their bits in a report's first word.
const REASONS: [&str; 7] =
    ["timer", "trigger-1", "trigger-2", "context-switch", "go-transition", "clock-change", "register-write"];
const FIRST_REASON_BIT: u32 = 19;
const MOST_RUNS_IN_A_SAMPLE: usize = 10_000;

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Loss {
    Report,
    Buffer,
}

pub struct Decoder {
    pub set: Set,
    layout: Layout,
    hz: u64,
    /// The bit of a report's first word that says that its context is valid, or 0 if it always is.
    validity: Option<u32>,
    /// How many ticks a sample has at least. With 0 each pair of reports is one, and with `None` there are none.
    period: Option<u64>,
    previous: [u8; LONGEST_REPORT],
    /// The last report's timestamp, without its wraps.
    ticks: Option<u64>,
    /// One moment in ticks and in nanoseconds.
    anchor: Option<(u64, u64)>,
    loss: Option<Loss>,
    /// When the sample began, and the contexts that it has had, in ticks.
    since: u64,
    runs: Vec<(u64, u64, u32)>,
    differences: Differences,
    sums: Sums,
    /// How many reports had each combination of reasons, and which bits are reasons on this chip.
    reasons: [u64; 1 << REASONS.len()],
    reason_count: usize,
    totals: CounterTotals,
    pub samples: Vec<CounterSample>,
}

impl Decoder {
    pub fn new(set: Set, device: &super::Device, period_ns: Option<u64>) -> Self {
        let layout = set.layout;
        let (validity, reason_count) = match device.generation() {
            _ if layout == Layout::Haswell => (None, 0),
            ..90 => (Some(1 << 25), 5),
            90..120 => (Some(1 << 16), 6),
            _ => (Some(0), 7),
        };
        let hz = device.timestamp_hz.max(1);
        let period = period_ns.map(|ns| (u128::from(ns) * u128::from(hz) / 1_000_000_000) as u64);
        let (ticks, anchor, loss, since, runs, differences, totals, samples) = Default::default();
        Self {
            set,
            layout,
            hz,
            validity,
            period,
            previous: [0; LONGEST_REPORT],
            ticks,
            anchor,
            loss,
            since,
            runs,
            differences,
            sums: [0; 82],
            reasons: [0; 1 << REASONS.len()],
            reason_count,
            totals,
            samples,
        }
    }

    /// Tells the GPU's time, which places reports after a loss. The first also fixes the time of all, as does any if `follows`.
    pub fn correlate(&mut self, ticks: u64, ns: u64, follows: bool) {
        self.anchor = Some((
            ticks,
            if follows || self.anchor.is_none() && self.ticks.is_none() { ns } else { self.to_ns(ticks) },
        ));
    }

    pub fn latest_ns(&self) -> Option<u64> {
        self.ticks.map(|ticks| self.to_ns(ticks))
    }

    fn to_ns(&self, ticks: u64) -> u64 {
        let (anchor, ns) = self.anchor.unwrap_or_default();
        (i128::from(ns) + (i128::from(ticks) - i128::from(anchor)) * 1_000_000_000 / i128::from(self.hz))
            .clamp(0, 1 << 59) as u64
    }

    pub fn lose(&mut self, loss: Loss) {
        self.totals.losses += 1;
        self.loss = Some(self.loss.filter(|&worse| worse > loss).unwrap_or(loss));
    }

    /// Ends the sample at `ticks`. One that `is_lost` has no values.
    fn emit(&mut self, ticks: u64, is_lost: bool) {
        let sums = std::mem::take(&mut self.differences).sums(self.layout);
        self.sums.iter_mut().zip(sums).for_each(|(total, more)| *total = total.saturating_add(more));
        let (since, runs) = (std::mem::replace(&mut self.since, ticks), std::mem::take(&mut self.runs));
        let start_ns = if self.totals.end_ns > 0 { self.totals.end_ns } else { self.to_ns(since) };
        self.totals.end_ns = self.to_ns(ticks).max(start_ns);
        if self.period.is_some() && (ticks > since || is_lost) {
            // The clocks may have been tied anew since the last sample ended, which must not cut a run in two.
            let within = |ticks| {
                if ticks == since { start_ns } else { self.to_ns(ticks).clamp(start_ns, self.totals.end_ns) }
            };
            let contexts = runs
                .into_iter()
                .map(|(from, to, context)| ContextRun {
                    start_ns: within(from),
                    duration_ns: within(to) - within(from),
                    context,
                })
                .collect();
            let values = if is_lost {
                Vec::new()
            } else {
                self.set.evaluate(&sums).map(|value| value.map(Value::real)).collect()
            };
            self.samples.push(CounterSample {
                start_ns,
                duration_ns: self.totals.end_ns - start_ns,
                values,
                contexts,
            });
        }
    }

    /// For the first report, and one after a loss.
    #[cold]
    fn resume(&mut self, stamp: u32, report: &[u8]) -> u64 {
        let nearest = self
            .anchor
            .map(|(ticks, _)| ticks.saturating_add_signed((stamp.wrapping_sub(ticks as u32) as i32).into()));
        let (loss, Some(last)) = (self.loss.take(), self.ticks) else {
            self.since = nearest.unwrap_or(stamp.into());
            return self.since;
        };
        let ticks = last.saturating_add(stamp.wrapping_sub(last as u32).into()).max(nearest.unwrap_or(0));
        let is_bridged =
            loss == Some(Loss::Report) && self.to_ns(ticks) - self.to_ns(last) <= LONGEST_BRIDGE_NS;
        // The counters ran on meanwhile, so a longer sample is whole.
        let shows = !is_bridged || self.period.is_some_and(|period| period < ticks - last);
        shows.then(|| self.emit(last, false));
        is_bridged.then(|| self.differences.add(self.layout, &self.previous[..report.len()], report));
        shows.then(|| self.emit(ticks, true));
        ticks
    }

    /// It has the layout's size.
    #[inline(always)]
    pub fn report(&mut self, report: &[u8]) {
        let (stride, previous) = (self.layout.stride(), &self.previous[..report.len()]);
        let stamp = word(report, stride);
        let ticks = match self.ticks.filter(|_| self.loss.is_none()) {
            Some(last) => {
                let ticks = last.saturating_add(stamp.wrapping_sub(word(previous, stride)).into());
                self.differences.add(self.layout, previous, report);
                if let Some(period) = self.period {
                    // The time between two reports belongs to the earlier one's context.
                    let (context, is_valid) = (
                        word(previous, 2 * stride),
                        self.validity.is_some_and(|bit| word(previous, 0) & bit == bit),
                    );
                    let has_room = self.runs.len() < MOST_RUNS_IN_A_SAMPLE;
                    match self.runs.last_mut() {
                        _ if !is_valid || context == NO_CONTEXT => {}
                        Some((_, end, own)) if (*end, *own) == (last, context) => *end = ticks,
                        _ => self.runs.extend(has_room.then_some((last, ticks, context))),
                    }
                    (ticks - self.since >= period).then(|| self.emit(ticks, false));
                }
                ticks
            }
            None => self.resume(stamp, report),
        };
        (self.ticks, self.totals.reports) = (Some(ticks), self.totals.reports + 1);
        self.reasons[(word(report, 0) >> FIRST_REASON_BIT) as usize % (1 << REASONS.len())] += 1;
        self.previous[..report.len()].copy_from_slice(report);
    }

    /// Ends the last sample. With no pair of reports, no counter has a total.
    pub fn finish(&mut self) -> CounterTotals {
        self.ticks.inspect(|&ticks| self.emit(ticks, false));
        let number = |value: Option<Value>| match value.filter(|_| self.totals.reports > 1)? {
            Value::Whole(whole) if whole <= i64::MAX as u128 => Some((whole as u64).into()),
            other => serde_json::Number::from_f64(other.real()),
        };
        let count = |bit: usize| {
            (0..).zip(self.reasons).filter(|(bits, _)| bits >> bit & 1 == 1).map(|(_, count)| count).sum()
        };
        let reasons = (0..self.reason_count)
            .map(|bit| (REASONS[bit].into(), count(bit)))
            .filter(|&(_, count)| count > 0)
            .collect();
        CounterTotals {
            values: self.set.evaluate(&self.sums).map(number).collect(),
            reasons,
            ..self.totals.clone()
        }
    }
}
