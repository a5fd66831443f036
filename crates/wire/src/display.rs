//! What the probe tells of the window system: input, how presents are paced, and when they were shown.

use crate::record::records;
use strum::{FromRepr, VariantNames};
use zerocopy::{Immutable, IntoBytes, TryFromBytes};

/// The numbers are part of the capture's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr, VariantNames, IntoBytes, TryFromBytes, Immutable)]
#[strum(serialize_all = "lowercase")]
#[repr(u8)]
pub enum InputKind {
    Key = 0,
    Button = 1,
    Motion = 2,
    Scroll = 3,
    Touch = 4,
}

impl InputKind {
    /// In the order of their numbers.
    pub const NAMES: &[&str] = Self::VARIANTS;
}

/// Vulkan's present modes. An OpenGL swap interval of 0 is `Immediate`, a positive one is `Fifo`, and a
/// negative one is `FifoRelaxed`. The numbers are part of the capture's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr, VariantNames, IntoBytes, TryFromBytes, Immutable)]
#[strum(serialize_all = "kebab-case")]
#[repr(u8)]
pub enum PresentMode {
    /// The program left it to the driver, or chose a mode that is not listed here.
    Unknown = 0,
    Immediate = 1,
    Mailbox = 2,
    Fifo = 3,
    FifoRelaxed = 4,
}

impl PresentMode {
    /// In the order of their numbers.
    pub const NAMES: &[&str] = Self::VARIANTS;
}

records! {
    /// How a surface's presents are paced, from the thread's next one on.
    pub struct Pacing {
        pub surface: u64,
        pub mode: PresentMode,
        /// OpenGL's, without its sign, or [`Pacing::NO_INTERVAL`].
        pub swap_interval: u32,
        /// This and the two below are 0 where there is none, or it is not known.
        pub images: u32,
        pub refresh_ns: u64,
        /// The swapchain that last presented to the same window.
        pub replaces: u64,
    }

    /// A decoder has just given the thread a picture.
    pub struct VideoFrame {
        pub decoder: u64,
        /// Its time in the clip.
        pub position_ns: i64,
    }
}

impl Pacing {
    pub const NO_INTERVAL: u32 = u32::MAX;
}

// These times are `CLOCK_MONOTONIC`'s, and not ticks. They may be seconds old when they are sent, and the
// recorder knows the rate of ticks only for its current round.
records! {
    /// The thread has just read an event from the user.
    pub struct Input {
        pub kind: InputKind,
        /// When the display server sent it, or 0 if that is not known.
        pub arrival_monotonic_ns: u64,
    }

    /// The platform has told what became of a present. Any thread of the process may send it.
    pub struct Presentation {
        /// As in the frame's `Present` or `Repaint`.
        pub surface: u64,
        /// A moment just before the call that ended the frame.
        pub present_monotonic_ns: u64,
        /// It is 0 if the frame was never shown.
        pub displayed_monotonic_ns: u64,
        /// It is 0 if the display's period is not known, or varies.
        pub refresh_ns: u64,
    }
}
