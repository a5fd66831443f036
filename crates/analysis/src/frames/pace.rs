//! The pace of a stretch of frames: what limits it, to what beat, and with how much time to spare.

use super::cadence::Cadence;
use super::limiter::{self, Limiter, Manner, Setup, likely_refresh_ns};
use super::neighbour::Neighbour;
use super::parts::Parts;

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

        (pace.limiter, pace.manner) = limiter::find(&parts, &cadence, setup);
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
