//! Buffers as they cross links, and the totals of their rates and of their stays in elements.

use super::latency::Trail;
use super::{ElementCost, LinkFlow};
use framelight_capture::{Facts, Packet, Transfer};

/// One buffer, or the first of a list.
#[derive(Clone, Copy)]
pub struct Buffer {
    /// Its timestamp or, if it has none, its address.
    pub key: u64,
    /// Its running time, if it has a timestamp. That stays the same where an encoder shifts timestamps.
    pub running_ns: Option<i64>,
    pub packet: Option<Packet>,
    pub count: u64,
}

impl Buffer {
    #[inline]
    pub fn of(transfer: &Transfer, time_shift_ns: i64) -> Self {
        let running_ns = (transfer.key as i64).wrapping_add(time_shift_ns);
        Self {
            key: transfer.key,
            running_ns: (!transfer.is_keyed_by_address()).then_some(running_ns),
            packet: transfer.packet,
            count: transfer.buffers,
        }
    }
}

/// A buffer that has reached an element.
pub struct Arrival {
    pub buffer: Buffer,
    pub time_ns: u64,
    /// Absent if it was not seen to leave a source.
    pub trail: Option<Trail>,
}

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
    pub fn settle(&self, link: &mut LinkFlow, facts: &Facts) {
        if let Some(first) = self.first
            && first.time_ns < self.last_ns
        {
            let length_ns = (self.last_ns - first.time_ns)
                .saturating_sub(facts.paused_ns(&(first.time_ns..self.last_ns)));
            let rate = |amount: u64| amount as f64 * 1e9 / length_ns.max(1) as f64;
            link.buffers_per_second = Some(rate(link.buffers - first.buffers));
            link.bytes_per_second = Some(rate(link.bytes - first.bytes));
        }
    }
}

/// The stays of the buffers that were recognised as they left an element.
#[derive(Default)]
pub struct Transits {
    passed: u64,
    total_ns: u128,
    worst_ns: u64,
    pub peak_level: u64,
}

impl Transits {
    #[inline]
    pub fn add(&mut self, arrival: &Arrival, now_ns: u64) {
        let ns = now_ns.saturating_sub(arrival.time_ns);
        self.passed = self.passed.saturating_add(arrival.buffer.count);
        self.total_ns = self.total_ns.saturating_add(u128::from(ns) * u128::from(arrival.buffer.count));
        self.worst_ns = self.worst_ns.max(ns);
    }

    /// `duration_ns` is how long data flowed.
    pub fn settle(&self, element: &mut ElementCost, duration_ns: u64) {
        // A few matches among many are chance.
        if self.passed == 0 || self.passed < element.buffers_in.min(element.buffers_out) / 2 {
            return;
        }
        element.mean_transit_ns = Some((self.total_ns / u128::from(self.passed)) as u64);
        element.worst_transit_ns = Some(self.worst_ns);
        // Nothing tells when a leaky queue let a buffer go.
        if element.is_queue() && element.dropped == 0 {
            // By Little's law, the mean level is the sum of the buffers' stays over the whole time.
            element.mean_level = Some(self.total_ns as f64 / duration_ns.max(1) as f64);
            element.peak_level = Some(self.peak_level);
        }
    }
}
