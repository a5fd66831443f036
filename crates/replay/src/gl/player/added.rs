//! Runs the calls that stand for what the program did without one.

use super::Player;
use crate::Error;
use crate::gl::display::Format;
use crate::gl::functions::Gl;
use crate::gl::plan::Plan;
use framelight_api::added;
use framelight_api::sizes::Layout;
use framelight_capture::{CallId, Command, Value};
use std::ffi::{CStr, CString};
use std::ops::Range;
use xxhash_rust::xxh3::Xxh3Default;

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
            _ => {
                let [hash, offset, row_bytes, row_stride, rows, image_stride, images] =
                    std::array::from_fn(word);
                self.compare_readback(
                    command,
                    hash,
                    Layout { offset, row_bytes, row_stride, rows, image_stride, images },
                );
            }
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
