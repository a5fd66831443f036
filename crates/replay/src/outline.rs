//! A frame as a tree of its labels, its passes and its work.

use crate::Error;
use crate::image::Image;
use framelight_capture::CallId;
use serde::{Deserialize, Serialize};
use std::path::Path;

const THUMBNAIL_PIXELS: u32 = 128;
/// Only the first passes of a frame have one.
const MOST_THUMBNAILS: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepKind {
    Label,
    Pass,
    Draw,
    /// A clear, a copy or a dispatch.
    Other,
}

/// It lies inside the last step before it whose depth is less.
#[derive(Clone, Serialize, Deserialize)]
pub struct Step {
    pub kind: StepKind,
    /// A label's text, the target of a pass, or the name of a function.
    pub name: String,
    pub depth: usize,
    /// For a label or a pass, these are of the last work in it.
    pub call: CallId,
    /// In Vulkan, the submit that runs the call in this frame.
    pub submit: Option<CallId>,
    /// Its time in the replay. It is absent if the device cannot tell.
    pub ns: Option<u64>,
    /// The name of a PNG in the folder, with the target as a pass left it.
    pub thumbnail: Option<String>,
}

pub(crate) struct Outliner<'a> {
    steps: Vec<Step>,
    /// The places of the labels and the pass that have yet to end.
    open: Vec<usize>,
    folder: Option<&'a Path>,
    thumbnails: usize,
}

impl<'a> Outliner<'a> {
    pub fn new(folder: Option<&'a Path>) -> Self {
        Self { steps: Vec::new(), open: Vec::new(), folder, thumbnails: 0 }
    }

    fn push(&mut self, kind: StepKind, name: &str, call: CallId, submit: Option<CallId>, ns: Option<u64>) {
        self.steps.push(Step {
            kind,
            name: name.into(),
            depth: self.open.len(),
            call,
            submit,
            ns,
            thumbnail: None,
        });
    }

    pub fn begin(&mut self, kind: StepKind, name: &str, call: CallId, submit: Option<CallId>) {
        self.push(kind, name, call, submit, Some(0));
        self.open.push(self.steps.len() - 1);
    }

    /// Ends the innermost of that kind, and returns its place.
    pub fn end(&mut self, kind: StepKind) -> Option<usize> {
        let innermost = self.open.iter().rposition(|&place| self.steps[place].kind == kind)?;
        Some(self.open.remove(innermost))
    }

    pub fn add_work(
        &mut self,
        kind: StepKind,
        name: &str,
        call: CallId,
        submit: Option<CallId>,
        ns: Option<u64>,
    ) {
        self.push(kind, name, call, submit, ns);
        for &place in &self.open {
            let outer = &mut self.steps[place];
            outer.call = call;
            outer.submit = submit;
            outer.ns = outer.ns.zip(ns).map(|(so_far, ns)| so_far + ns);
        }
    }

    pub fn wants_thumbnail(&self) -> bool {
        self.folder.is_some() && self.thumbnails < MOST_THUMBNAILS
    }

    pub fn add_thumbnail(&mut self, pass: usize, image: &Image) -> Result<(), Error> {
        let Some(folder) = self.folder.filter(|_| image.channels == 4) else { return Ok(()) };
        let name = format!("pass-{pass}.png");
        image.opaque().shrunk(THUMBNAIL_PIXELS).save(&folder.join(&name))?;
        self.steps[pass].thumbnail = Some(name);
        self.thumbnails += 1;
        Ok(())
    }

    pub fn finish(self) -> Vec<Step> {
        self.steps
    }
}
