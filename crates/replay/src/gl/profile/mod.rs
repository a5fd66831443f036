//! One pass of a profile: measures each range of a replay, and writes them as a capture.
//!
//! Every segment of GPU work is run alone, between two waits, so that none is charged for another. The
//! capture leaves those waits out: calls follow one another at once, the GPU starts each segment as soon
//! as it has been issued, and a present waits for the GPU. A pass for an outer level waits only at that
//! level's edges, and has no GPU times.
//!
//! Set-up and frames that were not asked for are run unmeasured. They go into a pause of no length, so that calls and
//! frames keep their numbers.

pub mod experiments;
mod ranges;
mod starving;
mod stopwatch;

use super::plan::Plan;
use super::player::Player;
use super::window_system::Binding;
use crate::set_up::SetUp;
use crate::tape::Tape;
use crate::{Error, Frames};
use framelight_api::{Hook, Role, gl};
use framelight_capture::{
    ApiName, Command, Context, Copier, Drawn, Ending, EventKind, Fact, GpuTime, Range, RangeKind, Recording,
    ThreadId, Usage,
};
use framelight_gpu_queries::gl::{Meters, Timing};
use framelight_gpu_queries::{Choice, Gap, Ledger, Request, portable};
use framelight_vocabulary::{counts_of, metric_of};
use ranges::{Edge, RangeFinder};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::BufWriter;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Instant;
use stopwatch::Stopwatch;

/// The command's context, if calls of one's own may be made in it.
fn live(player: &mut Player, command: &Command, plan: &Plan) -> Result<Option<Binding>, Error> {
    // Making a context current may make its surface, which is no work of the call's.
    let binding =
        if plan.signature.api == ApiName::Gl && command.has_id { player.bind(command)? } else { None };
    Ok(binding.filter(|&binding| !player.status(binding).in_list && !player.status(binding).in_primitive))
}

/// Gives `step` each command up to the end of the last of `frames`, and whether that is one to measure.
fn for_each_planned(
    player: &mut Player,
    frames: Option<&Frames>,
    mut step: impl FnMut(&mut Player, &Command, &Plan, bool) -> Result<(), Error>,
) -> Result<(), Error> {
    let plans = player.plans.clone();
    let mut set_up = SetUp::default();
    let mut was_measured = true;
    Tape::new(player.capture, player.pid).play(|command, place| {
        if frames.is_some_and(|frames| frames.next_from(command.frame).is_none()) {
            return Ok(ControlFlow::Break(()));
        }
        let is_measured = !set_up.includes(command, place, player)
            && frames.is_none_or(|frames| frames.contains(command.frame));
        if is_measured && !was_measured {
            player.windows.finish();
        }
        was_measured = is_measured;
        if let Some(Some(plan)) = plans.get(usize::from(command.function)) {
            step(player, command, plan, is_measured)?;
        }
        Ok(ControlFlow::Continue(()))
    })
}

struct Instruments {
    stopwatch: Stopwatch,
    /// Absent if its counters are not those of the first context.
    meters: Option<Meters>,
}

/// GPU work that is measured as one.
struct Segment {
    context: u32,
    thread: ThreadId,
    /// The program, if it is a draw.
    draw: Option<u32>,
}

struct Profiler<'a> {
    copier: Copier<'a, BufWriter<File>>,
    request: &'a Request,
    ranges: RangeFinder,
    instruments: FxHashMap<u32, Instruments>,
    ledger: Ledger,
    segment: Option<Segment>,
    /// The clocks of the capture that is being written.
    cpu_ns: u64,
    gpu_ns: u64,
    /// When each thread's use of the CPU was last written.
    usage_ns: FxHashMap<ThreadId, u64>,
    open: Vec<Range>,
    /// No frame has been measured since the last pause, so the driver may not have compiled what the next one uses.
    is_cold: bool,
}

