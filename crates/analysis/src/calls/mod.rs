//! Finds calls, reading only the blocks that the index says may hold them.

pub mod describe;
pub mod functions;
pub mod number_set;
pub mod structures;

use crate::calls::number_set::NumberSet;
use crate::handles::Labels;
use crate::read_ahead;
use framelight_capture::{
    Block, Call, CallId, Capture, Event, EventKind, FrameNumber, FrameSpan, Item, Names, Remark, Summary,
    Topic,
};
use regex::Regex;
use std::ops::{Range, RangeInclusive};

/// Calls that meet every condition that is set.
#[derive(Clone, Default)]
pub struct Selection {
    pub pid: Option<u32>,
    pub ids: Option<NumberSet<CallId>>,
    pub frames: Option<NumberSet<FrameNumber>>,
    pub starts_ns: Option<RangeInclusive<u64>>,
}

impl Selection {
    fn may_be_in(&self, summary: &Summary) -> bool {
        if let Some(ids) = &self.ids
            && !ids.overlaps(summary.calls.start..=summary.calls.end.saturating_sub(1))
        {
            return false;
        }
        if let Some(starts) = &self.starts_ns
            && (summary.first_start_ns > *starts.end() || summary.last_start_ns < *starts.start())
        {
            return false;
        }
        if self.pid.is_none() && self.frames.is_none() {
            return true;
        }
        summary.frames.iter().any(|span: &FrameSpan| {
            self.pid.is_none_or(|pid| pid == span.pid)
                && self.frames.as_ref().is_none_or(|frames| frames.overlaps(span.before..=span.after))
        })
    }

    /// The numbers of the blocks worth reading.
    pub fn blocks<'a>(&'a self, capture: &'a Capture) -> impl Iterator<Item = usize> + 'a {
        capture
            .summaries()
            .enumerate()
            .filter(|(_, summary)| self.may_be_in(summary))
            .map(|(number, _)| number)
    }

    /// The indices of the block's calls that may be selected.
    pub fn places(&self, block: &Block) -> Range<usize> {
        let mut start = 0;
        let mut end = block.len();
        if let Some(starts_ns) = &self.starts_ns {
            start = block.starts.partition_point(|ns| ns < starts_ns.start());
            end = block.starts.partition_point(|ns| ns <= starts_ns.end());
        }
        if let Some(ids) = self.ids.as_ref().map(NumberSet::bounds) {
            let index_of =
                |id: CallId| id.since(block.first_call).unwrap_or(0).min(block.len() as u64) as usize;
            start = start.max(index_of(*ids.start()));
            end = end.min(index_of(ids.end().saturating_add(1)));
        }
        if let Some(frames) = self.frames.as_ref().map(NumberSet::bounds) {
            let within = block.places_of_frames(frames);
            start = start.max(within.start);
            end = end.min(within.end);
        }
        start..end
    }

    /// Whether a call at one of the indices that [`Self::places`] gave is selected.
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
        for block in self.blocks(capture).filter_map(|number| capture.listed_block(number)) {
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

    /// Formats the selected calls with `write` on several threads, and gives the text to `take` in order, a
    /// block at a time.
    pub fn write_all<E>(
        &self,
        capture: &Capture,
        write: impl Fn(&mut String, &Call) + Sync,
        mut take: impl FnMut(&str) -> Result<(), E>,
    ) -> Result<(), E> {
        let digest = |block: &Block| {
            let mut text = String::new();
            for call in self.calls(capture, block) {
                write(&mut text, &call);
            }
            text
        };
        let numbers: Vec<_> = self.blocks(capture).collect();
        let read = |&number: &usize| capture.listed_block(number).map(|block| digest(&block));
        read_ahead::try_for_each_read(&numbers, read, |read| match read {
            Some(text) => take(&text),
            None => Ok(()),
        })
    }

    pub fn for_each(&self, capture: &Capture, mut visit: impl FnMut(Call)) {
        let Ok(()) = self.try_for_each(capture, |call| {
            visit(call);
            Ok::<_, std::convert::Infallible>(())
        });
    }
}

/// What `--grep` matches: functions by their names or, if no name in the capture matches, calls by their
/// text.
pub enum Search {
    /// Whether each function matches, by function id.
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

    pub fn finds(&self, call: &Call, labels: &Labels) -> bool {
        match self {
            Self::Functions(matches) => matches[usize::from(call.function)],
            Self::Text(pattern) => {
                let mut text = String::new();
                describe::write_call(&mut text, call, labels);
                pattern.is_match(&text)
            }
        }
    }
}

/// Decodes the call with this id and passes it to `look`. Returns `None` if the capture lacks it.
pub fn with_call<R>(capture: &Capture, id: CallId, look: impl FnOnce(Call) -> R) -> Option<R> {
    let number = capture.seek(|summary| summary.calls.end <= id);
    // A frame may run a command that was recorded in the pause before it.
    let is_replayed = capture.facts().recording.pauses_between_frames();
    let block = if is_replayed { capture.replayed_block(number) } else { capture.block(number) }?;
    block.call(capture.names(), id.since(block.first_call)? as usize).map(look)
}

/// Where the program made a call, if the probe recorded that.
pub fn caller_of(capture: &Capture, id: CallId) -> Option<String> {
    remark_on(capture, id, Topic::Caller).map(|remark| remark.text)
}

/// The probe's last remark of this topic about a call.
pub fn remark_on(capture: &Capture, id: CallId, topic: Topic) -> Option<Remark> {
    let first = capture.seek(|summary| summary.calls.end <= id);
    // A remark is about its thread's latest call. This holds the thread while that call is ours.
    let mut calling_thread = None;
    let mut found = None;
    // A long call's remarks are in the next block.
    for block in (first..first + 2).filter_map(|number| capture.block(number)) {
        block.for_each_item(|item| match item {
            Item::Call(index) => {
                let thread = block.threads[usize::from(block.callers[index])];
                if block.call_id(index) == id {
                    calling_thread = Some(thread);
                } else if calling_thread == Some(thread) {
                    calling_thread = None;
                }
            }
            Item::Event(thread, Event { kind: EventKind::Remark(remark), .. })
                if calling_thread == Some(thread) && remark.topic == topic =>
            {
                found = Some((**remark).clone())
            }
            Item::Event(..) => {}
        });
        if calling_thread.is_none() {
            break;
        }
    }
    found
}
