//! Where each chip's reports keep their counters, and how the differences between reports are added up.
//!
//! After a header, a report has three banks of counters: A, B and C. Most counters have 32 bits. From
//! Broadwell on, many of the A counters have 40, and their upper bytes lie together elsewhere in the report.
//! Xe2 has a single bank, PEC, of 64-bit counters.
//!
//! Subtracting reports is nearly all of the work of decoding. So [`Differences`] subtracts every word of a
//! report, whatever it means, in loops that the compiler vectorizes. Only at the end of a sample are the
//! words that are counters picked out as [`Sums`].

use super::bytes::u32_at;

/// The sum of each raw counter's differences. The constants below are where each bank begins.
pub type Sums = [u64; SUM_COUNT];
pub const SUM_COUNT: usize = 82;
pub const TIME: usize = 0;
pub const CLOCK: usize = 1;
/// Xe2's PEC counters are kept here too.
pub const A: usize = 2;
pub const B: usize = 66;
pub const C: usize = 74;

pub const MAX_REPORT_BYTES: usize = 576;
/// Up to this many A counters have 40 bits.
const WIDE_COUNTERS: usize = 32;
/// The word that holds the lower 32 bits of the first of those, and the byte that holds its upper 8.
const FIRST_WIDE_WORD: usize = 4;
const FIRST_UPPER_BYTE: usize = 160;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Haswell,
    /// Broadwell to Raptor Lake have 32 counters of 40 bits.
    Wide32,
    /// DG2, Meteor Lake and Arrow Lake have 24 counters of 40 bits.
    Wide24,
    /// The media engines have a unit of their own, with shorter reports.
    Media,
    Xe2,
}

impl Layout {
    const ALL: [Self; 5] = [Self::Haswell, Self::Wide32, Self::Wide24, Self::Media, Self::Xe2];

    pub fn of_generation(generation: u32) -> Self {
        match generation {
            ..80 => Self::Haswell,
            80..125 => Self::Wide32,
            125..200 => Self::Wide24,
            _ => Self::Xe2,
        }
    }

    /// The number in i915's `drm_i915_oa_format`, which its recordings use too.
    pub(super) fn i915_format(self) -> Option<u32> {
        match self {
            Self::Haswell => Some(5),
            Self::Wide32 => Some(10),
            Self::Wide24 => Some(12),
            Self::Media => Some(14),
            Self::Xe2 => None,
        }
    }

    pub(super) fn of_i915_format(format: u32) -> Option<Self> {
        Self::ALL.into_iter().find(|layout| layout.i915_format() == Some(format))
    }

    /// The value of xe's `DRM_XE_OA_PROPERTY_OA_FORMAT`.
    pub(super) fn xe_format(self) -> u64 {
        match self {
            Self::Haswell => 0,
            Self::Wide32 | Self::Wide24 => 0x500,
            Self::Media => 0x204,
            Self::Xe2 => 0x10105,
        }
    }

    /// xe's recorder has its own numbers for the formats.
    pub(super) fn of_xe_recording(format: u32) -> Option<Self> {
        match format {
            4 => Some(Self::Wide32),
            6 => Some(Self::Wide24),
            10 => Some(Self::Media),
            11 => Some(Self::Xe2),
            _ => None,
        }
    }

    /// The size of a report.
    pub fn bytes(self) -> usize {
        match self {
            Self::Haswell | Self::Wide32 | Self::Wide24 => 256,
            Self::Media => 128,
            Self::Xe2 => MAX_REPORT_BYTES,
        }
    }

    /// The header has four fields of this many 32-bit words: flags, the timestamp, the context and the clock.
    #[inline(always)]
    fn words_per_header_field(self) -> usize {
        if matches!(self, Self::Media | Self::Xe2) { 2 } else { 1 }
    }

    #[inline(always)]
    pub(super) fn timestamp(self, report: &[u8]) -> u32 {
        u32_at(report, self.words_per_header_field())
    }

    #[inline(always)]
    pub(super) fn context(self, report: &[u8]) -> u32 {
        u32_at(report, 2 * self.words_per_header_field())
    }

    /// Whether this A counter has 40 bits.
    fn is_wide(self, counter: usize) -> bool {
        match self {
            Self::Wide32 => counter < WIDE_COUNTERS,
            Self::Wide24 => matches!(counter, 4..24 | 28..WIDE_COUNTERS),
            Self::Haswell | Self::Media | Self::Xe2 => false,
        }
    }
}

/// The sums of the differences of every word of the reports.
#[derive(Clone)]
pub struct Differences {
    /// A word has 64 bits on Xe2, and 32 elsewhere.
    words: [u64; MAX_REPORT_BYTES / 8],
    /// The differences of the wide counters' upper bytes, less what their lower words carried into them.
    upper_bytes: [u64; WIDE_COUNTERS],
}

impl Default for Differences {
    fn default() -> Self {
        Self { words: [0; MAX_REPORT_BYTES / 8], upper_bytes: [0; WIDE_COUNTERS] }
    }
}

