//! Where a report keeps its counters, and the sums of their differences.

/// The timestamp, the clock, then the banks A (or PEC), B and C.
pub type Sums = [u64; 82];
pub const TIME: usize = 0;
pub const CLOCK: usize = 1;
pub const A: usize = 2;
pub const B: usize = 66;
pub const C: usize = 74;
pub const LONGEST_REPORT: usize = 576;

const HIGH_BYTES: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Haswell,
    /// Broadwell to Raptor Lake.
    Wide32,
    /// DG2, Meteor Lake and Arrow Lake.
    Wide24,
    Media,
    Xe2,
}

impl Layout {
    pub fn of_generation(generation: u32) -> Self {
        match generation {
            ..80 => Self::Haswell,
            80..125 => Self::Wide32,
            125..200 => Self::Wide24,
            _ => Self::Xe2,
        }
    }

    /// i915's number for it, that of xe's recordings, and xe's own code.
    pub(super) fn numbers(self) -> [u64; 3] {
        [[5, 0, 0], [10, 4, 0x500], [12, 6, 0x500], [14, 10, 0x204], [0, 11, 0x10105]][self as usize]
    }

    pub(super) fn of_number(number: u64, is_xe: bool) -> Option<Self> {
        [Self::Haswell, Self::Wide32, Self::Wide24, Self::Media, Self::Xe2]
            .into_iter()
            .find(|layout| number != 0 && layout.numbers()[usize::from(is_xe)] == number)
    }

    pub fn bytes(self) -> usize {
        [256, 256, 256, 128, LONGEST_REPORT][self as usize]
    }

    /// The word that holds the timestamp. The context is at twice that, and the clock at three times.
    pub(super) fn stride(self) -> usize {
        if matches!(self, Self::Media | Self::Xe2) { 2 } else { 1 }
    }
}

#[inline(always)]
pub fn word(report: &[u8], place: usize) -> u32 {
    report.as_chunks().0.get(place).copied().map_or(0, u32::from_le_bytes)
}

/// The sums of the differences of every word, whatever it means, so that adding a pair is a few plain loops.
#[derive(Clone)]
pub struct Differences {
    words: [u64; 72],
    /// Of the upper 8 bits of the first 32 A counters, less what the lower 32 have carried into them.
    upper: [u64; 32],
}

impl Default for Differences {
    fn default() -> Self {
        Self { words: [0; 72], upper: [0; 32] }
    }
}

impl Differences {
    /// Both reports have the layout's size.
    #[inline(always)]
    pub fn add(&mut self, layout: Layout, old: &[u8], new: &[u8]) {
        if layout == Layout::Xe2 {
            let pairs = old
                .as_chunks()
                .0
                .iter()
                .zip(new.as_chunks().0)
                .map(|(&old, &new)| u64::from_le_bytes(new).wrapping_sub(u64::from_le_bytes(old)));
            // Only the lower halves of the timestamp and the clock are sure to be filled.
            return self.words.iter_mut().zip(pairs).enumerate().for_each(|(place, (sum, step))| {
                *sum = sum.wrapping_add(if place < 4 { step & 0xffff_ffff } else { step })
            });
        }
        let pairs = || {
            old.as_chunks()
                .0
                .iter()
                .zip(new.as_chunks().0)
                .map(|(&old, &new)| (u32::from_le_bytes(old), u32::from_le_bytes(new)))
        };
        self.words
            .iter_mut()
            .zip(pairs())
            .for_each(|(sum, (old, new))| *sum = sum.wrapping_add(new.wrapping_sub(old).into()));
        if let (Layout::Wide32 | Layout::Wide24, Some(old), Some(new)) =
            (layout, old.first_chunk::<256>(), new.first_chunk::<256>())
        {
            let steps: [u32; 32] = std::array::from_fn(|place| {
                let carry = u32::from(word(new, 4 + place) < word(old, 4 + place));
                u32::from(new[HIGH_BYTES + place])
                    .wrapping_sub(old[HIGH_BYTES + place].into())
                    .wrapping_sub(carry)
                    & 0xff
            });
            self.upper.iter_mut().zip(steps).for_each(|(sum, step)| *sum = sum.wrapping_add(step.into()));
        }
    }

    pub fn sums(&self, layout: Layout) -> Sums {
        let mut sums = [0; 82];
        let mut copy = |to: usize, from: std::ops::Range<usize>| {
            sums[to..to + from.len()].copy_from_slice(&self.words[from])
        };
        let (time, clock) = if layout == Layout::Media { (2, 6) } else { (1, 3) };
        copy(TIME, time..time + 1);
        // Haswell's sets count clocks in a B or a C counter.
        (layout != Layout::Haswell).then(|| copy(CLOCK, clock..clock + 1));
        let (first, rest) = match layout {
            Layout::Haswell => (3..48, 48..64),
            Layout::Wide32 | Layout::Wide24 => (4..40, 48..64),
            Layout::Media => (8..16, 16..32),
            Layout::Xe2 => (4..68, 0..0),
        };
        copy(A, first);
        copy(B, rest);
        if layout == Layout::Wide24 {
            (sums[A + 36], sums[A + 37]) = (self.words[40], self.words[46]);
        }
        let is_wide = |place: &usize| layout == Layout::Wide32 || matches!(place, 4..24 | 28..);
        (0..32)
            .filter(is_wide)
            .for_each(|place| sums[A + place] = sums[A + place].wrapping_add(self.upper[place] << 32));
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 50, ..Default::default() })]
        #[test]
        fn a_counter_adds_up_through_any_number_of_wraps_of_its_own_width(steps in prop::collection::vec(any::<u64>(), 1..50), start: u64) {
            // A counter's slot, its word, and its width.
            for (layout, slot, word, bits) in [
                (Layout::Haswell, A + 44, 47, 32), (Layout::Wide32, A, 4, 40), (Layout::Wide32, A + 35, 39, 32), (Layout::Wide24, A + 3, 7, 32), (Layout::Wide24, A + 28, 32, 40),
                (Layout::Wide24, A + 37, 46, 32), (Layout::Media, C + 7, 31, 32), (Layout::Media, CLOCK, 6, 32), (Layout::Xe2, A + 63, 134, 56), (Layout::Wide32, TIME, 1, 32),
            ] {
                let report = |value: u64| {
                    let (mut report, bytes) = (vec![0; layout.bytes()], if bits > 40 { 8 } else { 4 });
                    report[4 * word..][..bytes].copy_from_slice(&value.to_le_bytes()[..bytes]);
                    (bits == 40).then(|| report[HIGH_BYTES + slot - A] = (value >> 32) as u8);
                    report
                };
                let (mut differences, mut total) = (Differences::default(), 0);
                for step in steps.iter().map(|step| step >> (64 - bits)) {
                    differences.add(layout, &report(start.wrapping_add(total)), &report(start.wrapping_add(total + step)));
                    total += step;
                }
                prop_assert_eq!(differences.sums(layout)[slot], total, "{:?} {}", layout, slot);
            }
        }
    }
}
