//! Turns the board's records into the capture's tracks of waits and thread states.
//!
//! The *board* is memory that the recorder shares with every process. The probe's hooks of libc's waiting
//! functions leave a record there for each wait that is long enough to matter.
//!
//! The probe has already found the waker of a wait on a lock, a condition or a futex. For descriptors,
//! shared memory, threads and children it is found here: `objects` finds the kernel's object behind each side,
//! and `wakes` keeps the recent writes to compare with. Where that fails the wait has no waker: nothing is
//! guessed.
//!
//! Short waits are far too many to write, but one of them may be a link in the chain behind a long one:
//!
//! ```text
//! render   |=============== long wait ===============|
//! worker             |== short wait ==|---- runs ----^ wakes render
//! loader   ------------- runs --------^ wakes worker
//! ```
//!
//! So each thread's latest short waits are kept. A long wait is written with the short wait that its waker had
//! last come out of, and so on back.
//!
//! Invariant: a round takes the board's records before it takes any calls. A thread tells of a wait before
//! it goes on, so every wait that led up to a present is in the capture before that present is.

mod objects;
mod overdue;
mod shared_board;
mod sockets;
mod states;
mod threads;
mod unwrapped;
mod wakes;

pub use overdue::OverdueFrames;
pub use shared_board::SharedBoard;

use crate::procfs;
use crate::sources::sampling::Sampler;
use crate::timebase::Timebase;
use crate::unwind::{Snapshot, StartRegisters};
use framelight_capture::{EventKind, Fact, Flow, ThreadId, Wait, WaitKind, WaitRole, Writer};
use framelight_wire::waits::{self as wire, Event, LONG_WAIT_NS, Object, Outcome, Record, ThreadKey};
use objects::Objects;
use shared_board::CopiedStack;
use states::Reading;
use std::io::Write;
use std::sync::atomic::Ordering::Relaxed;
use threads::{Threads, UnwrittenWait};
use unwrapped::Blocked;
use wakes::{RecentWakes, Waiter, Wake};

/// How many of each thread's short waits are remembered.
const MAX_UNWRITTEN: usize = 8;
/// How far back from a long wait the short ones that led up to it are written.
const LONGEST_LEAD_UP: usize = 16;
/// How often blocked threads are looked for, while a frame is overdue.
const SEARCH_INTERVAL_NS: u64 = 8_000_000;
/// An event loop that waits this long is not just between two frames of an animation.
const SHORTEST_PAUSE_NS: u64 = 25_000_000;

pub struct Waits {
    shared: SharedBoard,
    threads: Threads,
    objects: Objects,
    wakes: RecentWakes,
    next_search_ns: u64,
    /// The processes whose event loops have come out of a pause, and when, until that is taken.
    pub ended_pauses: Vec<(u32, u64)>,
}

/// What a round works with.
pub struct Round<'a, W> {
    pub timebase: &'a Timebase,
    pub sampler: &'a mut Sampler,
    pub writer: &'a mut Writer<W>,
}

fn snapshot(thread: ThreadId, time_ns: u64, weight_ns: u64, copy: CopiedStack) -> Snapshot {
    let [instruction_pointer, stack_pointer, frame_pointer] = copy.registers;
    Snapshot {
        thread,
        time_ns,
        weight_ns,
        registers: StartRegisters { instruction_pointer, stack_pointer, frame_pointer },
        stack: copy.stack,
        windows_stack: copy.windows_stack,
    }
}

/// A loop with one source of events needs no `poll`, and only the recorder knows what a read was from. A read
/// of a timer is a sleep, and so is no such source.
fn role_of(wait: wire::Wait, object: Option<&str>) -> WaitRole {
    const SOURCES: [&str; 3] = ["/dev/pts/", "/dev/tty", "/dev/input/"];
    let is_source = object.is_some_and(|name| SOURCES.iter().any(|source| name.starts_with(source)));
    if wait.kind == WaitKind::Read && is_source && !wait.in_call { WaitRole::EventLoop } else { wait.role }
}

impl Waits {
    pub fn new(shared: SharedBoard, timebase: &Timebase) -> Self {
        let waits = Self {
            shared,
            threads: Threads::default(),
            objects: Objects::default(),
            wakes: RecentWakes::default(),
            next_search_ns: 0,
            ended_pauses: Vec::new(),
        };
        waits.share_clock_rate(timebase);
        waits
    }

    /// Every hook reads these settings, so they are stored only when they change.
    fn share_clock_rate(&self, timebase: &Timebase) {
        let shared = &self.shared.board().settings.ticks_per_microsecond;
        let rate = timebase.ticks_per_microsecond();
        if shared.load(Relaxed).abs_diff(rate) > rate / 100 {
            shared.store(rate, Relaxed);
        }
    }

    pub fn set_overdue(&self, is_overdue: bool) {
        let shared = &self.shared.board().settings.is_overdue;
        if shared.load(Relaxed) != is_overdue {
            shared.store(is_overdue, Relaxed);
        }
    }

    pub fn set_paused(&self, is_paused: bool) {
        self.shared.board().settings.is_paused.store(is_paused, Relaxed);
    }

