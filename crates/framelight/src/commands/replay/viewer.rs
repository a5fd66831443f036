use super::{explain, launch, warnings};
use framelight_analysis::calls::with_call;
use framelight_capture::{CallId, Capture, FrameNumber};
use framelight_replay::{Error, Frames, PlayOptions, Replayer, Session};
use serde_json::{Value, json};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

/// Answers the viewer's questions that need a replay.
pub struct ForViewer {
    capture: Arc<Capture>,
    /// Thumbnails have their own, so that they do not cost the states their place.
    states: Session,
    thumbnails: Session,
}

impl ForViewer {
    pub fn new(capture: Arc<Capture>) -> Self {
        Self { capture, states: Session::stepping_back(launch), thumbnails: Session::new(launch) }
    }

    fn sentence(&self, error: Error) -> String {
        format!("This capture cannot show that: {}.", explain(&self.capture, error))
    }
}

impl framelight_viewer::Replayer for ForViewer {
    fn state(&self, call: CallId, since: Option<CallId>, folder: &Path) -> Result<Value, String> {
        let pid = with_call(&self.capture, call, |call| call.thread.pid).ok_or(Error::NoSuchCall(call));
        let state = pid.and_then(|pid| {
            let replayer = Replayer::new(&self.states, &self.capture, pid);
            match replayer.state_since(call, since, Some(folder)) {
                // The page guesses at an earlier call, and there may be no state there.
                Err(error) if error.lacks_state_at().is_some_and(|other| other != call) => {
                    replayer.state(call, Some(folder))
                }
                state => state,
            }
        });
        let (state, fidelity) = state.map_err(|error| self.sentence(error))?;
        let mut answer = json!(state);
        answer["warnings"] = json!(warnings(&fidelity));
        Ok(answer)
    }

    fn screenshots(
        &self,
        pid: u32,
        frames: RangeInclusive<FrameNumber>,
        side: u32,
        folder: &Path,
    ) -> Result<(), String> {
        let played = Replayer::new(&self.thumbnails, &self.capture, pid).play(PlayOptions {
            frames: Some(Frames(vec![frames])),
            screenshots: Some(folder.into()),
            longest_side: Some(side),
            ..PlayOptions::default()
        });
        played.map(drop).map_err(|error| self.sentence(error))
    }
}
