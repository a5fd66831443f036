//! What changed between two sets of runs, whether that is a regression, and why.

pub mod calls;
mod chance;
mod failures;
mod floor;
mod run;
mod wording;

pub use run::{Group, Key, Run};

use crate::cause::Cause;
use chance::{Chance, mean};
use failures::Failures;
use floor::Floors;
use run::{
    CPU_TIME, FASTEST_TIME, GPU_TIME, IN_A_THOUSAND, MEDIAN, OWN_TIME, P2, P10, P99, PIPELINE, SLOW, TIME,
};
use serde::Serialize;
use std::collections::BTreeSet;

/// Several figures can each make a regression, so each needs a low chance of being noise.
const SURE: f64 = 0.005;
/// Enough when there is proof of more work, or of where the time went.
const LIKELY: f64 = 0.1;
/// There are many parts, so one that is to be such proof needs a lower chance still.
const PROOF: f64 = 0.001;
/// With fewer runs on a side, a change well beyond the usual noise counts without a test.
const ENOUGH_RUNS: usize = 4;

/// A figure that makes a regression by growing: by a share of itself and by an amount, if the runs show that to
/// be no noise, or else by the second share and amount.
struct Gate(Group, &'static str, &'static str, [f64; 2], [f64; 2]);

const GATES: [Gate; 8] = [
    Gate(Group::Frames, MEDIAN, OWN_TIME, [0.05, 1e3], [0.5, 50e3]),
    Gate(Group::Frames, MEDIAN, TIME, [0.05, 1e3], [f64::INFINITY; 2]),
    Gate(Group::Frames, P10, OWN_TIME, [0.05, 1e3], [f64::INFINITY; 2]),
    Gate(Group::Frames, P99, OWN_TIME, [0.2, 1e6], [2.0, 10e6]),
    // Its amounts are frames of a run.
    Gate(Group::Frames, SLOW, IN_A_THOUSAND, [0.2, 0.5], [2.0, 2.5]),
    Gate(Group::Frames, "mean", GPU_TIME, [0.1, 100e3], [1.0, 1e6]),
    Gate(Group::Run, PIPELINE, CPU_TIME, [0.05, 1e3], [0.5, 50e3]),
    Gate(Group::Run, "whole run", TIME, [0.05, 10e6], [1.0, 100e6]),
];

#[derive(Serialize)]
pub struct Change {
    #[serde(flatten)]
    pub key: Key,
    /// The means of the runs.
    pub before: f64,
    pub after: f64,
    /// The 95% confidence interval of their difference.
    pub interval: Option<[f64; 2]>,
    /// It is not noise.
    pub significant: bool,
    pub regression: bool,
    #[serde(skip)]
    probability: Option<f64>,
}

impl Change {
    pub fn growth(&self) -> f64 {
        self.after - self.before
    }

    fn is_time(&self) -> bool {
        self.key.unit == "ns"
    }

    /// It tells where the program's own time goes, or how much work it does.
    fn is_part(&self) -> bool {
        let is_others = [Cause::Preempted, Cause::Profiler]
            .iter()
            .any(|cause| self.key.group == Group::Causes && cause.name() == self.key.name);
        !is_others
            && !matches!(self.key.group, Group::Frames | Group::Run | Group::SlowFrames | Group::Counters)
    }

    fn has_grown_by(&self, [share, amount]: [f64; 2]) -> bool {
        self.growth() >= amount && self.growth() >= share * self.before
    }
}

#[derive(Serialize)]
pub struct Sides {
    pub before: usize,
    pub after: usize,
}

#[derive(Serialize)]
pub struct Comparison {
    pub regression: bool,
    pub verdict: String,
    /// The changes that explain it, the likeliest first.
    pub causes: Vec<String>,
    /// What the reader should know of the runs.
    pub notes: Vec<String>,
    pub runs: Sides,
    pub noise_measured: bool,
    /// By group, and there the largest first.
    pub changes: Vec<Change>,
}

