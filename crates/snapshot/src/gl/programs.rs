//! The values of programs' uniforms, program pipelines, and assembly programs.

use super::Driver;
use super::calls::{Calls, bytes_of};
use alloc::ffi::CString;
use alloc::format;
use alloc::string::String;
use framelight_api::Group;
use framelight_api::gl::*;

#[rustfmt::skip]
const STAGES: [(u32, u32); 6] = [
    (VERTEX_SHADER, VERTEX_SHADER_BIT), (TESS_CONTROL_SHADER, TESS_CONTROL_SHADER_BIT), (TESS_EVALUATION_SHADER, TESS_EVALUATION_SHADER_BIT),
    (GEOMETRY_SHADER, GEOMETRY_SHADER_BIT), (FRAGMENT_SHADER, FRAGMENT_SHADER_BIT), (COMPUTE_SHADER, COMPUTE_SHADER_BIT),
];
/// More parameters than any assembly program uses.
const MOST_PARAMETERS: u32 = 256;

/// The functions that get and set a uniform of some type.
struct Accessors {
    getter: String,
    setter: String,
    is_matrix: bool,
    bytes: usize,
}

impl Accessors {
    /// They follow from the type's name, as in `GL_FLOAT_MAT2x3` or `GL_INT_VEC4`. A sampler or an image is an integer.
    fn of(kind: u32) -> Self {
        let name = Group::Gl.name_of(kind).unwrap_or_default();
        let is_opaque = name.contains("SAMPLER") || name.contains("IMAGE");
        let (suffix, component_bytes) = match name {
            _ if name.starts_with("GL_FLOAT") => ("f", 4),
            _ if name.starts_with("GL_DOUBLE") => ("d", 8),
            _ if name.starts_with("GL_UNSIGNED_INT") && !is_opaque => ("ui", 4),
            _ => ("i", 4),
        };
        let size_after = |word| name.split_once(word).and_then(|(_, size): (_, &str)| size.split('_').next());
        let matrix = size_after("_MAT");
        let size = matrix.or(size_after("_VEC")).unwrap_or("1");
        let stem = if matrix.is_some() { "UniformMatrix" } else { "Uniform" };
        let values = if matrix.is_some() { 16 } else { 4 };
        Self {
            getter: format!("glGetUniform{suffix}v"),
            setter: format!("gl{stem}{size}{suffix}v"),
            is_matrix: matrix.is_some(),
            bytes: values * component_bytes,
        }
    }
}

fn location(driver: &Driver, program: u32, name: &str) -> Option<u32> {
    let name = CString::new(name).ok()?;
    // SAFETY: the name is a C string.
    let location = unsafe { driver.try_call("glGetUniformLocation", &[program], &[name.as_ptr() as usize]) }?;
    u32::try_from(location as i32).ok()
}

fn add_uniform(driver: &Driver, calls: &mut Calls, program: u32, index: u32) -> Option<()> {
    let (name, [count, kind]) = driver.name("glGetActiveUniform", [program, index], 4)?;
    let accessors = Accessors::of(kind);
    let stem = name.strip_suffix("[0]").unwrap_or(&name);
    for element in 0..count {
        let name = if count > 1 { format!("{stem}[{element}]") } else { name.clone() };
        let location = location(driver, program, &name)?;
        let values = driver.values::<u64>(&accessors.getter, &[program, location])?;
        let data = &bytes_of(&values, u64::to_le_bytes)[..accessors.bytes];
        calls.add_location(program, UNIFORM, location, &name);
        let arguments = if accessors.is_matrix { &[location, 1, 0][..] } else { &[location, 1] };
        calls.add_with(&accessors.setter, arguments, Some(data));
    }
    Some(())
}

fn copy_uniform(driver: &Driver, from: u32, to: u32, index: u32) -> Option<()> {
    let (name, [count, kind]) = driver.name("glGetActiveUniform", [to, index], 4)?;
    let accessors = Accessors::of(kind);
    let stem = name.strip_suffix("[0]").unwrap_or(&name);
    for element in 0..count {
        let name = if count > 1 { format!("{stem}[{element}]") } else { name.clone() };
        let values = driver.values::<u64>(&accessors.getter, &[from, location(driver, from, &name)?])?;
        let own = location(driver, to, &name)?;
        let arguments = if accessors.is_matrix { &[own, 1, 0][..] } else { &[own, 1] };
        // SAFETY: it reads one element, which the values hold.
        unsafe { driver.try_call(&accessors.setter, arguments, &[values.as_ptr() as usize]) };
    }
    Some(())
}

