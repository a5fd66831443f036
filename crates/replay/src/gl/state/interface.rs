//! The inputs and the outputs of a program.

use super::program::{Base, LONGEST_NAME, Shape, text};
use crate::gl::functions::Gl;
use crate::inspection::{Attribute, Component};
use framelight_api::gl::*;
use std::ptr::null_mut;

pub struct Variable {
    pub attribute: Attribute,
    pub glsl_type: String,
    pub location: u32,
}

impl Variable {
    pub fn is_built_in(&self) -> bool {
        self.attribute.name.starts_with("gl_")
    }
}

/// `None` for one whose components are not of four bytes.
fn variable(gl: &Gl, program: u32, interface: u32, index: u32) -> Option<Variable> {
    let mut name = [0; LONGEST_NAME];
    let mut answers = [0; 2];
    // SAFETY: each has as much room as it is told.
    unsafe {
        gl.glGetProgramResourceName(
            program,
            interface,
            index,
            LONGEST_NAME as u32,
            null_mut(),
            name.as_mut_ptr(),
        );
        gl.glGetProgramResourceiv(
            program,
            interface,
            index,
            2,
            [TYPE, LOCATION].as_ptr(),
            2,
            null_mut(),
            answers.as_mut_ptr(),
        );
    }
    let [kind, location] = answers;
    let Shape { base, columns, rows } = Shape::of(kind);
    let (component, scalar, prefix) = match base {
        Base::Float => (Component::Float, "float", ""),
        Base::Int => (Component::Signed, "int", "i"),
        Base::UnsignedInt => (Component::Unsigned, "uint", "u"),
        Base::Double | Base::Bool => return None,
    };
    let glsl_type = match (columns, rows) {
        (1, 1) => scalar.into(),
        (1, _) => format!("{prefix}vec{rows}"),
        _ => format!("mat{columns}x{rows}"),
    };
    Some(Variable {
        attribute: Attribute { name: text(&name), component, count: columns * rows },
        glsl_type,
        location,
    })
}

pub fn variables(gl: &Gl, program: u32, interface: u32) -> Vec<Variable> {
    let count = gl.glGetProgramInterfaceiv(program, interface, ACTIVE_RESOURCES).first().unwrap_or(0);
    (0..count).filter_map(|index| variable(gl, program, interface, index)).collect()
}
