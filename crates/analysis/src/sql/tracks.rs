//! The tables of declared tracks.
//!
//! Names come from the file, and end up in statements and in the paths of exports. So only plain ones
//! are taken, and a track that breaks a rule gets no table and a warning.
//!
//! A table is filled by a pass of its own, the first time that a statement names it. A stack comes
//! some time after its slice, so stacks wait in a scratch table and are joined to the slices at the end.

use super::{span, tables};
use crate::read_ahead;
use crate::scope::Scope;
use crate::tracks;
use crate::tracks::declared::{self, MOST_COLUMNS, TrackEvent};
use framelight_capture::{
    Capture, Facts, Point, Shape, Slice, ThreadId, Track, TrackId, ValueType, built_in_tracks,
};
use rusqlite::types::Value;
use rusqlite::{Connection, Result, Statement, params, params_from_iter};
use std::collections::{HashMap, HashSet};

const MOST_TABLES: usize = 64;
const MOST_NAME_BYTES: usize = 64;
const MOST_WARNINGS: usize = 10;
/// Besides the stored tables: the streamed ones, their modules, and the one that a Parquet export adds.
const RESERVED_TABLES: [&str; 5] = ["calls", "capture_calls", "frames", "capture_frames", "captures"];
/// SQLite's own tables and table-valued functions.
const RESERVED_PREFIXES: [&str; 3] = ["sqlite_", "pragma_", "json_"];
/// A Parquet export adds these to every table.
const RESERVED_COLUMNS: [&str; 2] = ["capture", "day"];

#[derive(Debug, thiserror::Error)]
enum Refusal {
    #[error("a name must be a lower-case letter and at most 63 more, or digits or underscores")]
    BadName,
    #[error("another table has its name")]
    NameTaken,
    #[error("the column {0} is reserved, or is there twice")]
    ColumnTaken(String),
    #[error("it has more than {MOST_COLUMNS} columns")]
    TooManyColumns,
    #[error("its table has other columns")]
    OtherColumns,
    #[error("there are already {MOST_TABLES} tables of tracks")]
    TooManyTables,
    #[error("it is of a kind that needs a newer framelight")]
    UnknownShape,
}

/// What of a track decides its table's columns.
#[derive(PartialEq)]
enum Layout {
    Slices { columns: Vec<(String, ValueType)>, flow: Option<String>, has_stacks: bool },
    Counter,
}

impl Layout {
    fn of(track: &Track) -> Result<Self, Refusal> {
        let layout = match &track.shape {
            Shape::Slices { columns, .. } if columns.len() > MOST_COLUMNS => {
                return Err(Refusal::TooManyColumns);
            }
            Shape::Slices { columns, flow, has_stacks } => Self::Slices {
                columns: columns.iter().map(|column| (column.name.clone(), column.value_type)).collect(),
                flow: flow.clone(),
                has_stacks: *has_stacks,
            },
            Shape::Counter { .. } => Self::Counter,
            Shape::Unknown => return Err(Refusal::UnknownShape),
        };
        let mut taken = HashSet::from(RESERVED_COLUMNS.map(String::from));
        for (name, _) in layout.sql_columns() {
            if !is_plain(&name) {
                return Err(Refusal::BadName);
            }
            if !taken.insert(name.clone()) {
                return Err(Refusal::ColumnTaken(name));
            }
        }
        Ok(layout)
    }

    /// Each with its type.
    fn sql_columns(&self) -> Vec<(String, &'static str)> {
        let mut all = Vec::new();
        let mut add = |name: &str, sql_type| all.push((name.to_owned(), sql_type));
        add("pid", "INTEGER");
        add("tid", "INTEGER");
        match self {
            Self::Counter => {
                add("name", "TEXT");
                add("time_ns", "INTEGER");
                add("value", "NUMERIC");
                add("unit", "TEXT");
            }
            Self::Slices { columns, flow, has_stacks } => {
                add("start_ns", "INTEGER");
                add("dur_ns", "INTEGER");
                for (name, value_type) in columns {
                    let sql_type = match value_type {
                        ValueType::Integer => "INTEGER",
                        ValueType::Real => "REAL",
                        ValueType::Text => "TEXT",
                    };
                    add(name, sql_type);
                }
                if let Some(flow) = flow {
                    for part in ["pid", "tid", "ns"] {
                        add(&format!("{flow}_{part}"), "INTEGER");
                    }
                }
                if *has_stacks {
                    add("stack", "TEXT");
                    add("variable", "TEXT");
                }
            }
        }
        all
    }

