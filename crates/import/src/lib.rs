//! Reads other tools' files. Each becomes a capture, so every command opens it.
//!
//! [`open`] tells a file's format by its content, and converts it to a temporary capture. Any file may be cut short,
//! damaged or hostile. So each parser bounds its memory and its work, keeps what came before the damage, and notes
//! in the capture what is missing. [`bugle`] is the exception: its files are settings, and not recordings.

pub mod apitrace;
pub mod bugle;
pub mod cairo_script;
mod gsttrace;
mod oa;
pub mod u_trace;

use framelight_capture::{Capture, OpenError};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read};
use std::path::{Path, PathBuf};

/// This much of a file tells any format but a u_trace log.
const SNIFFED_BYTES: u64 = 1 << 20;
/// A program's own output may come before a log.
const SEARCHED_LOG_BYTES: u64 = 256 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Capture(#[from] OpenError),
    #[error(
        "{path}: it is compressed, and holds no apitrace file, cairo trace or u_trace log; unpack it first"
    )]
    Compressed { path: PathBuf },
    #[error("{path}: {reason}")]
    Refused { path: PathBuf, reason: io::Error },
    #[error("{path}: cannot convert it: {cause}; check that there is room in TMPDIR")]
    Conversion { path: PathBuf, cause: io::Error },
}

/// The kinds of file that [`open`] reads.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Frl,
    Oa,
    CairoScript,
    Apitrace,
    GstTrace,
    UTrace,
}

fn start_of(path: &Path) -> io::Result<Vec<u8>> {
    let mut start = Vec::new();
    File::open(path)?.take(SNIFFED_BYTES).read_to_end(&mut start)?;
    Ok(start)
}

/// With gzip, xz or zstd.
fn is_compressed(start: &[u8]) -> bool {
    matches!(start, [0x1f, 0x8b, ..] | [0xfd, b'7', b'z', b'X', b'Z', ..] | [0x28, 0xb5, 0x2f, 0xfd, ..])
}

impl Format {
    /// One of the other tools' formats that a file's first bytes tell.
    fn of_start(start: &[u8]) -> Option<Self> {
        if framelight_gpu_monitor::oa::recording::is_recording(start) {
            Some(Self::Oa)
        } else if cairo_script::is_script(start) {
            Some(Self::CairoScript)
        } else if apitrace::is_trace(start) {
            Some(Self::Apitrace)
        } else if gsttrace::is_trace(start) {
            Some(Self::GstTrace)
        } else {
            None
        }
    }

    /// A quick look at a regular file. A log that begins after its first mebibyte is not seen.
    pub fn of_file(path: &Path) -> Option<Self> {
        match Capture::open(path) {
            Ok(_) | Err(OpenError::TooNew { .. }) => return Some(Self::Frl),
            Err(OpenError::Foreign { .. }) => {}
            Err(_) => return None,
        }
        let start = start_of(path).ok()?;
        Self::of_start(&start)
            .or_else(|| u_trace::Dialect::of(&start[..], SNIFFED_BYTES).ok()?.map(|_| Self::UTrace))
    }

    pub fn phrase(self) -> &'static str {
        match self {
            Self::Frl => "a capture",
            Self::Oa => "an Intel OA recording",
            Self::CairoScript => "a cairo trace",
            Self::Apitrace => "an apitrace file",
            Self::GstTrace => "a .gsttrace file",
            Self::UTrace => "a u_trace log",
        }
    }
}

/// Opens a capture or another tool's file, told apart by content.
/// Unless it `wants_samples`, a recording of counters gives only its totals, which is far quicker.
pub fn open(path: &Path, wants_samples: bool) -> Result<Capture, Error> {
    let foreign = match Capture::open(path) {
        Err(foreign @ OpenError::Foreign { .. }) => foreign,
        opened => return Ok(opened?),
    };
    let failed = |cause: io::Error| match cause.kind() {
        io::ErrorKind::InvalidData => Error::Refused { path: path.into(), reason: cause },
        _ => Error::Conversion { path: path.into(), cause },
    };
    let convert = |import: &dyn Fn(BufWriter<&File>) -> io::Result<()>| {
        let converted = tempfile::NamedTempFile::new().map_err(failed)?;
        import(BufWriter::new(converted.as_file())).map_err(failed)?;
        Ok(Capture::open(converted.path())?)
    };
    let start = start_of(path).map_err(failed)?;
    match Format::of_start(&start) {
        Some(Format::Oa) => convert(&|out| oa::import(File::open(path)?, out, wants_samples)),
        Some(Format::CairoScript) => {
            convert(&|out| cairo_script::import(BufReader::new(File::open(path)?), out))
        }
        Some(Format::Apitrace) => convert(&|out| apitrace::import(BufReader::new(File::open(path)?), out)),
        Some(Format::GstTrace) => convert(&|out| gsttrace::import(BufReader::new(File::open(path)?), out)),
        _ => {
            let found = File::open(path).and_then(|file| u_trace::Dialect::of(file, SEARCHED_LOG_BYTES));
            let Some(dialect) = found.map_err(failed)? else {
                if is_compressed(&start) {
                    return Err(Error::Compressed { path: path.into() });
                }
                return Err(foreign.into());
            };
            convert(&|out| u_trace::import(dialect, File::open(path)?, out))
        }
    }
}
