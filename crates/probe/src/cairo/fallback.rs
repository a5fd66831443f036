//! Times pixman while it draws for a surface that is no image.
//!
//! cairo calls it for each scan line of an image too, so whether to time it is decided once for each
//! call of the program's, and only when pixman is first reached.

use super::library::{self, *};
use crate::core::marks::remark;
use crate::core::per_thread::per_thread;
use crate::core::thread::Thread;
use crate::core::{caller, guard};
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};
use framelight_api::Function;
use framelight_api::cairo::{self, Paint};
use framelight_wire::clock::monotonic_ns;
use framelight_wire::remark::Observation;

static HAS_PAGES: AtomicBool = AtomicBool::new(false);

/// What pixman has done so far in one call.
#[derive(Clone, Copy, Default)]
struct Totals {
    ns: u64,
    pixels: u64,
}

/// Whether pixman is to be timed in the thread's current call.
#[derive(Clone, Copy, Default)]
enum Watch {
    #[default]
    Off,
    /// The context of a draw.
    Undecided(u64),
    On {
        surface: u64,
        /// `None` until pixman has been reached.
        totals: Option<Totals>,
    },
}

per_thread! {
    static CAIRO_WATCH: Watch;
}

fn watch_for(surface: u64) -> Watch {
    let backend = cairo_surface_get_type(surface);
    let has_own_way = cairo::is_paginated(backend) || matches!(backend, cairo::XLIB | cairo::XCB | cairo::GL);
    if has_own_way { Watch::On { surface, totals: None } } else { Watch::Off }
}

pub fn note_backend(backend: u32) {
    HAS_PAGES.fetch_or(cairo::is_paginated(backend), Relaxed);
}

#[inline]
pub fn watch_draw(cr: u64) {
    CAIRO_WATCH.set(Watch::Undecided(cr));
}

/// For a call that may free the surface, which cannot be asked anything then.
pub fn watch_surface(surface: u64) {
    CAIRO_WATCH.set(watch_for(surface));
}

fn paint(function: &Function, words: &[u64]) -> Paint {
    let source = cairo_get_source(words[0]);
    let mut alpha = 1.0;
    let mut surface = 0;
    let pattern = cairo_pattern_get_type(source);
    match pattern {
        cairo::SOLID => {
            cairo_pattern_get_rgba(source, 0, 0, 0, &mut alpha);
        }
        cairo::SURFACE => {
            cairo_pattern_get_surface(source, &mut surface);
        }
        _ => {
            // A gradient is translucent if any of its stops is.
            let mut stop = 0;
            while cairo_pattern_get_color_stop_rgba(source, stop, 0, 0, 0, 0, &mut alpha) == 0 && alpha >= 1.0
            {
                stop += 1;
            }
        }
    }
    let is_image = surface != 0
        && cairo_surface_get_type(surface) == cairo::IMAGE
        && cairo_image_surface_get_format(surface) as i32 >= 0;
    let side = || cairo_image_surface_get_width(surface).max(cairo_image_surface_get_height(surface));
    let is_masked = function.effects().is_masked;
    Paint {
        operator: cairo_get_operator(words[0]),
        pattern,
        is_translucent: alpha < 1.0
            || is_masked
            || surface != 0 && cairo_surface_get_content(surface) != cairo::COLOR,
        image: is_image.then(|| (cairo_image_surface_get_format(surface), side())),
    }
}

#[inline]
pub fn after_draw(thread: Thread, function: &Function, words: &[u64]) {
    let watch = CAIRO_WATCH.replace(Watch::Off);
    if matches!(watch, Watch::On { .. }) || HAS_PAGES.load(Relaxed) {
        explain_draw(thread, watch, function, words);
    }
}

