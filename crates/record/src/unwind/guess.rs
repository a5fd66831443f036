//! Possible callers of code that has no unwind table, and the test that such a guess must pass.

use super::registers::{Frame, Registers, StackCopy};

/// The most bytes that a call instruction has, without its prefixes.
pub const LONGEST_CALL: u64 = 7;

/// The caller if the code began with `push %rbp; mov %rsp, %rbp`.
pub fn by_frame_pointer(frame: &Frame, stack: &StackCopy) -> Option<Frame> {
    let pointer = frame.registers.frame_pointer()?;
    if pointer % 8 != 0 || pointer < frame.registers.stack_pointer()? {
        return None;
    }
    let return_address = stack.word_at(pointer.checked_add(8)?)?;
    Some(Frame::in_call(Registers::new(return_address, pointer.checked_add(16)?, stack.word_at(pointer))))
}

/// The caller if the code has put so many bytes on the stack, and has left the frame pointer alone.
pub fn by_frame_size(frame: &Frame, stack: &StackCopy, bytes: u64) -> Option<Frame> {
    let slot = frame.registers.stack_pointer()?.checked_add(bytes)?;
    let frame_pointer = frame.registers.frame_pointer();
    Some(Frame::in_call(Registers::new(stack.word_at(slot)?, slot.checked_add(8)?, frame_pointer)))
}

/// Whether the code ends with a call, as the code before a return address does.
pub fn ends_with_call(code: &[u8]) -> bool {
    (0..code.len()).any(|start| call_bytes(&code[start..]) == Some(code.len() - start))
}

/// The length of the instruction at the start, if it is a call.
fn call_bytes(code: &[u8]) -> Option<usize> {
    match *code {
        // This is a direct call, and the next an indirect one, whose length depends on its addressing mode.
        [0xe8, ..] => Some(5),
        [0xff, mod_rm, ref rest @ ..] if mod_rm >> 3 & 7 == 2 => {
            let mode = mod_rm >> 6;
            let has_sib = mode != 3 && mod_rm & 7 == 4;
            let base = if has_sib { rest.first()? & 7 } else { mod_rm & 7 };
            let displacement_bytes = match (mode, base) {
                (0, 5) | (2, _) => 4,
                (1, _) => 1,
                _ => 0,
            };
            Some(2 + usize::from(has_sib) + displacement_bytes)
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::ends_with_call;

    #[test]
    fn every_form_of_call_is_recognised_only_at_its_end() {
        let calls: [&[u8]; 8] = [
            b"\xe8\x01\x02\x03\x04",         // call .+0x04030206
            b"\x41\xff\xd4",                 // call *%r12
            b"\xff\x10",                     // call *(%rax)
            b"\xff\x50\x08",                 // call *8(%rax)
            b"\xff\x14\x24",                 // call *(%rsp)
            b"\xff\x15\x01\x02\x03\x04",     // call *0x04030201(%rip)
            b"\xff\x14\xc5\x01\x02\x03\x04", // call *0x04030201(,%rax,8)
            b"\xff\x94\x24\x01\x02\x03\x04", // call *0x04030201(%rsp)
        ];
        for call in calls {
            assert!(ends_with_call(&[b"\x90", call].concat()), "{call:x?}");
            assert!(!ends_with_call(&[call, b"\x90"].concat()), "{call:x?}");
        }
        assert!(!ends_with_call(b"\xff\xe0"), "jmp *%rax");
    }
}
