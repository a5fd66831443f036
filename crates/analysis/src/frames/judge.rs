//! Holds each frame until all is known of it, and then gives it its pace, its phase and its verdict.
//!
//! A frame is compared with the frames on both sides of it in the same window. So it waits in a queue until
//! [`NEIGHBOURS`] later ones have come, or the capture ends. GPU times and display times arrive a few frames
//! late, and are joined to their frames meanwhile.
//!
//! Slow frames at a window's beginning are start-up. They and the frames of a loading screen count neither as
//! hitches nor as neighbours.

use super::gpu_times::GpuTimes;
use super::limiter::{Limiter, Setup};
use super::loading::frames_of_loading;
use super::neighbour::Neighbour;
use super::pace::Pace;
use super::slow::{FEWEST_NEIGHBOURS, Surroundings, shortest_slow_ns};
use super::{Frame, Phase};
use crate::cause::{Cause, Times};
use framelight_capture::{FrameNumber, GpuTime, Presentation};
use std::collections::{HashMap, VecDeque};

/// How many frames on each side a frame is compared with.
const NEIGHBOURS: usize = 30;
/// The pace is found from so many earlier frames, and the later neighbours.
const FRAMES_OF_PACE: usize = 120;
/// It is found again this often.
const PACE_INTERVAL_NS: u64 = 250_000_000;
/// Start-up is over after this many ordinary frames in a row, or after `STARTUP_FRAMES` at most.
const SETTLING_FRAMES: u64 = 3;
pub const STARTUP_FRAMES: u64 = 15;
/// The queue is never longer than this, even if a window stops presenting.
const MOST_WAITING: usize = 4096;

/// Names a frame in the queue.
#[derive(Clone, Copy)]
pub struct Ticket(u64);

/// What the fold knows of a frame's circumstances.
#[derive(Clone, Copy, Default)]
pub struct Context {
    /// It is its window's first frame.
    pub is_first: bool,
    pub is_software: bool,
    pub target_ns: Option<u64>,
}

struct Queued {
    frame: Frame,
    context: Context,
    /// Whether it has been given its time by cause.
    is_complete: bool,
}

#[derive(Default)]
struct Window {
    /// How many of its frames are in the queue.
    waiting: usize,
    /// Its latest judged frames of play.
    history: VecDeque<Neighbour>,
    /// Absent once start-up is over.
    startup: Option<Startup>,
    /// How many of its next frames are a loading screen.
    loading_frames: usize,
    refresh_ns: Option<u64>,
    pace: Pace,
    next_pace_ns: u64,
}

#[derive(Default)]
struct Startup {
    frames: u64,
    ordinary_in_a_row: u64,
}

/// The queued frames that follow one in its window.
#[derive(Clone, Copy)]
struct Later<'a> {
    queue: &'a VecDeque<Queued>,
    pid: u32,
    window: u64,
}

impl Later<'_> {
    /// They end where a new window reuses the id.
    fn neighbours(self) -> Vec<Neighbour> {
        self.queue
            .iter()
            .filter(|later| later.frame.pid == self.pid && later.frame.window == self.window)
            .take_while(|later| !later.context.is_first)
            .take(NEIGHBOURS)
            .filter_map(|later| Neighbour::of(&later.frame))
            .collect()
    }
}

impl Window {
    fn play_before(&mut self) -> &[Neighbour] {
        let history = self.history.make_contiguous();
        &history[history.len().saturating_sub(NEIGHBOURS)..]
    }

