//! Makes one HTML document of the page's files.
//!
//! The modules go into an import map as data URLs. So there is no bundler, the server has no file
//! to guard but this one, and the same modules make a report that stands alone.

use crate::answers::{FrameInDetail, Overview, Standalone};
use base64::prelude::{BASE64_STANDARD, Engine};
use framelight_analysis::browse::{Outline, Window};
use framelight_analysis::scope::Scope;
use framelight_capture::{Capture, ThreadId};
use framelight_export::graph;
use serde::Serialize;
use std::collections::BTreeMap;
use std::path::Path;

/// The source of each, by its path under `web/`.
const MODULES: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/modules.rs"));
const STYLE: &str = include_str!("../web/style.css");

/// Keeps a report small enough to attach to a bug.
const MOST_FRAMES_STANDALONE: usize = 40;
const STANDALONE_PIXELS: u64 = 800;
const STANDALONE_FUNCTIONS: usize = 5;

pub fn random_hex() -> String {
    let mut bytes = [0u8; 16];
    rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty()).expect("Linux has getrandom");
    format!("{:032x}", u128::from_le_bytes(bytes))
}

/// JSON that cannot end the `<script>` that it stands in.
fn embedded(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("an answer's keys are texts or numbers");
    json.replace('<', "\\u003c").replace('>', "\\u003e")
}

#[derive(Serialize)]
struct ImportMap {
    imports: BTreeMap<String, String>,
}

/// A data URL has no folder, so each relative import is rewritten as a name in the map. The folders under
/// `web/` are one level deep.
fn import_map() -> ImportMap {
    let mut imports = BTreeMap::new();
    for (path, source) in MODULES {
        let folder = path.trim_end_matches(|letter| letter != '/');
        let source =
            source.replace("from \"../", "from \"web/").replace("from \"./", &format!("from \"web/{folder}"));
        let encoded = BASE64_STANDARD.encode(format!("{source}\n//# sourceURL={path}"));
        imports.insert(format!("web/{path}"), format!("data:text/javascript;base64,{encoded}"));
    }
    ImportMap { imports }
}

fn document(entry: &str, may_connect: &str, data: &impl Serialize) -> String {
    let nonce = random_hex();
    let imports = embedded(&import_map());
    let data = embedded(data);
    format!(
        r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'nonce-{nonce}'; style-src 'nonce-{nonce}'; img-src data:; connect-src {may_connect}; base-uri 'none'; form-action 'none'">
<meta name="referrer" content="no-referrer">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>framelight</title>
<link rel="icon" href="data:,">
<style nonce="{nonce}">{STYLE}</style>
<script type="application/json" id="data">{data}</script>
<script type="importmap" nonce="{nonce}">{imports}</script>
<script type="module" nonce="{nonce}">import "web/{entry}";</script>
<body><noscript>This page needs JavaScript. <code>framelight report</code> prints the same as text.</noscript></body>
</html>
"#
    )
}

pub fn viewer_page() -> String {
    document("app.js", "'self'", &())
}

pub fn live_page() -> String {
    document("live.js", "'self'", &())
}

/// The overview and the slow frames in detail, in a page that makes no request.
pub fn standalone_page(capture: &Capture, scope: &Scope, path: &Path) -> String {
    let outline = Outline::new(capture, scope);
    let overview = Overview::new(capture, &outline.survey, &outline.tracks, path, MOST_FRAMES_STANDALONE);
    let report = &overview.report;
    let mut details = Vec::new();
    for frame in report.slow_frames.iter().chain(&report.startup_frames) {
        let span_ns = frame.start_ns..frame.start_ns + frame.dur_ns.unwrap_or(0);
        let presenter = ThreadId { pid: frame.pid, tid: frame.tid };
        let mut detail = outline.detail(presenter, &Window { span_ns, pixels: STANDALONE_PIXELS });
        let functions_ns =
            detail.functions.iter().filter_map(|cost| cost.total_ns).fold(0, u64::saturating_add);
        detail.functions.truncate(STANDALONE_FUNCTIONS);
        details.push(FrameInDetail { frame, calls: detail.calls, functions: detail.functions, functions_ns });
    }
    let svg = report.pipeline.as_ref().map(graph::svg);
    document("standalone.js", "'none'", &Standalone { overview: &overview, details, svg })
}
