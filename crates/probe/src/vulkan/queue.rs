//! One queue's stream of marks: those of each buffer that is submitted, and later the values of their stamps.

use super::contents::Contents;
use super::counter_readback::CounterReadback;
use super::device::Device;
use super::follow_ups::{FollowUps, Loss, SubmitId};
use super::frame_range::FrameRange;
use super::slots::Run;
use super::timestamps::Timestamps;
use crate::core::marks::{self, CALIBRATION_INTERVAL_NS, mark_at};
use crate::core::memory::Span;
use crate::core::sys::{Lock, RawLock};
use crate::core::thread::Thread;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::vk;
use core::sync::atomic::Ordering::{AcqRel, Acquire};
use framelight_gpu_queries::Value;
use framelight_wire::clock::monotonic_ns;
use framelight_wire::tracepoint::{Detail, GpuClock, Mark, Point, Scope, no_result};

/// Of `VK_KHR_internally_synchronized_queues`.
const INTERNALLY_SYNCHRONISED: vk::DeviceQueueCreateFlags = vk::DeviceQueueCreateFlags::from_raw(1 << 2);
/// How long a buffer that moves to this queue waits for the follow-up on the queue that it has just left.
const HANDOVER_NS: u64 = 10_000_000;

pub struct Queue {
    pub handle: vk::Queue,
    pub family: u32,
    pub frame: FrameRange,
    stream: u32,
    timestamps: Arc<Timestamps>,
    /// Only for a queue to which several threads may submit at once. It is held from before each of the
    /// program's submits until after its follow-up, which keeps other submits from coming between them.
    turn: Option<RawLock>,
    /// It is not held during the program's submit, which can block.
    state: Lock<State>,
}

struct State {
    draws: u64,
    submits: u32,
    /// The submit that is under way, and the runs that it holds.
    submitting: Option<Submitting>,
    runs: Vec<Run>,
    /// Those of the runs that must be reset first.
    stale: Vec<Run>,
    follow_ups: FollowUps,
    readback: CounterReadback,
    clock: GpuClock,
    next_calibration_ns: u64,
}

struct Submitting {
    id: SubmitId,
    /// It has the same buffer twice, which overwrites its own stamps.
    repeats: bool,
}

impl Queue {
    pub fn new(
        thread: Thread,
        handle: vk::Queue,
        family: u32,
        flags: vk::DeviceQueueCreateFlags,
        valid_bits: u32,
        timestamps: Arc<Timestamps>,
    ) -> Self {
        let stream = marks::new_stream();
        let state = State {
            draws: 0,
            submits: 0,
            submitting: None,
            runs: Vec::new(),
            stale: Vec::new(),
            follow_ups: FollowUps::new(handle, family),
            readback: CounterReadback::default(),
            clock: GpuClock::new(valid_bits, timestamps.period_ns),
            next_calibration_ns: 0,
        };
        let queue = Self {
            handle,
            family,
            frame: FrameRange::new((timestamps.detail > Detail::Off).then_some(stream)),
            stream,
            timestamps,
            turn: flags.contains(INTERNALLY_SYNCHRONISED).then(RawLock::new),
            state: Lock::new(state),
        };
        if let Some(reason) = queue.timestamps.refusal {
            queue.mark(thread, Mark::NoTimers, 0, reason.as_bytes());
        }
        if let Some(counters) = &queue.timestamps.counters {
            queue.mark(
                thread,
                Mark::Counters,
                counters.choice.places.len() as u64,
                counters.choice.to_text().as_bytes(),
            );
            if let Some(reason) = counters.refusal {
                queue.mark(thread, Mark::NoCounters, 0, reason.as_bytes());
            }
        }
        queue
    }

    fn counts_writer(&self, thread: Thread) -> impl FnMut(&[Value]) + use<> {
        let point = Point { mark: Mark::Counts, stream: self.stream, value: 0 };
        move |values| mark_at(thread, None, point, Some(Span::of(&framelight_gpu_queries::to_bytes(values))))
    }

    fn mark(&self, thread: Thread, mark: Mark, value: u64, text: &[u8]) {
        if self.timestamps.detail > Detail::Off {
            mark_at(thread, None, Point { mark, stream: self.stream, value }, Some(Span::of(text)));
        }
    }

    /// Begins a label or, with none, ends one.
    pub fn label(&self, thread: Thread, label: Option<&[u8]>) {
        let keeps_labels =
            self.timestamps.counters.as_ref().is_none_or(|counters| counters.request.grouping.keeps_labels());
        if self.timestamps.detail >= Detail::Ranges && keeps_labels {
            let mark = if label.is_some() { Mark::Begin(Scope::Label) } else { Mark::End(Scope::Label) };
            self.state.with(|state| self.mark(thread, mark, state.draws, label.unwrap_or_default()));
        }
    }

    fn is_another_queues(&self, user: SubmitId) -> bool {
        user != SubmitId::NONE && user.stream() != self.stream
    }

    /// A program may move a buffer here as soon as it has run on another queue. The follow-up comes right
    /// behind it there, but the program does not wait for that.
    fn wait_for_other_queues(&self, thread: Thread, device: &Device, runs: impl Iterator<Item = Run>) {
        let is_taken = |run| self.is_another_queues(SubmitId(self.timestamps.slots.user(run).load(Acquire)));
        for run in runs.filter(|&run| is_taken(run)) {
            let is_released = marks::poll_for(HANDOVER_NS, || {
                device.collect(thread);
                !is_taken(run)
            });
            if !is_released {
                return;
            }
        }
    }

