//! The shaders and the uniforms that the next draw would use.

use super::blocks::Blocks;
use super::values::{States, name};
use crate::gl::functions::Gl;
use crate::state::members::{Numbers, Scalar, one_or_all};
use framelight_api::gl;
use serde_json::Value;
use std::ffi::{CStr, CString};
use std::ptr::null_mut;

pub const STAGES: [u32; 6] = [
    gl::VERTEX_SHADER,
    gl::TESS_CONTROL_SHADER,
    gl::TESS_EVALUATION_SHADER,
    gl::GEOMETRY_SHADER,
    gl::FRAGMENT_SHADER,
    gl::COMPUTE_SHADER,
];
const MOST_SHADERS: usize = 256;
pub(super) const LONGEST_NAME: usize = 1024;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Base {
    Float,
    Double,
    Int,
    UnsignedInt,
    Bool,
}

/// A uniform's type, read from its name: as in `GL_FLOAT_MAT2x3`, `GL_INT_VEC4` or `GL_SAMPLER_2D`.
pub(super) struct Shape {
    pub base: Base,
    pub columns: usize,
    pub rows: usize,
}

impl Shape {
    pub fn of(token: u32) -> Self {
        let name = name(token);
        let is_opaque = name.contains("SAMPLER") || name.contains("IMAGE");
        let base = match name.as_str() {
            _ if is_opaque => Base::Int,
            name if name.starts_with("GL_FLOAT") => Base::Float,
            name if name.starts_with("GL_DOUBLE") => Base::Double,
            name if name.starts_with("GL_UNSIGNED_INT") => Base::UnsignedInt,
            name if name.starts_with("GL_BOOL") => Base::Bool,
            _ => Base::Int,
        };
        let sizes = |word| {
            Some(
                name.split_once(word)?
                    .1
                    .bytes()
                    .filter(u8::is_ascii_digit)
                    .map(|digit| usize::from(digit - b'0'))
                    .collect::<Vec<_>>(),
            )
        };
        let (columns, rows) = match (sizes("_MAT").as_deref(), sizes("_VEC").as_deref()) {
            (Some(&[columns, rows]), _) => (columns, rows),
            (Some(&[side]), _) => (side, side),
            (_, Some(&[rows])) => (1, rows),
            _ => (1, 1),
        };
        Self { base, columns, rows }
    }

    fn bytes(&self) -> usize {
        if self.base == Base::Double { 8 } else { 4 }
    }

    pub fn laid_out(&self, matrix_stride: usize, is_row_major: bool) -> Numbers {
        let scalar = match self.base {
            Base::Float | Base::Double => Scalar::Float,
            Base::Int => Scalar::Signed,
            Base::UnsignedInt => Scalar::Unsigned,
            Base::Bool => Scalar::Bool,
        };
        Numbers {
            scalar,
            bytes: self.bytes(),
            columns: self.columns,
            rows: self.rows,
            matrix_stride,
            is_row_major,
        }
    }
}

/// A buffer's contents, unless it is mapped or empty. It is left bound to `GL_ARRAY_BUFFER`.
pub fn buffer_contents(gl: &Gl, buffer: u32) -> Option<Vec<u8>> {
    gl.glBindBuffer(gl::ARRAY_BUFFER, buffer);
    let bytes = gl
        .glGetBufferParameteriv(gl::ARRAY_BUFFER, gl::BUFFER_SIZE)
        .first()
        .filter(|&bytes| bytes as i32 > 0)?;
    let mut contents = vec![0; bytes as usize];
    gl.clear_errors();
    // SAFETY: `contents` has room for the buffer, and a mapping that succeeds has as many bytes.
    unsafe {
        gl.glGetBufferSubData(gl::ARRAY_BUFFER, 0, contents.len(), contents.as_mut_ptr());
        // OpenGL ES can only map.
        if gl.has_failed() {
            let mapped = gl.glMapBufferRange(gl::ARRAY_BUFFER, 0, contents.len(), gl::MAP_READ_BIT);
            if mapped.is_null() {
                return None;
            }
            contents.as_mut_ptr().copy_from(mapped, contents.len());
            gl.glUnmapBuffer(gl::ARRAY_BUFFER);
        }
    }
    Some(contents)
}

pub(super) fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes)
        .map_or(bytes, CStr::to_bytes)
        .utf8_chunks()
        .map(|chunk| chunk.valid())
        .collect()
}

pub fn shader_source(gl: &Gl, shader: u32) -> String {
    let bytes = gl.glGetShaderiv(shader, gl::SHADER_SOURCE_LENGTH).first().unwrap_or(0);
    let mut source = vec![0; bytes as usize + 1];
    // SAFETY: there is room for as many bytes as it is told.
    unsafe { gl.glGetShaderSource(shader, source.len() as u32, null_mut(), source.as_mut_ptr()) };
    text(&source)
}

