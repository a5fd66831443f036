//! The windows that the program has made, and where one picture in each ends and the next begins.
//!
//! A toolkit sends a picture as a burst of rectangles, and nothing marks the last. So the first put of each
//! burst stands for the picture.

use alloc::collections::BTreeMap;

/// Children that went with their parent are never heard of again, so there has to be a limit.
const MOST_WINDOWS: usize = 1 << 14;
/// A put that comes this long after the last one begins a picture.
const BURST_GAP_NS: u64 = 1_000_000;

pub type Origin = (i16, i16);

#[derive(Clone, Copy)]
struct Burst {
    first: Origin,
    latest_ns: u64,
}

pub struct Windows(BTreeMap<u32, Option<Burst>>);

impl Windows {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn add(&mut self, window: u32) {
        if self.0.len() < MOST_WINDOWS {
            self.0.insert(window, None);
        }
    }

    pub fn contains(&self, window: u32) -> bool {
        self.0.contains_key(&window)
    }

    pub fn remove(&mut self, window: u32) {
        self.0.remove(&window);
    }

    /// A new connection may get the ids of a closed one, and use them for pixmaps.
    pub fn remove_range(&mut self, base: u32, mask: u32) {
        self.0.retain(|window, _| window & !mask != base);
    }

    /// Returns whether the put begins a picture, or `None` if the drawable is no window.
    pub fn begin_put(&mut self, drawable: u32, origin: Origin, now_ns: u64) -> Option<bool> {
        let burst = self.0.get_mut(&drawable)?;
        let is_new =
            burst.is_none_or(|burst| burst.first == origin || now_ns >= burst.latest_ns + BURST_GAP_NS);
        if is_new {
            *burst = Some(Burst { first: origin, latest_ns: now_ns });
        }
        Some(is_new)
    }

    /// A large put takes milliseconds, which are no part of the gap after it.
    pub fn end_put(&mut self, window: u32, now_ns: u64) {
        if let Some(Some(burst)) = self.0.get_mut(&window) {
            burst.latest_ns = now_ns;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_picture_begins_after_a_gap_or_where_the_last_one_began() {
        let mut windows = Windows::new();
        windows.add(7);
        let mut put = |origin, start_us: u64, end_us: u64| {
            let is_new = windows.begin_put(7, origin, start_us * 1000);
            windows.end_put(7, end_us * 1000);
            is_new.unwrap()
        };
        assert!(put((0, 0), 0, 5000));
        assert!(!put((0, 64), 5010, 5020));
        assert!(put((0, 0), 5030, 5040));
        assert!(put((0, 64), 6040, 6050));
    }

    #[test]
    fn an_id_of_a_closed_connection_is_no_window() {
        let mut windows = Windows::new();
        windows.add(0x20_0001);
        windows.add(0x40_0001);
        windows.remove_range(0x20_0000, 0x1f_ffff);
        assert_eq!(windows.begin_put(0x20_0001, (0, 0), 0), None);
        assert_eq!(windows.begin_put(0x40_0001, (0, 0), 0), Some(true));
    }
}
