//! What `check` prints: the budgets, the findings and the program's requirements.

use super::{BAD, BOLD, GOOD, Screen, paint, report};
use framelight_analysis::findings::Severity;
use framelight_analysis::report::Report;
use framelight_analysis::report::budget::Outcome;
use framelight_analysis::units::counted;
use std::path::Path;

/// The first clause of a headline, if there are budgets.
fn broken(budgets: &[Outcome]) -> String {
    if budgets.is_empty() {
        return String::new();
    }
    let count = budgets.iter().filter(|budget| !budget.passed).count();
    format!("{count} of {} broken, ", counted(budgets.len() as u64, "budget"))
}

fn headline(report: &Report, budgets: &[Outcome], path: &Path) -> String {
    let text = format!("{}: {}", path.display(), broken(budgets));
    let [errors, warnings, notes] = [Severity::Error, Severity::Warning, Severity::Note].map(|severity| {
        let count = report.findings.iter().filter(|finding| finding.severity == severity).count();
        counted(count as u64, severity.name())
    });
    format!("{text}{errors}, {warnings} and {notes}.")
}

fn draw_budgets(screen: &mut Screen, budgets: &[Outcome]) {
    for Outcome { rule, passed, message, .. } in budgets {
        let label = if *passed { paint(GOOD, "kept  ") } else { paint(BAD, "broken") };
        screen.paragraph(&format!("  {label}  "), &format!("{rule}: {message}."));
    }
}

/// Runs of one program have much the same findings, so those are shown only for the first run with an error.
pub fn draw_folder(screen: &mut Screen, runs: &[(&Path, &Report)], budgets: &[Outcome], folder: &Path) {
    let has_error =
        |report: &Report| report.findings.iter().any(|finding| finding.severity == Severity::Error);
    let with_errors: Vec<_> = runs.iter().filter(|(_, report)| has_error(report)).collect();
    let errors = format!("{} of {} with errors", with_errors.len(), counted(runs.len() as u64, "run"));
    screen.styled("", BOLD, &format!("{}: {}{errors}.", folder.display(), broken(budgets)));
    draw_budgets(screen, budgets);
    screen.blank();
    for (path, report) in runs {
        screen.paragraph("  ", &headline(report, &[], path));
    }
    if let Some((path, report)) = with_errors.first() {
        screen.blank();
        draw(screen, report, &[], path);
    }
}

pub fn draw(screen: &mut Screen, report: &Report, budgets: &[Outcome], path: &Path) {
    screen.styled("", BOLD, &headline(report, budgets, path));
    if let Some(window) = &report.capture.window {
        screen.paragraph("", &format!("It is only the part of a run that was saved for {}.", window.reason));
    }
    draw_budgets(screen, budgets);
    report::findings(screen, report, path, true);
    report::requirements(screen, report);
}
