//! The verdict: the few sentences that open a report.

use super::{Report, ThreadShare, TypicalFrame};
use crate::cause::Cause;
use crate::findings::{Finding, Severity, kind};
use crate::frames::FrameStatistics;
use crate::gstreamer;
use crate::units::{counted, duration, number, percent, rate};
use framelight_capture::ApiName;

pub fn sentences(report: &Report, frames: &FrameStatistics) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(crash) = found(report, kind::CRASH) {
        sentences.push(crash.message.clone());
    }
    if let Some(pipeline) = &report.pipeline {
        sentences.extend(gstreamer::sentences(pipeline, &report.findings));
    }
    let errors = report.findings.iter().filter(|finding| finding.severity == Severity::Error);
    let misuses = errors.map(|finding| finding.count).sum();
    if misuses > 0 {
        sentences.push(format!("{} misused OpenGL.", counted(misuses, "call")));
    }
    if report.pipeline.is_some() && report.frame_times.is_none() {
        return sentences;
    }

    if report.capture.calls == 0 {
        sentences.push(without_calls(report));
    } else if !report.capture.timed {
        let is_cairo = report.capture.apis.contains(ApiName::Cairo.as_str());
        let command = if is_cairo { "replay" } else { "profile -o OUT" };
        sentences.push(format!(
            "This file holds calls but no times. To measure its draws, run `framelight {command}` on it."
        ));
    } else if let Some(times) = &report.frame_times {
        sentences.extend(stutter(report, frames, times.frames));
        if let Some(sentence) = steady_state(report) {
            sentences.push(sentence);
        }
    } else if frames.count == 0
        && let Some(sentence) = compute_work(report)
    {
        sentences.push(sentence);
    } else {
        sentences.extend(too_few_frames(report, frames.count));
    }
    sentences
}

fn found<'a>(report: &'a Report, kind: &str) -> Option<&'a Finding> {
    report.findings.iter().find(|finding| finding.kind == kind)
}

fn without_calls(report: &Report) -> String {
    if let Some(counters) = &report.counters {
        let reports = counted(counters.reports, "report");
        return format!("{} of {}, from {reports}.", counters.set, counters.device);
    }
    match found(report, kind::NOTHING_RECORDED) {
        Some(finding) => format!("Nothing was recorded. {}", finding.message),
        None if report.capture.span_ns.is_some() => "No call begins in this span.".into(),
        None if report.capture.complete => "The capture holds no calls.".into(),
        None => "The capture holds no intact calls.".into(),
    }
}

/// What went wrong among the `judged` frames after start-up, or that nothing did.
fn stutter(report: &Report, frames: &FrameStatistics, judged: u64) -> Vec<String> {
    let mut sentences = Vec::new();
    if let Some(sentence) = hitches(frames, judged) {
        sentences.push(sentence);
    }
    if let Some(worst) = report.slow_frames.iter().max_by_key(|frame| frame.dur_ns)
        && worst.chain.len() > 1
    {
        sentences.push(worst.sentence.clone());
    }
    if let Some(stretch) = found(report, kind::SLOW_STRETCH) {
        sentences.push(stretch.message.clone());
    }
    if let Some(frame) = &frames.worst_new_surface {
        sentences.push(format!(
            "A new surface held up frame {} by {}.",
            frame.number,
            duration(frame.excess_ns())
        ));
    }
    if sentences.is_empty() {
        sentences
            .push(format!("No stutter: no frame stands out among the {} after start-up.", number(judged)));
    }
    sentences
}

/// The device time of a CUDA or OpenCL program.
fn compute_work(report: &Report) -> Option<String> {
    let ranges = report.ranges.iter();
    let work: Vec<_> =
        ranges.filter(|range| range.path.ends_with("/dispatch") || range.path.ends_with("/copy")).collect();
    let costliest = work.first()?;
    let all_ns = work.iter().map(|range| range.gpu_total_ns).sum();
    Some(format!(
        "Its kernels and copies took {} on the device, {} of that in {}.",
        duration(all_ns),
        percent(costliest.gpu_total_ns, all_ns),
        costliest.path
    ))
}

fn too_few_frames(report: &Report, count: u64) -> Vec<String> {
    let mut sentences = vec![match count {
        0 => format!("The program made {} but presented no frame.", counted(report.capture.calls, "call")),
        _ => format!("The program presented only {}, too few to judge.", counted(count, "frame")),
    }];
    let api_ns = report.api_ns();
    if api_ns > 0
        && let Some(costliest) = report.functions.first()
    {
        sentences.push(format!(
            "Its calls took {}, {} of that in {}.",
            duration(api_ns),
            percent(costliest.total_ns.unwrap_or(0), api_ns),
            costliest.name
        ));
    }
    sentences
}

