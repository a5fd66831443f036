//! The tables that are stored, not streamed.

use crate::counters::{self, Counters, Item, Total};
use crate::frames::Frame;
use crate::pipeline::Pipeline;
use crate::report::Explainer;
use crate::samples;
use crate::survey::{Observer, Scope, Survey};
use framelight_capture::{
    Capture, Measurement, Range, Reading, Sample, Status, Symbol, ThreadId, Unavailable,
};
use rusqlite::{Connection, Result, Statement, params};

pub const SURVEYED: [&str; 9] = [
    "frames",
    "ranges",
    "range_metrics",
    "elements",
    "links",
    "findings",
    "functions",
    "surfaces",
    "samples",
];
pub const DESCRIPTIVE: [&str; 6] =
    ["processes", "threads", "contexts", "metrics", "kernel_samples", "counter_totals"];
pub const SAMPLED: [&str; 2] = ["counter_samples", "gpu_contexts"];

const SCHEMA: &str = "
    CREATE TABLE frames(pid INTEGER, surface INTEGER, frame INTEGER, start_ns INTEGER, dur_ns INTEGER,
        calls INTEGER, draws INTEGER, api_ns INTEGER, gpu_ns INTEGER, slow INTEGER, cause TEXT,
        startup INTEGER, tid INTEGER, first_call INTEGER, last_call INTEGER, cause_pid INTEGER, cause_tid INTEGER,
        cause_frame INTEGER, cause_stack TEXT, cause_detail TEXT);
    CREATE TABLE ranges(id INTEGER PRIMARY KEY ON CONFLICT IGNORE, pid INTEGER, frame INTEGER, kind TEXT, path TEXT,
        start_ns INTEGER, dur_ns INTEGER, gpu_start_ns INTEGER, gpu_dur_ns INTEGER, draws INTEGER, limiter TEXT,
        gpu_unavailable TEXT, tid INTEGER, queue INTEGER, first_call INTEGER, program INTEGER, limiter_evidence TEXT);
    CREATE TABLE counter_samples(name TEXT, time_ns INTEGER, value NUMERIC, unit TEXT, dur_ns INTEGER);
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

fn inserter<'a>(connection: &'a Connection, table: &str, columns: usize) -> Result<Statement<'a>> {
    connection.prepare(&format!("INSERT INTO {table} VALUES ({})", vec!["?"; columns].join(",")))
}

/// Makes every table, and fills those that need no survey.
pub fn create(connection: &Connection, capture: &Capture, only: Option<u32>) -> Result<()> {
    connection.execute_batch(&format!("PRAGMA journal_mode = OFF; BEGIN; {SCHEMA}"))?;
    let facts = capture.facts();
    let is_wanted = |pid| only.is_none_or(|only| only == pid);

    let mut insert = inserter(connection, "processes", 6)?;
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
    let mut insert = inserter(connection, "threads", 4)?;
    let mut threads: Vec<_> = facts.threads.iter().filter(|(thread, _)| is_wanted(thread.pid)).collect();
    // The program's own come before those of its launchers and helpers.
    threads.sort_by_key(|(thread, _)| !facts.processes.contains_key(&thread.pid));
    for (thread, name) in threads {
        insert.execute(params![thread.pid, thread.tid, name, facts.process_name(thread.pid)])?;
    }
    let mut insert = inserter(connection, "contexts", 7)?;
    for context in facts.contexts.iter().filter(|context| is_wanted(context.pid)) {
        let framelight_capture::Context { pid, handle, api, vendor, renderer, version, direct } = context;
        insert.execute(params![pid, *handle as i64, api, vendor, renderer, version, direct])?;
    }
    let mut insert = inserter(connection, "metrics", 5)?;
    for m in facts.metrics.values().chain(facts.counter_set.iter().flat_map(|set| &set.counters)) {
        insert.execute(params![m.name, m.unit, m.description, m.category, m.sums])?;
    }
    let mut insert = inserter(connection, "kernel_samples", 6)?;
    for k in facts.kernel_samples.iter().filter(|own| is_wanted(own.pid)) {
        insert.execute(params![k.pid, k.kernel, k.file, k.line, k.reason, k.samples])?;
    }
    let mut insert = inserter(connection, "counter_totals", 3)?;
    for Total { metric, value } in Counters::of(facts).into_iter().flat_map(|counters| counters.totals) {
        // As text, which the column turns into an exact integer or a real.
        insert.execute(params![metric.name, value.map(|value| value.to_string()), metric.unit])?;
    }
    connection.execute_batch("COMMIT")
}

pub fn fill_sampled(connection: &mut Connection, capture: &Capture) -> Result<()> {
    let transaction = connection.transaction()?;
    let mut inserts =
        (inserter(&transaction, "counter_samples", 5)?, inserter(&transaction, "gpu_contexts", 3)?);
    counters::try_for_each(capture, &(0..u64::MAX), |item| match item {
        Item::Context(run) => {
            inserts.1.execute(params![run.start_ns, run.duration_ns, run.context]).map(drop)
        }
        Item::Sample(sample) => {
            capture.facts().counter_set.iter().flat_map(|set| &set.counters).enumerate().try_for_each(
                |(place, counter)| {
                    inserts
                        .0
                        .execute(params![
                            counter.name,
                            sample.start_ns,
                            sample.value(place),
                            counter.unit,
                            sample.duration_ns
                        ])
                        .map(drop)
                },
            )
        }
    })?;
    drop(inserts);
    transaction.commit()
}

