//! A profile's tree of ranges with their metrics and limiters, and CUDA's samples by line.

use super::{BOLD, DIM, Screen, Table, paint};
use framelight_analysis::findings::kind;
use framelight_analysis::gpu::Column;
use framelight_analysis::gpu::measured::{Measured, MeasuredPath};
use framelight_analysis::report::Report;
use framelight_analysis::units::{counted, duration, number, percent, printable, quantity};
use framelight_capture::Metric;
use std::collections::BTreeMap;

pub const RANGES_ON_SCREEN: usize = 30;
/// Any more metrics than this go in a further table.
const METRICS_IN_A_TABLE: usize = 7;
/// A longer name is cut, so that it does not push the figures off the screen.
const LONGEST_NAME: usize = 32;

fn title(metric: &str) -> &str {
    if metric == "gpu.fragment_invocations" {
        return "fragments";
    }
    metric
        .trim_start_matches("gpu.")
        .trim_start_matches("experiment.")
        .trim_end_matches(".avg.pct_of_peak_sustained_elapsed")
}

/// The column that `--sort` names. A metric goes by its whole name, or by its title in the table.
pub fn column(measured: &Measured, name: &str) -> Result<Column, String> {
    let mut metrics = measured.metrics.iter().map(|metric| &metric.name);
    match name {
        "total" | "share" => Ok(Column::Total),
        "runs" => Ok(Column::Runs),
        "order" => Ok(Column::Order),
        _ => match metrics.find(|metric| *metric == name || title(metric) == name) {
            Some(metric) => Ok(Column::Metric(metric.clone())),
            None => {
                let titles: Vec<_> = measured.metrics.iter().map(|metric| title(&metric.name)).collect();
                Err(format!(
                    "there is no column {name} to sort by; there are total, runs, order, {}",
                    titles.join(", ")
                ))
            }
        },
    }
}

pub fn tree(screen: &mut Screen, report: &Report, limit: usize) {
    let Some(measured) = report.measured.as_ref().filter(|measured| !measured.ranges.is_empty()) else {
        return;
    };
    let (ranges, all) = measured.highest(limit);
    let mut remark = format!("metrics are the mean of a run, from {}", counted(measured.passes, "pass"));
    if measured.frames > 0 {
        remark = format!("total is for one frame; {remark}");
    }
    if ranges.len() < all {
        remark += &format!("; the top {} of {all}, and `report --all` has the rest", ranges.len());
    }
    screen.heading("Ranges", &remark);
    let mut groups = measured.metrics.chunks(METRICS_IN_A_TABLE);
    let first = costs(&ranges, groups.next().unwrap_or_default());
    with_limiters(screen, first, &ranges);
    for metrics in groups {
        screen.blank();
        screen.table(further_values(&ranges, metrics));
    }
    why_unavailable(screen, &ranges, &measured.metrics);
}

fn name(range: &MeasuredPath) -> String {
    let mut name = printable(&range.name).into_owned();
    if name.chars().count() > LONGEST_NAME {
        name = name.chars().take(LONGEST_NAME - 1).chain(['…']).collect();
    }
    if let Some(call) = range.call {
        name += &format!(", call {call}");
    }
    "  ".repeat(range.depth) + &name
}

/// A table with these columns, and then one for each metric.
fn table_of(first: &[&str], metrics: &[Metric]) -> Table {
    let titles: Vec<_> = metrics.iter().map(|metric| printable(title(&metric.name))).collect();
    Table::of_figures(first.iter().copied().chain(titles.iter().map(|title| &**title)))
}

fn values(range: &MeasuredPath, metrics: &[Metric]) -> Vec<String> {
    let value = |metric: &Metric| Some(quantity(*range.values.get(&metric.name)?, &metric.unit));
    metrics.iter().map(|metric| value(metric).unwrap_or("n/a".into())).collect()
}

fn costs(ranges: &[&MeasuredPath], metrics: &[Metric]) -> Table {
    let has_totals = ranges.iter().any(|range| range.total_ns.is_some());
    let has_shares = ranges.iter().any(|range| range.share.is_some());
    let mut titles = vec!["range"];
    if has_totals {
        titles.push("total");
    }
    if has_shares {
        titles.push("share");
    }
    titles.push("runs");
    let mut table = table_of(&titles, metrics);
    for range in ranges {
        let mut cells = vec![name(range)];
        if has_totals {
            cells.push(range.total_ns.map_or("n/a".into(), |ns| duration(ns as u64)));
        }
        if has_shares {
            cells.push(range.share.map_or("n/a".into(), |share| format!("{:.0}%", 100.0 * share)));
        }
        cells.push(number(range.runs));
        cells.extend(values(range, metrics));
        table.row(cells);
    }
    table
}

fn further_values(ranges: &[&MeasuredPath], metrics: &[Metric]) -> Table {
    let mut table = table_of(&["range"], metrics);
    for range in ranges {
        table.row(std::iter::once(name(range)).chain(values(range, metrics)));
    }
    table
}

/// Prints a table that has a row for each range, with each range's limiter under its row.
fn with_limiters(screen: &mut Screen, mut table: Table, ranges: &[&MeasuredPath]) {
    let mut lines = table.take_lines();
    if let Some(header) = lines.next() {
        screen.line(&format!("  {}", paint(DIM, header)));
    }
    for (line, range) in lines.zip(ranges) {
        screen.line(&format!("  {line}"));
        // Each draw is judged by itself, and is explained in its own row.
        if let Some(limiter) = &range.limiter
            && !range.sums_draws()
        {
            let label =
                format!("    {}↳ {}: ", "  ".repeat(range.depth), paint(BOLD, printable(&limiter.name)));
            screen.styled(&label, DIM, &limiter.evidence);
        }
    }
}

fn why_unavailable(screen: &mut Screen, ranges: &[&MeasuredPath], metrics: &[Metric]) {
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
