//! The `frames` table.
//!
//! It begins as a virtual table, which works frames out while they are read, so `LIMIT 10` costs ten
//! frames. A join would read it again and again, so [`store`] then puts an ordinary table in its place.

use crate::explain::{Explainer, Source};
use crate::frames::{Frame, FrameFold};
use crate::objects::read_labels;
use crate::read_ahead;
use framelight_capture::Capture;
use rusqlite::types::Null;
use rusqlite::vtab::{
    Context, CreateVTab, Filters, IndexInfo, VTab, VTabConnection, VTabCursor, VTabKind, read_only_module,
    sqlite3_vtab, sqlite3_vtab_cursor,
};
use rusqlite::{Connection, Result};
use std::cell::LazyCell;
use std::ffi::c_int;
use std::sync::Arc;
use std::sync::mpsc::{SendError, SyncSender, sync_channel};

const COLUMNS: &str = "pid INTEGER, surface INTEGER, frame INTEGER, start_ns INTEGER, dur_ns INTEGER,
    calls INTEGER, draws INTEGER, api_ns INTEGER, gpu_ns INTEGER, slow INTEGER, cause TEXT,
    startup INTEGER, tid INTEGER, first_call INTEGER, last_call INTEGER, cause_pid INTEGER, cause_tid INTEGER,
    cause_frame INTEGER, cause_stack TEXT, cause_detail TEXT, idle_ns INTEGER, active_ns INTEGER, phase TEXT,
    refresh_ns INTEGER, displayed_ns INTEGER, dropped INTEGER, present_ns INTEGER";
/// A bit for each column from `cause_pid` to `cause_detail`. They need a slow frame to be explained, which reads
/// the capture again.
const SOURCE_COLUMNS: u64 = 0b11111 << 15;

pub fn create(connection: &Connection, capture: Arc<Capture>, wanted: &crate::scope::Scope) -> Result<()> {
    let scope = Scope { capture, wanted: wanted.clone() };
    connection.create_module("capture_frames", read_only_module::<Table>(), Some(scope))?;
    connection.execute_batch("CREATE VIRTUAL TABLE frames USING capture_frames")
}

pub fn store(connection: &Connection) -> Result<()> {
    connection.execute_batch(&format!(
        "CREATE TABLE _frames({COLUMNS});
        INSERT INTO _frames SELECT * FROM frames;
        DROP TABLE frames;
        ALTER TABLE _frames RENAME TO frames"
    ))
}

#[derive(Clone)]
struct Scope {
    capture: Arc<Capture>,
    wanted: crate::scope::Scope,
}

struct Row {
    frame: Frame,
    source: Option<Box<Source>>,
}

/// Sends the rows of each block, until nobody listens.
fn send_rows(
    scope: &Scope,
    wants_sources: bool,
    rows: &SyncSender<Vec<Row>>,
) -> Result<(), SendError<Vec<Row>>> {
    let capture = &*scope.capture;
    let labels = LazyCell::new(|| read_labels(capture));
    let mut explainer = Explainer::new(capture, &labels);
    let mut send_settled = |fold: &mut FrameFold| {
        let mut settled = Vec::new();
        while let Some(frame) = fold.next_frame() {
            if scope.wanted.has(frame.pid, frame.start_ns) {
                let needs_source = wants_sources && frame.slow.is_some();
                let source = if needs_source { Some(Box::new(explainer.source(&frame))) } else { None };
                settled.push(Row { frame, source });
            }
        }
        rows.send(settled)
    };
    let mut fold = FrameFold::default();
    if capture.start_ns() > 0 {
        fold.interrupt();
    }
    read_ahead::try_for_each_block(capture, |block| {
        match block {
            Some(block) => fold.add(&block, capture.names(), capture.facts()),
            None => fold.interrupt(),
        }
        send_settled(&mut fold)
    })?;
    fold.interrupt();
    send_settled(&mut fold)
}

#[repr(C)]
struct Table {
    base: sqlite3_vtab,
    scope: Scope,
}

// SAFETY: `Table` is `repr(C)` and begins with `sqlite3_vtab`.
unsafe impl<'a> VTab<'a> for Table {
    type Aux = Scope;
    type Cursor = Cursor<'a>;

