//! Tells from the lengths of consecutive frames whether a clock paces them.
//!
//! Steady frames prove nothing, since steady work gives those too. The difference shows over many frames. When
//! nothing paces a program, each frame's small error adds to the last, so the length of 16 frames varies about
//! four times as much as that of one. Under a display or a frame limiter, a late frame makes the next one
//! shorter, and 16 frames vary no more than one:
//!
//! ```text
//! free     |     |      |     |      |      |      |      the presents drift off the beat
//! locked   |     |      |    |     |      |    |          they scatter round it
//! beat     :     :     :     :     :     :     :     :
//! ```
//!
//! That holds wherever the program or its driver waits, and whether it sleeps or spins.

const STRIDE: usize = 16;
/// With fewer frames, free ones would too often look locked by chance.
const FEWEST_FOR_LOCK: usize = STRIDE + 12;
const FEWEST_FRAMES: usize = 8;
/// A smaller step from one frame's length to the next is not seen as judder.
const SHORTEST_UNEVEN_STEP_NS: u64 = 3_000_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cadence {
    /// The usual length of a frame. For uneven frames, it is that of the long and the short ones together.
    pub period_ns: u64,
    pub is_locked: bool,
    /// The rate holds to 4%, from frame to frame or, as on a busy machine, over many frames.
    pub is_steady: bool,
    /// If most frames are much longer or shorter than the one before: a short and a long one's usual length.
    pub uneven_ns: Option<[u64; 2]>,
}

/// The value that `percent` of the others are below, or 0 if there are none.
pub fn percentile(values: impl IntoIterator<Item = u64>, percent: usize) -> u64 {
    let mut values = Vec::from_iter(values);
    if values.is_empty() {
        return 0;
    }
    let rank = (values.len() - 1) * percent / 100;
    *values.select_nth_unstable(rank).1
}

pub fn median(values: impl IntoIterator<Item = u64>) -> u64 {
    percentile(values, 50)
}

/// The median distance from the median.
pub fn deviation(values: &[u64]) -> u64 {
    let centre = median(values.iter().copied());
    median(values.iter().map(|value| value.abs_diff(centre)))
}

impl Cadence {
    pub fn of(lengths_ns: &[u64]) -> Self {
        let lengths = || lengths_ns.iter().copied();
        let median_ns = median(lengths());
        let mut cadence = Self { period_ns: median_ns, is_locked: false, is_steady: false, uneven_ns: None };
        if lengths_ns.len() < FEWEST_FRAMES || median_ns == 0 {
            return cadence;
        }
        let jitter_ns = deviation(lengths_ns);
        let step_ns = median(lengths_ns.windows(2).map(|pair| pair[0].abs_diff(pair[1])));
        let pair_mean_ns = median(lengths_ns.windows(2).map(|pair| pair[0].midpoint(pair[1])));
        if step_ns >= SHORTEST_UNEVEN_STEP_NS && step_ns >= pair_mean_ns / 20 * 9 {
            cadence.period_ns = pair_mean_ns;
            cadence.uneven_ns = Some([percentile(lengths(), 25), percentile(lengths(), 75)]);
        }
        cadence.is_steady = cadence.uneven_ns.is_none() && jitter_ns <= median_ns / 25;
        if lengths_ns.len() < FEWEST_FOR_LOCK {
            return cadence;
        }

        let total = |frames: &[u64]| frames.iter().fold(0, |sum: u64, &ns| sum.saturating_add(ns));
        let strides_ns: Vec<_> = lengths_ns.windows(STRIDE).map(total).collect();
        let usual_ns = median(strides_ns.iter().copied());
        let mean_ns = usual_ns / STRIDE as u64;
        if let Some(period_ns) = locked_period_ns(&strides_ns, cadence.period_ns, jitter_ns) {
            cadence.period_ns = period_ns;
            cadence.is_locked = cadence.uneven_ns.is_none();
            cadence.is_steady = true;
        } else if deviation(&strides_ns) <= usual_ns / 25
            && mean_ns.abs_diff(cadence.period_ns) <= mean_ns / 8
        {
            cadence.period_ns = mean_ns;
            cadence.is_steady = true;
        }
        cadence
    }
}

/// The period of the clock that the frames follow, if they follow one. `jitter_ns` is how much one frame varies.
fn locked_period_ns(strides_ns: &[u64], median_ns: u64, jitter_ns: u64) -> Option<u64> {
    let usual_ns = median(strides_ns.iter().copied());
    let beats = usual_ns.saturating_add(median_ns / 2).checked_div(median_ns)?;
    let period_ns = usual_ns.checked_div(beats).filter(|&ns| ns > 0)?;
    // A missed beat adds a whole period, and leaves the frames on the beat.
    let off_beat = |ns: u64| {
        let late_ns = ns.abs_diff(usual_ns) % period_ns;
        late_ns.min(period_ns - late_ns)
    };
    let drift_ns = median(strides_ns.iter().copied().map(off_beat));
    (drift_ns < jitter_ns + jitter_ns / 2 && drift_ns <= period_ns / 16).then_some(period_ns)
}

#[cfg(test)]
mod tests {
    use super::*;
    const PERIOD_NS: u64 = 6_944_444;

    /// Seeded noise of up to `most_ns`.
    fn noise(mut seed: u64, most_ns: u64) -> impl Iterator<Item = u64> {
        std::iter::repeat_with(move || {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
            (seed >> 33) % most_ns
        })
    }

    #[test]
    fn frames_that_scatter_round_a_beat_are_locked_even_if_some_miss_it() {
        let mut locked = 0;
        for seed in 0..100 {
            let beats = (0..).filter(|beat| beat % 23 != 7);
            let ends: Vec<u64> =
                beats.zip(noise(seed, 300_000)).map(|(beat, ns)| beat * PERIOD_NS + ns).take(150).collect();
            let lengths: Vec<_> = ends.windows(2).map(|pair| pair[1] - pair[0]).collect();
            let cadence = Cadence::of(&lengths);
            assert!(cadence.period_ns.abs_diff(PERIOD_NS) < PERIOD_NS / 100, "{cadence:?}");
            locked += u32::from(cadence.is_locked);
        }
        assert!(locked >= 97, "{locked}");
    }

    #[test]
    fn steady_work_is_not_locked() {
        let is_locked = |&seed: &u64| {
            let lengths: Vec<_> = noise(seed, 50_000).map(|ns| PERIOD_NS + ns).take(150).collect();
            assert!(Cadence::of(&lengths).is_steady);
            Cadence::of(&lengths).is_locked
        };
        assert!((0..100).filter(is_locked).count() <= 2);
        assert!(!Cadence::of(&[PERIOD_NS; 150]).is_locked);
    }

    #[test]
    fn short_and_long_frames_in_turn_are_uneven_at_their_mean() {
        let cadence = Cadence::of(&[8_000_000, 26_000_000].repeat(20));
        assert_eq!((cadence.period_ns, cadence.uneven_ns), (17_000_000, Some([8_000_000, 26_000_000])));
    }
}
