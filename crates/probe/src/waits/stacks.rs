//! Copies the top of a thread's stack to the board.
//!
//! The recorder unwinds the copy. Unwinding here would take the loader's lock, and would crash on stacks
//! that are not libc's, such as Wine's.

use super::local::Observed;
use super::{link, sandbox};
use crate::arch::{self, Registers};
use crate::core::memory::{PAGE_BYTES, Span};
use core::ffi::CStr;
use framelight_wire::record::STACK_BYTES;
use framelight_wire::waits::{Event, FileKind, Object, StackCopy, StackSlot};

/// So many words of a stack are tried as the place on the Windows stack.
const MOST_POINTERS: usize = 32;

/// `registers` are those of a frame that is live on this thread.
fn copy(thread: Observed, registers: Registers, object: Object) -> Option<StackSlot> {
    let slot = thread.board.take_stack_slot()?;
    // SAFETY: this thread has just taken the slot, and any bits are valid in it.
    let copy: &mut StackCopy = unsafe { &mut *thread.board.stack(slot) };
    copy.registers = [registers.instruction, registers.stack, registers.frame];
    copy.stack_bytes = copy_stack(thread, registers.stack as usize, &mut copy.stack) as u32;
    copy.windows_bytes = 0;
    add_windows_stack(copy);
    copy.path_bytes = match object {
        Object::Descriptor { fd, kind: FileKind::Other | FileKind::Anonymous | FileKind::Pipe, .. } => {
            path_of(fd, &mut copy.path).unwrap_or(0) as u32
        }
        _ => 0,
    };
    Some(slot)
}

fn copy_stack(thread: Observed, pointer: usize, to: &mut [u8; STACK_BYTES]) -> usize {
    let (lowest, highest) = thread.local.stack.get();
    let bytes = if (lowest..highest).contains(&pointer) {
        (highest - pointer).min(STACK_BYTES)
    } else if let Some(bytes) = sandbox::read_memory(pointer, to) {
        // This is a fibre's or a signal handler's stack, whose end only the kernel can find safely.
        return bytes;
    } else {
        PAGE_BYTES - pointer % PAGE_BYTES
    };
    // SAFETY: those bytes are part of the stack that is in use, and `to` has room for them.
    unsafe { Span::of(core::slice::from_raw_parts(pointer as *const u8, bytes)).copy_to(to.as_mut_ptr()) };
    bytes
}

/// Wine runs libc on a stack of its own, so the program's functions are all on another: the one that the
/// thread's Windows information block describes. Wine has saved its place there among the bytes that were
/// just copied. That is found by value, since the layout differs between Wine's releases.
fn add_windows_stack(copy: &mut StackCopy) -> Option<()> {
    let block_address = arch::windows_thread_block()?;
    let mut block = [[0; 8]; 7];
    sandbox::read_memory(block_address as usize, block.as_flattened_mut())?;
    let [_, base, limit, .., own_address] = block.map(u64::from_ne_bytes);
    let windows_stack = limit..base;
    if own_address != block_address || windows_stack.contains(&copy.registers[1]) {
        return None;
    }
    copy.stack_bytes = copy.stack_bytes.min(STACK_BYTES as u32 / 2);
    let (unix_part, rest) = copy.stack.split_at_mut(copy.stack_bytes as usize);
    let words = unix_part.as_chunks().0.iter().map(|&word| u64::from_ne_bytes(word));
    let pointers = words.filter(|word| windows_stack.contains(word));
    // A plain number may look like such a pointer, but the true ones lie close together.
    let neighbours = |lowest: &u64| {
        pointers.clone().filter(|word| (*lowest..lowest + PAGE_BYTES as u64).contains(word)).count()
    };
    copy.windows_top = pointers.clone().take(MOST_POINTERS).max_by_key(neighbours)?;
    let bytes = rest.len().min((base - copy.windows_top) as usize);
    copy.windows_bytes = sandbox::read_memory(copy.windows_top as usize, &mut rest[..bytes])? as u32;
    Some(())
}

fn path_of(fd: i32, to: &mut [u8]) -> Option<usize> {
    const FOLDER: &[u8] = b"/proc/self/fd/";
    let mut link = *b"/proc/self/fd/\0\0\0\0\0\0\0\0\0\0\0";
    let mut rest = u32::try_from(fd).ok()?;
    let digits = rest.checked_ilog10().unwrap_or(0) as usize + 1;
    for digit in link[FOLDER.len()..][..digits].iter_mut().rev() {
        *digit = b'0' + (rest % 10) as u8;
        rest /= 10;
    }
    sandbox::read_link(CStr::from_bytes_until_nul(&link).ok()?, to)
}

/// The stack as it is now. `object` is what the thread waited for, whose path is kept too.
#[inline(never)]
pub fn copy_own(thread: Observed, object: Object) -> Option<StackSlot> {
    // The frame that the registers describe has to outlive the copying, so this must be no tail call.
    core::hint::black_box(copy(thread, arch::own_registers()?, object))
}

fn send(thread: Observed, slot: Option<StackSlot>, weight_ns: u64) {
    if let Some(slot) = slot
        && !thread.send(link::now(), Event::Stack { slot, weight_ns })
    {
        thread.board.free_stack_slot(slot);
    }
}

#[cold]
pub fn send_call_site(thread: Observed) {
    send(thread, copy_own(thread, Object::None), 0);
}

pub fn send_sample(thread: Observed, registers: Registers, weight_ns: u64) {
    send(thread, copy(thread, registers, Object::None), weight_ns);
}
