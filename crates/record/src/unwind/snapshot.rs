//! A copy of what unwinding needs of a thread, taken at one moment.

use framelight_capture::ThreadId;

pub struct Snapshot {
    pub thread: ThreadId,
    pub time_ns: u64,
    /// The CPU time that a sample stands for. It is 0 for the stack of a wait or a call.
    pub weight_ns: u64,
    pub registers: StartRegisters,
    /// The bytes from the stack pointer up.
    pub stack: Vec<u8>,
    /// Under Wine, the address and the bytes of the part of the thread's Windows stack that is in use.
    pub windows_stack: Option<(u64, Vec<u8>)>,
}

/// The registers that a walk starts from.
#[derive(Clone, Copy, Default)]
pub struct StartRegisters {
    pub instruction_pointer: u64,
    pub stack_pointer: u64,
    pub frame_pointer: u64,
}
