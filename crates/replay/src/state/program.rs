//! The shaders and the uniforms that the next draw would use.

use super::values::{States, float, name, one_or_all};
use crate::gl::Gl;
use framelight_api::gl;
use serde_json::{Value, json};
use std::ffi::{CStr, CString};

const STAGES: [u32; 6] = [
    gl::VERTEX_SHADER,
    gl::TESS_CONTROL_SHADER,
    gl::TESS_EVALUATION_SHADER,
    gl::GEOMETRY_SHADER,
    gl::FRAGMENT_SHADER,
    gl::COMPUTE_SHADER,
];
const MOST_SHADERS: usize = 256;
const LONGEST_NAME: usize = 1024;

/// A uniform's type, read from its name: as in `GL_FLOAT_MAT2x3`, `GL_INT_VEC4` or `GL_SAMPLER_2D`.
struct Shape {
    base: &'static str,
    columns: usize,
    rows: usize,
}

impl Shape {
    fn of(token: u32) -> Self {
        let name = name(token);
        let is_opaque = name.contains("SAMPLER") || name.contains("IMAGE");
        let base = ["GL_FLOAT", "GL_DOUBLE", "GL_UNSIGNED_INT", "GL_BOOL"]
            .into_iter()
            .find(|base| name.starts_with(base) && !is_opaque);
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
        Self { base: base.unwrap_or("GL_INT"), columns, rows }
    }

    fn bytes(&self) -> usize {
        if self.base == "GL_DOUBLE" { 8 } else { 4 }
    }

    /// `offset` says where a column's row lies in `memory`.
    fn value(&self, memory: &[u8], offset: impl Fn(usize, usize) -> usize) -> Value {
        let number = |column, row| {
            let bytes = memory.get(offset(column, row)..)?;
            let word = u32::from_ne_bytes(*bytes.first_chunk()?);
            Some(match self.base {
                "GL_FLOAT" => float(f32::from_bits(word)),
                "GL_DOUBLE" => json!(f64::from_ne_bytes(*bytes.first_chunk()?)),
                "GL_UNSIGNED_INT" => json!(word),
                "GL_BOOL" => json!(word != 0),
                _ => json!(word as i32),
            })
        };
        one_or_all(
            (0..self.columns)
                .map(|column| one_or_all((0..self.rows).map(|row| number(column, row).into()).collect()))
                .collect(),
        )
    }
}

/// A buffer's contents, unless it is mapped or empty.
pub fn buffer_contents(gl: &Gl, buffer: u32) -> Option<Vec<u8>> {
    gl.run("glBindBuffer", &[gl::ARRAY_BUFFER, buffer]);
    let bytes = gl
        .word("glGetBufferParameteriv", &[gl::ARRAY_BUFFER, gl::BUFFER_SIZE])
        .filter(|&bytes| bytes as i32 > 0)?;
    let mut contents = vec![0; bytes as usize];
    gl.has_failed();
    // SAFETY: `contents` has room for the buffer, and a mapping that succeeds has as many bytes.
    unsafe {
        gl.call(
            "glGetBufferSubData",
            &[gl::ARRAY_BUFFER.into(), 0, bytes.into(), contents.as_mut_ptr() as u64],
        );
        if gl.has_failed() {
            let mapped = (gl.run("glMapBufferRange", &[gl::ARRAY_BUFFER, 0, bytes, gl::MAP_READ_BIT])
                as *const u8)
                .as_ref()?;
            contents.as_mut_ptr().copy_from(mapped, contents.len());
            gl.run("glUnmapBuffer", &[gl::ARRAY_BUFFER]);
        }
    }
    Some(contents)
}

fn text(bytes: &[u8]) -> String {
    CStr::from_bytes_until_nul(bytes)
        .map_or(bytes, CStr::to_bytes)
        .utf8_chunks()
        .map(|chunk| chunk.valid())
        .collect()
}

/// Their source, by stage.
pub fn attached_shaders(gl: &Gl, program: u32) -> States {
    let (mut shaders, mut attached) = (States::new(), [0u32; MOST_SHADERS]);
    // SAFETY: there is room for as many as it is told.
    unsafe {
        gl.call(
            "glGetAttachedShaders",
            &[program.into(), MOST_SHADERS as u64, 0, attached.as_mut_ptr() as u64],
        )
    };
    for shader in attached.into_iter().filter(|&shader| shader != 0) {
        let [stage, bytes] = [gl::SHADER_TYPE, gl::SHADER_SOURCE_LENGTH]
            .map(|token| gl.word("glGetShaderiv", &[shader, token]).unwrap_or(0));
        let mut source = vec![0; bytes as usize + 1];
        // SAFETY: there is room for as many bytes as it is told.
        unsafe {
            gl.call("glGetShaderSource", &[shader.into(), source.len() as u64, 0, source.as_mut_ptr() as u64])
        };
        let earlier = shaders.get(&name(stage)).and_then(Value::as_str).unwrap_or_default().to_owned();
        shaders.insert(name(stage), (earlier + &text(&source)).into());
    }
    shaders
}

