//! The functions that the program calls in place of the real ones.
//!
//! Each shim only names its function and jumps to `intercept`, of which there is one copy for each
//! distinct signature. A function has a shim for every route, and exports the first.
//!
//! Most calls are *plain*: they have only scalars, and `record_call` copies those by itself. Any other takes
//! the steps of a [`HookedCall`], which pass it to its API's module. Each step has its own [guard], and
//! the real function is called between them, so a panic skips only the probe's part.

use crate::core::call::Call;
use crate::core::routes::{self, Entry};
use crate::core::scalars::{Arguments, Scalar};
use crate::core::thread::{Marker, Thread};
use crate::core::{attachments, guard, mid_run, pausing, process};
use crate::{cairo, gl, vulkan, waits};
use framelight_api::{Api, FUNCTIONS, Function, Hook, Vk};
use framelight_wire::options::Options;

/// # Safety
/// `A` and `R` are the signature of the entry's function, and the program is calling it.
#[inline(never)]
unsafe fn intercept<A: Arguments, R: Scalar>(arguments: A, entry: Entry) -> R {
    // This only ever jumps on, so that a call in a pause saves no registers.
    // SAFETY: the caller's promise, and `real` is the function of the same name.
    unsafe {
        if !pausing::skips(entry.function()) {
            record_call(arguments, entry)
        } else if let Some(real) = routes::known_real(entry) {
            arguments.call(real)
        } else {
            link_and_forward(arguments, entry)
        }
    }
}

/// # Safety
/// As for [`intercept`].
#[cold]
#[inline(never)]
unsafe fn link_and_forward<A: Arguments, R: Scalar>(arguments: A, entry: Entry) -> R {
    let Some(real) = routes::real(entry) else { return R::from_word(0) };
    // SAFETY: `real` is the function of the same name.
    unsafe { arguments.call(real) }
}

/// # Safety
/// As for [`intercept`].
#[inline(never)]
unsafe fn record_call<A: Arguments, R: Scalar>(arguments: A, entry: Entry) -> R {
    let Some(real) = routes::real(entry) else { return R::from_word(0) };
    // SAFETY: `real` is the function of the same name.
    let forward = || unsafe { arguments.call(real) };
    let number = entry.function();
    let mut marker = Marker::new();
    let Function { plain, hook, .. } = FUNCTIONS[number];
    let mut begun = Thread::begin_call(&mut marker);
    if begun.is_none() && matches!(hook, Hook::Present { .. }) {
        begun = Thread::recover(&mut marker);
    }
    let Some(thread) = begun else { return forward() };

    let has_extras = process::has_extras() && extras_concern(number);
    if has_extras && is_only_forwarded(number) {
        thread.end_call();
        return forward();
    }
    if !plain || hook != Hook::None || has_extras {
        // SAFETY: the caller's promise.
        let result = unsafe { intercept_hooked(arguments, thread, number, real, has_extras) };
        thread.end_call();
        return result;
    }
    let is_entered = thread.enter(number, arguments);
    let result = forward();
    if is_entered {
        thread.leave(result);
    } else {
        thread.count_lost_call();
    }
    thread.end_call();
    result
}

/// The same for a Vulkan command, whose number is `NUMBER`.
///
/// # Safety
/// As for [`intercept`].
#[inline(never)]
#[cfg_attr(test, expect(dead_code, reason = "the unit tests have no shims"))]
unsafe fn intercept_command<const NUMBER: usize, A: Arguments, R: Scalar>(arguments: A, entry: Entry) -> R {
    // SAFETY: the caller's promise.
    unsafe {
        let quick = routes::known_real(entry)
            .and_then(|real| vulkan::quick::try_call::<NUMBER, A, R>(arguments, real));
        quick.unwrap_or_else(|| intercept(arguments, entry))
    }
}

