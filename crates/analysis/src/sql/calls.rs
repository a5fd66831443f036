//! The `calls` table. Conditions on `id`, `pid`, `frame` and `start_ns` choose the blocks to read;
//! SQLite still checks them on each row.

use crate::calls::number_set::NumberSet;
use crate::calls::structures::structures_json;
use crate::calls::{Selection, describe};
use crate::scope::Scope;
use framelight_capture::{Block, Call, Capture};
use rusqlite::types::{Null, ValueRef};
use rusqlite::vtab::{
    Context, CreateVTab, Filters, IndexConstraintOp as Op, IndexInfo, VTab, VTabConnection, VTabCursor,
    VTabKind, read_only_module, sqlite3_vtab, sqlite3_vtab_cursor,
};
use rusqlite::{Connection, Result};
use serde_json::Value as Json;
use std::ffi::c_int;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

const SCHEMA: &str =
    "CREATE TABLE x(id INTEGER, pid INTEGER, tid INTEGER, api TEXT, name TEXT, frame INTEGER,
    start_ns INTEGER, dur_ns INTEGER, args TEXT, result, payload_bytes INTEGER, structs TEXT)";
const ID: c_int = 0;
const PID: c_int = 1;
const FRAME: c_int = 5;
const START: c_int = 6;

#[derive(Clone)]
struct Source {
    capture: Arc<Capture>,
    scope: Scope,
}

pub fn register(connection: &Connection, capture: Arc<Capture>, scope: &Scope) -> Result<()> {
    connection.create_module(
        "capture_calls",
        read_only_module::<Table>(),
        Some(Source { capture, scope: scope.clone() }),
    )
}

#[repr(C)]
struct Table {
    base: sqlite3_vtab,
    source: Source,
}

// SAFETY: `Table` is `repr(C)` and begins with `sqlite3_vtab`.
unsafe impl<'a> VTab<'a> for Table {
    type Aux = Source;
    type Cursor = Cursor<'a>;

    fn connect(_: &mut VTabConnection, source: Option<&Source>, _: &[&[u8]]) -> Result<(String, Self)> {
        let source = source.cloned().ok_or(rusqlite::Error::InvalidQuery)?;
        Ok((SCHEMA.into(), Self { base: sqlite3_vtab::default(), source }))
    }

    /// The plan has two characters for each condition: the column's digit, then `=`, `<` or `>`.
    fn best_index(&self, info: &mut IndexInfo) -> Result<()> {
        let mut plan = String::new();
        let mut rows =
            self.source.capture.summaries().next_back().map_or(0, |last| last.calls.end.0) as f64 + 1000.0;
        for (constraint, mut usage) in info.constraints_and_usages() {
            let (operator, selectivity) = match (constraint.column(), constraint.operator()) {
                _ if !constraint.is_usable() => continue,
                (PID, Op::SQLITE_INDEX_CONSTRAINT_EQ) => ('=', 1.0),
                (ID | START, Op::SQLITE_INDEX_CONSTRAINT_EQ) => ('=', rows),
                (FRAME, Op::SQLITE_INDEX_CONSTRAINT_EQ) => ('=', 1000.0),
                (ID | FRAME | START, Op::SQLITE_INDEX_CONSTRAINT_LE | Op::SQLITE_INDEX_CONSTRAINT_LT) => {
                    ('<', 10.0)
                }
                (ID | FRAME | START, Op::SQLITE_INDEX_CONSTRAINT_GE | Op::SQLITE_INDEX_CONSTRAINT_GT) => {
                    ('>', 10.0)
                }
                _ => continue,
            };
            plan += &format!("{}{operator}", constraint.column());
            usage.set_argv_index(plan.len() as c_int / 2);
            rows = (rows / selectivity).max(1.0);
        }
        let by_id =
            info.order_bys().map(|order| order.column() == ID && !order.is_order_by_desc()).eq([true]);
        info.set_order_by_consumed(by_id);
        info.set_idx_str(&plan);
        info.set_estimated_rows(rows as i64);
        info.set_estimated_cost(rows + 100.0);
        Ok(())
    }

    fn open(&'a mut self) -> Result<Cursor<'a>> {
        Ok(Cursor {
            base: sqlite3_vtab_cursor::default(),
            capture: &self.source.capture,
            scope: &self.source.scope,
            selection: Selection::default(),
            blocks: Vec::new().into_iter(),
            block: None,
            places: 0..0,
        })
    }
}

impl CreateVTab<'_> for Table {
    const KIND: VTabKind = VTabKind::Default;
}

