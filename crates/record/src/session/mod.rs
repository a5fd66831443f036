//! One recording, from starting the program to closing the file.

mod install;
mod launch;
mod listener;
mod observer;
mod obstacles;
mod signals;
mod symbol_versions;

pub use install::{Probe, ProbeError};
pub use launch::{Program, ProgramError};
pub use observer::{Companion, Notice};

use crate::decode::merge;
use crate::decode::process::{Life, Process, status_from_wait};
use crate::procfs;
use crate::sources::sampling::Sampler;
use crate::sources::waits::{Overdue, Round, SharedBoard, Waits};
use crate::timebase::{Timebase, tick_source};
use framelight_capture::{
    self as capture, EventKind, Exit, Fact, Obstacle, ObstacleKind, Recording, Sampling, Status, ThreadId,
    ThreadWriter, Vocabulary, Writer,
};
use framelight_wire::address::Address;
use framelight_wire::options::Options;
use listener::{Hello, Listener};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Resource, Rlimit, WaitOptions};
use signals::Signals;
use std::collections::{BTreeSet, HashMap};
use std::io::{self, Write};
use std::time::{Duration, SystemTime};

const MS: u64 = 1_000_000;
/// The pool outlasts the idle pause at any rate of calls. The busy one keeps its chunks in cache.
const IDLE_PAUSE_NS: u64 = 5 * MS;
const BUSY_PAUSE_NS: u64 = 2 * MS;
const BUSY_CALLS: u64 = 5000;
/// What frames have in common is packed only within a block, so a slow program needs longer ones.
const REPLAYABLE_BLOCK_AGE_NS: u64 = 1000 * MS;
/// How long a launcher's child has to make the first call of the capture.
const LAUNCHER_PATIENCE_NS: u64 = 5000 * MS;
/// The same when there are calls already, for a program that forks and lets its parent end.
const STRAGGLER_PATIENCE_NS: u64 = 250 * MS;
/// A signal to the whole process group reaches the program too. Forwarding waits this long, so
/// that a program that is already ending is not told twice.
const FORWARDING_DELAY_NS: u64 = 300 * MS;
/// How long descendants have to end, once the program is gone and the recorder was told to stop.
const STOP_PATIENCE_NS: u64 = 2000 * MS;

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Program(#[from] ProgramError),
    #[error("cannot set up the recorder: {0}")]
    Setup(#[from] io::Error),
}

pub struct Outcome {
    pub status: Status,
    /// Why the capture is not whole on the disk.
    pub write_error: Option<io::Error>,
}

/// Runs `program` until it and every descendant that has made a call have ended.
///
/// Call it from a process with one thread: it takes over signals, and reaps every child.
pub fn record(
    program: &Program,
    probe: &Probe,
    out: impl Write,
    vocabulary: Box<dyn Vocabulary>,
    companion: &mut dyn Companion,
) -> Result<Outcome, RecordError> {
    let signals = Signals::catch()?;
    let mut listener = Listener::open()?;
    let mut writer = Writer::new(out, vocabulary)?;
    writer.is_endless = program.is_in_flight;
    if program.options.has(Options::REPLAYABLE) && !program.is_watched {
        writer.block_age_ns = REPLAYABLE_BLOCK_AGE_NS;
    }
    // Orphans then come to the recorder, which is how it knows that a launcher's child still runs.
    rustix::process::set_child_subreaper(Some(rustix::process::getpid())).map_err(io::Error::from)?;

    let timebase = Timebase::new(tick_source());
    let command: Vec<_> = program.words.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let obstacle = obstacles::of_program(&program.path, &command);
    let needs_board = program.follows_waits || program.is_sampled;
    // Where the board cannot be made, the calls are still worth having. The report says what is lacking.
    let board = needs_board.then(|| SharedBoard::create(&listener.token).ok()).flatten();
    let follows_waits = program.follows_waits && board.is_some();
    let sampler =
        (follows_waits || program.is_sampled).then(|| Sampler::start(timebase.origin_ns, program.is_sampled));
    writer.fact(Fact::Recording(Recording {
        command,
        writer: env!("CARGO_PKG_VERSION").into(),
        replayable: program.options.has(Options::REPLAYABLE),
        checked: program.options.has(Options::CHECKS),
        untimed: false,
        follows_waits,
        sampling: Some(sampler.as_ref().map_or(Sampling::Off, |sampler| sampler.sampling)),
        origin_monotonic_ns: timebase.origin_ns,
        origin_unix_ns: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64),
    }));
    if follows_waits {
        for track in capture::built_in_tracks() {
            writer.fact(Fact::Track(track));
        }
    }
    writer.flush();

    let mut options = program.options | Options::WAITS.when(follows_waits);
    if let Some(sampler) = sampler.as_ref().filter(|_| program.is_sampled) {
        options |= Options::CALLERS | Options::SAMPLES.when(!sampler.is_by_kernel);
    }
    let board_path = board.as_ref().map(SharedBoard::path).unwrap_or_default();
    listener.board = board.as_ref().map(|board| board.file.try_clone()).transpose()?;
    let waits = board.map(|board| Waits::new(board, &timebase));
    let address = Address {
        ticks: timebase.source,
        gpu: program.gpu,
        options,
        board: &board_path,
        paused: program.paused,
        token: &listener.token,
        socket: &listener.name,
    };
    let preload = !obstacle.as_ref().is_some_and(obstacles::forbids_preload);
    let launched = program.start(preload.then_some((probe, address)), signals.original)?;
    // Each recorded process costs a descriptor. The program has already taken its own limit along.
    let limit = rustix::process::getrlimit(Resource::Nofile).maximum;
    let _ = rustix::process::setrlimit(Resource::Nofile, Rlimit { current: limit, maximum: limit });
    let mut session = Session {
        launched,
        ended: None,
        has_children: true,
        processes: Vec::new(),
        obstacles: obstacle.into_iter().collect(),
        next_look_ns: 20 * MS,
        forwarding: Vec::new(),
        sent_to_launcher: None,
        stop_asked_ns: None,
        sampler,
        waits,
        overdue: Overdue::default(),
        device: ThreadWriter::new(ThreadId::DEVICE),
        listener,
        signals,
        timebase,
        writer,
    };
    let status = session.run(probe, companion);
    session.take_from(companion, true);
    Ok(Outcome { status, write_error: session.finish().err() })
}