/// # Safety
/// The program is calling the function with that number and these arguments, and `real` is its real one.
#[inline(always)]
unsafe fn intercept_hooked<A: Arguments, R: Scalar>(
    arguments: A,
    thread: Thread,
    number: usize,
    real: usize,
    has_extras: bool,
) -> R {
    let words = arguments.words();
    // SAFETY: the caller's promise.
    let call = unsafe { Call::of_program(number, words.as_ref()) };
    let Function { plain, hook, .. } = *call.function;
    if matches!(hook, Hook::Present { .. }) && process::is_paused() {
        // Its hooks would read timers and clocks. It is still a call, so that the driver's own stay hidden.
        thread.set_presenting(true);
        // SAFETY: the caller's promise.
        let result = unsafe { arguments.call(real) };
        thread.set_presenting(false);
        return result;
    }
    let hooked = &HookedCall { thread, call, real, has_extras };
    let has_hooks = has_extras || hook != Hook::None;
    // Reading the clock twice more would be most of the cost of an ordinary hook, so only heavy ones are timed.
    let is_heavy = has_extras || is_heavy(hook);

    if is_heavy {
        thread.begin_own_work();
    }
    if has_hooks {
        hooked.before();
    }
    let is_entered = if plain { thread.enter(number, arguments) } else { hooked.enter() };
    if is_heavy {
        thread.end_own_work();
    }

    let answer = if has_extras { hooked.instead() } else { None };
    // SAFETY: the caller's promise.
    let mut result = answer.map_or_else(|| unsafe { arguments.call(real) }, R::from_word);

    if is_heavy {
        thread.begin_own_work();
    }
    if !is_entered {
        thread.count_lost_call();
    } else if !call.function.has_outputs {
        thread.leave(result);
    } else {
        hooked.leave(result.to_word());
    }
    if is_entered && call.function.effects().has_origin() {
        hooked.note_creation();
    }
    if has_hooks {
        result = R::from_word(hooked.after(result.to_word()));
    }
    if is_heavy {
        thread.end_own_work();
    }
    result
}

/// Whether the hook collects GPU times, for which it calls the driver and may have to wait.
#[inline(always)]
fn is_heavy(hook: Hook) -> bool {
    matches!(
        hook,
        Hook::Present { .. }
            | Hook::Flush { .. }
            | Hook::Show { .. }
            | Hook::Vulkan(Vk::QueueSubmit | Vk::QueueSubmit2 | Vk::QueuePresent | Vk::Wait)
    )
}

fn is_replayable_cairo(function: &Function) -> bool {
    function.api == Api::Cairo && process::options().has(Options::REPLAYABLE) && !mid_run::is_on()
}

fn is_replayable_vulkan(function: &Function, number: usize) -> bool {
    function.api == Api::Vulkan
        && process::options().has(Options::REPLAYABLE)
        && vulkan::replayable::concerns(function, number)
}

/// Whether its calls are left to the driver, whose own calls of Vulkan are then recorded.
#[inline(never)]
fn is_only_forwarded(number: usize) -> bool {
    process::options().has(Options::ONLY_VULKAN) && FUNCTIONS[number].api != Api::Vulkan
}

/// Whether the options add anything to this function. To most plain ones, and most of Vulkan's, they do not.
#[inline(never)]
fn extras_concern(number: usize) -> bool {
    let function = &FUNCTIONS[number];
    if function.api == Api::Vulkan {
        return is_replayable_vulkan(function, number);
    }
    !function.plain
        || gl::extras::concern_plain(function)
        || is_replayable_cairo(function)
        || is_only_forwarded(number)
}

/// A call that has pointers, a hook of its API's, or extras from the options.
///
/// Its steps are inlined, but what each does inside its guard is one function that all signatures share.
struct HookedCall<'a> {
    thread: Thread,
    call: Call<'a>,
    real: usize,
    has_extras: bool,
}

