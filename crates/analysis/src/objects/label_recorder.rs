//! Gathers the debug names of objects, and the shaders of OpenGL's programs, as they change.

use super::object::{Change, Detail, Object, Watcher};
use super::opengl::as_shader;
use super::{Inventory, has_labels};
use crate::handles::{Identity, Kinds, Labels};
use crate::read_ahead;
use framelight_capture::{Call, CallId, Capture, Names};

pub struct LabelRecorder {
    labels: Labels,
    /// During a pause, the first call after it.
    after_pause: Option<CallId>,
}

fn identity(object: &Object) -> Identity {
    let shaders = match &object.detail {
        Detail::Program(program) => program.linked.clone(),
        Detail::Shader(_) => Some([as_shader(object)].into()),
        _ => None,
    };
    Identity { label: object.label.clone(), shaders }
}

impl LabelRecorder {
    pub fn new(names: &Names) -> Self {
        Self { labels: Labels::new(names), after_pause: None }
    }

    /// `kinds` are those of the inventory that it watched.
    pub fn finish(mut self, kinds: &Kinds) -> Labels {
        self.labels.kinds = kinds.clone();
        self.labels
    }
}

impl Watcher for LabelRecorder {
    fn watch(&mut self, change: &Change, call: Option<&Call>) {
        if let &Change::Paused { next_call } = change {
            self.after_pause = next_call;
        }
        let Some(call) = call else { return };
        let now = self.after_pause.unwrap_or(call.id);
        match *change {
            Change::Labelled { object, had_label: false } => {
                let from = object.created.map_or(now, |created| created.call.min(now));
                self.labels.set(object.key, from, now, identity(object));
            }
            Change::Created(object) | Change::Labelled { object, .. } | Change::Linked(object) => {
                self.labels.set(object.key, now, now, identity(object));
            }
            Change::MadeCurrent(spaces) => self.labels.set_spaces(call.thread, now, spaces),
            _ => {}
        }
    }
}

/// For a command that makes no survey. It takes a pass over the capture, if that has any debug name.
pub fn read_labels(capture: &Capture) -> Labels {
    if !has_labels(capture.names()) {
        return Labels::default();
    }
    let mut recorder = LabelRecorder::new(capture.names());
    let mut inventory = Inventory::new(capture, false);
    read_ahead::for_each_block(
        capture,
        |_| (),
        |read| inventory.skim(read.as_ref().map(|(_, block)| block), &mut recorder),
    );
    recorder.finish(&inventory.kinds)
}
