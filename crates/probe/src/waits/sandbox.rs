//! The system calls that following waits makes for itself, each only while the program's sandbox allows it.
//!
//! The probe sees every seccomp filter that the program installs through libc, and tries its own calls on
//! it first. A call that would be refused is never made again, in this process or its descendants, and
//! the recording goes on without what that call would have told.

use super::hooks::Call;
use super::{link, sampler};
use crate::core::connection::Descriptor;
use crate::core::guard;
use crate::core::memory::Memory;
use crate::core::sys::KeepErrno;
use core::ffi::{CStr, c_long};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use framelight_wire::waits::Board;
use framelight_wire::waits::seccomp::{self, SystemCall};
use strum::VariantArray;

/// The kernel's limit on the length of a filter.
const LONGEST_FILTER: usize = 4096;

#[derive(Clone, Copy, VariantArray)]
pub enum OwnCall {
    ProcessId,
    ThreadId,
    ThreadName,
    CpuClock,
    Usage,
    FileStatus,
    FilePath,
    ReadMemory,
    CheckMemory,
    AdviseMemory,
    CreateTimer,
    SetTimer,
    DeleteTimer,
    ReturnFromSignal,
    Poll,
}

impl OwnCall {
    fn system_call(self) -> SystemCall {
        let (number, first_argument) = match self {
            Self::ProcessId => (libc::SYS_getpid, None),
            Self::ThreadId => (libc::SYS_gettid, None),
            Self::ThreadName => (libc::SYS_prctl, Some(libc::PR_GET_NAME)),
            Self::CpuClock => (libc::SYS_clock_gettime, Some(libc::CLOCK_THREAD_CPUTIME_ID)),
            Self::Usage => (libc::SYS_getrusage, Some(libc::RUSAGE_THREAD)),
            Self::FileStatus => (libc::SYS_fstat, None),
            Self::FilePath => (libc::SYS_readlinkat, Some(libc::AT_FDCWD)),
            Self::ReadMemory => (libc::SYS_process_vm_readv, None),
            Self::CheckMemory => (libc::SYS_rt_sigprocmask, None),
            Self::AdviseMemory => (libc::SYS_madvise, None),
            Self::CreateTimer => (libc::SYS_timer_create, Some(libc::CLOCK_THREAD_CPUTIME_ID)),
            Self::SetTimer => (libc::SYS_timer_settime, None),
            Self::DeleteTimer => (libc::SYS_timer_delete, None),
            Self::ReturnFromSignal => (libc::SYS_rt_sigreturn, None),
            Self::Poll => (libc::SYS_ppoll, None),
        };
        SystemCall { number, first_argument: first_argument.map(|argument| i64::from(argument) as u64) }
    }

    pub fn is_allowed(self) -> bool {
        FORBIDDEN.load(Relaxed) & 1 << self as u32 == 0
    }

    /// `None` if it is forbidden or fails. `rest` follows the fixed first argument, where there is one.
    ///
    /// # Safety
    /// The arguments are valid for the call.
    pub unsafe fn call<const N: usize>(self, rest: [usize; N]) -> Option<usize> {
        if !self.is_allowed() {
            return None;
        }
        let _errno = KeepErrno::new();
        let SystemCall { number, first_argument } = self.system_call();
        let mut arguments = first_argument.map(|argument| argument as usize).into_iter().chain(rest);
        let [a, b, c, d, e, f] = core::array::from_fn(|_| arguments.next().unwrap_or(0));
        // SAFETY: the caller's promise. Unlike libc's wrappers, this is no cancellation point, and no
        // sanitizer takes it for the program's.
        unsafe { libc::syscall(number, a, b, c, d, e, f) }.try_into().ok()
    }
}

/// A bit for each of `OwnCall`.
static FORBIDDEN: AtomicU32 = AtomicU32::new(0);

fn address_of<T>(value: &mut T) -> usize {
    core::ptr::from_mut(value).expose_provenance()
}

pub fn process_id() -> Option<u32> {
    // SAFETY: it takes no argument.
    unsafe { OwnCall::ProcessId.call([]) }.map(|pid| pid as u32)
}

