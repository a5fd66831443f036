//! The pads whose caps the recorder already has. Caps are read from the pad, not from events,
//! because a pad may be given them with no event that a tracer sees.

use core::sync::atomic::AtomicU64;
use core::sync::atomic::Ordering::Relaxed;

const SETS: usize = 1024;
/// Set in the address of a pad that carries RTP.
const RTP: u64 = 1;

/// A pad that finds its set full goes without caps, which takes thousands of pads.
static SEEN: [[AtomicU64; 8]; SETS] = [const { [const { AtomicU64::new(0) }; 8] }; SETS];

#[inline]
fn set_of(pad: u64) -> &'static [AtomicU64] {
    &SEEN[(pad.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SETS.ilog2())) as usize]
}

/// Whether the pad carries RTP. For a pad that is new, `describe` is asked.
#[inline]
pub fn carries_rtp(pad: u64, describe: impl FnOnce() -> bool) -> bool {
    let set = set_of(pad);
    for slot in set {
        let seen = slot.load(Relaxed);
        if seen & !RTP == pad {
            return seen != pad;
        }
    }
    let Some(slot) = set.iter().find(|slot| slot.compare_exchange(0, pad, Relaxed, Relaxed).is_ok()) else {
        return false;
    };
    describe() && slot.compare_exchange(pad, pad | RTP, Relaxed, Relaxed).is_ok()
}

pub fn remove(pad: u64) {
    for slot in set_of(pad).iter().filter(|slot| slot.load(Relaxed) & !RTP == pad) {
        slot.store(0, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pad_is_new_once_until_it_is_removed() {
        assert!(carries_rtp(0x1000, || true));
        assert!(carries_rtp(0x1000, || false));
        remove(0x1000);
        assert!(!carries_rtp(0x1000, || false));
        assert!(!carries_rtp(0x1000, || true));
    }
}
