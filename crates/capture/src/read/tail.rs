//! Reads a capture while it is being written, from the bytes that its writer gives out.

use crate::encoding::bytes::Input;
use crate::encoding::container::kind;
use crate::encoding::splitter::Splitter;
use crate::model::facts::Facts;
use crate::model::names::{Names, Tables};
use crate::model::summary::{LateReturn, Summary};
use crate::read::block::Block;
use crate::read::call::Ending;
use crate::read::whole_file::WholeFile;
use std::collections::VecDeque;

/// A block waits for this many more while one of its calls still runs. That call then has no duration.
const MOST_WAITING: usize = 3;

#[derive(Default)]
pub struct Tail {
    pub names: Names,
    pub facts: Facts,
    splitter: Splitter,
    whole_file: WholeFile,
    waiting: VecDeque<Vec<u8>>,
}

impl Tail {
    pub fn feed(&mut self, bytes: &[u8]) {
        let mut splitter = std::mem::take(&mut self.splitter);
        splitter.feed(bytes, |kind, payload| match kind {
            kind::TABLES => self.add_tables(payload),
            kind::BLOCK => self.add_block(payload),
            _ => {}
        });
        self.splitter = splitter;
    }

    fn add_tables(&mut self, payload: &[u8]) {
        let Some(tables) = Tables::decode(payload) else { return };
        // Threads and elements that have ended would otherwise pile up.
        if tables.checkpoint {
            self.facts = Facts::default();
        }
        tables.add_to(&mut self.names, &mut self.facts);
    }

    fn add_block(&mut self, payload: &[u8]) {
        let Some(summary) = Summary::take(&mut Input(payload)) else { return };
        for span in &summary.frames {
            self.whole_file.sources.insert(span.pid, span.progress.1.source());
            self.whole_file.frames.insert(span.pid, u64::MAX);
        }
        self.whole_file.returns.extend(summary.returns.into_iter().map(|late| (late.call, late)));
        self.waiting.push_back(payload.to_vec());
    }

    /// A block that [is paused](Block::is_paused) is a break in the run, and its calls do not count.
    pub fn next_block(&mut self) -> Option<Block> {
        let decode = |tail: &Self| Block::decode(tail.waiting.front()?, &tail.names, &tail.whole_file);
        let mut block = decode(self)?;
        let running: Vec<_> = (0..block.len()).filter(|&index| block.ending(index) == Ending::Lost).collect();
        if !running.is_empty() {
            if self.waiting.len() <= MOST_WAITING {
                return None;
            }
            for call in running.into_iter().map(|index| block.call_id(index)) {
                self.whole_file
                    .returns
                    .insert(call, LateReturn { call, duration_ns: None, outputs: Vec::new() });
            }
            block = decode(self)?;
        }
        self.waiting.pop_front();
        self.whole_file.returns.retain(|&call, _| call >= block.call_ids().end);
        Some(block)
    }
}
