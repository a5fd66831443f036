//! Gathers calls into the columns of one block.

use crate::encoding::bytes::{Input, put_sized, put_varint, put_varints};
use crate::encoding::columns::{Effort, Packer};
use crate::model::event::Event;
use crate::model::event_codec::put_events;
use crate::model::names::FunctionId;
use crate::model::signature::Layout;
use crate::model::summary::{FrameSpan, MAX_NUMBER, Summary, ThreadId};
use crate::model::value::Row;
use std::io;

const STORM_NS_PER_CALL: u64 = 400;

/// Stands for a thread while its calls are written, so that a call needs no lookup.
#[derive(Debug)]
pub struct ThreadWriter {
    pub(crate) id: ThreadId,
    /// The block that `place` refers to.
    pub(crate) block: Option<u64>,
    pub(crate) place: u16,
    /// When its last call began or, if that has returned, ended.
    pub(crate) busy_until_ns: u64,
}

impl ThreadWriter {
    pub fn new(id: ThreadId) -> Self {
        Self { id, block: None, place: 0, busy_until_ns: 0 }
    }

    pub fn id(&self) -> ThreadId {
        self.id
    }
}

/// The rows of one function.
pub struct Section {
    pub layout: Layout,
    pub bytes: Vec<u8>,
    /// Outputs of varying size that came after their rows were written, each with where its row ends.
    pending_outputs: Vec<(usize, Vec<u8>)>,
}

impl Section {
    pub fn new(layout: Layout) -> Self {
        Self { layout, bytes: Vec::new(), pending_outputs: Vec::new() }
    }

    /// Completes the row that ends at `row_end`. Returns false if the outputs do not fit the function.
    pub fn set_outputs(&mut self, row_end: usize, outputs: &[u8]) -> bool {
        match self.layout.outputs {
            Some(bytes) if bytes != outputs.len() => return false,
            Some(bytes) => self.bytes[row_end - bytes..row_end].copy_from_slice(outputs),
            // Inserting them now would move the rows of other calls that are still running.
            None => self.pending_outputs.push((row_end, outputs.to_vec())),
        }
        true
    }

    /// Puts the pending outputs into their rows, once the block has all its calls.
    pub fn insert_outputs(&mut self) {
        if self.pending_outputs.is_empty() {
            return;
        }
        self.pending_outputs.sort_unstable_by_key(|&(row_end, _)| row_end);
        let rows = std::mem::take(&mut self.bytes);
        let mut copied = 0;
        for (row_end, outputs) in self.pending_outputs.drain(..) {
            // The row's last byte is the length of its empty outputs.
            self.bytes.extend_from_slice(&rows[copied..row_end - 1]);
            put_sized(&mut self.bytes, &outputs);
            copied = row_end;
        }
        self.bytes.extend_from_slice(&rows[copied..]);
    }

    /// A part of the wrong size can only come from a program that wrote over the probe's memory.
    #[inline(always)]
    fn put_part(&mut self, fixed: Option<usize>, part: &[u8]) {
        match fixed {
            Some(0) => {}
            Some(bytes) if bytes == part.len() => self.bytes.extend_from_slice(part),
            Some(bytes) => self.bytes.resize(self.bytes.len() + bytes, 0),
            None => put_sized(&mut self.bytes, part),
        }
    }

    pub fn rows(&self) -> impl Iterator<Item = Row<'_>> {
        let mut input = Input(&self.bytes);
        std::iter::from_fn(move || if input.0.is_empty() { None } else { Row::take(&mut input, self.layout) })
    }
}

#[derive(Default)]
pub struct Builder {
    pub summary: Summary,
    pub threads: Vec<ThreadId>,
    pub functions: Vec<FunctionId>,
    callers: Vec<u16>,
    starts: Vec<u64>,
    /// Each plus one, or 0 for a call that is still running.
    pub durations: Vec<u64>,
    pub events: Vec<Event>,
    /// By function id.
    pub sections: Vec<Section>,
    /// The size of the rows and of the late returns.
    pub variable_bytes: usize,
    /// It is to be written even if it has nothing, since it tells of a pause.
    pub marks_pause: bool,
}

