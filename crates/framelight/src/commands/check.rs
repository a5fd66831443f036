use super::{Source, print_json};
use crate::terminal::{self, BOLD, Screen, Stream};
use framelight_analysis::findings::Severity;
use framelight_analysis::report::Report;
use framelight_analysis::survey::{Scope, Survey};
use framelight_analysis::units::counted;
use serde_json::json;
use std::io::Write;

/// Prints the findings, and fails if the program misused an API
///
/// The exit status is 1 if any finding is an error. GL errors, incomplete textures and draws that read
/// out of bounds need a capture from `record --check`. Leaks and waste are found in any.
#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    source: Source,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

impl Check {
    /// Returns whether it passed.
    pub fn run(mut self) -> anyhow::Result<bool> {
        self.source.skips_samples = true;
        let (scope, mut has_passed) = (Scope { with_checks: true, ..Scope::of(self.source.pid) }, true);
        let printed = self.source.read(|capture| {
            let report = Report::new(capture, &Survey::run(capture, &scope), 0);
            let count = |severity| report.findings.iter().filter(|finding| finding.severity == severity).count() as u64;
            has_passed = count(Severity::Error) == 0;
            if !report.capture.checked && report.requirements.is_some() {
                terminal::note("errors were not looked for while this was recorded; for those, use `framelight record --check`");
            }
            if self.json {
                let Report { capture, requirements, findings, .. } = &report;
                return print_json(&json!({ "passed": has_passed, "checked": capture.checked, "requirements": requirements, "findings": findings }));
            }
            let mut out = anstream::stdout();
            let mut screen = Screen::new(out.columns());
            let [errors, warnings, notes] = [Severity::Error, Severity::Warning, Severity::Note].map(|severity| counted(count(severity), severity.name()));
            screen.styled("", BOLD, &format!("{}: {errors}, {warnings} and {notes}.", self.source.file.display()));
            terminal::report::requirements(&mut screen, &report);
            terminal::report::findings(&mut screen, &report, &self.source.file, true);
            Ok(out.write_all(screen.text().as_bytes())?)
        });
        // A reader that stops early must not turn a failure into a pass.
        printed
            .or_else(|error| if !has_passed && crate::is_closed_pipe(&error) { Ok(()) } else { Err(error) })
            .map(|()| has_passed)
    }
}
