//! Works out what limits a surface's ordinary frames.
//!
//! Where a program waits says little. Real drivers wait for the display in the swap, in the next clear, in an
//! acquire or a fence, or they spin. So the answer comes from what was asked for (the present mode), what the
//! display said (its refresh), the [`Cadence`] of the frames, and how busy the GPU and the critical path were.
//! The questions are asked in this order:
//!
//! 1. Is the GPU, or a thread of the driver's, busy for nearly the whole frame while the program waits?
//! 2. Does something hold the frames to a beat: a timer, the display, or a loop that spins?
//! 3. Otherwise the largest part of the frame limits it.

use super::cadence::Cadence;
use super::parts::Parts;
use framelight_capture::{Pacing, PresentMode};
use serde::Serialize;

/// The refresh rates that displays are sold with. They tell 30 frames a second from a display's own rate.
const COMMON_RATES: [u64; 15] = [50, 60, 75, 85, 90, 100, 120, 144, 165, 170, 180, 200, 240, 280, 360];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, ts_rs::TS)]
#[serde(rename_all = "kebab-case")]
#[ts(rename = "PaceLimiter")]
pub enum Limiter {
    Display,
    FrameLimiter,
    Gpu,
    Cpu,
    Driver,
    Blocked,
    Idle,
    #[default]
    Unknown,
}

impl Limiter {
    /// The name that JSON uses.
    pub fn name(self) -> &'static str {
        match self {
            Self::Display => "display",
            Self::FrameLimiter => "frame-limiter",
            Self::Gpu => "gpu",
            Self::Cpu => "cpu",
            Self::Driver => "driver",
            Self::Blocked => "blocked",
            Self::Idle => "idle",
            Self::Unknown => "unknown",
        }
    }
}

/// How the limiter comes to limit, where that changes the advice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Manner {
    #[default]
    Plain,
    /// The CPU waits for each frame's own rendering, so neither it nor the GPU is always busy.
    TakesTurns,
    /// The work is a little too long for a refresh, so with vsync each frame stays for another.
    MissesRefresh,
    /// The frame limiter keeps the processor busy.
    Spins,
    /// The frame limiter is another Vulkan layer's.
    InLayer,
    /// The program waits for a thread of the driver's.
    DriverThread,
}

/// What is known of a surface besides its frames.
#[derive(Clone, Copy, Default)]
pub struct Setup {
    pub pacing: Option<Pacing>,
    pub refresh_ns: Option<u64>,
    pub is_software: bool,
}

impl Setup {
    fn mode(&self) -> PresentMode {
        self.pacing.map_or(PresentMode::Unknown, |pacing| pacing.mode)
    }

    /// A software renderer takes any mode, and mostly waits for no display.
    pub fn has_vsync(&self) -> bool {
        matches!(self.mode(), PresentMode::Fifo | PresentMode::FifoRelaxed) && !self.is_software
    }

    fn may_have_vsync(&self) -> bool {
        !matches!(self.mode(), PresentMode::Immediate | PresentMode::Mailbox)
    }
}

pub fn find(parts: &Parts, cadence: &Cadence, setup: &Setup) -> (Limiter, Manner) {
    saturated(parts, cadence, setup)
        .or_else(|| held_to_beat(parts, cadence, setup))
        .unwrap_or_else(|| largest_part(parts, setup))
}

/// Which of the program and the driver does more of the work on the CPU.
fn worker(parts: &Parts) -> Limiter {
    if parts.cpu_ns >= parts.driver_ns { Limiter::Cpu } else { Limiter::Driver }
}

