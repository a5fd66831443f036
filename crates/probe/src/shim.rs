//! The functions that the program calls in place of the real ones.
//!
//! Each shim only names its function and jumps to `intercept`, of which there is one copy for each
//! distinct signature. A function has a shim for every route, and exports the first.

use crate::core::routes::{self, Entry};
use crate::core::thread::{Marker, Thread};
use crate::core::{attachments, process};
use crate::gl::{self, extras};
use crate::{cairo, vulkan};
use framelight_api::{FUNCTIONS, Function, Hook, Vk};

/// A C value that travels in one register or stack slot.
pub trait Scalar: Copy {
    const BYTES: usize = size_of::<Self>();
    /// The value's bits; signed integers are extended.
    fn to_word(self) -> u64;
    fn from_word(word: u64) -> Self;
}

macro_rules! integers {
    ($($integer:ty)*) => {$(
        impl Scalar for $integer {
            fn to_word(self) -> u64 { self as u64 }
            fn from_word(word: u64) -> Self { word as Self }
        }
    )*};
}
integers!(i8 u8 i16 u16 i32 u32 u64);

macro_rules! floats {
    ($($float:ty)*) => {$(
        impl Scalar for $float {
            fn to_word(self) -> u64 { self.to_bits() as _ }
            fn from_word(word: u64) -> Self { Self::from_bits(word as _) }
        }
    )*};
}
floats!(f32 f64);

impl Scalar for () {
    fn to_word(self) -> u64 {
        0
    }
    fn from_word(_: u64) {}
}

/// A tuple of scalars.
pub trait Arguments: Copy {
    const BYTES: usize;
    /// # Safety
    /// `function` is a C function that takes these arguments and returns `R`.
    unsafe fn call<R>(self, function: usize) -> R;
    /// # Safety
    /// `to` has room for `BYTES` bytes.
    unsafe fn store(self, to: *mut u8);
    fn words(self) -> impl AsRef<[u64]>;
}

macro_rules! tuples {
    ($($name:ident)*) => { tuples!([] $($name)*); };
    ([$($name:ident)*]) => {
        #[allow(non_snake_case, unused, clippy::unused_unit)]
        impl<$($name: Scalar),*> Arguments for ($($name,)*) {
            const BYTES: usize = 0 $(+ $name::BYTES)*;

            #[inline(always)]
            unsafe fn call<Result>(self, function: usize) -> Result {
                let ($($name,)*) = self;
                // SAFETY: the caller vouches for the signature.
                unsafe { core::mem::transmute::<usize, unsafe extern "C" fn($($name),*) -> Result>(function)($($name),*) }
            }

            #[inline(always)]
            unsafe fn store(self, mut to: *mut u8) {
                let ($($name,)*) = self;
                $(
                    // SAFETY: the sizes of the writes add up to `BYTES`.
                    unsafe { to.cast::<$name>().write_unaligned($name) };
                    to = to.wrapping_add($name::BYTES);
                )*
            }

            #[inline(always)]
            fn words(self) -> impl AsRef<[u64]> {
                let ($($name,)*) = self;
                [$($name.to_word()),*]
            }
        }
    };
    ([$($done:ident)*] $next:ident $($rest:ident)*) => {
        tuples!([$($done)*]);
        tuples!([$($done)* $next] $($rest)*);
    };
}
tuples!(A B C D E F G H I J K L M N O P Q R S T U V W);

