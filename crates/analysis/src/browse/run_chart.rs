//! The frame times of a whole run, kept up to date while it is recorded, in bounded memory.

use crate::frames::{Bar, FrameFold, Phase};
use framelight_capture::{Capture, Ending};
use serde::Serialize;

const MOST_BARS: usize = 512;
const SHORTEST_BAR_NS: u64 = 50_000_000;
/// A block waits for this many more while one of its calls still runs. The frame of that call is then left out.
const MOST_WAITING: usize = 50;

/// The worst of the frames that began in one stretch of time.
#[derive(Clone, Copy, Serialize, ts_rs::TS)]
pub struct RunBar {
    pub start_ns: u64,
    #[serde(flatten)]
    pub bar: Bar,
}

fn worse(first: Option<RunBar>, second: Option<RunBar>) -> Option<RunBar> {
    first.into_iter().chain(second).max_by_key(|RunBar { bar, .. }| (bar.cause.is_some(), bar.dur_ns))
}

pub struct RunChart {
    pid: Option<u32>,
    fold: FrameFold,
    next_block: usize,
    bars: Vec<Option<RunBar>>,
    /// The time that each bar stands for.
    pub bar_ns: u64,
    pub slow_frames: u64,
}

impl RunChart {
    pub fn new(pid: Option<u32>) -> Self {
        let fold = FrameFold::default();
        Self { pid, fold, next_block: 0, bars: Vec::new(), bar_ns: SHORTEST_BAR_NS, slow_frames: 0 }
    }

    pub fn bars(&self) -> Vec<RunBar> {
        self.bars.iter().flatten().copied().collect()
    }

    /// Reads the capture's next block, and returns false if there is none that is ready.
    pub fn advance(&mut self, capture: &Capture) -> bool {
        let waiting = capture.summaries().len() - self.next_block;
        if waiting == 0 {
            if !capture.is_growing() {
                self.fold.interrupt();
                self.take_frames();
            }
            return false;
        }
        match capture.block(self.next_block) {
            Some(block) => {
                let has_running_call = (0..block.len()).any(|index| block.ending(index) == Ending::Lost);
                if has_running_call && capture.is_growing() && waiting <= MOST_WAITING {
                    return false;
                }
                self.fold.add(&block, capture.names(), capture.facts());
            }
            None => self.fold.interrupt(),
        }
        self.next_block += 1;
        self.take_frames();
        true
    }

    fn take_frames(&mut self) {
        while let Some(frame) = self.fold.next_frame() {
            if self.pid.is_some_and(|pid| pid != frame.pid) {
                continue;
            }
            self.slow_frames += u64::from(frame.is_hitch());
            if frame.phase == Phase::Steady
                && let Some(dur_ns) = frame.active_ns()
            {
                let cause = frame.is_hitch().then(|| frame.cause());
                let bar = Bar { pid: frame.pid, frame: frame.number, dur_ns, cause };
                self.add(RunBar { start_ns: frame.active_span_ns().start, bar });
            }
        }
    }

    fn add(&mut self, bar: RunBar) {
        while bar.start_ns / self.bar_ns >= MOST_BARS as u64 {
            self.bars = self.bars.chunks(2).map(|pair| pair.iter().copied().fold(None, worse)).collect();
            self.bar_ns *= 2;
        }
        let place = (bar.start_ns / self.bar_ns) as usize;
        self.bars.resize(self.bars.len().max(place + 1), None);
        self.bars[place] = worse(self.bars[place], Some(bar));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cause::Cause;
    use framelight_capture::FrameNumber;

    #[test]
    fn one_slow_frame_is_still_there_after_a_day_of_longer_ones() {
        let mut chart = RunChart::new(None);
        for second in 0..86_400 {
            let cause = (second == 7).then_some(Cause::Upload);
            let bar = Bar { pid: 1, frame: FrameNumber(second), dur_ns: 1000 + second, cause };
            chart.add(RunBar { start_ns: second * 1_000_000_000, bar });
        }
        let bars = chart.bars();
        assert!((MOST_BARS / 2..=MOST_BARS).contains(&bars.len()));
        assert_eq!((bars[0].start_ns, bars[0].bar.cause), (7_000_000_000, Some(Cause::Upload)));
    }
}
