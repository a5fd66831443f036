//! The overlay, which the recorder draws and leaves in the pool.

use super::process;
use alloc::vec::Vec;

/// A copy of the overlay's picture.
#[derive(Default)]
pub struct Picture {
    pub edition: u32,
    pub size: [u32; 2],
    /// From the top row down.
    pub pixels: Vec<[u8; 4]>,
}

impl Picture {
    /// Returns whether it has changed.
    pub fn refresh(&mut self) -> bool {
        let newer = process::with_control(|control| control.newer(self.edition, |pixels| pixels.collect()));
        let Some((edition, size, pixels)) = newer else { return false };
        *self = Self { edition, size, pixels };
        true
    }

    pub fn rows_upwards(&self) -> impl Iterator<Item = &[[u8; 4]]> {
        self.pixels.chunks(self.size[0] as usize).rev()
    }
}
