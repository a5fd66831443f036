//! A pipeline's part of the report.

use super::{Align, DIM, Screen, Table, paint};
use framelight_analysis::gstreamer::{Pipeline, brief_caps};
use framelight_analysis::units::{self, duration, number, percent, printable};

const ELEMENTS_ON_SCREEN: usize = 12;
const THREADS_ON_SCREEN: usize = 4;
const BURSTS_ON_SCREEN: usize = 6;
const PARTS_NAMED: usize = 3;

/// `figures` are the columns that hold numbers.
fn table(header: &[&str], figures: std::ops::Range<usize>) -> Table {
    let mut table = Table::default();
    for column in figures {
        table.align(column, Align::Right);
    }
    table.row(header.iter().map(|&title| title.into()));
    table
}

fn share(part_ns: u64, whole_ns: u64) -> String {
    format!("{:.1}", 100.0 * part_ns as f64 / whole_ns.max(1) as f64)
}

fn title(pipeline: &Pipeline, element: Option<usize>) -> String {
    element.map_or("-".into(), |index| printable(pipeline.title(&pipeline.elements[index])).into_owned())
}

fn elements(screen: &mut Screen, pipeline: &Pipeline, limit: usize) {
    let mut table =
        table(&["element", "%time", "%cpu", "cpu", "in workers", "wall", "in", "out", "transit"], 1..9);
    let ranked = pipeline.ranked();
    let (shown, rest) = ranked.split_at(ranked.len().min(limit));
    let cpu = pipeline.cpu;
    let unless_zero =
        |amount: u64, text: fn(u64) -> String| if amount > 0 { text(amount) } else { String::new() };
    for element in shown {
        table.row([
            printable(pipeline.title(element)).into_owned(),
            share(element.cpu_ns, cpu.whole_ns()),
            share(element.cpu_ns, pipeline.duration_ns),
            duration(element.cpu_ns),
            unless_zero(element.worker_cpu_ns.unwrap_or(0), duration),
            unless_zero(element.wall_ns, duration),
            unless_zero(element.buffers_in, number),
            unless_zero(element.buffers_out, number),
            element.mean_transit_ns.map(duration).unwrap_or_default(),
        ]);
    }
    let remainders = [
        (format!("{} more", rest.len()), rest.iter().map(|element| element.cpu_ns).sum()),
        ("outside elements".into(), cpu.outside_ns),
        ("other threads".into(), cpu.other_threads_ns.unwrap_or(0)),
    ];
    for (name, ns) in remainders {
        if ns > 0 {
            // These have no %cpu, since they include start-up, which is not part of the pipeline's run.
            table.row([
                paint(DIM, format!("({name})")),
                share(ns, cpu.whole_ns()),
                String::new(),
                duration(ns),
            ]);
        }
    }
    screen.heading(
        "Elements",
        "own time; %time is of all the CPU time, %cpu of one core; in and out count buffers",
    );
    screen.table(table);
}

fn threads(screen: &mut Screen, pipeline: &Pipeline, limit: usize) {
    let mut table = table(&["thread of", "busy", "cpu", "mostly in"], 1..3);
    for stream in pipeline.streams.iter().take(limit) {
        let parts = stream.parts.iter().take(3).filter(|part| part.busy_ns > stream.busy_ns / 20);
        let parts: Vec<_> = parts
            .map(|part| {
                format!("{} {}", title(pipeline, Some(part.element)), percent(part.busy_ns, stream.busy_ns))
            })
            .collect();
        let owner = stream
            .owner
            .map_or(format!("the program ({})", stream.tid), |owner| title(pipeline, Some(owner)));
        table.row([
            owner,
            percent(stream.busy_ns, stream.duration_ns),
            duration(stream.cpu_ns),
            parts.join(", "),
        ]);
    }
    if table.rows() > 1 {
        screen.heading("Streaming threads", "busy is all but waiting for data, for room or for the clock");
        screen.table(table);
    }
}

fn queues(screen: &mut Screen, pipeline: &Pipeline, limit: usize) {
    let mut table = table(&["queue", "mean level", "peak", "mean wait", "worst", "dropped"], 1..6);
    let mut queues: Vec<_> =
        pipeline.elements.iter().filter(|queue| queue.is_queue() && queue.buffers_out > 0).collect();
    queues.sort_by_key(|queue| std::cmp::Reverse(queue.mean_transit_ns));
    for queue in queues.into_iter().take(limit) {
        let figures = [
            queue.mean_level.map(|level| format!("{level:.1}")),
            queue.peak_level.map(number),
            queue.mean_transit_ns.map(duration),
            queue.worst_transit_ns.map(duration),
            Some(number(queue.dropped)),
        ];
        let name = printable(pipeline.title(queue)).into_owned();
        table.row([name].into_iter().chain(figures.map(|figure| figure.unwrap_or("n/a".into()))));
    }
    if table.rows() > 1 {
        screen.heading("Queues", "levels count buffers");
        screen.table(table);
    }
}

