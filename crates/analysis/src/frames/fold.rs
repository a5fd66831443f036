//! Follows threads and processes through the blocks, and makes a frame at each present.

use super::Frame;
use super::account::{Account, Tally};
use super::classify::{Bindings, Programs};
use super::judge::{Judge, NOTICEABLE_NS, Ticket};
use crate::calls::functions::extend_by_function;
use crate::threads::{CallTime, Histories, History, critical_path};
use framelight_api::{Role, Work};
use framelight_capture::{
    Block, Capture, Ending, Event, EventKind, Names, RangeKind, ThreadId, ThreadState, Topic, Wait,
};
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

/// A thread that presents to more surfaces than this forgets the least recent.
const SURFACES_PER_THREAD: usize = 1024;
/// Threads' histories reach back this far at most, so the start of a longer frame is not followed.
const LONGEST_HISTORY_NS: u64 = 30_000_000_000;
/// And at least this far before any frame that has not ended.
const HISTORY_MARGIN_NS: u64 = 1_000_000_000;

#[derive(Default)]
struct Thread {
    account: Account,
    bindings: Bindings,
    /// For each surface that it presents to, its time since it last did.
    surfaces: Vec<(u64, Tally)>,
    /// A present that is waiting for the reading that follows it: its frame, if whole, and surface.
    presented: Option<(Option<Ticket>, u64)>,
    history: History,
}

#[derive(Default)]
struct Threads {
    all: Vec<(ThreadId, Thread)>,
    places: HashMap<ThreadId, usize>,
}

/// What a process has done since its last present.
#[derive(Clone, Copy, Default)]
struct Counts {
    calls: u64,
    draws: u64,
    api_ns: u64,
    /// Known before the present if the program had waited for the GPU.
    gpu_ns: Option<u64>,
    /// The id and the start of the first call.
    first: Option<(u64, u64)>,
    /// A call's return was lost, so the figures would be wrong.
    spoilt: bool,
}

#[derive(Default)]
struct Process {
    counts: Counts,
    programs: Programs,
    next_frame: u64,
    /// When the last present on each surface ended.
    present_ends: HashMap<u64, u64>,
    last_present_end: Option<u64>,
    /// Some of its past was lost, so a surface that looks new may not be.
    has_gap: bool,
}

#[derive(Default)]
pub struct FrameFold {
    /// By function id.
    kinds: Vec<(Work, Role)>,
    threads: Threads,
    processes: HashMap<u32, Process>,
    next_call: u64,
    interrupted: bool,
    /// The capture has shown that it follows waits.
    has_states: bool,
    /// Otherwise a frame gets a path only if it waited or may be slow.
    wants_every_path: bool,
    latest_ns: u64,
    judge: Judge,
}

/// The processes that one block needs, taken out of the map so that a call needs no lookup.
#[derive(Default)]
struct Active {
    processes: Vec<(u32, Process)>,
    /// For each of the block's threads, its place among all threads and its process's in the list above.
    places: Vec<(usize, usize)>,
}

impl Threads {
    fn place_of(&mut self, id: ThreadId) -> usize {
        *self.places.entry(id).or_insert_with(|| {
            self.all.push((id, Thread::default()));
            self.all.len() - 1
        })
    }

    /// This moves threads, so it is done between blocks.
    fn forget_before(&mut self, ns: u64) {
        let count = self.all.len();
        for (_, thread) in &mut self.all {
            thread.history.forget_before(ns);
        }
        self.all.retain(|(_, thread)| thread.account.has_begun() || !thread.history.is_empty());
        if self.all.len() < count {
            self.places = self.all.iter().enumerate().map(|(place, &(id, _))| (id, place)).collect();
        }
    }
}

impl Histories for Threads {
    fn of(&self, id: ThreadId) -> Option<(&History, CallTime)> {
        let (_, thread) = &self.all[*self.places.get(&id)?];
        Some((&thread.history, thread.account.unread_calls()))
    }
}

