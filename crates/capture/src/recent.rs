//! The latest part of a capture that is being written, in bounded memory.

use crate::container::{HEADER_BYTES, Header, PREAMBLE_BYTES, kind};
use crate::facts::{Fact, Window};
use crate::names::Tables;
use crate::writer::Writer;
use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

/// Cuts what a writer gives out into its records.
#[derive(Default)]
pub(crate) struct Splitter {
    is_past_preamble: bool,
    unread: Vec<u8>,
}

impl Splitter {
    /// `take` gets each record's kind and payload.
    pub fn feed(&mut self, bytes: &[u8], mut take: impl FnMut(u32, &[u8])) {
        self.unread.extend_from_slice(bytes);
        let mut done = if self.is_past_preamble { 0 } else { PREAMBLE_BYTES as usize };
        while let Some(header) = self.unread.get(done..).and_then(Header::parse)
            && let Some(payload) = self.unread.get(done + HEADER_BYTES..done + header.record_bytes() as usize)
        {
            take(header.kind, payload);
            done += header.record_bytes() as usize;
        }
        if done <= self.unread.len() {
            self.is_past_preamble = true;
            self.unread.drain(..done);
        }
    }
}

#[derive(Clone)]
struct Record {
    kind: u32,
    payload: Arc<[u8]>,
    /// All that is in it had happened by then.
    written_ns: u64,
    is_checkpoint: bool,
}

impl Record {
    fn bytes(&self) -> usize {
        self.payload.len() + 2 * size_of::<Self>()
    }
}

/// Invariant: `earlier` has every table of names that has left `records` since the last checkpoint that did.
#[derive(Default)]
pub struct Recent {
    splitter: Splitter,
    earlier: Vec<Record>,
    records: VecDeque<Record>,
    bytes: usize,
    /// When the last block that has gone was written.
    since_ns: u64,
}

/// What it takes to write a part as a capture of its own.
pub struct Excerpt {
    records: Vec<Record>,
    pub from_ns: u64,
}

impl Recent {
    pub const MOST_BYTES: usize = 64 << 20;

    pub fn feed(&mut self, bytes: &[u8], now_ns: u64) {
        self.splitter.feed(bytes, |kind, payload| {
            if [kind::TABLES, kind::BLOCK].contains(&kind) {
                let is_checkpoint =
                    kind == kind::TABLES && Tables::decode(payload).is_some_and(|tables| tables.checkpoint);
                self.records.push_back(Record {
                    kind,
                    payload: payload.into(),
                    written_ns: now_ns,
                    is_checkpoint,
                });
                self.bytes += self.records.back().map_or(0, Record::bytes);
            }
        });
        while self.bytes > Self::MOST_BYTES && self.drop_oldest() {}
    }

    fn drop_oldest(&mut self) -> bool {
        let Some(oldest) = self.records.pop_front() else { return false };
        if oldest.kind == kind::BLOCK {
            (self.bytes, self.since_ns) = (self.bytes - oldest.bytes(), oldest.written_ns);
            return true;
        }
        // A checkpoint comes twice, and both copies are kept.
        if oldest.is_checkpoint && !self.earlier.last().is_some_and(|last| last.is_checkpoint) {
            self.bytes -= self.earlier.drain(..).map(|record| record.bytes()).sum::<usize>();
        }
        self.earlier.push(oldest);
        true
    }

    pub fn forget_before(&mut self, ns: u64) {
        while self.records.front().is_some_and(|oldest| oldest.written_ns < ns) && self.drop_oldest() {}
    }

    /// From `from_ns`, or as early as it still can, to now.
    pub fn excerpt(&self, from_ns: u64) -> Excerpt {
        let mut part = Self {
            splitter: Splitter::default(),
            earlier: self.earlier.clone(),
            records: self.records.clone(),
            ..*self
        };
        part.forget_before(from_ns);
        Excerpt { from_ns: part.since_ns, records: part.earlier.into_iter().chain(part.records).collect() }
    }
}

impl Excerpt {
    pub fn write(&self, out: impl Write, reason: String) -> io::Result<()> {
        let (mut writer, till_ns) =
            (Writer::new(out, Box::new(()))?, self.records.last().map_or(0, |last| last.written_ns));
        self.records.iter().try_for_each(|record| writer.copy_record(record.kind, &record.payload))?;
        writer.fact(Fact::Window(Window { from_ns: self.from_ns, till_ns, reason }));
        writer.finish().map(drop)
    }
}