    /// Returns how many draws the batches have.
    pub fn before_submit<'a, Batch: Iterator<Item = &'a Contents>>(
        &self,
        thread: Thread,
        device: &Device,
        batches: impl Iterator<Item = Batch> + Clone,
    ) -> u64 {
        let buffers = || batches.clone().flatten();
        let runs = || buffers().flat_map(|contents| contents.runs.as_slice()).copied();
        if let Some(turn) = &self.turn {
            turn.acquire();
        }
        device.collect(thread);
        if device.has_several_queues() {
            self.wait_for_other_queues(thread, device, runs());
        }
        self.state.with(|state| {
            // The program may have jumped out of its last submit.
            self.end_submit(thread, state, false);
            self.claim(state, runs());
            if self.timestamps.counters.is_some() {
                let segments = buffers().flat_map(|contents| &contents.segments).cloned().collect();
                let write_counts = self.counts_writer(thread);
                state.readback.before_submit(
                    &self.timestamps,
                    self.handle,
                    self.family,
                    segments,
                    write_counts,
                );
            }
            if !state.runs.is_empty() && monotonic_ns() >= state.next_calibration_ns {
                state.next_calibration_ns = monotonic_ns() + CALIBRATION_INTERVAL_NS;
                marks::calibrate(thread, self.stream, &mut state.clock, || self.timestamps.now());
            }
            let earlier = state.draws;
            state.draws =
                self.frame.extend(thread, earlier, |draws| self.mark_submit(thread, batches.clone(), draws));
            state.draws - earlier
        })
    }

    /// Makes the runs those of a new submit, and resets the ones that need it.
    fn claim(&self, state: &mut State, runs: impl Iterator<Item = Run>) {
        let slots = &self.timestamps.slots;
        state.submits = state.submits.wrapping_add(1);
        let id = SubmitId::new(self.stream, state.submits);
        let mut repeats = false;
        state.runs.clear();
        state.stale.clear();
        for run in runs {
            slots.hold(run);
            state.runs.push(run);
            let earlier = SubmitId(slots.user(run).swap(id.0, AcqRel));
            repeats |= earlier == id;
            if slots.take_staleness(run) || self.is_another_queues(earlier) {
                state.stale.push(run);
            }
        }
        state.follow_ups.reset(&self.timestamps, &state.stale);
        state.submitting = Some(Submitting { id, repeats });
    }

    /// Returns the count of draws after these batches.
    fn mark_submit<'a>(
        &self,
        thread: Thread,
        batches: impl Iterator<Item = impl Iterator<Item = &'a Contents>>,
        mut draws: u64,
    ) -> u64 {
        self.mark(thread, Mark::Begin(Scope::Submit), draws, &[]);
        // A batch may begin by waiting for a semaphore, which is not work.
        for batch in batches {
            self.mark(thread, Mark::Begin(Scope::Batch), draws, &[]);
            for contents in batch {
                contents.replay(draws, |mark, value, label| self.mark(thread, mark, value, label));
                draws += contents.draws;
            }
            self.mark(thread, Mark::End(Scope::Batch), draws, &[]);
        }
        draws
    }

    fn end_submit(&self, thread: Thread, state: &mut State, succeeded: bool) {
        if let Some(Submitting { id, repeats }) = state.submitting.take() {
            self.mark(thread, Mark::End(Scope::Submit), state.draws, &[]);
            state.follow_ups.follow(&self.timestamps, id, &state.runs, succeeded && !repeats);
            state.readback.after_submit(&self.timestamps, self.handle, succeeded);
        }
    }

    pub fn after_submit(&self, thread: Thread, succeeded: bool) {
        self.state.with(|state| self.end_submit(thread, state, succeeded));
        if let Some(turn) = &self.turn {
            turn.release();
        }
    }

    /// Reads the stamps that have arrived, unless another thread has the queue. Returns whether all are read.
    pub fn try_collect(&self, thread: Thread) -> bool {
        let collect = |state: &mut State| {
            let State { follow_ups, clock, readback, .. } = state;
            let mut needs_anchor = !self.timestamps.is_calibrated();
            let has_stamps = follow_ups.collect(&self.timestamps, |stamp| match stamp {
                Ok(ticks) => {
                    // With no calibration, the stamps themselves keep count of the clock's wraps.
                    if core::mem::take(&mut needs_anchor) {
                        clock.calibrate(ticks);
                    }
                    self.mark(thread, Mark::Result, clock.to_ns(ticks), &[]);
                }
                Err(Loss::NoRoom) => self.mark(thread, Mark::NoResult, no_result::NO_ROOM, &[]),
                Err(Loss::NotDelivered) => self.mark(thread, Mark::NoResult, no_result::NOT_DELIVERED, &[]),
            });
            let has_counts = readback.collect(&self.timestamps, self.counts_writer(thread));
            has_stamps && has_counts
        };
        self.state.try_with(collect) == Some(true)
    }

    pub fn close(&self, thread: Thread) {
        self.state.with(|state| {
            self.mark(thread, Mark::Close, state.draws, &[]);
            state.follow_ups.destroy(&self.timestamps);
        });
    }
}
