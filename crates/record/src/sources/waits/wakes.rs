//! The recent writes to pipes, sockets and eventfds, and wakes of shared memory. They are never written to
//! the capture, but kept for a moment to find who ended a wait.

use super::objects::Objects;
use framelight_wire::waits::{Object, ThreadKey};
use std::collections::VecDeque;
use std::ops::RangeInclusive;

/// The wake that matters came just before the wait's end, so few have to be kept.
const MAX_KEPT: usize = 2048;
/// Wakes of one channel that come this close together are one burst, of which the first did the waking.
/// An earlier one that left the thread waiting went to another reader, or was only part of a message.
const BURST_NS: u64 = 2_000_000;

#[derive(Clone, Copy)]
pub struct Wake {
    pub thread: ThreadKey,
    pub pid: u32,
    pub time_ns: u64,
    pub object: Object,
    /// The wake is a read, which makes room for a writer.
    pub drains: bool,
}

/// A wait whose waker is looked for.
pub struct Waiter {
    pub thread: ThreadKey,
    pub pid: u32,
    pub span_ns: RangeInclusive<u64>,
    pub object: Object,
    pub is_writing: bool,
}

#[derive(Default)]
pub struct RecentWakes {
    /// The flag says whether the wake has already been found to have woken some thread.
    wakes: VecDeque<(Wake, bool)>,
}

impl RecentWakes {
    pub fn add(&mut self, wake: Wake) {
        if self.wakes.len() == MAX_KEPT {
            self.wakes.pop_front();
        }
        self.wakes.push_back((wake, false));
    }

    /// Looks back from the end of the wait for the first wake of the last burst on its channel.
    pub fn waker_of(&mut self, waiter: &Waiter, objects: &mut Objects) -> Option<Wake> {
        let is_memory = |object| matches!(object, Object::Memory { .. });
        // Finding the waiter's channel takes system calls, so that waits until there is a wake to compare it with.
        let mut wanted = None;
        let mut found: Option<usize> = None;
        let mut latest_ns = None;
        for (index, (wake, was_used)) in self.wakes.iter().enumerate().rev() {
            // Threads send in nearly the order of their times.
            if wake.time_ns + BURST_NS < latest_ns.unwrap_or(*waiter.span_ns.start()) {
                break;
            }
            let is_candidate = waiter.span_ns.contains(&wake.time_ns)
                && wake.thread != waiter.thread
                && wake.drains == waiter.is_writing
                && is_memory(wake.object) == is_memory(waiter.object)
                // Within a process, memory is matched by the probe's stamps.
                && !(is_memory(wake.object) && wake.pid == waiter.pid);
            if !is_candidate {
                continue;
            }
            let wanted = (*wanted.get_or_insert_with(|| objects.other_end(waiter.pid, waiter.object)))?;
            if objects.channel(wake.pid, wake.object) != Some(wanted) {
                continue;
            }
            if found.is_some() && *was_used {
                break;
            }
            found = Some(index);
            latest_ns.get_or_insert(wake.time_ns);
            // A writer goes on only after the read that made enough room.
            if waiter.is_writing {
                break;
            }
        }
        let (wake, was_used) = &mut self.wakes[found?];
        *was_used = true;
        Some(*wake)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use framelight_wire::waits::FileKind;
    const MS: u64 = 1_000_000;

    fn pipe(inode: u64) -> Object {
        Object::Descriptor { fd: 3, kind: FileKind::Pipe, inode }
    }

    /// The waker of each of so many readers of pipe 1 from 10 to 100 ms, after these writes by these threads.
    fn wakers(writes: &[(u32, u64, u64)], readers: usize) -> Vec<Option<u32>> {
        let mut wakes = RecentWakes::default();
        for &(tid, ms, inode) in writes {
            let thread = ThreadKey { process: 2, tid };
            wakes.add(Wake { thread, pid: 2, time_ns: ms * MS, object: pipe(inode), drains: false });
        }
        let thread = ThreadKey { process: 1, tid: 1 };
        let waiter =
            Waiter { thread, pid: 1, span_ns: 10 * MS..=100 * MS, object: pipe(1), is_writing: false };
        (0..readers)
            .map(|_| wakes.waker_of(&waiter, &mut Objects::default()).map(|wake| wake.thread.tid))
            .collect()
    }

    #[test]
    fn the_waker_is_the_first_writer_of_the_last_burst_on_that_pipe() {
        assert_eq!(wakers(&[(5, 20, 1), (6, 98, 1), (7, 99, 1), (8, 99, 2)], 1), [Some(6)]);
    }

    #[test]
    fn two_readers_are_woken_by_two_writes() {
        assert_eq!(wakers(&[(6, 98, 1), (7, 99, 1)], 2), [Some(6), Some(7)]);
    }

    #[test]
    fn a_write_from_before_the_wait_or_to_another_pipe_is_no_waker() {
        assert_eq!(wakers(&[(5, 9, 1), (6, 50, 2)], 1), [None]);
    }
}
