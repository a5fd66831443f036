//! What to do with the calls of each of a capture's functions, worked out once.

use super::functions::Gl;
use crate::callers::{Target, caller};
use framelight_api::{
    Api, FUNCTION_COUNT, Fixup, Function, Hook, Kind, Meaning, Object, Purpose, Replay, added, by_name,
};
use framelight_capture::{ApiName, Form, Scalar, Signature};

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
    Call(Target),
}

pub struct Plan<'a> {
    pub signature: &'a Signature,
    /// `None` if the table lacks the function, or has it with other parameters.
    pub function: Option<&'static Function>,
    /// Its number in the table, if it has a `function`.
    pub number: u16,
    pub purpose: Purpose,
    pub action: Action,
    /// The types of its arguments, if its calls can take the fast path: they have only numbers, which can
    /// go to the driver as they are while no name has changed, and nothing is to be learnt from them.
    pub scalars: Option<Vec<Scalar>>,
}

fn action(number: usize, function: &Function, gl: &Gl) -> Action {
    let effects = function.effects();
    match function.replay {
        _ if matches!(function.api, Api::Vulkan | Api::Cairo) => Action::Skip,
        _ if number >= FUNCTION_COUNT => Action::Added(number),
        _ if matches!(function.hook, Hook::Present { .. }) => Action::Present,
        _ if effects.window_system.is_some() => Action::WindowSystem,
        _ if effects.fixup == Some(Fixup::Poll) => Action::Poll,
        Replay::Run if function.api == Api::Gl => match gl.address(function.name) {
            0 => Action::Unsupported,
            address => Action::Call(Target { caller: caller(number), address }),
        },
        Replay::Unsupported => Action::Unsupported,
        _ => Action::Skip,
    }
}

fn is_plain_number(kind: Kind) -> bool {
    let Kind::Value(value) = kind else { return false };
    !matches!(value.meaning, Meaning::Answer | Meaning::Name(Object::Sync))
}

impl<'a> Plan<'a> {
    pub fn new(signature: &'a Signature, gl: &Gl) -> Self {
        let purpose = Purpose::of(&signature.name);
        let known = framelight_api::number_of(&signature.name)
            .and_then(|number| Some((number, framelight_api::function(number)?)))
            .filter(|(_, function)| function.params.len() == signature.params.len());
        let Some((number, function)) = known else {
            let is_skippable = by_name::is_skippable(&signature.name)
                || matches!(signature.api, ApiName::Sdk | ApiName::Vulkan);
            let action = if is_skippable { Action::Skip } else { Action::Unsupported };
            return Self { signature, function: None, number: u16::MAX, purpose, action, scalars: None };
        };
        let action = action(number, function, gl);
        let is_simple = matches!(action, Action::Call(_))
            && function.effects().fixup.is_none()
            && function.result.is_none()
            && function.params.iter().all(|param| is_plain_number(param.kind))
            && signature.params.iter().all(|param| param.form == Form::Value);
        let scalars = is_simple.then(|| signature.params.iter().map(|param| param.scalar).collect());
        Self { signature, function: Some(function), number: number as u16, purpose, action, scalars }
    }

    pub fn hook(&self) -> Hook {
        self.function.map_or(Hook::None, |function| function.hook)
    }

    pub fn is_attribute(&self) -> bool {
        matches!(self.action, Action::Added(added::ATTRIBUTE))
    }
}
