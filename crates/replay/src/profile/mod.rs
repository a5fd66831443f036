//! One pass of a profile: measures each range of a replay, and writes them as a capture.
//!
//! Every piece of GPU work is run alone, between two waits, so that none is charged for another. The
//! capture leaves those waits out: calls follow one another at once, the GPU starts each piece as soon
//! as it has been issued, and a present waits for the GPU. A pass for an outer level waits only at that
//! level's edges, and has no GPU times.

pub mod experiments;
mod ranges;
mod stopwatch;

use crate::job::Error;
use crate::plan::Plan;
use crate::player::Player;
use crate::stage::Binding;
use framelight_api::{Hook, gl};
use framelight_capture::{
    Command, Context, Copier, Drawn, Ending, EventKind, Fact, GpuTime, Range, RangeKind, Recording, ThreadId,
    Usage,
};
use framelight_gpu_queries::gl::{Meters, Timing};
use framelight_gpu_queries::{Choice, Gap, Ledger, Request, portable};
use ranges::{Edge, Outline};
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
    let binding = if plan.signature.api == "gl" && command.has_id { player.bind(command)? } else { None };
    Ok(binding.filter(|&binding| !player.status(binding).in_list && !player.status(binding).in_primitive))
}

fn for_each_planned(
    player: &mut Player,
    mut step: impl FnMut(&mut Player, &Command, &Plan) -> Result<(), Error>,
) -> Result<(), Error> {
    let plans = player.plans.clone();
    player.for_each(|player, command| {
        plans
            .get(usize::from(command.function))
            .and_then(Option::as_ref)
            .map_or(Ok(()), |plan| step(player, command, plan))?;
        Ok(ControlFlow::Continue(()))
    })
}

struct Instruments {
    stopwatch: Stopwatch,
    /// Absent if its counters are not those of the first context.
    meters: Option<Meters>,
}

struct Piece {
    context: u32,
    thread: ThreadId,
    /// The program, if it is a draw.
    draw: Option<u32>,
}

struct Profiler<'a> {
    copier: Copier<'a, BufWriter<File>>,
    request: &'a Request,
    outline: Outline,
    instruments: FxHashMap<u32, Instruments>,
    ledger: Ledger,
    piece: Option<Piece>,
    cpu_ns: u64,
    gpu_ns: u64,
    /// When each thread's use of the CPU was last written.
    usage_ns: FxHashMap<ThreadId, u64>,
    open: Vec<Range>,
}

