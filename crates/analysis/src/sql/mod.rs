//! Read-only SQL over a capture.
//!
//! `calls` and `frames` are virtual tables that stream from the file. The others need a pass over it, so
//! they are filled the first time that a statement reads one, in a temporary database that spills to disk.

mod calls;
mod frames;
mod inputs;
mod objects;
mod pipeline;
mod span;
mod tables;
mod tracks;

pub use rusqlite::types::ValueRef as Cell;

use crate::scope::Scope;
use framelight_capture::Capture;
use rusqlite::Connection;
use rusqlite::hooks::{AuthAction, AuthContext, Authorization};
use rusqlite::limits::Limit;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use tracks::TrackTables;

/// The longest statement, and the longest text or blob that one may make.
const MAX_SQL_BYTES: i32 = 1 << 20;
const MAX_VALUE_BYTES: i32 = 64 << 20;

#[derive(Debug, thiserror::Error)]
pub enum SqlError {
    #[error("{message}; the tables are {tables}")]
    UnknownName { message: String, tables: String },
    #[error("a capture is read-only; give a SELECT statement")]
    NotReadOnly,
    #[error("give exactly one SQL statement, such as `SELECT * FROM frames WHERE slow`")]
    NotOneStatement,
    #[error("the query was stopped after {} s; narrow it, or run it with `framelight query`", .0.as_secs())]
    TooSlow(Duration),
    #[error("{0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error(transparent)]
    Output(#[from] std::io::Error),
}

/// Takes the result of a query as it comes.
pub trait RowSink {
    fn columns(&mut self, names: &[&str]) -> std::io::Result<()>;
    /// Returns whether more rows are wanted.
    fn row(&mut self, cells: &[Cell]) -> std::io::Result<bool>;
}

pub struct Database {
    connection: Connection,
    capture: Arc<Capture>,
    scope: Scope,
    has_stored_frames: bool,
    /// The passes that have not run.
    passes: Vec<&'static tables::Pass>,
    tracks: TrackTables,
}

impl Database {
    /// The tables hold only what is in the `scope`.
    pub fn new(capture: Arc<Capture>, scope: Scope) -> Result<Self, SqlError> {
        let connection = Connection::open("")?;
        calls::register(&connection, capture.clone(), &scope)?;
        tables::create(&connection, &capture, scope.pid)?;
        frames::create(&connection, capture.clone(), &scope)?;
        let tracks = TrackTables::create(&connection, capture.facts())?;
        connection.set_limit(Limit::SQLITE_LIMIT_SQL_LENGTH, MAX_SQL_BYTES)?;
        connection.set_limit(Limit::SQLITE_LIMIT_LENGTH, MAX_VALUE_BYTES)?;
        connection.set_limit(Limit::SQLITE_LIMIT_ATTACHED, 0)?;
        Ok(Self {
            connection,
            capture,
            scope,
            has_stored_frames: false,
            passes: tables::PASSES.iter().collect(),
            tracks,
        })
    }

    /// What of the capture no table shows, and why.
    pub fn warnings(&self) -> &[String] {
        &self.tracks.warnings
    }

    /// Each table with its columns.
    pub fn schema(&self) -> Result<Vec<(String, Vec<String>)>, SqlError> {
        let columns = |table: &str| {
            let statement = self.connection.prepare(&select_all(table))?;
            Ok((table.to_owned(), statement.column_names().into_iter().map(str::to_owned).collect()))
        };
        let mut names = vec!["calls", "frames"];
        for name in tables::names() {
            names.push(name);
        }
        names.extend(self.tracks.names());
        names.into_iter().map(columns).collect()
    }

    /// The declared type of each of a table's columns. One that has none may hold anything.
    pub fn types_of(&self, table: &str) -> Result<Vec<String>, SqlError> {
        let mut statement = self.connection.prepare("SELECT type FROM pragma_table_info(?)")?;
        Ok(statement.query_map([table], |row| row.get(0))?.collect::<Result<_, _>>()?)
    }

    /// Whether the statement has one loop, so that it reads no table twice. One that is wrong reads none.
    fn is_one_scan(&self, sql: &str) -> bool {
        let loops = || -> rusqlite::Result<usize> {
            let mut plan = self.connection.prepare(&format!("EXPLAIN QUERY PLAN {sql}"))?;
            let mut loops = 0;
            for step in plan.query_map([], |row| row.get::<_, String>("detail"))? {
                if matches!(step?.split(' ').next(), Some("SCAN" | "SEARCH")) {
                    loops += 1;
                }
            }
            Ok(loops)
        };
        loops().unwrap_or(0) <= 1
    }

