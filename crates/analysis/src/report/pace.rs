//! The run's pace, and its way from input to the screen, as the report gives them.

use crate::frames::{Distribution, FrameStatistics};
use framelight_capture::{Facts, PresentMode};
use serde::Serialize;

/// Each figure is absent if the capture does not tell.
#[derive(Serialize, ts_rs::TS)]
pub struct PaceSummary {
    /// The frame time that `--target-fps` gave.
    pub target_ns: Option<u64>,
    /// The frame time to which the display or a frame limiter holds most frames.
    pub period_ns: Option<u64>,
    pub refresh_ns: Option<u64>,
    pub present_mode: Option<&'static str>,
    pub swap_interval: Option<u64>,
    /// These two count the steady frames.
    pub displayed_frames: Option<u64>,
    pub dropped_frames: Option<u64>,
    pub present_to_display: Option<Latency>,
    /// From an input's arrival to the end of the present that answers it.
    pub input_latency: Option<Latency>,
    pub input_to_display: Option<Latency>,
}

#[derive(Serialize, ts_rs::TS)]
pub struct Latency {
    pub count: u64,
    pub median_ns: u64,
    pub p99_ns: u64,
    pub worst_ns: u64,
}

impl Latency {
    fn of(times: &Distribution) -> Option<Self> {
        Some(Self {
            count: times.count,
            median_ns: times.percentile(50)?,
            p99_ns: times.percentile(99)?,
            worst_ns: times.worst_ns,
        })
    }
}

impl PaceSummary {
    pub(super) fn of(frames: &FrameStatistics, facts: &Facts) -> Self {
        let pace = frames.chart.pace();
        let displayed = frames.present_to_display.count;
        let has_feedback = displayed + frames.dropped > 0;
        let mode = frames.pacing.map(|pacing| pacing.mode).filter(|&mode| mode != PresentMode::Unknown);
        Self {
            target_ns: facts.recording.target_frame_ns,
            period_ns: pace.beat_ns,
            refresh_ns: frames.refreshes.percentile(50),
            present_mode: mode.map(|mode| PresentMode::NAMES[mode as usize]),
            swap_interval: frames.pacing.and_then(|pacing| pacing.swap_interval),
            displayed_frames: has_feedback.then_some(displayed),
            dropped_frames: has_feedback.then_some(frames.dropped),
            present_to_display: Latency::of(&frames.present_to_display),
            input_latency: Latency::of(&frames.input_latency),
            input_to_display: Latency::of(&frames.input_to_display),
        }
    }
}
