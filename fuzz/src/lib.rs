//! What the fuzz targets share: opening bytes as a file, and then reading it as the commands do.

use framelight_analysis::browse::{Browser, Window};
use framelight_analysis::calls::Selection;
use framelight_analysis::describe;
use framelight_analysis::diff::Run;
use framelight_analysis::report::Report;
use framelight_analysis::survey::{Scope, Survey};
use std::io::Write;
use std::sync::Arc;

pub fn open_and_read(bytes: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().expect("TMPDIR has room");
    file.write_all(bytes).expect("TMPDIR has room");
    let Ok(capture) = framelight_formats::open(file.path(), true).map(Arc::new) else { return };
    Report::new(&capture, &Survey::run(&capture, &Scope { with_checks: true, ..Scope::of(None) }), 3);
    Selection::default()
        .for_each(&capture, |call| _ = (describe::call_text(&call, 100), describe::arguments_json(&call)));
    // These take most of the time, and see what the report saw.
    if bytes.len().is_multiple_of(4) {
        let browser = Browser::new(capture.clone(), None);
        browser.timeline(
            &browser.tracks[..browser.tracks.len().min(20)],
            &Window { span_ns: 0..capture.duration_ns(), pixels: 100 },
        );
        Run::of(&capture, None);
    }
}
