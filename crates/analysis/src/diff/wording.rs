//! A comparison in sentences.

use super::failures::Failures;
use super::run::{
    CALLS, CPU_TIME, DRAWS, FASTEST_TIME, GPU_TIME, MEDIAN, OWN_TIME, P2, P10, P99, PIPELINE, SLOW,
};
use super::{Change, ENOUGH_RUNS, Group, Run};
use crate::cause::Cause;
use crate::units::{duration, quantity};
use std::collections::BTreeSet;

const MOST_CAUSES: usize = 4;

fn count(value: f64) -> String {
    if value >= 10.0 || (value - value.round()).abs() < 0.05 {
        quantity(value.round(), "")
    } else {
        format!("{value:.1}")
    }
}

fn more(growth: f64, noun: &str) -> String {
    format!("{} more {noun}{}", count(growth), if count(growth) == "1" { "" } else { "s" })
}

impl Change {
    /// The difference, as a share of the earlier figure if there is one.
    pub fn share(&self, difference: f64) -> String {
        match self.before {
            0.0 => format!(
                "{}{}",
                if difference < 0.0 { "-" } else { "+" },
                quantity(difference.abs(), &self.key.unit)
            ),
            before => format!("{:+.1}%", 100.0 * difference / before),
        }
    }

    fn clause(&self, frames: f64) -> String {
        let subject = match (&*self.key.name, &*self.key.measure) {
            (SLOW, _) => {
                return format!(
                    "slow frames went from {} to {} a run",
                    count(self.before * frames / 1000.0),
                    count(self.after * frames / 1000.0)
                );
            }
            (MEDIAN, OWN_TIME) => "the median frame's own time",
            (MEDIAN, _) => "the median frame",
            (P10, _) => "the fastest tenth of the frames",
            (P2, _) => "the fastest frames of the calmest runs",
            (P99, _) => "the 99th percentile of own time",
            (PIPELINE, _) => "the elements' CPU time",
            (_, GPU_TIME) => "a frame's GPU time",
            _ => "the run",
        };
        format!(
            "{subject} went from {} to {} ({})",
            duration(self.before as u64),
            duration(self.after as u64),
            self.share(self.growth())
        )
    }
}

pub fn verdict(failures: &Failures, changes: &[Change], frames: f64) -> String {
    let mut worse: Vec<_> = changes.iter().filter(|change| change.regression).collect();
    // The low percentiles say what the median says.
    worse.dedup_by_key(
        |change| if [P2, P10].contains(&&*change.key.name) { MEDIAN } else { &change.key.name },
    );
    let main = changes.iter().find(|change| matches!(change.key.group, Group::Frames | Group::Run));
    match main {
        _ if !worse.is_empty() || failures.increase.is_some() => format!(
            "Regression: {}.",
            failures
                .increase
                .clone()
                .into_iter()
                .chain(worse.iter().map(|change| change.clause(frames)))
                .collect::<Vec<_>>()
                .join("; ")
        ),
        _ if !failures.allows_comparing => {
            "No regression is proved: every earlier run failed, so there are no times to compare.".into()
        }
        Some(main) if !failures.times_failed_runs && main.significant && main.after < 0.95 * main.before => {
            format!("No regression, and it is faster: {}.", main.clause(frames))
        }
        Some(main) if main.after > 1.05 * main.before => {
            format!("No regression is proved: {}, which may be noise.", main.clause(frames))
        }
        Some(main) => format!("No regression: {}.", main.clause(frames)),
        None => "No regression: the two sides have no times in common, so only counts were compared.".into(),
    }
}

/// Of the parts of a group that grew by at least `least`, the one that grew most; or one inside it that has nearly all of that.
fn largest<'a>(changes: &'a [Change], group: Group, measure: &str, least: f64) -> Option<&'a Change> {
    let is_likely = |change: &&Change| {
        change.significant
            || change.is_time() && change.probability.is_none_or(|probability| probability < super::LIKELY)
    };
    let grown = || {
        changes
            .iter()
            .filter(|change| {
                change.is_part()
                    && change.key.group == group
                    && change.key.measure == measure
                    && change.growth() >= least
            })
            .filter(is_likely)
    };
    let most = grown().map(Change::growth).reduce(f64::max)?;
    let is_label = |change: &Change| {
        !["pass", "submit", "draw", "dispatch"]
            .contains(&change.key.name.rsplit('/').next().unwrap_or_default())
    };
    let depth = |change: &Change| (is_label(change), change.key.name.matches('/').count());
    grown()
        .filter(|change| change.growth() >= 0.8 * most)
        .max_by(|a, b| depth(a).cmp(&depth(b)).then(a.growth().total_cmp(&b.growth())))
}

