//! What the page is sent, where that is not simply a type of the analysis.
//!
//! The page's `core/types.d.ts` is generated from these and from all that they contain, by `tests/types.rs`.

use framelight_analysis::browse::{self, CallRun, RowHeading, RunBar, TrackHeading};
use framelight_analysis::calls::describe;
use framelight_analysis::calls::functions::FunctionCost;
use framelight_analysis::cause::Cause;
use framelight_analysis::diff::Comparison;
use framelight_analysis::explain::ExplainedFrame;
use framelight_analysis::frames::{Bar, Bin, Limiter};
use framelight_analysis::gstreamer::Pipeline;
use framelight_analysis::handles::Labels;
use framelight_analysis::report::Report;
use framelight_analysis::survey::Survey;
use framelight_capture::{Call, CallId, Capture, FrameNumber, Pause};
use serde::Serialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::path::Path;
use ts_rs::TS;

const HISTOGRAM_BINS: usize = 40;
const TOOLTIP_CHARACTERS: usize = 300;

/// What the page needs before it can draw anything.
#[derive(Serialize, TS)]
pub struct Overview {
    /// The file's folder is left out, since the page may be shared.
    pub file: String,
    pub report: Report,
    pub start_ns: u64,
    pub end_ns: u64,
    pub bars: Vec<Bar>,
    /// The frame time that those bars are held to, if there is one.
    pub pace_ns: Option<u64>,
    /// A chart for each window, if there are several. The one with most frames is first.
    pub windows: Vec<WindowChart>,
    pub histogram: Vec<Bin>,
    pub tracks: Vec<TrackHeading>,
    /// By the function's number, of which some are unused.
    pub functions: Vec<Option<FunctionName>>,
    /// The names of a pipeline's elements, by their ids.
    pub elements: BTreeMap<u32, String>,
    /// Whether the findings of waste were left for `/api/findings`.
    pub has_more_findings: bool,
    /// Whether a replay can show the state at a call.
    pub has_state: bool,
    pub rows: Vec<RowHeading>,
    /// The comparison that the capture was part of.
    #[ts(as = "Option<Comparison>")]
    pub diff: Value,
}

#[derive(Serialize, TS)]
pub struct WindowChart {
    title: String,
    bars: Vec<Bar>,
    pace_ns: Option<u64>,
    limiter: Limiter,
}

fn window_charts(capture: &Capture, survey: &Survey) -> Vec<WindowChart> {
    let facts = capture.facts();
    let mut charts = Vec::from_iter(&survey.frames.window_charts);
    if charts.len() < 2 {
        return Vec::new();
    }
    charts.sort_by_key(|(_, chart)| std::cmp::Reverse(chart.frames));
    let mut windows = Vec::new();
    for (&(pid, window), chart) in charts {
        let pace = chart.pace();
        windows.push(WindowChart {
            title: format!("{} {pid}, window {window:#x}", facts.process_name(pid).unwrap_or("process")),
            bars: chart.bars.clone(),
            pace_ns: facts.recording.target_frame_ns.or(pace.beat_ns),
            limiter: pace.limiter,
        });
    }
    windows
}

#[derive(Clone, Serialize, TS)]
pub struct FunctionName {
    name: String,
    /// The cause that its time usually has.
    cause: Option<Cause>,
    /// Whether "Next draw" stops at it.
    is_draw: bool,
}

impl Overview {
    /// Explains at most `most_frames` slow frames. It has no rows and no comparison yet.
    pub(crate) fn new(
        capture: &Capture,
        survey: &Survey,
        tracks: &[TrackHeading],
        path: &Path,
        most_frames: usize,
    ) -> Self {
        let mut functions = vec![None; capture.names().function_limit()];
        for (id, function) in capture.names().functions() {
            let name = &function.name;
            let named = FunctionName {
                name: name.clone(),
                cause: Cause::usual_for(name),
                is_draw: browse::is_draw(name),
            };
            functions[usize::from(id)] = Some(named);
        }
        let elements = capture.facts().elements.values();
        let report = Report::new(capture, survey, most_frames);
        Self {
            file: path.file_name().unwrap_or_default().to_string_lossy().into(),
            start_ns: capture.start_ns(),
            end_ns: capture.duration_ns(),
            bars: survey.frames.chart.bars.clone(),
            pace_ns: report.pace.target_ns.or(report.pace.period_ns),
            windows: window_charts(capture, survey),
            histogram: survey.frames.distribution.histogram(HISTOGRAM_BINS),
            tracks: tracks.to_vec(),
            functions,
            elements: elements.map(|element| (element.id.0, element.name.clone())).collect(),
            has_more_findings: survey.scope.skips_gl_checks,
            has_state: report.capture.has_gl_state(),
            rows: Vec::new(),
            diff: Value::Null,
            report,
        }
    }
}

