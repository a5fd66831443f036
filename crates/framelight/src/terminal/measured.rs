//! A profile's tree of ranges with their metrics and limiters, and CUDA's samples by line.

use super::{BOLD, Screen, Table, paint};
use framelight_analysis::findings::kind;
use framelight_analysis::report::Report;
use framelight_analysis::units::{counted, number, percent, printable, quantity};
use std::collections::BTreeMap;

/// More go in a further table.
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
    for (place, metrics) in measured.metrics.chunks(METRICS_IN_A_TABLE).enumerate() {
        let titles: Vec<_> = metrics.iter().map(|metric| printable(title(&metric.name))).collect();
        let mut table =
            Table::of_figures(["range", "runs"].into_iter().chain(titles.iter().map(|title| &**title)));
        for range in ranges {
            let values = metrics.iter().map(|metric| {
                range.values.get(&metric.name).map_or("n/a".into(), |&value| quantity(value, &metric.unit))
            });
            table.row(
                [format!("{}{}", "  ".repeat(range.depth), printable(&range.name)), number(range.runs)]
                    .into_iter()
                    .chain(values),
            );
        }
        (place > 0).then(|| screen.blank());
        screen.table(table);
    }
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    for metric in &measured.metrics {
        ranges
            .iter()
            .find_map(|range| range.unavailable.get(&metric.name))
            .inspect(|&reason| reasons.entry(reason).or_default().push(title(&metric.name)));
    }
    reasons
        .into_iter()
        .for_each(|(reason, names)| screen.paragraph("  n/a  ", &format!("{}: {reason}.", names.join(", "))));
    let limited: Vec<_> =
        ranges.iter().filter_map(|range| Some((&range.path, range.limiter.as_ref()?))).collect();
    (!limited.is_empty()).then(|| screen.heading("Limiters", ""));
    limited.into_iter().for_each(|(path, limiter)| {
        screen.paragraph(
            &format!("  {}  ", paint(BOLD, format!("{:<8}", printable(&limiter.name)))),
            &format!("{path}: {}", limiter.evidence),
        )
    });
}

/// What spoils a profile, on standard error.
pub fn warn(report: &Report) {
    let spoiling = report.findings.iter().filter(|finding| {
        [kind::PASSES_DIFFER, kind::NO_COUNTERS, kind::NOTHING_RECORDED].contains(&finding.kind)
    });
    spoiling.for_each(|finding| super::warning(format_args!("{} {}", finding.message, finding.advice)));
}

pub fn kernel_samples(screen: &mut Screen, report: &Report, limit: usize) {
    let (mut table, all) = (
        Table::of_figures(["line", "reason", "samples", "share"]),
        report.kernel_samples.iter().map(|own| own.samples).sum(),
    );
    for own in report.kernel_samples.iter().take(limit) {
        let place = own
            .file
            .as_ref()
            .and_then(|file| file.rsplit('/').next())
            .zip(own.line)
            .map(|(file, line)| format!(" ({file}:{line})"))
            .unwrap_or_default();
        table.row([
            printable(&format!("{}{place}", own.kernel)).into(),
            printable(&own.reason).into(),
            number(own.samples),
            percent(own.samples, all),
        ]);
    }
    if all > 0 {
        screen.heading("Where kernels wait", "sampled on the GPU; build with -lineinfo for lines");
        screen.table(table);
    }
}
