//! Finds calls, reading only the blocks that the index says may hold them.

pub mod describe;
pub mod functions;
pub mod number_set;

use crate::calls::number_set::NumberSet;
use crate::read_ahead;
use framelight_capture::{Block, Call, Capture, Event, EventKind, FrameSpan, Item, Names, Summary, Topic};
use regex::Regex;
use std::ops::{Range, RangeInclusive};

/// Calls that meet every condition that is set.
#[derive(Clone, Default)]
pub struct Selection {
    pub pid: Option<u32>,
    pub ids: Option<NumberSet>,
    pub frames: Option<NumberSet>,
    pub starts_ns: Option<RangeInclusive<u64>>,
}

impl Selection {
    fn may_be_in(&self, summary: &Summary) -> bool {
        let has_frames = |span: &FrameSpan| {
            self.pid.is_none_or(|pid| pid == span.pid)
                && self.frames.as_ref().is_none_or(|frames| frames.overlaps(span.before..=span.after))
        };
        self.ids
            .as_ref()
            .is_none_or(|ids| ids.overlaps(summary.calls.start..=summary.calls.end.saturating_sub(1)))
            && self.starts_ns.as_ref().is_none_or(|starts| {
                summary.first_start_ns <= *starts.end() && *starts.start() <= summary.last_start_ns
            })
            && (self.pid.is_none() && self.frames.is_none() || summary.frames.iter().any(has_frames))
    }

    /// The numbers of the blocks worth reading.
    pub fn blocks<'a>(&'a self, capture: &'a Capture) -> impl Iterator<Item = usize> + 'a {
        capture
            .summaries()
            .enumerate()
            .filter(|(_, summary)| self.may_be_in(summary))
            .map(|(number, _)| number)
    }

    /// The part of a block worth looking at.
    pub fn places(&self, block: &Block) -> Range<usize> {
        let mut places = 0..block.len();
        if let Some(starts) = &self.starts_ns {
            places.start = block.starts.partition_point(|start| start < starts.start());
            places.end = block.starts.partition_point(|start| start <= starts.end());
        }
        if let Some(ids) = self.ids.as_ref().map(NumberSet::bounds) {
            let place = |id: u64| id.saturating_sub(block.first_call).min(block.len() as u64) as usize;
            places =
                places.start.max(place(*ids.start()))..places.end.min(place(ids.end().saturating_add(1)));
        }
        if let Some(frames) = self.frames.as_ref().map(NumberSet::bounds) {
            let within = block.places_of_frames(frames);
            places = places.start.max(within.start)..places.end.min(within.end);
        }
        places
    }

    /// For a call among the block's `places`.
    pub fn accepts(&self, call: &Call) -> bool {
        self.pid.is_none_or(|pid| pid == call.thread.pid)
            && self.ids.as_ref().is_none_or(|ids| ids.contains(call.id))
            && self
                .frames
                .as_ref()
                .is_none_or(|frames| call.frame().is_some_and(|frame| frames.contains(frame)))
    }

    pub fn try_for_each<E>(
        &self,
        capture: &Capture,
        mut visit: impl FnMut(Call) -> Result<(), E>,
    ) -> Result<(), E> {
        for block in self.blocks(capture).filter_map(|number| capture.block(number)) {
            self.calls(capture, &block).try_for_each(&mut visit)?;
        }
        Ok(())
    }

    pub(crate) fn calls<'a>(
        &'a self,
        capture: &'a Capture,
        block: &'a Block,
    ) -> impl Iterator<Item = Call<'a>> {
        self.places(block)
            .filter_map(|index| block.call(capture.names(), index))
            .filter(|call| self.accepts(call))
    }

    /// Gives what `write` makes of the calls, a block at a time. It runs on several threads.
    pub fn write_all<E>(
        &self,
        capture: &Capture,
        write: impl Fn(&mut String, &Call) + Sync,
        mut take: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        let digest = |block: &Block| {
            let mut text = String::new();
            self.calls(capture, block).for_each(|call| write(&mut text, &call));
            text
        };
        read_ahead::try_for_each_of(capture, &self.blocks(capture).collect::<Vec<_>>(), digest, |read| {
            read.map_or(Ok(()), |(text, _)| take(&text))
        })
    }

    pub fn for_each(&self, capture: &Capture, mut visit: impl FnMut(Call)) {
        let Ok(()) = self.try_for_each(capture, |call| {
            visit(call);
            Ok::<_, std::convert::Infallible>(())
        });
    }
}

/// Functions whose name matches or, if no name in the capture does, calls whose text matches.
pub enum Search {
    /// By function id.
    Functions(Vec<bool>),
    Text(Regex),
}

impl Search {
    pub fn new(names: &Names, pattern: Option<Regex>) -> Self {
        let mut matches = vec![pattern.is_none(); names.function_limit()];
        let Some(pattern) = pattern else { return Self::Functions(matches) };
        for (id, function) in names.functions() {
            matches[usize::from(id)] = pattern.is_match(&function.name);
        }
        if matches.contains(&true) { Self::Functions(matches) } else { Self::Text(pattern) }
    }

    pub fn finds(&self, call: &Call) -> bool {
        match self {
            Self::Functions(matches) => matches[usize::from(call.function)],
            Self::Text(pattern) => {
                let mut text = String::new();
                describe::write_call(&mut text, call);
                pattern.is_match(&text)
            }
        }
    }
}

/// Looks at one call.
pub fn with_call<R>(capture: &Capture, id: u64, look: impl FnOnce(Call) -> R) -> Option<R> {
    let block = capture.block(capture.seek(|summary| summary.calls.end <= id))?;
    block.call(capture.names(), id.checked_sub(block.first_call)? as usize).map(look)
}

/// Where the program made a call, if the probe told.
pub fn caller_of(capture: &Capture, id: u64) -> Option<String> {
    let (first, mut thread, mut found) = (capture.seek(|summary| summary.calls.end <= id), None, None);
    // A long call's remarks are in the next block.
    for block in (first..first + 2).filter_map(|number| capture.block(number)) {
        block.for_each_item(|item| match item {
            Item::Call(index) => {
                let own = block.threads[usize::from(block.callers[index])];
                thread = if block.first_call + index as u64 == id {
                    Some(own)
                } else {
                    thread.filter(|&thread| thread != own)
                };
            }
            Item::Event(own, Event { kind: EventKind::Remark(remark), .. })
                if Some(own) == thread && remark.topic == Topic::Caller =>
            {
                found = Some(remark.text.clone())
            }
            Item::Event(..) => {}
        });
        if thread.is_none() {
            break;
        }
    }
    found
}
