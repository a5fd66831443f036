//! The fuzz targets: each public function is one. `cargo xtask fuzz` wraps them for `cargo fuzz`, since with
//! binaries of their own here `cargo install --git` would not know which to install.

use framelight_analysis::browse::{Browser, Window};
use framelight_analysis::calls::{Selection, describe};
use framelight_analysis::diff::Run;
use framelight_analysis::report::Report;
use framelight_analysis::scope::Scope;
use framelight_analysis::survey::Survey;
use framelight_api::Api;
use framelight_capture::{Capture, Row};
use framelight_formulas::{Statistics, Text};
use framelight_gpu_monitor::oa::{Device, Set};
use framelight_history::{Call, History};
use framelight_import::bugle::Chain;
use framelight_structures::decoder::{AsRecorded, Decoder};
use framelight_vocabulary::ApiVocabulary;
use std::hint::black_box;
use std::io::Write;
use std::sync::Arc;
use xxhash_rust::xxh3::xxh3_64;

/// Opens the bytes as a file, and reads it as the commands do. Files are told apart by content, so it is a
/// target's seeds that choose its parser.
fn open_and_read(bytes: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().expect("TMPDIR has room");
    file.write_all(bytes).expect("TMPDIR has room");
    let Ok(capture) = framelight_import::open(file.path(), true).map(Arc::new) else { return };
    let survey = Survey::run(&capture, &Scope { with_checks: true, ..Scope::of(None) });
    Report::new(&capture, &survey, 3);
    Selection::default().for_each(&capture, |call| {
        describe::call_text(&call, &survey.labels, 100);
        describe::call_json(&call);
    });
    // These are slow, and see the same data as the report, so only a quarter of the inputs get them.
    if bytes.len().is_multiple_of(4) {
        let browser = Browser::new(capture.clone(), &Scope::of(None));
        browser.timeline(
            &browser.tracks[..browser.tracks.len().min(20)],
            &Window { span_ns: 0..capture.duration_ns(), pixels: 100 },
        );
        for row in 0..20 {
            browser.row_items(row, &Window { span_ns: 0..capture.duration_ns(), pixels: 100 });
            browser.slice_details(row, 0);
        }
        Run::of(&capture, None);
    }
}

pub fn cairo_script(input: &[u8]) {
    open_and_read(input);
}

pub fn gsttrace(input: &[u8]) {
    open_and_read(input);
}

pub fn u_trace(input: &[u8]) {
    open_and_read(input);
}

/// An input that begins with a version is a bare stream, which is compressed here.
pub fn apitrace(input: &[u8]) {
    if input.first().is_none_or(|&version| version > 9) {
        return open_and_read(input);
    }
    let packed = snap::raw::Encoder::new().compress_vec(input).expect("the input is small");
    open_and_read(&[b"at", &(packed.len() as u32).to_le_bytes()[..], &packed].concat());
}

/// Without this, nearly every mutation of a capture would be rejected at a checksum.
fn with_checksums(input: &[u8]) -> Vec<u8> {
    let mut file = input.to_vec();
    // The file's header has 16 bytes. Each record's has 24, and ends with the two checksums.
    let mut at = 16;
    while let Some((header, rest)) = file.get_mut(at..).and_then(<[u8]>::split_first_chunk_mut::<24>)
        && let Some(payload) = rest.get(..u32::from_le_bytes(header.as_chunks().0[2]) as usize)
    {
        header[12..20].copy_from_slice(&xxh3_64(payload).to_le_bytes());
        let check = xxh3_64(&header[..20]) as u32;
        header[20..].copy_from_slice(&check.to_le_bytes());
        at += header.len() + payload.len();
    }
    file
}

/// A capture.
pub fn frl(input: &[u8]) {
    open_and_read(&with_checksums(input));
}

/// A capture's calls, as a replay decodes them for the driver and as the history follows them.
pub fn vulkan_calls(input: &[u8]) {
    let mut file = tempfile::NamedTempFile::new().expect("TMPDIR has room");
    file.write_all(&with_checksums(input)).expect("TMPDIR has room");
    let Ok(capture) = Capture::open(file.path()) else { return };
    let mut decoder = Decoder::default();
    let mut history = History::default();
    for block in capture.replayed_blocks() {
        for command in block.commands(capture.names()) {
            let number = capture
                .names()
                .function(command.function)
                .and_then(|signature| framelight_api::number_of(&signature.name));
            let Some((number, function)) = number.zip(number.and_then(framelight_api::function)) else {
                continue;
            };
            let Row { inputs, outputs } = command.row;
            if function.api == Api::Vulkan {
                black_box(decoder.decode(function, inputs, outputs, &mut AsRecorded).is_ok());
            }
            history.add(
                Call {
                    tid: 1,
                    id: None,
                    function: number as u16,
                    is_added: !command.has_id,
                    inputs,
                    outputs,
                },
                &mut Vec::new(),
            );
        }
    }
    black_box(history.calls(Api::Vulkan));
}

/// What a program leaves in the recorder's shared memory, and the capture that comes of it.
pub fn wire(input: &[u8]) {
    let mut capture = Vec::new();
    framelight_record::transcribe(input, Box::<ApiVocabulary>::default(), &mut capture)
        .expect("memory has room");
    open_and_read(&capture);
}

/// A recording of Intel's OA unit, or the XML of a set of its metrics.
pub fn oa(input: &[u8]) {
    match str::from_utf8(input) {
        Ok(xml) if xml.starts_with('<') => {
            if let Ok(set) = Set::parse(xml, &Device::default()) {
                black_box(set.evaluate(&[u64::MAX; 82]).count());
            }
        }
        _ => open_and_read(input),
    }
}

/// buGLe's files of chains and of statistics.
pub fn chains(input: &[u8]) {
    let text = || Text::new("fuzzed", &String::from_utf8_lossy(input));
    // Wording a mistake slices the text, so that is fuzzed too.
    if let Err(mistake) = Chain::read(text(), "a") {
        black_box(mistake.to_string());
    }
    if let Err(mistake) = Statistics::load(Some(text())) {
        black_box(mistake.to_string());
    }
}
