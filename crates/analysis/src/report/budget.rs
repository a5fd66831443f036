//! Limits on a run's frames, such as `p99<16.6ms`. Start-up, loading and idle time count towards none of them.

use super::pipeline_budget::{self, PipelineFigure};
use super::run_figures::RunFigures;
use crate::frames::FrameStatistics;
use crate::gstreamer::Pipeline;
use crate::units::{counted, duration, quantity, rate};
use serde::Serialize;
use std::str::FromStr;

const FORM: &str = "give a figure, one of < <= > >=, and a limit, such as p99<16.6ms; the figures are \
                    median, mean, worst, p90 and the like, gpu, input-latency, fps, low, slow, draws, calls, \
                    range:PATH, crashes and failures, and for a pipeline dropped, late, latency, cpu and \
                    element:NAME";
/// A percentile is kept in millionths, so that `p99.9` is a whole number.
const PARTS: u64 = 1_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Figure {
    Quantile(u64),
    Mean,
    Gpu,
    InputLatency,
    Fps,
    Low,
    Slow,
    Draws,
    Calls,
    Crashes,
    Failures,
    Range,
    Pipeline(PipelineFigure),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    text: String,
    figure: Figure,
    /// What follows the colon in the figure's name, as it was typed.
    subject: String,
    /// Whether the figure must be above the limit, and not below it.
    is_floor: bool,
    allows_equal: bool,
    limit: f64,
}

#[derive(Clone, Serialize)]
pub struct Outcome {
    pub rule: String,
    /// A budget whose figure was not measured is broken.
    pub value: Option<f64>,
    pub passed: bool,
    pub message: String,
}

impl Figure {
    fn is_time(self) -> bool {
        matches!(self, Self::Quantile(_) | Self::Mean | Self::Gpu | Self::InputLatency | Self::Range)
            || matches!(self, Self::Pipeline(figure) if figure.is_time())
    }

    fn of(self, frames: &FrameStatistics) -> Option<f64> {
        let times = &frames.distribution;
        if times.count == 0 {
            return None;
        }
        let mean = |sum: u64, count: u64| (count > 0).then(|| sum as f64 / count as f64);
        match self {
            Self::Quantile(PARTS) => Some(times.worst_ns as f64),
            Self::Quantile(parts) => times.quantile(parts, PARTS).map(|ns| ns as f64),
            Self::Mean => mean(times.total_ns, times.count),
            Self::Gpu => frames.ordinary_gpu.mean_without_spikes().map(|ns| ns as f64),
            Self::InputLatency => frames.input_latency.percentile(99).map(|ns| ns as f64),
            Self::Fps => mean(times.total_ns, times.count).map(|ns| 1e9 / ns),
            Self::Low => times.slowest_percent_ns().map(|ns| 1e9 / ns as f64),
            Self::Crashes | Self::Failures | Self::Range | Self::Pipeline(_) => None,
            Self::Slow => Some(frames.hitch_count() as f64),
            Self::Draws => mean(frames.ordinary_draws, frames.ordinary),
            Self::Calls => mean(frames.ordinary_calls, frames.ordinary),
        }
    }
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        // A subject keeps its capitals and spaces, and may have angle brackets of its own.
        let (named, comparison) = text.split_at(text.rfind(['<', '>']).ok_or(FORM)?);
        let (name, subject) = named.split_at(named.find(':').map_or(named.len(), |colon| colon + 1));
        let tidy = |text: &str| text.to_lowercase().replace(char::is_whitespace, "");
        let name = tidy(name);
        let rest = tidy(&comparison[1..]);
        let subject = subject.trim();
        let percentile = || {
            let percent: f64 = name.strip_prefix('p')?.parse().ok()?;
            (0.0..=100.0).contains(&percent).then(|| (percent / 100.0 * PARTS as f64).round() as u64)
        };
        let figure = match name.as_str() {
            "median" => Figure::Quantile(PARTS / 2),
            "worst" | "max" => Figure::Quantile(PARTS),
            "mean" => Figure::Mean,
            "gpu" => Figure::Gpu,
            "input-latency" => Figure::InputLatency,
            "fps" => Figure::Fps,
            "low" => Figure::Low,
            "slow" => Figure::Slow,
            "draws" => Figure::Draws,
            "calls" => Figure::Calls,
            "crashes" => Figure::Crashes,
            "failures" => Figure::Failures,
            "range:" if !subject.is_empty() => Figure::Range,
            _ => match PipelineFigure::named(&name, subject, rest.ends_with('%')) {
                Some(figure) => Figure::Pipeline(figure),
                None => Figure::Quantile(percentile().ok_or(FORM)?),
            },
        };
        let amount = rest.strip_prefix('=').unwrap_or(&rest);
        let is_load = matches!(figure, Figure::Pipeline(figure) if figure.is_load());
        let amount = amount.strip_suffix('%').filter(|_| is_load).unwrap_or(amount);
        let (number, unit) = amount.split_at(amount.find(char::is_alphabetic).unwrap_or(amount.len()));
        let scale = match (unit, figure.is_time()) {
            ("ns", true) | ("", false) => 1.0,
            ("fps", _) if matches!(figure, Figure::Fps | Figure::Low) => 1.0,
            ("us" | "µs" | "μs", true) => 1e3,
            ("ms", true) => 1e6,
            ("s", true) => 1e9,
            (_, true) => return Err("give that time its unit: ns, us, ms or s"),
            (_, false) => return Err("that figure takes a plain number"),
        };
        let limit = number.parse::<f64>().ok().filter(|&number| number >= 0.0).ok_or(FORM)? * scale;
        Ok(Self {
            text: text.trim().into(),
            figure,
            subject: subject.into(),
            is_floor: comparison.starts_with('>'),
            allows_equal: rest.starts_with('='),
            limit,
        })
    }
}