fn change(key: &Key, sides: &[Vec<&Run>; 2]) -> Option<Change> {
    let [before, after] =
        sides.each_ref().map(|runs| runs.iter().filter_map(|run| run.figure(key)).collect::<Vec<_>>());
    let chance = (!before.is_empty() && !after.is_empty()).then(|| chance::of_difference(&before, &after))?;
    let (before, after, probability) = (mean(&before), mean(&after), chance.map(|chance| chance.probability));
    // With no noise to go by, a count is still exact.
    let is_plain = || {
        if key.unit.is_empty() {
            (after - before).abs() > 0.02 * before
        } else {
            after > 1.5 * before || before > 1.5 * after
        }
    };
    let (significant, interval) = (
        probability.map_or_else(is_plain, |probability| probability < 0.025),
        chance.map(|Chance { interval, .. }| interval.map(|end| end.max(-before.abs()))),
    );
    Some(Change { key: key.clone(), before, after, interval, significant, regression: false, probability })
        .filter(|_| before != 0.0 || after != 0.0 || key.group == Group::Frames)
}

/// Steadier frames also raise the low percentiles. They speak only for a median that may have grown too.
fn median_may_have_grown(changes: &[Change]) -> bool {
    let median = changes.iter().find(|change| change.key.name == MEDIAN && change.key.measure == OWN_TIME);
    median.is_some_and(|median| median.interval.is_some_and(|[_, most]| most >= 0.05 * median.before))
}

/// Overrules the gates that a busy machine sways most, and makes a floor that has risen a regression.
fn judge_by_floors(changes: &mut [Change], floors: &Floors) {
    let has_risen = floors.has_risen() && median_may_have_grown(changes);
    let is_worse = has_risen || !floors.stands() && changes.iter().any(|change| change.regression);
    for figure in changes {
        let Key { name, measure, .. } = &figure.key;
        if floors.stands() && [(P10, OWN_TIME), (MEDIAN, TIME)].contains(&(name, measure)) {
            figure.regression = false;
        } else if (has_risen && figure.key == floor::key() || is_worse && measure == FASTEST_TIME)
            && let Some(calm) = change(&figure.key, &floors.runs)
        {
            let regression = calm.key.name == P2;
            *figure = Change { regression, significant: calm.significant || regression, ..calm };
        }
    }
}

impl Gate {
    fn fails(&self, figure: &Change, all: &[Change], has_few_runs: bool, frames: f64) -> bool {
        let Gate(group, name, measure, least, beyond_noise) = *self;
        let scaled =
            |[share, amount]: [f64; 2]| [share, if name == SLOW { amount * 1000.0 / frames } else { amount }];
        let is_below =
            |change: &Change, limit| change.probability.is_some_and(|probability| probability < limit);
        let explains = |part: &Change| {
            if part.is_time() {
                part.has_grown_by([0.0, figure.growth() / 2.0])
            } else {
                part.has_grown_by([0.05, 1.0])
            }
        };
        let has_proof = || {
            [MEDIAN, P10, PIPELINE].contains(&name)
                && all.iter().any(|part| part.is_part() && explains(part) && is_below(part, PROOF))
        };
        let is_real = || {
            is_below(figure, SURE)
                || is_below(figure, LIKELY) && has_proof()
                || has_few_runs && figure.has_grown_by(scaled(beyond_noise))
        };
        (figure.key.group, &*figure.key.name, &*figure.key.measure) == (group, name, measure)
            && figure.has_grown_by(scaled(least))
            && is_real()
            && (name != P10 || median_may_have_grown(all))
    }
}

