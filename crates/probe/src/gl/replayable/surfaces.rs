//! Tells replay of each surface, and again when its size changes.

use crate::core::attachments;
use crate::core::thread::Thread;
use crate::gl::tracker::surfaces::{Bound, egl_format, size};
use crate::gl::tracker::{Call, Notes};
use framelight_api::{Api, added};

fn describe(thread: Thread, notes: &Notes, surface: u64, size: [u64; 2]) {
    let (driver, bound) = (notes.gl.driver, &notes.surfaces);
    let format =
        if driver.api == Api::Glx { bound.format } else { egl_format(driver, bound.display, surface) };
    attachments::add(thread, added::SURFACE, &[&[surface][..], &size, &format].concat(), &[]);
}

pub fn after_make_current(thread: Thread, notes: &mut Notes, call: Call) {
    let (display, draw) = (call.words[0], call.words[1]);
    let read = Some(call.words[2]).filter(|&read| call.words.len() == 4 && read != draw && read != 0);
    for surface in read.into_iter().chain(Some(draw).filter(|&draw| draw != 0)) {
        notes.surfaces.size = size(notes.gl.driver, display, surface);
        describe(thread, notes, surface, notes.surfaces.size);
    }
}

fn look_again(thread: Thread, notes: &mut Notes) {
    let Bound { display, draw, .. } = notes.surfaces;
    let now = (draw != 0).then(|| size(notes.gl.driver, display, draw));
    if let Some(now) = now.filter(|&now| now != notes.surfaces.size && now[0] > 0) {
        notes.surfaces.size = now;
        describe(thread, notes, draw, now);
    }
}

pub fn after_present(thread: Thread, notes: &mut Notes, call: Call) {
    if call.words[1] == notes.surfaces.draw {
        look_again(thread, notes);
    }
}

/// A new viewport is how a program shows that its window has a new size, and drivers look then too.
pub fn before_viewport(thread: Thread, notes: &mut Notes, call: Call) {
    let viewport = [call.words[2], call.words[3]];
    if viewport != notes.surfaces.size
        && core::mem::replace(&mut notes.surfaces.viewport, viewport) != viewport
    {
        look_again(thread, notes);
    }
}
