//! The context's state, with that of each light, attribute, binding and texture unit nested in it.

use super::objects;
use super::values::{self, States, name};
use crate::gl::functions::Gl;
use framelight_api::gl;
use serde_json::{Value, json};

/// Each target with its binding.
#[rustfmt::skip]
pub const TEXTURES: [(u32, u32); 11] = {
    use gl::*;
    [
        (TEXTURE_1D, TEXTURE_BINDING_1D), (TEXTURE_2D, TEXTURE_BINDING_2D), (TEXTURE_3D, TEXTURE_BINDING_3D),
        (TEXTURE_RECTANGLE, TEXTURE_BINDING_RECTANGLE), (TEXTURE_CUBE_MAP, TEXTURE_BINDING_CUBE_MAP),
        (TEXTURE_1D_ARRAY, TEXTURE_BINDING_1D_ARRAY), (TEXTURE_2D_ARRAY, TEXTURE_BINDING_2D_ARRAY),
        (TEXTURE_CUBE_MAP_ARRAY, TEXTURE_BINDING_CUBE_MAP_ARRAY), (TEXTURE_2D_MULTISAMPLE, TEXTURE_BINDING_2D_MULTISAMPLE),
        (TEXTURE_2D_MULTISAMPLE_ARRAY, TEXTURE_BINDING_2D_MULTISAMPLE_ARRAY), (TEXTURE_BUFFER, TEXTURE_BINDING_BUFFER),
    ]
};

/// Each target with its binding and, if it has indexed ones too, their start, their size and their number.
#[rustfmt::skip]
pub const BUFFERS: [(u32, u32, Option<[u32; 3]>); 13] = {
    use gl::*;
    [
        (ARRAY_BUFFER, ARRAY_BUFFER_BINDING, None), (ELEMENT_ARRAY_BUFFER, ELEMENT_ARRAY_BUFFER_BINDING, None),
        (PIXEL_PACK_BUFFER, PIXEL_PACK_BUFFER_BINDING, None), (PIXEL_UNPACK_BUFFER, PIXEL_UNPACK_BUFFER_BINDING, None),
        (COPY_READ_BUFFER, COPY_READ_BUFFER_BINDING, None), (COPY_WRITE_BUFFER, COPY_WRITE_BUFFER_BINDING, None),
        (DRAW_INDIRECT_BUFFER, DRAW_INDIRECT_BUFFER_BINDING, None), (DISPATCH_INDIRECT_BUFFER, DISPATCH_INDIRECT_BUFFER_BINDING, None),
        (QUERY_BUFFER, QUERY_BUFFER_BINDING, None),
        (UNIFORM_BUFFER, UNIFORM_BUFFER_BINDING, Some([UNIFORM_BUFFER_START, UNIFORM_BUFFER_SIZE, MAX_UNIFORM_BUFFER_BINDINGS])),
        (SHADER_STORAGE_BUFFER, SHADER_STORAGE_BUFFER_BINDING, Some([SHADER_STORAGE_BUFFER_START, SHADER_STORAGE_BUFFER_SIZE, MAX_SHADER_STORAGE_BUFFER_BINDINGS])),
        (ATOMIC_COUNTER_BUFFER, ATOMIC_COUNTER_BUFFER_BINDING, Some([ATOMIC_COUNTER_BUFFER_START, ATOMIC_COUNTER_BUFFER_SIZE, MAX_ATOMIC_COUNTER_BUFFER_BINDINGS])),
        (TRANSFORM_FEEDBACK_BUFFER, TRANSFORM_FEEDBACK_BUFFER_BINDING, Some([TRANSFORM_FEEDBACK_BUFFER_START, TRANSFORM_FEEDBACK_BUFFER_SIZE, MAX_TRANSFORM_FEEDBACK_BUFFERS])),
    ]
};

/// The indices of a binding that have something bound, each with its name.
pub fn indexed(gl: &Gl, binding: u32, limit: u32) -> impl Iterator<Item = (u32, u32)> {
    (0..gl.integer(limit)).filter_map(move |index| {
        Some((index, gl.glGetIntegeri_v(binding, index).first().filter(|&name| name != 0)?))
    })
}

/// Makes each unit active in turn, and gives it with the targets at which it has a texture.
pub fn for_each_unit(gl: &Gl, mut visit: impl FnMut(u32, &[u32])) {
    let active = gl.integer(gl::ACTIVE_TEXTURE);
    let units = gl.integer(gl::MAX_COMBINED_TEXTURE_IMAGE_UNITS).max(gl.integer(gl::MAX_TEXTURE_UNITS));
    for unit in 0..units.max(1) {
        gl.glActiveTexture(gl::TEXTURE0 + unit);
        let is_used = |&(target, binding): &(u32, u32)| gl.integer(binding) != 0 || gl.is_enabled(target);
        visit(unit, &TEXTURES.into_iter().filter(is_used).map(|(target, _)| target).collect::<Vec<_>>());
    }
    gl.glActiveTexture(active);
}

