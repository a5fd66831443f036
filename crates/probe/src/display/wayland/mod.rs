//! Follows a program's connections to Wayland compositors, and the surfaces of each.
//!
//! Requests are inline functions, so they are seen where they are marshalled. The probe's lock is taken
//! before the display's own, and never the other way round: libwayland lets go of its lock to call out.

mod feedback;
mod listeners;
mod protocol;

pub use listeners::{add_dispatcher, add_listener};
pub use protocol::Request;

use super::frames::{Sending, observe};
use super::hooks::real;
use super::linking::Call;
use crate::core::display_sockets::{self, Socket};
use crate::core::per_thread::per_thread;
use crate::core::presents::{self, Frame};
use crate::core::sys::Lock;
use crate::core::thread::Thread;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use feedback::Feedback;
use protocol::{Action, Proxy, Role};

#[derive(Default)]
struct Surface {
    role: Option<Role>,
    has_new_buffer: bool,
}

struct Connection {
    display: usize,
    socket: Socket,
    /// By their ids.
    surfaces: BTreeMap<u32, Surface>,
    feedback: Feedback,
}

static CONNECTIONS: Lock<Vec<Connection>> = Lock::new(Vec::new());

per_thread! {
    /// libwayland's functions call one another through the hooks, and so do the probe's own calls of it.
    static IS_IN_WAYLAND_HOOK: bool;
}

fn with_connections<R>(action: impl FnOnce(Thread, &mut Vec<Connection>) -> Option<R>) -> Option<R> {
    let was_in_hook = IS_IN_WAYLAND_HOOK.replace(true);
    if was_in_hook {
        return None;
    }
    let result = observe(|thread| CONNECTIONS.with(|connections| action(thread, connections)));
    IS_IN_WAYLAND_HOOK.set(false);
    result?
}

fn with_connection<R>(
    display: usize,
    action: impl FnOnce(Thread, &mut Connection) -> Option<R>,
) -> Option<R> {
    with_connections(|thread, connections| {
        action(thread, connections.iter_mut().find(|connection| connection.display == display)?)
    })
}

pub fn connect(call: Call) -> usize {
    let display = call.forward();
    if display == 0 || !call.is_usual() {
        return display;
    }
    with_connections(|_, connections| {
        // SAFETY: libwayland has just made the display.
        let socket = Socket::of(unsafe { real::wl_display_get_fd(display) } as i32)?;
        // SAFETY: a display is a proxy too.
        let proxy = unsafe { Proxy::at(display) };
        display_sockets::add(socket);
        // One way to connect calls the other. A display that is not its own has a layout that is not known.
        let is_known = connections.iter().any(|known| (known.display, known.socket) == (display, socket));
        if is_known || proxy.display != display {
            return None;
        }
        // Another at this address was closed unseen.
        connections.retain(|known| known.display != display);
        // SAFETY: the connection is only ever found by a display that the program is using.
        let feedback = unsafe { Feedback::start(display) }?;
        connections.push(Connection { display, socket, surfaces: BTreeMap::new(), feedback });
        Some(())
    });
    display
}

pub fn disconnect(call: Call, display: usize) -> usize {
    with_connections(|thread, connections| {
        let place = connections.iter().position(|connection| connection.display == display)?;
        let mut connection = connections.swap_remove(place);
        display_sockets::remove(connection.socket.fd);
        connection.feedback.collect(thread);
        connection.feedback.close();
        Some(())
    });
    call.forward()
}

/// The program has called a function that reads the socket. Returns that function's `result`.
pub fn after_reading(display: usize, result: usize) -> usize {
    if result as i32 >= 0 {
        with_connection(display, |thread, connection| {
            connection.feedback.collect(thread);
            Some(())
        });
    }
    result
}

/// Forwards a call that blocks until there are events, and returns how many it dispatched.
///
/// Many programs loop for as long as that is not 0, which alone it never is. So if the call woke for events that
/// the probe dispatched, they are counted.
pub fn dispatch(call: Call, display: usize) -> usize {
    let collections = feedback::COLLECTIONS.load(Relaxed);
    let count = after_reading(display, call.forward());
    if count as i32 == 0 && feedback::COLLECTIONS.load(Relaxed) != collections { 1 } else { count }
}

impl Connection {
    /// Returns the surface whose frame the request ends, if it is a frame of its own.
    fn note(
        &mut self,
        thread: Thread,
        Request { surface, action }: Request,
        is_in_call: bool,
    ) -> Option<u64> {
        match action {
            Action::GiveRole(role) => self.surfaces.entry(surface.id).or_default().role = Some(role),
            Action::Attach { has_buffer } => {
                self.surfaces.entry(surface.id).or_default().has_new_buffer = has_buffer;
            }
            Action::Commit => return self.commit(thread, surface, is_in_call),
            Action::Destroy => {
                self.surfaces.remove(&surface.id);
            }
        }
        None
    }

    fn commit(&mut self, thread: Thread, proxy: Proxy, is_in_call: bool) -> Option<u64> {
        let surface = self.surfaces.get_mut(&proxy.id)?;
        let has_new_buffer = core::mem::take(&mut surface.has_new_buffer);
        if !has_new_buffer || (surface.role.is_none() && !is_in_call) {
            return None;
        }
        self.feedback.collect(thread);
        if surface.role == Some(Role::Window) && !is_in_call && !presents::has_any() {
            let frame = Frame::ending_now(proxy.address as u64);
            self.feedback.ask(proxy, frame);
            return Some(frame.surface);
        }
        self.feedback.ask(proxy, presents::claim(is_in_call)?);
        None
    }
}

pub fn marshal(call: Call, request: Option<Request>) -> usize {
    static COMMIT: AtomicU64 = AtomicU64::new(0);
    let Some(request) = request.filter(|_| !IS_IN_WAYLAND_HOOK.get()) else { return call.forward() };
    let is_in_call = Thread::is_in_call();
    let ends_frame_of = with_connection(request.surface.display, |thread, connection| {
        connection.note(thread, request, is_in_call)
    });
    IS_IN_WAYLAND_HOOK.set(true);
    let result = match ends_frame_of {
        Some(surface) => Sending {
            state: &COMMIT,
            name: b"wl_surface_commit",
            fields: b"address surface,",
            api: "wayland",
            values: &[surface],
            ends_frame_of,
        }
        .record(call),
        None => call.forward(),
    };
    IS_IN_WAYLAND_HOOK.set(false);
    result
}

/// A child may go on with its parent's connections, unless another thread was changing them.
///
/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_parent() {
    let kept = CONNECTIONS.try_with(|connections| {
        for connection in connections {
            connection.feedback.forget_frames();
        }
    });
    if kept.is_none() {
        // SAFETY: the caller's promise. The half-changed list is leaked.
        unsafe { CONNECTIONS.take_over(|connections| core::ptr::write(connections, Vec::new())) };
    }
}