    /// The threads that are not known to be waiting.
    pub fn running_threads(&self) -> Vec<ThreadId> {
        let mut running = Vec::new();
        for (&key, thread) in &self.threads.all {
            if thread.ended_ns.is_none() && thread.blocked.is_none() && !self.shared.board().is_waiting(key) {
                running.push(thread.id);
            }
        }
        running
    }

    /// Whether the thread is outside the probe's hooks of waits. It may still be blocked in the kernel.
    pub fn is_running(&self, id: ThreadId) -> bool {
        self.threads.all.iter().any(|(&key, thread)| thread.id == id && !self.shared.board().is_waiting(key))
    }

    pub fn round(&mut self, round: &mut Round<impl Write>) {
        let now_ns = round.timebase.now_ns();
        self.share_clock_rate(round.timebase);
        self.objects.forget_stale(now_ns);
        self.follow_blocked(round);
        for record in self.shared.receive() {
            self.add(record, round);
        }
        for pid in self.threads.check(now_ns, round.writer) {
            round.sampler.read_maps(pid, now_ns);
            self.objects.note(pid);
        }
    }

    pub fn finish(mut self, round: &mut Round<impl Write>) {
        self.set_overdue(false);
        self.round(round);
        let count = self.shared.board().lost_records.load(Relaxed);
        if count > 0 {
            round.writer.fact(Fact::LostWaits { count });
        }
    }

    fn add(&mut self, Record { thread: key, ticks, event }: Record, round: &mut Round<impl Write>) {
        let time_ns = round.timebase.to_ns(ticks);
        if let Event::Process { pid, shares_namespace, number_address } = event {
            let inner_address = (!shares_namespace).then_some(number_address);
            self.threads.add_process(key.process, pid, inner_address, time_ns, round.writer);
            return;
        }
        // The slot has to be freed even if nothing comes of the record.
        let stack = match event {
            Event::Stack { slot, .. }
            | Event::Creation { slot, .. }
            | Event::Wait(wire::Wait { stack: Some(slot), .. }) => Some(self.shared.take_stack(slot)),
            _ => None,
        };
        let Some(thread) = self.threads.get_or_add(key, ticks, time_ns) else { return };
        let ThreadId { pid, tid } = thread.id;
        match event {
            Event::Process { .. } => {}
            Event::ThreadStart { name } => {
                thread.ended_ns = None;
                thread.set_name(&name, round.writer);
            }
            Event::ThreadEnd { name } => {
                thread.ended_ns = Some(time_ns);
                thread.set_name(&name, round.writer);
            }
            Event::Usage { cpu_ns, switches } => {
                thread.note_time(ticks, time_ns);
                let reading = Reading { time_ns, cpu_ns, switches };
                for state in thread.states.add_reading(reading, || procfs::run_delay_ns(pid, tid)) {
                    thread.write(EventKind::Slice(state.to_slice().into()), round.writer);
                }
            }
            Event::Wake { object, drains } => {
                self.wakes.add(Wake { thread: key, pid, time_ns, object, drains })
            }
            Event::Stack { weight_ns, .. } => {
                if let Some(stack) = stack {
                    let weight_ns = weight_ns.min(u32::MAX.into());
                    round.sampler.add(snapshot(thread.id, time_ns, weight_ns, stack), None);
                }
            }
            Event::Creation { origin, .. } => {
                if let Some(stack) = stack {
                    round.sampler.add_creation(snapshot(thread.id, time_ns, 0, stack), origin);
                }
            }
            Event::Wait(wait) => {
                let start_ns = thread.time_of(wait.start_ticks, round.timebase);
                thread.note_time(ticks, time_ns);
                let waiter = Waiter {
                    thread: key,
                    pid,
                    span_ns: start_ns.min(time_ns)..=time_ns,
                    object: self.objects.identify(pid, wait.object),
                    is_writing: wait.kind == WaitKind::Write,
                };
                self.add_wait(&waiter, wait, stack, round);
            }
        }
    }

    /// The thread that ended the wait, and when.
    fn waker_of(
        &mut self,
        waiter: &Waiter,
        wait: wire::Wait,
        timebase: &Timebase,
    ) -> Option<(ThreadKey, u64)> {
        if wait.outcome != Outcome::Done {
            return None;
        }
        if let Some(stamp) = wait.stamp {
            return Some((stamp.waker, timebase.to_ns(stamp.ticks)));
        }
        let ended = match waiter.object {
            Object::Thread { tid } => ThreadKey { process: waiter.thread.process, tid },
            Object::Child { pid } => self.threads.child_of(waiter.thread, pid)?,
            Object::Descriptor { .. } | Object::Memory { is_shared: true, .. } => {
                let wake = self.wakes.waker_of(waiter, &mut self.objects)?;
                return Some((wake.thread, wake.time_ns));
            }
            _ => return None,
        };
        // A thread does a little more after it has told of its end, so the wait's own end is nearer.
        Some((ended, *waiter.span_ns.end()))
    }

