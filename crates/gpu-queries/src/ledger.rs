//! Adds the segments of one stream of commands to the ranges that they lie in. Results come late, and in order.

use crate::counter::{Counter, Gap, Tally, Value};
use alloc::collections::{BTreeMap, VecDeque};
use alloc::vec::Vec;

#[derive(Default)]
struct Account {
    tally: Tally,
    dispatches: u64,
    awaited: usize,
    has_ended: bool,
}

pub struct Settled {
    pub range: u64,
    pub dispatches: u64,
    pub values: Vec<Value>,
}

#[derive(Default)]
pub struct Ledger {
    pub counters: Vec<Counter>,
    accounts: BTreeMap<u64, Account>,
    open: Vec<u64>,
    is_in_segment: bool,
    /// The ranges of each segment that has no result yet.
    awaited: VecDeque<Vec<u64>>,
    settled: Vec<Settled>,
}

impl Ledger {
    fn update(&mut self, ranges: &[u64], change: impl Fn(&mut Account, &[Counter])) {
        for &range in ranges {
            let account = self.accounts.entry(range).or_default();
            change(account, &self.counters);
            if account.has_ended && account.awaited == 0 {
                self.settled.push(Settled {
                    range,
                    dispatches: account.dispatches,
                    values: account.tally.values(&self.counters),
                });
                self.accounts.remove(&range);
            }
        }
    }

    /// A segment that crosses a range's edge says nothing of that range.
    fn cross_edge(&mut self, range: u64, has_ended: bool) {
        let is_in_segment = self.is_in_segment;
        self.update(&[range], |account, _| {
            if is_in_segment {
                account.tally.spoil(Gap::OtherLevel);
            }
            account.has_ended = has_ended;
        });
    }

    pub fn begin(&mut self, range: u64) {
        self.open.push(range);
        self.cross_edge(range, false);
    }

    pub fn end(&mut self, range: u64) {
        if let Some(place) = self.open.iter().rposition(|&open| open == range) {
            self.open.remove(place);
            self.cross_edge(range, true);
        }
    }

    pub fn begin_segment(&mut self) {
        self.is_in_segment = true;
        self.awaited.push_back(self.open.clone());
        self.update(&self.open.clone(), |account, _| account.awaited += 1);
    }

    pub fn end_segment(&mut self) {
        self.is_in_segment = false;
    }

    pub fn add_dispatch(&mut self) {
        self.update(&self.open.clone(), |account, _| account.dispatches += 1);
    }

    /// There is work outside any segment.
    pub fn spoil(&mut self, gap: Gap) {
        self.update(&self.open.clone(), |account, _| account.tally.spoil(gap));
    }

    /// Takes the result of the oldest segment.
    pub fn settle(&mut self, values: &[Value]) {
        let ranges = self.awaited.pop_front().unwrap_or_default();
        self.update(&ranges, |account, counters| {
            account.tally.add(counters, values, 0.0);
            account.awaited -= 1;
        });
    }

    /// No more results will come.
    pub fn close(&mut self) {
        while !self.awaited.is_empty() {
            self.settle(&alloc::vec![Err(Gap::Unfinished); self.counters.len()]);
        }
    }

    pub fn take_settled(&mut self) -> Vec<Settled> {
        core::mem::take(&mut self.settled)
    }
}