    /// Fills the tables that the statement may read.
    fn fill_for(&mut self, sql: &str, has_time_limit: bool) -> Result<(), SqlError> {
        // By its text, since SQLite does not tell of a table that is only named in `USING`.
        let lowered = sql.to_lowercase();
        // Working frames out must not count against a time limit.
        if !self.has_stored_frames && lowered.contains("frames") && (has_time_limit || !self.is_one_scan(sql))
        {
            frames::store(&self.connection)?;
            self.has_stored_frames = true;
        }
        let is_due = |pass: &&tables::Pass| pass.tables.iter().any(|table| lowered.contains(table));
        while let Some(place) = self.passes.iter().position(is_due) {
            let transaction = self.connection.transaction()?;
            (self.passes[place].fill)(&transaction, &self.capture, &self.scope)?;
            span::narrow(&transaction, self.passes[place].tables, &self.scope)?;
            transaction.commit()?;
            self.passes.remove(place);
        }
        Ok(self.tracks.fill_for(&lowered, &mut self.connection, &self.capture, &self.scope)?)
    }

    pub fn query(
        &mut self,
        sql: &str,
        limit: Option<Duration>,
        sink: &mut dyn RowSink,
    ) -> Result<(), SqlError> {
        // SQLite ends a comment only at a line feed, and would take all that follows for part of it.
        let needs_line_feeds = sql.contains("--") && !sql.contains('\n');
        let sql = &if needs_line_feeds { sql.replace('\r', "\n") } else { sql.to_owned() };
        self.fill_for(sql, limit.is_some())?;

        let was_refused = Arc::new(AtomicBool::new(false));
        let noted = was_refused.clone();
        self.connection.authorizer(Some(move |context: AuthContext| authorize(context.action, &noted)));
        let deadline = limit.map(|limit| Instant::now() + limit);
        let is_late = move || deadline.is_some_and(|deadline| Instant::now() > deadline);
        self.connection.progress_handler(1000, deadline.map(|_| is_late));
        let outcome = run(&self.connection, sql, sink);
        self.connection.authorizer(None::<fn(AuthContext) -> Authorization>);
        self.connection.progress_handler(0, None::<fn() -> bool>);

        let Err(SqlError::Sqlite(error)) = outcome else { return outcome };
        let message = match &error {
            rusqlite::Error::SqlInputError { msg, .. } => msg.clone(),
            other => other.to_string(),
        };
        Err(match limit {
            Some(limit) if is_late() => SqlError::TooSlow(limit),
            _ if was_refused.load(Relaxed) || message.ends_with("may not be modified") => {
                SqlError::NotReadOnly
            }
            _ if matches!(error, rusqlite::Error::MultipleStatement) => SqlError::NotOneStatement,
            _ if message.starts_with("no such table") || message.starts_with("no such column") => {
                let tables: Vec<_> = self
                    .schema()?
                    .iter()
                    .map(|(table, columns)| format!("{table}({})", columns.join(", ")))
                    .collect();
                SqlError::UnknownName { message, tables: tables.join(", ") }
            }
            _ => error.into(),
        })
    }
}

/// For a table of the schema. A track's may be named like a keyword.
pub fn select_all(table: &str) -> String {
    format!("SELECT * FROM \"{table}\"")
}

pub fn reads_counter_samples(sql: &str) -> bool {
    tables::COUNTER_TABLES.iter().any(|table| sql.to_lowercase().contains(table))
}

fn authorize(action: AuthAction, was_refused: &AtomicBool) -> Authorization {
    match action {
        AuthAction::Read { .. }
        | AuthAction::Select
        | AuthAction::Function { .. }
        | AuthAction::Recursive => {}
        AuthAction::Pragma { pragma_name, .. }
            if ["table_info", "table_xinfo", "table_list"].contains(&&*pragma_name.to_lowercase()) => {}
        // SQLite asks this for itself on the first use of `json_each`, and never lets a statement do it.
        AuthAction::Update { table_name: "sqlite_master", .. } => {}
        _ => {
            was_refused.store(true, Relaxed);
            return Authorization::Deny;
        }
    }
    Authorization::Allow
}

fn run(connection: &Connection, sql: &str, sink: &mut dyn RowSink) -> Result<(), SqlError> {
    let mut statement = connection.prepare(sql)?;
    let width = statement.column_count();
    if !statement.readonly() {
        return Err(SqlError::NotReadOnly);
    } else if width == 0 {
        return Err(SqlError::NotOneStatement);
    }
    sink.columns(&statement.column_names())?;
    let mut rows = statement.query([])?;
    while let Some(row) = rows.next()? {
        let cells: Vec<_> = (0..width).map(|column| row.get_ref(column)).collect::<Result<_, _>>()?;
        if !sink.row(&cells)? {
            break;
        }
    }
    Ok(())
}

/// A blob becomes hexadecimal text.
pub fn cell_json(cell: &Cell) -> serde_json::Value {
    match *cell {
        Cell::Null => serde_json::Value::Null,
        Cell::Integer(value) => value.into(),
        Cell::Real(value) => value.into(),
        Cell::Text(text) => String::from_utf8_lossy(text).into(),
        Cell::Blob(bytes) => bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>().into(),
    }
}

/// `None` for NULL.
pub fn cell_text(cell: &Cell) -> Option<String> {
    match cell_json(cell) {
        serde_json::Value::Null => None,
        serde_json::Value::String(text) => Some(text),
        number => Some(number.to_string()),
    }
}
