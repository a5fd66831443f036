//! Times each call and each draw of a replay, and writes them as a capture.
//!
//! Every piece of GPU work is run alone, between two waits, so that none is charged for another. The
//! capture leaves those waits out: calls follow one another at once, the GPU starts each piece as soon
//! as it has been issued, and a present waits for the GPU.

use crate::gl::Gl;
use crate::job::Error;
use crate::plan::Plan;
use crate::player::Player;
use crate::stage::Binding;
use framelight_api::{Hook, Role, gl};
use framelight_capture::{
    Command, Context, Copier, Drawn, Ending, EventKind, Fact, GpuTime, Number, Range, RangeKind, Recording,
    ThreadId, Unavailable, Usage,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};
use std::fs::File;
use std::io::BufWriter;
use std::ops::ControlFlow;
use std::path::Path;
use std::time::Instant;

const DEEPEST_LABEL: usize = 64;

/// Which ranges there are, besides frames and draws.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub enum Grouping {
    Markers,
    Draws,
    Programs,
    Targets,
}

/// One context's queries, and what it has bound.
#[derive(Default)]
struct Meter {
    /// Absent where timers do not follow the rendering, as on a software renderer, or do not exist.
    timers: Option<[u32; 2]>,
    counter: u32,
    is_counting: bool,
    program: u32,
    target: u64,
}

impl Meter {
    fn new(gl: &Gl) -> Self {
        let query = || gl.word("glGenQueries", &[1]).unwrap_or(0);
        let renderer = gl.string(gl::RENDERER).unwrap_or_default();
        let has_timers =
            gl.word("glGetQueryiv", &[gl::TIMESTAMP, gl::QUERY_COUNTER_BITS]).is_some_and(|bits| bits > 0);
        let is_trusted = has_timers && !renderer.starts_with("llvmpipe") && !renderer.starts_with("softpipe");
        Self { timers: is_trusted.then(|| [query(), query()]), counter: query(), ..Self::default() }
    }

    fn begin(&mut self, gl: &Gl, is_draw: bool) {
        gl.run("glFinish", &[]);
        gl.has_failed();
        // This fails under a query of the program's own, and in OpenGL ES, which cannot count.
        self.is_counting = is_draw && {
            gl.run("glBeginQuery", &[gl::SAMPLES_PASSED, self.counter]);
            !gl.has_failed()
        };
        self.timers.inspect(|timers| _ = gl.run("glQueryCounter", &[timers[0], gl::TIMESTAMP]));
    }

    /// The GPU's time, and the pixels.
    fn end(&self, gl: &Gl) -> (u64, Option<u64>) {
        let start = Instant::now();
        self.timers.inspect(|timers| _ = gl.run("glQueryCounter", &[timers[1], gl::TIMESTAMP]));
        self.is_counting.then(|| gl.run("glEndQuery", &[gl::SAMPLES_PASSED]));
        gl.run("glFinish", &[]);
        let waited_ns = start.elapsed().as_nanos() as u64;
        // With a buffer bound there, a result's address would be taken for an offset.
        let buffer = gl.number(gl::QUERY_BUFFER_BINDING);
        gl.run("glBindBuffer", &[gl::QUERY_BUFFER, 0]);
        let stamp = |query| gl.wide("glGetQueryObjectui64v", &[query, gl::QUERY_RESULT]);
        let timed_ns = self.timers.and_then(|[first, last]| stamp(last)?.checked_sub(stamp(first)?));
        let pixels = self
            .is_counting
            .then(|| gl.word("glGetQueryObjectuiv", &[self.counter, gl::QUERY_RESULT]))
            .flatten();
        gl.run("glBindBuffer", &[gl::QUERY_BUFFER, buffer]);
        (timed_ns.unwrap_or(waited_ns), pixels.map(u64::from))
    }
}

struct Profiler<'a> {
    copier: Copier<'a, BufWriter<File>>,
    grouping: Grouping,
    meters: FxHashMap<u32, Meter>,
    cpu_ns: u64,
    gpu_ns: u64,
    /// When each thread's use of the CPU was last written.
    usage_ns: FxHashMap<ThreadId, u64>,
    /// The frame, then its labels or its run of one program or target, and last any draw.
    open: Vec<Range>,
    /// The program or the target of that run.
    run: Option<u64>,
    is_measuring: bool,
}

