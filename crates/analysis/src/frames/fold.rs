//! Reads blocks in order, and makes a frame at each present.
//!
//! A frame runs from the end of one present to the end of the next on the same surface. Its figures come from
//! two places. The counts of calls and draws belong to the *process*, since any thread may draw. The time by
//! cause belongs to the presenting *thread*, whose [`Account`] splits its time between readings of its CPU
//! clock.
//!
//! Not everything is known when the present is read, so a frame is made in three steps:
//!
//! ```text
//! ... draw  draw  present | CPU reading | ... later frames ...
//!                         1             2                      3
//! ```
//!
//! 1. At the present, the frame gets its bounds and its counts, and joins the [`Judge`]'s queue.
//! 2. The probe reads the thread's CPU clock after each present. That reading closes the thread's account,
//!    and gives the frame its time by cause. If the frame waited for another thread, the time comes from its
//!    critical path instead, which is found in the threads' recent [`History`].
//! 3. Once enough later frames have come, the judge compares the frame with them and releases it.
//!
//! Blocks may be missing from a damaged capture, or from a flight recorder's window. No frame spans such a
//! gap: every thread starts afresh, and the first present on each surface only marks where the next frame
//! begins. The exception is a capture from mid-run or from `trim`, whose gaps end just where a frame begins.

use super::Frame;
use super::account::{Account, Tally};
use super::classify::Bindings;
use super::idle::{Habits, Idleness, is_in_main_loop};
use super::inputs::{PendingInputs, ReadInput};
use super::judge::{Context, Judge, Ticket};
use super::layers::ImplicitLayers;
use super::process::{Part, Process};
use super::slow::shortest_slow_ns;
use crate::calls::functions::extend_by_function;
use crate::cause::Cause;
use crate::findings::is_software;
use crate::threads::{CallTime, Histories, History, critical_path};
use framelight_api::{Role, Work};
use framelight_capture::{
    Block, CallId, Capture, Ending, Event, EventKind, Facts, FrameNumber, Input, Names, Pacing, Presentation,
    RangeKind, ThreadId, ThreadState, Topic, Wait,
};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// A thread that presents to more surfaces than this forgets the least recent.
const SURFACES_PER_THREAD: usize = 1024;
/// Threads' histories reach back this far at most, so the start of a longer frame is not followed.
const LONGEST_HISTORY_NS: u64 = 30_000_000_000;
/// Histories reach at least this far before the start of any frame that has not ended.
const HISTORY_MARGIN_NS: u64 = 1_000_000_000;
/// A frame that sleeps this long needs its path, to tell a frame limiter from other waits.
const SHORTEST_SLEEP_NS: u64 = 500_000;

/// A present that still waits for the reading of the CPU clock that follows it.
struct PendingPresent {
    /// Absent if part of the frame is missing from the capture.
    ticket: Option<Ticket>,
    window: u64,
    first_call_ns: u64,
}

#[derive(Default)]
struct Thread {
    account: Account,
    bindings: Bindings,
    /// For each surface that the thread presents to, its time since it last did. The latest is first.
    surfaces: Vec<(u64, Tally)>,
    presented: Option<PendingPresent>,
    history: History,
    habits: Habits,
    /// The thread that last woke it inside a call.
    driver_thread: Option<ThreadId>,
}

/// The threads are kept in a list, so that a call finds its thread by index and not by hash.
#[derive(Default)]
struct Threads {
    all: Vec<(ThreadId, Thread)>,
    indices: HashMap<ThreadId, usize>,
}

#[derive(Default)]
pub struct FrameFold {
    /// What each function does, by function id.
    kinds: Vec<(Work, Role)>,
    threads: Threads,
    processes: HashMap<u32, Process>,
    layers: ImplicitLayers,
    next_call: CallId,
    interrupted: bool,
    /// The latest interruption ended where a frame began.
    is_in_part: bool,
    /// The capture has shown that it follows waits.
    has_states: bool,
    /// Without this, a frame gets a critical path only if it waited for a thread or may be slow.
    wants_every_path: bool,
    target_ns: Option<u64>,
    /// Frames end at calls after which the probe takes no reading.
    has_own_frame_ends: bool,
    latest_ns: u64,
    judge: Judge,
}

