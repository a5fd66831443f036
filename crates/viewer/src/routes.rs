//! The questions that the page can ask. `docs/viewer.md` lists them.

use crate::replays::Replays;
use crate::{overview, page};
use axum::Router;
use axum::extract::{Query, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Json, Response};
use axum::routing::{MethodRouter, get, post};
use framelight_analysis::browse::{Browser, CallQuery, Window};
use framelight_analysis::calls::describe;
use framelight_analysis::scope::Scope;
use framelight_analysis::sql::{Cell, Database, RowSink, SqlError, cell_json};
use framelight_analysis::survey::Survey;
use framelight_capture::Capture;
use framelight_export::graph;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

/// With more, the first picture does not wait for the findings of waste.
const MANY_CALLS: u64 = 2_000_000;
const MOST_SLOW_FRAMES: usize = 100;
const MOST_PIXELS: u64 = 16_384;
const MOST_TRACKS: usize = 200;
const MOST_CALLS: usize = 1000;
const TOOLTIP_CHARACTERS: usize = 300;
const SQL_TIME: Duration = Duration::from_secs(10);
const SQL_ROWS: usize = 1000;
const SQL_BYTES: usize = 8 << 20;

pub struct Session {
    path: PathBuf,
    capture: Arc<Capture>,
    pid: Option<u32>,
    diff: Value,
    browser: OnceLock<Browser>,
    overview: OnceLock<Value>,
    findings: OnceLock<Value>,
    database: Mutex<Option<Database>>,
    pub replays: Replays,
}

impl Session {
    pub fn start(
        path: &Path,
        capture: Arc<Capture>,
        pid: Option<u32>,
        diff: Value,
        replays: Replays,
    ) -> Arc<Self> {
        let (browser, overview, findings, database) = Default::default();
        let session = Arc::new(Self {
            path: path.into(),
            capture,
            pid,
            diff,
            browser,
            overview,
            findings,
            database,
            replays,
        });
        let early = session.clone();
        std::thread::spawn(move || _ = early.overview());
        session
    }

    fn browser(&self) -> &Browser {
        let calls = self.capture.summaries().map(|summary| summary.calls.end - summary.calls.start);
        let scope = || Scope {
            skips_gl_checks: !self.capture.facts().recording.checked && calls.sum::<u64>() > MANY_CALLS,
            ..Scope::of(self.pid)
        };
        self.browser.get_or_init(|| Browser::new(self.capture.clone(), &scope()))
    }

    /// All of them, even if the first look was hasty. The page's other questions come first.
    fn findings(&self) -> &Value {
        let find = || {
            let _ = rustix::process::nice(19);
            json!(Survey::run(&self.capture, &Scope::of(self.pid)).findings)
        };
        self.findings.get_or_init(|| std::thread::scope(|scope| scope.spawn(find).join().unwrap_or_default()))
    }

    fn overview(&self) -> &Value {
        self.overview.get_or_init(|| {
            let Browser { capture, survey, tracks, .. } = self.browser();
            let (_, mut overview) = overview::overview(capture, survey, tracks, &self.path, MOST_SLOW_FRAMES);
            overview["has_more_findings"] = self.browser().survey.scope.skips_gl_checks.into();
            overview["rows"] = json!(self.browser().row_headings());
            overview["diff"] = self.diff.clone();
            overview
        })
    }

    fn with_database(&self, action: impl FnOnce(&mut Database) -> Result<Value, SqlError>) -> Value {
        let mut held = self.database.lock().unwrap_or_else(PoisonError::into_inner);
        let database = held.take().map_or_else(|| Database::new(self.capture.clone(), self.pid), Ok);
        // A mistake in a query is an answer like any other, not a failure of the request.
        database
            .and_then(|database| action(held.insert(database)))
            .unwrap_or_else(|error| json!({ "error": error.to_string() }))
    }
}

pub async fn in_background<T: IntoResponse>(work: impl FnOnce() -> T + Send + 'static) -> Response {
    let answer = tokio::task::spawn_blocking(|| work().into_response()).await;
    answer.unwrap_or_else(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response())
}

/// A route that answers its query string with JSON.
fn question<Q: DeserializeOwned + Send + 'static, T: Serialize + 'static>(
    answer: fn(&Session, Q) -> T,
) -> MethodRouter<Arc<Session>> {
    get(move |State(session): State<Arc<Session>>, Query(query)| {
        in_background(move || Json(answer(&session, query)))
    })
}

pub fn router(session: Arc<Session>) -> Router {
    Router::new()
        .route("/", get(async || Html(page::viewer_page())))
        .route("/api/overview", question(|session, Nothing {}| session.overview().clone()))
        .route("/api/findings", question(|session, Nothing {}| session.findings().clone()))
        .route("/api/timeline", question(timeline))
        .route("/api/rows", question(rows))
        .route(
            "/api/slice",
            question(|session, SliceAt { row, slice }| json!(session.browser().slice_details(row, slice))),
        )
        .route("/api/frame", question(|session, Frame { pid, frame }| session.browser().frame(pid, frame)))
        .route("/api/call", question(call))
        .route("/api/calls", question(calls))
        .route(
            "/api/functions",
            question(|session, Functions { from, to, pid }| session.browser().functions(span(from, to), pid)),
        )
        .route(
            "/api/flames",
            question(|session, Span { from, to }| {
                session.browser().flames(from.unwrap_or(0)..to.unwrap_or(u64::MAX))
            }),
        )
        .route("/api/pipeline", question(pipeline))
        .route("/api/state", question(|session, StateAt { call, since }| session.replays.state(call, since)))
        .route(
            "/api/state/file",
            question(|session, StateFile { call, name }| session.replays.file(call, &name)),
        )
        .route(
            "/api/thumbnails",
            question(|session, Thumbnails { pid, first, count }| {
                session.replays.thumbnails(pid, first, count)
            }),
        )
        .route(
            "/api/schema",
            question(|session, Nothing {}| session.with_database(|database| Ok(json!(database.schema()?)))),
        )
        .route(
            "/api/sql",
            post(|State(session): State<Arc<Session>>, text: String| {
                in_background(move || Json(sql(&session, &text)))
            }),
        )
        .with_state(session)
}