    fn connect(_: &mut VTabConnection, scope: Option<&Scope>, _: &[&[u8]]) -> Result<(String, Self)> {
        let scope = scope.cloned().ok_or(rusqlite::Error::InvalidQuery)?;
        Ok((format!("CREATE TABLE x({COLUMNS})"), Self { base: sqlite3_vtab::default(), scope }))
    }

    /// The plan's number is 1 if the statement reads a column of the source.
    fn best_index(&self, info: &mut IndexInfo) -> Result<()> {
        info.set_idx_num((info.col_used() & SOURCE_COLUMNS != 0).into());
        Ok(())
    }

    fn open(&'a mut self) -> Result<Cursor<'a>> {
        Ok(Cursor {
            base: sqlite3_vtab_cursor::default(),
            scope: &self.scope,
            rows: Box::new(std::iter::empty()),
            row: None,
            rowid: 0,
        })
    }
}

impl CreateVTab<'_> for Table {
    const KIND: VTabKind = VTabKind::Default;
}

#[repr(C)]
struct Cursor<'a> {
    base: sqlite3_vtab_cursor,
    scope: &'a Scope,
    rows: Box<dyn Iterator<Item = Row>>,
    row: Option<Row>,
    rowid: i64,
}

// SAFETY: `Cursor` is `repr(C)` and begins with `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Cursor<'_> {
    fn filter(&mut self, plan: c_int, _: Option<&str>, _: &Filters) -> Result<()> {
        let (sender, receiver) = sync_channel(0);
        let scope = self.scope.clone();
        let mut worker = Some(std::thread::spawn(move || send_rows(&scope, plan == 1, &sender).is_ok()));
        // A panic of the worker must not pass for the end of the table.
        let end = std::iter::from_fn(move || {
            worker.take()?.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
            None
        });
        self.rows = Box::new(receiver.into_iter().flatten().chain(end));
        self.rowid = 0;
        self.next()
    }

    fn next(&mut self) -> Result<()> {
        self.row = self.rows.next();
        self.rowid += 1;
        Ok(())
    }

    fn eof(&self) -> bool {
        self.row.is_none()
    }

    fn column(&self, out: &mut Context, column: c_int) -> Result<()> {
        let Some(Row { frame, source }) = &self.row else { return out.set_result(&Null) };
        let source = source.as_deref();
        let is_timed = self.scope.capture.is_timed();
        let follows_waits = self.scope.capture.facts().recording.follows_waits;
        match column {
            0 => out.set_result(&frame.pid),
            1 => out.set_result(&(frame.surface as i64)),
            2 => out.set_result(&frame.number.0),
            3 => out.set_result(&is_timed.then_some(frame.start_ns)),
            4 => out.set_result(&frame.duration_ns),
            5 => out.set_result(&frame.calls),
            6 => out.set_result(&frame.draws),
            7 => out.set_result(&is_timed.then_some(frame.api_ns)),
            8 => out.set_result(&frame.gpu_ns),
            9 => out.set_result(&is_timed.then_some(frame.slow.is_some())),
            10 => out.set_result(&frame.slow.as_ref().map(|slow| slow.cause.name())),
            11 => out.set_result(&frame.is_startup()),
            12 => out.set_result(&frame.tid),
            13 => out.set_result(&frame.first_call.0),
            14 => out.set_result(&frame.last_call.0),
            15 => out.set_result(&source.map(|source| source.cause_pid)),
            16 => out.set_result(&source.map(|source| source.cause_tid)),
            17 => out.set_result(&source.map(|source| source.cause_frame.0)),
            18 => out.set_result(&source.and_then(|source| source.cause_stack.as_ref())),
            19 => out.set_result(&source.and_then(|source| source.cause_detail.as_ref())),
            20 => out.set_result(&follows_waits.then(|| frame.idle_ns())),
            21 => out.set_result(&frame.active_ns()),
            22 => out.set_result(&frame.phase.name()),
            23 => out.set_result(&frame.refresh_ns),
            24 => out.set_result(&frame.displayed_ns),
            25 => out.set_result(&frame.is_dropped),
            _ => out.set_result(&is_timed.then_some(frame.present_ns)),
        }
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.rowid)
    }
}
