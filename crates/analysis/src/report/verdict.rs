//! The answer in plain words.

use super::{Report, TypicalFrame};
use crate::findings::kind;
use crate::frames::{Cause, FrameStatistics};
use crate::units::{counted, duration, number, percent, rate};

pub fn sentences(report: &Report, frames: &FrameStatistics) -> Vec<String> {
    let found = |kind| report.findings.iter().find(|finding| finding.kind == kind);
    let mut sentences: Vec<_> = found(kind::CRASH).map(|crash| crash.message.clone()).into_iter().collect();
    if report.capture.calls == 0 {
        sentences.push(match found(kind::NOTHING_RECORDED) {
            Some(finding) => format!("Nothing was recorded. {}", finding.message),
            None => "The capture holds no intact calls.".into(),
        });
    } else if let Some(times) = &report.frame_times {
        sentences.push(hitches(frames, times.frames));
        let software = found(kind::SOFTWARE_RENDERER).is_some();
        sentences.extend(report.typical_frame.as_ref().and_then(|typical| steady_state(typical, software)));
    } else {
        sentences.push(match frames.count {
            0 => {
                format!("The program made {} but presented no frame.", counted(report.capture.calls, "call"))
            }
            count => format!("The program presented only {}, too few to judge.", counted(count, "frame")),
        });
        let api_ns =
            report.functions.iter().fold(0u64, |sum, function| sum.saturating_add(function.total_ns));
        sentences.extend(report.functions.first().map(|costliest| {
            format!(
                "Its calls took {}, {} of that in {}.",
                duration(api_ns),
                percent(costliest.total_ns, api_ns),
                costliest.name
            )
        }));
    }
    sentences
}

fn hitches(frames: &FrameStatistics, judged: u64) -> String {
    let causes = frames.ranked_causes();
    let Some((cause, worst)) = causes.first() else {
        return format!("No stutter: no frame stands out among the {} after start-up.", number(judged));
    };
    let (count, lost_ns) = (
        frames.hitch_count(),
        causes.iter().fold(0u64, |sum, (_, total)| sum.saturating_add(total.excess_ns)),
    );
    let were = if count == 1 { "was" } else { "were" };
    let opening = format!(
        "{} of {} {were} slow, which lost {}",
        number(count),
        counted(judged, "frame"),
        duration(lost_ns)
    );
    match causes.len() {
        1 => format!("{opening} to {}.", cause.phrase()),
        _ => format!(
            "{opening}. The largest share, {}, went to {}.",
            percent(worst.excess_ns, lost_ns),
            cause.phrase()
        ),
    }
}

fn steady_state(typical: &TypicalFrame, software: bool) -> Option<String> {
    let &(cause, ns) = typical.time_ns.ranked().first()?;
    let meaning = match cause {
        Cause::Gpu | Cause::PresentWait if software => {
            ": the software renderer sets the pace, so use a GPU or draw fewer pixels"
        }
        Cause::Gpu => ": the GPU sets the pace, so draw fewer pixels or cheaper ones",
        Cause::PresentWait => ": the display or the GPU sets the pace, not the CPU",
        Cause::AppBlocked => ": the program sets its own pace, or waits for another thread",
        Cause::AppCpu => ", so a CPU profiler is the next step",
        Cause::DriverCpu if software => {
            ": the software renderer handles vertices there, so use a GPU or draw less geometry"
        }
        Cause::DriverCpu => ", so make fewer calls, beginning with the costliest functions",
        Cause::Preempted => ": the machine has more work than cores",
        _ => "",
    };
    Some(format!(
        "An ordinary frame takes {} ({}), and {} of it goes to {}{meaning}.",
        duration(typical.dur_ns),
        rate(1e9 / typical.dur_ns.max(1) as f64),
        percent(ns, typical.dur_ns),
        cause.phrase(),
    ))
}