/// The GPU or the driver's thread, if it has no time left and the program waits for it.
fn saturated(parts: &Parts, cadence: &Cadence, setup: &Setup) -> Option<(Limiter, Manner)> {
    if parts.busy_ns() > parts.percent(90) {
        return None;
    }
    // Frames that keep a beat are not held up by a GPU that is merely well used.
    let full_ns = parts.percent(if cadence.is_locked { 95 } else { 80 });
    if parts.gpu_ns >= Some(full_ns) {
        return Some((Limiter::Gpu, Manner::Plain));
    }
    let waits_for_driver = parts.in_driver_ns.max(parts.held_back_ns) >= parts.percent(10);
    if parts.driver_thread_ns >= full_ns && waits_for_driver {
        // A software renderer's threads are its GPU.
        let limiter = if setup.is_software { Limiter::Gpu } else { Limiter::Driver };
        return Some((limiter, Manner::DriverThread));
    }
    None
}

/// What holds the frames back although they are ready sooner, if anything does.
fn held_to_beat(parts: &Parts, cadence: &Cadence, setup: &Setup) -> Option<(Limiter, Manner)> {
    let least_ns = parts.percent(5);
    // If even one after the other the CPU and the GPU would be done sooner, something else holds the frames back.
    let is_held = parts.gpu_ns.is_some_and(|ns| ns.saturating_add(parts.work_ns()) < parts.percent(90));
    let refresh_ns = match setup.refresh_ns {
        None if setup.has_vsync() || (is_held && !setup.is_software) => likely_refresh_ns(cadence.period_ns),
        known => known,
    };
    // A rate that is only guessed needs better evidence.
    let is_regular = cadence.is_steady || setup.refresh_ns.is_some();
    let is_on_refresh = is_regular && refresh_ns.is_some_and(|ns| is_multiple(cadence.period_ns, ns));
    let follows_display = setup.may_have_vsync() && (cadence.is_locked || is_on_refresh);
    let rendering_ns = if setup.is_software { parts.software_rendering_ns() } else { 0 };
    let in_driver_ns = if follows_display { parts.in_driver_ns.saturating_sub(rendering_ns) } else { 0 };
    let display_ns = in_driver_ns.max(parts.display_event_ns);
    // Without a record of waits, only the beat tells a timer from a wait for something else.
    let is_told = parts.timer_ns + parts.display_event_ns > 0;
    let timer_ns = if cadence.is_locked && !is_told { parts.blocked_ns } else { parts.timer_ns };

    if timer_ns >= least_ns.max(display_ns) {
        // A sleep of fixed length limits only if it is most of the frame.
        let is_most =
            timer_ns.saturating_sub(parts.sleeping_elsewhere_ns) >= parts.work_ns().max(parts.in_driver_ns);
        let is_at_round_rate =
            cadence.is_steady && is_round_rate(cadence.period_ns) && timer_ns >= parts.percent(25);
        let is_limiter = cadence.is_locked || parts.does_timer_adapt || is_most || is_at_round_rate;
        let manner = if parts.layer_sleep_ns > timer_ns / 2 { Manner::InLayer } else { Manner::Plain };
        return is_limiter.then_some((Limiter::FrameLimiter, manner));
    }
    // Vsync was asked for and the frames come at the display's own rate, so it matters little where they wait.
    let keeps_up = setup.has_vsync() && setup.refresh_ns.is_some() && is_on_refresh;
    if (display_ns >= least_ns && (cadence.is_steady || is_on_refresh)) || (keeps_up && cadence.is_locked) {
        return Some(missed_refresh(parts, cadence, setup).unwrap_or((Limiter::Display, Manner::Plain)));
    }
    if parts.display_event_ns >= parts.percent(50) {
        return Some((Limiter::Idle, Manner::Plain));
    }
    if !cadence.is_locked || parts.busy_ns() < parts.percent(50) {
        return None;
    }
    // Nothing sleeps, and yet the frames keep a beat, so something spins.
    match worker(parts) {
        Limiter::Cpu => Some((Limiter::FrameLimiter, Manner::Spins)),
        _ if setup.may_have_vsync() => Some((Limiter::Display, Manner::Spins)),
        _ => None,
    }
}

/// Whether `ns` is within 2% of a whole number of periods.
fn is_multiple(ns: u64, period_ns: u64) -> bool {
    let periods = (ns as f64 / period_ns as f64).round();
    (ns as f64 - periods * period_ns as f64).abs() < 0.02 * ns as f64
}

