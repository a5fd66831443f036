//! CSV that is safe to open in a spreadsheet.

use std::io::{self, Write};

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
