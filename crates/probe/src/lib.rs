//! The library that `framelight record` preloads into a program.
//!
//! Invariants: the program behaves as it would alone, and an ordinary call takes no lock,
//! allocates nothing and makes no system call. When in doubt, forward the call.
//!
//! A call arrives in a `shim`, finds the real function in `core::routes`, and is written by its
//! `core::thread` to a stream of chunks in the pool that the process shares with the recorder. Apart
//! from all that, `waits` follows every thread through libc's waits and wakes.
//!
//! The code is in four layers, and each imports only those beneath it:
//!
//! | Layer | Modules |
//! |---|---|
//! | Entries that serve several modules | this file, `shim`, `exports` |
//! | One module for each thing that is followed; none imports another | those in [`MODULES`] |
//! | What they are all built on | `core` |
//! | Assembly | `arch` |
//!
//! `core` reaches upward only through the two items that this file defines for it: [`MODULES`] and
//! [`shim_addresses`].

// Only the `probe` profile is shipped. The others unwind, which needs `std`.
#![cfg_attr(panic = "abort", no_std)]
// A test binary that exported `dlsym`, `read` and every GL name would record itself. So it has no
// exports, and all that only they reach is unused.
#![cfg_attr(test, allow(dead_code, unused_imports, unused_macros, non_snake_case))]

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
mod display;
mod exports;
mod gl;
mod gstreamer;
#[cfg(panic = "abort")]
mod runtime;
mod sdk;
mod shim;
mod video;
mod vulkan;
mod waits;

use crate::core::module::Module;
use crate::core::{guard, mid_run, process};
use shim::addresses as shim_addresses;

/// Every module, in the order in which each hears of an event. `waits` is last, so that a thread's end
/// comes after all else that it reports.
const MODULES: [Module; 9] = [
    gl::MODULE,
    vulkan::MODULE,
    cairo::MODULE,
    display::MODULE,
    gstreamer::MODULE,
    video::MODULE,
    compute::MODULE,
    sdk::MODULE,
    waits::MODULE,
];

#[cfg_attr(not(test), used, unsafe(link_section = ".init_array"))]
static CONSTRUCTOR: extern "C" fn() = {
    extern "C" fn construct() {
        guard::run(|| {
            for module in MODULES {
                (module.at_load)();
            }
            // These are read now, since the program may clear its environment.
            process::request();
            // SAFETY: the probe is being loaded.
            unsafe { mid_run::start() };
        });
    }
    construct
};

#[cfg_attr(not(test), used, unsafe(link_section = ".fini_array"))]
static DESTRUCTOR: extern "C" fn() = {
    extern "C" fn destruct() {
        for module in MODULES {
            guard::catch(module.at_exit);
        }
    }
    destruct
};
