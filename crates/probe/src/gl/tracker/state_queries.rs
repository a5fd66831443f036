//! What the probe asks of a context. Each caller vouches that the context has the state that it names, or
//! that the program's own call is about to raise the same error.
//!
//! Invariant: the context is current on the calling thread, and not between `glBegin` and `glEnd`.

use crate::gl::Driver;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::ptr::null_mut;
use framelight_api::gl;

macro_rules! functions {
    (
        $($name:ident($($parameter:ty),*) $(-> $result:ty)?;)*
        @without_pointers $($plain:ident($($argument:ident)*) $(-> $answer:ty)?;)*
    ) => {
        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl StateQueries {$(
            pub fn $plain(&self, $($argument: u32),*) $(-> $answer)? {
                // SAFETY: by the invariant.
                unsafe { (self.functions.$plain)($($argument),*) }
            }
        )*}

        #[allow(non_snake_case)]
        struct Functions {
            $($name: unsafe extern "C" fn($($parameter),*) $(-> $result)?,)*
            $($plain: unsafe extern "C" fn($($argument: u32),*) $(-> $answer)?,)*
        }

        impl Functions {
            /// One that the driver lacks is never asked for, but must have some value.
            fn find(driver: Driver) -> Self {
                extern "C" fn absent() -> u64 { 0 }
                unsafe fn find<F>(driver: Driver, name: &str) -> F {
                    // SAFETY: the caller gives the type of the function of this name, and `absent` ignores its arguments.
                    unsafe {
                        let name = CStr::from_bytes_with_nul_unchecked(name.as_bytes());
                        driver.function(name).unwrap_or(core::mem::transmute_copy(&(absent as *const ())))
                    }
                }
                // SAFETY: each field has its function's type, and each name ends in a NUL.
                unsafe {
                    Self {
                        $($name: find(driver, concat!(stringify!($name), "\0")),)*
                        $($plain: find(driver, concat!(stringify!($plain), "\0")),)*
                    }
                }
            }
        }
    };
}

functions! {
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
    glClearColor(f32, f32, f32, f32);
    glDeleteTextures(i32, &u32);
    glGenFramebuffers(i32, &mut i32);
    glGenQueries(i32, &mut i32);
    glGenTextures(i32, &mut i32);
    glGetActiveUniform(u32, u32, i32, *mut i32, &mut i32, &mut u32, *mut c_char);
    glGetFloatv(u32, &mut [f32; 4]);
    glGetIntegeri_v(u32, u32, &mut i32);
    glGetQueryObjectuiv(u32, u32, &mut i32);
    glGetQueryiv(u32, u32, &mut i32);
    glGetSamplerParameteriv(u32, u32, &mut i32);
    glGetTexParameteriv(u32, u32, &mut i32);
    glGetUniformLocation(u32, *const c_char) -> i32;
    glGetUniformiv(u32, u32, &mut i32);
    glReadPixels(u32, u32, u32, u32, u32, u32, *mut [u8; 4]);
    glTexImage2D(u32, u32, u32, u32, u32, u32, u32, u32, *const [u8; 4]);

    @without_pointers
    glActiveTexture(unit);
    glBeginQuery(target query);
    glBindBuffer(target buffer);
    glBindFramebuffer(target framebuffer);
    glBindTexture(target texture);
    glBlitFramebuffer(left bottom right top to_left to_bottom to_right to_top mask filter);
    glCheckFramebufferStatus(target) -> u32;
    glClear(mask);
    glClientActiveTexture(unit);
    glColorMask(red green blue alpha);
    glDisable(switch);
    glDrawBuffer(buffer);
    glEnable(switch);
    glEndQuery(target);
    glFlush();
    glFramebufferTexture2D(target attachment kind texture level);
    glGetError() -> u32;
    glIsBuffer(buffer) -> u8;
    glPixelStorei(name value);
    glPolygonMode(face mode);
    glScissor(x y width height);
}

type Describe = unsafe extern "C" fn(u32, u32, i32, *mut i32, &mut i32, &mut u32, *mut c_char);

pub struct StateQueries {
    pub driver: Driver,
    functions: Functions,
    pub is_es: bool,
    /// Ten times the major plus the minor.
    pub version: u8,
    has_framebuffers: bool,
    has_read_framebuffers: bool,
}

