//! What the probe tells of CUDA, OpenCL and NVTX. Their work is timed by the driver, and is told when it is done.

/// What a launch starts.
pub mod launch {
    pub const KERNEL: u64 = 0;
    pub const COPY: u64 = 1;
    /// Any number of both.
    pub const GRAPH: u64 = 2;
}

/// Each says what its numbers are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// A stream and a domain. The thread enters a label, whose name is the text.
    Push,
    Pop,
    /// A stream and an id. A label begins that any thread may end.
    Start,
    End,
    /// An id and one of [`launch`]. The text is its name, if that is known.
    Launch,
    /// The launch's id, a stream, and the start and the end by `CLOCK_MONOTONIC`. Any text is a better name.
    KernelDone,
    CopyDone,
    /// How many of the counters that the text describes each kernel will have.
    Counters,
    /// The launch's id, and 1 if nothing more will be told of it. The text is its values.
    Counts,
    /// The text says what cannot be measured, and why.
    Refusal,
    /// A count of samples and a line. The text is the kernel, the file and the reason, with NULs between them.
    Stall,
}

impl Step {
    pub const ALL: [Self; 11] = [
        Self::Push,
        Self::Pop,
        Self::Start,
        Self::End,
        Self::Launch,
        Self::KernelDone,
        Self::CopyDone,
        Self::Counters,
        Self::Counts,
        Self::Refusal,
        Self::Stall,
    ];
}
