use super::diff::captures_of;
use super::{Source, print_json};
use crate::terminal;
use framelight_analysis::findings::{Severity, kind};
use framelight_analysis::report::budget::{Budget, Outcome};
use framelight_analysis::report::{Report, RunFigures, SteadyStart};
use framelight_analysis::scope::Scope;
use framelight_analysis::survey::Survey;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// Prints the findings, and fails if the program misused an API or broke a budget
///
/// The exit status is 1 if any finding is an error, or any budget is broken. GL errors, incomplete textures
/// and out-of-bounds draws are found only in a capture from `record --check`. Wasted calls, and OpenGL's leaks, are
/// found in any capture. FILE may also be a folder of runs, each of which must pass.
#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    source: Source,
    /// A limit on the frames after start-up or on a pipeline, such as 'p99<16.6ms', 'dropped<1' or 'range:update<2ms'; may be repeated
    #[arg(long, value_name = "RULE", value_delimiter = ',')]
    budget: Vec<Budget>,
    /// Print the results as JSON
    #[arg(long)]
    json: bool,
}

/// One capture, checked.
struct Checked {
    file: PathBuf,
    report: Report,
    budgets: Vec<Outcome>,
    /// Why there was nothing in it to check, if there was not.
    emptiness: Option<&'static str>,
}

impl Checked {
    fn has_errors(&self) -> bool {
        self.report.findings.iter().any(|finding| finding.severity == Severity::Error)
    }

    fn json(&self) -> Value {
        json!({
            "passed": !self.has_errors() && are_kept(&self.budgets) && self.emptiness.is_none(),
            "checked": self.report.capture.checked,
            "requirements": self.report.requirements,
            "findings": self.report.findings,
            "budgets": self.budgets,
        })
    }
}

fn are_kept(budgets: &[Outcome]) -> bool {
    budgets.iter().all(|budget| budget.passed)
}

impl Check {
    fn check(&mut self, file: PathBuf) -> anyhow::Result<Checked> {
        self.source.file = file.clone();
        let capture = self.source.open()?;
        let scope = Scope { with_checks: true, ..Scope::of(self.source.pid) };
        let mut steady_start = SteadyStart::default();
        let survey = Survey::observed(&capture, &scope, |_| (), &mut steady_start);
        let report = Report::new(&capture, &survey, 0);
        let mut figures = RunFigures::of(&capture);
        if self.budget.iter().any(Budget::is_on_range) {
            figures.add_ranges(&capture, scope.pid, &steady_start);
        }
        let budgets = self
            .budget
            .iter()
            .map(|budget| budget.judge(&survey.frames, survey.pipeline.as_ref(), &figures))
            .collect();
        super::warn_of_damage(&file, &capture);

        let is_blank = report.capture.calls == 0
            && report.pipeline.is_none()
            && report.counters.is_none()
            && survey.ranges.count == 0;
        let is_partial = capture.is_growing() || !report.capture.pauses.is_empty();
        let emptiness = if is_blank && !report.capture.damage.is_empty() {
            Some("no part of it is intact")
        } else if is_blank && is_partial
            || report.findings.iter().any(|finding| finding.kind == kind::NOTHING_RECORDED)
        {
            Some("nothing was recorded in it")
        } else {
            None
        };
        Ok(Checked { file, report, budgets, emptiness })
    }

    /// Each budget's outcome over all the runs.
    fn budgets_of(&self, runs: &[Checked]) -> Vec<Outcome> {
        let names: Vec<_> =
            runs.iter().map(|run| run.file.file_name().unwrap_or_default().to_string_lossy()).collect();
        let mut outcomes = Vec::new();
        for (place, budget) in self.budget.iter().enumerate() {
            let each: Vec<_> =
                names.iter().zip(runs).map(|(name, run)| (&**name, &run.budgets[place])).collect();
            outcomes.extend(budget.judge_runs(&each));
        }
        outcomes
    }

    /// Returns whether it passed.
    pub fn run(mut self) -> anyhow::Result<bool> {
        self.source.skips_samples = true;
        let path = self.source.file.clone();
        let mut runs = Vec::new();
        for file in captures_of(&path)? {
            runs.push(self.check(file)?);
        }
        let budgets = if path.is_dir() { self.budgets_of(&runs) } else { runs[0].budgets.clone() };
        let has_failed = runs.iter().any(Checked::has_errors) || !are_kept(&budgets);
        let empty = runs.iter().find_map(|run| Some((&run.file, run.emptiness?)));

        if budgets.is_empty() {
            note_limits(&runs);
        }
        let printed = if path.is_dir() {
            self.print_folder(&path, &runs, &budgets, !has_failed && empty.is_none())
        } else {
            self.print_one(&runs[0])
        };
        let has_passed = super::verdict(!has_failed, printed)?;
        // An empty capture must not pass, but it is a bad input and not a failed check.
        if has_passed && let Some((file, reason)) = empty {
            anyhow::bail!("{}: {reason}, so nothing was checked", file.display());
        }
        Ok(has_passed)
    }

    fn print_one(&self, run: &Checked) -> anyhow::Result<()> {
        if self.json {
            return print_json(&run.json());
        }
        Ok(terminal::print(|screen| terminal::check::draw(screen, &run.report, &run.budgets, &run.file))?)
    }

    fn print_folder(
        &self,
        folder: &Path,
        runs: &[Checked],
        budgets: &[Outcome],
        has_passed: bool,
    ) -> anyhow::Result<()> {
        if self.json {
            let mut each = Vec::new();
            for run in runs {
                let mut described = run.json();
                described["file"] = json!(run.file.to_string_lossy());
                each.push(described);
            }
            return print_json(&json!({
                "passed": has_passed,
                "checked": runs.iter().all(|run| run.report.capture.checked),
                "findings": runs.iter().flat_map(|run| &run.report.findings).collect::<Vec<_>>(),
                "budgets": budgets,
                "runs": each,
            }));
        }
        let reports: Vec<_> = runs.iter().map(|run| (&*run.file, &run.report)).collect();
        Ok(terminal::print(|screen| terminal::check::draw_folder(screen, &reports, budgets, folder))?)
    }
}

/// Says what a check with no budgets could not have found.
fn note_limits(runs: &[Checked]) {
    if runs.iter().all(|run| run.report.requirements.is_none()) {
        terminal::note("it has no calls of OpenGL, and misuse is looked for only in those");
    } else if runs.iter().any(|run| !run.report.capture.checked) {
        terminal::note(
            "errors were not looked for while this was recorded; for those, use `framelight record --check`",
        );
    }
}
