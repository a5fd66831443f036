//! The replayer's own calls of the current context.
//!
//! One table serves every version of OpenGL and OpenGL ES, so a context may lack any of these. A function
//! that the driver does not have does nothing and returns 0, and one that the context refuses sets an error.
//!
//! A getter does not say how many values it writes, and the replayer asks for state that it knows nothing
//! about. So getters write into a buffer that is filled with a marker, and their [`Reply`] is whatever has
//! replaced the marker.

use crate::egl::Egl;
use framelight_api::gl;
use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char, c_void};

/// No state has more values than this.
const MOST_VALUES: usize = 4096;
const UNWRITTEN: u32 = 0xdead_c0de;
/// A lost context may report errors without end.
const MOST_ERRORS: usize = 16;

/// What a getter wrote, in words of 32 bits. It is empty if the getter failed.
pub struct Reply(Vec<u32>);

impl Reply {
    pub fn first(&self) -> Option<u32> {
        self.0.first().copied()
    }

    pub fn all(self) -> Option<Vec<u32>> {
        (!self.0.is_empty()).then_some(self.0)
    }

    /// For a getter that writes a pointer or a number of 64 bits.
    pub fn wide(&self) -> Option<u64> {
        let &[low, high] = self.0.first_chunk()?;
        Some(u64::from(high) << 32 | u64::from(low))
    }
}

pub struct Gl {
    egl: Egl,
    table: Table,
    reply: RefCell<Box<[u32; MOST_VALUES]>>,
}

/// Declares each function's pointer, and a method that calls it.
macro_rules! functions {
    (
        commands { $($command:ident($($command_arg:ident: $command_type:ty),*) $(-> $command_result:ty)?;)* }
        getters { $($getter:ident($($getter_arg:ident),*);)* }
        with_pointers { $($raw:ident($($raw_arg:ident: $raw_type:ty),*) $(-> $raw_result:ty)?;)* }
    ) => {
        #[allow(non_snake_case, clippy::type_complexity)]
        struct Table {
            $($command: Option<unsafe extern "C" fn($($command_type),*) $(-> $command_result)?>,)*
            $($getter: Option<unsafe extern "C" fn($($getter_arg: u32,)* *mut u32)>,)*
            $($raw: Option<unsafe extern "C" fn($($raw_type),*) $(-> $raw_result)?>,)*
        }

        impl Table {
            fn load(address: impl Fn(&str) -> usize) -> Self {
                // SAFETY: each address is 0 or that of the function, whose type a test holds to the registry.
                unsafe {
                    Self {
                        $($command: std::mem::transmute_copy(&address(stringify!($command))),)*
                        $($getter: std::mem::transmute_copy(&address(stringify!($getter))),)*
                        $($raw: std::mem::transmute_copy(&address(stringify!($raw))),)*
                    }
                }
            }
        }

        #[allow(non_snake_case, clippy::too_many_arguments)]
        impl Gl {
            $(pub fn $command(&self, $($command_arg: $command_type),*) $(-> $command_result)? {
                let Some(function) = self.table.$command else { return Default::default() };
                // SAFETY: it takes no pointer.
                unsafe { function($($command_arg),*) }
            })*

            $(pub fn $getter(&self, $($getter_arg: u32),*) -> Reply {
                let Some(function) = self.table.$getter else { return Reply(Vec::new()) };
                // SAFETY: its one pointer has more room than any state needs.
                self.collect_reply(|place| unsafe { function($($getter_arg,)* place) })
            })*

            $(
                /// # Safety
                /// Each pointer is valid for what the function does with it.
                pub unsafe fn $raw(&self, $($raw_arg: $raw_type),*) $(-> $raw_result)? {
                    let Some(function) = self.table.$raw else { return Default::default() };
                    // SAFETY: the caller's promise.
                    unsafe { function($($raw_arg),*) }
                }
            )*
        }

        /// Each function with the sizes of its parameters and of its result.
        #[cfg(test)]
        const DECLARED: &[(&str, &[usize], &[usize])] = &[
            $((stringify!($command), &[$(size_of::<$command_type>()),*], &[$(size_of::<$command_result>())?]),)*
            $((stringify!($getter), &[$({ let $getter_arg = 0u32; size_of_val(&$getter_arg) },)* size_of::<usize>()], &[]),)*
            $((stringify!($raw), &[$(size_of::<$raw_type>()),*], &[$(size_of::<$raw_result>())?]),)*
        ];
    };
}

