//! Reads a buffer texture, which OpenGL gives only as the bytes of its buffer.

use super::program::buffer_contents;
use super::values::name;
use crate::Error;
use crate::gl::functions::Gl;
use crate::state::members::after;
use crate::state::{Files, Picture};
use crate::texels::{Channel, TexelFormat};
use framelight_api::formats::Numeric;
use framelight_api::gl::*;

/// Reads a name such as `GL_RG16UI`. Those that a buffer texture may have all give each channel the same size.
fn texel_format(name: &str) -> Option<TexelFormat> {
    let name = name.strip_prefix("GL_")?;
    let (letters, rest) = name.split_at(name.find(|c: char| c.is_ascii_digit())?);
    let count = ["R", "RG", "RGB", "RGBA"].iter().position(|&known| known == letters)? + 1;
    let digits = rest.trim_end_matches(char::is_alphabetic);
    let bits: u32 = digits.parse().ok().filter(|bits| [8, 16, 32].contains(bits))?;
    let numeric = match &rest[digits.len()..] {
        "F" => Numeric::Float,
        "I" => Numeric::Signed,
        "UI" => Numeric::Unsigned,
        _ => Numeric::Unorm,
    };
    let channel =
        |place: usize| (place < count).then_some(Channel { shift: place as u32 * bits, bits, numeric });
    Some(TexelFormat { bytes: count * bits as usize / 8, channels: std::array::from_fn(channel) })
}

/// The active unit's. It is `None` if the texture has no buffer.
pub fn picture(gl: &Gl, files: &Files, title: [&str; 2]) -> Option<Result<Picture, Error>> {
    let get = |token| gl.glGetTexLevelParameteriv(TEXTURE_BUFFER, 0, token).first();
    let buffer = get(TEXTURE_BUFFER_DATA_STORE_BINDING).filter(|&buffer| buffer != 0)?;
    let format = name(get(TEXTURE_INTERNAL_FORMAT)?);
    let whole = buffer_contents(gl, buffer).unwrap_or_default();
    let rest = after(&whole, get(TEXTURE_BUFFER_OFFSET).unwrap_or(0) as usize);
    let size = get(TEXTURE_BUFFER_SIZE).filter(|&size| size > 0).unwrap_or(u32::MAX);
    let bytes = &rest[..rest.len().min(size as usize)];
    Some(files.texel_buffer(title, texel_format(&format), format, bytes))
}
