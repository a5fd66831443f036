//! The memory that all recorded processes share with each other and with the recorder.
//!
//! | Part | Written by | Read by |
//! |---|---|---|
//! | `settings` | the recorder | every thread |
//! | `stamps` | a thread that wakes another, or begins to wait | the thread that was woken, after a wait worth telling of |
//! | `waiting` | a thread, round each wait | the recorder, while a frame is overdue |
//! | `ring` | any thread, in a slot that it has turned from free to filling | the recorder, which frees it |
//! | `stacks` | the thread that set the slot's bit in `stacks_taken` | the recorder, which clears the bit |
//!
//! Invariant: nobody ever waits here. When the ring is full a record is counted as lost, so the program
//! runs on at full speed if the recorder is slow, stopped or dead.

use super::event::{RECORD_WORDS, Record, ThreadKey};
use crate::address::TOKEN_BYTES;
use crate::clock::Ticks;
use crate::record::STACK_BYTES;
use core::cell::UnsafeCell;
use core::ops::RangeInclusive;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU8, AtomicU32, AtomicU64};

const STAMPS: usize = 4096;
const WAITING_MARKS: usize = 2048;
const RING_SLOTS: usize = 8192;
const STACK_SLOTS: usize = 256;

const FREE: u64 = 0;
const FILLING: u64 = 1;
const FULL: u64 = 2;

/// Keeps what one processor writes out of the cache lines that others use.
#[repr(C, align(64))]
struct Line<T>(T);

#[repr(C, align(64))]
pub struct Settings {
    pub token: [AtomicU8; TOKEN_BYTES],
    /// The inode of the recorder's namespace of process ids.
    pub pid_namespace: AtomicU64,
    /// How many seccomp filters the recorder itself is under.
    pub seccomp_filters: AtomicU64,
    pub ticks_per_microsecond: AtomicU64,
    /// Some frame is late, so every stack is worth having.
    pub is_overdue: AtomicBool,
    /// The recording is paused, so only the starts and ends of threads are wanted.
    pub is_paused: AtomicBool,
}

/// A wake of some object.
#[repr(C)]
struct StampCell {
    key: AtomicU64,
    waker: AtomicU64,
    ticks: AtomicU64,
}

/// The wakes of the objects that have one hash.
#[repr(C, align(64))]
struct StampSlot {
    latest: StampCell,
    /// A broadcast wakes every waiter, so the first one did the waking, however many follow it before the
    /// waiter gets a processor.
    first_broadcast: StampCell,
    /// A thread has begun to wait since that.
    has_new_waiter: AtomicBool,
}

impl StampCell {
    #[inline(always)]
    fn set(&self, key: u64, stamp: Stamp) {
        self.key.store(key, Relaxed);
        self.waker.store(stamp.waker.to_word(), Relaxed);
        self.ticks.store(stamp.ticks.0, Release);
    }

    #[inline]
    fn get(&self, key: u64) -> Option<Stamp> {
        let ticks = Ticks(self.ticks.load(Acquire));
        let waker = ThreadKey::from_word(self.waker.load(Acquire));
        (self.key.load(Relaxed) == key).then_some(Stamp { waker, ticks })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    pub waker: ThreadKey,
    pub ticks: Ticks,
}

#[repr(C, align(64))]
struct RingSlot {
    state: AtomicU64,
    words: [AtomicU64; RECORD_WORDS],
}

#[repr(C)]
pub struct StackCopy {
    /// The instruction, stack and frame pointers.
    pub registers: [u64; 3],
    pub stack_bytes: u32,
    /// Under Wine, so many bytes of the thread's Windows stack follow those, from this address.
    pub windows_bytes: u32,
    pub windows_top: u64,
    pub path_bytes: u32,
    /// The file that the thread waited for. By the time the recorder looks, it may have been closed.
    pub path: [u8; 468],
    pub stack: [u8; STACK_BYTES],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackSlot(pub(super) u8);

/// All zeros is an empty board.
#[repr(C)]
pub struct Board {
    pub settings: Settings,
    next_ticket: Line<AtomicU64>,
    processes: AtomicU32,
    pub lost_records: AtomicU64,
    /// The probe's own system calls that any filter so far has forbidden, for programs that inherit one.
    pub forbidden_calls: AtomicU32,
    stacks_taken: Line<[AtomicU64; STACK_SLOTS / 64]>,
    stamps: [StampSlot; STAMPS],
    waiting: [Line<AtomicU64>; WAITING_MARKS],
    ring: [RingSlot; RING_SLOTS],
    stacks: [UnsafeCell<StackCopy>; STACK_SLOTS],
}

// SAFETY: all is atomic but the stacks, and each of those has one user at a time.
unsafe impl Sync for Board {}

const _: () = assert!(size_of::<RingSlot>() == 128 && STACK_SLOTS == 1 << u8::BITS);

#[inline(always)]
fn place_of(key: u64, places: usize) -> usize {
    (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - places.ilog2())) as usize
}

/// Addresses have 47 bits, which leaves room to keep processes apart.
#[inline(always)]
fn object_key(process: u32, address: usize) -> u64 {
    address as u64 ^ u64::from(process) << 47
}

impl Board {
    /// The most records that can be waiting for the recorder.
    pub const RING_SLOTS: u64 = RING_SLOTS as u64;

