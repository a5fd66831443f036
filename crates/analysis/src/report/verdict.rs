//! The answer in plain words.

use super::{Report, ThreadShare, TypicalFrame};
use crate::cause::Cause;
use crate::findings::{Severity, kind};
use crate::frames::FrameStatistics;
use crate::gstreamer;
use crate::units::{counted, duration, number, percent, rate};

pub fn sentences(report: &Report, frames: &FrameStatistics) -> Vec<String> {
    let found = |kind| report.findings.iter().find(|finding| finding.kind == kind);
    let mut sentences: Vec<_> = found(kind::CRASH).map(|crash| crash.message.clone()).into_iter().collect();
    sentences.extend(report.pipeline.iter().flat_map(|found| gstreamer::sentences(found, &report.findings)));
    let errors = report
        .findings
        .iter()
        .filter(|finding| finding.severity == Severity::Error)
        .map(|finding| finding.count)
        .sum();
    sentences.extend((errors > 0).then(|| format!("{} misused OpenGL.", counted(errors, "call"))));
    let crashes = sentences.len();
    if report.pipeline.is_some() && report.frame_times.is_none() {
        return sentences;
    } else if let Some(counters) = report.counters.as_ref().filter(|_| report.capture.calls == 0) {
        sentences.push(format!(
            "{} of {}, from {}.",
            counters.set,
            counters.device,
            counted(counters.reports, "report")
        ));
    } else if report.capture.calls == 0 {
        sentences.push(match found(kind::NOTHING_RECORDED) {
            Some(finding) => format!("Nothing was recorded. {}", finding.message),
            None if report.capture.span_ns.is_some() => "No call begins in this span.".into(),
            None if report.capture.complete => "The capture holds no calls.".into(),
            None => "The capture holds no intact calls.".into(),
        });
    } else if !report.capture.timed {
        sentences.push("This file holds calls but no times. To measure its draws, run `framelight profile -o OUT` on it.".into());
    } else if let Some(times) = &report.frame_times {
        sentences.extend(hitches(frames, times.frames));
        let worst = report.slow_frames.iter().max_by_key(|frame| frame.dur_ns);
        sentences.extend(worst.filter(|worst| worst.chain.len() > 1).map(|worst| worst.sentence.clone()));
        sentences.extend(found(kind::SLOW_STRETCH).map(|stretch| stretch.message.clone()));
        sentences.extend(frames.worst_new_surface.iter().map(|frame| {
            format!("A new surface held up frame {} by {}.", frame.number, duration(frame.excess_ns()))
        }));
        if sentences.len() == crashes {
            sentences.push(format!(
                "No stutter: no frame stands out among the {} after start-up.",
                number(times.frames)
            ));
        }
        let software = found(kind::SOFTWARE_RENDERER).is_some();
        sentences.extend(
            report.typical_frame.as_ref().and_then(|typical| steady_state(report, typical, software)),
        );
    } else if let Some(costliest) = report.ranges.iter().find(|range| {
        frames.count == 0 && (range.path.ends_with("/dispatch") || range.path.ends_with("/copy"))
    }) {
        let all_ns = report
            .ranges
            .iter()
            .filter(|range| range.path.ends_with("/dispatch") || range.path.ends_with("/copy"))
            .map(|range| range.gpu_total_ns)
            .sum();
        sentences.push(format!(
            "Its kernels and copies took {} on the device, {} of that in {}.",
            duration(all_ns),
            percent(costliest.gpu_total_ns, all_ns),
            costliest.path
        ));
    } else {
        sentences.push(match frames.count {
            0 => {
                format!("The program made {} but presented no frame.", counted(report.capture.calls, "call"))
            }
            count => format!("The program presented only {}, too few to judge.", counted(count, "frame")),
        });
        let api_ns = report
            .functions
            .iter()
            .fold(0u64, |sum, function| sum.saturating_add(function.total_ns.unwrap_or(0)));
        sentences.extend(report.functions.first().filter(|_| api_ns > 0).map(|costliest| {
            format!(
                "Its calls took {}, {} of that in {}.",
                duration(api_ns),
                percent(costliest.total_ns.unwrap_or(0), api_ns),
                costliest.name
            )
        }));
    }
    sentences
}

fn hitches(frames: &FrameStatistics, judged: u64) -> Option<String> {
    let causes = frames.ranked_causes();
    let (cause, worst) = causes.first()?;
    let (count, lost_ns) = (
        frames.hitch_count(),
        causes.iter().fold(0u64, |sum, (_, total)| sum.saturating_add(total.excess_ns)),
    );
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

fn steady_state(report: &Report, typical: &TypicalFrame, software: bool) -> Option<String> {
    let &(cause, ns) = typical.time_ns.ranked().first()?;
    // Waiting in the swap is the GPU's doing only if the GPU is busy for nearly all of the frame.
    let gpu_is_full = typical.gpu_ns.map(|gpu_ns| gpu_ns >= typical.dur_ns - typical.dur_ns / 5);
    let meaning = match cause {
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
    };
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
