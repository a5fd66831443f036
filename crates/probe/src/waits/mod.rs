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

mod descriptors;
mod hooks;
mod link;
mod local;
mod locks;
mod sampler;
mod sandbox;
mod stacks;
mod streams;
mod threads;
mod timing;

pub use hooks::{REAL_SYSCALL, wrapped_futex, wrapped_syscall};
pub use local::Local;
pub use threads::create_thread;

use framelight_wire::address::Address;
use framelight_wire::record::Usage;

/// Runs as the probe is loaded, which is the last moment at which it is sure to be allowed to open a file.
pub fn start(address: Option<Address>) {
    hooks::find_real_functions();
    if let Some(address) = address {
        locks::learn_layouts();
        link::open(address);
    }
}

pub fn at_exit() {
    if let Some(thread) = local::Observed::current() {
        thread.end();
    }
}

/// Passes on a reading that was taken round a recorded call, so that a thread which never waits has states.
pub fn share_usage(ticks: u64, usage: &Usage) {
    if let Some(thread) = local::Observed::following() {
        thread.share_usage(ticks, usage);
    }
}

/// While a frame is overdue, tells where the program made the call that has just returned.
#[inline(always)]
pub fn tell_call_site() {
    if let Some(thread) = local::Observed::following()
        && thread.is_overdue()
    {
        stacks::send_call_site(thread);
    }
}
