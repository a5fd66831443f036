//! Answers one question about a frame after another, going forward and back.
//!
//! Going forward only runs the calls between. To go back, it takes a checkpoint as each frame that is asked about
//! begins. A snapshot may lack something that the frame needs. So before a checkpoint is relied on, it must lead to
//! the very state that was first read after it.

use super::job::Question;
use crate::backend::Inspectable;
use crate::inspection::Moment;
use crate::outline::Outliner;
use crate::state::Files;
use crate::tape::Tape;
use crate::{Error, Fidelity, State};
use framelight_capture::{CallId, Command, FrameNumber};
use serde_json::{Value, json};
use std::ops::RangeInclusive;

struct Mark<'a> {
    tape: Tape<'a>,
    frame: FrameNumber,
    /// The first state that was read after it, which no rewind had a part in.
    witness: Option<(Moment, State)>,
    is_proven: bool,
}

pub struct Stepper<'a> {
    backend: &'a mut dyn Inspectable,
    tape: Tape<'a>,
    steps_back: bool,
    mark: Option<Mark<'a>>,
}

impl<'a> Stepper<'a> {
    pub fn new(backend: &'a mut dyn Inspectable, tape: Tape<'a>, steps_back: bool) -> Self {
        Self { backend, tape, steps_back, mark: None }
    }

    /// Its calls are those that have been run since the last time.
    pub fn take_fidelity(&mut self) -> Fidelity {
        let fidelity = self.backend.fidelity();
        Fidelity { calls: std::mem::take(&mut fidelity.calls), ..fidelity.clone() }
    }

    /// It is `None` if only a replay from the start can tell.
    pub fn answer(&mut self, question: &Question) -> Result<Option<Value>, Error> {
        match question {
            Question::State { moment, images } => {
                Ok(self.state(*moment, &Files { folder: images.as_deref() })?.map(|state| json!(state)))
            }
            Question::Pixel(query) => {
                self.in_frame(&query.calls, |backend, tape| Ok(json!(backend.pixel(tape, query)?)))
            }
            Question::Mesh { calls, moment, stage } => {
                self.in_frame(calls, |backend, tape| Ok(json!(backend.mesh(tape, *moment, *stage)?)))
            }
            Question::Outline { calls, folder } => self.in_frame(calls, |backend, tape| {
                let mut outliner = Outliner::new(folder.as_deref());
                backend.outline(tape, *calls.end(), &mut outliner)?;
                Ok(json!(outliner.finish()))
            }),
        }
    }

    fn state(&mut self, moment: Moment, files: &Files) -> Result<Option<State>, Error> {
        let call = moment.runs();
        let can_reach = |stepper: &Self| stepper.backend.can_reach(&stepper.tape, call);
        let tape = self.tape;
        if !tape.with_call(call, |asked| self.go_before(asked, can_reach))? {
            return Ok(None);
        }
        let state = self.read(moment, files)?;
        if let Some(mark) = self.mark.as_mut().filter(|mark| mark.tape.next_call <= call) {
            mark.witness.get_or_insert_with(|| (moment, state.clone()));
        }
        Ok(Some(state))
    }

    /// Asks something of the back end from the start of the frame with these calls.
    fn in_frame(
        &mut self,
        calls: &RangeInclusive<CallId>,
        ask: impl FnOnce(&mut dyn Inspectable, &mut Tape) -> Result<Value, Error>,
    ) -> Result<Option<Value>, Error> {
        if !self.go_to_frame(*calls.start())? {
            return Ok(None);
        }
        let answer = ask(self.backend, &mut self.tape);
        let can_go_on = answer.as_ref().err().is_none_or(Error::is_about_question);
        if can_go_on && self.mark.as_ref().is_some_and(|mark| mark.witness.is_none()) {
            // Without a witness, the next question about this frame would start from the first call.
            let _ = self.state((*calls.end()).into(), &Files { folder: None });
        }
        answer.map(Some)
    }

    fn read(&mut self, moment: Moment, files: &Files) -> Result<State, Error> {
        let frame = self.tape.with_call(moment.runs(), |command| Ok(command.frame))?;
        let state = self.backend.state(&mut self.tape, moment, files)?;
        Ok(State { call: moment.call, frame: self.tape.capture.presented(self.tape.pid, frame), ..state })
    }

    /// Stops just before the first call of a frame.
    fn go_to_frame(&mut self, first: CallId) -> Result<bool, Error> {
        let is_before = |stepper: &Self| {
            stepper.tape.next_call <= first && stepper.backend.can_reach(&stepper.tape, first)
        };
        let tape = self.tape;
        if !tape.with_call(first, |asked| self.go_before(asked, is_before))? {
            return Ok(false);
        }
        self.tape.play_while(|command| command.id < first, |command| self.backend.run(command))?;
        Ok(true)
    }

    /// Goes back unless `is_before` holds, and takes a checkpoint if that call's frame has none.
    fn go_before(&mut self, asked: &Command, is_before: impl Fn(&Self) -> bool) -> Result<bool, Error> {
        if !is_before(self) && !self.go_back(asked.id, is_before)? {
            return Ok(false);
        }
        let is_marked = self.mark.as_ref().is_some_and(|mark| mark.frame >= asked.frame);
        if !self.steps_back || is_marked || self.tape.next_call > asked.id {
            return Ok(true);
        }
        self.tape.play_while(|command| command.frame < asked.frame, |command| self.backend.run(command))?;
        if self.backend.mark()? {
            self.mark = Some(Mark { tape: self.tape, frame: asked.frame, witness: None, is_proven: false });
        }
        Ok(true)
    }

    /// Returns whether it could go back to before that call.
    fn go_back(&mut self, call: CallId, is_before: impl Fn(&Self) -> bool) -> Result<bool, Error> {
        let Some(mut mark) = self.mark.take().filter(|mark| mark.tape.next_call <= call) else {
            return Ok(false);
        };
        if !mark.is_proven {
            let Some((moment, witness)) = &mark.witness else { return Ok(false) };
            self.backend.rewind()?;
            self.tape = mark.tape;
            let again = self.read(*moment, &Files { folder: None });
            if !again.is_ok_and(|again| again.changes_since(witness).is_empty()) {
                return Ok(false);
            }
            mark.is_proven = true;
        }
        if !is_before(self) {
            self.backend.rewind()?;
            self.tape = mark.tape;
        }
        self.mark = Some(mark);
        Ok(true)
    }
}
