//! Steps from a frame to its caller by an ELF file's `.eh_frame`.
//!
//! The section gives, for each instruction, a rule for the canonical frame address (CFA: the stack pointer
//! before the call) and rules for the saved registers. Most are plain offsets. Signal trampolines,
//! realigned stacks and Wine's dispatchers use DWARF expressions that read the stack.

use super::registers::{Frame, Registers, StackCopy};
use crate::symbols::{Binary, Format};
use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrameHdr, EhFrameOffset, Encoding, EndianSlice, EvaluationResult,
    LittleEndian, Location, Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection, Value,
    X86_64,
};
use std::cell::OnceCell;

/// A DWARF expression can loop, so its steps are counted.
const MAX_OPERATIONS: u32 = 1000;

type Bytes<'a> = EndianSlice<'a, LittleEndian>;
type Section<'a> = gimli::EhFrame<Bytes<'a>>;
type Entry<'a> = gimli::FrameDescriptionEntry<Bytes<'a>>;

fn section(binary: &Binary) -> Option<(Section<'_>, BaseAddresses)> {
    let Format::Elf { eh_frame: Some(addresses), .. } = &binary.format else { return None };
    let section = Section::new(binary.bytes_in(addresses)?, LittleEndian);
    Some((section, BaseAddresses::default().set_eh_frame(addresses.start)))
}

#[derive(Default)]
pub struct EhFrame {
    /// Each function's start and entry, in order. It is made only for a file with no `.eh_frame_hdr`.
    index: OnceCell<Vec<(u64, usize)>>,
}

fn index_of(section: &Section, bases: &BaseAddresses) -> Vec<(u64, usize)> {
    let mut index = Vec::new();
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(Section::cie_from_offset)
        {
            index.push((entry.initial_address(), entry.offset()));
        }
    }
    index.sort_unstable();
    index
}

impl EhFrame {
    fn entry_at<'a>(&self, binary: &'a Binary, address: u64) -> Option<Entry<'a>> {
        let (section, bases) = section(binary)?;
        if let Format::Elf { eh_frame_hdr: Some(addresses), .. } = &binary.format {
            let bases = bases.clone().set_eh_frame_hdr(addresses.start);
            let header = EhFrameHdr::new(binary.bytes_in(addresses)?, LittleEndian).parse(&bases, 8).ok()?;
            if let Some(table) = header.table() {
                return table.fde_for_address(&section, &bases, address, Section::cie_from_offset).ok();
            }
        }
        let index = self.index.get_or_init(|| index_of(&section, &bases));
        let &(_, offset) = index[..index.partition_point(|&(start, _)| start <= address)].last()?;
        let entry = section.fde_from_offset(&bases, EhFrameOffset(offset), Section::cie_from_offset).ok()?;
        if entry.contains(address) { Some(entry) } else { None }
    }

    pub fn function_start(&self, binary: &Binary, address: u64) -> Option<u64> {
        Some(self.entry_at(binary, address)?.initial_address())
    }

    pub fn rules_at(&self, binary: &Binary, address: u64) -> Option<Rules> {
        let entry = self.entry_at(binary, address)?;
        let (section, bases) = section(binary)?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;
        Some(Rules {
            cfa: row.cfa().clone(),
            saved: row.registers().filter(|(register, _)| register.0 <= X86_64::RA.0).cloned().collect(),
            encoding: entry.cie().encoding(),
            is_signal_trampoline: entry.is_signal_trampoline(),
        })
    }
}

/// How to leave the frame at one instruction.
pub struct Rules {
    cfa: CfaRule<usize>,
    saved: Box<[(Register, RegisterRule<usize>)]>,
    encoding: Encoding,
    is_signal_trampoline: bool,
}

/// The rules of a frame, with all that they may read.
struct Step<'a> {
    rules: &'a Rules,
    binary: &'a Binary,
    registers: &'a Registers,
    stack: &'a StackCopy<'a>,
}

impl Step<'_> {
    fn evaluate(&self, expression: &UnwindExpression<usize>, cfa: Option<u64>) -> Option<u64> {
        let (section, _) = section(self.binary)?;
        let mut evaluation = expression.get(&section).ok()?.evaluation(self.rules.encoding);
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::Complete => break,
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.registers.get(register)?))
                }
                EvaluationResult::RequiresMemory { address, size: 8, .. } => {
                    evaluation.resume_with_memory(Value::Generic(self.stack.word_at(address)?))
                }
                _ => return None,
            };
        }
        match evaluation.as_result().last()?.location {
            Location::Address { address } => Some(address),
            _ => None,
        }
    }

    fn cfa(&self) -> Option<u64> {
        match &self.rules.cfa {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.registers.get(*register)?.checked_add_signed(*offset)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None),
        }
    }

    fn restore(&self, register: Register, rule: &RegisterRule<usize>, cfa: u64) -> Option<u64> {
        match rule {
            RegisterRule::SameValue => self.registers.get(register),
            RegisterRule::Offset(offset) => {
                let address = cfa.checked_add_signed(*offset)?;
                // GCC keeps the rule in an epilogue, after the register has been popped.
                let is_popped = address < self.stack.top && register != X86_64::RA;
                if is_popped { self.registers.get(register) } else { self.stack.word_at(address) }
            }
            RegisterRule::ValOffset(offset) => cfa.checked_add_signed(*offset),
            RegisterRule::Register(other) => self.registers.get(*other),
            RegisterRule::Expression(address) => self.stack.word_at(self.evaluate(address, Some(cfa))?),
            RegisterRule::ValExpression(value) => self.evaluate(value, Some(cfa)),
            _ => None,
        }
    }
}

impl Rules {
    /// There is no caller at the end of the stack, or where the rules need something that was not copied.
    pub fn caller(&self, binary: &Binary, frame: &Frame, stack: &StackCopy) -> Option<Frame> {
        let step = Step { rules: self, binary, registers: &frame.registers, stack };
        let cfa = step.cfa()?;
        let mut registers = frame.registers;
        registers.set(X86_64::RSP, Some(cfa));
        registers.set(X86_64::RA, None);
        for (register, rule) in &self.saved {
            registers.set(*register, step.restore(*register, rule, cfa));
        }
        Some(Frame { registers, is_interrupted: self.is_signal_trampoline })
    }
}