/// The source of a program's shaders, by stage.
pub fn attached_shaders(gl: &Gl, program: u32) -> States {
    let mut shaders = States::new();
    let mut attached = [0; MOST_SHADERS];
    // SAFETY: there is room for as many as it is told.
    unsafe { gl.glGetAttachedShaders(program, MOST_SHADERS as u32, null_mut(), attached.as_mut_ptr()) };
    for shader in attached.into_iter().filter(|&shader| shader != 0) {
        let stage = gl.glGetShaderiv(shader, gl::SHADER_TYPE).first().unwrap_or(0);
        let earlier = shaders.get(&name(stage)).and_then(Value::as_str).unwrap_or_default().to_owned();
        shaders.insert(name(stage), (earlier + &shader_source(gl, shader)).into());
    }
    shaders
}

fn at_location(gl: &Gl, program: u32, name: &str, shape: &Shape) -> Option<Value> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string.
    let location = u32::try_from(unsafe { gl.glGetUniformLocation(program, name.as_ptr()) }).ok()?;
    let reply = match shape.base {
        Base::Float => gl.glGetUniformfv(program, location),
        Base::Double => gl.glGetUniformdv(program, location),
        Base::UnsignedInt => gl.glGetUniformuiv(program, location),
        Base::Int | Base::Bool => gl.glGetUniformiv(program, location),
    };
    let memory: Vec<_> = reply.all()?.into_iter().flat_map(u32::to_ne_bytes).collect();
    Some(shape.laid_out(shape.rows * shape.bytes(), false).value(&memory))
}

fn add_uniforms(gl: &Gl, program: u32, uniforms: &mut States) {
    let mut blocks = Blocks::new(gl, program);
    for index in 0..gl.glGetProgramiv(program, gl::ACTIVE_UNIFORMS).first().unwrap_or(0) {
        let mut count = 0;
        let mut kind = 0;
        let mut name = [0; LONGEST_NAME];
        // SAFETY: each answer has a place, and the name as much room as it is told.
        unsafe {
            gl.glGetActiveUniform(
                program,
                index,
                LONGEST_NAME as u32,
                null_mut(),
                &mut count,
                &mut kind,
                name.as_mut_ptr(),
            )
        };
        let name = text(&name);
        let shape = Shape::of(kind);
        let count = count as usize;
        let stem = name.strip_suffix("[0]").unwrap_or(&name);
        let element = |element| {
            at_location(
                gl,
                program,
                &if count > 1 { format!("{stem}[{element}]") } else { name.clone() },
                &shape,
            )
        };
        if let Some(values) = (0..count).map(element).collect() {
            uniforms.insert(stem.into(), one_or_all(values));
        } else {
            blocks.add_uniform(index, stem, &shape, count, uniforms);
        }
    }
    blocks.add_storage_blocks(uniforms);
}

/// The shaders by stage, and the uniforms by name. A matrix is a list of its columns.
pub fn describe(gl: &Gl, linked: impl Fn(u32) -> Option<States>) -> (States, States) {
    let mut shaders = States::new();
    let mut uniforms = States::new();
    let pipeline = gl.integer(gl::PROGRAM_PIPELINE_BINDING);
    let mut programs = match gl.integer(gl::CURRENT_PROGRAM) {
        0 => STAGES.iter().filter_map(|&stage| gl.glGetProgramPipelineiv(pipeline, stage).first()).collect(),
        program => vec![program],
    };
    programs.sort_unstable();
    programs.dedup();
    let bound = gl.integer(gl::ARRAY_BUFFER_BINDING);
    for program in programs.into_iter().filter(|&program| program != 0) {
        shaders.extend(linked(program).unwrap_or_default());
        add_uniforms(gl, program, &mut uniforms);
    }
    gl.glBindBuffer(gl::ARRAY_BUFFER, bound);
    for target in
        [gl::VERTEX_PROGRAM_ARB, gl::FRAGMENT_PROGRAM_ARB].into_iter().filter(|&target| gl.is_enabled(target))
    {
        let length = gl.glGetProgramivARB(target, gl::PROGRAM_LENGTH_ARB).first().unwrap_or(0);
        let mut source = vec![0; length as usize + 1];
        // SAFETY: there is room for the program's length.
        unsafe { gl.glGetProgramStringARB(target, gl::PROGRAM_STRING_ARB, source.as_mut_ptr()) };
        shaders.insert(name(target), text(&source).into());
    }
    (shaders, uniforms)
}
