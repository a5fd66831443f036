//! A place among one process's commands, from which they can be played on.

use crate::Error;
use framelight_capture::{Block, CallId, Capture, Command, FrameNumber};
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::mpsc::sync_channel;

#[derive(Clone, Copy)]
pub struct Tape<'a> {
    pub capture: &'a Capture,
    pub pid: u32,
    /// The id of the next command.
    pub next_call: CallId,
    block: usize,
    /// How many of that block's commands lie behind, of any process.
    passed: usize,
}

impl<'a> Tape<'a> {
    pub fn new(capture: &'a Capture, pid: u32) -> Self {
        Self { capture, pid, next_call: CallId(0), block: 0, passed: 0 }
    }

    /// Whether the next command is one of those that a pause ends with, to make the objects of the frames after it.
    pub fn is_in_pause(&self) -> bool {
        self.capture.summary(self.block).is_some_and(|summary| summary.is_paused)
    }

    /// Gives each command in turn, with the place just before it, while another thread decodes the next block. A
    /// command at which `visit` breaks is still the next one.
    #[inline]
    pub fn play(
        &mut self,
        mut visit: impl FnMut(&Command, &Self) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let Self { capture, pid, block: first, .. } = *self;
        let (sender, receiver) = sync_channel(2);
        std::thread::scope(|scope| {
            scope.spawn(move || {
                for number in first..capture.summaries().len() {
                    let Some(block) = capture.replayed_block(number) else { continue };
                    block.unpack(capture.names());
                    if sender.send((number, block)).is_err() {
                        break;
                    }
                }
            });
            for (number, block) in receiver {
                if number != self.block {
                    self.block = number;
                    self.passed = 0;
                }
                for command in block.commands(capture.names()).skip(self.passed) {
                    self.next_call = command.id;
                    if command.thread.pid == pid && visit(&command, self)?.is_break() {
                        return Ok(());
                    }
                    self.passed += 1;
                    self.next_call += u64::from(command.has_id);
                }
            }
            Ok(())
        })
    }

    /// Runs each command for which `goes_on` holds, up to the first for which it does not.
    pub fn play_while(
        &mut self,
        mut goes_on: impl FnMut(&Command) -> bool,
        mut run: impl FnMut(&Command) -> Result<(), Error>,
    ) -> Result<(), Error> {
        self.play(|command, _| {
            if goes_on(command) {
                run(command).map(ControlFlow::Continue)
            } else {
                Ok(ControlFlow::Break(()))
            }
        })
    }

    /// Gives `action` the process's call with this id, wherever that is.
    pub fn with_call<R>(
        &self,
        call: CallId,
        action: impl FnOnce(&Command) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let block = self.capture.replayed_block(self.capture.seek(|summary| summary.calls.end <= call));
        let mut commands = block.iter().flat_map(|block| block.commands(self.capture.names()));
        let found =
            commands.find(|command| command.has_id && command.id == call && command.thread.pid == self.pid);
        action(&found.ok_or(Error::NoSuchCall(call))?)
    }

    /// The ids of a frame's first call and of its last, without those that only restore what it needs.
    pub fn calls_of(&self, frame: FrameNumber) -> Option<RangeInclusive<CallId>> {
        let mut found: Option<RangeInclusive<CallId>> = None;
        for (number, summary) in self.capture.summaries().enumerate() {
            let has_frame = summary
                .frames
                .iter()
                .any(|span| span.pid == self.pid && (span.before..=span.after).contains(&frame));
            if summary.is_paused || !has_frame {
                continue;
            }
            for command in self
                .capture
                .replayed_block(number)
                .iter()
                .flat_map(|block| block.commands(self.capture.names()))
            {
                if command.has_id && command.thread.pid == self.pid && command.frame == frame {
                    found = Some(found.map_or(command.id, |calls| *calls.start())..=command.id);
                }
            }
        }
        found
    }

    /// Gives `action` the commands from here up to `end`, all decoded beforehand.
    pub fn with_commands_until<R>(&self, end: &Self, action: impl FnOnce(Vec<Command>) -> R) -> R {
        let blocks: Vec<Block> =
            (self.block..=end.block).filter_map(|number| self.capture.replayed_block(number)).collect();
        let all = blocks.iter().flat_map(|block| block.commands(self.capture.names())).skip(self.passed);
        action(
            all.take_while(|command| command.id < end.next_call)
                .filter(|command| command.thread.pid == self.pid)
                .collect(),
        )
    }
}