impl Differences {
    /// Both reports must have the layout's size.
    #[inline(always)]
    pub fn add(&mut self, layout: Layout, old: &[u8], new: &[u8]) {
        if layout == Layout::Xe2 {
            self.add_64_bit_words(old, new);
            return;
        }
        self.add_32_bit_words(old, new);
        if matches!(layout, Layout::Wide32 | Layout::Wide24)
            && let (Some(old), Some(new)) = (old.first_chunk(), new.first_chunk())
        {
            self.add_upper_bytes(old, new);
        }
    }

    #[inline(always)]
    fn add_64_bit_words(&mut self, old: &[u8], new: &[u8]) {
        const HEADER_WORDS: usize = 4;
        let pairs = old.as_chunks().0.iter().zip(new.as_chunks().0);
        for (index, (sum, (&old, &new))) in self.words.iter_mut().zip(pairs).enumerate() {
            let step = u64::from_le_bytes(new).wrapping_sub(u64::from_le_bytes(old));
            // Only the lower halves of the timestamp and the clock are sure to be filled.
            *sum = sum.wrapping_add(if index < HEADER_WORDS { step & 0xffff_ffff } else { step });
        }
    }

    #[inline(always)]
    fn add_32_bit_words(&mut self, old: &[u8], new: &[u8]) {
        let pairs = old.as_chunks().0.iter().zip(new.as_chunks().0);
        for (sum, (&old, &new)) in self.words.iter_mut().zip(pairs) {
            let step = u32::from_le_bytes(new).wrapping_sub(u32::from_le_bytes(old));
            *sum = sum.wrapping_add(step.into());
        }
    }

    #[inline(always)]
    fn add_upper_bytes(&mut self, old: &[u8; 256], new: &[u8; 256]) {
        let steps: [u32; WIDE_COUNTERS] = std::array::from_fn(|counter| {
            let word = FIRST_WIDE_WORD + counter;
            let byte = FIRST_UPPER_BYTE + counter;
            let carry = u32::from(u32_at(new, word) < u32_at(old, word));
            u32::from(new[byte]).wrapping_sub(old[byte].into()).wrapping_sub(carry) & 0xff
        });
        for (sum, &step) in self.upper_bytes.iter_mut().zip(&steps) {
            *sum = sum.wrapping_add(step.into());
        }
    }

    pub fn sums(&self, layout: Layout) -> Sums {
        let mut sums = [0; SUM_COUNT];
        let (time_word, clock_word) = if layout == Layout::Media { (2, 6) } else { (1, 3) };
        sums[TIME] = self.words[time_word];
        // Haswell's reports have no clock. Its sets count clocks in a B or a C counter.
        if layout != Layout::Haswell {
            sums[CLOCK] = self.words[clock_word];
        }
        let (a_words, b_and_c_words) = match layout {
            Layout::Haswell => (3..48, 48..64),
            Layout::Wide32 | Layout::Wide24 => (4..40, 48..64),
            Layout::Media => (8..16, 16..32),
            Layout::Xe2 => (4..68, 0..0),
        };
        sums[A..][..a_words.len()].copy_from_slice(&self.words[a_words]);
        sums[B..][..b_and_c_words.len()].copy_from_slice(&self.words[b_and_c_words]);
        if layout == Layout::Wide24 {
            // Two more A counters lie where the narrow ones would have had their upper bytes.
            sums[A + 36] = self.words[40];
            sums[A + 37] = self.words[46];
        }
        for counter in (0..WIDE_COUNTERS).filter(|&counter| layout.is_wide(counter)) {
            sums[A + counter] = sums[A + counter].wrapping_add(self.upper_bytes[counter] << 32);
        }
        sums
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    /// A layout, a counter's index in the sums, its 32-bit word in a report, and its width in bits.
    const COUNTERS: [(Layout, usize, usize, u32); 10] = [
        (Layout::Haswell, A + 44, 47, 32),
        (Layout::Wide32, A, 4, 40),
        (Layout::Wide32, A + 35, 39, 32),
        (Layout::Wide32, TIME, 1, 32),
        (Layout::Wide24, A + 3, 7, 32),
        (Layout::Wide24, A + 28, 32, 40),
        (Layout::Wide24, A + 37, 46, 32),
        (Layout::Media, C + 7, 31, 32),
        (Layout::Media, CLOCK, 6, 32),
        (Layout::Xe2, A + 63, 134, 56),
    ];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 50, ..Default::default() })]

        #[test]
        fn a_counter_adds_up_through_any_number_of_wraps_of_its_own_width(
            steps in prop::collection::vec(any::<u64>(), 1..50),
            start: u64,
        ) {
            for (layout, index, word, bits) in COUNTERS {
                let report = |counted: u64| {
                    let value = start.wrapping_add(counted);
                    let bytes = if bits > 40 { 8 } else { 4 };
                    let mut report = vec![0; layout.bytes()];
                    report[4 * word..][..bytes].copy_from_slice(&value.to_le_bytes()[..bytes]);
                    if bits == 40 {
                        report[FIRST_UPPER_BYTE + index - A] = (value >> 32) as u8;
                    }
                    report
                };
                let mut differences = Differences::default();
                let mut total = 0;
                for step in steps.iter().map(|step| step >> (64 - bits)) {
                    differences.add(layout, &report(total), &report(total + step));
                    total += step;
                }
                prop_assert_eq!(differences.sums(layout)[index], total, "{:?} {}", layout, index);
            }
        }
    }
}
