//! The tracks that follow a frame from the user's input to the screen.
//!
//! They are ordinary [`Track`]s. This module declares them, and gives their slices a type for the recorder
//! that writes them and the analysis that joins them to frames. Columns may only be added at the end.

use crate::model::track::{Cell, Column, Shape, Slice, Track, TrackId, ValueType};
pub use framelight_wire::display::{InputKind, PresentMode};

fn track(id: TrackId, table: &str, title: &str, columns: Vec<Column>) -> Track {
    let shape = Shape::Slices { columns, flow: None, has_stacks: false };
    Track { id, table: table.into(), title: title.into(), shape }
}

fn slice(track: TrackId, start_ns: u64, end_ns: u64, cells: Vec<Cell>) -> Slice {
    Slice { track, start_ns, duration_ns: end_ns.saturating_sub(start_ns), cells, flow: None }
}

fn cell(number: Option<u64>) -> Cell {
    number.map_or(Cell::Null, |number| Cell::Integer(number as i64))
}

fn handle(cell: &Cell) -> Option<u64> {
    Some(cell.as_integer()? as u64)
}

/// A count or a period. One that no display could have is taken as not known.
fn measure(cell: &Cell) -> Option<u64> {
    handle(cell).filter(|number| (1..=u32::MAX.into()).contains(number))
}

/// An event from the user. Its owner is the thread that read it. Which key or button it was is never kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Input {
    pub kind: InputKind,
    /// When the display server sent it, or `read_ns` if that is not known.
    pub arrival_ns: u64,
    /// When the program took it from the connection.
    pub read_ns: u64,
}

impl Input {
    pub const TRACK: TrackId = TrackId(2);

    pub fn track() -> Track {
        let columns = vec![Column::choice("kind", InputKind::NAMES.iter().copied())];
        track(Self::TRACK, "input_events", "input", columns)
    }

    pub fn to_slice(&self) -> Slice {
        slice(Self::TRACK, self.arrival_ns, self.read_ns, vec![Cell::Integer(self.kind as i64)])
    }

    pub fn from_slice(slice: &Slice) -> Option<Self> {
        let (Self::TRACK, [kind, ..]) = (slice.track, &slice.cells[..]) else { return None };
        let kind = InputKind::from_repr(kind.as_integer()?.try_into().ok()?)?;
        Some(Self { kind, arrival_ns: slice.start_ns, read_ns: slice.end_ns() })
    }
}

/// What became of one present. Its owner is the process, and it is written whenever the platform has told.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Presentation {
    /// The surface of the frame, as its present or repaint gave it.
    pub surface: u64,
    /// A moment just before the call that ends the frame. It is the surface's first frame to end after this.
    pub present_ns: u64,
    /// `None` if the frame was never shown.
    pub displayed_ns: Option<u64>,
    /// `None` if the platform does not tell, or the rate varies.
    pub refresh_ns: Option<u64>,
}

impl Presentation {
    pub const TRACK: TrackId = TrackId(3);

    pub fn track() -> Track {
        let columns = vec![
            Column::choice("outcome", ["displayed", "dropped"]),
            Column::new("surface", ValueType::Integer),
            Column::new("refresh_ns", ValueType::Integer),
        ];
        track(Self::TRACK, "presentations", "present to display", columns)
    }

    pub fn to_slice(&self) -> Slice {
        let is_dropped = self.displayed_ns.is_none();
        let cells = vec![Cell::Integer(is_dropped.into()), cell(Some(self.surface)), cell(self.refresh_ns)];
        slice(Self::TRACK, self.present_ns, self.displayed_ns.unwrap_or(self.present_ns), cells)
    }

    pub fn from_slice(slice: &Slice) -> Option<Self> {
        let (Self::TRACK, [dropped, surface, refresh, ..]) = (slice.track, &slice.cells[..]) else {
            return None;
        };
        Some(Self {
            surface: handle(surface)?,
            present_ns: slice.start_ns,
            displayed_ns: if dropped.as_integer()? == 0 { Some(slice.end_ns()) } else { None },
            refresh_ns: measure(refresh),
        })
    }
}

