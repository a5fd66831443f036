//! What the unwinder takes in and gives out.

use super::address_space::Sighting;
use super::memory_map::Mapping;
use framelight_capture::{Sample, Stack, Symbol, ThreadId};

/// A thread as it was found.
pub struct Snapshot {
    pub thread: ThreadId,
    pub time_ns: u64,
    /// The CPU time that it stands for. It is 0 for the stack of a wait or a call.
    pub weight_ns: u64,
    /// The instruction, stack and frame pointers.
    pub registers: [u64; 3],
    pub stack: Vec<u8>,
    /// Under Wine, the address and the bytes of the part of its Windows stack that is in use.
    pub windows_stack: Option<(u64, Vec<u8>)>,
}

pub enum Report {
    Snapshot(Snapshot),
    /// A snapshot with no weight, and the address that the thread was waiting on.
    Place(Snapshot, Option<u64>),
    Mapped(u32, Mapping),
    /// What `/proc` said of it while it lived.
    Seen(u32, Sighting),
    Forked {
        parent: u32,
        child: u32,
    },
    /// It has ended, or runs another program.
    Emptied(u32),
}

pub enum Found {
    Symbol(Symbol),
    Sample(ThreadId, Sample),
    Stack(ThreadId, Stack),
}
