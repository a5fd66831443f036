use super::{Source, Span, print_json};
use crate::terminal::{self, Screen};
use framelight_analysis::report::Report as Content;
use framelight_analysis::scope::Scope;
use framelight_analysis::survey::Survey;
use framelight_capture::Capture;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// As many slow frames as fit on a screen with the rest.
const FRAMES_ON_SCREEN: usize = 12;

/// Explains where the frames' time went: the verdict, frame times, slow frames, costs and findings
#[derive(clap::Args)]
pub struct Report {
    #[command(flatten)]
    source: Source,
    #[command(flatten)]
    span: Span,
    /// Show the 1,000 worst slow frames and every function, not only what fits on a screen
    #[arg(long)]
    all: bool,
    /// Print everything as JSON
    #[arg(long)]
    json: bool,
    /// Write one self-contained web page instead, with the overview and the slow frames in detail
    #[arg(long, value_name = "OUT", value_hint = clap::ValueHint::FilePath)]
    #[arg(conflicts_with_all = ["json", "all", "from", "till"])]
    html: Option<PathBuf>,
}

pub fn print_text(
    out: &mut (impl Write + terminal::Stream),
    path: &Path,
    capture: &Capture,
    scope: &Scope,
    all: bool,
) -> io::Result<Content> {
    let most_frames = if all { usize::MAX } else { FRAMES_ON_SCREEN };
    let content = Content::new(capture, &Survey::run(capture, scope), most_frames);
    let mut screen = Screen::new(out.columns());
    terminal::report::draw(&mut screen, &content, path, all);
    out.write_all(screen.text().as_bytes())?;
    Ok(content)
}

impl Report {
    pub fn run(mut self) -> anyhow::Result<()> {
        self.source.skips_samples = true;
        let Source { file, pid, .. } = &self.source;
        let scope = self.span.scope(&self.source)?;
        self.source.read(|capture| {
            self.span.ensure_begins_in(capture, file)?;
            if let Some(out) = &self.html {
                super::protect(file, "the capture", out)?;
                framelight_export::output::spare_captures(out, None)?;
                let page = framelight_viewer::standalone_page(capture, &Scope::of(*pid), file);
                return framelight_export::output::write(out, page);
            }
            if self.json {
                return print_json(&Content::new(capture, &Survey::run(capture, &scope), usize::MAX));
            }
            print_text(&mut anstream::stdout(), file, capture, &scope, self.all)?;
            Ok(())
        })
    }
}