impl HookedCall<'_> {
    #[inline(always)]
    fn before(&self) {
        guard::run(move || {
            if self.has_extras {
                self.extras_before();
            }
            let Call { function, words, .. } = self.call;
            match function.hook {
                Hook::None => {}
                // SAFETY: the words are the arguments of that command.
                Hook::Vulkan(command) => unsafe { vulkan::before(self.thread, command, words) },
                Hook::Cairo(hook) => cairo::before(self.thread, hook, function, words),
                _ => gl::before(self.thread, &self.call),
            }
        });
    }

    #[inline(never)]
    fn extras_before(&self) {
        if is_replayable_cairo(self.call.function) {
            cairo::replayable::before(self.thread, self.call);
        } else if is_replayable_vulkan(self.call.function, self.call.number) {
            // SAFETY: the program is about to make the call.
            unsafe { vulkan::replayable::before(self.thread, self.call) };
        } else {
            gl::extras::before(self.thread, self.call);
        }
    }

    /// Returns whether the entry was recorded.
    #[inline(always)]
    fn enter(&self) -> bool {
        let is_entered = guard::run(move || {
            if self.call.function.api == Api::Vulkan {
                vulkan::arguments::enter(self.thread, self.call)
            } else if self.has_extras && process::options().has(Options::REPLAYABLE) {
                gl::replayable::enter(self.thread, self.call)
            } else {
                attachments::enter(self.thread, &self.call, &[])
            }
        });
        is_entered == Some(true)
    }

    /// The result to give the program, if its call is not to be made as it stands.
    #[inline(never)]
    fn instead(&self) -> Option<u64> {
        if !gl::extras::may_answer(self.call.function) {
            return None;
        }
        guard::run(move || gl::extras::instead(self.thread, self.call, self.real))?
    }

    #[inline(never)]
    fn leave(&self, result: u64) {
        guard::run(move || match self.call.function.api {
            Api::Vulkan => vulkan::arguments::leave(self.thread, self.call, result),
            _ => attachments::leave(self.thread, &self.call, result),
        });
    }

    #[inline(never)]
    fn note_creation(&self) {
        guard::run(move || waits::note_creation(self.thread, self.call.number));
    }

    /// Returns the result to give the program.
    #[inline(always)]
    fn after(&self, result: u64) -> u64 {
        let changed = guard::run(move || {
            let Call { function, words, .. } = self.call;
            let mut result = result;
            match function.hook {
                Hook::None => {}
                // SAFETY: the words are the arguments of that command.
                Hook::Vulkan(command) => unsafe {
                    vulkan::after(self.thread, command, words, result as i32 >= 0)
                },
                Hook::Cairo(hook) => cairo::after(self.thread, hook, function, words, result),
                _ => result = gl::after(self.thread, &self.call, self.real, result),
            }
            if self.has_extras { self.extras_after(result) } else { result }
        });
        changed.unwrap_or(result)
    }

    #[inline(never)]
    fn extras_after(&self, result: u64) -> u64 {
        if is_replayable_cairo(self.call.function) {
            cairo::replayable::after(self.thread, self.call, result);
        } else if is_replayable_vulkan(self.call.function, self.call.number) {
            // SAFETY: the call has just returned.
            unsafe { vulkan::replayable::after(self.thread, self.call, result) };
        } else {
            return gl::extras::after(self.thread, self.call, self.real, result);
        }
        result
    }
}

macro_rules! shims {
    ($($number:literal #[$linkage:meta] $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $intercept:ident $(::<$command:literal>)?;)*) => {
        #[allow(non_snake_case, clippy::unused_unit)]
        mod exported {$(
            #[$linkage]
            pub unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                // SAFETY: the signature is the registry's.
                unsafe { super::$intercept $(::<$command, _, _>)? (($($argument,)*), const { super::Entry::new($number, 0) }) }
            }
        )*}

        #[allow(non_snake_case, clippy::unused_unit)]
        mod routed {$(
            pub unsafe extern "C" fn $name<const ROUTE: usize>($($argument: $type),*) -> $result {
                // SAFETY: the signature is the registry's.
                unsafe { super::$intercept $(::<$command, _, _>)? (($($argument,)*), const { super::Entry::new($number, ROUTE) }) }
            }
        )*}

        /// The addresses of a function's shims, by route.
        #[cfg_attr(test, allow(clippy::match_single_binding))]
        pub fn addresses(function: usize) -> [usize; routes::ROUTES] {
            match function {
                $($number => [
                    exported::$name as *const () as usize,
                    routed::$name::<1> as *const () as usize,
                    routed::$name::<2> as *const () as usize,
                    routed::$name::<3> as *const () as usize,
                ],)*
                _ => [0; routes::ROUTES],
            }
        }
    };
}

#[cfg(not(test))]
include!("generated/shims.rs");
#[cfg(test)]
shims! {}
