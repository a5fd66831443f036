mod checks;

use super::print_json;
use crate::terminal::{self, CAUTION, DIM, GOOD, Screen, paint};
use checks::{Check, Health};

/// Says what this machine can measure, what it cannot, and how to fix that
#[derive(clap::Args)]
pub struct Doctor {
    /// Print the checks as JSON
    #[arg(long)]
    json: bool,
}

fn draw(screen: &mut Screen, checks: &[Check]) {
    /// The width of the status and the name, with their gaps.
    const INDENT: usize = 29;
    for check in checks {
        let status = match check.status {
            Health::Ok => paint(GOOD, "ok     "),
            Health::Note => paint(DIM, "note   "),
            Health::Warning => paint(CAUTION, "warning"),
        };
        screen.paragraph(&format!("{status}  {:<18}  ", check.name), &check.message);
        if let Some(advice) = &check.advice {
            screen.advice(INDENT, advice);
        }
    }
}

impl Doctor {
    pub fn run(self) -> anyhow::Result<()> {
        let checks = checks::all();
        if self.json {
            return print_json(&serde_json::json!({ "checks": checks }));
        }
        Ok(terminal::print(|screen| draw(screen, &checks))?)
    }
}
