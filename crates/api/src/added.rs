//! Calls that no program makes. A replayable capture has them, beside added calls of GL's own
//! functions, for what the program did without a call.

use crate::Meaning::{Address, Name, Number};
use crate::Scalar::{I32, U32, U64};
use crate::{Api, FUNCTION_COUNT, Function, Hook, Kind, Meaning, Object, Param, Replay, Scalar, Size, Type};

pub const MEMCPY: usize = FUNCTION_COUNT;
pub const MALLOC: usize = FUNCTION_COUNT + 1;
pub const RESERVE: usize = FUNCTION_COUNT + 2;
pub const SURFACE: usize = FUNCTION_COUNT + 3;
pub const ATTRIBUTE: usize = FUNCTION_COUNT + 4;
pub const READBACK: usize = FUNCTION_COUNT + 5;

const fn value(name: &'static str, scalar: Scalar, meaning: Meaning) -> Param {
    Param { name, kind: Kind::Value(Type { scalar, meaning }) }
}

const fn number(name: &'static str) -> Param {
    value(name, U64, Number)
}

const fn added(name: &'static str, result: Option<Kind>, params: &'static [Param]) -> Function {
    Function::new(name, Api::Gl, Hook::None, Replay::Run, result, params)
}

#[rustfmt::skip]
pub(crate) static ADDED: [Function; 6] = [
    // A write to mapped or reserved memory. The first two are apitrace's as well.
    added("memcpy", None, &[value("dest", U64, Address), Param { name: "src", kind: Kind::Payload(Size::Bytes(2)) }, number("n")]),
    added("malloc", Some(Kind::Value(Type { scalar: U64, meaning: Address })), &[number("size")]),
    added("flReserve", None, &[value("address", U64, Address), number("size")]),
    // A window or a pbuffer, as it is from now on.
    added("flSurface", None, &[
        value("surface", U64, Address), number("width"), number("height"), number("red"), number("green"), number("blue"),
        number("alpha"), number("depth"), number("stencil"), number("samples"), number("srgb"),
    ]),
    // Where the link just before put an attribute.
    added("flAttribute", None, &[
        value("program", U32, Name(Object::Program)), value("index", I32, Number), Param { name: "name", kind: Kind::Text { length: None } },
    ]),
    // The XXH3 of the rows that the call just before read back, and their `sizes::Layout`.
    added("flReadback", None, &[
        number("hash"), number("offset"), number("row_bytes"), number("row_stride"), number("rows"), number("image_stride"), number("images"),
    ]),
];