fn texture_unit(gl: &Gl, targets: &[u32]) -> States {
    let others = [
        gl::SAMPLER_BINDING,
        gl::TEXTURE_GEN_S,
        gl::TEXTURE_GEN_T,
        gl::TEXTURE_GEN_R,
        gl::TEXTURE_GEN_Q,
        gl::TEXTURE_MATRIX,
        gl::TEXTURE_BUFFER_DATA_STORE_BINDING,
        gl::TEXTURE_BUFFER_FORMAT_ARB,
    ];
    let mut unit = values::of_context(gl, TEXTURES.into_iter().flat_map(<[u32; 2]>::from).chain(others));
    for &target in targets {
        let mut texture = objects::TEXTURE.states(gl, target);
        let face = if target == gl::TEXTURE_CUBE_MAP { gl::TEXTURE_CUBE_MAP_POSITIVE_X } else { target };
        texture.extend(objects::TEXTURE_LEVEL.states(gl, (face, 0)));
        if let Some(&Value::Bool(is_enabled)) = unit.get(&name(target)) {
            texture.insert("enabled".into(), is_enabled.into());
        }
        unit.insert(name(target), texture.into());
    }
    let sampler = gl.integer(gl::SAMPLER_BINDING);
    let mut parts = Vec::new();
    if sampler != 0 {
        parts.push((gl::SAMPLER, objects::SAMPLER.states(gl, sampler)));
    }
    for (part, kind) in [
        (gl::TEXTURE_ENV, objects::TEXTURE_ENV),
        (gl::TEXTURE_FILTER_CONTROL, objects::TEXTURE_FILTER_CONTROL),
        (gl::POINT_SPRITE, objects::POINT_SPRITE),
    ] {
        parts.push((part, kind.states(gl, part)));
    }
    for (switch, coordinate) in
        (gl::TEXTURE_GEN_S..).zip(gl::S..=gl::Q).filter(|&(switch, _)| gl.is_enabled(switch))
    {
        parts.push((coordinate, objects::TEXTURE_GEN.states(gl, coordinate)));
        unit.insert(name(switch), true.into());
    }
    unit.extend(
        parts
            .into_iter()
            .filter(|(_, states)| !states.is_empty())
            .map(|(part, states)| (name(part), states.into())),
    );
    unit
}

fn buffer_bindings(gl: &Gl) -> impl Iterator<Item = (String, States)> {
    BUFFERS.into_iter().map(|(target, binding, indices)| {
        let mut states = objects::BUFFER.states(gl, target);
        if let Some([start, size, limit]) = indices {
            for (index, _) in indexed(gl, binding, limit) {
                let get = |token| (name(token), json!(gl.glGetIntegeri_v(token, index).first()));
                states.insert(index.to_string(), States::from_iter([binding, start, size].map(get)).into());
            }
        }
        (name(target), states)
    })
}

fn attachments(gl: &Gl, target: u32, binding: u32) -> States {
    let points = (gl::COLOR_ATTACHMENT0..)
        .take(gl.integer(gl::MAX_COLOR_ATTACHMENTS).max(1) as usize)
        .chain([gl::DEPTH_ATTACHMENT, gl::STENCIL_ATTACHMENT]);
    let kind = |point| {
        gl.glGetFramebufferAttachmentParameteriv(target, point, gl::FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE)
            .first()
    };
    let used = points.filter(|&point| gl.integer(binding) != 0 && kind(point).is_some_and(|kind| kind != 0));
    used.map(|point| (name(point), objects::ATTACHMENT.states(gl, (target, point)).into())).collect()
}

/// Each array's offset in its buffer. An address in this process would mean nothing.
fn pointers(gl: &Gl) -> impl Iterator<Item = (String, Value)> {
    use gl::*;
    let arrays = (VERTEX_ARRAY_POINTER..=EDGE_FLAG_ARRAY_POINTER)
        .chain([FOG_COORD_ARRAY_POINTER, SECONDARY_COLOR_ARRAY_POINTER]);
    arrays.filter_map(|token| {
        Some((
            name(token),
            json!(Some(gl.glGetPointerv(token).wide()?).filter(|&offset| offset <= u32::MAX.into())),
        ))
    })
}

