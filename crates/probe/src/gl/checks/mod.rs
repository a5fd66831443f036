//! Finds misuse of OpenGL at the call that makes it.
//!
//! The probe calls `glGetError` after each of the program's calls, which clears the error, so it answers
//! the program's own `glGetError` itself. Between `glBegin` and `glEnd` that call is itself an error, and
//! there the driver's debug `messages` tell instead. Before a draw it also looks for what GL does not
//! report: reads out of `bounds`, and incomplete `textures`.
//!
//! Invariant: between the program's calls the driver has no error pending, unless the context may be
//! between `glBegin` and `glEnd`. The one that the program would have seen is `kept` for it.

mod bounds;
mod messages;
mod programs;
mod textures;

use crate::core::marks::remark;

use crate::core::call::Call;
use crate::core::thread::Thread;
use crate::core::{caller, process};
use crate::gl::tracker::{ContextState, StateQueries, payload_bytes};
use alloc::string::String;
use alloc::vec::Vec;
use framelight_api::{Api, CallClass, Hook, Size, gl};
use framelight_wire::attachment::INLINE_PAYLOAD_BYTES;
use framelight_wire::options::Options;
use framelight_wire::remark::Observation;
use messages::Listener;

/// A lost context gives errors without end.
const MOST_FLAGS: usize = 8;

#[derive(Default)]
pub struct Checker {
    is_on: bool,
    kept: u32,
    listener: Option<&'static Listener>,
    /// An error inside a primitive has been told from the driver's message, and its flag is still set.
    is_told: bool,
    /// Some display list begins a primitive and does not end it, or the reverse.
    has_open_lists: bool,
    may_be_in_primitive: bool,
    /// What was found before the call, to be told once its entry is recorded.
    found: Vec<(Observation, String)>,
    programs: programs::InputCache,
    textures: textures::Incomplete,
}

impl Checker {
    pub fn new(gl: &StateQueries, options: Options) -> Self {
        let is_on = options.has(Options::ERRORS);
        Self { is_on, listener: if is_on { Listener::open(gl) } else { None }, ..Self::default() }
    }

    /// While the probe itself uses the driver.
    #[inline]
    pub fn mute(&self, is_muted: bool) {
        if let Some(listener) = self.listener {
            listener.mute(is_muted);
        }
    }
}

/// Clears the driver's flags, and returns the first.
fn take_error(gl: &StateQueries) -> Option<u32> {
    let mut first = None;
    for _ in 0..MOST_FLAGS {
        match gl.glGetError() {
            0 => break,
            code => first = first.or(Some(code)),
        }
    }
    first
}

/// For a call outside any primitive and any list.
pub fn before(state: &mut ContextState, call: Call) {
    if !process::options().has(Options::CHECKS)
        || state.checker.may_be_in_primitive
        || call.function.api != Api::Gl
    {
        return;
    }
    let mut overrun = None;
    if let Some((size, address)) =
        call.payload().filter(|&(size, address)| address != 0 && !matches!(size, Size::Indices { .. }))
    {
        let bytes = payload_bytes(state, size, call).unwrap_or(0);
        match call.memory.whole(address, bytes) {
            None if bytes > 0 => {
                overrun = Some(alloc::format!("the {bytes} bytes at {address:#x} are not all readable"))
            }
            Some(data) if data.len() > INLINE_PAYLOAD_BYTES => {
                // SAFETY: the program's memory lasts through its call.
                let hash = xxhash_rust::xxh3::xxh3_128(unsafe { data.as_slice() });
                state.checker.found.push((Observation::Upload { hash, bytes }, String::new()));
            }
            _ => {}
        }
    }
    if matches!(call.function.class, CallClass::Draw | CallClass::Begin) {
        let inputs = state.checker.programs.current(&state.gl);
        let incomplete = state.checker.textures.of_draw(&state.gl, &inputs);
        state.checker.found.extend_from_slice(incomplete);
        if overrun.is_none() && call.function.class == CallClass::Draw {
            overrun = bounds::overrun(state, call, &inputs);
        }
        // A question about an object that another context has deleted may have failed.
        take_error(&state.gl);
    }
    if let Some(text) = overrun {
        let was_skipped = process::active_options().has(Options::SKIPS);
        state.checker.found.push((Observation::Overrun { was_skipped }, text));
    }
}

