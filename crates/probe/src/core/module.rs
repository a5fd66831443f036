//! How a module hears of the events in the life of a process and its threads.

use super::thread::Thread;
use framelight_wire::clock::Ticks;
use framelight_wire::record::Usage;

/// A module defines one of these, and is listed in [`crate::MODULES`].
pub struct Module {
    /// The probe has been loaded. Another library's constructor may have made calls already.
    pub at_load: fn(),
    pub at_exit: fn(),
    /// A thread that has written records is ending, and can still write more.
    pub at_thread_exit: fn(Thread),
    /// Lets go of what belongs to the parent. It is called only in the child of a fork, on its one thread.
    pub in_forked_child: unsafe fn(),
    /// `dlclose` may have unloaded a library.
    pub after_unload: fn(),
    /// The thread has read its CPU time, at these ticks. It must not write a record.
    pub on_usage: fn(Ticks, &Usage),
    /// A call has returned, some milliseconds after the thread last read its CPU time.
    pub after_slow_call: fn(),
}

impl Module {
    /// Hears of nothing.
    pub const DEFAULT: Self = Self {
        at_load: || {},
        at_exit: || {},
        at_thread_exit: |_| {},
        in_forked_child: || {},
        after_unload: || {},
        on_usage: |_, _| {},
        after_slow_call: || {},
    };
}
