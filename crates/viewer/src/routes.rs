//! The questions that the page can ask. `docs/viewer.md` lists them.

use crate::answers::{CallDetails, DrawnPipeline, Outcome, Recording, Steered, Thumbnails};
use crate::follower::Follower;
use crate::page;
use crate::peer;
use crate::replays::{MeshQuery, PixelQuery, Preview, StateQuery};
use crate::session::Session;
use axum::Router;
use axum::extract::{ConnectInfo, Query, State};
use axum::http::StatusCode;
use axum::response::{Html, IntoResponse, Json, Response};
use axum::routing::{MethodRouter, get, post};
use framelight_analysis::browse::{CallPage, CallQuery, RowItems, SliceDetails, TrackItems, Window};
use framelight_analysis::calls::functions::FunctionCost;
use framelight_analysis::explain::ExplainedFrame;
use framelight_analysis::threads::samples::Flame;
use framelight_capture::{CallId, FrameNumber};
use framelight_export::graph;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;

const MOST_PIXELS: u64 = 16_384;
const MOST_TRACKS: usize = 200;
const MOST_CALLS: usize = 1000;

/// What the server shows.
#[derive(Clone)]
pub enum Shown {
    Finished(Arc<Session>),
    /// With the server's own address.
    Followed(Arc<Follower>, SocketAddr),
}

impl Shown {
    fn session(&self, part: Option<usize>) -> Arc<Session> {
        match self {
            Self::Finished(session) => session.clone(),
            Self::Followed(follower, _) => follower.session(part),
        }
    }

    fn whole(&self) -> Arc<Session> {
        match self {
            Self::Finished(session) => session.clone(),
            Self::Followed(follower, _) => follower.whole(),
        }
    }

    fn recording(&self, at_ns: Option<u64>) -> Option<Recording> {
        let Self::Followed(follower, _) = self else { return None };
        Some(follower.recording(at_ns))
    }

    fn steer(&self, client: SocketAddr, action: &str) -> Result<Steered, String> {
        let Self::Followed(follower, server) = self else { return Err("this capture is finished".into()) };
        if !peer::is_own_user(client, *server) {
            return Err("only the user who started a recorder can steer it".into());
        }
        Ok(Steered { saved: follower.host.steer(action)? })
    }
}

pub fn router(shown: Shown) -> Router {
    let sql =
        |State(shown): State<Shown>, text: String| in_background(move || Json(shown.whole().sql(&text)));
    let recording = |State(shown): State<Shown>, Query(RecordingQuery { at })| {
        in_background(move || Json(shown.recording(at)))
    };
    let control = |State(shown): State<Shown>, ConnectInfo(client), Query(ControlQuery { action })| {
        in_background(move || Json(Outcome::from(shown.steer(client, &action))))
    };
    let preview = |State(shown): State<Shown>, Query(PartQuery { part }), Json(preview): Json<Preview>| {
        in_background(move || Json(Outcome::from(shown.session(part).replays.preview(&preview))))
    };
    Router::new()
        .route("/", get(async || Html(page::viewer_page())))
        .route("/api/overview", question(|session, Nothing {}| session.overview()))
        .route("/api/findings", question(|session, Nothing {}| session.findings().to_vec()))
        .route("/api/timeline", question(timeline))
        .route("/api/rows", question(rows))
        .route("/api/slice", question(slice))
        .route("/api/frame", question(frame))
        .route("/api/call", question(call))
        .route("/api/calls", question(calls))
        .route("/api/functions", question(functions))
        .route("/api/flames", question(flames))
        .route("/api/pipeline", question(pipeline))
        .route("/api/state", question(state))
        .route("/api/state/file", question(state_file))
        .route("/api/outline", question(outline))
        .route("/api/pixel", question(pixel))
        .route("/api/mesh", question(mesh))
        .route("/api/preview", post(preview))
        .route("/api/thumbnails", question(thumbnails))
        .route("/api/schema", question(|session, Nothing {}| session.schema()))
        .route("/api/sql", post(sql))
        .route("/api/recording", get(recording))
        .route("/api/control", post(control))
        .with_state(shown)
}

