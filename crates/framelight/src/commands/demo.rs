use super::report;
use crate::scene::{self, PLANTED};
use crate::terminal::{self, Align, Screen, Table};
use anyhow::{Context, bail, ensure};
use clap::ValueHint;
use framelight_analysis::report::Report;
use framelight_analysis::scope::Scope;
use framelight_capture::{Capture, Status};
use framelight_export::output;
use framelight_import::Format;
use std::fs::File;
use std::io;
use std::path::PathBuf;

/// Records a built-in scene that has deliberate hitches, and explains them; needs no display or GPU
#[derive(clap::Args)]
pub struct Demo {
    /// Where to write the capture, replacing what is there [default: demo.frl, or demo.1.frl if that
    /// exists]
    #[arg(short, long, value_name = "FILE", value_hint = ValueHint::FilePath)]
    output: Option<PathBuf>,
}

impl Demo {
    pub fn run(self) -> anyhow::Result<()> {
        let mut program = scene::program("demo")?;
        program.follows_waits = true;
        // A shader that an earlier run left in the cache would not be compiled.
        program.environment = vec![("MESA_SHADER_CACHE_DISABLE", "true"), ("__GL_SHADER_DISK_CACHE", "0")];
        // A file that was chosen is replaced only once the demo has run to its end.
        let scratch = tempfile::tempdir()?;
        let draft_path = scratch.path().join("demo.frl");
        let chosen = match &self.output {
            Some(path) => Some((path, output::create(path, Some(Format::Frl))?)),
            None => None,
        };
        let recorded_to = chosen.as_ref().map(|_| draft_path.as_path());
        let (mut path, outcome) =
            crate::recording::capture(&program, recorded_to, "demo".as_ref(), Default::default())?;
        if let Some(error) = outcome.write_error {
            bail!("{}: cannot write: {error}; make room there", path.display());
        }
        ensure!(
            outcome.status == Status::Code(0),
            "the demo's scene did not run to its end; `framelight doctor` says what is missing"
        );

        let capture = Capture::open(&path)?;
        if let Some((chosen, draft)) = chosen {
            io::copy(&mut File::open(&path)?, &mut draft.file())
                .and_then(|_| draft.finish())
                .with_context(|| output::cannot_write(chosen))?;
            path = chosen.clone();
        }

        let report = report::print_text(&mut anstream::stdout(), &path, &capture, &Scope::of(None), false)?;
        Ok(terminal::print(|screen| draw_planted(screen, &report))?)
    }
}

/// Sets what the scene really did beside what the report found.
fn draw_planted(screen: &mut Screen, report: &Report) {
    let mut table = Table::default();
    table.align(0, Align::Right);
    table.row(["frame", "found", "what the scene did"].map(Into::into));
    for planted in PLANTED {
        let found = report.slow_frames.iter().find(|slow| slow.frame == planted.frame);
        table.row([
            planted.frame.to_string(),
            found.map_or("nothing", |slow| slow.cause.name()).into(),
            planted.story.into(),
        ]);
    }
    screen.heading("What was planted", "the report above was not told of these");
    screen.table(table);
    screen.blank();
    screen.paragraph("", "Now record a program of your own: framelight record -- ./game");
}