functions! {
    commands {
        glActiveTexture(unit: u32);
        glAttachShader(program: u32, shader: u32);
        glBeginQuery(target: u32, query: u32);
        glBeginTransformFeedback(primitive: u32);
        glBindBufferBase(target: u32, index: u32, buffer: u32);
        glBindBufferRange(target: u32, index: u32, buffer: u32, offset: usize, size: usize);
        glColorMask(red: u8, green: u8, blue: u8, alpha: u8);
        glColorMaski(index: u32, red: u8, green: u8, blue: u8, alpha: u8);
        glCompileShader(shader: u32);
        glCopyImageSubData(from: u32, from_target: u32, from_level: u32, x: u32, y: u32, z: u32, to: u32, to_target: u32, to_level: u32, to_x: u32, to_y: u32, to_z: u32, width: u32, height: u32, depth: u32);
        glCreateProgram() -> u32;
        glCreateShader(stage: u32) -> u32;
        glDeleteProgram(program: u32);
        glDeleteShader(shader: u32);
        glDepthMask(is_on: u8);
        glEndQuery(target: u32);
        glEndTransformFeedback();
        glPolygonMode(face: u32, mode: u32);
        glPopAttrib();
        glProgramParameteri(program: u32, name: u32, value: u32);
        glPushAttrib(mask: u32);
        glStencilFuncSeparate(face: u32, function: u32, reference: u32, mask: u32);
        glStencilMaskSeparate(face: u32, mask: u32);
        glStencilOpSeparate(face: u32, fail: u32, hidden: u32, pass: u32);
        glUseProgram(program: u32);
        glBindBuffer(target: u32, buffer: u32);
        glBindFramebuffer(target: u32, framebuffer: u32);
        glBindRenderbuffer(target: u32, renderbuffer: u32);
        glBindTexture(target: u32, texture: u32);
        glBlitFramebuffer(x0: u32, y0: u32, x1: u32, y1: u32, to_x0: u32, to_y0: u32, to_x1: u32, to_y1: u32, mask: u32, filter: u32);
        glClampColor(target: u32, clamp: u32);
        glDisable(capability: u32);
        glDispatchCompute(across: u32, down: u32, deep: u32);
        glDrawBuffer(buffer: u32);
        glEnable(capability: u32);
        glEnd();
        glEndList();
        glFinish();
        glFlush();
        glFramebufferRenderbuffer(target: u32, attachment: u32, renderbuffer_target: u32, renderbuffer: u32);
        glFramebufferTexture2D(target: u32, attachment: u32, face: u32, texture: u32, level: u32);
        glFramebufferTextureLayer(target: u32, attachment: u32, texture: u32, level: u32, layer: u32);
        glGetError() -> u32;
        glGetString(name: u32) -> *const c_char;
        glIsEnabled(capability: u32) -> u8;
        glLinkProgram(program: u32);
        glMapBufferRange(target: u32, offset: usize, length: usize, access: u32) -> *const u8;
        glMemoryBarrier(barriers: u32);
        glPixelTransferi(name: u32, value: i32);
        glQueryCounter(query: u32, target: u32);
        glReadBuffer(buffer: u32);
        glRenderbufferStorage(target: u32, format: u32, width: u32, height: u32);
        glScissor(x: u32, y: u32, width: u32, height: u32);
        glTexParameteri(target: u32, name: u32, value: u32);
        glTexStorage3DMultisample(target: u32, samples: u32, format: u32, width: u32, height: u32, depth: u32, is_fixed: u8);
        glUniform2i(location: u32, first: u32, second: u32);
        glUnmapBuffer(target: u32) -> u8;
    }
    getters {
        glGetActiveUniformBlockiv(program, block, name);
        glGetBufferParameteriv(target, name);
        glGetFloatv(name);
        glGetFramebufferAttachmentParameteriv(target, attachment, name);
        glGetIntegeri_v(name, index);
        glGetIntegerv(name);
        glGetLightfv(light, name);
        glGetLightiv(light, name);
        glGetMaterialfv(face, name);
        glGetMaterialiv(face, name);
        glGetNamedBufferParameteriv(buffer, name);
        glGetNamedBufferParameterivEXT(buffer, name);
        glGetPointerv(name);
        glGetProgramInterfaceiv(program, interface, name);
        glGetProgramPipelineiv(pipeline, name);
        glGetProgramiv(program, name);
        glGetProgramivARB(target, name);
        glGetQueryObjectui64v(query, name);
        glGetQueryObjectuiv(query, name);
        glGetQueryiv(target, name);
        glGetRenderbufferParameteriv(target, name);
        glGetSamplerParameterfv(sampler, name);
        glGetSamplerParameteriv(sampler, name);
        glGetShaderiv(shader, name);
        glGetTexEnvfv(target, name);
        glGetTexEnviv(target, name);
        glGetTexGenfv(coordinate, name);
        glGetTexGeniv(coordinate, name);
        glGetTexLevelParameteriv(face, level, name);
        glGetTexParameterfv(target, name);
        glGetTexParameteriv(target, name);
        glGetUniformdv(program, location);
        glGetUniformfv(program, location);
        glGetUniformiv(program, location);
        glGetUniformuiv(program, location);
        glGetVertexAttribPointerv(index, name);
        glGetVertexAttribfv(index, name);
        glGetVertexAttribiv(index, name);
    }
    with_pointers {
        glBindAttribLocation(program: u32, index: u32, name: *const c_char);
        glBufferData(target: u32, size: usize, data: *const u8, usage: u32);
        glClearBufferiv(buffer: u32, index: u32, value: *const i32);
        glDeleteBuffers(count: u32, names: *const u32);
        glDeleteFramebuffers(count: u32, names: *const u32);
        glDeleteQueries(count: u32, names: *const u32);
        glDeleteRenderbuffers(count: u32, names: *const u32);
        glDeleteTextures(count: u32, names: *const u32);
        glGenBuffers(count: u32, names: *mut u32);
        glGetProgramInfoLog(program: u32, capacity: u32, length: *mut u32, log: *mut u8);
        glGetProgramResourceName(program: u32, interface: u32, index: u32, capacity: u32, length: *mut u32, name: *mut u8);
        glGetProgramResourceiv(program: u32, interface: u32, index: u32, count: u32, names: *const u32, capacity: u32, length: *mut u32, values: *mut u32);
        glGetShaderInfoLog(shader: u32, capacity: u32, length: *mut u32, log: *mut u8);
        glTransformFeedbackVaryings(program: u32, count: u32, names: *const *const c_char, mode: u32);
        glClientWaitSync(sync: *const c_void, flags: u32, timeout_ns: u64) -> u32;
        glGenFramebuffers(count: u32, names: *mut u32);
        glGenQueries(count: u32, names: *mut u32);
        glGenRenderbuffers(count: u32, names: *mut u32);
        glGenTextures(count: u32, names: *mut u32);
        glGetActiveUniform(program: u32, index: u32, capacity: u32, length: *mut u32, count: *mut u32, kind: *mut u32, name: *mut u8);
        glGetActiveUniformsiv(program: u32, count: u32, indices: *const u32, name: u32, values: *mut i32);
        glGetAttachedShaders(program: u32, capacity: u32, count: *mut u32, shaders: *mut u32);
        glGetAttribLocation(program: u32, name: *const c_char) -> i32;
        glGetBufferSubData(target: u32, offset: usize, size: usize, data: *mut u8);
        glGetProgramStringARB(target: u32, name: u32, text: *mut u8);
        glGetShaderSource(shader: u32, capacity: u32, length: *mut u32, source: *mut u8);
        glGetTexImage(face: u32, level: u32, format: u32, component: u32, pixels: *mut u8);
        glGetUniformBlockIndex(program: u32, name: *const c_char) -> u32;
        glGetUniformLocation(program: u32, name: *const c_char) -> i32;
        glReadPixels(x: u32, y: u32, width: u32, height: u32, format: u32, component: u32, pixels: *mut u8);
        glShaderSource(shader: u32, count: u32, strings: *const *const c_char, lengths: *const i32);
    }
}

