//! The records of CUDA, OpenCL and NVTX. The driver times their work, and reports it when it is done.

use crate::record::records;
use zerocopy::{Immutable, IntoBytes, TryFromBytes};

/// What a launch starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoBytes, TryFromBytes, Immutable)]
#[repr(u64)]
pub enum Work {
    Kernel,
    Copy,
    /// Any number of both.
    Graph,
}

records! {
    /// The thread enters an NVTX range. Its name follows.
    pub struct PushLabel {
        pub stream: u64,
        pub domain: u64,
    }

    /// The thread leaves its innermost range of this domain.
    pub struct PopLabel {
        pub domain: u64,
    }

    /// A range begins that any thread may end. Its name follows.
    pub struct StartLabel {
        pub stream: u64,
        pub id: u64,
    }

    pub struct EndLabel {
        pub id: u64,
    }

    /// The thread's current call gives the GPU work. Its name follows, if that is known.
    pub struct Launch {
        pub id: u64,
        pub work: Work,
    }

    /// A kernel or a copy has run. A better name may follow.
    pub struct Completion {
        pub launch: u64,
        pub work: Work,
        pub stream: u64,
        /// By `CLOCK_MONOTONIC`, like the end.
        pub start_ns: u64,
        pub end_ns: u64,
    }

    /// Descriptions of counters follow, one to a line.
    pub struct KernelCounters {
        /// How many of them, from the first, each kernel will have.
        pub collected: u64,
    }

    /// The values of a launch's counters follow.
    pub struct KernelCounts {
        pub launch: u64,
        /// No [`Completion`] will come for it.
        pub is_last: bool,
    }

    /// A text follows, which says what cannot be measured and why.
    pub struct Refusal {}

    /// Samples of a kernel. Its name, its file and the reason for the stall follow, with NULs between them.
    pub struct Stall {
        pub samples: u32,
        pub line: u32,
    }
}
