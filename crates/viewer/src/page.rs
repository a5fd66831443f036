//! Makes one HTML document of the page's files.
//!
//! The modules go into an import map as data URLs. So there is no bundler, the server has no file
//! to guard but this one, and the same modules make a report that stands alone.

use crate::overview::overview;
use base64::prelude::{BASE64_STANDARD, Engine};
use framelight_analysis::browse::{Outline, Window};
use framelight_analysis::explain::ExplainedFrame;
use framelight_analysis::scope::Scope;
use framelight_capture::{Capture, ThreadId};
use framelight_export::graph;
use serde_json::{Map, Value, json};
use std::path::Path;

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
fn embedded(value: &Value) -> String {
    value.to_string().replace('<', "\\u003c").replace('>', "\\u003e")
}

fn document(entry: &str, may_connect: &str, data: &Value) -> String {
    let module = |&(name, source): &(&str, &str)| {
        let source = format!("{}\n//# sourceURL={name}", source.replace("from \"./", "from \"web/"));
        (
            format!("web/{name}"),
            json!(format!("data:text/javascript;base64,{}", BASE64_STANDARD.encode(source))),
        )
    };
    let imports = embedded(&json!({ "imports": MODULES.iter().map(module).collect::<Map<_, _>>() }));
    let (nonce, data) = (random_hex(), embedded(data));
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
    document("app.js", "'self'", &Value::Null)
}

pub fn live_page() -> String {
    document("live.js", "'self'", &Value::Null)
}

/// The overview and the slow frames in detail, in a page that makes no request.
pub fn standalone_page(capture: &Capture, scope: &Scope, path: &Path) -> String {
    let outline = Outline::new(capture, scope);
    let (report, overview) =
        overview(capture, &outline.survey, &outline.tracks, path, MOST_FRAMES_STANDALONE);
    let detail = |frame: &ExplainedFrame| {
        let span_ns = frame.start_ns..frame.start_ns + frame.dur_ns.unwrap_or(0);
        let presenter = ThreadId { pid: frame.pid, tid: frame.tid };
        let mut detail = outline.detail(presenter, &Window { span_ns, pixels: STANDALONE_PIXELS });
        detail.functions.truncate(STANDALONE_FUNCTIONS);
        json!({ "frame": frame, "calls": detail.calls, "functions": detail.functions })
    };
    let details: Vec<_> = report.slow_frames.iter().chain(&report.startup_frames).map(detail).collect();
    document(
        "standalone.js",
        "'none'",
        &json!({ "overview": overview, "details": details, "svg": report.pipeline.as_ref().map(graph::svg) }),
    )
}
