//! Turns NVTX's labels, and the launches of CUDA and OpenCL, into ranges. Work belongs to the labels that
//! were open at its launch, and a label is written once all of its work is done.

use crate::decode::declared;
use framelight_capture::{
    EventKind, Fact, GpuTime, KernelSamples, Range, RangeKind, ThreadWriter, Unavailable, Writer,
};
use framelight_gpu_queries::{Counter, Gap, Settled, Tally, cupti};
use framelight_wire::compute::{self as wire, Work};
use framelight_wire::record::{Record, Tag};
use std::collections::{BTreeMap, HashMap};
use std::io::Write;

/// Labels that are nested deeper than this are left out.
const DEEPEST: usize = 64;
/// Beyond this many, the oldest launch is given up.
const MOST_AWAITED: usize = 65_536;

/// A label or a launch.
struct Account {
    range: Range,
    tally: Tally,
    dispatches: u64,
    /// The launches in it that are not done, and one more until it has ended.
    holds: usize,
}

struct Launch {
    id: u64,
    work: Work,
    name: String,
    /// The ids of the labels round it.
    labels: Vec<u64>,
}

#[derive(Default)]
pub struct Compute {
    accounts: BTreeMap<u64, Account>,
    /// By thread: each open label's domain and, unless it is too deep, its id.
    stacks: HashMap<u32, Vec<(u64, Option<u64>)>>,
    started: HashMap<u64, u64>,
    /// By the id of their ranges, and so the oldest first.
    launches: BTreeMap<u64, Launch>,
    ranges_of_launches: HashMap<u64, u64>,
    /// Only in a pass of a profile.
    counters: Option<Vec<Counter>>,
    stalls: BTreeMap<(String, u32), u64>,
}

/// Without its parameters.
fn demangled(symbol: &str) -> String {
    let whole = addr2line::demangle_auto(symbol.into(), None);
    let mut depth = 0;
    let opening = whole.char_indices().rev().find(|&(_, letter)| {
        depth += i32::from(letter == ')') - i32::from(letter == '(');
        depth == 0
    });
    let name = opening.filter(|&(_, letter)| letter == '(').map_or(&*whole, |(place, _)| &whole[..place]);
    name.trim_start_matches("void ").into()
}

/// Where one record's events go, and its time.
pub struct Out<'a, W> {
    pub thread: &'a mut ThreadWriter,
    pub writer: &'a mut Writer<W>,
    pub time_ns: u64,
}

impl Compute {
    fn open(
        &mut self,
        kind: RangeKind,
        name: &str,
        labels: &[u64],
        queue: u64,
        out: &mut Out<impl Write>,
    ) -> u64 {
        let path = self.path(labels, name);
        let range = Range {
            depth: labels.len() as u32,
            queue: queue as u32,
            ..Range::beginning(kind, path, out.thread.id(), out.time_ns, out.writer)
        };
        let id = range.id;
        self.accounts.insert(id, Account { range, tally: Tally::default(), dispatches: 0, holds: 1 });
        id
    }

    fn path(&self, labels: &[u64], name: &str) -> String {
        labels
            .last()
            .and_then(|outer| self.accounts.get(outer))
            .map_or(name.into(), |outer| format!("{}/{name}", outer.range.path))
    }

    fn update(&mut self, ids: impl IntoIterator<Item = u64>, change: impl Fn(&mut Account)) {
        for id in ids {
            if let Some(account) = self.accounts.get_mut(&id) {
                change(account);
            }
        }
    }

    fn release(&mut self, id: u64, out: &mut Out<impl Write>) {
        self.update([id], |account| account.holds -= 1);
        if self.accounts.get(&id).is_some_and(|account| account.holds > 0) {
            return;
        }
        let Some(Account { range, tally, dispatches, .. }) = self.accounts.remove(&id) else { return };
        if let Some(counters) = &self.counters {
            let counts = framelight_vocabulary::counts_of(
                counters,
                Settled { range: id, dispatches, values: tally.values(counters) },
            );
            out.writer.event(out.thread, EventKind::Counts(counts.into()));
        }
        out.writer.event(out.thread, EventKind::Range(range.into()));
    }

    fn end_label(&mut self, id: u64, out: &mut Out<impl Write>) {
        self.update([id], |label| {
            label.range.duration_ns = Some(out.time_ns.saturating_sub(label.range.start_ns))
        });
        self.release(id, out);
    }

    fn labels(&self, tid: u32) -> Vec<u64> {
        self.stacks.get(&tid).into_iter().flatten().map_while(|&(_, id)| id).collect()
    }

