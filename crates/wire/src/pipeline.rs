//! What the probe notes of a media pipeline.
//!
//! The probe names elements and pads by their addresses, and keeps no graph and no stack. The
//! recorder has both, so it alone decides which element a thread is working for.

use crate::record::{Record, records};
use core::num::NonZeroU32;
use strum::{EnumDiscriminants, FromRepr};

/// Set in the key of a buffer that has only its address to go by.
pub const ADDRESS_KEY: u64 = 1 << 62;

/// What has happened. Each says what its note's `object` is, and what text follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumDiscriminants)]
#[strum_discriminants(name(MarkKind), derive(FromRepr))]
pub enum Mark {
    /// An element, and its bin or 0. Its name, factory and type follow, with NULs between them.
    Element {
        bin: u64,
        is_bin: bool,
        role: Role,
    },
    /// A pad, and its parent or 0. Its name follows.
    Pad {
        parent: u64,
        kind: PadKind,
    },
    /// An element that has changed state without a first buffer, as a live source does.
    Live,
    /// A source pad is about to be linked, if both pads are free.
    Linking {
        sink: u64,
    },
    Linked {
        sink: u64,
    },
    Unlinked {
        sink: u64,
    },
    /// Any object. Its address may be used again at once.
    Destroyed,
    /// A source pad. The format that it now sends follows.
    Caps,
    /// A source pad, and what turns the timestamps that it now sends into running time.
    Segment {
        shift_ns: i64,
    },
    /// The pad that sends.
    Push(Load),
    /// The push has returned.
    Pushed {
        was_unlinked: bool,
    },
    /// The pad that asks.
    Pull,
    /// The pull has returned, with this.
    Pulled(Load),
    /// The pad that sends. `ns` is a quality event's lateness, or a latency event's latency.
    Event {
        kind: EventKind,
        ns: u64,
    },
    /// The pad that is asked.
    PadQuery,
    /// The element that is asked.
    ElementQuery,
    StateChange,
    /// The element whose loop the thread begins.
    Task,
    /// The token of the work that the thread begins.
    Job,
    /// The token under which the thread was started. It is never left.
    Worker,
    /// The object of an event, a query, a state change, a task or a job, which has ended.
    Leave(Span),
    /// A token, under which another thread will work for this one.
    HandOver,
    /// An element that dropped a buffer for being late.
    Dropped,
    /// The whole process's CPU time. There is no object.
    ProcessClock {
        cpu_ns: u64,
    },
    /// Only the reading.
    Clock,
}

/// The buffers of one push or pull.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub buffers: u64,
    pub bytes: u64,
    /// Tells the first buffer from its neighbours.
    pub key: u64,
    /// The first buffer's number, if the pad carries RTP.
    pub packet: Option<Packet>,
}

/// An RTP packet's sequence number, under 16 bits that tell its stream from others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Packet(pub NonZeroU32);

impl Packet {
    /// Reads the fixed header of RFC 3550. RTCP may share the pad, and its types are those of RFC 5761.
    pub fn from_header(header: [u8; 12]) -> Option<Self> {
        if header[0] >> 6 != 2 || (192..=223).contains(&header[1]) {
            return None;
        }
        let stream = [header[8] ^ header[10] | 0x80, header[9] ^ header[11]];
        NonZeroU32::new(u32::from_be_bytes([stream[0], stream[1], header[2], header[3]])).map(Self)
    }

    /// How far it comes after another packet, if the two are of one stream.
    pub fn after(self, other: Self) -> Option<i16> {
        let own = self.0.get();
        let other = other.0.get();
        (own >> 16 == other >> 16).then_some(own.wrapping_sub(other) as i16)
    }
}

/// What an element's flags say that it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
pub enum Role {
    Filter,
    Source,
    Sink,
}

/// The marks that are entered and left.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
pub enum Span {
    Push,
    Pull,
    Event,
    PadQuery,
    ElementQuery,
    StateChange,
    Task,
    Job,
}

impl Span {
    /// Whether it is of what passes through a pipeline, which a paused recording does without.
    pub fn is_of_traffic(self) -> bool {
        !matches!(self, Self::StateChange | Self::Task | Self::Job)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
pub enum PadKind {
    Real,
    /// A bin's pad, which stands for one inside it.
    Ghost,
    /// The inner face of a ghost pad, which is its parent.
    Proxy,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, FromRepr)]
pub enum EventKind {
    Other,
    Flush,
    Quality,
    Latency,
    EndOfStream,
}

/// The thread's CPU clock.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Reading {
    pub cpu_ns: u64,
    /// The thread has given up the processor of its own accord since the reading before.
    pub slept: bool,
    /// What taking the reading cost, which is no element's doing.
    pub own_ns: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Note {
    pub mark: Mark,
    pub object: u64,
    pub reading: Option<Reading>,
}

records! {
    /// A [`Note`] on the wire. Its text follows.
    pub struct NoteRecord {
        object: u64,
        /// The fields of the mark.
        values: [u64; 3],
        cpu_ns: u64,
        own_ns: u32,
        kind: u16,
        has_reading: bool,
        slept: bool,
    }
}

impl Mark {
    #[inline(always)]
    fn values(self) -> [u64; 3] {
        match self {
            Self::Element { bin, is_bin, role } => [bin, is_bin.into(), role as u64],
            Self::Segment { shift_ns } => [shift_ns as u64, 0, 0],
            Self::Pad { parent, kind } => [parent, kind as u64, 0],
            Self::Linking { sink } | Self::Linked { sink } | Self::Unlinked { sink } => [sink, 0, 0],
            Self::Push(load) | Self::Pulled(load) => {
                let packet = load.packet.map_or(0, |packet| packet.0.get());
                [load.buffers | u64::from(packet) << 32, load.bytes, load.key]
            }
            Self::Pushed { was_unlinked } => [was_unlinked.into(), 0, 0],
            Self::Event { kind, ns } => [kind as u64, ns, 0],
            Self::Leave(span) => [span as u64, 0, 0],
            Self::ProcessClock { cpu_ns } => [cpu_ns, 0, 0],
            _ => [0; 3],
        }
    }

