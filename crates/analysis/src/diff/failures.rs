//! Runs that failed. More of them are a regression, and one that ended early must not pass for a fast one.

use super::{Change, Key, Measure, Run, Subject};
use crate::units::counted;

pub struct Failures {
    /// A clause, if the later runs crash or fail more often.
    pub increase: Option<String>,
    /// False if only one side has runs that succeeded, and the other side's figures would mislead.
    pub allows_comparing: bool,
    /// Every run of a side failed, so its figures are those of failed runs.
    pub times_failed_runs: bool,
    pub notes: Vec<String>,
    /// Their row of the comparison, if any run failed.
    pub row: Option<Change>,
}

fn have_all_failed(runs: &[Run]) -> bool {
    runs.iter().all(|run| run.failure.is_some())
}

/// The runs whose figures count: those that succeeded or, if there are none, all.
pub fn timed(runs: &[Run]) -> Vec<&Run> {
    let takes_all = have_all_failed(runs);
    runs.iter().filter(|run| takes_all || run.failure.is_none()).collect()
}

/// For example, "2 of 5 later runs exited with status 1". `None` if none of those that are `chosen` failed.
fn clause(runs: &[Run], noun: &str, chosen: fn(&Run) -> bool) -> Option<String> {
    let failures: Vec<_> =
        runs.iter().filter(|run| chosen(run)).filter_map(|run| run.failure.as_ref()).collect();
    let first = *failures.first()?;
    let share = format!("{} of {}", failures.len(), counted(runs.len() as u64, noun));
    if failures.iter().all(|&failure| failure == first) {
        Some(format!("{share} {first}"))
    } else {
        Some(format!("{share} failed (the first {first})"))
    }
}

fn increase(before: &[Run], after: &[Run], chosen: fn(&Run) -> bool) -> Option<String> {
    let count = |runs: &[Run]| runs.iter().filter(|run| chosen(run)).count();
    let has_grown = count(after) * before.len() > count(before) * after.len();
    clause(after, "later run", chosen).filter(|_| has_grown)
}

impl Failures {
    pub fn of(before: &[Run], after: &[Run]) -> Self {
        let mut notes = Vec::new();
        for (runs, noun) in [(before, "earlier run"), (after, "later run")] {
            let Some(clause) = clause(runs, noun, |_| true) else { continue };
            if have_all_failed(runs) {
                notes.push(format!("{clause}, so that side may not have done all of its work."));
            } else {
                notes.push(format!("{clause}. Failed runs are left out of the figures."));
            }
        }
        // The frames of a program that used to fail can still be compared, but not the length of its run.
        let allows_comparing = match (have_all_failed(before), have_all_failed(after)) {
            (false, true) => false,
            (true, false) => before.iter().any(|run| run.frames > 0),
            _ => true,
        };
        let increase = increase(before, after, |run| run.failure.is_some())
            .or_else(|| increase(before, after, |run| run.crash.is_some()));
        let key = Key::new(Subject::Failures, Measure::ShareOfRuns);
        let mut row = Change::of(&key, &Vec::from_iter(before), &Vec::from_iter(after));
        if let Some(row) = &mut row {
            row.regression = increase.is_some();
            row.significant |= row.regression;
        }
        Self {
            increase,
            row,
            allows_comparing,
            times_failed_runs: have_all_failed(before) || have_all_failed(after),
            notes,
        }
    }
}
