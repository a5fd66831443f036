//! The `objects` table. An object's row is written when it ends, and its place once all stacks have come.

use crate::explain::Place;
use crate::handles::Kind;
use crate::objects::{Change, Ending, Inventory, Origins, Watcher};
use crate::read_ahead;
use crate::scope::Scope;
use framelight_capture::{Call, Capture, Origin};
use rusqlite::{Connection, Result, Statement, params};
use std::collections::{BTreeSet, HashMap};

/// The rows in the order of their ends. A kind is a number, and `stack` is a row of `_stacks`.
const STAGING: &str = "
    CREATE TABLE _ended(pid, kind, handle, label, bytes, created_ns, destroyed_ns, created_call, destroyed_call, description,
        heap, site, copy);
    CREATE TABLE _kinds(number INTEGER PRIMARY KEY, api, name);
    CREATE TABLE _origins(pid, site, copy, stack, PRIMARY KEY(pid, site, copy)) WITHOUT ROWID;
    CREATE TABLE _stacks(id INTEGER PRIMARY KEY, caller, stack);
";

const JOINING: &str = "
    INSERT INTO objects
        SELECT e.pid, k.api, k.name, handle, label, bytes, created_ns, destroyed_ns, created_call, caller, destroyed_call,
            description, heap, s.stack
        FROM _ended e JOIN _kinds k ON k.number = e.kind LEFT JOIN _origins o USING (pid, site, copy)
            LEFT JOIN _stacks s ON s.id = o.stack
        ORDER BY created_ns, created_call, e.rowid;
    DROP TABLE _ended; DROP TABLE _kinds; DROP TABLE _origins; DROP TABLE _stacks;
";

struct Rows<'a> {
    insert: Statement<'a>,
    scope: &'a Scope,
    capture: &'a Capture,
    kinds: BTreeSet<Kind>,
    outcome: Result<usize>,
}

impl Watcher for Rows<'_> {
    fn watch(&mut self, change: &Change, call: Option<&Call>) {
        let &Change::Ended(object, ending) = change else { return };
        if self.outcome.is_err() || !self.scope.has_process(object.pid) {
            return;
        }
        self.kinds.insert(object.key.kind);
        let destroyer = call.filter(|_| ending != Ending::Unknown);
        // A call that was made in a pause has no id.
        let has_id = |start_ns: u64| self.capture.facts().paused_ns(&(start_ns..start_ns + 1)) == 0;
        self.outcome = self.insert.execute(params![
            object.pid,
            object.key.kind.number(),
            object.key.handle as i64,
            object.label.as_deref(),
            object.bytes,
            object.created.map(|created| created.start_ns).filter(|_| self.capture.is_timed()),
            destroyer.map(|call| call.start_ns).filter(|_| self.capture.is_timed()),
            object.created.filter(|created| has_id(created.start_ns)).map(|created| created.call.0),
            destroyer.filter(|call| has_id(call.start_ns)).map(|call| call.id.0),
            object.description(),
            object.heap().map(|heap| heap.index),
            object.origin.map(|origin| origin.site),
            object.origin.map(|origin| origin.copy),
        ]);
    }
}

fn add_places(connection: &Connection, capture: &Capture, origins: &Origins) -> Result<()> {
    let mut select = connection.prepare("SELECT DISTINCT pid, site, copy FROM _ended WHERE site NOT NULL")?;
    let mut insert_origin = connection.prepare("INSERT INTO _origins VALUES (?, ?, ?, ?)")?;
    let mut insert_stack = connection.prepare("INSERT INTO _stacks VALUES (NULL, ?, ?)")?;
    let mut ids = HashMap::new();
    for row in
        select.query_map([], |row| Ok((row.get(0)?, Origin { site: row.get(1)?, copy: row.get(2)? })))?
    {
        let (pid, origin) = row?;
        let stack = origins.stack(pid, origin);
        if !ids.contains_key(stack) {
            let place = Place::of_creation(capture.facts(), stack);
            ids.insert(
                stack,
                insert_stack.insert(params![place.function().map(ToString::to_string), place.joined()])?,
            );
        }
        insert_origin.execute(params![pid, origin.site, origin.copy, ids[stack]])?;
    }
    Ok(())
}

pub fn fill(connection: &Connection, capture: &Capture, scope: &Scope) -> Result<()> {
    connection.execute_batch(STAGING)?;
    let insert = connection.prepare("INSERT INTO _ended VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)")?;
    let mut rows = Rows { insert, scope, capture, kinds: BTreeSet::new(), outcome: Ok(0) };
    let mut origins = Origins::default();
    let mut inventory = Inventory::new(capture, false).without_limit();
    read_ahead::for_each_block(
        capture,
        |block| block.unpack(capture.names()),
        |read| {
            inventory.add(
                read.as_ref().map(|(_, block)| block),
                &mut [&mut rows as &mut dyn Watcher, &mut origins],
            )
        },
    );
    inventory.finish(&mut rows);
    rows.outcome?;
    for kind in rows.kinds {
        let values = params![kind.number(), kind.api().name(), inventory.kinds.name(kind)];
        connection.execute("INSERT INTO _kinds VALUES (?, ?, ?)", values)?;
    }
    add_places(connection, capture, &origins)?;
    connection.execute_batch(JOINING)
}
