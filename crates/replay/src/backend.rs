//! What the player of each API does for a session.

use crate::image::Image;
use crate::inspection::{Mesh, MeshStage, Moment, PixelEvent, PixelQuery};
use crate::outline::Outliner;
use crate::state::Files;
use crate::tape::Tape;
use crate::{Error, Fidelity, State};
use framelight_capture::{CallId, Command};
use std::path::Path;

/// A player's progress, once it has left the calls behind.
pub const NO_CALL: CallId = CallId::MAX;

/// What becomes of a frame's picture.
pub struct Shot<'a> {
    pub file: Option<&'a Path>,
    /// The file's picture is shrunk to this many pixels a side.
    pub longest_side: Option<u32>,
}

impl Shot<'_> {
    /// Returns the picture's hash.
    pub fn take(&self, image: &Image) -> Result<String, Error> {
        match (self.file, self.longest_side) {
            (Some(file), Some(side)) => image.shrunk(side).save(file)?,
            (Some(file), None) => image.save(file)?,
            (None, _) => {}
        }
        Ok(image.hash())
    }
}

pub trait Backend {
    fn run(&mut self, command: &Command) -> Result<(), Error>;

    /// Runs a command that ends a frame. Returns the hash of the frame's picture, if it has one.
    fn present(&mut self, command: &Command, shot: Shot) -> Result<Option<String>, Error>;

    /// Waits for all that has been run.
    fn finish(&mut self) -> Result<(), Error>;

    fn fidelity(&mut self) -> &mut Fidelity;

    /// From now on, it takes no time to compare anything with the program's own run.
    fn stop_checking(&mut self) {}

    /// Takes a checkpoint in place of the last, and returns whether it could.
    fn mark(&mut self) -> Result<bool, Error> {
        Ok(false)
    }

    /// Puts everything back as it was at the checkpoint.
    fn rewind(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Whether frames can run again only after a rewind.
    fn loops_from_checkpoint(&self) -> bool {
        false
    }

    /// Whether a call only prepares the first frame of a part, although it is not in a pause.
    fn is_set_up(&self, _command: &Command) -> bool {
        false
    }
}

/// A back end that answers questions about a frame. For each of the last three, the tape is at the frame's start.
pub trait Inspectable: Backend {
    /// Whether it can answer for this call without a rewind.
    fn can_reach(&self, tape: &Tape, call: CallId) -> bool;

    /// Runs the tape as far as it must, and reads the state after the moment's call.
    fn state(&mut self, tape: &mut Tape, moment: Moment, files: &Files) -> Result<State, Error>;

    fn pixel(&mut self, tape: &mut Tape, query: &PixelQuery) -> Result<Vec<PixelEvent>, Error>;

    fn mesh(&mut self, tape: &mut Tape, moment: Moment, stage: MeshStage) -> Result<Mesh, Error>;

    /// `end` is the call that ends the frame.
    fn outline(&mut self, tape: &mut Tape, end: CallId, outliner: &mut Outliner) -> Result<(), Error>;
}
