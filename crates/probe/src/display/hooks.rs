//! The functions of the window systems' libraries that are wrapped, and those that the probe calls itself.
//!
//! They all take integers and pointers, so each argument is passed on as a whole word. The upper part of a
//! narrower one may be anything. A variadic function gets as many words as any request can have.

#![allow(non_snake_case)]

use super::linking::{Call, Function, Library};
use super::wayland::{self, Request};
use super::x11::{self, Put};
use crate::arch;
use crate::core::display_sockets::await_reply;

static XCB: Library = Library::new(c"libxcb.so.1");
static XCB_SHM: Library = Library::new(c"libxcb-shm.so.0");
static XCB_PRESENT: Library = Library::new(c"libxcb-present.so.0");
static XLIB: Library = Library::new(c"libX11.so.6");
static XEXT: Library = Library::new(c"libXext.so.6");
static XV: Library = Library::new(c"libXv.so.1");
static WAYLAND: Library = Library::new(c"libwayland-client.so.0");

type Real = unsafe extern "C" fn(usize, ...) -> usize;

macro_rules! hook {
    ($library:ident, $find:ident, $name:ident($($argument:ident),+), $handler:expr) => {
        mod $name {
            use super::*;

            pub static FUNCTION: Function =
                Function::new(concat!(stringify!($name), "\0"), &$library, || $name as *const () as usize);

            #[cfg_attr(not(test), unsafe(no_mangle))]
            unsafe extern "C" fn $name($($argument: usize),+) -> usize {
                // There is none only behind a weak reference, which would have been null without the probe.
                let Some(real) = FUNCTION.$find(arch::return_address()) else { return 0 };
                // SAFETY: `real` is the function that the program called with these arguments.
                let forwarder = || unsafe { core::mem::transmute::<usize, Real>(real)($($argument),+) };
                #[allow(unused_unsafe)]
                // SAFETY: a handler asks only that the program's arguments be valid for the real function.
                let handler: &dyn Fn(Call) -> usize = unsafe { &$handler };
                handler(Call { function: &FUNCTION, real, forwarder: &forwarder })
            }
        }
    };
}

/// Each row has a library, the method that finds the real function, names, their arguments and a handler.
macro_rules! hooks {
    ($($library:ident.$find:ident: [$($name:ident),+] $arguments:tt => $handler:expr;)*) => {
        $($(hook!($library, $find, $name $arguments, $handler);)+)*

        pub static HOOKED: &[&Function] = &[$($(&$name::FUNCTION,)+)*];
    };
}

