//! One recording, from starting the program to closing the file.
//!
//! [`record`] sets everything up in the order that the program needs: the signals, the socket that probes
//! connect to, the capture's header, and the sources of waits and stacks. It then starts the program, and
//! `rounds` does the rest.

mod forwarding;
mod install;
mod launch;
mod listener;
mod observer;
mod obstacles;
mod rounds;
mod signals;
mod symbol_versions;

pub use install::{Probe, ProbeError};
pub use launch::{Program, ProgramError};
pub use observer::{Notice, Observer, Order, Standing};

use crate::decode::mid_run::Captures;
use crate::sources::sampling::Sampler;
use crate::sources::waits::{SharedBoard, Waits};
use crate::timebase::{Timebase, tick_source};
use framelight_capture::{Fact, Recording, Sampling, Status, Vocabulary, Writer, built_in_tracks};
use framelight_wire::address::Address;
use framelight_wire::options::Options;
use listener::Listener;
use rounds::{Session, Setup};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use signals::Signals;
use std::io::{self, Write};
use std::time::SystemTime;

/// What frames have in common is packed only within a block, so a slow program needs longer blocks.
const REPLAYABLE_BLOCK_AGE_NS: u64 = 1_000_000_000;

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error(transparent)]
    Program(#[from] ProgramError),
    #[error("cannot set up the recorder: {0}")]
    Setup(#[from] io::Error),
}

pub struct Outcome {
    /// How the launched process ended. If it was left running, that counts as success.
    pub status: Status,
    /// The recorder had a signal that asks a process to end.
    pub was_told_to_stop: bool,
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
    observer: &mut dyn Observer,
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
    let obstacle = obstacles::of_program(&program.path, &program.command_line());
    // Where the board cannot be made, the calls are still worth having. The report says what is lacking.
    let needs_board = program.follows_waits || program.is_sampled;
    let board = if needs_board { SharedBoard::create(&listener.token).ok() } else { None };
    let follows_waits = program.follows_waits && board.is_some();
    let sampler = if follows_waits || program.is_sampled {
        Some(Sampler::start(timebase.origin_ns, program.is_sampled))
    } else {
        None
    };
    let sampling = sampler.as_ref().map_or(Sampling::Off, |sampler| sampler.sampling);
    write_header(&mut writer, program, follows_waits, sampling, timebase.origin_ns);

    let mut board_path = String::new();
    let mut waits = None;
    if let Some(board) = board {
        board_path = board.path();
        listener.board = Some(board.file.try_clone()?);
        waits = Some(Waits::new(board, &timebase));
    }
    let is_mid_run = program.options.has(Options::MID_RUN);
    let mut captures = None;
    if is_mid_run {
        let wants_first_frame = program.frames.iter().any(|span| span.contains(&0));
        captures = Some(Captures::new(wants_first_frame).into());
    }
    if program.starts_paused || is_mid_run {
        writer.pause(0);
        if let Some(waits) = &waits {
            waits.set_paused(true);
        }
    }
    let address_options = probe_options(program, follows_waits, sampler.as_ref());
    let address = Address {
        ticks: timebase.source,
        gpu: program.gpu,
        options: address_options,
        board: &board_path,
        paused: program.paused,
        token: &listener.token,
        socket: &listener.name,
    };
    let can_preload = !obstacle.as_ref().is_some_and(obstacles::forbids_preload);
    let launched = program.start(can_preload.then_some((probe, address)), signals.original)?;
    raise_descriptor_limit();

    let mut session = Session::new(Setup {
        launched,
        obstacle,
        sampler,
        waits,
        listener,
        timebase,
        writer,
        signals,
        captures,
        can_probes_rest: Options::PASSIVE.contains(address_options),
    });
    let status = session.run(probe, observer);
    Ok(Outcome {
        status,
        was_told_to_stop: session.was_told_to_stop(),
        write_error: session.finish(observer).err(),
    })
}

fn write_header(
    writer: &mut Writer<impl Write>,
    program: &Program,
    follows_waits: bool,
    sampling: Sampling,
    origin_ns: u64,
) {
    writer.fact(Fact::Recording(Recording {
        command: program.recorded_as.clone().unwrap_or_else(|| program.command_line()),
        writer: env!("CARGO_PKG_VERSION").into(),
        replayable: program.options.has(Options::REPLAYABLE),
        in_parts: program.options.has(Options::MID_RUN),
        trimmed: false,
        checked: program.options.has(Options::CHECKS),
        untimed: false,
        follows_waits,
        sampling: Some(sampling),
        target_frame_ns: program.target_frame_ns,
        frames_at: program.frames_at.clone(),
        recorder_pid: Some(std::process::id()),
        origin_monotonic_ns: origin_ns,
        origin_unix_ns: SystemTime::UNIX_EPOCH.elapsed().map_or(0, |since| since.as_nanos() as u64),
    }));
    for track in built_in_tracks() {
        writer.fact(Fact::Track(track));
    }
    writer.flush();
}

/// The program's options, with those that depend on what the recorder could set up.
fn probe_options(program: &Program, follows_waits: bool, sampler: Option<&Sampler>) -> Options {
    let mut options = program.options;
    if follows_waits {
        options |= Options::WAITS;
    }
    if program.needs_frame_terminator() {
        options |= Options::OVERRIDES;
    }
    if program.is_sampled {
        options |= Options::CALLERS;
        if sampler.is_some_and(|sampler| !sampler.is_by_kernel) {
            options |= Options::SAMPLES;
        }
    }
    options
}

/// Each recorded process costs a descriptor. This comes after the launch, so the program keeps the user's limit.
fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum });
}
