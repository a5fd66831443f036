use super::{explain, launch, warnings};
use framelight_analysis::calls::with_call;
use framelight_capture::{CallId, Capture, FrameNumber};
use framelight_replay::{
    Edits, Error, Fidelity, Frames, MeshStage, Moment, Overlay, PlayOptions, Replayer, Session,
};
use framelight_viewer::{MeshQuery, PixelQuery, Preview, StateQuery};
use serde_json::{Value, json};
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::Arc;

/// More would stall the page.
const MOST_VERTICES: usize = 100_000;
/// A frame's time is the median of this many runs.
const TIMED_RUNS: u64 = 7;

/// Answers the viewer's questions that need a replay.
pub struct ForViewer {
    capture: Arc<Capture>,
    /// Each kind of question has its own, so that it does not cost the others their place.
    states: Session,
    inspections: Session,
    thumbnails: Session,
}

impl ForViewer {
    pub fn new(capture: Arc<Capture>) -> Self {
        Self {
            capture,
            states: Session::stepping_back(launch),
            inspections: Session::stepping_back(launch),
            thumbnails: Session::new(launch),
        }
    }

    fn sentence(&self, error: Error) -> String {
        format!("This capture cannot show that: {}.", explain(&self.capture, error))
    }

    fn replayer_of<'a>(&'a self, session: &'a Session, call: CallId) -> Result<Replayer<'a>, Error> {
        let pid = with_call(&self.capture, call, |call| call.thread.pid).ok_or(Error::NoSuchCall(call))?;
        Ok(Replayer::new(session, &self.capture, pid))
    }

    /// The answer, which is an object, with the replay's warnings in it.
    fn warned(&self, answer: Result<(Value, Fidelity), Error>) -> Result<Value, String> {
        let (mut answer, fidelity) = answer.map_err(|error| self.sentence(error))?;
        answer["warnings"] = json!(warnings(&fidelity));
        Ok(answer)
    }
}

impl framelight_viewer::Replayer for ForViewer {
    fn state(&self, query: &StateQuery, folder: &Path) -> Result<Value, String> {
        let moment = Moment { call: query.call, submit: query.submit };
        let since = query.since.map(|call| Moment { call, submit: query.since_submit });
        let state = self.replayer_of(&self.states, query.call).and_then(|replayer| {
            match replayer.state_since(moment, since, Some(folder)) {
                // The page guesses at an earlier call, and there may be no state there.
                Err(error) if error.lacks_state_at().is_some_and(|other| other != query.call) => {
                    replayer.state(moment, Some(folder))
                }
                state => state,
            }
        });
        self.warned(state.map(|(state, fidelity)| (json!(state), fidelity)))
    }

    fn outline(&self, pid: u32, frame: FrameNumber, folder: &Path) -> Result<Value, String> {
        let steps = Replayer::new(&self.inspections, &self.capture, pid).outline(frame, Some(folder));
        self.warned(steps.map(|(steps, fidelity)| (json!({ "steps": steps }), fidelity)))
    }

    fn pixel(&self, query: &PixelQuery) -> Result<Value, String> {
        let replayer = Replayer::new(&self.inspections, &self.capture, query.pid);
        let history = replayer.pixel(query.frame, query.target.clone(), [query.x, query.y]);
        self.warned(history.map(|(history, fidelity)| (json!({ "history": history }), fidelity)))
    }

    fn mesh(&self, query: &MeshQuery) -> Result<Value, String> {
        let stage = if query.output { MeshStage::Output } else { MeshStage::Input };
        let moment = Moment { call: query.call, submit: query.submit };
        let mesh =
            self.replayer_of(&self.inspections, query.call).and_then(|replayer| replayer.mesh(moment, stage));
        self.warned(mesh.map(|(mut mesh, fidelity)| {
            mesh.is_cut |= mesh.vertices.len() > MOST_VERTICES;
            mesh.vertices.truncate(MOST_VERTICES);
            (json!(mesh), fidelity)
        }))
    }

    fn preview(&self, preview: &Preview, folder: &Path) -> Result<Value, String> {
        let overlay: Option<Overlay> =
            serde_json::from_value(json!(preview.overlay)).map_err(|cause| cause.to_string())?;
        let shaders =
            preview.shaders.iter().map(|(id, source)| (id.clone(), source.clone().into_bytes())).collect();
        let session = Session::edited(launch, Edits { shaders, overlay });
        let played = Replayer::new(&session, &self.capture, preview.pid).play(PlayOptions {
            frames: Some(Frames(vec![preview.frame..=preview.frame])),
            screenshots: Some(folder.into()),
            loops: if overlay.is_some() { 0 } else { TIMED_RUNS },
            ..PlayOptions::default()
        });
        if let Err(Error::Shader { id, mistakes }) = played {
            return Ok(json!({ "shader": id, "mistakes": mistakes }));
        }
        self.warned(played.map(|(mut played, fidelity)| {
            played.loop_ns.sort_unstable();
            (json!({ "ns": played.loop_ns.get(played.loop_ns.len() / 2) }), fidelity)
        }))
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
