//! What the probe does round some calls of GL, EGL and GLX, besides recording them.
//!
//! Every recording follows each `context`, and turns its calls into `ranges` with GPU times. It tells how
//! the `drawables` are paced, and finds the frames that are drawn to a `front_buffer`. Options add the
//! `extras`: `checks`, `filters`, the `overlay`, and what makes a capture `replayable`. Those share one
//! `tracker` of the context's state.
//!
//! The hooks run while the thread counts as inside the program's call, so the probe's own calls of
//! the driver are never recorded.

mod checks;
mod context;
mod drawables;
mod driver;
pub mod extras;
mod filters;
mod front_buffer;
mod overlay;
pub mod range_profiler;
mod ranges;
mod refresh;
pub mod replayable;
mod segments;
mod timers;
mod tracker;

use crate::core::call::Call;
use crate::core::memory::Memory;
use crate::core::module::Module;
use crate::core::presents;
use crate::core::routes;
use crate::core::thread::{self, Thread};
use context::{Context, with_current};
use driver::Driver;
use framelight_api::{Api, CallClass, Hook, Kind, gl};
use framelight_wire::record::{Present, Repaint};

const LONGEST_NAME: usize = 256;

pub const MODULE: Module = Module { in_forked_child, ..Module::DEFAULT };

/// # Safety
/// Only in the child of a fork.
unsafe fn in_forked_child() {
    front_buffer::forget_parent();
    // SAFETY: the caller's promise.
    unsafe {
        context::forget_parent();
        drawables::forget_parent();
        replayable::forget_parent();
        tracker::surfaces::forget_parent();
    }
}

#[inline]
pub fn before(thread: Thread, call: &Call) {
    let function = call.function;
    with_current(|context| {
        let ranges = &mut context.ranges;
        match function.hook {
            Hook::Work { .. } | Hook::Begin => {
                if ranges.affects_default_framebuffer() {
                    context.front.note_drawing();
                }
                ranges.before_work(thread, function);
            }
            Hook::DrawBuffer if ranges.affects_default_framebuffer() => context.front.choose(call.token(0)),
            Hook::Flush { .. } => ranges.flush(thread),
            Hook::Show { .. } => {
                if context.front.before_flush() {
                    ranges.end_frame(thread);
                    presents::note_repaint(context.draw);
                    thread.send(Repaint { surface: context.draw });
                } else {
                    ranges.flush(thread);
                }
            }
            Hook::Present { .. } => ranges.end_frame(thread),
            Hook::PushLabel { text } => {
                ranges
                    .push_label(thread, call.text(function.params[usize::from(text)].kind, call.word(text)));
            }
            Hook::BindFramebuffer if call.token(0) != gl::READ_FRAMEBUFFER => {
                ranges.bind_target(thread, call.word(1))
            }
            Hook::DeleteQueries => {
                for name in call.names(call.word(0), call.word(1)) {
                    ranges.timers.give_way_to(thread, name);
                }
            }
            Hook::UseQuery { name } => {
                ranges.with_segments(|segments| {
                    if function.class == CallClass::BeginQuery {
                        segments.cut(thread);
                    }
                });
                ranges.timers.give_way_to(thread, call.token(name));
            }
            Hook::MakeCurrent { context: next } if call.word(next) != context.handle => ranges.leave(thread),
            Hook::DestroyContext { context: ended } if call.word(ended) == context.handle => {
                ranges.close(thread)
            }
            Hook::Terminate if call.word(0) == context.display => ranges.close(thread),
            _ => {}
        }
    });
    if let Hook::Present { surface } = function.hook {
        front_buffer::note_present();
        if let Some(position) = surface {
            drawables::before_swap(thread, call.word(position));
        }
        thread.set_presenting(true);
        let surface = surface.map_or(0, |position| call.word(position));
        presents::note_present(surface);
        thread.send(Present { surface });
    }
}

/// Returns the result to give the program.
#[inline]
pub fn after(thread: Thread, call: &Call, real: usize, result: u64) -> u64 {
    let function = call.function;
    match function.hook {
        Hook::GetProcAddress if result != 0 => {
            return wrap_by_name(call.memory, call.word(0), result as usize) as u64;
        }
        Hook::Present { .. } => {
            thread.set_presenting(false);
            thread.write_usage();
        }
        Hook::MakeCurrent { context } if result != 0 => {
            context::make_current(thread, function.api, real, call.word(0), call.word(context));
            with_current(|context| context.bind(call.word(1)));
        }
        Hook::CreateSurface { is_window } if result != 0 => drawables::create(result, is_window),
        Hook::DestroySurface => drawables::destroy(call.word(1)),
        Hook::SwapInterval { names_surface: true } => {
            drawables::after_swap_interval(call, call.word(1), result)
        }
        Hook::DestroyContext { context } => context::destroy(|known| known.handle == call.word(context)),
        // Closing an X display ends its contexts unseen, and a new one may get an old one's handle.
        Hook::CreateContext => context::destroy(|known| known.handle == result),
        Hook::Terminate => {
            context::destroy(|known| known.api == function.api && known.display == call.word(0))
        }
        _ => {}
    }
    with_current(|context| after_in_context(thread, call, context, result));
    result
}

#[inline]
fn after_in_context(thread: Thread, call: &Call, context: &mut Context, result: u64) {
    let function = call.function;
    let ranges = &mut context.ranges;
    match function.hook {
        Hook::Work { is_draw: true } => ranges.after_draw(thread),
        Hook::Begin => ranges.begin_primitive(),
        Hook::End => ranges.end_primitive(thread),
        Hook::NewList => ranges.compiling_list = true,
        Hook::EndList => ranges.compiling_list = false,
        Hook::PopLabel => ranges.pop_label(thread),
        Hook::SwapInterval { names_surface: false } => {
            drawables::after_swap_interval(call, context.draw, result)
        }
        Hook::Present { surface } => {
            ranges.with_timers(|timers| timers.after_frame(thread));
            let has_failed = function.api == Api::Egl && result == 0;
            if !has_failed
                && context.draw != 0
                && surface.map(|position| call.word(position)) == Some(context.draw)
            {
                drawables::after_swap(context);
            }
        }
        Hook::Flush { waits } | Hook::Show { waits } => {
            if context.front.after_flush() {
                thread.write_usage();
                ranges.with_timers(|timers| timers.after_frame(thread));
            } else if waits {
                ranges.with_timers(|timers| timers.after_wait(thread));
            }
        }
        Hook::GetState if call.token(0) == gl::GPU_DISJOINT_EXT && ranges.is_outside_primitive() => {
            if let Kind::Out(element, _) = function.params[1].kind {
                ranges.timers.share_disjoint_flag(thread, call, element.scalar.bytes());
            }
        }
        _ => {}
    }
}

#[inline(never)]
fn wrap_by_name(memory: Memory, name: u64, real: usize) -> usize {
    let Some(name) = memory.string(name, LONGEST_NAME) else { return real };
    let mut copy = [0; LONGEST_NAME];
    // SAFETY: the span has at most `LONGEST_NAME` bytes.
    unsafe { name.copy_to(copy.as_mut_ptr()) };
    let name = &copy[..name.len()];
    match framelight_api::find(name) {
        Some(function) => routes::wrap(function, real),
        None => {
            thread::note_unrecorded(name);
            real
        }
    }
}
