//! What the probe tells the recorder of threads: their waits, their wakes, their CPU time and their stacks.
//!
//! None of this goes through a process's [`pool`](crate::pool). A wait may be on any thread of any
//! process, inside `malloc`, a signal handler or a sandbox, where the probe can neither allocate, lock nor
//! open anything. So the recorder makes one [`Board`] for the whole recording. Each program maps it as it
//! is loaded, a forked child inherits it, and every thread writes to it with atomic operations alone.

mod board;
mod event;
pub mod seccomp;

pub use board::{Board, StackCopy, StackSlot, Stamp};
pub use event::{Event, FileKind, Object, Outcome, Record, ThreadKey, Wait, WaitKind, WaitRole};

/// A wait of this length is always written. A shorter one is written only if it led up to a longer one.
pub const LONG_WAIT_NS: u64 = 500_000;
/// glibc has two versions of these, whose conditions differ. The probe wraps only the newer one.
pub const CONDITION_FUNCTIONS: [&core::ffi::CStr; 4] =
    [c"pthread_cond_wait", c"pthread_cond_timedwait", c"pthread_cond_signal", c"pthread_cond_broadcast"];
/// Follows the token, when a probe asks for the board in place of handing over a pool.
pub const BOARD_REQUEST: u8 = b'?';