/// How a surface's presents are paced from now on. It is written before the first present that it holds for,
/// and again every second, so that a flight recorder's window has it too. Its owner is the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Pacing {
    pub time_ns: u64,
    pub surface: u64,
    pub mode: PresentMode,
    /// How many refreshes each frame is to stay for. Only OpenGL has it.
    pub swap_interval: Option<u64>,
    /// The least number of images that the swapchain was asked for.
    pub images: Option<u64>,
    /// The display's period, where the driver tells it.
    pub refresh_ns: Option<u64>,
    /// The swapchain of the same window that this one replaces. It is told only once, and may equal `surface`.
    pub replaces: Option<u64>,
}

impl Pacing {
    pub const TRACK: TrackId = TrackId(4);

    pub fn track() -> Track {
        let mut columns = vec![Column::choice("mode", PresentMode::NAMES.iter().copied())];
        for name in ["surface", "swap_interval", "images", "refresh_ns", "replaces"] {
            columns.push(Column::new(name, ValueType::Integer));
        }
        track(Self::TRACK, "present_modes", "present mode", columns)
    }

    pub fn to_slice(&self) -> Slice {
        let mut cells = vec![Cell::Integer(self.mode as i64)];
        cells.extend(
            [Some(self.surface), self.swap_interval, self.images, self.refresh_ns, self.replaces].map(cell),
        );
        slice(Self::TRACK, self.time_ns, self.time_ns, cells)
    }

    pub fn from_slice(slice: &Slice) -> Option<Self> {
        let (Self::TRACK, [mode, surface, interval, images, refresh, replaces, ..]) =
            (slice.track, &slice.cells[..])
        else {
            return None;
        };
        Some(Self {
            time_ns: slice.start_ns,
            surface: handle(surface)?,
            mode: PresentMode::from_repr(mode.as_integer()?.try_into().ok()?)?,
            swap_interval: measure(interval),
            images: measure(images),
            refresh_ns: measure(refresh),
            replaces: handle(replaces),
        })
    }
}

/// One period of the display, soon after a frame was shown. Its owner is the process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Refresh {
    pub start_ns: u64,
    pub end_ns: u64,
    /// The display showed the same picture as in the refresh before.
    pub is_repeat: bool,
}

impl Refresh {
    pub const TRACK: TrackId = TrackId(5);

    pub fn track() -> Track {
        track(Self::TRACK, "refreshes", "refreshes", vec![Column::choice("picture", ["new", "repeated"])])
    }

    pub fn to_slice(&self) -> Slice {
        slice(Self::TRACK, self.start_ns, self.end_ns, vec![Cell::Integer(self.is_repeat.into())])
    }
}

/// A picture that a video decoder gave the program. Its owner is the thread that took it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct VideoFrame {
    pub time_ns: u64,
    /// Tells one stream of the process from another.
    pub decoder: u64,
    /// Its time in the clip.
    pub position_ns: i64,
}

impl VideoFrame {
    pub const TRACK: TrackId = TrackId(6);

    pub fn track() -> Track {
        let columns = vec![
            Column::choice("event", ["decoded"]),
            Column::new("decoder", ValueType::Integer),
            Column::new("position_ns", ValueType::Integer),
        ];
        track(Self::TRACK, "video_frames", "video", columns)
    }

    pub fn to_slice(&self) -> Slice {
        let cells = vec![Cell::Integer(0), cell(Some(self.decoder)), Cell::Integer(self.position_ns)];
        slice(Self::TRACK, self.time_ns, self.time_ns, cells)
    }

    pub fn from_slice(slice: &Slice) -> Option<Self> {
        let (Self::TRACK, [_, decoder, position, ..]) = (slice.track, &slice.cells[..]) else { return None };
        Some(Self { time_ns: slice.start_ns, decoder: handle(decoder)?, position_ns: position.as_integer()? })
    }
}
