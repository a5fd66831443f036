//! Calls that set state to what it already is.
//!
//! Each piece of state remembers the last call that set it. A call is redundant only if it is that
//! very call again, so whatever may have changed the state in another way just forgets it.

use framelight_api::{Api, Function, Hook, gl};
use framelight_capture::{Call, Form, FunctionId, Signature};
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::Hasher;

const MOST_REMEMBERED: usize = 1 << 14;

/// Each of these is one piece of state, set by all the functions whose names begin so.
#[rustfmt::skip]
const SINGLE: [&str; 27] = [
    "UseProgram", "ActiveTexture", "BindVertexArray", "BindFramebuffer", "BindRenderbuffer", "BlendFunc", "BlendEquation", "BlendColor",
    "DepthFunc", "DepthMask", "DepthRange", "ColorMask", "CullFace", "FrontFace", "Viewport", "Scissor", "StencilFunc", "StencilOp",
    "StencilMask", "ClearColor", "ClearDepth", "ClearStencil", "LineWidth", "PolygonMode", "PolygonOffset", "MatrixMode", "ShadeModel",
];

#[derive(Clone, Copy, PartialEq)]
pub enum Class {
    Fixed,
    Switch,
    Texture,
    Buffer,
    Uniform,
}
const CLASSES: usize = 5;

#[derive(Clone, Copy, PartialEq)]
pub enum Rule {
    /// By its place in `SINGLE`.
    Single(u8),
    /// Its first argument tells which piece.
    Keyed(Class),
    Forget(Class),
    ForgetAll,
    BeginList,
    EndList,
}

impl Rule {
    pub fn of(function: &Function) -> Option<Self> {
        let name = function.stem().strip_prefix("gl").filter(|_| function.api == Api::Gl)?;
        let is_any = |starts: &[&str]| starts.iter().any(|start| name.starts_with(start));
        Some(match (function.hook, name) {
            (Hook::NewList, _) => Self::BeginList,
            (Hook::EndList, _) => Self::EndList,
            (_, "Enable" | "Disable") => Self::Keyed(Class::Switch),
            (_, "BindTexture") => Self::Keyed(Class::Texture),
            (_, "BindBuffer") => Self::Keyed(Class::Buffer),
            (_, "Enablei" | "Disablei" | "EnableIndexed" | "DisableIndexed") => Self::Forget(Class::Switch),
            _ if is_any(&[
                "PopAttrib",
                "PopClientAttrib",
                "CallList",
                "Delete",
                "LinkProgram",
                "ProgramBinary",
                "UseProgramStages",
            ]) =>
            {
                Self::ForgetAll
            }
            _ if is_any(&["BindTexture", "BindMultiTexture"]) => Self::Forget(Class::Texture),
            _ if is_any(&["BindBuffer", "VertexArrayElementBuffer", "BindTransformFeedback"]) => {
                Self::Forget(Class::Buffer)
            }
            _ if is_any(&["ProgramUniform", "ActiveShaderProgram", "BindProgramPipeline"]) => {
                Self::Forget(Class::Uniform)
            }
            _ if name.starts_with("Uniform") && function.position("location") == Some(0) => {
                Self::Keyed(Class::Uniform)
            }
            _ => Self::Single(SINGLE.iter().position(|start| name.starts_with(start))? as u8),
        })
    }
}

#[derive(Default)]
pub struct Settings {
    /// By class and key: a hash of the last call.
    last: [FxHashMap<u64, u64>; CLASSES],
    /// The arguments of the first three of `SINGLE`, which choose among other state. What was set while
    /// one was not known is under 0.
    chosen: [u64; 3],
    is_in_list: bool,
    pub packs_into_buffer: bool,
}

/// A call as the rules need it.
#[derive(Clone, Copy)]
pub struct Setter {
    /// Its first two arguments, if they have 32 bits.
    words: [u32; 2],
    /// Of the function and all that it is given, but not where that lies.
    digest: Option<u64>,
    sets_array: bool,
}

/// Which bits are the inputs of a function that takes a few numbers and no pointer.
#[derive(Default)]
pub struct Inputs([u64; 3]);

impl Inputs {
    pub fn of(signature: &Signature) -> Option<Self> {
        let mut masks = [[0; 8]; 3];
        masks.as_flattened_mut().get_mut(..signature.layout().inputs?)?.fill(0xff);
        signature
            .params
            .iter()
            .all(|param| param.form == Form::Value)
            .then_some(Self(masks.map(u64::from_le_bytes)))
    }

