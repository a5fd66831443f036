//! Adds a capture's tables to a data set: `DIR/TABLE/day=2026-01-31/ID.parquet`.
//!
//! A file's name comes from the capture's content, and a file appears whole or not at all. So any number of
//! machines can add to one data set with no lock, and adding a capture again replaces it.

use framelight_analysis::scope::Scope;
use framelight_analysis::sql::{Cell, Database, RowSink, cell_json, select_all};
use framelight_capture::Capture;
use parquet::basic::{Compression, LogicalType, Repetition, Type as Physical};
use parquet::data_type::{ByteArray, ByteArrayType, DoubleType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Seek};
use std::path::{Path, PathBuf};

/// Rows are held until they take about this much.
const GROUP_BYTES: usize = 32 << 20;
const CAPTURES: [(&str, &str); 8] = [
    ("file", "TEXT"),
    ("tag", "TEXT"),
    ("host", "TEXT"),
    ("command", "TEXT"),
    ("renderer", "TEXT"),
    ("unix_ns", "INTEGER"),
    ("dur_ns", "INTEGER"),
    ("complete", "INTEGER"),
];

enum Values {
    Whole(Vec<i64>),
    Real(Vec<f64>),
    Text(Vec<ByteArray>),
}

struct Column {
    values: Values,
    /// 1 for each row that has a value.
    levels: Vec<i16>,
}

impl Column {
    /// Returns about how many bytes that took.
    fn push(&mut self, cell: &Cell) -> usize {
        let has_value = self.values.push(cell).is_some();
        self.levels.push(has_value.into());
        cell.as_bytes().map_or(10, |text| text.len() + 64)
    }
}

impl Values {
    /// `None` for a cell that is NULL, or that does not fit the column's type.
    fn push(&mut self, cell: &Cell) -> Option<()> {
        match (self, *cell) {
            (_, Cell::Null) => return None,
            (Self::Whole(values), cell) => values.push(cell.as_i64().ok()?),
            (Self::Real(values), cell) => values.push(cell_json(&cell).as_f64()?),
            (Self::Text(values), Cell::Text(text)) => values.push(text.into()),
            (Self::Text(values), other) => values.push(cell_json(&other).to_string().into_bytes().into()),
        }
        Some(())
    }
}

/// One capture's rows of one table. Each begins with the capture's id.
struct Part {
    id: ByteArray,
    writer: SerializedFileWriter<File>,
    columns: Vec<Column>,
    held_bytes: usize,
}

impl Part {
    fn new<'a>(
        out: File,
        id: &str,
        columns: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, ParquetError> {
        let mut fields = Vec::new();
        let mut held = Vec::new();
        for (name, kind) in [("capture", "TEXT")].into_iter().chain(columns) {
            let (physical, logical, values) = match kind {
                "INTEGER" => (Physical::INT64, None, Values::Whole(Vec::new())),
                "REAL" | "NUMERIC" => (Physical::DOUBLE, None, Values::Real(Vec::new())),
                _ => (Physical::BYTE_ARRAY, Some(LogicalType::String), Values::Text(Vec::new())),
            };
            fields.push(
                Type::primitive_type_builder(name, physical)
                    .with_logical_type(logical)
                    .with_repetition(Repetition::OPTIONAL)
                    .build()?
                    .into(),
            );
            held.push(Column { values, levels: Vec::new() });
        }
        let schema = Type::group_type_builder("row").with_fields(fields).build()?;
        let properties = WriterProperties::builder().set_compression(Compression::ZSTD(Default::default()));
        Ok(Self {
            id: id.into(),
            writer: SerializedFileWriter::new(out, schema.into(), properties.build().into())?,
            columns: held,
            held_bytes: 0,
        })
    }

    fn write_group(&mut self) -> Result<(), ParquetError> {
        if std::mem::take(&mut self.held_bytes) == 0 {
            return Ok(());
        }
        let mut group = self.writer.next_row_group()?;
        for Column { values, levels } in &mut self.columns {
            let Some(mut out) = group.next_column()? else { break };
            let levels = Some(&std::mem::take(levels)[..]);
            match values {
                Values::Whole(values) => {
                    out.typed::<Int64Type>().write_batch(&std::mem::take(values), levels, None)
                }
                Values::Real(values) => {
                    out.typed::<DoubleType>().write_batch(&std::mem::take(values), levels, None)
                }
                Values::Text(values) => {
                    out.typed::<ByteArrayType>().write_batch(&std::mem::take(values), levels, None)
                }
            }?;
            out.close()?;
        }
        group.close().map(drop)
    }
}

impl RowSink for Part {
    fn columns(&mut self, _: &[&str]) -> io::Result<()> {
        Ok(())
    }