pub fn thread_id() -> u32 {
    // SAFETY: the first takes no argument, and the calling thread is alive.
    unsafe { OwnCall::ThreadId.call([]).map(|tid| tid as u32).or_else(|| id_of(libc::pthread_self())) }
        .unwrap_or(0)
}

/// With no system call: libc keeps each thread's id, and builds the id of its CPU clock from it.
///
/// # Safety
/// `thread` has not been joined.
pub unsafe fn id_of(thread: libc::pthread_t) -> Option<u32> {
    let mut clock = 0;
    // SAFETY: the caller's promise, and the result has a place to go.
    (unsafe { libc::pthread_getcpuclockid(thread, &mut clock) } == 0).then_some(!(clock >> 3) as u32)
}

/// Zeros if it cannot be asked.
pub fn thread_name() -> [u8; 16] {
    let mut name = [0; 16];
    // SAFETY: the kernel writes at most 16 bytes.
    unsafe { OwnCall::ThreadName.call([address_of(&mut name)]) };
    name
}

pub fn thread_cpu_ns() -> Option<u64> {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is a valid place for the result.
    unsafe { OwnCall::CpuClock.call([address_of(&mut time)]) }?;
    Some(time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
}

/// The thread's voluntary and involuntary ones.
pub fn context_switches() -> Option<[u64; 2]> {
    let mut usage = core::mem::MaybeUninit::<libc::rusage>::uninit();
    // SAFETY: the kernel fills all of it when the call succeeds.
    let usage = unsafe {
        OwnCall::Usage.call([address_of(&mut usage)])?;
        usage.assume_init_ref()
    };
    Some([usage.ru_nvcsw as u64, usage.ru_nivcsw as u64])
}

/// The file's mode and its inode.
pub fn file_status(fd: i32) -> Option<(libc::mode_t, u64)> {
    let mut status = core::mem::MaybeUninit::<libc::stat>::uninit();
    // SAFETY: the kernel fills all of it when the call succeeds.
    let status = unsafe {
        OwnCall::FileStatus.call([fd as usize, address_of(&mut status)])?;
        status.assume_init_ref()
    };
    Some((status.st_mode, status.st_ino))
}

/// Whether there is something to read just now.
pub fn is_readable(fd: i32) -> bool {
    let mut watched = libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    let mut no_time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: both are valid, and the signal mask is null.
    unsafe { OwnCall::Poll.call([address_of(&mut watched), 1, address_of(&mut no_time)]) };
    watched.revents & libc::POLLIN != 0
}

/// Returns how many bytes of `target` it filled.
pub fn read_link(path: &CStr, target: &mut [u8]) -> Option<usize> {
    // SAFETY: the path is a C string, and there is room for as many bytes as it is told.
    unsafe {
        OwnCall::FilePath.call([
            path.as_ptr().expose_provenance(),
            target.as_mut_ptr().expose_provenance(),
            target.len(),
        ])
    }
}

/// Copies as much from `address` as is mapped, and returns how much that was. It cannot fault.
pub fn read_memory(address: usize, to: &mut [u8]) -> Option<usize> {
    let mut local = libc::iovec { iov_base: to.as_mut_ptr().cast(), iov_len: to.len() };
    let mut remote = libc::iovec { iov_base: address as *mut _, iov_len: to.len() };
    let pid = process_id()? as usize;
    // SAFETY: the kernel writes only to `to`, and checks the other side itself.
    unsafe { OwnCall::ReadMemory.call([pid, address_of(&mut local), 1, address_of(&mut remote), 1, 0]) }
}

/// The steps of the filter at this address, if they can be read.
fn read_filter<'a>(program: usize) -> Option<&'a [libc::sock_filter]> {
    let is_readable =
        |address: usize, bytes| Memory::CHECKED.readable_part(address as u64, bytes).len() == bytes;
    if !OwnCall::CheckMemory.is_allowed() || !is_readable(program, size_of::<libc::sock_fprog>()) {
        return None;
    }
    // SAFETY: it was found readable.
    let libc::sock_fprog { len, filter } = unsafe { (program as *const libc::sock_fprog).read_unaligned() };
    let steps = usize::from(len);
    let is_sound = (1..=LONGEST_FILTER).contains(&steps) && filter.is_aligned();
    if !is_sound || !is_readable(filter.addr(), steps * size_of::<libc::sock_filter>()) {
        return None;
    }
    // SAFETY: it was found readable, and the program keeps it alive for its call.
    Some(unsafe { core::slice::from_raw_parts(filter, steps) })
}

/// The calls that the filter at this address would refuse, as bits. All, if it cannot be read.
fn refused_by(program: usize) -> u32 {
    let Some(filter) = read_filter(program) else { return u32::MAX };
    let mut refused = 0;
    for &own in OwnCall::VARIANTS {
        if !seccomp::allows(filter, own.system_call()) {
            refused |= 1 << own as u32;
        }
    }
    refused
}

/// The hook of `prctl` and of `seccomp`, whose `number` and first three `arguments` are given.
pub fn before_and_after(number: c_long, arguments: [usize; 3], forward: impl FnOnce() -> usize) -> usize {
    let [first, second, program] = arguments;
    let mode = match number {
        libc::SYS_prctl if first as i32 == libc::PR_SET_SECCOMP => second as u32,
        libc::SYS_seccomp if first as u32 == libc::SECCOMP_SET_MODE_STRICT && second == 0 => {
            libc::SECCOMP_MODE_STRICT
        }
        libc::SYS_seccomp if first as u32 == libc::SECCOMP_SET_MODE_FILTER => libc::SECCOMP_MODE_FILTER,
        _ => return forward(),
    };
    // Libraries pass no filter to find out whether the kernel has seccomp.
    let is_strict = mode == libc::SECCOMP_MODE_STRICT;
    if !is_strict && program == 0 {
        return forward();
    }
    let refused = if is_strict { u32::MAX } else { guard::catch(|| refused_by(program)).unwrap_or(u32::MAX) };
    if refused & (1 << OwnCall::ReturnFromSignal as u32 | 1 << OwnCall::DeleteTimer as u32) != 0 {
        sampler::stop_all();
    }
    // A filter may apply to every thread at once, so they all have to know beforehand.
    let earlier = FORBIDDEN.fetch_or(refused, SeqCst);
    // The strict mode forbids even reading the cycle counter.
    let board = if is_strict { link::replace_board(None) } else { link::board() };
    let result = forward();
    if (result as i32) < 0 {
        FORBIDDEN.store(earlier, SeqCst);
        link::replace_board(board);
    } else if let Some(board) = board.filter(|_| !is_strict) {
        board.forbidden_calls.fetch_or(refused, SeqCst);
    }
    result
}

/// A filter outlives `exec`, and cannot be read back. So a program that starts under more filters than the
/// recorder has does without all that any filter in the recording has forbidden.
pub fn inherit_filters(board: &Board) {
    let forbidden = board.forbidden_calls.load(SeqCst);
    if forbidden == 0 {
        return;
    }
    let mut status = [0u8; 4096];
    // SAFETY: the path is a C string, and there is room for as many bytes as it is told.
    unsafe {
        if let Some(file) =
            Descriptor::new(libc::open(c"/proc/self/status".as_ptr(), libc::O_RDONLY | libc::O_CLOEXEC))
        {
            libc::syscall(libc::SYS_read, file.0, status.as_mut_ptr(), status.len());
        }
    }
    if seccomp::count_filters(&status) != Some(board.settings.seccomp_filters.load(Relaxed)) {
        FORBIDDEN.store(forbidden, SeqCst);
    }
}

pub fn prctl(call: Call) -> usize {
    let [first, second, third, ..] = call.arguments;
    before_and_after(libc::SYS_prctl, [first, second, third], || call.forward())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_filter_forbids_only_the_calls_that_it_refuses() {
        let step = |code: u32, k, jt, jf| libc::sock_filter { code: code as u16, jt, jf, k };
        let mut steps = [
            step(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
            step(libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K, libc::SYS_getrusage as u32, 0, 1),
            step(libc::BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0, 0),
            step(libc::BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0),
        ];
        let mut program = libc::sock_fprog { len: 4, filter: steps.as_mut_ptr() };
        assert_eq!(refused_by(address_of(&mut program)), 1 << OwnCall::Usage as u32);
        assert_eq!(refused_by(8), u32::MAX);
    }
}
