//! The verdict's sentences about ordinary frames: what limits them, and what to do about it.

use super::{Report, ThreadShare, TypicalFrame};
use crate::cause::Cause;
use crate::findings::kind;
use crate::frames::{FrameStatistics, Limiter, Manner, Pace};
use crate::units::{duration, percent, rate};

pub fn sentences(report: &Report, frames: &FrameStatistics, is_software: bool) -> Vec<String> {
    let pace = frames.chart.pace();
    let Some(typical) = &report.typical_frame else { return Vec::new() };
    let Some(&(cause, ns)) = typical.time_ns.ranked().first() else { return Vec::new() };
    let thread = match typical.other_threads.iter().find(|share| share.time_ns[cause] > ns / 2) {
        Some(ThreadShare { thread: Some(name), tid, .. }) => {
            format!(" on thread `{name}` ({tid}), which the presenter waits for")
        }
        Some(ThreadShare { tid, .. }) => format!(" on thread {tid}, which the presenter waits for"),
        None => String::new(),
    };
    let length = duration(typical.dur_ns);
    let largest = format!("{} of that goes to {}{thread}", percent(ns, typical.dur_ns), cause.phrase());
    let average = format!("Ordinary frames average {length} ({})", rate(1e9 / typical.dur_ns.max(1) as f64));
    let mut sentences = vec![match pace.limiter {
        Limiter::Idle if report.idle_ns > 0 => format!(
            "The program draws only when it has reason to, and was idle for {} between frames. A frame takes \
             {length} on average, and {largest}.",
            duration(report.idle_ns)
        ),
        Limiter::Display | Limiter::FrameLimiter => format!("{average}: {}.", paced(typical, pace, frames)),
        _ => format!("{average}, and {largest}{}.", meaning(report, typical, pace, cause, is_software)),
    }];
    if let Some(gpu_ns) = typical.gpu_ns {
        sentences.push(format!("The GPU works for {} of a frame.", duration(gpu_ns)));
    }
    sentences
}

fn paced(typical: &TypicalFrame, pace: Pace, frames: &FrameStatistics) -> String {
    let layer = frames.layer_sleeps_ns.iter().max_by_key(|&(_, ns)| ns).map_or("", |(name, _)| name);
    let who = match (pace.limiter, pace.manner) {
        (Limiter::Display, _) => "the display",
        (_, Manner::Spins) => {
            return "a frame limiter that spins sets the pace, and keeps a core busy".into();
        }
        (_, Manner::InLayer) => &format!("a frame limiter in the Vulkan layer {layer}"),
        _ => "the program's own frame limiter or timer",
    };
    match (pace.spare_ns, typical.gpu_ns) {
        (Some(ns), Some(_)) => format!("{who} sets the pace, with {} to spare", duration(ns)),
        (Some(ns), None) => format!("{who} sets the pace, and the CPU has {} to spare", duration(ns)),
        (None, _) => format!("{who} sets the pace"),
    }
}

/// What limits frames that come as fast as they can, as a clause that may be empty. `cause` is their largest part.
fn meaning(report: &Report, typical: &TypicalFrame, pace: Pace, cause: Cause, is_software: bool) -> String {
    if cause == Cause::Profiler {
        return ", so what sets the pace without it is unknown".into();
    }
    let worker = match pace.limiter {
        Limiter::Gpu => "the GPU's",
        Limiter::Driver => "the driver's",
        _ => "the CPU's",
    };
    let text = match (pace.limiter, pace.manner) {
        (_, Manner::MissesRefresh) => {
            return format!(
                ": {worker} work does not fit in a refresh, so vsync holds each frame for another. Shorten it, or \
                 use three images"
            );
        }
        (_, Manner::TakesTurns) => {
            ": the CPU and the GPU take turns, so let them overlap by waiting a frame later"
        }
        (Limiter::Gpu, _) if report.findings.iter().any(|finding| finding.kind == kind::UNBATCHED_DRAWS) => {
            ": the software renderer sets the pace"
        }
        (Limiter::Gpu, _) if is_software => {
            ": the software renderer sets the pace, so use a GPU or draw fewer pixels"
        }
        (Limiter::Gpu, _) => ": the GPU sets the pace, so draw fewer pixels or cheaper ones",
        (Limiter::Driver, Manner::DriverThread) => {
            ": the driver's own thread sets the pace, so make fewer calls"
        }
        (Limiter::Driver, _) if cause != Cause::DriverCpu => "",
        (Limiter::Driver, _) if is_software => {
            ": the software renderer handles vertices there, so use a GPU or draw less geometry"
        }
        (Limiter::Driver, _) => ": the CPU sets the pace, so make fewer calls",
        // Frames that are unlike each other may have a mean that is unlike most of them.
        (Limiter::Cpu, _) if cause == Cause::AppBlocked => "",
        (Limiter::Cpu, _) if cause == Cause::Preempted => ": the machine has more work than cores",
        (Limiter::Cpu, _) if report.samples.is_some() => ": the CPU sets the pace",
        (Limiter::Cpu, _) => ": the CPU sets the pace, and `record --sample` shows which code that is",
        (Limiter::Blocked, _) if report.capture.follows_waits => ": neither the CPU nor the GPU is the limit",
        (Limiter::Blocked, _) => ": the program sets its own pace, or waits for another thread",
        (Limiter::Idle, _) => ": the program draws only when it has reason to",
        (Limiter::Unknown, _) if matches!(cause, Cause::Gpu | Cause::PresentWait) => match typical.gpu_ns {
            Some(_) => ": whether the display or the driver holds them back is unknown",
            None => ": with no GPU times, whether the GPU or the display sets the pace is unknown",
        },
        _ => "",
    };
    text.into()
}