fn hitches(frames: &FrameStatistics, judged: u64) -> Option<String> {
    let causes = frames.ranked_causes();
    let (cause, worst) = causes.first()?;
    let count = frames.hitch_count();
    let lost_ns = causes.iter().fold(0u64, |sum, (_, total)| sum.saturating_add(total.excess_ns));
    let were = if count == 1 { "was" } else { "were" };
    let stalls = if frames.stall_count < count {
        format!(", in {}", counted(frames.stall_count, "stall"))
    } else {
        String::new()
    };
    let opening = format!(
        "{} of {} {were} slow{stalls}, which lost {}",
        number(count),
        counted(judged, "frame"),
        duration(lost_ns)
    );
    Some(match causes.len() {
        1 => format!("{opening} to {}.", cause.phrase()),
        _ => format!(
            "{opening}. The largest share, {}, went to {}.",
            percent(worst.excess_ns, lost_ns),
            cause.phrase()
        ),
    })
}

/// What it means that `cause` is the largest part of an ordinary frame, as a clause that may be empty.
fn meaning(report: &Report, typical: &TypicalFrame, cause: Cause) -> &'static str {
    let ns = typical.time_ns[cause];
    let software = found(report, kind::SOFTWARE_RENDERER).is_some();
    // Waiting in the swap is the GPU's doing only if the GPU is busy for nearly all of the frame.
    let gpu_is_full = typical.gpu_ns.map(|gpu_ns| gpu_ns >= typical.dur_ns - typical.dur_ns / 5);
    match cause {
        // A software renderer finishes its frame inside the swap.
        Cause::PresentWait if gpu_is_full == Some(false) && !(software && typical.gpu_ns > Some(ns / 2)) => {
            ": the display sets the pace, and both the CPU and the GPU have time to spare"
        }
        Cause::Gpu if gpu_is_full == Some(false) && !software => {
            ": the CPU and the GPU take turns, so let them overlap by waiting a frame later"
        }
        Cause::Gpu | Cause::PresentWait if software => {
            ": the software renderer sets the pace, so use a GPU or draw fewer pixels"
        }
        Cause::PresentWait if gpu_is_full == Some(true) => {
            ": the GPU sets the pace, so draw fewer pixels or cheaper ones"
        }
        Cause::Gpu => ": the GPU sets the pace, so draw fewer pixels or cheaper ones",
        Cause::PresentWait => ": the display or the GPU sets the pace, not the CPU",
        Cause::AppBlocked if report.capture.follows_waits => {
            ": the program sets its own pace, or waits for input"
        }
        Cause::AppBlocked => ": the program sets its own pace, or waits for another thread",
        Cause::AppCpu if report.samples.is_some() => ": the CPU sets the pace",
        Cause::AppCpu => ": the CPU sets the pace, and `record --sample` shows which code that is",
        Cause::DriverCpu if software => {
            ": the software renderer handles vertices there, so use a GPU or draw less geometry"
        }
        Cause::DriverCpu => ": the CPU sets the pace, so make fewer calls",
        Cause::Preempted => ": the machine has more work than cores",
        _ => "",
    }
}

/// What sets the pace of ordinary frames.
fn steady_state(report: &Report) -> Option<String> {
    let typical = report.typical_frame.as_ref()?;
    let &(cause, ns) = typical.time_ns.ranked().first()?;
    let meaning = meaning(report, typical, cause);
    let gpu = typical
        .gpu_ns
        .map(|gpu_ns| format!(" The GPU works for {} of it.", duration(gpu_ns)))
        .unwrap_or_default();
    let thread = match typical.other_threads.iter().find(|share| share.time_ns[cause] > ns / 2) {
        Some(ThreadShare { thread: Some(name), tid, .. }) => {
            format!(" on thread `{name}` ({tid}), which the presenter waits for")
        }
        Some(ThreadShare { tid, .. }) => format!(" on thread {tid}, which the presenter waits for"),
        None => String::new(),
    };
    Some(format!(
        "Ordinary frames average {} ({}), and {} of that goes to {}{thread}{meaning}.{gpu}",
        duration(typical.dur_ns),
        rate(1e9 / typical.dur_ns.max(1) as f64),
        percent(ns, typical.dur_ns),
        cause.phrase(),
    ))
}
