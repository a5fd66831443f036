//! What the probe adds to cairo's calls so that they can run again.
//!
//! Each object gets user data when it is first seen, whose destructor tells of its end. So
//! replay needs no reference counts. An object that no replayed call gives is described instead.

use super::fonts;
use super::library::*;
use crate::core::attachments;
use crate::core::call::Call;
use crate::core::contents::{self, Contents};
use crate::core::memory::{Memory, Span};
use crate::core::sys::{KeepErrno, Lock};
use crate::core::thread::{Thread, with_thread};
use framelight_api::{Handle, Replay, added, cairo};
use framelight_wire::attachment::INLINE_PAYLOAD_BYTES;
use xxhash_rust::xxh3::Xxh3Default;

/// Only their addresses matter. The second marks an image whose memory the program may be writing.
static SEEN: u32 = 1;
static EXPOSED: u32 = 2;
/// Threads share fonts, and cairo does not lock user data.
static USER_DATA: Lock<()> = Lock::new(());

unsafe extern "C" fn on_destroy(object: u64) {
    let _errno = KeepErrno::new();
    with_thread(|thread| attachments::add(thread, added::CAIRO_END, &[object], &[]));
}

/// Returns whether this is the first time.
fn see(handle: Handle, object: u64) -> bool {
    type Set = fn(u64, &u32, u64, Destructor) -> u32;
    let (get, set): (fn(u64, &u32) -> u64, Set) = match handle {
        Handle::Context => (cairo_get_user_data, cairo_set_user_data),
        Handle::Surface => (cairo_surface_get_user_data, cairo_surface_set_user_data),
        Handle::Pattern => (cairo_pattern_get_user_data, cairo_pattern_set_user_data),
        Handle::Face => (cairo_font_face_get_user_data, cairo_font_face_set_user_data),
        Handle::Font => (cairo_scaled_font_get_user_data, cairo_scaled_font_set_user_data),
        Handle::Options => return false,
    };
    object != 0
        && USER_DATA.with(|()| get(object, &SEEN) == 0 && set(object, &SEEN, object, Some(on_destroy)) == 0)
}

struct Image {
    /// Its format, width, height and stride.
    shape: [u32; 4],
    data: Span<'static>,
}

impl Image {
    fn of(memory: Memory, surface: u64) -> Option<Self> {
        if cairo_surface_status(surface) != 0 || cairo_surface_get_type(surface) != cairo::IMAGE {
            return None;
        }
        let shape = [
            cairo_image_surface_get_format,
            cairo_image_surface_get_width,
            cairo_image_surface_get_height,
            cairo_image_surface_get_stride,
        ]
        .map(|get| get(surface));
        let [format, width, height, stride] = shape;
        let bytes = u64::from(height.checked_sub(1)?) * u64::try_from(stride as i32).ok()?
            + cairo::row_bytes(format, width)? as u64;
        Some(Self { shape, data: contents::storable(memory, cairo_image_surface_get_data(surface), bytes)? })
    }

    fn bytes(&self) -> &[u8] {
        // SAFETY: the image lasts through the program's call.
        unsafe { self.data.as_slice() }
    }

    fn put_on(&self, thread: Thread, surface: u64, [x, y]: [u64; 2]) {
        let [format, width, height, stride] = self.shape.map(u64::from);
        let contents = Contents::of(thread, self.data, INLINE_PAYLOAD_BYTES);
        attachments::add(
            thread,
            added::CAIRO_PIXELS,
            &[surface, x, y, format, width, height, stride, 0, self.data.len() as u64],
            &[(7, contents)],
        );
    }

    fn hash(&self) -> u64 {
        let [format, width, _, stride] = self.shape;
        let mut hasher = Xxh3Default::new();
        cairo::visit_rows(self.bytes(), format, width, stride as usize, |row| hasher.update(row));
        hasher.digest()
    }
}

fn is_exposed(surface: u64) -> bool {
    cairo_surface_get_user_data(surface, &EXPOSED) != 0
}

fn expose(surface: u64, is_exposed: bool) {
    cairo_surface_set_user_data(surface, &EXPOSED, is_exposed.into(), None);
}

fn keep_pixels(thread: Thread, memory: Memory, surface: u64) {
    if let Some(image) = Image::of(memory, surface) {
        image.put_on(thread, surface, [0; 2]);
    }
    expose(surface, false);
}

