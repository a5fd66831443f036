//! Maps the names that the program got for its objects (`traced`) to those that this run gets (`real`).
//!
//! On the driver that recorded, they are usually the same. Only the names that differ are kept, so that the
//! player can skip the mapping while there are none.

use super::window_system::Binding;
use framelight_api::{Object, gl};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

#[derive(Default)]
pub struct Names {
    /// By the kind, what it belongs to, and the program's name.
    changed: FxHashMap<(Object, u64, u64), u64>,
    /// By program: every uniform location that was looked up, since arrays are reached from their first.
    locations: FxHashMap<u64, BTreeMap<i32, i32>>,
    has_moved_locations: bool,
}

/// The kind of object that a target or an identifier stands for, if it is one with names to change.
pub fn kind(token: u32) -> Option<Object> {
    Some(match token {
        gl::BUFFER | gl::BUFFER_OBJECT_EXT => Object::Buffer,
        gl::SHADER | gl::PROGRAM | gl::SHADER_OBJECT_EXT | gl::PROGRAM_OBJECT_EXT => Object::Program,
        gl::VERTEX_ARRAY | gl::VERTEX_ARRAY_OBJECT_EXT => Object::VertexArray,
        gl::QUERY | gl::QUERY_OBJECT_EXT => Object::Query,
        gl::PROGRAM_PIPELINE | gl::PROGRAM_PIPELINE_OBJECT_EXT => Object::Pipeline,
        gl::TRANSFORM_FEEDBACK => Object::TransformFeedback,
        gl::SAMPLER => Object::Sampler,
        gl::RENDERBUFFER => Object::Renderbuffer,
        gl::FRAMEBUFFER => Object::Framebuffer,
        gl::DISPLAY_LIST => return None,
        _ => Object::Texture,
    })
}

/// `program` is this run's name for the one that the call is about.
fn owner(object: Object, binding: Binding, program: u32) -> u64 {
    match object {
        _ if object.is_per_context() => binding.context.into(),
        Object::Location | Object::UniformBlock | Object::StorageBlock => {
            u64::from(binding.group) << 32 | u64::from(program)
        }
        _ => binding.group.into(),
    }
}

impl Names {
    /// Nothing needs changing, apart from syncs.
    #[inline]
    pub fn are_all_the_same(&self) -> bool {
        self.changed.is_empty() && !self.has_moved_locations
    }

    pub fn get(&self, object: Object, binding: Binding, program: u32, traced: u64) -> u64 {
        let owner = owner(object, binding, program);
        if object != Object::Location {
            return self.changed.get(&(object, owner, traced)).copied().unwrap_or(traced);
        }
        let nearest =
            self.locations.get(&owner).and_then(|known| known.range(0..=(traced as i32).max(0)).next_back());
        match nearest {
            Some((&first, &real)) if traced as i32 >= 0 => {
                (if real < 0 { real } else { real + (traced as i32 - first) }) as u64
            }
            _ => traced,
        }
    }

    pub fn set(&mut self, object: Object, binding: Binding, program: u32, traced: u64, real: u64) {
        let owner = owner(object, binding, program);
        if object == Object::Location {
            self.has_moved_locations |= traced as i32 != real as i32 && traced as i32 >= 0;
            self.locations.entry(owner).or_default().insert(traced as i32, real as i32);
        } else if traced == real || traced == 0 {
            self.changed.remove(&(object, owner, traced));
        } else {
            self.changed.insert((object, owner, traced), real);
        }
    }

    /// The program has been linked again.
    pub fn forget_locations(&mut self, binding: Binding, program: u32) {
        self.locations.remove(&owner(Object::Location, binding, program));
    }
}