    fn launch(&mut self, wire::Launch { id, work }: wire::Launch, name: String, out: &mut Out<impl Write>) {
        let labels = self.labels(out.thread.id().tid);
        let range_kind = if work == Work::Copy { RangeKind::Copy } else { RangeKind::Dispatch };
        let range = self.open(range_kind, &format!("{name}/{}", range_kind.name()), &labels, 0, out);
        self.update([range], |own| {
            own.range.first_call = own.range.first_call.saturating_sub(1);
            own.range.duration_ns = Some(0);
            own.range.gpu = Err(Unavailable::Unfinished);
        });
        self.update(labels.iter().copied(), |label| label.holds += 1);
        self.update(labels.iter().copied().chain([range]), |account| {
            account.dispatches += u64::from(work == Work::Kernel);
            if work == Work::Graph {
                account.tally.spoil(Gap::NotAllowed);
            }
        });
        self.ranges_of_launches.insert(id, range);
        self.launches.insert(range, Launch { id, work, name, labels });
        if let Some(&oldest) = self.launches.keys().next().filter(|_| self.launches.len() > MOST_AWAITED) {
            self.retire(oldest, out);
        }
    }

    /// A launch that has no name, and of which nothing was heard, may have started no work.
    fn retire(&mut self, range: u64, out: &mut Out<impl Write>) {
        let Some(Launch { id, name, labels, .. }) = self.launches.remove(&range) else { return };
        self.ranges_of_launches.remove(&id);
        if name.is_empty() {
            self.accounts.remove(&range);
        } else if let Some(Err(reason)) = self.accounts.get(&range).map(|own| own.range.gpu) {
            self.update(labels.iter().copied(), |label| label.range.gpu = Err(reason));
        }
        self.release(range, out);
        for label in labels {
            self.release(label, out);
        }
    }

    /// `origin_ns` is `CLOCK_MONOTONIC` at the capture's time 0.
    fn complete(&mut self, done: wire::Completion, name: &str, origin_ns: u64, out: &mut Out<impl Write>) {
        let wire::Completion { launch: id, work, stream: queue, start_ns, end_ns } = done;
        let start_ns = start_ns.saturating_sub(origin_ns);
        let end_ns = end_ns.saturating_sub(origin_ns);
        let kind = if work == Work::Copy { RangeKind::Copy } else { RangeKind::Dispatch };
        let name = if work == Work::Copy { name.into() } else { demangled(name) };
        let Some(&(mut range)) = self.ranges_of_launches.get(&id) else { return };
        let Some(launch) = self.launches.get_mut(&range) else { return };
        let labels = launch.labels.clone();
        let is_graph = launch.work == Work::Graph;
        if !is_graph && !name.is_empty() {
            launch.name = name.clone();
        }
        let name = if is_graph { format!("graph/{name}") } else { launch.name.clone() };
        if is_graph {
            let Some(launched) = self.accounts.get(&range).map(|own| own.range.clone()) else { return };
            range = self.open(kind, "", &labels, queue, out);
            self.update([range], |own| own.range = Range { id: range, ..launched.clone() });
            self.update(labels.iter().copied().chain([range]), |account| {
                account.dispatches += u64::from(kind == RangeKind::Dispatch);
                account.tally.spoil(Gap::NotAllowed);
            });
        }
        let path = self.path(&labels, &format!("{name}/{}", kind.name()));
        let time = end_ns
            .checked_sub(start_ns)
            .filter(|_| end_ns <= out.time_ns.saturating_mul(2) + 1_000_000_000)
            .ok_or(Unavailable::Impossible);
        let time = time.map(|duration_ns| GpuTime { start_ns, duration_ns, busy_ns: duration_ns });
        self.update([range], |own| {
            own.range.kind = kind;
            own.range.path = path.clone();
            own.range.queue = queue as u32;
            own.range.gpu = time;
        });
        self.update(labels, |label| {
            label.range.gpu = match (label.range.gpu, time) {
                (Err(Unavailable::NoWork), _) => time,
                (Ok(so_far), Ok(more)) => {
                    let first_ns = so_far.start_ns.min(start_ns);
                    let duration_ns = (so_far.start_ns + so_far.duration_ns).max(end_ns) - first_ns;
                    Ok(GpuTime {
                        start_ns: first_ns,
                        duration_ns,
                        busy_ns: (so_far.busy_ns + more.busy_ns).min(duration_ns),
                    })
                }
                (so_far, _) => so_far.and(time),
            }
        });
        if is_graph { self.release(range, out) } else { self.retire(range, out) }
    }

