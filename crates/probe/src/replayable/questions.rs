//! What the probe asks a context. Each caller vouches that the context has the state that it names, or
//! that the program's own call is about to raise the same error.
//!
//! Invariant: the context is current on the calling thread, and not between `glBegin` and `glEnd`.

use crate::gl::Driver;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::ptr::null_mut;
use framelight_api::gl;

macro_rules! functions {
    ($($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*) => {
        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
        }

        impl Functions {
            /// One that the driver lacks is never asked for, but must have some value.
            fn find(driver: Driver) -> Self {
                extern "C" fn absent() -> u64 { 0 }
                Self {$(
                    // SAFETY: that is the type of the function of this name, and `absent` ignores its arguments.
                    $name: unsafe {
                        let name = CStr::from_bytes_with_nul_unchecked(concat!(stringify!($name), "\0").as_bytes());
                        driver.function(name).unwrap_or(core::mem::transmute_copy(&(absent as *const ())))
                    },
                )*}
            }
        }
    };
}

functions! {
    glClientActiveTexture(u32);
    glGetActiveAttrib(u32, u32, i32, *mut i32, &mut i32, &mut u32, *mut c_char);
    glGetAttribLocation(u32, *const c_char) -> i32;
    glGetBufferParameteriv(u32, u32, &mut i32);
    glGetBufferPointerv(u32, u32, &mut u64);
    glGetBufferSubData(u32, u64, u64, *mut u8);
    glGetIntegerv(u32, &mut i32);
    glGetNamedBufferParameteriv(u32, u32, &mut i32);
    glGetNamedBufferParameterivEXT(u32, u32, &mut i32);
    glGetPointerv(u32, &mut u64);
    glGetProgramiv(u32, u32, &mut i32);
    glGetTexLevelParameteriv(u32, i32, u32, &mut i32);
    glGetTextureLevelParameteriv(u32, i32, u32, &mut i32);
    glGetVertexAttribPointerv(u32, u32, &mut u64);
    glGetVertexAttribiv(u32, u32, &mut i32);
    glIsEnabled(u32) -> u8;
    glIsProgram(u32) -> u8;
    glMapBufferRange(u32, u64, u64, u32) -> *const u8;
    glUnmapBuffer(u32) -> u8;
}

pub struct Questions {
    pub driver: Driver,
    functions: Functions,
    is_es: bool,
    /// Ten times the major plus the minor.
    version: u8,
}

macro_rules! answer {
    ($self:ident.$function:ident($($argument:expr),*)) => {{
        let mut answer = 0;
        // SAFETY: by the invariant, and every state that is asked for is one value.
        unsafe { ($self.functions.$function)($($argument,)* &mut answer) };
        answer
    }};
}

impl Questions {
    pub fn new(driver: Driver) -> Option<Self> {
        let (is_es, version) = driver.version();
        (version > 0).then(|| Self { driver, functions: Functions::find(driver), is_es, version })
    }

    fn has(&self, desktop: u8, embedded: u8) -> bool {
        self.version >= if self.is_es { embedded } else { desktop }
    }

    pub fn number(&self, name: u32) -> u32 {
        answer!(self.glGetIntegerv(name)) as u32
    }

    pub fn pointer(&self, name: u32) -> u64 {
        answer!(self.glGetPointerv(name))
    }

    pub fn is_enabled(&self, name: u32) -> bool {
        // SAFETY: by the invariant.
        unsafe { (self.functions.glIsEnabled)(name) != 0 }
    }

    /// The buffer with this binding, where the context may have no buffers at all.
    pub fn vertex_buffer(&self, binding: u32) -> u32 {
        if self.has(15, 11) { self.number(binding) } else { 0 }
    }

    pub fn has_index_buffer(&self) -> bool {
        self.vertex_buffer(gl::ELEMENT_ARRAY_BUFFER_BINDING) != 0
    }

    pub fn may_read_commands_from_memory(&self) -> bool {
        !self.is_es && self.version >= 31 && self.number(gl::DRAW_INDIRECT_BUFFER_BINDING) == 0
    }

    pub fn texture_unit(&self) -> u32 {
        if self.has(13, 11) { self.number(gl::CLIENT_ACTIVE_TEXTURE).wrapping_sub(gl::TEXTURE0) } else { 0 }
    }

    pub fn choose_texture_unit(&self, unit: u32) {
        // SAFETY: by the invariant.
        unsafe { (self.functions.glClientActiveTexture)(gl::TEXTURE0 + unit) }
    }

