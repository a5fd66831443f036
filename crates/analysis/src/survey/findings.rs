//! Gathers the findings about a whole run.

use super::Survey;
use crate::calls::functions::FunctionCost;
use crate::explain::Explainer;
use crate::findings::{Finding, Severity, about_contexts, about_endings, kind, nothing_recorded};
use crate::gpu::measured;
use crate::{gstreamer, units};
use framelight_capture::{Capture, Facts, FunctionId, Unavailable};
use std::collections::BTreeSet;

/// The most pressing first.
pub(super) fn find(
    capture: &Capture,
    survey: &Survey,
    unreturned: &[(u64, FunctionId)],
    inspected: Vec<Finding>,
) -> Vec<Finding> {
    let facts = capture.facts();
    let mut findings = about_endings(capture, survey.scope.pid, unreturned);
    // A damaged capture may have lost its calls, which is no fault of the program's.
    if survey.calls == 0
        && survey.pipeline.is_none()
        && survey.ranges.count == 0
        && (facts.counter_set.is_none() || !facts.recording.command.is_empty())
        && (survey.scope.pid, &survey.scope.span_ns) == (None, &(0..u64::MAX))
        && capture.damage().is_empty()
    {
        findings.extend(nothing_recorded(facts));
    }
    findings.extend(survey.pipeline.iter().flat_map(gstreamer::findings));
    findings.extend(about_contexts(
        facts.contexts.iter().filter(|context| survey.scope.has_process(context.pid)),
    ));
    let mut explainer = Explainer::new(capture);
    findings.extend(survey.frames.ranked_causes().into_iter().map(|(cause, total)| {
        let (frames, lost) = (units::counted(total.frames, "slow frame"), units::duration(total.excess_ns));
        let message = format!("{frames} lost {lost}, most of it to {}.", cause.phrase());
        let worst = explainer.explain(&total.worst);
        let proof = worst.evidence.into_iter().next();
        Finding {
            pid: Some(worst.pid),
            frame: Some(worst.frame),
            call: proof.as_ref().map(|proof| proof.call),
            count: total.frames,
            caller: proof.and_then(|proof| proof.caller),
            ..Finding::warning(kind::SLOW_FRAMES, cause.name(), message, &worst.advice)
        }
    }));
    if facts.lost_waits > 0 {
        let message = format!(
            "{} of threads' waits were lost, so some chains may end too soon.",
            units::counted(facts.lost_waits, "record")
        );
        let advice = "The recorder fell behind. Leave a core free for it.";
        findings.push(Finding {
            severity: Severity::Note,
            count: facts.lost_waits,
            ..Finding::warning(kind::LOST_WAITS, "waits", message, advice)
        });
    }
    findings.extend(facts.unrecorded.iter().map(|function| Finding {
        severity: Severity::Note,
        ..Finding::warning(
            kind::UNRECORDED_FUNCTION,
            function,
            format!("The program looked up {function}, which framelight cannot record."),
            "If the program calls it, that time counts as the program's own. It runs as usual.",
        )
    }));
    findings.extend(not_replayable(capture, &survey.functions));
    findings.extend(slow_stretch(survey, &mut explainer));
    findings.extend(inspected);
    findings.extend(facts.counter_totals.iter().filter(|totals| totals.losses > 0).map(|totals| Finding {
        count: totals.losses,
        ..Finding::warning(
            kind::LOST_REPORTS,
            "counters",
            format!(
                "The GPU's reports were lost {}, which leaves gaps.",
                units::counted(totals.losses, "time")
            ),
            "Sample with a longer period.",
        )
    }));
    findings.extend(measured::findings(facts));
    findings.extend(about_timers(facts, survey));
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// The functions of a replayable capture that replay leaves out.
fn not_replayable(capture: &Capture, functions: &[FunctionCost]) -> impl Iterator<Item = Finding> {
    let is_replayable = capture.facts().recording.replayable;
    functions.iter().filter(move |function| is_replayable && !framelight_api::can_replay(&function.name)).map(
        |function| Finding {
            count: function.count,
            ..Finding::warning(
                kind::NOT_REPLAYABLE,
                &function.name,
                format!("{} cannot be replayed.", function.name),
                "Replay leaves it out, so its pictures may differ from the program's.",
            )
        },
    )
}

fn slow_stretch(survey: &Survey, explainer: &mut Explainer) -> Option<Finding> {
    let (count, worst) = survey.frames.slow_stretch()?;
    let &(cause, _) = worst.time.ranked().first()?;
    let message = format!(
        "The frame rate drops for a while: {} take far longer than the median of {}, up to {} in frame {}, which goes mostly to {}.",
        units::counted(count, "frame"),
        units::duration(survey.frames.distribution.percentile(50)?),
        units::duration(worst.duration_ns?),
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

fn about_timers(facts: &Facts, survey: &Survey) -> Vec<Finding> {
    let note = |subject, count, message, advice| Finding {
        severity: Severity::Note,
        count,
        ..Finding::warning(kind::NO_GPU_TIME, subject, message, advice)
    };
    let own = facts.no_timers.iter().filter(|(pid, _)| survey.scope.has_process(*pid));
    let reasons: BTreeSet<_> = own.map(|(_, reason)| reason).collect();
    let untimed = reasons.into_iter().map(|reason| {
        note("timers", 1, format!("GPU time is not measured: {reason}."), "Waits for the GPU still show.")
    });
    let spoilt = survey.ranges.unavailable.iter().filter_map(|(&reason, &count)| {
        let (subject, advice) = match reason {
            Unavailable::TooMany => {
                ("too-many", "Record with less detail: `--gpu ranges` or `--gpu frames`.")
            }
            Unavailable::Disjoint => {
                ("disjoint", "That follows a change of power state. Record again, on mains power.")
            }
            Unavailable::Impossible => ("impossible", "Do not rely on this driver's timers."),
            Unavailable::NoWork | Unavailable::NoTimers | Unavailable::Unfinished => return None,
        };
        Some(note(
            subject,
            count,
            format!("GPU time is missing for {}: {}.", units::counted(count, "range"), reason.reason()),
            advice,
        ))
    });
    untimed.chain(spoilt).collect()
}