fn bursts(screen: &mut Screen, pipeline: &Pipeline, limit: usize) {
    let mut bursts: Vec<_> = pipeline.bursts.iter().collect();
    if bursts.is_empty() {
        return;
    }
    bursts.sort_by_key(|burst| std::cmp::Reverse(burst.harm_ns()));
    bursts.truncate(limit);
    bursts.sort_by_key(|burst| burst.start_ns);
    let mut remark = format!("{} dropped or lost, {} late", number(pipeline.dropped), number(pipeline.late));
    if pipeline.burst_count > bursts.len() as u64 {
        remark += &format!("; the worst {} of {} bursts", bursts.len(), number(pipeline.burst_count));
    }
    screen.heading("Drops", &remark);
    for burst in bursts {
        screen.paragraph("  ", &burst.sentence);
    }
}

fn latencies(screen: &mut Screen, pipeline: &Pipeline, limit: usize) {
    let mut table = table(&["source", "sink", "median", "p99", "worst", "declared", "mostly in"], 2..6);
    for latency in pipeline.latencies.iter().take(limit) {
        let mut parts: Vec<_> =
            latency.parts.iter().filter(|part| part.mean_ns > latency.mean_ns / 20).collect();
        parts.sort_by_key(|part| std::cmp::Reverse(part.mean_ns));
        let parts: Vec<_> = parts
            .iter()
            .take(PARTS_NAMED)
            .map(|part| {
                format!("{} {}", title(pipeline, Some(part.element)), percent(part.mean_ns, latency.mean_ns))
            })
            .collect();
        table.row([
            title(pipeline, Some(latency.source)),
            title(pipeline, Some(latency.sink)),
            duration(latency.median_ns),
            duration(latency.p99_ns),
            duration(latency.worst_ns),
            latency.declared_ns.filter(|&ns| ns > 0).map_or("-".into(), duration),
            parts.join(", "),
        ]);
    }
    if table.rows() > 1 {
        screen.heading("Latency", "from leaving the source to reaching the sink");
        screen.table(table);
    }
}

fn factories(screen: &mut Screen, pipeline: &Pipeline, limit: usize) {
    let mut table = table(&["factory", "instances", "%time", "cpu", "in", "out"], 1..6);
    for factory in pipeline.factories.iter().take(limit) {
        table.row([
            printable(&factory.factory).into_owned(),
            number(factory.instances),
            share(factory.cpu_ns, pipeline.cpu.whole_ns()),
            duration(factory.cpu_ns),
            number(factory.buffers_in),
            number(factory.buffers_out),
        ]);
    }
    screen.heading("Factories", "all elements of each kind");
    screen.table(table);
}

fn links(screen: &mut Screen, pipeline: &Pipeline) {
    let mut table = table(&["from", "to", "buffers", "a second", "bytes", "caps"], 2..5);
    for link in &pipeline.links {
        table.row([
            title(pipeline, link.from),
            title(pipeline, link.to),
            number(link.buffers),
            link.buffers_per_second.map_or("n/a".into(), |rate| format!("{rate:.1}")),
            units::bytes(link.bytes),
            printable(&link.caps.as_deref().map(brief_caps).unwrap_or_default()).into_owned(),
        ]);
    }
    screen.heading("Links", "");
    screen.table(table);
}

pub fn draw(screen: &mut Screen, pipeline: &Pipeline, all: bool) {
    if pipeline.coverage.is_paused {
        return;
    }
    let limit = |on_screen| if all { usize::MAX } else { on_screen };
    bursts(screen, pipeline, limit(BURSTS_ON_SCREEN));
    if all || pipeline.is_live() {
        latencies(screen, pipeline, limit(THREADS_ON_SCREEN));
    }
    elements(screen, pipeline, limit(ELEMENTS_ON_SCREEN));
    if all || pipeline.elements.iter().any(|element| element.is_group) {
        factories(screen, pipeline, limit(ELEMENTS_ON_SCREEN));
    }
    threads(screen, pipeline, limit(THREADS_ON_SCREEN));
    queues(screen, pipeline, limit(THREADS_ON_SCREEN));
    if all && !pipeline.links.is_empty() {
        links(screen, pipeline);
    }
}
