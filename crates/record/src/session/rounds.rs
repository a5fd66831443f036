//! The recorder's main loop, and the rule for when a recording is over.
//!
//! A round takes a *watermark*, which is the present time, and writes every record from before it. The order of
//! a round's steps matters. A process is let go only in a round that began after it had ended, since only then
//! are all its records below the watermark. Waits are taken before calls, so that whatever led up to a present
//! is in the capture before that present.
//!
//! The end of the launched process is not always the end of the recording. It may have been a launcher, whose
//! child has yet to draw, or it may have forked and left. So the recording goes on while any process with a
//! probe runs. If none does, other descendants get a little time to connect.

mod orders;

use super::forwarding::Forwarder;
use super::install::Probe;
use super::listener::{Hello, Listener};
use super::observer::{Notice, Observer};
use super::obstacles;
use super::signals::Signals;
use crate::decode::merge;
use crate::decode::mid_run::{Captures, MidRun};
use crate::decode::process::{Life, Process, status_from_wait};
use crate::procfs;
use crate::sources::sampling::Sampler;
use crate::sources::waits::{OverdueFrames, Round, Waits};
use crate::timebase::Timebase;
use framelight_capture::{
    self as capture, EventKind, Exit, Fact, Obstacle, ObstacleKind, Status, ThreadId, ThreadWriter, Writer,
};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::WaitOptions;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::rc::Rc;
use std::time::Duration;

const MS: u64 = 1_000_000;
/// At any rate of calls, a pool lasts longer than this pause.
const IDLE_PAUSE_NS: u64 = 5 * MS;
/// After a round of `BUSY_CALLS` calls the pause is shorter, so that the pool's chunks stay in the cache.
const BUSY_PAUSE_NS: u64 = 2 * MS;
const BUSY_CALLS: u64 = 5000;
/// How long a launcher's child has to make the first call of the capture.
const LAUNCHER_TIMEOUT_NS: u64 = 5000 * MS;
/// How long a descendant has to connect when the capture has calls already.
const STRAGGLER_TIMEOUT_NS: u64 = 250 * MS;
/// How long descendants have to end, once the program is gone and the recorder was told to stop.
const STOP_TIMEOUT_NS: u64 = 2000 * MS;
/// While nothing is recorded, the recorder looks for the reason, at first often and then ever less so.
const MIN_OBSTACLE_SCAN_INTERVAL_NS: u64 = 20 * MS;
const MAX_OBSTACLE_SCAN_INTERVAL_NS: u64 = 1000 * MS;

/// What is ready by the time that the program has been started.
pub struct Setup<W> {
    pub launched: u32,
    pub obstacle: Option<Obstacle>,
    pub sampler: Option<Sampler>,
    pub waits: Option<Waits>,
    pub listener: Listener,
    pub timebase: Timebase,
    pub writer: Writer<W>,
    pub signals: Signals,
    /// Present if only some frames are captured.
    pub captures: Option<Rc<Captures>>,
    /// False if an option makes the probes track state, for which they must see every call even in a pause.
    pub can_probes_rest: bool,
}

#[derive(Clone, Copy)]
struct Ending {
    status: Status,
    time_ns: u64,
}

pub struct Session<W> {
    /// The pid of the process that the recorder started.
    launched: u32,
    /// How and when that process ended.
    ending: Option<Ending>,
    has_children: bool,
    /// The processes whose probes have connected.
    processes: Vec<Process>,
    obstacles: BTreeSet<Obstacle>,
    next_obstacle_scan_ns: u64,
    forwarder: Forwarder,
    stop_asked_ns: Option<u64>,
    can_probes_rest: bool,
    captures: Option<Rc<Captures>>,
    /// Such a recording has been told to capture every frame.
    captures_all: bool,
    /// How many captures were complete when one more was last asked for.
    asked_after: Option<u64>,
    /// The probes have been woken, and the next round ends the pause.
    is_starting: bool,
    sampler: Option<Sampler>,
    waits: Option<Waits>,
    overdue: OverdueFrames,
    /// The GPU's counters are events of this thread.
    device: ThreadWriter,
    listener: Listener,
    timebase: Timebase,
    writer: Writer<W>,
    // It is declared last, so that signals stay blocked until all the rest has been cleaned up.
    signals: Signals,
}