/// A limiter that sleeps for the rest of each frame oversleeps a little, and so drifts. Its rate shows it.
fn is_round_rate(period_ns: u64) -> bool {
    let rate = 1e9 / period_ns as f64;
    let is_just_under = |&round: &u64| (0.975..=1.005).contains(&(rate / round as f64));
    [24, 25, 30, 40].iter().chain(&COMMON_RATES).any(is_just_under)
}

/// The longest common refresh of which a frame is a whole number.
pub fn likely_refresh_ns(period_ns: u64) -> Option<u64> {
    COMMON_RATES
        .iter()
        .map(|rate| 1_000_000_000 / rate)
        .find(|&refresh_ns| is_multiple(period_ns, refresh_ns))
}

/// What keeps each frame on the screen for more refreshes than were asked for, if that happens.
fn missed_refresh(parts: &Parts, cadence: &Cadence, setup: &Setup) -> Option<(Limiter, Manner)> {
    let refresh_ns = setup.refresh_ns.or_else(|| likely_refresh_ns(cadence.period_ns))?;
    let refreshes = cadence.period_ns.saturating_add(refresh_ns / 2) / refresh_ns;
    if refreshes <= setup.pacing.and_then(|pacing| pacing.swap_interval).unwrap_or(1) {
        return None;
    }
    // With two images, the GPU cannot begin before the flip, and so its time follows the CPU's.
    let gpu_ns = parts.gpu_ns.unwrap_or(0);
    if gpu_ns.saturating_add(parts.busy_ns()) < (refreshes - 1) * refresh_ns {
        return None;
    }
    Some((if gpu_ns >= parts.work_ns() { Limiter::Gpu } else { worker(parts) }, Manner::MissesRefresh))
}

/// What limits frames that come as fast as they can.
fn largest_part(parts: &Parts, setup: &Setup) -> (Limiter, Manner) {
    let is_gpu_known = parts.gpu_ns.is_some() && !setup.is_software;
    // The GPU has time to spare, or this would not be asked.
    if is_gpu_known && parts.held_back_ns >= parts.percent(20) && parts.held_back_ns >= parts.blocked_ns {
        // Only the display or the driver's own thread holds a draw or a swap back then.
        let limiter = if setup.may_have_vsync() { Limiter::Unknown } else { Limiter::Driver };
        return (limiter, Manner::DriverThread);
    }
    if is_gpu_known && parts.in_driver_ns >= parts.percent(20) && parts.in_driver_ns >= parts.blocked_ns {
        // A fence that waits for much longer than the GPU works is waiting for something else.
        if parts.gpu_ns < Some(parts.in_driver_ns / 2) {
            return (Limiter::Unknown, Manner::Plain);
        }
        let limiter = if parts.gpu_ns >= Some(parts.work_ns()) { Limiter::Gpu } else { worker(parts) };
        return (limiter, Manner::TakesTurns);
    }
    // With no GPU time, a wait in the swap may be for the GPU, the driver's thread or the compositor.
    let asked_to_wait = parts.held_back_ns < parts.in_driver_ns / 2;
    let is_rendering = setup.refresh_ns.is_none() || parts.software_rendering_ns() >= parts.in_driver_ns / 2;
    let awaited =
        if asked_to_wait || (setup.is_software && is_rendering) { Limiter::Gpu } else { Limiter::Unknown };
    let explained_ns = parts.busy_ns().saturating_add(parts.blocked_ns).saturating_add(parts.in_driver_ns);
    let candidates = [
        (parts.busy_ns(), worker(parts)),
        (parts.blocked_ns, Limiter::Blocked),
        (parts.in_driver_ns, awaited),
        (parts.frame_ns.saturating_sub(explained_ns), Limiter::Unknown),
    ];
    (candidates.into_iter().max().map_or(Limiter::Unknown, |(_, limiter)| limiter), Manner::Plain)
}
