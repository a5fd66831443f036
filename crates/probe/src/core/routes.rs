//! Which real function each shim calls.
//!
//! One name can stand for several functions in a process: another preloaded library's, glvnd's, a
//! bundled ANGLE's. Each gets a route of its own, so that a pointer leads exactly where it would
//! have led. Route 0 is the one that linking takes; lookups fill the others.

use crate::core::sys::KeepErrno;
use crate::core::{loader, memory, thread};
use crate::shim_addresses;
use core::sync::atomic::AtomicUsize;
use core::sync::atomic::Ordering::Relaxed;
use framelight_api::{FUNCTION_COUNT, FUNCTIONS};

pub const ROUTES: usize = 4;

static REAL: [[AtomicUsize; ROUTES]; FUNCTION_COUNT] =
    [const { [const { AtomicUsize::new(0) }; ROUTES] }; FUNCTION_COUNT];

/// One shim.
#[derive(Clone, Copy)]
pub struct Entry(u32);

impl Entry {
    pub const fn new(function: usize, route: usize) -> Self {
        Self((function * ROUTES + route) as u32)
    }

    #[inline(always)]
    pub fn function(self) -> usize {
        self.0 as usize / ROUTES
    }

    #[inline(always)]
    fn slot(self) -> &'static AtomicUsize {
        &REAL.as_flattened()[self.0 as usize]
    }
}

#[inline(always)]
pub fn real(entry: Entry) -> Option<usize> {
    known_real(entry).or_else(|| link(entry))
}

/// The same, if it need not be looked up.
#[inline(always)]
pub fn known_real(entry: Entry) -> Option<usize> {
    Some(entry.slot().load(Relaxed)).filter(|&real| real != 0)
}

/// Fails only for a weak reference, which would have been null had the probe not defined the name.
#[cold]
fn link(entry: Entry) -> Option<usize> {
    let _errno = KeepErrno::new();
    let real = loader::find_linked(FUNCTIONS[entry.function()].name)?;
    entry.slot().store(real, Relaxed);
    Some(real)
}

/// What to hand the program in place of `real`, which it looked up as `function`.
pub fn wrap(function: usize, real: usize) -> usize {
    let shims = shim_addresses(function);
    if shims.contains(&real) {
        return real;
    }
    if REAL[function][0].load(Relaxed) == real {
        return shims[0];
    }
    for (slot, shim) in REAL[function].iter().zip(shims).skip(1) {
        if slot.compare_exchange(0, real, Relaxed, Relaxed).err().is_none_or(|held| held == real) {
            return shim;
        }
    }
    thread::note_unrecorded(FUNCTIONS[function].name.as_bytes());
    real
}

/// Forgets the functions of libraries that have been unloaded: they may come back elsewhere.
pub fn forget_unmapped() {
    let mut last_mapped_page = 0;
    for slot in REAL.as_flattened() {
        let real = slot.load(Relaxed);
        let page = real / memory::PAGE_BYTES;
        if real != 0 && page != last_mapped_page {
            if memory::kernel_can_read(real) {
                last_mapped_page = page;
            } else {
                slot.store(0, Relaxed);
            }
        }
    }
}