impl<W: Write> Session<W> {
    pub fn new(setup: Setup<W>) -> Self {
        Self {
            launched: setup.launched,
            ending: None,
            has_children: true,
            processes: Vec::new(),
            obstacles: setup.obstacle.into_iter().collect(),
            next_obstacle_scan_ns: MIN_OBSTACLE_SCAN_INTERVAL_NS,
            forwarder: Forwarder::default(),
            stop_asked_ns: None,
            can_probes_rest: setup.can_probes_rest,
            captures: setup.captures,
            captures_all: false,
            asked_after: None,
            is_starting: false,
            sampler: setup.sampler,
            waits: setup.waits,
            overdue: OverdueFrames::default(),
            device: ThreadWriter::new(ThreadId::DEVICE),
            listener: setup.listener,
            timebase: setup.timebase,
            writer: setup.writer,
            signals: setup.signals,
        }
    }

    /// Runs rounds until the recording is over, and returns how the launched process ended.
    pub fn run(&mut self, probe: &Probe, observer: &mut dyn Observer) -> Status {
        let mut has_told_of_failure = false;
        let mut has_told_of_waiting = false;
        loop {
            let calls_before = self.writer.calls();
            self.round(observer);
            self.handle_signals(observer);
            if self.obey(observer).is_break() {
                return self.ending.map_or(Status::Code(0), |ending| ending.status);
            }
            if !has_told_of_failure && let Some(error) = self.writer.error() {
                observer.notice(Notice::WriteFailed(error));
                has_told_of_failure = true;
            }
            let has_nothing = self.writer.is_blank() && self.processes.is_empty();
            if has_nothing {
                self.scan_for_obstacles(probe);
            }
            if let Some(ending) = self.ending {
                if self.is_over(ending.time_ns) {
                    return ending.status;
                }
                if has_nothing && !has_told_of_waiting {
                    observer.notice(Notice::WaitingForLauncher {
                        limit: Duration::from_nanos(LAUNCHER_TIMEOUT_NS),
                    });
                    has_told_of_waiting = true;
                }
            }
            let is_busy = self.writer.calls() - calls_before >= BUSY_CALLS;
            self.pause(if is_busy { BUSY_PAUSE_NS } else { IDLE_PAUSE_NS });
        }
    }

    pub fn was_told_to_stop(&self) -> bool {
        self.stop_asked_ns.is_some()
    }

    fn scan_for_obstacles(&mut self, probe: &Probe) {
        let now_ns = self.timebase.now_ns();
        if now_ns >= self.next_obstacle_scan_ns {
            obstacles::scan_descendants(&probe.path, &mut self.obstacles);
            self.next_obstacle_scan_ns =
                now_ns + (now_ns / 4).clamp(MIN_OBSTACLE_SCAN_INTERVAL_NS, MAX_OBSTACLE_SCAN_INTERVAL_NS);
        }
    }

    /// Whether to stop, given that the launched process ended at `ended_ns`.
    fn is_over(&self, ended_ns: u64) -> bool {
        let now_ns = self.timebase.now_ns();
        if !self.processes.is_empty() {
            return self
                .stop_asked_ns
                .is_some_and(|asked_ns| now_ns > asked_ns.max(ended_ns) + STOP_TIMEOUT_NS);
        }
        let timeout_ns = if self.writer.is_blank() { LAUNCHER_TIMEOUT_NS } else { STRAGGLER_TIMEOUT_NS };
        !self.has_children || self.stop_asked_ns.is_some() || now_ns > ended_ns + timeout_ns
    }

