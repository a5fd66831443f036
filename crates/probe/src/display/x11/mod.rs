//! Watches a program talk to an X server. Xlib reads its events through libxcb, so one set of hooks sees both.

mod events;
mod refresh;
mod windows;

use super::frames::{self, Sending, observe};
use super::hooks::real;
use super::input;
use super::linking::Call;
use crate::core::display_sockets::{self, Socket};
use crate::core::presents::{self, Frame};
use crate::core::sys::Lock;
use crate::core::thread::Thread;
use alloc::collections::{BTreeMap, VecDeque};
use events::{Completion, Event};
use framelight_wire::clock::monotonic_ns;
use refresh::{RefreshMeter, Sample};
use windows::{Origin, Windows};

/// A program that has not asked to be told of completions never is.
const MOST_IN_FLIGHT: usize = 64;
const MOST_METERS: usize = 64;

/// A pixmap that has been presented, and has not completed.
struct InFlight {
    window: u32,
    serial: u32,
    frame: Frame,
}

struct State {
    windows: Windows,
    in_flight: VecDeque<InFlight>,
    /// By window, since each may be on another display.
    meters: BTreeMap<u32, RefreshMeter>,
}

impl State {
    const fn new() -> Self {
        Self { windows: Windows::new(), in_flight: VecDeque::new(), meters: BTreeMap::new() }
    }

    fn add_in_flight(&mut self, pixmap: InFlight) {
        if self.in_flight.len() == MOST_IN_FLIGHT {
            self.in_flight.pop_front();
        }
        self.in_flight.push_back(pixmap);
    }

    /// Returns the completed frame, and the display's period.
    fn complete(&mut self, completion: Completion) -> Option<(Frame, Option<u64>)> {
        let Completion { window, serial, .. } = completion;
        let place = self.in_flight.iter().position(|sent| (sent.window, sent.serial) == (window, serial))?;
        let frame = self.in_flight.remove(place)?.frame;
        if completion.was_skipped {
            return Some((frame, None));
        }
        if self.meters.len() == MOST_METERS {
            self.meters.clear();
        }
        let sample = Sample { time_ns: completion.monotonic_ns, count: completion.msc };
        Some((frame, self.meters.entry(window).or_default().add(sample)))
    }
}

static STATE: Lock<State> = Lock::new(State::new());

fn with_state<R>(action: impl FnOnce(&mut State) -> R) -> Option<R> {
    observe(|_| STATE.with(action))
}

/// The start of `xcb_setup_t`.
#[repr(C)]
struct Setup {
    versions: [u32; 3],
    resource_id_base: u32,
    resource_id_mask: u32,
}

pub fn connect(call: Call) -> usize {
    let connection = call.forward();
    if connection == 0 || !call.is_usual() {
        return connection;
    }
    // SAFETY: libxcb has just made the connection, and one that has no error has a setup.
    observe(|_| unsafe {
        if real::xcb_connection_has_error(connection) as i32 != 0 {
            return;
        }
        if let Some(socket) = Socket::of(real::xcb_get_file_descriptor(connection) as i32) {
            display_sockets::add(socket);
        }
        if let Some(setup) = (real::xcb_get_setup(connection) as *const Setup).as_ref() {
            STATE.with(|state| state.windows.remove_range(setup.resource_id_base, setup.resource_id_mask));
        }
    });
    connection
}

pub fn disconnect(call: Call, connection: usize) -> usize {
    if connection != 0 && call.is_usual() {
        // SAFETY: the program's connection is still open.
        observe(|_| display_sockets::remove(unsafe { real::xcb_get_file_descriptor(connection) } as i32));
    }
    call.forward()
}

/// Looks at the event that libxcb is returning, if there is one, and passes it on.
pub fn note_event(address: usize) -> usize {
    if address == 0 {
        return 0;
    }
    // SAFETY: libxcb has allocated the fixed part, and after it as much as a generic event says that it has.
    let event = unsafe {
        let bytes = events::size(&*(address as *const [u8; events::FIXED_BYTES]));
        core::slice::from_raw_parts(address as *const u8, bytes)
    };
    match events::parse(event) {
        Some(Event::Input(event)) => input::note(event),
        Some(Event::Completion(completion)) => note_completion(completion),
        None => {}
    }
    address
}

fn note_completion(completion: Completion) {
    observe(|thread| {
        let Some((frame, refresh_ns)) = STATE.with(|state| state.complete(completion)) else { return };
        if completion.was_skipped {
            frames::report(thread, frame, None, None);
        } else if completion.monotonic_ns != 0 {
            frames::report(thread, frame, Some(completion.monotonic_ns), refresh_ns);
        }
    });
}

/// Returns its argument.
pub fn add_window(window: usize) -> usize {
    with_state(|state| state.windows.add(window as u32));
    window
}

pub fn destroy_window(call: Call, window: usize) -> usize {
    with_state(|state| state.windows.remove(window as u32));
    call.forward()
}

/// A rectangle of pixels on its way to a window or a pixmap.
pub struct Put {
    drawable: u32,
    origin: Origin,
    width: u16,
    height: u16,
}

impl Put {
    /// Each argument is cut to its size in the protocol.
    pub fn new(drawable: usize, x: usize, y: usize, width: usize, height: usize) -> Self {
        Self {
            drawable: drawable as u32,
            origin: (x as i16, y as i16),
            width: width as u16,
            height: height as u16,
        }
    }
}

fn sending<'a>(call: Call, fields: &'a [u8], values: &'a [u64], ends_frame_of: Option<u64>) -> Sending<'a> {
    let name = call.function.name.to_bytes();
    Sending { state: &call.function.declared, name, fields, api: "x11", values, ends_frame_of }
}

pub fn put(call: Call, Put { drawable, origin, width, height }: Put) -> usize {
    if presents::has_any() || Thread::is_in_call() {
        return call.forward();
    }
    let begun = with_state(|state| state.windows.begin_put(drawable, origin, monotonic_ns()));
    let Some(is_new_picture) = begun.flatten() else { return call.forward() };
    let (x, y) = origin;
    let fields = b"u32 window,i32 x,i32 y,u32 width,u32 height,";
    let values = [drawable.into(), x as u64, y as u64, width.into(), height.into()];
    let result = sending(call, fields, &values, is_new_picture.then_some(drawable.into())).record(call);
    with_state(|state| state.windows.end_put(drawable, monotonic_ns()));
    result
}

/// Each of these is a whole picture.
pub fn present_pixmap(call: Call, window: u32, serial: u32) -> usize {
    let is_in_call = Thread::is_in_call();
    let is_own_frame = !presents::has_any()
        && !is_in_call
        && with_state(|state| state.windows.contains(window)) == Some(true);
    observe(|_| {
        let frame =
            if is_own_frame { Some(Frame::ending_now(window.into())) } else { presents::claim(is_in_call) };
        if let Some(frame) = frame {
            STATE.with(|state| state.add_in_flight(InFlight { window, serial, frame }));
        }
    });
    if !is_own_frame {
        return call.forward();
    }
    sending(call, b"u32 window,u32 serial,", &[window.into(), serial.into()], Some(window.into()))
        .record(call)
}

/// A child may go on with its parent's windows, unless another thread was changing the list.
///
/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_parent() {
    if STATE.try_with(|state| state.in_flight.clear()).is_none() {
        // SAFETY: the caller's promise. The half-changed state is leaked.
        unsafe { STATE.take_over(|state| core::ptr::write(state, State::new())) };
    }
}