fn address(egl: &Egl, name: &str) -> usize {
    CString::new(name).map_or(0, |name| egl.address(&name))
}

impl Gl {
    pub fn load(egl: Egl) -> Self {
        let table = Table::load(|name| address(&egl, name));
        Self { egl, table, reply: Box::new([UNWRITTEN; MOST_VALUES]).into() }
    }

    /// The address of any function, or 0.
    pub fn address(&self, name: &str) -> usize {
        address(&self.egl, name)
    }

    fn collect_reply(&self, getter: impl FnOnce(*mut u32)) -> Reply {
        let mut buffer = self.reply.borrow_mut();
        getter(buffer.as_mut_ptr());
        let count = buffer.iter().position(|&word| word == UNWRITTEN).unwrap_or(MOST_VALUES);
        let words = buffer[..count].to_vec();
        // A value may happen to equal the marker, with others after it.
        buffer[..MOST_VALUES.min(count + 16)].fill(UNWRITTEN);
        Reply(words)
    }

    /// Clears the errors, and returns whether there were any.
    pub fn has_failed(&self) -> bool {
        let mut errors = 0;
        while errors < MOST_ERRORS && self.glGetError() != gl::NO_ERROR {
            errors += 1;
        }
        errors > 0
    }

    pub fn clear_errors(&self) {
        self.has_failed();
    }

