//! Asks for state, and gives each answer its type.
//!
//! No registry says which states are enums or booleans: their names tell.

use crate::gl::functions::{Gl, Reply};
use crate::state::members::{float, one_or_all};
use framelight_api::{Group, gl};
use serde_json::{Map, Value, json};

pub type States = Map<String, Value>;

#[rustfmt::skip]
const BOOLEAN_ENDINGS: &[&str] = &[
    "_ENABLED", "_NORMALIZED", "_ARRAY_INTEGER", "_ARRAY_LONG", "_MAPPED", "_IMMUTABLE_STORAGE", "_IMMUTABLE_FORMAT", "_RESIDENT",
    "_COMPRESSED", "_SAMPLE_LOCATIONS", "_LAYERED", "_SUPPORTED", "_PAUSED", "_ACTIVE", "_SWAP_BYTES", "_LSB_FIRST", "_INVERT", "_VALID",
    "_SEAMLESS", "_CAPABLE", "_CONVENTION", "_LOCAL_VIEWER", "_TWO_SIDE", "DEPTH_WRITEMASK", "COLOR_WRITEMASK", "GL_EDGE_FLAG",
    "GL_INDEX_MODE", "GL_RGBA_MODE", "_FLOAT_MODE", "_INTEGER_MODE", "GL_DOUBLEBUFFER", "GL_STEREO", "GL_MAP_COLOR", "GL_MAP_STENCIL",
    "GL_SHADER_COMPILER", "GL_GENERATE_MIPMAP", "GL_COORD_REPLACE", "_FLIP_Y",
];
#[rustfmt::skip]
const ENUM_ENDINGS: &[&str] = &[
    "_MODE", "_FUNC", "_HINT", "_TYPE", "_FORMAT", "_FORMATS", "_FACE", "_FAIL", "_PASS", "_FILTER", "_ORIGIN", "_USAGE", "_ACCESS",
    "_ENCODING", "_MODEL", "_PARAMETER", "_CONTROL", "_STRATEGY", "_BEHAVIOR", "PROVOKING_VERTEX", "ACTIVE_TEXTURE", "_SRC", "_SOURCE", "_DECODE",
    "GL_READ_BUFFER", "GL_BLEND_DST", "_TILING",
];
#[rustfmt::skip]
const ENUM_BEGINNINGS: &[&str] = &[
    "GL_BLEND_SRC_", "GL_BLEND_DST_", "GL_BLEND_EQUATION", "GL_DRAW_BUFFER", "GL_CLAMP_", "GL_TEXTURE_WRAP_", "GL_TEXTURE_SWIZZLE_",
    "GL_COMBINE_", "GL_SRC", "GL_SOURCE", "GL_OPERAND",
];

pub fn name(token: u32) -> String {
    Group::Gl.name_of(token).map_or_else(|| format!("{token:#06x}"), Into::into)
}

fn enum_name(state: &str, value: u32) -> Value {
    let is_factor = state.starts_with("GL_BLEND_")
        || state.starts_with("GL_STENCIL_")
        || state.starts_with("GL_TEXTURE_SWIZZLE");
    match value {
        // The registry names only 32 units.
        gl::TEXTURE0.. if state.ends_with("ACTIVE_TEXTURE") => {
            json!(format!("GL_TEXTURE{}", value - gl::TEXTURE0))
        }
        0 => json!(if is_factor { "GL_ZERO" } else { "GL_NONE" }),
        1 => json!(if is_factor { "GL_ONE" } else { "GL_TRUE" }),
        _ => Group::Gl.name_of(value).map_or(json!(value), |name| json!(name)),
    }
}

/// How a state's values are shown.
#[derive(Clone, Copy, PartialEq)]
enum Type {
    Boolean,
    Enum,
    Number,
}

