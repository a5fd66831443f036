//! Every frame, in little memory.
//!
//! An ordinary frame is kept as a [`Brief`], from which a whole one can be made again with its times
//! rounded. Frames that are slow, follow a pause or are not steady are kept as they are, since they are the ones that get explained.

use crate::cause::{Cause, Times};
use crate::frames::{Frame, Phase};
use crate::tracks::runs::{Run, Window, push};
use framelight_capture::{CallId, FrameNumber};
use serde::Serialize;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use ts_rs::TS;

#[derive(Clone, Copy)]
pub struct Brief {
    pub number: FrameNumber,
    /// These two leave out any pause.
    pub start_ns: u64,
    pub duration_ns: Option<u64>,
    /// Set if it is slow.
    pub cause: Option<Cause>,
    pub startup: bool,
    tid: u32,
    /// It is 0 if it was dropped or nothing is known, as `is_dropped` tells.
    displayed_ns: u64,
    is_dropped: Option<bool>,
    first_call: CallId,
    last_call: CallId,
    calls: u32,
    draws: u32,
    api_ns: u64,
    gpu_ns: Option<u64>,
    /// Its time by cause, in 65,535ths.
    shares: [u16; Cause::ALL.len()],
}

impl Brief {
    fn span(&self) -> Range<u64> {
        self.start_ns..self.start_ns + self.duration_ns.unwrap_or(0)
    }
}

/// One frame, or a run of them.
#[derive(Clone, Copy, Serialize, TS)]
pub struct FrameRun {
    start_ns: u64,
    end_ns: u64,
    count: u64,
    /// The rest is of the worst frame.
    frame: FrameNumber,
    dur_ns: Option<u64>,
    cause: Option<Cause>,
}

impl From<&Brief> for FrameRun {
    fn from(brief: &Brief) -> Self {
        Self {
            start_ns: brief.start_ns,
            end_ns: brief.span().end,
            count: 1,
            frame: brief.number,
            dur_ns: brief.duration_ns,
            cause: brief.cause,
        }
    }
}

impl Run for FrameRun {
    fn span(&self) -> Range<u64> {
        self.start_ns..self.end_ns
    }

    fn join(&mut self, later: Self) {
        // A slow frame is worse than any that is not.
        if (later.cause.is_some(), later.dur_ns) > (self.cause.is_some(), self.dur_ns) {
            self.frame = later.frame;
            self.dur_ns = later.dur_ns;
            self.cause = later.cause;
        }
        self.end_ns = later.end_ns;
        self.count += later.count;
    }
}

#[derive(Default)]
pub struct FrameIndex {
    /// By process and surface, in order of time.
    surfaces: BTreeMap<(u32, u64), Vec<Brief>>,
    /// The frames that are kept as they are, by process and number.
    whole: HashMap<(u32, FrameNumber), Frame>,
}

impl FrameIndex {
    pub fn add(&mut self, frame: &Frame) {
        let scale = f64::from(u16::MAX) / frame.duration_ns.unwrap_or(0).max(1) as f64;
        self.surfaces.entry((frame.pid, frame.surface)).or_default().push(Brief {
            number: frame.number,
            start_ns: frame.active_span_ns().start,
            duration_ns: frame.active_ns(),
            cause: frame.slow.as_ref().map(|slow| slow.cause),
            startup: frame.is_startup(),
            displayed_ns: frame.displayed_ns.unwrap_or(0),
            is_dropped: frame.is_dropped,
            tid: frame.tid,
            first_call: frame.first_call,
            last_call: frame.last_call,
            calls: frame.calls.try_into().unwrap_or(u32::MAX),
            draws: frame.draws.try_into().unwrap_or(u32::MAX),
            api_ns: frame.api_ns,
            gpu_ns: frame.gpu_ns,
            shares: Cause::ALL.map(|cause| (frame.time[cause] as f64 * scale).round() as u16),
        });
        if frame.slow.is_some() || frame.pause.is_some() || frame.phase != Phase::Steady {
            self.whole.insert((frame.pid, frame.number), frame.clone());
        }
    }

    pub fn surfaces_of(&self, pid: u32) -> Vec<u64> {
        self.surfaces.range((pid, 0)..=(pid, u64::MAX)).map(|(&(_, surface), _)| surface).collect()
    }

    pub fn runs(&self, pid: u32, surface: u64, window: &Window) -> Vec<FrameRun> {
        let grain_ns = window.grain_ns();
        let mut runs = Vec::new();
        for brief in window.part(&self.surfaces[&(pid, surface)], Brief::span) {
            push(&mut runs, FrameRun::from(brief), grain_ns);
        }
        runs
    }

    /// The frame with its surface.
    pub fn brief(&self, pid: u32, number: FrameNumber) -> Option<(u64, &Brief)> {
        for (&(_, surface), frames) in self.surfaces.range((pid, 0)..=(pid, u64::MAX)) {
            if let Ok(place) = frames.binary_search_by_key(&number, |brief| brief.number) {
                return Some((surface, &frames[place]));
            }
        }
        None
    }

    pub fn frame(&self, pid: u32, number: FrameNumber) -> Option<Frame> {
        if let Some(whole) = self.whole.get(&(pid, number)) {
            return Some(whole.clone());
        }
        let (surface, brief) = self.brief(pid, number)?;
        let scale = brief.duration_ns.unwrap_or(0) as f64 / f64::from(u16::MAX);
        Some(Frame {
            pid,
            tid: brief.tid,
            surface,
            number,
            start_ns: brief.start_ns,
            duration_ns: brief.duration_ns,
            first_call: brief.first_call,
            last_call: brief.last_call,
            calls: brief.calls.into(),
            draws: brief.draws.into(),
            api_ns: brief.api_ns,
            gpu_ns: brief.gpu_ns,
            time: Times::default().map(|cause, _| (f64::from(brief.shares[cause as usize]) * scale) as u64),
            displayed_ns: (brief.is_dropped == Some(false)).then_some(brief.displayed_ns),
            is_dropped: brief.is_dropped,
            ..Frame::default()
        })
    }
}
