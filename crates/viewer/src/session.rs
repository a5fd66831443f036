//! What the server keeps of the capture that it shows. Each part is made when it is first needed.

use crate::answers::{Outcome, Overview, SqlRows};
use crate::replays::Replays;
use framelight_analysis::browse::Browser;
use framelight_analysis::findings::Finding;
use framelight_analysis::scope::Scope;
use framelight_analysis::sql::{Cell, Database, RowSink, SqlError, cell_json};
use framelight_analysis::survey::Survey;
use framelight_capture::Capture;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

/// With more, the first picture does not wait for the findings of waste.
const MANY_CALLS: u64 = 2_000_000;
const MOST_SLOW_FRAMES: usize = 100;
const MOST_SLOW_FRAMES_OF_PART: usize = 20;
const SQL_TIME: Duration = Duration::from_secs(10);
const SQL_ROWS: usize = 1000;
const SQL_BYTES: usize = 8 << 20;

pub struct Session {
    is_part: bool,
    path: PathBuf,
    capture: Arc<Capture>,
    pid: Option<u32>,
    diff: Value,
    browser: OnceLock<Browser>,
    overview: OnceLock<Arc<Overview>>,
    findings: OnceLock<Vec<Finding>>,
    database: Mutex<Option<Database>>,
    pub replays: Replays,
}

impl Session {
    pub fn new(path: &Path, capture: Arc<Capture>, pid: Option<u32>, diff: Value, replays: Replays) -> Self {
        Self {
            is_part: false,
            path: path.into(),
            capture,
            pid,
            diff,
            browser: OnceLock::new(),
            overview: OnceLock::new(),
            findings: OnceLock::new(),
            database: Mutex::new(None),
            replays,
        }
    }

    /// A part of a growing capture is soon replaced by the next, so less work goes into its overview.
    pub fn into_part(self) -> Self {
        Self { is_part: true, ..self }
    }

    pub fn is_growing(&self) -> bool {
        self.capture.is_growing()
    }

    /// Begins to index the capture at once, without waiting for the first question.
    pub fn start(self) -> Arc<Self> {
        let session = Arc::new(self);
        let early = session.clone();
        std::thread::spawn(move || early.overview());
        session
    }

    pub fn browser(&self) -> &Browser {
        self.browser.get_or_init(|| {
            let calls: u64 =
                self.capture.summaries().map(|summary| summary.calls.end - summary.calls.start).sum();
            let skips_gl_checks =
                !self.capture.facts().recording.checked && (calls > MANY_CALLS || self.is_part);
            Browser::new(self.capture.clone(), &Scope { skips_gl_checks, ..Scope::of(self.pid) })
        })
    }

    pub fn overview(&self) -> Arc<Overview> {
        let make = || {
            let browser = self.browser();
            let most_frames = if self.is_part { MOST_SLOW_FRAMES_OF_PART } else { MOST_SLOW_FRAMES };
            let mut overview =
                Overview::new(&self.capture, &browser.survey, &browser.tracks, &self.path, most_frames);
            // Replay needs every call since the program started.
            overview.has_state &= !self.is_part;
            Arc::new(Overview { rows: browser.row_headings(), diff: self.diff.clone(), ..overview })
        };
        self.overview.get_or_init(make).clone()
    }

    /// All of them, even those that the overview did without.
    pub fn findings(&self) -> &[Finding] {
        // A thread of its own takes the lowest priority, so that the page's other questions come first.
        let find = || {
            let _ = rustix::process::nice(19);
            Survey::run(&self.capture, &Scope::of(self.pid)).findings
        };
        self.findings.get_or_init(|| std::thread::scope(|scope| scope.spawn(find).join().unwrap_or_default()))
    }

    fn with_database<T>(
        &self,
        action: impl FnOnce(&mut Database) -> Result<T, SqlError>,
    ) -> Result<T, SqlError> {
        let mut held = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        let database = match held.take() {
            Some(database) => database,
            None => Database::new(self.capture.clone(), Scope::of(self.pid))?,
        };
        action(held.insert(database))
    }

    /// Each table with its columns.
    pub fn schema(&self) -> Outcome<Vec<(String, Vec<String>)>> {
        self.with_database(|database| database.schema()).into()
    }

    pub fn sql(&self, text: &str) -> Outcome<SqlRows> {
        let mut page = PageOfRows::default();
        let outcome = self.with_database(|database| database.query(text, Some(SQL_TIME), &mut page));
        outcome.map(|()| page.answer).into()
    }
}

/// Takes as many rows as a page can show.
#[derive(Default)]
struct PageOfRows {
    answer: SqlRows,
    bytes: usize,
}

impl RowSink for PageOfRows {
    fn columns(&mut self, names: &[&str]) -> std::io::Result<()> {
        self.answer.columns = names.iter().map(|&name| name.into()).collect();
        Ok(())
    }

    fn row(&mut self, cells: &[Cell]) -> std::io::Result<bool> {
        for cell in cells {
            self.bytes += size_of::<Value>() + cell.as_bytes().map_or(0, <[u8]>::len);
        }
        if self.answer.rows.len() == SQL_ROWS || self.bytes > SQL_BYTES {
            self.answer.truncated = true;
            return Ok(false);
        }
        self.answer.rows.push(cells.iter().map(cell_json).collect());
        Ok(true)
    }
}