impl Profiler<'_> {
    fn cross(&mut self, player: &Player, thread: ThreadId, edge: Edge) {
        let cuts = |kind, depth| {
            kind == RangeKind::Frame || self.request.cuts_at((kind == RangeKind::Label).then_some(depth))
        };
        match edge {
            Edge::Begin(kind, name) => {
                let labels = self.open.iter().filter(|open| open.kind == RangeKind::Label);
                let (depth, path) = (
                    labels.clone().count() as u32,
                    labels.clone().next_back().map_or(name.clone(), |outer| format!("{}/{name}", outer.path)),
                );
                cuts(kind, depth).then(|| self.cut(player));
                let range = Range::beginning(kind, path, thread, self.cpu_ns, &mut self.copier.writer);
                self.ledger.begin(range.id);
                self.open.iter_mut().for_each(|outer| outer.draws += u64::from(kind == RangeKind::Draw));
                self.open.push(Range {
                    depth,
                    draws: (kind == RangeKind::Draw).into(),
                    drawn: Some(Drawn { program: None, pixels: Some(0) }),
                    ..range
                });
            }
            Edge::End(place) => {
                self.open
                    .get(place)
                    .is_some_and(|outermost| cuts(outermost.kind, outermost.depth))
                    .then(|| self.cut(player));
                for range in self.open.split_off(place.min(self.open.len())).into_iter().rev() {
                    self.ledger.end(range.id);
                    self.copier.event(
                        thread,
                        EventKind::Range(
                            Range { duration_ns: Some(self.cpu_ns - range.start_ns), ..range }.into(),
                        ),
                    );
                }
            }
        }
        for settled in self.ledger.take_settled() {
            self.copier.event(
                thread,
                EventKind::Counts(framelight_vocabulary::counts_of(&self.ledger.counters, settled).into()),
            );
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
        let cpu_ns =
            self.cpu_ns - self.usage_ns.insert(thread, self.cpu_ns).unwrap_or(self.cpu_ns) - slept_ns;
        let usage = Usage { time_ns: self.cpu_ns, cpu_ns, sleeps: (slept_ns > 0).into(), ..Usage::default() };
        self.copier.event(thread, EventKind::Usage(usage));
    }

    fn open_instruments(&mut self, player: &Player, context: u32) -> Instruments {
        let (gl, writer) = (&player.stage.gl, &mut self.copier.writer);
        let [vendor, renderer, version] =
            [gl::VENDOR, gl::RENDERER, gl::VERSION].map(|name| gl.string(name).unwrap_or_default());
        writer.fact(Fact::Context(Context {
            pid: player.pid,
            handle: context.into(),
            api: "egl".into(),
            vendor,
            renderer,
            version,
            direct: None,
        }));
        // SAFETY: they are used only beside that context's own work.
        let mut meters =
            unsafe { Meters::open(&|name| gl.address(&name.to_string_lossy()), Timing::Elsewhere) };
        meters.take_if(|meters| {
            let choice = Choice::new(meters, self.request);
            if self.instruments.is_empty() {
                choice
                    .offered
                    .iter()
                    .for_each(|counter| writer.fact(Fact::Metric(framelight_vocabulary::metric_of(counter))));
                self.ledger.counters = choice.taken().to_vec();
            }
            meters.choose(&choice.places);
            choice.taken() != self.ledger.counters
        });
        Instruments { stopwatch: Stopwatch::new(gl), meters }
    }

    fn begin_piece(&mut self, player: &Player, piece: Piece) {
        let mut own = self
            .instruments
            .remove(&piece.context)
            .unwrap_or_else(|| self.open_instruments(player, piece.context));
        player.stage.gl.run("glFinish", &[]);
        own.meters.as_mut().map(Meters::begin).map_or_else(|| self.ledger.spoil(Gap::NotAllowed), |()| ());
        own.stopwatch.start(&player.stage.gl);
        self.ledger.begin_segment();
        self.instruments.insert(piece.context, own);
        self.piece = Some(piece);
    }

    fn cut(&mut self, player: &Player) -> Option<()> {
        let (Piece { context, draw, .. }, mut values) = (self.piece.take()?, Vec::new());
        let Instruments { stopwatch, meters } = self.instruments.get_mut(&context)?;
        let ns = stopwatch.stop(&player.stage.gl, || _ = meters.as_mut().map(Meters::end));
        meters.iter_mut().for_each(|meters| meters.read(|read| values = read.to_vec()));
        self.ledger.end_segment();
        self.ledger.settle(&values);
        let pixels = self
            .ledger
            .counters
            .iter()
            .zip(values)
            .find(|(counter, _)| counter.name == portable::SAMPLES)
            .and_then(|(_, value)| value.ok());
        self.request
            .level
            .is_none()
            .then(|| self.add_work(ns, draw.map(|program| (program, pixels.map(|pixels| pixels as u64)))))
    }

    fn step(&mut self, player: &mut Player, command: &Command, plan: &Plan) -> Result<(), Error> {
        if command.has_id && !self.usage_ns.contains_key(&command.thread) {
            self.write_usage(command.thread, 0);
        }
        // A piece must end while its context is current, and before the program's own query begins.
        let hook = plan.hook();
        if self.piece.as_ref().is_some_and(|piece| {
            piece.thread != command.thread
                || command.has_id && plan.signature.api != "gl"
                || matches!(hook, Hook::UseQuery { .. } | Hook::NewList)
        }) {
            self.cut(player);
        }
        let binding = live(player, command, plan)?;
        self.outline
            .before(command, plan, binding)
            .into_iter()
            .for_each(|edge| self.cross(player, command.thread, edge));
        if let (Hook::Work { .. } | Hook::Begin, Some(binding)) = (hook, binding) {
            plan.signature.name.starts_with("glDispatchCompute").then(|| self.ledger.add_dispatch());
            let draw = (hook != Hook::Work { is_draw: false }).then_some(self.outline.bound(binding).program);
            self.piece.is_none().then(|| {
                self.begin_piece(player, Piece { context: binding.context, thread: command.thread, draw })
            });
        }

        let start = Instant::now();
        player.run(command)?;
        let own_ns = start.elapsed().as_nanos() as u64;
        let slept_ns = command.presents.map_or(0, |_| self.gpu_ns.saturating_sub(self.cpu_ns + own_ns));
        command.presents.inspect(|_| self.write_usage(command.thread, 0));
        let (ending, ns) = match command.ending {
            Ending::Added => (Ending::Added, 0),
            _ => (Ending::Returned { duration_ns: own_ns + slept_ns }, own_ns + slept_ns),
        };
        self.copier.copy(&Command { start_ns: self.cpu_ns, ending, ..*command });
        self.cpu_ns += ns;
        command.presents.inspect(|_| self.write_usage(command.thread, slept_ns));

        let is_live = live(player, command, plan)?.is_some();
        (is_live && self.request.level.is_none()).then(|| self.cut(player));
        self.outline
            .after(command, plan, is_live)
            .into_iter()
            .for_each(|edge| self.cross(player, command.thread, edge));
        Ok(())
    }
}

pub fn run(player: &mut Player, out: &Path, request: &Request) -> Result<(), Error> {
    let (capture, failed) = (player.capture, |cause| Error::writing(out, cause));
    let recording = Recording { untimed: false, ..capture.facts().recording.clone() };
    let copier = File::create(out)
        .and_then(|file| Copier::new(capture, player.pid, recording, BufWriter::new(file)))
        .map_err(failed)?;
    let (instruments, ledger, piece, cpu_ns, gpu_ns, usage_ns, open) = Default::default();
    let mut profiler = Profiler {
        copier,
        request,
        outline: Outline::new(request.grouping),
        instruments,
        ledger,
        piece,
        cpu_ns,
        gpu_ns,
        usage_ns,
        open,
    };
    let mut last = None;
    for_each_planned(player, |player, command, plan| {
        last = Some(command.thread);
        profiler.step(player, command, plan)
    })?;
    // What follows the last present is no frame.
    last.inspect(|&thread| profiler.cross(player, thread, Edge::End(1)));
    profiler.copier.writer.finish().map(drop).map_err(failed)
}
