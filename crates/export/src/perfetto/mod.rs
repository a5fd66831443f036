//! Lays a capture out on Perfetto's tracks.

mod messages;
mod protocol;
mod tracks;

use framelight_analysis::browse::TrackIndexBuilder;
use framelight_analysis::calls::describe;
use framelight_analysis::frames::Frame;
use framelight_analysis::gpu::counters::{self, Item};
use framelight_analysis::gpu::ranges::Lane;
use framelight_analysis::scope::Scope;
use framelight_analysis::survey::{Observer, Survey};
use framelight_capture::{Block, Capture, Facts, Range, Step, StepKind, ThreadId, Turn};
use protocol::{Slice, Track, Writer};
use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufWriter};

struct Tracks<'a> {
    facts: &'a Facts,
    scope: &'a Scope,
    /// The turns that each thread is inside, the outermost first, and whether each has been begun.
    turns: HashMap<ThreadId, Vec<(Turn, bool)>>,
    /// When the last slice of each row of a track ends. One that would overlap it goes in another row.
    rows: HashMap<(u32, String), Vec<u64>>,
    declared: TrackIndexBuilder,
    writer: Writer<BufWriter<File>>,
    outcome: io::Result<()>,
}

impl Tracks<'_> {
    fn take_turn(&mut self, thread: ThreadId, next: Option<Turn>, time_ns: u64) -> io::Result<()> {
        let (ThreadId { pid, tid }, span) = (thread, &self.scope.span_ns);
        let (track, turns) = (Track::Elements { pid, tid }, self.turns.entry(thread).or_default());
        self.writer.declare(
            &Track::Thread { pid, tid },
            self.facts.threads.get(&thread).map_or("", String::as_str),
        )?;
        let begin = |writer: &mut Writer<_>, (turn, is_begun): &mut (Turn, bool), start_ns| {
            let element = self.facts.elements.get(&turn.element);
            let texts = &[
                ("activity", Some(turn.activity.name())),
                ("factory", element.and_then(|known| known.factory.as_deref())),
            ];
            let name = element.map_or("", |known| &known.name);
            *is_begun = true;
            writer.begin(&track, &Slice { name, category: "element", start_ns, texts, ..Slice::default() })
        };
        if time_ns >= span.start {
            turns
                .iter_mut()
                .filter(|(_, is_begun)| !is_begun)
                .try_for_each(|turn| begin(&mut self.writer, turn, span.start))?;
        }
        let next = next.filter(|_| time_ns < span.end);
        let is_left = |&mut (turn, _): &mut (Turn, bool)| {
            next.is_none_or(|next| turn != next && turn.depth >= next.depth)
        };
        while let Some((_, is_begun)) = turns.pop_if(is_left) {
            if is_begun {
                self.writer.end(&track, time_ns.min(span.end))?;
            }
        }
        if let Some(next) = next.filter(|&next| turns.last().is_none_or(|&(turn, _)| turn != next)) {
            let mut entered = (next, false);
            if time_ns >= span.start {
                begin(&mut self.writer, &mut entered, time_ns)?;
            }
            turns.push(entered);
        }
        Ok(())
    }

    fn add(&mut self, pid: u32, name: String, slice: &Slice) {
        let ends = self.rows.entry((pid, name.clone())).or_default();
        let row = ends
            .iter()
            .position(|&end_ns| end_ns <= slice.start_ns)
            .unwrap_or_else(|| (ends.len(), ends.push(0)).0);
        ends[row] = slice.start_ns + slice.duration_ns.unwrap_or(0);
        let name = if row == 0 { name } else { format!("{name}, row {}", row + 1) };
        if self.outcome.is_ok() {
            self.outcome = self.writer.slice(&Track::Named { pid, name }, slice);
        }
    }
}

impl Observer<()> for Tracks<'_> {
    fn step(&mut self, thread: ThreadId, step: Step) {
        if let (StepKind::Turn(next), Ok(())) = (step.kind, &self.outcome) {
            self.outcome = self.take_turn(thread, next, step.time_ns);
        }
    }

    fn track_events(&mut self, block: &Block, capture: &Capture, scope: &Scope) {
        self.declared.add(block, capture.facts(), scope);
    }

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

fn write_counters(capture: &Capture, scope: &Scope, writer: &mut Writer<BufWriter<File>>) -> io::Result<()> {
    let Some(set) = &capture.facts().counter_set else { return Ok(()) };
    let tracks: Vec<_> = set
        .counters
        .iter()
        .map(|counter| Track::Counter { name: counter.name.clone(), unit: counter.unit.clone() })
        .collect();
    let stretch = |writer: &mut Writer<_>, track: &str, name: &str, start_ns, ns| {
        writer.slice(
            &Track::Global(track.into()),
            &Slice { name, category: "counters", start_ns, duration_ns: Some(ns), ..Slice::default() },
        )
    };
    counters::try_for_each(capture, &scope.span_ns, |item| match item {
        Item::Sample(sample) if sample.values.is_empty() => {
            stretch(writer, "Lost reports", "lost", sample.start_ns, sample.duration_ns)
        }
        Item::Sample(sample) => tracks.iter().zip(&sample.values).try_for_each(|(track, value)| {
            value.map_or(Ok(()), |value| writer.count(track, sample.start_ns, value))
        }),
        Item::Context(run) => stretch(
            writer,
            "GPU contexts",
            &format!("context {:#x}", run.context),
            run.start_ns,
            run.duration_ns,
        ),
    })
}

pub fn write(capture: &Capture, scope: &Scope, out: File) -> io::Result<()> {
    let (mut writer, facts) = (Writer::new(BufWriter::new(out)), capture.facts());
    for pid in capture.pids().into_iter().filter(|&pid| scope.has_process(pid)) {
        writer.declare(&Track::Process(pid), facts.process_name(pid).unwrap_or_default())?;
    }
    scope.calls().try_for_each(capture, |call| {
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
    write_counters(capture, scope, &mut writer)?;
    let mut tracks = Tracks {
        facts,
        scope,
        turns: HashMap::new(),
        rows: HashMap::new(),
        declared: TrackIndexBuilder::default(),
        writer,
        outcome: Ok(()),
    };
    Survey::observed(capture, scope, |_| (), &mut tracks);
    tracks.outcome?;
    tracks::write(&tracks.declared.finish(), facts, scope, &mut tracks.writer)?;
    tracks.writer.finish()
}