pub async fn in_background<T: IntoResponse>(work: impl FnOnce() -> T + Send + 'static) -> Response {
    let answer = tokio::task::spawn_blocking(|| work().into_response()).await;
    answer.unwrap_or_else(|error| (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response())
}

/// A route that answers its query string with JSON.
fn question<Q: DeserializeOwned + Send + 'static, T: Serialize + 'static>(
    answer: fn(&Session, Q) -> T,
) -> MethodRouter<Shown> {
    get(move |State(shown): State<Shown>, Query(PartQuery { part }), Query(query)| {
        in_background(move || Json(answer(&shown.session(part), query)))
    })
}

#[derive(Deserialize)]
struct Nothing {}

#[derive(Deserialize)]
struct PartQuery {
    part: Option<usize>,
}

#[derive(Deserialize)]
struct RecordingQuery {
    at: Option<u64>,
}

#[derive(Deserialize)]
struct ControlQuery {
    action: String,
}

fn span(from: Option<u64>, to: Option<u64>) -> RangeInclusive<u64> {
    from.unwrap_or(0)..=to.unwrap_or(u64::MAX)
}

fn window(from: u64, to: u64, width: u64) -> Window {
    Window { span_ns: from..to, pixels: width.min(MOST_PIXELS) }
}

#[derive(Deserialize)]
struct TimelineQuery {
    from: u64,
    to: u64,
    width: u64,
    #[serde(default)]
    first_track: usize,
    tracks: Option<usize>,
}

fn timeline(session: &Session, query: TimelineQuery) -> Vec<TrackItems> {
    let browser = session.browser();
    let tracks = browser.tracks.get(query.first_track..).unwrap_or_default();
    let count = query.tracks.unwrap_or(MOST_TRACKS).min(MOST_TRACKS).min(tracks.len());
    browser.timeline(&tracks[..count], &window(query.from, query.to, query.width))
}

#[derive(Deserialize)]
struct RowsQuery {
    from: u64,
    to: u64,
    width: u64,
    /// Their numbers, joined by commas.
    rows: String,
}

/// A row that does not exist is answered with null.
fn rows(session: &Session, query: RowsQuery) -> Vec<Option<RowItems>> {
    let window = window(query.from, query.to, query.width);
    let items_of = |number: &str| session.browser().row_items(number.parse().ok()?, &window);
    query.rows.split_terminator(',').take(MOST_TRACKS).map(items_of).collect()
}

#[derive(Deserialize)]
struct SliceQuery {
    row: usize,
    slice: usize,
}

fn slice(session: &Session, query: SliceQuery) -> Option<SliceDetails> {
    session.browser().slice_details(query.row, query.slice)
}

#[derive(Deserialize)]
struct FrameQuery {
    pid: u32,
    frame: FrameNumber,
}

fn frame(session: &Session, query: FrameQuery) -> Option<ExplainedFrame> {
    session.browser().frame(query.pid, query.frame)
}

#[derive(Deserialize)]
struct OneCallQuery {
    id: CallId,
}

fn call(session: &Session, query: OneCallQuery) -> Option<CallDetails> {
    let browser = session.browser();
    browser.with_call(query.id, |call| CallDetails::of(&call, &browser.survey.labels))
}

#[derive(Deserialize)]
struct CallsQuery {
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
    at: Option<CallId>,
    limit: Option<usize>,
}

fn calls(session: &Session, query: CallsQuery) -> CallPage {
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

#[derive(Deserialize)]
struct FunctionsQuery {
    from: Option<u64>,
    to: Option<u64>,
    pid: Option<u32>,
}

fn functions(session: &Session, query: FunctionsQuery) -> Vec<FunctionCost> {
    session.browser().functions(span(query.from, query.to), query.pid)
}

#[derive(Deserialize)]
struct SpanQuery {
    from: Option<u64>,
    to: Option<u64>,
}

fn flames(session: &Session, query: SpanQuery) -> Vec<Flame> {
    session.browser().flames(query.from.unwrap_or(0)..query.to.unwrap_or(u64::MAX))
}

fn pipeline(session: &Session, query: SpanQuery) -> Option<DrawnPipeline> {
    let start_ns = query.from.unwrap_or(0);
    let end_ns = query.to.unwrap_or(u64::MAX).max(start_ns);
    let pipeline = session.browser().pipeline(start_ns..end_ns)?;
    let limiter = pipeline.limiter().map(|(_, part)| part.element);
    Some(DrawnPipeline { svg: graph::svg(&pipeline), verdict: pipeline.verdict(), limiter, pipeline })
}

fn state(session: &Session, query: StateQuery) -> Outcome<Value> {
    session.replays.state(&query).into()
}

fn outline(session: &Session, query: FrameQuery) -> Outcome<Value> {
    session.replays.outline(query.pid, query.frame).into()
}

fn pixel(session: &Session, query: PixelQuery) -> Outcome<Value> {
    session.replays.replayer.pixel(&query).into()
}

fn mesh(session: &Session, query: MeshQuery) -> Outcome<Value> {
    session.replays.replayer.mesh(&query).into()
}

#[derive(Deserialize)]
struct StateFileQuery {
    call: CallId,
    name: String,
}

fn state_file(session: &Session, query: StateFileQuery) -> Option<String> {
    session.replays.file(query.call, &query.name)
}

#[derive(Deserialize)]
struct ThumbnailsQuery {
    pid: u32,
    first: FrameNumber,
    count: u64,
}

fn thumbnails(session: &Session, query: ThumbnailsQuery) -> Outcome<Thumbnails> {
    session.replays.thumbnails(query.pid, query.first, query.count).into()
}
