//! Tells when many small draws limit the frame, in OpenGL or Vulkan, and which state keeps them apart.
//!
//! The survey only notes the ordinary frames that have many draws, and keeps a few from all over the run. Those
//! few are then read again call by call, in `sample`. So a program with few draws costs the report nothing.

mod sample;

use crate::cause::Cause;
use crate::findings::{Finding, is_software, kind};
use crate::frames::{Frame, Limiter, Manner, Phase};
use crate::units::{counted, duration, number, percent};
use framelight_api::DrawState;
use framelight_capture::Capture;
use sample::Sample;
use std::collections::BTreeMap;

/// Fewer draws a frame than this are cheap on any driver.
const MANY_DRAWS: u64 = 300;
const FEWEST_FRAMES: u64 = 5;
const MOST_SAMPLED: usize = 8;
/// The share of the frame, in hundredths, from which the draws and their state limit it.
const LIMITING_PERCENT: u64 = 20;
/// A software renderer that spends no more than this on a draw is busy with setting it up, not with its pixels.
const SETUP_NS: u64 = 30_000;
/// State that changes between fewer of the draws than this, in hundredths, is not named.
const NAMED_PERCENT: u64 = 10;

/// One process's ordinary frames that have many draws, and come as fast as they can.
#[derive(Default)]
struct Crowded {
    frames: u64,
    draws: u64,
    /// One in every `1 << shift` of them.
    sampled: Vec<Frame>,
    shift: u32,
}

#[derive(Default)]
pub struct BatchFold(BTreeMap<u32, Crowded>);

impl BatchFold {
    pub fn add_frame(&mut self, frame: &Frame) {
        let is_ordinary =
            frame.phase == Phase::Steady && frame.slow.as_ref().is_none_or(|slow| slow.is_usual);
        let has_time_to_spare = matches!(frame.pace.limiter, Limiter::Display | Limiter::FrameLimiter);
        if frame.draws < MANY_DRAWS || !is_ordinary || has_time_to_spare || frame.duration_ns.is_none() {
            return;
        }
        let crowded = self.0.entry(frame.pid).or_default();
        if crowded.frames.is_multiple_of(1 << crowded.shift) {
            crowded.sampled.push(frame.clone());
            if crowded.sampled.len() > MOST_SAMPLED {
                crowded.sampled = crowded.sampled.drain(..).step_by(2).collect();
                crowded.shift += 1;
            }
        }
        crowded.frames += 1;
        crowded.draws += frame.draws;
    }

    pub fn finish(self, capture: &Capture) -> Vec<Finding> {
        let enough = self.0.iter().filter(|(_, crowded)| crowded.frames >= FEWEST_FRAMES);
        enough.filter_map(|(&pid, crowded)| crowded.finding(capture, pid)).collect()
    }
}

impl Crowded {
    fn finding(&self, capture: &Capture, pid: u32) -> Option<Finding> {
        let sample = Sample::read(capture, &self.sampled);
        let frames = self.sampled.len() as u64;
        if sample.small_draws < frames * MANY_DRAWS || sample.small_draws * 2 < sample.draws {
            return None;
        }
        let (cost_ns, place) = self.cost(capture, pid, &sample)?;
        let frame_ns: u64 = self.sampled.iter().filter_map(Frame::active_ns).sum();
        if cost_ns * 100 < frame_ns * LIMITING_PERCENT {
            return None;
        }
        let changes = sample.ranked_changes(NAMED_PERCENT);
        let mut message = format!(
            "Many small draws limit {}: about {} in each, of {} on average, take {} {place}, {} of the frame.",
            counted(self.frames, "frame"),
            number(sample.small_draws / frames),
            vertices(sample.small_vertices / sample.small_draws),
            duration(cost_ns / frames),
            percent(cost_ns.min(frame_ns), frame_ns),
        );
        let mut named = Vec::new();
        for change in &changes {
            let function = capture.names().function(change.function)?;
            let share = percent(change.count, sample.gaps);
            named.push(format!("{} before {share} of them ({})", noun(change.state), function.name));
        }
        if named.is_empty() {
            message += " No state changes between most of them.";
        } else {
            message += &format!(" The program changes {}.", named.join(", and "));
        }
        let breaker = changes.first();
        let subject =
            capture.names().function(breaker.map_or(sample.first_small?.1, |change| change.function))?;
        Some(Finding {
            pid: Some(pid),
            frame: Some(self.sampled.first()?.number),
            call: Some(sample.first_small?.0),
            count: self.draws,
            cost_ns: Some(cost_ns / frames * self.frames),
            ..Finding::warning(
                kind::UNBATCHED_DRAWS,
                &subject.name,
                message,
                advice(breaker.map(|change| change.state)),
            )
        })
    }

    /// What the small draws of the sampled frames cost, and where. `None` if the frames are limited by other work.
    fn cost(&self, capture: &Capture, pid: u32, sample: &Sample) -> Option<(u64, &'static str)> {
        let pace = self.sampled[self.sampled.len() / 2].pace;
        let of_small =
            |ns: u64| (u128::from(ns) * u128::from(sample.small_draws) / u128::from(sample.draws)) as u64;
        let in_calls = (sample.busiest_thread_ns(), "in their calls and in setting their state");
        match (pace.limiter, pace.manner) {
            (Limiter::Driver, Manner::DriverThread) => {
                let thread_ns = self.sampled.iter().map(|frame| frame.waiting.driver_thread_ns).sum();
                Some(in_calls.max((of_small(thread_ns), "on the driver's own thread")))
            }
            (Limiter::Gpu, _) => {
                let is_software =
                    capture.facts().contexts.iter().any(|own| own.pid == pid && is_software(&own.renderer));
                if !is_software {
                    return None;
                }
                let rendering_ns = |frame: &Frame| frame.all_queues_ns.unwrap_or(frame.time[Cause::Gpu]);
                let gpu_ns: u64 = self.sampled.iter().map(rendering_ns).sum();
                let setup_ns = if gpu_ns <= sample.draws * SETUP_NS { gpu_ns } else { 0 };
                Some(in_calls.max((of_small(setup_ns), "in the software renderer")))
            }
            _ => Some(in_calls),
        }
    }
}

fn vertices(count: u64) -> String {
    if count == 1 { "1 vertex".into() } else { format!("{count} vertices") }
}

fn noun(state: DrawState) -> &'static str {
    match state {
        DrawState::Target => "the render target",
        DrawState::Program => "the shaders",
        DrawState::Texture => "a texture",
        DrawState::Descriptors => "the descriptors",
        DrawState::Fixed => "fixed-function state",
        DrawState::Constants => "uniforms or constants",
        DrawState::Vertices => "the vertex data",
    }
}

fn advice(state: Option<DrawState>) -> &'static str {
    match state {
        Some(DrawState::Target) => "Draw all that goes to one target before changing to the next.",
        Some(DrawState::Program) => "Sort the draws by their shaders, and merge those that then share them.",
        Some(DrawState::Texture) => {
            "Put the textures in an atlas or an array, or sort the draws by texture, so that they can be merged."
        }
        Some(DrawState::Descriptors) => {
            "Sort the draws by material, or index one large descriptor set in the shader, so that they can be merged."
        }
        Some(DrawState::Fixed) => "Sort the draws by that state, and merge those that then share it.",
        Some(DrawState::Constants) => {
            "Move those values into a buffer, and draw with instances or one multi-draw."
        }
        Some(DrawState::Vertices) => {
            "Put the meshes in one buffer, and merge the draws or use one multi-draw."
        }
        None => "Merge them into one draw, or use instances or one multi-draw.",
    }
}
