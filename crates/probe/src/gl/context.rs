//! The contexts that have been current, and which one each thread has.
//!
//! Invariant: a context is current on one thread at most, and only that thread touches its `ranges` and `state`.
//! The other fields that change do so under the list's lock. It is freed once it is both destroyed
//! and not current.

use super::driver::Driver;
use super::ranges::Ranges;
use super::segments::Segments;
use super::timers::Timers;
use crate::core::sys::{KeepErrno, Lock};
use crate::core::thread::{Marker, Thread};
use crate::core::{marks, process};
use crate::gl::filters;
use crate::gl::tracker::ContextState;
use core::ptr::NonNull;
use framelight_api::Api;
use framelight_wire::options::Options;

type Link = Option<NonNull<Entry>>;

pub struct Context {
    pub display: u64,
    pub handle: u64,
    pub ranges: Ranges,
    /// Only where there are `extras`.
    pub state: Option<ContextState>,
    pub driver: Driver,
}

/// Begins with its context, so that a pointer to one is a pointer to the other.
#[repr(C)]
struct Entry {
    context: Context,
    identity: Identity,
    is_current: bool,
    is_destroyed: bool,
    next: Link,
}

#[derive(Clone, Copy)]
pub struct Identity {
    pub api: Api,
    pub display: u64,
    pub handle: u64,
}

struct List {
    first: Link,
}

static LIST: Lock<List> = Lock::new(List { first: None });

impl List {
    /// Calls `visit` with each entry's identity and its two flags, and frees those that are done with.
    fn update(&mut self, mut visit: impl FnMut(NonNull<Entry>, Identity, &mut bool, &mut bool)) {
        let mut link = &raw mut self.first;
        // SAFETY: the lock is held, every link leads to a live entry, and the context itself is not touched.
        unsafe {
            while let Some(found) = *link {
                let entry = found.as_ptr();
                visit(found, (*entry).identity, &mut (*entry).is_current, &mut (*entry).is_destroyed);
                if (*entry).is_destroyed && !(*entry).is_current {
                    *link = (*entry).next;
                    entry.drop_in_place();
                    libc::free(entry.cast());
                } else {
                    link = &raw mut (*entry).next;
                }
            }
        }
    }
}

#[inline]
pub fn with_current(thread: Thread, action: impl FnOnce(&mut Context)) {
    if let Some(mut context) = thread.context() {
        // SAFETY: by the invariant. What the driver calls meanwhile is only forwarded.
        action(unsafe { context.as_mut() });
    }
}

/// Follows a call that succeeded in making `handle` current, or none if that is 0.
pub fn make_current(thread: Thread, api: Api, real: usize, display: u64, handle: u64) {
    let _errno = KeepErrno::new();
    let previous = thread.replace_context(None).map(NonNull::cast);
    let mut known = None;
    LIST.with(|list| {
        list.update(|entry, identity, is_current, is_destroyed| {
            if identity.handle == handle && !*is_destroyed {
                known = Some(entry);
                *is_current = true;
            } else if previous == Some(entry) {
                *is_current = false;
            }
        });
    });
    let entry =
        known.or_else(|| (handle != 0).then(|| create(thread, Identity { api, display, handle }, real))?);
    thread.replace_context(entry.map(NonNull::cast));
}

pub fn destroy(is_ended: impl Fn(Identity) -> bool) {
    let _errno = KeepErrno::new();
    LIST.with(|list| list.update(|_, identity, _, is_destroyed| *is_destroyed |= is_ended(identity)));
}

/// Asks a context that has just become current what it is. None of the questions can raise an error.
fn create(thread: Thread, identity: Identity, make_current: usize) -> Link {
    let Identity { api, display, handle } = identity;
    let driver = Driver::beside(api, make_current)?;
    let description = driver.description();
    let directness = driver.directness(display, handle);
    marks::describe(thread, api, handle, directness, description);

    let stream = marks::new_stream();
    let is_orphaned = marks::is_orphaned();
    let detail = process::gpu_detail();
    let timers = Timers::open(thread, stream, driver, detail, directness, is_orphaned);
    let segments = Segments::open(thread, stream, driver).filter(|_| !is_orphaned);
    if timers.are_running() || segments.is_some() || process::options().has(Options::FRAGMENTS) {
        collect_at_exit();
    }
    let state = process::has_extras().then(|| ContextState::new(driver, handle)).flatten();
    let context = Context { display, handle, driver, state, ranges: Ranges::new(detail, timers, segments) };
    // SAFETY: the block is large enough and aligned for an entry.
    let entry = NonNull::new(unsafe { libc::malloc(size_of::<Entry>()) }.cast::<Entry>())?;
    LIST.with(|list| {
        // SAFETY: the block is this thread's alone until it is linked.
        unsafe {
            entry.write(Entry {
                context,
                identity,
                is_current: true,
                is_destroyed: false,
                next: list.first.replace(entry),
            })
        };
    });
    Some(entry)
}

/// Registered after the driver has started, so that it runs before the driver's own handlers.
fn collect_at_exit() {
    extern "C" fn collect() {
        let mut marker = Marker::new();
        let Some(thread) = Thread::begin_call(&mut marker) else { return };
        with_current(thread, |context| {
            // Closing an X display ends its contexts with no call that the probe sees.
            if context.driver.current_context() == context.handle {
                context.ranges.close(thread);
                context.state.iter_mut().for_each(|state| filters::close(thread, state));
            }
        });
        thread.end_call();
    }
    static REGISTERED: Lock<bool> = Lock::new(false);
    if !REGISTERED.with(|registered| core::mem::replace(registered, true)) {
        // SAFETY: the handler lives as long as the probe, which is never unloaded.
        unsafe { libc::atexit(collect) };
    }
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_contexts() {
    // SAFETY: the caller's promise.
    unsafe { LIST.take_over(|list| list.first = None) };
}