    pub fn attribute(&self, index: u32, name: u32) -> u32 {
        answer!(self.glGetVertexAttribiv(index, name)) as u32
    }

    pub fn attribute_pointer(&self, index: u32) -> u64 {
        answer!(self.glGetVertexAttribPointerv(index, gl::VERTEX_ATTRIB_ARRAY_POINTER))
    }

    /// The index that restarts a primitive, if any does.
    pub fn restart_index(&self, largest: u32) -> Option<u32> {
        if self.has(43, 30) && self.is_enabled(gl::PRIMITIVE_RESTART_FIXED_INDEX) {
            return Some(largest);
        }
        (self.has(31, u8::MAX) && self.is_enabled(gl::PRIMITIVE_RESTART))
            .then(|| self.number(gl::PRIMITIVE_RESTART_INDEX))
    }

    pub fn bound_buffer(&self, target: u32, name: u32) -> u64 {
        answer!(self.glGetBufferParameteriv(target, name)) as u64
    }

    pub fn named_buffer_bytes(&self, buffer: u32, is_extension: bool) -> u64 {
        let bytes = match is_extension {
            true => answer!(self.glGetNamedBufferParameterivEXT(buffer, gl::BUFFER_SIZE)),
            false => answer!(self.glGetNamedBufferParameteriv(buffer, gl::BUFFER_SIZE)),
        };
        bytes as u64
    }

    /// A part of the buffer that is bound to `target`, unless reading it would be an error.
    pub fn read_buffer(&self, target: u32, offset: u64, bytes: u64) -> Option<Vec<u8>> {
        let is_there = bytes > 0 && offset.checked_add(bytes)? <= self.bound_buffer(target, gl::BUFFER_SIZE);
        if !is_there || !self.has(15, 30) {
            return None;
        }
        let is_mapped = answer!(self.glGetBufferPointerv(target, gl::BUFFER_MAP_POINTER)) != 0u64;
        let is_persistent = || {
            self.has(30, u8::MAX)
                && self.bound_buffer(target, gl::BUFFER_ACCESS_FLAGS) as u32 & gl::MAP_PERSISTENT_BIT != 0
        };
        if is_mapped && !is_persistent() {
            return None;
        }
        let mut copy = alloc::vec![0; bytes as usize];
        // SAFETY: by the invariant. The range is within the buffer, and `copy` has room for it.
        unsafe {
            if !self.is_es {
                (self.functions.glGetBufferSubData)(target, offset, bytes, copy.as_mut_ptr());
                return Some(copy);
            }
            let mapped = (self.functions.glMapBufferRange)(target, offset, bytes, gl::MAP_READ_BIT);
            mapped.as_ref()?;
            mapped.copy_to_nonoverlapping(copy.as_mut_ptr(), copy.len());
            (self.functions.glUnmapBuffer)(target);
        }
        Some(copy)
    }

    /// The extents of a level of the texture that is bound to a target or, if `is_named`, has this name.
    pub fn level(&self, texture: u32, is_named: bool, level: i32) -> [u64; 3] {
        [gl::TEXTURE_WIDTH, gl::TEXTURE_HEIGHT, gl::TEXTURE_DEPTH].map(|name| match is_named {
            true => answer!(self.glGetTextureLevelParameteriv(texture, level, name)) as u64,
            false => answer!(self.glGetTexLevelParameteriv(texture, level, name)) as u64,
        })
    }

    /// Gives the name and location of each attribute, if the program has linked.
    pub fn for_each_attribute(&self, program: u32, mut visit: impl FnMut(&[u8], u32)) {
        // SAFETY: by the invariant.
        let exists = self.has(20, 20) && unsafe { (self.functions.glIsProgram)(program) } != 0;
        if !exists || answer!(self.glGetProgramiv(program, gl::LINK_STATUS)) == 0 {
            return;
        }
        for index in 0..answer!(self.glGetProgramiv(program, gl::ACTIVE_ATTRIBUTES)) as u32 {
            // SAFETY: by the invariant. The name has room for what is asked, and ends in a NUL.
            unsafe {
                let mut name = [0u8; 1024];
                (self.functions.glGetActiveAttrib)(
                    program,
                    index,
                    1024,
                    null_mut(),
                    &mut 0,
                    &mut 0,
                    name.as_mut_ptr().cast(),
                );
                if let (false, Ok(location)) = (
                    name.starts_with(b"gl_"),
                    (self.functions.glGetAttribLocation)(program, name.as_ptr().cast()).try_into(),
                ) {
                    visit(&name, location);
                }
            }
        }
    }
}
