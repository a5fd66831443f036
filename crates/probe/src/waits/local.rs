//! What each thread keeps for following its waits.
//!
//! It lies in static thread-local storage, so no hook has to allocate. A signal handler may enter a hook in
//! the middle of another, so it is all cells of plain numbers: the worst outcome is a stale cache.

use super::descriptors::KnownDescriptor;
use super::{link, sampler, sandbox};
use crate::arch;
use crate::core::guard;
use core::cell::Cell;
use core::sync::atomic::Ordering::Relaxed;
use framelight_wire::clock::Ticks;
use framelight_wire::record::Usage;
use framelight_wire::waits::{Board, Event, Record, ThreadKey};

/// A reading takes two system calls, so a thread takes one at most this often.
const USAGE_INTERVAL_US: u64 = 2000;

/// Lets something happen once in each interval on average, and in bursts.
pub struct Budget {
    next_ticks: Cell<Ticks>,
}

impl Budget {
    #[inline(always)]
    pub fn take(&self, now_ticks: Ticks, interval_ticks: Ticks, burst: u64) -> bool {
        let next_ticks = self.next_ticks.get().max(now_ticks.saturating_sub(interval_ticks * burst));
        if next_ticks > now_ticks {
            return false;
        }
        self.next_ticks.set(next_ticks + interval_ticks);
        true
    }
}

/// All zeros is a thread that the recorder has not heard of.
pub struct Local {
    key: Cell<ThreadKey>,
    next_usage_ticks: Cell<Ticks>,
    /// Its voluntary switches, at its last reading.
    pub sleeps: Cell<u64>,
    pub short_waits: Budget,
    pub stacks: Budget,
    /// For the stacks of calls that create objects: a site's first, and its later ones.
    pub new_sites: Budget,
    pub known_sites: Budget,
    pub descriptors: [Cell<KnownDescriptor>; 8],
    /// The address of the last shared object that it woke, and when the recorder was told.
    pub shared_wake: Cell<(usize, Ticks)>,
    /// The lowest and the highest address of its own stack, or zeros.
    pub stack: Cell<(usize, usize)>,
    /// The id of its timer for samples, plus one.
    pub timer: Cell<usize>,
}

arch::define_thread_memory!(WAITS: Local);

impl Local {
    /// `None` where thread-local storage would have to be allocated.
    #[inline(always)]
    pub fn of_this_thread() -> Option<&'static Self> {
        if !arch::HAS_STATIC_TLS {
            return None;
        }
        let local = arch::thread_memory!(WAITS: Local)?;
        // SAFETY: zeros are valid in it. It lives as long as the thread, and cannot be shared with another.
        Some(unsafe { local.as_ref() })
    }
}

/// The calling thread, once the recorder knows of it.
#[derive(Clone, Copy)]
pub struct Observed {
    pub board: &'static Board,
    pub local: &'static Local,
}

impl Observed {
    #[inline(always)]
    pub fn current() -> Option<Self> {
        let thread = Self { board: link::board()?, local: Local::of_this_thread()? };
        let process = link::process_number();
        if process == 0 || thread.key().process != process {
            thread.begin();
        }
        Some(thread)
    }

    /// The same, if waits are being followed and the recording is not paused.
    #[inline(always)]
    pub fn following() -> Option<Self> {
        let is_wanted = link::follows_waits() && !link::board()?.settings.is_paused.load(Relaxed);
        if is_wanted { Self::current() } else { None }
    }

    #[cold]
    fn begin(self) {
        guard::catch(|| self.announce());
    }

    fn announce(self) {
        let tid = sandbox::thread_id();
        let process = match link::process_number() {
            0 => link::register_process(self.board, tid),
            number => number,
        };
        self.local.key.set(ThreadKey { process, tid });
        let ticks = link::now();
        self.send(ticks, Event::ThreadStart { name: sandbox::thread_name() });
        self.send_usage(ticks);
        sampler::start(self);
    }

    pub fn end(self) {
        sampler::stop(self);
        let ticks = link::now();
        self.send_usage(ticks);
        self.send(ticks, Event::ThreadEnd { name: sandbox::thread_name() });
    }

    #[inline(always)]
    pub fn key(self) -> ThreadKey {
        self.local.key.get()
    }

    #[inline(always)]
    pub fn ticks_in(self, microseconds: u64) -> Ticks {
        Ticks(microseconds.wrapping_mul(self.board.settings.ticks_per_microsecond.load(Relaxed)))
    }

    #[inline(always)]
    pub fn is_overdue(self) -> bool {
        self.board.settings.is_overdue.load(Relaxed)
    }

    /// Returns whether there was room.
    #[inline(never)]
    pub fn send(self, ticks: Ticks, event: Event) -> bool {
        self.board.send(&Record { thread: self.key(), ticks, event })
    }

    /// The time, for the start of a wait or for a wake. The thread's CPU time is read first if that is
    /// due, so the recorder knows how a thread spent its time before it hears of any thread that it woke.
    #[inline(always)]
    pub fn now_with_usage(self) -> Ticks {
        let ticks = link::now();
        if ticks < self.local.next_usage_ticks.get() {
            return ticks;
        }
        self.send_usage(ticks);
        link::now()
    }

    #[cold]
    fn send_usage(self, ticks: Ticks) {
        self.local.next_usage_ticks.set(ticks + self.ticks_in(USAGE_INTERVAL_US));
        guard::catch(|| {
            if link::follows_waits()
                && let Some(cpu_ns) = sandbox::thread_cpu_ns()
            {
                self.send_reading(ticks, cpu_ns, sandbox::context_switches());
            }
        });
    }

    pub fn share_usage(self, ticks: Ticks, usage: &Usage) {
        if ticks >= self.local.next_usage_ticks.get() {
            self.local.next_usage_ticks.set(ticks + self.ticks_in(USAGE_INTERVAL_US));
            self.send_reading(ticks, usage.cpu_ns, Some([usage.sleeps, usage.preemptions]));
        }
    }

    fn send_reading(self, ticks: Ticks, cpu_ns: u64, switches: Option<[u64; 2]>) {
        self.local.sleeps.set(switches.map_or(0, |[sleeps, _]| sleeps));
        self.send(ticks, Event::Usage { cpu_ns, switches });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_budget_allows_a_burst_and_then_one_in_each_interval() {
        let budget = Budget { next_ticks: Cell::new(Ticks(0)) };
        let taken_at = |ticks| (0..100).filter(|_| budget.take(Ticks(ticks), Ticks(10), 3)).count();
        assert_eq!([1000, 1005, 1010, 1030, 9000].map(taken_at), [4, 0, 1, 2, 4]);
    }
}
