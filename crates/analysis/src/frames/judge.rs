//! Decides which frames are slow, and why.
//!
//! No fixed limit can tell a hitch, since 30 ms is a stutter in one program and the usual pace in another. So
//! each frame is compared with its neighbours on the same surface. It is slow if it takes [`TIMES_TYPICAL`]
//! times their median, and is also long enough to be noticed.
//!
//! The neighbours before the frame and those after it are taken apart, and the slower side counts. Otherwise
//! the first frames of a heavier scene would all be hitches:
//!
//! ```text
//!       #                         ##########
//! ......#......         ..........##########
//!    a hitch            a heavier scene, and no hitch
//! ```
//!
//! A frame therefore waits in a queue until [`NEIGHBOURS`] later frames of its surface have come, or the
//! capture ends. GPU times arrive a few frames late, and are joined to their frames meanwhile.
//!
//! A slow frame is blamed on the cause that grew most over its median in the neighbours, which need not be
//! the frame's largest part. Slow frames at a surface's beginning are marked as start-up, and count neither
//! as hitches nor as neighbours.

use super::{Frame, Slow};
use crate::cause::{Cause, Times};
use framelight_capture::{FrameNumber, GpuTime};
use std::collections::{HashMap, VecDeque};

/// One and a half refreshes at 60 Hz: a shorter frame does not hold up a picture that is noticed.
pub const NOTICEABLE_NS: u64 = 25_000_000;
/// A missed refresh doubles a frame. This leaves room for jitter.
const TIMES_TYPICAL: f64 = 1.8;
/// How many frames on each side a frame is compared with.
const NEIGHBOURS: usize = 30;
/// A side with fewer frames than this is not trusted alone.
const FEWEST_NEIGHBOURS: usize = 5;
/// Start-up is over after this many ordinary frames in a row, or after `STARTUP_FRAMES` at most.
const SETTLING_FRAMES: u64 = 3;
pub const STARTUP_FRAMES: u64 = 15;
/// The queue is never longer than this, even if a surface stops presenting.
const MOST_WAITING: usize = 4096;
/// The GPU times of so many frames before the one that is being judged are kept.
const FRAMES_IN_FLIGHT: u64 = 16;

/// Names a frame in the queue.
#[derive(Clone, Copy)]
pub struct Ticket(u64);

struct Waiting {
    frame: Frame,
    /// Whether it is its surface's first frame.
    is_first: bool,
    /// Whether it has been given its time by cause.
    is_complete: bool,
}

#[derive(Default)]
struct Surface {
    /// How many of the surface's frames are in the queue.
    waiting: usize,
    /// The surface's latest judged frames.
    history: VecDeque<Neighbour>,
    /// Absent once start-up is over.
    startup: Option<Startup>,
}

#[derive(Clone, Copy)]
struct Neighbour {
    duration_ns: u64,
    time: Times,
}

#[derive(Default)]
struct Startup {
    frames: u64,
    ordinary_in_a_row: u64,
}

impl Surface {
    /// Marks a judged frame as start-up if it is, and otherwise keeps it as a neighbour for later frames.
    fn add_judged(&mut self, frame: &mut Frame, duration_ns: u64) {
        if let Some(startup) = &mut self.startup {
            frame.startup |= frame.slow.is_some();
            startup.frames += 1;
            startup.ordinary_in_a_row = if frame.startup { 0 } else { startup.ordinary_in_a_row + 1 };
            if startup.frames >= STARTUP_FRAMES || startup.ordinary_in_a_row >= SETTLING_FRAMES {
                self.startup = None;
            }
        }
        if !frame.startup {
            if self.history.len() == NEIGHBOURS {
                self.history.pop_front();
            }
            self.history.push_back(Neighbour { duration_ns, time: frame.time });
        }
    }
}

#[derive(Default)]
pub struct Judge {
    queue: VecDeque<Waiting>,
    /// The ticket of the front of the queue.
    front: u64,
    /// A frame with a lower ticket than this waits for no more neighbours.
    settled: u64,
    surfaces: HashMap<(u32, u64), Surface>,
    /// For each process, when the GPU worked on its latest frames, by their numbers.
    gpu_times: HashMap<u32, VecDeque<(FrameNumber, GpuTime)>>,
}

impl Judge {
    /// Queues a frame. `is_first` tells that it is its surface's first.
    pub fn add(&mut self, frame: Frame, is_first: bool) -> Ticket {
        self.surfaces.entry((frame.pid, frame.surface)).or_default().waiting += 1;
        self.queue.push_back(Waiting { frame, is_first, is_complete: false });
        Ticket(self.front + self.queue.len() as u64 - 1)
    }

