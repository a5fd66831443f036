//! Keeps a panic in the probe from ending the program.
//!
//! The probe is built without unwinding, which would need `std` and an unwinder inside the program. So
//! each entry does its own work inside a *guard*, and calls the real function outside it. A guard saves
//! the registers, as `setjmp` does. The panic handler switches the probe off, leaves the reason for the
//! recorder, and jumps back to the innermost guard, which returns `None`. The entry then carries on as
//! if the probe had had nothing to add, so the real function is still called exactly once.
//!
//! The frames in between are abandoned. No destructor runs: memory leaks, locks stay held, and data may
//! be half changed. That is why [`run`] refuses all work from then on, and why a thread that is waiting
//! for a lock gives up by the same jump.
//!
//! A guard costs about twenty instructions. The recording of a plain call has none: it only copies scalars,
//! which cannot panic, and its slow paths have their own.

use super::process;
use crate::arch;

use core::fmt::{self, Write};
use core::mem::ManuallyDrop;
use core::ptr::NonNull;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::{Relaxed, SeqCst};
use framelight_wire::pool::FAILURE_BYTES;

static HAS_FAILED: AtomicBool = AtomicBool::new(false);

arch::define_thread_memory!(LANDING: usize);

/// The place that holds the frame of the thread's innermost guard, or 0.
#[inline(always)]
fn landing() -> Option<NonNull<usize>> {
    arch::thread_memory!(LANDING: usize)
}

#[inline(always)]
pub fn has_failed() -> bool {
    HAS_FAILED.load(Relaxed)
}

/// Does `work`, unless the probe has failed. `None` if it has, before or meanwhile.
#[inline(always)]
pub fn run<R>(work: impl FnOnce() -> R) -> Option<R> {
    if has_failed() {
        // What the work owns may be half changed too.
        core::mem::forget(work);
        return None;
    }
    perform(work)
}

/// Does `work` even if the probe has failed. It is for work that takes no lock and trusts no data that a
/// panic could have left half changed.
#[inline(never)]
pub fn catch<R>(work: impl FnOnce() -> R) -> Option<R> {
    perform(work)
}

/// Invariant: it is performed once.
struct Job<Work, R> {
    work: ManuallyDrop<Work>,
    result: Option<R>,
}

impl<Work: FnOnce() -> R, R> arch::Task for Job<Work, R> {
    #[inline(always)]
    fn perform(&mut self) {
        // SAFETY: by the invariant.
        let work = unsafe { ManuallyDrop::take(&mut self.work) };
        self.result = Some(work());
    }
}

#[inline(always)]
fn perform<R>(work: impl FnOnce() -> R) -> Option<R> {
    let Some(landing) = landing() else { return Some(work()) };
    let mut job = Job { work: ManuallyDrop::new(work), result: None };
    // SAFETY: the landing is this thread's.
    unsafe { arch::call_with_landing(&mut job, landing.as_ptr()) };
    job.result
}

/// Makes the thread's innermost guard return `None`. It returns only if there is no guard.
fn abandon() {
    let Some(landing) = landing() else { return };
    // SAFETY: the landing is this thread's own, and is set only while its guard is in progress.
    unsafe {
        if landing.read() != 0 {
            arch::jump_to_landing(landing.as_ptr());
        }
    }
}

/// For a thread inside a guard that is waiting for another, which may never go on.
pub fn abandon_if_failed() {
    if has_failed() {
        abandon();
    }
}

/// Text that is cut when it is full, since a panic may be for want of memory.
struct Reason {
    bytes: [u8; FAILURE_BYTES],
    len: usize,
}

impl Write for Reason {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for (place, byte) in self.bytes.iter_mut().skip(self.len).zip(text.bytes()) {
            *place = byte;
            self.len += 1;
        }
        Ok(())
    }
}

fn print_failure(reason: &[u8]) {
    for part in [b"framelight: the probe failed and turned itself off (", reason, b")\n"] {
        // SAFETY: the bytes are valid for their length. The raw call passes by the probe's own hook.
        unsafe { libc::syscall(libc::SYS_write, libc::STDERR_FILENO, part.as_ptr(), part.len()) };
    }
}

/// The panic handler.
#[cfg_attr(not(panic = "abort"), allow(dead_code))]
pub fn fail(reason: fmt::Arguments) -> ! {
    if !HAS_FAILED.swap(true, SeqCst) {
        let mut text = Reason { bytes: [0; FAILURE_BYTES], len: 0 };
        let _ = text.write_fmt(reason);
        let text = text.bytes.get(..text.len).unwrap_or_default();
        if !process::report_failure(text) {
            print_failure(text);
        }
    }
    process::switch_off();
    abandon();
    // SAFETY: it has no preconditions.
    unsafe { libc::abort() }
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use super::*;
    use core::hint::black_box;

    #[test]
    fn an_abandoned_guard_returns_none_and_the_outer_one_goes_on() {
        let mut steps = Vec::new();
        let outer = catch(|| {
            let inner = catch(|| {
                steps.push("before");
                abandon();
                steps.push("after");
            });
            steps.push("outside");
            inner
        });
        assert_eq!(outer, Some(None));
        assert_eq!(steps, ["before", "outside"]);
    }

    #[test]
    fn each_way_out_of_a_guard_restores_the_one_outside_it() {
        let outer = catch(|| {
            catch(|| {});
            catch(abandon);
            abandon();
        });
        assert_eq!(outer, None);
        // With no guard left, this returns.
        abandon();
    }

    #[test]
    fn the_callers_registers_survive_the_jump() {
        let [a, b, c, d, e, f] = [1u64, 2, 3, 4, 5, 6].map(black_box);
        catch(|| {
            // SAFETY: the registers are declared as overwritten.
            unsafe {
                core::arch::asm!("", inout("r12") 0 => _, inout("r13") 0 => _, inout("r14") 0 => _, inout("r15") 0 => _)
            };
            abandon();
        });
        assert_eq!([a, b, c, d, e, f], [1, 2, 3, 4, 5, 6]);
    }

    #[test]
    fn a_long_reason_is_cut() {
        let mut reason = Reason { bytes: [0; FAILURE_BYTES], len: 0 };
        write!(reason, "at {:>300}", 7).unwrap();
        assert_eq!(reason.len, FAILURE_BYTES);
        assert!(reason.bytes.starts_with(b"at  "));
    }
}
