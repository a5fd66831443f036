//! Looks from outside at a thread that is blocked where the probe has no hook: in `open`, in an `ioctl`, in
//! a page fault, or in a system call made without libc.
//!
//! The recorder looks only while a frame is overdue, so such a wait is known from its first sighting to its
//! last, and was somewhat longer. Who ended it is never known.

use super::objects::plain_name;
use crate::procfs;
use crate::unwind::{Snapshot, StartRegisters};
use framelight_capture::{ThreadId, Wait, WaitKind};
use framelight_wire::record::STACK_BYTES;

const LONGEST_PATH: usize = 1024;

/// Where a system call has the file that it waits for.
#[derive(Clone, Copy)]
enum Subject {
    None,
    Descriptor,
    /// The argument at this position is a path.
    Path(usize),
}

const SYSTEM_CALLS: [(libc::c_long, &str, Subject); 24] = [
    (-1, "page fault", Subject::None),
    (libc::SYS_read, "read", Subject::Descriptor),
    (libc::SYS_pread64, "read", Subject::Descriptor),
    (libc::SYS_write, "write", Subject::Descriptor),
    (libc::SYS_pwrite64, "write", Subject::Descriptor),
    (libc::SYS_close, "close", Subject::Descriptor),
    (libc::SYS_ioctl, "ioctl", Subject::Descriptor),
    (libc::SYS_fcntl, "fcntl", Subject::Descriptor),
    (libc::SYS_flock, "flock", Subject::Descriptor),
    (libc::SYS_getdents64, "readdir", Subject::Descriptor),
    (libc::SYS_connect, "connect", Subject::None),
    (libc::SYS_accept, "accept", Subject::None),
    (libc::SYS_accept4, "accept", Subject::None),
    (libc::SYS_openat, "open", Subject::Path(1)),
    (libc::SYS_newfstatat, "stat", Subject::Path(1)),
    (libc::SYS_statx, "stat", Subject::Path(1)),
    (libc::SYS_futex, "futex", Subject::None),
    (libc::SYS_clock_nanosleep, "sleep", Subject::None),
    (libc::SYS_nanosleep, "sleep", Subject::None),
    (libc::SYS_rt_sigtimedwait, "sigwait", Subject::None),
    (libc::SYS_rt_sigsuspend, "sigsuspend", Subject::None),
    (libc::SYS_io_uring_enter, "io_uring_enter", Subject::None),
    (libc::SYS_mmap, "mmap", Subject::None),
    (libc::SYS_munmap, "munmap", Subject::None),
];

/// A thread that has been seen blocked.
pub struct Blocked {
    /// The line of `/proc/PID/task/TID/syscall`: the call's number, its arguments unless the number is -1,
    /// and the stack and instruction pointers.
    line: String,
    cpu_ns: u64,
    first_seen_ns: u64,
    last_seen_ns: u64,
    /// What the thread waits for, and its stack. They are read once it has been seen twice.
    details: Option<(String, Snapshot)>,
}

/// A thread's system call and CPU time, unless it is running.
fn look(ThreadId { pid, tid }: ThreadId) -> Option<(String, u64)> {
    let line = std::fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?;
    if line.starts_with("running") {
        return None;
    }
    Some((line, procfs::thread_cpu_ns(pid, tid)?))
}

impl Blocked {
    pub fn find(thread: ThreadId, now_ns: u64) -> Option<Self> {
        let (line, cpu_ns) = look(thread)?;
        Some(Self { line, cpu_ns, first_seen_ns: now_ns, last_seen_ns: now_ns, details: None })
    }

    /// Looks again, and returns whether the thread has not run since it was found.
    pub fn is_still_blocked(&mut self, thread: ThreadId, now_ns: u64) -> bool {
        if look(thread).is_none_or(|(line, cpu_ns)| line != self.line || cpu_ns != self.cpu_ns) {
            return false;
        }
        self.last_seen_ns = now_ns;
        if self.details.is_none() {
            self.details = self.describe(thread);
        }
        true
    }

    fn describe(&self, thread: ThreadId) -> Option<(String, Snapshot)> {
        let mut fields = self.line.split_whitespace();
        let number: libc::c_long = fields.next()?.parse().ok()?;
        let words: Vec<_> = fields
            .map(|field| u64::from_str_radix(field.trim_start_matches("0x"), 16).ok())
            .collect::<Option<_>>()?;
        let &[ref arguments @ .., stack_pointer, instruction_pointer] = &words[..] else { return None };

        let (mut text, subject) = match SYSTEM_CALLS.iter().find(|&&(known, _, _)| known == number) {
            Some(&(_, name, subject)) => (name.to_owned(), subject),
            None => (format!("system call {number}"), Subject::None),
        };
        let file = match subject {
            Subject::None => None,
            Subject::Descriptor => {
                let path =
                    std::fs::read_link(format!("/proc/{}/fd/{}", thread.pid, *arguments.first()? as i32));
                path.ok().map(|path| plain_name(&path.to_string_lossy()).to_owned())
            }
            Subject::Path(position) => {
                let bytes = procfs::read_memory(thread.pid, *arguments.get(position)?, LONGEST_PATH);
                bytes.split(|&byte| byte == 0).next().map(|path| String::from_utf8_lossy(path).into())
            }
        };
        if let Some(file) = file.filter(|file| !file.is_empty()) {
            text = format!("{text} of {file}");
        }
        let stack = procfs::read_memory(thread.pid, stack_pointer, STACK_BYTES);
        // The kernel does not tell the frame pointer.
        let registers = StartRegisters { instruction_pointer, stack_pointer, frame_pointer: 0 };
        let time_ns = self.first_seen_ns;
        Some((text, Snapshot { thread, time_ns, weight_ns: 0, registers, stack, windows_stack: None }))
    }

    /// Returns `None` if the thread was seen only once.
    pub fn into_wait(self) -> Option<(Wait, Snapshot)> {
        let (text, snapshot) = self.details?;
        let wait = Wait {
            start_ns: self.first_seen_ns,
            end_ns: self.last_seen_ns,
            kind: WaitKind::Kernel,
            object: Some(text),
            timed_out: false,
            in_call: false,
            role: framelight_capture::WaitRole::Task,
            waker: None,
        };
        Some((wait, snapshot))
    }
}
