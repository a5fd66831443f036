//! What changed between two sets of runs, whether that is a regression, and why.
//!
//! A capture is first reduced to a [`Run`], which has one value of each figure. Each figure then
//! becomes a [`Change`], with a confidence interval. The [`Rule`] judges a few of those, and the
//! others are searched for what explains its verdict.

pub mod calls;
mod causes;
mod change;
mod estimate;
mod failures;
mod key;
mod rule;
mod run;
mod wording;

pub use change::Change;
pub use key::{Group, Key, Measure, Subject};
pub use rule::Rule;
pub use run::Run;

use failures::Failures;
use serde::Serialize;
use std::cmp::Ordering;
use std::collections::BTreeSet;

#[derive(Serialize, ts_rs::TS)]
pub struct Sides {
    pub before: usize,
    pub after: usize,
}

#[derive(Serialize, ts_rs::TS)]
pub struct Comparison {
    pub regression: bool,
    pub verdict: String,
    /// The changes that explain it, the likeliest first.
    pub causes: Vec<String>,
    /// What the reader should know of the runs.
    pub notes: Vec<String>,
    pub runs: Sides,
    /// The changes have intervals.
    pub noise_measured: bool,
    /// By group, and there the largest first.
    pub changes: Vec<Change>,
}

impl Comparison {
    /// Each side has at least one run.
    pub fn of(before: &[Run], after: &[Run], rule: Rule) -> Self {
        Self::with_ranges(before, after, rule, &[])
    }

    /// The same, and the times of the ranges with these paths are judged too.
    pub fn with_ranges(before: &[Run], after: &[Run], rule: Rule, paths: &[String]) -> Self {
        let runs = Sides { before: before.len(), after: after.len() };
        let failures = Failures::of(before, after);
        let before = failures::timed(before);
        let after = failures::timed(after);
        let frames = after.iter().map(|run| run.frames as f64).sum::<f64>() / after.len() as f64;

        let mut changes = Vec::new();
        if failures.allows_comparing {
            let keys: BTreeSet<_> = before.iter().chain(&after).flat_map(|run| run.figures.keys()).collect();
            changes = keys.into_iter().filter_map(|key| Change::of(key, &before, &after)).collect();
        }
        for change in &mut changes {
            change.is_chosen = paths.iter().any(|path| change.is_time_of_range(path));
        }
        rule.judge(&mut changes, frames);
        changes.sort_by(display_order);

        let mut notes = failures.notes.clone();
        notes.extend(wording::notes(&before, &after, rule));
        let verdict = wording::verdict(&failures, &changes, frames, rule);
        let causes = causes::of(&changes, frames);
        if let Some(row) = failures.row {
            changes.insert(changes.partition_point(|change| change.key.group() <= Group::Run), row);
        }
        Self {
            regression: failures.increase.is_some() || changes.iter().any(|change| change.regression),
            verdict,
            causes,
            notes,
            runs,
            noise_measured: before.len() + after.len() > 2,
            changes,
        }
    }
}

/// The frames' rows keep a fixed order. Elsewhere significant changes come first, counts before times.
fn display_order(a: &Change, b: &Change) -> Ordering {
    if a.key.group() == Group::Frames && b.key.group() == Group::Frames {
        return a.key.cmp(&b.key);
    }
    let rank = |change: &Change| (change.key.group(), !change.significant, change.key.measure.is_time());
    rank(a).cmp(&rank(b)).then(b.growth().abs().total_cmp(&a.growth().abs()))
}
