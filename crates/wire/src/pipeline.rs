//! What the probe notes of a media pipeline.
//!
//! The probe names elements and pads by their addresses, and keeps no graph and no stack. The
//! recorder has both, so it alone decides which element a thread is working for.

/// Each says what its note's `object`, `values` and text are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mark {
    /// An element; its bin or 0, and whether it is a bin itself; its name, factory and type, with NULs between.
    Element,
    /// A pad; its parent or 0, and one of [`pad`]; its name.
    Pad,
    /// A source pad; the sink pad that it is about to be linked to, if both are free.
    Linking,
    /// A source pad; its sink pad.
    Linked,
    Unlinked,
    /// Any object. Its address may be used again at once.
    Destroyed,
    /// A source pad; no values; the format that it now sends.
    Caps,
    /// The pad that sends; buffers, bytes, and a key that tells the first buffer from its neighbours.
    Push,
    /// The pad that asks.
    Pull,
    /// The pad that sends; one of [`event`], and the lateness that it reports.
    Event,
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
    /// The object of a mark above, which has ended; for a pull, the values of a push, and for a push,
    /// whether it failed for want of a link.
    Leave(Span),
    /// A token, under which another thread will work for this one.
    HandOver,
    /// An element that dropped a buffer for being late.
    Dropped,
    /// No object; the whole process's CPU time.
    ProcessClock,
    /// Only the reading.
    Clock,
}

/// The marks that are entered and left.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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

/// Set in the key of a buffer that has only its address to go by.
pub const ADDRESS_KEY: u64 = 1 << 62;

pub mod pad {
    pub const REAL: u64 = 0;
    /// A bin's pad, which stands for one inside it.
    pub const GHOST: u64 = 1;
    /// The inner face of a ghost pad, which is its parent.
    pub const PROXY: u64 = 2;
}

pub mod event {
    pub const OTHER: u64 = 0;
    pub const FLUSH: u64 = 1;
    pub const QUALITY: u64 = 2;
}

#[rustfmt::skip]
const MARKS: [Mark; 28] = {
    use Mark::*;
    [
        Push, Leave(Span::Push), Pull, Leave(Span::Pull), Event, Leave(Span::Event), PadQuery, Leave(Span::PadQuery),
        ElementQuery, Leave(Span::ElementQuery), StateChange, Leave(Span::StateChange), Task, Leave(Span::Task),
        Job, Leave(Span::Job), Worker, HandOver, Element, Pad, Linking, Linked, Unlinked, Destroyed, Caps, Dropped,
        ProcessClock, Clock,
    ]
};

/// The thread's CPU clock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    pub values: [u64; 3],
    pub reading: Option<Reading>,
}

impl Note {
    #[inline(always)]
    pub fn to_words(self) -> [[u8; 8]; 6] {
        let code = MARKS.iter().take_while(|&&other| other != self.mark).count() as u64;
        let reading = self.reading.map_or(0, |read| read.cpu_ns << 2 | u64::from(read.slept) << 1 | 1);
        let [first, second, third] = self.values;
        [reading << 5 | code, self.reading.map_or(0, |read| read.own_ns), self.object, first, second, third]
            .map(u64::to_le_bytes)
    }

    /// Also returns the text that follows it.
    #[inline]
    pub fn parse(body: &[u8]) -> Option<(Self, &[u8])> {
        let (words, text) = body.split_first_chunk::<48>()?;
        let words: [[u8; 8]; 6] = words.as_chunks().0.try_into().ok()?;
        let [head, own_ns, object, values @ ..] = words.map(u64::from_le_bytes);
        let reading =
            (head & 32 != 0).then_some(Reading { cpu_ns: head >> 7, slept: head & 64 != 0, own_ns });
        Some((Self { mark: *MARKS.get(head as usize & 31)?, object, values, reading }, text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_mark_survives_the_wire() {
        let readings = [
            None,
            Some(Reading { cpu_ns: 1 << 56, slept: true, own_ns: 9 }),
            Some(Reading { cpu_ns: 0, slept: false, own_ns: 0 }),
        ];
        for (mark, reading) in MARKS.into_iter().zip(readings.into_iter().cycle()) {
            let note = Note { mark, object: u64::MAX, values: [1, 2, 3], reading };
            let body = [note.to_words().as_flattened(), b"text"].concat();
            assert_eq!(Note::parse(&body), Some((note, &b"text"[..])));
            assert_eq!(Note::parse(&body[..47]), None);
        }
    }
}
