//! Findings about how frames reach the screen, or that there are none.

use super::Survey;
use crate::calls::functions::FunctionCost;
use crate::findings::{Finding, kind};
use crate::frames::FrameStatistics;
use crate::units::{counted, duration, number, rate};
use framelight_api::{Purpose, Role, Work};
use framelight_capture::Capture;

/// Fewer frames than this say nothing of a pace.
const FEWEST_FRAMES: u64 = 30;

pub(super) fn find(capture: &Capture, survey: &Survey) -> Vec<Finding> {
    let findings = [
        uneven_pacing(&survey.frames, capture.facts().recording.target_frame_ns),
        dropped_frames(&survey.frames),
        no_frames(capture, survey),
    ];
    findings.into_iter().flatten().collect()
}

fn uneven_pacing(frames: &FrameStatistics, target_ns: Option<u64>) -> Option<Finding> {
    let (count, pace) = frames.chart.uneven()?;
    let [short_ns, long_ns] = pace.uneven_ns?;
    // Frames that all come sooner than they can be shown look even.
    let is_hidden = target_ns.or(pace.refresh_ns).is_some_and(|period_ns| long_ns <= period_ns);
    if is_hidden || count < FEWEST_FRAMES.max(frames.chart.frames / 4) {
        return None;
    }
    let [short, long] = [short_ns, long_ns].map(duration);
    let message = format!(
        "The pace is uneven: {} swing between about {short} and {long}, although they average {}.",
        counted(count, "frame"),
        rate(1e9 / pace.period_ns as f64)
    );
    let advice =
        "Look for work that comes every other frame, or hold the rate to one that the long frames can keep.";
    Some(Finding { count, ..Finding::warning(kind::UNEVEN_PACING, "frames", message, advice) })
}

fn dropped_frames(frames: &FrameStatistics) -> Option<Finding> {
    let count = frames.dropped;
    let told = count + frames.present_to_display.count;
    if count == 0 {
        return None;
    }
    let message = format!("The display never showed {} of {}.", number(count), counted(told, "frame"));
    let advice = "A later frame replaced each before the next refresh, or the window was hidden. To save that work, \
                  draw no faster than the display.";
    Some(Finding { count, ..Finding::note(kind::DROPPED_FRAMES, "frames", message, advice) })
}

/// The program draws, but nothing marks where one picture ends and the next begins.
fn no_frames(capture: &Capture, survey: &Survey) -> Option<Finding> {
    let is_framed =
        capture.pids().into_iter().any(|pid| survey.scope.has_process(pid) && capture.frames(pid) > 0);
    let purpose = |function: &FunctionCost| Purpose::of(&function.name);
    let draws = |function: &&FunctionCost| {
        purpose(function).work == Work::Render || purpose(function).role == Role::Paint
    };
    let drawing = survey.functions.iter().filter(draws).min_by_key(|function| function.count)?;
    if is_framed || !capture.is_timed() {
        return None;
    }
    let finishes = |function: &&FunctionCost| {
        function.count > 1 && matches!(purpose(function).work, Work::Sync | Work::Readback)
    };
    let candidate =
        survey.functions.iter().filter(finishes).min_by_key(|function| function.count).unwrap_or(drawing);
    let advice = format!(
        "If it calls some function once for each picture, name that, as in `framelight report FILE --frames-at {}` \
         ({}). If it is a browser, turn its GPU rendering on.",
        candidate.name,
        counted(candidate.count, "call")
    );
    Some(Finding::note(
        kind::NO_FRAMES,
        &candidate.name,
        "The program draws, but nothing ends a frame.",
        advice,
    ))
}
