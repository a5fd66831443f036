//! Samples a thread's own stack, where the kernel will not do that for the recorder.
//!
//! The timer runs on the thread's CPU clock, so its signal comes as the thread returns to its own code,
//! and never while it sleeps in a call. The signal is one that is ignored by default, so a late one
//! does no harm after an `exec`. Samples have a stream of their own, since they may interrupt a record.

use crate::memory::{self, PAGE_BYTES, Span};
use crate::stream::Stream;
use crate::sys::KeepErrno;
use crate::{arch, process};
use alloc::boxed::Box;
use core::ffi::{c_int, c_void};
use core::ptr::{NonNull, null, null_mut};
use framelight_wire::clock::TickSource;
use framelight_wire::record::{SAMPLE_PERIOD_NS, STACK_BYTES, tag};

const SIGNAL: c_int = libc::SIGURG;

/// It is never freed, since a signal may still be on its way.
struct Shared {
    clock: TickSource,
    stream: Option<Stream>,
}

pub struct Sampler {
    timer: c_int,
    shared: NonNull<Shared>,
}

/// The start of `siginfo_t`, for a timer.
#[repr(C)]
struct Expiry {
    number: [c_int; 2],
    code: c_int,
    padding: c_int,
    timer: c_int,
    overruns: c_int,
    shared: *mut Shared,
}

unsafe extern "C" fn sample(_: c_int, expiry: &Expiry, context: *mut c_void) {
    let _errno = KeepErrno::new();
    if expiry.code != libc::SI_TIMER {
        return;
    }
    // SAFETY: a timer of this signal is the probe's, and only this thread's handler uses its value.
    let Some(Shared { clock, stream: Some(stream) }) = (unsafe { expiry.shared.as_mut() }) else { return };
    // SAFETY: the kernel passes the context.
    let Some([instruction, stack, frame]) = (unsafe { arch::registers(context) }) else { return };
    let pages = (stack as usize & !(PAGE_BYTES - 1)..stack as usize + STACK_BYTES).step_by(PAGE_BYTES);
    let end =
        pages.take_while(|&page| memory::kernel_can_read(page)).last().map_or(0, |page| page + PAGE_BYTES);
    let mut out = stream.record(tag::SAMPLE);
    out.put(
        [(expiry.overruns as u64 + 1) * SAMPLE_PERIOD_NS, instruction, stack, frame]
            .map(u64::to_le_bytes)
            .as_flattened(),
    );
    out.put_span(Span::readable_part(stack, end.saturating_sub(stack as usize)));
    out.finish(clock.now());
}

impl Sampler {
    /// `None` if the program has its own use for the signal.
    pub fn start(clock: TickSource) -> Option<Self> {
        let (_errno, handler) = (KeepErrno::new(), sample as *const () as usize);
        // SAFETY: zeros are valid in these structures, and each pointer outlives its call.
        unsafe {
            let (mut action, mut event): (libc::sigaction, libc::sigevent) = core::mem::zeroed();
            libc::sigaction(SIGNAL, null(), &mut action);
            [libc::SIG_DFL, handler].contains(&action.sa_sigaction).then_some(())?;
            (action.sa_sigaction, action.sa_flags) = (handler, libc::SA_SIGINFO | libc::SA_RESTART);
            libc::sigaction(SIGNAL, &action, null_mut());

            let mut sampler = Self {
                timer: 0,
                shared: Box::leak(Box::new(Shared { clock, stream: process::open_stream() })).into(),
            };
            (event.sigev_notify, event.sigev_signo) = (libc::SIGEV_THREAD_ID, SIGNAL);
            (event.sigev_notify_thread_id, event.sigev_value.sival_ptr) =
                (libc::syscall(libc::SYS_gettid) as c_int, sampler.shared.as_ptr().cast());
            let period = libc::timespec { tv_sec: 0, tv_nsec: SAMPLE_PERIOD_NS as _ };
            (libc::syscall(
                libc::SYS_timer_create,
                libc::CLOCK_THREAD_CPUTIME_ID,
                &event,
                &mut sampler.timer,
            ) == 0)
                .then_some(())?;
            libc::syscall(
                libc::SYS_timer_settime,
                sampler.timer,
                0,
                &libc::itimerspec { it_interval: period, it_value: period },
                0usize,
            );
            Some(sampler)
        }
    }

    /// On its own thread.
    pub fn stop(mut self) {
        // SAFETY: the timer is this value's own. Any last signal has been handled when that call returns.
        let stream = unsafe {
            libc::syscall(libc::SYS_timer_delete, self.timer);
            self.shared.as_mut().stream.take()
        };
        stream.into_iter().for_each(Stream::close);
    }
}
