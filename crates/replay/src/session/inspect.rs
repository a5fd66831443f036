//! The questions of a frame debugger.

use super::Replayer;
use super::job::{Job, Question};
use crate::gl::state::Target;
use crate::inspection::{Mesh, MeshStage, Moment, PixelEvent, PixelQuery, Spot};
use crate::outline::Step;
use crate::tape::Tape;
use crate::{Error, Fidelity};
use framelight_capture::{CallId, FrameNumber};
use std::ops::RangeInclusive;
use std::path::Path;

/// The histories of no more pixels than this are joined.
const MOST_SOURCES: usize = 8;

impl Replayer<'_> {
    /// From a frame's first call to the one that ends it.
    fn calls_of(&self, frame: FrameNumber) -> Result<RangeInclusive<CallId>, Error> {
        let calls = Tape::new(self.capture, self.pid).calls_of(frame);
        calls.filter(|_| self.capture.presented(self.pid, frame).is_some()).ok_or(Error::NoSuchFrame)
    }

    /// Its thumbnails are written to `folder`, if that is given.
    pub fn outline(&self, frame: FrameNumber, folder: Option<&Path>) -> Result<(Vec<Step>, Fidelity), Error> {
        self.ask(Job::Ask(Question::Outline { calls: self.calls_of(frame)?, folder: folder.map(Into::into) }))
    }

    pub fn mesh(&self, moment: Moment, stage: MeshStage) -> Result<(Mesh, Fidelity), Error> {
        let tape = Tape::new(self.capture, self.pid);
        let runs = moment.runs();
        let frame = tape.with_call(runs, |command| Ok(command.frame))?;
        let calls = tape.calls_of(frame).filter(|calls| calls.contains(&runs)).unwrap_or(runs..=runs);
        self.ask(Job::Ask(Question::Mesh { calls, moment, stage }))
    }

    /// What happened to a pixel in a frame, and to those that were copied to it, in the order in which it ran. With
    /// no `target`, it is a pixel of the frame's picture.
    pub fn pixel(
        &self,
        frame: FrameNumber,
        target: Option<String>,
        at: [u32; 2],
    ) -> Result<(Vec<PixelEvent>, Fidelity), Error> {
        let calls = self.calls_of(frame)?;
        let ask = |target, at| {
            self.ask::<Vec<PixelEvent>>(Job::Ask(Question::Pixel(PixelQuery {
                calls: calls.clone(),
                target,
                at,
            })))
        };
        let (mut events, fidelity) = ask(target, at)?;
        // A window's first frame begins with whatever its memory held.
        if let Some(first) =
            events.first_mut().filter(|first| frame == FrameNumber(0) && first.spot.target == Target::WINDOW)
        {
            first.before = None;
        }
        let mut followed: Vec<Spot> = events.first().map(|event| event.spot.clone()).into_iter().collect();
        while followed.len() <= MOST_SOURCES {
            let mut copies =
                events.iter().rev().filter_map(|event| Some((event.source.clone()?, event.order())));
            let Some((source, copied)) = copies.find(|(source, _)| !followed.contains(source)) else { break };
            let earlier = match ask(Some(source.target.clone()), source.at) {
                Ok((earlier, _)) => earlier,
                // A blit may read from outside its source, and nothing may have touched that in this frame.
                Err(Error::NoSuchPixel { .. } | Error::NoSuchTarget(_)) => Vec::new(),
                Err(error) => return Err(error),
            };
            events.extend(earlier.into_iter().filter(|event| event.order() < copied));
            events.sort_by_key(PixelEvent::order);
            followed.push(source);
        }
        Ok((events, fidelity))
    }
}
