//! What budgets need to know of a run besides its survey: how it ended, and its ranges after start-up.

use crate::findings::crash;
use crate::frames::{Frame, Phase};
use crate::gpu::ranges::{self, RangeTotals};
use crate::scope::Scope;
use crate::survey::Observer;
use crate::units::{counted, duration};
use framelight_capture::{ApiName, Capture, Status};

const PATHS_SUGGESTED: usize = 8;

/// Finds when the first frame after start-up began.
#[derive(Default)]
pub struct SteadyStart(Option<u64>);

impl Observer<()> for SteadyStart {
    fn frame(&mut self, frame: &Frame) {
        if frame.phase == Phase::Steady {
            self.0.get_or_insert(frame.start_ns);
        }
    }
}

#[derive(Default)]
pub struct RunFigures {
    pub(super) has_crashed: bool,
    /// Unknown if the program has not ended, or the capture does not tell.
    pub(super) has_failed: Option<bool>,
    ranges: RangeTotals,
    /// A Vulkan label is reported when its commands are submitted, so its time on the CPU means nothing.
    has_vulkan: bool,
}

impl RunFigures {
    /// It has no ranges yet.
    pub fn of(capture: &Capture) -> Self {
        let facts = capture.facts();
        let has_crashed = crash(facts).is_some();
        let status = facts.exits.values().find(|exit| exit.launched).and_then(|exit| exit.status);
        Self {
            has_crashed,
            has_failed: status.map(|status| status != Status::Code(0)),
            ranges: RangeTotals::default(),
            has_vulkan: capture.names().uses(ApiName::Vulkan),
        }
    }

    /// This reads the capture again, since a range may come before the verdict on its frame.
    pub fn add_ranges(&mut self, capture: &Capture, pid: Option<u32>, start: &SteadyStart) {
        let scope = Scope { span_ns: start.0.unwrap_or(0)..u64::MAX, ..Scope::of(pid) };
        for block in capture.blocks() {
            for (pid, range) in ranges::in_block(&block) {
                if scope.has(pid, range.start_ns) {
                    self.ranges.add(range);
                }
            }
        }
    }

    /// The mean time of a range, on the GPU if that was measured and otherwise on the CPU; and a clause that says so.
    pub(super) fn range_time(&self, path: &str) -> (Option<f64>, String) {
        let on_gpu = self.ranges.on_gpu(path).map(|cost| (cost.gpu_total_ns, cost.count, "GPU"));
        let on_cpu = self.ranges.on_cpu(path).filter(|cost| !(cost.has_gpu_work && self.has_vulkan));
        if let Some((total_ns, count, place)) =
            on_gpu.or(on_cpu.map(|cost| (cost.total_ns, cost.count, "CPU")))
        {
            let message = format!(
                "it is {} on the {place}, the mean of {}",
                duration(total_ns / count),
                counted(count, "time")
            );
            return (Some(total_ns as f64 / count as f64), message);
        }
        let paths = self.ranges.paths();
        let reason = if paths.contains(path) {
            "that range has no GPU time".into()
        } else if paths.is_empty() {
            "there is no timed range after start-up".into()
        } else {
            let some: Vec<_> = paths.into_iter().take(PATHS_SUGGESTED).collect();
            format!("no such range ran after start-up; among those that did are {}", some.join(", "))
        };
        (None, format!("it was not measured; {reason}"))
    }
}
