//! A run of calls in order of entry, decoded into columns.
//!
//! Most questions need only each call's function, thread and times, so those columns are decoded at once.
//! The arguments are most of a block's bytes. They stay compressed until somebody asks for one, and are
//! stored grouped by function, since the rows of one function look alike and compress well together.

use super::call::{Call, Command, Ending};
use crate::encoding::bytes::Input;
use crate::encoding::columns::{Packed, take_column};
use crate::model::event::{Event, EventKind};
use crate::model::event_codec::take_events;
use crate::model::ids::{CallId, FrameNumber};
use crate::model::names::{FunctionId, Names};
use crate::model::summary::{MAX_NUMBER, Summary, ThreadId};
use crate::model::value::Row;
use crate::read::whole_file::WholeFile;
use std::collections::{BTreeMap, HashMap};
use std::ops::{Range, RangeInclusive};
use std::sync::OnceLock;

/// In `Block::durations`, any other value is a duration plus one.
const NEVER: u64 = 0;
const LOST: u64 = u64::MAX;
const ADDED: u64 = u64::MAX - 1;

#[derive(Clone, Copy)]
pub enum Item<'a> {
    /// By its place in the block.
    Call(usize),
    Event(ThreadId, &'a Event),
}

/// One process's frames in a block.
struct Frames {
    first: FrameNumber,
    /// The places of its presents among the block's calls.
    presents: Vec<usize>,
    /// How many it has in the whole capture.
    total: u64,
}

struct Rows {
    bytes: Vec<u8>,
    /// For each call, where its row begins.
    offsets: Vec<u32>,
}

pub struct Block {
    pub first_call: CallId,
    pub threads: Vec<ThreadId>,
    /// For each call, its function.
    pub functions: Vec<FunctionId>,
    /// For each call, its thread's place in `threads`.
    pub callers: Vec<u16>,
    /// For each call, when it began.
    pub starts: Vec<u64>,
    pub events: Vec<Event>,
    /// See [`crate::Capture::is_timed`].
    pub is_timed: bool,
    /// See [`Summary::is_paused`].
    pub is_paused: bool,
    /// A pause lies just before it, and the frame that follows is whole all the same.
    pub begins_part: bool,
    durations: Vec<u64>,
    /// For each thread, its process's place in `frames`.
    processes: Vec<usize>,
    frames: Vec<Frames>,
    late_outputs: BTreeMap<usize, Vec<u8>>,
    /// Where each function's rows begin, by id.
    sections: Vec<usize>,
    packed_rows: (usize, Vec<u8>),
    rows: OnceLock<Rows>,
}

impl Block {
    pub(crate) fn decode(payload: &[u8], names: &Names, whole_file: &WholeFile) -> Option<Self> {
        let input = &mut Input(payload);
        let mut summary = Summary::take(input)?;
        whole_file.choose_frames(&mut summary);
        let count = (summary.calls.end - summary.calls.start) as usize;
        let threads = input.list(|input| Some(ThreadId { pid: input.varint()?, tid: input.varint()? }))?;
        let functions: Vec<FunctionId> = take_column(input, count)?;
        let callers: Vec<u16> = take_column(input, count)?;
        let mut starts: Vec<u64> = take_column(input, count)?;
        let mut durations: Vec<u64> = take_column(input, count)?;

        if starts.iter().chain(&durations).fold(0, |all, &number| all | number) >= MAX_NUMBER {
            return None;
        }
        let mut idle_since = vec![summary.first_start_ns; threads.len()];
        let mut open = Vec::new();
        for (index, ((start, &duration), &caller)) in
            starts.iter_mut().zip(&durations).zip(&callers).enumerate()
        {
            let idle_since = idle_since.get_mut(usize::from(caller)).filter(|since| **since < MAX_NUMBER)?;
            *start += *idle_since;
            *idle_since = *start + duration.saturating_sub(1);
            if duration == NEVER {
                open.push(index);
            }
        }
        let mut late_outputs = BTreeMap::new();
        for index in open {
            let late = whole_file.returns.get(&(summary.calls.start + index as u64));
            durations[index] = late.map_or(LOST, |late| late.duration_ns.map_or(NEVER, |ns| ns + 1));
            late_outputs.insert(index, late.map(|late| late.outputs.clone()).unwrap_or_default());
        }
        if !whole_file.added.is_empty() {
            for (duration, function) in durations.iter_mut().zip(&functions) {
                if whole_file.added.contains(function) {
                    *duration = ADDED;
                }
            }
        }
        let events = take_events(Input(&Packed::take(input)?.unpack()?), &starts, threads.len())?;
        let mut events = whole_file.add_frames(events, &threads);
        whole_file.move_presents(&mut events, &threads, &summary, &callers);

        let mut sections = vec![usize::MAX; names.function_limit()];
        let mut offset = 0usize;
        for (function, bytes) in
            input.list(|input| Some((input.varint::<FunctionId>()?, input.varint::<usize>()?)))?
        {
            names.function(function)?;
            sections[usize::from(function)] = offset;
            offset = offset.checked_add(bytes)?;
        }
        let rows = Packed::take(input).filter(|rows| rows.raw_bytes == offset)?;
        if !functions
            .iter()
            .all(|&function| sections.get(usize::from(function)).is_some_and(|&at| at <= offset))
        {
            return None;
        }

        let places: HashMap<_, _> =
            summary.frames.iter().enumerate().map(|(place, span)| (span.pid, place)).collect();
        let processes: Vec<_> =
            threads.iter().map(|thread| places.get(&thread.pid).copied()).collect::<Option<_>>()?;
        let total = |pid| whole_file.frames.get(&pid).copied().unwrap_or(0);
        let frames = summary.frames.iter().map(|span| Frames {
            first: span.before,
            presents: Vec::new(),
            total: total(span.pid),
        });
        let mut frames: Vec<_> = frames.collect();
        for event in events.iter().filter(|event| matches!(event.kind, EventKind::Present { .. })) {
            frames[processes[usize::from(event.thread)]].presents.push(event.position);
        }
        Some(Self {
            first_call: summary.calls.start,
            is_timed: !whole_file.is_untimed,
            is_paused: summary.is_paused,
            begins_part: false,
            processes,
            frames,
            threads,
            functions,
            callers,
            starts,
            events,
            durations,
            late_outputs,
            sections,
            packed_rows: (rows.raw_bytes, rows.packed.to_vec()),
            rows: OnceLock::new(),
        })
    }

