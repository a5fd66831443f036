//! Waits and wakes on objects in memory: mutexes, conditions, semaphores, barriers and futexes.
//!
//! Most locks are free, and must cost next to nothing. So a hook looks at the object's first word, and
//! jumps straight to the real function if that says that nobody holds it or waits for it. Looking changes
//! nothing, so robust, recursive and checked mutexes behave as ever, and a sanitizer sees the program's
//! own call. The words are glibc's, and have meant the same since version 2.25.

use super::hooks::Call;
use super::local::Observed;
use super::timing::{Ended, timed, timed_call};
use core::ffi::c_int;
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU32, AtomicUsize};
use framelight_wire::clock::Ticks;
use framelight_wire::waits::{Event, Object, Outcome, Stamp, WaitKind};

/// The recorder hears of a thread's wakes of one shared object at most this often.
const SHARED_WAKE_INTERVAL_US: u64 = 50;

/// The 32-bit word at this place in an object that the program has passed to libc.
#[inline(always)]
fn word(object: usize, place: usize) -> u32 {
    // SAFETY: the real function is about to use the same object, whose words libc uses atomically.
    unsafe { AtomicU32::from_ptr((object as *mut u32).wrapping_add(place)) }.load(Relaxed)
}

/// Where an object says that it is shared between processes. That has moved from one glibc to the next,
/// so it is learnt by making one object of each sort and comparing them.
struct SharedFlag {
    place: AtomicUsize,
    mask: AtomicU32,
}

static SHARED_MUTEX: SharedFlag = SharedFlag::new();
static SHARED_CONDITION: SharedFlag = SharedFlag::new();
static SHARED_SEMAPHORE: SharedFlag = SharedFlag::new();
static SHARED_RWLOCK: SharedFlag = SharedFlag::new();
static SHARED_BARRIER: SharedFlag = SharedFlag::new();

impl SharedFlag {
    const fn new() -> Self {
        Self { place: AtomicUsize::new(0), mask: AtomicU32::new(0) }
    }

    fn learn<T>(&self, initialise: impl Fn(*mut T, c_int)) {
        let mut private = MaybeUninit::<T>::zeroed();
        let mut shared = MaybeUninit::<T>::zeroed();
        initialise(private.as_mut_ptr(), libc::PTHREAD_PROCESS_PRIVATE);
        initialise(shared.as_mut_ptr(), libc::PTHREAD_PROCESS_SHARED);
        let private = private.as_mut_ptr().expose_provenance();
        let shared = shared.as_mut_ptr().expose_provenance();
        for place in 0..size_of::<T>() / size_of::<u32>() {
            let mask = word(shared, place) & !word(private, place);
            if mask != 0 {
                self.place.store(place, Relaxed);
                self.mask.store(mask, Relaxed);
            }
        }
    }

    /// Read it before the wait or the wake, since another thread may free the object just after.
    #[inline(always)]
    fn target(&self, address: usize) -> Target {
        Target { address, is_shared: word(address, self.place.load(Relaxed)) & self.mask.load(Relaxed) != 0 }
    }
}

pub fn learn_layouts() {
    macro_rules! with_attributes {
        ($flag:ident, $init_attributes:ident, $set_shared:ident, $init:ident $(, $count:literal)?) => {
            // SAFETY: the attributes are initialised before use. Neither they nor the object hold a resource.
            $flag.learn(|object, sharing| unsafe {
                let mut attributes = MaybeUninit::uninit();
                libc::$init_attributes(attributes.as_mut_ptr());
                libc::$set_shared(attributes.as_mut_ptr(), sharing);
                libc::$init(object, attributes.as_ptr() $(, $count)?);
            })
        };
    }
    with_attributes!(SHARED_MUTEX, pthread_mutexattr_init, pthread_mutexattr_setpshared, pthread_mutex_init);
    with_attributes!(SHARED_CONDITION, pthread_condattr_init, pthread_condattr_setpshared, pthread_cond_init);
    with_attributes!(
        SHARED_RWLOCK,
        pthread_rwlockattr_init,
        pthread_rwlockattr_setpshared,
        pthread_rwlock_init
    );
    with_attributes!(
        SHARED_BARRIER,
        pthread_barrierattr_init,
        pthread_barrierattr_setpshared,
        pthread_barrier_init,
        1
    );
    SHARED_SEMAPHORE.learn(|semaphore, sharing| {
        // SAFETY: there is room for a semaphore.
        unsafe { libc::sem_init(semaphore, sharing, 0) };
    });
}

/// How many of an object's waiters a wake is for.
#[derive(Clone, Copy, PartialEq)]
enum Wakes {
    One,
    All,
}

#[derive(Clone, Copy)]
struct Target {
    address: usize,
    is_shared: bool,
}

impl Target {
    fn object(self) -> Object {
        Object::Memory { address: self.address as u64, is_shared: self.is_shared }
    }

    /// Comes before the real wake, since the woken thread may run at once.
    #[inline(always)]
    fn stamp(self, thread: Observed, wakes: Wakes) {
        let ticks = thread.now_with_usage();
        thread.board.stamp(self.address, Stamp { waker: thread.key(), ticks }, wakes == Wakes::All);
        if self.is_shared {
            self.report_wake(thread, ticks);
        }
    }