impl Profiler<'_> {
    /// Whether a segment ends at the edges of such a range.
    fn cuts_at(&self, kind: RangeKind, depth: u32) -> bool {
        kind == RangeKind::Frame || self.request.cuts_at((kind == RangeKind::Label).then_some(depth))
    }

    fn cross(&mut self, player: &Player, thread: ThreadId, edge: Edge) {
        match edge {
            Edge::Begin(kind, name) => self.begin_range(player, thread, kind, name),
            Edge::End(place) => self.end_ranges(player, thread, place),
        }
        for settled in self.ledger.take_settled() {
            self.copier.event(thread, EventKind::Counts(counts_of(&self.ledger.counters, settled).into()));
        }
    }

    fn begin_range(&mut self, player: &Player, thread: ThreadId, kind: RangeKind, name: String) {
        let labels = || self.open.iter().filter(|open| open.kind == RangeKind::Label);
        let depth = labels().count() as u32;
        let path = match labels().next_back() {
            Some(outer) => format!("{}/{name}", outer.path),
            None => name,
        };
        if self.cuts_at(kind, depth) {
            self.end_segment(player);
        }
        let range = Range::beginning(kind, path, thread, self.cpu_ns, &mut self.copier.writer);
        self.ledger.begin(range.id);
        let draws = u64::from(kind == RangeKind::Draw);
        for outer in &mut self.open {
            outer.draws += draws;
        }
        self.open.push(Range {
            depth,
            draws,
            drawn: Some(Drawn { program: None, pixels: Some(0) }),
            ..range
        });
    }

    /// Ends the open ranges from this place on, the innermost first.
    fn end_ranges(&mut self, player: &Player, thread: ThreadId, place: usize) {
        let Some(outermost) = self.open.get(place) else { return };
        if self.cuts_at(outermost.kind, outermost.depth) {
            self.end_segment(player);
        }
        for range in self.open.split_off(place).into_iter().rev() {
            self.ledger.end(range.id);
            let ended = Range { duration_ns: Some(self.cpu_ns - range.start_ns), ..range };
            self.copier.event(thread, EventKind::Range(ended.into()));
        }
    }

    /// `draw` is its program and its pixels, if the work was a draw.
    fn add_work(&mut self, ns: u64, draw: Option<(u32, Option<u64>)>) {
        let start_ns = self.gpu_ns.max(self.cpu_ns);
        self.gpu_ns = start_ns + ns;
        for range in &mut self.open {
            let so_far = range.gpu.unwrap_or(GpuTime { start_ns, duration_ns: 0, busy_ns: 0 });
            range.gpu = Ok(GpuTime {
                duration_ns: self.gpu_ns - so_far.start_ns,
                busy_ns: so_far.busy_ns + ns,
                ..so_far
            });
            if let Some(((program, pixels), drawn)) = draw.zip(range.drawn.as_mut()) {
                drawn.program =
                    Some(program).filter(|&program| range.draws == 1 || drawn.program == Some(program));
                drawn.pixels = drawn.pixels.zip(pixels).map(|(sum, more)| sum + more);
            }
        }
    }

    /// All of the thread's time since the last was spent running, apart from `slept_ns`.
    fn write_usage(&mut self, thread: ThreadId, slept_ns: u64) {
        let last_ns = self.usage_ns.insert(thread, self.cpu_ns).unwrap_or(self.cpu_ns);
        let cpu_ns = self.cpu_ns - last_ns - slept_ns;
        let usage = Usage { time_ns: self.cpu_ns, cpu_ns, sleeps: (slept_ns > 0).into(), ..Usage::default() };
        self.copier.event(thread, EventKind::Usage(usage));
    }

    fn open_instruments(&mut self, player: &Player, context: u32) -> Instruments {
        let gl = &player.windows.gl;
        let writer = &mut self.copier.writer;
        let [vendor, renderer, version] =
            [gl::VENDOR, gl::RENDERER, gl::VERSION].map(|name| gl.string(name).unwrap_or_default());
        writer.fact(Fact::Context(Context {
            pid: player.pid,
            handle: context.into(),
            api: ApiName::Egl,
            vendor,
            renderer,
            version,
            direct: None,
        }));
        // SAFETY: they are used only beside that context's own work.
        let opened = unsafe { Meters::open(&|name| gl.address(&name.to_string_lossy()), Timing::Elsewhere) };
        let mut meters = None;
        if let Some(mut opened) = opened {
            let choice = Choice::new(&opened, self.request);
            if self.instruments.is_empty() {
                for counter in &choice.offered {
                    writer.fact(Fact::Metric(metric_of(counter)));
                }
                self.ledger.counters = choice.taken().to_vec();
            }
            opened.choose(&choice.places);
            if choice.taken() == self.ledger.counters {
                meters = Some(opened);
            }
        }
        Instruments { stopwatch: Stopwatch::new(gl), meters }
    }

    fn begin_segment(&mut self, player: &Player, segment: Segment) {
        let mut own = self
            .instruments
            .remove(&segment.context)
            .unwrap_or_else(|| self.open_instruments(player, segment.context));
        player.windows.gl.glFinish();
        match &mut own.meters {
            Some(meters) => meters.begin(),
            None => self.ledger.spoil(Gap::NotAllowed),
        }
        own.stopwatch.start(&player.windows.gl);
        self.ledger.begin_segment();
        self.instruments.insert(segment.context, own);
        self.segment = Some(segment);
    }

    fn end_segment(&mut self, player: &Player) {
        let Some(Segment { context, draw, .. }) = self.segment.take() else { return };
        let Some(Instruments { stopwatch, meters }) = self.instruments.get_mut(&context) else { return };
        let ns = stopwatch.stop(&player.windows.gl, || {
            if let Some(meters) = meters {
                meters.end();
            }
        });
        let mut values = Vec::new();
        if let Some(meters) = meters {
            meters.read(|read| values = read.to_vec());
        }
        self.ledger.end_segment();
        self.ledger.settle(&values);
        if self.request.level.is_none() {
            let mut readings = self.ledger.counters.iter().zip(values);
            let samples = readings.find(|(counter, _)| counter.name == portable::SAMPLES);
            let pixels = samples.and_then(|(_, value)| value.ok()).map(|pixels| pixels as u64);
            self.add_work(ns, draw.map(|program| (program, pixels)));
        }
    }

    /// Runs a command that is not to be measured.
    fn pass_over(&mut self, player: &mut Player, command: &Command, plan: &Plan) -> Result<(), Error> {
        if !self.open.is_empty() {
            let edge = self.ranges.end_frame();
            self.cross(player, command.thread, edge);
        }
        self.copier.writer.pause(self.cpu_ns);
        self.usage_ns.clear();
        self.is_cold = true;
        if let Some(binding) = live(player, command, plan)? {
            self.ranges.follow_bindings(command, plan, binding);
        }
        player.run(command)?;
        let ending = match command.ending {
            Ending::Added => Ending::Added,
            _ => Ending::Returned { duration_ns: 0 },
        };
        self.copier.copy(&Command { start_ns: self.cpu_ns, ending, ..*command });
        Ok(())
    }

    fn step(&mut self, player: &mut Player, command: &Command, plan: &Plan) -> Result<(), Error> {
        self.copier.writer.resume(self.cpu_ns);
        if command.has_id && !self.usage_ns.contains_key(&command.thread) {
            self.write_usage(command.thread, 0);
        }
        // A segment must end while its context is current, and before the program's own query begins.
        let hook = plan.hook();
        if self.segment.as_ref().is_some_and(|segment| {
            segment.thread != command.thread
                || command.has_id && plan.signature.api != ApiName::Gl
                || matches!(hook, Hook::UseQuery { .. } | Hook::NewList)
        }) {
            self.end_segment(player);
        }
        let binding = live(player, command, plan)?;
        for edge in self.ranges.before(command, plan, binding) {
            self.cross(player, command.thread, edge);
        }
        if let (Hook::Work { .. } | Hook::Begin, Some(binding)) = (hook, binding) {
            if plan.purpose.role == Role::Dispatch {
                self.ledger.add_dispatch();
            }
            if self.segment.is_none() {
                if self.is_cold && hook == (Hook::Work { is_draw: true }) {
                    starving::compile_for(player, command, plan)?;
                }
                let is_draw = hook != Hook::Work { is_draw: false };
                let draw = is_draw.then_some(self.ranges.bound(binding).program);
                self.begin_segment(
                    player,
                    Segment { context: binding.context, thread: command.thread, draw },
                );
            }
        }

        let start = Instant::now();
        player.run(command)?;
        let own_ns = start.elapsed().as_nanos() as u64;
        let slept_ns = command.presents.map_or(0, |_| self.gpu_ns.saturating_sub(self.cpu_ns + own_ns));
        if command.presents.is_some() {
            self.write_usage(command.thread, 0);
        }
        let (ending, ns) = match command.ending {
            Ending::Added => (Ending::Added, 0),
            _ => (Ending::Returned { duration_ns: own_ns + slept_ns }, own_ns + slept_ns),
        };
        self.copier.copy(&Command { start_ns: self.cpu_ns, ending, ..*command });
        self.cpu_ns += ns;
        if command.presents.is_some() {
            self.write_usage(command.thread, slept_ns);
            self.is_cold = false;
        }

        let is_live = live(player, command, plan)?.is_some();
        if is_live && self.request.level.is_none() {
            self.end_segment(player);
        }
        if let Some(edge) = self.ranges.after(command, plan, is_live) {
            self.cross(player, command.thread, edge);
        }
        Ok(())
    }
}

