//! The tables that are stored, not streamed.
//!
//! Those that only describe the capture are filled at once, from its facts. Each of the others belongs to a
//! [`Pass`] over the whole file, which runs when a statement first names one of its tables.

use crate::gpu::counters::{self, Counters, Item, Total};
use crate::gpu::{measured, ranges};
use crate::read_ahead;
use crate::scope::Scope;
use crate::survey::Survey;
use crate::threads::samples;
use framelight_capture::{Capture, Range, Reading, Status, Symbol, Unavailable};
use rusqlite::{Connection, Result, Statement, params};

/// Tables that are filled together, by one pass over the capture.
pub struct Pass {
    pub tables: &'static [&'static str],
    pub fill: fn(&Connection, &Capture, &Scope) -> Result<()>,
}

pub const PASSES: [Pass; 8] = [
    Pass { tables: &["objects"], fill: super::objects::fill },
    Pass { tables: &["inputs"], fill: super::inputs::fill },
    Pass { tables: &["ranges", "range_metrics"], fill: fill_ranges },
    Pass { tables: &["elements", "links", "drops", "factories"], fill: super::pipeline::fill },
    Pass { tables: &["latencies"], fill: super::pipeline::fill_latencies },
    Pass { tables: &["findings", "functions", "surfaces"], fill: fill_surveyed },
    Pass { tables: &["samples"], fill: fill_samples },
    Pass { tables: &COUNTER_TABLES, fill: fill_counters },
];
pub const COUNTER_TABLES: [&str; 2] = ["counter_samples", "gpu_contexts"];
/// These need no pass.
const DESCRIPTIVE: [&str; 6] =
    ["processes", "threads", "contexts", "metrics", "kernel_samples", "counter_totals"];

pub fn names() -> impl Iterator<Item = &'static str> {
    PASSES.iter().flat_map(|pass| pass.tables).copied().chain(DESCRIPTIVE)
}

const SCHEMA: &str = "
    CREATE TABLE ranges(id INTEGER PRIMARY KEY ON CONFLICT IGNORE, pid INTEGER, frame INTEGER, kind TEXT, path TEXT,
        start_ns INTEGER, dur_ns INTEGER, gpu_start_ns INTEGER, gpu_dur_ns INTEGER, draws INTEGER, limiter TEXT,
        gpu_unavailable TEXT, tid INTEGER, queue INTEGER, first_call INTEGER, program INTEGER, limiter_evidence TEXT);
    CREATE TABLE counter_samples(name TEXT, time_ns INTEGER, value NUMERIC, unit TEXT, dur_ns INTEGER);
    CREATE TABLE inputs(pid INTEGER, kind TEXT, time_ns INTEGER, frame INTEGER, latency_ns INTEGER,
        display_latency_ns INTEGER, queued_ns INTEGER, tid INTEGER);
    CREATE TABLE objects(pid INTEGER, api TEXT, kind TEXT, handle INTEGER, label TEXT, bytes INTEGER, created_ns INTEGER,
        destroyed_ns INTEGER, created_call INTEGER, caller TEXT, destroyed_call INTEGER, description TEXT, heap INTEGER,
        stack TEXT);
    CREATE TABLE counter_totals(name TEXT, value NUMERIC, unit TEXT);
    CREATE TABLE gpu_contexts(start_ns INTEGER, dur_ns INTEGER, context INTEGER);
    CREATE TABLE metrics(name TEXT, unit TEXT, description TEXT, category TEXT, sums INTEGER);
    CREATE TABLE kernel_samples(pid INTEGER, kernel TEXT, file TEXT, line INTEGER, reason TEXT, samples INTEGER);
    CREATE TABLE range_metrics(range_id INTEGER, name TEXT, value NUMERIC, unit TEXT, unavailable TEXT);
    CREATE TABLE elements(pid INTEGER, path TEXT, name TEXT, factory TEXT, cpu_ns INTEGER, worker_cpu_ns INTEGER,
        buffers_in INTEGER, buffers_out INTEGER, bytes_in INTEGER, bytes_out INTEGER, type TEXT, is_bin INTEGER,
        nested_cpu_ns INTEGER, wall_ns INTEGER, asleep_ns INTEGER, mean_transit_ns INTEGER, worst_transit_ns INTEGER,
        mean_level REAL, peak_level INTEGER, dropped INTEGER, late INTEGER, worst_late_ns INTEGER);
    CREATE TABLE links(pid INTEGER, from_path TEXT, from_pad TEXT, to_path TEXT, to_pad TEXT, caps TEXT,
        buffers INTEGER, bytes INTEGER, buffers_per_second REAL, bytes_per_second REAL);
    CREATE TABLE latencies(pid INTEGER, source_path TEXT, sink_path TEXT, time_ns INTEGER, latency_ns INTEGER,
        declared_ns INTEGER);
    CREATE TABLE drops(pid INTEGER, path TEXT, time_ns INTEGER, count INTEGER, reason TEXT, cause_path TEXT,
        burst INTEGER, cause TEXT, cause_stack TEXT);
    CREATE TABLE factories(factory TEXT, instances INTEGER, cpu_ns INTEGER, buffers_in INTEGER, buffers_out INTEGER,
        dropped INTEGER);
    CREATE TABLE findings(kind TEXT, severity TEXT, frame INTEGER, call INTEGER, subject TEXT, count INTEGER,
        message TEXT, advice TEXT, pid INTEGER, cost_ns INTEGER, calls TEXT, caller TEXT);
    CREATE TABLE surfaces(pid INTEGER, backend TEXT, width INTEGER, height INTEGER, contexts INTEGER, calls INTEGER,
        draws INTEGER, total_ns INTEGER, fallback_ns INTEGER);
    CREATE TABLE samples(pid INTEGER, tid INTEGER, time_ns INTEGER, cpu_ns INTEGER, function TEXT, library TEXT,
        file TEXT, line INTEGER, stack TEXT);
    CREATE TABLE functions(name TEXT, api TEXT, count INTEGER, total_ns INTEGER, mean_ns INTEGER,
        worst_ns INTEGER, worst_call INTEGER);
    CREATE TABLE processes(pid INTEGER, name TEXT, command TEXT, end_ns INTEGER, exit_code INTEGER, signal INTEGER);
    CREATE TABLE threads(pid INTEGER, tid INTEGER, name TEXT, process TEXT);
    CREATE TABLE contexts(pid INTEGER, handle INTEGER, api TEXT, vendor TEXT, renderer TEXT, version TEXT, direct INTEGER);
    CREATE VIRTUAL TABLE calls USING capture_calls;