    /// A number for a program image. Unlike a process id, it is the same in every namespace, and never 0.
    pub fn new_process(&self) -> u32 {
        self.processes.fetch_add(1, Relaxed).wrapping_add(1)
    }

    /// Says that a thread is about to wait for a broadcast on this address of its process.
    #[inline(always)]
    pub fn await_broadcast(&self, process: u32, address: usize) {
        self.stamps[place_of(object_key(process, address), STAMPS)].has_new_waiter.store(true, Relaxed);
    }

    /// Says that `stamp.waker` is about to wake one or all of those that wait on this address of its process.
    #[inline(always)]
    pub fn stamp(&self, address: usize, stamp: Stamp, is_broadcast: bool) {
        let key = object_key(stamp.waker.process, address);
        let slot = &self.stamps[place_of(key, STAMPS)];
        slot.latest.set(key, stamp);
        if is_broadcast && slot.has_new_waiter.load(Relaxed) {
            slot.has_new_waiter.store(false, Relaxed);
            slot.first_broadcast.set(key, stamp);
        }
    }

    /// Another thread's wake that ended a wait on this address.
    pub fn waker_of(
        &self,
        waiter: ThreadKey,
        address: usize,
        wait_ticks: RangeInclusive<Ticks>,
    ) -> Option<Stamp> {
        let key = object_key(waiter.process, address);
        let slot = &self.stamps[place_of(key, STAMPS)];
        let mut stamps = [&slot.first_broadcast, &slot.latest].into_iter().filter_map(|cell| cell.get(key));
        stamps.find(|stamp| wait_ticks.contains(&stamp.ticks) && stamp.waker != waiter)
    }

    /// Says whether the thread is in a wait that the probe will tell of.
    #[inline(always)]
    pub fn mark_waiting(&self, thread: ThreadKey, is_waiting: bool) {
        let word = thread.to_word();
        self.waiting[place_of(word, WAITING_MARKS)].0.store(if is_waiting { word } else { 0 }, Relaxed);
    }

    /// It may be wrongly false, when two threads share a mark.
    pub fn is_waiting(&self, thread: ThreadKey) -> bool {
        let word = thread.to_word();
        self.waiting[place_of(word, WAITING_MARKS)].0.load(Relaxed) == word
    }

    /// Returns whether there was room.
    pub fn send(&self, record: &Record) -> bool {
        let words = record.to_words();
        let ticket = self.next_ticket.0.fetch_add(1, Relaxed);
        let slot = &self.ring[ticket as usize % RING_SLOTS];
        // Pairs with the Release in `receive`, made after the recorder's last read.
        if slot.state.compare_exchange(FREE, FILLING, Acquire, Relaxed).is_err() {
            self.lost_records.fetch_add(1, Relaxed);
            return false;
        }
        for (place, &word) in slot.words.iter().zip(&words) {
            place.store(word, Relaxed);
        }
        slot.state.store(FULL, Release);
        true
    }

    /// The ticket that the next record will get.
    pub fn next_ticket(&self) -> u64 {
        self.next_ticket.0.load(Acquire)
    }

