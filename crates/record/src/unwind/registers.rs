//! What is known of a thread while its stack is walked: some registers, and the copied bytes.

use gimli::{Register, X86_64};

/// The general registers, and the return address.
const REGISTERS: usize = 17;

/// The registers of one frame, by their DWARF numbers. A snapshot has three, and the stack gives more.
#[derive(Clone, Copy, Default)]
pub struct Registers([Option<u64>; REGISTERS]);

impl Registers {
    pub fn new(instruction: u64, stack: u64, frame: Option<u64>) -> Self {
        let mut registers = Self::default();
        registers.set(X86_64::RA, Some(instruction));
        registers.set(X86_64::RSP, Some(stack));
        registers.set(X86_64::RBP, frame);
        registers
    }

    pub fn get(&self, register: Register) -> Option<u64> {
        *self.0.get(usize::from(register.0))?
    }

    pub fn set(&mut self, register: Register, value: Option<u64>) {
        if let Some(slot) = self.0.get_mut(usize::from(register.0)) {
            *slot = value;
        }
    }

    pub fn instruction_pointer(&self) -> Option<u64> {
        self.get(X86_64::RA)
    }

    pub fn stack_pointer(&self) -> Option<u64> {
        self.get(X86_64::RSP)
    }

    pub fn frame_pointer(&self) -> Option<u64> {
        self.get(X86_64::RBP)
    }
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub registers: Registers,
    /// A sample or a signal stopped the frame at any instruction. Other frames are stopped in a call.
    pub is_interrupted: bool,
}

impl Frame {
    pub fn in_call(registers: Registers) -> Self {
        Self { registers, is_interrupted: false }
    }

    /// An address inside the instruction that is running. A return address lies just past its call, and
    /// may belong to the next line or the next function.
    pub fn address(&self) -> Option<u64> {
        self.registers.instruction_pointer()?.checked_sub(if self.is_interrupted { 0 } else { 1 })
    }
}

pub struct StackCopy<'a> {
    /// The address of the first byte.
    pub top: u64,
    pub bytes: &'a [u8],
    /// Under Wine, the address and the bytes of the Windows stack, to which the thread's own stack leads.
    pub windows_stack: Option<&'a (u64, Vec<u8>)>,
}

impl StackCopy<'_> {
    pub fn word_at(&self, address: u64) -> Option<u64> {
        let word_in = |top: u64, bytes: &[u8]| {
            let offset = usize::try_from(address.checked_sub(top)?).ok()?;
            Some(u64::from_ne_bytes(*bytes.get(offset..)?.first_chunk()?))
        };
        word_in(self.top, self.bytes)
            .or_else(|| self.windows_stack.and_then(|(top, bytes)| word_in(*top, bytes)))
    }
}