struct Session<W> {
    launched: u32,
    ended: Option<(Status, u64)>,
    has_children: bool,
    processes: Vec<Process>,
    obstacles: BTreeSet<Obstacle>,
    next_look_ns: u64,
    /// Signals, and when each is due.
    forwarding: Vec<(i32, u64)>,
    sent_to_launcher: Option<i32>,
    stop_asked_ns: Option<u64>,
    sampler: Option<Sampler>,
    waits: Option<Waits>,
    overdue: Overdue,
    device: ThreadWriter,
    listener: Listener,
    timebase: Timebase,
    writer: Writer<W>,
    signals: Signals,
}

impl<W: Write> Session<W> {
    fn run(&mut self, probe: &Probe, companion: &mut dyn Companion) -> Status {
        let (mut told_of_failure, mut told_of_waiting) = (false, false);
        loop {
            let calls_before = self.writer.calls();
            self.round(companion);
            self.pass_on_signals(companion);
            let now_ns = self.timebase.now_ns();
            if let Some(error) = self.writer.error().filter(|_| !told_of_failure) {
                companion.notice(Notice::WriteFailed(error));
                told_of_failure = true;
            }
            let is_empty = self.writer.is_blank() && self.processes.is_empty();
            if is_empty && now_ns >= self.next_look_ns {
                obstacles::look_around(&probe.path, &mut self.obstacles);
                self.next_look_ns = now_ns + (now_ns / 4).clamp(20 * MS, 1000 * MS);
            }
            if let Some((status, ended_ns)) = self.ended {
                if self.is_over(now_ns, ended_ns) {
                    return status;
                } else if is_empty && !std::mem::replace(&mut told_of_waiting, true) {
                    companion.notice(Notice::WaitingForLauncher {
                        limit: Duration::from_nanos(LAUNCHER_PATIENCE_NS),
                    });
                }
            }
            self.pause(if self.writer.calls() - calls_before >= BUSY_CALLS {
                BUSY_PAUSE_NS
            } else {
                IDLE_PAUSE_NS
            });
        }
    }