fn in_block(gl: &Gl, program: u32, index: u32, shape: &Shape, count: usize) -> Option<Vec<Value>> {
    let get = |token: u32| {
        let (index, mut answer) = ([index], [-1i32]);
        // SAFETY: it reads one index, and writes one answer.
        unsafe {
            gl.call(
                "glGetActiveUniformsiv",
                &[program.into(), 1, index.as_ptr() as u64, token.into(), answer.as_mut_ptr() as u64],
            )
        };
        usize::try_from(answer[0]).ok()
    };
    let binding = gl.word(
        "glGetActiveUniformBlockiv",
        &[program, get(gl::UNIFORM_BLOCK_INDEX)? as u32, gl::UNIFORM_BLOCK_BINDING],
    )?;
    let bound = |token| gl.word("glGetIntegeri_v", &[token, binding]);
    let (memory, start) = (
        buffer_contents(gl, bound(gl::UNIFORM_BUFFER_BINDING)?)?,
        bound(gl::UNIFORM_BUFFER_START)? as usize + get(gl::UNIFORM_OFFSET)?,
    );
    let (array_stride, matrix_stride, is_row_major) = (
        get(gl::UNIFORM_ARRAY_STRIDE)?,
        get(gl::UNIFORM_MATRIX_STRIDE)?,
        get(gl::UNIFORM_IS_ROW_MAJOR)? != 0,
    );
    let element = |element: usize| {
        shape.value(&memory, |column, row| {
            let (far, near) = if is_row_major { (row, column) } else { (column, row) };
            start + element * array_stride + far * matrix_stride + near * shape.bytes()
        })
    };
    Some((0..count).map(element).collect())
}

fn at_location(gl: &Gl, program: u32, name: &str, shape: &Shape) -> Option<Value> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string.
    let location =
        u32::try_from(
            unsafe { gl.call("glGetUniformLocation", &[program.into(), name.as_ptr() as u64]) } as i32
        )
        .ok()?;
    let getter = match shape.base {
        "GL_FLOAT" => "glGetUniformfv",
        "GL_DOUBLE" => "glGetUniformdv",
        "GL_UNSIGNED_INT" => "glGetUniformuiv",
        _ => "glGetUniformiv",
    };
    let memory: Vec<_> =
        gl.words(getter, &[program, location])?.into_iter().flat_map(u32::to_ne_bytes).collect();
    Some(shape.value(&memory, |column, row| (column * shape.rows + row) * shape.bytes()))
}

fn add_uniforms(gl: &Gl, program: u32, uniforms: &mut States) {
    for index in 0..gl.word("glGetProgramiv", &[program, gl::ACTIVE_UNIFORMS]).unwrap_or(0) {
        let (mut count, mut kind, mut name) = ([0u32], [0u32], [0u8; LONGEST_NAME]);
        let places = [count.as_mut_ptr() as u64, kind.as_mut_ptr() as u64, name.as_mut_ptr() as u64];
        // SAFETY: each answer has a place, and the name as much room as it is told.
        unsafe {
            gl.call(
                "glGetActiveUniform",
                &[&[program.into(), index.into(), LONGEST_NAME as u64, 0], &places[..]].concat(),
            )
        };
        let (name, shape, count) = (text(&name), Shape::of(kind[0]), count[0] as usize);
        let stem = name.strip_suffix("[0]").unwrap_or(&name);
        let element = |element| {
            at_location(
                gl,
                program,
                &if count > 1 { format!("{stem}[{element}]") } else { name.clone() },
                &shape,
            )
        };
        let values = (0..count)
            .map(element)
            .collect::<Option<_>>()
            .or_else(|| in_block(gl, program, index, &shape, count));
        uniforms.extend(values.map(|values| (stem.to_owned(), one_or_all(values))));
    }
}

/// The shaders by stage, and the uniforms by name. A matrix is a list of its columns.
pub fn describe(gl: &Gl, linked: impl Fn(u32) -> Option<States>) -> (States, States) {
    let (mut shaders, mut uniforms, pipeline) =
        (States::new(), States::new(), gl.number(gl::PROGRAM_PIPELINE_BINDING));
    let mut programs = match gl.number(gl::CURRENT_PROGRAM) {
        0 => {
            STAGES.iter().filter_map(|&stage| gl.word("glGetProgramPipelineiv", &[pipeline, stage])).collect()
        }
        program => vec![program],
    };
    programs.sort_unstable();
    programs.dedup();
    let bound = gl.number(gl::ARRAY_BUFFER_BINDING);
    for program in programs.into_iter().filter(|&program| program != 0) {
        shaders.extend(linked(program).unwrap_or_default());
        add_uniforms(gl, program, &mut uniforms);
    }
    gl.run("glBindBuffer", &[gl::ARRAY_BUFFER, bound]);
    for target in [gl::VERTEX_PROGRAM_ARB, gl::FRAGMENT_PROGRAM_ARB]
        .into_iter()
        .filter(|&target| gl.run("glIsEnabled", &[target]) != 0)
    {
        let mut source =
            vec![
                0;
                gl.word("glGetProgramivARB", &[target, gl::PROGRAM_LENGTH_ARB]).unwrap_or(0) as usize + 1
            ];
        // SAFETY: there is room for the program's length.
        unsafe {
            gl.call(
                "glGetProgramStringARB",
                &[target.into(), gl::PROGRAM_STRING_ARB.into(), source.as_mut_ptr() as u64],
            )
        };
        shaders.insert(name(target), text(&source).into());
    }
    (shaders, uniforms)
}
