//! Writes every declared track to Perfetto, each row as a child of its owner's track.
//!
//! Perfetto draws a flow from one slice to the start of another, whereas ours lead from a moment to a
//! slice's end. So each end of a flow gets an instant: one on a track of the thread that it comes from,
//! and one inside the slice, at its end.

use super::protocol::{Slice, Track, Value, Writer};
use framelight_analysis::browse::{Row, TrackIndex};
use framelight_analysis::scope::Scope;
use framelight_analysis::tracks;
use framelight_capture::{self as capture, Cell, Facts, Flow, Shape, ThreadId};
use std::io::{self, Write};

/// The flows of GPU ranges have the ids below this.
const FIRST_FLOW_ID: u64 = 1 << 62;
const FLOW_CATEGORY: &str = "flow";

struct Export<'a, W> {
    index: &'a TrackIndex,
    facts: &'a Facts,
    scope: &'a Scope,
    writer: &'a mut Writer<W>,
    next_flow_id: u64,
}

pub fn write(
    index: &TrackIndex,
    facts: &Facts,
    scope: &Scope,
    writer: &mut Writer<impl Write>,
) -> io::Result<()> {
    let mut export = Export { index, facts, scope, writer, next_flow_id: FIRST_FLOW_ID };
    for row in &index.rows {
        export.write_row(row)?;
    }
    Ok(())
}

impl<W: Write> Export<'_, W> {
    /// Describes the owner too, since one that made no call has not been described.
    fn child_of(&mut self, owner: ThreadId, declared: &capture::Track, name: String) -> io::Result<Track> {
        let mut parent = None;
        if let Some(pid) = tracks::pid_of(owner) {
            let mut track = Track::Process(pid);
            self.writer.declare(&track, self.facts.process_name(pid).unwrap_or_default())?;
            if let Some(tid) = tracks::tid_of(owner) {
                track = Track::Thread { pid, tid };
                self.writer.declare(&track, self.facts.threads.get(&owner).map_or("", String::as_str))?;
            }
            parent = Some(Box::new(track));
        }
        let unit = match &declared.shape {
            Shape::Counter { unit } => Some(unit.clone()),
            Shape::Slices { .. } | Shape::Unknown => None,
        };
        Ok(Track::Child { parent, source: declared.id.0, name, unit })
    }

    fn write_row(&mut self, row: &Row) -> io::Result<()> {
        let declared = &self.facts.tracks[&row.track];
        let name = match row.lane {
            0 => declared.title.clone(),
            lane => format!("{}, row {}", declared.title, lane + 1),
        };
        let track = self.child_of(row.owner, declared, name)?;
        for &(time_ns, value) in &row.points {
            self.writer.count(&track, time_ns, value)?;
        }
        for entry in &row.slices {
            let slice = self.index.slice(declared, entry);
            let begun = Slice {
                name: &tracks::label(declared, &slice),
                category: &declared.table,
                start_ns: slice.start_ns,
                values: &self.annotations(declared, row.owner, &slice),
                ..Slice::default()
            };
            self.writer.begin(&track, &begun)?;
            if let Some(flow) = slice.flow {
                self.write_flow(declared, flow, &track, slice.end_ns())?;
            }
            self.writer.end(&track, slice.end_ns())?;
        }
        Ok(())
    }

    /// The same columns as the slice has in SQL.
    fn annotations(
        &self,
        declared: &capture::Track,
        owner: ThreadId,
        slice: &capture::Slice,
    ) -> Vec<(String, Value)> {
        let mut values = Vec::new();
        for (name, cell) in tracks::named_cells(declared, slice) {
            let value = match cell {
                Cell::Null => continue,
                Cell::Integer(number) => Value::Integer(number),
                Cell::Real(number) => Value::Real(number),
                Cell::Text(text) => Value::Text(text),
            };
            values.push((name.to_owned(), value));
        }
        if let (Some(name), Some(flow)) = (tracks::flow_name(declared), slice.flow) {
            if let Some(pid) = tracks::pid_of(flow.from) {
                values.push((format!("{name}_pid"), Value::Integer(pid.into())));
            }
            if let Some(tid) = tracks::tid_of(flow.from) {
                values.push((format!("{name}_tid"), Value::Integer(tid.into())));
            }
            values.push((format!("{name}_ns"), Value::Integer(flow.time_ns as i64)));
        }
        if let Some(stack) = self.index.stack(declared, owner, slice) {
            if let Some(text) = tracks::stack_text(self.facts, &stack.symbols) {
                values.push(("stack".into(), Value::Text(text)));
            }
            if let Some(variable) = &stack.variable {
                values.push(("variable".into(), Value::Text(variable.clone())));
            }
        }
        values
    }

    fn write_flow(
        &mut self,
        declared: &capture::Track,
        flow: Flow,
        to: &Track,
        end_ns: u64,
    ) -> io::Result<()> {
        if !tracks::is_wanted(flow.from, self.scope.pid) || flow.time_ns < self.scope.span_ns.start {
            return Ok(());
        }
        let id = Some(self.next_flow_id);
        self.next_flow_id += 1;
        let name = tracks::flow_name(declared).unwrap_or_default();
        let from = self.child_of(flow.from, declared, format!("{}: {name}", declared.title))?;
        // Perfetto drops a flow that ends before it begins.
        let start_ns = flow.time_ns.min(end_ns);
        let start = Slice { name, category: FLOW_CATEGORY, start_ns, flow_out: id, ..Slice::default() };
        self.writer.slice(&from, &start)?;
        let end =
            Slice { name: "end", category: FLOW_CATEGORY, start_ns: end_ns, flow_in: id, ..Slice::default() };
        self.writer.slice(to, &end)
    }
}
