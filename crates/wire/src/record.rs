//! The records in a chunk: `tag:u16 length:u16 ticks:u64 body`, unaligned and little-endian.
//!
//! A tag below [`tag::FIRST_SPECIAL`] is a function's number, and the record is the entry into
//! that function: its body holds the scalar arguments, then the input attachments. A body of any
//! size may pass in pieces, across chunks: all but the last have `more` set, and the last one's
//! ticks are the record's.

pub const HEADER_BYTES: usize = 12;
pub use crate::waits::STACK_BYTES;
/// The CPU time between samples.
pub const SAMPLE_PERIOD_NS: u64 = 1_000_000;
const MORE: u16 = 1 << 15;

pub mod tag {
    /// From here on, tags are given out to the tracepoints that the program declares.
    pub const FIRST_DECLARED: u16 = 0x8000;
    pub const FIRST_SPECIAL: u16 = 0xff00;
    /// The thread's last call returned. The body holds the result, then the output attachments.
    pub const LEAVE: u16 = 0xff00;
    /// The thread's next call presents a frame. The body is the surface, a `u64`.
    pub const PRESENT: u16 = 0xff01;
    /// The body is a [`Usage`](super::Usage).
    pub const USAGE: u16 = 0xff02;
    /// The body is the thread's name.
    pub const THREAD_NAME: u16 = 0xff03;
    /// The thread has ended and will claim no more chunks.
    pub const THREAD_END: u16 = 0xff04;
    /// A context became current for the first time: its handle as a `u64`, a
    /// [`Directness`](super::Directness) byte, then the window-system API, vendor, renderer and
    /// version, with NULs between them.
    pub const CONTEXT: u16 = 0xff05;
    /// The program obtained a function whose calls the probe cannot see. The body is its name.
    pub const UNRECORDED: u16 = 0xff06;
    /// The body is a [`Point`](crate::tracepoint::Point), then a label's text or a reason.
    pub const TRACEPOINT: u16 = 0xff07;
    /// Some of the thread's calls went unrecorded. The body says why.
    pub const MISSING: u16 = 0xff08;
    /// The thread's next call submits commands. The body is the queue and their draws, two `u64`.
    pub const SUBMIT: u16 = 0xff09;
    /// The program has declared a tracepoint. The body is the `u16` tag of its records, its name, a
    /// NUL, and its fields as in the SDK. For a function of an API, a NUL, the API, a NUL and the field of
    /// its result follow.
    pub const DECLARE: u16 = 0xff0a;
    /// The thread's next call is the program's own mark of a frame's end.
    pub const FRAME_MARK: u16 = 0xff0b;
    /// The body is a [`Note`](crate::pipeline::Note), then its text.
    pub const PIPELINE: u16 = 0xff0c;
    /// A call that only replay needs. The body is its function's number, a `u16`, then its inputs.
    pub const ADDED: u16 = 0xff0d;
    /// A piece of a stored attachment. The body is its hash, then its bytes.
    pub const PIECE: u16 = 0xff0e;
    /// The body is a [`Topic`](crate::remark::Topic) and its numbers, four `u64`, then its text.
    pub const REMARK: u16 = 0xff0f;
    /// Some rows of the frame about to be presented, which come from the bottom up. The body is its
    /// width, its height and the first row's number, three `u64`, then pixels of four bytes.
    pub const PICTURE: u16 = 0xff10;
    /// The thread's next call ends a repaint. The body is the surface, a `u64`.
    pub const REPAINT: u16 = 0xff11;
    /// The body is a [`Step`](crate::compute::Step) and its numbers, five `u64`, then its text.
    pub const COMPUTE: u16 = 0xff13;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub tag: u16,
    pub body_bytes: usize,
    pub more: bool,
    pub ticks: u64,
}

impl Header {
    #[inline(always)]
    pub fn to_bytes(self) -> [u8; HEADER_BYTES] {
        let length = self.body_bytes as u16 | if self.more { MORE } else { 0 };
        let mut bytes = [0; HEADER_BYTES];
        bytes[..4].copy_from_slice(&(u32::from(self.tag) | u32::from(length) << 16).to_le_bytes());
        bytes[4..].copy_from_slice(&self.ticks.to_le_bytes());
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
            ticks: u64::from_le_bytes(ticks),
        };
        let (body, rest) = rest.split_at_checked(header.body_bytes)?;
        Some((header, body, rest))
    }
}

const _: () = assert!(crate::pool::CHUNK_CAPACITY < MORE as usize);

/// A thread's running totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Usage {
    pub cpu_ns: u64,
    /// Time spent waiting for the recorder to free a chunk.
    pub stalled_ns: u64,
    /// Voluntary context switches.
    pub sleeps: u64,
    /// Involuntary context switches.
    pub preemptions: u64,
    /// Time spent in the probe's own work round calls.
    pub probe_ticks: u64,
}

impl Usage {
    pub fn to_words(self) -> [[u8; 8]; 5] {
        [self.cpu_ns, self.stalled_ns, self.sleeps, self.preemptions, self.probe_ticks].map(u64::to_le_bytes)
    }

    pub fn parse(body: &[u8]) -> Option<Self> {
        let words: [[u8; 8]; 5] = body.as_chunks().0.try_into().ok()?;
        let [cpu_ns, stalled_ns, sleeps, preemptions, probe_ticks] = words.map(u64::from_le_bytes);
        Some(Self { cpu_ns, stalled_ns, sleeps, preemptions, probe_ticks })
    }
}

/// Whether a context talks to the driver itself or through the X server.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_record_splits_off_only_when_all_of_it_is_there(tag: u16, more: bool, ticks: u64, body: Vec<u8>, rest: Vec<u8>) {
            let header = Header { tag, body_bytes: body.len(), more, ticks };
            let bytes = [&header.to_bytes()[..], &body, &rest].concat();
            prop_assert_eq!(Header::split(&bytes), Some((header, &body[..], &rest[..])));
            prop_assert_eq!(Header::split(&bytes[..HEADER_BYTES + body.len() - 1]), None);
        }
    }
}