/// The result to give the program, if the driver is not to be called.
pub fn instead(thread: Thread, state: &mut ContextState, call: Call) -> Option<u64> {
    let ContextState { checker, gl, in_primitive, .. } = state;
    let mut is_skipped = false;
    if checker.found.iter().any(|(found, _)| !matches!(found, Observation::Upload { .. }))
        || call.function.class == CallClass::Make && process::options().has(Options::CHECKS)
    {
        caller::report(thread);
    }
    for (observation, text) in checker.found.drain(..) {
        is_skipped |= observation == Observation::Overrun { was_skipped: true };
        remark(thread, observation, text.as_bytes());
    }
    checker.mute(false);
    if !checker.is_on || is_skipped {
        return is_skipped.then_some(0);
    } else if call.function.name != "glGetError" {
        return checker.listener.filter(|_| !*in_primitive)?.instead(call);
    }
    let is_unsure = *in_primitive || checker.may_be_in_primitive;
    let own = gl.glGetError();
    if is_unsure && own == 0 && (*in_primitive || checker.listener.is_some_and(Listener::has_error)) {
        return Some(0);
    }
    *in_primitive = false;
    checker.may_be_in_primitive = false;
    checker.is_told = false;
    let kept = core::mem::take(&mut checker.kept);
    Some(if kept != 0 { kept } else { own }.into())
}

pub fn after(thread: Thread, state: &mut ContextState, call: Call) {
    let ContextState { checker, gl, in_primitive, in_list, .. } = state;
    if !checker.is_on {
        return;
    }
    checker.mute(true);
    let heard = checker.listener.and_then(Listener::take_error);
    match call.function.hook {
        // This error is for a `glBegin` inside another.
        Hook::Begin if heard.is_some_and(|code| code != gl::INVALID_OPERATION) => *in_primitive = false,
        Hook::EndList if *in_primitive => {
            checker.has_open_lists = true;
            *in_primitive = false;
        }
        Hook::End if !*in_list => checker.may_be_in_primitive = false,
        Hook::Present { .. } => checker.may_be_in_primitive = false,
        _ => {
            checker.may_be_in_primitive |=
                checker.has_open_lists && call.function.class == CallClass::CallList
        }
    }
    let error = if *in_primitive || checker.may_be_in_primitive {
        checker.is_told |= heard.is_some();
        heard
    } else if call.function.api == Api::Gl {
        let flagged = take_error(gl);
        if checker.kept == 0 {
            checker.kept = flagged.unwrap_or(0);
        }
        if core::mem::take(&mut checker.is_told) { heard } else { flagged }
    } else {
        None
    };
    if let Some(code) = error {
        remark(thread, Observation::Error { code }, &[]);
        caller::report(thread);
        if code == gl::INVALID_FRAMEBUFFER_OPERATION && !*in_primitive && !checker.may_be_in_primitive {
            explain_framebuffer(thread, gl);
        }
    }
    checker.programs.follow(call);
    checker.textures.follow(call);
    if let Some(listener) = checker.listener {
        listener.after(call);
    }
}

fn explain_framebuffer(thread: Thread, gl: &StateQueries) {
    let targets =
        [(gl::FRAMEBUFFER, gl::FRAMEBUFFER_BINDING), (gl::READ_FRAMEBUFFER, gl::READ_FRAMEBUFFER_BINDING)];
    let known = if gl.has(30, 30) { &targets[..] } else { &targets[..1] };
    for &(target, binding) in known {
        let status = gl.glCheckFramebufferStatus(target);
        if status != 0 && status != gl::FRAMEBUFFER_COMPLETE {
            remark(
                thread,
                Observation::IncompleteFramebuffer { framebuffer: gl.number(binding), status },
                &[],
            );
            break;
        }
    }
    take_error(gl);
}