    #[inline]
    fn new(kind: MarkKind, [first, second, third]: [u64; 3]) -> Option<Self> {
        let packet = NonZeroU32::new((first >> 32) as u32).map(Packet);
        let load = Load { buffers: first & 0xffff_ffff, bytes: second, key: third, packet };
        Some(match kind {
            MarkKind::Element => {
                Self::Element { bin: first, is_bin: second != 0, role: Role::from_repr(third as usize)? }
            }
            MarkKind::Pad => Self::Pad { parent: first, kind: PadKind::from_repr(second as usize)? },
            MarkKind::Live => Self::Live,
            MarkKind::Linking => Self::Linking { sink: first },
            MarkKind::Linked => Self::Linked { sink: first },
            MarkKind::Unlinked => Self::Unlinked { sink: first },
            MarkKind::Destroyed => Self::Destroyed,
            MarkKind::Caps => Self::Caps,
            MarkKind::Segment => Self::Segment { shift_ns: first as i64 },
            MarkKind::Push => Self::Push(load),
            MarkKind::Pushed => Self::Pushed { was_unlinked: first != 0 },
            MarkKind::Pull => Self::Pull,
            MarkKind::Pulled => Self::Pulled(load),
            MarkKind::Event => Self::Event { kind: EventKind::from_repr(first as usize)?, ns: second },
            MarkKind::PadQuery => Self::PadQuery,
            MarkKind::ElementQuery => Self::ElementQuery,
            MarkKind::StateChange => Self::StateChange,
            MarkKind::Task => Self::Task,
            MarkKind::Job => Self::Job,
            MarkKind::Worker => Self::Worker,
            MarkKind::Leave => Self::Leave(Span::from_repr(first as usize)?),
            MarkKind::HandOver => Self::HandOver,
            MarkKind::Dropped => Self::Dropped,
            MarkKind::ProcessClock => Self::ProcessClock { cpu_ns: first },
            MarkKind::Clock => Self::Clock,
        })
    }
}

impl Note {
    #[inline(always)]
    pub fn to_record(self) -> NoteRecord {
        let reading = self.reading.unwrap_or_default();
        NoteRecord {
            object: self.object,
            values: self.mark.values(),
            cpu_ns: reading.cpu_ns,
            own_ns: reading.own_ns.try_into().unwrap_or(u32::MAX),
            kind: MarkKind::from(self.mark) as u16,
            has_reading: self.reading.is_some(),
            slept: reading.slept,
        }
    }

    /// Also returns the text that follows it.
    #[inline]
    pub fn parse(body: &[u8]) -> Option<(Self, &[u8])> {
        let (record, text) = NoteRecord::parse(body)?;
        let mark = Mark::new(MarkKind::from_repr(record.kind.into())?, record.values)?;
        let reading = Reading { cpu_ns: record.cpu_ns, slept: record.slept, own_ns: record.own_ns.into() };
        Some((Self { mark, object: record.object, reading: record.has_reading.then_some(reading) }, text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use zerocopy::IntoBytes;

    #[test]
    fn packets_are_ordered_across_the_wrap_and_only_within_a_stream() {
        let packet = |kind, [high, low]: [u8; 2], stream| {
            Packet::from_header([0x80, kind, high, low, 0, 0, 0, 0, 0, 0, 0, stream])
        };
        let last = packet(96, [255, 255], 1).unwrap();
        assert_eq!(packet(96 | 128, [0, 2], 1).unwrap().after(last), Some(3));
        assert_eq!(packet(96, [255, 250], 1).unwrap().after(last), Some(-5));
        assert_eq!(packet(96, [0, 2], 2).unwrap().after(last), None);
        assert_eq!(packet(200, [0, 2], 1), None);
    }

    #[test]
    fn every_mark_survives_the_wire() {
        let readings = [
            None,
            Some(Reading { cpu_ns: 1 << 56, slept: true, own_ns: 9 }),
            Some(Reading { cpu_ns: 0, slept: false, own_ns: 0 }),
        ];
        for (kind, reading) in (0..).map_while(MarkKind::from_repr).zip(readings.into_iter().cycle()) {
            let mark = Mark::new(kind, [1, 2, 1]).unwrap();
            assert_eq!(MarkKind::from(mark), kind);
            let note = Note { mark, object: u64::MAX, reading };
            let body = [note.to_record().as_bytes(), b"text"].concat();
            assert_eq!(Note::parse(&body), Some((note, &b"text"[..])));
            assert_eq!(Note::parse(&body[..47]), None);
        }
    }
}
