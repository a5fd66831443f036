//! The probe's clock. It counts ticks; the recorder turns them into nanoseconds.

use core::ops::{Add, Div, Mul, Sub};

/// A moment or a span by the probe's clock. Only the recorder knows how many nanoseconds it is.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    zerocopy::IntoBytes,
    zerocopy::FromBytes,
    zerocopy::Immutable,
)]
#[repr(transparent)]
pub struct Ticks(pub u64);

impl Ticks {
    #[inline(always)]
    pub fn checked_sub(self, other: Self) -> Option<Self> {
        self.0.checked_sub(other.0).map(Self)
    }

    #[inline(always)]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    #[inline(always)]
    pub fn wrapping_sub(self, other: Self) -> Self {
        Self(self.0.wrapping_sub(other.0))
    }
}

impl Add for Ticks {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Ticks {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl Mul<u64> for Ticks {
    type Output = Self;

    #[inline(always)]
    fn mul(self, factor: u64) -> Self {
        Self(self.0 * factor)
    }
}

impl Div<u64> for Ticks {
    type Output = Self;

    #[inline(always)]
    fn div(self, divisor: u64) -> Self {
        Self(self.0 / divisor)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TickSource {
    /// The processor's time-stamp counter. Only for where the kernel itself keeps time by it.
    CycleCounter,
    /// `CLOCK_MONOTONIC`: a tick is a nanosecond.
    Monotonic,
}

impl TickSource {
    /// The cheapest source that is safe under the kernel's clock source of this name.
    pub fn for_kernel_clock(name: &str) -> Self {
        if cfg!(target_arch = "x86_64") && name == "tsc" { Self::CycleCounter } else { Self::Monotonic }
    }

    #[inline(always)]
    pub fn now(self) -> Ticks {
        #[cfg(target_arch = "x86_64")]
        if self == Self::CycleCounter {
            // SAFETY: every x86-64 processor has `rdtsc`, and it touches no memory.
            return Ticks(unsafe { core::arch::x86_64::_rdtsc() });
        }
        Ticks(monotonic_ns())
    }
}

/// Ties two clocks: gives a moment by `now`, and what `read` said then. Of three tries, it takes the
/// quickest, since a thread that is interrupted between the clocks would set them apart by as long.
pub fn read_together<T, E>(now: impl Fn() -> T, read: impl Fn() -> Result<u64, E>) -> Result<(T, u64), E>
where
    T: Copy + Ord + Add<Output = T> + Sub<Output = T> + Div<u64, Output = T>,
{
    let attempt = || {
        let before = now();
        let reading = read()?;
        let span = now().max(before) - before;
        Ok((span, before + span / 2, reading))
    };
    let (_, moment, reading) = attempt()?.min(attempt()?).min(attempt()?);
    Ok((moment, reading))
}

#[inline(never)]
pub fn monotonic_ns() -> u64 {
    read(libc::CLOCK_MONOTONIC)
}

/// A system call, unlike [`monotonic_ns`].
pub fn thread_cpu_ns() -> u64 {
    read(libc::CLOCK_THREAD_CPUTIME_ID)
}

pub fn process_cpu_ns() -> u64 {
    read(libc::CLOCK_PROCESS_CPUTIME_ID)
}

fn read(clock: libc::clockid_t) -> u64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is a valid place for the result.
    unsafe { libc::clock_gettime(clock, &mut now) };
    now.tv_sec as u64 * 1_000_000_000 + now.tv_nsec as u64
}
