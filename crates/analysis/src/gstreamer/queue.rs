//! Follows buffers through a queue, which keeps them in order and unchanged. So one that is overtaken was dropped.

use super::flow::{Arrival, Buffer};
use std::collections::VecDeque;

/// How many arrivals are remembered in each lane.
const MOST_HELD: usize = 1 << 16;
/// Reading may begin while a queue is full, so this many unknown buffers may leave it in a row.
const MOST_STRANGERS: usize = 1024;

pub struct Queue {
    /// A multiqueue has a lane for each pair of pads.
    lanes: Vec<VecDeque<Arrival>>,
    pub level: u64,
    /// Only a plain `queue` has the property `leaky`.
    can_leak: bool,
    /// A `queue2` that buffers a download does not hand on what it was given.
    can_rewrite: bool,
    strangers: usize,
}

fn is_same(a: &Buffer, b: &Buffer) -> bool {
    a.key == b.key && (a.packet == b.packet || a.packet.is_none() || b.packet.is_none())
}

impl Queue {
    pub fn new(kind: &str) -> Self {
        Self {
            lanes: Vec::new(),
            level: 0,
            can_leak: matches!(kind, "queue" | "GstQueue"),
            can_rewrite: matches!(kind, "queue2" | "GstQueue2"),
            strangers: 0,
        }
    }

    /// Adds any buffers that it turns out to have dropped to `leaked`, as the other methods do.
    #[inline]
    pub fn arrive(&mut self, lane: usize, arrival: Arrival, leaked: &mut Vec<Arrival>) {
        if self.lanes.len() <= lane {
            self.lanes.resize_with(lane + 1, VecDeque::new);
        }
        let held = &mut self.lanes[lane];
        // If an address comes again, the buffer that had it must have been freed.
        if arrival.buffer.running_ns.is_none()
            && let Some(index) = held.iter().position(|earlier| earlier.buffer.key == arrival.buffer.key)
            && let Some(freed) = held.remove(index)
        {
            self.level -= freed.buffer.count;
            if self.can_leak {
                leaked.push(freed);
            }
        }
        if held.len() == MOST_HELD {
            self.level -= held.pop_front().map_or(0, |oldest| oldest.buffer.count);
        }
        self.level += arrival.buffer.count;
        held.push_back(arrival);
    }

    /// A push into the queue has returned. Until then a full queue had not taken the buffer.
    pub fn admit(&mut self, lane: usize, now_ns: u64) {
        if let Some(newest) = self.lanes.get_mut(lane).and_then(VecDeque::back_mut) {
            newest.time_ns = now_ns;
        }
    }

    #[inline]
    pub fn depart(&mut self, lane: usize, buffer: &Buffer, leaked: &mut Vec<Arrival>) -> Option<Arrival> {
        let held = self.lanes.get_mut(lane)?;
        let Some(index) = held.iter().position(|arrival| is_same(&arrival.buffer, buffer)) else {
            self.strangers += 1;
            if self.can_rewrite || self.strangers > MOST_STRANGERS {
                self.flush();
            }
            return None;
        };
        self.strangers = 0;
        for overtaken in held.drain(..index) {
            self.level -= overtaken.buffer.count;
            if self.can_leak {
                leaked.push(overtaken);
            }
        }
        let arrival = held.pop_front()?;
        self.level -= arrival.buffer.count;
        Some(arrival)
    }

    /// The end of the stream has left the queue, and so has overtaken whatever has not.
    pub fn drain(&mut self, leaked: &mut Vec<Arrival>) {
        if self.can_leak {
            leaked.extend(self.lanes.drain(..).flatten());
            self.level = 0;
        }
    }

    pub fn flush(&mut self) {
        self.lanes.clear();
        self.level = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn buffer(key: u64) -> Buffer {
        Buffer { key, running_ns: Some(key as i64), packet: None, count: 1 }
    }

    /// Buffers 10 to 13 arrive, and `departures` leave. Returns the queue and the keys that it dropped.
    fn after(departures: &[u64]) -> (Queue, Vec<u64>) {
        let mut queue = Queue::new("queue");
        let mut leaked = Vec::new();
        for key in 10..14 {
            queue.arrive(0, Arrival { buffer: buffer(key), time_ns: key, trail: None }, &mut leaked);
        }
        for &key in departures {
            queue.depart(0, &buffer(key), &mut leaked);
        }
        (queue, leaked.iter().map(|arrival| arrival.buffer.key).collect())
    }

    #[test]
    fn only_a_buffer_that_was_overtaken_was_dropped() {
        assert_eq!([after(&[10]).1, after(&[10, 13]).1], [vec![], vec![11, 12]]);
    }

    #[test]
    fn buffers_from_before_the_first_block_do_not_disturb_the_others() {
        let (queue, leaked) = after(&[8, 9, 10]);
        assert_eq!((queue.level, leaked.len()), (3, 0));
    }
}
