//! The start and the end of threads, and waits for a thread or a child process to end.

use super::hooks::Call;
use super::local::Observed;
use super::timing::{Ended, timed_call};
use super::{link, sandbox};
use crate::arch;
use crate::sys::KeepErrno;
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use framelight_wire::waits::{Object, Outcome, Stamp, WaitKind};

/// The kernel leaves at least this much room for the first thread's stack.
const FIRST_STACK_BYTES: usize = 8 << 20;
/// More than libc keeps above a thread's handle, at the top of its stack.
const HANDLE_BYTES: usize = 8 << 10;

/// The key whose destructor tells of a thread's end.
static END_KEY: AtomicU64 = AtomicU64::new(u64::MAX);

/// What a new thread needs to know.
struct Birth {
    routine: unsafe extern "C" fn(usize) -> usize,
    argument: usize,
    stack_bytes: usize,
    creator: Stamp,
}

/// On the first thread.
pub fn prepare() {
    extern "C" fn end(_: *mut c_void) {
        if let Some(thread) = Observed::current() {
            thread.end();
        }
    }
    let mut key = 0;
    // SAFETY: the destructor lives as long as the probe, which is never unloaded.
    if unsafe { libc::pthread_key_create(&mut key, Some(end)) } == 0 {
        END_KEY.store(key.into(), Relaxed);
    }
    // SAFETY: it has no preconditions. Those bytes lie on the first stack, above all its frames.
    let top = unsafe { libc::getauxval(libc::AT_RANDOM) } as usize;
    if let Some(local) = arch::wait_state() {
        local.stack.set((top.saturating_sub(FIRST_STACK_BYTES), top));
    }
}

/// The program's routine is called last, so that the compiler leaves no frame of this on its stack.
unsafe extern "C" fn run(birth: usize) -> usize {
    // SAFETY: `create` passed a `Birth` of its own making, and only this thread uses it.
    let (routine, argument) = unsafe { begin(birth as *mut Birth) };
    // SAFETY: the program vouches for the routine.
    unsafe { routine(argument) }
}

/// # Safety
/// `block` came from `create`.
#[inline(never)]
unsafe fn begin(block: *mut Birth) -> (unsafe extern "C" fn(usize) -> usize, usize) {
    let _errno = KeepErrno::new();
    // SAFETY: the caller's promise.
    let birth = unsafe { block.read() };
    // SAFETY: the block came from `malloc`, and has been read.
    unsafe { libc::free(block.cast()) };
    let start_ticks = link::now();
    if let Some(thread) = Observed::current() {
        // SAFETY: it has no preconditions.
        let handle = unsafe { libc::pthread_self() } as usize;
        thread.local.stack.set(((handle + HANDLE_BYTES).saturating_sub(birth.stack_bytes), handle));
        if let Ok(key) = END_KEY.load(Relaxed).try_into() {
            // SAFETY: the key is live. Its value only has to be other than null.
            unsafe { libc::pthread_setspecific(key, core::ptr::dangling()) };
        }
        if link::follows_waits() {
            let end_ticks = start_ticks.max(birth.creator.ticks);
            let ended = Ended { thread, start_ticks: birth.creator.ticks, end_ticks, result: 0, errno: 0 };
            ended.send(WaitKind::Start, Outcome::Done, Object::None, Some(birth.creator));
        }
    }
    (birth.routine, birth.argument)
}

/// The size of the stack that a thread with these attributes, which may be null, will get.
fn stack_bytes(attributes: usize) -> usize {
    let mut defaults = MaybeUninit::uninit();
    let mut bytes = 0;
    // SAFETY: the program vouches for its attributes. Fresh ones hold no resource.
    unsafe {
        libc::pthread_attr_init(defaults.as_mut_ptr());
        let attributes = if attributes == 0 { defaults.as_ptr() } else { attributes as *const _ };
        libc::pthread_attr_getstacksize(attributes, &mut bytes);
    }
    bytes
}

/// `routine_position` is that of the routine among the arguments. Its own argument follows it.
fn create(mut call: Call, routine_position: usize, attributes: usize) -> usize {
    let Some(thread) = Observed::current() else { return call.forward() };
    let block = {
        let _errno = KeepErrno::new();
        // SAFETY: it has no preconditions.
        unsafe { libc::malloc(size_of::<Birth>()) }.cast::<Birth>()
    };
    if block.is_null() {
        return call.forward();
    }
    // SAFETY: the block has room for it, and the program vouches for the routine.
    unsafe {
        block.write(Birth {
            routine: core::mem::transmute::<usize, unsafe extern "C" fn(usize) -> usize>(
                call.arguments[routine_position],
            ),
            argument: call.arguments[routine_position + 1],
            stack_bytes: stack_bytes(attributes),
            creator: Stamp { waker: thread.key(), ticks: thread.now_with_usage() },
        });
    }
    call.arguments[routine_position] = run as *const () as usize;
    call.arguments[routine_position + 1] = block.expose_provenance();
    let result = call.forward();
    if result as i32 != 0 {
        let _errno = KeepErrno::new();
        // SAFETY: no thread was made, so the block is still this one's.
        unsafe { libc::free(block.cast()) };
    }
    result
}

/// Calls the `real` `pthread_create`. Its hook is GStreamer's, which has its own use for new threads.
///
/// # Safety
/// As for `pthread_create`.
pub unsafe fn create_thread(real: usize, [thread, attributes, routine, argument]: [usize; 4]) -> c_int {
    create(Call { real, arguments: [thread, attributes, routine, argument, 0, 0] }, 2, attributes) as c_int
}

pub fn thrd_create(call: Call) -> usize {
    create(call, 1, 0)
}

pub fn join(call: Call) -> usize {
    let handle = call.arguments[0] as libc::pthread_t;
    if handle == 0 || !link::follows_waits() {
        return call.forward();
    }
    // SAFETY: the program is only about to join it.
    let Some(tid) = (unsafe { sandbox::id_of(handle) }) else { return call.forward() };
    timed_call(call, |ended| {
        ended.send(WaitKind::Join, ended.outcome_by_result(), Object::Thread { tid }, None)
    })
}

/// `wait` and its like, which return the child's id.
pub fn wait_for_child(call: Call) -> usize {
    timed_call(call, |ended| {
        let child = u32::try_from(ended.result as i32).map_or(Object::None, |pid| Object::Child { pid });
        ended.send(WaitKind::Child, ended.outcome_by_errno(), child, None);
    })
}

/// `system`, `pclose` and `waitid`, which do not.
pub fn wait_for_unnamed_child(call: Call) -> usize {
    timed_call(call, |ended| ended.send(WaitKind::Child, ended.outcome_by_errno(), Object::None, None))
}