impl Type {
    /// `stem` is the state's name without a vendor's suffix.
    fn of(stem: &str, is_capability: bool) -> Self {
        let ends_with_any = |endings: &[&str]| endings.iter().any(|ending| stem.ends_with(ending));
        if is_count(stem) {
            Self::Number
        } else if is_capability || ends_with_any(BOOLEAN_ENDINGS) {
            Self::Boolean
        } else if ends_with_any(ENUM_ENDINGS) || ENUM_BEGINNINGS.iter().any(|start| stem.starts_with(start)) {
            Self::Enum
        } else {
            Self::Number
        }
    }

    /// Makes one value out of what the getters for integers and for floats gave.
    fn value(self, stem: &str, integer: Option<u32>, exact: Option<f32>) -> Value {
        match (integer, exact) {
            (Some(integer), _) if self == Self::Boolean => json!(integer != 0),
            (Some(integer), _) if self == Self::Enum => enum_name(stem, integer),
            // A float would round these.
            (Some(integer), Some(exact)) if (16_777_216.0..=u32::MAX as f32).contains(&exact.abs()) => {
                json!(integer as i32)
            }
            (_, Some(exact)) => float(exact),
            (integer, None) => json!(integer.map(|integer| integer as i32)),
        }
    }
}

fn is_count(stem: &str) -> bool {
    stem.starts_with("GL_MAX_") || stem.starts_with("GL_NUM_")
}

/// A getter of OpenGL's, which takes the arguments that name an object, and then the enum of a state.
pub type Get<Subject> = fn(&Gl, Subject, u32) -> Reply;

/// The functions that get the state of one kind of object, as integers and as floats.
pub struct Getter<Subject> {
    pub integers: Get<Subject>,
    pub floats: Option<Get<Subject>>,
}

impl<Subject: Copy> Getter<Subject> {
    /// `None` if the object has no such state.
    pub fn get(&self, gl: &Gl, subject: Subject, token: u32, is_capability: bool) -> Option<Value> {
        let integers = (self.integers)(gl, subject, token).all();
        let floats = self.floats.and_then(|get| get(gl, subject, token).all());
        let count = integers.as_ref().or(floats.as_ref())?.len();
        let state = name(token);
        let stem = ["_ARB", "_EXT", "_NV", "_MESA", "_OES", "_KHR"]
            .iter()
            .fold(state.as_str(), |stem, suffix| stem.trim_end_matches(suffix));
        let shown_as = Type::of(stem, is_capability);
        let value = |place: usize| {
            let word = |words: &Option<Vec<u32>>| words.as_ref()?.get(place).copied();
            shown_as.value(stem, word(&integers), word(&floats).map(f32::from_bits))
        };
        let values: Vec<_> = (0..count).map(value).collect();
        let is_list = stem.ends_with("_FORMATS") && !is_count(stem);
        Some(if is_list { values.into() } else { one_or_all(values) })
    }
}

const CONTEXT: Getter<()> = Getter {
    integers: |gl, (), token| gl.glGetIntegerv(token),
    floats: Some(|gl, (), token| gl.glGetFloatv(token)),
};

fn is_capability(gl: &Gl, token: u32) -> bool {
    gl.clear_errors();
    gl.glIsEnabled(token);
    !gl.has_failed()
}

/// Those of `tokens` that the context has.
pub fn of_context(gl: &Gl, tokens: impl IntoIterator<Item = u32>) -> States {
    let state = |token| Some((name(token), CONTEXT.get(gl, (), token, is_capability(gl, token))?));
    tokens.into_iter().filter_map(state).collect()
}

/// Asks for every enum there is, so that state of any version or extension is shown. This suits only the
/// context: some getters of objects write an answer even for an enum that they refuse.
pub fn all_of_context(gl: &Gl) -> States {
    // The first changes at every look, and asking which device this is crashes some releases of Mesa.
    let is_state = |token: &u32| {
        *token != gl::TIMESTAMP && !(gl::NUM_DEVICE_UUIDS_EXT..=gl::DEVICE_NODE_MASK_EXT).contains(token)
    };
    let has =
        |&token: &u32| gl.glGetIntegerv(token).first().is_some() || gl.glGetFloatv(token).first().is_some();
    of_context(gl, Group::Gl.all_of_api().filter(is_state).filter(has))
}
