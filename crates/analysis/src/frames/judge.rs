//! Decides which frames are slow, and why, by comparing each with its neighbours on its surface.

use super::{Frame, Slow};
use crate::cause::{Cause, Times};
use framelight_capture::GpuTime;
use std::collections::{HashMap, VecDeque};

/// One and a half refreshes at 60 Hz: a shorter frame does not hold up a picture that is noticed.
pub const NOTICEABLE_NS: u64 = 25_000_000;
/// A missed refresh doubles a frame. This leaves room for jitter.
const TIMES_TYPICAL: f64 = 1.8;
/// On each side.
const NEIGHBOURS: usize = 30;
/// A side with fewer frames than this is not trusted alone.
const FEWEST_NEIGHBOURS: usize = 5;
/// Start-up is over after this many ordinary frames in a row, or after `STARTUP_FRAMES` at most.
const SETTLING_FRAMES: u64 = 3;
pub const STARTUP_FRAMES: u64 = 15;
/// A surface that stops presenting holds up no more frames than this.
const MOST_WAITING: usize = 4096;
/// The GPU times of so many frames before the one that is being judged are kept.
const FRAMES_IN_FLIGHT: u64 = 16;

#[derive(Clone, Copy)]
pub struct Ticket(u64);

struct Waiting {
    frame: Frame,
    is_first: bool,
    is_complete: bool,
}

#[derive(Default)]
struct Surface {
    /// Its frames that are waiting.
    waiting: usize,
    history: VecDeque<(u64, Times)>,
    /// How many frames it has had, and how many ordinary ones in a row, while it is starting up.
    starting: Option<(u64, u64)>,
}

#[derive(Default)]
pub struct Judge {
    queue: VecDeque<Waiting>,
    /// The ticket of the front of the queue.
    front: u64,
    /// Frames with a lower ticket wait for nothing more.
    settled: u64,
    surfaces: HashMap<(u32, u64), Surface>,
    /// For each process, when the GPU worked on its latest frames, by their numbers.
    gpu_times: HashMap<u32, VecDeque<(u64, GpuTime)>>,
}

impl Judge {
    /// `is_first` tells that it is its surface's first frame.
    pub fn add(&mut self, frame: Frame, is_first: bool) -> Ticket {
        self.surfaces.entry((frame.pid, frame.surface)).or_default().waiting += 1;
        self.queue.push_back(Waiting { frame, is_first, is_complete: false });
        Ticket(self.front + self.queue.len() as u64 - 1)
    }

    /// Returns the frame, to be given its time.
    pub fn complete(&mut self, ticket: Ticket) -> Option<&mut Frame> {
        let waiting = self.queue.get_mut(ticket.0.checked_sub(self.front)? as usize)?;
        waiting.is_complete = true;
        Some(&mut waiting.frame)
    }

    /// It comes a few frames after its frame, while that waits for its neighbours.
    pub fn add_gpu_time(&mut self, pid: u32, number: u64, gpu: GpuTime) {
        let mut own =
            self.queue.iter_mut().rev().map(|waiting| &mut waiting.frame).filter(|frame| frame.pid == pid);
        if let Some(frame) = own.find(|frame| frame.number <= number).filter(|frame| frame.number == number) {
            frame.gpu_ns = frame.gpu_ns.max(Some(gpu.busy_ns));
        }
        let gpu_times = self.gpu_times.entry(pid).or_default();
        if gpu_times.len() == MOST_WAITING {
            gpu_times.pop_front();
        }
        gpu_times.push_back((number, gpu));
    }

    pub fn settle_all(&mut self) {
        self.settled = self.front + self.queue.len() as u64;
    }

