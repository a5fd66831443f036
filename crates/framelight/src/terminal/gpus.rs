//! GPUs with graphs of their sensors, the processes that use them, and a capture's totals of counters.

use super::plot::LEVELS;
use super::{Align, BAD, DIM, GOOD, Screen, Table, paint};
use framelight_analysis::gpu::counters::{Counters, Total};
use framelight_analysis::units::{bytes, counted, printable, quantity};
use framelight_gpu_monitor::{Gpu, Snapshot, rank_of, unit_of};

/// The columns to the left of a graph.
const MARGIN: usize = 52;

/// The sensor that gives the most that this one can read.
fn limit_of(sensor: &str) -> Option<&'static str> {
    match sensor {
        "vram_used" => Some("vram_total"),
        "power" => Some("power_limit"),
        _ => None,
    }
}

/// One character for each value. The top is the largest value, or the limit if that is more.
fn graph(values: &[Option<f64>], unit: &str, limit: Option<f64>) -> String {
    let least_top = if matches!(unit, "percent" | "°C") { 100.0 } else { f64::MIN_POSITIVE };
    let top = values.iter().flatten().copied().chain(limit).fold(least_top, f64::max);
    let level = |value: f64| LEVELS[((value / top * 8.0).ceil() as usize).clamp(1, 8)];
    values.iter().map(|value| value.map_or(' ', level)).collect()
}

fn sensors(screen: &mut Screen, gpu: &Gpu, history: &[Snapshot]) {
    let mut about: Vec<_> = [Some(&*gpu.driver), gpu.model.as_deref(), gpu.pci_address.as_deref()]
        .into_iter()
        .flatten()
        .collect();
    if gpu.is_suspended {
        about.push("suspended");
    }
    screen.heading(&printable(&gpu.card), &about.join(" · "));

    // These three are shown beside other sensors, and have no rows of their own.
    let has_row = |name: &&String| !["throttled", "vram_total", "power_limit"].contains(&name.as_str());
    let mut names: Vec<_> = gpu.sensors.keys().filter(has_row).collect();
    names.sort_by_key(|name| rank_of(name));
    // A single snapshot makes no graph.
    let graphed = if history.len() > 1 { history.len().min(screen.columns - MARGIN) } else { 0 };
    let recent = &history[history.len() - graphed..];
    for name in names {
        let unit = unit_of(name);
        let limit = limit_of(name).and_then(|limit| gpu.sensors.get(limit).copied());
        let values: Vec<_> = recent
            .iter()
            .map(|past| past.gpus.iter().find(|then| then.card == gpu.card)?.sensors.get(name).copied())
            .collect();
        let of_limit = limit.map(|limit| format!("of {}", quantity(limit, unit))).unwrap_or_default();
        screen.line(&format!(
            "  {:<22} {:>10} {} {}",
            printable(name),
            quantity(gpu.sensors[name], unit),
            paint(DIM, format!("{of_limit:<12}")),
            paint(GOOD, graph(&values, unit, limit))
        ));
    }
    if !gpu.throttled_by.is_empty() {
        screen.styled("  ", BAD, &format!("throttled by {}", gpu.throttled_by.join(", ")));
    }
}

/// Draws the last snapshot, with the earlier ones as graphs.
pub fn draw(screen: &mut Screen, history: &[Snapshot]) {
    let Some(now) = history.last() else { return };
    for gpu in &now.gpus {
        sensors(screen, gpu, history);
    }
    let hidden = format!(
        "{} of other users cannot be seen; run as root, or --connect to a server that does",
        counted(now.hidden_processes, "process")
    );
    screen.heading("Processes", if now.hidden_processes > 0 { &hidden } else { "" });
    let mut table = Table::of_figures(["name", "pid", "GPU", "busy", "engines", "memory"]);
    table.align(4, Align::Left);
    table.align(5, Align::Left);
    for process in &now.processes {
        let engines = process
            .engines
            .iter()
            .filter(|(_, percent)| **percent >= 0.05)
            .map(|(name, &percent)| format!("{name} {}", quantity(percent, "percent")));
        let memory = process
            .memory
            .iter()
            .filter(|(_, used)| **used > 0)
            .map(|(name, &used)| format!("{name} {}", bytes(used)));
        let busy = process.busy().map_or("n/a".into(), |percent| quantity(percent, "percent"));
        let cells = [
            process.name.clone(),
            process.pid.to_string(),
            process.card.clone(),
            busy,
            engines.collect::<Vec<_>>().join(", "),
            memory.collect::<Vec<_>>().join(", "),
        ];
        table.row(cells.map(|cell| printable(&cell).into()));
    }
    if now.processes.is_empty() {
        screen.paragraph("  ", "None that the driver tells of.")
    } else {
        screen.table(table)
    }
}

pub fn totals(screen: &mut Screen, counters: &Counters, limit: usize) {
    let more = if counters.totals.len() > limit {
        format!("; the first {limit} of {}, and `report --all` has the rest", counters.totals.len())
    } else {
        String::new()
    };
    screen.heading(
        "Counters",
        &format!("{} of {}, over the whole capture{more}", counters.set, counters.device),
    );
    let mut table = Table::of_figures(["counter", "value"]);
    for Total { metric, value } in counters.totals.iter().take(limit) {
        table.row([
            printable(&metric.name).into(),
            value
                .as_ref()
                .and_then(|value| value.as_f64())
                .map_or("n/a".into(), |value| quantity(value, &metric.unit)),
        ]);
    }
    screen.table(table);
}
