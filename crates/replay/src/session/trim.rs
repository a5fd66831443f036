//! Cuts a capture down to some frames and what they depend on.
//!
//! What a frame depends on cannot always be told from its calls: it may show what earlier frames drew.
//! So the smallest guess is tried first, and each is replayed until one draws the same pixels. OpenGL's calls
//! are chosen by `gl::prune`. For Vulkan the child takes a snapshot, as a capture in mid-run does.

use super::job::Job;
use super::{Replayer, Session};
use crate::gl::prune::{self, Guess};
use crate::readings::Readings;
use crate::{Error, Fidelity, Frames, PlayOptions};
use framelight_capture::{CallId, Capture, Command, Copier, Ending, Fact, Recording};
use framelight_files::Output;
use serde::Serialize;
use std::fs::File;
use std::io::{self, BufWriter};
use std::path::Path;

#[rustfmt::skip]
const GUESSES: [Guess; 5] = [
    Guess { earlier_frames: 0, keeps_offscreen: false },
    Guess { earlier_frames: 2, keeps_offscreen: false },
    Guess { earlier_frames: 2, keeps_offscreen: true },
    Guess { earlier_frames: 32, keeps_offscreen: true },
    Guess { earlier_frames: u64::MAX, keeps_offscreen: true },
];

#[derive(Serialize)]
pub struct Trimmed {
    pub frames: u64,
    pub calls: u64,
    pub bytes: u64,
    /// It was replayed, and its frames have the pixels that the whole capture's have.
    pub is_identical: bool,
}

impl Replayer<'_> {
    /// Gives each command of the process, up to the end of the last of `frames`, and whether it lies in a pause.
    fn for_each_needed(&self, frames: &Frames, mut visit: impl FnMut(&Command, bool)) {
        let is_needed =
            |frame| frames.next_from(frame).and_then(|next| self.capture.presented(self.pid, next)).is_some();
        for block in self.capture.replayed_blocks() {
            for command in
                block.commands(self.capture.names()).filter(|command| command.thread.pid == self.pid)
            {
                if !is_needed(command.frame) {
                    return;
                }
                visit(&command, block.is_paused);
            }
        }
    }

    /// Writes one guess, and returns how many calls it has. The frames keep their numbers. What they depend on goes into
    /// a pause before them, so that it is replayed but counts as no part of them.
    fn write(&self, frames: &Frames, guess: Guess, out: &File) -> io::Result<u64> {
        let keeps = prune::choose(self.capture.names(), frames, guess, |visit| {
            self.for_each_needed(frames, |command, _| visit(command))
        });
        let facts = self.capture.facts();
        let pid = self.pid;
        let recording = Recording { trimmed: true, ..facts.recording.clone() };
        let mut copier = Copier::new(self.capture, pid, recording, BufWriter::new(out))?;
        for context in facts.contexts.iter().filter(|context| context.pid == pid) {
            copier.writer.fact(Fact::Context(context.clone()));
        }
        let mut readings = Readings::of(self.capture, pid);
        let mut copy_readings = |copier: &mut Copier<_>, before: CallId| {
            for (thread, kind) in readings.before(before) {
                copier.event(thread, kind);
            }
        };
        let mut place = 0;
        let mut end_of_last_ns = 0;
        self.for_each_needed(frames, |command, is_in_pause| {
            let is_wanted = !is_in_pause && frames.contains(command.frame);
            if !is_wanted {
                copier.writer.pause(end_of_last_ns);
            } else if command.has_id {
                copier.writer.resume(command.start_ns.max(end_of_last_ns));
                copy_readings(&mut copier, command.id);
            }
            if keeps.contains(place) && (command.presents.is_none() || is_wanted) {
                copier.writer.skip_to_frame(pid, frames.next_from(command.frame).unwrap_or_default());
                copier.copy(command);
            }
            if is_wanted && let Ending::Returned { duration_ns } = command.ending {
                end_of_last_ns = end_of_last_ns.max(command.start_ns + duration_ns);
            }
            // The reading that ends a frame follows its present.
            if is_wanted && command.presents.is_some() {
                copy_readings(&mut copier, command.id.next());
            }
            place += 1;
        });
        let calls = copier.writer.calls();
        copier.writer.finish()?;
        Ok(calls)
    }

    pub fn trim(&self, frames: &Frames, out: &Path) -> Result<(Trimmed, Fidelity), Error> {
        let pictures = |replayer: Replayer| {
            replayer.play(PlayOptions {
                frames: Some(frames.clone()),
                wants_hashes: true,
                ..PlayOptions::default()
            })
        };
        let failed = |cause| Error::writing(out, cause);
        let output = Output::create(out).map_err(failed)?;
        let (whole, fidelity) = pictures(*self)?;
        let suits = |guess: &Guess| !self.is_vulkan || guess.earlier_frames == 0 || guess.keeps_offscreen;
        let mut attempts = GUESSES.into_iter().filter(suits).peekable();
        while let Some(guess) = attempts.next() {
            let file = tempfile::NamedTempFile::new()?;
            let calls = if self.is_vulkan {
                let job = Job::Trim {
                    frames: frames.clone(),
                    earlier_frames: guess.earlier_frames,
                    out: file.path().into(),
                };
                self.ask(job)?.0
            } else {
                self.write(frames, guess, file.as_file())?
            };
            let capture = &Capture::open(file.path())?;
            let session = &Session::new(self.session.launch);
            let is_identical = pictures(Replayer { capture, session, ..*self }).is_ok_and(|(cut, own)| {
                cut.pictures == whole.pictures
                    && (!self.is_vulkan || own.changed_readbacks <= fidelity.changed_readbacks)
            });
            if is_identical || attempts.peek().is_none() {
                let bytes = io::copy(&mut file.reopen()?, &mut output.file()).map_err(failed)?;
                output.finish().map_err(failed)?;
                return Ok((Trimmed { frames: whole.wanted_frames, calls, bytes, is_identical }, fidelity));
            }
        }
        unreachable!("the last guess is always taken")
    }
}