    /// This is much of a report's time, so it decodes nothing.
    #[inline(always)]
    pub fn setter(&self, function: FunctionId, bytes: &[u8]) -> Setter {
        #[cold]
        #[inline(never)]
        fn near_the_end(inputs: &Inputs, function: FunctionId, bytes: &[u8]) -> Setter {
            inputs.setter(function, &[bytes, &[0; 24]].concat())
        }
        let Some(bytes) = bytes.first_chunk::<24>() else { return near_the_end(self, function, bytes) };
        let words: [u64; 3] =
            std::array::from_fn(|place| u64::from_le_bytes(bytes.as_chunks().0[place]) & self.0[place]);
        let fold = |a: u64, b: u64| {
            let product = u128::from(a ^ 0x9e37_79b9_7f4a_7c15) * u128::from(b ^ 0xbf58_476d_1ce4_e5b9);
            product as u64 ^ (product >> 64) as u64
        };
        let digest = fold(words[0], words[1]) ^ fold(!words[2], function.into());
        Setter { words: [words[0] as u32, (words[0] >> 32) as u32], digest: Some(digest), sets_array: false }
    }
}

impl Setter {
    pub fn of(call: &Call) -> Self {
        let (mut hasher, inputs) = (FxHasher::default(), call.row().inputs.as_chunks().0);
        let words = [0, 1].map(|place| inputs.get(place).copied().map_or(0, u32::from_le_bytes));
        hasher.write_u16(call.function);
        let whole = call.arguments().try_for_each(|value| match value.total_bytes() {
            Some(_) => value.is_whole().then(|| hasher.write(value.kept())),
            None => (value.param.form == Form::Value).then(|| hasher.write_u64(value.number.word())),
        });
        Self {
            words,
            digest: whole.map(|()| hasher.finish()),
            sets_array: call.signature.position("count") == Some(1) && words[1] != 1,
        }
    }
}

impl Settings {
    pub fn forget(&mut self) {
        self.last.iter_mut().filter(|last| !last.is_empty()).for_each(|last| *last = FxHashMap::default());
        self.chosen = [0; 3];
    }

    /// `is_shared` tells that other contexts may change objects, after which they must be bound again.
    #[inline(always)]
    pub fn is_redundant(&mut self, rule: &Rule, call: Setter, is_shared: bool) -> bool {
        let first = u64::from(call.words[0]);
        let [program, unit, vertex_array] = self.chosen;
        let (class, key) = match *rule {
            Rule::BeginList | Rule::EndList | Rule::ForgetAll => {
                self.is_in_list = *rule == Rule::BeginList || self.is_in_list && *rule != Rule::EndList;
                self.forget();
                return false;
            }
            Rule::Forget(class) => {
                self.last[class as usize].clear();
                return false;
            }
            Rule::Single(place) => {
                if let Some(chosen) = self.chosen.get_mut(usize::from(place)) {
                    *chosen = first + 1;
                }
                (Class::Fixed, place.into())
            }
            Rule::Keyed(class) => {
                let owner = match (class, first as u32) {
                    (Class::Uniform, _) => program,
                    (Class::Buffer, gl::ELEMENT_ARRAY_BUFFER) => vertex_array,
                    (Class::Buffer, gl::PIXEL_PACK_BUFFER) => {
                        self.packs_into_buffer = call.words[1] != 0;
                        0
                    }
                    (Class::Texture, _) => unit,
                    (
                        Class::Switch,
                        gl::TEXTURE_GEN_S..=gl::TEXTURE_GEN_Q
                        | gl::TEXTURE_1D
                        | gl::TEXTURE_2D
                        | gl::TEXTURE_3D
                        | gl::TEXTURE_CUBE_MAP
                        | gl::TEXTURE_RECTANGLE,
                    ) => unit,
                    _ => 0,
                };
                (class, first | owner << 32)
            }
        };
        let last = &mut self.last[class as usize];
        // The elements of an array of uniforms have locations of their own.
        if class == Class::Uniform && call.sets_array || last.len() >= MOST_REMEMBERED {
            last.clear();
            return false;
        }
        let binds_shared_object = is_shared
            && (matches!(class, Class::Texture | Class::Buffer | Class::Uniform) || *rule == Rule::Single(0));
        match call.digest.filter(|_| !self.is_in_list && !binds_shared_object) {
            Some(digest) => match last.get_mut(&key) {
                Some(known) => std::mem::replace(known, digest) == digest,
                None => last.insert(key, digest).is_some(),
            },
            None => {
                last.remove(&key);
                false
            }
        }
    }
}