/// Later versions of OpenGL renamed some state, and users know it by either name.
fn add_other_names(states: &mut States) {
    #[rustfmt::skip]
    const RENAMED: [(&str, &str); 9] = [
        ("GL_BLEND_EQUATION", "GL_BLEND_EQUATION_RGB"), ("GL_FRAMEBUFFER_BINDING", "GL_DRAW_FRAMEBUFFER_BINDING"),
        ("GL_MAX_VARYING_FLOATS", "GL_MAX_VARYING_COMPONENTS"), ("GL_VERTEX_PROGRAM_POINT_SIZE", "GL_PROGRAM_POINT_SIZE"),
        ("GL_FOG_COORDINATE_SOURCE", "GL_FOG_COORD_SRC"), ("GL_COPY_READ_BUFFER", "GL_COPY_READ_BUFFER_BINDING"),
        ("GL_COPY_WRITE_BUFFER", "GL_COPY_WRITE_BUFFER_BINDING"), ("GL_TRANSFORM_FEEDBACK_BUFFER_ACTIVE", "GL_TRANSFORM_FEEDBACK_ACTIVE"),
        ("GL_TRANSFORM_FEEDBACK_BUFFER_PAUSED", "GL_TRANSFORM_FEEDBACK_PAUSED"),
    ];
    const RESPELT: [(&str, &str); 3] =
        [("CLIP_PLANE", "CLIP_DISTANCE"), ("FOG_COORDINATE", "FOG_COORD"), ("GL_SOURCE", "GL_SRC")];
    for inner in states.values_mut().filter_map(Value::as_object_mut) {
        add_other_names(inner);
    }
    let other = |key: &str| {
        let respelt =
            || RESPELT.iter().find(|(old, _)| key.contains(old)).map(|(old, new)| key.replace(old, new));
        RENAMED.iter().find(|(old, _)| key == *old).map(|&(_, new)| new.to_owned()).or_else(respelt)
    };
    let others = states
        .iter()
        .filter(|(_, value)| !value.is_object())
        .filter_map(|(key, value)| Some((other(key)?, value.clone())));
    states.extend(others.collect::<Vec<_>>());
    states.sort_keys();
}

pub fn all(gl: &Gl) -> States {
    let mut states = values::all_of_context(gl);
    for token in [
        gl::VENDOR,
        gl::RENDERER,
        gl::VERSION,
        gl::SHADING_LANGUAGE_VERSION,
        gl::EXTENSIONS,
        gl::PROGRAM_ERROR_STRING_ARB,
    ] {
        if let Some(text) = gl.string(token) {
            states.insert(name(token), text.into());
        }
    }
    states.extend(pointers(gl));

    let mut nested = Vec::new();
    for light in (gl::LIGHT0..=gl::LIGHT7).filter(|&light| gl.is_enabled(light)) {
        nested.push((name(light), objects::LIGHT.states(gl, light)));
    }
    nested.extend([gl::FRONT, gl::BACK].map(|face| (name(face), objects::MATERIAL.states(gl, face))));
    for index in 0..gl.integer(gl::MAX_VERTEX_ATTRIBS) {
        let mut attribute = objects::VERTEX_ATTRIBUTE.states(gl, index);
        let is_in_buffer =
            gl.glGetVertexAttribiv(index, gl::VERTEX_ATTRIB_ARRAY_BUFFER_BINDING).first() != Some(0);
        // An address in this process would mean nothing.
        let offset = gl
            .glGetVertexAttribPointerv(index, gl::VERTEX_ATTRIB_ARRAY_POINTER)
            .wide()
            .filter(|&offset| is_in_buffer || offset == 0);
        attribute.insert(name(gl::VERTEX_ATTRIB_ARRAY_POINTER), json!(offset));
        nested.push((format!("GL_VERTEX_ATTRIB_ARRAY{index}"), attribute));
    }
    nested.extend(buffer_bindings(gl));
    for (target, binding) in [
        (gl::DRAW_FRAMEBUFFER, gl::DRAW_FRAMEBUFFER_BINDING),
        (gl::READ_FRAMEBUFFER, gl::READ_FRAMEBUFFER_BINDING),
    ] {
        nested.push((name(target), attachments(gl, target, binding)));
    }
    for_each_unit(gl, |unit, targets| {
        if unit == 0 || !targets.is_empty() {
            nested.push((format!("GL_TEXTURE{unit}"), texture_unit(gl, targets)));
        }
    });
    states.extend(
        nested.into_iter().filter(|(_, inner)| !inner.is_empty()).map(|(key, inner)| (key, inner.into())),
    );
    add_other_names(&mut states);
    states
}