impl Comparison {
    /// Each side has at least one run.
    pub fn of(before: &[Run], after: &[Run]) -> Self {
        let failures = Failures::of(before, after);
        let runs = Sides { before: before.len(), after: after.len() };
        let (before, after) = (&failures::timed(before)[..], &failures::timed(after)[..]);
        let keys: BTreeSet<_> = before.iter().chain(after).flat_map(|run| run.figures.keys()).collect();
        let sides = [before, after].map(Vec::from_iter);
        let mut changes: Vec<_> = keys.into_iter().filter_map(|key| change(key, &sides)).collect();
        if !failures.allows_comparing {
            changes.clear();
        }
        let (has_few_runs, frames) = (
            before.len().min(after.len()) < ENOUGH_RUNS,
            mean(&after.iter().map(|run| run.frames as f64).collect::<Vec<_>>()),
        );
        for place in 0..changes.len() {
            changes[place].regression =
                GATES.iter().any(|gate| gate.fails(&changes[place], &changes, has_few_runs, frames));
            changes[place].significant |= changes[place].regression;
        }
        if let Some(floors) = Floors::of([before, after]) {
            judge_by_floors(&mut changes, &floors);
        }
        let order = |change: &Change| match change.key.group {
            Group::Frames => (
                Group::Frames,
                [MEDIAN, P10, P2, P99, "mean", SLOW].iter().position(|name| *name == change.key.name),
                0.0,
            ),
            group => (
                group,
                Some(usize::from(!change.significant) * 2 + usize::from(change.is_time())),
                -change.growth().abs(),
            ),
        };
        changes.sort_by(|a, b| order(a).partial_cmp(&order(b)).unwrap_or(std::cmp::Ordering::Equal));
        let mut notes = failures.notes.clone();
        notes.extend(wording::notes(before, after));
        let noise_measured = before.len() + after.len() > 2;
        Self {
            regression: failures.increase.is_some() || changes.iter().any(|change| change.regression),
            verdict: wording::verdict(&failures, &changes, frames),
            causes: wording::causes(&changes, frames),
            notes,
            runs,
            noise_measured,
            changes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A run of 1,000 frames for each of these times, in milliseconds.
    fn runs(name: &str, measure: &str, times: &[f64]) -> Vec<Run> {
        let key = Key { group: Group::Frames, name: name.into(), measure: measure.into(), unit: "ns".into() };
        times
            .iter()
            .map(|ms| Run { figures: [(key.clone(), ms * 1e6)].into(), frames: 1000, ..Run::default() })
            .collect()
    }

    #[test]
    fn the_fastest_frames_speak_for_a_noisy_median_but_not_for_a_steady_one() {
        let side = |medians: &[f64], p10| {
            let mut all = runs(MEDIAN, OWN_TIME, medians);
            all.iter_mut()
                .for_each(|run| run.figures.append(&mut runs(P10, OWN_TIME, &[p10]).remove(0).figures));
            all
        };
        for (medians, expected) in
            [([10.0, 16.0, 9.0, 14.0, 11.0], true), ([10.0, 10.1, 10.0, 9.9, 10.0], false)]
        {
            assert_eq!(Comparison::of(&side(&medians, 7.0), &side(&medians, 8.4)).regression, expected);
        }
    }

    #[test]
    fn a_floor_that_rises_is_a_regression_however_slow_the_other_runs_were() {
        let side = |floors: [f64; 5]| {
            let mut all = runs(MEDIAN, OWN_TIME, &[8.0, 15.0, 7.0, 16.0, 9.0]);
            for (run, mut more) in all.iter_mut().zip(runs(P2, TIME, &floors)) {
                run.figures.append(&mut more.figures);
            }
            all
        };
        for (after, expected) in [
            ([6.0, 12.0, 6.1, 6.0, 11.0], true),
            ([5.0, 12.0, 6.1, 6.0, 11.0], false),
            ([6.0, 12.0, 7.0, 8.0, 11.0], false),
            ([5.3, 12.0, 5.3, 5.3, 11.0], false),
        ] {
            let found = Comparison::of(&side([5.0, 10.0, 5.05, 9.0, 5.1]), &side(after));
            assert_eq!(found.regression, expected, "{after:?}");
        }
    }

    #[test]
    fn a_regression_is_both_large_enough_and_beyond_the_noise() {
        for (name, before, after, expected) in [
            (MEDIAN, &[10.0, 10.2, 9.9, 10.1, 10.0][..], &[12.0, 11.8, 12.1, 12.2, 11.9][..], true),
            (MEDIAN, &[10.0, 14.0, 9.0, 13.0, 10.0], &[12.0, 15.0, 10.0, 16.0, 11.0], false),
            (MEDIAN, &[10.0, 10.01, 10.0, 10.0, 10.0], &[10.2, 10.2, 10.21, 10.2, 10.2], false),
            (MEDIAN, &[12.0, 11.8, 12.1, 12.2, 11.9], &[10.0, 10.2, 9.9, 10.1, 10.0], false),
            (MEDIAN, &[10.0], &[13.0], false),
            (MEDIAN, &[10.0], &[20.0], true),
            (P99, &[11.0, 12.0, 11.5, 11.0, 12.5], &[19.0, 20.0, 18.0, 21.0, 19.0], true),
        ] {
            assert_eq!(
                Comparison::of(&runs(name, OWN_TIME, before), &runs(name, OWN_TIME, after)).regression,
                expected,
                "{before:?} {after:?}"
            );
        }
    }
}
