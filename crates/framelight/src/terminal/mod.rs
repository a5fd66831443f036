//! Text for people. It is written with colours, which `anstream` removes where they do not belong.

pub mod check;
mod costs;
mod full_screen;
pub mod gpus;
pub mod measured;
pub mod metrics;
mod pace;
mod pipeline;
mod plot;
pub mod profile;
pub mod report;
mod screen;
mod table;

pub use full_screen::FullScreen;
pub use screen::Screen;
pub use table::{Align, Table};

use anstyle::{AnsiColor, Style};
use framelight_analysis::units::printable;
use framelight_formulas::Mistake;
use std::fmt::Display;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;

pub const BOLD: Style = Style::new().bold();
pub const DIM: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const CAUTION: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();

pub fn paint(style: Style, text: impl Display) -> String {
    format!("{style}{text}{style:#}")
}

/// A path as it must be typed in a shell.
pub fn quoted(path: &Path) -> String {
    let text = path.to_string_lossy();
    if text.chars().all(|c| c.is_alphanumeric() || "/._-+".contains(c)) {
        text.into_owned()
    } else {
        format!("'{}'", text.replace('\'', r"'\''"))
    }
}

/// Prints on standard output what `draw` puts on a screen of that width.
pub fn print(draw: impl FnOnce(&mut Screen)) -> io::Result<()> {
    let mut out = anstream::stdout();
    let mut screen = Screen::new(out.columns());
    draw(&mut screen);
    out.write_all(screen.text().as_bytes())
}

fn message(label: String, text: impl Display) {
    let _ = writeln!(anstream::stderr(), "framelight: {label}{}", printable(&text.to_string()));
}

fn error(text: impl Display) {
    message(paint(BAD.bold(), "error: "), text);
}

/// An error, and the line that it is about if it is a mistake in a file.
pub fn failure(cause: &anyhow::Error) {
    error(format_args!("{cause:#}"));
    if let Some(mistake) = cause.downcast_ref::<Box<Mistake>>() {
        point_at(mistake);
    }
}

pub fn point_at(Mistake { excerpt: (line, before), .. }: &Mistake) {
    let _ = writeln!(anstream::stderr(), "  {}\n  {:before$}{}", printable(line), "", paint(BAD, "^"));
}

pub fn warning(text: impl Display) {
    message(paint(CAUTION.bold(), "warning: "), text);
}

pub fn note(text: impl Display) {
    message(String::new(), text);
}

pub trait Stream {
    /// How wide a screen written here should be.
    fn columns(&self) -> usize;
}

fn columns_of(stream: impl AsFd) -> usize {
    match rustix::termios::tcgetwinsize(stream).map(|size| size.ws_col) {
        Ok(columns @ 1..) => usize::from(columns).clamp(60, 140),
        _ => 110,
    }
}

impl Stream for anstream::Stdout {
    fn columns(&self) -> usize {
        columns_of(io::stdout())
    }
}

impl Stream for anstream::Stderr {
    fn columns(&self) -> usize {
        columns_of(io::stderr())
    }
}

/// Prints what framelight's own crates log.
struct LibraryMessages;

impl log::Log for LibraryMessages {
    fn enabled(&self, metadata: &log::Metadata) -> bool {
        metadata.target().starts_with("framelight")
    }

    fn log(&self, record: &log::Record) {
        if !self.enabled(record.metadata()) {
            return;
        }
        if record.level() <= log::Level::Warn { warning(record.args()) } else { note(record.args()) }
    }

    fn flush(&self) {}
}

pub fn show_library_messages() {
    log::set_logger(&LibraryMessages).expect("no other logger is set");
    log::set_max_level(log::LevelFilter::Info);
}
