//! What the `extras` know of each context.
//!
//! The probe keeps no copy of OpenGL's state, which would go wrong at each error, display list and
//! extension. It asks the driver when a call needs an answer. But a query costs time, and one that the
//! context does not know raises an error that the program would see. So this tracks just enough to know
//! that a query is worth making and is safe, such as which pixel-store settings have ever been set.

pub mod pixels;
mod state_queries;
pub mod surfaces;
pub mod vertices;

pub use state_queries::StateQueries;

use crate::core::call::Call;
use crate::core::process;
use crate::gl::checks::Checker;
use crate::gl::filters::Filters;
use crate::gl::overlay::Panel;
use crate::gl::replayable::Blocks;
use crate::gl::{Driver, with_current};
use framelight_api::{CallClass, Hook, Size, sizes};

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
    /// The last capture in mid-run that has its snapshot.
    pub snapshot_edition: u32,
    pub checker: Checker,
    pub filters: Filters,
    pub panel: Panel,
}

impl ContextState {
    pub fn new(driver: Driver, handle: u64) -> Option<Self> {
        let gl = StateQueries::new(driver)?;
        let (group, surfaces) = surfaces::of_context(handle);
        Some(Self {
            group,
            in_primitive: false,
            in_list: false,
            pixels: pixels::Settings::default(),
            arrays: vertices::ClientArrays::default(),
            surfaces,
            blocks: Blocks::default(),
            snapshot_edition: 0,
            checker: Checker::new(&gl, process::options()),
            filters: Filters::new(&gl),
            panel: Panel::default(),
            gl,
        })
    }
}

/// Runs `action` on the state of the thread's current context, if it has one.
#[inline]
pub fn with_context<R>(action: impl FnOnce(&mut ContextState) -> R) -> Option<R> {
    let mut result = None;
    with_current(|context| result = context.state.as_mut().map(action));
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
    match call.function.class {
        CallClass::Begin | CallClass::End => state.in_primitive = call.function.class == CallClass::Begin,
        CallClass::List => state.in_list = call.function.hook == Hook::NewList,
        CallClass::PixelStore => state.pixels.note_setting(call.token(0)),
        CallClass::BindBuffer => state.pixels.note_binding(call.token(0)),
        CallClass::Divisor => state.arrays.has_divisors = true,
        _ => {}
    }
}

pub fn follow_contexts(call: Call, real: usize, result: u64) {
    match call.function.hook {
        Hook::CreateContext if result != 0 => surfaces::note_context(call, real, result),
        Hook::DestroyContext { context } => surfaces::forget_context(call.words[usize::from(context)]),
        _ => {}
    }
}

pub fn after(state: &mut ContextState, call: Call, result: u64) {
    match call.function.class {
        CallClass::Pointer => vertices::note_pointer(state, call),
        CallClass::MakeCurrent if result != 0 => {
            state.surfaces.display = call.words[0];
            state.surfaces.draw = call.words[1];
        }
        _ => {}
    }
}
