//! Samples each thread's own stack, for `--sample` where the kernel will not do that for the recorder.
//!
//! The timer runs on the thread's CPU clock, so its signal comes as the thread returns to its own code,
//! and never while it sleeps in a call. The signal is one that is ignored by default, so a late one does
//! no harm after an `exec`. If the program sets a handler of its own for it, sampling stops for good.

use super::hooks::Call;
use super::local::Observed;
use super::sandbox::OwnCall;
use super::stacks;
use crate::arch;
use crate::core::guard;
use core::ffi::{c_int, c_void};
use core::ptr::{null, null_mut};
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use framelight_wire::record::SAMPLE_PERIOD_NS;

const SIGNAL: c_int = libc::SIGURG;
/// The most threads that are sampled at once.
const MOST_TIMERS: usize = 1024;

static IS_ON: AtomicBool = AtomicBool::new(false);
/// The id of each timer plus one, or 0.
static TIMERS: [AtomicU32; MOST_TIMERS] = [const { AtomicU32::new(0) }; MOST_TIMERS];

/// The start of `siginfo_t`, for a timer.
#[repr(C)]
struct Expiry {
    number: [c_int; 2],
    code: c_int,
    padding: c_int,
    timer: c_int,
    overruns: c_int,
}

unsafe extern "C" fn sample(_: c_int, expiry: &Expiry, context: *mut c_void) {
    if expiry.code == libc::SI_TIMER
        && let Some(thread) = Observed::current()
        // SAFETY: the kernel passes the context.
        && let Some(registers) = unsafe { arch::signal_registers(context) }
    {
        guard::catch(|| {
            stacks::send_sample(thread, registers, (expiry.overruns as u64 + 1) * SAMPLE_PERIOD_NS)
        });
    }
}

/// Sets the handler, unless the program has its own use for the signal.
pub fn install() {
    // SAFETY: zeros are a valid `sigaction`, and the handler lives as long as the probe.
    unsafe {
        let mut action: libc::sigaction = core::mem::zeroed();
        libc::sigaction(SIGNAL, null(), &mut action);
        if action.sa_sigaction == libc::SIG_DFL {
            action.sa_sigaction = sample as *const () as usize;
            action.sa_flags = libc::SA_SIGINFO | libc::SA_RESTART | libc::SA_ONSTACK;
            IS_ON.store(libc::sigaction(SIGNAL, &action, null_mut()) == 0, Relaxed);
        }
    }
}

pub fn start(thread: Observed) {
    thread.local.timer.set(0);
    if !IS_ON.load(Relaxed) || !OwnCall::SetTimer.is_allowed() {
        return;
    }
    // SAFETY: zeros are a valid `sigevent`.
    let mut event: libc::sigevent = unsafe { core::mem::zeroed() };
    event.sigev_notify = libc::SIGEV_THREAD_ID;
    event.sigev_signo = SIGNAL;
    event.sigev_notify_thread_id = thread.key().tid as c_int;
    let mut timer = 0u32;
    // SAFETY: both pointers outlive the call.
    let created = unsafe {
        OwnCall::CreateTimer
            .call([(&raw const event).expose_provenance(), (&raw mut timer).expose_provenance()])
    };
    if created.is_none() {
        return;
    }
    let Some(place) =
        TIMERS.iter().position(|place| place.compare_exchange(0, timer + 1, Relaxed, Relaxed).is_ok())
    else {
        return delete(timer);
    };
    thread.local.timer.set(place + 1);
    let period = libc::timespec { tv_sec: 0, tv_nsec: SAMPLE_PERIOD_NS as _ };
    let setting = libc::itimerspec { it_interval: period, it_value: period };
    // SAFETY: the setting outlives the call, and the old one is not asked for.
    unsafe { OwnCall::SetTimer.call([timer as usize, 0, (&raw const setting).expose_provenance(), 0]) };
}

fn delete(timer: u32) {
    // SAFETY: it takes no pointer.
    unsafe { OwnCall::DeleteTimer.call([timer as usize]) };
}

fn stop_timer(place: &AtomicU32) {
    if let Some(timer) = place.swap(0, Relaxed).checked_sub(1) {
        delete(timer);
    }
}

pub fn stop(thread: Observed) {
    if let Some(place) = thread.local.timer.replace(0).checked_sub(1) {
        stop_timer(&TIMERS[place]);
    }
}

pub fn stop_all() {
    // This also makes a forked child forget its parent's timers first.
    Observed::current();
    if IS_ON.swap(false, Relaxed) {
        for place in &TIMERS {
            stop_timer(place);
        }
    }
}

/// A child inherits no timer.
pub fn forget_parent() {
    if IS_ON.load(Relaxed) {
        for place in &TIMERS {
            place.store(0, Relaxed);
        }
    }
}

fn is_own(handler: usize) -> bool {
    handler == sample as *const () as usize
}

/// The hook of `signal`. The program finds the signal as it left it.
pub fn signal(call: Call) -> usize {
    give_way(call.arguments[0], call.arguments[1]);
    let earlier = call.forward();
    if is_own(earlier) { libc::SIG_DFL } else { earlier }
}

/// The same for `sigaction`.
pub fn sigaction(call: Call) -> usize {
    let [number, action, earlier, ..] = call.arguments;
    if number as c_int != SIGNAL {
        return call.forward();
    }
    // SAFETY: unless it is null, libc is about to read the same structure.
    if let Some(action) = unsafe { (action as *const libc::sigaction).as_ref() } {
        give_way(number, action.sa_sigaction);
    }
    let result = call.forward();
    if result as c_int == 0
        // SAFETY: unless it is null, libc has just written it.
        && let Some(earlier) = unsafe { (earlier as *mut libc::sigaction).as_mut() }
        && is_own(earlier.sa_sigaction)
    {
        earlier.sa_sigaction = libc::SIG_DFL;
        earlier.sa_flags = 0;
    }
    result
}

/// Resetting every signal is common between `fork` and `exec`, and leaves the timers harmless.
fn give_way(number: usize, handler: usize) {
    let is_a_handler = ![libc::SIG_DFL, libc::SIG_IGN].contains(&handler) && !is_own(handler);
    if number as c_int == SIGNAL && is_a_handler && IS_ON.load(Relaxed) {
        stop_all();
    }
}
