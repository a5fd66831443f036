//! OpenGL's player, as a session's back end.

use super::player::Player;
use super::{inspect, state};
use crate::backend::{Backend, Inspectable, Shot};
use crate::inspection::{Mesh, MeshStage, Moment, PixelEvent, PixelQuery};
use crate::outline::Outliner;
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

    fn mark(&mut self) -> Result<bool, Error> {
        self.take_checkpoint()
    }

    fn rewind(&mut self) -> Result<(), Error> {
        self.restore_checkpoint()
    }
}

/// OpenGL has no submits.
fn call_of(moment: Moment) -> Result<CallId, Error> {
    match moment.submit {
        Some(submit) => Err(Error::NotInSubmit { call: moment.call, submit }),
        None => Ok(moment.call),
    }
}

impl Inspectable for Player<'_> {
    fn can_reach(&self, tape: &Tape, call: CallId) -> bool {
        !self.is_disturbed && tape.next_call <= call.next()
    }

    fn state(&mut self, tape: &mut Tape, moment: Moment, files: &Files) -> Result<State, Error> {
        let start = *tape;
        start.with_call(call_of(moment)?, |asked| state::after(self, tape, asked, files))
    }

    fn pixel(&mut self, tape: &mut Tape, query: &PixelQuery) -> Result<Vec<PixelEvent>, Error> {
        inspect::history(self, tape, query)
    }

    fn mesh(&mut self, tape: &mut Tape, moment: Moment, stage: MeshStage) -> Result<Mesh, Error> {
        inspect::mesh(self, tape, call_of(moment)?, stage)
    }

    fn outline(&mut self, tape: &mut Tape, end: CallId, outliner: &mut Outliner) -> Result<(), Error> {
        inspect::outline(self, tape, end, outliner)
    }
}
