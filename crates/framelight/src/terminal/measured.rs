//! A profile's tree of ranges with their metrics and limiters, and CUDA's samples by line.

use super::{BOLD, Screen, Table, paint};
use framelight_analysis::findings::kind;
use framelight_analysis::gpu::measured::MeasuredPath;
use framelight_analysis::report::Report;
use framelight_analysis::units::{counted, number, percent, printable, quantity};
use framelight_capture::Metric;
use std::collections::BTreeMap;

pub const RANGES_ON_SCREEN: usize = 30;
/// Any more metrics than this go in a further table.
const METRICS_IN_A_TABLE: usize = 7;

fn title(metric: &str) -> &str {
    if metric == "gpu.fragment_invocations" {
        return "fragments";
    }
    metric
        .trim_start_matches("gpu.")
        .trim_start_matches("experiment.")
        .trim_end_matches(".avg.pct_of_peak_sustained_elapsed")
}

pub fn tree(screen: &mut Screen, report: &Report, limit: usize) {
    let Some(measured) = report.measured.as_ref().filter(|measured| !measured.ranges.is_empty()) else {
        return;
    };
    let ranges = &measured.ranges[..limit.min(measured.ranges.len())];
    let more = if ranges.len() < measured.ranges.len() {
        format!("; the first {} of {}, and `report --all` has the rest", ranges.len(), measured.ranges.len())
    } else {
        String::new()
    };
    screen.heading("Ranges", &format!("the mean of a run, from {}{more}", counted(measured.passes, "pass")));
    for (index, metrics) in measured.metrics.chunks(METRICS_IN_A_TABLE).enumerate() {
        if index > 0 {
            screen.blank();
        }
        screen.table(values(ranges, metrics));
    }
    why_unavailable(screen, ranges, &measured.metrics);
    limiters(screen, ranges);
}

fn values(ranges: &[MeasuredPath], metrics: &[Metric]) -> Table {
    let titles: Vec<_> = metrics.iter().map(|metric| printable(title(&metric.name))).collect();
    let mut table =
        Table::of_figures(["range", "runs"].into_iter().chain(titles.iter().map(|title| &**title)));
    for range in ranges {
        let indent = "  ".repeat(range.depth);
        let mut cells = vec![format!("{indent}{}", printable(&range.name)), number(range.runs)];
        for metric in metrics {
            cells.push(
                range.values.get(&metric.name).map_or("n/a".into(), |&value| quantity(value, &metric.unit)),
            );
        }
        table.row(cells);
    }
    table
}

fn why_unavailable(screen: &mut Screen, ranges: &[MeasuredPath], metrics: &[Metric]) {
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    for metric in metrics {
        if let Some(reason) = ranges.iter().find_map(|range| range.unavailable.get(&metric.name)) {
            by_reason.entry(reason).or_default().push(title(&metric.name));
        }
    }
    for (reason, names) in by_reason {
        screen.paragraph("  n/a  ", &format!("{}: {reason}.", names.join(", ")));
    }
}

fn limiters(screen: &mut Screen, ranges: &[MeasuredPath]) {
    if ranges.iter().any(|range| range.limiter.is_some()) {
        screen.heading("Limiters", "");
    }
    for range in ranges {
        if let Some(limiter) = &range.limiter {
            let name = paint(BOLD, format!("{:<8}", printable(&limiter.name)));
            screen.paragraph(&format!("  {name}  "), &format!("{}: {}", range.path, limiter.evidence));
        }
    }
}

/// Warns on standard error of whatever makes a profile incomplete.
pub fn warn(report: &Report) {
    for finding in &report.findings {
        if [kind::PASSES_DIFFER, kind::NO_COUNTERS, kind::NOTHING_RECORDED].contains(&finding.kind) {
            super::warning(format_args!("{} {}", finding.message, finding.advice));
        }
    }
}

pub fn kernel_samples(screen: &mut Screen, report: &Report, limit: usize) {
    let mut table = Table::of_figures(["line", "reason", "samples", "share"]);
    let all = report.kernel_samples.iter().map(|row| row.samples).sum();
    for row in report.kernel_samples.iter().take(limit) {
        let mut place = row.kernel.clone();
        if let Some(path) = &row.file
            && let Some(line) = row.line
        {
            let file = path.rsplit('/').next().unwrap_or(path);
            place += &format!(" ({file}:{line})");
        }
        table.row([
            printable(&place).into(),
            printable(&row.reason).into(),
            number(row.samples),
            percent(row.samples, all),
        ]);
    }
    if all > 0 {
        screen.heading("Where kernels wait", "sampled on the GPU; build with -lineinfo for lines");
        screen.table(table);
    }
}
