//! Which texture, buffer or renderbuffer a call means when it gives only a target.
//!
//! Binds are a good part of all calls, so they are read straight from a call's bytes.

use framelight_api::{Function, ObjectUpdate, gl};
use framelight_capture::{Form, Signature};
use rustc_hash::FxHashMap;

/// A context has a few hundred. A program that passes nonsense for targets must not fill the memory.
const MOST_BINDINGS: usize = 1 << 18;
/// Stands for the unit or the vertex array that is current, while it is not known which that is.
const UNKNOWN: u32 = u32::MAX;

/// A function that changes a binding. Each number is where an argument of 32 bits lies in a call's bytes.
#[derive(Clone, Copy)]
pub enum Binder {
    Unit,
    VertexArray,
    Texture {
        unit: Option<usize>,
        target: usize,
        name: usize,
    },
    /// A buffer or a renderbuffer.
    Other {
        target: usize,
        name: usize,
    },
}

impl Binder {
    pub fn of(function: &Function, signature: &Signature) -> Option<Self> {
        if signature.params.iter().any(|param| param.form != Form::Value) {
            return None;
        }
        let offset = |name: &str| {
            let before = &signature.params[..signature.position(name)?];
            Some(before.iter().map(|param| param.scalar.bytes()).sum())
        };
        Some(match (function.effects().object_update?, offset("target")) {
            (ObjectUpdate::SelectTextureUnit, _) => Self::Unit,
            (ObjectUpdate::Bind, None) => Self::VertexArray,
            (ObjectUpdate::Bind, Some(target)) => match offset("texture") {
                Some(name) => Self::Texture { unit: offset("texunit"), target, name },
                None => Self::Other { target, name: offset("buffer").or(offset("renderbuffer"))? },
            },
            _ => return None,
        })
    }
}

pub struct Bindings {
    unit: u32,
    vertex_array: u32,
    /// By target, together with the unit or the vertex array that has the binding.
    names: FxHashMap<u64, u32>,
}

impl Default for Bindings {
    fn default() -> Self {
        Self { unit: gl::TEXTURE0, vertex_array: 0, names: FxHashMap::default() }
    }
}

fn key(holder: u32, target: u32) -> u64 {
    u64::from(holder) << 32 | u64::from(target)
}

impl Bindings {
    /// Some binds were not looked at.
    pub fn forget(&mut self) {
        self.unit = UNKNOWN;
        self.vertex_array = UNKNOWN;
        self.names.clear();
    }

    fn other_key(&self, target: u32) -> u64 {
        key(if target == gl::ELEMENT_ARRAY_BUFFER { self.vertex_array } else { 0 }, target)
    }

    /// `bytes` begin with the call's arguments.
    #[inline]
    pub fn follow(&mut self, binder: Binder, bytes: &[u8]) {
        let word = |offset: usize| {
            bytes.get(offset..).and_then(<[u8]>::first_chunk).map_or(0, |&word| u32::from_le_bytes(word))
        };
        let (key, name) = match binder {
            Binder::Unit => return self.unit = word(0),
            Binder::VertexArray => return self.vertex_array = word(0),
            Binder::Texture { unit, target, name } => (key(unit.map_or(self.unit, word), word(target)), name),
            Binder::Other { target, name } => (self.other_key(word(target)), name),
        };
        if self.names.len() >= MOST_BINDINGS {
            self.names.clear();
        }
        self.names.insert(key, word(name));
    }

    /// With no `unit`, on the active one.
    pub fn texture(&self, unit: Option<u32>, target: u32) -> Option<u32> {
        self.names.get(&key(unit.unwrap_or(self.unit), target)).copied()
    }

    pub fn other(&self, target: u32) -> Option<u32> {
        self.names.get(&self.other_key(target)).copied()
    }
}
