//! Passes on what a replay shows: the state at a call with its pictures, frames' thumbnails, and the frame
//! debugger's answers.

use crate::answers::{Thumbnail, Thumbnails};
use base64::prelude::{BASE64_STANDARD, Engine};
use framelight_capture::{CallId, FrameNumber};
use lru::LruCache;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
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

#[derive(Deserialize)]
pub struct StateQuery {
    pub call: CallId,
    /// In Vulkan, the submit that runs the call.
    pub submit: Option<CallId>,
    pub since: Option<CallId>,
    pub since_submit: Option<CallId>,
}

#[derive(Deserialize)]
pub struct PixelQuery {
    pub pid: u32,
    pub frame: FrameNumber,
    pub target: Option<String>,
    pub x: u32,
    pub y: u32,
}

#[derive(Deserialize)]
pub struct MeshQuery {
    pub call: CallId,
    pub submit: Option<CallId>,
    /// After the vertex stages.
    #[serde(default)]
    pub output: bool,
}

/// A frame with other shaders, or with an overlay.
#[derive(Deserialize)]
pub struct Preview {
    pub pid: u32,
    pub frame: FrameNumber,
    /// Sources, by the ids of the shaders that they replace.
    #[serde(default)]
    pub shaders: BTreeMap<String, String>,
    pub overlay: Option<String>,
}

/// Runs the capture again. An error is a sentence for the user.
pub trait Replayer: Send + Sync {
    /// As `state --json` prints it, with its files written to `folder`.
    fn state(&self, query: &StateQuery, folder: &Path) -> Result<Value, String>;

    /// It has `steps`, each of which may name a `thumbnail` in `folder`.
    fn outline(&self, pid: u32, frame: FrameNumber, folder: &Path) -> Result<Value, String>;

    /// These two are as `pixel --json` and `mesh --json` print them.
    fn pixel(&self, query: &PixelQuery) -> Result<Value, String>;

    fn mesh(&self, query: &MeshQuery) -> Result<Value, String>;

    /// Writes the frame's screenshot, and gives its time as `ns`. Or it gives a `shader` and its `mistakes`.
    fn preview(&self, preview: &Preview, folder: &Path) -> Result<Value, String>;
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
    pub replayer: Box<dyn Replayer>,
    /// The files of the latest states, by call.
    folders: Mutex<LruCache<CallId, TempDir>>,
}

fn encoded(path: &Path) -> Option<String> {
    if path.metadata().ok()?.len() > MOST_FILE_BYTES {
        return None;
    }
    Some(BASE64_STANDARD.encode(std::fs::read(path).ok()?))
}

fn screenshot(folder: &TempDir, frame: FrameNumber) -> Option<String> {
    encoded(&folder.path().join(format!("frame-{frame:06}.png")))
}

fn new_folder() -> Result<TempDir, String> {
    tempfile::tempdir().map_err(|cause| cause.to_string())
}

/// A Vulkan command has other pictures in each submit, and only its latest files are kept. With the hash in
/// its name, an earlier submit's file is found to be gone, and a later one's cannot pass for it.
fn name_values_by_hash(state: &mut Value, folder: &Path) -> std::io::Result<()> {
    for part in ["framebuffer", "textures"] {
        let Some(pictures) = state[part].as_object_mut() else { continue };
        for picture in pictures.values_mut() {
            if let (Some(hash), Some(name)) = (picture["hash"].as_str(), picture["values_file"].as_str()) {
                let hashed = format!("{hash}-{name}");
                std::fs::hard_link(folder.join(name), folder.join(&hashed))?;
                picture["values_file"] = hashed.into();
            }
        }
    }
    Ok(())
}

impl Replays {
    pub fn new(replayer: Box<dyn Replayer>) -> Self {
        Self { replayer, folders: Mutex::new(LruCache::new(STATES_KEPT)) }
    }

    fn folders(&self) -> MutexGuard<'_, LruCache<CallId, TempDir>> {
        self.folders.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn state(&self, query: &StateQuery) -> Result<Value, String> {
        let folder = new_folder()?;
        let mut state = self.replayer.state(query, folder.path())?;
        name_values_by_hash(&mut state, folder.path()).map_err(|cause| cause.to_string())?;
        self.folders().put(query.call, folder);
        Ok(state)
    }

    /// A file that one of the latest states names, in base 64.
    pub fn file(&self, call: CallId, name: &str) -> Option<String> {
        let mut folders = self.folders();
        // The name is looked for among the folder's own, so that it cannot lead out of the folder.
        let mut entries = folders.get(&call)?.path().read_dir().ok()?.flatten();
        encoded(&entries.find(|entry| entry.file_name() == name)?.path())
    }

    /// Its thumbnails are in base 64.
    pub fn outline(&self, pid: u32, frame: FrameNumber) -> Result<Value, String> {
        let folder = new_folder()?;
        let mut outline = self.replayer.outline(pid, frame, folder.path())?;
        for step in outline["steps"].as_array_mut().into_iter().flatten() {
            step["thumbnail"] =
                step["thumbnail"].as_str().and_then(|name| encoded(&folder.path().join(name))).into();
        }
        Ok(outline)
    }

    /// Its picture is `png`, in base 64.
    pub fn preview(&self, preview: &Preview) -> Result<Value, String> {
        let folder = new_folder()?;
        let mut answer = self.replayer.preview(preview, folder.path())?;
        answer["png"] = screenshot(&folder, preview.frame).into();
        Ok(answer)
    }

    pub fn thumbnails(&self, pid: u32, first: FrameNumber, count: u64) -> Result<Thumbnails, String> {
        let numbers = first..=first.saturating_add(count.clamp(1, MOST_THUMBNAILS) - 1);
        let folder = new_folder()?;
        self.replayer.screenshots(pid, numbers.clone(), THUMBNAIL_PIXELS, folder.path())?;
        let mut frames = Vec::new();
        for frame in FrameNumber::each(first..numbers.end().saturating_add(1)) {
            if let Some(png) = screenshot(&folder, frame) {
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
