//! Walks one copied stack from the innermost frame outwards, and names each frame.
//!
//! A short stack is better than a wrong one. Where a file has unwind tables, only they are followed, and
//! the walk ends where they need something that was not copied. Elsewhere the caller is guessed, mostly
//! from the frame pointer, and a guess counts only if it leads to something like a return address.

use super::address_space::{AddressSpace, Code};
use super::files::Files;
use super::guess;
use super::registers::{Frame, Registers, StackCopy};
use super::snapshot::{Snapshot, StartRegisters};
use super::symbol_ids::{SymbolIds, SymbolSink};
use crate::symbols::{Format, library_name};
use framelight_capture::Symbol;

/// Inlined functions do not count.
const MAX_FRAMES: usize = 256;
/// With `-X perf`, Python calls its interpreter through a stub for each function, which only aligns the
/// stack. Some versions do that by making a frame, and others by subtracting from the stack pointer.
const PYTHON_STUB_BYTES: u64 = 8;

struct Walk<'a> {
    space: &'a mut AddressSpace,
    files: &'a mut Files,
    ids: &'a mut SymbolIds,
    stack: StackCopy<'a>,
    /// The walk met an address that a newer memory map might explain.
    is_map_lacking: bool,
}

pub struct Walked {
    /// The innermost symbol comes first.
    pub symbols: Vec<u32>,
    pub is_map_lacking: bool,
}

pub fn walk(
    snapshot: &Snapshot,
    space: &mut AddressSpace,
    files: &mut Files,
    ids: &mut SymbolIds,
    emit: SymbolSink,
) -> Walked {
    let StartRegisters { instruction_pointer, stack_pointer, frame_pointer } = snapshot.registers;
    let stack = StackCopy {
        top: stack_pointer,
        bytes: &snapshot.stack,
        windows_stack: snapshot.windows_stack.as_ref(),
    };
    let mut walk = Walk { space, files, ids, stack, is_map_lacking: false };
    let registers = Registers::new(instruction_pointer, stack_pointer, Some(frame_pointer));
    let symbols = walk.run(Frame { registers, is_interrupted: true }, emit);
    Walked { symbols, is_map_lacking: walk.is_map_lacking }
}

impl Walk<'_> {
    fn run(&mut self, mut frame: Frame, emit: SymbolSink) -> Vec<u32> {
        let mut symbols = Vec::new();
        let mut is_python_stub = false;
        for _ in 0..MAX_FRAMES {
            let Some(address) = frame.address() else { break };
            let Some(code) = self.code_at(address) else { break };
            let has_called_python = std::mem::take(&mut is_python_stub);
            let caller = match code {
                Code::InFile(file, file_address) => {
                    let info = file.info_at(file_address, self.ids, emit);
                    symbols.extend(&info.symbols);
                    is_python_stub = info.is_python_interpreter;
                    let caller = file.caller(&info, file_address, &frame, &self.stack);
                    match file.binary.format {
                        Format::Elf { .. } if info.rules.is_none() => self.caller_without_table(&frame),
                        // Leaves and epilogues are inferred in a PE file, so the result is checked.
                        Format::Pe { .. }
                            if frame.is_interrupted || file.function_start(file_address).is_none() =>
                        {
                            self.checked(caller)
                        }
                        _ => caller,
                    }
                }
                Code::Unreadable(region, position) => {
                    // .NET lists the precompiled code of its assemblies in its map.
                    let function = self.space.generated.name_at(address);
                    let offset = if function.is_none() { Some(position) } else { None };
                    let library = library_name(region.mapping.plain_path());
                    let symbol = Symbol { function, library, offset, ..Symbol::default() };
                    symbols.push(self.ids.shared(symbol, emit));
                    self.checked(guess::by_frame_pointer(&frame, &self.stack))
                }
                Code::Generated => {
                    symbols.push(self.space.generated.symbol_at(address, self.ids, emit));
                    self.caller_of_generated(&frame, has_called_python)
                }
            };
            match caller {
                Some(caller) if caller.registers.stack_pointer() != frame.registers.stack_pointer() => {
                    frame = caller;
                }
                _ => break,
            }
        }
        symbols
    }

    fn code_at(&mut self, address: u64) -> Option<Code> {
        let code = self.space.code_at(address, self.files);
        self.is_map_lacking |= match code {
            None => true,
            // The kernel does not report the header of a PE file unless it is executable.
            Some(Code::Generated | Code::Unreadable(..)) => self.space.is_wine,
            Some(Code::InFile(..)) => false,
        };
        code
    }

    /// Keeps a guess only if its address can be a return address. Generated code cannot be read to check that.
    fn checked(&mut self, guess: Option<Frame>) -> Option<Frame> {
        let caller = guess?;
        match self.code_at(caller.address()?)? {
            Code::InFile(file, file_address) if !file.is_end_of_call(file_address) => None,
            _ => Some(caller),
        }
    }

    fn caller_without_table(&mut self, frame: &Frame) -> Option<Frame> {
        // Most code without a table is a stub that has put nothing on the stack.
        if frame.is_interrupted
            && let Some(caller) = self.checked(guess::by_frame_size(frame, &self.stack, 0))
        {
            return Some(caller);
        }
        self.checked(guess::by_frame_pointer(frame, &self.stack))
    }

    fn caller_of_generated(&mut self, frame: &Frame, has_called_python: bool) -> Option<Frame> {
        let has_frame = frame.registers.frame_pointer() == frame.registers.stack_pointer();
        if has_called_python && !has_frame {
            return self.checked(guess::by_frame_size(frame, &self.stack, PYTHON_STUB_BYTES));
        }
        self.checked(guess::by_frame_pointer(frame, &self.stack))
    }
}