    /// Whether this has room for the other's rows. Another release may have added columns at the end.
    fn holds(&self, other: &Self) -> bool {
        match (self, other) {
            (
                Self::Slices { columns, flow, has_stacks },
                Self::Slices { columns: other_columns, flow: other_flow, has_stacks: other_has_stacks },
            ) => columns.starts_with(other_columns) && flow == other_flow && has_stacks == other_has_stacks,
            _ => self == other,
        }
    }
}

fn is_plain(name: &str) -> bool {
    name.len() <= MOST_NAME_BYTES
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_'))
}

fn is_reserved(table: &str) -> bool {
    tables::names().chain(RESERVED_TABLES).any(|name| name == table)
        || RESERVED_PREFIXES.iter().any(|prefix| table.starts_with(prefix))
}

struct Table {
    name: String,
    layout: Layout,
    /// Those whose events are its rows.
    tracks: Vec<TrackId>,
    is_filled: bool,
}

#[derive(Default)]
pub struct TrackTables {
    tables: Vec<Table>,
    /// For the tracks that have no table.
    pub warnings: Vec<String>,
}

impl TrackTables {
    /// Makes the tables, empty.
    pub fn create(connection: &Connection, facts: &Facts) -> Result<Self> {
        let mut all = Self::default();
        for track in built_in_tracks() {
            if let Err(refusal) = all.table_for(&track) {
                all.warn(&track, &refusal);
            }
        }
        for track in facts.tracks.values() {
            match all.table_for(track) {
                Ok(table) => table.tracks.push(track.id),
                Err(refusal) => all.warn(track, &refusal),
            }
        }
        for Table { name, layout, .. } in &all.tables {
            let define = |(column, sql_type)| format!("\"{column}\" {sql_type}");
            let columns: Vec<_> = layout.sql_columns().into_iter().map(define).collect();
            connection.execute_batch(&format!("CREATE TABLE \"{name}\"({})", columns.join(", ")))?;
        }
        Ok(all)
    }

    fn table_for(&mut self, track: &Track) -> Result<&mut Table, Refusal> {
        if !is_plain(&track.table) {
            return Err(Refusal::BadName);
        }
        if is_reserved(&track.table) {
            return Err(Refusal::NameTaken);
        }
        let layout = Layout::of(track)?;
        let count = self.tables.len();
        let Some(place) = self.tables.iter().position(|table| table.name == track.table) else {
            if count == MOST_TABLES {
                return Err(Refusal::TooManyTables);
            }
            self.tables.push(Table {
                name: track.table.clone(),
                layout,
                tracks: Vec::new(),
                is_filled: false,
            });
            return Ok(&mut self.tables[count]);
        };
        let table = &mut self.tables[place];
        if layout.holds(&table.layout) {
            table.layout = layout;
        } else if !table.layout.holds(&layout) {
            return Err(Refusal::OtherColumns);
        }
        Ok(table)
    }

    fn warn(&mut self, track: &Track, refusal: &Refusal) {
        if self.warnings.len() < MOST_WARNINGS {
            let table: String = track.table.chars().take(MOST_NAME_BYTES).collect();
            self.warnings.push(format!("a track of the table {table:?} is left out: {refusal}"));
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tables.iter().map(|table| table.name.as_str())
    }

    /// Fills those that the statement, in lower case, may read.
    pub fn fill_for(
        &mut self,
        lowered_sql: &str,
        connection: &mut Connection,
        capture: &Capture,
        scope: &Scope,
    ) -> Result<()> {
        let is_due =
            |table: &Table| !table.is_filled && !table.tracks.is_empty() && lowered_sql.contains(&table.name);
        let due: Vec<_> = self.tables.iter().filter(|table| is_due(table)).collect();
        if due.is_empty() {
            return Ok(());
        }
        let transaction = connection.transaction()?;
        fill(&transaction, &due, capture, scope)?;
        let names: Vec<_> = due.iter().map(|table| table.name.as_str()).collect();
        span::narrow(&transaction, &names, scope)?;
        transaction.commit()?;
        for table in &mut self.tables {
            if is_due(table) {
                table.is_filled = true;
            }
        }
        Ok(())
    }
}

/// Where one track's events go.
struct Target<'a> {
    track: &'a Track,
    layout: &'a Layout,
    insert: Statement<'a>,
}

