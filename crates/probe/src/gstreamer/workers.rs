//! Follows work from the thread that asks for it to the thread that does it.
//!
//! The asking thread notes a token, and the working thread notes the same one. There are three ways
//! over: a new thread, a job in one of GLib's pools, and a function sent to a main context, which is
//! how `gl` elements reach their shared thread. A thread that has never been inside a pipeline goes
//! straight to the real function.

use super::clock::is_in_pipeline;
use super::{HAS_ELEMENTS, note};
use crate::core::guard;
use crate::core::loader::{self, Linked};
use crate::core::sys::KeepErrno;
use crate::core::thread::Thread;

use alloc::boxed::Box;
use core::ffi::{c_int, c_void};
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU64, AtomicUsize};
use framelight_wire::pipeline::{Mark, Span};

type Pointer = *mut c_void;
/// The threads of these serve whoever comes next, not only the element that started them.
const SHARED_POOLS: [&[u8]; 5] = [b"libgomp", b"libomp", b"libiomp", b"libtbb", b"libopenblas"];

/// A function of the program's that is to run on another thread.
struct Handed<Function> {
    function: Function,
    data: Pointer,
    token: u64,
}

impl<Function> Handed<Function> {
    /// `None` if the probe has failed.
    fn over(function: Function, data: Pointer) -> Option<*mut Self> {
        static TOKENS: AtomicU64 = AtomicU64::new(1);
        let _errno = KeepErrno::new();
        let token = TOKENS.fetch_add(1, Relaxed);
        note(Mark::HandOver, token);
        guard::run(|| Box::into_raw(Box::new(Self { function, data, token })))
    }
}

fn as_job<R>(token: u64, work: impl FnOnce() -> R) -> R {
    if !HAS_ELEMENTS.load(Relaxed) {
        return work();
    }
    note(Mark::Job, token);
    let result = work();
    note(Mark::Leave(Span::Job), token);
    result
}

pub type Routine = unsafe extern "C" fn(Pointer) -> Pointer;

/// Starts a thread by `create`, which is like `pthread_create`, and notes which element it works for.
///
/// # Safety
/// The routine takes that data.
pub unsafe fn create_thread(
    routine: Routine,
    data: Pointer,
    create: impl FnOnce(Routine, Pointer) -> c_int,
) -> c_int {
    /// It holds nothing while the routine runs, so `pthread_exit` may unwind through it.
    unsafe extern "C" fn start(handed: Pointer) -> Pointer {
        // SAFETY: the box was made below, for this thread alone.
        let Handed { function, data, token } = *unsafe { Box::from_raw(handed.cast::<Handed<Routine>>()) };
        note(Mark::Worker, token);
        // SAFETY: the program gave the two together.
        unsafe { function(data) }
    }
    // A driver's threads, which start inside one of its calls, work for every element too.
    let is_followed =
        is_in_pipeline() && !Thread::is_in_call() && !loader::is_in_any(routine as usize, &SHARED_POOLS);
    let handed = if is_followed { Handed::over(routine, data) } else { None };
    let Some(handed) = handed else { return create(routine, data) };
    let status = create(start, handed.cast());
    if status != 0 {
        // SAFETY: a thread that did not start never sees the box.
        drop(unsafe { Box::from_raw(handed) });
    }
    status
}

type Callback = unsafe extern "C" fn(Pointer) -> c_int;

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn g_main_context_invoke(context: Pointer, callback: Option<Callback>, data: Pointer) {
    unsafe extern "C" fn run(handed: Pointer) -> c_int {
        // SAFETY: the box lasts until `free`, and the program gave its function and data together.
        unsafe {
            let handed = &*handed.cast::<Handed<Callback>>();
            as_job(handed.token, || (handed.function)(handed.data))
        }
    }
    unsafe extern "C" fn free(handed: Pointer) {
        // SAFETY: GLib calls this once, when it is done with the box.
        drop(unsafe { Box::from_raw(handed.cast::<Handed<Callback>>()) });
    }
    type Free = unsafe extern "C" fn(Pointer);
    static FULL: Linked<unsafe extern "C" fn(Pointer, c_int, Option<Callback>, Pointer, Option<Free>)> =
        Linked::new("g_main_context_invoke_full");
    const DEFAULT_PRIORITY: c_int = 0;
    let Some(invoke) = FULL.get() else { return };
    let handed = callback.filter(|_| is_in_pipeline()).and_then(|own| Handed::over(own, data));
    // SAFETY: the second arm is all that GLib's own function does.
    unsafe {
        match handed {
            Some(handed) => invoke(context, DEFAULT_PRIORITY, Some(run), handed.cast(), Some(free)),
            None => invoke(context, DEFAULT_PRIORITY, callback, data, None),
        }
    }
}

/// The public start of a `GThreadPool`.
#[repr(C)]
struct Pool {
    function: AtomicUsize,
    shared_data: Pointer,
}

type Job = unsafe extern "C" fn(Pointer, Pointer);

/// A pool's function is replaced by one of these, and its data is left alone: sorting and freeing
/// callbacks see that. Pools with more functions than this among them are not followed.
const RUNNERS: [Job; 12] = [
    run::<0>, run::<1>, run::<2>, run::<3>, run::<4>, run::<5>, run::<6>, run::<7>, run::<8>, run::<9>,
    run::<10>, run::<11>,
];
static REPLACED: [AtomicUsize; RUNNERS.len()] = [const { AtomicUsize::new(0) }; RUNNERS.len()];

fn job_token(data: Pointer, shared_data: Pointer) -> u64 {
    (data as u64 ^ (shared_data as u64).rotate_left(17)) | 1 << 63
}

unsafe extern "C" fn run<const SLOT: usize>(data: Pointer, shared_data: Pointer) {
    // SAFETY: the slot was filled with a pool's function before the pool was given this one.
    as_job(job_token(data, shared_data), || unsafe {
        core::mem::transmute::<usize, Job>(REPLACED[SLOT].load(Acquire))(data, shared_data)
    });
}

impl Pool {
    /// Returns whether its jobs now pass through a runner.
    fn follow(&self) -> bool {
        let function = self.function.load(Relaxed);
        let takes = |slot: &AtomicUsize| {
            slot.compare_exchange(0, function, AcqRel, Acquire).err().is_none_or(|held| held == function)
        };
        if RUNNERS.iter().any(|&runner| runner as usize == function) {
            return true;
        }
        let Some(slot) = REPLACED.iter().position(takes) else { return false };
        self.function.store(RUNNERS[slot] as usize, Release);
        true
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn g_thread_pool_push(pool: *mut Pool, data: Pointer, error: Pointer) -> c_int {
    static REAL: Linked<unsafe extern "C" fn(*mut Pool, Pointer, Pointer) -> c_int> =
        Linked::new("g_thread_pool_push");
    // SAFETY: the pool is null or alive.
    if let Some(pool) = unsafe { pool.as_ref() }.filter(|pool| is_in_pipeline() && pool.follow()) {
        note(Mark::HandOver, job_token(data, pool.shared_data));
    }
    // SAFETY: the arguments are the program's.
    REAL.get().map_or(0, |real| unsafe { real(pool, data, error) })
}
