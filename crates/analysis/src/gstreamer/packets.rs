//! Counts the RTP packets that are missing from a stream, by their sequence numbers.

use framelight_capture::Packet;

/// By RFC 3550, a longer jump means that the sender has started again.
const LONGEST_GAP: u16 = 3000;
const MOST_STREAMS: usize = 16;

/// For each stream: the furthest packet so far, and the length of the list that it began.
#[derive(Default)]
pub struct Sequences(Vec<(Packet, u64)>);

impl Sequences {
    /// Takes a list of `count` packets, and returns how many were skipped just before it.
    pub fn gap_before(&mut self, packet: Packet, count: u64) -> u64 {
        for furthest in &mut self.0 {
            let Some(distance) = packet.after(furthest.0) else { continue };
            if distance.unsigned_abs() > LONGEST_GAP {
                *furthest = (packet, count);
                return 0;
            }
            if distance <= 0 {
                return 0;
            }
            let (_, earlier_count) = std::mem::replace(furthest, (packet, count));
            return (distance as u64).saturating_sub(earlier_count);
        }
        if self.0.len() == MOST_STREAMS {
            self.0.remove(0);
        }
        self.0.push((packet, count));
        0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repeats_lists_restarts_and_other_streams_leave_no_gap() {
        let mut sequences = Sequences::default();
        let lists = [
            (1, 65_530, 4),
            (1, 65_534, 1),
            (2, 9, 1),
            (1, 1, 1),
            (1, 1, 1),
            (1, 0, 1),
            (1, 9000, 1),
            (1, 9002, 1),
        ];
        let gaps = lists.map(|(stream, number, count): (u32, u32, u64)| {
            sequences.gap_before(Packet((stream << 16 | number).try_into().unwrap()), count)
        });
        assert_eq!(gaps, [0, 0, 0, 2, 0, 0, 0, 1]);
    }
}
