//! The tables of a GStreamer pipeline. Unlike the report, they have a row for every path.

use super::tables::inserter;
use crate::explain::explain_bursts;
use crate::gstreamer::{BurstCause, Pipeline, PipelineFold, Reading};
use crate::read_ahead;
use crate::scope::Scope;
use framelight_capture::Capture;
use rusqlite::{Connection, Result, params};

/// Runs the fold over the capture, and hands on each reading with the rows that it refers to.
fn read(
    fold: &mut PipelineFold,
    capture: &Capture,
    mut visit: impl FnMut(&Pipeline, Reading) -> Result<()>,
) -> Result<()> {
    if fold.instances() == 0 {
        return Ok(());
    }
    let mut hand_on = |fold: &mut PipelineFold| -> Result<()> {
        for reading in fold.take_readings() {
            visit(fold.so_far(), reading)?;
        }
        Ok(())
    };
    read_ahead::try_for_each_block(capture, &mut |block| {
        match block {
            Some(block) => fold.add(&block),
            None => fold.interrupt(),
        }
        hand_on(fold)
    })?;
    fold.end(capture);
    hand_on(fold)
}

pub fn fill_latencies(connection: &Connection, capture: &Capture, scope: &Scope) -> Result<()> {
    let mut insert = inserter(connection, "latencies")?;
    let mut fold = PipelineFold::by_path(capture.facts(), scope).with_readings();
    let declared_ns = fold.declared_latencies(capture.facts());
    read(&mut fold, capture, |Pipeline { elements, .. }, reading| {
        if let Reading::Latency { source, sink, time_ns, latency_ns } = reading {
            let [from, to] = [&elements[source], &elements[sink]];
            insert.execute(params![
                to.pid,
                from.path,
                to.path,
                time_ns,
                latency_ns,
                declared_ns.get(&sink)
            ])?;
        }
        Ok(())
    })
}

fn cause_name(cause: BurstCause) -> &'static str {
    match cause {
        BurstCause::Stall { .. } => "stall",
        BurstCause::Overload { .. } => "overload",
        BurstCause::Slowest { .. } => "slowest",
        BurstCause::Wait { .. } => "wait",
        BurstCause::Gap { .. } => "gap",
    }
}

/// Fills all but `latencies`, which may be long.
pub fn fill(connection: &Connection, capture: &Capture, scope: &Scope) -> Result<()> {
    let mut insert = inserter(connection, "drops")?;
    let mut fold = PipelineFold::by_path(capture.facts(), scope).with_readings();
    read(&mut fold, capture, |Pipeline { elements, .. }, reading| {
        let Reading::Burst(burst) = reading else { return Ok(()) };
        let culprit = burst.cause.map(|cause| &elements[cause.element()].path);
        for (time_ns, loss) in &burst.drops {
            insert.execute(params![
                burst.pid,
                elements[loss.element].path,
                time_ns,
                loss.count,
                loss.reason.name(),
                culprit,
                burst.number,
                burst.cause.map(cause_name),
                None::<&str>
            ])?;
        }
        Ok(())
    })?;
    let Some(mut pipeline) = fold.finish(capture) else { return Ok(()) };
    explain_bursts(capture, &mut pipeline);
    let mut set_stack =
        connection.prepare("UPDATE drops SET cause_stack = ? WHERE burst = ? AND cause = 'stall'")?;
    for burst in pipeline.bursts.iter().filter(|burst| burst.stack.is_some()) {
        set_stack.execute(params![burst.stack, burst.number])?;
    }
    fill_totals(connection, &pipeline)
}

#[rustfmt::skip]
fn fill_totals(connection: &Connection, pipeline: &Pipeline) -> Result<()> {
    let mut insert = inserter(connection, "elements")?;
    for e in &pipeline.elements {
        insert.execute(params![
            e.pid, e.path, e.name, e.factory, e.cpu_ns, e.worker_cpu_ns, e.buffers_in, e.buffers_out, e.bytes_in,
            e.bytes_out, e.type_name, e.is_bin, e.nested_cpu_ns, e.wall_ns, e.asleep_ns, e.mean_transit_ns,
            e.worst_transit_ns, e.mean_level, e.peak_level, e.dropped, e.late, e.worst_late_ns,
        ])?;
    }
    let mut insert = inserter(connection, "links")?;
    for link in &pipeline.links {
        let [from, to] = [link.from, link.to].map(|end| Some(&pipeline.elements[end?]));
        insert.execute(params![
            from.or(to).map(|end| end.pid), from.map(|end| &end.path), link.from_pad, to.map(|end| &end.path),
            link.to_pad, link.caps, link.buffers, link.bytes, link.buffers_per_second, link.bytes_per_second,
        ])?;
    }
    let mut insert = inserter(connection, "factories")?;
    for f in &pipeline.factories {
        insert.execute(params![f.factory, f.instances, f.cpu_ns, f.buffers_in, f.buffers_out, f.dropped])?;
    }
    Ok(())
}
