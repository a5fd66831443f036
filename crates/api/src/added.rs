//! Calls that no program makes. A replayable capture has them, beside added calls of GL's own
//! functions, for what the program did without a call.

use crate::Meaning::{Address, Name, Number};
use crate::Scalar::{F64, I32, U32, U64};
use crate::generated::effects::Like;
use crate::{
    Api, CallClass, Count, FUNCTION_COUNT, Function, Handle, Hook, Kind, Meaning, Object, Param, Replay,
    Scalar, Size, Type,
};

pub const MEMCPY: usize = FUNCTION_COUNT;
pub const MALLOC: usize = FUNCTION_COUNT + 1;
pub const RESERVE: usize = FUNCTION_COUNT + 2;
pub const SURFACE: usize = FUNCTION_COUNT + 3;
pub const ATTRIBUTE: usize = FUNCTION_COUNT + 4;
pub const READBACK: usize = FUNCTION_COUNT + 5;
pub const CAIRO_SURFACE: usize = FUNCTION_COUNT + 6;
pub const CAIRO_PIXELS: usize = FUNCTION_COUNT + 7;
pub const CAIRO_READBACK: usize = FUNCTION_COUNT + 8;
pub const CAIRO_FACE: usize = FUNCTION_COUNT + 9;
pub const CAIRO_OPTIONS: usize = FUNCTION_COUNT + 10;
pub const CAIRO_END: usize = FUNCTION_COUNT + 11;
pub const CAIRO_COPY: usize = FUNCTION_COUNT + 12;
pub const CAIRO_USER_FACE: usize = FUNCTION_COUNT + 13;
pub const CAIRO_GLYPH: usize = FUNCTION_COUNT + 14;

/// Whether a function is one that framelight adds, in this release or another, and apitrace does not.
pub fn is_own(name: &str) -> bool {
    name.starts_with("fl")
}

const fn value(name: &'static str, scalar: Scalar, meaning: Meaning) -> Param {
    Param { name, kind: Kind::Value(Type { scalar, meaning }) }
}

const fn number(name: &'static str) -> Param {
    value(name, U64, Number)
}

/// An added call of OpenGL's that later frames may depend on, so that trimming keeps it.
const fn added(name: &'static str, result: Option<Kind>, params: &'static [Param]) -> Function {
    Function::new(name, Api::Gl, Hook::None, Replay::Run, CallClass::None, Like::Kept, result, params)
}

/// An added call of OpenGL's that only checks a replay.
const fn check(name: &'static str, params: &'static [Param]) -> Function {
    Function::new(name, Api::Gl, Hook::None, Replay::Run, CallClass::None, Like::Nothing, None, params)
}

const fn word(name: &'static str) -> Param {
    value(name, U32, Number)
}

const fn handle(name: &'static str, handle: Handle) -> Param {
    value(name, U64, Meaning::Handle(handle))
}

const fn text(name: &'static str) -> Param {
    Param { name, kind: Kind::Text { length: None } }
}

const fn data(name: &'static str, bytes: u8) -> Param {
    Param { name, kind: Kind::Payload(Size::Bytes(bytes)) }
}

const fn doubles(name: &'static str, count: u8) -> Param {
    Param { name, kind: Kind::In(Type { scalar: F64, meaning: Number }, Count::Fixed(count)) }
}

const fn cairo(name: &'static str, params: &'static [Param]) -> Function {
    Function::new(name, Api::Cairo, Hook::None, Replay::Run, CallClass::None, Like::Nothing, None, params)
}

#[rustfmt::skip]
pub(crate) static ADDED: [Function; 15] = [
    // A write to mapped or reserved memory. The first two are apitrace's as well.
    added("memcpy", None, &[value("dest", U64, Address), data("src", 2), number("n")]),
    added("malloc", Some(Kind::Value(Type { scalar: U64, meaning: Address })), &[number("size")]),
    added("flReserve", None, &[value("address", U64, Address), number("size")]),
    // A window or a pbuffer, as it is from now on.
    added("flSurface", None, &[
        value("surface", U64, Address), number("width"), number("height"), number("red"), number("green"), number("blue"),
        number("alpha"), number("depth"), number("stencil"), number("samples"), number("srgb"),
    ]),
    // Where the link just before put an attribute.
    added("flAttribute", None, &[
        value("program", U32, Name(Object::Program)), value("index", I32, Number), text("name"),
    ]),
    // The XXH3 of the rows that the call just before read back, and their `sizes::Layout`.
    check("flReadback", &[
        number("hash"), number("offset"), number("row_bytes"), number("row_stride"), number("rows"), number("image_stride"), number("images"),
    ]),
    // A surface that no replayed call gives. Its format counts only if it is an image.
    cairo("flCairoSurface", &[handle("surface", Handle::Surface), word("backend"), word("content"), word("format"), word("width"), word("height")]),
    // Pixels that the program wrote itself, as in an image of that format.
    cairo("flCairoPixels", &[
        handle("surface", Handle::Surface), word("x"), word("y"), word("format"), word("width"), word("height"), word("stride"), data("data", 8), number("bytes"),
    ]),
    // The XXH3 of an image's rows, without padding or unused bits, as the program read them.
    cairo("flCairoReadback", &[handle("surface", Handle::Surface), number("hash")]),
    // A FreeType face: fontconfig's name for it, or its load flags; and its file, if that is known.
    cairo("flCairoFace", &[handle("face", Handle::Face), text("pattern"), word("index"), word("flags"), data("file", 5), number("bytes")]),
    cairo("flCairoOptions", &[
        handle("options", Handle::Options), word("antialias"), word("subpixel_order"), word("hint_style"), word("hint_metrics"), text("variations"),
    ]),
    // An object has been freed.
    cairo("flCairoEnd", &[value("object", U64, Address)]),
    // What `source` covers of the surface becomes a copy of it.
    cairo("flCairoCopy", &[handle("surface", Handle::Surface), handle("source", Handle::Surface)]),
    // A user font. It may have its `cairo_font_extents_t`, and each glyph's character in 4 bytes.
    cairo("flCairoUserFace", &[handle("face", Handle::Face), doubles("extents", 5), data("characters", 3), number("bytes")]),
    // A glyph of a user font, which may have its `cairo_text_extents_t`. The later calls on `cr` draw it.
    cairo("flCairoGlyph", &[handle("face", Handle::Face), number("index"), handle("cr", Handle::Context), doubles("extents", 6)]),
];
