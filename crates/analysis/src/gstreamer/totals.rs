//! The sums that are made once all steps have been read: by bin, by factory and by burst.

use super::{Burst, ElementCost, LinkFlow, Pipeline};
use serde::Serialize;
use std::cmp::Reverse;
use std::collections::BTreeMap;

/// A summary lists this many bursts, the worst.
const MOST_BURSTS: usize = 50;

/// The totals of all elements of one kind.
#[derive(Clone, Default, Serialize, ts_rs::TS)]
pub struct FactoryCost {
    /// For an element that no factory made, this is its type.
    pub factory: String,
    pub instances: u64,
    pub cpu_ns: u64,
    pub buffers_in: u64,
    pub buffers_out: u64,
    pub dropped: u64,
}

impl Pipeline {
    /// A link counts for its two ends, and for each bin that holds only one of them.
    pub(super) fn count_buffers(&mut self) {
        for index in 0..self.links.len() {
            let LinkFlow { from, to: Some(to), buffers, bytes, .. } = self.links[index] else { continue };
            let senders: Vec<_> = from.map(|from| self.lineage(from).collect()).unwrap_or_default();
            let receivers: Vec<_> = self.lineage(to).collect();
            for &sender in &senders {
                if Some(sender) == from || !receivers.contains(&sender) {
                    let element = &mut self.elements[sender];
                    element.buffers_out = element.buffers_out.saturating_add(buffers);
                    element.bytes_out = element.bytes_out.saturating_add(bytes);
                }
            }
            for &receiver in &receivers {
                if receiver == to || !senders.contains(&receiver) {
                    let element = &mut self.elements[receiver];
                    element.buffers_in = element.buffers_in.saturating_add(buffers);
                    element.bytes_in = element.bytes_in.saturating_add(bytes);
                }
            }
        }
    }

    pub(super) fn sum_cpu(&mut self) {
        // A bin's row comes before those of its elements, so going backwards sums the elements first.
        for index in (0..self.elements.len()).rev() {
            let element = &mut self.elements[index];
            element.nested_cpu_ns += element.cpu_ns;
            self.cpu.elements_ns += element.cpu_ns;
            let ElementCost { parent, nested_cpu_ns, .. } = *element;
            if let Some(bin) = parent {
                self.elements[bin].nested_cpu_ns += nested_cpu_ns;
            }
        }
        // The process's clock is read less often than its threads' are, so it can be behind them.
        let seen_ns = self.cpu.elements_ns + self.cpu.outside_ns;
        self.cpu.process_ns = self.cpu.process_ns.map(|ns| ns.max(seen_ns));
        self.cpu.other_threads_ns = self.cpu.process_ns.map(|ns| ns - seen_ns);
    }

    pub(super) fn sum_factories(&mut self) {
        let mut factories = BTreeMap::<_, FactoryCost>::new();
        for element in &self.elements {
            let total = factories.entry(element.kind()).or_default();
            total.instances += element.instances;
            total.cpu_ns += element.cpu_ns;
            total.buffers_in = total.buffers_in.saturating_add(element.buffers_in);
            total.buffers_out = total.buffers_out.saturating_add(element.buffers_out);
            total.dropped = total.dropped.saturating_add(element.dropped).saturating_add(element.lost);
        }
        let named = factories.into_iter().map(|(kind, total)| FactoryCost { factory: kind.into(), ..total });
        self.factories = named.collect();
        self.factories.sort_by_key(|factory| Reverse(factory.cpu_ns));
    }

    /// Counts a burst, or a further piece of one. A piece that has no cause of its own gets that of the last.
    pub(super) fn add_burst(&mut self, burst: &mut Burst) {
        let earlier = self.bursts.iter_mut().rfind(|known| known.number == burst.number);
        match earlier {
            Some(earlier) => {
                burst.cause = burst.cause.or(earlier.cause);
                earlier.add_piece(burst);
            }
            None => self.bursts.push(Burst { drops: Vec::new(), ..burst.clone() }),
        }
        self.burst_count += u64::from(!burst.is_continuation);
        self.dropped = self.dropped.saturating_add(burst.dropped());
        self.late += burst.late;
        if let Some(cause) = burst.cause {
            let culprit = &mut self.elements[cause.element()];
            culprit.caused_drops = culprit.caused_drops.saturating_add(burst.dropped());
        }
        if self.bursts.len() >= 2 * MOST_BURSTS {
            self.keep_worst_bursts();
        }
    }

    pub(super) fn keep_worst_bursts(&mut self) {
        self.bursts.sort_by_key(|burst| Reverse(burst.harm_ns()));
        self.bursts.truncate(MOST_BURSTS);
        self.bursts.sort_by_key(|burst| burst.start_ns);
    }
}
