//! Asks for state, and gives each answer its type.
//!
//! No registry says which states are enums or truths: their names tell.

use crate::gl::Gl;
use framelight_api::{Group, gl};
use serde_json::{Map, Value, json};

pub type States = Map<String, Value>;

#[rustfmt::skip]
const TRUTHS: &[&str] = &[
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

/// By way of its shortest decimal, and as an integer if it is one.
pub fn float(value: f32) -> Value {
    match value {
        _ if !value.is_finite() => json!(value.to_string()),
        _ if value.fract() == 0.0 && value.abs() < 1e9 => json!(value as i64),
        _ => json!(value.to_string().parse::<f64>().ok()),
    }
}

pub fn one_or_all(mut values: Vec<Value>) -> Value {
    if values.len() == 1 { values.remove(0) } else { values.into() }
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

/// The functions that get one kind of state as integers and as floats, and their first arguments.
pub struct Getter<'a> {
    pub integers: &'static str,
    pub floats: Option<&'static str>,
    pub subject: &'a [u32],
}

impl Getter<'_> {
    pub fn get(&self, gl: &Gl, token: u32, state: &str) -> Option<Value> {
        let ask = |function| gl.words(function, &[self.subject, &[token]].concat());
        let (integers, floats) = (ask(self.integers), self.floats.and_then(ask));
        let stem = ["_ARB", "_EXT", "_NV", "_MESA", "_OES", "_KHR"]
            .iter()
            .fold(state, |stem, suffix| stem.trim_end_matches(suffix));
        let is_switch = self.integers == "glGetIntegerv" && {
            gl.has_failed();
            gl.run("glIsEnabled", &[token]);
            !gl.has_failed()
        };
        let is_truth = is_switch || TRUTHS.iter().any(|ending| stem.ends_with(ending));
        let is_count = stem.starts_with("GL_MAX_") || stem.starts_with("GL_NUM_");
        let is_enum = ENUM_ENDINGS.iter().any(|ending| stem.ends_with(ending))
            || ENUM_BEGINNINGS.iter().any(|start| stem.starts_with(start));
        let value = |place: usize| {
            let (integer, exact) = (
                integers.as_ref().and_then(|all| all.get(place)),
                floats.as_ref().and_then(|all| all.get(place)),
            );
            match (integer.copied(), exact.map(|&bits| f32::from_bits(bits))) {
                (Some(integer), _) if is_truth && !is_count => json!(integer != 0),
                (Some(integer), _) if is_enum && !is_count => enum_name(stem, integer),
                // A float would round these.
                (Some(integer), Some(exact))
                    if exact.abs() >= 16_777_216.0 && exact.abs() <= u32::MAX as f32 =>
                {
                    json!(integer as i32)
                }
                (_, Some(exact)) => float(exact),
                (integer, None) => json!(integer.map(|integer| integer as i32)),
            }
        };
        let values: Vec<_> = (0..integers.as_ref().or(floats.as_ref())?.len()).map(value).collect();
        Some(if stem.ends_with("_FORMATS") && !is_count { values.into() } else { one_or_all(values) })
    }

    /// Those of `tokens` that it has.
    pub fn some(&self, gl: &Gl, tokens: impl IntoIterator<Item = u32>) -> States {
        tokens
            .into_iter()
            .filter_map(|token| Some((name(token), self.get(gl, token, &name(token))?)))
            .collect()
    }

    /// Asks for every enum there is, so that state of any version or extension is shown. This suits only the
    /// context: some getters of objects write an answer even for an enum that they refuse.
    pub fn all(&self, gl: &Gl) -> States {
        // The first changes at every look, and asking which device this is crashes some releases of Mesa.
        let is_state = |token: &u32| {
            *token != gl::TIMESTAMP && !(gl::NUM_DEVICE_UUIDS_EXT..=gl::DEVICE_NODE_MASK_EXT).contains(token)
        };
        let has = |&token: &u32| {
            [Some(self.integers), self.floats]
                .into_iter()
                .flatten()
                .any(|function| gl.words(function, &[self.subject, &[token]].concat()).is_some())
        };
        self.some(gl, Group::Gl.all_of_api().iter().map(|&(token, _)| token).filter(is_state).filter(has))
    }
}