    fn row(&mut self, cells: &[Cell]) -> io::Result<bool> {
        let cells = [Cell::Text(self.id.data())].into_iter().chain(cells.iter().copied());
        for (column, cell) in self.columns.iter_mut().zip(cells) {
            self.held_bytes += column.push(&cell);
        }
        if self.held_bytes >= GROUP_BYTES {
            self.write_group()?;
        }
        Ok(true)
    }
}

struct DataSet<'a> {
    folder: &'a Path,
    id: String,
    partition: PathBuf,
}

impl DataSet<'_> {
    fn add<'c>(
        &self,
        table: &str,
        columns: impl Iterator<Item = (&'c str, &'c str)>,
        fill: impl FnOnce(&mut Part) -> anyhow::Result<()>,
    ) -> anyhow::Result<()> {
        let home = self.folder.join(table);
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(0o666);
        // The staged file's name begins with a dot, so readers pass over it.
        let staged = tempfile::Builder::new().permissions(permissions).tempfile_in(self.folder)?;
        let mut part = Part::new(staged.reopen()?, &self.id, columns)?;
        fill(&mut part)?;
        part.write_group()?;
        // One empty file is enough to tell readers the columns.
        if part.writer.close()?.num_rows > 0 || !home.exists() {
            std::fs::create_dir_all(home.join(&self.partition))?;
            staged.persist(home.join(&self.partition).join(format!("{}.parquet", self.id)))?;
        }
        Ok(())
    }
}

fn id_of(capture: &Capture, scope: &Scope) -> io::Result<String> {
    let mut file = BufReader::with_capacity(1 << 20, capture.file());
    let mut hash = xxhash_rust::xxh3::Xxh3::with_seed(scope.pid.unwrap_or(0).into());
    if scope.has_span() {
        hash.update(&scope.span_ns.start.to_le_bytes());
        hash.update(&scope.span_ns.end.to_le_bytes());
    }
    file.rewind()?;
    while let bytes @ [_, ..] = file.fill_buf()? {
        hash.update(bytes);
        let count = bytes.len();
        file.consume(count);
    }
    Ok(format!("{:016x}", hash.digest()))
}

/// Where a capture comes from, for the table `captures`.
pub struct Origin<'a> {
    pub file: &'a Path,
    /// The part of it that the database holds.
    pub scope: &'a Scope,
    pub tag: Option<&'a str>,
}

fn start_unix_ns(capture: &Capture) -> Option<i64> {
    Some(capture.facts().recording.origin_unix_ns as i64).filter(|&ns| ns > 0)
}

fn describe_capture(part: &mut Part, capture: &Capture, origin: &Origin) -> io::Result<()> {
    fn text(text: Option<&str>) -> Cell<'_> {
        text.map_or(Cell::Null, |text| Cell::Text(text.as_bytes()))
    }
    let facts = capture.facts();
    let name = origin.file.file_name().unwrap_or_default().to_string_lossy();
    let host = rustix::system::uname().nodename().to_string_lossy().into_owned();
    let command = facts.recording.command.join(" ");
    let renderer = facts.contexts.iter().map(|context| &*context.renderer).find(|name| !name.is_empty());
    part.row(&[
        text(Some(&name)),
        text(origin.tag),
        text(Some(&host)),
        text(Some(&command)),
        text(renderer),
        start_unix_ns(capture).map_or(Cell::Null, Cell::Integer),
        if capture.is_timed() { Cell::Integer(capture.duration_ns() as i64) } else { Cell::Null },
        Cell::Integer((capture.damage().is_empty() && !capture.is_growing()).into()),
    ])?;
    Ok(())
}

/// Returns the id that the capture has in the data set.
pub fn write(
    capture: &Capture,
    database: &mut Database,
    origin: &Origin,
    folder: &Path,
) -> anyhow::Result<String> {
    let day = chrono::DateTime::from_timestamp_nanos(start_unix_ns(capture).unwrap_or(0)).date_naive();
    let set = DataSet { folder, id: id_of(capture, origin.scope)?, partition: format!("day={day}").into() };
    std::fs::create_dir_all(folder)?;
    for (table, names) in database.schema()? {
        let types = database.types_of(&table)?;
        set.add(&table, names.iter().zip(&types).map(|(name, kind)| (&**name, &**kind)), |part| {
            Ok(database.query(&select_all(&table), None, part)?)
        })?;
    }
    // This table comes last, so that a join with it sees only captures that are whole.
    set.add("captures", CAPTURES.into_iter(), |part| Ok(describe_capture(part, capture, origin)?))?;
    Ok(set.id)
}
