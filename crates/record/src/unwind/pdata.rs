//! Steps from a frame to its caller by a PE file's `.pdata`, as "x64 exception handling" in Microsoft's
//! documentation describes it.
//!
//! A function's entry lists what its prologue did, and unwinding undoes that. An epilogue has no entry: it
//! is recognised by its instructions, and run to its end. A function with no entry is a leaf.

use super::registers::{Frame, Registers, StackCopy};
use crate::symbols::{Binary, Format};
use gimli::X86_64;
use pe_unwind_info::x86_64::{
    FunctionEpilogInstruction, FunctionTableEntries, Register, RuntimeFunction, UnwindInfo,
    UnwindInfoTrailer, UnwindOperation, UnwindState, XmmRegister,
};
use std::ops::ControlFlow;

/// A part of a function has an entry that is chained to the function's own. A damaged chain can loop.
const LONGEST_CHAIN: usize = 32;
/// It stands for an unknown register. Nothing is mapped near it, and no offset makes it overflow.
const UNKNOWN: u64 = 1 << 62;

fn dwarf_register(register: Register) -> gimli::Register {
    match register {
        Register::RAX => X86_64::RAX,
        Register::RCX => X86_64::RCX,
        Register::RDX => X86_64::RDX,
        Register::RBX => X86_64::RBX,
        Register::RSP => X86_64::RSP,
        Register::RBP => X86_64::RBP,
        Register::RSI => X86_64::RSI,
        Register::RDI => X86_64::RDI,
        numbered => gimli::Register(numbered as u16),
    }
}

struct State<'a> {
    registers: Registers,
    stack: &'a StackCopy<'a>,
}

impl UnwindState for State<'_> {
    fn read_register(&mut self, register: Register) -> u64 {
        self.registers.get(dwarf_register(register)).unwrap_or(UNKNOWN)
    }

    fn read_stack(&mut self, address: u64) -> Option<u64> {
        self.stack.word_at(address)
    }

    fn write_register(&mut self, register: Register, value: u64) {
        self.registers.set(dwarf_register(register), Some(value));
    }

    fn write_xmm_register(&mut self, _: XmmRegister, _: u128) {}
}

impl State<'_> {
    fn pop(&mut self, register: gimli::Register) -> Option<()> {
        let top = self.registers.stack_pointer()?;
        self.registers.set(register, Some(self.stack.word_at(top)?));
        self.registers.set(X86_64::RSP, top.checked_add(8));
        Some(())
    }

    fn run_epilogue(&mut self, instructions: &[FunctionEpilogInstruction], info: &UnwindInfo) -> Option<()> {
        for instruction in instructions {
            let (base, bytes) = match *instruction {
                FunctionEpilogInstruction::AddSP(bytes) => (Register::RSP, bytes),
                FunctionEpilogInstruction::AddSPFromFP(bytes) => (info.frame_register()?, bytes),
                FunctionEpilogInstruction::Pop(register) => {
                    self.pop(dwarf_register(register))?;
                    continue;
                }
            };
            let top = self.read_register(base).checked_add(bytes.into())?;
            self.write_register(Register::RSP, top);
        }
        Some(())
    }
}

fn table(binary: &Binary) -> Option<FunctionTableEntries<'_>> {
    let Format::Pe { pdata: Some(addresses), .. } = &binary.format else { return None };
    Some(FunctionTableEntries::parse(binary.bytes_in(addresses)?))
}

fn offset_in(binary: &Binary, address: u64) -> Option<u32> {
    address.checked_sub(binary.base())?.try_into().ok()
}

/// The entry of a part of a function, and then those that it is chained to.
fn chain<'a>(
    binary: &'a Binary,
    mut entry: &'a RuntimeFunction,
) -> Option<Vec<(&'a RuntimeFunction, UnwindInfo<'a>)>> {
    let mut chain = Vec::new();
    while chain.len() < LONGEST_CHAIN {
        let address = binary.base().checked_add(entry.unwind_info_address.get().into())?;
        let info = UnwindInfo::parse(binary.bytes_from(address)?)?;
        chain.push((entry, info));
        match info.trailer() {
            Some(UnwindInfoTrailer::ChainedUnwindInfo { chained }) => entry = chained,
            _ => return Some(chain),
        }
    }
    None
}

pub fn function_start(binary: &Binary, address: u64) -> Option<u64> {
    let entry = table(binary)?.lookup(offset_in(binary, address)?)?;
    let &(first, _) = chain(binary, entry)?.last()?;
    binary.base().checked_add(first.begin_address.get().into())
}

/// Whether the code starts with a jump that is not a tail call, such as that of a loop or a `switch`.
fn is_local_jump(code: &[u8], offset: u32, entry: &RuntimeFunction) -> bool {
    let distance = match *code {
        [0xeb, distance, ..] => 2 + i64::from(distance as i8),
        [0xe9, a, b, c, d, ..] => 5 + i64::from(i32::from_le_bytes([a, b, c, d])),
        // An indirect tail call goes through an import, or is marked by a REX.W prefix.
        [0xff, 0x25, ..] => return false,
        [0xff, ..] | [0x40..=0x47, 0xff, ..] => return true,
        _ => return false,
    };
    let function = i64::from(entry.begin_address.get())..i64::from(entry.end_address.get());
    function.contains(&(i64::from(offset) + distance))
}

pub fn caller(binary: &Binary, address: u64, frame: &Frame, stack: &StackCopy) -> Option<Frame> {
    let mut state = State { registers: frame.registers, stack };
    let offset = offset_in(binary, address)?;
    let Some(entry) = table(binary)?.lookup(offset) else {
        // It is a leaf, or assembly such as Wine's stubs of system calls, which keep nothing on the stack.
        state.pop(X86_64::RA)?;
        return Some(Frame::in_call(state.registers));
    };
    let chain = chain(binary, entry)?;
    if frame.is_interrupted {
        let (_, info) = chain.first()?;
        let code = binary.bytes_from(address)?;
        if !is_local_jump(code, offset, entry)
            && let Ok(epilogue) = FunctionEpilogInstruction::parse_sequence(code, info.frame_register())
        {
            state.run_epilogue(&epilogue, info)?;
            state.pop(X86_64::RA)?;
            return Some(Frame::in_call(state.registers));
        }
    }
    let progress = offset - entry.begin_address.get();
    for (link, (_, info)) in chain.iter().enumerate() {
        for (done_at, operation) in info.unwind_operations() {
            let is_done = link > 0 || u32::from(done_at) <= progress;
            if !is_done || matches!(operation, UnwindOperation::ReadXMM(..)) {
                continue;
            }
            if let ControlFlow::Break(instruction) = info.resolve_operation(&mut state, &operation)? {
                state.registers.set(X86_64::RA, Some(instruction));
                return Some(Frame { registers: state.registers, is_interrupted: true });
            }
        }
    }
    state.pop(X86_64::RA)?;
    Some(Frame::in_call(state.registers))
}
