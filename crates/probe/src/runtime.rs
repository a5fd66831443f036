//! What `std` would provide: an allocator, a panic handler, and two symbols of the unwinder.

use crate::core::guard;
use core::alloc::{GlobalAlloc, Layout};

#[link(name = "c")]
unsafe extern "C" {}

struct Malloc;

// SAFETY: `aligned_alloc` and `free` keep the trait's promises.
unsafe impl GlobalAlloc for Malloc {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let layout = layout.align_to(8).unwrap_or(layout).pad_to_align();
        // SAFETY: the size is a multiple of the alignment.
        unsafe { libc::aligned_alloc(layout.align(), layout.size()).cast() }
    }

    unsafe fn dealloc(&self, block: *mut u8, _: Layout) {
        // SAFETY: the block came from `alloc`.
        unsafe { libc::free(block.cast()) }
    }
}

#[global_allocator]
static HEAP: Malloc = Malloc;

/// A failed allocation comes here too.
#[panic_handler]
fn panic(info: &core::panic::PanicInfo) -> ! {
    match info.location() {
        Some(place) => guard::fail(format_args!("{}, at {}:{}", info.message(), place.file(), place.line())),
        None => guard::fail(format_args!("{}", info.message())),
    }
}

// `alloc` comes compiled for unwinding, and names two symbols of the unwinder. Nothing in the probe
// unwinds, so they are defined here, hidden from the program.
core::arch::global_asm!(
    ".globl rust_eh_personality, _Unwind_Resume",
    ".hidden rust_eh_personality, _Unwind_Resume",
    ".set rust_eh_personality, {personality}",
    ".set _Unwind_Resume, {resume}",
    personality = sym personality,
    resume = sym resume,
);

extern "C" fn personality() -> i32 {
    const CONTINUE_UNWINDING: i32 = 8;
    CONTINUE_UNWINDING
}

extern "C" fn resume() -> ! {
    unreachable!()
}
