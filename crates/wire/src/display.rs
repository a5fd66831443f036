//! What the probe tells of the window system: input, how presents are paced, and when they were shown.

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
