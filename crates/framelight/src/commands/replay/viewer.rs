use super::{explain, replayer};
use framelight_analysis::calls::with_call;
use framelight_capture::{CallId, Capture, FrameNumber};
use framelight_replay::{Error, Frames, PlayOptions};
use serde_json::Value;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

/// Answers the viewer's questions that need a replay.
pub struct ForViewer(pub Arc<Capture>);

impl ForViewer {
    fn sentence(&self, error: Error) -> String {
        format!("This capture cannot show that: {}.", explain(&self.0, error))
    }
}

impl framelight_viewer::Replayer for ForViewer {
    fn state(&self, call: CallId, since: Option<CallId>, folder: &Path) -> Result<Value, String> {
        let pid = with_call(&self.0, call, |call| call.thread.pid).ok_or(Error::NoSuchCall(call));
        let state = pid.and_then(|pid| match replayer(&self.0, pid).state_since(call, since, Some(folder)) {
            // The page guesses at an earlier call, and there may be no state there.
            Err(Error::NoSuchCall(other) | Error::NoContextAt(other)) if other != call => {
                replayer(&self.0, pid).state_since(call, None, Some(folder))
            }
            state => state,
        });
        state.map(|(state, _)| state).map_err(|error| self.sentence(error))
    }

    fn screenshots(
        &self,
        pid: u32,
        frames: RangeInclusive<FrameNumber>,
        side: u32,
        folder: &Path,
    ) -> Result<(), String> {
        let played = replayer(&self.0, pid).play(PlayOptions {
            frames: Some(Frames(vec![frames])),
            screenshots: Some(folder.into()),
            longest_side: Some(side),
            ..PlayOptions::default()
        });
        played.map(drop).map_err(|error| self.sentence(error))
    }
}
