//! Where a call's pixels lie, under the context's pixel-store settings.

use super::{Call, ContextState};
use framelight_api::sizes::{self, Layout, PixelStore};
use framelight_api::{Size, gl};

#[derive(Clone, Copy)]
pub enum Direction {
    Unpack,
    Pack,
}

/// By direction: the alignment, the row length, the image height, the three skips, and a compressed block's
/// three extents and its size.
#[rustfmt::skip]
const SETTINGS: [[u32; 10]; 2] = [
    [
        gl::UNPACK_ALIGNMENT, gl::UNPACK_ROW_LENGTH, gl::UNPACK_IMAGE_HEIGHT, gl::UNPACK_SKIP_PIXELS, gl::UNPACK_SKIP_ROWS,
        gl::UNPACK_SKIP_IMAGES, gl::UNPACK_COMPRESSED_BLOCK_WIDTH, gl::UNPACK_COMPRESSED_BLOCK_HEIGHT,
        gl::UNPACK_COMPRESSED_BLOCK_DEPTH, gl::UNPACK_COMPRESSED_BLOCK_SIZE,
    ],
    [
        gl::PACK_ALIGNMENT, gl::PACK_ROW_LENGTH, gl::PACK_IMAGE_HEIGHT, gl::PACK_SKIP_PIXELS, gl::PACK_SKIP_ROWS,
        gl::PACK_SKIP_IMAGES, gl::PACK_COMPRESSED_BLOCK_WIDTH, gl::PACK_COMPRESSED_BLOCK_HEIGHT,
        gl::PACK_COMPRESSED_BLOCK_DEPTH, gl::PACK_COMPRESSED_BLOCK_SIZE,
    ],
];
const TARGETS: [u32; 2] = [gl::PIXEL_UNPACK_BUFFER, gl::PIXEL_PACK_BUFFER];
const BINDINGS: [u32; 2] = [gl::PIXEL_UNPACK_BUFFER_BINDING, gl::PIXEL_PACK_BUFFER_BINDING];

/// What the program has ever touched. The rest has its default, and the context may not know it.
#[derive(Default)]
pub struct Settings {
    was_set: [[bool; 10]; 2],
    was_bound: [bool; 2],
}

impl Settings {
    pub fn note_setting(&mut self, name: u32) {
        let place = SETTINGS.as_flattened().iter().position(|&known| known == name);
        place.into_iter().for_each(|place| self.was_set.as_flattened_mut()[place] = true);
    }

    pub fn note_binding(&mut self, target: u32) {
        (0..2).for_each(|direction| self.was_bound[direction] |= TARGETS[direction] == target);
    }
}

/// `None` if these are not pixels, or are in a buffer.
pub fn layout(state: &ContextState, direction: Direction, size: Size, call: Call) -> Option<Layout> {
    let direction = direction as usize;
    let is_pixels = matches!(
        size,
        Size::Pixels { .. } | Size::Bitmap { .. } | Size::Compressed { .. } | Size::Level { .. }
    );
    if !is_pixels || state.pixels.was_bound[direction] && state.gl.number(BINDINGS[direction]) != 0 {
        return None;
    }
    let setting = |place: usize| {
        state.pixels.was_set[direction][place].then(|| u64::from(state.gl.number(SETTINGS[direction][place])))
    };
    let [row_length, image_height, skips @ ..] = [1, 2, 3, 4, 5].map(|place| setting(place).unwrap_or(0));
    let store = PixelStore { alignment: setting(0).unwrap_or(4), row_length, image_height, skips };
    let box_of = |positions: &[u8]| {
        let mut extents = [1; 3];
        extents
            .iter_mut()
            .zip(positions)
            .try_for_each(|(extent, &at)| call.size(at).map(|size| *extent = size))?;
        Some(extents)
    };
    let bits = |format, component| sizes::pixel_bits(call.token(format), call.token(component));
    match size {
        Size::Pixels { format, component, extents } => {
            Layout::of_pixels(bits(format, component)?, &box_of(extents)?[..extents.len()], store)
        }
        Size::Bitmap { extents: [] } => Layout::of_pixels(1, &[32, 32], store),
        Size::Bitmap { extents } => Layout::of_pixels(1, &box_of(extents)?[..2], store),
        Size::Level { format, component } => {
            let is_named = call.function.name == "glGetTextureImage";
            call.function.position("level").filter(|&at| at == 1)?;
            let extents = state.gl.level(call.token(0), is_named, call.token(1) as i32);
            Layout::of_pixels(bits(format, component)?, &extents[..if extents[2] > 1 { 3 } else { 2 }], store)
        }
        Size::Compressed { bytes, extents } => {
            let [block @ .., block_bytes] = [6, 7, 8, 9].map(|place| setting(place).unwrap_or(0));
            if block[0] == 0 || block_bytes == 0 {
                return Some(Layout::of_bytes(call.size(bytes)?));
            }
            // The settings count pixels, and apply to each axis whose block has been given.
            let in_blocks = |pixels: u64, axis: usize| pixels.div_ceil(block[axis].max(1));
            let skips = [0, 1, 2].map(|axis| skips[axis].checked_div(block[axis]).unwrap_or(0));
            let store = PixelStore {
                alignment: 1,
                row_length: in_blocks(row_length, 0),
                image_height: in_blocks(image_height, 1),
                skips,
            };
            let whole = box_of(extents)?;
            let blocks = [0, 1, 2].map(|axis| in_blocks(whole[axis], axis));
            let spanned =
                Layout::of_pixels(block_bytes.min(64) * 8, &blocks[..extents.len()], store)?.bytes()?;
            Some(Layout::of_bytes(spanned.max(call.size(bytes)?)))
        }
        _ => None,
    }
}

/// Runs a transfer of the probe's own under the default settings, and with no buffer.
pub fn with_default_settings(state: &ContextState, direction: Direction, transfer: impl FnOnce()) {
    let gl = &state.gl;
    let direction = direction as usize;
    let buffer = if state.pixels.was_bound[direction] { gl.number(BINDINGS[direction]) } else { 0 };
    let own: [_; 6] = core::array::from_fn(|place| {
        state.pixels.was_set[direction][place].then(|| gl.number(SETTINGS[direction][place]))
    });
    let changed =
        || SETTINGS[direction].into_iter().zip(own).filter_map(|(name, value)| Some((name, value?)));
    changed()
        .for_each(|(name, _)| gl.glPixelStorei(name, if name == SETTINGS[direction][0] { 4 } else { 0 }));
    (buffer != 0).then(|| gl.glBindBuffer(TARGETS[direction], 0));
    transfer();
    (buffer != 0).then(|| gl.glBindBuffer(TARGETS[direction], buffer));
    changed().for_each(|(name, value)| gl.glPixelStorei(name, value));
}