    /// Marks the frame as complete, and returns it so that the caller can give it its time.
    pub fn complete(&mut self, ticket: Ticket) -> Option<&mut Frame> {
        let waiting = self.queue.get_mut(ticket.0.checked_sub(self.front)? as usize)?;
        waiting.is_complete = true;
        Some(&mut waiting.frame)
    }

    /// Joins a GPU time to its frame, which is normally still waiting in the queue.
    pub fn add_gpu_time(&mut self, pid: u32, number: FrameNumber, gpu: GpuTime) {
        let mut latest_first = self.queue.iter_mut().rev().map(|waiting| &mut waiting.frame);
        if let Some(frame) = latest_first.find(|frame| frame.pid == pid && frame.number <= number)
            && frame.number == number
        {
            frame.gpu_ns = frame.gpu_ns.max(Some(gpu.busy_ns));
        }
        let gpu_times = self.gpu_times.entry(pid).or_default();
        if gpu_times.len() == MOST_WAITING {
            gpu_times.pop_front();
        }
        gpu_times.push_back((number, gpu));
    }

    /// Lets the queued frames be judged with the neighbours that they have.
    pub fn settle_all(&mut self) {
        self.settled = self.front + self.queue.len() as u64;
    }

    /// Judges and returns the oldest frame, unless it must wait for more neighbours.
    pub fn next_frame(&mut self) -> Option<Frame> {
        let Waiting { frame, is_complete, .. } = self.queue.front()?;
        let surface = self.surfaces.get_mut(&(frame.pid, frame.surface))?;
        let has_neighbours = *is_complete && surface.waiting > NEIGHBOURS + 1;
        let cannot_wait = self.front < self.settled || self.queue.len() > MOST_WAITING;
        if !has_neighbours && !cannot_wait {
            return None;
        }
        let Waiting { mut frame, is_first, .. } = self.queue.pop_front()?;
        self.front += 1;
        surface.waiting -= 1;
        if is_first {
            surface.history.clear();
            surface.startup = Some(Startup::default());
        }
        frame.startup = is_first;
        let Some(duration_ns) = frame.duration_ns else { return Some(frame) };
        if frame.time.total() == 0 {
            // A frame from a driver's log has a GPU time and nothing else.
            frame.time[Cause::Gpu] = frame.gpu_ns.unwrap_or(0);
        }
        frame.time = fitted(frame.time, duration_ns);

        if duration_ns >= NOTICEABLE_NS {
            let later = later_neighbours(&self.queue, &frame);
            frame.slow = verdict(duration_ns, frame.time, surface.history.make_contiguous(), &later);
        }
        if let Some(gpu_times) = self.gpu_times.get_mut(&frame.pid) {
            while gpu_times.front().is_some_and(|&(number, _)| number + FRAMES_IN_FLIGHT < frame.number) {
                gpu_times.pop_front();
            }
            let gpu_frame = frame.slow.as_ref().and_then(|slow| awaited_frame(&frame, slow.cause, gpu_times));
            if let Some(slow) = &mut frame.slow {
                slow.gpu_frame = gpu_frame;
            }
        }
        surface.add_judged(&mut frame, duration_ns);
        Some(frame)
    }
}

/// The queued frames that follow `frame` on its surface, up to the point where a new surface reuses the id.
fn later_neighbours(queue: &VecDeque<Waiting>, frame: &Frame) -> Vec<Neighbour> {
    queue
        .iter()
        .filter(|later| later.frame.pid == frame.pid && later.frame.surface == frame.surface)
        .take_while(|later| !later.is_first)
        .take(NEIGHBOURS)
        .filter_map(|later| Some(Neighbour { duration_ns: later.frame.duration_ns?, time: later.frame.time }))
        .collect()
}

/// The frame that kept the GPU busy while this one waited for it, and its GPU time.
fn awaited_frame(
    frame: &Frame,
    cause: Cause,
    gpu_times: &VecDeque<(FrameNumber, GpuTime)>,
) -> Option<(FrameNumber, u64)> {
    if !matches!(cause, Cause::Gpu | Cause::PresentWait) {
        return None;
    }
    let frame_ns = frame.span_ns();
    let busy_during = |gpu: &GpuTime| {
        let shared_ns = (gpu.start_ns + gpu.duration_ns)
            .min(frame_ns.end)
            .saturating_sub(gpu.start_ns.max(frame_ns.start));
        shared_ns.min(gpu.busy_ns)
    };
    let earlier = gpu_times.iter().filter(|&&(number, _)| number <= frame.number);
    let (number, gpu) = earlier.max_by_key(|(_, gpu)| busy_during(gpu))?;
    (busy_during(gpu) > frame.time[cause] / 2).then_some((*number, gpu.busy_ns))
}