impl Budget {
    pub fn is_on_range(&self) -> bool {
        self.figure == Figure::Range
    }

    fn outcome(&self, value: Option<f64>, message: String) -> Outcome {
        let passed = value.is_some_and(|value| {
            if value == self.limit { self.allows_equal } else { (value > self.limit) == self.is_floor }
        });
        Outcome { rule: self.text.clone(), value, passed, message }
    }

    /// Takes this budget's outcome in each of several runs, with the run's name. Crashes and failures are added up.
    /// Any other budget must hold in every run, and so is judged by the worst.
    pub fn judge_runs(&self, runs: &[(&str, &Outcome)]) -> Option<Outcome> {
        let badness = |outcome: &Outcome| match outcome.value {
            Some(value) if self.is_floor => -value,
            Some(value) => value,
            None => f64::INFINITY,
        };
        let (name, worst) = runs.iter().max_by(|a, b| badness(a.1).total_cmp(&badness(b.1)))?;
        let total: Option<f64> = runs.iter().map(|(_, outcome)| outcome.value).sum();
        if let (Figure::Crashes | Figure::Failures, Some(total)) = (self.figure, total) {
            let mut message = format!("it is {total} of {}", counted(runs.len() as u64, "run"));
            if total > 0.0 {
                message += &format!(", such as {name}");
            }
            return Some(self.outcome(Some(total), message));
        }
        Some(self.outcome(worst.value, format!("in the worst run, {name}, {}", worst.message)))
    }

    pub fn judge(&self, frames: &FrameStatistics, pipeline: Option<&Pipeline>, run: &RunFigures) -> Outcome {
        let value = match self.figure {
            Figure::Crashes => Some(u8::from(run.has_crashed).into()),
            Figure::Failures => run.has_failed.map(|has_failed| u8::from(has_failed).into()),
            Figure::Range => {
                let (value, message) = run.range_time(&self.subject);
                return self.outcome(value, message);
            }
            Figure::Pipeline(figure) => {
                let (value, message) = pipeline_budget::measure(figure, pipeline, &self.subject);
                return self.outcome(value, message);
            }
            figure => figure.of(frames),
        };
        let message = match value {
            None if self.figure == Figure::Failures => {
                "the capture does not tell how the program ended".into()
            }
            None if self.figure == Figure::InputLatency => {
                "it was not measured; no frame after start-up answered any input".into()
            }
            None => "it was not measured; that needs timed frames after start-up, and for gpu a driver \
                     with timers"
                .into(),
            Some(ns) if self.figure.is_time() => format!("it is {}", duration(ns as u64)),
            Some(fps) if matches!(self.figure, Figure::Fps | Figure::Low) => format!("it is {}", rate(fps)),
            Some(count) => format!("it is {}", quantity(count, "")),
        };
        self.outcome(value, message)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_rule_is_read_as_it_is_typed() {
        let read = |text: &str| {
            text.parse().map(|Budget { figure, is_floor, allows_equal, limit, .. }| {
                (figure, is_floor, allows_equal, limit)
            })
        };
        assert_eq!(read(" P99.9 <= 16.5 ms"), Ok((Figure::Quantile(999_000), false, true, 16.5e6)));
        let range: Budget = "Range: Update/Sort<T> all <= 2ms".parse().unwrap();
        assert_eq!((range.figure, &*range.subject, range.limit), (Figure::Range, "Update/Sort<T> all", 2e6));
        assert_eq!(read("fps>60fps"), Ok((Figure::Fps, true, false, 60.0)));
        assert!(
            [
                "p99<16",
                "p101<1ms",
                "slow<1ms",
                "p99=1ms",
                "speed<1",
                "mean<-1s",
                "fps>nan",
                "range:<1ms",
                "slow:a<1"
            ]
            .iter()
            .all(|text| read(text).is_err())
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]
        #[test]
        fn with_no_frames_no_rule_holds(text in "(p|p50|slow|İ|fps| ){0,2}[<>=]{1,2}[0-9.]{0,3}(ms|µs|é)?") {
            prop_assert!(!text.parse::<Budget>().is_ok_and(|budget| budget.judge(&FrameStatistics::default(), None, &RunFigures::default()).passed));
        }
    }
}
