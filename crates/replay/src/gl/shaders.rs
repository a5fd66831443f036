//! Compiles the replay's own programs, and puts the user's shaders in place of the program's.

use super::functions::Gl;
use super::player::Player;
use super::state::{STAGES, attached_shaders, name, shader_source};
use crate::Error;
use crate::edits::{shader_id, with_own_lines};
use framelight_api::gl::*;
use std::ffi::{CStr, CString};

const LONGEST_LOG: usize = 1 << 14;

pub struct Source<'a> {
    pub stages: &'a [(u32, String)],
    /// Of its attributes.
    pub locations: &'a [(String, u32)],
    /// The outputs that transform feedback is to write.
    pub written: &'a [String],
    pub is_separable: bool,
}

fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', "")).unwrap_or_default()
}

/// `get` is given a capacity and a place with that much room.
fn log(get: impl FnOnce(u32, *mut u8)) -> String {
    let mut text = vec![0; LONGEST_LOG];
    get(LONGEST_LOG as u32, text.as_mut_ptr());
    CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy().into()
}

/// An error is the compiler's log.
fn compile(gl: &Gl, shader: u32, source: &str) -> Result<(), String> {
    // SAFETY: it is given one C string.
    unsafe { gl.glShaderSource(shader, 1, &c_text(source).as_ptr(), std::ptr::null()) };
    gl.glCompileShader(shader);
    if gl.glGetShaderiv(shader, COMPILE_STATUS).first() == Some(1) {
        return Ok(());
    }
    // SAFETY: there is as much room as it is told.
    Err(log(|capacity, place| unsafe {
        gl.glGetShaderInfoLog(shader, capacity, std::ptr::null_mut(), place)
    }))
}

fn check_linked(gl: &Gl, program: u32) -> Result<(), String> {
    if gl.glGetProgramiv(program, LINK_STATUS).first() == Some(1) {
        return Ok(());
    }
    // SAFETY: there is as much room as it is told.
    Err(log(|capacity, place| unsafe {
        gl.glGetProgramInfoLog(program, capacity, std::ptr::null_mut(), place)
    }))
}

pub fn link(gl: &Gl, source: &Source) -> Result<u32, String> {
    let program = gl.glCreateProgram();
    for (stage, text) in source.stages {
        let shader = gl.glCreateShader(*stage);
        compile(gl, shader, text)?;
        gl.glAttachShader(program, shader);
        gl.glDeleteShader(shader);
    }
    let names: Vec<_> = source.written.iter().map(|name| c_text(name)).collect();
    let pointers: Vec<_> = names.iter().map(|name| name.as_ptr()).collect();
    // SAFETY: all the names are C strings.
    unsafe {
        for (name, location) in source.locations {
            gl.glBindAttribLocation(program, *location, c_text(name).as_ptr());
        }
        gl.glTransformFeedbackVaryings(
            program,
            pointers.len() as u32,
            pointers.as_ptr(),
            INTERLEAVED_ATTRIBS,
        );
    }
    gl.glProgramParameteri(program, PROGRAM_SEPARABLE, source.is_separable.into());
    gl.glLinkProgram(program);
    check_linked(gl, program).map(|()| program)
}

impl Player<'_> {
    /// The source of each stage of a program, as it was linked.
    pub fn linked_sources(&self, group: u32, program: u32) -> Vec<(u32, String)> {
        let linked = self.linked_shaders.as_ref().and_then(|linked| linked.get(&(group, program)));
        let source_of = |stage| Some((stage, linked?.get(&name(stage))?.as_str()?.to_owned()));
        STAGES.into_iter().filter_map(source_of).collect()
    }

    /// Follows a call that has given a shader its source.
    pub(super) fn replace_shader(&mut self, shader: u32) -> Result<(), Error> {
        let gl = &self.windows.gl;
        let id = shader_id(shader_source(gl, shader).as_bytes());
        let Some(own) = self.replacements.get(&id) else { return Ok(()) };
        compile(gl, shader, &with_own_lines(own)).map_err(|log| Error::compiling(&id, &log))?;
        self.fidelity.replaced.insert(id);
        Ok(())
    }

    /// Follows a link, which may fail with a shader that compiles.
    pub(super) fn check_replaced(&self, program: u32) -> Result<(), Error> {
        let attached = attached_shaders(&self.windows.gl, program);
        for (id, own) in &self.replacements {
            if attached.values().any(|source| *source == with_own_lines(own)) {
                check_linked(&self.windows.gl, program).map_err(|log| Error::compiling(id, &log))?;
            }
        }
        Ok(())
    }
}
