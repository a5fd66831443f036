//! The verdict: the few sentences that open a report.

use super::{Report, steady};
use crate::findings::{Finding, Severity, kind};
use crate::frames::FrameStatistics;
use crate::gpu::ranges::CpuRangeCost;
use crate::gstreamer;
use crate::units::{counted, duration, number, percent};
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
        let is_software = found(report, kind::SOFTWARE_RENDERER).is_some();
        sentences.extend(steady::sentences(report, frames, is_software));
        if let Some(finding) = found(report, kind::UNBATCHED_DRAWS) {
            sentences.push(finding.message.clone());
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
    if let Some(CpuRangeCost { path, total_ns, count, .. }) = report.cpu_ranges.first() {
        let runs = counted(*count, "run");
        return format!("The costliest range is {path}, which took {} in {runs}.", duration(*total_ns));
    }
    match found(report, kind::NOTHING_RECORDED) {
        Some(finding) => format!("Nothing was recorded. {}", finding.message),
        None if report.capture.span_ns.is_some() => "No call begins in this span.".into(),
        None if report.capture.still_recording => "Nothing has been recorded so far.".into(),
        None if report.capture.paused_ns > 0 => {
            "The program drew nothing while it was being recorded.".into()
        }
        None if report.capture.window.is_some() => {
            "The program drew nothing in the time that was saved.".into()
        }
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
    if let Some(worst) = report.slow_frames.iter().max_by_key(|frame| frame.active_ns)
        && worst.chain.len() > 1
    {
        sentences.push(worst.sentence.clone());
    }
    for kind in [kind::VIDEO_BEHIND, kind::SLOW_STRETCH, kind::UNEVEN_PACING] {
        if let Some(finding) = found(report, kind) {
            sentences.push(finding.message.clone());
        }
    }
    if let Some(frame) = &frames.worst_new_surface {
        sentences.push(format!(
            "A new surface held up frame {} by {}.",
            frame.number,
            duration(frame.excess_ns())
        ));
    }
    if sentences.is_empty() && judged == 1 {
        sentences.push("One frame is too few to tell of stutter.".into());
    } else if sentences.is_empty() {
        sentences
            .push(format!("No stutter: no frame stands out among the {} after start-up.", number(judged)));
    }
    if frames.loading_count > frames.new_swapchains {
        let loading = counted(frames.loading_count, "frame");
        sentences
            .push(format!("Loading took {} in {loading}, which are left out.", duration(frames.loading_ns)));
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