/// # Safety
/// `A` and `R` are the signature of the entry's function, and the program is calling it.
#[inline(never)]
unsafe fn intercept<A: Arguments, R: Scalar>(arguments: A, entry: Entry) -> R {
    let Some(real) = routes::real(entry) else { return R::from_word(0) };
    let mut marker = Marker::new();
    let number = entry.function();
    let Function { plain, hook, .. } = FUNCTIONS[number];
    let begun = Thread::begin_call(&mut marker);
    let Some(thread) =
        begun.or_else(|| matches!(hook, Hook::Present { .. }).then(|| Thread::recover(&mut marker))?)
    else {
        // SAFETY: `real` is the function of the same name.
        return unsafe { arguments.call(real) };
    };
    let words = arguments.words();
    let has_extras = process::has_extras() && (!plain || extras::concern_plain(number));
    // Reading the clock twice more would be most of the cost of an ordinary hook, so only heavy ones are timed.
    let is_heavy = has_extras || is_heavy(hook);
    if is_heavy {
        thread.begin_own_work();
    }
    if has_extras {
        extras::before(thread, number, words.as_ref());
    }
    if hook != Hook::None {
        before(thread, number, words.as_ref());
    }
    let entered = if plain {
        thread.enter(number, arguments)
    } else if has_extras {
        extras::enter(thread, number, words.as_ref())
    } else {
        attachments::enter(thread, number, words.as_ref(), &[])
    };
    if is_heavy {
        thread.end_own_work();
    }
    let answer = if has_extras { extras::instead(thread, number, real, words.as_ref()) } else { None };
    // SAFETY: `real` is the function of the same name.
    let mut result = answer.map_or_else(|| unsafe { arguments.call(real) }, R::from_word);
    if is_heavy {
        thread.begin_own_work();
    }
    if !entered {
        thread.count_lost_call();
    } else if plain {
        thread.leave(result);
    } else {
        attachments::leave(thread, number, words.as_ref(), result.to_word());
    }
    if hook != Hook::None {
        result = R::from_word(after(thread, number, real, words.as_ref(), result.to_word()));
    }
    if has_extras {
        result = R::from_word(extras::after(thread, number, real, words.as_ref(), result.to_word()));
    }
    if is_heavy {
        thread.end_own_work();
    }
    thread.end_call();
    result
}

/// Whether the hook collects GPU times, for which it calls the driver and may have to wait.
#[inline(always)]
fn is_heavy(hook: Hook) -> bool {
    matches!(
        hook,
        Hook::Present { .. }
            | Hook::Flush
            | Hook::Vulkan(Vk::QueueSubmit | Vk::QueueSubmit2 | Vk::QueuePresent | Vk::Wait)
    )
}

#[inline(never)]
fn before(thread: Thread, number: usize, words: &[u64]) {
    match FUNCTIONS[number].hook {
        // SAFETY: the words are the arguments of that command.
        Hook::Vulkan(command) => unsafe { vulkan::before(thread, command, words) },
        Hook::Cairo(hook) => cairo::before(thread, hook, &FUNCTIONS[number], words),
        _ => gl::before(thread, number, words),
    }
}

/// Returns the result to give the program.
#[inline(never)]
fn after(thread: Thread, number: usize, real: usize, words: &[u64], result: u64) -> u64 {
    match FUNCTIONS[number].hook {
        // SAFETY: the words are the arguments of that command.
        Hook::Vulkan(command) => unsafe { vulkan::after(thread, command, words, result as i32 >= 0) },
        Hook::Cairo(hook) => cairo::after(thread, hook, &FUNCTIONS[number], words, result),
        _ => return gl::after(thread, number, real, words, result),
    }
    result
}

macro_rules! shims {
    ($($number:literal #[$linkage:meta] $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_snake_case, clippy::unused_unit)]
        mod exported {$(
            #[$linkage]
            pub unsafe extern "C" fn $name($($argument: $type),*) -> $result {
                // SAFETY: the signature is the registry's.
                unsafe { super::intercept(($($argument,)*), const { super::Entry::new($number, 0) }) }
            }
        )*}

        #[allow(non_snake_case, clippy::unused_unit)]
        mod routed {$(
            pub unsafe extern "C" fn $name<const ROUTE: usize>($($argument: $type),*) -> $result {
                // SAFETY: the signature is the registry's.
                unsafe { super::intercept(($($argument,)*), const { super::Entry::new($number, ROUTE) }) }
            }
        )*}

        /// The addresses of a function's shims, by route.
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

include!("generated/shims.rs");
