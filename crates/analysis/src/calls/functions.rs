//! Time and count by function.

use framelight_capture::{ApiName, Block, CallId, Capture, Ending, FunctionId, Names};
use serde::Serialize;
use std::ops::Range;

/// Extends a table that is indexed by function id, so that it covers every function in `names`. A capture
/// that is still being written gains functions as it goes.
pub(crate) fn extend_by_function<T>(table: &mut Vec<T>, names: &Names, mut make: impl FnMut(&str) -> T) {
    let new = (table.len()..names.function_limit()).map(|id| names.function(id as FunctionId));
    table.extend(new.map(|known| make(known.map_or("", |signature| &signature.name))));
}

#[derive(Clone, Copy, Default)]
struct Total {
    count: u64,
    total_ns: u64,
    worst_ns: u64,
    worst_call: CallId,
}

#[derive(Clone, Debug, PartialEq, Serialize, ts_rs::TS)]
pub struct FunctionCost {
    pub name: String,
    #[ts(type = "string")]
    pub api: ApiName,
    pub count: u64,
    /// Absent in a file with no times.
    pub total_ns: Option<u64>,
    /// These three are absent if no call returned.
    pub mean_ns: Option<u64>,
    pub worst_ns: Option<u64>,
    pub worst_call: Option<CallId>,
}

#[derive(Clone)]
pub struct FunctionTotals {
    /// The totals of the calls that returned, by function id.
    totals: Vec<Total>,
    /// The id and the function of each call that never returned.
    pub unreturned: Vec<(CallId, FunctionId)>,
}

impl Total {
    /// Of two calls that are equally long, the earlier stays the worst.
    #[inline]
    fn add(&mut self, later: &Self) {
        if later.worst_ns > self.worst_ns || self.count == 0 {
            self.worst_ns = later.worst_ns;
            self.worst_call = later.worst_call;
        }
        self.count += later.count;
        self.total_ns = self.total_ns.saturating_add(later.total_ns);
    }
}

impl FunctionTotals {
    pub fn new(names: &Names) -> Self {
        Self { totals: vec![Total::default(); names.function_limit()], unreturned: Vec::new() }
    }

    /// Adds the block's calls at `indices`: all of them, or only those of one process.
    pub fn add(&mut self, block: &Block, indices: Range<usize>, pid: Option<u32>) {
        let wanted: Vec<_> =
            block.threads.iter().map(|thread| pid.is_none_or(|pid| pid == thread.pid)).collect();
        for index in indices.filter(|&index| wanted[usize::from(block.callers[index])]) {
            let id = block.call_id(index);
            let function = block.functions[index];
            match block.ending(index) {
                Ending::Returned { duration_ns } => {
                    let call =
                        Total { count: 1, total_ns: duration_ns, worst_ns: duration_ns, worst_call: id };
                    self.totals[usize::from(function)].add(&call);
                }
                Ending::Never => self.unreturned.push((id, function)),
                Ending::Lost | Ending::Added => {}
            }
        }
    }

    /// Adds `other`, which must cover later calls.
    pub fn merge(&mut self, other: &Self) {
        for (total, later) in self.totals.iter_mut().zip(&other.totals) {
            if later.count > 0 {
                total.add(later);
            }
        }
        self.unreturned.extend(&other.unreturned);
    }

    /// How many calls there are of the functions that `wanted` picks, and the longest of them.
    pub fn of_functions(&self, wanted: impl Fn(FunctionId) -> bool) -> (u64, u64) {
        let mut count = self.unreturned.iter().filter(|&&(_, function)| wanted(function)).count() as u64;
        let mut worst_ns = 0;
        for (function, total) in (0..).zip(&self.totals) {
            if wanted(function) {
                count += total.count;
                worst_ns = worst_ns.max(total.worst_ns);
            }
        }
        (count, worst_ns)
    }

    /// The functions that were called, the costliest first.
    pub fn ranked(&self, capture: &Capture) -> Vec<FunctionCost> {
        let is_timed = capture.is_timed();
        let mut counts: Vec<_> = self.totals.iter().map(|total| total.count).collect();
        for &(_, function) in &self.unreturned {
            counts[usize::from(function)] += 1;
        }
        let called = capture.names().functions().filter(|&(id, _)| counts[usize::from(id)] > 0);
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
