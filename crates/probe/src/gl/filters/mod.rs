//! What a chain of filtersets changes in the program's drawing, or takes from it.

mod fragments;
mod overrides;
mod pictures;

pub use overrides::create_context;

use crate::core::call::Call;
use crate::core::process;
use crate::core::thread::Thread;
use crate::gl::tracker::{ContextState, StateQueries};
use framelight_api::{Api, CallClass, Hook, gl};
use framelight_wire::options::Options;

pub struct Filters {
    /// As of the last present.
    active: Options,
    /// The modes that the driver was last given, unless the program may have changed them since.
    applied: Options,
    is_stale: bool,
    fragments: fragments::Counter,
    strings: Option<overrides::Strings>,
}

impl Filters {
    pub fn new(gl: &StateQueries) -> Self {
        let active = process::active_options();
        let strings = overrides::Strings::new(gl);
        Self { active, applied: Options::NONE, is_stale: false, fragments: Default::default(), strings }
    }

    pub fn is_active(&self, option: Options) -> bool {
        self.active.has(option)
    }

    fn apply_modes(&mut self, gl: &StateQueries) {
        let wanted = (self.active
            & (Options::WIREFRAME | Options::FRONT_BUFFER.when(gl.driver.api == Api::Glx)))
        .when(!gl.is_es);
        let due = (wanted ^ self.applied) | wanted.when(core::mem::take(&mut self.is_stale));
        if due.has(Options::WIREFRAME) {
            gl.glPolygonMode(
                gl::FRONT_AND_BACK,
                if wanted.has(Options::WIREFRAME) { gl::LINE } else { gl::FILL },
            );
        }
        if due.has(Options::FRONT_BUFFER) {
            let buffer = if wanted.has(Options::FRONT_BUFFER) { gl::FRONT } else { gl::BACK };
            gl.on_surface(gl::DRAW_FRAMEBUFFER, || gl.glDrawBuffer(buffer));
        }
        self.applied = wanted;
    }
}

/// For a call outside any primitive and any list.
pub fn before(thread: Thread, state: &mut ContextState, call: Call) {
    let ContextState { filters, gl, .. } = state;
    match (call.function.hook, call.function.class) {
        (Hook::Work { .. } | Hook::Begin, _) => {
            filters.apply_modes(gl);
            if filters.active.has(Options::FRAGMENTS) {
                filters.fragments.begin(gl);
            }
        }
        (Hook::MakeCurrent { context }, _) if call.words[usize::from(context)] == 0 => close(thread, state),
        (Hook::DestroyContext { .. } | Hook::Terminate, _) => close(thread, state),
        (_, CallClass::BeginQuery) => filters.fragments.give_way(gl, call),
        (_, CallClass::Present) => {
            filters.active = process::active_options();
            filters.fragments.end_frame(gl);
            pictures::send(thread, state, call);
        }
        _ => {}
    }
}

/// The result to give the program, if the driver is not to be called.
pub fn instead(state: &ContextState, call: Call) -> Option<u64> {
    if call.function.class == CallClass::Present && state.filters.applied.has(Options::FRONT_BUFFER) {
        state.gl.glFlush();
        return Some(0);
    }
    state.filters.strings.as_ref().filter(|_| !state.in_primitive)?.answer(call)
}

/// The context may be about to end.
pub fn close(thread: Thread, state: &mut ContextState) {
    if !state.in_primitive {
        state.filters.fragments.collect_last(thread, &state.gl);
    }
}

pub fn after(thread: Thread, state: &mut ContextState, call: Call) {
    match call.function.class {
        CallClass::Mode | CallClass::CallList => state.filters.is_stale = true,
        CallClass::Present => state.filters.fragments.collect(thread, &state.gl),
        _ => {}
    }
}
