//! Finds which of the buffers that reached an element a departing buffer was made from.
//!
//! Elements copy, join, split, reorder and restamp buffers, so no one rule fits. These are tried in turn:
//!
//! 1. The same RTP sequence number. A jitter buffer keeps nothing else.
//! 2. The same key or running time. Of several, as with the packets of a frame, the last to arrive.
//! 3. The buffer that was current at that running time, as in an audio encoder, or nearest to it, as in `videorate`.
//! 4. The last buffer that the same thread brought, for parsers and demuxers, whose input has no timestamps.
//!
//! A mixer uses the third rule on each of its inputs. Where no rule applies, the buffer is not followed.

use super::caps::frame_rate;
use super::flow::{Arrival, Buffer};
use framelight_capture::{Packet, ThreadId};
use std::collections::VecDeque;

/// How many arrivals are remembered in each lane. An encoder may look 250 frames ahead.
const MOST_WAITING: usize = 512;
const MOST_WAITING_PACKETS: usize = 1 << 15;
/// A buffer that this many later ones have overtaken is not just reordered, and will never leave.
const DEEPEST_REORDERING: usize = 32;
/// Timestamps that differ by less than this differ by rounding.
const ROUNDING_NS: i64 = 1_000_000;
/// No buffer is taken to last longer.
const LONGEST_BUFFER_NS: i64 = 1_000_000_000;

/// What a link carries, as far as it matters here.
#[derive(Clone, Copy, PartialEq)]
pub enum Media {
    RawVideo { frame_ns: i64 },
    RawAudio,
    Other,
}

impl Media {
    pub fn of(caps: &str) -> Self {
        match caps.split([',', '(']).next() {
            Some("video/x-raw") => {
                Self::RawVideo { frame_ns: frame_rate(caps).map_or(0, |rate| (1e9 / rate) as i64) }
            }
            Some("audio/x-raw") => Self::RawAudio,
            _ => Self::Other,
        }
    }

    /// How much later than an output an input may begin. A mixer takes any frame that begins within its own.
    fn reach_ns(self) -> i64 {
        match self {
            Self::RawVideo { frame_ns } => frame_ns.clamp(0, LONGEST_BUFFER_NS) - ROUNDING_NS,
            Self::RawAudio | Self::Other => 0,
        }
    }
}

/// What has come through one sink pad.
#[derive(Default)]
struct Lane {
    waiting: VecDeque<Arrival>,
    /// The latest that has left. A tee or a payloader makes more buffers from it.
    used: Option<Arrival>,
    thread: Option<ThreadId>,
}

/// A buffer of one lane.
#[derive(Clone, Copy)]
enum Place {
    Waiting(usize),
    Used,
}

impl Lane {
    fn find_packet(&self, packet: Packet) -> Option<Place> {
        let has_it = |Arrival { buffer, .. }: &Arrival| {
            let distance = buffer.packet.and_then(|first| packet.after(first));
            distance.is_some_and(|distance| distance >= 0 && (distance as u64) < buffer.count)
        };
        match self.waiting.iter().position(has_it) {
            Some(index) => Some(Place::Waiting(index)),
            None => self.used.as_ref().is_some_and(has_it).then_some(Place::Used),
        }
    }

    #[inline]
    fn find_same(&self, buffer: &Buffer) -> Option<Place> {
        let is_same = |arrival: &Arrival| {
            arrival.buffer.key == buffer.key
                || (buffer.running_ns.is_some() && arrival.buffer.running_ns == buffer.running_ns)
        };
        if let Some(index) = self.waiting.iter().rposition(is_same) {
            return Some(Place::Waiting(index));
        }
        // An address may since have gone to a new buffer.
        let can_be_used = buffer.running_ns.is_some() || self.waiting.is_empty();
        (can_be_used && self.used.as_ref().is_some_and(is_same)).then_some(Place::Used)
    }

    /// The buffer that is current at `running_ns` or, failing that, the next if it begins within `reach_ns`.
    fn find_current(&self, running_ns: i64, reach_ns: i64) -> Option<Place> {
        let lead_ns = |arrival: &Arrival| Some(arrival.buffer.running_ns?.saturating_sub(running_ns));
        let begins_by = |arrival: &Arrival, latest_ns: i64| {
            lead_ns(arrival).is_some_and(|ns| (-LONGEST_BUFFER_NS..=latest_ns).contains(&ns))
        };
        let current = self.waiting.iter().rposition(|arrival| begins_by(arrival, ROUNDING_NS));
        let next = || self.waiting.iter().position(|arrival| begins_by(arrival, reach_ns));
        match current.or_else(next) {
            Some(index) => Some(Place::Waiting(index)),
            None => {
                self.used.as_ref().is_some_and(|used| begins_by(used, ROUNDING_NS)).then_some(Place::Used)
            }
        }
    }

