//! The functions of libc that are wrapped, and how each finds the real one.
//!
//! They all take at most six integers or pointers and return one, so one signature serves them all. The
//! real function is the next of its name, which may be a sanitizer's or another preloaded library's.

use super::{descriptors, locks, sampler, sandbox, streams, threads, timing};
use crate::core::loader;
use core::ffi::{CStr, c_int, c_long};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;

/// A call of a wrapped function.
#[derive(Clone, Copy)]
pub struct Call {
    pub real: usize,
    /// Those past the function's own are whatever the registers held.
    pub arguments: [usize; 6],
}

impl Call {
    #[inline(always)]
    pub fn of_three(real: usize, [a, b, c]: [usize; 3]) -> Self {
        Self { real, arguments: [a, b, c, 0, 0, 0] }
    }

    #[inline(always)]
    pub fn forward(self) -> usize {
        type Real = unsafe extern "C" fn(usize, usize, usize, usize, usize, usize) -> usize;
        let [a, b, c, d, e, f] = self.arguments;
        // SAFETY: `real` is the function that the program called with these arguments.
        unsafe { core::mem::transmute::<usize, Real>(self.real)(a, b, c, d, e, f) }
    }
}

/// Stands in for a function that this libc is too old to have.
extern "C" fn missing() -> isize {
    // SAFETY: libc returns the calling thread's own `errno`.
    unsafe { *libc::__errno_location() = libc::ENOSYS };
    -1
}

fn find(name: &CStr) -> usize {
    loader::find_next_in_libc(name).unwrap_or(missing as *const () as usize)
}

macro_rules! hooks {
    ($($hook:path: $($name:ident)+;)*) => {
        $($(
            mod $name {
                use super::*;

                /// Another library's constructor may call before the probe's has run, so this begins as
                /// a function that looks the real one up.
                static REAL: core::sync::atomic::AtomicPtr<()> = core::sync::atomic::AtomicPtr::new(first_call as *mut ());

                pub fn find_real() -> usize {
                    const NAME: &CStr = match CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes()) {
                        Ok(name) => name,
                        Err(_) => unreachable!(),
                    };
                    let real = find(NAME);
                    REAL.store(real as *mut (), Relaxed);
                    real
                }

                extern "C" fn first_call(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                    Call { real: find_real(), arguments: [a, b, c, d, e, f] }.forward()
                }

                #[cfg_attr(not(test), unsafe(no_mangle))]
                unsafe extern "C" fn $name(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                    $hook(Call { real: REAL.load(Relaxed) as usize, arguments: [a, b, c, d, e, f] })
                }
            }
        )+)*

        /// Looking up is not safe in a signal handler, so it is all done beforehand.
        pub fn find_real_functions() {
            $($($name::find_real();)+)*
            REAL_SYSCALL.store(find(c"syscall"), Relaxed);
        }
    };
}

