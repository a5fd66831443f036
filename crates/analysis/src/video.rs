//! Compares a video player's frames with the rate of its clip.
//!
//! A player that cannot keep up drops or delays pictures evenly, so none of its frames stands out. What shows it
//! is the clip's own rate, which the times of the decoded pictures give.

use crate::findings::{Finding, kind};
use crate::frames::{Distribution, FrameStatistics, Limiter};
use crate::scope::Scope;
use crate::units::{counted, rate};
use framelight_capture::{Block, EventKind, VideoFrame};
use std::collections::BTreeMap;

/// A program may open a clip for each of its thumbnails.
const MOST_STREAMS: usize = 256;
/// A longer step from one picture to the next is a seek.
const LONGEST_STEP_NS: u64 = 1_000_000_000;
const FEWEST_PICTURES: u64 = 20;

struct Stream {
    first_ns: u64,
    last: VideoFrame,
    steps: Distribution,
}

#[derive(Default)]
pub struct VideoFold {
    /// By process and decoder.
    streams: BTreeMap<(u32, u64), Stream>,
}

impl VideoFold {
    pub fn add(&mut self, block: &Block, scope: &Scope) {
        for event in &block.events {
            if let EventKind::Slice(slice) = &event.kind
                && let Some(picture) = VideoFrame::from_slice(slice)
            {
                let pid = block.threads[usize::from(event.thread)].pid;
                if scope.has(pid, picture.time_ns) {
                    self.add_picture(pid, picture);
                }
            }
        }
    }

    fn add_picture(&mut self, pid: u32, picture: VideoFrame) {
        let key = (pid, picture.decoder);
        if let Some(stream) = self.streams.get_mut(&key) {
            let step_ns = picture.position_ns.saturating_sub(stream.last.position_ns);
            if let Ok(step_ns @ 1..=LONGEST_STEP_NS) = u64::try_from(step_ns) {
                stream.steps.add(step_ns);
            }
            stream.last = picture;
        } else if self.streams.len() < MOST_STREAMS {
            self.streams.insert(
                key,
                Stream { first_ns: picture.time_ns, last: picture, steps: Distribution::default() },
            );
        }
    }

    /// A finding, if the program played a clip for most of its frames and showed fewer than the clip has.
    pub fn finding(&self, frames: &FrameStatistics) -> Option<Finding> {
        let presents = |pid| frames.surfaces.iter().any(|&(known, _)| known == pid);
        let played = self.streams.iter().filter(|&(&(pid, _), _)| presents(pid));
        let (&(pid, _), stream) = played.max_by_key(|(_, stream)| stream.steps.count)?;
        let times = &frames.distribution;
        let playing_ns = stream.last.time_ns.saturating_sub(stream.first_ns);
        if stream.steps.count < FEWEST_PICTURES || times.count == 0 || playing_ns < times.total_ns / 2 {
            return None;
        }
        // A decoder that skips pictures makes some steps longer, and a container may round them all.
        let clip_ns = stream.steps.mean_up_to(stream.steps.percentile(25)? * 3 / 2)?;
        // A hitch has its own finding.
        let frame_ns = frames.ordinary_time.total().checked_div(frames.ordinary)?;
        let decoded = stream.steps.count + 1;
        let is_dropping = decoded > frames.count + frames.count / 8;
        // A player that has time to spare and shows every picture is in slow motion.
        let has_time =
            matches!(frames.chart.pace().limiter, Limiter::FrameLimiter | Limiter::Idle | Limiter::Display);
        if frame_ns < clip_ns + clip_ns / 8 || (has_time && !is_dropping) {
            return None;
        }
        let mut message = format!(
            "The video falls behind: it has {}, and the player shows {}.",
            rate(1e9 / clip_ns as f64),
            rate(1e9 / frame_ns as f64)
        );
        if is_dropping {
            message +=
                &format!(" It decoded {} and presented {}.", counted(decoded, "picture"), frames.count);
        }
        let advice = "Shorten what limits its ordinary frames, such as a filter, or decode in hardware.";
        Some(Finding { pid: Some(pid), ..Finding::warning(kind::VIDEO_BEHIND, "video", message, advice) })
    }
}
