//! All that flows back from the recorder: switches, and the overlay as a picture. So the probe holds
//! no font and no formula.
//!
//! Invariant: only the recorder writes. `edition` is odd while it changes the picture.

use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, fence};

/// The overlay's greatest width and height.
pub const OVERLAY_SIDE: usize = 640;

#[repr(C, align(4096))]
pub struct Control {
    /// The options that have been switched an odd number of times since the program began.
    pub toggled: AtomicU32,
    /// How many stills have been asked for.
    pub stills: AtomicU32,
    /// How many single frames have been asked for, in a recording that captures in mid-run.
    pub captures: AtomicU32,
    /// Not 0 while such a recording is to capture every frame.
    pub captures_all: AtomicU32,
    edition: AtomicU32,
    size: [AtomicU32; 2],
    /// Red, green, blue and alpha, from the top row down.
    pixels: [AtomicU32; OVERLAY_SIDE * OVERLAY_SIDE],
}

impl Control {
    pub fn show(&self, size: [u32; 2], pixels: &[[u8; 4]]) {
        let edition = self.edition.load(Relaxed) | 1;
        self.edition.store(edition, Relaxed);
        fence(Release);
        for (side, length) in self.size.iter().zip(size) {
            side.store(length, Relaxed);
        }
        for (shared, &pixel) in self.pixels.iter().zip(pixels) {
            shared.store(u32::from_ne_bytes(pixel), Relaxed);
        }
        self.edition.store(edition.wrapping_add(1), Release);
    }

    /// The picture's edition, its size and what `copy` made of its pixels, unless it is the `known`
    /// one or is being changed. The first edition, 0, is empty.
    pub fn newer<T>(
        &self,
        known: u32,
        copy: impl FnOnce(&mut dyn Iterator<Item = [u8; 4]>) -> T,
    ) -> Option<(u32, [u32; 2], T)> {
        let edition = self.edition.load(Acquire);
        if edition == known || edition & 1 == 1 {
            return None;
        }
        let size = self.size.each_ref().map(|side| side.load(Relaxed).min(OVERLAY_SIDE as u32));
        let pixels = &self.pixels[..(size[0] * size[1]) as usize];
        let copied = copy(&mut pixels.iter().map(|pixel| pixel.load(Relaxed).to_ne_bytes()));
        fence(Acquire);
        (self.edition.load(Relaxed) == edition).then_some((edition, size, copied))
    }
}
