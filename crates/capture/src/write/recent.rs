//! The latest part of a capture that is being written, in bounded memory.
//!
//! The flight recorder keeps the writer's own records, so saving a window decodes nothing. Blocks simply
//! fall off the old end. Name tables cannot, since later blocks use their names, so they are kept until a
//! *checkpoint*, a table that repeats all that is still true, falls off too.

use crate::encoding::container::kind;
use crate::encoding::splitter::Splitter;
use crate::model::facts::{Fact, Window};
use crate::model::names::Tables;
use crate::write::writer::Writer;
use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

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
                let record = Record { kind, payload: payload.into(), written_ns: now_ns, is_checkpoint };
                self.bytes += record.bytes();
                self.records.push_back(record);
            }
        });
        while self.bytes > Self::MOST_BYTES && self.drop_oldest() {}
    }

    fn drop_oldest(&mut self) -> bool {
        let Some(oldest) = self.records.pop_front() else { return false };
        if oldest.kind == kind::BLOCK {
            self.bytes -= oldest.bytes();
            self.since_ns = oldest.written_ns;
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
        let mut writer = Writer::new(out, Box::new(()))?;
        for record in &self.records {
            writer.copy_record(record.kind, &record.payload)?;
        }
        let till_ns = self.records.last().map_or(0, |last| last.written_ns);
        writer.fact(Fact::Window(Window { from_ns: self.from_ns, till_ns, reason }));
        writer.finish().map(drop)
    }
}