    #[inline(never)]
    fn report_wake(self, thread: Observed, ticks: Ticks) {
        let (last_address, last_ticks) = thread.local.shared_wake.get();
        if last_address != self.address || ticks >= last_ticks + thread.ticks_in(SHARED_WAKE_INTERVAL_US) {
            thread.local.shared_wake.set((self.address, ticks));
            thread.send(ticks, Event::Wake { object: self.object(), drains: false });
        }
    }

    fn send_wait(self, ended: Ended, kind: WaitKind, outcome: Outcome) {
        ended.send(kind, outcome, self.object(), ended.stamp_on(self.address));
    }
}

#[inline(always)]
fn wake(call: Call, flag: &SharedFlag, wakes: Wakes) -> usize {
    if let Some(thread) = Observed::following() {
        flag.target(call.arguments[0]).stamp(thread, wakes);
    }
    call.forward()
}

/// A plain mutex is 2 while a thread may be waiting. A robust one, or one that lends its waiters'
/// priority, has the kernel's bit for that.
#[inline(always)]
fn has_waiters(mutex: usize) -> bool {
    let state = word(mutex, 0);
    state == 2 || state & libc::FUTEX_WAITERS != 0
}

#[inline(always)]
pub fn lock_mutex(call: Call) -> usize {
    // Cold, so that a free lock takes no branch, which costs as much as the rest of the hook.
    #[cold]
    #[inline(never)]
    extern "C" fn lock_held(mutex: usize, second: usize, third: usize, real: usize) -> usize {
        const OWNER: usize = 2;
        let call = Call::of_three(real, [mutex, second, third]);
        match Observed::following() {
            Some(thread) if word(mutex, OWNER) != thread.key().tid => {
                let target = SHARED_MUTEX.target(mutex);
                timed(
                    thread,
                    || call.forward(),
                    |ended| target.send_wait(ended, WaitKind::Mutex, ended.outcome_by_result()),
                )
            }
            _ => call.forward(),
        }
    }
    let [mutex, second, third, ..] = call.arguments;
    if word(mutex, 0) == 0 { call.forward() } else { lock_held(mutex, second, third, call.real) }
}

#[inline(always)]
pub fn unlock_mutex(call: Call) -> usize {
    #[cold]
    #[inline(never)]
    extern "C" fn unlock_wanted(mutex: usize, real: usize) -> usize {
        wake(Call::of_three(real, [mutex, 0, 0]), &SHARED_MUTEX, Wakes::One)
    }
    let mutex = call.arguments[0];
    if has_waiters(mutex) { unlock_wanted(mutex, call.real) } else { call.forward() }
}

#[inline(always)]
pub fn signal_condition(call: Call) -> usize {
    wake(call, &SHARED_CONDITION, Wakes::One)
}

#[inline(always)]
pub fn broadcast_condition(call: Call) -> usize {
    wake(call, &SHARED_CONDITION, Wakes::All)
}

pub fn wait_on_condition(call: Call) -> usize {
    let Some(thread) = Observed::following() else { return call.forward() };
    let condition = SHARED_CONDITION.target(call.arguments[0]);
    let mutex = SHARED_MUTEX.target(call.arguments[1]);
    // libc is about to unlock the mutex without passing through its hook.
    if has_waiters(mutex.address) {
        mutex.stamp(thread, Wakes::One);
    }
    thread.board.await_broadcast(thread.key().process, condition.address);
    timed(thread, || call.forward(), |ended| send_condition_wait(ended, condition, mutex))
}

/// A thread that has been signalled still has to get the mutex back. If that took long, it is a wait of
/// its own, for whoever held the mutex.
#[inline(never)]
fn send_condition_wait(ended: Ended, condition: Target, mutex: Target) {
    let outcome = ended.outcome_by_result();
    let signal = ended.stamp_on(condition.address);
    if let Some(signal) = signal
        && let Some(unlock) = ended.stamp_on(mutex.address)
        && outcome == Outcome::Done
        && ended.is_long(unlock.ticks.saturating_sub(signal.ticks))
    {
        let until_signal = Ended { end_ticks: signal.ticks, ..ended };
        let after_signal = Ended { start_ticks: signal.ticks, ..ended };
        until_signal.send(WaitKind::Condition, outcome, condition.object(), Some(signal));
        after_signal.send(WaitKind::Mutex, outcome, mutex.object(), Some(unlock));
    } else {
        ended.send(WaitKind::Condition, outcome, condition.object(), signal);
    }
}

#[inline(always)]
pub fn post_semaphore(call: Call) -> usize {
    wake(call, &SHARED_SEMAPHORE, Wakes::One)
}

pub fn wait_on_semaphore(call: Call) -> usize {
    let semaphore = call.arguments[0];
    if word(semaphore, 0) > 0 {
        return call.forward();
    }
    let target = SHARED_SEMAPHORE.target(semaphore);
    timed_call(call, |ended| target.send_wait(ended, WaitKind::Semaphore, ended.outcome_by_errno()))
}

