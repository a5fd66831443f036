//! Which calls are only forwarded while the recording is paused.
//!
//! The others are recorded as ever, and the recorder drops those that it does not need. So the probe's hooks keep
//! up with contexts, windows and command buffers, and recording can start again at any moment.

use super::process;
use core::sync::atomic::AtomicU8;
use core::sync::atomic::Ordering::Relaxed;
use framelight_api::{FUNCTION_COUNT, FUNCTIONS};

const UNKNOWN: u8 = 0;
const SKIPPED: u8 = 1;
const FOLLOWED: u8 = 2;

/// By function. Each is worked out at its first call in a pause.
static TREATMENTS: [AtomicU8; FUNCTION_COUNT] = [const { AtomicU8::new(UNKNOWN) }; FUNCTION_COUNT];

#[inline(always)]
pub fn skips(function: usize) -> bool {
    if !process::is_paused() {
        return false;
    }
    match TREATMENTS[function].load(Relaxed) {
        SKIPPED => true,
        FOLLOWED => false,
        _ => learn(function),
    }
}

#[cold]
#[inline(never)]
fn learn(function: usize) -> bool {
    let is_skipped = FUNCTIONS[function].is_skipped_while_paused();
    TREATMENTS[function].store(if is_skipped { SKIPPED } else { FOLLOWED }, Relaxed);
    is_skipped
}
