//! What a Vulkan program does in its steady frames that is better done seldom, or never.

use crate::findings::{Cost, Finding, kind};
use crate::frames::Frame;
use crate::units::{self, counted, duration, number, times};
use framelight_api::Waste;
use framelight_capture::{Call, Capture, FunctionId};
use std::collections::BTreeMap;

/// Something that happens in fewer frames than this is no habit.
const FEWEST_FRAMES: u64 = 10;
const MANY_ALLOCATIONS: u64 = 10;
const SLOW_ALLOCATIONS_NS: u64 = 1_000_000;
/// GPU vendors advise no more than about this many submits a frame.
const MANY_SUBMITS: u64 = 10;
/// A submit is tiny if the GPU is done with it in this time or, where that is unknown, it has so few draws.
const TINY_SUBMIT_NS: u64 = 500_000;
const TINY_SUBMIT_DRAWS: u64 = 10;

pub fn concerns(waste: Waste) -> bool {
    matches!(waste, Waste::Allocate | Waste::WaitIdle | Waste::Submit)
}

/// The calls of one frame.
#[derive(Default)]
pub struct FrameHabits {
    calls: Vec<(FunctionId, Waste, Cost)>,
    allocated_bytes: u64,
}

impl FrameHabits {
    pub fn add(&mut self, waste: Waste, call: &Call) {
        let known = self.calls.iter().position(|&(function, ..)| function == call.function);
        let place = known.unwrap_or(self.calls.len());
        if known.is_none() {
            self.calls.push((call.function, waste, Cost::default()));
        }
        self.calls[place].2.add(call);
        if waste == Waste::Allocate {
            self.allocated_bytes = self.allocated_bytes.saturating_add(allocation_bytes(call).unwrap_or(0));
        }
    }
}

fn allocation_bytes(call: &Call) -> Option<u64> {
    call.names.tree(&call.named("pAllocateInfo")?)?.member("allocationSize")?.word()
}

/// The calls of one function, in the frames where they count.
struct Habit {
    waste: Waste,
    frames: u64,
    cost: Cost,
}

/// The sums over one process's steady frames.
#[derive(Default)]
pub struct Habits {
    frames: u64,
    by_function: BTreeMap<FunctionId, Habit>,
    allocated_bytes: u64,
    /// Of the frames that have many tiny submits and a GPU time: that time, and their submits.
    tiny_gpu_ns: u64,
    tiny_timed_submits: u64,
}

impl Habits {
    pub fn add(&mut self, frame: &Frame, own: FrameHabits) {
        self.frames += 1;
        self.allocated_bytes = self.allocated_bytes.saturating_add(own.allocated_bytes);
        let submits = own.calls.iter().filter(|(_, waste, _)| *waste == Waste::Submit);
        let submits: u64 = submits.map(|(.., cost)| cost.count).sum();
        let are_tiny = match frame.all_queues_ns {
            Some(gpu_ns) => gpu_ns < submits * TINY_SUBMIT_NS,
            None => frame.draws < submits * TINY_SUBMIT_DRAWS,
        };
        let has_tiny_submits = submits > MANY_SUBMITS && are_tiny;
        if has_tiny_submits && let Some(gpu_ns) = frame.all_queues_ns {
            self.tiny_gpu_ns += gpu_ns;
            self.tiny_timed_submits += submits;
        }
        for (function, waste, cost) in own.calls {
            if waste == Waste::Submit && !has_tiny_submits {
                continue;
            }
            let habit =
                self.by_function.entry(function).or_insert(Habit { waste, frames: 0, cost: Cost::default() });
            habit.frames += 1;
            habit.cost.merge(cost);
        }
    }

    pub fn findings(&self, capture: &Capture, pid: u32) -> Vec<Finding> {
        let mut findings = Vec::new();
        for (&function, habit) in &self.by_function {
            if let Some((kind, what, advice)) = self.wording(habit) {
                findings.push(habit.cost.finding(capture, kind, (pid, function), &what, advice));
            }
        }
        findings
    }

    /// The kind of finding, what the calls did, and the advice.
    fn wording(&self, habit: &Habit) -> Option<(&'static str, String, &'static str)> {
        let frames = format!("in {} of {}", number(habit.frames), counted(self.frames, "steady frame"));
        let is_habit = habit.frames >= FEWEST_FRAMES.max(self.frames / 2);
        match habit.waste {
            // A pool that takes another block now and then is as it should be, unless that is slow.
            Waste::Allocate
                if habit.cost.count >= MANY_ALLOCATIONS || habit.cost.ns >= SLOW_ALLOCATIONS_NS =>
            {
                let bytes = match self.allocated_bytes {
                    0 => String::new(),
                    bytes => format!(" ({})", units::bytes(bytes)),
                };
                Some((
                    kind::MID_RUN_ALLOCATION,
                    format!("allocated device memory {}{bytes} {frames}", times(habit.cost.count)),
                    "Allocate large blocks while loading, and place buffers and images in those.",
                ))
            }
            Waste::WaitIdle if is_habit => Some((
                kind::IDLE_WAIT,
                format!("waited until the GPU had nothing left to do, {frames}"),
                "The CPU and the GPU then take turns. Wait instead for the fence of a frame or two before.",
            )),
            Waste::Submit if is_habit => {
                let each = match self.tiny_gpu_ns.checked_div(self.tiny_timed_submits) {
                    Some(ns) => format!("with {} of GPU work each", duration(ns)),
                    None => format!("with fewer than {TINY_SUBMIT_DRAWS} draws each"),
                };
                Some((
                    kind::TINY_SUBMITS,
                    format!(
                        "was called {} a frame, {each}, {frames}",
                        times(habit.cost.count / habit.frames)
                    ),
                    "Gather the command buffers, and submit them together a few times a frame.",
                ))
            }
            _ => None,
        }
    }
}
