//! Follows waits, by wrapping the functions of libc in which a thread blocks or wakes another.
//!
//! The kernel knows who woke whom, but tells only root. So a thread that is about to wake another leaves a
//! stamp under the object's address, and a thread that comes out of a long wait looks that stamp up. Pipes,
//! sockets and shared memory go by other names in other processes, so their wakes are sent to the
//! recorder, which matches them by the kernel's objects.
//!
//! These hooks run in places where a hook round a GL call never does: in `malloc`, in signal handlers,
//! between `vfork` and `exec`, and in sandboxes. Cancellation and `longjmp` may leave one at any point of
//! the real function. Hence the invariants of this module:
//!
//! - It takes no lock, allocates nothing and never waits.
//! - No value with a destructor is alive across the real function, and nothing has to be undone after it.
//! - Its own system calls go through [`sandbox`], which leaves `errno` alone and knows what is forbidden.
//! - The real function is called exactly once, with the program's arguments, and its result is returned.
//!   The one exception is a read-write lock, which is tried first.
//! - Whatever is more than a few loads and stores runs inside a guard, and the real function never does.

mod creations;
mod descriptors;
mod hooks;
mod link;
mod local;
mod locks;
mod roles;
mod sampler;
mod sandbox;
mod stacks;
mod streams;
mod threads;
mod timing;

pub use creations::note_creation;
pub use threads::create_thread;

use crate::core::module::Module;
use crate::core::process;
use framelight_wire::clock::Ticks;
use framelight_wire::record::Usage;

pub const MODULE: Module = Module { at_load, at_exit, on_usage, after_slow_call, ..Module::DEFAULT };

/// This is the last moment at which the probe is sure to be allowed to open a file.
fn at_load() {
    hooks::find_real_functions();
    process::with_address(|address| {
        if let Some(address) = address {
            locks::learn_layouts();
            link::open(address);
        }
    });
}

fn at_exit() {
    if let Some(thread) = local::Observed::current() {
        thread.end();
    }
}

/// Passes on a reading that was taken round a recorded call, so that a thread which never waits has states.
fn on_usage(ticks: Ticks, usage: &Usage) {
    if let Some(thread) = local::Observed::following() {
        thread.share_usage(ticks, usage);
    }
}

/// While a frame is overdue, reports where the program made the call that has just returned.
fn after_slow_call() {
    if let Some(thread) = local::Observed::following()
        && thread.is_overdue()
    {
        stacks::send_call_site(thread);
    }
}
