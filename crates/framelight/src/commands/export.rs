use super::Source;
use anyhow::Context;
use clap::ValueHint;
use framelight_analysis::calls::Selection;
use framelight_analysis::describe;
use framelight_analysis::frames::Frame;
use framelight_analysis::ranges::Lane;
use framelight_analysis::survey::{Observer, Survey};
use framelight_capture::{Capture, Range};
use framelight_formats::perfetto::{Slice, Track, Writer};
use framelight_formats::u_trace;
use std::fs::File;
use std::io::{self, BufWriter};
use std::path::PathBuf;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// Calls, frames and ranges, for the Perfetto UI and its trace processor
    Perfetto,
    /// GPU ranges as Mesa's u_trace prints them
    UTrace,
}

/// Writes a capture in another tool's format
#[derive(clap::Args)]
pub struct Export {
    #[command(flatten)]
    source: Source,
    #[arg(long, value_name = "FORMAT")]
    to: Format,
    /// Where to write it, replacing what is there
    #[arg(short, long, value_name = "OUT", value_hint = ValueHint::FilePath)]
    output: PathBuf,
}

struct Tracks {
    writer: Writer<BufWriter<File>>,
    outcome: io::Result<()>,
}

impl Tracks {
    fn add(&mut self, pid: u32, name: String, slice: &Slice) {
        if self.outcome.is_ok() {
            self.outcome = self.writer.slice(&Track::Named { pid, name }, slice);
        }
    }
}

impl Observer<()> for Tracks {
    fn frame(&mut self, frame: &Frame) {
        let slice = Slice {
            name: &format!("Frame {}", frame.number),
            category: "frame",
            start_ns: frame.start_ns,
            duration_ns: frame.duration_ns,
            numbers: &[("calls", Some(frame.calls)), ("draws", Some(frame.draws)), ("gpu_ns", frame.gpu_ns)],
            texts: &[("cause", frame.slow.as_ref().map(|slow| slow.cause.name()))],
            ..Slice::default()
        };
        self.add(frame.pid, format!("Frames {:#x}", frame.surface), &slice);
    }

    fn range(&mut self, pid: u32, range: &Range) {
        let lane = format!("{} {}", range.queue, Lane::of(pid, range).title());
        let numbers = &[("id", Some(range.id)), ("draws", Some(range.draws))];
        let flow = range.gpu.is_ok().then_some(range.id + 1);
        let issued = Slice {
            name: &format!("{} (CPU)", range.path),
            category: "range",
            start_ns: range.start_ns,
            duration_ns: range.duration_ns,
            numbers,
            flow_out: flow,
            ..Slice::default()
        };
        self.add(pid, format!("Context {lane}"), &issued);
        if let Ok(gpu) = range.gpu {
            let (start_ns, duration_ns) = (gpu.start_ns, Some(gpu.duration_ns));
            let ran = Slice {
                name: &range.path,
                category: "gpu",
                start_ns,
                duration_ns,
                numbers,
                flow_in: flow,
                ..Slice::default()
            };
            self.add(pid, format!("GPU {lane}"), &ran);
        }
    }
}

fn perfetto(capture: &Capture, only: Option<u32>, out: File) -> io::Result<()> {
    let (mut writer, facts) = (Writer::new(BufWriter::new(out)), capture.facts());
    for pid in capture.pids().into_iter().filter(|&pid| only.is_none_or(|only| only == pid)) {
        writer.declare(&Track::Process(pid), facts.process_name(pid).unwrap_or_default())?;
    }
    Selection { pid: only, ..Selection::default() }.try_for_each(capture, |call| {
        let track = Track::Thread { pid: call.thread.pid, tid: call.thread.tid };
        writer.declare(&track, facts.threads.get(&call.thread).map_or("", String::as_str))?;
        let slice = Slice {
            name: &call.signature.name,
            category: &call.signature.api,
            start_ns: call.start_ns,
            duration_ns: call.duration_ns,
            numbers: &[("id", Some(call.id)), ("frame", call.frame())],
            texts: &[("args", Some(&describe::arguments_json(&call).to_string()))],
            ..Slice::default()
        };
        writer.slice(&track, &slice)
    })?;
    let mut tracks = Tracks { writer, outcome: Ok(()) };
    Survey::observed(capture, only, |_| (), &mut tracks);
    tracks.outcome.and(tracks.writer.finish())
}

impl Export {
    pub fn run(self) -> anyhow::Result<()> {
        self.source.read(|capture| {
            super::protect(&self.source.file, "the capture", &self.output)?;
            let written = File::create(&self.output).and_then(|out| match self.to {
                Format::UTrace => u_trace::export(capture, self.source.pid, BufWriter::new(out)),
                Format::Perfetto => perfetto(capture, self.source.pid, out),
            });
            written.with_context(|| format!("{}: cannot write it", self.output.display()))
        })
    }
}