/// A page is rasterised only when it ends, so each of its draws that may be the reason is told now.
#[cold]
fn explain_draw(thread: Thread, watch: Watch, function: &Function, words: &[u64]) {
    let target = cairo_get_target(words[0]);
    let has_fallen_back = matches!(watch, Watch::On { totals: Some(_), .. });
    if has_fallen_back || cairo::is_paginated(cairo_surface_get_type(target)) && cairo_status(words[0]) == 0 {
        let paint = paint(function, words);
        if has_fallen_back
            || paint.operator != cairo::OVER
            || paint.pattern == cairo::MESH
            || paint.is_translucent
        {
            remark(thread, Observation::Paint { surface: target, paint: paint.to_word() }, &[]);
            if !has_fallen_back {
                caller::report(thread);
            }
        }
    }
    report(thread, watch);
}

pub fn finish(thread: Thread) {
    report(thread, CAIRO_WATCH.replace(Watch::Off));
}

fn report(thread: Thread, watch: Watch) {
    if let Watch::On { surface, totals: Some(Totals { ns, pixels }) } = watch {
        caller::report(thread);
        remark(thread, Observation::Fallback { surface, ns, pixels }, &[]);
    }
}

/// A call of pixman's that is being timed.
struct Timing {
    surface: u64,
    earlier: Totals,
    start_ns: u64,
}

#[inline(always)]
fn rasterise<R>(pixels: i64, work: impl FnOnce() -> R) -> R {
    let timing = if matches!(CAIRO_WATCH.get(), Watch::Off) { None } else { begin() };
    let result = work();
    if let Some(Timing { surface, earlier, start_ns }) = timing {
        let totals = Totals {
            ns: earlier.ns + monotonic_ns() - start_ns,
            pixels: earlier.pixels + pixels.max(0) as u64,
        };
        CAIRO_WATCH.set(Watch::On { surface, totals: Some(totals) });
    }
    result
}

/// The watch is off meanwhile, since pixman also calls itself.
#[inline(never)]
fn begin() -> Option<Timing> {
    let watch = CAIRO_WATCH.replace(Watch::Off);
    guard::run(|| {
        let watch = match watch {
            Watch::Undecided(cr) => watch_for(cairo_get_target(cr)),
            decided => decided,
        };
        let Watch::On { surface, totals } = watch else { return None };
        if totals.is_none() {
            remark(Thread::existing()?, Observation::Rasterising, &[]);
        }
        Some(Timing { surface, earlier: totals.unwrap_or_default(), start_ns: monotonic_ns() })
    })?
}

macro_rules! rasterisers {
    ($($name:ident($($argument:ident: $type:ty),*) -> $result:ty = $pixels:expr;)*) => {$(
        #[cfg_attr(not(test), unsafe(no_mangle))]
        #[allow(clippy::unused_unit)]
        extern "C" fn $name($($argument: $type),*) -> $result {
            rasterise($pixels, || library::$name($($argument),*))
        }
    )*};
}

fn area(width: i32, height: i32) -> i64 {
    i64::from(width) * i64::from(height)
}

rasterisers! {
    pixman_add_triangles(image: u64, x: i32, y: i32, count: i32, triangles: u64) -> () = 0;
    pixman_blt(a: u64, b: u64, c: i32, d: i32, e: i32, f: i32, g: i32, h: i32, x: i32, y: i32, width: i32, height: i32) -> i32 = area(width, height);
    pixman_composite_glyphs(a: u32, b: u64, c: u64, d: u32, e: i32, f: i32, g: i32, h: i32, x: i32, y: i32, width: i32, height: i32, i: u64, j: i32, k: u64) -> () = area(width, height);
    pixman_composite_glyphs_no_mask(a: u32, b: u64, c: u64, d: i32, e: i32, x: i32, y: i32, f: u64, g: i32, h: u64) -> () = 0;
    pixman_fill(a: u64, b: i32, c: i32, x: i32, y: i32, width: i32, height: i32, d: u32) -> i32 = area(width, height);
    pixman_image_composite32(a: u32, b: u64, c: u64, d: u64, e: i32, f: i32, g: i32, h: i32, x: i32, y: i32, width: i32, height: i32) -> () = area(width, height);
    pixman_rasterize_trapezoid(image: u64, trapezoid: u64, x: i32, y: i32) -> () = 0;
}
