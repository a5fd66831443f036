//! The memory that one call's structures are decoded into.

use alloc::vec;
use alloc::vec::Vec;

const FIRST_WORDS: usize = 16 << 10;

/// What it hands out is zeroed, is aligned for any of Vulkan's types, and stays in place until `clear`.
pub struct Arena {
    first: Vec<u64>,
    used_words: usize,
    others: Vec<Vec<u64>>,
}

impl Default for Arena {
    fn default() -> Self {
        Self { first: vec![0; FIRST_WORDS], used_words: 0, others: Vec::new() }
    }
}

impl Arena {
    #[inline]
    pub fn clear(&mut self) {
        if self.used_words > 0 {
            self.first[..self.used_words].fill(0);
            self.used_words = 0;
        }
        self.others.clear();
    }

    /// # Safety
    /// The result is not used after `clear`.
    #[inline]
    pub unsafe fn take<'a>(&mut self, bytes: usize) -> &'a mut [u8] {
        let words = bytes.div_ceil(size_of::<u64>());
        let start = if words <= FIRST_WORDS - self.used_words {
            let start = self.first.as_mut_ptr().wrapping_add(self.used_words);
            self.used_words += words;
            start
        } else {
            let mut own = vec![0; words];
            let start = own.as_mut_ptr();
            self.others.push(own);
            start
        };
        // SAFETY: those words are handed out only once, and by the caller's promise they outlive the slice.
        unsafe { core::slice::from_raw_parts_mut(start.cast(), bytes) }
    }
}
