//! What the probe adds to cairo's calls so that they can run again.
//!
//! Each object gets user data when it is first seen, whose destructor tells of its end. So
//! replay needs no reference counts. An object that no replayed call gives is described instead.

use super::fonts;
use super::library::*;
use crate::core::attachments;
use crate::core::contents::Contents;
use crate::core::memory::{self, Span};
use crate::core::sys::{KeepErrno, Lock};
use crate::core::thread::{Thread, with_thread};
use framelight_api::{Function, Handle, Replay, added, cairo};
use framelight_wire::attachment::INLINE_PAYLOAD_BYTES;
use xxhash_rust::xxh3::Xxh3Default;

/// Only their addresses matter. The second marks an image whose memory the program may be writing.
static SEEN: u32 = 1;
static EXPOSED: u32 = 2;
/// Threads share fonts, and cairo does not lock user data.
static USER_DATA: Lock<()> = Lock::new(());

unsafe extern "C" fn on_destroy(object: u64) {
    let _errno = KeepErrno::new();
    with_thread(|thread, _| attachments::add(thread, added::CAIRO_END, &[object], &[]));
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
    data: Span,
}

impl Image {
    fn of(surface: u64) -> Option<Self> {
        (cairo_surface_status(surface) == 0 && cairo_surface_get_type(surface) == cairo::IMAGE)
            .then_some(())?;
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
        Some(Self { shape, data: Contents::readable(cairo_image_surface_get_data(surface), bytes)? })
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

fn expose(surface: u64, is_exposed: bool) {
    cairo_surface_set_user_data(surface, &EXPOSED, is_exposed.into(), None);
}

fn keep_pixels(thread: Thread, surface: u64) {
    Image::of(surface).inspect(|image| image.put_on(thread, surface, [0; 2]));
    expose(surface, false);
}

fn describe_surface(thread: Thread, surface: u64) {
    let backend = cairo_surface_get_type(surface);
    let image = Image::of(surface);
    let [format, width, height, _] = image.as_ref().map(|image| image.shape).unwrap_or_else(|| {
        let cr = cairo_create(surface);
        let [width, height] = size_under(cr);
        cairo_destroy(cr);
        [0, width, height, 0]
    });
    let numbers = [backend, cairo_surface_get_content(surface), format, width, height].map(u64::from);
    attachments::add(thread, added::CAIRO_SURFACE, &[&[surface][..], &numbers].concat(), &[]);
    image
        .filter(|image| image.bytes().iter().any(|&byte| byte != 0))
        .inspect(|image| image.put_on(thread, surface, [0; 2]));
}

fn add_call(thread: Thread, name: &str, words: &[u64]) {
    framelight_api::find(name.as_bytes())
        .into_iter()
        .for_each(|number| attachments::add(thread, number, words, &[]));
}

/// A path is a status, a pointer and a count of 16-byte items: each a header, or one of its points.
fn add_path(thread: Thread, cr: u64, path: u64) -> Option<()> {
    let data = memory::element(path, 1, 8)?;
    let count = memory::element(path, 4, 4)? as usize;
    let mut place = 0;
    while place < count && memory::element(path, 0, 4)? == 0 {
        let kind = memory::element(data, 4 * place, 4)?;
        let length = memory::element(data, 4 * place + 1, 4)? as usize;
        let &(name, numbers) =
            [("cairo_move_to", 2), ("cairo_line_to", 2), ("cairo_curve_to", 6), ("cairo_close_path", 0)]
                .get(kind as usize)?;
        let mut words = [cr; 7];
        (0..numbers).try_for_each(|number| {
            memory::element(data, 2 * place + 2 + number, 8).map(|word| words[1 + number] = word)
        })?;
        add_call(thread, name, &words[..=numbers]);
        place += length.max(1);
    }
    Some(())
}

pub fn before(thread: Thread, function: &Function, words: &[u64]) {
    let _errno = KeepErrno::new();
    for (param, &word) in
        function.params.iter().zip(words).filter(|&(_, &word)| word != 0 && function.replay == Replay::Run)
    {
        match param.kind.handle() {
            Some(Handle::Surface) if see(Handle::Surface, word) => describe_surface(thread, word),
            // Programs often write to an image and do not mark it dirty before they first use it.
            Some(Handle::Surface)
                if function.name != "cairo_surface_flush"
                    && cairo_surface_get_user_data(word, &EXPOSED) != 0 =>
            {
                keep_pixels(thread, word)
            }
            Some(Handle::Options) => fonts::describe_options(thread, word),
            _ => {}
        }
    }
    match function.name {
        "cairo_append_path" => _ = add_path(thread, words[0], words[1]),
        "cairo_surface_unmap_image" => {
            let mut x = 0.0;
            let mut y = 0.0;
            cairo_surface_get_device_offset(words[1], &mut x, &mut y);
            Image::of(words[1]).inspect(|image| image.put_on(thread, words[0], [-x as u64, -y as u64]));
        }
        _ => {}
    }
}

pub fn after(thread: Thread, function: &Function, words: &[u64], result: u64) {
    let _errno = KeepErrno::new();
    match function
        .result
        .and_then(|result| result.handle())
        .filter(|&handle| see(handle, result) && function.replay != Replay::Run)
    {
        Some(Handle::Surface) => describe_surface(thread, result),
        Some(Handle::Face) => fonts::describe_face(thread, function.name, words, result),
        _ => {}
    }
    if function.replay == Replay::Run {
        return;
    }
    match function.name.trim_start_matches("cairo_") {
        "image_surface_create_for_data" => expose(result, true),
        "surface_mark_dirty" | "surface_mark_dirty_rectangle" => keep_pixels(thread, words[0]),
        "xlib_surface_set_size"
        | "xlib_surface_set_drawable"
        | "xcb_surface_set_size"
        | "xcb_surface_set_drawable" => describe_surface(thread, words[0]),
        name @ ("image_surface_get_data" | "surface_write_to_png" | "surface_write_to_png_stream") => {
            let image = Image::of(words[0]).filter(|_| cairo_surface_get_user_data(words[0], &EXPOSED) == 0);
            image.inspect(|image| {
                attachments::add(thread, added::CAIRO_READBACK, &[words[0], image.hash()], &[])
            });
            (name == "image_surface_get_data" && result != 0).then(|| expose(words[0], true));
        }
        _ => {}
    }
}
