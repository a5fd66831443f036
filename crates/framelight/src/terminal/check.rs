//! What `check` prints: the budgets, the findings and the program's requirements.

use super::{BAD, BOLD, GOOD, Screen, paint, report};
use framelight_analysis::findings::Severity;
use framelight_analysis::report::Report;
use framelight_analysis::report::budget::Outcome;
use framelight_analysis::units::counted;
use std::path::Path;

fn headline(report: &Report, budgets: &[Outcome], path: &Path) -> String {
    let mut text = format!("{}: ", path.display());
    if !budgets.is_empty() {
        let broken = budgets.iter().filter(|budget| !budget.passed).count();
        text += &format!("{broken} of {} broken, ", counted(budgets.len() as u64, "budget"));
    }
    let [errors, warnings, notes] = [Severity::Error, Severity::Warning, Severity::Note].map(|severity| {
        let count = report.findings.iter().filter(|finding| finding.severity == severity).count();
        counted(count as u64, severity.name())
    });
    format!("{text}{errors}, {warnings} and {notes}.")
}

pub fn draw(screen: &mut Screen, report: &Report, budgets: &[Outcome], path: &Path) {
    screen.styled("", BOLD, &headline(report, budgets, path));
    if let Some(window) = &report.capture.window {
        screen.paragraph("", &format!("It is only the part of a run that was saved for {}.", window.reason));
    }
    for Outcome { rule, passed, message, .. } in budgets {
        let label = if *passed { paint(GOOD, "kept  ") } else { paint(BAD, "broken") };
        screen.paragraph(&format!("  {label}  "), &format!("{rule}: {message}."));
    }
    report::findings(screen, report, path, true);
    report::requirements(screen, report);
}