hooks! {
    XCB.real_for_connecting: [xcb_connect, xcb_connect_to_fd](place, other) => x11::connect;
    XCB.real_for_connecting: [xcb_connect_to_display_with_auth_info](name, authority, screen) => x11::connect;
    XCB.real: [xcb_disconnect](connection) => |call| x11::disconnect(call, connection);

    XCB.real: [xcb_poll_for_event, xcb_poll_for_queued_event, xcb_wait_for_event](connection)
        => |call| x11::note_event(call.forward());
    XCB.real: [xcb_poll_for_special_event](connection, queue) => |call| x11::note_event(call.forward());
    XCB.real: [xcb_wait_for_special_event](connection, queue)
        => |call| x11::note_event(await_reply(|| call.forward()));
    XCB.real: [xcb_wait_for_reply, xcb_wait_for_reply64](connection, request, error)
        => |call| await_reply(|| call.forward());
    XCB.real: [xcb_request_check](connection, cookie) => |call| await_reply(|| call.forward());

    XCB.real: [xcb_create_window, xcb_create_window_checked, xcb_create_window_aux, xcb_create_window_aux_checked]
        (connection, depth, window, parent, x, y, width, height, border, class, visual, mask, values)
        => |call| {
            x11::add_window(window);
            call.forward()
        };
    XLIB.real: [XCreateWindow](display, parent, x, y, width, height, border, depth, class, visual, mask, values)
        => |call| x11::add_window(call.forward());
    XLIB.real: [XCreateSimpleWindow](display, parent, x, y, width, height, border, border_pixel, background)
        => |call| x11::add_window(call.forward());
    XCB.real: [xcb_destroy_window, xcb_destroy_window_checked](connection, window)
        => |call| x11::destroy_window(call, window);
    XLIB.real: [XDestroyWindow](display, window) => |call| x11::destroy_window(call, window);

    XLIB.real: [XPutImage](display, drawable, gc, image, from_x, from_y, x, y, width, height)
        => |call| x11::put(call, Put::new(drawable, x, y, width, height));
    XLIB.real: [XCopyArea](display, source, drawable, gc, from_x, from_y, width, height, x, y)
        => |call| x11::put(call, Put::new(drawable, x, y, width, height));
    XEXT.real: [XShmPutImage](display, drawable, gc, image, from_x, from_y, x, y, width, height, sends_event)
        => |call| x11::put(call, Put::new(drawable, x, y, width, height));
    XV.real: [XvPutImage]
        (display, port, drawable, gc, image, from_x, from_y, from_width, from_height, x, y, width, height)
        => |call| x11::put(call, Put::new(drawable, x, y, width, height));
    XV.real: [XvShmPutImage]
        (display, port, drawable, gc, image, from_x, from_y, from_width, from_height, x, y, width, height,
            sends_event)
        => |call| x11::put(call, Put::new(drawable, x, y, width, height));
    XCB.real: [xcb_put_image, xcb_put_image_checked]
        (connection, format, drawable, gc, width, height, x, y, left_pad, depth, bytes, data)
        => |call| x11::put(call, Put::new(drawable, x, y, width, height));
    XCB.real: [xcb_copy_area, xcb_copy_area_checked]
        (connection, source, drawable, gc, from_x, from_y, x, y, width, height)
        => |call| x11::put(call, Put::new(drawable, x, y, width, height));
    XCB_SHM.real: [xcb_shm_put_image, xcb_shm_put_image_checked]
        (connection, drawable, gc, total_width, total_height, from_x, from_y, width, height, x, y, depth, format,
            sends_event, segment, offset)
        => |call| x11::put(call, Put::new(drawable, x, y, width, height));
    XCB_PRESENT.real: [xcb_present_pixmap, xcb_present_pixmap_checked]
        (connection, window, pixmap, serial, valid, update, x, y, crtc, wait_fence, idle_fence, options, msc,
            divisor, remainder, count, notifies)
        => |call| x11::present_pixmap(call, window as u32, serial as u32);
    XCB_PRESENT.real: [xcb_present_pixmap_synced, xcb_present_pixmap_synced_checked]
        (connection, window, pixmap, serial, valid, update, x, y, crtc, acquire, release, acquire_point,
            release_point, options, msc, divisor, remainder, count, notifies)
        => |call| x11::present_pixmap(call, window as u32, serial as u32);

    WAYLAND.real_for_connecting: [wl_display_connect, wl_display_connect_to_fd](place) => wayland::connect;
    WAYLAND.real: [wl_display_disconnect](display) => |call| wayland::disconnect(call, display);
    WAYLAND.real: [wl_display_read_events](display) => |call| wayland::after_reading(display, call.forward());
    WAYLAND.real: [wl_display_dispatch](display) => |call| wayland::dispatch(call, display);
    WAYLAND.real: [wl_display_dispatch_queue](display, queue) => |call| wayland::dispatch(call, display);
    WAYLAND.real: [wl_display_roundtrip](display)
        => |call| wayland::after_reading(display, await_reply(|| call.forward()));
    WAYLAND.real: [wl_display_roundtrip_queue](display, queue)
        => |call| wayland::after_reading(display, await_reply(|| call.forward()));

    WAYLAND.real: [wl_proxy_add_listener](proxy, listener, data)
        => |call| wayland::add_listener(call, proxy, listener, data);
    WAYLAND.real: [wl_proxy_add_dispatcher](proxy, dispatcher, implementation, data)
        => |call| wayland::add_dispatcher(call, proxy, dispatcher, implementation, data);
    WAYLAND.real: [wl_proxy_marshal_flags]
        (proxy, opcode, interface, version, flags, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
        => |call| wayland::marshal(call, Request::parse(proxy, opcode, [a, b].as_ptr()));
    WAYLAND.real: [wl_proxy_marshal_constructor_versioned]
        (proxy, opcode, interface, version, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
        => |call| wayland::marshal(call, Request::parse(proxy, opcode, [a, b].as_ptr()));
    WAYLAND.real: [wl_proxy_marshal_constructor]
        (proxy, opcode, interface, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
        => |call| wayland::marshal(call, Request::parse(proxy, opcode, [a, b].as_ptr()));
    WAYLAND.real: [wl_proxy_marshal](proxy, opcode, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p, q, r, s, t)
        => |call| wayland::marshal(call, Request::parse(proxy, opcode, [a, b].as_ptr()));
    WAYLAND.real: [wl_proxy_marshal_array_flags](proxy, opcode, interface, version, flags, arguments)
        => |call| wayland::marshal(call, Request::parse(proxy, opcode, arguments as _));
    WAYLAND.real: [wl_proxy_marshal_array, wl_proxy_marshal_array_constructor,
        wl_proxy_marshal_array_constructor_versioned](proxy, opcode, arguments, interface, version)
        => |call| wayland::marshal(call, Request::parse(proxy, opcode, arguments as _));
}

/// Defines the probe's own way to some functions. Each gives 0 if its library is not loaded.
macro_rules! own_calls {
    ($($library:ident: $name:ident($($argument:ident),+);)*) => {
        pub mod real {
            use super::*;

            $(
                mod $name {
                    use super::*;

                    pub static FUNCTION: Function =
                        Function::new(concat!(stringify!($name), "\0"), &$library, || 0);
                }

                /// # Safety
                /// As for the function of this name.
                pub unsafe fn $name($($argument: usize),+) -> usize {
                    let Some(real) = $name::FUNCTION.usual() else { return 0 };
                    // SAFETY: the caller's promise.
                    unsafe { core::mem::transmute::<usize, Real>(real)($($argument),+) }
                }
            )*

            pub(super) static CALLED: &[&Function] = &[$(&$name::FUNCTION,)*];
        }
    };
}

own_calls! {
    XCB: xcb_connection_has_error(connection);
    XCB: xcb_get_file_descriptor(connection);
    XCB: xcb_get_setup(connection);
    WAYLAND: wl_display_create_queue(display);
    WAYLAND: wl_display_dispatch_queue_pending(display, queue);
    WAYLAND: wl_display_get_fd(display);
    WAYLAND: wl_event_queue_destroy(queue);
    WAYLAND: wl_proxy_add_dispatcher(proxy, dispatcher, implementation, data);
    WAYLAND: wl_proxy_create_wrapper(proxy);
    WAYLAND: wl_proxy_destroy(proxy);
    WAYLAND: wl_proxy_get_user_data(proxy);
    WAYLAND: wl_proxy_marshal_array_constructor_versioned(proxy, opcode, arguments, interface, version);
    WAYLAND: wl_proxy_set_queue(proxy, queue);
    WAYLAND: wl_proxy_wrapper_destroy(wrapper);
}

pub fn all() -> impl Iterator<Item = &'static Function> {
    HOOKED.iter().chain(real::CALLED).copied()
}
