//! Writes a capture as a Perfetto trace: its calls on their threads, its frames, and the tracks of every source.

mod messages;
mod nesting;
mod protocol;
mod tracks;

use framelight_analysis::calls::describe;
use framelight_analysis::frames::Frame;
use framelight_analysis::scope::Scope;
use framelight_analysis::survey::{Observer, Survey};
use framelight_analysis::tracks::Value;
use framelight_analysis::tracks::sources::{Purpose, Request, Sources};
use framelight_capture::{Block, Call, Capture, ThreadId};
use protocol::{Lanes, Slice, Writer};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use tracks::TrackWriter;

struct Export<'a> {
    sources: Sources<'a>,
    tracks: TrackWriter<'a, BufWriter<File>>,
    /// The frames of each process and surface.
    surfaces: HashMap<(u32, u64), Lanes>,
}

impl Observer<()> for Export<'_> {
    fn events(&mut self, block: Option<&Block>) {
        self.sources.read(block, &mut self.tracks);
    }

    fn frame(&mut self, frame: &Frame) {
        let slice = Slice {
            name: &format!("Frame {}", frame.number),
            category: "frame",
            start_ns: frame.start_ns,
            duration_ns: frame.duration_ns,
            arguments: &[
                ("calls", frame.calls.into()),
                ("draws", frame.draws.into()),
                ("gpu_ns", frame.gpu_ns.into()),
                ("idle_ns", frame.pause.map(|pause| pause.idle_ns).into()),
                ("phase", frame.phase.name().into()),
                ("cause", frame.slow.as_ref().map(|slow| slow.cause.name()).into()),
            ],
            ..Slice::default()
        };
        let lanes = self.surfaces.entry((frame.pid, frame.surface)).or_default();
        let process = ThreadId { pid: frame.pid, tid: 0 };
        let title = format!("Frames {:#x}", frame.surface);
        self.tracks.with_writer(|writer| lanes.write(writer, process, &title, &slice));
    }
}

fn write_call(writer: &mut Writer<impl Write>, call: &Call) -> io::Result<()> {
    let slice = Slice {
        name: &call.signature.name,
        category: call.signature.api.as_str(),
        start_ns: call.start_ns,
        duration_ns: call.duration_ns,
        arguments: &[
            ("id", call.id.into()),
            ("frame", call.frame().into()),
            ("args", Value::Text(describe::arguments_json(call).to_string().into())),
        ],
        ..Slice::default()
    };
    let track = writer.owner(call.thread)?;
    writer.slice(track, &slice)
}

pub fn write(capture: &Capture, scope: &Scope, out: File) -> io::Result<()> {
    let facts = capture.facts();
    let mut writer = Writer::new(BufWriter::new(out), facts);
    for pid in capture.pids() {
        if scope.has_process(pid) {
            writer.owner(ThreadId { pid, tid: 0 })?;
        }
    }
    scope.calls().try_for_each(capture, |call| write_call(&mut writer, &call))?;

    let mut export = Export {
        sources: Sources::new(Request::new(capture, scope, Purpose::Export)),
        tracks: TrackWriter::new(writer, capture, scope),
        surfaces: HashMap::new(),
    };
    Survey::observed(capture, scope, |_| (), &mut export);
    export.sources.finish(&mut export.tracks);
    export.tracks.finish()
}
