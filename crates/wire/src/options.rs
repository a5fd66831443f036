//! What the probe does besides recording.

use core::ffi::CStr;
use core::ops::{BitAnd, BitOr, BitOrAssign, BitXor};

/// Holds what is to be changed in the program's view of its driver, as words `NAME=VALUE`. The
/// names are `hide` and `show` (an extension, or `all`), `version` (ten times the major plus the
/// minor), `major`, `minor`, and `flag`, `no-flag`, `profile` and `no-profile` (GLX's bits).
pub const OVERRIDES_VARIABLE: &CStr = c"FRAMELIGHT_OVERRIDES";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Options(pub u32);

impl Options {
    pub const NONE: Self = Self(0);
    pub const REPLAYABLE: Self = Self(1);
    /// Each error is told at its call, and so are the driver's messages.
    pub const ERRORS: Self = Self(1 << 1);
    /// Draws are examined, and uploads hashed. It needs `ERRORS`.
    pub const CHECKS: Self = Self(1 << 2);
    /// A call that the checks find would read out of bounds is not made.
    pub const SKIPS: Self = Self(1 << 3);
    pub const FRAGMENTS: Self = Self(1 << 4);
    pub const OVERLAY: Self = Self(1 << 5);
    pub const WIREFRAME: Self = Self(1 << 6);
    pub const FRONT_BUFFER: Self = Self(1 << 7);
    /// A frame's picture is sent when the recorder asks for one.
    pub const STILLS: Self = Self(1 << 8);
    pub const VIDEO: Self = Self(1 << 9);
    /// See [`OVERRIDES_VARIABLE`].
    pub const OVERRIDES: Self = Self(1 << 10);

    /// A call's caller is told whenever its thread's CPU time is read.
    pub const CALLERS: Self = Self(1 << 11);
    /// Threads sample their own stacks, since the kernel will not.
    pub const SAMPLES: Self = Self(1 << 12);
    /// CUDA kernels are sampled.
    pub const KERNEL_SAMPLES: Self = Self(1 << 13);
    /// Waits and wakes are followed.
    pub const WAITS: Self = Self(1 << 14);
    /// Those that need no hook round a call.
    pub const PASSIVE: Self =
        Self(Self::CALLERS.0 | Self::SAMPLES.0 | Self::KERNEL_SAMPLES.0 | Self::WAITS.0);

    /// Whether it has any of `others`.
    #[inline(always)]
    pub fn has(self, others: Self) -> bool {
        self & others != Self::NONE
    }

    pub fn when(self, condition: bool) -> Self {
        if condition { self } else { Self::NONE }
    }
}

macro_rules! operators {
    ($($operator:ident $method:ident,)*) => {$(
        impl $operator for Options {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(self.0.$method(other.0))
            }
        }
    )*};
}
operators!(BitAnd bitand, BitOr bitor, BitXor bitxor,);

impl BitOrAssign for Options {
    fn bitor_assign(&mut self, other: Self) {
        *self = *self | other;
    }
}