hooks! {
    locks::lock_mutex: pthread_mutex_lock pthread_mutex_timedlock pthread_mutex_clocklock mtx_lock mtx_timedlock;
    locks::unlock_mutex: pthread_mutex_unlock mtx_unlock;
    locks::wait_on_condition: pthread_cond_wait pthread_cond_timedwait pthread_cond_clockwait cnd_wait cnd_timedwait;
    locks::signal_condition: pthread_cond_signal cnd_signal;
    locks::broadcast_condition: pthread_cond_broadcast cnd_broadcast;
    locks::lock_to_read: pthread_rwlock_rdlock;
    locks::lock_to_write: pthread_rwlock_wrlock;
    locks::unlock_rwlock: pthread_rwlock_unlock;
    locks::wait_on_semaphore: sem_wait sem_timedwait sem_clockwait;
    locks::post_semaphore: sem_post;
    locks::wait_at_barrier: pthread_barrier_wait;

    threads::thrd_create: thrd_create;
    threads::join: pthread_join pthread_timedjoin_np pthread_clockjoin_np thrd_join;
    threads::wait_for_child: wait waitpid wait3 wait4;
    threads::wait_for_unnamed_child: waitid system pclose;
    timing::sleep: sleep usleep nanosleep clock_nanosleep thrd_sleep;

    descriptors::poll: poll ppoll __poll_chk __ppoll_chk;
    descriptors::select: select pselect;
    descriptors::epoll: epoll_wait epoll_pwait epoll_pwait2;
    descriptors::read: read readv pread pread64 preadv preadv64 __read_chk __pread_chk __pread64_chk
        recv recvfrom recvmsg recvmmsg __recv_chk __recvfrom_chk eventfd_read;
    descriptors::write: write writev pwrite pwrite64 pwritev pwritev64 send sendto sendmsg sendmmsg eventfd_write;
    descriptors::synchronise: fsync fdatasync;
    streams::read_items::<3>: fread fread_unlocked;
    streams::read_items::<4>: __fread_chk __fread_unlocked_chk;
    streams::read_line::<2>: fgets fgets_unlocked getline;
    streams::read_line::<3>: __fgets_chk getdelim __getdelim;
    streams::read_byte: getc fgetc __uflow;
    streams::write_items: fwrite fwrite_unlocked;
    streams::flush: fflush fflush_unlocked;

    sandbox::prctl: prctl;
    sampler::sigaction: sigaction;
    sampler::signal: signal;
}

/// Or 0, until it has been looked up.
static REAL_SYSCALL: AtomicUsize = AtomicUsize::new(0);

crate::arch::define_syscall!(real: REAL_SYSCALL, futex: wrapped_futex, others: wrapped_syscall);

/// Calls the next `syscall`, which has been looked up.
///
/// # Safety
/// As for `syscall`.
#[inline(always)]
unsafe fn real_syscall(number: c_long, [a, b, c, d, e, f]: [usize; 6]) -> usize {
    type Real = unsafe extern "C" fn(c_long, usize, usize, usize, usize, usize, usize) -> usize;
    // SAFETY: the caller's promises.
    unsafe { core::mem::transmute::<usize, Real>(REAL_SYSCALL.load(Relaxed))(number, a, b, c, d, e, f) }
}

/// Where the entry of `syscall` jumps for `futex`, once the real function is known. See [`crate::arch`].
///
/// # Safety
/// As for `syscall`.
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
unsafe extern "C" fn wrapped_futex(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> usize {
    // SAFETY: the program vouches for the arguments.
    let forward = || unsafe { real_syscall(number, [a, b, c, d, e, f]) };
    let operation = b as c_int;
    if locks::is_futex_wait(operation) {
        return locks::wait_on_futex(a, operation, forward);
    }
    locks::before_futex_wake(a, operation, c as u32);
    forward()
}

/// The same for the other few numbers that matter, and for any while the real function is not known.
///
/// # Safety
/// As for `syscall`.
#[cfg_attr(not(target_arch = "x86_64"), expect(dead_code))]
unsafe extern "C" fn wrapped_syscall(
    number: c_long,
    a: usize,
    b: usize,
    c: usize,
    d: usize,
    e: usize,
    f: usize,
) -> usize {
    if REAL_SYSCALL.load(Relaxed) == 0 {
        REAL_SYSCALL.store(find(c"syscall"), Relaxed);
    }
    // SAFETY: the program vouches for the arguments.
    let forward = || unsafe { real_syscall(number, [a, b, c, d, e, f]) };
    // C passes the number as an `int` as often as not, and the kernel reads no more of it.
    match c_long::from(number as c_int) {
        libc::SYS_futex_waitv => locks::futex_waitv(a, forward),
        number @ (libc::SYS_prctl | libc::SYS_seccomp) => {
            sandbox::before_and_after(number, [a, b, c], forward)
        }
        _ => forward(),
    }
}
