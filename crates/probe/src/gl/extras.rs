//! The hooks that options add round a call. A plain recording never comes here.
//!
//! All of them share one `tracker` of each context. What the driver says while they use it is
//! hidden from the program.

use super::tracker::{self, with_context};
use super::{checks, filters, overlay, replayable};
use crate::core::call::Call;
use crate::core::sys::KeepErrno;
use crate::core::thread::Thread;
use crate::core::{mid_run, process};
use framelight_api::{Api, CallClass, Function, Hook};
use framelight_wire::options::Options;

/// These options look at every call, and the others only at those that have a class.
const FOR_EVERY_CALL: Options = Options::ERRORS.union(Options::OVERRIDES);

#[inline(always)]
fn concern(function: &Function) -> bool {
    function.class != CallClass::None
        || mid_run::is_capturing() && function.api == Api::Gl
        || process::options().has(FOR_EVERY_CALL) && matches!(function.api, Api::Gl | Api::Egl | Api::Glx)
}

/// Whether any of them has to do with a function that takes no pointer. Most have not.
#[inline]
pub fn concern_plain(function: &Function) -> bool {
    match function.class {
        // It may be a context's first call in the capture, which its snapshot must come before.
        _ if mid_run::is_capturing() => true,
        CallClass::None => process::options().has(FOR_EVERY_CALL),
        CallClass::NameTexture => process::options().has(FOR_EVERY_CALL | Options::OVERLAY),
        _ => true,
    }
}

#[inline(never)]
pub fn before(thread: Thread, call: Call) {
    if !concern(call.function) {
        return;
    }
    let _errno = KeepErrno::new();
    with_context(|state| {
        state.checker.mute(true);
        if process::options().has(Options::REPLAYABLE) {
            replayable::before(thread, state, call);
        }
        if !state.in_primitive && !state.in_list {
            checks::before(state, call);
            filters::before(thread, state, call);
            overlay::before(state, call);
        }
        tracker::before(state, call);
    });
}

/// Whether any option may answer a call in the driver's place, or add to it.
#[inline]
pub fn may_answer(function: &Function) -> bool {
    process::options().has(FOR_EVERY_CALL | Options::FRONT_BUFFER | Options::OVERLAY)
        || replayable::changes_storage(function)
}

/// The result to give the program, if its call is not to be made as it stands.
#[inline]
pub fn instead(thread: Thread, call: Call, real: usize) -> Option<u64> {
    if replayable::changes_storage(call.function) && replayable::make_cached_storage(call, real) {
        return Some(0);
    }
    if !concern(call.function) {
        return None;
    }
    let _errno = KeepErrno::new();
    if let Some(context) = filters::create_context(call, real) {
        return Some(context);
    }
    if call.function.class == CallClass::Present {
        with_context(|state| overlay::in_present(state, call));
    }
    with_context(|state| checks::instead(thread, state, call).or_else(|| filters::instead(state, call)))?
}

/// Returns the result to give the program.
#[inline(never)]
pub fn after(thread: Thread, call: Call, real: usize, result: u64) -> u64 {
    if !concern(call.function) {
        return result;
    }
    let _errno = KeepErrno::new();
    tracker::follow_contexts(call, real, result);
    let changed = with_context(|state| {
        checks::after(thread, state, call);
        if state.in_primitive {
            return None;
        }
        tracker::after(state, call, result);
        filters::after(thread, state, call);
        if process::options().has(Options::REPLAYABLE) {
            replayable::after(thread, state, call, result)
        } else {
            None
        }
    });
    if mid_run::is_on() && matches!(call.function.hook, Hook::Present { .. }) {
        replayable::mid_run::after_present(thread);
    }
    changed.flatten().unwrap_or(result)
}
