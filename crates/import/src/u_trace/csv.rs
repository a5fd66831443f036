//! The CSV dialect, as Mesa writes it and as a spreadsheet saves it again.
//!
//! The header tells the delimiter and where the four columns are. What a logger puts before each line, such as
//! a timestamp, is taken for more columns and for the first words of the first cell. Mesa does not quote an
//! event's arguments, so they are all the cells after the four, apart from columns that a user added and named.

use super::frames::{Frames, event, refusal};
use super::numbers::{Numbers, Problem};
use framelight_capture::FrameNumber;
use std::io;

const NAMES: [&str; 4] = ["frame", "batch", "timens", "event"];
const DELIMITERS: [u8; 4] = *b",;\t|";

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Header {
    delimiter: u8,
    /// The column of each of [`NAMES`].
    columns: [usize; 4],
    /// A bit for each column that has a name.
    named: u64,
    /// Other words come before the first column's value.
    has_prefix: bool,
}

struct Splitter {
    reader: csv_core::Reader,
    delimiter: char,
}

impl Splitter {
    fn new(delimiter: u8) -> Self {
        Self {
            reader: csv_core::ReaderBuilder::new().delimiter(delimiter).build(),
            delimiter: delimiter.into(),
        }
    }

    fn split(&mut self, line: &str) -> Vec<String> {
        let mut bytes = vec![0; line.len() + 1];
        let mut ends = vec![0; line.matches(self.delimiter).count() + 2];
        self.reader.reset();
        let (_, _, written, ended) = self.reader.read_record(line.as_bytes(), &mut bytes, &mut ends);
        // Empty input ends the record.
        let (_, _, _, last) = self.reader.read_record(&[], &mut bytes[written..], &mut ends[ended..]);
        let mut cells = Vec::new();
        let mut start = 0;
        for &end in &ends[..ended + last] {
            cells.push(String::from_utf8_lossy(&bytes[start..end]).into_owned());
            start = end;
        }
        cells
    }

    fn cells(&mut self, line: &str) -> Vec<String> {
        let cells = self.split(line);
        match &cells[..] {
            // A spreadsheet that expects another delimiter takes the whole line for one cell, and quotes it.
            [whole] if whole.contains(self.delimiter) => self.split(whole),
            _ => cells,
        }
    }
}

fn bare(cell: &str) -> &str {
    cell.trim().trim_matches('"')
}

fn last_word(cell: &str) -> &str {
    bare(cell.trim_end().rsplit([' ', '\t', ']', ':', '>', '|']).next().unwrap_or_default())
}

fn is_named(cell: &str, name: &str) -> bool {
    cell.replace(['"', ' ', '\u{a0}', '\t', '_', '-'], "").eq_ignore_ascii_case(name)
}

impl Header {
    pub fn of(line: &str) -> Option<Self> {
        const LONGEST_HEADER: usize = 1024;
        if line.len() > LONGEST_HEADER || !line.to_ascii_lowercase().contains("batch") {
            return None;
        }
        DELIMITERS.into_iter().find_map(|delimiter| {
            let cells = Splitter::new(delimiter).cells(line);
            let mut header = Self { delimiter, columns: [0; 4], named: 0, has_prefix: false };
            for (index, cell) in cells.iter().enumerate().take(u64::BITS as usize) {
                // pandas and Excel make up such names.
                let name = bare(cell);
                if !name.is_empty() && !name.starts_with("Unnamed") && !name.starts_with("Column") {
                    header.named |= 1 << index;
                }
            }
            for (column, name) in header.columns.iter_mut().zip(NAMES) {
                if let Some(index) = cells.iter().position(|cell| is_named(cell, name)) {
                    *column = index;
                } else {
                    *column =
                        cells.iter().position(|cell| name == "frame" && is_named(last_word(cell), name))?;
                    header.has_prefix = true;
                }
            }
            Some(header)
        })
    }
}

pub struct Parser {
    header: Header,
    splitter: Splitter,
    numbers: Numbers,
    batch: Option<u64>,
}

fn is_event_name(cell: &str) -> bool {
    cell.starts_with(|first: char| first.is_alphabetic() || first == '_')
        && cell.chars().all(|character| character.is_alphanumeric() || "_.-".contains(character))
}

