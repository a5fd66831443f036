//! The pads whose caps the recorder already has. Caps are read from the pad, not from events,
//! because a pad may be given them with no event that a tracer sees.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

const SETS: usize = 1024;

/// A pad that finds its set full goes without caps, which takes thousands of pads.
static SEEN: [[AtomicU64; 8]; SETS] = [const { [const { AtomicU64::new(0) }; 8] }; SETS];

#[inline]
fn set_of(pad: u64) -> &'static [AtomicU64] {
    &SEEN[(pad.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SETS.ilog2())) as usize]
}

/// Returns whether the pad is new.
#[inline]
pub fn add(pad: u64) -> bool {
    let set = set_of(pad);
    set.iter().all(|slot| slot.load(Relaxed) != pad)
        && set.iter().any(|slot| slot.compare_exchange(0, pad, Relaxed, Relaxed).is_ok())
}

pub fn remove(pad: u64) {
    for slot in set_of(pad).iter().filter(|slot| slot.load(Relaxed) == pad) {
        slot.store(0, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pad_is_new_once_until_it_is_removed() {
        assert!(add(0x1000));
        assert!(!add(0x1000));
        remove(0x1000);
        assert!(add(0x1000));
    }
}
