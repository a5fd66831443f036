use super::{Source, print_json};
use crate::terminal::{self, Screen};
use framelight_analysis::report::Report as Content;
use framelight_analysis::survey::Survey;
use framelight_capture::Capture;
use std::io::{self, Write};
use std::path::Path;

/// As many slow frames as fit on a screen with the rest.
const FRAMES_ON_SCREEN: usize = 12;

/// Says where the frames went: the verdict, frame times, slow frames, costs and findings
#[derive(clap::Args)]
pub struct Report {
    #[command(flatten)]
    source: Source,
    /// Show the 1,000 worst slow frames and every function, not only what fits on a screen
    #[arg(long)]
    all: bool,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
}

pub fn print_text(
    out: &mut (impl Write + terminal::Stream),
    path: &Path,
    capture: &Capture,
    pid: Option<u32>,
    all: bool,
) -> io::Result<Content> {
    let content = Content::new(
        capture,
        &Survey::run(capture, pid, &mut ()),
        if all { usize::MAX } else { FRAMES_ON_SCREEN },
    );
    let mut screen = Screen::new(out.columns());
    terminal::report::draw(&mut screen, &content, path, all);
    out.write_all(screen.text().as_bytes())?;
    Ok(content)
}

impl Report {
    pub fn run(self) -> anyhow::Result<()> {
        let Source { file, pid } = &self.source;
        self.source.read(|capture| {
            if self.json {
                return print_json(&Content::new(capture, &Survey::run(capture, *pid, &mut ()), usize::MAX));
            }
            print_text(&mut anstream::stdout(), file, capture, *pid, self.all)?;
            Ok(())
        })
    }
}
