//! Runs the calls that stand for what the program did without one.

use super::Player;
use crate::job::Error;
use crate::plan::Plan;
use framelight_api::sizes::Layout;
use framelight_api::{Object, added};
use framelight_capture::{Command, Value};
use std::ffi::CString;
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
                None => self.notes.missing_data += 1,
            },
            added::MALLOC => {
                command
                    .row
                    .result(plan.signature)
                    .inspect(|address| self.memory.reserve(address.number.word(), word(0)));
            }
            added::RESERVE => self.memory.reserve(word(0), word(1)),
            added::SURFACE => {
                let [width, height, format @ ..] =
                    std::array::from_fn::<_, 10, _>(|place| word(place + 1) as u32);
                self.stage.describe(word(0), [width, height], format);
            }
            added::ATTRIBUTE => {
                let name = values.get(2).and_then(|name| CString::new(name.kept()).ok());
                let Some((binding, name)) = self.bind(command)?.zip(name) else { return Ok(()) };
                let (program, gl) = (self.names.get(Object::Program, binding, 0, word(0)), &self.stage.gl);
                // SAFETY: the name is a C string.
                unsafe {
                    let location = gl.call("glGetAttribLocation", &[program, name.as_ptr() as u64]) as i32;
                    if location >= 0 && location != word(1) as i32 {
                        gl.call("glBindAttribLocation", &[program, word(1), name.as_ptr() as u64]);
                        self.unlinked = Some((command.thread.tid, program as u32));
                    }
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

    pub(super) fn link_again(&mut self, call: u64) -> Result<(), Error> {
        if let Some((thread, program)) = self.unlinked.take() {
            self.stage.bind(call, thread)?.inspect(|_| _ = self.stage.gl.run("glLinkProgram", &[program]));
        }
        Ok(())
    }

    fn compare_readback(&mut self, command: &Command, hash: u64, layout: Layout) -> Option<()> {
        let (_, place) = self.readback.take_if(|(thread, _)| *thread == command.thread.tid)?;
        let bytes = layout.bytes().filter(|&bytes| bytes <= place.end - place.start)?;
        let mut hasher = Xxh3Default::new();
        // SAFETY: the place is scratch memory, or a buffer that the thread's last call mapped.
        let memory = unsafe { std::slice::from_raw_parts(place.start as *const u8, bytes as usize) };
        layout.rows_in(memory).take(bytes as usize).for_each(|row| hasher.update(row));
        self.notes.readbacks += 1;
        if hasher.digest() != hash {
            self.notes.changed_readbacks += 1;
            self.notes.first_changed_readback.get_or_insert(command.id.saturating_sub(1));
        }
        Some(())
    }
}
