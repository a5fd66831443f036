//! Snapshots of OpenGL and OpenGL ES, which are asked of the driver.
//!
//! The answers are right whatever the program did to get there: errors, display lists, or `glPopAttrib`. Only
//! what cannot be asked for is left to the history: contexts, the making of programs, and display lists.

mod borrowed;
mod buffers;
mod calls;
mod driver;
mod fixed_function;
mod framebuffers;
mod pixels;
mod programs;
mod state;
mod texels;
mod textures;
mod vertex_arrays;

pub use borrowed::Borrowed;
pub use driver::Driver;
pub use pixels::MISSING_PIXELS;
pub use programs::copy_uniforms;

use crate::Sink;
use calls::Calls;
use framelight_api::{Api, Function, Kind, Meaning, Object, ObjectAction, ObjectUpdate, ShaderSource, gl};

/// Whether a function takes part in making a shader or a program, which is its result or its first argument.
/// `glShaderBinary` has a list of them second.
pub fn makes_program(function: &Function) -> bool {
    const OTHER_STEPS: [&str; 8] = [
        "glBindAttribLocation",
        "glBindFragDataLocation",
        "glCompileShader",
        "glProgramBinary",
        "glProgramParameteri",
        "glShaderStorageBlockBinding",
        "glSpecializeShader",
        "glTransformFeedbackVaryings",
    ];
    let is_program =
        |kind: Kind| kind.element().is_some_and(|own| own.meaning == Meaning::Name(Object::Program));
    let has_subject = function.result.is_some_and(is_program)
        || function.params.iter().take(2).any(|own| is_program(own.kind));
    if function.api != Api::Gl || !has_subject {
        return false;
    }
    let effects = function.effects();
    matches!(effects.objects, Some(ObjectAction::Create | ObjectAction::CreateShader | ObjectAction::Delete))
        || matches!(
            effects.object_update,
            Some(ObjectUpdate::AttachShader | ObjectUpdate::DetachShader | ObjectUpdate::LinkProgram)
        )
        || effects.purpose.source == Some(ShaderSource::Shader)
        || ["flAttribute", "glShaderBinary"].contains(&function.name)
        || OTHER_STEPS.iter().any(|step| function.name.starts_with(step))
}

/// The calls are for a new context in which the history has been run. `with_shared` adds the objects that the
/// context shares with others, which are needed once for each group. `surface` is the size of the one that it
/// draws to.
pub fn take(driver: &Driver, with_shared: bool, surface: Option<[u32; 2]>, sink: &mut dyn Sink) {
    let calls = &mut Calls(sink);
    let borrowed = Borrowed::from(driver);
    for setting in state::UNPACK_SETTINGS {
        calls.add("glPixelStorei", &[setting, (setting == gl::UNPACK_ALIGNMENT).into()]);
    }
    if with_shared {
        buffers::add(driver, calls);
        textures::add(driver, calls);
        textures::add_samplers(driver, calls);
        framebuffers::add_renderbuffers(driver, calls);
        programs::add(driver, calls);
    }
    framebuffers::add(driver, calls);
    pixels::add(driver, calls, with_shared, surface);
    vertex_arrays::add(driver, calls);
    programs::add_pipelines(driver, calls);
    calls.add_names(gl::QUERY, &driver.names("glIsQuery"));
    borrowed.give_back_state();
    fixed_function::add(driver, calls);
    state::add(driver, calls);
}
