//! Tells an event loop that has nothing to do from a thread that waits in the middle of some work.
//!
//! An event loop watches the display connection, or a descriptor that exists only to wake it, such as an
//! eventfd. The same `poll` of the connection also serves to wait for a reply, which is work.

use super::descriptors::KnownDescriptor;
use super::sandbox::{self, OwnCall};
use super::timing::Ended;
use crate::core::display_sockets::{self, Socket};
use crate::core::memory::Memory;
use crate::core::thread::Thread;
use framelight_wire::waits::{FileKind, WaitRole};

/// Asking about a descriptor takes a system call, and loops put their own among the first.
const MOST_ASKED: usize = 8;

/// A descriptor that a wait watched.
#[derive(Clone, Copy)]
pub struct Watched {
    pub fd: i32,
    pub is_for_writing: bool,
    pub is_ready: bool,
}

fn is_at_work() -> bool {
    Thread::has_call_marker() || display_sockets::is_awaiting_reply()
}

fn is_still_open(ended: &Ended, socket: Socket) -> bool {
    let known = KnownDescriptor::of(ended.thread, socket.fd, ended.end_ticks);
    known.kind == FileKind::Unknown || (known.kind == FileKind::Socket && known.inode as u32 == socket.inode)
}

/// The role of a `poll` or a `select`.
pub fn of_poll(ended: &Ended, watched: impl Iterator<Item = Watched> + Clone) -> WaitRole {
    if is_at_work() {
        return WaitRole::Task;
    }
    let mut role = WaitRole::Task;
    for socket in display_sockets::all() {
        for connection in watched.clone().filter(|watched| watched.fd == socket.fd) {
            if !is_still_open(ended, socket) {
                continue;
            }
            if connection.is_for_writing {
                return WaitRole::Task;
            }
            if connection.is_ready {
                role = WaitRole::DisplayEvent;
            } else if role == WaitRole::Task {
                role = WaitRole::EventLoop;
            }
        }
    }
    let is_anonymous = |watched: Watched| {
        KnownDescriptor::of(ended.thread, watched.fd, ended.end_ticks).kind == FileKind::Anonymous
    };
    if role == WaitRole::Task && watched.filter(|watched| watched.fd >= 0).take(MOST_ASKED).any(is_anonymous)
    {
        return WaitRole::EventLoop;
    }
    role
}

/// `epoll` does not tell which descriptors are ready, so the display connections are asked.
pub fn of_epoll(ended: &Ended) -> WaitRole {
    if is_at_work() {
        return WaitRole::Task;
    }
    let has_events = |socket: Socket| sandbox::is_readable(socket.fd) && is_still_open(ended, socket);
    if ended.result as i32 > 0 && display_sockets::all().any(has_events) {
        return WaitRole::DisplayEvent;
    }
    WaitRole::EventLoop
}

/// The bits of the first 64 descriptors in a set that `select` is about to overwrite.
#[inline(always)]
pub fn first_of_set(set: usize, count: usize) -> u64 {
    if set == 0 || count == 0 || !OwnCall::CheckMemory.is_allowed() {
        return 0;
    }
    // SAFETY: the program has just passed the set.
    let bits = unsafe { Memory::cached() }.element(set as u64, 0, 8).unwrap_or(0);
    bits & (u64::MAX >> 64usize.saturating_sub(count))
}