/// The processes that one block needs, taken out of the map so that a call needs no lookup.
#[derive(Default)]
struct Active {
    processes: Vec<(u32, Process)>,
    /// For each of the block's threads: its index in [`Threads`], and its process's index in `processes`.
    indices: Vec<(usize, usize)>,
}

impl Threads {
    fn index_of(&mut self, id: ThreadId) -> usize {
        *self.indices.entry(id).or_insert_with(|| {
            self.all.push((id, Thread::default()));
            self.all.len() - 1
        })
    }

    /// Gives a frame of the thread at `index` its critical path, and what that shows: its pause and its inputs.
    fn follow(&mut self, index: usize, frame: &mut Frame, inputs: &mut PendingInputs, first_call_ns: u64) {
        let (id, Thread { habits, .. }) = self.all[index];
        let mut path = critical_path(self, id, frame.span_ns());
        let idleness =
            Idleness { path: &path, habits, first_input_ns: inputs.first_read_before(frame.present_ns) };
        frame.pause = idleness.pause();
        frame.inputs = inputs.answered_by(frame, first_call_ns, Some(&idleness));
        if path.segments.iter().any(|segment| is_in_main_loop(&path, segment)) {
            let (_, thread) = &mut self.all[index];
            thread.habits.has_event_loop = true;
        }
        if frame.pause.is_some() {
            path = critical_path(self, id, frame.active_span_ns());
            let active_ns = frame.active_ns();
            frame.spans.retain(|span| Some(span.duration_ns) <= active_ns);
        }
        // For one thread alone, its own readings split the time more finely than its states do.
        if path.leaves_presenter() || frame.pause.is_some() {
            frame.time = path.time();
        }
        frame.waiting.add_path(&path, !frame.inputs.is_empty());
        frame.path = Some(Arc::new(path));
    }

    /// How long a thread of the driver's ran during a frame. Its states come late, so the time is that of the
    /// frame before.
    fn running_in_driver(&self, id: ThreadId, frame_ns: &Range<u64>) -> u64 {
        let Some((history, _)) = self.of(id).filter(|(history, _)| !history.has_calls()) else { return 0 };
        history.busy_ns(&(frame_ns.start.saturating_sub(frame_ns.end - frame_ns.start)..frame_ns.start))
    }

    /// Drops old history, and threads that have none left. This changes the indices, so it is done only
    /// between blocks.
    fn forget_before(&mut self, ns: u64) {
        let count = self.all.len();
        for (_, thread) in &mut self.all {
            thread.history.forget_before(ns);
        }
        self.all.retain(|(_, thread)| thread.account.has_begun() || !thread.history.is_empty());
        if self.all.len() < count {
            self.indices = self.all.iter().enumerate().map(|(index, &(id, _))| (id, index)).collect();
        }
    }
}

impl Histories for Threads {
    fn of(&self, id: ThreadId) -> Option<(&History, CallTime)> {
        let (_, thread) = &self.all[*self.indices.get(&id)?];
        Some((&thread.history, thread.account.unread_calls()))
    }
}

impl FrameFold {
    /// The next frame whose verdict is settled. Frames come in the order of their presents.
    pub fn next_frame(&mut self) -> Option<Frame> {
        self.judge.next_frame()
    }

    /// A frame that has no verdict yet, and whether it has been given its time and its pause.
    pub fn unjudged(&self, pid: u32, number: FrameNumber) -> Option<(&Frame, bool)> {
        self.judge.queued(pid, number)
    }

    /// Reads the blocks round a frame again, to give it the path that was not kept.
    pub fn with_path(capture: &Capture, frame: Frame) -> Frame {
        if frame.path.is_some() || !capture.facts().recording.follows_waits {
            return frame;
        }
        let from_ns = frame.start_ns.saturating_sub(frame.duration_ns.unwrap_or(0));
        let first = capture.seek(|summary| summary.last_start_ns < from_ns).saturating_sub(1);
        let last = capture.seek(|summary| summary.calls.end <= frame.last_call) + 1;
        let mut fold = Self { wants_every_path: true, ..Self::default() };
        for block in (first..=last).filter_map(|number| capture.block(number)) {
            fold.add(&block, capture.names(), capture.facts());
        }
        fold.interrupt();
        let again = std::iter::from_fn(|| fold.next_frame()).find(|again| again.last_call == frame.last_call);
        let Some(again) = again else { return frame };
        Frame { path: again.path, inputs: again.inputs, ..frame }
    }

