//! The library that `framelight record` preloads into a program.
//!
//! Invariants: the program behaves as it would alone, and an ordinary call takes no lock,
//! allocates nothing and makes no system call. When in doubt, forward the call.
//!
//! A call arrives in a `shim`, finds the real function in `routes`, and is written by its `thread`
//! to a `stream` of chunks in the pool that its `process` shares with the recorder. Apart from
//! all that, `waits` follows every thread through libc's waits and wakes.

// Only the `probe` profile is shipped. The others unwind, which needs `std`.
#![cfg_attr(panic = "abort", no_std)]

#[cfg(not(all(
    target_os = "linux",
    target_env = "gnu",
    target_pointer_width = "64",
    target_endian = "little"
)))]
compile_error!("the probe needs 64-bit little-endian Linux with glibc");

extern crate alloc;

mod arch;
mod cairo;
mod compute;
mod core;
mod gl;
mod gstreamer;
mod sdk;
mod shim;
mod vulkan;
mod waits;

#[used]
#[unsafe(link_section = ".init_array")]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        core::process::start();
        core::process::request();
    }
    construct
};

#[used]
#[unsafe(link_section = ".fini_array")]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn destruct() {
        gstreamer::at_exit();
        waits::at_exit();
    }
    destruct
};

#[cfg(panic = "abort")]
#[link(name = "c")]
unsafe extern "C" {}

#[cfg(panic = "abort")]
#[panic_handler]
fn panic(_: &::core::panic::PanicInfo) -> ! {
    const MESSAGE: &str = "framelight: internal error in the probe\n";
    // SAFETY: the message is valid for its length.
    unsafe {
        libc::write(libc::STDERR_FILENO, MESSAGE.as_ptr().cast(), MESSAGE.len());
        libc::abort()
    }
}

/// `alloc` comes compiled for unwinding, and names two symbols of the unwinder. Nothing in the probe
/// unwinds, so they are defined here, hidden from the program.
#[cfg(panic = "abort")]
mod no_unwinding {
    extern "C" fn personality() -> i32 {
        const CONTINUE_UNWINDING: i32 = 8;
        CONTINUE_UNWINDING
    }

    extern "C" fn resume() -> ! {
        unreachable!()
    }

    ::core::arch::global_asm!(
        ".globl rust_eh_personality, _Unwind_Resume",
        ".hidden rust_eh_personality, _Unwind_Resume",
        ".set rust_eh_personality, {personality}",
        ".set _Unwind_Resume, {resume}",
        personality = sym personality,
        resume = sym resume,
    );
}
