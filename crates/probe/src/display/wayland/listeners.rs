//! Sees the events of the program's keyboards, pointers and touch screens on their way to its listeners.
//!
//! A proxy has a table of functions, or a dispatcher and a value for it. The probe installs a dispatcher of
//! its own, and leaves the program's table or value in its place: programs compare it with their own to
//! recognise their proxies.

use super::protocol::{self, Dispatcher, Message};
use crate::core::process;
use crate::display::hooks::real;
use crate::display::input;
use crate::display::linking::Call;
use core::ffi::{CStr, c_int};
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::{AcqRel, Acquire};
use framelight_wire::display::InputKind;

/// libwayland's limit on the arguments of an event.
const MOST_ARGUMENTS: usize = 20;

/// The dispatchers of language bindings, and the probe's stand-in for each.
static DISPATCHERS: [AtomicUsize; 4] = [const { AtomicUsize::new(0) }; 4];
const STAND_INS: [Dispatcher; 4] = [stand_in::<0>, stand_in::<1>, stand_in::<2>, stand_in::<3>];

/// The input in an event, of which `number` gives the arguments.
fn parse(interface: &[u8], opcode: u32, number: impl Fn(usize) -> u32) -> Option<(InputKind, u32)> {
    const RELEASED: u32 = 0;
    Some(match (interface, opcode) {
        (b"wl_keyboard", 3) if number(3) != RELEASED => (InputKind::Key, number(1)),
        (b"wl_pointer", 3) if number(3) != RELEASED => (InputKind::Button, number(1)),
        (b"wl_pointer", 4) => (InputKind::Scroll, number(0)),
        (b"wl_pointer" | b"wl_touch", 2) => (InputKind::Motion, number(0)),
        (b"wl_touch", 0) => (InputKind::Touch, number(1)),
        (b"zwp_relative_pointer_v1", 0) => {
            let time_us = u64::from(number(0)) << 32 | u64::from(number(1));
            (InputKind::Motion, (time_us / 1000) as u32)
        }
        _ => return None,
    })
}

/// # Safety
/// `proxy` is live.
unsafe fn is_followed(call: Call, proxy: usize) -> bool {
    // SAFETY: the caller's promise.
    let interface = unsafe { protocol::interface_of(proxy) };
    matches!(interface, b"wl_keyboard" | b"wl_pointer" | b"wl_touch" | b"zwp_relative_pointer_v1")
        && call.is_usual()
        && process::may_record()
}

/// # Safety
/// These are the arguments of a dispatcher.
unsafe fn note(proxy: usize, opcode: u32, arguments: *const usize) {
    // SAFETY: the caller's promise, and only arguments that the event has are read.
    let parsed = unsafe {
        parse(protocol::interface_of(proxy), opcode, |index| arguments.add(index).cast::<u32>().read())
    };
    if let Some((kind, time_ms)) = parsed {
        input::note(input::Event { kind, time_ms, route: proxy });
    }
}

/// Calls the function in the program's table, as libwayland would. No argument is a floating-point number.
unsafe extern "C" fn call_listener(
    table: usize,
    proxy: usize,
    opcode: u32,
    message: *const Message,
    arguments: *const usize,
) -> c_int {
    type Listener = Option<unsafe extern "C" fn(usize, usize, ...)>;
    // SAFETY: libwayland passes a word for each letter of the signature, and the table has each event.
    unsafe {
        note(proxy, opcode, arguments);
        let signature = CStr::from_ptr((*message).signature).to_bytes();
        let count = signature.iter().filter(|letter| letter.is_ascii_alphabetic()).count();
        let mut words = [0usize; MOST_ARGUMENTS];
        arguments.copy_to_nonoverlapping(words.as_mut_ptr(), count.min(MOST_ARGUMENTS));
        let [a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t] = words;
        // libwayland too aborts at an event that has no function.
        let Some(listener) = (table as *const Listener).add(opcode as usize).read() else { libc::abort() };
        let data = real::wl_proxy_get_user_data(proxy);
        listener(data, proxy, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t);
    }
    0
}

unsafe extern "C" fn stand_in<const SLOT: usize>(
    implementation: usize,
    proxy: usize,
    opcode: u32,
    message: *const Message,
    arguments: *const usize,
) -> c_int {
    // SAFETY: these are a dispatcher's arguments, and the slot was filled before this was installed.
    unsafe {
        note(proxy, opcode, arguments);
        let dispatcher = core::mem::transmute::<usize, Dispatcher>(DISPATCHERS[SLOT].load(Acquire));
        dispatcher(implementation, proxy, opcode, message, arguments)
    }
}

/// # Safety
/// The program is calling `wl_proxy_add_listener` with these arguments.
pub unsafe fn add_listener(call: Call, proxy: usize, table: usize, data: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe {
        if table == 0 || !is_followed(call, proxy) {
            return call.forward();
        }
        real::wl_proxy_add_dispatcher(proxy, call_listener as Dispatcher as usize, table, data)
    }
}

/// # Safety
/// The program is calling `wl_proxy_add_dispatcher` with these arguments.
pub unsafe fn add_dispatcher(
    call: Call,
    proxy: usize,
    dispatcher: usize,
    implementation: usize,
    data: usize,
) -> usize {
    // SAFETY: the caller's promise.
    if dispatcher == 0 || !unsafe { is_followed(call, proxy) } {
        return call.forward();
    }
    for (slot, stand_in) in DISPATCHERS.iter().zip(STAND_INS) {
        if slot.compare_exchange(0, dispatcher, AcqRel, Acquire).err().is_none_or(|held| held == dispatcher) {
            // SAFETY: the caller's promise.
            return unsafe { real::wl_proxy_add_dispatcher(proxy, stand_in as usize, implementation, data) };
        }
    }
    call.forward()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_press_is_input_and_a_release_is_not() {
        let key = |state| parse(b"wl_keyboard", 3, |index| [9, 1234, 30, state][index]);
        assert_eq!([key(1), key(0)], [Some((InputKind::Key, 1234)), None]);
    }

    #[test]
    fn relative_motion_is_stamped_in_microseconds() {
        let motion = parse(b"zwp_relative_pointer_v1", 0, |index| [1, 704][index]);
        assert_eq!(motion, Some((InputKind::Motion, 4_294_968)));
    }
}
