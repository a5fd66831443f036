//! Tracepoints, ranges and frame marks for engines and drivers. `examples/engine.rs` uses them all.
//!
//! Nothing here does anything unless the program runs under `framelight record`. Switched off, a
//! tracepoint costs one branch. `include/framelight.h` is the same for C.
//!
//! ```
//! framelight_sdk::tracepoint!(level_loaded(name: &str, triangles: u64));
//!
//! let loading = framelight_sdk::range("load");
//! level_loaded("harbour", 120_000);
//! drop(loading);
//! framelight_sdk::frame_mark();
//! ```

pub mod gpu;
pub mod passes;
mod table;

#[doc(hidden)]
pub use table::{Tracepoint, table};

/// Whether the program is being recorded.
#[inline]
pub fn is_on() -> bool {
    table().is_some()
}

/// Ends a frame. A process that calls this gets its frames from it, and not from its presents.
#[inline]
pub fn frame_mark() {
    if let Some(table) = table() {
        (table.frame)();
    }
}

/// A range of this thread's time, which ends when it is dropped.
#[must_use]
pub struct Range(std::marker::PhantomData<*const ()>);

#[inline]
pub fn range(name: &str) -> Range {
    if let Some(table) = table() {
        (table.push)(name.as_ptr(), name.len() as i64);
    }
    Range(std::marker::PhantomData)
}

impl Drop for Range {
    #[inline]
    fn drop(&mut self) {
        if let Some(table) = table() {
            (table.pop)();
        }
    }
}

/// A type that a tracepoint can take.
pub trait Field {
    #[doc(hidden)]
    const TYPE: &'static str;
    #[doc(hidden)]
    fn words(&self) -> [u64; 2];
}

macro_rules! fields {
    ($($name:literal: $($type:ty),* => |$value:ident| $words:expr;)*) => {$($(
        impl Field for $type {
            const TYPE: &'static str = $name;

            fn words(&self) -> [u64; 2] {
                let $value = *self;
                $words
            }
        }
    )*)*};
}

fields! {
    "i64": i32, i64, isize => |value| [value as i64 as u64, 0];
    "u64": u32, u64, usize => |value| [value as u64, 0];
    "f64": f32, f64 => |value| [(value as f64).to_bits(), 0];
    "flag": bool => |value| [value.into(), 0];
    "text": &str => |value| [value.as_ptr() as u64, value.len() as u64];
}

/// Declares a tracepoint, as a function that emits it. The capture learns its fields from this, so
/// `dump`, SQL and the viewer show them by name.
#[macro_export]
macro_rules! tracepoint {
    ($(#[$attribute:meta])* $visibility:vis $name:ident($($field:ident: $type:ty),* $(,)?)) => {
        $(#[$attribute])*
        #[inline]
        $visibility fn $name($($field: $type),*) {
            static DECLARED: ::std::sync::OnceLock<$crate::Tracepoint> = ::std::sync::OnceLock::new();
            if let Some(table) = $crate::table() {
                let declare = || $crate::Tracepoint::new(stringify!($name), &[$((<$type as $crate::Field>::TYPE, stringify!($field))),*]);
                DECLARED.get_or_init(declare).emit(table, &[$($crate::Field::words(&$field)),*]);
            }
        }
    };
}