pub fn run(player: &mut Player, out: &Path, request: &Request, frames: Option<&Frames>) -> Result<(), Error> {
    let capture = player.capture;
    let failed = |cause| Error::writing(out, cause);
    let mut recording = Recording { untimed: false, ..capture.facts().recording.clone() };
    recording.trimmed |= frames.is_some();
    let copier = File::create(out)
        .and_then(|file| Copier::new(capture, player.pid, recording, BufWriter::new(file)))
        .map_err(failed)?;
    let mut profiler = Profiler {
        copier,
        request,
        ranges: RangeFinder::new(request.grouping),
        instruments: FxHashMap::default(),
        ledger: Ledger::default(),
        segment: None,
        cpu_ns: 0,
        gpu_ns: 0,
        usage_ns: FxHashMap::default(),
        open: Vec::new(),
        is_cold: false,
    };
    let mut last = None;
    for_each_planned(player, frames, |player, command, plan, is_measured| {
        last = Some(command.thread);
        profiler.copier.writer.skip_to_frame(player.pid, command.frame);
        if is_measured {
            profiler.step(player, command, plan)
        } else {
            profiler.pass_over(player, command, plan)
        }
    })?;
    // What follows the last present is no frame.
    if let Some(thread) = last {
        profiler.cross(player, thread, Edge::End(1));
    }
    profiler.copier.writer.finish().map_err(failed)?;
    Ok(())
}
