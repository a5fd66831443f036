use super::{Source, print_json};
use crate::terminal::{self, BAD, BOLD, GOOD, Screen, Stream, paint};
use framelight_analysis::findings::{Severity, crash, kind};
use framelight_analysis::report::Report;
use framelight_analysis::report::budget::{Budget, Outcome};
use framelight_analysis::scope::Scope;
use framelight_analysis::survey::Survey;
use framelight_analysis::units::counted;
use serde_json::json;
use std::io::Write;

/// Prints the findings, and fails if the program misused an API or broke a budget
///
/// The exit status is 1 if any finding is an error, or any budget is broken.
/// GL errors, incomplete textures and draws that read
/// out of bounds need a capture from `record --check`. Leaks and waste are found in any.
#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    source: Source,
    /// A limit on the frames after start-up, such as 'p99<16.6ms', 'fps>=60' or 'slow<1'; may be repeated
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    budget: Vec<Budget>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    /// Returns whether it passed.
    pub fn run(mut self) -> anyhow::Result<bool> {
        self.source.skips_samples = true;
        let (scope, mut has_passed) = (Scope { with_checks: true, ..Scope::of(self.source.pid) }, true);
        let mut is_empty = false;
        let printed = self.source.read(|capture| {
            let survey = Survey::run(capture, &scope);
let (report, budgets): (_, Vec<_>) = (Report::new(capture, &survey, 0), self.budget.iter().map(|budget| budget.judge(&survey.frames, crash(capture.facts()).is_some())).collect());
            let count = |severity| report.findings.iter().filter(|finding| finding.severity == severity).count() as u64;
            has_passed = count(Severity::Error) == 0 && budgets.iter().all(|budget| budget.passed);
            is_empty = has_passed && report.findings.iter().any(|finding| finding.kind == kind::NOTHING_RECORDED);
            has_passed &= !is_empty;
            if !report.capture.checked && report.requirements.is_some() && budgets.is_empty() {
                terminal::note("errors were not looked for while this was recorded; for those, use `framelight record --check`");
            }
            if self.json {
                let Report { capture, requirements, findings, .. } = &report;
                return print_json(&json!({ "passed": has_passed, "checked": capture.checked, "requirements": requirements, "findings": findings, "budgets": budgets }));
            }
            let mut out = anstream::stdout();
            let mut screen = Screen::new(out.columns());
            let [errors, warnings, notes] = [Severity::Error, Severity::Warning, Severity::Note].map(|severity| counted(count(severity), severity.name()));
            let broken = budgets.iter().filter(|budget| !budget.passed).count();
            let of_budgets = if budgets.is_empty() { String::new() } else { format!("{broken} of {} broken, ", counted(budgets.len() as u64, "budget")) };
            screen.styled("", BOLD, &format!("{}: {of_budgets}{errors}, {warnings} and {notes}.", self.source.file.display()));
            report.capture.window.iter().for_each(|window| screen.paragraph("", &format!("It is only the part of a run that was saved for {}.", window.reason)));
            for Outcome { rule, passed, message, .. } in &budgets {
                let label = if *passed { paint(GOOD, "kept  ") } else { paint(BAD, "broken") };
                screen.paragraph(&format!("  {label}  "), &format!("{rule}: {message}."));
            }
            terminal::report::findings(&mut screen, &report, &self.source.file, true);
            terminal::report::requirements(&mut screen, &report);
            Ok(out.write_all(screen.text().as_bytes())?)
        });
        let has_passed = super::verdict(has_passed, printed)?;
        anyhow::ensure!(
            !is_empty,
            "{}: nothing was recorded in it, so nothing was checked",
            self.source.file.display()
        );
        Ok(has_passed)
    }
}
