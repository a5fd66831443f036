use super::{JsonArray, Source, Span, print};
use crate::terminal::{self, Align, Table};
use framelight_analysis::scope::Scope;
use framelight_analysis::sql::{
    Cell, Database, RowSink, SqlError, cell_json, cell_text, reads_counter_samples,
};
use framelight_analysis::units::printable;
use framelight_capture::Capture;
use framelight_export::csv::CsvSink;
use serde_json::Value as Json;
use std::io::{self, IsTerminal, Write};
use std::sync::Arc;

/// Runs SQL (SQLite's dialect) over the tables of a capture
///
/// The main tables are calls, frames, waits, ranges, range_metrics, counter_samples, counter_totals, elements
/// and findings. Times are in nanoseconds.
///  For example: framelight query game.frl "SELECT frame, dur_ns, cause FROM frames WHERE slow"
#[derive(clap::Args)]
pub struct Query {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    span: Span,
    /// One SELECT statement
    #[arg(allow_hyphen_values = true, value_parser = not_a_flag)]
    sql: String,
    /// Print an array of objects
    #[arg(long, conflicts_with = "csv")]
    json: bool,
    /// Print CSV with a header row
    #[arg(long)]
    csv: bool,
}

/// SQL may begin with a `--` comment, but a mistyped flag is not SQL.
fn not_a_flag(text: &str) -> Result<String, &'static str> {
    if text.starts_with('-') && !text.contains('\n') { Err("there is no such flag") } else { Ok(text.into()) }
}

/// Prints each row as an object.
struct JsonSink<'a> {
    out: &'a mut dyn Write,
    keys: Vec<String>,
    array: JsonArray,
}

impl RowSink for JsonSink<'_> {
    fn columns(&mut self, names: &[&str]) -> io::Result<()> {
        // `SELECT *` over a join repeats names, and an object would keep only the last.
        for &name in names {
            let mut key = name.to_owned();
            let mut number = 1;
            while self.keys.contains(&key) {
                number += 1;
                key = format!("{name}:{number}");
            }
            self.keys.push(key);
        }
        Ok(())
    }

    fn row(&mut self, cells: &[Cell]) -> io::Result<bool> {
        let members = self.keys.iter().cloned().zip(cells.iter().map(cell_json));
        self.array.push(self.out, &Json::Object(members.collect()))?;
        Ok(true)
    }
}

/// Prints aligned columns. Rows are held until there are enough to size the columns by.
struct TableSink<'a> {
    out: &'a mut dyn Write,
    table: Table,
}

impl TableSink<'_> {
    const ROWS_HELD: usize = 1000;

    fn flush(&mut self) -> io::Result<()> {
        for line in self.table.take_lines() {
            writeln!(self.out, "{line}")?;
        }
        Ok(())
    }
}

impl RowSink for TableSink<'_> {
    fn columns(&mut self, names: &[&str]) -> io::Result<()> {
        self.table.row(names.iter().map(|name| printable(name).into_owned()));
        Ok(())
    }

    fn row(&mut self, cells: &[Cell]) -> io::Result<bool> {
        for (column, cell) in cells.iter().enumerate() {
            match cell {
                Cell::Null => {}
                Cell::Integer(_) | Cell::Real(_) => self.table.align(column, Align::Right),
                Cell::Text(_) | Cell::Blob(_) => self.table.align(column, Align::Left),
            }
        }
        let shown = |cell| cell_text(cell).map_or("NULL".into(), |text| printable(&text).into_owned());
        self.table.row(cells.iter().map(shown));
        if self.table.rows() >= Self::ROWS_HELD {
            self.flush()?;
        }
        Ok(true)
    }
}

pub fn open_database(capture: &Arc<Capture>, scope: &Scope) -> Result<Database, SqlError> {
    let database = Database::new(capture.clone(), scope.clone())?;
    for warning in database.warnings() {
        terminal::warning(format_args!("{warning}"));
    }
    Ok(database)
}

impl Query {
    fn print_rows(&self, database: &mut Database, out: &mut dyn Write) -> Result<(), SqlError> {
        if self.json {
            let mut sink = JsonSink { out, keys: Vec::new(), array: JsonArray::default() };
            database.query(&self.sql, None, &mut sink)?;
            Ok(sink.array.finish(sink.out)?)
        } else if self.csv {
            database.query(&self.sql, None, &mut CsvSink { out, is_on_terminal: io::stdout().is_terminal() })
        } else {
            let mut sink = TableSink { out, table: Table::default() };
            database.query(&self.sql, None, &mut sink)?;
            Ok(sink.flush()?)
        }
    }

    pub fn run(mut self) -> anyhow::Result<()> {
        self.source.skips_samples = !reads_counter_samples(&self.sql);
        let scope = self.span.scope(&self.source)?;
        self.source.read(|capture| {
            self.span.ensure_begins_in(capture, &self.source.file)?;
            let mut database = open_database(capture, &scope)?;
            print(|out| match self.print_rows(&mut database, out) {
                Ok(()) => Ok(()),
                Err(SqlError::Output(error)) => Err(error.into()),
                Err(error) => anyhow::bail!("{}: {error}", self.source.file.display()),
            })
        })
    }
}
