//! The records in a chunk: `tag:u16 length:u16 ticks:u64 body`, unaligned and little-endian.
//!
//! A tag below [`FIRST_SPECIAL_TAG`] is a function's number, and the record is the entry into that
//! function: its body holds the scalar arguments, then the input attachments. Any other is a [`Tag`].
//! Its body begins with the [`Record`] of the same name, and may go on with bytes of any length.
//!
//! A body of any size may pass in fragments, across chunks. All but the last have `more` set, and the
//! last one's ticks are the record's.

use crate::clock::Ticks;
use zerocopy::{Immutable, IntoBytes, TryFromBytes};

/// How much of a stack is copied, for a sample or for a wait.
pub const STACK_BYTES: usize = 24 << 10;

pub const HEADER_BYTES: usize = 12;
/// The CPU time between samples.
pub const SAMPLE_PERIOD_NS: u64 = 1_000_000;
const MORE: u16 = 1 << 15;

/// From here on, tags are given out to the functions that the program declares.
pub const FIRST_DECLARED_TAG: u16 = 0x8000;
pub const FIRST_SPECIAL_TAG: u16 = 0xff00;

/// The kinds of record that are not the entry into a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::FromRepr)]
#[repr(u16)]
pub enum Tag {
    Leave = FIRST_SPECIAL_TAG,
    Present,
    Usage,
    ThreadName,
    ThreadEnd,
    Context,
    Unrecorded,
    PointRecord,
    Missing,
    Submit,
    Declare,
    FrameMark,
    NoteRecord,
    AddedCall,
    Piece,
    RemarkRecord,
    PictureRows,
    Repaint,
    PushLabel,
    PopLabel,
    StartLabel,
    EndLabel,
    Launch,
    Completion,
    KernelCounters,
    KernelCounts,
    Refusal,
    Stall,
    Input,
    Presentation,
    Pacing,
    VideoFrame,
    Layer,
    CaptureBegin,
    CaptureEnd,
}

/// The fixed part of a record's body, which the probe and the recorder both copy as it lies in memory.
pub trait Record: IntoBytes + TryFromBytes + Immutable + Copy {
    const TAG: Tag;

    /// Returns the fixed part and the bytes that follow it. `None` if it is short or has an invalid field.
    #[inline(always)]
    fn parse(body: &[u8]) -> Option<(Self, &[u8])> {
        Self::try_read_from_prefix(body).ok()
    }
}

