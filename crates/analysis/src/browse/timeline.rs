//! The tracks that the timeline always shows: frames, calls, and every row that is not a declared track's.

use super::call_runs::CallRun;
use super::frame_index::FrameRun;
use super::rows::RowItems;
use super::{Browser, Indexes};
use crate::tracks::runs::Window;
use crate::tracks::sources::Sources;
use crate::tracks::{self, Row, SourceId, TrackIndex};
use framelight_capture::{Capture, ThreadId};
use serde::Serialize;
use std::collections::BTreeMap;
use ts_rs::TS;

#[derive(Clone, Copy, Serialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum TrackKind {
    Frames,
    Calls,
    Elements,
    Ranges,
    Contexts,
    Counter,
    Drops,
}

#[derive(Clone, Copy)]
enum Content {
    Frames {
        pid: u32,
        surface: u64,
    },
    Calls(ThreadId),
    /// Its place in the index of tracks.
    Row(usize),
}

#[derive(Clone, Serialize, TS)]
#[ts(optional_fields)]
pub struct TrackHeading {
    kind: TrackKind,
    name: String,
    /// What one of its events is called.
    noun: &'static str,
    /// A track belongs either to a process or to a GPU.
    #[serde(skip_serializing_if = "Option::is_none")]
    pid: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    device: Option<String>,
    /// The thread whose calls it shows.
    #[serde(skip_serializing_if = "Option::is_none")]
    tid: Option<u32>,
    /// The thread beside whose calls it stands.
    #[serde(skip_serializing_if = "Option::is_none")]
    thread: Option<u32>,
    /// Only a counter has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    unit: Option<String>,
    #[serde(skip)]
    content: Content,
}

impl TrackHeading {
    fn new(kind: TrackKind, name: String, noun: &'static str, content: Content) -> Self {
        Self { kind, name, noun, pid: None, device: None, tid: None, thread: None, unit: None, content }
    }

    fn of_frames(pid: u32, surface: u64, name: String) -> Self {
        Self {
            pid: Some(pid),
            ..Self::new(TrackKind::Frames, name, "frame", Content::Frames { pid, surface })
        }
    }

    pub(super) fn of_calls(capture: &Capture, thread: ThreadId) -> Self {
        let name = capture.facts().threads.get(&thread).map_or("Thread", String::as_str);
        let heading = Self::new(TrackKind::Calls, name.into(), "call", Content::Calls(thread));
        Self { pid: Some(thread.pid), tid: Some(thread.tid), ..heading }
    }

    fn of_row(number: usize, row: &Row, sources: &Sources) -> Option<Self> {
        let kind = match row.track.key.source {
            SourceId::Declared | SourceId::Memory => return None,
            SourceId::Elements => TrackKind::Elements,
            SourceId::Pipeline if row.track.unit.is_some() => TrackKind::Counter,
            SourceId::Pipeline => TrackKind::Drops,
            SourceId::Ranges => TrackKind::Ranges,
            SourceId::Contexts => TrackKind::Contexts,
            SourceId::Counters => TrackKind::Counter,
        };
        Some(Self {
            pid: tracks::pid_of(row.owner),
            device: row.track.device.clone(),
            thread: tracks::tid_of(row.owner),
            unit: row.track.unit.clone(),
            ..Self::new(kind, sources.row_name(row.owner, &row.track), row.track.noun, Content::Row(number))
        })
    }
}

/// By process: its surfaces, each thread's rows and calls, then its own rows. The machine's come last.
pub(super) fn headings(
    capture: &Capture,
    indexes: &Indexes,
    track_index: &TrackIndex,
    sources: &Sources,
) -> Vec<TrackHeading> {
    let mut by_owner: BTreeMap<ThreadId, Vec<TrackHeading>> = BTreeMap::new();
    for (number, row) in track_index.rows.iter().enumerate() {
        if let Some(heading) = TrackHeading::of_row(number, row, sources) {
            by_owner.entry(row.owner).or_default().push(heading);
        }
    }
    for &thread in indexes.calls.keys() {
        by_owner.entry(thread).or_default().push(TrackHeading::of_calls(capture, thread));
    }

    let mut headings = Vec::new();
    let of_machine = by_owner.remove(&ThreadId::DEVICE);
    for pid in capture.pids() {
        let surfaces = indexes.frames.surfaces_of(pid);
        for &surface in &surfaces {
            let name = if surfaces.len() == 1 { "Frames".into() } else { format!("Frames {surface:#x}") };
            headings.push(TrackHeading::of_frames(pid, surface, name));
        }
        for (_, of_thread) in by_owner.range_mut(ThreadId { pid, tid: 1 }..=ThreadId { pid, tid: u32::MAX }) {
            headings.append(of_thread);
        }
        headings.extend(by_owner.remove(&ThreadId { pid, tid: 0 }).unwrap_or_default());
    }
    headings.extend(of_machine.unwrap_or_default());
    headings
}

#[derive(Serialize, TS)]
#[serde(untagged)]
pub enum TrackItems {
    Frames(Vec<FrameRun>),
    Calls(Vec<CallRun>),
    Row(RowItems),
}

impl Browser {
    /// The items of each of `tracks`, which are among this browser's own.
    pub fn timeline(&self, tracks: &[TrackHeading], window: &Window) -> Vec<TrackItems> {
        let callers = tracks.iter().filter_map(|track| match track.content {
            Content::Calls(thread) => Some(thread),
            Content::Frames { .. } | Content::Row(_) => None,
        });
        let may_open_runs = self.can_open_runs(callers, window);
        let items = |track: &TrackHeading| match track.content {
            Content::Frames { pid, surface } => {
                TrackItems::Frames(self.indexes.frames.runs(pid, surface, window))
            }
            Content::Calls(thread) => TrackItems::Calls(self.call_runs(thread, window, may_open_runs)),
            Content::Row(number) => TrackItems::Row(self.items_of(&self.track_index.rows[number], window)),
        };
        tracks.iter().map(items).collect()
    }
}
