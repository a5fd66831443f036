//! Plays a capture through: takes its frames' pictures, and runs some of them again and again.

use crate::backend::{Backend, Shot};
use crate::set_up::SetUp;
use crate::tape::Tape;
use crate::{Error, Frames};
use framelight_capture::{Command, FrameNumber};
use serde::{Deserialize, Serialize};
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::time::Instant;

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct PlayOptions {
    /// Those to take pictures of, or to loop. It stops after the last. With none it plays to the end.
    pub frames: Option<Frames>,
    pub screenshots: Option<PathBuf>,
    /// Screenshots are shrunk to this many pixels a side.
    pub longest_side: Option<u32>,
    pub wants_hashes: bool,
    /// How many times to run the frames again, once they have been played.
    pub loops: u64,
    pub in_window: bool,
}

#[derive(Default, Serialize, Deserialize)]
pub struct PlayResult {
    pub frames: u64,
    /// How many of them were among those asked for.
    pub wanted_frames: u64,
    pub duration_ns: u64,
    /// The frames that were pictured, each with a hash of its pixels.
    pub pictures: Vec<(FrameNumber, String)>,
    /// The frames and the calls in one pass of the loop, and the time of each pass, to the GPU's end.
    pub looped_frames: u64,
    pub looped_calls: u64,
    pub loop_ns: Vec<u64>,
}

impl PlayOptions {
    fn wants(&self, frame: FrameNumber) -> bool {
        self.frames.as_ref().is_none_or(|frames| frames.contains(frame))
    }

    pub(crate) fn takes_pictures(&self) -> bool {
        self.screenshots.is_some() || self.wants_hashes
    }
}

pub fn play(backend: &mut impl Backend, mut tape: Tape, options: &PlayOptions) -> Result<PlayResult, Error> {
    let start = Instant::now();
    let mut result = PlayResult::default();
    let mut loop_start = None;
    let mut is_over = false;
    let mut set_up = SetUp::default();
    tape.play(|command, place| {
        if is_over {
            return Ok(ControlFlow::Break(()));
        }
        // A pause only sets up the frames after it, so the frames on each side of one are looped by themselves.
        if place.is_in_pause()
            && let Some(start) = loop_start.take()
        {
            loop_between(backend, &start, place, options, &mut result)?;
        }
        if options.loops > 0
            && !set_up.includes(command, place, backend)
            && loop_start.is_none()
            && options.wants(command.frame)
        {
            loop_start = Some(*place);
            if backend.loops_from_checkpoint() && !backend.mark()? {
                return Err(Error::CannotLoop(command.frame));
            }
        }
        if command.presents.is_none() {
            return backend.run(command).map(ControlFlow::Continue);
        }
        result.wanted_frames += u64::from(options.wants(command.frame));
        if options.wants(command.frame) && options.takes_pictures() {
            let file = options
                .screenshots
                .as_ref()
                .map(|folder| folder.join(format!("frame-{:06}.png", command.frame)));
            let hash = backend
                .present(command, Shot { file: file.as_deref(), longest_side: options.longest_side })?;
            result.pictures.extend(hash.map(|hash| (command.frame, hash)));
        } else {
            backend.run(command)?;
        }
        result.frames += 1;
        is_over = options.frames.as_ref().is_some_and(|frames| frames.ends_by(command.frame));
        Ok(ControlFlow::Continue(()))
    })?;
    backend.finish()?;
    let looping_ns: u64 = result.loop_ns.iter().sum();
    result.duration_ns = (start.elapsed().as_nanos() as u64).saturating_sub(looping_ns);
    if options.frames.is_some() && result.wanted_frames == 0 {
        return Err(Error::NoSuchFrame);
    }
    if let Some(start) = loop_start {
        loop_between(backend, &start, &tape, options, &mut result)?;
    }
    Ok(result)
}

/// Loops the wanted frames between two places, which have just been played.
fn loop_between(
    backend: &mut impl Backend,
    start: &Tape,
    end: &Tape,
    options: &PlayOptions,
    result: &mut PlayResult,
) -> Result<(), Error> {
    backend.finish()?;
    start.with_commands_until(end, |mut commands| {
        let ends_wanted_frame =
            |command: &Command| command.presents.is_some() && options.wants(command.frame);
        let Some(last) = commands.iter().rposition(ends_wanted_frame) else { return Ok(()) };
        commands.truncate(last + 1);
        if !backend.loops_from_checkpoint() {
            commands.retain(|command| options.wants(command.frame));
        }
        run_loops(backend, &commands, options.loops, result)
    })
}

/// Adds the time of each pass to that of the same pass over any earlier frames.
fn run_loops(
    backend: &mut impl Backend,
    commands: &[Command],
    loops: u64,
    result: &mut PlayResult,
) -> Result<(), Error> {
    result.looped_frames += commands.iter().filter(|command| command.presents.is_some()).count() as u64;
    result.looped_calls += commands.iter().filter(|command| command.has_id).count() as u64;
    // What a later pass reads back, or leaves out, is no news.
    let first_pass = std::mem::take(backend.fidelity());
    backend.stop_checking();
    for pass in 0..loops as usize {
        if backend.loops_from_checkpoint() {
            backend.rewind()?;
        }
        let start = Instant::now();
        for command in commands {
            backend.run(command)?;
        }
        backend.finish()?;
        let ns = start.elapsed().as_nanos() as u64;
        match result.loop_ns.get_mut(pass) {
            Some(earlier_ns) => *earlier_ns += ns,
            None => result.loop_ns.push(ns),
        }
    }
    *backend.fidelity() = first_pass;
    Ok(())
}
