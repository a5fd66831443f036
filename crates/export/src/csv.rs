//! CSV that is safe to open in a spreadsheet.

use framelight_analysis::sql::{Cell, Database, RowSink, SqlError, cell_text};
use framelight_analysis::units::printable;
use std::fs::File;
use std::io::{self, BufWriter, IsTerminal, Write};

/// A spreadsheet runs a cell that begins like a formula, unless an apostrophe comes first.
pub fn inert(text: String) -> String {
    if text.trim_start().starts_with(['=', '+', '-', '@']) || text.starts_with(['\t', '\r']) {
        format!("'{text}")
    } else {
        text
    }
}

pub fn write_row(out: &mut dyn Write, fields: impl IntoIterator<Item = String>) -> io::Result<()> {
    let mut line = csv::WriterBuilder::new().buffer_capacity(256).from_writer(Vec::new());
    line.write_record(fields)?;
    out.write_all(&line.into_inner().map_err(|error| error.into_error())?)
}

/// Writes the rows of a query under a header row.
pub struct CsvSink<'a> {
    pub out: &'a mut dyn Write,
    /// On a terminal, control characters are shown escaped. Elsewhere they are data.
    pub is_on_terminal: bool,
}

impl CsvSink<'_> {
    fn text_field(&self, text: String) -> String {
        let text = inert(text);
        if self.is_on_terminal { printable(&text).into_owned() } else { text }
    }

    fn field(&self, cell: &Cell) -> String {
        let text = cell_text(cell).unwrap_or_default();
        if matches!(cell, Cell::Text(_)) { self.text_field(text) } else { text }
    }
}

impl RowSink for CsvSink<'_> {
    fn columns(&mut self, names: &[&str]) -> io::Result<()> {
        let fields: Vec<_> = names.iter().map(|&name| self.text_field(name.into())).collect();
        write_row(self.out, fields)
    }

    fn row(&mut self, cells: &[Cell]) -> io::Result<bool> {
        let fields: Vec<_> = cells.iter().map(|cell| self.field(cell)).collect();
        write_row(self.out, fields)?;
        Ok(true)
    }
}

pub fn write_query(database: &mut Database, sql: &str, file: &File) -> Result<(), SqlError> {
    let mut out = BufWriter::new(file);
    database.query(sql, None, &mut CsvSink { out: &mut out, is_on_terminal: file.is_terminal() })?;
    Ok(out.flush()?)
}