#[repr(C)]
struct Cursor<'a> {
    base: sqlite3_vtab_cursor,
    capture: &'a Capture,
    scope: &'a Scope,
    selection: Selection,
    /// Those still to read.
    blocks: std::vec::IntoIter<usize>,
    /// With its number. It is kept between scans, since a join asks for one block many times.
    block: Option<(usize, Block)>,
    /// Begins at the current row.
    places: Range<usize>,
}

impl Cursor<'_> {
    fn call(&self) -> Option<Call<'_>> {
        self.block.as_ref()?.1.call(self.capture.names(), self.places.start)
    }

    /// Moves forward until the cursor is on a selected call, or at the end.
    fn settle(&mut self) {
        loop {
            while !self.places.is_empty() {
                if self.call().is_some_and(|call| self.selection.accepts(&call)) {
                    return;
                }
                self.places.start += 1;
            }
            let Some(number) = self.blocks.next() else { return };
            if self.block.as_ref().is_none_or(|(held, _)| *held != number) {
                self.block = self.capture.listed_block(number).map(|block| (number, block));
            }
            self.places = self.block.as_ref().map_or(0..0, |(_, block)| self.selection.places(block));
        }
    }
}

/// The bounds that the plan puts on one column. A bound that is not a plain integer is left to SQLite.
fn bounds(column: c_int, plan: &str, values: &Filters) -> Option<RangeInclusive<u64>> {
    let mut bounds = None;
    for (&[digit, operator], value) in plan.as_bytes().as_chunks().0.iter().zip(values.iter()) {
        let ValueRef::Integer(value @ 0..) = value else { continue };
        if c_int::from(digit - b'0') != column {
            continue;
        }
        let (low, high) = bounds.get_or_insert((0, u64::MAX));
        if operator != b'<' {
            *low = (value as u64).max(*low);
        }
        if operator != b'>' {
            *high = (value as u64).min(*high);
        }
    }
    bounds.map(|(low, high)| low..=high)
}

// SAFETY: `Cursor` is `repr(C)` and begins with `sqlite3_vtab_cursor`.
unsafe impl VTabCursor for Cursor<'_> {
    fn filter(&mut self, _: c_int, plan: Option<&str>, values: &Filters) -> Result<()> {
        let bounds = |column| bounds(column, plan.unwrap_or_default(), values);
        let mut starts_ns = bounds(START);
        if self.scope.has_span() {
            let (low, high) = starts_ns.unwrap_or(0..=u64::MAX).into_inner();
            starts_ns = Some(low.max(self.scope.span_ns.start)..=high.min(self.scope.span_ns.end - 1));
        }
        self.selection = Selection {
            pid: self.scope.pid.or_else(|| (*bounds(PID)?.start()).try_into().ok()),
            ids: bounds(ID).map(NumberSet::of_numbers),
            frames: bounds(FRAME).map(NumberSet::of_numbers),
            starts_ns,
        };
        self.blocks = self.selection.blocks(self.capture).collect::<Vec<_>>().into_iter();
        self.places = 0..0;
        self.settle();
        Ok(())
    }

    fn next(&mut self) -> Result<()> {
        self.places.start += 1;
        self.settle();
        Ok(())
    }

    fn eof(&self) -> bool {
        self.places.is_empty()
    }

    fn column(&self, out: &mut Context, column: c_int) -> Result<()> {
        let Some(call) = self.call() else { return out.set_result(&Null) };
        match column {
            ID => out.set_result(&call.id.0),
            PID => out.set_result(&call.thread.pid),
            2 => out.set_result(&call.thread.tid),
            3 => out.set_result(&call.signature.api.as_str()),
            4 => out.set_result(&call.signature.name),
            FRAME => out.set_result(&call.frame().map(|frame| frame.0)),
            START => out.set_result(&call.times()[0]),
            7 => out.set_result(&call.times()[1]),
            8 => out.set_result(&describe::arguments_json(&call).to_string()),
            9 => match describe::result_json(&call) {
                Json::Null => out.set_result(&Null),
                Json::Bool(truth) => out.set_result(&truth),
                Json::Number(number) if number.is_i64() => out.set_result(&number.as_i64()),
                Json::Number(number) => out.set_result(&number.as_f64()),
                Json::String(text) => out.set_result(&text),
                other => out.set_result(&other.to_string()),
            },
            10 => out.set_result(&describe::payload_bytes(&call).and_then(|bytes| i64::try_from(bytes).ok())),
            _ => out.set_result(&structures_json(&call).map(|structures| structures.to_string())),
        }
    }

    fn rowid(&self) -> Result<i64> {
        Ok(self.call().map_or(0, |call| call.id.0 as i64))
    }
}