    fn judge(&mut self, frame: &mut Frame, own: Neighbour, context: Context, later: Later) {
        self.refresh_ns = frame.refresh_ns.or(self.refresh_ns);
        let setup =
            Setup { pacing: frame.pacing, refresh_ns: self.refresh_ns, is_software: context.is_software };
        if frame.present_ns >= self.next_pace_ns {
            let mut frames = Vec::from_iter(self.history.iter().copied());
            if !context.is_first {
                frames.push(own);
            }
            frames.extend(later.neighbours());
            self.pace = if frames.is_empty() { Pace::default() } else { Pace::of(&frames, &setup) };
            self.next_pace_ns = frame.present_ns + PACE_INTERVAL_NS;
        }
        frame.pace = self.pace;
        if !context.is_first && self.is_loading(frame, own, later) {
            frame.phase = Phase::Loading;
            return;
        }
        if own.duration_ns >= shortest_slow_ns(context.target_ns) {
            let pace = self.pace;
            let before = self.play_before();
            let shown = before.iter().filter(|frame| frame.displayed_ns.is_some()).count();
            let is_all_shown = setup.has_vsync() || shown * 10 > before.len() * 9;
            let after = &later.neighbours();
            let surroundings =
                Surroundings { before, after, pace, is_all_shown, target_ns: context.target_ns };
            frame.slow = surroundings.verdict(frame, own.duration_ns);
        }
        self.settle(frame);
        if frame.phase == Phase::Steady {
            if self.history.len() == FRAMES_OF_PACE {
                self.history.pop_front();
            }
            self.history.push_back(own);
        }
    }

    fn is_loading(&mut self, frame: &Frame, own: Neighbour, later: Later) -> bool {
        if self.loading_frames == 0 && !own.follows_pause {
            self.loading_frames = frames_of_loading(own, &self.history, || later.neighbours());
        }
        let is_new_swapchain = frame.pacing.is_some_and(|pacing| pacing.replaces.is_some());
        let is_loading = self.loading_frames > 0 || is_new_swapchain;
        self.loading_frames = self.loading_frames.saturating_sub(1);
        is_loading
    }

    /// Marks a slow frame as start-up, if the frame rate has not settled yet.
    fn settle(&mut self, frame: &mut Frame) {
        let Some(startup) = &mut self.startup else { return };
        if frame.slow.as_ref().is_some_and(|slow| !slow.is_usual) {
            frame.phase = Phase::Startup;
        }
        startup.frames += 1;
        startup.ordinary_in_a_row = if frame.is_startup() { 0 } else { startup.ordinary_in_a_row + 1 };
        if startup.frames >= STARTUP_FRAMES || startup.ordinary_in_a_row >= SETTLING_FRAMES {
            self.startup = None;
        }
    }
}

#[derive(Default)]
pub struct Judge {
    queue: VecDeque<Queued>,
    /// The ticket of the front of the queue.
    front: u64,
    /// A frame with a lower ticket than this waits for no more neighbours.
    settled: u64,
    windows: HashMap<(u32, u64), Window>,
    gpu_times: HashMap<u32, GpuTimes>,
}

impl Judge {
    pub fn add(&mut self, frame: Frame, context: Context) -> Ticket {
        self.windows.entry((frame.pid, frame.window)).or_default().waiting += 1;
        self.queue.push_back(Queued { frame, context, is_complete: false });
        Ticket(self.front + self.queue.len() as u64 - 1)
    }

    /// Marks the frame as complete, and returns it so that the caller can give it its time.
    pub fn complete(&mut self, ticket: Ticket) -> Option<&mut Frame> {
        let queued = self.queue.get_mut(ticket.0.checked_sub(self.front)? as usize)?;
        queued.is_complete = true;
        Some(&mut queued.frame)
    }

    /// A frame in the queue, and whether it is complete.
    pub fn queued(&self, pid: u32, number: FrameNumber) -> Option<(&Frame, bool)> {
        // A process's frames are in the order of their numbers.
        let of_process = self.queue.iter().rev().filter(|queued| queued.frame.pid == pid);
        let queued = of_process.take_while(|queued| queued.frame.number >= number).last()?;
        (queued.frame.number == number).then_some((&queued.frame, queued.is_complete))
    }