impl Profiler<'_> {
    fn begin(&mut self, command: &Command, kind: RangeKind, name: &str) {
        let (labels, writer) =
            (self.open.iter().filter(|open| open.kind == RangeKind::Label), &mut self.copier.writer);
        let path = labels.clone().next_back().map_or(name.into(), |outer| format!("{}/{name}", outer.path));
        self.open.push(Range {
            id: writer.next_range_id(),
            kind,
            path,
            depth: labels.count() as u32,
            queue: 1,
            tid: command.thread.tid,
            frame: 0,
            first_call: writer.calls(),
            progress: writer.progress(command.thread.pid),
            start_ns: self.cpu_ns,
            duration_ns: None,
            draws: 0,
            gpu: Err(Unavailable::NoWork),
            drawn: Some(Drawn { program: None, pixels: Some(0) }),
        });
    }

    /// Ends the ranges from this depth on.
    fn end(&mut self, thread: ThreadId, depth: usize) {
        while let Some(range) = (self.open.len() > depth).then(|| self.open.pop()).flatten() {
            self.copier.event(
                thread,
                EventKind::Range(Range { duration_ns: Some(self.cpu_ns - range.start_ns), ..range }.into()),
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
                    Some(program).filter(|&program| range.draws == 0 || drawn.program == Some(program));
                drawn.pixels = drawn.pixels.zip(pixels).map(|(sum, more)| sum + more);
                range.draws += 1;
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

    fn meter(&mut self, player: &Player, binding: Binding) -> &mut Meter {
        self.meters.entry(binding.context).or_insert_with(|| {
            let [vendor, renderer, version] = [gl::VENDOR, gl::RENDERER, gl::VERSION]
                .map(|name| player.stage.gl.string(name).unwrap_or_default());
            let context = Context {
                pid: player.pid,
                handle: binding.context.into(),
                api: "egl".into(),
                vendor,
                renderer,
                version,
                direct: None,
            };
            self.copier.writer.fact(Fact::Context(context));
            Meter::new(&player.stage.gl)
        })
    }

    fn before_work(&mut self, player: &Player, command: &Command, binding: Binding, is_draw: bool) {
        let meter = self.meter(player, binding);
        meter.begin(&player.stage.gl, is_draw);
        let (program, target) = (meter.program, meter.target);
        let run = match self.grouping {
            Grouping::Programs => {
                is_draw.then(|| (program.into(), RangeKind::Label, format!("program {program}")))
            }
            Grouping::Targets => Some((target, RangeKind::Pass, "pass".into())),
            _ => None,
        };
        if let Some((_, kind, name)) = run.filter(|run| self.run.replace(run.0) != Some(run.0)) {
            self.end(command.thread, 1);
            self.begin(command, kind, &name);
        }
        is_draw.then(|| self.begin(command, RangeKind::Draw, "draw"));
        self.is_measuring = true;
    }

    fn after_work(&mut self, player: &Player, command: &Command, binding: Binding, is_draw: bool) {
        let meter = self.meter(player, binding);
        let ((ns, pixels), program) = (meter.end(&player.stage.gl), meter.program);
        self.add_work(ns, is_draw.then_some((program, pixels)));
        self.end(command.thread, self.open.len() - usize::from(is_draw));
        self.is_measuring = false;
    }

    fn step(&mut self, player: &mut Player, command: &Command, plan: &Plan) -> Result<(), Error> {
        if command.has_id && !self.usage_ns.contains_key(&command.thread) {
            self.write_usage(command.thread, 0);
        }
        if self.open.is_empty() {
            self.begin(command, RangeKind::Frame, "frame");
        }
        let (hook, word) =
            (plan.hook(), |place| command.row.scalar(plan.signature, place).map_or(0, Number::word));
        // Making a context current may make its surface, which is no work of the call's.
        let binding = if plan.signature.api == "gl" && command.has_id { player.bind(command)? } else { None };
        let live = binding.filter(|&binding| !player.status(binding).in_list);
        match (hook, live.filter(|&binding| !player.status(binding).in_primitive && !self.is_measuring)) {
            (Hook::Work { .. } | Hook::Begin, Some(binding)) => {
                self.before_work(player, command, binding, hook != Hook::Work { is_draw: false })
            }
            (Hook::BindFramebuffer, Some(binding)) if word(0) != u64::from(gl::READ_FRAMEBUFFER) => {
                self.meter(player, binding).target = word(1)
            }
            (Hook::None, Some(binding))
                if plan.signature.name.contains("Program")
                    && Role::of(&plan.signature.name) == Role::UseProgram =>
            {
                self.meter(player, binding).program = word(0) as u32
            }
            (Hook::PushLabel { text }, Some(_))
                if self.grouping == Grouping::Markers && self.open.len() < DEEPEST_LABEL =>
            {
                let label = command
                    .row
                    .arguments(plan.signature)
                    .nth(text.into())
                    .map_or(&[][..], |label| label.kept());
                self.begin(
                    command,
                    RangeKind::Label,
                    &String::from_utf8_lossy(&label[..label.len().min(256)]),
                );
            }
            _ => {}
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

        match (hook, live) {
            (Hook::Work { .. } | Hook::End, Some(binding))
                if self.is_measuring && !player.status(binding).in_primitive =>
            {
                self.after_work(
                    player,
                    command,
                    binding,
                    self.open.last().is_some_and(|open| open.kind == RangeKind::Draw),
                )
            }
            (Hook::PopLabel, Some(_)) if self.grouping == Grouping::Markers && !self.is_measuring => {
                self.end(command.thread, self.open.len().max(2) - 1)
            }
            _ if command.presents.is_some() => {
                self.write_usage(command.thread, slept_ns);
                self.end(command.thread, 0);
                (self.run, self.is_measuring) = (None, false);
            }
            _ => {}
        }
        Ok(())
    }
}

pub fn run(player: &mut Player, out: &Path, grouping: Grouping) -> Result<(), Error> {
    let (capture, plans, failed) = (player.capture, player.plans.clone(), |cause| Error::writing(out, cause));
    let recording = Recording { untimed: false, ..capture.facts().recording.clone() };
    let copier = File::create(out)
        .and_then(|file| Copier::new(capture, player.pid, recording, BufWriter::new(file)))
        .map_err(failed)?;
    let (meters, usage_ns, open) = Default::default();
    let mut profiler = Profiler {
        copier,
        grouping,
        meters,
        cpu_ns: 0,
        gpu_ns: 0,
        usage_ns,
        open,
        run: None,
        is_measuring: false,
    };
    let mut last = None;
    player.for_each(|player, command| {
        last = Some(command.thread);
        plans
            .get(usize::from(command.function))
            .and_then(Option::as_ref)
            .map_or(Ok(()), |plan| profiler.step(player, command, plan))?;
        Ok(ControlFlow::Continue(()))
    })?;
    // What follows the last present is no frame.
    last.inspect(|&thread| profiler.end(thread, 1));
    profiler.copier.writer.finish().map(drop).map_err(failed)
}
