//! Notices that a thread has been in one element for longer than usual, while it is still there.
//!
//! The recorder then takes stacks, as it does for an overdue frame. A thread that spends 30 ms in an encoder
//! or a sink for every buffer is not overdue after 30 ms, so its recent silences set the limit.

const MS: u64 = 1_000_000;
/// Any turn is allowed this long.
const MIN_ALLOWED_NS: u64 = 21 * MS;
/// A shorter silence would not raise the limit.
const SHORTEST_KEPT_NS: u64 = MIN_ALLOWED_NS * 2 / 3;
/// A thread that has been silent for this long is paused or idle, and is left in peace.
const LONGEST_NS: u64 = 5000 * MS;
const REMEMBERED_NS: u64 = 3000 * MS;
const KEPT: usize = 5;

#[derive(Clone, Copy, Default)]
struct Silence {
    end_ns: u64,
    length_ns: u64,
}

/// The latest long gaps between one thread's notes.
#[derive(Default)]
pub struct Silences([Silence; KEPT]);

impl Silences {
    #[inline]
    pub fn add(&mut self, start_ns: u64, end_ns: u64) {
        if end_ns > start_ns + SHORTEST_KEPT_NS {
            self.0.rotate_right(1);
            self.0[0] = Silence { end_ns, length_ns: end_ns - start_ns };
        }
    }

    pub fn is_overdue(&self, heard_ns: u64, now_ns: u64) -> bool {
        let silent_ns = now_ns.saturating_sub(heard_ns);
        if !(MIN_ALLOWED_NS..LONGEST_NS).contains(&silent_ns) {
            return false;
        }
        let is_alike = |earlier: &&Silence| {
            earlier.end_ns + REMEMBERED_NS > heard_ns && earlier.length_ns * 3 / 2 > silent_ns
        };
        self.0.iter().filter(is_alike).count() <= KEPT / 2
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_silence_is_overdue_once_it_is_half_as_long_again_as_most_of_the_latest() {
        let mut silences = Silences::default();
        assert_eq!([20, 22, 5001].map(|ms| silences.is_overdue(0, ms * MS)), [false, true, false]);
        for (start_ms, end_ms) in [(0, 30), (30, 60), (60, 460), (460, 490)] {
            silences.add(start_ms * MS, end_ms * MS);
        }
        assert_eq!([534, 536].map(|ms| silences.is_overdue(490 * MS, ms * MS)), [false, true]);
        assert!(silences.is_overdue(9000 * MS, 9022 * MS));
    }
}
