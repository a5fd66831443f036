//! Calls that no program makes. A replayable capture has them, beside added calls of GL's own
//! functions, for what the program did without a call.

use crate::Meaning::{Address, Name, Number};
use crate::Scalar::{F64, I32, U32, U64};
use crate::generated::effects::Like;
use crate::{
    Api, CallClass, Count, FUNCTION_COUNT, Function, Handle, Hook, Kind, Meaning, Object, Param, Replay,
    Scalar, Size, Type, VulkanHandle,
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
pub const RESTART: usize = FUNCTION_COUNT + 15;
pub const MISSING: usize = FUNCTION_COUNT + 16;
pub const PICTURE: usize = FUNCTION_COUNT + 17;
pub const NAMES: usize = FUNCTION_COUNT + 18;
pub const LOCATION: usize = FUNCTION_COUNT + 19;
pub const MAP: usize = FUNCTION_COUNT + 20;
pub const VK_RESTART: usize = FUNCTION_COUNT + 21;
pub const VK_MISSING: usize = FUNCTION_COUNT + 22;
pub const VK_PICTURE: usize = FUNCTION_COUNT + 23;
pub const VK_MEMORY_TYPE: usize = FUNCTION_COUNT + 24;
pub const VK_WRITE: usize = FUNCTION_COUNT + 25;
pub const VK_READBACK: usize = FUNCTION_COUNT + 26;
pub const VK_HOST_DATA: usize = FUNCTION_COUNT + 27;
pub const VK_IMAGE: usize = FUNCTION_COUNT + 28;
pub const VK_TIMELINE: usize = FUNCTION_COUNT + 29;
pub const VK_IMPORT: usize = FUNCTION_COUNT + 30;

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

const fn vulkan(name: &'static str, replay: Replay, params: &'static [Param]) -> Function {
    Function::new(name, Api::Vulkan, Hook::None, replay, CallClass::None, Like::Nothing, None, params)
}

const fn object(name: &'static str, kind: VulkanHandle) -> Param {
    value(name, U64, Meaning::VulkanHandle(kind))
}

const fn words(name: &'static str, count: u8) -> Param {
    Param { name, kind: Kind::In(Type { scalar: U32, meaning: Number }, Count::Times(count, 1)) }
}

#[rustfmt::skip]
pub(crate) static ADDED: [Function; 31] = [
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
    // A part that was captured in mid-run begins. It needs nothing from before.
    added("flRestart", None, &[]),
    // The start of such a part lacks this.
    added("flMissing", None, &[text("what")]),
    // The XXH3 of the red, green and blue that the next present shows, from the top row down.
    check("flPicture", &[number("hash")]),
    // The names from 1 to `count` have been generated, for objects of a kind such as `GL_TEXTURE`.
    added("flNames", None, &[word("kind"), word("count")]),
    // The location of a uniform, or the index of a uniform block.
    added("flLocation", None, &[value("program", U32, Name(Object::Program)), word("interface"), word("index"), text("name")]),
    // The buffer that is bound to `GL_ARRAY_BUFFER` is mapped at this address.
    added("flMap", None, &[value("address", U64, Address), number("offset"), number("length"), word("access")]),
    vulkan("flVkRestart", Replay::Run, &[]),
    vulkan("flVkMissing", Replay::Run, &[text("what")]),
    // The XXH3 of the texels of the image that the next present shows.
    vulkan("flVkPicture", Replay::Run, &[number("hash")]),
    // The `VkMemoryPropertyFlags` of an allocation.
    vulkan("flVkMemoryType", Replay::Run, &[object("memory", VulkanHandle::VkDeviceMemory), word("flags")]),
    // New contents of an allocation. With `after_idle`, all that had been submitted was done by then.
    vulkan("flVkWrite", Replay::Run, &[
        object("memory", VulkanHandle::VkDeviceMemory), number("offset"), data("data", 3), number("bytes"), word("after_idle"),
    ]),
    // The XXH3 of the rows that the GPU copied into a buffer for the program, and their `sizes::Layout`.
    vulkan("flVkReadback", Replay::Run, &[
        object("buffer", VulkanHandle::VkBuffer), number("hash"),
        number("offset"), number("row_bytes"), number("row_stride"), number("rows"), number("image_stride"), number("images"),
    ]),
    // What lies at a host pointer in the thread's next call.
    vulkan("flVkHostData", Replay::Run, &[number("address"), data("data", 2), number("bytes")]),
    // An image's layouts, two for each layer of each level; and its texels, unless they are unknown.
    vulkan("flVkImage", Replay::Run, &[
        object("image", VulkanHandle::VkImage), word("count"), words("layouts", 1), data("data", 4), number("bytes"),
    ]),
    // A timeline semaphore has reached this value.
    vulkan("flVkTimeline", Replay::Run, &[object("semaphore", VulkanHandle::VkSemaphore), number("value")]),
    // An allocation was imported from another API or process, and its contents are unknown.
    vulkan("flVkImportedMemory", Replay::Unsupported, &[object("memory", VulkanHandle::VkDeviceMemory)]),
];