    /// It is 0 if the context has no such state.
    pub fn integer(&self, state: u32) -> u32 {
        self.glGetIntegerv(state).first().unwrap_or(0)
    }

    pub fn is_enabled(&self, capability: u32) -> bool {
        self.glIsEnabled(capability) != 0
    }

    pub fn string(&self, name: u32) -> Option<String> {
        let text = self.glGetString(name);
        if text.is_null() {
            return None;
        }
        // SAFETY: it is a C string of the driver's.
        Some(unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
    }

    pub fn is_es(&self) -> bool {
        self.string(gl::VERSION).is_some_and(|version| version.starts_with("OpenGL ES"))
    }

    pub fn new_framebuffer(&self) -> Option<u32> {
        // SAFETY: there is room for one name.
        self.collect_reply(|name| unsafe { self.glGenFramebuffers(1, name) }).first()
    }

    pub fn new_query(&self) -> Option<u32> {
        // SAFETY: there is room for one name.
        self.collect_reply(|name| unsafe { self.glGenQueries(1, name) }).first()
    }

    /// Waits for it.
    pub fn query_result(&self, query: u32) -> u32 {
        // With a buffer bound there, the result's address would be taken for an offset.
        let buffer = self.integer(gl::QUERY_BUFFER_BINDING);
        self.glBindBuffer(gl::QUERY_BUFFER, 0);
        let result = self.glGetQueryObjectuiv(query, gl::QUERY_RESULT).first();
        self.glBindBuffer(gl::QUERY_BUFFER, buffer);
        result.unwrap_or(0)
    }

    pub fn new_renderbuffer(&self) -> Option<u32> {
        // SAFETY: there is room for one name.
        self.collect_reply(|name| unsafe { self.glGenRenderbuffers(1, name) }).first()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use framelight_api::Kind;

    #[test]
    fn every_function_is_declared_as_the_registry_has_it() {
        let size =
            |kind| if let Kind::Value(value) = kind { value.scalar.bytes() } else { size_of::<usize>() };
        for &(name, params, result) in DECLARED {
            let function = framelight_api::named(name).unwrap_or_else(|| panic!("{name} is misspelt"));
            assert_eq!(
                params,
                function.params.iter().map(|param| size(param.kind)).collect::<Vec<_>>(),
                "{name}"
            );
            assert_eq!(result, function.result.map(size).as_slice(), "{name}");
        }
    }
}
