//! NVTX's ranges and marks. Each library that embeds NVTX asks for the hooks at its first call.

use super::{send, stream_of};
use crate::core::marks::{self, LONGEST_LABEL};
use crate::core::memory::Memory;
use crate::core::sys::KeepErrno;
use crate::core::thread::with_thread;
use crate::core::{guard, process};
use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use framelight_wire::compute::{EndLabel, PopLabel, PushLabel, StartLabel};

/// What a push and a pop answer when no tool is there.
const UNTRACKED: i64 = -2;
/// The ways in which a text is passed.
const NARROW: u64 = 1;
const WIDE: u64 = 2;
const REGISTERED: u64 = 3;
const IN_ATTRIBUTES: u64 = 0;

/// The text that `word` stands for in that form.
fn text(memory: Memory, form: u64, word: u64) -> Vec<u8> {
    match form {
        NARROW | REGISTERED => marks::copy_label(memory.string(word, LONGEST_LABEL)),
        WIDE => {
            let letter =
                |place| char::from_u32(memory.element(word, place, 4).filter(|&code| code != 0)? as u32);
            (0..LONGEST_LABEL).map_while(letter).collect::<String>().into()
        }
        // The attributes have the message's form at byte 32, and the message at byte 40.
        _ => match (memory.element(word, 8, 4), memory.element(word, 5, 8)) {
            (Some(form @ NARROW..=REGISTERED), Some(message)) => text(memory, form, message),
            _ => Vec::new(),
        },
    }
}

/// Runs `action` on a text, inside a guard.
///
/// # Safety
/// The program has just passed `word`. So it has, too, for each of the hooks that are unsafe.
unsafe fn with_text<R>(form: u64, word: u64, action: impl FnOnce(Vec<u8>) -> R) -> Option<R> {
    let _errno = KeepErrno::new();
    // SAFETY: the caller's promise.
    let memory = unsafe { Memory::cached() };
    guard::run(|| action(text(memory, form, word)))
}

unsafe extern "C" fn push_in<const FORM: u64>(domain: u64, word: u64) -> i64 {
    let push = |name: Vec<u8>| {
        with_thread(|thread| {
            thread.send_text(PushLabel { stream: thread.own_stream().into(), domain }, &name)
        })
    };
    // SAFETY: NVTX passes the program's argument on.
    unsafe { with_text(FORM, word, push) };
    UNTRACKED
}

unsafe extern "C" fn push<const FORM: u64>(word: u64) -> i64 {
    // SAFETY: NVTX passes the program's argument on.
    unsafe { push_in::<FORM>(0, word) }
}

extern "C" fn pop_in(domain: u64) -> i64 {
    send(PopLabel { domain }, &[]);
    UNTRACKED
}

extern "C" fn pop() -> i64 {
    pop_in(0)
}

unsafe extern "C" fn mark_in<const FORM: u64>(domain: u64, word: u64) {
    // SAFETY: NVTX passes the program's argument on.
    unsafe { push_in::<FORM>(domain, word) };
    pop_in(domain);
}

unsafe extern "C" fn mark<const FORM: u64>(word: u64) {
    // SAFETY: NVTX passes the program's argument on.
    unsafe { mark_in::<FORM>(0, word) }
}

unsafe extern "C" fn start<const FORM: u64>(word: u64) -> u64 {
    static STARTED: AtomicU64 = AtomicU64::new(0);
    let id = STARTED.fetch_add(1, Relaxed) + 1;
    // SAFETY: NVTX passes the program's argument on.
    unsafe { with_text(FORM, word, |name| send(StartLabel { stream: stream_of([0; 2]), id }, &name)) };
    id
}

unsafe extern "C" fn start_in(_domain: u64, attributes: u64) -> u64 {
    // SAFETY: NVTX passes the program's argument on.
    unsafe { start::<IN_ATTRIBUTES>(attributes) }
}

extern "C" fn end(id: u64) {
    send(EndLabel { id }, &[]);
}

extern "C" fn end_in(_domain: u64, id: u64) {
    end(id);
}

/// The handle of a string or of a domain is a copy of its text, which is kept for good.
unsafe extern "C" fn keep<const FORM: u64>(word: u64) -> u64 {
    let leak = |text: Vec<u8>| Box::leak([&text[..], b"\0"].concat().into_boxed_slice()).as_ptr() as u64;
    // SAFETY: NVTX passes the program's argument on.
    unsafe { with_text(FORM, word, leak) }.unwrap_or(0)
}

unsafe extern "C" fn register<const FORM: u64>(_domain: u64, word: u64) -> u64 {
    // SAFETY: NVTX passes the program's argument on.
    unsafe { keep::<FORM>(word) }
}

#[repr(C)]
struct Callbacks {
    size: usize,
    slots_of: unsafe extern "C" fn(i32, &mut *const *mut *const (), &mut u32) -> i32,
}

macro_rules! slots {
    ($($slot:literal $hook:expr,)*) => { &[$(($slot, $hook as *const ()),)*] };
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn InitializeInjectionNvtx2(
    table: unsafe extern "C" fn(u32) -> Option<&'static Callbacks>,
) -> i32 {
    let plain: &[(u32, *const ())] = slots![
        1 mark::<IN_ATTRIBUTES>, 2 mark::<NARROW>, 3 mark::<WIDE>,
        4 start::<IN_ATTRIBUTES>, 5 start::<NARROW>, 6 start::<WIDE>, 7 end,
        8 push::<IN_ATTRIBUTES>, 9 push::<NARROW>, 10 push::<WIDE>, 11 pop,
    ];
    let in_domains: &[(u32, *const ())] = slots![
        1 mark_in::<IN_ATTRIBUTES>, 2 start_in, 3 end_in, 4 push_in::<IN_ATTRIBUTES>, 5 pop_in,
        10 register::<NARROW>, 11 register::<WIDE>, 12 keep::<NARROW>, 13 keep::<WIDE>,
    ];
    // SAFETY: NVTX gives a table of the addresses of its slots, and each hook has its slot's type.
    unsafe {
        let Some(callbacks) = table(1).filter(|_| guard::run(process::has_recorder) == Some(true)) else {
            return 0;
        };
        for (module, hooks) in [(1, plain), (5, in_domains)] {
            let mut slots = core::ptr::null();
            let mut count = 0;
            (callbacks.slots_of)(module, &mut slots, &mut count);
            for &(slot, hook) in hooks {
                if slot < count
                    && let Some(place) = slots.add(slot as usize).read().as_mut()
                {
                    *place = hook;
                }
            }
        }
    }
    1
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::address;

    #[test]
    fn a_text_is_read_in_each_of_its_forms() {
        let wide = ['é' as u32, 'x' as u32, 0];
        let attributes = [0, 0, 0, 0, WIDE, address(&wide)];
        assert_eq!(text(Memory::CHECKED, NARROW, address(b"load\0")), b"load");
        assert_eq!(text(Memory::CHECKED, IN_ATTRIBUTES, address(&attributes)), "éx".as_bytes());
        assert_eq!(text(Memory::CHECKED, IN_ATTRIBUTES, 0), b"");
    }
}
