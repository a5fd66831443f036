//! Follows a capture that is still being recorded.
//!
//! A thread reads what is added to the file, and keeps a chart of the whole run. Every other question is about one
//! [part](parts) of the capture, which gets an ordinary [`Session`] of its own. A page that follows the recording
//! asks about a later part each time, and one that has stopped keeps to the same. So the server knows nothing of
//! its pages, and holds the indexes of only a few parts however long the run.

use crate::answers::{Recording, RecordingState};
use crate::replays::{Replayer, Replays};
use crate::session::Session;
use framelight_analysis::browse::{RunBar, RunChart, parts};
use framelight_capture::Capture;
use lru::LruCache;
use serde_json::Value;
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, RwLock, RwLockReadGuard};
use std::time::{Duration, Instant};

const PARTS_KEPT: NonZeroUsize = NonZeroUsize::new(3).unwrap();
const READING_INTERVAL: Duration = Duration::from_millis(100);

/// What following needs from the program round the viewer.
pub trait Host: Send + Sync {
    fn replayer(&self, capture: Arc<Capture>) -> Box<dyn Replayer>;
    /// Does the same as `framelight control`, and returns the path of any file that was saved. An error is a
    /// sentence for the user.
    fn steer(&self, action: &str) -> Result<Option<String>, String>;
}

/// What the page is shown of the chart, so that it need not wait while blocks are read.
#[derive(Clone, Default)]
struct Charted {
    bars: Vec<RunBar>,
    bar_ns: u64,
    slow_frames: u64,
}

pub struct Follower {
    path: PathBuf,
    pid: Option<u32>,
    pub host: Box<dyn Host>,
    capture: RwLock<Capture>,
    charted: Mutex<Charted>,
    /// By their ends.
    parts: Mutex<LruCache<usize, Arc<Session>>>,
    /// All of the capture, and how long the file was then.
    whole: Mutex<Option<(u64, Arc<Session>)>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Follower {
    pub fn start(path: &Path, capture: Capture, pid: Option<u32>, host: Box<dyn Host>) -> Arc<Self> {
        let follower = Arc::new(Self {
            path: path.into(),
            pid,
            host,
            capture: RwLock::new(capture),
            charted: Mutex::default(),
            parts: Mutex::new(LruCache::new(PARTS_KEPT)),
            whole: Mutex::default(),
        });
        let reader = follower.clone();
        std::thread::spawn(move || reader.read_to_the_end());
        follower
    }

    fn capture(&self) -> RwLockReadGuard<'_, Capture> {
        self.capture.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn refresh(&self) {
        self.capture.write().unwrap_or_else(PoisonError::into_inner).refresh();
    }

    fn read_to_the_end(&self) {
        let mut chart = RunChart::new(self.pid);
        loop {
            self.refresh();
            let is_growing = self.capture().is_growing();
            // A long past is caught up with in steps, so that the present is never left unread.
            let due = Instant::now() + READING_INTERVAL;
            let mut has_more = true;
            while has_more && Instant::now() < due {
                has_more = chart.advance(&self.capture());
            }
            let RunChart { bar_ns, slow_frames, .. } = chart;
            *lock(&self.charted) = Charted { bars: chart.bars(), bar_ns, slow_frames };
            if !has_more && !is_growing {
                return;
            }
            std::thread::sleep(due.saturating_duration_since(Instant::now()));
        }
    }

    /// Its `part` is the one round the time `at_ns`, or else the latest.
    pub fn recording(&self, at_ns: Option<u64>) -> Recording {
        let Charted { bars, bar_ns, slow_frames } = lock(&self.charted).clone();
        let capture = self.capture();
        let pauses: Vec<_> = capture.facts().pauses.values().copied().collect();
        let state = match pauses.last() {
            _ if !capture.is_growing() => RecordingState::Ended,
            Some(pause) if pause.till_ns.is_none() => RecordingState::Paused,
            _ => RecordingState::Recording,
        };
        let part = match at_ns {
            Some(at_ns) => parts::round(&capture, at_ns),
            None => parts::latest(&capture),
        };
        let pids = self.pid.map_or_else(|| capture.pids(), |pid| vec![pid]);
        let frames = pids.into_iter().map(|pid| capture.frames(pid)).sum();
        Recording { state, end_ns: capture.duration_ns(), part, pauses, bars, bar_ns, frames, slow_frames }
    }

    fn session_of(&self, capture: Capture) -> Session {
        let capture = Arc::new(capture);
        let replays = Replays::new(self.host.replayer(capture.clone()));
        Session::new(&self.path, capture, self.pid, Value::Null, replays)
    }

    /// With no `part`, it is the latest one or, once the recording has ended, all of the capture.
    pub fn session(&self, part: Option<usize>) -> Arc<Session> {
        if part.is_none() && !self.capture().is_growing() {
            return self.whole();
        }
        let capture = self.capture();
        let blocks = parts::blocks(&capture, part.unwrap_or_else(|| parts::latest(&capture)));
        let make = || Arc::new(self.session_of(capture.part(blocks.clone())).into_part());
        lock(&self.parts).get_or_insert(blocks.end, make).clone()
    }

    /// All of the capture so far. It is indexed only if a question needs that, as SQL does not.
    pub fn whole(&self) -> Arc<Session> {
        let capture = self.capture();
        let mut whole = lock(&self.whole);
        whole.take_if(|(bytes, session)| {
            *bytes != capture.file_bytes() || session.is_growing() != capture.is_growing()
        });
        let make = || (capture.file_bytes(), Arc::new(self.session_of(capture.snapshot())));
        whole.get_or_insert_with(make).1.clone()
    }

    pub fn remove_files(&self) {
        if let Some((_, session)) = &*lock(&self.whole) {
            session.replays.remove_files();
        }
    }
}