/// Splits off the `ctx=2` with which newer versions end a row.
fn without_context(arguments: &str) -> (&str, u32) {
    if let Some((rest, number)) = arguments.rsplit_once("ctx=")
        && (rest.is_empty() || rest.ends_with([' ', ',']))
        && let Ok(context) = number.trim_end().parse()
    {
        return (rest, context);
    }
    (arguments, 0)
}

impl Parser {
    pub fn new(header: Header) -> Self {
        let numbers = Numbers::new(header.delimiter);
        Self { header, splitter: Splitter::new(header.delimiter), numbers, batch: None }
    }

    /// The cells that hold the event's arguments, joined as Mesa printed them.
    fn arguments(&self, cells: &[String]) -> String {
        let Header { columns, named, has_prefix, .. } = self.header;
        let mut arguments = Vec::new();
        for (index, cell) in cells.iter().enumerate() {
            let is_after = columns.iter().all(|&column| column < index);
            let is_unnamed = index >= u64::BITS as usize || named & (1 << index) == 0;
            // A user may have moved the columns, but an argument still looks like `name=value`.
            let is_moved = cell.contains('=') && (is_after || !has_prefix) && !columns.contains(&index);
            if is_after && is_unnamed || is_moved {
                arguments.push(cell.as_str());
            }
        }
        while arguments.last().is_some_and(|cell| cell.trim().is_empty()) {
            arguments.pop();
        }
        if self.header.delimiter == b',' {
            return arguments.join(",");
        }
        arguments.iter().map(|cell| cell.trim()).collect::<Vec<_>>().join(", ")
    }

    pub fn add(&mut self, line: &str, line_number: u64, frames: &mut Frames) -> io::Result<()> {
        let cells = self.splitter.cells(line);
        let [Some(frame), Some(batch), Some(time), Some(name)] =
            self.header.columns.map(|column| cells.get(column).map(|cell| bare(cell)))
        else {
            return Ok(());
        };
        let frame = if self.header.has_prefix { last_word(frame) } else { frame };
        let is_numeric = |cell: &str| cell.starts_with(|first: char| first.is_ascii_digit());
        if ![frame, batch, time].into_iter().any(is_numeric) {
            return Ok(());
        }
        if !is_event_name(name) {
            let is_digit_group = name.len() == 3 && is_numeric(name);
            if is_digit_group && cells.iter().any(|cell| is_event_name(bare(cell))) {
                frames.skip(
                    &format!("line {line_number}"),
                    "its numbers are split by thousands separators that are not quoted",
                );
            }
            return Ok(());
        }
        // The time comes first, since it is the likeliest to show which separators the file uses.
        let mut values = [0; 3];
        for (value, (column, cell)) in
            values.iter_mut().zip([("time_ns", time), ("frame", frame), ("batch", batch)])
        {
            let refuse = |why: &str| {
                refusal(format!(
                    "line {line_number}: the {column} {cell} {why}; open the log that Mesa wrote, or save the column as plain whole numbers"
                ))
            };
            *value = match self.numbers.whole(cell) {
                Ok(whole) => whole,
                Err(Problem::Rounded) => {
                    return Err(refuse("has lost its last digits to a spreadsheet's exponent"));
                }
                Err(Problem::Ambiguous) => {
                    return Err(refuse("may have a decimal mark or a thousands separator"));
                }
                Err(Problem::NotWhole) => {
                    // With fewer numbers than this, it is the program's own output.
                    if [frame, batch, time].into_iter().filter(|cell| is_numeric(cell)).count() >= 2 {
                        frames.skip(
                            &format!("line {line_number}"),
                            &format!("its {column} {cell:.40?} is no whole number"),
                        );
                    }
                    return Ok(());
                }
            };
        }
        let [time_ns, frame, batch] = values;
        let frame = FrameNumber(frame);
        let arguments = self.arguments(&cells);
        let (arguments, context) = without_context(&arguments);
        if (Some(frame), context) != (frames.current.number, frames.current.context) {
            frames.finish();
            frames.current.number = Some(frame);
            frames.current.context = context;
        }
        if self.batch.replace(batch) != Some(batch) {
            frames.begin_batch();
        }
        frames.add(event(time_ns, name, arguments))
    }
}