    pub fn len(&self) -> usize {
        self.functions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.functions.is_empty()
    }

    #[inline]
    pub fn call_id(&self, index: usize) -> CallId {
        self.first_call + index as u64
    }

    pub fn call_ids(&self) -> Range<CallId> {
        self.first_call..self.call_id(self.len())
    }

    #[inline]
    pub fn ending(&self, index: usize) -> Ending {
        match self.durations[index] {
            NEVER => Ending::Never,
            LOST => Ending::Lost,
            ADDED => Ending::Added,
            stored => Ending::Returned { duration_ns: stored - 1 },
        }
    }

    /// The frame that the process of the thread at this place was in when the block began.
    pub fn first_frame(&self, thread: usize) -> FrameNumber {
        self.frames[self.processes[thread]].first
    }

    /// The frame of the call at `index`, or `None` after its process's last present.
    pub(super) fn frame_of(&self, index: usize) -> Option<FrameNumber> {
        let frames = &self.frames[self.processes[usize::from(self.callers[index])]];
        let frame = frames.first + frames.presents.partition_point(|&present| present < index) as u64;
        (frame.0 < frames.total).then_some(frame)
    }

    /// The part of the block that holds every call, of any process, in these frames.
    pub fn places_of_frames(&self, wanted: RangeInclusive<FrameNumber>) -> Range<usize> {
        let start_of = |frames: &Frames, frame: FrameNumber| match frame.since(frames.first.next()) {
            None => 0,
            Some(before) => frames.presents.get(before as usize).map_or(self.len(), |present| present + 1),
        };
        let parts = self.frames.iter().map(|frames| {
            start_of(frames, *wanted.start())..start_of(frames, wanted.end().saturating_add(1))
        });
        parts
            .filter(|part| !part.is_empty())
            .reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))
            .unwrap_or(0..0)
    }

    /// `None` if its return was lost to damage, or it is not the program's.
    pub fn call<'a>(&'a self, names: &'a Names, index: usize) -> Option<Call<'a>> {
        let function = *self.functions.get(index)?;
        Some(Call {
            id: self.call_id(index),
            thread: self.threads[usize::from(self.callers[index])],
            function,
            signature: names.function(function)?,
            start_ns: self.starts[index],
            duration_ns: match self.ending(index) {
                Ending::Returned { duration_ns } => Some(duration_ns),
                Ending::Never => None,
                Ending::Lost | Ending::Added => return None,
            },
            block: self,
            names,
        })
    }

    pub fn calls<'a>(&'a self, names: &'a Names) -> impl Iterator<Item = Call<'a>> {
        (0..self.len()).filter_map(|index| self.call(names, index))
    }

    /// Its calls and events in order. A present comes after its call.
    #[inline]
    pub fn for_each_item<'a>(&'a self, mut visit: impl FnMut(Item<'a>)) {
        self.for_each_run(|places, event| {
            for index in places {
                visit(Item::Call(index));
            }
            if let Some((thread, event)) = event {
                visit(Item::Event(thread, event));
            }
        });
    }

    /// The same, as runs of calls and the event after each.
    #[inline]
    pub fn for_each_run<'a>(&'a self, mut visit: impl FnMut(Range<usize>, Option<(ThreadId, &'a Event)>)) {
        let mut done = 0;
        for event in &self.events {
            let end = event.position + usize::from(matches!(event.kind, EventKind::Present { .. }));
            visit(done..end, Some((self.threads[usize::from(event.thread)], event)));
            done = done.max(end);
        }
        visit(done..self.len(), None);
    }

    /// Unpacks the arguments now, and not at their first use.
    pub fn unpack(&self, names: &Names) {
        self.rows.get_or_init(|| self.unpack_rows(names));
    }

    #[inline]
    pub fn row(&self, names: &Names, index: usize) -> Row<'_> {
        let rows = self.rows.get_or_init(|| self.unpack_rows(names));
        let mut input = Input(rows.bytes.get(rows.offsets[index] as usize..).unwrap_or_default());
        let row =
            names.described(self.functions[index]).and_then(|&(_, layout)| Row::take(&mut input, layout));
        let row = row.unwrap_or_default();
        self.late_outputs.get(&index).map_or(row, |outputs| Row { outputs, ..row })
    }

    /// For a quick look at a call whose inputs have a fixed size: they begin these bytes.
    #[inline]
    pub fn bytes_from(&self, names: &Names, index: usize) -> &[u8] {
        let rows = self.rows.get_or_init(|| self.unpack_rows(names));
        rows.bytes.get(rows.offsets[index] as usize..).unwrap_or_default()
    }

    /// All that replay runs, in order: the program's calls, and the added ones among them.
    #[inline]
    pub fn commands<'a>(&'a self, names: &'a Names) -> impl Iterator<Item = Command<'a>> {
        let mut events = self.events.iter().peekable();
        let mut index = 0;
        let mut presents = None;
        let mut frames: Vec<_> = self.frames.iter().map(|frames| frames.first).collect();
        std::iter::from_fn(move || {
            let id = self.call_id(index);
            let command = |place: u16, function, row, frames: &[FrameNumber]| Command {
                id,
                has_id: false,
                ending: Ending::Added,
                start_ns: self.starts.get(index).copied().unwrap_or(0),
                thread: self.threads[usize::from(place)],
                frame: frames[self.processes[usize::from(place)]],
                presents: None,
                function,
                row,
            };
            while let Some(event) = events.next_if(|event| event.position <= index) {
                match &event.kind {
                    &EventKind::Present { surface } => presents = Some(surface),
                    EventKind::Added(added) => {
                        return Some(command(
                            event.thread,
                            added.function,
                            Row { inputs: &added.inputs, outputs: &[] },
                            &frames,
                        ));
                    }
                    _ => {}
                }
            }
            let caller = *self.callers.get(index)?;
            let call = command(caller, self.functions[index], self.row(names, index), &frames);
            let call =
                Command { has_id: true, ending: self.ending(index), presents: presents.take(), ..call };
            frames[self.processes[usize::from(caller)]] += u64::from(call.presents.is_some());
            index += 1;
            Some(call)
        })
    }

    fn unpack_rows(&self, names: &Names) -> Rows {
        let (raw_bytes, packed) = &self.packed_rows;
        let bytes = Packed { raw_bytes: *raw_bytes, packed }.unpack().unwrap_or_default();
        let mut next = self.sections.clone();
        let fixed_size = |id| {
            names.described(id as FunctionId).and_then(|(_, layout)| Some(layout.inputs? + layout.outputs?))
        };
        let sizes: Vec<_> = (0..next.len()).map(fixed_size).collect();
        let offset_of = |&function: &FunctionId| {
            let next = &mut next[usize::from(function)];
            let start = *next;
            if let Some(size) = sizes[usize::from(function)] {
                *next = (start + size).min(bytes.len());
            } else if let Some(&(_, layout)) = names.described(function) {
                let mut input = Input(bytes.get(start..).unwrap_or_default());
                Row::take(&mut input, layout);
                *next = bytes.len() - input.0.len();
            }
            start as u32
        };
        Rows { offsets: self.functions.iter().map(offset_of).collect(), bytes }
    }
}
