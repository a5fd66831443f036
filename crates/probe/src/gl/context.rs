//! The contexts that have been current, and which one each thread has.
//!
//! Invariant: a context is current on one thread at most, and only that thread touches its `ranges` and `state`.
//! The other fields that change do so under the list's lock. It is freed once it is both destroyed
//! and not current.

use super::driver::Driver;
use super::front_buffer::FrontBuffer;
use super::ranges::Ranges;
use super::segments::Segments;
use super::timers::Timers;
use crate::core::per_thread::per_thread;
use crate::core::sys::{KeepErrno, Lock};
use crate::core::thread::{Thread, as_call};
use crate::core::{marks, process};
use crate::gl::filters;
use crate::gl::tracker::ContextState;
use core::ptr::NonNull;
use framelight_api::{Api, gl};
use framelight_wire::options::Options;

type Link = Option<NonNull<Entry>>;

pub struct Context {
    pub display: u64,
    pub handle: u64,
    /// The surface that it draws on, or 0.
    pub draw: u64,
    pub ranges: Ranges,
    pub front: FrontBuffer,
    /// Only where there are `extras`.
    pub state: Option<ContextState>,
    pub driver: Driver,
}

impl Context {
    /// It has just been made current with this surface to draw on.
    #[inline(never)]
    pub fn bind(&mut self, draw: u64) {
        if core::mem::replace(&mut self.draw, draw) != draw {
            self.front.forget_drawing();
        }
        self.front.bind(self.driver, self.display, draw, self.ranges.affects_default_framebuffer());
    }
}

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

// SAFETY: by the invariant, a context moves between threads only through this list.
unsafe impl Send for List {}

static LIST: Lock<List> = Lock::new(List { first: None });

per_thread! {
    static GL_CONTEXT: Link;
}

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
pub fn with_current(action: impl FnOnce(&mut Context)) {
    if let Some(entry) = GL_CONTEXT.get() {
        // SAFETY: by the invariant. What the driver calls meanwhile is only forwarded.
        action(unsafe { &mut (*entry.as_ptr()).context });
    }
}

/// Follows a call that succeeded in making `handle` current, or none if that is 0.
#[inline(never)]
pub fn make_current(thread: Thread, api: Api, real: usize, display: u64, handle: u64) {
    let _errno = KeepErrno::new();
    let previous = GL_CONTEXT.replace(None);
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
    if known.is_none() && handle != 0 {
        known = create(thread, Identity { api, display, handle }, real);
    }
    GL_CONTEXT.set(known);
}

#[inline(never)]
pub fn destroy(is_ended: impl Fn(Identity) -> bool) {
    let _errno = KeepErrno::new();
    LIST.with(|list| list.update(|_, identity, _, is_destroyed| *is_destroyed |= is_ended(identity)));
}

/// Asks a context that has just become current what it is. None of the questions can raise an error.
///
/// A context is large, so this is kept out of the frames of hotter functions.
#[inline(never)]
fn create(thread: Thread, identity: Identity, make_current: usize) -> Link {
    let Identity { api, display, handle } = identity;
    let driver = Driver::beside(api, make_current)?;
    let description = [gl::VENDOR, gl::RENDERER, gl::VERSION].map(|name| driver.string(name));
    let directness = driver.directness(display, handle);
    marks::describe(thread, api.name(), handle, directness, description.each_ref().map(|text| &text[..]));

    let stream = marks::new_stream();
    let is_orphaned = marks::is_orphaned();
    let detail = process::gpu_detail();
    let timers = Timers::open(thread, stream, driver, detail, directness, is_orphaned);
    let segments = Segments::open(thread, stream, driver).filter(|_| !is_orphaned);
    if timers.are_running() || segments.is_some() || process::options().has(Options::FRAGMENTS) {
        collect_at_exit();
    }
    let state = if process::has_extras() { ContextState::new(driver, handle) } else { None };
    let ranges = Ranges::new(detail, timers, segments);
    let context = Context { display, handle, draw: 0, ranges, front: FrontBuffer::default(), state, driver };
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
        as_call(|thread| {
            with_current(|context| {
                // Closing an X display ends its contexts with no call that the probe sees.
                if context.driver.current_context() != context.handle {
                    return;
                }
                context.ranges.close(thread);
                if let Some(state) = &mut context.state {
                    filters::close(thread, state);
                }
            });
        });
    }
    static REGISTERED: Lock<bool> = Lock::new(false);
    if !REGISTERED.with(|registered| core::mem::replace(registered, true)) {
        // SAFETY: the handler lives as long as the probe, which is never unloaded.
        unsafe { libc::atexit(collect) };
    }
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_parent() {
    GL_CONTEXT.set(None);
    // SAFETY: the caller's promise.
    unsafe { LIST.take_over(|list| list.first = None) };
}