    /// Of two that are as near, the earlier.
    fn find_nearest(&self, running_ns: i64) -> Option<Place> {
        let waiting =
            self.waiting.iter().enumerate().map(|(index, arrival)| (Place::Waiting(index), arrival));
        let all = self.used.iter().map(|used| (Place::Used, used)).chain(waiting);
        let distances =
            all.filter_map(|(place, arrival)| Some((place, arrival.buffer.running_ns?.abs_diff(running_ns))));
        let (place, distance_ns) = distances.min_by_key(|&(_, distance_ns)| distance_ns)?;
        (distance_ns <= LONGEST_BUFFER_NS as u64).then_some(place)
    }

    /// Makes that buffer the used one, and forgets those before it that `is_spent` picks.
    #[inline]
    fn take(
        &mut self,
        place: Place,
        is_spent: impl Fn(usize, &Buffer, &Buffer) -> bool,
    ) -> Option<Origin<'_>> {
        if let Place::Waiting(index) = place {
            let taken = self.waiting.remove(index)?;
            if index > 0 {
                let mut distance = index + 1;
                self.waiting.retain(|earlier| {
                    distance = distance.saturating_sub(1);
                    distance == 0 || !is_spent(distance, &earlier.buffer, &taken.buffer)
                });
            }
            self.used = Some(taken);
        }
        Some(Origin { arrival: self.used.as_ref()?, is_first_use: matches!(place, Place::Waiting(_)) })
    }

    fn take_in_order(&mut self, place: Place) -> Option<Origin<'_>> {
        self.take(place, |_, _, _| true)
    }
}

/// A buffer that another was made from.
pub struct Origin<'a> {
    pub arrival: &'a Arrival,
    pub is_first_use: bool,
}

pub struct Filter {
    lanes: Vec<Lane>,
    latest_lane: usize,
    /// Whether the rules beyond the same key may be used.
    may_infer: bool,
}

impl Filter {
    pub fn new(may_infer: bool) -> Self {
        Self { lanes: Vec::new(), latest_lane: 0, may_infer }
    }

    #[inline]
    pub fn arrive(&mut self, lane: usize, arrival: Arrival, thread: ThreadId) {
        if self.lanes.len() <= lane {
            self.lanes.resize_with(lane + 1, Lane::default);
        }
        self.latest_lane = lane;
        let lane = &mut self.lanes[lane];
        let most = if arrival.buffer.packet.is_some() { MOST_WAITING_PACKETS } else { MOST_WAITING };
        if lane.waiting.len() >= most {
            lane.waiting.pop_front();
        }
        lane.waiting.push_back(arrival);
        lane.thread = Some(thread);
    }

    /// Gives `found` each buffer that the departing one was made from.
    #[inline]
    pub fn depart(&mut self, buffer: &Buffer, media: Media, thread: ThreadId, mut found: impl FnMut(Origin)) {
        let own_lane = self.lane_fed_by(thread);
        let is_mixer = self.lanes.len() > 1 && media != Media::Other && own_lane.is_none();
        match buffer.running_ns {
            Some(running_ns) if is_mixer && self.may_infer => {
                for lane in &mut self.lanes {
                    let place = lane.find_current(running_ns, media.reach_ns());
                    if let Some(origin) = place.and_then(|place| lane.take_in_order(place)) {
                        found(origin);
                    }
                }
            }
            _ => {
                if let Some(origin) = self.only_origin(buffer, own_lane, media) {
                    found(origin);
                }
            }
        }
    }

    #[inline]
    fn lane_fed_by(&self, thread: ThreadId) -> Option<usize> {
        if self.lanes.get(self.latest_lane)?.thread == Some(thread) {
            return Some(self.latest_lane);
        }
        self.lanes.iter().position(|lane| lane.thread == Some(thread))
    }

    /// Looks in the thread's own lane first, and prefers a buffer that has not left yet.
    #[inline]
    fn search(
        &self,
        own_lane: Option<usize>,
        find: impl Fn(&Lane) -> Option<Place>,
    ) -> Option<(usize, Place)> {
        let in_lane = |lane: usize| Some((lane, find(&self.lanes[lane])?));
        own_lane.and_then(in_lane).or_else(|| {
            let others = (0..self.lanes.len()).filter(|&lane| Some(lane) != own_lane);
            others.filter_map(in_lane).min_by_key(|(_, place)| matches!(place, Place::Used))
        })
    }

