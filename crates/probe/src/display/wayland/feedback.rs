//! Asks the compositor when each frame was shown, by `wp_presentation`.
//!
//! The probe's objects have an event queue of their own. The program's own reading of the socket fills it,
//! and the program's own flushes send the requests. The registry is asked for as the program connects, so its
//! answer is there after the round trip that every client begins with.
//!
//! Invariant: a [`Feedback`] is used only while the program is inside a call with its display, which is
//! therefore alive. One whose display was closed unseen is never touched again.

use super::protocol::{self, Dispatcher, Interface, Message, Proxy};
use crate::core::presents::Frame;
use crate::core::sys;
use crate::core::thread::Thread;
use crate::display::frames;
use crate::display::hooks::real;
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::cell::RefCell;
use core::ffi::{CStr, c_int};
use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;
use framelight_wire::clock::{monotonic_ns, read_together};

const GET_REGISTRY: usize = 1;
const BIND: usize = 0;
const ASK_FOR_FEEDBACK: usize = 1;
/// A program that never reads its socket never lets an answer in.
const MOST_ASKED: usize = 256;

/// How often the probe has dispatched any events.
pub static COLLECTIONS: AtomicU64 = AtomicU64::new(0);

enum Event {
    /// The compositor has `wp_presentation`, under this number.
    Offered {
        name: u32,
    },
    Clock(libc::clockid_t),
    Presented {
        feedback: usize,
        time_ns: u64,
        refresh_ns: u32,
    },
    Discarded {
        feedback: usize,
    },
}

type Inbox = RefCell<Vec<Event>>;

/// The dispatcher of all the probe's objects.
unsafe extern "C" fn receive(
    inbox: usize,
    proxy: usize,
    opcode: u32,
    _: *const Message,
    arguments: *const usize,
) -> c_int {
    // SAFETY: libwayland passes the arguments that the interface lists, and the inbox outlives its proxies.
    unsafe {
        let number = |index| arguments.add(index).cast::<u32>().read();
        let event = match (protocol::interface_of(proxy), opcode) {
            (b"wl_registry", 0) => {
                let interface = arguments.add(1).read();
                if interface == 0 || CStr::from_ptr(interface as _) != protocol::PRESENTATION_NAME {
                    return 0;
                }
                Event::Offered { name: number(0) }
            }
            (b"wp_presentation", 0) => Event::Clock(number(0) as libc::clockid_t),
            (b"wp_presentation_feedback", 1) => {
                let seconds = u64::from(number(0)) << 32 | u64::from(number(1));
                let time_ns = seconds.saturating_mul(1_000_000_000).saturating_add(number(2).into());
                Event::Presented { feedback: proxy, time_ns, refresh_ns: number(3) }
            }
            (b"wp_presentation_feedback", 2) => Event::Discarded { feedback: proxy },
            _ => return 0,
        };
        (*(inbox as *const Inbox)).borrow_mut().push(event);
    }
    0
}

fn to_monotonic_ns(clock: libc::clockid_t, time_ns: u64) -> Option<u64> {
    if matches!(clock, libc::CLOCK_MONOTONIC | libc::CLOCK_MONOTONIC_COARSE) {
        return Some(time_ns);
    }
    let read_clock = || sys::clock_ns(clock).ok_or(());
    let (now_ns, now_by_clock_ns) = read_together(monotonic_ns, read_clock).ok()?;
    now_ns.checked_add(time_ns)?.checked_sub(now_by_clock_ns)
}

pub struct Feedback {
    display: usize,
    queue: usize,
    registry: Option<usize>,
    presentation: Option<usize>,
    clock: Option<libc::clockid_t>,
    /// The objects that await an answer. One that was inherited by a fork has no frame.
    asked: Vec<(usize, Option<Frame>)>,
    /// It is boxed, since the proxies hold its address.
    inbox: Box<Inbox>,
}

impl Feedback {
    /// # Safety
    /// The display has just connected, and the caller keeps the invariant.
    pub unsafe fn start(display: usize) -> Option<Self> {
        // SAFETY: the caller's promise. A wrapper puts the registry on the queue from its first moment.
        unsafe {
            let queue = real::wl_display_create_queue(display);
            if queue == 0 {
                return None;
            }
            let mut feedback = Self {
                display,
                queue,
                registry: None,
                presentation: None,
                clock: None,
                asked: Vec::new(),
                inbox: Box::default(),
            };
            let wrapper = real::wl_proxy_create_wrapper(display);
            if wrapper != 0 {
                real::wl_proxy_set_queue(wrapper, queue);
                feedback.registry = feedback.create(wrapper, GET_REGISTRY, &mut [0], &protocol::REGISTRY);
                real::wl_proxy_wrapper_destroy(wrapper);
            }
            Some(feedback)
        }
    }

