//! Finds the frames of a program that never swaps buffers.
//!
//! A repaint ends when a window that has been drawn on is flushed, or the context that drew is destroyed;
//! or with a page. On Wayland a window is just an image, so there GTK 3's own end of a frame tells.

use super::library::{self, *};
use crate::core::per_thread::per_thread;
use crate::core::presents;
use crate::core::thread::Thread;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use framelight_api::{CairoHook, cairo};
use framelight_wire::record;

const MOST_WINDOWS: usize = 256;

/// The latest surfaces that were made for the program's own drawables, and how many there have been.
static WINDOWS: [AtomicU64; MOST_WINDOWS] = [const { AtomicU64::new(0) }; MOST_WINDOWS];
static MADE: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Copy, Default)]
struct Repaint {
    /// A context, and the window that it has drawn on.
    drawn: Option<(u64, u64)>,
    /// The window whose frame GTK is ending.
    gtk_window: Option<u64>,
    is_ending: bool,
}

per_thread! {
    static CAIRO_REPAINT: Repaint;
}

fn windows() -> &'static [AtomicU64] {
    &WINDOWS[..MADE.load(Relaxed).min(MOST_WINDOWS)]
}

pub fn note_surface(surface: u64, is_window: bool) {
    // Its address may be that of one that has been freed.
    for known in windows() {
        let _ = known.compare_exchange(surface, 0, Relaxed, Relaxed);
    }
    if is_window
        && !windows().iter().any(|known| known.compare_exchange(0, surface, Relaxed, Relaxed).is_ok())
    {
        WINDOWS[MADE.fetch_add(1, Relaxed) % MOST_WINDOWS].store(surface, Relaxed);
    }
}

#[inline]
pub fn after_draw(cr: u64) {
    if !windows().is_empty() {
        let target = cairo_get_group_target(cr);
        if windows().iter().any(|known| known.load(Relaxed) == target) {
            CAIRO_REPAINT.update(|repaint| repaint.drawn = Some((cr, target)));
        }
    }
}

/// `subject` is the call's first argument.
pub fn before(thread: Thread, hook: CairoHook, subject: u64, surface: u64) {
    let Repaint { drawn, gtk_window, .. } = CAIRO_REPAINT.get();
    let ended = match hook {
        CairoHook::Page => cairo::is_paginated(cairo_surface_get_type(surface)).then_some(surface),
        CairoHook::Destroy => {
            (drawn == Some((subject, surface)) && cairo_get_reference_count(subject) == 1).then_some(surface)
        }
        CairoHook::Flush => drawn.map(|(_, window)| window).filter(|&window| window == surface),
        _ => gtk_window.filter(|_| windows().is_empty()),
    };
    if let Some(surface) = ended {
        CAIRO_REPAINT.set(Repaint { is_ending: true, ..Repaint::default() });
        presents::note_repaint(surface);
        thread.send(record::Repaint { surface });
    }
}

pub fn after(thread: Thread) {
    if CAIRO_REPAINT.update(|repaint| core::mem::take(&mut repaint.is_ending)) {
        thread.write_usage();
    }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn gdk_window_end_draw_frame(window: u64, context: u64) {
    CAIRO_REPAINT.update(|repaint| repaint.gtk_window = Some(window));
    library::gdk_window_end_draw_frame(window, context);
    CAIRO_REPAINT.update(|repaint| repaint.gtk_window = None);
}
