//! Where a call's pixels lie, under the context's pixel-store settings.
//!
//! A call gives only a width, a height and a format. Where each row begins also depends on ten settings of
//! `glPixelStore`, of which there is one set for uploads and one for reads. The driver is asked only for
//! those that the program has ever set, since an older context may not know the others.

use super::ContextState;
use crate::core::call::Call;
use framelight_api::sizes::{self, Layout, PixelStore};
use framelight_api::{Size, gl};

#[derive(Clone, Copy)]
pub enum Direction {
    Unpack,
    Pack,
}

const SETTINGS: usize = 10;
/// The settings after these concern only compressed images.
const UNCOMPRESSED_SETTINGS: usize = 6;
const DEFAULTS: [u32; SETTINGS] = [4, 0, 0, 0, 0, 0, 0, 0, 0, 0];

/// GL's names for the state of one direction.
struct Names {
    /// The alignment, the row length, the image height, the three skips, and a compressed block's three
    /// extents and its size.
    settings: [u32; SETTINGS],
    buffer_target: u32,
    buffer_binding: u32,
}

#[rustfmt::skip]
const UNPACK: Names = Names {
    settings: [
        gl::UNPACK_ALIGNMENT, gl::UNPACK_ROW_LENGTH, gl::UNPACK_IMAGE_HEIGHT,
        gl::UNPACK_SKIP_PIXELS, gl::UNPACK_SKIP_ROWS, gl::UNPACK_SKIP_IMAGES,
        gl::UNPACK_COMPRESSED_BLOCK_WIDTH, gl::UNPACK_COMPRESSED_BLOCK_HEIGHT,
        gl::UNPACK_COMPRESSED_BLOCK_DEPTH, gl::UNPACK_COMPRESSED_BLOCK_SIZE,
    ],
    buffer_target: gl::PIXEL_UNPACK_BUFFER,
    buffer_binding: gl::PIXEL_UNPACK_BUFFER_BINDING,
};

#[rustfmt::skip]
const PACK: Names = Names {
    settings: [
        gl::PACK_ALIGNMENT, gl::PACK_ROW_LENGTH, gl::PACK_IMAGE_HEIGHT,
        gl::PACK_SKIP_PIXELS, gl::PACK_SKIP_ROWS, gl::PACK_SKIP_IMAGES,
        gl::PACK_COMPRESSED_BLOCK_WIDTH, gl::PACK_COMPRESSED_BLOCK_HEIGHT,
        gl::PACK_COMPRESSED_BLOCK_DEPTH, gl::PACK_COMPRESSED_BLOCK_SIZE,
    ],
    buffer_target: gl::PIXEL_PACK_BUFFER,
    buffer_binding: gl::PIXEL_PACK_BUFFER_BINDING,
};

/// What the program has ever touched in one direction. The rest has its default.
#[derive(Default)]
struct Touched {
    settings: [bool; SETTINGS],
    buffer: bool,
}

#[derive(Default)]
pub struct Settings {
    unpack: Touched,
    pack: Touched,
}

impl Settings {
    pub fn note_setting(&mut self, name: u32) {
        for (touched, names) in [(&mut self.unpack, &UNPACK), (&mut self.pack, &PACK)] {
            if let Some(place) = names.settings.iter().position(|&known| known == name) {
                touched.settings[place] = true;
            }
        }
    }

    pub fn note_binding(&mut self, target: u32) {
        self.unpack.buffer |= target == UNPACK.buffer_target;
        self.pack.buffer |= target == PACK.buffer_target;
    }

    fn of(&self, direction: Direction) -> (&Touched, &'static Names) {
        match direction {
            Direction::Unpack => (&self.unpack, &UNPACK),
            Direction::Pack => (&self.pack, &PACK),
        }
    }
}

fn bound_buffer(state: &ContextState, direction: Direction) -> u32 {
    let (touched, names) = state.pixels.of(direction);
    if touched.buffer { state.gl.number(names.buffer_binding) } else { 0 }
}

fn current_settings(state: &ContextState, direction: Direction) -> [u32; SETTINGS] {
    let (touched, names) = state.pixels.of(direction);
    core::array::from_fn(|place| {
        if touched.settings[place] { state.gl.number(names.settings[place]) } else { DEFAULTS[place] }
    })
}

/// `None` if these are not pixels, or are in a buffer.
pub fn layout(state: &ContextState, direction: Direction, size: Size, call: Call) -> Option<Layout> {
    let is_pixels = matches!(
        size,
        Size::Pixels { .. } | Size::Bitmap { .. } | Size::Compressed { .. } | Size::Level { .. }
    );
    if !is_pixels || bound_buffer(state, direction) != 0 {
        return None;
    }
    let level_extents =
        || state.gl.level(call.token(0), call.function.name == "glGetTextureImage", call.token(1) as i32);
    layout_under(current_settings(state, direction), size, call, level_extents)
}

