//! The few of cairo's values and sizes that framelight itself needs.

use crate::Group;

/// Types of surface.
pub const IMAGE: u32 = 0;
pub const PDF: u32 = 1;
pub const PS: u32 = 2;
pub const XLIB: u32 = 3;
pub const XCB: u32 = 4;
pub const GL: u32 = 18;
pub const SVG: u32 = 10;
pub const SCRIPT: u32 = 14;
pub const RECORDING: u32 = 16;

/// Types of pattern.
pub const SOLID: u32 = 0;
pub const SURFACE: u32 = 1;
pub const MESH: u32 = 4;

pub const SOURCE: u32 = 1;
pub const OVER: u32 = 2;
/// The operators from here on are PDF's blend modes.
pub const MULTIPLY: u32 = 14;

pub const COLOR: u32 = 0x1000;
pub const ALPHA: u32 = 0x2000;
pub const COLOR_ALPHA: u32 = 0x3000;

pub const ARGB32: u32 = 0;
pub const RGB24: u32 = 1;
pub const A8: u32 = 2;
pub const A1: u32 = 3;
pub const RGB16_565: u32 = 4;

/// An index of 8 bytes, and two doubles.
pub const GLYPH_BYTES: usize = 24;
/// The longest side of an image.
pub const LONGEST_SIDE: u32 = 32_767;

/// These record a page, and make it when it ends.
pub fn is_paginated(backend: u32) -> bool {
    matches!(backend, PDF | PS | SVG)
}

/// Its name without `CAIRO_` and its group, as in `XLIB` or `DEST_OVER`.
pub fn short_name(group: Group, value: u32) -> &'static str {
    const GROUPS: [&str; 3] = ["CAIRO_SURFACE_TYPE_", "CAIRO_OPERATOR_", "CAIRO_FORMAT_"];
    group
        .name_of(value)
        .and_then(|name| GROUPS.iter().find_map(|start| name.strip_prefix(start)))
        .unwrap_or("UNKNOWN")
}

pub fn format_for(content: u32) -> u32 {
    match content {
        COLOR => RGB24,
        ALPHA => A8,
        _ => ARGB32,
    }
}

pub fn content_of(format: u32) -> u32 {
    match format {
        ARGB32 | 7 => COLOR_ALPHA,
        A8 | A1 => ALPHA,
        _ => COLOR,
    }
}

/// Without padding. cairo's own rows are a multiple of 4 bytes apart.
pub fn row_bytes(format: u32, width: u32) -> Option<usize> {
    Some(([32, 32, 8, 1, 16, 32, 96, 128].get(format as usize)? * width as usize).div_ceil(8))
}

/// Gives an image's rows in parts, without their padding and without the unused byte of `RGB24`.
pub fn visit_rows(data: &[u8], format: u32, width: u32, stride: usize, mut visit: impl FnMut(&[u8])) {
    for row in data.chunks(stride.max(1)).filter_map(|row| row.get(..row_bytes(format, width)?)) {
        if format == RGB24 {
            for pixel in row.chunks(4) {
                visit(&pixel[..3]);
            }
        } else {
            visit(row);
        }
    }
}

/// What a draw paints with, as far as a back end may refuse it.
///
/// The layout of its word is part of the file format. The operator, the pattern's type and the image's
/// format have cairo's own numbers.
#[derive(Clone, Copy)]
pub struct Paint {
    pub operator: u32,
    pub pattern: u32,
    pub is_translucent: bool,
    /// The format and the longest side of a source that is an image.
    pub image: Option<(u32, u32)>,
}

impl Paint {
    pub fn to_word(self) -> u64 {
        let (format, side) = self.image.map_or((0, 0), |(format, side)| (format as u8 + 1, side));
        u64::from(u32::from_le_bytes([
            self.operator as u8,
            self.pattern as u8,
            self.is_translucent.into(),
            format,
        ])) | u64::from(side) << 32
    }

    pub fn from_word(word: u64) -> Self {
        let [operator, pattern, is_translucent, format] = (word as u32).to_le_bytes().map(u32::from);
        Self {
            operator,
            pattern,
            is_translucent: is_translucent == 1,
            image: format.checked_sub(1).map(|format| (format, (word >> 32) as u32)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_paint_keeps_its_released_word() {
        let paint = Paint { operator: MULTIPLY, pattern: 5, is_translucent: true, image: Some((A8, 0x200)) };
        let word = 0x0000_0200_0301_050e;
        assert_eq!(paint.to_word(), word);
        assert_eq!(Paint::from_word(word).to_word(), word);
    }
}