impl FrameFold {
    /// The next frame whose verdict is settled. Frames come in the order of their presents.
    pub fn next_frame(&mut self) -> Option<Frame> {
        self.judge.next_frame()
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
            fold.add(&block, capture.names());
        }
        fold.interrupt();
        let again = std::iter::from_fn(|| fold.next_frame()).find(|again| again.last_call == frame.last_call);
        Frame { path: again.and_then(|again| again.path), ..frame }
    }

    /// The capture ends here, or a part of it is missing. No frame spans the break.
    pub fn interrupt(&mut self) {
        self.threads = Threads::default();
        self.interrupted = true;
        for process in self.processes.values_mut() {
            *process = Process {
                programs: std::mem::take(&mut process.programs),
                has_gap: true,
                ..Process::default()
            };
        }
        self.judge.settle_all();
    }

    pub fn add(&mut self, block: &Block, names: &Names) {
        extend_by_function(&mut self.kinds, names, |function| (Work::of(function), Role::of(function)));
        if std::mem::replace(&mut self.next_call, block.first_call + block.len() as u64) != block.first_call {
            self.interrupt();
        }
        let mut active = self.activate(block);
        let mut done = 0;
        for event in &block.events {
            self.add_calls(block, names, done..event.position, &mut active);
            done = done.max(event.position);
            if matches!(event.kind, EventKind::Present { .. }) {
                self.add_calls(block, names, done..event.position + 1, &mut active);
                done = event.position + 1;
            }
            self.add_event(block, event, &mut active);
        }
        self.add_calls(block, names, done..block.len(), &mut active);

        // A script may start any number of processes that only wait.
        active.processes.retain(|(_, process)| process.counts.first.is_some() || process.next_frame > 0);
        self.processes.extend(active.processes);
        self.threads.forget_before(self.oldest_needed_ns());
    }

    fn activate(&mut self, block: &Block) -> Active {
        let mut active = Active::default();
        let mut process_places = HashMap::new();
        for (place, &id) in block.threads.iter().enumerate() {
            let process = *process_places.entry(id.pid).or_insert_with(|| {
                let known = self.processes.remove(&id.pid);
                let process = known.unwrap_or(Process { has_gap: self.interrupted, ..Process::default() });
                active.processes.push((id.pid, Process { next_frame: block.first_frame(place), ..process }));
                active.processes.len() - 1
            });
            active.places.push((self.threads.place_of(id), process));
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

    fn add_calls(&mut self, block: &Block, names: &Names, mut places: Range<usize>, active: &mut Active) {
        while let Some(&caller) = block.callers.get(places.start).filter(|_| !places.is_empty()) {
            let (thread, process) = active.places[usize::from(caller)];
            let (_, thread) = &mut self.threads.all[thread];
            let (_, process) = &mut active.processes[process];
            let (mut counts, mut added) = (process.counts, 0);
            counts.first.get_or_insert((block.first_call + places.start as u64, block.starts[places.start]));
            for index in places.clone().take_while(|&index| block.callers[index] == caller) {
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
                        thread.account.add_call(
                            block.first_call + index as u64,
                            work,
                            block.starts[index],
                            duration_ns,
                        );
                    }
                    Ending::Never => {}
                    Ending::Lost => counts.spoilt = true,
                    Ending::Added => added += 1,
                }
            }
            places.start += (counts.calls - process.counts.calls) as usize;
            process.counts = Counts { calls: counts.calls - added, ..counts };
        }
    }

    fn add_event(&mut self, block: &Block, event: &Event, active: &mut Active) {
        let (place, process) = active.places[usize::from(event.thread)];
        let (id, ref mut thread) = self.threads.all[place];
        let (_, process) = &mut active.processes[process];
        match &event.kind {
            EventKind::Usage(usage) => {
                let calls = thread.account.add_usage(usage);
                if self.has_states {
                    thread.history.add_calls(calls);
                }
                self.finish_frame(place);
            }
            EventKind::Slice(slice) => {
                if let Some(state) = ThreadState::from_slice(slice) {
                    self.has_states = true;
                    self.latest_ns = self.latest_ns.max(state.end_ns);
                    thread.history.add_state(state);
                } else if let Some(wait) = Wait::from_slice(slice) {
                    thread.history.add_wait(wait);
                }
            }
            &EventKind::Present { surface } => {
                self.finish_frame(place);
                let is_first = !process.present_ends.contains_key(&surface);
                let frame = process.present(block, event.position, id, surface);
                let ticket = frame.map(|frame| self.judge.add(frame, is_first));
                self.threads.all[place].1.presented = Some((ticket, surface));
            }
            EventKind::Range(range) if range.kind == RangeKind::Frame => {
                let gpu_ns = range.gpu.ok().map(|gpu| gpu.busy_ns);
                if range.frame == process.next_frame {
                    process.counts.gpu_ns = gpu_ns.max(process.counts.gpu_ns);
                }
                if let Ok(gpu) = range.gpu {
                    self.judge.add_gpu_time(id.pid, range.frame, gpu);
                }
            }
            EventKind::Remark(remark) if remark.topic == Topic::Rasterising => {
                thread.account.blame_last(Work::Fallback)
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
            | EventKind::Added(_)
            | EventKind::Remark(_) => {}
            EventKind::Submit { draws, .. } => {
                process.counts.draws = process.counts.draws.saturating_add(*draws)
            }
            EventKind::ThreadEnd | EventKind::NewImage => {
                self.finish_frame(place);
                // A frame that waited for the thread's end needs its history.
                let (_, thread) = &mut self.threads.all[place];
                let mut history = std::mem::take(&mut thread.history);
                if self.has_states {
                    history.add_calls(thread.account.unread_calls());
                }
                *thread = Thread { history, ..Thread::default() };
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

    /// Gives the frame that the thread at this place has just presented its time and its path.
    fn finish_frame(&mut self, place: usize) {
        let (id, ref mut thread) = self.threads.all[place];
        let Some((ticket, surface)) = thread.presented.take() else { return };
        let tally = thread.restart(surface);
        let Some(frame) = ticket.and_then(|ticket| self.judge.complete(ticket)) else { return };
        frame.time = tally.time;
        frame.spans = tally.spans;

        let span_ns = frame.span_ns();
        let needs_path = self.wants_every_path
            || frame.duration_ns >= Some(NOTICEABLE_NS)
            || thread.history.waits_in(&span_ns).any(|wait| wait.waker.is_some());
        if self.has_states && needs_path {
            let path = critical_path(&self.threads, id, span_ns);
            // For one thread alone, its own readings split the time more finely than its states do.
            if path.leaves_presenter() {
                frame.time = path.time();
            }
            frame.path = Some(Arc::new(path));
        }
    }
}

impl Process {
    /// The frame that the call at `index` ends, unless some of it is missing.
    fn present(&mut self, block: &Block, index: usize, thread: ThreadId, surface: u64) -> Option<Frame> {
        let counts = std::mem::take(&mut self.counts);
        let number = self.next_frame;
        self.next_frame += 1;
        let end_ns = match block.ending(index) {
            Ending::Returned { duration_ns } => Some(block.starts[index] + duration_ns),
            _ => None,
        };
        let ended_ns = end_ns.unwrap_or(block.starts[index]);
        let on_surface = self.present_ends.insert(surface, ended_ns);
        let in_process = self.last_present_end.replace(ended_ns);
        let (first_call, first_start_ns) = counts.first?;
        if counts.spoilt || self.has_gap && on_surface.is_none() {
            return None;
        }
        // Another thread's present may still have been running when this one began.
        let start_ns = on_surface.or(in_process).unwrap_or(first_start_ns).min(block.starts[index]);
        Some(Frame {
            pid: thread.pid,
            tid: thread.tid,
            surface,
            number,
            start_ns,
            duration_ns: end_ns.filter(|_| block.is_timed).map(|end_ns| end_ns - start_ns),
            first_call,
            last_call: block.first_call + index as u64,
            calls: counts.calls,
            draws: counts.draws,
            api_ns: counts.api_ns,
            gpu_ns: counts.gpu_ns,
            ..Frame::default()
        })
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
        let tally = known.map_or(recent, |place| self.surfaces.remove(place).1);
        self.surfaces.truncate(SURFACES_PER_THREAD - 1);
        self.surfaces.insert(0, (surface, Tally::default()));
        tally
    }
}