    pub fn next_frame(&mut self) -> Option<Frame> {
        let Waiting { frame, is_complete, .. } = self.queue.front()?;
        let key = (frame.pid, frame.surface);
        let surface = self.surfaces.get_mut(&key)?;
        let is_candidate = frame.duration_ns >= Some(NOTICEABLE_NS);
        let is_ready = *is_complete && surface.waiting > NEIGHBOURS + 1;
        if !is_ready && self.front >= self.settled && self.queue.len() <= MOST_WAITING {
            return None;
        }
        let Waiting { mut frame, is_first, .. } = self.queue.pop_front()?;
        self.front += 1;
        surface.waiting -= 1;
        if is_first {
            (surface.history, surface.starting) = (VecDeque::new(), Some((0, 0)));
        }
        frame.startup = is_first;
        let Some(duration_ns) = frame.duration_ns else { return Some(frame) };
        if frame.time.total() == 0 {
            // A driver's log tells of the GPU alone.
            frame.time[Cause::Gpu] = frame.gpu_ns.unwrap_or(0);
        }
        frame.time = fitted(frame.time, duration_ns);

        if is_candidate {
            let same_surface =
                self.queue.iter().filter(|later| (later.frame.pid, later.frame.surface) == key);
            let later = same_surface.take_while(|later| !later.is_first).take(NEIGHBOURS);
            let later: Vec<_> =
                later.filter_map(|later| Some((later.frame.duration_ns?, later.frame.time))).collect();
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
        if let Some((frames, ordinary)) = surface.starting {
            frame.startup |= frame.slow.is_some();
            let progress = (frames + 1, if frame.startup { 0 } else { ordinary + 1 });
            surface.starting = Some(progress)
                .filter(|&(frames, ordinary)| frames < STARTUP_FRAMES && ordinary < SETTLING_FRAMES);
        }
        if !frame.startup {
            surface.history.drain(..(surface.history.len() + 1).saturating_sub(NEIGHBOURS));
            surface.history.push_back((duration_ns, frame.time));
        }
        Some(frame)
    }
}

/// The frame that kept the GPU busy while this one waited for it, and its GPU time.
fn awaited_frame(frame: &Frame, cause: Cause, gpu_times: &VecDeque<(u64, GpuTime)>) -> Option<(u64, u64)> {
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

/// Makes the parts add up to the frame. They differ by a few microseconds as a rule, and by more
/// where a surface passes between threads.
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

fn median(frames: &[(u64, Times)], part: impl Fn(&(u64, Times)) -> u64) -> u64 {
    let mut values: Vec<_> = frames.iter().map(part).collect();
    values.sort_unstable();
    values.get(values.len().saturating_sub(1) / 2).copied().unwrap_or(0)
}

fn verdict(duration_ns: u64, time: Times, before: &[(u64, Times)], after: &[(u64, Times)]) -> Option<Slow> {
    // The slower side counts, so that the first frames of a heavier scene are not hitches.
    let both = [before, after].concat();
    let trusted = [before, after].into_iter().filter(|side| side.len() >= FEWEST_NEIGHBOURS);
    let neighbours = trusted.max_by_key(|side| median(side, |frame| frame.0)).unwrap_or(&both);
    let typical_ns = median(neighbours, |frame| frame.0);
    if neighbours.is_empty() || duration_ns < slow_threshold_ns(typical_ns) {
        return None;
    }
    let usual = Times::default().map(|cause, _| median(neighbours, |frame| frame.1[cause]));
    let excess = time.map(|cause, ns| ns.saturating_sub(usual[cause]));
    let cause = cause_of(excess, slow_threshold_ns(typical_ns) - typical_ns);
    Some(Slow { cause, typical_ns, usual_ns: usual[cause], gpu_frame: None, windows: 1 })
}

/// `slack_ns` is how much longer than usual a frame may be without being slow.
fn cause_of(excess: Times, slack_ns: u64) -> Cause {
    // On a busy machine extra work brings extra preemption with it. So that is the cause only if it leads
    // clearly, and if the work would not have made the frame slow alone. A wait brings none.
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
            let frame = Frame { number, duration_ns: Some((ms * 1e6) as u64), ..Frame::default() };
            let ticket = judge.add(frame, number == 0);
            judge.complete(ticket);
            frames.extend(std::iter::from_fn(|| judge.next_frame()));
        }
        judge.settle_all();
        frames.extend(std::iter::from_fn(|| judge.next_frame()));
        assert_eq!(frames.len(), milliseconds.len());
        let numbers = |test: fn(&Frame) -> bool| {
            frames.iter().filter(|frame| test(frame)).map(|frame| frame.number).collect()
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
