use super::report;
use crate::scene::{self, PLANTED};
use crate::terminal::{Align, Screen, Stream, Table};
use anyhow::{bail, ensure};
use clap::ValueHint;
use framelight_analysis::survey::Scope;
use framelight_capture::{Capture, Status};
use std::io::Write;
use std::path::PathBuf;

/// Records a built-in scene with planted problems and explains them; needs no display or GPU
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
        let (path, outcome) =
            crate::recording::capture(&program, self.output.as_deref(), "demo".as_ref(), Default::default())?;
        if let Some(error) = outcome.write_error {
            bail!("{}: cannot write: {error}; make room or choose another place with -o", path.display());
        }
        ensure!(
            outcome.status == Status::Code(0),
            "the demo's scene did not run to its end; `framelight doctor` says what is missing"
        );

        let mut out = anstream::stdout();
        let content = report::print_text(&mut out, &path, &Capture::open(&path)?, &Scope::of(None), false)?;
        let mut table = Table::default();
        table.align(0, Align::Right);
        table.row(["frame", "found", "what the scene did"].map(Into::into));
        for planted in PLANTED {
            let found = content.slow_frames.iter().find(|slow| slow.frame == planted.frame);
            table.row([
                planted.frame.to_string(),
                found.map_or("nothing", |slow| slow.cause.name()).into(),
                planted.story.into(),
            ]);
        }
        let mut screen = Screen::new(out.columns());
        screen.heading("What was planted", "the report above was not told of these");
        screen.table(table);
        screen.blank();
        screen.paragraph("", "Now record a program of your own: framelight record -- ./game");
        Ok(out.write_all(screen.text().as_bytes())?)
    }
}
