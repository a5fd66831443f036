use super::{JsonArray, Source, print};
use crate::spreadsheet::{inert, write_row};
use crate::terminal::{self, Align, Table};
use framelight_analysis::sql::{Cell, Database, RowSink, SqlError, cell_json, reads_counter_samples};
use framelight_analysis::units;
use framelight_capture::Capture;
use serde_json::Value as Json;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};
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

enum Format {
    Json(Vec<String>, JsonArray),
    /// On a terminal, control characters are shown escaped. Elsewhere they are data.
    Csv {
        is_on_terminal: bool,
    },
    /// Rows are held until there are enough to size the columns by.
    Table(Table),
}

struct Printer<'a> {
    out: &'a mut dyn Write,
    format: Format,
}

fn plain(cell: &Cell) -> Option<String> {
    match cell_json(cell) {
        Json::Null => None,
        Json::String(text) => Some(text),
        number => Some(number.to_string()),
    }
}

fn csv_text(text: String, is_on_terminal: bool) -> String {
    let text = inert(text);
    if is_on_terminal { units::printable(&text).into_owned() } else { text }
}

impl Printer<'_> {
    fn finish(self) -> io::Result<()> {
        match self.format {
            Format::Json(_, array) => array.finish(self.out),
            Format::Csv { .. } => Ok(()),
            Format::Table(mut table) => table.take_lines().try_for_each(|line| writeln!(self.out, "{line}")),
        }
    }
}

impl RowSink for Printer<'_> {
    fn columns(&mut self, names: &[&str]) -> io::Result<()> {
        let owned = names.iter().map(|&name| name.to_owned());
        match &mut self.format {
            Format::Json(keys, _) => {
                // `SELECT *` over a join repeats names, and an object would keep only the last.
                for name in owned {
                    let numbered = (2..).map(|number| format!("{name}:{number}"));
                    keys.extend(
                        std::iter::once(name.clone()).chain(numbered).find(|key| !keys.contains(key)),
                    );
                }
            }
            Format::Csv { is_on_terminal } => {
                return write_row(self.out, owned.map(|name| csv_text(name, *is_on_terminal)));
            }
            Format::Table(table) => table.row(names.iter().map(|name| units::printable(name).into_owned())),
        }
        Ok(())
    }

    fn row(&mut self, cells: &[Cell]) -> io::Result<bool> {
        const ROWS_HELD: usize = 1000;
        match &mut self.format {
            Format::Json(keys, array) => {
                array.push(
                    self.out,
                    &Json::Object(keys.iter().cloned().zip(cells.iter().map(cell_json)).collect()),
                )?;
            }
            Format::Csv { is_on_terminal } => write_row(
                self.out,
                cells.iter().map(|cell| {
                    let text = plain(cell).unwrap_or_default();
                    if matches!(cell, Cell::Text(_)) { csv_text(text, *is_on_terminal) } else { text }
                }),
            )?,
            Format::Table(table) => {
                for (column, cell) in cells.iter().enumerate().filter(|(_, cell)| !matches!(cell, Cell::Null))
                {
                    table.align(
                        column,
                        if matches!(cell, Cell::Integer(_) | Cell::Real(_)) {
                            Align::Right
                        } else {
                            Align::Left
                        },
                    );
                }
                table.row(cells.iter().map(|cell| {
                    plain(cell).map_or("NULL".into(), |text| units::printable(&text).into_owned())
                }));
                if table.rows() >= ROWS_HELD {
                    table.take_lines().try_for_each(|line| writeln!(self.out, "{line}"))?;
                }
            }
        }
        Ok(true)
    }
}

pub fn open_database(capture: &Arc<Capture>, pid: Option<u32>) -> Result<Database, SqlError> {
    let database = Database::new(capture.clone(), pid)?;
    for warning in database.warnings() {
        terminal::warning(format_args!("{warning}"));
    }
    Ok(database)
}

pub fn write_csv(database: &mut Database, sql: &str, file: &File) -> Result<(), SqlError> {
    let format = Format::Csv { is_on_terminal: file.is_terminal() };
    let mut out = BufWriter::new(file);
    database.query(sql, None, &mut Printer { out: &mut out, format })?;
    out.flush().map_err(SqlError::Output)
}

impl Query {
    pub fn run(mut self) -> anyhow::Result<()> {
        self.source.skips_samples = !reads_counter_samples(&self.sql);
        let format = match (self.json, self.csv) {
            (true, _) => Format::Json(Vec::new(), JsonArray::default()),
            (_, true) => Format::Csv { is_on_terminal: io::stdout().is_terminal() },
            _ => Format::Table(Table::default()),
        };
        self.source.read(|capture| {
            print(|out| {
                let mut printer = Printer { out, format };
                match open_database(capture, self.source.pid)?.query(&self.sql, None, &mut printer) {
                    Ok(()) => Ok(printer.finish()?),
                    Err(SqlError::Output(error)) => Err(error.into()),
                    Err(error) => anyhow::bail!("{}: {error}", self.source.file.display()),
                }
            })
        })
    }
}
