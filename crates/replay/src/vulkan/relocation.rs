//! Rewrites the device addresses and the descriptors that the program has put into commands and memory.
//!
//! Nothing says where in memory an address lies. So each aligned word is looked up among the addresses that the
//! program was given. A descriptor is treated as words too: those in which this run's differs from the program's.

use framelight_capture::Capture;
use rangemap::RangeMap;
use rustc_hash::FxHashMap;
use std::ops::Range;

pub const WORD_BYTES: usize = size_of::<u64>();
/// A smaller word of a descriptor is too like ordinary data to be looked for.
const LEAST_DISTINCT_WORD: u64 = 1 << 24;

/// Whether a replay of this capture's Vulkan has any to rewrite.
pub fn rewrites_addresses(capture: &Capture) -> bool {
    capture.names().functions().any(|(_, function)| function.name.starts_with("vkGetBufferDeviceAddress"))
}

/// From one run's words to another's.
#[derive(Default)]
pub struct Mapping {
    /// What to add to an address in each range.
    shifts: RangeMap<u64, u64>,
    words: FxHashMap<u64, u64>,
    /// Covers all that is in those.
    bounds: Range<u64>,
}

impl Mapping {
    pub fn is_empty(&self) -> bool {
        self.bounds.is_empty()
    }

    #[inline]
    pub fn get(&self, word: u64) -> Option<u64> {
        if !self.bounds.contains(&word) {
            return None;
        }
        self.words.get(&word).copied().or_else(|| Some(word.wrapping_add(*self.shifts.get(&word)?)))
    }

    fn cover(&mut self, span: &Range<u64>) {
        let known = if self.is_empty() { span } else { &self.bounds };
        self.bounds = known.start.min(span.start)..known.end.max(span.end);
    }

    /// Returns whether any of those addresses led elsewhere before.
    fn add_span(&mut self, from: u64, to: u64, bytes: u64) -> bool {
        let span = from..from.saturating_add(bytes);
        if span.is_empty() {
            return false;
        }
        let shift = to.wrapping_sub(from);
        let has_moved = self.shifts.overlapping(&span).any(|(_, &old)| old != shift);
        self.cover(&span);
        self.shifts.insert(span, shift);
        has_moved
    }

    /// Returns whether the word led elsewhere before.
    fn add_word(&mut self, from: u64, to: u64) -> bool {
        let old = self.get(from);
        if old.unwrap_or(from) != to {
            self.cover(&(from..from.saturating_add(1)));
            self.words.insert(from, to);
        }
        old.is_some_and(|old| old != to)
    }

    /// The place, the old value and the new of each word to rewrite, in data that lies at `offset` in an allocation.
    pub fn find(&self, offset: u64, data: &[u8]) -> Vec<(usize, u64, u64)> {
        let mut found = Vec::new();
        let first = offset.wrapping_neg() as usize % WORD_BYTES;
        let words = if self.is_empty() { &[] } else { data.get(first..).unwrap_or_default().as_chunks().0 };
        for (index, &word) in words.iter().enumerate() {
            let old = u64::from_le_bytes(word);
            if let Some(new) = self.get(old) {
                found.push((first + index * WORD_BYTES, old, new));
            }
        }
        found
    }

    pub fn rewrite(&self, offset: u64, data: &mut [u8]) {
        for (place, _, new) in self.find(offset, data) {
            data[place..][..WORD_BYTES].copy_from_slice(&new.to_le_bytes());
        }
    }

    /// For the data of a command, which may begin in the middle of a word.
    pub fn rewrite_loose(&self, data: &mut [u8]) {
        let mut place = 0;
        while let Some(word) =
            data.get_mut(place..).and_then(<[u8]>::first_chunk_mut).filter(|_| !self.is_empty())
        {
            match self.get(u64::from_le_bytes(*word)) {
                Some(new) => {
                    *word = new.to_le_bytes();
                    place += WORD_BYTES;
                }
                None => place += WORD_BYTES / 2,
            }
        }
    }
}

#[derive(Default)]
pub struct Relocation {
    /// From the program's words to this run's, and back.
    pub forward: Mapping,
    pub backward: Mapping,
    /// A word that may be in memory already now leads elsewhere.
    pub has_moved: bool,
}

impl Relocation {
    pub fn add_buffer(&mut self, recorded: u64, real: u64, bytes: u64) {
        self.has_moved |= self.forward.add_span(recorded, real, bytes);
        self.backward.add_span(real, recorded, bytes);
    }

    pub fn add_word(&mut self, recorded: u64, real: u64) {
        self.has_moved |= self.forward.add_word(recorded, real);
        self.backward.add_word(real, recorded);
    }

    /// Returns whether all in which they differ can be recognised in memory.
    pub fn add_descriptor(&mut self, recorded: &[u8], real: &[u8]) -> bool {
        let (recorded_words, recorded_rest) = recorded.as_chunks();
        let (real_words, real_rest) = real.as_chunks();
        let mut is_distinct = recorded_rest == real_rest;
        for (&recorded, &real) in recorded_words.iter().zip(real_words) {
            let [recorded, real] = [recorded, real].map(u64::from_le_bytes);
            if recorded.min(real) >= LEAST_DISTINCT_WORD {
                self.add_word(recorded, real);
            } else {
                is_distinct &= recorded == real;
            }
        }
        is_distinct
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const OLD: u64 = 0x7f00_0000_1000;
    const NEW: u64 = 0x7e00_0000_5000;

    fn bytes(words: &[u64]) -> Vec<u8> {
        words.iter().flat_map(|word| word.to_le_bytes()).collect()
    }

    #[test]
    fn only_aligned_words_within_a_buffer_are_rewritten_and_they_can_be_put_back() {
        let mut relocation = Relocation::default();
        relocation.add_buffer(OLD, NEW, 256);
        let original = [&[9; 3][..], &bytes(&[OLD + 16, OLD + 256, 7])].concat();
        let mut data = original.clone();
        relocation.forward.rewrite(0, &mut data);
        assert_eq!(data, original);
        relocation.forward.rewrite(5, &mut data);
        assert_eq!(data[3..], bytes(&[NEW + 16, OLD + 256, 7]));
        relocation.backward.rewrite(5, &mut data);
        assert_eq!(data, original);
    }

    #[test]
    fn an_address_that_is_given_again_for_another_place_has_moved() {
        let mut relocation = Relocation::default();
        relocation.add_buffer(OLD, NEW, 256);
        relocation.add_buffer(OLD + 64, NEW + 64, 16);
        assert!(!relocation.has_moved);
        relocation.add_buffer(OLD, NEW + 4096, 256);
        assert!(relocation.has_moved);
    }

    #[test]
    fn a_descriptor_that_differs_in_a_small_number_cannot_be_followed() {
        let mut relocation = Relocation::default();
        assert!(relocation.add_descriptor(&bytes(&[OLD, 4]), &bytes(&[NEW, 4])));
        assert_eq!([OLD, 4].map(|word| relocation.forward.get(word)), [Some(NEW), None]);
        assert!(!relocation.add_descriptor(&bytes(&[OLD, 4]), &bytes(&[NEW, 5])));
    }
}
