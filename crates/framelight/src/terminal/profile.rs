//! A profile's draws by program and by frame, and beside another profile's.

use super::{BOLD, Screen, Table, measured, quoted};
use framelight_analysis::findings::kind;
use framelight_analysis::gpu::profile::{Comparison, Difference, Summary};
use framelight_analysis::gpu::programs::{Cost, ProgramCost};
use framelight_analysis::report::Report;
use framelight_analysis::units::{counted, duration, number};
use std::path::Path;

const ROWS: usize = 10;

fn program_name(program: u32) -> String {
    if program == 0 { "fixed function".into() } else { program.to_string() }
}

fn costs(screen: &mut Screen, subject: &str, rows: impl Iterator<Item = (String, Cost)>) {
    let mut table = Table::of_figures([subject, "draws", "CPU", "GPU", "pixels"]);
    for (name, cost) in rows {
        table.row([
            name,
            number(cost.draws),
            duration(cost.cpu_ns),
            duration(cost.gpu_ns),
            cost.pixels.map_or("n/a".into(), number),
        ]);
    }
    screen.table(table);
}

pub fn programs(screen: &mut Screen, programs: &[ProgramCost], limit: usize) {
    if !programs.is_empty() {
        screen.heading("Costliest shader programs", "");
        costs(
            screen,
            "program",
            programs.iter().take(limit).map(|row| (program_name(row.program), row.cost)),
        );
    }
}

fn differences(screen: &mut Screen, title: &str, subject: &str, differences: &[Difference]) {
    let mut table = Table::of_figures([subject, "CPU before", "CPU now", "GPU before", "GPU now", "change"]);
    for Difference { program, call, before, after } in differences.iter().take(ROWS) {
        let name = call.map_or_else(|| program_name(*program), |call| call.to_string());
        table.row([
            name,
            duration(before.cpu_ns),
            duration(after.cpu_ns),
            duration(before.gpu_ns),
            duration(after.gpu_ns),
            format!("{:.2}×", after.total_ns() as f64 / before.total_ns().max(1) as f64),
        ]);
    }
    screen.heading(title, "from one run of each, so short times are noisy");
    screen.table(table);
}

pub fn draw(
    screen: &mut Screen,
    summary: &Summary,
    comparison: Option<&Comparison>,
    report: &Report,
    path: &Path,
) {
    if summary.total.draws > 0 {
        draws(screen, summary, comparison);
    }
    measured::tree(screen, report, measured::RANGES_ON_SCREEN);
    if report.measured.as_ref().is_some_and(|measured| !measured.ranges.is_empty()) {
        screen.blank();
        if report.findings.iter().any(|finding| finding.kind == kind::SOFTWARE_RENDERER) {
            screen.paragraph(
                "",
                "This driver renders on the CPU, so its GPU times are those of its own threads.",
            );
        }
        screen.paragraph("", &format!("Next: framelight view {}", quoted(path)));
    }
}

fn draws(screen: &mut Screen, summary: &Summary, comparison: Option<&Comparison>) {
    let times =
        |cost: Cost| format!("{} on the CPU and {} on the GPU", duration(cost.cpu_ns), duration(cost.gpu_ns));
    screen.styled(
        "",
        BOLD,
        &format!(
            "{} took {}, on {}.",
            counted(summary.total.draws, "draw"),
            times(summary.total),
            summary.renderer
        ),
    );
    match comparison {
        Some(other) => {
            screen
                .paragraph("", &format!("Before, they took {}, on {}.", times(other.total), other.renderer));
            if let Some(first) = other.first_changed_pixel_count {
                let draws = counted(other.changed_pixel_counts, "draw");
                screen.paragraph(
                    "",
                    &format!("The number of pixels differs for {draws}, first in call {first}."),
                );
            }
            differences(screen, "Shader programs that differ most", "program", &other.programs);
            differences(screen, "Draws that differ most", "call", &other.draws);
        }
        None => programs(screen, &summary.programs, ROWS),
    }
    if comparison.is_none() && !summary.frames.is_empty() {
        screen.heading("Costliest frames", "their draws alone");
        costs(screen, "frame", summary.frames.iter().take(ROWS).map(|row| (row.frame.to_string(), row.cost)));
    }
}