struct Rows<'a> {
    capture: &'a Capture,
    explainer: Explainer<'a>,
    frames: Statement<'a>,
    ranges: Statement<'a>,
    metrics: Statement<'a>,
    limiters: Statement<'a>,
    samples: Statement<'a>,
    outcome: Result<usize>,
}

impl Observer<()> for Rows<'_> {
    fn sample(&mut self, ThreadId { pid, tid }: ThreadId, sample: &Sample) {
        let stack = || samples::stack(self.capture.facts(), sample);
        let names: Vec<_> = stack().rev().map(Symbol::label).collect();
        if let Some(Symbol { function, library, file, line, .. }) =
            stack().next().filter(|_| self.outcome.is_ok())
        {
            self.outcome = self.samples.execute(params![
                pid,
                tid,
                sample.time_ns,
                sample.weight_ns,
                function,
                library,
                file,
                line,
                names.join(";")
            ]);
        }
    }

    fn range(&mut self, pid: u32, range: &Range) {
        if self.outcome.is_ok() {
            self.outcome = self.ranges.execute(params![
                range.id,
                pid,
                self.capture.presented(pid, range.frame),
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
                range.first_call,
                range.drawn.and_then(|drawn| drawn.program),
                None::<&str>,
            ]);
        }
    }

    fn measurement(&mut self, Measurement { counts, limiter, .. }: &Measurement) {
        for Reading { name, value } in &counts.readings {
            if self.outcome.is_ok() {
                let unit = self.capture.facts().metrics.get(name).map(|metric| &metric.unit);
                self.outcome = self.metrics.execute(params![
                    counts.range,
                    name,
                    value.as_ref().ok(),
                    unit,
                    value.as_ref().err()
                ]);
            }
        }
        if let Some(limiter) = limiter.as_ref().filter(|_| self.outcome.is_ok()) {
            self.outcome = self.limiters.execute(params![limiter.name, limiter.evidence, counts.range]);
        }
    }

    fn frame(&mut self, frame: &Frame) {
        let is_timed = self.capture.is_timed();
        let source = frame.slow.is_some().then(|| self.explainer.source(frame));
        let source = source.as_ref();
        if self.outcome.is_ok() {
            self.outcome = self.frames.execute(params![
                frame.pid,
                frame.surface as i64,
                frame.number,
                is_timed.then_some(frame.start_ns),
                frame.duration_ns,
                frame.calls,
                frame.draws,
                is_timed.then_some(frame.api_ns),
                frame.gpu_ns,
                is_timed.then_some(frame.slow.is_some()),
                frame.slow.as_ref().map(|slow| slow.cause.name()),
                frame.startup,
                frame.tid,
                frame.first_call,
                frame.last_call,
                source.map(|source| source.cause_pid),
                source.map(|source| source.cause_tid),
                source.map(|source| source.cause_frame),
                source.and_then(|source| source.cause_stack.as_ref()),
                source.and_then(|source| source.cause_detail.as_ref()),
            ]);
        }
    }
}

#[rustfmt::skip]
fn fill_pipeline(connection: &Connection, pipeline: &Pipeline) -> Result<()> {
    let mut insert = inserter(connection, "elements", 22)?;
    for e in &pipeline.elements {
        insert.execute(params![
            e.pid, e.path, e.name, e.factory, e.cpu_ns, e.worker_cpu_ns, e.buffers_in, e.buffers_out, e.bytes_in,
            e.bytes_out, e.type_name, e.is_bin, e.nested_cpu_ns, e.wall_ns, e.asleep_ns, e.mean_transit_ns,
            e.worst_transit_ns, e.mean_level, e.peak_level, e.dropped, e.late, e.worst_late_ns,
        ])?;
    }
    let mut insert = inserter(connection, "links", 10)?;
    for link in &pipeline.links {
        let [from, to] = [link.from, link.to].map(|end| Some(&pipeline.elements[end?]));
        insert.execute(params![
            from.or(to).map(|end| end.pid), from.map(|end| &end.path), link.from_pad, to.map(|end| &end.path),
            link.to_pad, link.caps, link.buffers, link.bytes, link.buffers_per_second, link.bytes_per_second,
        ])?;
    }
    Ok(())
}

pub fn fill(connection: &mut Connection, capture: &Capture, pid: Option<u32>) -> Result<()> {
    let transaction = connection.transaction()?;
    {
        let (frames, ranges) = (inserter(&transaction, "frames", 20)?, inserter(&transaction, "ranges", 17)?);
        let metrics = inserter(&transaction, "range_metrics", 5)?;
        let mut rows = Rows {
            capture,
            explainer: Explainer::new(capture),
            frames,
            ranges,
            metrics,
            limiters: transaction
                .prepare("UPDATE ranges SET limiter = ?, limiter_evidence = ? WHERE id = ?")?,
            samples: inserter(&transaction, "samples", 9)?,
            outcome: Ok(0),
        };
        let survey = Survey::observed(capture, &Scope::of(pid), |_| (), &mut rows);
        rows.outcome?;
        survey.pipeline.iter().try_for_each(|pipeline| fill_pipeline(&transaction, pipeline))?;
        let mut insert = inserter(&transaction, "findings", 12)?;
        for f in &survey.findings {
            insert.execute(params![
                f.kind,
                f.severity.name(),
                f.frame,
                f.call,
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
        let mut insert = inserter(&transaction, "surfaces", 9)?;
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
        let mut insert = inserter(&transaction, "functions", 7)?;
        for f in &survey.functions {
            insert.execute(params![
                f.name,
                f.api,
                f.count,
                f.total_ns,
                f.mean_ns,
                f.worst_ns,
                f.worst_call
            ])?;
        }
    }
    transaction.commit()
}
