//! Tells a quantity that keeps growing from one that loads, levels off or goes up and down.
//!
//! The run is cut into *buckets* of equally many frames, and each has a *floor*: the least that the quantity was
//! at the end of any of its frames. The *level* of a bucket is the lowest floor from there on, which is the part
//! that never goes away again. The quantity piles up if the level is still climbing as the run ends:
//!
//! ```text
//! a leak         ▁▁▂▂▃▃▄▄▅▅▆▆▇▇▁   every step rises, to the end or to a last clean-up
//! loading        ▁▁▄▄▄▄▄▄▄▇▇▇▇▇▇   most steps are flat
//! a cache        ▁▃▅▆▇▇▇▇▇▇▇▇▇▇▇   the last step is flat, or far smaller than the others
//! a collector    ▁▃▅▇▁▃▅▇▁▃▅▇▁▃▅   it has been as high before
//! ```

use std::ops::RangeInclusive;

/// A stretch is judged by the level's rise in each of this many equal steps.
pub const STEPS: usize = 6;
/// The stretches that are tried, as the eighths of the run that they leave out. The first eighth is always left
/// to loading.
const EIGHTHS_LEFT_OUT: [usize; 3] = [1, 4, 6];

fn median(mut values: [u64; STEPS]) -> u64 {
    values.sort_unstable();
    values[STEPS / 2 - 1].midpoint(values[STEPS / 2])
}

/// The number of buckets before a clean-up that takes the quantity down at the very end.
fn end_before_clean_up(floors: &[u64]) -> usize {
    let tail = floors.len() - floors.len() / 8..floors.len();
    let Some(peak) = (tail.start.saturating_sub(1)..tail.end).max_by_key(|&place| floors[place]) else {
        return 0;
    };
    let midway = floors[floors.len() / 2];
    if floors[floors.len() - 1] < midway && floors[peak] > midway { peak + 1 } else { floors.len() }
}

pub fn levels(floors: &[u64]) -> Vec<u64> {
    let mut levels = floors.to_vec();
    for place in (1..levels.len()).rev() {
        levels[place - 1] = levels[place - 1].min(levels[place]);
    }
    levels
}

fn steps(levels: &[u64]) -> [u64; STEPS] {
    let level = |step: usize| levels[(levels.len() - 1) * step / STEPS];
    std::array::from_fn(|step| level(step + 1) - level(step))
}

/// Whether the level has stood still at the end for far longer than it ever did before. A program may draw a
/// few last frames as it shuts down, so a fiftieth of the stretch is allowed besides.
fn has_stopped(levels: &[u64]) -> bool {
    let mut pauses = levels.chunk_by(|a, b| a == b).map(<[u64]>::len);
    let last = pauses.next_back().unwrap_or(0);
    last > 2 * pauses.max().unwrap_or(0) + levels.len() / 50
}

/// The longest stretch, of at least `fewest_buckets`, in which the quantity piles up by at least `least_rise`.
pub fn rise(floors: &[u64], fewest_buckets: usize, least_rise: u64) -> Option<RangeInclusive<usize>> {
    let floors = &floors[..end_before_clean_up(floors)];
    let levels = levels(floors);
    let last = levels.len().checked_sub(1)?;
    let after_loading = floors.len() / 8;
    let usual_step = median(steps(&levels[after_loading..]));

    for first in EIGHTHS_LEFT_OUT.map(|eighths| floors.len() * eighths / 8) {
        let stretch = &levels[first..];
        if stretch.len() < fewest_buckets.max(STEPS + 1) || levels[last] - levels[first] < least_rise {
            continue;
        }
        let steps = steps(stretch);
        let last_step = u128::from(steps[STEPS - 1]);
        // A short stretch of a slow curve looks straight, so its end is also compared with the whole run.
        let keeps_its_pace = last_step * 2 >= median(steps).into()
            && last_step * 3 * (last - after_loading) as u128
                >= u128::from(usual_step) * (last - first) as u128;
        let is_new_height =
            floors[after_loading..first.midpoint(last)].iter().all(|&floor| floor < levels[last]);
        if !steps.contains(&0) && keeps_its_pace && is_new_height && !has_stopped(stretch) {
            return Some(first..=last);
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rise_of(floor: impl Fn(u64) -> u64) -> Option<(RangeInclusive<usize>, u64)> {
        let floors: Vec<_> = (0..200).map(floor).collect();
        let buckets = rise(&floors, 40, 16)?;
        Some((buckets.clone(), floors[*buckets.end()] - floors[*buckets.start()]))
    }

    #[test]
    fn a_leak_is_found_whatever_else_happens() {
        assert_eq!(rise_of(|at| 5000 + at), Some((25..=199, 174)));
        assert_eq!(rise_of(|at| at / 10), Some((25..=199, 17)));
        assert_eq!(rise_of(|at| at.saturating_sub(90)), Some((100..=199, 99)));
        assert_eq!(rise_of(|at| if at < 195 { at } else { 0 }), Some((24..=194, 170)));
        assert_eq!(rise_of(|at| at + if at > 60 { 5000 } else { 0 }), Some((25..=199, 5174)));
        assert_eq!(rise_of(|at| at + if at < 10 { 5000 } else { 0 }), Some((25..=199, 174)));
        assert_eq!(rise_of(|at| at.min(196)), Some((25..=199, 171)));
        assert!(rise_of(|at| 2 * at + at * 7 % 13).is_some());
    }

    #[test]
    fn what_levels_off_or_comes_back_down_is_no_leak() {
        for full_at in [20, 100, 160, 190] {
            assert_eq!(rise_of(|at| 3 * at.min(full_at)), None, "a pool that is full at {full_at}");
        }
        assert_eq!(rise_of(|at| at / 70 * 500), None, "three levels");
        assert_eq!(rise_of(|at| (5000.0 * (1.0 - (at as f64 / -70.0).exp())) as u64), None, "a cache");
        assert_eq!(rise_of(|at| at % 70), None, "a collector");
        assert_eq!(rise_of(|at| at.saturating_sub(185) * 50), None, "loading at the end");
        assert_eq!(rise_of(|at| at / 20), None, "too few");
        assert!(rise(&[], 1, 1).is_none());
    }
}