impl Builder {
    #[inline(always)]
    pub fn push(
        &mut self,
        caller: u16,
        function: FunctionId,
        start_ns: u64,
        duration_ns: Option<u64>,
        row: Row,
    ) {
        self.functions.push(function);
        self.callers.push(caller);
        self.starts.push(start_ns);
        self.durations.push(duration_ns.map_or(0, |ns| ns + 1));
        let section = &mut self.sections[usize::from(function)];
        section.put_part(section.layout.inputs, row.inputs);
        section.put_part(section.layout.outputs, row.outputs);
        self.variable_bytes += row.inputs.len() + row.outputs.len();
    }

    pub fn is_empty(&self) -> bool {
        let has_nothing =
            self.functions.is_empty() && self.events.is_empty() && self.summary.returns.is_empty();
        has_nothing && !self.marks_pause
    }

    pub fn frames_of(&mut self, pid: u32) -> Option<&mut FrameSpan> {
        self.summary.frames.iter_mut().rfind(|span| span.pid == pid)
    }

    /// Returns the block's summary and payload, and starts the next block.
    pub fn finish(&mut self, packer: &mut Packer) -> io::Result<(Summary, Vec<u8>)> {
        let mut summary = std::mem::take(&mut self.summary);
        summary.calls.end = summary.calls.start + self.functions.len() as u64;
        summary.first_start_ns = self.starts.first().copied().unwrap_or(summary.last_start_ns);
        summary.last_start_ns = self.starts.last().copied().unwrap_or(summary.last_start_ns);
        self.summary.calls.start = summary.calls.end;
        self.summary.last_start_ns = summary.last_start_ns;

        for own in self.events.iter().filter_map(|event| event.kind.own_time_ns()) {
            let (first_ns, last_ns) = summary.events_ns.take().unwrap_or(own.clone()).into_inner();
            summary.events_ns =
                Some(first_ns.min(*own.start())..=last_ns.max(*own.end()).min(MAX_NUMBER - 1));
        }

        let events = put_events(&self.events, &self.starts);
        let mut idle_since = vec![summary.first_start_ns; self.threads.len()];
        for ((start, &duration), &caller) in self.starts.iter_mut().zip(&self.durations).zip(&self.callers) {
            // A start is stored as the time since its thread's last call ended, which is a small number.
            let end_ns = *start + duration.saturating_sub(1);
            *start -= idle_since[usize::from(caller)];
            idle_since[usize::from(caller)] = end_ns;
        }

        // At millions of calls a second, the recorder's time matters more than the file's size.
        let is_storm =
            summary.last_start_ns - summary.first_start_ns < self.functions.len() as u64 * STORM_NS_PER_CALL;
        let effort = if is_storm { Effort::Skim } else { Effort::Normal };

        let mut out = Vec::new();
        summary.put(&mut out);
        put_varint(&mut out, self.threads.len() as u64);
        for thread in self.threads.drain(..) {
            put_varints(&mut out, [thread.pid.into(), thread.tid.into()]);
        }
        packer.put_column(&mut out, &self.functions, Effort::Normal)?;
        packer.put_column(&mut out, &self.callers, effort)?;
        packer.put_column(&mut out, &self.starts, Effort::Skim)?;
        packer.put_column(&mut out, &self.durations, Effort::Skim)?;
        packer.put_stream(&mut out, &events, Effort::Normal)?;
        self.put_rows(&mut out, packer, effort)?;

        self.functions.clear();
        self.callers.clear();
        self.starts.clear();
        self.durations.clear();
        self.events.clear();
        self.variable_bytes = 0;
        self.marks_pause = false;
        Ok((summary, out))
    }

    fn put_rows(&mut self, out: &mut Vec<u8>, packer: &mut Packer, effort: Effort) -> io::Result<()> {
        let mut used = vec![false; self.sections.len()];
        for &function in &self.functions {
            used[usize::from(function)] = true;
        }
        put_varint(out, used.iter().filter(|&&used| used).count() as u64);
        let mut rows = Vec::with_capacity(self.variable_bytes);
        for (function, section) in self.sections.iter_mut().enumerate() {
            // Keep about the room that this block needed, and no more.
            section.bytes.shrink_to(section.bytes.len() * 2);
            if used[function] {
                put_varints(out, [function as u64, section.bytes.len() as u64]);
                rows.append(&mut section.bytes);
            }
        }
        packer.put_stream(out, &rows, effort)
    }
}
