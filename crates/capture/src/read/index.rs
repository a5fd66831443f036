//! Where a capture's records are: read from its index or, failing that, found by a scan.

use crate::encoding::bytes::Input;
use crate::encoding::container::{HEADER_BYTES, PREAMBLE_BYTES, Records, kind};
use crate::model::ids::CallId;
use crate::model::summary::Summary;

const FOOTER_BYTES: u64 = HEADER_BYTES as u64 + 8;

#[derive(Default)]
pub struct Index {
    pub tables: Vec<u64>,
    pub packs: Vec<u64>,
    pub blocks: Vec<(u64, Summary)>,
}

impl Index {
    pub fn read(records: &Records) -> Option<Self> {
        let footer_offset = records.bytes.checked_sub(FOOTER_BYTES)?;
        let offset = u64::from_le_bytes(records.payload(footer_offset, kind::FOOTER)?.try_into().ok()?);
        // Otherwise bytes were added or removed, and the offsets are wrong.
        if offset.checked_add(records.header(offset)?.record_bytes()) != Some(footer_offset) {
            return None;
        }
        let payload = records.payload(offset, kind::INDEX)?;
        let mut input = Input(&payload);
        let mut index = Self::default();
        while !input.0.is_empty() {
            match (input.varint()?, input.varint()?) {
                (kind::TABLES, offset) => index.tables.push(offset),
                (kind::PACK, offset) => index.packs.push(offset),
                (kind::BLOCK, offset) => index.add_block(offset, Summary::take(&mut input)?)?,
                _ => return None,
            }
        }
        Some(index)
    }

    /// `None` if the block is out of order.
    fn add_block(&mut self, offset: u64, summary: Summary) -> Option<()> {
        let follows = |(_, last): &(u64, Summary)| {
            last.calls.end <= summary.calls.start && last.last_start_ns <= summary.first_start_ns
        };
        if !self.blocks.last().is_none_or(follows) {
            return None;
        }
        self.blocks.push((offset, summary));
        Some(())
    }

    /// Finds every intact record from where `place` is, moves that on, and says in `damage` what else there is.
    pub fn scan(records: &Records, place: &mut ScanPlace, damage: &mut Vec<String>) -> Self {
        let mut index = Self::default();
        while place.offset < records.bytes {
            let offset = place.offset;
            let header = records.header(offset);
            let intact = header.as_ref().and_then(|header| {
                let payload = records.payload(offset, header.kind)?;
                match header.kind {
                    kind::TABLES => index.tables.push(offset),
                    kind::PACK => index.packs.push(offset),
                    kind::BLOCK => {
                        let summary = Summary::take(&mut Input(&payload))?;
                        place.pass(&summary, damage)?;
                        index.blocks.push((offset, summary));
                    }
                    kind::INDEX | kind::FOOTER => place.has_met_index = true,
                    _ => {}
                }
                Some(offset + header.record_bytes())
            });
            let Some(next) = intact.or_else(|| records.next_header(offset + 1, records.bytes)) else { break };
            if intact.is_none() {
                damage.push(format!("bytes {offset} to {} are damaged", next - 1));
            }
            place.offset = next;
        }
        index
    }
}

/// How far a scan has come. In a file that grows, it goes on from there.
#[derive(Clone, Copy)]
pub struct ScanPlace {
    pub offset: u64,
    pub next_call: CallId,
    last_start_ns: u64,
    /// The writer finished the file.
    pub has_met_index: bool,
}

impl ScanPlace {
    pub const START: Self =
        Self { offset: PREAMBLE_BYTES, next_call: CallId(0), last_start_ns: 0, has_met_index: false };

    /// `None` if the block is out of order.
    fn pass(&mut self, summary: &Summary, damage: &mut Vec<String>) -> Option<()> {
        if summary.calls.start < self.next_call || summary.first_start_ns < self.last_start_ns {
            return None;
        }
        if summary.calls.start > self.next_call {
            damage.push(format!("calls {} to {} are missing", self.next_call, summary.calls.start - 1));
        }
        self.next_call = summary.calls.end;
        self.last_start_ns = summary.last_start_ns;
        Some(())
    }

    /// What to say of a file that had to be scanned, and that nobody is writing.
    pub fn reason(&self) -> String {
        if self.has_met_index {
            "the index at the end of the file is damaged, and was rebuilt".into()
        } else {
            format!("the file is cut short: any calls from {} on are missing", self.next_call)
        }
    }
}