    /// Whether to stop, now that the program itself has ended.
    fn is_over(&self, now_ns: u64, ended_ns: u64) -> bool {
        if !self.processes.is_empty() {
            return self
                .stop_asked_ns
                .is_some_and(|asked_ns| now_ns > asked_ns.max(ended_ns) + STOP_PATIENCE_NS);
        }
        let patience_ns = if self.writer.is_blank() { LAUNCHER_PATIENCE_NS } else { STRAGGLER_PATIENCE_NS };
        !self.has_children || self.stop_asked_ns.is_some() || now_ns > ended_ns + patience_ns
    }

    fn pause(&self, ns: u64) {
        if self.processes.iter().any(|process| process.life != Life::Running) {
            return;
        }
        let pidfds = self.processes.iter().filter_map(Process::pidfd);
        let descriptors = self.listener.descriptors().chain([&self.signals.descriptor]).chain(pidfds);
        let mut watched: Vec<_> =
            descriptors.map(|descriptor| PollFd::new(descriptor, PollFlags::IN)).collect();
        let _ = poll(&mut watched, Some(&Timespec { tv_sec: 0, tv_nsec: ns as i64 }));
    }

    fn notice_deaths(&mut self) {
        let dead =
            self.processes.iter_mut().filter(|process| process.life == Life::Running && process.has_exited());
        dead.for_each(|process| process.life = Life::Dead);
    }

    fn round(&mut self, companion: &mut dyn Companion) {
        // Before reaping, since a process's CPU clock goes with its zombie.
        self.notice_deaths();
        self.processes.iter_mut().for_each(|process| process.poll_clocks(self.timebase.now_ns()));
        let reaped = self.reap();
        self.notice_deaths();
        // Only those that had ended before the watermark are sure to be drained by this round.
        let finishing: Vec<_> = self.processes.iter().map(|process| process.life != Life::Running).collect();
        self.timebase.advance();
        let now_ns = self.timebase.now_ns();
        for hello in self.listener.accept() {
            self.admit(hello);
        }
        if let (Some(waits), Some(sampler)) = (&mut self.waits, &mut self.sampler) {
            waits.round(&mut Round { timebase: &self.timebase, sampler, writer: &mut self.writer });
        }

        self.processes.iter_mut().for_each(Process::collect_chunks);
        let mut streams: Vec<_> = self.processes.iter_mut().flat_map(Process::streams).collect();
        merge::drain(&mut streams, &self.timebase, &mut self.writer);
        self.processes.iter_mut().for_each(|process| process.write_polled(now_ns, &mut self.writer));
        self.processes.iter_mut().for_each(Process::forget_ended_threads);
        self.processes.iter().flat_map(Process::take_pictures).for_each(|picture| companion.picture(picture));
        self.follow_overdue_frames(now_ns);

        let mut finishing = finishing.into_iter();
        for process in self.processes.extract_if(.., |_| finishing.next() == Some(true)) {
            let (pid, died) = (process.pid, process.life == Life::Dead);
            if died && pid != self.launched {
                let status = reaped.get(&pid).copied().or_else(|| process.exit_status());
                self.writer.fact(Fact::Exit(Exit { pid, time_ns: now_ns, status, launched: false }));
            }
            process.finish(&self.timebase, &mut self.writer);
            self.overdue.forget(pid);
            if died {
                self.writer.forget_process(pid);
            }
        }
        if let Some(&status) = reaped.get(&self.launched).filter(|_| self.ended.is_none()) {
            self.ended = Some((status, now_ns));
            self.writer.fact(Fact::Exit(Exit {
                pid: self.launched,
                time_ns: now_ns,
                status: Some(status),
                launched: true,
            }));
        }
        self.take_from(companion, false);
        self.writer.tick(now_ns);
        let controls: Vec<_> =
            self.processes.iter().filter_map(|process| Some((process.pid, process.control()?))).collect();
        companion.steer(now_ns, &controls);
    }

