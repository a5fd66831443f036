//! Runs the calls that stand for what the program did without one.

use super::Player;
use crate::Error;
use crate::gl::display::Format;
use crate::gl::functions::Gl;
use crate::gl::names;
use crate::gl::plan::Plan;
use framelight_api::sizes::Layout;
use framelight_api::{Object, added, gl};
use framelight_capture::{CallId, Command, Value};
use std::ffi::{CStr, CString};
use std::ops::Range;
use xxhash_rust::xxh3::{Xxh3Default, xxh3_64};

/// More names of one kind than any program has.
const MOST_NAMES: u32 = 1 << 24;

impl Player<'_> {
    pub(super) fn run_added(
        &mut self,
        command: &Command,
        number: usize,
        plan: &Plan,
        values: &[Value],
    ) -> Result<(), Error> {
        let word = |place: usize| values.get(place).map_or(0, |value| value.number.word());
        match number {
            added::MEMCPY => match values.get(1).and_then(|source| self.payloads.of(source)) {
                // SAFETY: the program wrote there at this point, so it was mapped.
                Some(bytes) => unsafe { self.memory.write(word(0), &bytes) },
                None => self.fidelity.missing_data += 1,
            },
            added::MALLOC => {
                if let Some(address) = command.row.result(plan.signature) {
                    self.memory.reserve(address.number.word(), word(0));
                }
            }
            added::RESERVE => self.memory.reserve(word(0), word(1)),
            added::SURFACE => {
                let [width, height, sizes @ .., srgb] =
                    std::array::from_fn::<_, 10, _>(|place| word(place + 1) as u32);
                self.windows.describe(word(0), [width, height], Format { sizes, is_srgb: srgb != 0 });
            }
            added::ATTRIBUTE => {
                let name = values.get(2).and_then(|name| CString::new(name.kept()).ok());
                let Some((binding, name)) = self.bind(command)?.zip(name) else { return Ok(()) };
                let program = self.real_program(binding, word(0));
                if move_attribute(&self.windows.gl, program, &name, word(1) as u32) {
                    self.unlinked = Some((command.thread.tid, program));
                }
            }
            added::RESTART => self.restart(),
            added::MISSING => {
                let what = values.first().map_or(&[][..], Value::kept);
                self.fidelity.missing.insert(String::from_utf8_lossy(what).into());
            }
            added::PICTURE => self.expected_picture = Some(word(0)).filter(|_| self.checks_pictures),
            added::NAMES => self.generate_names(command, word(0) as u32, word(1) as u32)?,
            added::LOCATION => self.look_up_location(command, values)?,
            added::MAP if self.bind(command)?.is_some() => {
                let real = self.windows.gl.glMapBufferRange(
                    gl::ARRAY_BUFFER,
                    word(1) as usize,
                    word(2) as usize,
                    word(3) as u32,
                );
                self.memory.map(word(0), word(2), real as u64);
            }
            added::READBACK => {
                let [hash, offset, row_bytes, row_stride, rows, image_stride, images] =
                    std::array::from_fn(word);
                self.compare_readback(
                    command,
                    hash,
                    Layout { offset, row_bytes, row_stride, rows, image_stride, images },
                );
            }
            _ => {}
        }
        Ok(())
    }

    fn generate_names(&mut self, command: &Command, kind: u32, count: u32) -> Result<(), Error> {
        let generator = match kind {
            gl::BUFFER => "glGenBuffers",
            gl::FRAMEBUFFER => "glGenFramebuffers",
            gl::PROGRAM_PIPELINE => "glGenProgramPipelines",
            gl::QUERY => "glGenQueries",
            gl::RENDERBUFFER => "glGenRenderbuffers",
            gl::SAMPLER => "glGenSamplers",
            gl::TRANSFORM_FEEDBACK => "glGenTransformFeedbacks",
            gl::VERTEX_ARRAY => "glGenVertexArrays",
            _ => "glGenTextures",
        };
        let Some((binding, object)) = self.bind(command)?.zip(names::kind(kind)) else { return Ok(()) };
        let mut generated = vec![0u32; count.min(MOST_NAMES) as usize];
        // SAFETY: there is room for as many names as it is told.
        self.with_driver(|driver| unsafe {
            driver.call(generator, &[generated.len(), generated.as_mut_ptr() as usize])
        });
        for (traced, real) in (1..).zip(generated).filter(|&(_, real)| real != 0) {
            self.names.set(object, binding, 0, traced, real.into());
        }
        Ok(())
    }

    fn look_up_location(&mut self, command: &Command, values: &[Value]) -> Result<(), Error> {
        let (Some(binding), [program, interface, traced, name]) = (self.bind(command)?, values) else {
            return Ok(());
        };
        let Ok(name) = CString::new(name.kept()) else { return Ok(()) };
        let program = self.real_program(binding, program.number.word());
        let gl = &self.windows.gl;
        // SAFETY: the name is a C string.
        let (object, real) = unsafe {
            match interface.number.word() as u32 {
                gl::UNIFORM => (Object::Location, gl.glGetUniformLocation(program, name.as_ptr()) as u64),
                _ => (Object::UniformBlock, gl.glGetUniformBlockIndex(program, name.as_ptr()).into()),
            }
        };
        self.names.set(object, binding, program, traced.number.word(), real);
        Ok(())
    }

    /// For a present, if the capture has the hash of what it showed.
    pub(super) fn compare_picture(&mut self, present: &Command) -> Result<(), Error> {
        if let Some((expected, surface)) = self.expected_picture.take().zip(present.presents) {
            self.bind(present)?;
            let hash = self.windows.picture(surface).map(|image| xxh3_64(&image.bytes));
            self.fidelity.add_picture(present.frame, hash == Some(expected));
        }
        Ok(())
    }

    /// Makes the moves of attributes take effect.
    pub(super) fn link_again(&mut self, call: CallId) -> Result<(), Error> {
        if let Some((thread, program)) = self.unlinked.take()
            && self.windows.bind(call, thread)?.is_some()
        {
            self.windows.gl.glLinkProgram(program);
        }
        Ok(())
    }

    fn compare_readback(&mut self, command: &Command, hash: u64, layout: Layout) {
        let Some(readback) = self.readback.take_if(|last| last.thread == command.thread.tid) else { return };
        let Range { start, end } = readback.addresses;
        let Some(bytes) = layout.bytes().filter(|&bytes| bytes <= end - start) else { return };
        // SAFETY: it is scratch memory, or a buffer that the thread's last call mapped.
        let memory = unsafe { std::slice::from_raw_parts(start as *const u8, bytes as usize) };
        let mut hasher = Xxh3Default::new();
        for row in layout.rows_in(memory).take(bytes as usize) {
            hasher.update(row);
        }
        self.fidelity.add_readback(command.id, hasher.digest() == hash);
    }
}

/// Binds an attribute to where the program's driver put it. Returns whether this one had it elsewhere.
fn move_attribute(gl: &Gl, program: u32, name: &CStr, wanted: u32) -> bool {
    // SAFETY: the name is a C string.
    let location = unsafe { gl.glGetAttribLocation(program, name.as_ptr()) };
    if location < 0 || location as u32 == wanted {
        return false;
    }
    // SAFETY: the name is a C string.
    unsafe { gl.glBindAttribLocation(program, wanted, name.as_ptr()) };
    true
}