/// Gives a program the uniforms, and the bindings of blocks, of another with the same shaders. It is left in use.
pub fn copy_uniforms(driver: &Driver, from: u32, to: u32) {
    driver.run("glUseProgram", &[to]);
    for index in 0..driver.number("glGetProgramiv", &[to, ACTIVE_UNIFORMS]).unwrap_or(0) {
        copy_uniform(driver, from, to, index);
    }
    for index in 0..driver.number("glGetProgramiv", &[from, ACTIVE_UNIFORM_BLOCKS]).unwrap_or(0) {
        if let Some((name, _)) = driver.name("glGetActiveUniformBlockName", [from, index], 2)
            && let Ok(name) = CString::new(name)
            && let Some(binding) = driver.number("glGetActiveUniformBlockiv", &[from, index, UNIFORM_BLOCK_BINDING])
            // SAFETY: the name is a C string.
            && let Some(own) = unsafe { driver.try_call("glGetUniformBlockIndex", &[to], &[name.as_ptr() as usize]) }
        {
            driver.run("glUniformBlockBinding", &[to, own as u32, binding]);
        }
    }
}

fn add_blocks(driver: &Driver, calls: &mut Calls, program: u32) {
    for index in 0..driver.number("glGetProgramiv", &[program, ACTIVE_UNIFORM_BLOCKS]).unwrap_or(0) {
        if let Some((name, _)) = driver.name("glGetActiveUniformBlockName", [program, index], 2)
            && let Some(binding) =
                driver.number("glGetActiveUniformBlockiv", &[program, index, UNIFORM_BLOCK_BINDING])
        {
            calls.add_location(program, UNIFORM_BLOCK, index, &name);
            calls.add("glUniformBlockBinding", &[program, index, binding]);
        }
    }
}

fn add_parameters(driver: &Driver, calls: &mut Calls, [getter, setter]: [&str; 2], target: u32) {
    for index in 0..MOST_PARAMETERS {
        let Some(values) = driver.values::<u32>(getter, &[target, index]) else { return };
        if values[..4] != [0; 4] {
            calls.add_with(setter, &[target, index], Some(&bytes_of(&values[..4], u32::to_le_bytes)));
        }
    }
}

fn add_assembly_programs(driver: &Driver, calls: &mut Calls) {
    let names = driver.names("glIsProgramARB");
    for target in [VERTEX_PROGRAM_ARB, FRAGMENT_PROGRAM_ARB].into_iter().filter(|_| !names.is_empty()) {
        let get = |state| driver.number("glGetProgramivARB", &[target, state]).unwrap_or(0);
        let bound = get(PROGRAM_BINDING_ARB);
        for &name in names.iter().filter(|&&name| driver.run("glBindProgramARB", &[target, name])) {
            let length = get(PROGRAM_LENGTH_ARB);
            let mut source = alloc::vec![0u8; length as usize + 1];
            // SAFETY: there is room for the program's length.
            unsafe {
                driver.try_call(
                    "glGetProgramStringARB",
                    &[target, PROGRAM_STRING_ARB],
                    &[source.as_mut_ptr() as usize],
                )
            };
            calls.add("glBindProgramARB", &[target, name]);
            calls.add_with(
                "glProgramStringARB",
                &[target, PROGRAM_FORMAT_ASCII_ARB, length],
                Some(&source[..length as usize]),
            );
            add_parameters(
                driver,
                calls,
                ["glGetProgramLocalParameterfvARB", "glProgramLocalParameter4fvARB"],
                target,
            );
        }
        add_parameters(
            driver,
            calls,
            ["glGetProgramEnvParameterfvARB", "glProgramEnvParameter4fvARB"],
            target,
        );
        driver.run("glBindProgramARB", &[target, bound]);
        calls.add("glBindProgramARB", &[target, bound]);
    }
}

pub fn add(driver: &Driver, calls: &mut Calls) {
    for program in driver.names("glIsProgram") {
        let get = |state| driver.number("glGetProgramiv", &[program, state]).unwrap_or(0);
        if get(LINK_STATUS) == 0 {
            continue;
        }
        calls.add("glUseProgram", &[program]);
        for index in 0..get(ACTIVE_UNIFORMS) {
            add_uniform(driver, calls, program, index);
        }
        add_blocks(driver, calls, program);
    }
    add_assembly_programs(driver, calls);
}

pub fn add_pipelines(driver: &Driver, calls: &mut Calls) {
    let names = driver.names("glIsProgramPipeline");
    calls.add_names(PROGRAM_PIPELINE, &names);
    for name in names {
        let get = |state| driver.number("glGetProgramPipelineiv", &[name, state]).unwrap_or(0);
        for (stage, bit) in STAGES {
            if let program @ 1.. = get(stage) {
                calls.add("glUseProgramStages", &[name, bit, program]);
            }
        }
        calls.add("glActiveShaderProgram", &[name, get(ACTIVE_PROGRAM)]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_type_of_uniform_has_its_own_setter() {
        for (kind, setter) in [
            (FLOAT, "glUniform1fv"),
            (FLOAT_VEC3, "glUniform3fv"),
            (FLOAT_MAT4, "glUniformMatrix4fv"),
            (FLOAT_MAT2x3, "glUniformMatrix2x3fv"),
            (DOUBLE_MAT3, "glUniformMatrix3dv"),
            (BOOL_VEC2, "glUniform2iv"),
            (UNSIGNED_INT_VEC4, "glUniform4uiv"),
            (UNSIGNED_INT_SAMPLER_2D, "glUniform1iv"),
        ] {
            assert_eq!(Accessors::of(kind).setter, setter);
        }
    }
}
