//! buGLe's log: lines with a level, for a file and the two standard streams.

use anyhow::Context;
use framelight_analysis::units::printable;
use framelight_capture::ThreadId;
use framelight_files::Output;
use framelight_import::bugle::Filterset;
use std::fmt::Write as _;
use std::io::{self, Write};
use std::path::Path;

#[derive(Clone, Copy)]
pub enum Level {
    Error,
    Warning,
    Notice,
    Info,
    Debug,
}

impl Level {
    pub const ALL: [Self; 5] = [Self::Error, Self::Warning, Self::Notice, Self::Info, Self::Debug];
}

struct Target {
    /// It takes the lines whose level is less.
    level: usize,
    lines: String,
    /// With none, the lines are a command's results.
    out: Option<Box<dyn Write>>,
}

pub struct Log {
    format: String,
    targets: Vec<Target>,
    filename: String,
    /// The file of `stats`, which takes its place when it is whole. A recording's is written in place.
    draft: Option<Output>,
    failure: Option<io::Error>,
}

impl Log {
    /// With a finished `capture`, what would go to the standard streams is the command's results.
    pub fn open(set: Option<&Filterset>, capture: Option<&Path>) -> anyhow::Result<Self> {
        let text = |name| set.and_then(|set| set.text(name));
        let level = |name, usual| set.and_then(|set| set.number(name)).map_or(usual, |level| level as usize);
        let target = |level, out: Option<Box<dyn Write>>| Target { level, lines: String::new(), out };
        let mut targets = match capture {
            Some(_) => vec![target(level("stdout_level", 0).max(Level::Debug as usize), None)],
            None => vec![
                target(level("stderr_level", 3), Some(Box::new(io::stderr()))),
                target(level("stdout_level", 0), Some(Box::new(io::stdout()))),
            ],
        };
        let mut draft = None;
        if let Some(name) = text("filename") {
            let path = Path::new(name);
            let failed = || format!("{name}: cannot create the chain's log");
            if let Some(capture) = capture {
                framelight_export::output::protect(capture, "the capture", path)?;
            }
            framelight_export::output::spare_captures(path, None)?;
            let file = match capture {
                Some(_) => draft.insert(Output::create(path).with_context(failed)?).file().try_clone()?,
                None => std::fs::File::create(path).with_context(failed)?,
            };
            targets.push(target(level("file_level", 4), Some(Box::new(file))));
        }
        let format = text("format").unwrap_or("[%l] %f.%e: %m").into();
        let filename = text("filename").unwrap_or("the log").into();
        Ok(Self { format, targets, filename, draft, failure: None })
    }

    pub fn takes(&self, level: Level) -> bool {
        self.targets.iter().any(|target| (level as usize) < target.level)
    }

    pub fn line(&mut self, level: Level, thread: ThreadId, filterset: &str, event: &str, message: &str) {
        for Target { lines, .. } in self.targets.iter_mut().filter(|target| (level as usize) < target.level) {
            let mut format = self.format.chars();
            while let Some(character) = format.next() {
                let code = if character == '%' { format.next() } else { None };
                // Writing to a string cannot fail.
                let _ = match code {
                    Some('l') => {
                        lines.write_str(["ERROR", "WARNING", "NOTICE", "INFO", "DEBUG"][level as usize])
                    }
                    Some('f') => lines.write_str(filterset),
                    Some('e') => lines.write_str(&printable(event)),
                    Some('m') => lines.write_str(&printable(message)),
                    Some('p') => write!(lines, "{}", thread.pid),
                    Some('t') => write!(lines, "{}", thread.tid),
                    Some('%') | None => lines.write_char(character),
                    Some(other) => write!(lines, "%{other}"),
                };
            }
            lines.push('\n');
        }
    }

    pub fn flush(&mut self) {
        for Target { lines, out, .. } in &mut self.targets {
            if let Some(out) = out
                && let Err(cause) = out.write_all(std::mem::take(lines).as_bytes()).and_then(|()| out.flush())
                && cause.kind() != io::ErrorKind::BrokenPipe
            {
                self.failure.get_or_insert(cause);
            }
        }
    }

    pub fn take_results(&mut self) -> String {
        self.flush();
        std::mem::take(&mut self.targets[0].lines)
    }

    pub fn close(&mut self) -> anyhow::Result<()> {
        self.flush();
        let written = match (self.failure.take(), self.draft.take()) {
            (Some(failure), _) => Err(failure),
            (None, Some(draft)) => draft.finish(),
            (None, None) => Ok(()),
        };
        written.with_context(|| format!("{}: cannot write the chain's log", self.filename))
    }
}