    fn latest_first(&mut self, pid: u32) -> impl Iterator<Item = &mut Frame> {
        self.queue.iter_mut().rev().map(|queued| &mut queued.frame).filter(move |frame| frame.pid == pid)
    }

    /// Joins a GPU time to its frame, which is normally still waiting in the queue.
    pub fn add_gpu_time(&mut self, pid: u32, number: FrameNumber, gpu: GpuTime) {
        let all_queues_ns = self.gpu_times.entry(pid).or_default().add(number, gpu);
        if let Some(frame) = self.latest_first(pid).find(|frame| frame.number <= number)
            && frame.number == number
        {
            frame.gpu_ns = frame.gpu_ns.max(Some(gpu.busy_ns));
            frame.all_queues_ns = frame.gpu_ns.max(Some(all_queues_ns));
        }
    }

    pub fn add_presentation(&mut self, pid: u32, presentation: Presentation) {
        let Presentation { surface, present_ns, displayed_ns, refresh_ns } = presentation;
        let later = self.latest_first(pid).take_while(|frame| frame.present_ns >= present_ns);
        // The program's own marks have no surface.
        let first = later.filter(|frame| frame.surface == surface || frame.surface == 0).last();
        // An earlier frame may have left the queue. A process's first frame may begin only with its present.
        let is_its_own = |frame: &&mut Frame| frame.start_ns <= present_ns || frame.number == FrameNumber(0);
        if let Some(frame) = first.filter(is_its_own).filter(|frame| frame.is_dropped.is_none()) {
            frame.is_dropped = Some(displayed_ns.is_none());
            frame.displayed_ns = displayed_ns;
            frame.refresh_ns = refresh_ns.or(frame.refresh_ns);
            // A window's first frames, of which nothing may be told, are judged with this.
            let window = (pid, frame.window);
            if let Some(window) = self.windows.get_mut(&window) {
                window.refresh_ns = window.refresh_ns.or(refresh_ns);
            }
        }
    }

    /// Lets the queued frames be judged with the neighbours that they have.
    pub fn settle_all(&mut self) {
        self.settled = self.front + self.queue.len() as u64;
    }

    /// Judges and returns the oldest frame, unless it must wait for more neighbours.
    pub fn next_frame(&mut self) -> Option<Frame> {
        let Queued { frame, is_complete, .. } = self.queue.front()?;
        let window = self.windows.get_mut(&(frame.pid, frame.window))?;
        // An idle program may take minutes over thirty more frames.
        let neighbours = if frame.pause.is_some() { FEWEST_NEIGHBOURS } else { NEIGHBOURS };
        let has_neighbours = *is_complete && window.waiting > neighbours + 1;
        let cannot_wait = self.front < self.settled || self.queue.len() > MOST_WAITING;
        if !has_neighbours && !cannot_wait {
            return None;
        }
        let Queued { mut frame, context, .. } = self.queue.pop_front()?;
        self.front += 1;
        window.waiting -= 1;
        if context.is_first {
            let Window { waiting, refresh_ns, .. } = *window;
            *window = Window { waiting, refresh_ns, startup: Some(Startup::default()), ..Window::default() };
            frame.phase = Phase::Startup;
        }
        let Some(active_ns) = frame.active_ns() else { return Some(frame) };
        if frame.time.total() == 0 {
            // A frame from a driver's log has a GPU time and nothing else.
            frame.time[Cause::Gpu] = frame.gpu_ns.unwrap_or(0);
        }
        frame.time = fitted(frame.time, active_ns);
        let own = Neighbour::of(&frame)?;
        let later = Later { queue: &self.queue, pid: frame.pid, window: frame.window };
        window.judge(&mut frame, own, context, later);

        if let Some(gpu_times) = self.gpu_times.get_mut(&frame.pid) {
            gpu_times.forget_before(&frame);
            let gpu_frame = frame.slow.as_ref().and_then(|slow| gpu_times.awaited_by(&frame, slow.cause));
            if let Some(slow) = &mut frame.slow {
                slow.gpu_frame = gpu_frame;
            }
        }
        if !context.is_software {
            name_waits(&mut frame);
        }
        Some(frame)
    }
}

