//! Tells replay of each surface, and again when its size changes.

use crate::core::attachments;
use crate::core::call::Call;
use crate::core::thread::Thread;
use crate::gl::tracker::ContextState;
use crate::gl::tracker::surfaces::{Current, egl_format, size};
use framelight_api::{Api, added};

fn describe(thread: Thread, state: &ContextState, surface: u64, size: [u64; 2]) {
    let driver = state.gl.driver;
    let bound = &state.surfaces;
    let format =
        if driver.api == Api::Glx { bound.format } else { egl_format(driver, bound.display, surface) };
    attachments::add(thread, added::SURFACE, &[&[surface][..], &size, &format].concat(), &[]);
}

pub fn after_make_current(thread: Thread, state: &mut ContextState, call: Call) {
    let display = call.words[0];
    let draw = call.words[1];
    let read = Some(call.words[2]).filter(|&read| call.words.len() == 4 && read != draw && read != 0);
    for surface in read.into_iter().chain(Some(draw).filter(|&draw| draw != 0)) {
        state.surfaces.size = size(state.gl.driver, display, surface);
        describe(thread, state, surface, state.surfaces.size);
    }
}

pub fn look_again(thread: Thread, state: &mut ContextState) {
    let Current { display, draw, .. } = state.surfaces;
    let now = (draw != 0).then(|| size(state.gl.driver, display, draw));
    if let Some(now) = now.filter(|&now| now != state.surfaces.size && now[0] > 0) {
        state.surfaces.size = now;
        describe(thread, state, draw, now);
    }
}

pub fn after_present(thread: Thread, state: &mut ContextState, call: Call) {
    if call.words[1] == state.surfaces.draw {
        look_again(thread, state);
    }
}

/// A new viewport is how a program shows that its window has a new size, and drivers look then too.
pub fn before_viewport(thread: Thread, state: &mut ContextState, call: Call) {
    let viewport = [call.words[2], call.words[3]];
    if viewport != state.surfaces.size
        && core::mem::replace(&mut state.surfaces.viewport, viewport) != viewport
    {
        look_again(thread, state);
    }
}