#[derive(Deserialize)]
struct Nothing {}

#[derive(Deserialize)]
struct Frame {
    pid: u32,
    frame: u64,
}

#[derive(Deserialize)]
struct Call {
    id: u64,
}

#[derive(Deserialize)]
struct StateAt {
    call: u64,
    since: Option<u64>,
}

#[derive(Deserialize)]
struct StateFile {
    call: u64,
    name: String,
}

#[derive(Deserialize)]
struct Thumbnails {
    pid: u32,
    first: u64,
    count: u64,
}

fn call(session: &Session, Call { id }: Call) -> Option<Value> {
    session.browser().with_call(id, |call| {
        let mut row = describe::call_json(&call);
        // Its place on the timeline, which in a file with no times only puts it in order.
        (row["start_ns"], row["dur_ns"]) = (call.start_ns.into(), call.duration_ns.into());
        row["text"] = describe::call_text(&call, TOOLTIP_CHARACTERS).into();
        row
    })
}

#[derive(Deserialize)]
struct Span {
    from: Option<u64>,
    to: Option<u64>,
}

fn span(from: Option<u64>, to: Option<u64>) -> RangeInclusive<u64> {
    from.unwrap_or(0)..=to.unwrap_or(u64::MAX)
}

fn pipeline(session: &Session, Span { from, to }: Span) -> Option<Value> {
    let start = from.unwrap_or(0);
    let pipeline = session.browser().pipeline(start..to.unwrap_or(u64::MAX).max(start))?;
    Some(json!({ "svg": graph::svg(&pipeline), "pipeline": pipeline }))
}

#[derive(Deserialize)]
struct Timeline {
    from: u64,
    to: u64,
    width: u64,
    #[serde(default)]
    first_track: usize,
    tracks: Option<usize>,
}

fn timeline(session: &Session, query: Timeline) -> impl Serialize + use<> {
    let browser = session.browser();
    let tracks = browser.tracks.get(query.first_track..).unwrap_or_default();
    let count = query.tracks.unwrap_or(MOST_TRACKS).min(MOST_TRACKS).min(tracks.len());
    browser.timeline(
        &tracks[..count],
        &Window { span_ns: query.from..query.to, pixels: query.width.min(MOST_PIXELS) },
    )
}

#[derive(Deserialize)]
struct TrackRows {
    from: u64,
    to: u64,
    width: u64,
    /// Their numbers, joined by commas.
    rows: String,
}

/// A row that does not exist is answered with null.
fn rows(session: &Session, query: TrackRows) -> Value {
    let window = Window { span_ns: query.from..query.to, pixels: query.width.min(MOST_PIXELS) };
    let items_of = |number: &str| session.browser().row_items(number.parse().ok()?, &window);
    let items: Vec<_> = query.rows.split_terminator(',').take(MOST_TRACKS).map(items_of).collect();
    json!(items)
}

#[derive(Deserialize)]
struct SliceAt {
    row: usize,
    slice: usize,
}

#[derive(Deserialize)]
struct Functions {
    from: Option<u64>,
    to: Option<u64>,
    pid: Option<u32>,
}

#[derive(Deserialize)]
struct Calls {
    from: Option<u64>,
    to: Option<u64>,
    pid: Option<u32>,
    #[serde(default)]
    search: String,
    #[serde(default)]
    longest: bool,
    #[serde(default)]
    offset: u64,
    /// Start at this call instead.
    at: Option<u64>,
    limit: Option<usize>,
}

fn calls(session: &Session, query: Calls) -> impl Serialize + use<> {
    let browser = session.browser();
    let list = CallQuery {
        starts_ns: span(query.from, query.to),
        pid: query.pid,
        search: query.search,
        longest_first: query.longest,
    };
    let offset = query.at.and_then(|id| browser.place_of(&list, id)).unwrap_or(query.offset);
    browser.calls(&list, offset, query.limit.unwrap_or(100).min(MOST_CALLS))
}

#[derive(Default, Serialize)]
struct Rows {
    columns: Vec<String>,
    rows: Vec<Vec<Value>>,
    /// There were more than a page can show.
    truncated: bool,
    #[serde(skip)]
    bytes: usize,
}

impl RowSink for Rows {
    fn columns(&mut self, names: &[&str]) -> std::io::Result<()> {
        self.columns = names.iter().map(|&name| name.into()).collect();
        Ok(())
    }

    fn row(&mut self, cells: &[Cell]) -> std::io::Result<bool> {
        self.bytes += cells
            .iter()
            .map(|cell| size_of::<Value>() + cell.as_bytes().map_or(0, <[u8]>::len))
            .sum::<usize>();
        self.truncated = self.rows.len() == SQL_ROWS || self.bytes > SQL_BYTES;
        if !self.truncated {
            self.rows.push(cells.iter().map(cell_json).collect());
        }
        Ok(!self.truncated)
    }
}

fn sql(session: &Session, text: &str) -> Value {
    session.with_database(|database| {
        let mut rows = Rows::default();
        database.query(text, Some(SQL_TIME), &mut rows)?;
        Ok(json!(rows))
    })
}
