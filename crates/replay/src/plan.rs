//! What to do with the calls of each of a capture's functions, worked out once.

use crate::callers::{Caller, caller};
use crate::gl::Gl;
use crate::stage::Stage;
use framelight_api::{Api, FUNCTION_COUNT, Function, Hook, Kind, Meaning, Object, Replay, added};
use framelight_capture::{Form, Scalar, Signature};

/// What a call needs besides its arguments.
#[derive(Clone, Copy, PartialEq)]
pub enum Special {
    None,
    Map,
    Link,
    /// It looks up a uniform's location or a block's index.
    LookUp,
    /// It tells how large its surface must be.
    Reach,
    Wait,
    DeleteSync,
    /// The driver keeps its pointer.
    KeepsPointer,
}

#[derive(Clone, Copy)]
pub enum Action {
    Skip,
    Unsupported,
    WindowSystem,
    Present,
    /// One of `framelight_api::added`.
    Added(usize),
    /// It asked whether a fence had been reached, and the program may have relied on the answer.
    Poll,
    Call {
        caller: Caller,
        address: usize,
        special: Special,
    },
}

pub struct Plan<'a> {
    pub signature: &'a Signature,
    pub function: Option<&'static Function>,
    pub action: Action,
    /// The types of its arguments, if they are numbers that can go to the driver as they are whenever
    /// no name has changed, and nothing is to be learnt from the call.
    pub scalars: Option<Vec<Scalar>>,
}

fn special(function: &Function) -> Special {
    match function.stem().trim_start_matches("gl") {
        "LinkProgram" | "ProgramBinary" => Special::Link,
        "GetUniformLocation"
        | "GetUniformBlockIndex"
        | "GetProgramResourceLocation"
        | "GetProgramResourceIndex" => Special::LookUp,
        "Viewport" | "ViewportIndexedf" | "ViewportIndexedfv" | "ViewportArrayv" | "BlitFramebuffer" => {
            Special::Reach
        }
        "ClientWaitSync" => Special::Wait,
        "DeleteSync" => Special::DeleteSync,
        "SelectBuffer" | "FeedbackBuffer" => Special::KeepsPointer,
        name if name.starts_with("MapBuffer") || name.starts_with("MapNamedBuffer") => Special::Map,
        _ => Special::None,
    }
}

fn action(number: usize, function: &Function, gl: &Gl) -> Action {
    match function.replay {
        _ if number >= FUNCTION_COUNT => Action::Added(number),
        _ if matches!(function.hook, Hook::Present { .. }) => Action::Present,
        _ if Stage::heeds(function) => Action::WindowSystem,
        _ if function.name == "glGetSynciv" => Action::Poll,
        Replay::Run if function.api == Api::Gl => match gl.address(function.name) {
            0 => Action::Unsupported,
            address => Action::Call { caller: caller(number), address, special: special(function) },
        },
        Replay::Unsupported => Action::Unsupported,
        _ => Action::Skip,
    }
}

impl<'a> Plan<'a> {
    pub fn new(signature: &'a Signature, gl: &Gl) -> Self {
        let known = framelight_api::number_of(&signature.name)
            .and_then(|number| Some((number, framelight_api::function(number)?)));
        let Some((number, function)) =
            known.filter(|(_, function)| function.params.len() == signature.params.len())
        else {
            let asks = ["glGet", "glX", "egl"].iter().any(|prefix| signature.name.starts_with(prefix));
            let action = if asks || signature.api == "sdk" { Action::Skip } else { Action::Unsupported };
            return Self { signature, function: None, action, scalars: None };
        };
        let action = action(number, function, gl);
        let is_number = |kind| matches!(kind, Kind::Value(value) if !matches!(value.meaning, Meaning::Answer | Meaning::Name(Object::Sync)));
        let is_simple = matches!(action, Action::Call { special: Special::None, .. })
            && function.result.is_none()
            && function.params.iter().all(|param| is_number(param.kind))
            && signature.params.iter().all(|param| param.form == Form::Value);
        let scalars = is_simple.then(|| signature.params.iter().map(|param| param.scalar).collect());
        Self { signature, function: Some(function), action, scalars }
    }

    pub fn hook(&self) -> Hook {
        self.function.map_or(Hook::None, |function| function.hook)
    }

    pub fn is_attribute(&self) -> bool {
        matches!(self.action, Action::Added(added::ATTRIBUTE))
    }
}
