//! The report's tables of cairo's surfaces and of stack samples.

use super::{Screen, Table};
use framelight_analysis::report::Report;
use framelight_analysis::units::{duration, number, percent, printable};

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
