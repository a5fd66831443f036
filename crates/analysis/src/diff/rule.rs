//! Decides which changes are regressions.
//!
//! A comparison has hundreds of figures, so some always differ by chance. Only the few that a user
//! feels are judged, and the rest serve to explain. A judged figure is a regression if it grew by the
//! threshold, and a one-sided test says that the growth is no noise. The significance level is divided
//! among the judged figures (Bonferroni), so it bounds the chance of any false alarm at all.
//!
//! The test is that of `estimate.rs`. With too few runs to measure the noise, a noise is assumed
//! instead, and the test becomes a z-test of the logarithm of the ratio.

use super::{Change, Key, Measure, Subject};
use statrs::distribution::{ContinuousCDF, Normal};
use std::f64::consts::SQRT_2;

const MEDIAN: Key = Key::new(Subject::Median, Measure::OwnTime);
const FASTEST_FRAMES: Key = Key::new(Subject::P2, Measure::Time);
const WHOLE_RUN: Key = Key::new(Subject::WholeRun, Measure::Time);
const FEWEST_FRAMES_FOR_P99: f64 = 200.0;
/// As for a frame. See [`jitter`].
const RANGE_JITTER_NS: f64 = 50_000.0;

/// Each setting is a share, such as 0.05.
#[derive(Clone, Copy)]
pub struct Rule {
    /// The least growth that matters.
    pub threshold: f64,
    /// The accepted chance of calling an unchanged program a regression.
    pub significance: f64,
    /// The standard deviation between runs that is assumed where it cannot be measured.
    pub noise: f64,
}

impl Rule {
    pub const DEFAULT: Self = Self { threshold: 0.05, significance: 0.05, noise: 0.3 };

    /// Marks the regressions. A run has so many `frames`.
    pub(super) fn judge(&self, changes: &mut [Change], frames: f64) {
        let jitter_of =
            |change: &Change| jitter(&change.key, frames).or(change.is_chosen.then_some(RANGE_JITTER_NS));
        let judged = changes.iter().filter_map(jitter_of).count();
        let level = self.significance / judged as f64;
        let is_main = |change: &&Change| change.key == MEDIAN || change.key == WHOLE_RUN;
        let main_stands_still = changes.iter().filter(is_main).any(|change| self.stands_still(change));

        for change in changes {
            let Some(jitter) = jitter_of(change) else { continue };
            if is_stand_in(&change.key) && main_stands_still {
                continue;
            }
            // In a short run that percentile is the one worst frame, which no assumed noise describes.
            if change.key.subject == Subject::P99 && !change.has_enough_runs && frames < FEWEST_FRAMES_FOR_P99
            {
                continue;
            }
            if self.matters(change) && self.p_value(change, jitter) < level {
                change.regression = true;
                change.significant = true;
            }
        }
    }

    /// The figure grew by more than the threshold.
    pub(super) fn matters(&self, change: &Change) -> bool {
        change.growth() > self.threshold * change.before
    }

    fn stands_still(&self, change: &Change) -> bool {
        change.interval.is_some_and(|[_, most]| most < self.threshold * change.before)
    }

    fn p_value(&self, change: &Change, jitter: f64) -> f64 {
        match change.p_value {
            Some(measured) if change.has_enough_runs => measured,
            _ => {
                let ratio = (change.after + jitter) / (change.before + jitter);
                Normal::standard().sf(ratio.ln() / (SQRT_2 * self.noise.ln_1p()))
            }
        }
    }
}

/// Whether the figure is judged only if the median frame, or the length of the run, is unclear. A busy machine
/// disturbs these least, but evening frames out or working in parallel also raises them.
pub(super) fn is_stand_in(key: &Key) -> bool {
    let is_cpu_time =
        matches!(key.subject, Subject::Mean | Subject::WholeRun) && key.measure == Measure::CpuTime;
    is_cpu_time || *key == FASTEST_FRAMES
}

