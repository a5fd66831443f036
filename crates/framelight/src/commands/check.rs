use super::{Source, print_json};
use crate::terminal;
use framelight_analysis::findings::{Severity, crash, kind};
use framelight_analysis::report::Report;
use framelight_analysis::report::budget::{Budget, Outcome};
use framelight_analysis::scope::Scope;
use framelight_analysis::survey::Survey;
use serde_json::json;

/// Prints the findings, and fails if the program misused an API or broke a budget
///
/// The exit status is 1 if any finding is an error, or any budget is broken. GL errors, incomplete textures
/// and out-of-bounds draws are found only in a capture from `record --check`. Leaks and wasted calls are
/// found in any capture.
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
    /// Returns whether the capture passed.
    pub fn run(mut self) -> anyhow::Result<bool> {
        self.source.skips_samples = true;
        let capture = self.source.open()?;
        let survey = Survey::run(&capture, &Scope { with_checks: true, ..Scope::of(self.source.pid) });
        let report = Report::new(&capture, &survey, 0);
        let has_crashed = crash(capture.facts()).is_some();
        let budgets: Vec<_> =
            self.budget.iter().map(|budget| budget.judge(&survey.frames, has_crashed)).collect();

        let has_failed = report.findings.iter().any(|finding| finding.severity == Severity::Error)
            || budgets.iter().any(|budget| !budget.passed);
        let is_all_damaged = !report.capture.complete
            && report.capture.calls == 0
            && report.pipeline.is_none()
            && report.counters.is_none();
        let is_empty =
            is_all_damaged || report.findings.iter().any(|finding| finding.kind == kind::NOTHING_RECORDED);
        let printed = self.print(&report, &budgets, !has_failed && !is_empty);
        super::warn_of_damage(&self.source.file, &capture);
        let has_passed = super::verdict(!has_failed, printed)?;
        // An empty capture must not pass, but it is a bad input and not a failed check.
        if has_passed && is_empty {
            let reason =
                if is_all_damaged { "no part of it is intact" } else { "nothing was recorded in it" };
            anyhow::bail!("{}: {reason}, so nothing was checked", self.source.file.display());
        }
        Ok(has_passed)
    }

    fn print(&self, report: &Report, budgets: &[Outcome], has_passed: bool) -> anyhow::Result<()> {
        let has_opengl = report.requirements.is_some();
        if budgets.is_empty() && !has_opengl {
            terminal::note("it has no calls of OpenGL, and misuse is looked for only in those");
        } else if budgets.is_empty() && !report.capture.checked {
            terminal::note(
                "errors were not looked for while this was recorded; for those, use `framelight record \
                 --check`",
            );
        }
        if self.json {
            return print_json(&json!({
                "passed": has_passed,
                "checked": report.capture.checked,
                "requirements": report.requirements,
                "findings": report.findings,
                "budgets": budgets,
            }));
        }
        Ok(terminal::print(|screen| terminal::check::draw(screen, report, budgets, &self.source.file))?)
    }
}
