//! libwayland's types, the requests that matter, and the three interfaces that the probe speaks itself.

use core::ffi::{CStr, c_char, c_int};

/// `wl_message`.
#[repr(C)]
pub struct Message {
    name: *const c_char,
    pub signature: *const c_char,
    types: *const usize,
}

/// `wl_interface`.
#[repr(C)]
pub struct Interface {
    name: *const c_char,
    version: c_int,
    request_count: c_int,
    requests: *const Message,
    event_count: c_int,
    events: *const Message,
}

// SAFETY: both only ever point to constants.
unsafe impl Sync for Message {}
// SAFETY: as above.
unsafe impl Sync for Interface {}

/// `wl_dispatcher_func_t`. Each argument of the event is a word, of which a number fills the lower half.
pub type Dispatcher = unsafe extern "C" fn(
    implementation: usize,
    proxy: usize,
    opcode: u32,
    message: *const Message,
    arguments: *const usize,
) -> c_int;

/// The start of `wl_proxy`, which has not changed since version 1.0. The function that gives a proxy's
/// display came only with 1.23.
#[repr(C)]
struct ProxyStart {
    interface: *const Interface,
    implementation: usize,
    id: u32,
    display: usize,
}

/// An object of the program's. A driver uses wrappers, which have other addresses and the same id.
#[derive(Clone, Copy)]
pub struct Proxy {
    pub address: usize,
    pub id: u32,
    pub display: usize,
}

impl Proxy {
    /// # Safety
    /// `address` is that of a live proxy.
    pub unsafe fn at(address: usize) -> Self {
        let start = address as *const ProxyStart;
        // SAFETY: the caller's promise.
        unsafe { Self { address, id: (*start).id, display: (*start).display } }
    }
}

/// # Safety
/// `proxy` is live for as long as the name is used.
pub unsafe fn interface_of<'a>(proxy: usize) -> &'a [u8] {
    // SAFETY: the caller's promise, and every interface has a name.
    unsafe { CStr::from_ptr((*(*(proxy as *const ProxyStart)).interface).name) }.to_bytes()
}

/// A cursor and a dragged icon have neither.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Window,
    Subsurface,
}

#[derive(Clone, Copy)]
pub enum Action {
    GiveRole(Role),
    Attach { has_buffer: bool },
    Commit,
    Destroy,
}

/// A request that concerns a `wl_surface`.
#[derive(Clone, Copy)]
pub struct Request {
    pub surface: Proxy,
    pub action: Action,
}

impl Request {
    /// # Safety
    /// The program is making this request, and `arguments` has its first two, if it has any.
    pub unsafe fn parse(proxy: usize, opcode: usize, arguments: *const usize) -> Option<Self> {
        // SAFETY: the caller's promises. Each argument that is read is an object in its protocol.
        unsafe {
            let give_role = |role| (arguments.add(1).read(), Action::GiveRole(role));
            let (surface, action) = match (interface_of(proxy), opcode as u32) {
                (b"wl_surface", 0) => (proxy, Action::Destroy),
                (b"wl_surface", 1) => (proxy, Action::Attach { has_buffer: arguments.read() != 0 }),
                (b"wl_surface", 6) => (proxy, Action::Commit),
                // These are `get_xdg_surface`, `get_shell_surface`, `get_layer_surface` and `surface_create`.
                (b"xdg_wm_base" | b"zxdg_shell_v6", 2)
                | (b"wl_shell" | b"zwlr_layer_shell_v1" | b"ivi_application", 0) => give_role(Role::Window),
                (b"wl_subcompositor", 1) => give_role(Role::Subsurface),
                _ => return None,
            };
            (surface != 0).then(|| Self { surface: Proxy::at(surface), action })
        }
    }
}

/// libwayland checks no object against a type that is null.
static ANY_TYPES: [usize; 8] = [0; 8];

const fn message(name: &'static CStr, signature: &'static CStr) -> Message {
    Message { name: name.as_ptr(), signature: signature.as_ptr(), types: ANY_TYPES.as_ptr() }
}

const fn interface(
    name: &'static CStr,
    requests: &'static [Message],
    events: &'static [Message],
) -> Interface {
    Interface {
        name: name.as_ptr(),
        version: 1,
        request_count: requests.len() as c_int,
        requests: requests.as_ptr(),
        event_count: events.len() as c_int,
        events: events.as_ptr(),
    }
}

static REGISTRY_REQUESTS: [Message; 1] = [message(c"bind", c"usun")];
static REGISTRY_EVENTS: [Message; 2] = [message(c"global", c"usu"), message(c"global_remove", c"u")];
pub static REGISTRY: Interface = interface(c"wl_registry", &REGISTRY_REQUESTS, &REGISTRY_EVENTS);

pub const PRESENTATION_NAME: &CStr = c"wp_presentation";
static PRESENTATION_REQUESTS: [Message; 2] = [message(c"destroy", c""), message(c"feedback", c"on")];
static PRESENTATION_EVENTS: [Message; 1] = [message(c"clock_id", c"u")];
/// In version 1, a display whose rate varies has a period of 0.
pub static PRESENTATION: Interface =
    interface(PRESENTATION_NAME, &PRESENTATION_REQUESTS, &PRESENTATION_EVENTS);

static FEEDBACK_EVENTS: [Message; 3] =
    [message(c"sync_output", c"o"), message(c"presented", c"uuuuuuu"), message(c"discarded", c"")];
pub static FEEDBACK: Interface = interface(c"wp_presentation_feedback", &[], &FEEDBACK_EVENTS);