/// Defines records. Each is packed, and has the tag of its own name.
macro_rules! records {
    ($($(#[$attribute:meta])* pub struct $name:ident $fields:tt)*) => {$(
        $(#[$attribute])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, zerocopy::IntoBytes, zerocopy::TryFromBytes, zerocopy::Immutable)]
        #[repr(C, packed)]
        pub struct $name $fields

        impl $crate::record::Record for $name {
            const TAG: $crate::record::Tag = $crate::record::Tag::$name;
        }
    )*};
}
pub(crate) use records;

records! {
    /// The thread's last call has returned. The result follows, and then the output attachments.
    pub struct Leave {}

    /// The thread's next call presents a frame.
    pub struct Present {
        pub surface: u64,
    }

    /// The thread's next call ends a repaint.
    pub struct Repaint {
        pub surface: u64,
    }

    /// The thread's next call submits commands.
    pub struct Submit {
        pub queue: u64,
        pub draws: u64,
    }

    /// The thread's next call is the program's own mark of a frame's end.
    pub struct FrameMark {}

    /// A thread's running totals.
    #[derive(Default)]
    pub struct Usage {
        pub cpu_ns: u64,
        /// Time spent waiting for the recorder to free a chunk.
        pub stalled_ns: u64,
        /// Voluntary context switches.
        pub sleeps: u64,
        /// Involuntary context switches.
        pub preemptions: u64,
        /// Time spent in the probe's own work round calls.
        pub probe_ticks: Ticks,
    }

    /// The thread's name follows.
    pub struct ThreadName {}

    /// The thread has ended, and will claim no more chunks.
    pub struct ThreadEnd {}

    /// A context or a device is used for the first time. Its API, vendor, renderer and version follow,
    /// with NULs between them.
    pub struct Context {
        pub handle: u64,
        pub directness: Directness,
    }

    /// Another Vulkan layer lies between the probe and the driver. The path of its library follows.
    pub struct Layer {}

    /// The program has obtained a function whose calls the probe cannot see. Its name follows.
    pub struct Unrecorded {}

    /// Some of the thread's calls went unrecorded. The reason follows.
    pub struct Missing {}

    /// The program has a function that is in no table. Its name, its fields as in the SDK, its API and
    /// the field of its result follow, with NULs between them.
    pub struct Declare {
        /// The tag of its calls.
        pub tag: u16,
    }

    /// A call that the program did not make, and that replay needs. Its inputs follow.
    pub struct AddedCall {
        pub function: u16,
    }

    /// A capture in mid-run begins, with this frame. Added calls that restore the contents of objects follow.
    pub struct CaptureBegin {
        pub frame: u64,
        /// Not 0 if submits end the frames, and presents do not.
        pub counts_submits: u8,
        /// Not 0 if the frame before was Vulkan's.
        pub is_vulkan: u8,
    }

    /// The frame that has just ended was the capture's last.
    pub struct CaptureEnd {}

    /// A piece of a stored attachment. Its bytes follow.
    pub struct Piece {
        pub hash: crate::attachment::Hash,
    }

    /// Some rows of the frame that is about to be presented. They follow from the bottom up, at four
    /// bytes a pixel.
    pub struct PictureRows {
        pub width: u64,
        pub height: u64,
        pub first_row: u64,
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub tag: u16,
    pub body_bytes: usize,
    pub more: bool,
    pub ticks: Ticks,
}

impl Header {
    #[inline(always)]
    pub fn to_bytes(self) -> [u8; HEADER_BYTES] {
        let length = self.body_bytes as u16 | if self.more { MORE } else { 0 };
        let mut bytes = [0; HEADER_BYTES];
        bytes[..4].copy_from_slice(&(u32::from(self.tag) | u32::from(length) << 16).to_le_bytes());
        bytes[4..].copy_from_slice(&self.ticks.0.to_le_bytes());
        bytes
    }

    /// Splits `input` into its first record's header and body, and the rest.
    #[inline(always)]
    pub fn split(input: &[u8]) -> Option<(Self, &[u8], &[u8])> {
        let (&[tag_low, tag_high, length_low, length_high, ticks @ ..], rest) =
            input.split_first_chunk::<HEADER_BYTES>()?;
        let length = u16::from_le_bytes([length_low, length_high]);
        let header = Self {
            tag: u16::from_le_bytes([tag_low, tag_high]),
            body_bytes: usize::from(length & !MORE),
            more: length & MORE != 0,
            ticks: Ticks(u64::from_le_bytes(ticks)),
        };
        let (body, rest) = rest.split_at_checked(header.body_bytes)?;
        Some((header, body, rest))
    }
}

const _: () = assert!(crate::pool::CHUNK_CAPACITY < MORE as usize);

/// Whether a context talks to the driver itself or through the X server.
#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoBytes, TryFromBytes, Immutable)]
#[repr(u8)]
pub enum Directness {
    Unknown = 0,
    Direct = 1,
    Indirect = 2,
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    #[test]
    fn a_body_is_refused_if_it_is_short_or_has_an_invalid_field() {
        let context = Context { handle: 7, directness: Directness::Indirect };
        let body = [7, 0, 0, 0, 0, 0, 0, 0, 2, b'g', b'l'];
        assert_eq!(context.as_bytes(), &body[..9]);
        assert_eq!(Context::parse(&body), Some((context, &b"gl"[..])));
        assert_eq!(Context::parse(&body[..8]), None);
        assert_eq!(Context::parse(&[7, 0, 0, 0, 0, 0, 0, 0, 3]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_record_splits_off_only_when_all_of_it_is_there(tag: u16, more: bool, ticks: u64, body: Vec<u8>, rest: Vec<u8>) {
            let header = Header { tag, body_bytes: body.len(), more, ticks: Ticks(ticks) };
            let bytes = [&header.to_bytes()[..], &body, &rest].concat();
            prop_assert_eq!(Header::split(&bytes), Some((header, &body[..], &rest[..])));
            prop_assert_eq!(Header::split(&bytes[..HEADER_BYTES + body.len() - 1]), None);
        }
    }
}
