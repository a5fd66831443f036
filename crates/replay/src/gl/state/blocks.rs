//! The members of a program's uniform blocks and storage blocks, read from the buffers that are bound.

use super::program::{LONGEST_NAME, Shape, buffer_contents, text};
use super::values::States;
use crate::gl::functions::Gl;
use crate::state::members::{Layout, MOST_STRUCTURES, after, note_cut, one_or_all};
use framelight_api::gl::*;
use rustc_hash::FxHashMap;
use std::ptr::null_mut;

/// The states that say which buffer is bound at an index, where its part starts, and how long that is.
const UNIFORM_RANGE: [u32; 3] = [UNIFORM_BUFFER_BINDING, UNIFORM_BUFFER_START, UNIFORM_BUFFER_SIZE];
const STORAGE_RANGE: [u32; 3] =
    [SHADER_STORAGE_BUFFER_BINDING, SHADER_STORAGE_BUFFER_START, SHADER_STORAGE_BUFFER_SIZE];

/// It changes the binding of `GL_ARRAY_BUFFER`.
pub struct Blocks<'a> {
    gl: &'a Gl,
    program: u32,
    /// Each buffer is read once, however many members lie in it.
    buffers: FxHashMap<u32, Option<Vec<u8>>>,
}

/// A variable of a storage block. OpenGL describes only the first element of a member that is an array of structures.
struct Variable {
    name: String,
    offset: usize,
    layout: Layout,
    /// The length of that array, which is 0 if the buffer decides it, and its stride.
    outer_count: usize,
    outer_stride: usize,
}

impl Variable {
    /// The name of the array of structures that it is in, and what follows the index.
    fn outer_array(&self) -> Option<(&str, &str)> {
        self.name.split_once("[0]").filter(|_| self.outer_stride > 0)
    }

    /// How many elements that array has, as far as this variable can tell.
    fn outer_length(&self, memory: &[u8]) -> usize {
        match self.outer_count {
            0 => self.layout.fitting(after(memory, self.offset).len(), self.outer_stride),
            count => count,
        }
    }
}

impl<'a> Blocks<'a> {
    pub fn new(gl: &'a Gl, program: u32) -> Self {
        Self { gl, program, buffers: FxHashMap::default() }
    }

    /// The part of a buffer that is bound at an index.
    fn bound(&mut self, range: [u32; 3], index: u32) -> Option<&[u8]> {
        let gl = self.gl;
        let [buffer, start, size] = range.map(|state| gl.glGetIntegeri_v(state, index).first().unwrap_or(0));
        let whole = self.buffers.entry(buffer).or_insert_with(|| buffer_contents(gl, buffer)).as_ref()?;
        let rest = after(whole, start as usize);
        // The size is 0 if the whole buffer is bound.
        Some(if size == 0 { rest } else { &rest[..rest.len().min(size as usize)] })
    }

    /// Does nothing unless the active uniform of that index is in a block that has a buffer.
    pub fn add_uniform(
        &mut self,
        index: u32,
        name: &str,
        shape: &Shape,
        count: usize,
        uniforms: &mut States,
    ) -> Option<()> {
        let Self { gl, program, .. } = *self;
        let get = |token: u32| {
            let mut answer = -1;
            // SAFETY: it reads one index, and writes one answer.
            unsafe { gl.glGetActiveUniformsiv(program, 1, &index, token, &mut answer) };
            usize::try_from(answer).ok()
        };
        let block = get(UNIFORM_BLOCK_INDEX)? as u32;
        let binding = gl.glGetActiveUniformBlockiv(program, block, UNIFORM_BLOCK_BINDING).first()?;
        let numbers = shape.laid_out(get(UNIFORM_MATRIX_STRIDE)?, get(UNIFORM_IS_ROW_MAJOR)? != 0);
        let stride = get(UNIFORM_ARRAY_STRIDE)?;
        let memory = after(self.bound(UNIFORM_RANGE, binding)?, get(UNIFORM_OFFSET)?);
        // A uniform block is small, so its arrays are never cut.
        let elements = (0..count).map(|element| numbers.value(after(memory, element * stride)));
        uniforms.insert(name.into(), one_or_all(elements.collect()));
        Some(())
    }