fn describe_surface(thread: Thread, memory: Memory, surface: u64) {
    let backend = cairo_surface_get_type(surface);
    let image = Image::of(memory, surface);
    let [format, width, height, _] = image.as_ref().map(|image| image.shape).unwrap_or_else(|| {
        let cr = cairo_create(surface);
        let [width, height] = size_under(cr);
        cairo_destroy(cr);
        [0, width, height, 0]
    });
    let numbers = [backend, cairo_surface_get_content(surface), format, width, height].map(u64::from);
    attachments::add(thread, added::CAIRO_SURFACE, &[&[surface][..], &numbers].concat(), &[]);
    if let Some(image) = image
        && image.bytes().iter().any(|&byte| byte != 0)
    {
        image.put_on(thread, surface, [0; 2]);
    }
}

/// Adds a call for each part of a path. That is a status, a pointer and a count of 16-byte items, each of
/// which is a header or one of its points.
fn add_path(thread: Thread, memory: Memory, cr: u64, path: u64) -> Option<()> {
    let data = memory.element(path, 1, 8)?;
    let count = memory.element(path, 4, 4)? as usize;
    let mut place = 0;
    while place < count && memory.element(path, 0, 4)? == 0 {
        let (name, coordinates) = match memory.element(data, 4 * place, 4)? {
            0 => ("cairo_move_to", 2),
            1 => ("cairo_line_to", 2),
            2 => ("cairo_curve_to", 6),
            3 => ("cairo_close_path", 0),
            _ => return None,
        };
        let length = memory.element(data, 4 * place + 1, 4)? as usize;
        let mut words = [cr; 7];
        for coordinate in 0..coordinates {
            words[1 + coordinate] = memory.element(data, 2 * place + 2 + coordinate, 8)?;
        }
        attachments::add_named(thread, name, &words[..=coordinates], &[]);
        place += length.max(1);
    }
    Some(())
}

pub fn before(thread: Thread, call: Call) {
    let _errno = KeepErrno::new();
    let Call { function, words, memory, .. } = call;
    for (param, &word) in function.params.iter().zip(words) {
        if word == 0 || function.replay != Replay::Run {
            continue;
        }
        match param.kind.handle() {
            Some(Handle::Surface) if see(Handle::Surface, word) => describe_surface(thread, memory, word),
            // Programs often write to an image and do not mark it dirty before they first use it.
            Some(Handle::Surface) if function.name != "cairo_surface_flush" && is_exposed(word) => {
                keep_pixels(thread, memory, word)
            }
            Some(Handle::Options) => fonts::describe_options(thread, word),
            _ => {}
        }
    }
    match function.name {
        "cairo_append_path" => {
            add_path(thread, memory, words[0], words[1]);
        }
        "cairo_surface_unmap_image" => {
            let [mut x, mut y] = [0.0; 2];
            cairo_surface_get_device_offset(words[1], &mut x, &mut y);
            if let Some(image) = Image::of(memory, words[1]) {
                image.put_on(thread, words[0], [-x as u64, -y as u64]);
            }
        }
        _ => {}
    }
}

pub fn after(thread: Thread, call: Call, result: u64) {
    let _errno = KeepErrno::new();
    let Call { function, words, memory, .. } = call;
    let new_object = function.result.and_then(|kind| kind.handle()).filter(|&handle| see(handle, result));
    if function.replay == Replay::Run {
        return;
    }
    match new_object {
        Some(Handle::Surface) => describe_surface(thread, memory, result),
        Some(Handle::Face) => fonts::describe_face(thread, call, result),
        _ => {}
    }
    match function.name.trim_start_matches("cairo_") {
        "image_surface_create_for_data" => expose(result, true),
        "surface_mark_dirty" | "surface_mark_dirty_rectangle" => keep_pixels(thread, memory, words[0]),
        "xlib_surface_set_size"
        | "xlib_surface_set_drawable"
        | "xcb_surface_set_size"
        | "xcb_surface_set_drawable" => describe_surface(thread, memory, words[0]),
        name @ ("image_surface_get_data" | "surface_write_to_png" | "surface_write_to_png_stream") => {
            if let Some(image) = Image::of(memory, words[0])
                && !is_exposed(words[0])
            {
                attachments::add(thread, added::CAIRO_READBACK, &[words[0], image.hash()], &[]);
            }
            if name == "image_surface_get_data" && result != 0 {
                expose(words[0], true);
            }
        }
        _ => {}
    }
}
