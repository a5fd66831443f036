//! Tells the recorder where the program creates objects.
//!
//! A whole stack is needed, since the nearest caller is often a loader or a wrapper. But a program may make
//! thousands of objects in a frame, and a copy of the stack takes a microsecond here and far more in the
//! recorder. So calls are sorted into *sites*, by their function, their return address and the depth of the
//! stack, which takes no unwinding. Every call gets a remark with its site. A site's first calls each get a copy
//! of the stack, and later ones ever more seldom, so the copies grow only with the logarithm of the calls.
//!
//! The later ones are picked by chance, because two paths through the program may share a site, and a fixed
//! rhythm could fall on one of them every time.

use super::local::Observed;
use super::{link, stacks};
use crate::core::caller::{self, Return};
use crate::core::marks::remark;
use crate::core::sys::KeepErrno;
use crate::core::thread::Thread;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
use framelight_wire::clock::Ticks;
use framelight_wire::remark::{Observation, Origin};
use framelight_wire::waits::{Event, Object};

/// So many calls of a site each get a copy. Call number `n` after those gets one with a chance of this in `n`.
const CALLS_ALWAYS_COPIED: u64 = 32;
/// These keep a thread that is loading from taking all of the board's slots.
const NEW_SITE_INTERVAL_US: u64 = 1000;
const NEW_SITE_BURST: u64 = 96;
const KNOWN_SITE_INTERVAL_US: u64 = 4000;
const KNOWN_SITE_BURST: u64 = 64;

/// A site that takes another's place starts from 0. Threads that race for one only make a copy more or less.
struct Counter {
    site: AtomicU32,
    calls: AtomicU32,
}

static COUNTERS: [Counter; 4096] =
    [const { Counter { site: AtomicU32::new(0), calls: AtomicU32::new(0) } }; _];

fn mix(word: u64) -> u64 {
    let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
    (product >> 64) as u64 ^ product as u64
}

/// Counts the call, and returns the number of its copy of the stack, or 0 if it gets none.
fn copy_stack(thread: Observed, site: u32) -> u32 {
    let counter = &COUNTERS[site as usize % COUNTERS.len()];
    let earlier = if counter.site.load(Relaxed) == site { counter.calls.load(Relaxed) } else { 0 };
    if earlier > 0 {
        counter.calls.store(earlier.saturating_add(1), Relaxed);
        if mix(mix(u64::from(site) << 32 | u64::from(earlier))) % u64::from(earlier) >= CALLS_ALWAYS_COPIED {
            return 0;
        }
    }
    let now = link::now();
    let may_copy = if earlier == 0 {
        thread.local.new_sites.take(now, thread.ticks_in(NEW_SITE_INTERVAL_US), NEW_SITE_BURST)
    } else {
        thread.local.known_sites.take(now, thread.ticks_in(KNOWN_SITE_INTERVAL_US), KNOWN_SITE_BURST)
    };
    let origin = Origin { site, copy: now.0 as u32 | 1 };
    if !may_copy || !send_stack(thread, now, origin) {
        return 0;
    }
    // A site counts as known only once the recorder has a stack of it.
    if earlier == 0 {
        counter.site.store(site, Relaxed);
        counter.calls.store(1, Relaxed);
    }
    origin.copy
}

fn send_stack(thread: Observed, now: Ticks, origin: Origin) -> bool {
    let Some(slot) = stacks::copy_own(thread, Object::None) else { return false };
    let is_sent = thread.send(now, Event::Creation { slot, origin });
    if !is_sent {
        thread.board.free_stack_slot(slot);
    }
    is_sent
}

/// The program's call of the function with this number has just returned.
#[inline(never)]
pub fn note_creation(thread: Thread, function: usize) {
    let _errno = KeepErrno::new();
    let Some(observed) = Observed::current() else { return };
    let Some(Return { address, frame }) = caller::return_to_program() else { return };
    let site = mix(mix(mix(function as u64) ^ address) ^ frame) as u32;
    let copy = copy_stack(observed, site);
    remark(thread, Observation::Origin(Origin { site, copy }), &[]);
}
