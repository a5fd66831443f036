//! When the GPU worked on a process's latest frames.

use super::Frame;
use crate::cause::Cause;
use crate::threads::overlap_ns;
use framelight_capture::{FrameNumber, GpuTime};
use std::collections::VecDeque;
use std::ops::Range;

const MOST_KEPT: usize = 4096;
/// The times of so many frames before the one that is being judged are kept.
const FRAMES_IN_FLIGHT: u64 = 16;
/// A frame's times from different queues come within so many of each other.
const MOST_APART: usize = 32;

/// Each with its frame's number. A frame has one for each queue.
#[derive(Default)]
pub struct GpuTimes(VecDeque<(FrameNumber, GpuTime)>);

fn span_ns(gpu: &GpuTime) -> Range<u64> {
    gpu.start_ns..gpu.start_ns + gpu.duration_ns
}

impl GpuTimes {
    /// Returns how long any queue has worked on that frame so far.
    pub fn add(&mut self, number: FrameNumber, gpu: GpuTime) -> u64 {
        if self.0.len() == MOST_KEPT {
            self.0.pop_front();
        }
        self.0.push_back((number, gpu));
        let latest = self.0.iter().rev().take(MOST_APART);
        let mut queues: Vec<_> = latest.filter(|&&(known, _)| known == number).map(|(_, gpu)| gpu).collect();
        queues.sort_by_key(|gpu| gpu.start_ns);
        let mut busy_ns = 0u64;
        let mut covered_ns = 0;
        let mut end_ns = 0;
        for gpu in queues {
            busy_ns = busy_ns.saturating_add(gpu.busy_ns);
            covered_ns += span_ns(gpu).end.saturating_sub(gpu.start_ns.max(end_ns));
            end_ns = end_ns.max(span_ns(gpu).end);
        }
        busy_ns.min(covered_ns)
    }

    pub fn forget_before(&mut self, frame: &Frame) {
        while self.0.front().is_some_and(|&(number, _)| number + FRAMES_IN_FLIGHT < frame.number) {
            self.0.pop_front();
        }
    }

    /// The frame that kept the GPU busy while this one waited with that cause, and its GPU time.
    pub fn awaited_by(&self, frame: &Frame, cause: Cause) -> Option<(FrameNumber, u64)> {
        if !matches!(cause, Cause::Gpu | Cause::PresentWait) {
            return None;
        }
        let busy_during = |gpu: &GpuTime| overlap_ns(&span_ns(gpu), &frame.span_ns()).min(gpu.busy_ns);
        let earlier = self.0.iter().filter(|&&(number, _)| number <= frame.number);
        let (number, gpu) = earlier.max_by_key(|(_, gpu)| busy_during(gpu))?;
        (busy_during(gpu) > frame.time[cause] / 2).then_some((*number, gpu.busy_ns))
    }
}
