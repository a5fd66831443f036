//! Generic tracks: slices, counters and flows that a source declares, placed by time.
//!
//! A source describes its data once, as a [`Track`] fact, and then writes [`Slice`] or [`Point`] events
//! that name it. Readers need to know nothing else of the source: the declaration tells the SQL adapter
//! the table's columns, and tells the timeline and the Perfetto writer what to call each row and slice.
//!
//! One declaration serves any number of owners. The owner is the event's thread, so a track of waits
//! becomes a row for each thread that waited. A thread id of 0 stands for the whole process, and
//! [`ThreadId::DEVICE`] for the machine.

use crate::encoding::bytes::{Input, put_sized, put_varint, put_varints, unzigzag, zigzag};
use crate::model::summary::{MAX_NUMBER, ThreadId};
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TrackId(pub u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Track {
    pub id: TrackId,
    /// Its SQL table. Tracks with the same columns may share one.
    pub table: String,
    /// What its rows are called on a timeline.
    pub title: String,
    #[serde(flatten)]
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "shape", rename_all = "kebab-case")]
pub enum Shape {
    Slices {
        /// The first one is a slice's label.
        columns: Vec<Column>,
        /// What the thread at the start of a slice's flow is called, such as `waker`.
        flow: Option<String>,
        /// A slice may have a [`Stack`], which is the one of its thread at its start.
        has_stacks: bool,
    },
    Counter {
        unit: String,
    },
    /// From a later release.
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub value_type: ValueType,
    /// If there are any, a cell is an integer that picks one of them.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ValueType {
    Integer,
    Real,
    Text,
}

/// One column's value in one slice.
#[derive(Clone, Debug, PartialEq)]
pub enum Cell {
    Null,
    Integer(i64),
    Real(f64),
    Text(String),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Slice {
    pub track: TrackId,
    pub start_ns: u64,
    pub duration_ns: u64,
    /// In the order of the track's columns. Any that are missing from the end are null.
    pub cells: Vec<Cell>,
    pub flow: Option<Flow>,
}

/// An arrow from a moment on some thread to the end of a slice.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Flow {
    pub from: ThreadId,
    pub time_ns: u64,
}

/// A counter's value from this time on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Point {
    pub track: TrackId,
    pub time_ns: u64,
    pub value: f64,
}

/// Where a thread was at the start of a slice, or at the end of a call. Unlike a sample, it stands for
/// no CPU time. It comes later than what it belongs to, because unwinding takes a while.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stack {
    pub time_ns: u64,
    /// Ids of symbols, the innermost first.
    pub symbols: Vec<u32>,
    /// The variable that the thread was waiting for, if it has a name in the program's symbols.
    pub variable: Option<String>,
}

impl Column {
    pub fn new(name: &str, value_type: ValueType) -> Self {
        Self { name: name.into(), value_type, choices: Vec::new() }
    }

    pub fn choice<'a>(name: &str, choices: impl IntoIterator<Item = &'a str>) -> Self {
        Self { choices: choices.into_iter().map(Into::into).collect(), ..Self::new(name, ValueType::Text) }
    }
}

/// These numbers are part of the file format.
mod cell_tag {
    pub const NULL: u8 = 0;
    pub const INTEGER: u8 = 1;
    pub const REAL: u8 = 2;
    pub const TEXT: u8 = 3;
}

impl Cell {
    pub fn as_integer(&self) -> Option<i64> {
        match self {
            Self::Integer(number) => Some(*number),
            _ => None,
        }
    }

    pub fn as_text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    fn put(&self, out: &mut Vec<u8>) {
        match self {
            Self::Null => out.push(cell_tag::NULL),
            Self::Integer(number) => {
                out.push(cell_tag::INTEGER);
                put_varint(out, zigzag(*number));
            }
            Self::Real(number) => {
                out.push(cell_tag::REAL);
                out.extend(number.to_le_bytes());
            }
            Self::Text(text) => {
                out.push(cell_tag::TEXT);
                put_sized(out, text.as_bytes());
            }
        }
    }

    fn take(input: &mut Input) -> Option<Self> {
        match input.varint()? {
            cell_tag::NULL => Some(Self::Null),
            cell_tag::INTEGER => Some(Self::Integer(unzigzag(input.varint()?))),
            cell_tag::REAL => take_real(input).map(Self::Real),
            cell_tag::TEXT => Some(Self::Text(String::from_utf8_lossy(input.sized()?).into())),
            _ => None,
        }
    }
}

fn take_real(input: &mut Input) -> Option<f64> {
    Some(f64::from_le_bytes(input.take(size_of::<f64>())?.try_into().ok()?))
}

fn put_time(out: &mut Vec<u8>, time_ns: u64, reference_ns: u64) {
    put_varint(out, zigzag(time_ns.wrapping_sub(reference_ns) as i64));
}

