//! The start and the end of threads, and waits for a thread or a child process to end.

use super::hooks::Call;
use super::local::{Local, Observed};
use super::timing::{Ended, timed_call};
use super::{link, sandbox};
use crate::core::guard;
use crate::core::sys::KeepErrno;
use core::ffi::{c_int, c_void};
use core::mem::MaybeUninit;
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use framelight_wire::clock::Ticks;
use framelight_wire::waits::{Object, Outcome, Stamp, ThreadKey, WaitKind, WaitRole};

/// The kernel leaves at least this much room for the first thread's stack.
const FIRST_STACK_BYTES: usize = 8 << 20;
/// More than libc keeps above a thread's handle, at the top of its stack.
const HANDLE_BYTES: usize = 8 << 10;

/// Past this many threads that have been made and have not yet run, a new one is known only from its first wait.
const MOST_STARTING: usize = 1024;

/// The key whose destructor tells of a thread's end.
static END_KEY: AtomicU64 = AtomicU64::new(u64::MAX);

/// What a new thread needs to know. A block from `malloc` would give a heap to each thread that freed one,
/// which takes system calls that the program may never have made.
struct ThreadStart {
    is_taken: AtomicBool,
    routine: AtomicUsize,
    argument: AtomicUsize,
    stack_bytes: AtomicUsize,
    creator: AtomicU64,
    ticks: AtomicU64,
}

static STARTS: [ThreadStart; MOST_STARTING] = [const {
    ThreadStart {
        is_taken: AtomicBool::new(false),
        routine: AtomicUsize::new(0),
        argument: AtomicUsize::new(0),
        stack_bytes: AtomicUsize::new(0),
        creator: AtomicU64::new(0),
        ticks: AtomicU64::new(0),
    }
}; MOST_STARTING];

/// On the first thread.
pub fn prepare() {
    extern "C" fn end(_: *mut c_void) {
        if let Some(thread) = Observed::current() {
            guard::catch(|| thread.end());
        }
    }
    let mut key = 0;
    // SAFETY: the destructor lives as long as the probe, which is never unloaded.
    if unsafe { libc::pthread_key_create(&mut key, Some(end)) } == 0 {
        END_KEY.store(key.into(), Relaxed);
    }
    // SAFETY: it has no preconditions. Those bytes lie on the first stack, above all its frames.
    let top = unsafe { libc::getauxval(libc::AT_RANDOM) } as usize;
    if let Some(local) = Local::of_this_thread() {
        local.stack.set((top.saturating_sub(FIRST_STACK_BYTES), top));
    }
}

/// The program's routine is called last, so that the compiler leaves no frame of this on its stack.
unsafe extern "C" fn run(start: &ThreadStart) -> usize {
    let (routine, argument) = begin(start);
    // SAFETY: the program vouches for the routine.
    unsafe { core::mem::transmute::<usize, unsafe extern "C" fn(usize) -> usize>(routine)(argument) }
}

/// Returns the program's routine and its argument.
#[inline(never)]
fn begin(start: &ThreadStart) -> (usize, usize) {
    let _errno = KeepErrno::new();
    let start_ticks = link::now();
    if let Some(thread) = Observed::current() {
        // SAFETY: it has no preconditions.
        let handle = unsafe { libc::pthread_self() } as usize;
        thread
            .local
            .stack
            .set(((handle + HANDLE_BYTES).saturating_sub(start.stack_bytes.load(Relaxed)), handle));
        if let Ok(key) = END_KEY.load(Relaxed).try_into() {
            // SAFETY: the key is live. Its value only has to be other than null.
            unsafe { libc::pthread_setspecific(key, core::ptr::dangling()) };
        }
        if link::follows_waits() {
            let creator = Stamp {
                waker: ThreadKey::from_word(start.creator.load(Relaxed)),
                ticks: Ticks(start.ticks.load(Relaxed)),
            };
            let end_ticks = start_ticks.max(creator.ticks);
            let ended = Ended {
                thread,
                start_ticks: creator.ticks,
                end_ticks,
                result: 0,
                errno: 0,
                role: WaitRole::Task,
            };
            guard::catch(|| ended.send(WaitKind::Start, Outcome::Done, Object::None, Some(creator)));
        }
    }
    let routine_and_argument = (start.routine.load(Relaxed), start.argument.load(Relaxed));
    start.is_taken.store(false, Release);
    routine_and_argument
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
    let Some(start) = STARTS.iter().find(|start| !start.is_taken.swap(true, Acquire)) else {
        return call.forward();
    };
    start.routine.store(call.arguments[routine_position], Relaxed);
    start.argument.store(call.arguments[routine_position + 1], Relaxed);
    start.stack_bytes.store(stack_bytes(attributes), Relaxed);
    start.creator.store(thread.key().to_word(), Relaxed);
    start.ticks.store(thread.now_with_usage().0, Relaxed);
    call.arguments[routine_position] = run as *const () as usize;
    call.arguments[routine_position + 1] = core::ptr::from_ref(start).expose_provenance();
    let result = call.forward();
    if result as i32 != 0 {
        start.is_taken.store(false, Release);
    }
    result
}

/// Calls the `real` `pthread_create`, and follows the new thread from its start.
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
