//! Pixels into and out of surfaces of any back end.

use super::library::{Cairo, terminated};
use crate::Error;
use framelight_api::cairo;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use xxhash_rust::xxh3::Xxh3Default;

/// Gives an image's format, its width, its stride and its memory.
fn with_memory<R>(c: &Cairo, image: u64, action: impl FnOnce(u32, u32, usize, &mut [u8]) -> R) -> Option<R> {
    c.cairo_surface_flush(image);
    if c.cairo_surface_get_type(image) != cairo::IMAGE {
        return None;
    }
    let start = c.cairo_image_surface_get_data(image);
    if start == 0 {
        return None;
    }
    let stride = c.cairo_image_surface_get_stride(image) as usize;
    // SAFETY: that is the image's memory, which cairo leaves alone after a flush.
    let memory = unsafe {
        std::slice::from_raw_parts_mut(
            start as *mut u8,
            stride * c.cairo_image_surface_get_height(image) as usize,
        )
    };
    Some(action(
        c.cairo_image_surface_get_format(image),
        c.cairo_image_surface_get_width(image),
        stride,
        memory,
    ))
}

/// An image with whatever pixels its memory held. They must not be read from Rust.
pub fn uncleared(c: &Cairo, format: u32, [width, height]: [u32; 2]) -> u64 {
    /// Its address names the memory among cairo's user data.
    static KEY: i32 = 0;
    let stride = c.cairo_format_stride_for_width(format, width);
    // SAFETY: any size may be asked for.
    let memory = unsafe { libc::malloc(stride.max(0) as usize * height as usize) };
    // For null, cairo finds the memory itself.
    let image = c.cairo_image_surface_create_for_data(memory as u64, format, width, height, stride);
    if c.cairo_surface_set_user_data(image, &KEY, memory, libc::free) != 0 {
        c.cairo_surface_destroy(image);
        // SAFETY: the image is gone, and did not take the memory over.
        unsafe { libc::free(memory) };
        return c.cairo_image_surface_create(format, width, height);
    }
    image
}

/// The hash of an image's pixels, made as the probe makes it.
pub fn hash(c: &Cairo, image: u64) -> Option<u64> {
    with_memory(c, image, |format, width, stride, memory| {
        let mut hasher = Xxh3Default::new();
        cairo::visit_rows(memory, format, width, stride, |row| hasher.update(row));
        hasher.digest()
    })
}

/// Runs `action` while the surface has no device offset or scale.
fn in_own_pixels<R>(c: &Cairo, surface: u64, action: impl FnOnce() -> R) -> R {
    let [mut x, mut y, mut x_scale, mut y_scale] = [0.0; 4];
    c.cairo_surface_get_device_offset(surface, &mut x, &mut y);
    c.cairo_surface_get_device_scale(surface, &mut x_scale, &mut y_scale);
    let place = |[x, y, x_scale, y_scale]: [f64; 4]| {
        c.cairo_surface_set_device_scale(surface, x_scale, y_scale);
        c.cairo_surface_set_device_offset(surface, x, y);
    };
    const IDENTITY: [f64; 4] = [0.0, 0.0, 1.0, 1.0];
    let own = [x, y, x_scale, y_scale];
    if own == IDENTITY {
        return action();
    }
    place(IDENTITY);
    let result = action();
    place(own);
    result
}

/// Its left, top, right and bottom.
fn bounds(c: &Cairo, surface: u64) -> [f64; 4] {
    let cr = c.cairo_create(surface);
    let [mut left, mut top, mut right, mut bottom] = [0.0; 4];
    c.cairo_clip_extents(cr, &mut left, &mut top, &mut right, &mut bottom);
    c.cairo_destroy(cr);
    [left, top, right, bottom]
}

pub fn copy(c: &Cairo, surface: u64, source: u64, [x, y]: [f64; 2]) {
    let [left, top, right, bottom] = bounds(c, source);
    let cr = c.cairo_create(surface);
    c.cairo_rectangle(cr, left + x, top + y, right - left, bottom - top);
    c.cairo_clip(cr);
    c.cairo_set_operator(cr, cairo::SOURCE);
    c.cairo_set_source_surface(cr, source, x, y);
    c.cairo_paint(cr);
    c.cairo_destroy(cr);
}

/// Copies rows straight into an image. Returns false if it is no image of that format and width.
fn fill(c: &Cairo, image: u64, format: u32, width: u32, stride: u32, data: &[u8]) -> bool {
    let copied = with_memory(c, image, |own_format, own_width, own_stride, memory| {
        if (own_format, own_width) != (format, width) {
            return None;
        }
        let bytes = cairo::row_bytes(format, width)?;
        for (to, from) in memory.chunks_mut(own_stride.max(1)).zip(data.chunks(stride.max(1) as usize)) {
            to.get_mut(..bytes)?.copy_from_slice(from.get(..bytes)?);
        }
        Some(())
    });
    let is_filled = copied.flatten().is_some();
    if is_filled {
        c.cairo_surface_mark_dirty(image);
    }
    is_filled
}

/// The numbers are the corner at which `data` goes, its format, its size and its stride.
pub fn put(c: &Cairo, surface: u64, [x, y, format, width, height, stride]: [u32; 6], data: &[u8]) {
    let is_filled = (x, y) == (0, 0) && fill(c, surface, format, width, stride, data);
    if !is_filled {
        let image = c.cairo_image_surface_create(format, width, height);
        fill(c, image, format, width, stride, data);
        in_own_pixels(c, surface, || copy(c, surface, image, [x.into(), y.into()]));
        c.cairo_surface_destroy(image);
    }
}

/// Returns a hash of its pixels.
pub fn save(c: &Cairo, surface: u64, path: &Path) -> Result<String, Error> {
    let image = in_own_pixels(c, surface, || {
        let [_, _, width, height] = bounds(c, surface);
        let image = c.cairo_image_surface_create(
            cairo::format_for(c.cairo_surface_get_content(surface)),
            width as u32,
            height as u32,
        );
        copy(c, image, surface, [0.0; 2]);
        image
    });
    let status = c.cairo_surface_write_to_png(image, &terminated(path.as_os_str().as_bytes())[0]);
    let hash = hash(c, image);
    c.cairo_surface_destroy(image);
    hash.filter(|_| status == 0)
        .map(|hash| format!("{hash:016x}"))
        .ok_or_else(|| Error::writing(path, format_args!("cairo's status is {status}")))
}
