//! Picks the changes that explain a regression: what the program does more of, and where the time went.

use super::rule::is_stand_in;
use super::wording::count;
use super::{Change, Group, Key, Measure, Subject};
use crate::cause::Cause;
use crate::units::duration;

const MOST_CAUSES: usize = 4;
/// The regression is already proved, so a weak p-value is enough to point at a time that explains it.
const LIKELY: f64 = 0.1;

/// The likeliest comes first. A run has so many `frames`.
pub fn of(changes: &[Change], frames: f64) -> Vec<String> {
    let regressions: Vec<_> = changes.iter().filter(|change| change.regression).collect();
    let has_regressed = |subject: Subject| regressions.iter().any(|change| change.key.subject == subject);
    let each = if frames > 0.0 { " a frame" } else { "" };

    let mut causes = Vec::new();
    if (has_regressed(Subject::SlowFrames) || has_regressed(Subject::P99))
        && let Some(sentence) = more_slow_frames(changes, frames)
    {
        causes.push(sentence);
    }
    causes.extend(pipeline_causes(changes, &regressions));
    let is_cost = |change: &&&Change| change.key.measure.is_time() && change.key.measure != Measure::Latency;
    let mut slower: Vec<_> = regressions.iter().filter(is_cost).collect();
    if slower.iter().any(|change| change.key.subject == Subject::Pipeline) {
        // Added CPU time may lengthen the run many times over on a busy machine.
        slower.retain(|change| change.key.subject != Subject::WholeRun);
    }
    if slower.len() > 1 {
        // The CPU time of several threads may grow by more than any part of the frame does.
        slower.retain(|change| change.key.measure != Measure::CpuTime || !is_stand_in(&change.key));
    }
    let Some(least_ns) = slower.into_iter().map(|change| least_explanation_ns(change)).reduce(f64::max)
    else {
        return causes;
    };
    if let Some(range) = largest_part(changes, Group::Ranges, &Measure::Draws, 0.5) {
        causes.push(format!("{}{each} in `{}`", more(range.growth(), "draw"), range.key.name()));
    }
    if let Some(calls) = dearest_added_calls(changes) {
        causes.push(format!("{} of {}{each}", more(calls.growth(), "call"), calls.key.name()));
    }

    // If the fastest frames slowed, their own split of time is the one that other programs disturbed least.
    let mut by_cause = [Measure::Time, Measure::TimeInFastestTenth];
    if has_regressed(Subject::P2) {
        by_cause.reverse();
    }
    let places: [(Group, &[Measure]); 6] = [
        (Group::Elements, &[Measure::CpuTime]),
        (Group::Samples, &[Measure::CpuTime]),
        (Group::Causes, &by_cause),
        (Group::Ranges, &[Measure::GpuTime]),
        (Group::Ranges, &[Measure::Time]),
        (Group::Functions, &[Measure::Time]),
    ];
    for (group, measures) in places {
        if let Some(part) =
            measures.iter().find_map(|measure| largest_part(changes, group, measure, least_ns))
        {
            causes.push(more_time(part, each));
        }
    }
    causes.truncate(MOST_CAUSES);
    causes
}

/// The elements behind more drops, and behind a longer latency.
fn pipeline_causes(changes: &[Change], regressions: &[&Change]) -> Vec<String> {
    let mut causes = Vec::new();
    for regression in regressions {
        let part =
            |measure| largest_part(changes, Group::Elements, measure, least_explanation_ns(regression));
        match regression.key.measure {
            Measure::Dropped => causes.extend(
                part(&Measure::CausedDrops)
                    .map(|part| format!("{} because of `{}`", more(part.growth(), "drop"), part.key.name())),
            ),
            Measure::Latency => causes.extend(part(&Measure::Latency).map(|part| more_time(part, ""))),
            _ => {}
        }
    }
    causes
}

/// A part must have grown by this much to be named. The tail's growth is that of one frame in a
/// hundred, while a part's is the mean of all.
fn least_explanation_ns(regression: &Change) -> f64 {
    let divisor = if regression.key.subject == Subject::P99 { 100.0 } else { 5.0 };
    regression.growth() / divisor
}

fn more(growth: f64, noun: &str) -> String {
    let amount = count(growth);
    let plural = if amount == "1" { "" } else { "s" };
    format!("{amount} more {noun}{plural}")
}

fn more_time(part: &Change, each: &str) -> String {
    let name = part.key.name();
    let time = duration(part.growth() as u64);
    match part.key.subject {
        Subject::Cause(cause) => format!("{time} more{each} went to {} ({name})", cause.phrase()),
        _ => format!("{time} more {}{each} in `{name}`", part.key.measure.name()),
    }
}

fn more_slow_frames(changes: &[Change], frames: f64) -> Option<String> {
    let added = |change: &Change| change.growth() * frames / 1000.0;
    let mut grown: Vec<_> = changes
        .iter()
        .filter(|change| change.key.group() == Group::SlowFrames && added(change) >= 0.5)
        .collect();
    if grown.is_empty() {
        return None;
    }
    grown.sort_by(|a, b| b.growth().total_cmp(&a.growth()));
    let listed: Vec<_> =
        grown.iter().map(|change| format!("{} from {}", count(added(change)), change.key.name())).collect();
    Some(format!("more slow frames a run: {}", listed.join(", ")))
}

/// Of the functions that are called more often, the one whose time grew most.
fn dearest_added_calls(changes: &[Change]) -> Option<&Change> {
    let is_called_more = |change: &&Change| {
        change.key.group() == Group::Functions
            && change.key.measure == Measure::Calls
            && change.significant
            && change.growth() >= f64::max(0.5, 0.02 * change.before)
    };
    let added_ns = |calls: &Change| {
        let time = Key::new(calls.key.subject.clone(), Measure::Time);
        changes.iter().find(|change| change.key == time).map_or(0.0, Change::growth)
    };
    changes.iter().filter(is_called_more).max_by(|a, b| added_ns(a).total_cmp(&added_ns(b)))
}

/// The part of a group that grew most, or a range inside it that has nearly all of that growth.
fn largest_part<'a>(
    changes: &'a [Change],
    group: Group,
    measure: &Measure,
    least: f64,
) -> Option<&'a Change> {
    let has_grown = |change: &&Change| {
        let is_others_doing =
            matches!(change.key.subject, Subject::Cause(Cause::Preempted | Cause::Profiler));
        let is_likely = change.significant || measure.is_time() && change.p_value.is_none_or(|p| p < LIKELY);
        change.key.group() == group
            && change.key.measure == *measure
            && change.growth() >= least
            && is_likely
            && !is_others_doing
    };
    let mut grown: Vec<_> = changes.iter().filter(has_grown).collect();
    let most = grown.iter().map(|change| change.growth()).reduce(f64::max)?;
    grown.retain(|change| change.growth() >= 0.8 * most);
    grown.into_iter().max_by(|a, b| precision(a).cmp(&precision(b)).then(a.growth().total_cmp(&b.growth())))
}

/// A range that the program labelled says more than one that is named for its kind, and a deeper one more still.
fn precision(change: &Change) -> (bool, usize) {
    let path = change.key.name();
    let last = path.rsplit('/').next().unwrap_or_default();
    let is_label = !["pass", "submit", "draw", "dispatch"].contains(&last);
    (is_label, path.matches('/').count())
}