    /// The words in a ticket's slot, which is then free. `None` if its thread has not finished writing.
    pub fn receive(&self, ticket: u64) -> Option<[u64; RECORD_WORDS]> {
        let slot = &self.ring[ticket as usize % RING_SLOTS];
        if slot.state.load(Acquire) != FULL {
            return None;
        }
        let words = slot.words.each_ref().map(|word| word.load(Relaxed));
        slot.state.store(FREE, Release);
        Some(words)
    }

    /// Takes the lowest free slot, so that a quiet program touches few pages.
    pub fn take_stack_slot(&self) -> Option<StackSlot> {
        for (word_index, word) in self.stacks_taken.0.iter().enumerate() {
            let mut taken = word.load(Relaxed);
            while taken != u64::MAX {
                let bit = taken.trailing_ones() as usize;
                taken = word.fetch_or(1 << bit, AcqRel);
                if taken & (1 << bit) == 0 {
                    return Some(StackSlot((word_index * 64 + bit) as u8));
                }
            }
        }
        None
    }

    /// The thread that took the slot may write here until it sends a record that names the slot. After
    /// that the recorder may read, until it frees the slot.
    pub fn stack(&self, slot: StackSlot) -> *mut StackCopy {
        self.stacks[usize::from(slot.0)].get()
    }

    pub fn free_stack_slot(&self, slot: StackSlot) {
        self.stacks_taken.0[usize::from(slot.0) / 64].fetch_and(!(1 << (slot.0 % 64)), Release);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::waits::Event;

    fn board() -> Box<Board> {
        let layout = std::alloc::Layout::new::<Board>();
        // SAFETY: zeros are an empty board, and the box gets an allocation of its own layout.
        unsafe { Box::from_raw(std::alloc::alloc_zeroed(layout).cast()) }
    }

    const THREAD: ThreadKey = ThreadKey { process: 1, tid: 7 };

    #[test]
    fn a_full_ring_counts_what_it_loses_and_keeps_what_it_has() {
        let board = board();
        let record = |ticks| Record {
            thread: THREAD,
            ticks: Ticks(ticks),
            event: Event::ThreadStart { name: [0; 16] },
        };
        let sent = (0..Board::RING_SLOTS + 3).filter(|&ticks| board.send(&record(ticks))).count();
        assert_eq!((sent, board.lost_records.load(Relaxed)), (RING_SLOTS, 3));
        assert_eq!(board.receive(0).and_then(Record::from_words), Some(record(0)));
        assert_eq!(board.receive(0), None);
    }

    fn stamp(tid: u32, ticks: u64) -> Stamp {
        Stamp { waker: ThreadKey { process: 1, tid }, ticks: Ticks(ticks) }
    }

    #[test]
    fn a_stamp_is_found_only_at_its_address_in_its_process_and_during_the_wait() {
        let board = board();
        board.stamp(0x1000, stamp(8, 5), false);
        assert_eq!(board.waker_of(THREAD, 0x1000, Ticks(0)..=Ticks(9)), Some(stamp(8, 5)));
        assert_eq!(board.waker_of(THREAD, 0x1000, Ticks(6)..=Ticks(9)), None);
        assert_eq!(board.waker_of(ThreadKey { process: 2, ..THREAD }, 0x1000, Ticks(0)..=Ticks(9)), None);
        assert!(
            (0x1008..0x100000)
                .step_by(8)
                .all(|address| board.waker_of(THREAD, address, Ticks(0)..=Ticks(9)).is_none())
        );
    }

    #[test]
    fn the_waker_is_the_first_to_broadcast_but_the_last_to_signal() {
        for (is_broadcast, waker) in [(true, stamp(8, 3)), (false, stamp(9, 4))] {
            let board = board();
            board.await_broadcast(1, 0x1000);
            board.stamp(0x1000, stamp(8, 3), is_broadcast);
            board.stamp(0x1000, stamp(9, 4), is_broadcast);
            assert_eq!(board.waker_of(THREAD, 0x1000, Ticks(0)..=Ticks(9)), Some(waker));
        }
    }

    #[test]
    fn stack_slots_run_out_until_one_is_freed() {
        let board = board();
        let slots: Vec<_> = std::iter::from_fn(|| board.take_stack_slot()).collect();
        assert_eq!(slots.len(), STACK_SLOTS);
        board.free_stack_slot(slots[200]);
        assert_eq!(board.take_stack_slot(), Some(slots[200]));
    }
}