    /// Takes more stacks while a frame is late, and writes those that have been unwound.
    fn follow_overdue_frames(&mut self, now_ns: u64) {
        let Some(sampler) = &mut self.sampler else { return };
        for process in &self.processes {
            self.overdue.note(
                process.pid,
                self.writer.progress(process.pid).frames(),
                process.last_boundary_ns(),
            );
        }
        let is_overdue = self.overdue.is_any(now_ns);
        if let Some(waits) = &self.waits {
            waits.set_overdue(is_overdue);
            sampler.sample_overdue(is_overdue.then(|| waits.running_threads()).as_deref());
        }
        sampler.write_found(&mut self.writer);
    }

    fn take_from(&mut self, companion: &mut dyn Companion, is_last: bool) {
        let (facts, samples) = companion.contribute(self.timebase.origin_ns, is_last);
        facts.into_iter().for_each(|fact| self.writer.fact(fact));
        samples
            .into_iter()
            .for_each(|sample| self.writer.event(&mut self.device, EventKind::Counters(sample.into())));
    }

    fn reap(&mut self) -> HashMap<u32, Status> {
        let mut reaped = HashMap::new();
        loop {
            match rustix::process::wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    reaped.insert(pid.as_raw_nonzero().get() as u32, status_from_wait(status.as_raw()))
                }
                none => {
                    self.has_children = none.is_ok();
                    return reaped;
                }
            };
        }
    }

    fn admit(&mut self, Hello { pid, memory }: Hello) {
        for earlier in
            self.processes.iter_mut().filter(|process| process.pid == pid && process.life == Life::Running)
        {
            earlier.life = Life::Replaced;
        }
        let memory = memory.ok_or(io::Error::other("its memory could not be shared; check `ulimit -a`"));
        match memory.and_then(|memory| Process::attach(pid, &memory)) {
            Ok(process) => {
                if let Some(sampler) = &mut self.sampler {
                    sampler.see(pid, self.timebase.now_ns());
                }
                self.processes.push(process);
            }
            Err(cause) => self
                .writer
                .fact(Fact::Missing { message: format!("the calls of process {pid} are missing: {cause}") }),
        }
        self.writer.fact(Fact::Process(capture::Process { pid, command: procfs::words(pid, "cmdline") }));
    }

    fn pass_on_signals(&mut self, companion: &mut dyn Companion) {
        let now_ns = self.timebase.now_ns();
        while let Some(signal) = self.signals.next() {
            if signal.asks_to_stop() {
                self.stop_asked_ns = Some(now_ns);
            } else if self.writer.is_endless && signal.number == libc::SIGUSR1 {
                companion.notice(Notice::AskedToSave);
                continue;
            }
            if !signal.from_terminal && self.forwarding.iter().all(|&(number, _)| number != signal.number) {
                self.forwarding.push((signal.number, now_ns + FORWARDING_DELAY_NS));
            }
        }
        let due: Vec<_> = self.forwarding.extract_if(.., |(_, due_ns)| *due_ns <= now_ns).collect();
        for (signal, _) in due {
            match self.ended {
                None => {
                    signals::send(self.launched, signal);
                    self.sent_to_launcher = Some(signal);
                }
                Some(_) => self.processes.iter().for_each(|process| signals::send(process.pid, signal)),
            }
        }
        // A launcher script that dies of a signal does not pass it on.
        if let Some((Status::Signal(fatal), _)) = self.ended
            && self.sent_to_launcher.take() == Some(fatal)
        {
            self.processes.iter().for_each(|process| signals::send(process.pid, fatal));
        }
    }

    fn finish(mut self) -> io::Result<W> {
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
            self.obstacles.into_iter().for_each(|obstacle| self.writer.fact(Fact::Obstacle(obstacle)));
        }
        self.writer.finish()
    }
}
