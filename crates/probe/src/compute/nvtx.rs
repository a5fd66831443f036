//! NVTX's ranges and marks. Each library that embeds NVTX asks for the hooks at its first call.

use super::{stream_of, tell};
use crate::core::marks::{self, LONGEST_LABEL};
use crate::core::memory::{self, Span};
use crate::core::process;
use crate::core::sys::KeepErrno;
use crate::core::thread::with_thread;
use alloc::boxed::Box;
use alloc::string::String;
use alloc::vec::Vec;
use core::sync::atomic::{AtomicU64, Ordering::Relaxed};
use framelight_wire::compute::Step;

/// What a push and a pop answer when no tool is there.
const UNTRACKED: i64 = -2;
/// The ways in which a text is passed.
const NARROW: u64 = 1;
const WIDE: u64 = 2;
const REGISTERED: u64 = 3;
const IN_ATTRIBUTES: u64 = 0;

fn text(form: u64, word: u64) -> Vec<u8> {
    let _errno = KeepErrno::new();
    match form {
        NARROW | REGISTERED => marks::own_label(Span::string(word, LONGEST_LABEL)),
        WIDE => (0..LONGEST_LABEL)
            .map_while(|place| {
                char::from_u32(memory::element(word, place, 4).filter(|&code| code != 0)? as u32)
            })
            .collect::<String>()
            .into(),
        _ => memory::element(word, 8, 4)
            .filter(|&form| (NARROW..=REGISTERED).contains(&form))
            .zip(memory::element(word, 5, 8))
            .map_or(Vec::new(), |(form, word)| text(form, word)),
    }
}

fn push(domain: u64, name: &[u8]) -> i64 {
    with_thread(|thread, _| tell(Step::Push, [thread.own_stream().into(), domain], name));
    UNTRACKED
}

extern "C" fn pop_in(domain: u64) -> i64 {
    tell(Step::Pop, [0, domain], &[]);
    UNTRACKED
}

extern "C" fn pop() -> i64 {
    pop_in(0)
}

extern "C" fn push_in(domain: u64, attributes: u64) -> i64 {
    push(domain, &text(IN_ATTRIBUTES, attributes))
}

extern "C" fn push_as<const FORM: u64>(word: u64) -> i64 {
    push(0, &text(FORM, word))
}

extern "C" fn mark_in(domain: u64, attributes: u64) {
    push_in(domain, attributes);
    pop_in(domain);
}

extern "C" fn mark_as<const FORM: u64>(word: u64) {
    push_as::<FORM>(word);
    pop();
}

extern "C" fn start_as<const FORM: u64>(word: u64) -> u64 {
    static STARTED: AtomicU64 = AtomicU64::new(0);
    let id = STARTED.fetch_add(1, Relaxed) + 1;
    tell(Step::Start, [stream_of([0; 2]), id], &text(FORM, word));
    id
}

extern "C" fn start_in(_: u64, attributes: u64) -> u64 {
    start_as::<IN_ATTRIBUTES>(attributes)
}

extern "C" fn end(id: u64) {
    tell(Step::End, [0, id], &[]);
}

extern "C" fn end_in(_: u64, id: u64) {
    end(id);
}

/// The handle of a string or of a domain is a copy of its text, which is kept for good.
extern "C" fn keep_as<const FORM: u64>(word: u64) -> u64 {
    Box::leak([&text(FORM, word)[..], b"\0"].concat().into_boxed_slice()).as_ptr() as u64
}

extern "C" fn register_as<const FORM: u64>(_: u64, word: u64) -> u64 {
    keep_as::<FORM>(word)
}

#[repr(C)]
struct Callbacks {
    size: usize,
    slots_of: unsafe extern "C" fn(i32, &mut *const *mut *const (), &mut u32) -> i32,
}

macro_rules! slots {
    ($($slot:literal $hook:expr,)*) => { &[$(($slot, $hook as *const ()),)*] };
}

#[unsafe(no_mangle)]
unsafe extern "C" fn InitializeInjectionNvtx2(
    table: unsafe extern "C" fn(u32) -> Option<&'static Callbacks>,
) -> i32 {
    let plain: &[(u32, *const ())] = slots![
        1 mark_as::<IN_ATTRIBUTES>, 2 mark_as::<NARROW>, 3 mark_as::<WIDE>, 4 start_as::<IN_ATTRIBUTES>, 5 start_as::<NARROW>, 6 start_as::<WIDE>, 7 end,
        8 push_as::<IN_ATTRIBUTES>, 9 push_as::<NARROW>, 10 push_as::<WIDE>, 11 pop,
    ];
    let in_domains: &[(u32, *const ())] = slots![1 mark_in, 2 start_in, 3 end_in, 4 push_in, 5 pop_in, 10 register_as::<NARROW>, 11 register_as::<WIDE>, 12 keep_as::<NARROW>, 13 keep_as::<WIDE>,];
    // SAFETY: NVTX gives a table of the addresses of its slots, and each hook has its slot's type.
    unsafe {
        let Some(callbacks) = table(1).filter(|_| process::has_recorder()) else { return 0 };
        for (module, hooks) in [(1, plain), (5, in_domains)] {
            let mut slots = core::ptr::null();
            let mut count = 0;
            (callbacks.slots_of)(module, &mut slots, &mut count);
            hooks.iter().filter(|&&(slot, _)| slot < count).for_each(|&(slot, hook)| {
                _ = slots.add(slot as usize).read().as_mut().map(|place| *place = hook)
            });
        }
    }
    1
}