macro_rules! answer {
    ($self:ident.$function:ident($($argument:expr),*)) => {{
        let mut answer = 0;
        // SAFETY: by the invariant, and every state that is asked for is one value.
        unsafe { ($self.functions.$function)($($argument,)* &mut answer) };
        answer
    }};
}

impl StateQueries {
    pub fn new(driver: Driver) -> Option<Self> {
        let (is_es, version) = driver.version();
        let has_read_framebuffers = version >= 30 || driver.has_extension("GL_ARB_framebuffer_object");
        let has_framebuffers = has_read_framebuffers
            || is_es && version >= 20
            || driver.has_extension("GL_EXT_framebuffer_object");
        (version > 0).then(|| Self {
            driver,
            functions: Functions::find(driver),
            is_es,
            version,
            has_framebuffers,
            has_read_framebuffers,
        })
    }

    pub fn has(&self, desktop: u8, embedded: u8) -> bool {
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
        self.glClientActiveTexture(gl::TEXTURE0 + unit)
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
        let bytes = if is_extension {
            answer!(self.glGetNamedBufferParameterivEXT(buffer, gl::BUFFER_SIZE))
        } else {
            answer!(self.glGetNamedBufferParameteriv(buffer, gl::BUFFER_SIZE))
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
            if mapped.is_null() {
                return None;
            }
            mapped.copy_to_nonoverlapping(copy.as_mut_ptr(), copy.len());
            (self.functions.glUnmapBuffer)(target);
        }
        Some(copy)
    }

    /// The extents of a level of the texture that is bound to a target or, if `is_named`, has this name.
    pub fn level(&self, texture: u32, is_named: bool, level: i32) -> [u64; 3] {
        [gl::TEXTURE_WIDTH, gl::TEXTURE_HEIGHT, gl::TEXTURE_DEPTH].map(|name| {
            if is_named {
                answer!(self.glGetTextureLevelParameteriv(texture, level, name)) as u64
            } else {
                answer!(self.glGetTexLevelParameteriv(texture, level, name)) as u64
            }
        })
    }

    pub fn indexed(&self, name: u32, index: u32) -> u32 {
        answer!(self.glGetIntegeri_v(name, index)) as u32
    }

    /// For state with at most four values.
    pub fn floats(&self, name: u32) -> [f32; 4] {
        let mut answer = [0.0; 4];
        // SAFETY: by the invariant, and there is room for them.
        unsafe { (self.functions.glGetFloatv)(name, &mut answer) };
        answer
    }

    pub fn set_clear_colour(&self, [red, green, blue, alpha]: [f32; 4]) {
        // SAFETY: by the invariant.
        unsafe { (self.functions.glClearColor)(red, green, blue, alpha) }
    }

    pub fn of_texture(&self, target: u32, name: u32) -> u32 {
        answer!(self.glGetTexParameteriv(target, name)) as u32
    }

    pub fn of_level(&self, target: u32, level: u32, name: u32) -> u32 {
        answer!(self.glGetTexLevelParameteriv(target, level as i32, name)) as u32
    }

    pub fn of_sampler(&self, sampler: u32, name: u32) -> u32 {
        answer!(self.glGetSamplerParameteriv(sampler, name)) as u32
    }

    /// For a uniform that is one integer.
    pub fn uniform(&self, program: u32, location: u32) -> u32 {
        answer!(self.glGetUniformiv(program, location)) as u32
    }

    pub fn of_query(&self, query: u32, name: u32) -> u32 {
        answer!(self.glGetQueryObjectuiv(query, name)) as u32
    }

    pub fn current_query(&self, target: u32) -> u32 {
        answer!(self.glGetQueryiv(target, gl::CURRENT_QUERY)) as u32
    }

    pub fn new_query(&self) -> u32 {
        answer!(self.glGenQueries(1)) as u32
    }

    pub fn new_framebuffer(&self) -> u32 {
        answer!(self.glGenFramebuffers(1)) as u32
    }

    pub fn new_texture(&self) -> u32 {
        answer!(self.glGenTextures(1)) as u32
    }

    pub fn delete_texture(&self, texture: u32) {
        // SAFETY: by the invariant.
        unsafe { (self.functions.glDeleteTextures)(1, &texture) }
    }