    /// The capture ends here, or a part of it is missing. No frame spans the break.
    pub fn interrupt(&mut self) {
        self.threads = Threads::default();
        self.interrupted = true;
        self.is_in_part = false;
        for process in self.processes.values_mut() {
            *process = Process {
                programs: std::mem::take(&mut process.programs),
                has_gap: true,
                ..Process::default()
            };
        }
        self.judge.settle_all();
    }

    pub fn add(&mut self, block: &Block, names: &Names, facts: &Facts) {
        self.target_ns = facts.recording.target_frame_ns;
        self.has_own_frame_ends = facts.recording.frames_at.is_some();
        self.layers.update(facts);
        extend_by_function(&mut self.kinds, names, |function| (Work::of(function), Role::of(function)));
        if block.first_call != self.next_call {
            self.interrupt();
        }
        self.next_call = block.call_ids().end;
        self.is_in_part |= block.begins_part;
        let mut active = self.activate(block, facts);
        let mut done = 0;
        for event in &block.events {
            self.add_calls(block, names, done..event.position, &mut active);
            done = done.max(event.position);
            // A present's event stands at its own call, which belongs to the frame that it ends.
            if matches!(event.kind, EventKind::Present { .. }) {
                self.add_calls(block, names, done..event.position + 1, &mut active);
                done = event.position + 1;
            }
            self.add_event(block, event, &mut active);
        }
        self.add_calls(block, names, done..block.len(), &mut active);

        // A shell script may start any number of processes that make no calls, so those are not kept.
        active
            .processes
            .retain(|(_, process)| process.counts.first.is_some() || process.next_frame > FrameNumber(0));
        self.processes.extend(active.processes);
        self.threads.forget_before(self.oldest_needed_ns());
    }

    /// Takes the block's processes out of the map, and finds the indices of its threads.
    fn activate(&mut self, block: &Block, facts: &Facts) -> Active {
        let mut active = Active::default();
        let mut process_indices = HashMap::new();
        for (index, &id) in block.threads.iter().enumerate() {
            let process = *process_indices.entry(id.pid).or_insert_with(|| {
                let known = self.processes.remove(&id.pid);
                let mut process =
                    known.unwrap_or(Process { has_gap: self.interrupted, ..Process::default() });
                if self.is_in_part && process.has_gap {
                    process.has_gap = false;
                    process.part = Some(Part::default());
                    process.programs.is_past_unknown = block.first_frame(index) > FrameNumber(0);
                }
                process.find_start_of_part(block, id.pid);
                let contexts = facts.contexts.iter().filter(|context| context.pid == id.pid);
                let renderers: Vec<_> =
                    contexts.map(|context| &context.renderer).filter(|name| !name.is_empty()).collect();
                process.is_software = renderers.iter().any(|renderer| is_software(renderer));
                process.is_on_gpu = !renderers.is_empty() && !process.is_software;
                active.processes.push((id.pid, Process { next_frame: block.first_frame(index), ..process }));
                active.processes.len() - 1
            });
            active.indices.push((self.threads.index_of(id), process));
        }
        active
    }

    /// How far back the frames that have not ended may have to be followed.
    fn oldest_needed_ns(&self) -> u64 {
        let limit_ns = self.latest_ns.saturating_sub(LONGEST_HISTORY_NS);
        let starts = self.processes.values().filter_map(|process| process.last_present_end);
        let earliest_ns = starts.filter(|&start_ns| start_ns >= limit_ns).min();
        earliest_ns.map_or(limit_ns, |ns| ns.saturating_sub(HISTORY_MARGIN_NS))
    }

