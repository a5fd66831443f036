//! OpenGL's player, as a session's back end.

use super::player::Player;
use super::state;
use crate::backend::{Backend, Shot};
use crate::state::Files;
use crate::tape::Tape;
use crate::{Error, Fidelity, State};
use framelight_capture::{CallId, Command};

impl Backend for Player<'_> {
    #[inline]
    fn run(&mut self, command: &Command) -> Result<(), Error> {
        Player::run(self, command)
    }

    fn present(&mut self, command: &Command, shot: Shot) -> Result<Option<String>, Error> {
        self.bind(command)?;
        let image = command.presents.and_then(|surface| self.windows.picture(surface));
        Player::run(self, command)?;
        image.map(|image| shot.take(&image)).transpose()
    }

    fn finish(&mut self) -> Result<(), Error> {
        self.windows.finish();
        Ok(())
    }

    fn fidelity(&mut self) -> &mut Fidelity {
        &mut self.fidelity
    }

    fn stop_checking(&mut self) {
        self.checks_pictures = false;
    }

    fn state(&mut self, tape: &mut Tape, asked: &Command, files: &Files) -> Result<State, Error> {
        state::after(self, tape, asked, files)
    }

    fn can_reach(&self, tape: &Tape, call: CallId) -> bool {
        !self.is_disturbed && tape.next_call <= call.next()
    }

    fn mark(&mut self) -> Result<bool, Error> {
        self.take_checkpoint()
    }

    fn rewind(&mut self) -> Result<(), Error> {
        self.restore_checkpoint()
    }
}
