//! Adds a capture's tables to a data set: `DIR/TABLE/day=2026-01-31/ID.parquet`.
//!
//! A file's name comes from the capture's content, and a file appears whole or not at all. So any number of
//! machines can add to one data set with no lock, and adding a capture again replaces it.

use crate::commands::query::open_database;
use framelight_analysis::sql::{Cell, RowSink, cell_json, select_all};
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
use std::sync::Arc;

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
        let kept = match (&mut self.values, *cell) {
            (_, Cell::Null) => None,
            (Values::Whole(values), cell) => cell.as_i64().ok().map(|whole| values.push(whole)),
            (Values::Real(values), cell) => cell_json(&cell).as_f64().map(|real| values.push(real)),
            (Values::Text(values), Cell::Text(text)) => (values.push(text.into()), Some(())).1,
            (Values::Text(values), other) => {
                (values.push(cell_json(&other).to_string().into_bytes().into()), Some(())).1
            }
        };
        self.levels.push(kept.is_some().into());
        cell.as_bytes().map_or(10, |text| text.len() + 64)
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
        let (mut fields, mut held) = (Vec::new(), Vec::new());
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
        let (schema, properties) = (
            Type::group_type_builder("row").with_fields(fields).build()?,
            WriterProperties::builder().set_compression(Compression::ZSTD(Default::default())),
        );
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
        let (mut group, mut columns) = (self.writer.next_row_group()?, self.columns.iter_mut());
        while let Some((mut out, Column { values, levels })) = group.next_column()?.zip(columns.next()) {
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
        self.held_bytes +=
            self.columns.iter_mut().zip(cells).map(|(column, cell)| column.push(&cell)).sum::<usize>();
        (self.held_bytes >= GROUP_BYTES).then(|| self.write_group()).transpose()?;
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
        // Readers pass over a name that begins with a dot.
        let (permissions, home) =
            (std::os::unix::fs::PermissionsExt::from_mode(0o666), self.folder.join(table));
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

fn id_of(capture: &Capture, pid: Option<u32>) -> io::Result<String> {
    let (mut file, mut hash) = (
        BufReader::with_capacity(1 << 20, capture.file()),
        xxhash_rust::xxh3::Xxh3::with_seed(pid.unwrap_or(0).into()),
    );
    file.rewind()?;
    while let bytes @ [_, ..] = file.fill_buf()? {
        hash.update(bytes);
        let count = bytes.len();
        file.consume(count);
    }
    Ok(format!("{:016x}", hash.digest()))
}

pub fn write(
    capture: &Arc<Capture>,
    file: &Path,
    pid: Option<u32>,
    tag: Option<&str>,
    folder: &Path,
) -> anyhow::Result<()> {
    let (facts, mut database) = (capture.facts(), open_database(capture, pid)?);
    let unix_ns = Some(facts.recording.origin_unix_ns as i64).filter(|&ns| ns > 0);
    let day = chrono::DateTime::from_timestamp_nanos(unix_ns.unwrap_or(0)).date_naive();
    let set = DataSet { folder, id: id_of(capture, pid)?, partition: format!("day={day}").into() };
    std::fs::create_dir_all(folder)?;
    for (table, names) in database.schema()? {
        let types = database.types_of(&table)?;
        set.add(&table, names.iter().zip(&types).map(|(name, kind)| (&**name, &**kind)), |part| {
            Ok(database.query(&select_all(&table), None, part)?)
        })?;
    }
    let (host, command) = (
        rustix::system::uname().nodename().to_string_lossy().into_owned(),
        facts.recording.command.join(" "),
    );
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let texts = [
        Some(&*name),
        tag,
        Some(&host),
        Some(&command),
        facts.contexts.iter().map(|context| &*context.renderer).find(|name| !name.is_empty()),
    ];
    let numbers = [
        unix_ns,
        capture.is_timed().then(|| capture.duration_ns() as i64),
        Some(capture.damage().is_empty().into()),
    ];
    let cells = texts
        .map(|text| text.map(|text| Cell::Text(text.as_bytes())))
        .into_iter()
        .chain(numbers.map(|number| number.map(Cell::Integer)));
    // Last, so that a join with it sees only captures that are whole.
    set.add("captures", CAPTURES.into_iter(), |part| {
        Ok(part.row(&cells.map(|cell| cell.unwrap_or(Cell::Null)).collect::<Vec<_>>()).map(drop)?)
    })?;
    crate::terminal::note(format_args!(
        "{} is the capture {} in {}",
        file.display(),
        set.id,
        folder.display()
    ));
    Ok(())
}
