//! The two tracks that tell what threads did besides making calls: their waits, and their states.
//!
//! They are ordinary [`Track`]s. This module declares them, and gives their slices a type for the recorder
//! that writes them and the analysis that follows them. Columns and choices may only be added at the end.

use crate::model::display::{Input, Pacing, Presentation, Refresh, VideoFrame};
use crate::model::track::{Cell, Column, Flow, Shape, Slice, Track, TrackId, ValueType};
pub use framelight_wire::waits::{WaitKind, WaitRole};

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub start_ns: u64,
    pub end_ns: u64,
    pub kind: WaitKind,
    /// A file's path, a descriptor's kind, a lock's address, or the library that slept inside a call.
    pub object: Option<String>,
    /// It ended because its time was up, as a sleep always does.
    pub timed_out: bool,
    /// It was the driver that waited, inside a recorded call.
    pub in_call: bool,
    pub role: WaitRole,
    /// Who ended it and when, if that is known.
    pub waker: Option<Flow>,
}

impl Wait {
    pub const TRACK: TrackId = TrackId(0);

    pub fn track() -> Track {
        let columns = vec![
            Column::choice("kind", WaitKind::NAMES.iter().copied()),
            Column::new("object", ValueType::Text),
            Column::new("timed_out", ValueType::Integer),
            Column::new("in_call", ValueType::Integer),
            Column::choice("role", WaitRole::NAMES.iter().copied()),
        ];
        Track {
            id: Self::TRACK,
            table: "waits".into(),
            title: "waits".into(),
            shape: Shape::Slices { columns, flow: Some("waker".into()), has_stacks: true },
        }
    }

    pub fn duration_ns(&self) -> u64 {
        self.end_ns - self.start_ns
    }

    /// Whether it read or wrote a file, and not a pipe, a socket or a device.
    pub fn is_on_file(&self) -> bool {
        let is_file = |path: &str| path.starts_with('/') && !path.starts_with("/dev/");
        matches!(self.kind, WaitKind::Read | WaitKind::Write) && self.object.as_deref().is_some_and(is_file)
    }

    /// When the thread could have run again. Until its end, it waited for a processor.
    pub fn woken_ns(&self) -> u64 {
        self.waker.map_or(self.end_ns, |waker| waker.time_ns.clamp(self.start_ns, self.end_ns))
    }

    pub fn to_slice(&self) -> Slice {
        let cells = vec![
            Cell::Integer(self.kind as i64),
            self.object.clone().map_or(Cell::Null, Cell::Text),
            Cell::Integer(self.timed_out.into()),
            Cell::Integer(self.in_call.into()),
            Cell::Integer(self.role as i64),
        ];
        Slice {
            track: Self::TRACK,
            start_ns: self.start_ns,
            duration_ns: self.duration_ns(),
            cells,
            flow: self.waker,
        }
    }

    pub fn from_slice(slice: &Slice) -> Option<Self> {
        let (Self::TRACK, [kind, object, timed_out, in_call, role, ..]) = (slice.track, &slice.cells[..])
        else {
            return None;
        };
        Some(Self {
            start_ns: slice.start_ns,
            end_ns: slice.end_ns(),
            kind: WaitKind::from_number(kind.as_integer()?.try_into().ok()?)?,
            object: object.as_text().map(Into::into),
            timed_out: timed_out.as_integer()? != 0,
            in_call: in_call.as_integer()? != 0,
            role: WaitRole::from_repr(role.as_integer()?.try_into().ok()?)?,
            waker: slice.flow,
        })
    }
}

/// A stretch of a thread's life. Waits have exact ends. Between them, it is known how much of the time
/// went to each state but not in what order, so a stretch has shares, and is named after the largest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ThreadState {
    pub start_ns: u64,
    pub end_ns: u64,
    /// These two add up to at most 100. The thread slept for the rest.
    pub running_percent: u8,
    pub runnable_percent: u8,
}

impl ThreadState {
    pub const TRACK: TrackId = TrackId(1);

    pub fn track() -> Track {
        let columns = vec![
            Column::choice("state", ["running", "runnable", "sleeping"]),
            Column::new("running_percent", ValueType::Integer),
            Column::new("runnable_percent", ValueType::Integer),
        ];
        Track {
            id: Self::TRACK,
            table: "thread_states".into(),
            title: "state".into(),
            shape: Shape::Slices { columns, flow: None, has_stacks: false },
        }
    }

    pub fn sleeping_percent(&self) -> u8 {
        100 - self.running_percent - self.runnable_percent
    }

    pub fn to_slice(&self) -> Slice {
        let shares = [self.running_percent, self.runnable_percent, self.sleeping_percent()];
        let largest = (0..shares.len()).min_by_key(|&state| std::cmp::Reverse(shares[state])).unwrap_or(0);
        let cells = vec![
            Cell::Integer(largest as i64),
            Cell::Integer(self.running_percent.into()),
            Cell::Integer(self.runnable_percent.into()),
        ];
        Slice {
            track: Self::TRACK,
            start_ns: self.start_ns,
            duration_ns: self.end_ns - self.start_ns,
            cells,
            flow: None,
        }
    }

    pub fn from_slice(slice: &Slice) -> Option<Self> {
        let (Self::TRACK, [_, running, runnable, ..]) = (slice.track, &slice.cells[..]) else { return None };
        let running_percent = running.as_integer()?.clamp(0, 100);
        let runnable_percent = runnable.as_integer()?.clamp(0, 100 - running_percent);
        Some(Self {
            start_ns: slice.start_ns,
            end_ns: slice.end_ns(),
            running_percent: running_percent as u8,
            runnable_percent: runnable_percent as u8,
        })
    }
}

/// Their tables exist for every capture, and are empty if it has no such events.
pub fn built_in_tracks() -> [Track; 7] {
    [
        Wait::track(),
        ThreadState::track(),
        Input::track(),
        Presentation::track(),
        Pacing::track(),
        Refresh::track(),
        VideoFrame::track(),
    ]
}
