//! The hooks that options add round a call. A plain recording never comes here.
//!
//! All of them share one `tracker` of each context. What the driver says while they use it is
//! hidden from the program.

use crate::cairo;
use crate::core::sys::KeepErrno;
use crate::core::thread::Thread;
use crate::core::{attachments, process};
use crate::gl::tracker::{self, Call, Duty, with_context};
use crate::gl::{checks, filters, overlay, replayable};
use framelight_api::{Api, FUNCTIONS};
use framelight_wire::options::Options;

/// These look at every call, and the others only at those with a duty.
const WATCHFUL: Options = Options(Options::ERRORS.0 | Options::OVERRIDES.0);

#[inline(always)]
fn concerning(number: usize, words: &[u64]) -> Option<Call<'_>> {
    let duty = Duty::of(number);
    let function = &FUNCTIONS[number];
    (duty != Duty::None
        || process::options().has(WATCHFUL) && !matches!(function.api, Api::Vulkan | Api::Cairo))
    .then_some(Call { function, words, duty })
}

#[inline(always)]
fn is_replayable_cairo(number: usize) -> bool {
    FUNCTIONS[number].api == Api::Cairo && process::options().has(Options::REPLAYABLE)
}

/// Whether any of them has to do with a function that takes no pointer. Most have not.
#[inline(never)]
pub fn concern_plain(number: usize) -> bool {
    match Duty::of(number) {
        Duty::None => process::options().has(WATCHFUL) || is_replayable_cairo(number),
        Duty::NameTexture => process::options().has(WATCHFUL | Options::OVERLAY),
        _ => true,
    }
}

#[inline(never)]
pub fn before(thread: Thread, number: usize, words: &[u64]) {
    if is_replayable_cairo(number) {
        return cairo::replayable::before(thread, &FUNCTIONS[number], words);
    }
    let Some(call) = concerning(number, words) else { return };
    let _errno = KeepErrno::new();
    with_context(thread, |state| {
        state.checker.mute(true);
        if process::options().has(Options::REPLAYABLE) {
            replayable::before(thread, state, call);
        }
        if !state.in_primitive && !state.in_list {
            checks::before(state, call);
            filters::before(thread, state, call);
            overlay::before(thread, state, call);
        }
        tracker::before(state, call);
        Some(())
    });
}

/// Returns whether the entry was recorded.
pub fn enter(thread: Thread, number: usize, words: &[u64]) -> bool {
    match process::options().has(Options::REPLAYABLE) {
        true => replayable::enter(thread, number, words),
        false => attachments::enter(thread, number, words, &[]),
    }
}

/// The result to give the program, if its call is not to be made as it stands.
#[inline(never)]
pub fn instead(thread: Thread, number: usize, real: usize, words: &[u64]) -> Option<u64> {
    if !process::options().has(WATCHFUL | Options::FRONT_BUFFER) {
        return None;
    }
    let call = concerning(number, words)?;
    let _errno = KeepErrno::new();
    filters::create_context(call, real).or_else(|| {
        with_context(thread, |state| {
            checks::instead(thread, state, call).or_else(|| filters::instead(state, call))
        })
    })
}

/// Returns the result to give the program.
#[inline(never)]
pub fn after(thread: Thread, number: usize, real: usize, words: &[u64], result: u64) -> u64 {
    if is_replayable_cairo(number) {
        cairo::replayable::after(thread, &FUNCTIONS[number], words, result);
        return result;
    }
    let Some(call) = concerning(number, words) else { return result };
    let _errno = KeepErrno::new();
    tracker::follow_contexts(call, real, result);
    let changed = with_context(thread, |state| {
        checks::after(thread, state, call);
        if state.in_primitive {
            return None;
        }
        tracker::after(state, call, result);
        filters::after(thread, state, call);
        process::options().has(Options::REPLAYABLE).then(|| replayable::after(thread, state, call, result))?
    });
    changed.unwrap_or(result)
}
