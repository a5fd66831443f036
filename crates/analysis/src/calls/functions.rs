//! Time and count by function.

use framelight_capture::{Block, Capture, Ending, FunctionId, Names};
use serde::Serialize;
use std::ops::Range;

/// Brings a table by function id up to date with names that may have grown.
pub(crate) fn extend_by_function<T>(table: &mut Vec<T>, names: &Names, mut make: impl FnMut(&str) -> T) {
    let new = (table.len()..names.function_limit()).map(|id| names.function(id as FunctionId));
    table.extend(new.map(|known| make(known.map_or("", |signature| &signature.name))));
}

#[derive(Clone, Copy, Default)]
struct Total {
    count: u64,
    total_ns: u64,
    worst_ns: u64,
    worst_call: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct FunctionCost {
    pub name: String,
    pub api: String,
    pub count: u64,
    /// Absent in a file with no times.
    pub total_ns: Option<u64>,
    /// These three are absent if no call returned.
    pub mean_ns: Option<u64>,
    pub worst_ns: Option<u64>,
    pub worst_call: Option<u64>,
}

#[derive(Clone)]
pub struct FunctionTotals {
    /// Of the calls that returned, by function.
    totals: Vec<Total>,
    /// The calls that did not.
    pub unreturned: Vec<(u64, FunctionId)>,
}

impl FunctionTotals {
    pub fn new(names: &Names) -> Self {
        Self { totals: vec![Total::default(); names.function_limit()], unreturned: Vec::new() }
    }

    /// Adds the calls at `places`, or only those of one process.
    pub fn add(&mut self, block: &Block, places: Range<usize>, pid: Option<u32>) {
        let wanted: Vec<_> =
            block.threads.iter().map(|thread| pid.is_none_or(|pid| pid == thread.pid)).collect();
        for index in places.filter(|&index| wanted[usize::from(block.callers[index])]) {
            let (id, function) = (block.first_call + index as u64, block.functions[index]);
            match block.ending(index) {
                Ending::Returned { duration_ns } => {
                    let total = &mut self.totals[usize::from(function)];
                    total.count += 1;
                    total.total_ns = total.total_ns.saturating_add(duration_ns);
                    if duration_ns > total.worst_ns || total.count == 1 {
                        (total.worst_ns, total.worst_call) = (duration_ns, id);
                    }
                }
                Ending::Never => self.unreturned.push((id, function)),
                Ending::Lost | Ending::Added => {}
            }
        }
    }

    /// `other` covers later calls.
    pub fn merge(&mut self, other: &Self) {
        for (total, more) in self.totals.iter_mut().zip(&other.totals).filter(|(_, more)| more.count > 0) {
            if more.worst_ns > total.worst_ns || total.count == 0 {
                (total.worst_ns, total.worst_call) = (more.worst_ns, more.worst_call);
            }
            total.count += more.count;
            total.total_ns = total.total_ns.saturating_add(more.total_ns);
        }
        self.unreturned.extend(&other.unreturned);
    }

    /// How many calls there are of the functions that `wanted` picks, and the longest of them.
    pub fn of_functions(&self, wanted: impl Fn(FunctionId) -> bool) -> (u64, u64) {
        let unreturned = self.unreturned.iter().filter(|&&(_, function)| wanted(function)).count() as u64;
        let totals = (0..).zip(&self.totals).filter(|&(function, _)| wanted(function));
        totals.fold((unreturned, 0), |(count, worst_ns), (_, total)| {
            (count + total.count, worst_ns.max(total.worst_ns))
        })
    }

    /// The costliest first.
    pub fn ranked(&self, capture: &Capture) -> Vec<FunctionCost> {
        let (names, is_timed) = (capture.names(), capture.is_timed());
        let mut counts: Vec<_> = self.totals.iter().map(|total| total.count).collect();
        self.unreturned.iter().for_each(|&(_, function)| counts[usize::from(function)] += 1);
        let called = names.functions().filter(|&(id, _)| counts[usize::from(id)] > 0);
        let mut costs: Vec<_> = called
            .map(|(id, signature)| {
                let total = self.totals[usize::from(id)];
                FunctionCost {
                    name: signature.name.clone(),
                    api: signature.api.clone(),
                    count: counts[usize::from(id)],
                    total_ns: is_timed.then_some(total.total_ns),
                    mean_ns: total.total_ns.checked_div(total.count).filter(|_| is_timed),
                    worst_ns: (total.count > 0 && is_timed).then_some(total.worst_ns),
                    worst_call: (total.count > 0 && is_timed).then_some(total.worst_call),
                }
            })
            .collect();
        costs.sort_by_key(|cost| std::cmp::Reverse((cost.total_ns, cost.count)));
        costs
    }
}
