//! Passes on what a replay shows: the state at a call with its pictures, and frames' thumbnails.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Mutex, PoisonError};
use tempfile::TempDir;

const STATES_KEPT: usize = 8;
const MOST_THUMBNAILS: u64 = 100;
const THUMBNAIL_PIXELS: u32 = 160;
/// A larger file would stall the page.
const MOST_FILE_BYTES: u64 = 128 << 20;

/// Runs the capture again. An error is a sentence for the user.
pub trait Replayer: Send + Sync {
    /// As `state --json` prints it, with its files written to `folder`.
    fn state(&self, call: u64, since: Option<u64>, folder: &Path) -> Result<Value, String>;
    /// Writes `frame-000012.png` and so on, with no side longer than `side`.
    fn screenshots(
        &self,
        pid: u32,
        frames: RangeInclusive<u64>,
        side: u32,
        folder: &Path,
    ) -> Result<(), String>;
}

pub struct Replays {
    replayer: Box<dyn Replayer>,
    /// The files of the latest states, by call.
    folders: Mutex<VecDeque<(u64, TempDir)>>,
}

fn encoded(path: &Path) -> Option<String> {
    path.metadata().ok().filter(|file| file.len() <= MOST_FILE_BYTES)?;
    Some(BASE64_STANDARD.encode(std::fs::read(path).ok()?))
}

/// A replay that fails is an answer like any other, not a failure of the request.
fn in_folder(work: impl FnOnce(TempDir) -> Result<Value, String>) -> Value {
    tempfile::tempdir()
        .map_err(|cause| cause.to_string())
        .and_then(work)
        .unwrap_or_else(|error| json!({ "error": error }))
}

impl Replays {
    pub fn new(replayer: Box<dyn Replayer>) -> Self {
        Self { replayer, folders: Mutex::default() }
    }

    pub fn state(&self, call: u64, since: Option<u64>) -> Value {
        in_folder(|folder| {
            let state = self.replayer.state(call, since, folder.path())?;
            let mut folders = self.folders.lock().unwrap_or_else(PoisonError::into_inner);
            folders.truncate(STATES_KEPT - 1);
            folders.push_front((call, folder));
            Ok(state)
        })
    }

    /// A file that one of the latest states names, in base 64.
    pub fn file(&self, call: u64, name: &str) -> Option<String> {
        let folders = self.folders.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, folder) = folders.iter().find(|(known, _)| *known == call)?;
        let mut entries = folder.path().read_dir().ok()?.flatten();
        encoded(&entries.find(|entry| entry.file_name() == name)?.path())
    }

    pub fn thumbnails(&self, pid: u32, first: u64, count: u64) -> Value {
        let frames = first..=first.saturating_add(count.clamp(1, MOST_THUMBNAILS) - 1);
        in_folder(|folder| {
            self.replayer.screenshots(pid, frames.clone(), THUMBNAIL_PIXELS, folder.path())?;
            let thumbnail = |frame| {
                Some(
                    json!({ "frame": frame, "png": encoded(&folder.path().join(format!("frame-{frame:06}.png")))? }),
                )
            };
            Ok(json!({ "frames": frames.filter_map(thumbnail).collect::<Vec<_>>() }))
        })
    }

    /// The server's threads may outlive it, and so never drop these.
    pub fn remove_files(&self) {
        self.folders.lock().unwrap_or_else(PoisonError::into_inner).clear();
    }
}