    /// Sleeps until a probe connects, a signal comes or a process ends, and for at most `ns`.
    fn pause(&self, ns: u64) {
        // A process that has ended is only waiting for the next round to let it go.
        if self.processes.iter().any(|process| process.life != Life::Running) {
            return;
        }
        let pidfds = self.processes.iter().filter_map(Process::pidfd);
        let descriptors = self.listener.descriptors().chain([&self.signals.descriptor]).chain(pidfds);
        let mut watched: Vec<_> =
            descriptors.map(|descriptor| PollFd::new(descriptor, PollFlags::IN)).collect();
        let _ = poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: ns as i64 }));
    }

    fn round(&mut self, observer: &mut dyn Observer) {
        // A process's CPU clock goes with its zombie, so the clocks are read before any is reaped.
        self.notice_deaths();
        if !self.writer.is_paused() {
            for process in &mut self.processes {
                process.poll_clocks(self.timebase.now_ns());
            }
        }
        let reaped = self.reap();
        self.notice_deaths();
        // Only the processes that had ended before the watermark are sure to be drained by this round.
        let had_ended: Vec<_> = self.processes.iter().map(|process| process.life != Life::Running).collect();
        self.timebase.advance();
        let now_ns = self.timebase.now_ns();

        for hello in self.listener.accept() {
            self.admit(hello);
        }
        if let (Some(waits), Some(sampler)) = (&mut self.waits, &mut self.sampler) {
            waits.round(&mut Round { timebase: &self.timebase, sampler, writer: &mut self.writer });
        }
        self.drain_pools(observer);
        self.follow_overdue_frames();

        self.finish_processes(&had_ended, &reaped);
        if self.ending.is_none()
            && let Some(&status) = reaped.get(&self.launched)
        {
            self.ending = Some(Ending { status, time_ns: now_ns });
            let exit = Exit { pid: self.launched, time_ns: now_ns, status: Some(status), launched: true };
            self.writer.fact(Fact::Exit(exit));
        }
        self.write_contribution(observer, false);
        self.writer.tick(now_ns);
        let controls: Vec<_> =
            self.processes.iter().filter_map(|process| Some((process.pid, process.control()?))).collect();
        observer.steer(now_ns, &controls);
    }

    fn notice_deaths(&mut self) {
        for process in &mut self.processes {
            if process.life == Life::Running && process.has_exited() {
                process.life = Life::Dead;
            }
        }
    }

    /// Collects every child that has ended, and returns how each did.
    fn reap(&mut self) -> HashMap<u32, Status> {
        let mut reaped = HashMap::new();
        loop {
            let outcome = rustix::process::wait(WaitOptions::NOHANG);
            let Ok(Some((pid, status))) = outcome else {
                // `wait` fails if there is no child at all.
                self.has_children = outcome.is_ok();
                return reaped;
            };
            reaped.insert(pid.as_raw_nonzero().get() as u32, status_from_wait(status.as_raw()));
        }
    }

    /// Starts to record a process whose probe has connected.
    fn admit(&mut self, Hello { pid, memory }: Hello) {
        // A pid connects again after an `exec`.
        for earlier in &mut self.processes {
            if earlier.pid == pid && earlier.life == Life::Running {
                earlier.life = Life::Replaced;
            }
        }
        let attached = match memory {
            Some(memory) => Process::attach(pid, &memory),
            None => Err(io::Error::other("its memory could not be shared; check `ulimit -a`")),
        };
        match attached {
            Ok(process) => {
                if let Some(sampler) = &mut self.sampler {
                    sampler.read_maps(pid, self.timebase.now_ns());
                }
                if let Some(captures) = &self.captures {
                    process.set_mid_run(MidRun::new(
                        captures.clone(),
                        self.timebase.now_ns(),
                        &mut self.writer,
                    ));
                }
                self.processes.push(process);
                self.tell_probes();
            }
            Err(cause) => {
                let message = format!("the calls of process {pid} are missing: {cause}");
                self.writer.fact(Fact::Missing { message });
            }
        }
        self.writer.fact(Fact::Process(capture::Process { pid, command: procfs::words(pid, "cmdline") }));
    }

    /// Writes every thread's records up to the watermark.
    fn drain_pools(&mut self, observer: &mut dyn Observer) {
        for process in &mut self.processes {
            process.collect_chunks();
        }
        let mut streams: Vec<_> = self.processes.iter_mut().flat_map(Process::streams).collect();
        merge::drain(&mut streams, &self.timebase, &mut self.writer);
        for process in &mut self.processes {
            process.write_polled(self.timebase.now_ns(), &mut self.writer);
            process.forget_ended_threads();
        }
        for picture in self.processes.iter().flat_map(Process::take_pictures) {
            observer.picture(picture);
        }
    }

    /// Takes more stacks while a frame or an element is late, and writes those that have been unwound.
    fn follow_overdue_frames(&mut self) {
        for (pid, ns) in self.waits.iter_mut().flat_map(|waits| waits.ended_pauses.drain(..)) {
            self.overdue.note_end_of_pause(pid, ns);
        }
        let Some(sampler) = &mut self.sampler else { return };
        for process in &self.processes {
            let frames = self.writer.progress(process.pid).frames();
            self.overdue.note(process.pid, frames, process.last_boundary_ns());
        }
        if let Some(waits) = &self.waits {
            let now_ns = self.timebase.now_ns();
            let mut streams = self.processes.iter_mut().flat_map(Process::streams);
            let is_overdue = !self.writer.is_paused()
                && (self.overdue.is_any(now_ns)
                    || streams.any(|stream| stream.is_overdue(now_ns, |thread| waits.is_running(thread))));
            waits.set_overdue(is_overdue);
            if is_overdue {
                sampler.sample_overdue(Some(&waits.running_threads()));
            } else {
                sampler.sample_overdue(None);
            }
        }
        sampler.write_unwound(&mut self.writer);
    }

    /// Lets go of the processes that `had_ended` marks. Those that have connected since are past its end.
    fn finish_processes(&mut self, had_ended: &[bool], reaped: &HashMap<u32, Status>) {
        let time_ns = self.timebase.now_ns();
        let mut had_ended = had_ended.iter();
        for process in self.processes.extract_if(.., |_| had_ended.next() == Some(&true)) {
            let pid = process.pid;
            let has_died = process.life == Life::Dead;
            if has_died && pid != self.launched {
                let status = reaped.get(&pid).copied().or_else(|| process.exit_status());
                self.writer.fact(Fact::Exit(Exit { pid, time_ns, status, launched: false }));
            }
            process.finish(&self.timebase, &mut self.writer);
            self.overdue.forget(pid);
            if has_died {
                self.writer.forget_process(pid);
            }
        }
    }

    fn write_contribution(&mut self, observer: &mut dyn Observer, is_last: bool) {
        let (facts, samples) = observer.contribute(self.timebase.origin_ns, is_last);
        for fact in facts {
            self.writer.fact(fact);
        }
        for sample in samples {
            self.writer.event(&mut self.device, EventKind::Counters(sample.into()));
        }
    }

    fn handle_signals(&mut self, observer: &mut dyn Observer) {
        let now_ns = self.timebase.now_ns();
        while let Some(signal) = self.signals.next() {
            if self.writer.is_endless && signal.number == libc::SIGUSR1 {
                observer.notice(Notice::AskedToSave);
                continue;
            }
            if signal.asks_to_stop() {
                self.stop_asked_ns = Some(now_ns);
            }
            self.forwarder.add(&signal, now_ns);
        }
        let status = self.ending.map(|ending| ending.status);
        self.forwarder.send_due(now_ns, self.launched, status, &self.processes);
    }

    /// Writes what is left, and closes the capture.
    pub fn finish(mut self, observer: &mut dyn Observer) -> io::Result<W> {
        self.write_contribution(observer, true);
        for process in self.processes.drain(..) {
            process.finish(&self.timebase, &mut self.writer);
        }
        if let Some(mut sampler) = self.sampler {
            if let Some(waits) = self.waits {
                waits.finish(&mut Round {
                    timebase: &self.timebase,
                    sampler: &mut sampler,
                    writer: &mut self.writer,
                });
            }
            sampler.finish(&mut self.writer);
        }
        if self.writer.is_blank() {
            if let Some(&pid) = procfs::descendants(std::process::id()).first() {
                let subject = procfs::words(pid, "cmdline").into_iter().next().unwrap_or_default();
                self.obstacles.insert(Obstacle { kind: ObstacleKind::StillRunning, subject });
            }
            for obstacle in self.obstacles {
                self.writer.fact(Fact::Obstacle(obstacle));
            }
        }
        self.writer.finish()
    }
}