    #[inline]
    fn only_origin(&mut self, buffer: &Buffer, own_lane: Option<usize>, media: Media) -> Option<Origin<'_>> {
        if let Some(packet) = buffer.packet
            && let Some((lane, place)) = self.search(own_lane, |lane| lane.find_packet(packet))
        {
            let is_behind = |earlier: Packet| packet.after(earlier).is_none_or(|distance| distance >= 0);
            return self.lanes[lane].take(place, |_, earlier, _| earlier.packet.is_none_or(is_behind));
        }
        // A packet that leaves on another thread can be told only by its number.
        let holds_packets =
            |lane: &Lane| lane.waiting.back().is_some_and(|last| last.buffer.packet.is_some());
        if buffer.packet.is_some() && own_lane.is_none() && self.lanes.iter().any(holds_packets) {
            return None;
        }
        if let Some((lane, place)) = self.search(own_lane, |lane| lane.find_same(buffer)) {
            return self.lanes[lane].take(place, |distance, earlier, taken| {
                distance > DEEPEST_REORDERING || earlier.key == taken.key
            });
        }
        if !self.may_infer {
            return None;
        }
        let only_lane = (self.lanes.len() == 1).then_some(0);
        let lane = &mut self.lanes[own_lane.or(only_lane)?];
        let by_time = |running_ns| match media {
            Media::RawVideo { .. } if own_lane.is_some() => lane.find_nearest(running_ns),
            _ => lane.find_current(running_ns, media.reach_ns()),
        };
        let place = match buffer.running_ns.and_then(by_time) {
            Some(place) => place,
            None if own_lane.is_some() => {
                lane.waiting.len().checked_sub(1).map_or(Place::Used, Place::Waiting)
            }
            None => return None,
        };
        lane.take_in_order(place)
    }

    pub fn flush(&mut self) {
        self.lanes.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const FEEDER: ThreadId = ThreadId { pid: 1, tid: 1 };
    const OWN: ThreadId = ThreadId { pid: 1, tid: 2 };

    const VIDEO: Media = Media::RawVideo { frame_ns: 40_000_000 };

    fn at(ms: i64) -> Buffer {
        Buffer { key: ms as u64, running_ns: Some(ms * 1_000_000), packet: None, count: 1 }
    }

    fn packet(number: u32, ms: i64) -> Buffer {
        Buffer { packet: (1 << 31 | number).try_into().ok().map(Packet), ..at(ms) }
    }

    /// The inputs arrive at times 0, 1, 2 … in their lanes. Returns the arrival times behind each output.
    fn origins(
        inputs: &[(usize, Buffer)],
        outputs: &[Buffer],
        media: Media,
        thread: ThreadId,
    ) -> Vec<Vec<u64>> {
        let mut filter = Filter::new(true);
        for (time_ns, &(lane, buffer)) in (0..).zip(inputs) {
            filter.arrive(lane, Arrival { buffer, time_ns, trail: None }, FEEDER);
        }
        let depart = |buffer| {
            let mut times = Vec::new();
            filter.depart(buffer, media, thread, |origin| times.push(origin.arrival.time_ns));
            times
        };
        outputs.iter().map(depart).collect()
    }

    #[test]
    fn an_encoder_may_reorder_frames_and_shift_their_timestamps() {
        let outputs = [0, 80, 40].map(|ms| Buffer { key: 9000 + ms as u64, ..at(ms) });
        let inputs = [0, 40, 80].map(|ms| (0, at(ms)));
        assert_eq!(origins(&inputs, &outputs, Media::Other, FEEDER), [[0], [2], [1]]);
    }

    #[test]
    fn a_frame_comes_from_its_last_packet_however_many_parts_it_has() {
        let inputs = [packet(1, 0), packet(2, 0), packet(3, 40)].map(|buffer| (0, buffer));
        assert_eq!(origins(&inputs, &[at(0), at(0), at(40)], Media::Other, FEEDER), [[1], [1], [2]]);
    }

    #[test]
    fn a_jitter_buffer_s_packets_are_known_by_their_numbers_alone() {
        let inputs = [packet(8, 1), packet(7, 2), packet(9, 3)].map(|buffer| (0, buffer));
        let outputs = [packet(6, 1), packet(7, 1), packet(8, 1), packet(9, 1)];
        assert_eq!(origins(&inputs, &outputs, Media::Other, OWN), [vec![], vec![1], vec![0], vec![2]]);
    }

    #[test]
    fn audio_that_is_cut_anew_comes_from_the_buffer_with_its_first_sample() {
        let inputs = [0, 23, 46].map(|ms| (0, at(ms)));
        assert_eq!(
            origins(&inputs, &[at(0), at(20), at(40), at(60)], Media::Other, FEEDER),
            [[0], [0], [1], [2]]
        );
    }

    #[test]
    fn a_change_of_rate_repeats_the_nearest_frame() {
        let inputs = [30, 70, 110].map(|ms| (0, at(ms)));
        assert_eq!(origins(&inputs, &[at(0), at(40), at(80)], VIDEO, FEEDER), [[0], [0], [1]]);
    }

    #[test]
    fn a_mixer_uses_each_input_and_a_muxer_only_one() {
        let inputs = [(0, at(0)), (1, at(15)), (0, at(40)), (1, at(55))];
        assert_eq!(origins(&inputs, &[at(0), at(40)], VIDEO, OWN), [[0, 1], [2, 3]]);
        assert_eq!(origins(&inputs, &[at(0), at(15), at(55)], Media::Other, OWN), [[0], [1], [3]]);
    }
}
