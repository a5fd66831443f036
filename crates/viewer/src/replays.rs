//! Passes on what a replay shows: the state at a call with its pictures, and frames' thumbnails.

use crate::answers::{Thumbnail, Thumbnails};
use base64::prelude::{BASE64_STANDARD, Engine};
use framelight_capture::{CallId, FrameNumber};
use lru::LruCache;
use serde_json::Value;
use std::num::NonZeroUsize;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Mutex, MutexGuard, PoisonError};
use tempfile::TempDir;

const STATES_KEPT: NonZeroUsize = NonZeroUsize::new(8).unwrap();
const MOST_THUMBNAILS: u64 = 100;
const THUMBNAIL_PIXELS: u32 = 160;
/// A larger file would stall the page.
const MOST_FILE_BYTES: u64 = 128 << 20;

/// Runs the capture again. An error is a sentence for the user.
pub trait Replayer: Send + Sync {
    /// As `state --json` prints it, with its files written to `folder`.
    fn state(&self, call: CallId, since: Option<CallId>, folder: &Path) -> Result<Value, String>;
    /// Writes `frame-000012.png` and so on, with no side longer than `side`.
    fn screenshots(
        &self,
        pid: u32,
        frames: RangeInclusive<FrameNumber>,
        side: u32,
        folder: &Path,
    ) -> Result<(), String>;
}

pub struct Replays {
    replayer: Box<dyn Replayer>,
    /// The files of the latest states, by call.
    folders: Mutex<LruCache<CallId, TempDir>>,
}

fn encoded(path: &Path) -> Option<String> {
    if path.metadata().ok()?.len() > MOST_FILE_BYTES {
        return None;
    }
    Some(BASE64_STANDARD.encode(std::fs::read(path).ok()?))
}

fn new_folder() -> Result<TempDir, String> {
    tempfile::tempdir().map_err(|cause| cause.to_string())
}

impl Replays {
    pub fn new(replayer: Box<dyn Replayer>) -> Self {
        Self { replayer, folders: Mutex::new(LruCache::new(STATES_KEPT)) }
    }

    fn folders(&self) -> MutexGuard<'_, LruCache<CallId, TempDir>> {
        self.folders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn state(&self, call: CallId, since: Option<CallId>) -> Result<Value, String> {
        let folder = new_folder()?;
        let state = self.replayer.state(call, since, folder.path())?;
        self.folders().put(call, folder);
        Ok(state)
    }

    /// A file that one of the latest states names, in base 64.
    pub fn file(&self, call: CallId, name: &str) -> Option<String> {
        let mut folders = self.folders();
        // The name is looked for among the folder's own, so that it cannot lead out of the folder.
        let mut entries = folders.get(&call)?.path().read_dir().ok()?.flatten();
        encoded(&entries.find(|entry| entry.file_name() == name)?.path())
    }

    pub fn thumbnails(&self, pid: u32, first: FrameNumber, count: u64) -> Result<Thumbnails, String> {
        let numbers = first..=first.saturating_add(count.clamp(1, MOST_THUMBNAILS) - 1);
        let folder = new_folder()?;
        self.replayer.screenshots(pid, numbers.clone(), THUMBNAIL_PIXELS, folder.path())?;
        let mut frames = Vec::new();
        for frame in FrameNumber::each(first..numbers.end().saturating_add(1)) {
            if let Some(png) = encoded(&folder.path().join(format!("frame-{frame:06}.png"))) {
                frames.push(Thumbnail { frame, png });
            }
        }
        Ok(Thumbnails { frames })
    }

    /// The server's threads may outlive it, and so never drop these.
    pub fn remove_files(&self) {
        self.folders().clear();
    }
}
