//! What the `extras` know of each context.
//!
//! They ask the driver for state when a call needs it. This tracks only enough to know that a question
//! is worth asking and raises no error.

mod duty;
pub mod pixels;
mod state_queries;
pub mod surfaces;
pub mod vertices;

pub use duty::Duty;
pub use state_queries::StateQueries;
pub use surfaces::forget_parent;

use crate::core::thread::Thread;
use crate::core::{attachments, process};
use crate::gl::checks::Checker;
use crate::gl::filters::Filters;
use crate::gl::overlay::Panel;
use crate::gl::replayable::Blocks;
use crate::gl::{Driver, with_current};
use framelight_api::{Function, Hook, Kind, Size, sizes};

pub struct ContextState {
    pub gl: StateQueries,
    /// Stands for the contexts that share objects.
    pub group: u64,
    /// Between `glBegin` and `glEnd`, any question would be an error.
    pub in_primitive: bool,
    /// Commands go into a display list, and so would the probe's.
    pub in_list: bool,
    pub pixels: pixels::Settings,
    pub arrays: vertices::ClientArrays,
    pub surfaces: surfaces::Current,
    pub blocks: Blocks,
    pub checker: Checker,
    pub filters: Filters,
    pub panel: Panel,
}

impl ContextState {
    pub fn new(driver: Driver, handle: u64) -> Option<Self> {
        let gl = StateQueries::new(driver)?;
        let (group, surfaces) = surfaces::of_context(handle);
        let checker = Checker::new(&gl, process::options());
        let filters = Filters::new(&gl);
        let (in_primitive, in_list, pixels, arrays, blocks, panel) = Default::default();
        Some(Self {
            gl,
            group,
            in_primitive,
            in_list,
            pixels,
            arrays,
            surfaces,
            blocks,
            checker,
            filters,
            panel,
        })
    }
}

/// A call, with its arguments by name.
#[derive(Clone, Copy)]
pub struct Call<'a> {
    pub function: &'static Function,
    pub words: &'a [u64],
    pub duty: Duty,
}

impl Call<'_> {
    pub fn get(self, name: &str) -> Option<u64> {
        Some(self.words[self.function.position(name)?])
    }

    /// `None` if it is negative.
    pub fn size(self, position: u8) -> Option<u64> {
        attachments::unsigned(self.words, position)
    }

    pub fn token(self, position: u8) -> u32 {
        self.words[usize::from(position)] as u32
    }

    /// The first parameter that gives the driver bulk data, and its address.
    pub fn payload(self) -> Option<(Size, u64)> {
        self.function.params.iter().zip(self.words).find_map(|(param, &word)| match param.kind {
            Kind::Payload(size) => Some((size, word)),
            _ => None,
        })
    }
}

#[inline]
pub fn with_context<R>(thread: Thread, action: impl FnOnce(&mut ContextState) -> Option<R>) -> Option<R> {
    let mut result = None;
    with_current(thread, |context| result = context.state.as_mut().and_then(action));
    result
}

/// The size of a payload, unless its pointer is an offset into a buffer.
pub fn payload_bytes(state: &ContextState, size: Size, call: Call) -> Option<u64> {
    let components =
        |count, component| call.size(count)?.checked_mul(sizes::component_bytes(call.token(component))?);
    match size {
        Size::Bytes(position) => call.size(position),
        Size::Pixel { format, component } => {
            Some(sizes::pixel_bits(call.token(format), call.token(component))?.div_ceil(8))
        }
        Size::Indices { count, component } => {
            components(count, component).filter(|_| !state.gl.has_index_buffer())
        }
        Size::Indirect { bytes, count } if state.gl.may_read_commands_from_memory() => {
            let (draws, stride) = count.map_or(Some((1, 0)), |at| call.size(at).zip(call.size(at + 1)))?;
            Some(draws.checked_sub(1)? * stride.max(bytes.into()) + u64::from(bytes))
        }
        _ => pixels::layout(state, pixels::Direction::Unpack, size, call)?.bytes(),
    }
}

pub fn before(state: &mut ContextState, call: Call) {
    match call.duty {
        Duty::Begin | Duty::End => state.in_primitive = call.duty == Duty::Begin,
        Duty::List => state.in_list = call.function.hook == Hook::NewList,
        Duty::PixelStore => state.pixels.note_setting(call.token(0)),
        Duty::BindBuffer => state.pixels.note_binding(call.token(0)),
        Duty::Divisor => state.arrays.has_divisors = true,
        _ => {}
    }
}

pub fn follow_contexts(call: Call, real: usize, result: u64) {
    match call.function.hook {
        Hook::CreateContext if result != 0 => _ = surfaces::note_context(call, real, result),
        Hook::DestroyContext { context } => surfaces::forget_context(call.words[usize::from(context)]),
        _ => {}
    }
}

pub fn after(state: &mut ContextState, call: Call, result: u64) {
    match call.duty {
        Duty::Pointer => vertices::note_pointer(state, call),
        Duty::MakeCurrent if result != 0 => {
            state.surfaces.display = call.words[0];
            state.surfaces.draw = call.words[1];
        }
        _ => {}
    }
}