/// Lists the judged figures, each with an amount that any run may be off by, however small the figure.
///
/// It is added to both sides before a ratio is taken, so that one stray slow frame is no infinite growth.
fn jitter(key: &Key, frames: f64) -> Option<f64> {
    const MS: f64 = 1e6;
    match (&key.subject, &key.measure) {
        (Subject::Median, Measure::OwnTime)
        | (Subject::P2, Measure::Time)
        | (Subject::Mean, Measure::GpuTime | Measure::CpuTime)
        | (Subject::Pipeline, Measure::CpuTime) => Some(0.05 * MS),
        (Subject::P99, Measure::OwnTime) => Some(10.0 * MS),
        (Subject::WholeRun, Measure::Time | Measure::CpuTime) => Some(50.0 * MS),
        (Subject::Pipeline, Measure::Latency) => Some(5.0 * MS),
        (Subject::Pipeline, Measure::Dropped | Measure::Late) => Some(2.0),
        // Two frames a run.
        (Subject::SlowFrames, Measure::PerThousandFrames) => Some(2.0 * 1000.0 / frames),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::diff::{Comparison, Run};

    const STEADY: [f64; 5] = [10.0, 10.2, 9.9, 10.1, 10.0];
    const SLOWER: [f64; 5] = [12.0, 11.8, 12.1, 12.2, 11.9];

    /// Runs of 1,000 frames, which have one value each of every figure. Times are in milliseconds.
    fn runs(figures: &[(&Key, &[f64])]) -> Vec<Run> {
        let mut runs = vec![Run { frames: 1000, ..Run::default() }; figures[0].1.len()];
        for &(key, values) in figures {
            let scale = if key.measure.is_time() { 1e6 } else { 1.0 };
            for (run, value) in runs.iter_mut().zip(values) {
                run.figures.insert(key.clone(), value * scale);
            }
        }
        runs
    }

    fn regresses_by(rule: Rule, key: &Key, before: &[f64], after: &[f64]) -> bool {
        Comparison::of(&runs(&[(key, before)]), &runs(&[(key, after)]), rule).regression
    }

    fn regresses(key: &Key, before: &[f64], after: &[f64]) -> bool {
        regresses_by(Rule::DEFAULT, key, before, after)
    }

    #[test]
    fn a_regression_is_both_large_enough_and_beyond_the_noise() {
        assert!(regresses(&MEDIAN, &STEADY, &SLOWER));
        assert!(!regresses(&MEDIAN, &SLOWER, &STEADY));
        assert!(!regresses(&MEDIAN, &[10.0, 14.0, 8.0, 13.0, 12.0], &[12.0, 15.0, 9.0, 16.0, 13.0]));
        assert!(!regresses(&MEDIAN, &[10.0, 10.01, 10.0, 10.0, 10.0], &[10.2, 10.2, 10.21, 10.2, 10.2]));
    }

    #[test]
    fn each_judged_figure_can_make_a_regression_and_a_part_cannot() {
        for (subject, measure, expected) in [
            (Subject::P2, Measure::Time, true),
            (Subject::P99, Measure::OwnTime, true),
            (Subject::Mean, Measure::GpuTime, true),
            (Subject::SlowFrames, Measure::PerThousandFrames, true),
            (Subject::Pipeline, Measure::CpuTime, true),
            (Subject::Pipeline, Measure::Dropped, true),
            (Subject::Pipeline, Measure::Late, true),
            (Subject::Pipeline, Measure::Latency, true),
            (Subject::WholeRun, Measure::Time, true),
            (Subject::Function("glClear".into()), Measure::Time, false),
        ] {
            let key = Key::new(subject, measure);
            assert_eq!(regresses(&key, &STEADY, &SLOWER), expected, "{}", key.name());
        }
    }

    #[test]
    fn a_range_is_judged_only_if_it_is_named() {
        let key = Key::new(Subject::Range("update".into()), Measure::Time);
        let compare = |path: &str| {
            let [before, after] = [STEADY, SLOWER].map(|times| runs(&[(&key, &times), (&MEDIAN, &STEADY)]));
            Comparison::with_ranges(&before, &after, Rule::DEFAULT, &[path.into()])
        };
        assert!(compare("update").verdict.starts_with("Regression: the time of `update` went from"));
        assert!(!compare("draw").regression);
    }

    #[test]
    fn two_disturbed_runs_of_five_neither_hide_a_regression_nor_make_one() {
        let disturbed = [10.0, 21.0, 10.1, 18.0, 9.9];
        assert!(regresses(&MEDIAN, &disturbed, &[12.0, 12.1, 25.0, 11.9, 40.0]));
        assert!(!regresses(&MEDIAN, &STEADY, &disturbed));
    }

    #[test]
    fn a_new_slow_frame_counts_if_it_recurs() {
        let slow = Key::new(Subject::SlowFrames, Measure::PerThousandFrames);
        assert!(regresses(&slow, &[0.0; 5], &[1.0; 5]));
        assert!(!regresses(&slow, &[0.0; 5], &[0.0, 1.0, 0.0, 3.0, 0.0]));
        assert!(!regresses(&slow, &[0.0; 5], &[1.0]));
        assert!(regresses(&slow, &[0.0], &[3.0]));
    }

    #[test]
    fn the_level_is_divided_among_the_judged_figures() {
        // These differ with a p-value of 0.035.
        let before = [10.0, 11.0, 12.0];
        let after = [12.0, 13.0, 14.0];
        assert!(regresses(&MEDIAN, &before, &after));
        let tail = Key::new(Subject::P99, Measure::OwnTime);
        let side = |medians: &[f64]| runs(&[(&MEDIAN, medians), (&tail, &[20.0; 3])]);
        assert!(!Comparison::of(&side(&before), &side(&after), Rule::DEFAULT).regression);
    }

    #[test]
    fn the_fastest_frames_and_cpu_time_speak_for_a_noisy_median_but_not_for_a_steady_one() {
        for stand_in in [FASTEST_FRAMES, Key::new(Subject::Mean, Measure::CpuTime)] {
            for (medians, expected) in [([10.0, 16.0, 9.0, 14.0, 13.0], true), (STEADY, false)] {
                let side = |ms: f64| runs(&[(&MEDIAN, &medians), (&stand_in, &[ms; 5])]);
                assert_eq!(Comparison::of(&side(7.0), &side(8.4), Rule::DEFAULT).regression, expected);
            }
        }
    }

    #[test]
    fn one_short_run_a_side_is_not_judged_by_its_worst_frame() {
        let tail = Key::new(Subject::P99, Measure::OwnTime);
        for (frames, expected) in [(40, false), (1000, true)] {
            let side = |ms: f64| [Run { frames, ..runs(&[(&tail, &[ms])]).remove(0) }];
            assert_eq!(Comparison::of(&side(10.0), &side(100.0), Rule::DEFAULT).regression, expected);
        }
    }

    #[test]
    fn one_run_a_side_is_judged_by_the_assumed_noise() {
        assert!(!regresses(&MEDIAN, &[10.0], &[13.0]));
        assert!(regresses(&MEDIAN, &[10.0], &[20.0]));
        assert!(regresses_by(Rule { noise: 0.02, ..Rule::DEFAULT }, &MEDIAN, &[10.0], &[13.0]));
    }
}
