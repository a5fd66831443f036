//! Finds the program's writes to a persistent mapping, which no call announces.
//!
//! A mapping that is only written gets a stand-in of anonymous memory, whose written pages the kernel
//! can tell. One that is also read must show the GPU's writes at once, so the program keeps it. Either
//! direction, a comparison with a copy gives the very bytes.
//!
//! Invariant: `seen`, `real` and `copy` each have `bytes` bytes, and the buffer is still mapped.

use crate::core::memory::PAGE_BYTES;
use crate::core::pages::{Pages, next_change};
use core::ops::Range;
use framelight_wire::written_pages::Watcher;

/// Changes that are closer together than this are one.
const GAP_BYTES: usize = 32;

pub struct Shadow {
    /// What the program has: the stand-in, or else `real`.
    pub seen: usize,
    real: usize,
    bytes: usize,
    /// What replay's mapping holds.
    copy: Pages,
    stand_in: Option<Pages>,
    watcher: Option<Watcher>,
}

impl Shadow {
    /// # Safety
    /// `real` is a mapping of `bytes` bytes that outlasts every use of this value.
    pub unsafe fn new(
        real: usize,
        bytes: usize,
        is_read: bool,
        watcher: impl FnOnce() -> Option<Watcher>,
    ) -> Option<Self> {
        // The same place in its page, and so the same alignment.
        let skew = real % PAGE_BYTES;
        let copy = Pages::new(bytes)?;
        let stand_in = if is_read { None } else { Some(Pages::new(skew + bytes)?) };
        let seen = stand_in.as_ref().map_or(real, |pages| pages.0.start + skew);
        let mut shadow = Self { seen, real, bytes, copy, stand_in, watcher: None };
        shadow.copy_part(real, &[shadow.copy.0.start], 0..bytes);
        shadow.copy_part(
            shadow.copy.0.start,
            if is_read { &[] } else { core::slice::from_ref(&seen) },
            0..bytes,
        );
        shadow.watcher = shadow
            .stand_in
            .as_ref()
            .and_then(|pages| watcher().filter(|watcher| watcher.watch(pages.0.clone())));
        Some(shadow)
    }

    fn view(&self, start: usize) -> &[u8] {
        // SAFETY: by the invariant. A byte that another thread writes meanwhile is found the next time.
        unsafe { core::slice::from_raw_parts(start as *const u8, self.bytes) }
    }

    pub fn contents(&self) -> &[u8] {
        self.view(self.copy.0.start)
    }

    fn copy_part(&self, from: usize, to: &[usize], part: Range<usize>) {
        for &to in to {
            // SAFETY: by the invariant, and the part is within `bytes`.
            unsafe { ((to + part.start) as *mut u8).copy_from((from + part.start) as *const u8, part.len()) };
        }
    }

    /// Brings the copy and `other` level with `source`, and gives each run that changed.
    fn level(&self, source: usize, other: usize, part: Range<usize>, changed: &mut impl FnMut(usize, &[u8])) {
        let mut from = part.start;
        let copy = self.copy.0.start;
        while let Some(run) =
            next_change(&self.view(source)[..part.end], &self.contents()[..part.end], from, GAP_BYTES)
        {
            self.copy_part(source, &[copy], run.clone());
            if other != source {
                self.copy_part(copy, &[other], run.clone());
            }
            changed(run.start, &self.contents()[run.clone()]);
            from = run.end;
        }
    }

    /// Passes the program's writes on to the real mapping, and gives each with its offset.
    pub fn pass_on(&mut self, mut changed: impl FnMut(usize, &[u8])) {
        let scanned = self.watcher.zip(self.stand_in.as_ref()).and_then(|(watcher, pages)| {
            watcher.take_written(pages.0.clone(), |written| {
                let [start, end] =
                    [written.start, written.end].map(|at| at.saturating_sub(self.seen).min(self.bytes));
                self.level(self.seen, self.real, start..end, &mut changed);
            })
        });
        if scanned.is_none() {
            self.watcher = None;
            self.level(self.seen, self.real, 0..self.bytes, &mut changed);
        }
    }

    /// Takes in what the GPU wrote. Otherwise, putting a byte back as it was would go unnoticed.
    pub fn take_in(&self) {
        self.level(self.real, self.seen, 0..self.bytes, &mut |_, _| {});
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn changes(shadow: &mut Shadow) -> Vec<(usize, usize)> {
        let mut runs = Vec::new();
        shadow.pass_on(|offset, bytes| runs.push((offset, bytes.len())));
        runs
    }

    fn write(address: usize, byte: u8) {
        // SAFETY: each test passes an address inside its own mapping.
        unsafe { (address as *mut u8).write(byte) };
    }

    #[test]
    fn writes_to_the_stand_in_reach_the_buffer_and_near_ones_are_one_run() {
        let real = Pages::new(1000).unwrap();
        // SAFETY: the mapping outlives the shadow.
        let mut shadow = unsafe { Shadow::new(real.0.start, 1000, false, || None) }.unwrap();
        for offset in [3, 20, 700] {
            write(shadow.seen + offset, 9);
        }
        assert_eq!(shadow.view(real.0.start)[700], 0);
        assert_eq!(changes(&mut shadow), [(3, 18), (700, 1)]);
        assert_eq!(shadow.view(real.0.start)[700], 9);
        assert_eq!(changes(&mut shadow), []);
    }

    #[test]
    fn what_the_gpu_wrote_is_no_change_but_undoing_it_is() {
        let real = Pages::new(64).unwrap();
        // SAFETY: the mapping outlives the shadow.
        let mut shadow = unsafe { Shadow::new(real.0.start, 64, true, || None) }.unwrap();
        assert_eq!(shadow.seen, real.0.start);
        write(real.0.start + 5, 1);
        shadow.take_in();
        assert_eq!(changes(&mut shadow), []);
        write(shadow.seen + 5, 0);
        assert_eq!(changes(&mut shadow), [(5, 1)]);
    }
}
