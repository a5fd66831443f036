//! Narrows stored tables to a span of time.
//!
//! A row belongs to the span if it begins there. That is told by the names of a table's columns, so that every
//! table with times is narrowed alike, whichever pass fills it. A table of totals is summed over the span by its pass.

use super::select_all;
use crate::scope::Scope;
use rusqlite::{Connection, Result};

/// For each column that places a row in time: the rows that are outside the span from `?1` to `?2`.
const OUTSIDE: [(&str, &str); 4] = [
    ("start_ns", "start_ns < ?1 OR start_ns >= ?2"),
    ("time_ns", "time_ns < ?1 OR time_ns >= ?2"),
    // An object belongs to every span that it lives in.
    ("created_ns", "destroyed_ns < ?1 OR created_ns >= ?2"),
    ("range_id", "range_id NOT IN (SELECT id FROM ranges WHERE start_ns >= ?1 AND start_ns < ?2)"),
];

pub fn narrow(connection: &Connection, tables: &[&str], scope: &Scope) -> Result<()> {
    if !scope.has_span() {
        return Ok(());
    }
    let bounds = [scope.span_ns.start, scope.span_ns.end].map(|ns| i64::try_from(ns).unwrap_or(i64::MAX));
    for table in tables {
        let all = connection.prepare(&select_all(table))?;
        if let Some((_, condition)) = OUTSIDE.iter().find(|(column, _)| all.column_index(column).is_ok()) {
            connection.execute(&format!("DELETE FROM \"{table}\" WHERE {condition}"), bounds)?;
        }
    }
    Ok(())
}