    fn count(&mut self, counts: wire::KernelCounts, bytes: &[u8], out: &mut Out<impl Write>) {
        let wire::KernelCounts { launch, is_last } = counts;
        let Some(&range) = self.ranges_of_launches.get(&launch) else { return };
        let (Some(counters), Some(launch)) = (&self.counters, self.launches.get(&range)) else { return };
        let values = framelight_gpu_queries::from_bytes(bytes);
        let weight = counters
            .iter()
            .zip(&values)
            .find(|(counter, _)| counter.name == cupti::DURATION)
            .and_then(|(_, ns)| ns.ok());
        for id in launch.labels.iter().chain([&range]) {
            if let Some(account) = self.accounts.get_mut(id) {
                account.tally.add(counters, &values, weight.unwrap_or(0.0));
            }
        }
        if is_last {
            self.retire(range, out);
        }
    }

    /// Takes one of the records of [`wire`]. `None` if it makes no sense.
    pub fn add(&mut self, tag: Tag, body: &[u8], origin_ns: u64, out: &mut Out<impl Write>) -> Option<()> {
        let text = String::from_utf8_lossy;
        let tid = out.thread.id().tid;
        match tag {
            Tag::PushLabel => {
                let (wire::PushLabel { stream, domain }, name) = Record::parse(body)?;
                let labels = self.labels(tid);
                let id = if labels.len() < DEEPEST {
                    Some(self.open(RangeKind::Label, &text(name), &labels, stream, out))
                } else {
                    None
                };
                self.stacks.entry(tid).or_default().push((domain, id));
            }
            Tag::PopLabel => {
                let (wire::PopLabel { domain }, _) = Record::parse(body)?;
                let stack = self.stacks.entry(tid).or_default();
                if let Some(place) = stack.iter().rposition(|&(own, _)| own == domain)
                    && let (_, Some(id)) = stack.remove(place)
                {
                    self.end_label(id, out);
                }
            }
            Tag::StartLabel => {
                let (wire::StartLabel { stream, id }, name) = Record::parse(body)?;
                let range = self.open(RangeKind::Label, &text(name), &[], stream, out);
                self.started.insert(id, range);
            }
            Tag::EndLabel => {
                let (wire::EndLabel { id }, _) = Record::parse(body)?;
                if let Some(range) = self.started.remove(&id) {
                    self.end_label(range, out);
                }
            }
            Tag::Launch => {
                let (launch, name) = Record::parse(body)?;
                self.launch(launch, demangled(&text(name)), out);
            }
            Tag::Completion => {
                let (completion, name) = Record::parse(body)?;
                self.complete(completion, &text(name), origin_ns, out);
            }
            Tag::KernelCounters => {
                let (wire::KernelCounters { collected }, descriptions) = Record::parse(body)?;
                let counters = declared::counters(descriptions, collected, out.writer);
                self.counters.get_or_insert_default().extend(counters);
            }
            Tag::KernelCounts => {
                let (counts, values) = Record::parse(body)?;
                self.count(counts, values, out);
            }
            Tag::Refusal => out.writer.fact(Fact::NoCounters { reason: text(body).into() }),
            Tag::Stall => {
                let (wire::Stall { samples, line }, place) = Record::parse(body)?;
                *self.stalls.entry((text(place).into(), line)).or_default() += u64::from(samples);
            }
            _ => return None,
        }
        Some(())
    }

    pub fn finish(mut self, thread: &mut ThreadWriter, writer: &mut Writer<impl Write>) {
        let pid = thread.id().pid;
        let out = &mut Out { thread, writer, time_ns: 0 };
        while let Some(&range) = self.launches.keys().next() {
            self.retire(range, out);
        }
        let labels: Vec<_> = self.accounts.keys().copied().collect();
        for label in labels {
            self.release(label, out);
        }
        for ((text, line), samples) in self.stalls {
            let mut parts = text.split('\0');
            let [kernel, file, reason] = [(); 3].map(|()| parts.next().unwrap_or_default());
            let (file, line) = (!file.is_empty()).then(|| (file.into(), line)).unzip();
            out.writer.fact(Fact::KernelSamples(KernelSamples {
                pid,
                kernel: demangled(kernel),
                file,
                line,
                reason: reason.into(),
                samples,
            }));
        }
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_kernel_keeps_its_template_arguments_and_loses_its_parameters() {
        assert_eq!(
            ["_Z5saxpyifPfS_", "_Z4scanILi4EEvPFviE", "plain"].map(super::demangled),
            ["saxpy", "scan<4>", "plain"]
        );
    }
}