/// A driver waits for the GPU and for the display in the same calls. The GPU's times and the pace tell which it was.
fn name_waits(frame: &mut Frame) {
    match &frame.slow {
        Some(slow) if slow.gpu_frame.is_some() => frame.relabel(Cause::PresentWait, Cause::Gpu),
        // Without GPU times, a long wait may have been for either.
        Some(slow) if slow.cause == Cause::Gpu && frame.gpu_ns.is_none() => {}
        _ if frame.pace.limiter == Limiter::Display => frame.relabel(Cause::Gpu, Cause::PresentWait),
        _ => {}
    }
}

/// Scales the parts so that they add up to the frame. As a rule they are off by a few microseconds, and by
/// more where a surface passes between threads.
fn fitted(mut time: Times, duration_ns: u64) -> Times {
    // A thread that takes a surface over was idle until then.
    let surplus_ns = time.total().saturating_sub(duration_ns.saturating_add(duration_ns / 10));
    time[Cause::AppBlocked] = time[Cause::AppBlocked].saturating_sub(surplus_ns);
    let total_ns = time.total();
    if total_ns < duration_ns - duration_ns / 10 {
        time[Cause::Unknown] += duration_ns - total_ns;
        return time;
    }
    let scale = duration_ns as f64 / total_ns.max(1) as f64;
    time.map(|_, ns| (ns as f64 * scale) as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The numbers of the hitches, and of the start-up frames, among frames of these lengths.
    fn judge(milliseconds: &[f64]) -> (Vec<u64>, Vec<u64>) {
        let mut judge = Judge::default();
        let mut frames = Vec::new();
        for (number, ms) in (0..).zip(milliseconds) {
            let frame = Frame {
                number: FrameNumber(number),
                duration_ns: Some((ms * 1e6) as u64),
                ..Frame::default()
            };
            let ticket = judge.add(frame, Context { is_first: number == 0, ..Context::default() });
            judge.complete(ticket);
            frames.extend(std::iter::from_fn(|| judge.next_frame()));
        }
        judge.settle_all();
        frames.extend(std::iter::from_fn(|| judge.next_frame()));
        assert_eq!(frames.len(), milliseconds.len());
        let numbers = |test: fn(&Frame) -> bool| {
            frames.iter().filter(|frame| test(frame)).map(|frame| frame.number.0).collect()
        };
        (numbers(Frame::is_hitch), numbers(Frame::is_startup))
    }

    #[test]
    fn one_missed_refresh_is_a_hitch_even_in_the_last_frame() {
        assert_eq!(judge(&[&[16.7; 50][..], &[33.3], &[16.7; 50], &[33.3]].concat()).0, [50, 101]);
    }

    #[test]
    fn a_spike_that_nobody_could_see_is_no_hitch() {
        assert_eq!(judge(&[&[0.5; 50][..], &[12.0], &[0.5; 50]].concat()).0, [0; 0]);
    }

    #[test]
    fn a_heavier_scene_is_no_hitch_but_a_short_run_of_slow_frames_is() {
        assert_eq!(judge(&[[5.0; 60], [60.0; 60], [5.0; 60]].concat()).0, [0; 0]);
        assert_eq!(judge(&[&[5.0; 60][..], &[60.0; 3], &[5.0; 60]].concat()).0, [60, 61, 62]);
    }

    #[test]
    fn slow_frames_before_the_program_settles_are_start_up() {
        let frames = [&[300.0, 5.0, 90.0, 5.0, 5.0, 5.0, 90.0][..], &[5.0; 40]].concat();
        assert_eq!(judge(&frames), (vec![6], vec![0, 2]));
    }
}
