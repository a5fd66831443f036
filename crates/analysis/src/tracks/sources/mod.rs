//! The adapters that present a capture's events as slices and points.

mod contexts;
mod counters;
mod declared;
mod elements;
mod memory;
mod pipeline;
mod ranges;

use super::{Sink, SourceId, Track, TrackKey};
use crate::scope::Scope;
use framelight_capture::{Block, Capture, Facts, ThreadId};

#[derive(Clone, Copy, PartialEq)]
pub enum Purpose {
    Timeline,
    /// An export has room for a few tracks that the timeline does without.
    Export,
    /// One row of a dense track is read again, and its source must present nothing else.
    CloseLook {
        owner: ThreadId,
        track: TrackKey,
    },
}

#[derive(Clone, Copy)]
pub struct Request<'a> {
    pub capture: &'a Capture,
    /// The capture's.
    pub facts: &'a Facts,
    /// A source presents only what lies in it.
    pub scope: &'a Scope,
    pub purpose: Purpose,
}

impl<'a> Request<'a> {
    pub fn new(capture: &'a Capture, scope: &'a Scope, purpose: Purpose) -> Self {
        Self { capture, facts: capture.facts(), scope, purpose }
    }
}

pub(super) trait Source {
    /// A source of dense tracks must be able to begin at any block.
    fn read(&mut self, number: usize, block: &Block, sink: &mut dyn Sink);

    /// The next block is damaged, or there is none. What is still open is presented, and forgotten.
    fn interrupt(&mut self, _: &mut dyn Sink) {}

    /// The last block has been read, and the source has been interrupted.
    fn finish(&mut self, _: &mut dyn Sink) {}

    /// The name of a row on the timeline, once all blocks have been read.
    fn row_name(&self, _owner: ThreadId, track: &Track) -> String {
        track.title.clone()
    }
}

const ALL: [SourceId; 7] = [
    SourceId::Declared,
    SourceId::Elements,
    SourceId::Pipeline,
    SourceId::Ranges,
    SourceId::Contexts,
    SourceId::Counters,
    SourceId::Memory,
];

pub(super) fn open<'a>(source: SourceId, request: Request<'a>) -> Box<dyn Source + 'a> {
    match source {
        SourceId::Declared => Box::new(declared::Declared::new(request)),
        SourceId::Elements => Box::new(elements::Elements::new(request)),
        SourceId::Pipeline => Box::new(pipeline::PipelineFigures::new(request)),
        SourceId::Ranges => Box::new(ranges::Ranges::new(request)),
        SourceId::Contexts => Box::new(contexts::Contexts::new(request)),
        SourceId::Counters => Box::new(counters::Counters::new(request)),
        SourceId::Memory => Box::new(memory::Memory::new(request)),
    }
}

/// All sources, reading a capture from its first block.
pub struct Sources<'a> {
    /// In the order of [`SourceId`].
    sources: [Box<dyn Source + 'a>; ALL.len()],
    next_block: usize,
}

impl<'a> Sources<'a> {
    pub fn new(request: Request<'a>) -> Self {
        Self { sources: ALL.map(|source| open(source, request)), next_block: 0 }
    }

    /// Takes every block in order, with `None` for one that is damaged.
    pub fn read(&mut self, block: Option<&Block>, sink: &mut dyn Sink) {
        for source in &mut self.sources {
            match block {
                Some(block) => source.read(self.next_block, block, sink),
                None => source.interrupt(sink),
            }
        }
        self.next_block += 1;
    }

    pub fn finish(&mut self, sink: &mut dyn Sink) {
        for source in &mut self.sources {
            source.interrupt(sink);
            source.finish(sink);
        }
    }

    pub fn row_name(&self, owner: ThreadId, track: &Track) -> String {
        self.sources[track.key.source as usize].row_name(owner, track)
    }
}
