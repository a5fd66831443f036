//! Calls that set state to what it already is.
//!
//! Tracking OpenGL's state exactly would take a copy of the driver. Instead, each piece of state remembers
//! a hash of the last call that set it, and a call is redundant only if it is that same call again. A call
//! that may have changed the state in any other way makes it forget. So a redundant call can be missed,
//! but a call that changes something is never reported.

use framelight_api::{State, StateChange, StateClass, gl, is_of_texture_unit};
use framelight_capture::{Call, Form, FunctionId, Signature};
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::Hasher;

const MOST_REMEMBERED: usize = 1 << 14;

/// There is a table for each class of state, and a last one for the states that take no key.
const UNKEYED: usize = StateClass::COUNT;

#[derive(Default)]
pub struct Settings {
    /// By class and key: a hash of the last call.
    last: [FxHashMap<u64, u64>; UNKEYED + 1],
    /// These three choose which of other state a call sets. Each is one more than its value, or 0 if unknown.
    program: u64,
    texture_unit: u64,
    vertex_array: u64,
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

/// For a function that takes a few numbers and no pointer: a mask of the bits of its row that hold them.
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
        let inputs = call.row().inputs.as_chunks().0;
        let words = [0, 1].map(|place| inputs.get(place).copied().map_or(0, u32::from_le_bytes));
        let sets_array = call.signature.position("count") == Some(1) && words[1] != 1;
        Self { words, digest: digest(call), sets_array }
    }
}

/// `None` if the capture lacks some of what the call was given.
fn digest(call: &Call) -> Option<u64> {
    let mut hasher = FxHasher::default();
    hasher.write_u16(call.function);
    for value in call.arguments() {
        match value.total_bytes() {
            Some(_) if value.is_whole() => hasher.write(value.kept()),
            None if value.param.form == Form::Value => hasher.write_u64(value.number.word()),
            _ => return None,
        }
    }
    Some(hasher.finish())
}

impl Settings {
    pub fn forget(&mut self) {
        for last in &mut self.last {
            if !last.is_empty() {
                *last = FxHashMap::default();
            }
        }
        self.program = 0;
        self.texture_unit = 0;
        self.vertex_array = 0;
    }

    /// The program, texture unit or vertex array that has this piece of state, or 0 for the context.
    #[inline(always)]
    fn owner(&self, class: StateClass, key: u32) -> u64 {
        match (class, key) {
            (StateClass::Uniform, _) => self.program,
            (StateClass::BufferBinding, gl::ELEMENT_ARRAY_BUFFER) => self.vertex_array,
            (StateClass::TextureBinding, _) => self.texture_unit,
            (StateClass::Capability, _) if is_of_texture_unit(key) => self.texture_unit,
            _ => 0,
        }
    }

    /// `is_shared` tells that other contexts may change objects, after which they must be bound again.
    #[inline(always)]
    pub fn is_redundant(&mut self, change: StateChange, call: Setter, is_shared: bool) -> bool {
        let first = u64::from(call.words[0]);
        let (table, key, is_about_object) = match change {
            StateChange::BeginList | StateChange::EndList => {
                self.is_in_list = change == StateChange::BeginList;
                self.forget();
                return false;
            }
            StateChange::InvalidateAll => {
                self.forget();
                return false;
            }
            StateChange::Invalidate(class) => {
                self.last[class as usize].clear();
                return false;
            }
            StateChange::Set(state) => {
                match state {
                    State::UseProgram => self.program = first + 1,
                    State::ActiveTexture => self.texture_unit = first + 1,
                    State::BindVertexArray => self.vertex_array = first + 1,
                    _ => {}
                }
                (UNKEYED, state as u64, state == State::UseProgram)
            }
            StateChange::SetKeyed(class) => {
                if class == StateClass::BufferBinding && call.words[0] == gl::PIXEL_PACK_BUFFER {
                    self.packs_into_buffer = call.words[1] != 0;
                }
                let key = first | self.owner(class, call.words[0]) << 32;
                (class as usize, key, class != StateClass::Capability)
            }
        };
        let last = &mut self.last[table];
        // The elements of an array of uniforms have locations of their own.
        let sets_uniform_array = table == StateClass::Uniform as usize && call.sets_array;
        if sets_uniform_array || last.len() >= MOST_REMEMBERED {
            last.clear();
            return false;
        }
        let may_be_needed = self.is_in_list || is_shared && is_about_object;
        let Some(digest) = call.digest.filter(|_| !may_be_needed) else {
            last.remove(&key);
            return false;
        };
        if let Some(known) = last.get_mut(&key) {
            return std::mem::replace(known, digest) == digest;
        }
        last.insert(key, digest);
        false
    }
}