";

pub(super) fn inserter<'a>(connection: &'a Connection, table: &str) -> Result<Statement<'a>> {
    let columns = connection.prepare(&super::select_all(table))?.column_count();
    connection.prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(",")))
}

/// Makes every table, and fills those that need no pass.
pub fn create(connection: &Connection, capture: &Capture, only: Option<u32>) -> Result<()> {
    connection.execute_batch(&format!("PRAGMA journal_mode = OFF; BEGIN; {SCHEMA}"))?;
    let facts = capture.facts();
    let is_wanted = |pid| only.is_none_or(|only| only == pid);

    let mut insert = inserter(connection, "processes")?;
    for pid in capture.pids().into_iter().filter(|&pid| is_wanted(pid)) {
        let command = facts
            .processes
            .get(&pid)
            .map(|process| process.command.join(" "))
            .filter(|command| !command.is_empty());
        let exit = facts.exits.get(&pid);
        let (code, signal) = match exit.and_then(|exit| exit.status) {
            Some(Status::Code(code)) => (Some(code), None),
            Some(Status::Signal(signal)) => (None, Some(signal)),
            None => (None, None),
        };
        insert.execute(params![
            pid,
            facts.process_name(pid),
            command,
            exit.map(|exit| exit.time_ns),
            code,
            signal
        ])?;
    }
    let mut insert = inserter(connection, "threads")?;
    let mut threads: Vec<_> = facts.threads.iter().filter(|(thread, _)| is_wanted(thread.pid)).collect();
    // The program's own come before those of its launchers and helpers.
    threads.sort_by_key(|(thread, _)| !facts.processes.contains_key(&thread.pid));
    for (thread, name) in threads {
        insert.execute(params![thread.pid, thread.tid, name, facts.process_name(thread.pid)])?;
    }
    let mut insert = inserter(connection, "contexts")?;
    for context in facts.contexts.iter().filter(|context| is_wanted(context.pid)) {
        let framelight_capture::Context { pid, handle, api, vendor, renderer, version, direct } = context;
        insert.execute(params![pid, *handle as i64, api.as_str(), vendor, renderer, version, direct])?;
    }
    let mut insert = inserter(connection, "metrics")?;
    for m in facts.metrics.values().chain(facts.counter_set.iter().flat_map(|set| &set.counters)) {
        insert.execute(params![m.name, m.unit, m.description, m.category, m.sums])?;
    }
    let mut insert = inserter(connection, "kernel_samples")?;
    for k in facts.kernel_samples.iter().filter(|own| is_wanted(own.pid)) {
        insert.execute(params![k.pid, k.kernel, k.file, k.line, k.reason, k.samples])?;
    }
    let mut insert = inserter(connection, "counter_totals")?;
    for Total { metric, value } in Counters::of(facts).into_iter().flat_map(|counters| counters.totals) {
        // As text, which the column turns into an exact integer or a real.
        insert.execute(params![metric.name, value.map(|value| value.to_string()), metric.unit])?;
    }
    connection.execute_batch("COMMIT")
}