fn take_time(input: &mut Input, reference_ns: u64) -> Option<u64> {
    reference_ns.checked_add_signed(unzigzag(input.varint()?)).filter(|&ns| ns < MAX_NUMBER)
}

impl Slice {
    pub fn end_ns(&self) -> u64 {
        self.start_ns + self.duration_ns
    }

    /// About how much room it takes in a block.
    pub(crate) fn bytes(&self) -> usize {
        self.cells.iter().map(|cell| cell.as_text().map_or(2, str::len)).sum()
    }

    /// `clock_ns` is where the block's previous slice or point ended. One slice often begins just there.
    pub(crate) fn put(&self, out: &mut Vec<u8>, clock_ns: &mut u64) {
        put_varint(out, self.track.0.into());
        put_time(out, self.start_ns, *clock_ns);
        put_varint(out, self.duration_ns);
        *clock_ns = self.end_ns();
        match self.flow {
            None => out.push(0),
            Some(flow) => {
                put_varints(out, [u64::from(flow.from.pid) + 1, flow.from.tid.into()]);
                put_time(out, flow.time_ns, self.end_ns());
            }
        }
        for cell in &self.cells {
            cell.put(out);
        }
    }

    pub(crate) fn take(input: &mut Input, clock_ns: &mut u64) -> Option<Self> {
        let track = TrackId(input.varint()?);
        let start_ns = take_time(input, *clock_ns)?;
        let duration_ns = input.varint().filter(|&ns| ns < MAX_NUMBER - start_ns)?;
        *clock_ns = start_ns + duration_ns;
        let mut flow = None;
        if let Some(pid) = input.varint::<u64>()?.checked_sub(1) {
            let from = ThreadId { pid: pid.try_into().ok()?, tid: input.varint()? };
            flow = Some(Flow { from, time_ns: take_time(input, *clock_ns)? });
        }
        let mut cells = Vec::new();
        while !input.0.is_empty() {
            cells.push(Cell::take(input)?);
        }
        Some(Self { track, start_ns, duration_ns, cells, flow })
    }
}

impl Point {
    pub(crate) fn put(&self, out: &mut Vec<u8>, clock_ns: &mut u64) {
        put_varint(out, self.track.0.into());
        put_time(out, self.time_ns, *clock_ns);
        out.extend(self.value.to_le_bytes());
        *clock_ns = self.time_ns;
    }

    pub(crate) fn take(input: &mut Input, clock_ns: &mut u64) -> Option<Self> {
        let track = TrackId(input.varint()?);
        let time_ns = take_time(input, *clock_ns)?;
        *clock_ns = time_ns;
        Some(Self { track, time_ns, value: take_real(input)? })
    }
}

impl Stack {
    pub(crate) fn put(&self, out: &mut Vec<u8>) {
        put_varint(out, self.time_ns);
        put_sized(out, self.variable.as_deref().unwrap_or_default().as_bytes());
        for &symbol in &self.symbols {
            put_varint(out, symbol.into());
        }
    }

    pub(crate) fn take(input: &mut Input) -> Option<Self> {
        let time_ns = input.varint().filter(|&ns| ns < MAX_NUMBER)?;
        let variable = String::from_utf8_lossy(input.sized()?).into_owned();
        let symbols = std::iter::from_fn(|| input.varint()).collect();
        Some(Self { time_ns, symbols, variable: Some(variable).filter(|name| !name.is_empty()) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn cell() -> impl Strategy<Value = Cell> {
        prop_oneof![
            Just(Cell::Null),
            any::<i64>().prop_map(Cell::Integer),
            (-1e30..1e30).prop_map(Cell::Real),
            ".{0,20}".prop_map(Cell::Text),
        ]
    }

    prop_compose! {
        fn slice()(
            track: u32,
            start_ns in 0..MAX_NUMBER / 2,
            duration_ns in 0..MAX_NUMBER / 2,
            cells in prop::collection::vec(cell(), 0..6),
            flow in prop::option::of((any::<u32>(), any::<u32>(), 0..MAX_NUMBER)),
        ) -> Slice {
            let flow = flow.map(|(pid, tid, time_ns)| Flow { from: ThreadId { pid, tid }, time_ns });
            Slice { track: TrackId(track), start_ns, duration_ns, cells, flow }
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn slices_in_any_order_come_back_as_they_were_written(slices in prop::collection::vec(slice(), 1..8)) {
            let mut writing_clock_ns = 0;
            let mut reading_clock_ns = 0;
            for slice in slices {
                let mut bytes = Vec::new();
                slice.put(&mut bytes, &mut writing_clock_ns);
                prop_assert_eq!(Slice::take(&mut Input(&bytes), &mut reading_clock_ns), Some(slice));
            }
        }

        #[test]
        fn any_bytes_give_no_slice_or_one_that_ends_in_range(bytes: Vec<u8>) {
            if let Some(slice) = Slice::take(&mut Input(&bytes), &mut 0) {
                prop_assert!(slice.end_ns() < MAX_NUMBER);
            }
        }
    }
}