    /// Counts the block's calls at `indices`. This runs for every call of a capture.
    fn add_calls(&mut self, block: &Block, names: &Names, indices: Range<usize>, active: &mut Active) {
        let end = indices.end.min(block.len());
        let mut index = indices.start;
        // The thread and the process are looked up once for each run of calls from one thread.
        while index < end {
            let caller = block.callers[index];
            let (thread, process) = active.indices[usize::from(caller)];
            let (_, thread) = &mut self.threads.all[thread];
            let (_, process) = &mut active.processes[process];
            let mut counts = process.counts;
            counts.first.get_or_insert((block.call_id(index), block.starts[index]));
            while index < end && block.callers[index] == caller {
                let (mut work, role) = self.kinds[usize::from(block.functions[index])];
                if role != Role::None {
                    let draws;
                    (work, draws) = thread
                        .bindings
                        .classify(&mut process.programs, work, role, || block.call(names, index));
                    counts.draws += u64::from(draws);
                }
                counts.calls += 1;
                match block.ending(index) {
                    Ending::Returned { duration_ns } => {
                        counts.api_ns = counts.api_ns.saturating_add(duration_ns);
                        let id = block.call_id(index);
                        thread.account.add_call(id, work, block.starts[index], duration_ns);
                    }
                    Ending::Never => {}
                    Ending::Lost => counts.has_lost_return = true,
                    // The probe added this call for replay, so it is not one of the program's.
                    Ending::Added => counts.calls -= 1,
                }
                index += 1;
            }
            process.counts = counts;
        }
    }

    fn add_event(&mut self, block: &Block, event: &Event, active: &mut Active) {
        let (index, process) = active.indices[usize::from(event.thread)];
        let (id, ref mut thread) = self.threads.all[index];
        let (_, process) = &mut active.processes[process];
        match &event.kind {
            EventKind::Usage(usage) => {
                let calls = thread.account.add_usage(usage, process.is_on_gpu);
                if self.has_states {
                    thread.history.add_calls(calls);
                }
                self.finish_frame(index, &mut process.inputs);
            }
            EventKind::Slice(slice) => {
                if let Some(state) = ThreadState::from_slice(slice) {
                    self.has_states = true;
                    self.latest_ns = self.latest_ns.max(state.end_ns);
                    thread.history.add_state(state);
                } else if let Some(wait) = Wait::from_slice(slice) {
                    thread.history.add_wait(wait);
                } else if let Some(input) = Input::from_slice(slice) {
                    process.inputs.add(ReadInput { tid: id.tid, input });
                } else if let Some(pacing) = Pacing::from_slice(slice) {
                    process.surfaces.set_pacing(pacing);
                } else if let Some(presentation) = Presentation::from_slice(slice) {
                    self.judge.add_presentation(id.pid, presentation);
                }
            }
            &EventKind::Present { surface } => self.present(block, event.position, surface, index, process),
            // The probe ends these at presents, so they are not the frames that the user chose.
            EventKind::Range(range) if range.kind == RangeKind::Frame && !self.has_own_frame_ends => {
                let gpu_ns = range.gpu.ok().map(|gpu| gpu.busy_ns);
                if range.frame == process.next_frame {
                    process.counts.gpu_ns = gpu_ns.max(process.counts.gpu_ns);
                }
                if let Ok(gpu) = range.gpu {
                    self.judge.add_gpu_time(id.pid, range.frame, gpu);
                }
            }
            EventKind::Remark(remark) if remark.topic == Topic::Rasterising => {
                thread.account.reclassify_last_call(Work::Fallback)
            }
            EventKind::Range(_)
            | EventKind::Repaint { .. }
            | EventKind::Sample(_)
            | EventKind::Counts(_)
            | EventKind::Counters(_)
            | EventKind::Measurement(_)
            | EventKind::FrameMark
            | EventKind::Step(_)
            | EventKind::Point(_)
            | EventKind::Stack(_)
            | EventKind::CreationStack(_)
            | EventKind::Added(_)
            | EventKind::Remark(_) => {}
            EventKind::Submit { draws, .. } => {
                process.counts.draws = process.counts.draws.saturating_add(*draws)
            }
            EventKind::ThreadEnd | EventKind::NewImage => {
                self.end_thread(index, &mut process.inputs);
                if event.kind == EventKind::NewImage {
                    *process = Process {
                        counts: process.counts,
                        next_frame: process.next_frame,
                        ..Process::default()
                    };
                }
            }
        }
    }