fn fill_counters(connection: &Connection, capture: &Capture, _: &Scope) -> Result<()> {
    let mut insert_sample = inserter(connection, "counter_samples")?;
    let mut insert_context = inserter(connection, "gpu_contexts")?;
    let Some(set) = &capture.facts().counter_set else { return Ok(()) };
    counters::try_for_each(capture, &(0..u64::MAX), |item| {
        match item {
            Item::Context(run) => {
                insert_context.execute(params![run.start_ns, run.duration_ns, run.context])?;
            }
            Item::Sample(sample) => {
                for (place, counter) in set.counters.iter().enumerate() {
                    let value = sample.value(place);
                    insert_sample.execute(params![
                        counter.name,
                        sample.start_ns,
                        value,
                        counter.unit,
                        sample.duration_ns
                    ])?;
                }
            }
        }
        Ok(())
    })
}

fn fill_samples(connection: &Connection, capture: &Capture, scope: &Scope) -> Result<()> {
    let mut insert = inserter(connection, "samples")?;
    read_ahead::try_for_each_block(capture, |block| {
        let Some(block) = block else { return Ok(()) };
        for (thread, sample) in samples::in_block(&block).filter(|(thread, _)| scope.has_process(thread.pid))
        {
            let stack: Vec<_> = samples::stack(capture.facts(), sample).rev().collect();
            let Some(Symbol { function, library, file, line, .. }) = stack.last() else { continue };
            let labels: Vec<_> = stack.iter().map(|symbol| symbol.label()).collect();
            insert.execute(params![
                thread.pid,
                thread.tid,
                sample.time_ns,
                sample.weight_ns,
                function,
                library,
                file,
                line,
                labels.join(";")
            ])?;
        }
        Ok(())
    })
}

fn insert_range(insert: &mut Statement, capture: &Capture, pid: u32, range: &Range) -> Result<()> {
    insert.execute(params![
        range.id,
        pid,
        capture.presented(pid, range.frame).map(|frame| frame.0),
        range.kind.name(),
        range.path,
        range.start_ns,
        range.duration_ns,
        range.gpu.ok().map(|gpu| gpu.start_ns),
        range.gpu.ok().map(|gpu| gpu.duration_ns),
        range.draws,
        None::<&str>,
        range.gpu.err().map(Unavailable::reason),
        range.tid,
        range.queue,
        range.first_call.0,
        range.drawn.and_then(|drawn| drawn.program),
        None::<&str>,
    ])?;
    Ok(())
}

/// A range's measurement comes after the range itself.
fn fill_ranges(connection: &Connection, capture: &Capture, scope: &Scope) -> Result<()> {
    let mut insert = inserter(connection, "ranges")?;
    let mut insert_metric = inserter(connection, "range_metrics")?;
    let mut set_limiter =
        connection.prepare("UPDATE ranges SET limiter = ?, limiter_evidence = ? WHERE id = ?")?;
    read_ahead::try_for_each_block(capture, |block| {
        let Some(block) = block else { return Ok(()) };
        for (pid, range) in ranges::in_block(&block).filter(|&(pid, _)| scope.has_process(pid)) {
            insert_range(&mut insert, capture, pid, range)?;
        }
        for (_, measurement) in measured::in_block(&block).filter(|&(pid, _)| scope.has_process(pid)) {
            let range = measurement.counts.range;
            for Reading { name, value } in &measurement.counts.readings {
                let unit = capture.facts().metrics.get(name).map(|metric| &metric.unit);
                insert_metric.execute(params![
                    range,
                    name,
                    value.as_ref().ok(),
                    unit,
                    value.as_ref().err()
                ])?;
            }
            if let Some(limiter) = &measurement.limiter {
                set_limiter.execute(params![limiter.name, limiter.evidence, range])?;
            }
        }
        Ok(())
    })
}

fn fill_surveyed(connection: &Connection, capture: &Capture, scope: &Scope) -> Result<()> {
    let survey = Survey::run(capture, scope);
    let mut insert = inserter(connection, "findings")?;
    for f in &survey.findings {
        insert.execute(params![
            f.kind,
            f.severity.name(),
            f.frame.map(|frame| frame.0),
            f.call.map(|call| call.0),
            f.subject,
            f.count,
            f.message,
            f.advice,
            f.pid,
            f.cost_ns,
            (!f.calls.is_empty()).then(|| serde_json::json!(f.calls).to_string()),
            f.caller
        ])?;
    }
    let mut insert = inserter(connection, "surfaces")?;
    for s in &survey.surfaces {
        let total_ns = capture.is_timed().then_some(s.total_ns);
        insert.execute(params![
            s.pid,
            s.backend,
            s.width,
            s.height,
            s.contexts,
            s.calls,
            s.draws,
            total_ns,
            s.fallback_ns
        ])?;
    }
    let mut insert = inserter(connection, "functions")?;
    for f in &survey.functions {
        insert.execute(params![
            f.name,
            f.api.as_str(),
            f.count,
            f.total_ns,
            f.mean_ns,
            f.worst_ns,
            f.worst_call.map(|call| call.0)
        ])?;
    }
    Ok(())
}
