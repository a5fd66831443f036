//! Waits and wakes on descriptors: reads, writes, `poll`, `select` and `epoll`.
//!
//! A descriptor's number means nothing in another process, and may be closed before the recorder can look.
//! So the probe asks for its inode, and remembers the answer for a moment to keep busy descriptors cheap.

use super::hooks::Call;
use super::local::Observed;
use super::roles::{self, Watched};
use super::sandbox;
use super::timing::{Ended, timed, timed_call};
use crate::core::guard;
use framelight_wire::clock::Ticks;
use framelight_wire::waits::{Event, FileKind, Object, Outcome, WaitKind};

/// How long the inode of a descriptor is taken to stay the same.
const IDENTITY_US: u64 = 1000;
/// Only a thread's first write wakes the reader, so those that follow this closely are not told.
const WAKE_INTERVAL_US: u64 = 50;

/// All zeros is one that has expired.
#[derive(Clone, Copy)]
pub struct KnownDescriptor {
    fd: i32,
    pub kind: FileKind,
    pub inode: u64,
    expiry_ticks: Ticks,
    /// When a write to it is next worth reporting, and when a read from it is.
    next_write_ticks: Ticks,
    next_read_ticks: Ticks,
}

impl KnownDescriptor {
    fn ask(thread: Observed, fd: i32, ticks: Ticks) -> Self {
        let status = sandbox::file_status(fd);
        let kind = match status.map(|(mode, _)| mode & libc::S_IFMT) {
            None => FileKind::Unknown,
            Some(libc::S_IFIFO) => FileKind::Pipe,
            Some(libc::S_IFSOCK) => FileKind::Socket,
            Some(0) => FileKind::Anonymous,
            Some(_) => FileKind::Other,
        };
        let inode = status.map_or(0, |(_, inode)| inode);
        Self {
            fd,
            kind,
            inode,
            expiry_ticks: ticks + thread.ticks_in(IDENTITY_US),
            next_write_ticks: Ticks(0),
            next_read_ticks: Ticks(0),
        }
    }

    pub fn of(thread: Observed, fd: i32, ticks: Ticks) -> Self {
        let known = thread.local.descriptors[fd as usize % thread.local.descriptors.len()].get();
        if known.fd == fd && ticks < known.expiry_ticks {
            return known;
        }
        let known = Self::ask(thread, fd, ticks);
        known.remember(thread);
        known
    }

    fn remember(self, thread: Observed) {
        thread.local.descriptors[self.fd as usize % thread.local.descriptors.len()].set(self);
    }

    fn object(self) -> Object {
        Object::Descriptor { fd: self.fd, kind: self.kind, inode: self.inode }
    }
}

/// Says that the thread is about to write to the descriptor or, with `drains`, to read from it.
fn report_wake(thread: Observed, fd: i32, drains: bool, ticks: Ticks) {
    guard::catch(|| {
        let mut known = KnownDescriptor::of(thread, fd, ticks);
        let next_ticks = if drains { &mut known.next_read_ticks } else { &mut known.next_write_ticks };
        if known.kind != FileKind::Other && ticks >= *next_ticks {
            *next_ticks = ticks + thread.ticks_in(WAKE_INTERVAL_US);
            known.remember(thread);
            thread.send(ticks, Event::Wake { object: known.object(), drains });
        }
    });
}

fn send_wait(ended: Ended, kind: WaitKind, outcome: Outcome, fd: i32) {
    let known = KnownDescriptor::of(ended.thread, fd, ended.end_ticks);
    ended.send(kind, outcome, known.object(), None);
}

/// Reads from `fd`, by a function that fails as `outcome` says.
#[inline(always)]
pub fn read_from(call: Call, fd: i32, outcome: fn(&Ended) -> Outcome) -> usize {
    let Some(thread) = Observed::following() else { return call.forward() };
    // A writer seldom blocks, so reads are told only while something is known to be stuck.
    if thread.is_overdue() {
        report_wake(thread, fd, true, thread.now_with_usage());
    }
    timed(thread, || call.forward(), |ended| send_wait(ended, WaitKind::Read, outcome(&ended), fd))
}

#[inline(always)]
pub fn write_to(call: Call, fd: i32, outcome: fn(&Ended) -> Outcome) -> usize {
    let Some(thread) = Observed::following() else { return call.forward() };
    report_wake(thread, fd, false, thread.now_with_usage());
    timed(thread, || call.forward(), |ended| send_wait(ended, WaitKind::Write, outcome(&ended), fd))
}

