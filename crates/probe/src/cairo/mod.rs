//! What the probe does round some calls of cairo, besides recording them.

mod fallback;
mod fonts;
mod library;
mod repaints;
pub mod replayable;

use crate::core::marks::remark;
use crate::core::module::Module;
use crate::core::thread::Thread;
use framelight_api::{CairoHook, Function, Handle};
use framelight_wire::remark::Observation;
use library::*;

pub const MODULE: Module = Module { after_unload: forget_functions, ..Module::DEFAULT };

/// The surface of a call whose first argument is a context or a surface.
fn surface_of(function: &Function, words: &[u64]) -> u64 {
    match function.params[0].kind.handle() {
        Some(Handle::Context) if words[0] != 0 => cairo_get_target(words[0]),
        _ => words[0],
    }
}

#[inline]
pub fn before(thread: Thread, hook: CairoHook, function: &Function, words: &[u64]) {
    match hook {
        CairoHook::Draw => fallback::watch_draw(words[0]),
        CairoHook::Destroy | CairoHook::Page | CairoHook::Finish | CairoHook::Flush if words[0] != 0 => {
            let surface = surface_of(function, words);
            fallback::watch_surface(surface);
            repaints::before(thread, hook, words[0], surface);
        }
        _ => {}
    }
}

#[inline]
pub fn after(thread: Thread, hook: CairoHook, function: &Function, words: &[u64], result: u64) {
    match hook {
        CairoHook::Draw => {
            fallback::after_draw(thread, function, words);
            repaints::after_draw(words[0]);
        }
        CairoHook::Create if cairo_status(result) == 0 => {
            let backend = cairo_surface_get_type(words[0]);
            let [width, height] = size_under(result);
            fallback::note_backend(backend);
            remark(thread, Observation::Target { surface: words[0], backend, width, height }, &[]);
        }
        CairoHook::NewWindow | CairoHook::NewSurface => {
            repaints::note_surface(result, hook == CairoHook::NewWindow)
        }
        _ => {
            fallback::finish(thread);
            repaints::after(thread);
        }
    }
}
