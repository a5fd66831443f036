//! The report's tables of CPU ranges, of cairo's surfaces and of stack samples.

use super::{Screen, Table};
use framelight_analysis::report::Report;
use framelight_analysis::units::{duration, number, percent, printable};

pub fn cpu_ranges(screen: &mut Screen, report: &Report, limit: usize) {
    if report.cpu_ranges.is_empty() {
        return;
    }
    let mut table = Table::of_figures(["range", "runs", "total", "mean", "worst"]);
    for range in report.cpu_ranges.iter().take(limit) {
        let [total, mean, worst] =
            [range.total_ns, range.total_ns / range.count, range.worst_ns].map(duration);
        table.row([printable(&range.path).into_owned(), number(range.count), total, mean, worst]);
    }
    screen.heading("Costliest CPU ranges", "from begin to end; each includes those inside it");
    screen.table(table);
}

pub fn surfaces(screen: &mut Screen, report: &Report, limit: usize) {
    let mut table = Table::of_figures(["surface", "contexts", "draws", "total", "fallback"]);
    for cost in report.surfaces.iter().take(limit) {
        let size = cost
            .width
            .zip(cost.height)
            .map(|(width, height)| format!(" {width}×{height}"))
            .unwrap_or_default();
        let [total, fallback] =
            [cost.total_ns, cost.fallback_ns].map(|ns| if ns == 0 { "-".into() } else { duration(ns) });
        table.row([
            format!("{}{size}", cost.backend),
            number(cost.contexts),
            number(cost.draws),
            total,
            fallback,
        ]);
    }
    if !report.surfaces.is_empty() {
        screen.heading("Costliest surfaces", "of cairo's, by back end and size");
        screen.table(table);
    }
}

pub fn samples(screen: &mut Screen, report: &Report, limit: usize) {
    const LONGEST_NAME: usize = 70;
    let Some(profile) = &report.samples else { return };
    let libraries = profile.libraries.iter().map(|cost| (&cost.library, cost.cpu_ns)).collect();
    let functions = profile.functions.iter().map(|cost| (&cost.text, cost.cpu_ns)).collect::<Vec<_>>();
    for (heading, noun, rows) in
        [("CPU time by library", "library", libraries), ("CPU time by function", "function", functions)]
    {
        let mut table = Table::of_figures([noun, "time", "share"]);
        for (name, ns) in rows.into_iter().take(limit) {
            table.row([
                printable(name).chars().take(LONGEST_NAME).collect(),
                duration(ns),
                percent(ns, profile.cpu_ns),
            ]);
        }
        screen.heading(heading, "sampled on all threads, outside the kernel");
        screen.table(table);
    }
}
