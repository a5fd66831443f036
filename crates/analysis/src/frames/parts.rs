//! Where the time of a stretch of ordinary frames goes, in the terms that tell what limits them.

use super::cadence::{deviation, median};
use super::neighbour::Neighbour;
use crate::cause::Cause;

/// The mean parts of the frames that are no spikes.
pub struct Parts {
    pub frame_ns: u64,
    pub cpu_ns: u64,
    pub preempted_ns: u64,
    pub driver_ns: u64,
    pub blocked_ns: u64,
    /// Waits for the GPU, the swap or the display, in any call.
    pub in_driver_ns: u64,
    /// The part of `in_driver_ns` in calls that do not ask to wait, such as a draw or a swap.
    pub held_back_ns: u64,
    /// Sleeps and timeouts, the program's own and those of another Vulkan layer.
    pub timer_ns: u64,
    /// The layer's part of that. It lies inside calls, but is left out of `in_driver_ns` and `held_back_ns`.
    pub layer_sleep_ns: u64,
    pub sleeping_elsewhere_ns: u64,
    /// The frames vary less than their work does, so the timer makes up for the work.
    pub does_timer_adapt: bool,
    pub display_event_ns: u64,
    pub driver_thread_ns: u64,
    pub gpu_ns: Option<u64>,
}

impl Parts {
    pub fn of(frames: &[&Neighbour]) -> Self {
        let mean = |part: &dyn Fn(&Neighbour) -> u64| {
            let sum_ns = frames.iter().fold(0, |sum: u64, frame| sum.saturating_add(part(frame)));
            sum_ns / frames.len().max(1) as u64
        };
        let mean_of = |causes: &[Cause]| -> u64 {
            let means = causes.iter().map(|&cause| mean(&|frame| frame.time[cause]));
            means.fold(0, u64::saturating_add)
        };
        let timed: Vec<_> = frames.iter().filter_map(|frame| frame.gpu_ns).collect();
        let yielding_ns = mean(&|frame| frame.waiting.yielding_ns.min(frame.time[Cause::Preempted]));
        let lengths_ns: Vec<_> = frames.iter().map(|frame| frame.duration_ns).collect();
        let timer_ns = |frame: &Neighbour| frame.waiting.timer_ns.saturating_add(frame.layer_sleep_ns);
        let awake_ns: Vec<_> =
            frames.iter().map(|frame| frame.duration_ns.saturating_sub(timer_ns(frame))).collect();
        let layer_sleep_ns = mean(&|frame| frame.layer_sleep_ns);
        let in_driver_ns = mean_of(&[Cause::Gpu, Cause::PresentWait]).saturating_add(yielding_ns);
        Self {
            frame_ns: mean(&|frame| frame.duration_ns),
            cpu_ns: mean_of(&[Cause::AppCpu]),
            preempted_ns: mean_of(&[Cause::Preempted]).saturating_sub(yielding_ns),
            driver_ns: mean_of(&[
                Cause::DriverCpu,
                Cause::ShaderCompile,
                Cause::Upload,
                Cause::Readback,
                Cause::SoftwareFallback,
            ]),
            blocked_ns: mean_of(&[Cause::AppBlocked]),
            in_driver_ns: in_driver_ns.saturating_sub(layer_sleep_ns),
            held_back_ns: mean(&|frame| frame.waiting.held_back_ns).saturating_sub(layer_sleep_ns),
            timer_ns: mean(&timer_ns),
            layer_sleep_ns,
            sleeping_elsewhere_ns: mean(&|frame| frame.waiting.sleeping_elsewhere_ns),
            does_timer_adapt: deviation(&lengths_ns) < deviation(&awake_ns) / 2,
            display_event_ns: mean(&|frame| frame.waiting.display_event_ns),
            driver_thread_ns: mean(&|frame| frame.waiting.driver_thread_ns),
            gpu_ns: (timed.len() * 2 > frames.len()).then(|| median(timed)),
        }
    }

    pub fn percent(&self, percent: u64) -> u64 {
        self.frame_ns / 100 * percent
    }

    pub fn work_ns(&self) -> u64 {
        self.cpu_ns.saturating_add(self.driver_ns)
    }

    /// The same with the waits for a processor that go with it.
    pub fn busy_ns(&self) -> u64 {
        self.work_ns().saturating_add(self.preempted_ns)
    }

    /// A software renderer finishes its frame inside the swap, on threads of its own.
    pub fn software_rendering_ns(&self) -> u64 {
        self.driver_thread_ns.max(self.gpu_ns.unwrap_or(0))
    }
}