/// The shortest frame that would be slow among frames of this length.
pub fn slow_threshold_ns(typical_ns: u64) -> u64 {
    NOTICEABLE_NS.max((typical_ns as f64 * TIMES_TYPICAL) as u64)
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

fn median(frames: &[Neighbour], part: impl Fn(&Neighbour) -> u64) -> u64 {
    let mut values: Vec<_> = frames.iter().map(part).collect();
    values.sort_unstable();
    values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(0)
}

fn verdict(duration_ns: u64, time: Times, before: &[Neighbour], after: &[Neighbour]) -> Option<Slow> {
    // The slower side counts, so that the first frames of a heavier scene are not hitches.
    let both = [before, after].concat();
    let trusted = [before, after].into_iter().filter(|side| side.len() >= FEWEST_NEIGHBOURS);
    let neighbours = trusted.max_by_key(|side| median(side, |frame| frame.duration_ns)).unwrap_or(&both);
    let typical_ns = median(neighbours, |frame| frame.duration_ns);
    if neighbours.is_empty() || duration_ns < slow_threshold_ns(typical_ns) {
        return None;
    }
    let usual = Times::default().map(|cause, _| median(neighbours, |frame| frame.time[cause]));
    let excess = time.map(|cause, ns| ns.saturating_sub(usual[cause]));
    let cause = cause_of(excess, slow_threshold_ns(typical_ns) - typical_ns);
    Some(Slow { cause, typical_ns, usual_ns: usual[cause], gpu_frame: None, windows: 1 })
}

/// Picks the cause to blame, given how much longer than usual each one took. `slack_ns` is how much longer
/// than usual a frame may be without being slow.
///
/// On a busy machine, extra work brings extra preemption with it, although a wait does not. So preemption is
/// blamed only if it is 1.5 times every other cause, and no work would have made the frame slow by itself.
fn cause_of(excess: Times, slack_ns: u64) -> Cause {
    let is_wait =
        |cause| matches!(cause, Cause::AppBlocked | Cause::Gpu | Cause::PresentWait | Cause::Unknown);
    for (cause, ns) in excess.ranked() {
        let is_slow_alone = ns >= slack_ns && !is_wait(cause);
        if cause != Cause::Preempted && (is_slow_alone || ns >= excess[Cause::Preempted] / 3 * 2) {
            return cause;
        }
    }
    if excess[Cause::Preempted] > 0 { Cause::Preempted } else { Cause::Unknown }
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
            let ticket = judge.add(frame, number == 0);
            judge.complete(ticket);
            frames.extend(std::iter::from_fn(|| judge.next_frame()));
        }
        judge.settle_all();
        frames.extend(std::iter::from_fn(|| judge.next_frame()));
        assert_eq!(frames.len(), milliseconds.len());
        let numbers = |test: fn(&Frame) -> bool| {
            frames.iter().filter(|frame| test(frame)).map(|frame| frame.number.0).collect()
        };
        (numbers(Frame::is_hitch), numbers(|frame| frame.startup))
    }

    #[test]
    fn work_that_would_be_slow_on_a_quiet_machine_is_the_cause_however_much_it_is_preempted() {
        let cause = |work_ms: u64, preempted_ms: u64| {
            let mut excess = Times::of(Cause::AppCpu, work_ms * 1_000_000);
            excess[Cause::Preempted] = preempted_ms * 1_000_000;
            cause_of(excess, 20_000_000)
        };
        assert_eq!(
            [cause(80, 300), cause(10, 300), cause(15, 20)],
            [Cause::AppCpu, Cause::Preempted, Cause::AppCpu]
        );
    }

    #[test]
    fn a_short_wait_is_not_blamed_for_long_preemption() {
        let mut excess = Times::of(Cause::PresentWait, 28_000_000);
        excess[Cause::Preempted] = 150_000_000;
        assert_eq!(cause_of(excess, 20_000_000), Cause::Preempted);
        excess[Cause::AppCpu] = 25_000_000;
        assert_eq!(cause_of(excess, 20_000_000), Cause::AppCpu);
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