    /// Gives the bound texture an image of this width.
    ///
    /// # Safety
    /// The pixel-store settings are the defaults.
    pub unsafe fn upload(&self, width: u32, pixels: &[[u8; 4]]) {
        let height = pixels.len() as u32 / width;
        let start = pixels.as_ptr();
        // SAFETY: by the invariant, and the caller's promise.
        unsafe {
            (self.functions.glTexImage2D)(
                gl::TEXTURE_2D,
                0,
                gl::RGBA8,
                width,
                height,
                0,
                gl::RGBA,
                gl::UNSIGNED_BYTE,
                start,
            )
        }
    }

    /// Fills `pixels` with rows of this width, from the bottom.
    ///
    /// # Safety
    /// The pixel-store settings are the defaults.
    pub unsafe fn read(&self, width: u32, pixels: &mut [[u8; 4]]) {
        let height = pixels.len() as u32 / width;
        let start = pixels.as_mut_ptr();
        // SAFETY: by the invariant, and the caller's promise.
        unsafe { (self.functions.glReadPixels)(0, 0, width, height, gl::RGBA, gl::UNSIGNED_BYTE, start) }
    }

    /// Runs `action` with the surface's own framebuffer bound to `target`.
    pub fn on_surface(&self, target: u32, action: impl FnOnce()) {
        let (target, binding) = match target {
            _ if !self.has_read_framebuffers => (gl::FRAMEBUFFER, gl::FRAMEBUFFER_BINDING),
            gl::READ_FRAMEBUFFER => (target, gl::READ_FRAMEBUFFER_BINDING),
            _ => (target, gl::FRAMEBUFFER_BINDING),
        };
        let bound = if self.has_framebuffers { self.number(binding) } else { 0 };
        if bound == 0 {
            return action();
        }
        self.glBindFramebuffer(target, 0);
        action();
        self.glBindFramebuffer(target, bound);
    }

    /// Gives the name (with its NUL), the length and the type of each, if the program has linked.
    fn for_each_active(
        &self,
        program: u32,
        count: u32,
        describe: Describe,
        mut visit: impl FnMut(&[u8], u32, u32),
    ) {
        // SAFETY: by the invariant.
        let exists = self.has(20, 20) && unsafe { (self.functions.glIsProgram)(program) } != 0;
        if !exists || answer!(self.glGetProgramiv(program, gl::LINK_STATUS)) == 0 {
            return;
        }
        for index in 0..answer!(self.glGetProgramiv(program, count)) as u32 {
            let mut name = [0u8; 1024];
            let mut length = 0;
            let mut kind = 0;
            // SAFETY: by the invariant, and the name has room for what is asked.
            unsafe {
                describe(program, index, 1024, null_mut(), &mut length, &mut kind, name.as_mut_ptr().cast())
            };
            if let Some(name) = CStr::from_bytes_until_nul(&name).ok().filter(|_| !name.starts_with(b"gl_")) {
                visit(name.to_bytes_with_nul(), length as u32, kind);
            }
        }
    }

    /// Gives the name (with its NUL), the location and the type of each.
    pub fn for_each_attribute(&self, program: u32, mut visit: impl FnMut(&[u8], u32, u32)) {
        self.for_each_active(
            program,
            gl::ACTIVE_ATTRIBUTES,
            self.functions.glGetActiveAttrib,
            |name, _, kind| {
                // SAFETY: by the invariant, and the name ends in a NUL.
                let location = unsafe { (self.functions.glGetAttribLocation)(program, name.as_ptr().cast()) };
                if let Ok(location) = u32::try_from(location) {
                    visit(name, location, kind);
                }
            },
        );
    }

    /// The location of each element of each uniform for whose type `pick` has an answer.
    pub fn uniforms<T: Copy>(&self, program: u32, pick: impl Fn(u32) -> Option<T>) -> Vec<(u32, T)> {
        let mut found = Vec::new();
        self.for_each_active(
            program,
            gl::ACTIVE_UNIFORMS,
            self.functions.glGetActiveUniform,
            |name, length, kind| {
                let Some(picked) = pick(kind) else { return };
                for element in 0..length {
                    let own = name
                        .strip_suffix(b"0]\0")
                        .map(|stem| [stem, alloc::format!("{element}]\0").as_bytes()].concat());
                    // SAFETY: by the invariant, and the name ends in a NUL.
                    let location = unsafe {
                        (self.functions.glGetUniformLocation)(
                            program,
                            own.as_deref().unwrap_or(name).as_ptr().cast(),
                        )
                    };
                    if let Ok(location) = u32::try_from(location) {
                        found.push((location, picked));
                    }
                }
            },
        );
        found
    }
}
