//! Works out what limits a surface's ordinary frames, and at what pace it runs.
//!
//! Where a program waits says little. Real drivers wait for the display in the swap, in the next clear, in an
//! acquire or a fence, or they spin. So the answer comes from what was asked for (the present mode), what the
//! display said (its refresh), the [`Cadence`] of the frames, and how busy the GPU and the critical path were.
//! The questions are asked in this order:
//!
//! 1. Do most frames follow a pause? Then the program is idle.
//! 2. Is the GPU, or a thread of the driver's, busy for nearly the whole frame while the program waits?
//! 3. Does something hold the frames to a beat: a timer, the display, or a loop that spins?
//! 4. Otherwise the largest part of the frame limits it.

use super::cadence::{Cadence, deviation, median};
use super::neighbour::Neighbour;
use crate::cause::Cause;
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
    /// The program waits for a thread of the driver's.
    DriverThread,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Pace {
    pub limiter: Limiter,
    pub manner: Manner,
    /// The period to which the display or a frame limiter holds the frames.
    pub beat_ns: Option<u64>,
    pub refresh_ns: Option<u64>,
    /// How much longer the CPU's or the GPU's work could take, whichever is less, before the rate fell.
    pub spare_ns: Option<u64>,
    /// The usual length of a frame.
    pub period_ns: u64,
    /// See [`Cadence::uneven_ns`].
    pub uneven_ns: Option<[u64; 2]>,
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

/// The mean parts of the frames that are no spikes.
struct Parts {
    frame_ns: u64,
    cpu_ns: u64,
    preempted_ns: u64,
    driver_ns: u64,
    blocked_ns: u64,
    /// Waits for the GPU, the swap or the display, in any call.
    in_driver_ns: u64,
    /// The part of `in_driver_ns` in calls that do not ask to wait, such as a draw or a swap.
    held_back_ns: u64,
    timer_ns: u64,
    sleeping_elsewhere_ns: u64,
    /// The frames vary less than their work does, so the timer makes up for the work.
    does_timer_adapt: bool,
    display_event_ns: u64,
    driver_thread_ns: u64,
    gpu_ns: Option<u64>,
}

impl Parts {
    fn of(frames: &[&Neighbour]) -> Self {
        let mean = |part: &dyn Fn(&Neighbour) -> u64| {
            let sum_ns = frames.iter().fold(0, |sum: u64, frame| sum.saturating_add(part(frame)));
            sum_ns / frames.len().max(1) as u64
        };
        let mean_of = |causes: &[Cause]| -> u64 {
            let means = causes.iter().map(|&cause| mean(&|frame| frame.time[cause]));
            means.fold(0, u64::saturating_add)
        };
        let timed: Vec<_> = frames.iter().filter_map(|frame| frame.gpu_ns).collect();
        let yielding_ns = mean(&|frame| frame.waiting.yielding_ns.min(frame.time[Cause::Preempted]));
        let lengths_ns: Vec<_> = frames.iter().map(|frame| frame.duration_ns).collect();
        let awake_ns: Vec<_> =
            frames.iter().map(|frame| frame.duration_ns.saturating_sub(frame.waiting.timer_ns)).collect();
        Self {
            frame_ns: mean(&|frame| frame.duration_ns),
            cpu_ns: mean_of(&[Cause::AppCpu]),
            preempted_ns: mean_of(&[Cause::Preempted]).saturating_sub(yielding_ns),
            driver_ns: mean_of(&[
                Cause::DriverCpu,
                Cause::ShaderCompile,
                Cause::Upload,
                Cause::Readback,
                Cause::SoftwareFallback,
            ]),
            blocked_ns: mean_of(&[Cause::AppBlocked]),
            in_driver_ns: mean_of(&[Cause::Gpu, Cause::PresentWait]).saturating_add(yielding_ns),
            held_back_ns: mean(&|frame| frame.waiting.held_back_ns),
            timer_ns: mean(&|frame| frame.waiting.timer_ns),
            sleeping_elsewhere_ns: mean(&|frame| frame.waiting.sleeping_elsewhere_ns),
            does_timer_adapt: deviation(&lengths_ns) < deviation(&awake_ns) / 2,
            display_event_ns: mean(&|frame| frame.waiting.display_event_ns),
            driver_thread_ns: mean(&|frame| frame.waiting.driver_thread_ns),
            gpu_ns: (timed.len() * 2 > frames.len()).then(|| median(timed)),
        }
    }

    fn percent(&self, percent: u64) -> u64 {
        self.frame_ns / 100 * percent
    }

    fn work_ns(&self) -> u64 {
        self.cpu_ns.saturating_add(self.driver_ns)
    }

    /// The same with the waits for a processor that go with it.
    fn busy_ns(&self) -> u64 {
        self.work_ns().saturating_add(self.preempted_ns)
    }

    /// A software renderer finishes its frame inside the swap, on threads of its own.
    fn software_rendering_ns(&self) -> u64 {
        self.driver_thread_ns.max(self.gpu_ns.unwrap_or(0))
    }

    /// Which of the program and the driver does more of the work on the CPU.
    fn worker(&self) -> Limiter {
        if self.cpu_ns >= self.driver_ns { Limiter::Cpu } else { Limiter::Driver }
    }
}

impl Pace {
    /// `frames` are consecutive, and there is at least one.
    pub(super) fn of(frames: &[Neighbour], setup: &Setup) -> Self {
        let running: Vec<_> = frames.iter().filter(|frame| !frame.follows_pause).collect();
        let lengths_ns: Vec<_> = running.iter().map(|frame| frame.duration_ns).collect();
        let cadence = Cadence::of(&lengths_ns);
        let mut pace = Self { refresh_ns: setup.refresh_ns, period_ns: cadence.period_ns, ..Self::default() };
        if running.len() * 2 <= frames.len() {
            return Self { limiter: Limiter::Idle, ..pace };
        }
        let mut ordinary = running;
        ordinary.retain(|frame| frame.duration_ns / 2 <= cadence.period_ns);
        let parts = Parts::of(&ordinary);

        (pace.limiter, pace.manner) = saturated(&parts, &cadence, setup)
            .or_else(|| held_to_beat(&parts, &cadence, setup))
            .unwrap_or_else(|| largest_part(&parts, setup));
        let is_paced = matches!(pace.limiter, Limiter::Display | Limiter::FrameLimiter);
        if (is_paced || pace.manner == Manner::MissesRefresh)
            && (cadence.is_steady || pace.limiter == Limiter::Display)
        {
            pace.beat_ns = Some(cadence.period_ns);
        }
        // A loop that spins cannot be told from the work before it.
        if is_paced && pace.manner != Manner::Spins {
            let busiest_ns = parts.busy_ns().max(parts.driver_thread_ns).max(parts.gpu_ns.unwrap_or(0));
            pace.spare_ns = Some(parts.frame_ns.saturating_sub(busiest_ns));
        }
        // Presents at uneven times do no harm if the pictures are shown evenly, and an event loop draws when
        // it has reason to.
        if pace.limiter != Limiter::Idle && !is_shown_evenly(frames, &pace) {
            // On a busy machine, every program is uneven.
            pace.uneven_ns =
                cadence.uneven_ns.filter(|[short_ns, long_ns]| long_ns - short_ns > 3 * parts.preempted_ns);
        }
        pace
    }
}

fn is_shown_evenly(frames: &[Neighbour], pace: &Pace) -> bool {
    let times_ns: Vec<_> = frames.iter().filter_map(|frame| frame.displayed_ns).collect();
    let steps_ns: Vec<_> = times_ns.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
    if times_ns.len() * 2 > frames.len() {
        return Cadence::of(&steps_ns).uneven_ns.is_none();
    }
    // With a frame for each refresh, the display's queue evens them out.
    let refresh_ns = pace.refresh_ns.or_else(|| likely_refresh_ns(pace.period_ns));
    pace.limiter == Limiter::Display && refresh_ns.is_some_and(|ns| pace.period_ns < ns + ns / 8)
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
        return is_limiter.then_some((Limiter::FrameLimiter, Manner::Plain));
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
    match parts.worker() {
        Limiter::Cpu => Some((Limiter::FrameLimiter, Manner::Spins)),
        _ if setup.may_have_vsync() && !setup.is_software => Some((Limiter::Display, Manner::Spins)),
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
fn likely_refresh_ns(period_ns: u64) -> Option<u64> {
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
    Some((if gpu_ns >= parts.work_ns() { Limiter::Gpu } else { parts.worker() }, Manner::MissesRefresh))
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
        let limiter = if parts.gpu_ns >= Some(parts.work_ns()) { Limiter::Gpu } else { parts.worker() };
        return (limiter, Manner::TakesTurns);
    }
    // With no GPU time, a wait in the swap may be for the GPU, the driver's thread or the compositor.
    let asked_to_wait = parts.held_back_ns < parts.in_driver_ns / 2;
    let is_rendering = setup.refresh_ns.is_none() || parts.software_rendering_ns() >= parts.in_driver_ns / 2;
    let awaited =
        if asked_to_wait || (setup.is_software && is_rendering) { Limiter::Gpu } else { Limiter::Unknown };
    let explained_ns = parts.busy_ns().saturating_add(parts.blocked_ns).saturating_add(parts.in_driver_ns);
    let candidates = [
        (parts.busy_ns(), parts.worker()),
        (parts.blocked_ns, Limiter::Blocked),
        (parts.in_driver_ns, awaited),
        (parts.frame_ns.saturating_sub(explained_ns), Limiter::Unknown),
    ];
    (candidates.into_iter().max().map_or(Limiter::Unknown, |(_, limiter)| limiter), Manner::Plain)
}

/// The paces of a whole run, in bounded memory.
#[derive(Default)]
pub struct Paces {
    /// Each with the number of frames that had it.
    all: Vec<(Pace, u64)>,
}

impl Paces {
    const MOST: usize = 512;

    pub fn add(&mut self, pace: Pace) {
        // Several surfaces take turns, each with its own pace.
        if let Some((_, frames)) = self.all.iter_mut().rev().take(8).find(|(known, _)| *known == pace) {
            *frames += 1;
            return;
        }
        if self.all.len() == Self::MOST {
            self.halve();
        }
        self.all.push((pace, 1));
    }

    /// Joins neighbours that tell the same story, so that each story keeps its count of frames.
    fn halve(&mut self) {
        let story = |pace: &Pace| (pace.limiter, pace.uneven_ns.is_some());
        self.all.sort_by_key(|(pace, _)| (story(pace), pace.period_ns));
        let mut halved = Vec::new();
        for pair in self.all.chunk_by(|a, b| story(&a.0) == story(&b.0)).flat_map(|alike| alike.chunks(2)) {
            let pace = pair.iter().max_by_key(|(_, frames)| frames).map_or(pair[0].0, |&(pace, _)| pace);
            halved.push((pace, pair.iter().map(|(_, frames)| frames).sum()));
        }
        self.all = halved;
    }

    /// How many frames had such a pace, and the pace of the median one by length.
    pub fn among(&self, is_wanted: impl Fn(&Pace) -> bool) -> Option<(u64, Pace)> {
        let mut wanted: Vec<_> = self.all.iter().filter(|(pace, _)| is_wanted(pace)).collect();
        wanted.sort_by_key(|(pace, _)| pace.period_ns);
        let total: u64 = wanted.iter().map(|(_, frames)| frames).sum();
        let mut passed = 0;
        for &(pace, frames) in wanted {
            passed += frames;
            if passed * 2 >= total {
                return Some((total, pace));
            }
        }
        None
    }

    /// The pace of the limiter that most frames had.
    pub fn usual(&self) -> Option<Pace> {
        let mut limiters: Vec<_> = self.all.iter().map(|(pace, _)| pace.limiter).collect();
        limiters.sort_unstable();
        limiters.dedup();
        let paces = limiters.into_iter().filter_map(|limiter| self.among(|pace| pace.limiter == limiter));
        Some(paces.max_by_key(|&(frames, _)| frames)?.1)
    }
}
