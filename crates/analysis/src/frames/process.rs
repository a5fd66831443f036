//! What the fold keeps of each process between its presents.

use super::Frame;
use super::classify::Programs;
use super::inputs::PendingInputs;
use framelight_capture::{Block, CallId, Ending, FrameNumber, Pacing, ThreadId};
use std::collections::HashMap;

/// What a process has done since its last present.
#[derive(Clone, Copy, Default)]
pub struct Counts {
    pub calls: u64,
    pub draws: u64,
    pub api_ns: u64,
    /// This is known before the present only if the program had waited for the GPU.
    pub gpu_ns: Option<u64>,
    /// The id and the start of the first call.
    pub first: Option<(CallId, u64)>,
    /// A call's return was lost, so the figures would be wrong.
    pub has_lost_return: bool,
}

#[derive(Clone, Copy, Default)]
struct Surface {
    /// See [`Frame::window`]. It is absent if that is the surface itself.
    window: Option<u64>,
    pacing: Option<Pacing>,
    last_present_end: Option<u64>,
}

/// Some frames in a row, of a capture that lacks those before.
#[derive(Clone, Copy, Default)]
pub struct Part {
    /// When the first of them began, once that has been read.
    pub start_ns: Option<u64>,
}

#[derive(Default)]
pub struct Process {
    pub counts: Counts,
    pub programs: Programs,
    pub inputs: PendingInputs,
    pub next_frame: FrameNumber,
    pub last_present_end: Option<u64>,
    /// Some of the process's past was lost, so a surface that looks new may not be.
    pub has_gap: bool,
    /// Present if its frames follow a pause that ended between two frames.
    pub part: Option<Part>,
    /// Whether it has any context, and they are all of a GPU.
    pub is_on_gpu: bool,
    /// The same for a software renderer.
    pub is_software: bool,
    pub surfaces: Surfaces,
}

#[derive(Default)]
pub struct Surfaces(HashMap<u64, Surface>);

impl Surfaces {
    pub fn set_pacing(&mut self, pacing: Pacing) {
        // A swapchain that is made again goes on where the old one left off.
        if let Some(replaced) = pacing.replaces
            && let Some(old) = self.0.remove(&replaced)
        {
            self.0.insert(pacing.surface, Surface { window: old.window.or(Some(replaced)), ..old });
        }
        self.0.entry(pacing.surface).or_default().pacing = Some(pacing);
    }

    pub fn window_of(&self, surface: u64) -> u64 {
        self.0.get(&surface).and_then(|known| known.window).unwrap_or(surface)
    }

    pub fn has_presented(&self, surface: u64) -> bool {
        self.0.get(&surface).is_some_and(|known| known.last_present_end.is_some())
    }
}

impl Process {
    /// A part may begin with the commands that its command buffers held, which take no time and come before the
    /// snapshot. Its first frame begins with the first call that does take time.
    pub fn find_start_of_part(&mut self, block: &Block, pid: u32) {
        let Some(Part { start_ns: start_ns @ None }) = &mut self.part else { return };
        let is_own_call = |&index: &usize| {
            block.threads[usize::from(block.callers[index])].pid == pid
                && matches!(block.ending(index), Ending::Returned { duration_ns: 1.. })
        };
        *start_ns = (0..block.len()).find(is_own_call).map(|index| block.starts[index]);
    }

    /// The frame that the call at `index` ends, unless some of it is missing.
    pub fn present(&mut self, block: &Block, index: usize, thread: ThreadId, surface: u64) -> Option<Frame> {
        let counts = std::mem::take(&mut self.counts);
        let number = self.next_frame;
        self.next_frame += 1;
        self.programs.is_past_unknown = false;
        let end_ns = match block.ending(index) {
            Ending::Returned { duration_ns } => Some(block.starts[index] + duration_ns),
            _ => None,
        };
        let ended_ns = end_ns.unwrap_or(block.starts[index]);
        let known = self.surfaces.0.entry(surface).or_default();
        let previous_on_surface = known.last_present_end.replace(ended_ns);
        let window = known.window.unwrap_or(surface);
        let pacing = known.pacing;
        if let Some(pacing) = &mut known.pacing {
            pacing.replaces = None;
        }
        let previous_in_process = self.last_present_end.replace(ended_ns);
        let (first_call, first_start_ns) = counts.first?;
        if counts.has_lost_return || (self.has_gap && previous_on_surface.is_none()) {
            return None;
        }
        let first_start_ns = self.part.and_then(|part| part.start_ns).unwrap_or(first_start_ns);
        // Another thread's present may still have been running when this one began.
        let start_ns =
            previous_on_surface.or(previous_in_process).unwrap_or(first_start_ns).min(block.starts[index]);
        Some(Frame {
            pid: thread.pid,
            tid: thread.tid,
            surface,
            window,
            pacing,
            refresh_ns: pacing.and_then(|pacing| pacing.refresh_ns),
            present_ns: block.starts[index],
            number,
            start_ns,
            duration_ns: end_ns.filter(|_| block.is_timed).map(|end_ns| end_ns - start_ns),
            first_call,
            last_call: block.call_id(index),
            calls: counts.calls,
            draws: counts.draws,
            api_ns: counts.api_ns,
            gpu_ns: counts.gpu_ns,
            all_queues_ns: counts.gpu_ns,
            ..Frame::default()
        })
    }
}
