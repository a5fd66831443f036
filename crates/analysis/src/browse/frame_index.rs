//! Every frame, in little memory.

use crate::cause::{Cause, Times};
use crate::frames::Frame;
use std::collections::{BTreeMap, HashMap};

#[derive(Clone, Copy)]
pub struct Brief {
    pub number: u64,
    pub start_ns: u64,
    pub duration_ns: Option<u64>,
    /// Set if it is slow.
    pub cause: Option<Cause>,
    pub startup: bool,
    tid: u32,
    first_call: u64,
    last_call: u64,
    calls: u32,
    draws: u32,
    api_ns: u64,
    gpu_ns: Option<u64>,
    /// Its time by cause, in 65,535ths.
    shares: [u16; Cause::ALL.len()],
}

impl Brief {
    pub fn end_ns(&self) -> u64 {
        self.start_ns + self.duration_ns.unwrap_or(0)
    }
}

#[derive(Default)]
pub struct FrameIndex {
    /// By process and surface, in order of time.
    pub surfaces: BTreeMap<(u32, u64), Vec<Brief>>,
    /// The slow frames, by process and number. A surface has at most 40 a second.
    whole: HashMap<(u32, u64), Frame>,
}

impl FrameIndex {
    pub fn add(&mut self, frame: &Frame) {
        let scale = f64::from(u16::MAX) / frame.duration_ns.unwrap_or(0).max(1) as f64;
        self.surfaces.entry((frame.pid, frame.surface)).or_default().push(Brief {
            number: frame.number,
            start_ns: frame.start_ns,
            duration_ns: frame.duration_ns,
            cause: frame.slow.as_ref().map(|slow| slow.cause),
            startup: frame.startup,
            tid: frame.tid,
            first_call: frame.first_call,
            last_call: frame.last_call,
            calls: frame.calls.try_into().unwrap_or(u32::MAX),
            draws: frame.draws.try_into().unwrap_or(u32::MAX),
            api_ns: frame.api_ns,
            gpu_ns: frame.gpu_ns,
            shares: Cause::ALL.map(|cause| (frame.time[cause] as f64 * scale).round() as u16),
        });
        if frame.slow.is_some() || frame.startup {
            self.whole.insert((frame.pid, frame.number), frame.clone());
        }
    }

    pub fn brief(&self, pid: u32, number: u64) -> Option<(u64, &Brief)> {
        self.surfaces.range((pid, 0)..=(pid, u64::MAX)).find_map(|(&(_, surface), frames)| {
            Some((surface, &frames[frames.binary_search_by_key(&number, |brief| brief.number).ok()?]))
        })
    }

    pub fn frame(&self, pid: u32, number: u64) -> Option<Frame> {
        self.whole.get(&(pid, number)).cloned().or_else(|| {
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
                time: Times::default()
                    .map(|cause, _| (f64::from(brief.shares[cause as usize]) * scale) as u64),
                spans: Vec::new(),
                startup: brief.startup,
                slow: None,
                path: None,
            })
        })
    }
}
