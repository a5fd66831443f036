//! The arguments and the result of a C function, of any signature that takes only scalars.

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
