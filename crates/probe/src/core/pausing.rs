//! Which calls are only forwarded while the recording is paused.
//!
//! The others are recorded as ever, and the recorder drops those that it does not need. So the probe's hooks keep
//! up with contexts, windows and command buffers, and recording can start again at any moment.

use super::process;
use framelight_api::{FUNCTION_COUNT, FUNCTIONS};

/// By function.
static IS_SKIPPED: [bool; FUNCTION_COUNT] = {
    let mut table = [false; FUNCTION_COUNT];
    let mut number = 0;
    while number < FUNCTION_COUNT {
        table[number] = FUNCTIONS[number].is_skipped_while_paused();
        number += 1;
    }
    table
};

#[inline(always)]
pub fn skips(function: usize) -> bool {
    process::is_paused() && IS_SKIPPED.get(function) == Some(&true)
}