    fn add_wait(
        &mut self,
        waiter: &Waiter,
        reported: wire::Wait,
        stack: Option<CopiedStack>,
        round: &mut Round<impl Write>,
    ) {
        let (start_ns, end_ns) = waiter.span_ns.clone().into_inner();
        let mut waker = self.waker_of(waiter, reported, round.timebase);
        let waker_id = waker.and_then(|(key, _)| Some(self.threads.all.get(&key)?.id));
        let Some(thread) = self.threads.all.get_mut(&waiter.thread) else { return };
        let ThreadId { pid, tid } = thread.id;
        // A wake that left the thread asleep was meant for another, and the true one went unseen.
        if let Some((_, woken_ns)) = waker {
            let runnable_ns = end_ns.saturating_sub(woken_ns);
            if !thread.states.can_have_been_runnable(runnable_ns, || procfs::run_delay_ns(pid, tid)) {
                waker = None;
            }
        }
        let flow = match (waker, waker_id) {
            (Some((_, woken_ns)), Some(from)) => {
                Some(Flow { from, time_ns: woken_ns.clamp(start_ns, end_ns) })
            }
            _ => None,
        };
        let object = match stack.as_ref().and_then(|stack| stack.path.as_deref()) {
            Some(path) => Some(objects::plain_name(path).to_owned()),
            None => self.objects.name(pid, waiter.object),
        };
        let role = role_of(reported, object.as_deref());
        let wait = Wait {
            start_ns,
            end_ns,
            kind: reported.kind,
            timed_out: reported.outcome == Outcome::TimedOut || object.as_deref() == Some("timerfd"),
            object,
            in_call: reported.in_call,
            role,
            waker: flow,
        };
        thread.states.add_wait(&wait);
        if wait.role != framelight_capture::WaitRole::Task && wait.duration_ns() >= SHORTEST_PAUSE_NS {
            self.ended_pauses.push((pid, end_ns));
        }
        let waker_key = waker.map(|(key, _)| key);
        if wait.duration_ns() < LONG_WAIT_NS {
            if thread.unwritten.len() == MAX_UNWRITTEN {
                thread.unwritten.pop_front();
            }
            thread.unwritten.push_back(UnwrittenWait { wait, waker: waker_key });
            return;
        }
        if let Some(stack) = stack {
            let waited_on = match waiter.object {
                Object::Memory { address, .. } => Some(address),
                _ => None,
            };
            round.sampler.add(snapshot(thread.id, start_ns, 0, stack), waited_on);
        }
        self.write_with_lead_up(waiter.thread, wait, waker_key, round.writer);
    }

    /// Writes a wait, then the short wait that its waker had last come out of, and so on back.
    fn write_with_lead_up(
        &mut self,
        mut key: ThreadKey,
        mut wait: Wait,
        mut waker: Option<ThreadKey>,
        writer: &mut Writer<impl Write>,
    ) {
        let stall_start_ns = wait.start_ns;
        for _ in 0..LONGEST_LEAD_UP {
            let Some(thread) = self.threads.all.get_mut(&key) else { return };
            thread.write(EventKind::Slice(wait.to_slice().into()), writer);
            thread.written_till_ns = thread.written_till_ns.max(wait.end_ns);

            if wait.in_call {
                return;
            }
            let (Some(waker_key), Some(flow)) = (waker, wait.waker) else { return };
            let Some(thread) = self.threads.all.get_mut(&waker_key) else { return };
            let Some(index) =
                thread.unwritten.iter().rposition(|earlier| earlier.wait.end_ns <= flow.time_ns)
            else {
                return;
            };
            // A written wait that lies between them is the one that led up to the wake.
            let latest_ns = thread.unwritten[index].wait.end_ns;
            if latest_ns < stall_start_ns || (latest_ns..=flow.time_ns).contains(&thread.written_till_ns) {
                return;
            }
            let Some(earlier) = thread.unwritten.remove(index) else { return };
            wait = earlier.wait;
            waker = earlier.waker;
            key = waker_key;
        }
    }

    /// Looks for threads that are blocked outside the probe's hooks, and writes the waits that have ended.
    fn follow_blocked(&mut self, round: &mut Round<impl Write>) {
        let now_ns = round.timebase.now_ns();
        let board = self.shared.board();
        let is_overdue = board.settings.is_overdue.load(Relaxed);
        let is_searching = is_overdue && now_ns >= self.next_search_ns;
        if is_searching {
            self.next_search_ns = now_ns + SEARCH_INTERVAL_NS;
        }
        for (&key, thread) in &mut self.threads.all {
            let id = thread.id;
            let is_over = |blocked: &mut Blocked| !is_overdue || !blocked.is_still_blocked(id, now_ns);
            if let Some((wait, snapshot)) = thread.blocked.take_if(is_over).and_then(Blocked::into_wait) {
                thread.write(EventKind::Slice(wait.to_slice().into()), round.writer);
                round.sampler.add(snapshot, None);
            }
            if is_searching && thread.blocked.is_none() && thread.ended_ns.is_none() && !board.is_waiting(key)
            {
                // The thread may have entered a hook's wait between the two looks.
                thread.blocked = Blocked::find(id, now_ns).filter(|_| !board.is_waiting(key));
            }
        }
    }
}
