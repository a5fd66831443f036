//! GPUs with graphs of their sensors, the processes that use them, and a capture's totals of counters.

use super::plot::LEVELS;
use super::{Align, BAD, DIM, GOOD, Screen, Table, paint};
use framelight_analysis::gpu::counters::{Counters, Total};
use framelight_analysis::units::{bytes, counted, printable, quantity};
use framelight_gpu_monitor::{Gpu, Snapshot, rank_of, unit_of};

const MARGIN: usize = 40;

fn sensors(screen: &mut Screen, gpu: &Gpu, history: &[Snapshot]) {
    let about =
        [Some(&gpu.driver), gpu.model.as_ref(), gpu.pci_address.as_ref()].into_iter().flatten().cloned();
    screen.heading(
        &printable(&gpu.card),
        &about.chain(gpu.is_suspended.then(|| "suspended".into())).collect::<Vec<_>>().join(" · "),
    );
    let mut names: Vec<_> = gpu
        .sensors
        .keys()
        .filter(|&name| !["throttled", "vram_total", "power_limit"].contains(&&**name))
        .collect();
    names.sort_by_key(|name| rank_of(name));
    for name in names {
        let (unit, recent) =
            (unit_of(name), &history[history.len().saturating_sub(screen.columns - MARGIN - 12)..]);
        let limit = [("vram_used", "vram_total"), ("power", "power_limit")]
            .iter()
            .find(|(own, _)| own == name)
            .and_then(|(_, limit)| gpu.sensors.get(*limit).copied());
        let values = || {
            recent
                .iter()
                .map(|past| past.gpus.iter().find(|own| own.card == gpu.card)?.sensors.get(name).copied())
        };
        let most = values()
            .flatten()
            .chain(limit)
            .fold(if matches!(unit, "percent" | "°C") { 100.0 } else { f64::MIN_POSITIVE }, f64::max);
        let graph: String = values()
            .filter(|_| history.len() > 1)
            .map(|value| {
                value.map_or(' ', |value| LEVELS[((value / most * 8.0).ceil() as usize).clamp(1, 8)])
            })
            .collect();
        let of = limit.map(|limit| format!("of {}", quantity(limit, unit))).unwrap_or_default();
        screen.line(&format!(
            "  {:<22} {:>10} {} {}",
            printable(name),
            quantity(gpu.sensors[name], unit),
            paint(DIM, format!("{of:<12}")),
            paint(GOOD, graph)
        ));
    }
    if !gpu.throttled_by.is_empty() {
        screen.styled("  ", BAD, &format!("throttled by {}", gpu.throttled_by.join(", ")));
    }
}

/// The last snapshot is the present.
pub fn draw(screen: &mut Screen, history: &[Snapshot]) {
    let Some(now) = history.last() else { return };
    now.gpus.iter().for_each(|gpu| sensors(screen, gpu, history));
    let hidden = format!(
        "{} of other users cannot be seen; run as root, or --connect to a server that does",
        counted(now.hidden_processes, "process")
    );
    screen.heading("Processes", if now.hidden_processes > 0 { &hidden } else { "" });
    let mut table = Table::of_figures(["name", "pid", "GPU", "busy", "engines", "memory"]);
    [4, 5].into_iter().for_each(|column| table.align(column, Align::Left));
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