impl Target<'_> {
    fn add_slice(&mut self, owner: ThreadId, slice: &Slice) -> Result<()> {
        let Layout::Slices { columns, flow, .. } = self.layout else { return Ok(()) };
        let mut values: Vec<Value> = vec![
            tracks::pid_of(owner).into(),
            tracks::tid_of(owner).into(),
            Value::Integer(slice.start_ns as i64),
            Value::Integer(slice.duration_ns as i64),
        ];
        let end_of_cells = values.len() + columns.len();
        for value in declared::values(self.track, slice) {
            values.push(match value {
                tracks::Value::Null => Value::Null,
                tracks::Value::Bool(truth) => truth.into(),
                tracks::Value::Integer(number) => Value::Integer(number),
                tracks::Value::Real(number) => Value::Real(number),
                tracks::Value::Text(text) => Value::Text(text.into_owned()),
            });
        }
        values.resize(end_of_cells, Value::Null);
        if let (Some(_), Some(flow)) = (flow, slice.flow) {
            values.push(tracks::pid_of(flow.from).into());
            values.push(tracks::tid_of(flow.from).into());
            values.push(Value::Integer(flow.time_ns as i64));
        }
        values.resize(self.insert.parameter_count(), Value::Null);
        self.insert.execute(params_from_iter(values))?;
        Ok(())
    }

    fn add_point(&mut self, owner: ThreadId, point: &Point) -> Result<()> {
        let Shape::Counter { unit } = &self.track.shape else { return Ok(()) };
        let pid = tracks::pid_of(owner);
        let tid = tracks::tid_of(owner);
        self.insert.execute(params![pid, tid, self.track.title, point.time_ns, point.value, unit])?;
        Ok(())
    }
}

fn fill(connection: &Connection, due: &[&Table], capture: &Capture, scope: &Scope) -> Result<()> {
    let facts = capture.facts();
    let mut targets = HashMap::new();
    let mut with_stacks = Vec::new();
    for table in due {
        let places = vec!["?"; table.layout.sql_columns().len()].join(",");
        for id in &table.tracks {
            let insert = connection.prepare(&format!("INSERT INTO \"{}\" VALUES ({places})", table.name))?;
            targets.insert(*id, Target { track: &facts.tracks[id], layout: &table.layout, insert });
        }
        if matches!(table.layout, Layout::Slices { has_stacks: true, .. }) {
            with_stacks.push(&table.name);
        }
    }
    // No track's table can begin with an underscore.
    connection.execute_batch(
        "CREATE TABLE _stacks(pid INTEGER, tid INTEGER, time_ns INTEGER, stack TEXT, variable TEXT,
            PRIMARY KEY (pid, tid, time_ns)) WITHOUT ROWID",
    )?;
    let mut insert_stack = connection.prepare("INSERT OR REPLACE INTO _stacks VALUES (?, ?, ?, ?, ?)")?;

    let mut add = |owner: ThreadId, event: TrackEvent| -> Result<()> {
        match event {
            TrackEvent::Slice(slice) => {
                if let Some(target) = targets.get_mut(&slice.track) {
                    target.add_slice(owner, slice)?;
                }
            }
            TrackEvent::Point(point) => {
                if let Some(target) = targets.get_mut(&point.track) {
                    target.add_point(owner, point)?;
                }
            }
            TrackEvent::Stack(_) if with_stacks.is_empty() => {}
            TrackEvent::Stack(stack) => {
                let text = tracks::stack_text(facts, &stack.symbols);
                insert_stack.execute(params![owner.pid, owner.tid, stack.time_ns, text, stack.variable])?;
            }
        }
        Ok(())
    };
    let blocks = capture.blocks_telling_of(&scope.span_ns);
    read_ahead::try_for_each_of(
        capture,
        &blocks,
        |_| (),
        |read| -> Result<()> {
            let Some(((), block)) = read else { return Ok(()) };
            for (owner, event) in declared::in_block(&block) {
                if tracks::is_wanted(owner, scope.pid) {
                    add(owner, event)?;
                }
            }
            Ok(())
        },
    )?;

    for table in with_stacks {
        connection.execute_batch(&format!(
            "UPDATE \"{table}\" AS slice SET (stack, variable) = (SELECT stack, variable FROM _stacks
                WHERE pid = slice.pid AND tid = slice.tid AND time_ns = slice.start_ns)"
        ))?;
    }
    connection.execute_batch("DROP TABLE _stacks")
}
