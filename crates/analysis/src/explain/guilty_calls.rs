//! The calls that took a frame's time, read again from the capture.

use super::blame::Blame;
use crate::calls::{Selection, describe, with_call};
use crate::cause::Cause;
use crate::frames::{Frame, Span};
use crate::threads::Doing;
use framelight_api::{Creates, Fence, Purpose, Role, Work};
use framelight_capture::{Call, CallId, Capture, FrameNumber, Number};
use std::collections::HashMap;

/// No driver lets a program run further ahead of the GPU than this.
const MOST_FRAMES_IN_FLIGHT: u64 = 8;

/// The function in which the guilty thread spent most of the guilty time.
#[derive(Default)]
pub struct GuiltyCalls {
    pub name: String,
    /// The count and the bytes cover all of the thread's calls of it in the frame, whatever their time went
    /// to.
    pub count: u64,
    pub bytes: u64,
    /// How many Vulkan pipelines those calls made, if that is what they do.
    pub pipelines: Option<u64>,
    /// Whether the function is a draw, in which the driver compiled a shader.
    pub is_first_draw: bool,
    ns: u64,
    /// The duration and the id of the longest.
    pub longest: (u64, CallId),
    /// The last call before that one that chose a program, if the frame has one.
    pub program_call: Option<CallId>,
}

/// The guilty thread's long calls and long gaps, each with the cause that most of its time went to.
pub fn long_spans(frame: &Frame, blame: &Blame) -> Vec<Span> {
    let Some(path) = frame.path.as_ref().filter(|_| !blame.waiters.is_empty()) else {
        return frame.spans.clone();
    };
    let mut spans = Vec::<Span>::new();
    for segment in path.segments.iter().filter(|segment| path.thread_of(segment) == blame.thread) {
        if let (&Doing::Call(call), Some(&(cause, _))) = (&segment.doing, segment.time.ranked().first()) {
            let duration_ns = segment.span_ns.end - segment.span_ns.start;
            // A call that is on the path twice is in two segments.
            match spans.last_mut().filter(|last| last.call == call) {
                Some(last) => last.duration_ns += duration_ns,
                None => spans.push(Span { call, is_gap: false, duration_ns, cause }),
            }
        }
    }
    spans
}

impl GuiltyCalls {
    pub fn find(capture: &Capture, frame: &Frame, blame: &Blame, spans: &[Span]) -> Option<Self> {
        let cause = blame.cause;
        if matches!(cause, Cause::AppCpu | Cause::AppBlocked | Cause::Preempted | Cause::Profiler) {
            return None;
        }
        let long_calls: HashMap<_, _> =
            spans.iter().filter(|span| !span.is_gap).map(|span| (span.call, span.cause)).collect();
        // Another thread's call may have begun before the frame did.
        let earliest = long_calls.keys().min().and_then(|&id| with_call(capture, id, |call| call.start_ns));
        let frame_ns = frame.active_span_ns();
        let starts_ns = Some(earliest.unwrap_or(u64::MAX).min(frame_ns.start)..=frame_ns.end);
        let on_path_ns = if blame.waiters.is_empty() { frame_ns.clone() } else { blame.bounds_ns() };

        let mut functions = HashMap::<_, (Purpose, Self)>::new();
        let mut program_call = None;
        let selection = Selection { pid: Some(blame.thread.pid), starts_ns, ..Selection::default() };
        selection.for_each(capture, |call| {
            let long_cause = long_calls.get(&call.id);
            let is_in_frame = call.start_ns >= frame_ns.start || long_cause.is_some();
            if call.thread != blame.thread || !is_in_frame {
                return;
            }
            let name = &call.signature.name;
            let (Purpose { work, role, .. }, calls) = functions
                .entry(call.function)
                .or_insert_with(|| (Purpose::of(name), Self { name: name.clone(), ..Self::default() }));
            let is_guilty = match long_cause {
                // On a busy machine, a call may have been preempted for longer than it worked.
                Some(Cause::Preempted) | None => {
                    cause.can_come_from(*work) && on_path_ns.contains(&call.start_ns)
                }
                Some(&long_cause) => long_cause == cause,
            };
            calls.add(&call, *work, is_guilty);
            if *role == Role::UseProgram {
                program_call = Some(call.id);
            }
            if calls.longest.1 == call.id {
                calls.program_call = program_call;
            }
        });
        let (Purpose { work, .. }, mut calls) = functions
            .into_values()
            .filter(|(_, calls)| calls.ns > 0)
            .max_by_key(|(_, calls)| (calls.ns, calls.longest))?;
        calls.is_first_draw = cause == Cause::ShaderCompile && work == Work::Render;
        Some(calls)
    }

    fn add(&mut self, call: &Call, work: Work, is_guilty: bool) {
        self.count += 1;
        self.bytes = self.bytes.saturating_add(describe::payload_bytes(call).unwrap_or(0));
        if work == Work::Compile
            && let Some(count) = argument(call, "createInfoCount")
            && Purpose::of(&self.name).creates == Some(Creates::Pipelines)
        {
            self.pipelines = Some(self.pipelines.unwrap_or(0).saturating_add(count));
        }
        if is_guilty {
            let ns = call.duration_ns.unwrap_or(0);
            self.ns = self.ns.saturating_add(ns);
            self.longest = self.longest.max((ns, call.id));
        }
    }
}

fn argument(call: &Call, name: &str) -> Option<u64> {
    Some(call.named(name)?.number.word())
}

/// The frame that made the fence which the call `wait` waited for. It is needed where the GPU was not timed.
pub fn frame_of_fence(capture: &Capture, wait: CallId) -> Option<FrameNumber> {
    let (pid, frame, fences) = with_call(capture, wait, |call| {
        let fences: Vec<_> = match call.named("pFences") {
            Some(fences) => fences.elements().map(Number::word).collect(),
            None => vec![argument(&call, "sync")?],
        };
        Some((call.thread.pid, call.frame()?, fences))
    })??;
    let frames = Some((frame.saturating_sub(MOST_FRAMES_IN_FLIGHT)..=frame).into());
    let mut purposes = HashMap::new();
    let mut last_drawn = None;
    let mut found = None;
    Selection { pid: Some(pid), frames, ..Selection::default() }.for_each(capture, |call| {
        if call.id >= wait {
            return;
        }
        let purpose = *purposes.entry(call.function).or_insert_with(|| Purpose::of(&call.signature.name));
        if purpose.work == Work::Render {
            last_drawn = call.frame();
        }
        let is_awaited = |fence: Option<u64>| fence.is_some_and(|fence| fences.contains(&fence));
        if purpose.fence == Some(Fence::Argument) && is_awaited(argument(&call, "fence")) {
            found = call.frame();
        } else if purpose.fence == Some(Fence::Result)
            && is_awaited(call.result().map(|result| result.number.word()))
        {
            // A fence that is made just after a swap stands for the frame before it.
            found = last_drawn;
        }
    });
    found
}
