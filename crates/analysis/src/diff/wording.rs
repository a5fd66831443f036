//! A comparison's verdict and notes, in sentences.

use super::estimate::FEWEST_RUNS;
use super::failures::Failures;
use super::rule::is_stand_in;
use super::{Change, Group, Measure, Rule, Run, Subject};
use crate::units::{duration, quantity};
use std::collections::BTreeSet;

/// A mean of counts, with a decimal only where it tells something.
pub fn count(value: f64) -> String {
    if value >= 10.0 || (value - value.round()).abs() < 0.05 {
        quantity(value.round(), "")
    } else {
        format!("{value:.1}")
    }
}

impl Change {
    /// The difference, as a share of the earlier figure if there is one.
    pub fn share(&self, difference: f64) -> String {
        if self.before == 0.0 {
            let sign = if difference < 0.0 { "-" } else { "+" };
            return format!("{sign}{}", quantity(difference.abs(), self.key.measure.unit()));
        }
        format!("{:+.1}%", 100.0 * difference / self.before)
    }

    fn clause(&self, frames: f64) -> String {
        let subject = match (&self.key.subject, &self.key.measure) {
            (Subject::SlowFrames, _) => {
                let before = count(self.before * frames / 1000.0);
                let after = count(self.after * frames / 1000.0);
                return format!("slow frames went from {before} to {after} a run");
            }
            (_, measure @ (Measure::Dropped | Measure::Late)) => {
                let [before, after] = [self.before, self.after].map(count);
                return format!("{} buffers went from {before} to {after} a run", measure.name());
            }
            (_, Measure::Latency) => "the pipeline's latency",
            (Subject::Median, _) => "the median frame's own time",
            (Subject::P2, _) => "the fastest frames",
            (Subject::P99, _) => "the 99th percentile of own time",
            (Subject::Pipeline, _) => "the elements' CPU time",
            (Subject::Mean, Measure::CpuTime) => "the CPU time for a frame",
            (Subject::WholeRun, Measure::CpuTime) => "the run's CPU time",
            (Subject::Range(path), measure) => &format!("the {} of `{path}`", measure.name()),
            (_, Measure::GpuTime) => "a frame's GPU time",
            _ => "the run",
        };
        let before = duration(self.before as u64);
        let after = duration(self.after as u64);
        format!("{subject} went from {before} to {after} ({})", self.share(self.growth()))
    }
}

pub fn verdict(failures: &Failures, changes: &[Change], frames: f64, rule: Rule) -> String {
    let mut regressions: Vec<_> = changes.iter().filter(|change| change.regression).collect();
    let is_main = |change: &&Change| matches!(change.key.subject, Subject::Median | Subject::WholeRun);
    if regressions.iter().any(|change| is_main(change) && !is_stand_in(&change.key)) {
        // The stand-ins would only say the same again.
        regressions.retain(|change| !is_stand_in(&change.key));
    }
    let mut clauses: Vec<_> = regressions.iter().map(|change| change.clause(frames)).collect();
    if let Some(increase) = &failures.increase {
        clauses.insert(0, increase.clone());
    }
    if !clauses.is_empty() {
        return format!("Regression: {}.", clauses.join("; "));
    }
    if !failures.allows_comparing {
        return "No regression is proved: every earlier run failed, so there are no times to compare.".into();
    }
    let is_time = |change: &&Change| {
        let is_trouble = matches!(change.key.measure, Measure::Dropped | Measure::Late);
        matches!(change.key.group(), Group::Frames | Group::Run) && !is_trouble
    };
    let Some(main) = changes.iter().filter(is_time).find(|change| !is_stand_in(&change.key)) else {
        return "No regression: the two sides have no times in common, so only counts were compared.".into();
    };
    let clause = main.clause(frames);
    let is_faster = main.significant && -main.growth() > rule.threshold * main.before;
    if is_faster && !failures.times_failed_runs {
        format!("No regression, and it is faster: {clause}.")
    } else if rule.matters(main) {
        format!("No regression is proved: {clause}, which may be noise.")
    } else {
        format!("No regression: {clause}.")
    }
}

/// Lists the names that only one side has, if there are any.
fn one_sided(before: &[&Run], after: &[&Run], names: fn(&Run) -> &BTreeSet<String>) -> Option<String> {
    let before: BTreeSet<_> = before.iter().flat_map(|run| names(run)).collect();
    let after: BTreeSet<_> = after.iter().flat_map(|run| names(run)).collect();
    let differing: Vec<_> = before.symmetric_difference(&after).map(|name| name.as_str()).collect();
    if differing.is_empty() { None } else { Some(differing.join(", ")) }
}

pub fn notes(before: &[&Run], after: &[&Run], rule: Rule) -> Vec<String> {
    let mut notes = Vec::new();
    if before.len().min(after.len()) < FEWEST_RUNS {
        let runs = if before.len() + after.len() == 2 { "one run a side" } else { "so few runs" };
        notes.push(format!(
            "With {runs}, the noise between runs could not be measured, and is taken to be {} (--noise). A change \
             within that noise cannot be decided. Give each side a folder of five runs, recorded in turn.",
            count(100.0 * rule.noise) + "%"
        ));
    }
    if let Some(apis) = one_sided(before, after, |run| &run.apis) {
        notes.push(format!("These may be different programs: only one side uses each of {apis}."));
    }
    if let Some(renderers) = one_sided(before, after, |run| &run.renderers) {
        notes.push(format!("Only one side ran on each of: {renderers}."));
    }
    if let Some(layers) = one_sided(before, after, |run| &run.layers) {
        notes.push(format!("Only one side ran under each of these Vulkan layers: {layers}."));
    }
    if before.iter().chain(after).any(|run| run.is_partial) {
        notes.push(
            "A capture is damaged, paused, unfinished or a flight recorder's window, and so has only part of its run.".into(),
        );
    }
    if let Some(flags) = one_sided(before, after, |run| &run.costly_flags) {
        notes.push(format!("Only one side was recorded with {flags}, which costs time."));
    }
    let has_frames = |runs: &[&Run]| runs.iter().any(|run| run.frames > 0);
    if has_frames(before) != has_frames(after) {
        notes.push(
            "Only one side has frames after start-up, so its figures are those of a frame and the other's those \
             of a whole run."
                .into(),
        );
    }
    notes
}