    /// Ends a frame at the block's call at `position`, which the thread at `index` made.
    fn present(&mut self, block: &Block, position: usize, surface: u64, index: usize, process: &mut Process) {
        self.finish_frame(index, &mut process.inputs);
        let (id, ref mut thread) = self.threads.all[index];
        // A part's first frame is the first that the capture has of its surface, but not the first that it showed.
        let is_resumed = process.part.is_some()
            && process.last_present_end.is_none()
            && process.next_frame > FrameNumber(0);
        let context = Context {
            is_first: !process.surfaces.has_presented(surface) && !is_resumed,
            is_software: process.is_software,
            target_ns: self.target_ns,
        };
        let first_call_ns = process.counts.first.map_or(0, |(_, start_ns)| start_ns);
        let frame = process.present(block, position, id, surface);
        let ticket = frame.map(|frame| self.judge.add(frame, context));
        let window = process.surfaces.window_of(surface);
        thread.presented = Some(PendingPresent { ticket, window, first_call_ns });
        if self.has_own_frame_ends
            && let Some(calls) = thread.account.cut_after_last_call()
        {
            thread.history.add_calls(calls);
            self.finish_frame(index, &mut process.inputs);
        }
    }

    /// Resets the thread but for its history, which a frame that waited for the thread's end still needs.
    fn end_thread(&mut self, index: usize, inputs: &mut PendingInputs) {
        self.finish_frame(index, inputs);
        let (_, thread) = &mut self.threads.all[index];
        let mut history = std::mem::take(&mut thread.history);
        if self.has_states {
            history.add_calls(thread.account.unread_calls());
        }
        *thread = Thread { history, ..Thread::default() };
    }

    /// If the thread has just presented a frame, gives that frame its time, its pause, its critical path and
    /// the inputs that it answers.
    fn finish_frame(&mut self, index: usize, inputs: &mut PendingInputs) {
        let (id, ref mut thread) = self.threads.all[index];
        let Some(PendingPresent { ticket, window, first_call_ns }) = thread.presented.take() else { return };
        let tally = thread.restart(window);
        let Some(frame) = ticket.and_then(|ticket| self.judge.complete(ticket)) else { return };
        frame.time = tally.time;
        frame.spans = tally.spans;
        frame.waiting.held_back_ns = tally.held_back_ns;
        frame.waiting.yielding_ns = tally.yielding_ns;
        let span_ns = frame.span_ns();
        frame.layer_sleep = self.layers.sleep_in(&thread.history, &span_ns);
        let mut needs_path = self.wants_every_path
            || frame.duration_ns >= Some(shortest_slow_ns(self.target_ns))
            || frame.time[Cause::AppBlocked] >= SHORTEST_SLEEP_NS;
        for wait in thread.history.waits_in(&span_ns) {
            let Some(waker) = wait.waker else { continue };
            needs_path = true;
            if wait.in_call && waker.from.pid == id.pid {
                thread.driver_thread = Some(waker.from);
            }
        }
        if let Some(driver_thread) = thread.driver_thread {
            frame.waiting.driver_thread_ns = self.threads.running_in_driver(driver_thread, &span_ns);
        }
        if self.has_states && needs_path {
            self.threads.follow(index, frame, inputs, first_call_ns);
        } else {
            frame.inputs = inputs.answered_by(frame, first_call_ns, None);
        }
        let (_, thread) = &mut self.threads.all[index];
        thread.habits.is_resting = frame.pause.is_some();
    }
}

impl Thread {
    /// Returns the thread's time since it last presented to `surface`, and starts that again.
    fn restart(&mut self, surface: u64) -> Tally {
        let recent = std::mem::take(&mut self.account.tally);
        for (_, tally) in &mut self.surfaces {
            tally.add(&recent);
        }
        let known = self.surfaces.iter().position(|&(known, _)| known == surface);
        let tally = known.map_or(recent, |index| self.surfaces.remove(index).1);
        self.surfaces.truncate(SURFACES_PER_THREAD - 1);
        self.surfaces.insert(0, (surface, Tally::default()));
        tally
    }
}