/// `level_extents` gives the size of the texture level that the call names.
fn layout_under(
    settings: [u32; SETTINGS],
    size: Size,
    call: Call,
    level_extents: impl FnOnce() -> [u64; 3],
) -> Option<Layout> {
    let [alignment, row_length, image_height, skip_pixels, skip_rows, skip_images, block @ .., block_bytes] =
        settings.map(u64::from);
    let store =
        PixelStore { alignment, row_length, image_height, skips: [skip_pixels, skip_rows, skip_images] };
    let extents_at = |positions: &[u8]| {
        let mut extents = [1; 3];
        for (extent, &position) in extents.iter_mut().zip(positions) {
            *extent = call.size(position)?;
        }
        Some(extents)
    };
    let bits = |format, component| sizes::pixel_bits(call.token(format), call.token(component));
    match size {
        Size::Pixels { format, component, extents } => {
            Layout::of_pixels(bits(format, component)?, &extents_at(extents)?[..extents.len()], store)
        }
        Size::Bitmap { extents: [] } => Layout::of_pixels(1, &[32, 32], store),
        Size::Bitmap { extents } => Layout::of_pixels(1, &extents_at(extents)?[..2], store),
        Size::Level { format, component } if call.function.position("level") == Some(1) => {
            let extents = level_extents();
            let axes = if extents[2] > 1 { 3 } else { 2 };
            Layout::of_pixels(bits(format, component)?, &extents[..axes], store)
        }
        Size::Compressed { bytes, .. } if block[0] == 0 || block_bytes == 0 => {
            Some(Layout::of_bytes(call.size(bytes)?))
        }
        Size::Compressed { bytes, extents } => {
            // The settings count pixels, and apply to each axis whose block has been given.
            let in_blocks = |pixels: u64, axis: usize| pixels.div_ceil(block[axis].max(1));
            let store = PixelStore {
                alignment: 1,
                row_length: in_blocks(row_length, 0),
                image_height: in_blocks(image_height, 1),
                skips: [0, 1, 2].map(|axis| store.skips[axis].checked_div(block[axis]).unwrap_or(0)),
            };
            let whole = extents_at(extents)?;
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
    let (touched, names) = state.pixels.of(direction);
    let programs_buffer = bound_buffer(state, direction);
    let programs_settings = current_settings(state, direction);
    let apply = |settings: [u32; SETTINGS], buffer: u32| {
        for place in (0..UNCOMPRESSED_SETTINGS).filter(|&place| touched.settings[place]) {
            state.gl.glPixelStorei(names.settings[place], settings[place]);
        }
        if programs_buffer != 0 {
            state.gl.glBindBuffer(names.buffer_target, buffer);
        }
    };
    apply(DEFAULTS, 0);
    transfer();
    apply(programs_settings, programs_buffer);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::call;

    /// How far from its pointer an upload reads, with these settings changed.
    fn reach(name: &str, arguments: &[u32], changed: &[(u32, u32)]) -> Option<u64> {
        let mut settings = DEFAULTS;
        for &(setting, value) in changed {
            settings[UNPACK.settings.iter().position(|&known| known == setting).unwrap()] = value;
        }
        let words: Vec<_> = arguments.iter().map(|&argument| argument as i32 as u64).collect();
        let call = call(name, &words);
        layout_under(settings, call.payload().unwrap().0, call, || unreachable!())?.bytes()
    }

    const RGB_5_BY_3: [u32; 9] = [gl::TEXTURE_2D, 0, gl::RGB8, 5, 3, 0, gl::RGB, gl::UNSIGNED_BYTE, 0];

    #[test]
    fn every_row_but_the_last_is_padded_to_the_alignment() {
        assert_eq!(reach("glTexImage2D", &RGB_5_BY_3, &[]), Some(16 + 16 + 15));
        assert_eq!(reach("glTexImage2D", &RGB_5_BY_3, &[(gl::UNPACK_ALIGNMENT, 1)]), Some(3 * 15));
    }

    #[test]
    fn a_part_of_a_wider_image_begins_after_its_skips() {
        let changed = [(gl::UNPACK_ROW_LENGTH, 8), (gl::UNPACK_SKIP_PIXELS, 2), (gl::UNPACK_SKIP_ROWS, 1)];
        assert_eq!(reach("glTexImage2D", &RGB_5_BY_3, &changed), Some(3 * 24 + 6 + 15));
    }

    #[test]
    fn a_negative_width_has_no_layout() {
        let mut arguments = RGB_5_BY_3;
        arguments[3] = -1i32 as u32;
        assert_eq!(reach("glTexImage2D", &arguments, &[]), None);
    }

    #[test]
    fn a_compressed_image_heeds_the_row_length_only_once_its_block_is_known() {
        let image = [gl::TEXTURE_2D, 0, 0, 8, 8, 0, 32, 0];
        let wider = (gl::UNPACK_ROW_LENGTH, 16);
        assert_eq!(reach("glCompressedTexImage2D", &image, &[wider]), Some(32));
        let with_block = [
            wider,
            (gl::UNPACK_COMPRESSED_BLOCK_WIDTH, 4),
            (gl::UNPACK_COMPRESSED_BLOCK_HEIGHT, 4),
            (gl::UNPACK_COMPRESSED_BLOCK_SIZE, 8),
        ];
        assert_eq!(reach("glCompressedTexImage2D", &image, &with_block), Some(4 * 8 + 2 * 8));
    }
}
