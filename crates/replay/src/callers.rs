//! Calls any function of OpenGL, Vulkan or cairo with arguments that are given as words.

use framelight_api::FUNCTION_COUNT;
pub use framelight_structures::decoder::{MOST_WORDS, Words};

/// # Safety
/// The address is that of a function with this caller's signature, for which the words are valid.
pub type Caller = unsafe fn(usize, &Words) -> u64;

/// A function of a library, with the caller for its signature.
#[derive(Clone, Copy)]
pub struct Target {
    pub caller: Caller,
    pub address: usize,
}

impl Target {
    /// # Safety
    /// The caller is the function's own, and each pointer among the words is valid for what it does with it.
    #[inline]
    pub unsafe fn call(self, words: &Words) -> u64 {
        // SAFETY: the promise above.
        unsafe { (self.caller)(self.address, words) }
    }
}

/// A float travels as its bits.
trait Word {
    fn from_word(word: u64) -> Self;
    fn to_word(self) -> u64;
}

macro_rules! words {
    ($($type:ty = $bits:ty),*) => {$(
        impl Word for $type {
            fn from_word(word: u64) -> Self { Self::from_ne_bytes((word as $bits).to_ne_bytes()) }
            fn to_word(self) -> u64 { <$bits>::from_ne_bytes(self.to_ne_bytes()) as u64 }
        }
    )*};
}
words!(i8 = i8, u8 = u8, i16 = i16, u16 = u16, i32 = i32, u32 = u32, u64 = u64, f32 = u32, f64 = u64);

impl Word for () {
    fn from_word(_: u64) {}
    fn to_word(self) -> u64 {
        0
    }
}

macro_rules! callers {
    ($(($($place:literal: $type:ty),*) -> $result:ty;)*) => {
        #[allow(clippy::unused_unit)]
        static CALLERS: &[Caller] = &[$(
            |address, _words| {
                // SAFETY: by the contract of a `Caller`.
                Word::to_word(unsafe {
                    std::mem::transmute::<usize, unsafe extern "C" fn($($type),*) -> $result>(address)($(Word::from_word(_words[$place])),*)
                })
            },
        )*];
    };
}

include!("generated/callers.rs");

/// For a function of OpenGL's own, of Vulkan or of cairo, by its number.
pub fn caller(number: usize) -> Caller {
    CALLERS[usize::from(SIGNATURES[number])]
}