    /// The values of a property that has `count` of them.
    fn property(&self, interface: u32, index: u32, property: u32, count: u32) -> Vec<u32> {
        let mut values = vec![0; count as usize];
        let place = values.as_mut_ptr();
        // SAFETY: it reads one property, and there is as much room as it is told.
        unsafe {
            self.gl.glGetProgramResourceiv(
                self.program,
                interface,
                index,
                1,
                &property,
                count,
                null_mut(),
                place,
            )
        };
        values
    }

    fn name(&self, interface: u32, index: u32) -> String {
        let mut name = [0; LONGEST_NAME];
        let place = name.as_mut_ptr();
        // SAFETY: there is as much room as it is told.
        unsafe {
            self.gl.glGetProgramResourceName(
                self.program,
                interface,
                index,
                LONGEST_NAME as u32,
                null_mut(),
                place,
            )
        };
        text(&name)
    }

    fn variable(&self, index: u32) -> Variable {
        let get = |property| self.property(BUFFER_VARIABLE, index, property, 1)[0] as usize;
        let mut name = self.name(BUFFER_VARIABLE, index);
        let mut layout =
            Layout::Numbers(Shape::of(get(TYPE) as u32).laid_out(get(MATRIX_STRIDE), get(IS_ROW_MAJOR) != 0));
        if let Some(stem) = name.strip_suffix("[0]") {
            name = stem.into();
            let count = Some(get(ARRAY_SIZE)).filter(|&count| count > 0);
            layout = Layout::Array { element: layout.into(), count, stride: get(ARRAY_STRIDE) };
        }
        Variable {
            name,
            offset: get(OFFSET),
            layout,
            outer_count: get(TOP_LEVEL_ARRAY_SIZE),
            outer_stride: get(TOP_LEVEL_ARRAY_STRIDE),
        }
    }

    fn add_storage_block(&mut self, block: u32, uniforms: &mut States) {
        let get = |property, count| self.property(SHADER_STORAGE_BLOCK, block, property, count);
        let binding = get(BUFFER_BINDING, 1)[0];
        let indices = get(ACTIVE_VARIABLES, get(NUM_ACTIVE_VARIABLES, 1)[0]);
        let mut variables: Vec<_> = indices.into_iter().map(|index| self.variable(index)).collect();
        variables.sort_by_key(|variable| variable.offset);
        let block_name = self.name(SHADER_STORAGE_BLOCK, block);
        // The blocks of an array share their variables, whose names lack the block's index.
        let full_name = |name: &str| match block_name.split_once('[') {
            Some((stem, _)) => name.replacen(stem, &block_name, 1),
            None => name.into(),
        };
        let Some(memory) = self.bound(STORAGE_RANGE, binding) else { return };
        let array_of = |variable: &Variable| variable.outer_array().map(|(array, _)| full_name(array));
        for group in variables.chunk_by(|one, other| array_of(one) == array_of(other)) {
            let Some(array) = array_of(&group[0]) else {
                for variable in group {
                    variable.layout.list(
                        &full_name(&variable.name),
                        after(memory, variable.offset),
                        uniforms,
                    );
                }
                continue;
            };
            let count = group.iter().map(|variable| variable.outer_length(memory)).min().unwrap_or(0);
            let shown = count.min(MOST_STRUCTURES);
            for element in 0..shown {
                for variable in group {
                    let (_, rest) = variable.outer_array().unwrap_or_default();
                    let offset = variable.offset + element * variable.outer_stride;
                    variable.layout.list(
                        &format!("{array}[{element}]{rest}"),
                        after(memory, offset),
                        uniforms,
                    );
                }
            }
            note_cut(uniforms, &array, shown, count);
        }
    }

    pub fn add_storage_blocks(&mut self, uniforms: &mut States) {
        let count =
            self.gl.glGetProgramInterfaceiv(self.program, SHADER_STORAGE_BLOCK, ACTIVE_RESOURCES).first();
        for block in 0..count.unwrap_or(0) {
            self.add_storage_block(block, uniforms);
        }
    }
}
