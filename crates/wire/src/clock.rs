//! The probe's clock. It counts ticks; the recorder turns them into nanoseconds.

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
    pub fn now(self) -> u64 {
        #[cfg(target_arch = "x86_64")]
        if self == Self::CycleCounter {
            // SAFETY: every x86-64 processor has `rdtsc`, and it touches no memory.
            return unsafe { core::arch::x86_64::_rdtsc() };
        }
        monotonic_ns()
    }
}

/// Ties two clocks: gives a moment by `now`, and what `read` said then. Of three tries, it takes the
/// quickest, since a thread that is interrupted between the clocks would set them apart by as long.
pub fn read_together<E>(now: impl Fn() -> u64, read: impl Fn() -> Result<u64, E>) -> Result<(u64, u64), E> {
    let attempt = || {
        let before = now();
        let reading = read()?;
        let span = now().saturating_sub(before);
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