    /// Makes a request that creates an object.
    ///
    /// # Safety
    /// `parent` is on the probe's queue, and `arguments` are those of the request.
    unsafe fn create(
        &self,
        parent: usize,
        opcode: usize,
        arguments: &mut [usize],
        interface: &'static Interface,
    ) -> Option<usize> {
        let arguments = arguments.as_mut_ptr() as usize;
        let interface = core::ptr::from_ref(interface) as usize;
        let inbox = core::ptr::from_ref(&*self.inbox) as usize;
        // SAFETY: the caller's promises.
        unsafe {
            let proxy =
                real::wl_proxy_marshal_array_constructor_versioned(parent, opcode, arguments, interface, 1);
            if proxy == 0 {
                return None;
            }
            real::wl_proxy_add_dispatcher(proxy, receive as Dispatcher as usize, inbox, 0);
            Some(proxy)
        }
    }

    /// Asks about the commit that the program is about to make.
    pub fn ask(&mut self, surface: Proxy, frame: Frame) {
        let Some(presentation) = self.presentation.filter(|_| self.asked.len() < MOST_ASKED) else { return };
        let arguments = &mut [surface.address, 0];
        // SAFETY: by the invariant, and the program is using the surface.
        let created = unsafe { self.create(presentation, ASK_FOR_FEEDBACK, arguments, &protocol::FEEDBACK) };
        if let Some(feedback) = created {
            self.asked.push((feedback, Some(frame)));
        }
    }

    /// Handles the events that have been read already.
    pub fn collect(&mut self, thread: Thread) {
        if self.clock.is_some() && self.asked.is_empty() {
            return;
        }
        // SAFETY: by the invariant.
        let count = unsafe { real::wl_display_dispatch_queue_pending(self.display, self.queue) } as c_int;
        if count > 0 {
            COLLECTIONS.fetch_add(1, Relaxed);
        }
        for event in self.inbox.take() {
            match event {
                Event::Offered { name } => self.bind(name),
                Event::Clock(clock) => self.clock = Some(clock),
                Event::Presented { feedback, time_ns, refresh_ns } => {
                    let frame = self.finish(feedback);
                    let displayed_ns = self.clock.and_then(|clock| to_monotonic_ns(clock, time_ns));
                    if let (Some(frame), Some(1..)) = (frame, displayed_ns) {
                        frames::report(thread, frame, displayed_ns, Some(refresh_ns.into()));
                    }
                }
                Event::Discarded { feedback } => {
                    if let Some(frame) = self.finish(feedback) {
                        frames::report(thread, frame, None, None);
                    }
                }
            }
        }
    }

    fn bind(&mut self, name: u32) {
        let (Some(registry), None) = (self.registry, self.presentation) else { return };
        let arguments = &mut [name as usize, protocol::PRESENTATION_NAME.as_ptr() as usize, 1, 0];
        // SAFETY: by the invariant.
        self.presentation = unsafe { self.create(registry, BIND, arguments, &protocol::PRESENTATION) };
    }

    fn finish(&mut self, feedback: usize) -> Option<Frame> {
        let place = self.asked.iter().position(|&(asked, _)| asked == feedback)?;
        // SAFETY: by the invariant, and the proxy leaves the list.
        unsafe { real::wl_proxy_destroy(feedback) };
        self.asked.swap_remove(place).1
    }

    pub fn forget_frames(&mut self) {
        for (_, frame) in &mut self.asked {
            *frame = None;
        }
    }

    /// Frees the probe's objects, as the program is about to disconnect. It sends nothing.
    pub fn close(self) {
        let feedbacks = self.asked.iter().map(|&(feedback, _)| feedback);
        // SAFETY: by the invariant, and the queue goes after all its proxies.
        unsafe {
            for proxy in feedbacks.chain(self.presentation).chain(self.registry) {
                real::wl_proxy_destroy(proxy);
            }
            real::wl_event_queue_destroy(self.queue);
        }
    }
}
