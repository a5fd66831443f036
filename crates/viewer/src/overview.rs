//! What the page needs before it can draw anything.

use framelight_analysis::browse::Track;
use framelight_analysis::cause::Cause;
use framelight_analysis::report::Report;
use framelight_analysis::survey::Survey;
use framelight_capture::Capture;
use serde_json::{Map, Value, json};
use std::path::Path;

const HISTOGRAM_BINS: usize = 40;

/// Explains at most `most_frames` slow frames. The file's folder is left out, since the page may be shared.
pub fn overview(
    capture: &Capture,
    survey: &Survey,
    tracks: &[Track],
    path: &Path,
    most_frames: usize,
) -> (Report, Value) {
    let (names, frames) = (capture.names(), &survey.frames);
    let mut functions = vec![Value::Null; names.function_limit()];
    for (id, function) in names.functions() {
        functions[usize::from(id)] =
            json!({ "name": function.name, "cause": Cause::usual_for(&function.name) });
    }
    let report = Report::new(capture, survey, most_frames);
    let elements = capture.facts().elements.values();
    let elements: Map<_, _> =
        elements.map(|element| (element.id.0.to_string(), json!(element.name))).collect();
    let overview = json!({
        "file": path.file_name().unwrap_or_default().to_string_lossy(),
        "report": report,
        "start_ns": capture.start_ns(),
        "end_ns": capture.duration_ns(),
        "bars": frames.bars,
        "histogram": frames.distribution.histogram(HISTOGRAM_BINS),
        "tracks": tracks,
        "functions": functions,
        "elements": elements,
    });
    (report, overview)
}
