//! Gathers the findings about a whole run.

use super::Survey;
use crate::cause::Cause;
use crate::explain::Explainer;
use crate::findings::{Finding, about_contexts, about_endings, kind, nothing_recorded, was_started};
use crate::frames::CauseTotal;
use crate::gpu::measured;
use crate::{gstreamer, units};
use framelight_capture::{CallId, Capture, Facts, FunctionId, Unavailable};
use std::collections::BTreeSet;

/// All findings, the most severe first. `inspected` are those that the GL and cairo folds made.
pub(super) fn find(
    capture: &Capture,
    survey: &Survey,
    unreturned: &[(CallId, FunctionId)],
    inspected: Vec<Finding>,
) -> Vec<Finding> {
    let facts = capture.facts();
    let labels = &survey.labels;
    let mut explainer = Explainer::new(capture, &labels);
    let mut findings = about_endings(capture, labels, survey.scope.pid, unreturned);
    if is_empty_recording(capture, survey) {
        findings.extend(nothing_recorded(facts));
    }
    if let Some(pipeline) = &survey.pipeline {
        findings.extend(gstreamer::findings(pipeline));
    }
    let contexts = facts.contexts.iter().filter(|context| survey.scope.has_process(context.pid));
    findings.extend(about_contexts(contexts));
    findings.extend(super::layer_findings::find(facts, survey));
    for (cause, total) in survey.frames.ranked_causes() {
        findings.push(slow_frames(cause, total, &mut explainer));
    }
    if facts.lost_waits > 0 {
        findings.push(lost_waits(facts.lost_waits));
    }
    for function in &facts.unrecorded {
        findings.push(unrecorded(function));
    }
    if facts.recording.replayable {
        findings.extend(not_replayable(capture, survey));
    }
    if let Some(finding) = slow_stretch(survey, &mut explainer) {
        findings.push(finding);
    }
    findings.extend(super::pace_findings::find(capture, survey));
    findings.extend(inspected);
    if let Some(totals) = &facts.counter_totals
        && totals.losses > 0
    {
        findings.push(lost_reports(totals.losses));
    }
    findings.extend(measured::findings(facts));
    findings.extend(about_timers(facts, survey));
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// Whether a program was run and nothing at all was recorded of it.
fn is_empty_recording(capture: &Capture, survey: &Survey) -> bool {
    let facts = capture.facts();
    let found_nothing = survey.calls == 0 && survey.pipeline.is_none() && survey.ranges.count == 0;
    let has_only_counters = facts.counter_set.is_some() && facts.recording.command.is_empty();
    // A flight recorder's window may fall in a pause of a program that has drawn.
    let is_later_window = capture.start_ns() > 0 && was_started(facts) && !facts.processes.is_empty();
    let has_paused_program = was_started(facts) && !facts.pauses.is_empty() && !facts.processes.is_empty();
    let is_narrowed = is_later_window
        || has_paused_program
        || capture.is_growing()
        || survey.scope.pid.is_some()
        || survey.scope.span_ns != (0..u64::MAX);
    // A damaged capture may have lost its calls, which is no fault of the program's.
    found_nothing && !has_only_counters && !is_narrowed && capture.damage().is_empty()
}

fn slow_frames(cause: Cause, total: &CauseTotal, explainer: &mut Explainer) -> Finding {
    let frames = units::counted(total.frames, "slow frame");
    let lost = units::duration(total.excess_ns);
    let message = format!("{frames} lost {lost}, most of it to {}.", cause.phrase());
    let worst = explainer.explain(&total.worst);
    let evidence = worst.evidence.into_iter().next();
    Finding {
        pid: Some(worst.pid),
        frame: Some(worst.frame),
        call: evidence.as_ref().map(|evidence| evidence.call),
        count: total.frames,
        caller: evidence.and_then(|evidence| evidence.caller),
        ..Finding::warning(kind::SLOW_FRAMES, cause.name(), message, &worst.advice)
    }
}

fn lost_waits(count: u64) -> Finding {
    let records = units::counted(count, "record");
    let message = format!("{records} of threads' waits were lost, so some chains may end too soon.");
    let advice = "The recorder fell behind. Leave a core free for it.";
    Finding { count, ..Finding::note(kind::LOST_WAITS, "waits", message, advice) }
}

fn lost_reports(count: u64) -> Finding {
    let message =
        format!("The GPU's reports were lost {}, which leaves gaps.", units::counted(count, "time"));
    Finding {
        count,
        ..Finding::warning(kind::LOST_REPORTS, "counters", message, "Sample with a longer period.")
    }
}

fn unrecorded(function: &str) -> Finding {
    Finding::note(
        kind::UNRECORDED_FUNCTION,
        function,
        format!("The program looked up {function}, which framelight cannot record."),
        "If the program calls it, that time counts as the program's own. It runs as usual.",
    )
}

/// What replay would leave out of a replayable capture.
fn not_replayable(capture: &Capture, survey: &Survey) -> Vec<Finding> {
    let calls_of = |name: &str| {
        survey.functions.iter().find(|function| function.name == name).map(|function| function.count)
    };
    let names = framelight_vocabulary::unreplayable_functions(capture, survey.scope.pid);
    if !names.is_empty() && framelight_vocabulary::draws_with_vulkan(capture, survey.scope.pid) {
        let message = format!("It uses what replay cannot do again: {}.", names.join(", "));
        let advice = "Replay leaves these out, so its pictures may differ from the program's.";
        let count = names.iter().map(|name| calls_of(name).unwrap_or(1)).sum();
        return vec![Finding { count, ..Finding::warning(kind::NOT_REPLAYABLE, "vulkan", message, advice) }];
    }
    let mut findings = Vec::new();
    for name in names.into_iter().filter(|name| !framelight_api::by_name::sends_picture(name)) {
        let Some(count) = calls_of(name) else { continue };
        let message = format!("{name} cannot be replayed.");
        let advice = "Replay leaves it out, so its pictures may differ from the program's.";
        findings.push(Finding { count, ..Finding::warning(kind::NOT_REPLAYABLE, name, message, advice) });
    }
    findings
}

fn slow_stretch(survey: &Survey, explainer: &mut Explainer) -> Option<Finding> {
    let (count, worst) = survey.frames.slow_stretch()?;
    let &(cause, _) = worst.time.ranked().first()?;
    let message = format!(
        "The frame rate drops for a while: {} take far longer than the median of {}, up to {} in frame \
         {}, which goes mostly to {}.",
        units::counted(count, "frame"),
        units::duration(survey.frames.distribution.percentile(50)?),
        units::duration(worst.active_ns()?),
        worst.number,
        cause.phrase()
    );
    Some(Finding {
        pid: Some(worst.pid),
        frame: Some(worst.number),
        count,
        ..Finding::warning(kind::SLOW_STRETCH, cause.name(), message, &explainer.explain(worst).advice)
    })
}

/// Why GPU times are missing, for whole contexts or for some ranges.
fn about_timers(facts: &Facts, survey: &Survey) -> Vec<Finding> {
    let note = |subject, count, message, advice| Finding {
        count,
        ..Finding::note(kind::NO_GPU_TIME, subject, message, advice)
    };
    let in_scope = facts.no_timers.iter().filter(|(pid, _)| survey.scope.has_process(*pid));
    let reasons: BTreeSet<_> = in_scope.map(|(_, reason)| reason).collect();
    let whose = if survey.frames.ordinary_gpu.count > 0 { " for one of the program's contexts" } else { "" };
    let untimed = reasons.into_iter().map(|reason| {
        note(
            "timers",
            1,
            format!("GPU time is not measured{whose}: {reason}."),
            "Waits for the GPU still show.",
        )
    });
    let missing = survey.ranges.unavailable.iter().filter_map(|(&reason, &count)| {
        let (subject, advice) = match reason {
            Unavailable::TooMany => {
                ("too-many", "Record with less detail: `--gpu ranges` or `--gpu frames`.")
            }
            Unavailable::Disjoint => {
                ("disjoint", "That follows a change of power state. Record again, on mains power.")
            }
            Unavailable::Impossible => ("impossible", "Do not rely on this driver's timers."),
            Unavailable::Lost => {
                ("lost", "Look for a submit that fails, or that has the same command buffer twice.")
            }
            Unavailable::NoWork | Unavailable::NoTimers | Unavailable::Unfinished => return None,
        };
        Some(note(
            subject,
            count,
            format!("GPU time is missing for {}: {}.", units::counted(count, "range"), reason.reason()),
            advice,
        ))
    });
    untimed.chain(missing).collect()
}
