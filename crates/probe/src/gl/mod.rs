//! What the probe does round some calls of GL, EGL and GLX, besides recording them.
//!
//! The hooks run while the thread counts as inside the program's call, so the probe's own calls of
//! the driver are never recorded.

pub mod checks;
mod context;
mod driver;
pub mod extras;
pub mod filters;
pub mod overlay;
mod ranges;
pub mod replayable;
mod segments;
mod timers;
pub mod tracker;

pub use context::{Context, forget_contexts, with_current};
pub use driver::Driver;

use crate::core::memory::{self, Span};
use crate::core::thread::{self, Thread};
use crate::core::{attachments, marks, routes};
use framelight_api::{FUNCTIONS, Hook, Kind, gl};

const LONGEST_NAME: usize = 256;

pub fn before(thread: Thread, number: usize, words: &[u64]) {
    let function = &FUNCTIONS[number];
    let word = |position: u8| words[usize::from(position)];
    context::with_current(thread, |context| {
        let ranges = &mut context.ranges;
        match function.hook {
            Hook::Work { .. } | Hook::Begin => ranges.before_work(thread, function),
            Hook::Flush => ranges.flush(thread),
            Hook::Present { .. } => ranges.end_frame(thread),
            Hook::PushLabel { text } => {
                ranges.push_label(
                    thread,
                    attachments::text(function.params[usize::from(text)].kind, word(text), words),
                );
            }
            Hook::BindFramebuffer if word(0) as u32 != gl::READ_FRAMEBUFFER => {
                ranges.bind_target(thread, word(1))
            }
            Hook::DeleteQueries => {
                let names = (0..(word(0) as i32).max(0) as usize)
                    .map_while(|index| memory::element(word(1), index, 4));
                names.for_each(|name| ranges.timers.give_way_to(thread, name as u32));
            }
            Hook::UseQuery { name } => {
                ranges.with_segments(|segments| {
                    _ = function.name.starts_with("glBegin").then(|| segments.cut(thread))
                });
                ranges.timers.give_way_to(thread, word(name) as u32)
            }
            Hook::MakeCurrent { context: next } if word(next) != context.handle => ranges.leave(thread),
            Hook::DestroyContext { context: ended } if word(ended) == context.handle => ranges.close(thread),
            Hook::Terminate if word(0) == context.display => ranges.close(thread),
            _ => {}
        }
    });
    if let Hook::Present { surface } = function.hook {
        thread.set_presenting(true);
        marks::present(thread, surface.map_or(0, word));
    }
}

/// Returns the result to give the program.
pub fn after(thread: Thread, number: usize, real: usize, words: &[u64], result: u64) -> u64 {
    let function = &FUNCTIONS[number];
    let word = |position: u8| words[usize::from(position)];
    match function.hook {
        Hook::GetProcAddress if result != 0 => return wrap_by_name(word(0), result as usize) as u64,
        Hook::Present { .. } => {
            thread.set_presenting(false);
            thread.account_for(u64::MAX);
        }
        Hook::MakeCurrent { context } if result != 0 => {
            context::make_current(thread, function.api, real, word(0), word(context))
        }
        Hook::DestroyContext { context } => context::destroy(|known| known.handle == word(context)),
        // Closing an X display ends its contexts unseen, and a new one may get an old one's handle.
        Hook::CreateContext => context::destroy(|known| known.handle == result),
        Hook::Terminate => context::destroy(|known| known.api == function.api && known.display == word(0)),
        _ => {}
    }
    context::with_current(thread, |Context { ranges, .. }| match function.hook {
        Hook::Work { is_draw: true } => ranges.after_draw(thread),
        Hook::Begin => ranges.begin_primitive(),
        Hook::End => ranges.end_primitive(thread),
        Hook::NewList => ranges.compiling_list = true,
        Hook::EndList => ranges.compiling_list = false,
        Hook::PopLabel => ranges.pop_label(thread),
        Hook::Present { .. } | Hook::Flush => ranges.collect(thread),
        Hook::GetState if word(0) as u32 == gl::GPU_DISJOINT_EXT && ranges.is_outside_primitive() => {
            if let Kind::Out(element, _) = function.params[1].kind {
                ranges.timers.share_disjoint_flag(thread, word(1), element.scalar.bytes());
            }
        }
        _ => {}
    });
    result
}

fn wrap_by_name(name: u64, real: usize) -> usize {
    let Some(span) = Span::string(name, LONGEST_NAME) else { return real };
    let mut name = [0; LONGEST_NAME];
    // SAFETY: the span has at most `LONGEST_NAME` bytes.
    unsafe { span.copy_to(name.as_mut_ptr()) };
    let name = &name[..span.len()];
    match framelight_api::find(name) {
        Some(function) => routes::wrap(function, real),
        None => {
            thread::note_unrecorded(name);
            real
        }
    }
}
