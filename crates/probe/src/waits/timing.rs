//! Times a wait, and decides whether it is worth a record and a stack.

use super::hooks::Call;
use super::local::Observed;
use super::{link, sandbox, stacks};
use crate::arch;
use crate::core::thread::Thread;
use crate::core::{guard, sys};
use framelight_wire::clock::Ticks;
use framelight_wire::waits::{
    Event, FileKind, LONG_WAIT_NS, Object, Outcome, Stamp, Wait, WaitKind, WaitRole,
};

/// Anything quicker hardly slept.
const SHORTEST_WAIT_US: u64 = 20;
const LONG_WAIT_US: u64 = LONG_WAIT_NS / 1000;
/// A short wait may be a link in the chain of a long one, as when a server passes a message on. So the
/// recorder hears of them too, but a job system's storm of them is thinned to one in each interval.
const SHORT_WAIT_INTERVAL_US: u64 = 500;
const SHORT_WAIT_BURST: u64 = 32;
/// A wait of this length always keeps its stack.
const STALL_US: u64 = 20_000;
/// One of this length does while a frame is overdue, and otherwise now and then.
const WORTH_A_STACK_US: u64 = 1000;
const STACK_INTERVAL_US: u64 = 100_000;
const STACK_BURST: u64 = 8;

/// A wait that has ended, and that the recorder is to hear of.
#[derive(Clone, Copy)]
pub struct Ended {
    pub thread: Observed,
    pub start_ticks: Ticks,
    pub end_ticks: Ticks,
    pub result: usize,
    pub errno: i32,
    pub role: WaitRole,
}

/// Runs a function that may block, and then `report` if it took long enough.
#[inline(always)]
pub fn timed(thread: Observed, wait: impl FnOnce() -> usize, report: impl FnOnce(Ended)) -> usize {
    let start_ticks = thread.now_with_usage();
    thread.board.mark_waiting(thread.key(), true);
    let result = wait();
    let end_ticks = link::now();
    thread.board.mark_waiting(thread.key(), false);

    let ticks = end_ticks.saturating_sub(start_ticks);
    if ticks < thread.ticks_in(SHORTEST_WAIT_US) {
        return result;
    }
    if ticks >= thread.ticks_in(LONG_WAIT_US)
        || thread.local.short_waits.take(end_ticks, thread.ticks_in(SHORT_WAIT_INTERVAL_US), SHORT_WAIT_BURST)
    {
        let ended =
            Ended { thread, start_ticks, end_ticks, result, errno: sys::errno(), role: WaitRole::Task };
        guard::catch(|| report(ended));
    }
    result
}

/// The same for a call that is to be forwarded in any case.
#[inline(always)]
pub fn timed_call(call: Call, report: impl FnOnce(Ended)) -> usize {
    match Observed::following() {
        Some(thread) => timed(thread, || call.forward(), report),
        None => call.forward(),
    }
}

impl Ended {
    /// For functions that return an error's number, as POSIX's and C11's for threads do.
    pub fn outcome_by_result(&self) -> Outcome {
        const THRD_TIMEDOUT: i32 = 4;
        match self.result as i32 {
            0 => Outcome::Done,
            libc::ETIMEDOUT | THRD_TIMEDOUT => Outcome::TimedOut,
            _ => Outcome::Failed,
        }
    }

    /// For functions that return -1 and set `errno`.
    pub fn outcome_by_errno(&self) -> Outcome {
        match (self.result as i32, self.errno) {
            (-1, libc::ETIMEDOUT) => Outcome::TimedOut,
            (-1, _) => Outcome::Failed,
            _ => Outcome::Done,
        }
    }

    /// Another thread's wake of this address during the wait.
    pub fn stamp_on(&self, address: usize) -> Option<Stamp> {
        self.thread.board.waker_of(self.thread.key(), address, self.start_ticks..=self.end_ticks)
    }

    pub fn is_long(&self, ticks: Ticks) -> bool {
        ticks >= self.thread.ticks_in(LONG_WAIT_US)
    }

    /// A call may take long without waiting, above all one that wakes a thread which then takes its
    /// processor. One that is busy with a file is told of in any case, since the file is worth naming.
    fn never_slept(&self, object: Object) -> bool {
        self.is_long(self.end_ticks - self.start_ticks)
            && !matches!(object, Object::Descriptor { kind: FileKind::Other, .. })
            && sandbox::context_switches().is_some_and(|[sleeps, _]| sleeps == self.thread.local.sleeps.get())
    }

    fn deserves_stack(&self) -> bool {
        let thread = self.thread;
        let ticks = self.end_ticks - self.start_ticks;
        if ticks < thread.ticks_in(WORTH_A_STACK_US) {
            return false;
        }
        ticks >= thread.ticks_in(STALL_US)
            || thread.is_overdue()
            || thread.local.stacks.take(self.end_ticks, thread.ticks_in(STACK_INTERVAL_US), STACK_BURST)
    }

    #[inline(never)]
    pub fn send(&self, kind: WaitKind, outcome: Outcome, object: Object, stamp: Option<Stamp>) {
        if outcome == Outcome::Done && stamp.is_none() && self.never_slept(object) {
            return;
        }
        let stack = if self.deserves_stack() { stacks::copy_own(self.thread, object) } else { None };
        let wait = Wait {
            start_ticks: self.start_ticks,
            kind,
            outcome,
            in_call: Thread::has_call_marker(),
            role: if kind == WaitKind::Poll { self.role } else { WaitRole::Task },
            object,
            stamp: stamp.filter(|_| outcome == Outcome::Done),
            stack,
        };
        if !self.thread.send(self.end_ticks, Event::Wait(wait))
            && let Some(slot) = stack
        {
            self.thread.board.free_stack_slot(slot);
        }
    }
}

/// It is inlined into the wrapped function, so that the return address is in the code that sleeps.
#[inline(always)]
pub fn sleep(call: Call) -> usize {
    sleep_for(call, arch::return_address())
}

#[inline(never)]
fn sleep_for(call: Call, caller: usize) -> usize {
    timed_call(call, |ended| {
        let outcome = if ended.result as i32 == 0 { Outcome::TimedOut } else { Outcome::Failed };
        // Inside a call, it may be the driver that sleeps or a frame limiter in another layer.
        let is_in_call = Thread::has_call_marker() && caller != 0;
        let object = if is_in_call { Object::Sleeper { address: caller as u64 } } else { Object::None };
        ended.send(WaitKind::Sleep, outcome, object, None);
    })
}