/// Only the last thread to arrive leaves a stamp, or a quick thread's arrival in the next round would
/// replace it before a slow one had looked.
pub fn wait_at_barrier(call: Call) -> usize {
    const ARRIVALS: usize = 0;
    const COUNT: usize = 2;
    let Some(thread) = Observed::following() else { return call.forward() };
    let barrier = SHARED_BARRIER.target(call.arguments[0]);
    if word(barrier.address, ARRIVALS).wrapping_add(1).checked_rem(word(barrier.address, COUNT)) == Some(0) {
        barrier.stamp(thread, Wakes::One);
        return call.forward();
    }
    timed(thread, || call.forward(), |ended| barrier.send_wait(ended, WaitKind::Barrier, Outcome::Done))
}

/// How many threads are waiting for a read-write lock. While none is, unlocking one wakes nobody.
static RWLOCK_WAITERS: AtomicU32 = AtomicU32::new(0);

fn lock_rwlock(call: Call, try_lock: unsafe extern "C" fn(*mut libc::pthread_rwlock_t) -> c_int) -> usize {
    let Some(thread) = Observed::following() else { return call.forward() };
    // SAFETY: the program vouches for the lock.
    if unsafe { try_lock(call.arguments[0] as *mut _) } == 0 {
        return 0;
    }
    let target = SHARED_RWLOCK.target(call.arguments[0]);
    RWLOCK_WAITERS.fetch_add(1, Relaxed);
    let result = timed(
        thread,
        || call.forward(),
        |ended| target.send_wait(ended, WaitKind::Rwlock, ended.outcome_by_result()),
    );
    RWLOCK_WAITERS.fetch_sub(1, Relaxed);
    result
}

pub fn lock_to_read(call: Call) -> usize {
    lock_rwlock(call, libc::pthread_rwlock_tryrdlock)
}

pub fn lock_to_write(call: Call) -> usize {
    lock_rwlock(call, libc::pthread_rwlock_trywrlock)
}

#[inline(always)]
pub fn unlock_rwlock(call: Call) -> usize {
    if RWLOCK_WAITERS.load(Relaxed) > 0 || SHARED_RWLOCK.target(call.arguments[0]).is_shared {
        return wake(call, &SHARED_RWLOCK, Wakes::One);
    }
    call.forward()
}

/// Whether this operation of the `futex` system call may sleep. Rust, C++, GLib and Wine make that call
/// through `syscall`. Just after a context switch every branch is mispredicted, so this has none.
#[inline(always)]
pub fn is_futex_wait(operation: c_int) -> bool {
    const WAITS: u32 = 1 << libc::FUTEX_WAIT
        | 1 << libc::FUTEX_WAIT_BITSET
        | 1 << libc::FUTEX_WAIT_REQUEUE_PI
        | 1 << libc::FUTEX_LOCK_PI
        | 1 << libc::FUTEX_LOCK_PI2
        | 1 << libc::FUTEX_TRYLOCK_PI;
    WAITS.wrapping_shr(operation as u32) & 1 != 0
}

impl Target {
    #[inline(always)]
    fn of_futex(address: usize, flags: c_int) -> Self {
        Self { address, is_shared: flags & libc::FUTEX_PRIVATE_FLAG == 0 }
    }
}

/// `count` is how many threads it is for.
#[inline(always)]
pub fn before_futex_wake(address: usize, operation: c_int, count: u32) {
    if let Some(thread) = Observed::following() {
        let wakes = if count >= i32::MAX as u32 { Wakes::All } else { Wakes::One };
        Target::of_futex(address, operation).stamp(thread, wakes);
    }
}

#[inline(always)]
pub fn wait_on_futex(address: usize, operation: c_int, forward: impl FnOnce() -> usize) -> usize {
    let Some(thread) = Observed::following() else { return forward() };
    thread.board.await_broadcast(thread.key().process, address);
    timed(thread, forward, |ended| {
        let is_lock =
            [libc::FUTEX_LOCK_PI, libc::FUTEX_LOCK_PI2].contains(&(operation & libc::FUTEX_CMD_MASK));
        let kind = if is_lock { WaitKind::Mutex } else { WaitKind::Futex };
        Target::of_futex(address, operation).send_wait(ended, kind, ended.outcome_by_errno());
    })
}

/// `futex_waitv`, with which Proton waits on several objects. It returns the place of the one that woke it.
pub fn futex_waitv(waiters: usize, forward: impl FnOnce() -> usize) -> usize {
    #[repr(C)]
    struct Waiter {
        value: u64,
        address: u64,
        flags: u32,
        reserved: u32,
    }
    let Some(thread) = Observed::following() else { return forward() };
    timed(thread, forward, |ended| match ended.outcome_by_errno() {
        Outcome::Done => {
            // SAFETY: the kernel has just read that element.
            let woken = unsafe { (waiters as *const Waiter).add(ended.result).read_unaligned() };
            let target = Target::of_futex(woken.address as usize, woken.flags as c_int);
            target.send_wait(ended, WaitKind::Futex, Outcome::Done);
        }
        outcome => ended.send(WaitKind::Futex, outcome, Object::None, None),
    })
}