pub fn causes(changes: &[Change], frames: f64) -> Vec<String> {
    let worse = || changes.iter().filter(|change| change.regression);
    let (mut causes, each) = (Vec::new(), if frames > 0.0 { " a frame" } else { "" });
    if worse().any(|change| [SLOW, P99].contains(&&*change.key.name)) {
        let mut slow: Vec<_> = changes
            .iter()
            .filter(|change| change.key.group == Group::SlowFrames && change.growth() * frames >= 500.0)
            .collect();
        slow.sort_by(|a, b| b.growth().total_cmp(&a.growth()));
        let listed: Vec<_> = slow
            .iter()
            .map(|change| format!("{} from {}", count(change.growth() * frames / 1000.0), change.key.name))
            .collect();
        causes.extend((!listed.is_empty()).then(|| format!("more slow frames a run: {}", listed.join(", "))));
    }
    // A tail's growth is that of a few frames, and a part's is the mean of all.
    let share = |change: &Change| change.growth() / if change.key.name == P99 { 100.0 } else { 5.0 };
    let Some(least_ns) = worse().filter(|change| change.is_time()).map(share).reduce(f64::max) else {
        return causes;
    };
    let draws = largest(changes, Group::Ranges, DRAWS, 0.5);
    causes
        .extend(draws.map(|range| format!("{}{each} in `{}`", more(range.growth(), "draw"), range.key.name)));
    // Of the functions that are called more often, the one whose time grew most.
    let time_of = |calls: &Change| {
        changes
            .iter()
            .find(|change| {
                change.key.group == Group::Functions && change.key.name == calls.key.name && change.is_time()
            })
            .map_or(0.0, Change::growth)
    };
    let called = changes.iter().filter(|change| {
        change.key.group == Group::Functions
            && change.key.measure == CALLS
            && change.significant
            && change.has_grown_by([0.02, 0.5])
    });
    causes.extend(
        called
            .max_by(|a, b| time_of(a).total_cmp(&time_of(b)))
            .map(|calls| format!("{} of {}{each}", more(calls.growth(), "call"), calls.key.name)),
    );
    let mut by_cause = [super::TIME, FASTEST_TIME];
    if worse().any(|change| [P2, P10].contains(&&*change.key.name)) {
        by_cause.reverse();
    }
    let places: [(Group, &[&str]); 6] = [
        (Group::Elements, &[CPU_TIME]),
        (Group::Samples, &[CPU_TIME]),
        (Group::Causes, &by_cause),
        (Group::Ranges, &[GPU_TIME]),
        (Group::Ranges, &[super::TIME]),
        (Group::Functions, &[super::TIME]),
    ];
    for change in places.into_iter().filter_map(|(group, measures)| {
        measures.iter().find_map(|measure| largest(changes, group, measure, least_ns))
    }) {
        let (name, more) = (&change.key.name, duration(change.growth() as u64));
        causes.push(
            match Cause::ALL.iter().find(|cause| change.key.group == Group::Causes && cause.name() == name) {
                Some(cause) => format!("{more} more{each} went to {} ({name})", cause.phrase()),
                None => format!("{more} more {}{each} in `{name}`", change.key.measure),
            },
        );
    }
    causes.truncate(MOST_CAUSES);
    causes
}

pub fn notes(before: &[Run], after: &[Run]) -> Vec<String> {
    let [apis, drivers, burdens] = [
        |runs: &[Run]| runs.iter().flat_map(|run| run.apis.clone()).collect::<BTreeSet<_>>(),
        |runs: &[Run]| runs.iter().flat_map(|run| run.renderers.clone()).collect::<BTreeSet<_>>(),
        |runs: &[Run]| {
            runs.iter()
                .flat_map(|run| {
                    ["--replayable", "--check", "--sample"]
                        .into_iter()
                        .zip(run.burden)
                        .filter(|flag| flag.1)
                        .map(|flag| flag.0.into())
                })
                .collect()
        },
    ]
    .map(|of| of(before).symmetric_difference(&of(after)).cloned().collect::<Vec<_>>().join(", "));
    let has_frames = |runs: &[Run]| runs.iter().any(|run| run.frames > 0);
    let advice = "Give each side a folder of five runs, recorded in turn.";
    let notes = [
        (before.len() + after.len() == 2, format!("With one run a side, the noise between runs could not be measured, so only a change well beyond the usual noise counts. {advice}")),
        (before.len() + after.len() > 2 && before.len().min(after.len()) < ENOUGH_RUNS, format!("With so few runs, a small change may be missed. {advice}")),
        (!apis.is_empty(), format!("These may be different programs: only one side uses each of {apis}.")),
        (!drivers.is_empty(), format!("Only one side ran on each of: {drivers}.")),
        (before.iter().chain(after).any(|run| run.is_partial), "A capture is damaged, or is a flight recorder's window, and so has only part of its run.".into()),
        (!burdens.is_empty(), format!("Only one side was recorded with {burdens}, which costs time.")),
        (has_frames(before) != has_frames(after), "Only one side has frames after start-up, so its figures are those of a frame and the other's those of a whole run.".into()),
    ];
    notes.into_iter().filter_map(|(applies, note)| applies.then_some(note)).collect()
}