/// A recording that the server follows.
#[derive(Serialize, TS)]
pub struct Recording {
    pub state: RecordingState,
    pub end_ns: u64,
    /// What to give any other route as `part`.
    pub part: usize,
    pub pauses: Vec<Pause>,
    /// The rest is of the whole run so far. Each bar stands for `bar_ns` of it.
    pub bars: Vec<RunBar>,
    pub bar_ns: u64,
    pub frames: u64,
    pub slow_frames: u64,
}

#[derive(Serialize, TS)]
#[serde(rename_all = "lowercase")]
pub enum RecordingState {
    Recording,
    Paused,
    Ended,
}

/// What came of steering the recorder.
#[derive(Serialize, TS)]
pub struct Steered {
    /// The file that `save` wrote.
    pub saved: Option<String>,
}

/// A row of the `calls` table, and the call as text.
#[derive(Serialize, TS)]
#[ts(rename = "Call")]
pub struct CallDetails {
    id: CallId,
    pid: u32,
    tid: u32,
    api: String,
    name: String,
    frame: Option<FrameNumber>,
    /// Its place on the timeline, which in a file with no times only puts it in order.
    start_ns: u64,
    dur_ns: Option<u64>,
    #[ts(type = "Record<string, unknown>")]
    args: Value,
    #[ts(type = "unknown")]
    result: Value,
    payload_bytes: Option<u64>,
    #[ts(type = "Record<string, unknown> | null")]
    structs: Option<serde_json::Value>,
    text: String,
    /// Debug names, by parameter and handle.
    #[ts(type = "Record<string, Record<string, string>> | null")]
    labels: Option<Value>,
}

impl CallDetails {
    pub(crate) fn of(call: &Call, labels: &Labels) -> Self {
        Self {
            id: call.id,
            pid: call.thread.pid,
            tid: call.thread.tid,
            api: call.signature.api.to_string(),
            name: call.signature.name.clone(),
            frame: call.frame(),
            start_ns: call.start_ns,
            dur_ns: call.duration_ns,
            args: describe::arguments_json(call),
            result: describe::result_json(call),
            payload_bytes: describe::payload_bytes(call),
            structs: framelight_analysis::calls::structures::structures_json(call),
            text: describe::call_text(call, labels, TOOLTIP_CHARACTERS),
            labels: describe::labels_json(call, labels),
        }
    }
}

#[derive(Serialize, TS)]
pub struct DrawnPipeline {
    pub svg: String,
    pub pipeline: Pipeline,
    /// The sentences that a report of the same span would have about it.
    pub verdict: String,
    /// The index of the element that limits throughput.
    pub limiter: Option<usize>,
}

/// A mistake in a query, or a replay that fails, is an answer like any other and not a failure of the request.
#[derive(Serialize, TS)]
#[serde(untagged)]
pub enum Outcome<T> {
    Done(T),
    Failed { error: String },
}

impl<T, E: ToString> From<Result<T, E>> for Outcome<T> {
    fn from(result: Result<T, E>) -> Self {
        match result {
            Ok(answer) => Self::Done(answer),
            Err(error) => Self::Failed { error: error.to_string() },
        }
    }
}

#[derive(Default, Serialize, TS)]
pub struct SqlRows {
    pub columns: Vec<String>,
    #[ts(type = "Array<Array<string | number | null>>")]
    pub rows: Vec<Vec<Value>>,
    /// There were more than a page can show.
    pub truncated: bool,
}

#[derive(Serialize, TS)]
pub struct Thumbnails {
    pub frames: Vec<Thumbnail>,
}

#[derive(Serialize, TS)]
pub struct Thumbnail {
    pub frame: FrameNumber,
    /// In base 64.
    pub png: String,
}

/// What is embedded in the HTML report.
#[derive(Serialize, TS)]
pub struct Standalone<'a> {
    pub overview: &'a Overview,
    pub details: Vec<FrameInDetail<'a>>,
    /// The pipeline, if there is one.
    pub svg: Option<String>,
}

#[derive(Serialize, TS)]
pub struct FrameInDetail<'a> {
    pub frame: &'a ExplainedFrame,
    /// Those of the thread that presented it.
    pub calls: Vec<CallRun>,
    /// Only the costliest.
    pub functions: Vec<FunctionCost>,
    /// The time of all its functions.
    pub functions_ns: u64,
}
