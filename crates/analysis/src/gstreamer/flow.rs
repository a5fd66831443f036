//! Follows buffers over links and through elements.
//!
//! A buffer is recognised by its *key*: its timestamp or, if it has none, its address. An element remembers
//! the keys that have arrived, and a departure with the same key gives that buffer's time inside.

use super::{ElementCost, LinkFlow};
use framelight_capture::Transfer;
use std::collections::VecDeque;

/// How many arrivals are remembered. Encoders and muxers rewrite timestamps, so theirs never match.
const HELD_BY_FILTER: usize = 64;
const HELD_BY_QUEUE: usize = 1 << 16;

/// What is needed to work out a link's rates.
#[derive(Default)]
pub struct Traffic {
    first: Option<FirstTransfer>,
    last_ns: u64,
}

#[derive(Clone, Copy)]
struct FirstTransfer {
    time_ns: u64,
    buffers: u64,
    bytes: u64,
}

impl Traffic {
    #[inline]
    pub fn add(&mut self, link: &mut LinkFlow, transfer: &Transfer, now_ns: u64) {
        link.buffers = link.buffers.saturating_add(transfer.buffers);
        link.bytes = link.bytes.saturating_add(transfer.bytes);
        self.first.get_or_insert(FirstTransfer {
            time_ns: now_ns,
            buffers: transfer.buffers,
            bytes: transfer.bytes,
        });
        self.last_ns = now_ns;
    }

    /// Sets the link's rates. The first transfer only starts the clock, and does not count.
    pub fn settle(&self, link: &mut LinkFlow) {
        if let Some(first) = self.first
            && first.time_ns < self.last_ns
        {
            let rate = |amount: u64| amount as f64 * 1e9 / (self.last_ns - first.time_ns) as f64;
            link.buffers_per_second = Some(rate(link.buffers - first.buffers));
            link.bytes_per_second = Some(rate(link.bytes - first.bytes));
        }
    }
}

struct Arrival {
    key: u64,
    buffers: u64,
    time_ns: u64,
}

/// The buffers that are inside one element.
#[derive(Default)]
pub struct Transit {
    pub is_queue: bool,
    /// A multiqueue has a lane for each pair of pads.
    lanes: Vec<VecDeque<Arrival>>,
    level: u64,
    peak_level: u64,
    /// How many buffers were recognised as they left. The next two fields are about their stays.
    passed: u64,
    total_ns: u128,
    worst_ns: u64,
    /// How many buffers a leaky queue dropped.
    leaked: u64,
}

impl Transit {
    pub fn new(is_queue: bool) -> Self {
        Self { is_queue, ..Self::default() }
    }
    #[inline]
    pub fn arrive(&mut self, lane: usize, transfer: &Transfer, now_ns: u64, is_counted: bool) {
        if self.lanes.len() <= lane {
            self.lanes.resize_with(lane + 1, VecDeque::new);
        }
        let held = &mut self.lanes[lane];
        // If an address comes again, the queue must have dropped and freed the buffer that had it.
        if self.is_queue
            && transfer.is_keyed_by_address()
            && let Some(index) = held.iter().position(|arrival| arrival.key == transfer.key)
            && let Some(freed) = held.remove(index)
        {
            self.level -= freed.buffers;
            if is_counted {
                self.leaked += freed.buffers;
            }
        }
        let most_held = if self.is_queue { HELD_BY_QUEUE } else { HELD_BY_FILTER };
        if held.len() == most_held {
            self.level -= held.pop_front().map_or(0, |oldest| oldest.buffers);
        }
        held.push_back(Arrival { key: transfer.key, buffers: transfer.buffers, time_ns: now_ns });
        self.level += transfer.buffers;
    }

    /// A push into a queue has returned. Until then a full queue had not taken the buffer.
    pub fn admit(&mut self, lane: usize, now_ns: u64) {
        if let Some(newest) = self.lanes.get_mut(lane).and_then(VecDeque::back_mut) {
            newest.time_ns = now_ns;
        }
        self.peak_level = self.peak_level.max(self.level);
    }

    #[inline]
    pub fn depart(&mut self, lane: usize, transfer: &Transfer, now_ns: u64, is_counted: bool) {
        let Some(held) = self.lanes.get_mut(lane) else { return };
        let Some(mut index) = held.iter().position(|arrival| arrival.key == transfer.key) else {
            // The element is not handing on what it was given, as when queue2 buffers a download.
            if self.is_queue {
                self.flush();
            }
            return;
        };
        // A queue keeps its buffers in order, so it must have dropped those that were ahead of this one.
        if self.is_queue {
            let overtaken: u64 = held.drain(..index).map(|arrival| arrival.buffers).sum();
            index = 0;
            self.level -= overtaken;
            if is_counted {
                self.leaked += overtaken;
            }
        }
        let Some(arrival) = held.remove(index) else { return };
        self.level -= arrival.buffers;
        if is_counted {
            let ns = now_ns.saturating_sub(arrival.time_ns);
            self.passed = self.passed.saturating_add(arrival.buffers);
            self.total_ns = self.total_ns.saturating_add(u128::from(ns) * u128::from(arrival.buffers));
            self.worst_ns = self.worst_ns.max(ns);
        }
    }

    pub fn flush(&mut self) {
        self.lanes.clear();
        self.level = 0;
    }

    pub fn forget_peak(&mut self) {
        self.peak_level = 0;
    }

    /// `duration_ns` is how long data flowed.
    pub fn settle(&self, element: &mut ElementCost, duration_ns: u64) {
        element.dropped += self.leaked;
        // A few matches among many are chance.
        if self.passed == 0 || self.passed < element.buffers_in.min(element.buffers_out) / 2 {
            return;
        }
        element.mean_transit_ns = Some((self.total_ns / u128::from(self.passed)) as u64);
        element.worst_transit_ns = Some(self.worst_ns);
        // Nothing tells when a leaky queue let a buffer go.
        if self.is_queue && self.leaked == 0 {
            // By Little's law, the mean level is the sum of the buffers' stays over the whole time.
            element.mean_level = Some(self.total_ns as f64 / duration_ns.max(1) as f64);
            element.peak_level = Some(self.peak_level);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use framelight_capture::LinkId;

    /// Buffers 0 to 3 arrive at times 0 to 3, and `departures` leave at time 10.
    fn queue(departures: &[u64]) -> ElementCost {
        let transfer = |key| Transfer { link: LinkId(0), buffers: 1, bytes: 0, key };
        let mut transit = Transit::new(true);
        let mut element = ElementCost::default();
        for key in 0..4 {
            transit.arrive(0, &transfer(key), key, true);
            transit.admit(0, key);
        }
        for &key in departures {
            transit.depart(0, &transfer(key), 10, true);
        }
        transit.settle(&mut element, 10);
        element
    }

    #[test]
    fn a_queue_s_level_follows_from_how_long_buffers_stay() {
        let full = queue(&[0, 1, 2, 3]);
        assert_eq!((full.mean_level, full.peak_level, full.worst_transit_ns), (Some(3.4), Some(4), Some(10)));
    }

    #[test]
    fn only_a_buffer_that_was_overtaken_was_dropped() {
        assert_eq!([queue(&[0]).dropped, queue(&[0, 3]).dropped], [0, 2]);
    }
}
