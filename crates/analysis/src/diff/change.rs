//! One figure, before and after: a row of a comparison.

use super::estimate::{FEWEST_RUNS, Sample, TTest};
use super::key::KeyNames;
use super::{Group, Key, Run, Subject};
use serde::Serialize;

/// A one-sided p-value under this puts 0 outside the 95% interval.
const OUTSIDE_THE_INTERVAL: f64 = 0.025;

#[derive(Serialize, ts_rs::TS)]
pub struct Change {
    #[serde(skip)]
    pub key: Key,
    #[serde(flatten)]
    names: KeyNames,
    /// The means of the runs. For a time, and for slow frames, the slowest runs are left out.
    pub before: f64,
    pub after: f64,
    /// The 95% confidence interval of their difference.
    pub interval: Option<[f64; 2]>,
    /// It is unlikely to be noise, taken by itself.
    pub significant: bool,
    pub regression: bool,
    #[serde(skip)]
    pub(super) p_value: Option<f64>,
    /// Both sides have enough runs with this figure for the p-value to be relied on.
    #[serde(skip)]
    pub(super) has_enough_runs: bool,
    /// The user asked for it to be judged.
    #[serde(skip)]
    pub(super) is_chosen: bool,
}

impl Change {
    /// Returns `None` if a side lacks the figure, or if it is a part that neither side has any of.
    pub(super) fn of(key: &Key, before: &[&Run], after: &[&Run]) -> Option<Self> {
        let values = |runs: &[&Run]| runs.iter().filter_map(|run| run.figure(key)).collect::<Vec<_>>();
        let before = values(before);
        let after = values(after);
        let fewest_runs = before.len().min(after.len());
        let is_all_zero = before.iter().chain(&after).all(|&value| value == 0.0);
        if fewest_runs == 0 || is_all_zero && key.group() != Group::Frames {
            return None;
        }

        let sum_up = if key.measure.rises_with_load() { Sample::trimmed } else { Sample::whole };
        let before = sum_up(&before);
        let after = sum_up(&after);
        let test = TTest::of(&before, &after);
        let significant = match test {
            Some(test) => test.p_value < OUTSIDE_THE_INTERVAL,
            None => stands_out(key, before.mean, after.mean),
        };
        Some(Self {
            names: KeyNames::of(key),
            key: key.clone(),
            before: before.mean,
            after: after.mean,
            // A figure cannot fall by more than all of it.
            interval: test.map(|test| test.interval.map(|end| end.max(-before.mean.abs()))),
            significant,
            regression: false,
            p_value: test.map(|test| test.p_value),
            has_enough_runs: fewest_runs >= FEWEST_RUNS,
            is_chosen: false,
        })
    }

    pub fn is_time_of_range(&self, path: &str) -> bool {
        matches!(&self.key.subject, Subject::Range(own) if own == path) && self.key.measure.is_time()
    }

    pub fn growth(&self) -> f64 {
        self.after - self.before
    }
}

/// Chooses the rows that are worth showing when there is no noise to go by. A count is still exact.
fn stands_out(key: &Key, before: f64, after: f64) -> bool {
    if key.measure.unit().is_empty() {
        (after - before).abs() > 0.02 * before
    } else {
        after > 1.5 * before || before > 1.5 * after
    }
}
