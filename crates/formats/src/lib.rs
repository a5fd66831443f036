//! Other tools' files. One that is read becomes a capture, so every command opens it.

pub mod apitrace;
pub mod bugle;
pub mod cairo_script;
mod gsttrace;
mod oa;
pub mod perfetto;
pub mod u_trace;
pub mod vocabulary;

use framelight_capture::{Capture, OpenError};
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read};
use std::path::{Path, PathBuf};

/// A log is read whole.
const MAX_LOG_BYTES: u64 = 512 << 20;
/// A program's own output may come before the log.
const SNIFFED_BYTES: u64 = 1 << 20;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Capture(#[from] OpenError),
    #[error("{path}: this u_trace log is over {} MiB; cut it to the frames that you need", MAX_LOG_BYTES >> 20)]
    TooLarge { path: PathBuf },
    #[error("{path}: {reason}")]
    Refused { path: PathBuf, reason: io::Error },
    #[error("{path}: cannot convert it: {cause}; check that there is room in TMPDIR")]
    Conversion { path: PathBuf, cause: io::Error },
}

fn text(bytes: &[u8]) -> String {
    let units = |unit: fn([u8; 2]) -> u16| {
        String::from_utf16_lossy(&bytes.as_chunks().0.iter().copied().map(unit).collect::<Vec<_>>())
    };
    match bytes {
        [0xff, 0xfe, ..] => units(u16::from_le_bytes),
        [0xfe, 0xff, ..] => units(u16::from_be_bytes),
        _ => String::from_utf8_lossy(bytes).into_owned(),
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
    let mut start = Vec::new();
    File::open(path).and_then(|file| file.take(SNIFFED_BYTES).read_to_end(&mut start)).map_err(failed)?;
    let convert = |import: &dyn Fn(BufWriter<&File>) -> io::Result<()>| {
        let converted = tempfile::NamedTempFile::new().map_err(failed)?;
        import(BufWriter::new(converted.as_file())).map_err(failed)?;
        Ok(Capture::open(converted.path())?)
    };
    if framelight_counters::oa::recording::is_recording(&start) {
        return convert(&|out| oa::import(File::open(path)?, out, wants_samples));
    } else if cairo_script::is_script(&start) {
        return convert(&|out| cairo_script::import(BufReader::new(File::open(path)?), out));
    } else if apitrace::is_trace(&start) {
        return convert(&|out| apitrace::import(BufReader::new(File::open(path)?), out));
    } else if gsttrace::is_trace(&start) {
        return convert(&|out| gsttrace::import(BufReader::new(File::open(path)?), out));
    }
    let dialect = u_trace::Dialect::of(&text(&start)).ok_or(foreign)?;
    if path.metadata().map_err(failed)?.len() > MAX_LOG_BYTES {
        return Err(Error::TooLarge { path: path.into() });
    }
    convert(&|out| u_trace::import(dialect, &text(&std::fs::read(path)?), out))
}