pub fn read(call: Call) -> usize {
    read_from(call, call.arguments[0] as i32, Ended::outcome_by_errno)
}

pub fn write(call: Call) -> usize {
    write_to(call, call.arguments[0] as i32, Ended::outcome_by_errno)
}

/// `fsync` and its like wait for a write, but wake nobody.
pub fn synchronise(call: Call) -> usize {
    timed_call(call, |ended| {
        send_wait(ended, WaitKind::Write, ended.outcome_by_errno(), call.arguments[0] as i32)
    })
}

/// `ready` gives the first descriptor that is ready, and whether only for writing.
fn send_poll(ended: Ended, watches_nothing: bool, ready: impl FnOnce() -> Option<(i32, bool)>) {
    let kind = if watches_nothing { WaitKind::Sleep } else { WaitKind::Poll };
    match ended.result as i32 {
        ..0 => ended.send(kind, Outcome::Failed, Object::None, None),
        0 => ended.send(kind, Outcome::TimedOut, Object::None, None),
        _ => match ready() {
            Some((fd, true)) => send_wait(ended, WaitKind::Write, Outcome::Done, fd),
            Some((fd, false)) => send_wait(ended, kind, Outcome::Done, fd),
            None => ended.send(kind, Outcome::Done, Object::None, None),
        },
    }
}

pub fn poll(call: Call) -> usize {
    let [watched, count, ..] = call.arguments;
    timed_call(call, |mut ended| {
        let was_accepted = ended.result as i32 >= 0 || ended.errno == libc::EINTR;
        let entries: &[libc::pollfd] = if was_accepted && count as u32 != 0 {
            // SAFETY: the kernel has just read and written that many.
            unsafe { core::slice::from_raw_parts(watched as *const libc::pollfd, count as u32 as usize) }
        } else {
            &[]
        };
        let watched = entries.iter().map(|entry| Watched {
            fd: entry.fd,
            is_for_writing: entry.events & libc::POLLOUT != 0,
            is_ready: entry.revents != 0,
        });
        ended.role = roles::of_poll(&ended, watched);
        send_poll(ended, count == 0, || {
            let first = entries.iter().find(|entry| entry.revents != 0)?;
            Some((first.fd, first.revents == libc::POLLOUT))
        });
    })
}

pub fn select(call: Call) -> usize {
    let [count, readable, writable, ..] = call.arguments;
    let count = (count as i32).max(0) as usize;
    let first_in = |set: usize| {
        // SAFETY: unless the set is null, the kernel has just written that many bits. It reads none past
        // the process's highest descriptor, so this stops within libc's own size of a set.
        let is_set = |fd: &usize| unsafe { (set as *const u8).add(fd / 8).read() } & 1 << (fd % 8) != 0;
        let count = if set == 0 { 0 } else { count.min(libc::FD_SETSIZE) };
        (0..count).find(is_set).map(|fd| fd as i32)
    };
    let ready = || first_in(readable).map(|fd| (fd, false)).or_else(|| Some((first_in(writable)?, true)));
    let Some(thread) = Observed::following() else { return call.forward() };
    let to_read = roles::first_of_set(readable, count);
    let to_write = roles::first_of_set(writable, count);
    let report = |mut ended: Ended| {
        let has_ready = ended.result as i32 > 0;
        let ready_to_read = if has_ready { roles::first_of_set(readable, count) } else { 0 };
        let watched = (0..64).filter(|fd| (to_read | to_write) >> fd & 1 != 0).map(|fd| Watched {
            fd,
            is_for_writing: to_write >> fd & 1 != 0,
            is_ready: ready_to_read >> fd & 1 != 0,
        });
        ended.role = roles::of_poll(&ended, watched);
        send_poll(ended, count == 0, ready);
    };
    timed(thread, || call.forward(), report)
}

pub fn epoll(call: Call) -> usize {
    let [fd, events, ..] = call.arguments;
    timed_call(call, |mut ended| {
        ended.role = roles::of_epoll(&ended);
        if (ended.result as i32) < 1 {
            return send_poll(ended, false, || None);
        }
        // SAFETY: the kernel has just written at least one.
        let first = unsafe { (events as *const libc::epoll_event).read_unaligned() };
        let kind = if first.events == libc::EPOLLOUT as u32 { WaitKind::Write } else { WaitKind::Poll };
        ended.send(kind, Outcome::Done, Object::Epoll { fd: fd as i32, data: first.u64 }, None);
    })
}
