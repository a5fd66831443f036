//! Reads the state at one call after another, forward and back.
//!
//! Going forward only runs the calls between. To go back, it takes a checkpoint as each frame that is asked about
//! begins. A snapshot may lack something that the frame needs. So before a checkpoint is relied on, it must lead to
//! the very state that was first read after it.

use crate::backend::Backend;
use crate::state::Files;
use crate::tape::Tape;
use crate::{Error, Fidelity, State};
use framelight_capture::{CallId, Command, FrameNumber};

struct Mark<'a> {
    tape: Tape<'a>,
    frame: FrameNumber,
    /// The first state that was read after it, which no rewind had a part in.
    witness: Option<State>,
    is_proven: bool,
}

pub struct Stepper<'a> {
    backend: &'a mut dyn Backend,
    tape: Tape<'a>,
    steps_back: bool,
    mark: Option<Mark<'a>>,
}

impl<'a> Stepper<'a> {
    pub fn new(backend: &'a mut dyn Backend, tape: Tape<'a>, steps_back: bool) -> Self {
        Self { backend, tape, steps_back, mark: None }
    }

    /// Its calls are those that have been run since the last time.
    pub fn take_fidelity(&mut self) -> Fidelity {
        let fidelity = self.backend.fidelity();
        Fidelity { calls: std::mem::take(&mut fidelity.calls), ..fidelity.clone() }
    }

    /// `None` if only a replay from the start can tell.
    pub fn state(&mut self, call: CallId, files: &Files) -> Result<Option<State>, Error> {
        let tape = self.tape;
        tape.with_call(call, |asked| {
            if !self.backend.can_reach(&self.tape, call) && !self.go_back(call)? {
                return Ok(None);
            }
            self.mark_frame_of(asked)?;
            let state = self.read(asked, files)?;
            if let Some(mark) = self.mark.as_mut().filter(|mark| mark.tape.next_call <= call) {
                mark.witness.get_or_insert_with(|| state.clone());
            }
            Ok(Some(state))
        })
    }

    fn read(&mut self, asked: &Command, files: &Files) -> Result<State, Error> {
        let state = self.backend.state(&mut self.tape, asked, files)?;
        Ok(State { call: asked.id, frame: self.tape.capture.presented(self.tape.pid, asked.frame), ..state })
    }

    fn mark_frame_of(&mut self, asked: &Command) -> Result<(), Error> {
        let is_marked = self.mark.as_ref().is_some_and(|mark| mark.frame >= asked.frame);
        if !self.steps_back || is_marked || self.tape.next_call > asked.id {
            return Ok(());
        }
        self.tape.play_while(|command| command.frame < asked.frame, |command| self.backend.run(command))?;
        if self.backend.mark()? {
            self.mark = Some(Mark { tape: self.tape, frame: asked.frame, witness: None, is_proven: false });
        }
        Ok(())
    }

    /// Returns whether it could go back to before that call.
    fn go_back(&mut self, call: CallId) -> Result<bool, Error> {
        let Some(mut mark) = self.mark.take().filter(|mark| mark.tape.next_call <= call) else {
            return Ok(false);
        };
        if !mark.is_proven {
            let Some(witness) = &mark.witness else { return Ok(false) };
            self.backend.rewind()?;
            self.tape = mark.tape;
            let again = mark.tape.with_call(witness.call, |asked| self.read(asked, &Files { folder: None }));
            if !again.is_ok_and(|again| again.changes_since(witness).is_empty()) {
                return Ok(false);
            }
            mark.is_proven = true;
        }
        if !self.backend.can_reach(&self.tape, call) {
            self.backend.rewind()?;
            self.tape = mark.tape;
        }
        self.mark = Some(mark);
        Ok(true)
    }
}
