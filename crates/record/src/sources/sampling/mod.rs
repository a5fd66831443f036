//! Stacks, from the kernel or from the probe, unwound and named on a thread of their own.

mod kernel;
mod overdue;

use crate::unwind::{Found, Report, Sighting, Snapshot, Unwinder};
use framelight_capture::{EventKind, Fact, Sampling, Symbol, ThreadId, ThreadWriter, Writer};
use kernel::Rings;
use overdue::OverdueSampler;
use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::time::Duration;

/// Some seconds of them, for while a large file's symbols are read.
const MOST_WAITING: usize = 4096;
const POLLING_INTERVAL: Duration = Duration::from_millis(5);
/// How old a reading of a process's mappings may be when a stack of it is queued.
const SIGHTING_INTERVAL_NS: u64 = 250_000_000;
const MOST_SIGHTED: usize = 1024;

/// Why the kernel will not sample for this user, if it will not.
pub fn kernel_refusal() -> Option<io::Error> {
    Rings::open().err()
}

pub struct Sampler {
    pub sampling: Sampling,
    /// The kernel samples the whole run.
    pub is_by_kernel: bool,
    origin_ns: u64,
    overdue: Option<OverdueSampler>,
    reports: SyncSender<Report>,
    found: Receiver<Found>,
    is_over: Arc<AtomicBool>,
    lost: Arc<AtomicU64>,
    sighted_ns: HashMap<u32, u64>,
    /// The ids of the probe's own symbols.
    probe_symbols: HashSet<u32>,
}

/// Reading a large library's symbols takes a while, and must not take a processor from the program.
fn give_way_to_the_program() {
    const NICENESS: i32 = 10;
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
}

impl Sampler {
    /// The kernel samples every program that this thread starts from now on: all the time if `is_always`,
    /// and otherwise while a frame is overdue.
    pub fn start(origin_ns: u64, is_always: bool) -> Self {
        let (reports, reported) = sync_channel(MOST_WAITING);
        let (sender, found) = channel();
        let rings = if is_always { Rings::open().ok() } else { None };
        let is_by_kernel = rings.is_some();
        std::thread::spawn(move || {
            if !is_always {
                give_way_to_the_program();
            }
            let mut unwinder = Unwinder::new(is_by_kernel);
            for report in reported {
                unwinder.add(report, |found| _ = sender.send(found));
            }
            unwinder.finish(&mut |symbol| _ = sender.send(Found::Symbol(symbol)));
        });
        let sampler = Self {
            sampling: if is_always { Sampling::Always } else { Sampling::Overdue },
            is_by_kernel,
            origin_ns,
            overdue: (!is_always).then(OverdueSampler::start),
            reports,
            found,
            is_over: Arc::default(),
            lost: Arc::default(),
            sighted_ns: HashMap::new(),
            probe_symbols: HashSet::new(),
        };
        if let Some(rings) = rings {
            sampler.poll_on_a_thread(rings);
        }
        sampler
    }

    /// The rings hold only some milliseconds of samples, and a round of the recorder can take longer.
    fn poll_on_a_thread(&self, mut rings: Rings) {
        let (reports, is_over, lost) = (self.reports.clone(), self.is_over.clone(), self.lost.clone());
        let origin_ns = self.origin_ns;
        std::thread::spawn(move || {
            let mut is_last = false;
            while !is_last {
                std::thread::park_timeout(POLLING_INTERVAL);
                is_last = is_over.load(Relaxed);
                for report in rings.drain(origin_ns, &lost) {
                    let _ = reports.send(report);
                }
            }
        });
    }

    /// Call it in each round, with the threads that may be running if a frame is overdue.
    pub fn sample_overdue(&mut self, running: Option<&[ThreadId]>) {
        let Some(overdue) = &mut self.overdue else { return };
        for snapshot in overdue.round(running, self.origin_ns) {
            self.add(snapshot, None);
        }
    }

    /// Notes what a process has mapped, so that its stacks can be named even after it has ended.
    pub fn see(&mut self, pid: u32, now_ns: u64) {
        if self.sighted_ns.len() >= MOST_SIGHTED {
            self.sighted_ns.clear();
        }
        self.sighted_ns.insert(pid, now_ns);
        if let Some(sighting) = Sighting::take(pid, pid) {
            let _ = self.reports.try_send(Report::Seen(pid, sighting));
        }
    }

    /// `variable` is the address that the thread was waiting on.
    pub fn add(&mut self, snapshot: Snapshot, variable: Option<u64>) {
        let pid = snapshot.thread.pid;
        if self.sighted_ns.get(&pid).is_none_or(|&ns| ns + SIGHTING_INTERVAL_NS < snapshot.time_ns) {
            self.see(pid, snapshot.time_ns);
        }
        if snapshot.weight_ns == 0 {
            let _ = self.reports.try_send(Report::Place(snapshot, variable));
        } else if self.reports.try_send(Report::Snapshot(snapshot)).is_err() {
            self.lost.fetch_add(1, Relaxed);
        }
    }

    pub fn write_found(&mut self, writer: &mut Writer<impl Write>) {
        write(self.found.try_iter(), &mut self.probe_symbols, writer);
    }

    pub fn finish(mut self, writer: &mut Writer<impl Write>) {
        self.sample_overdue(None);
        self.is_over.store(true, Relaxed);
        drop(self.reports);
        write(self.found.into_iter(), &mut self.probe_symbols, writer);
        // Samples of overdue frames are a few of many in any case, so a capture is whole without some.
        let lost = self.lost.load(Relaxed);
        if lost > 0 && self.sampling == Sampling::Always {
            writer.fact(Fact::Missing {
                message: format!("{lost} stack samples are missing: the recorder fell behind"),
            });
        }
    }
}

fn write(
    all: impl Iterator<Item = Found>,
    probe_symbols: &mut HashSet<u32>,
    writer: &mut Writer<impl Write>,
) {
    let mut threads = HashMap::new();
    for found in all {
        let (thread, event) = match found {
            Found::Symbol(symbol) => {
                if symbol.library == Symbol::PROBE {
                    probe_symbols.insert(symbol.id);
                }
                writer.fact(Fact::Symbol(symbol));
                continue;
            }
            Found::Sample(thread, sample) => (thread, EventKind::Sample(sample.into())),
            Found::Stack(thread, mut stack) => {
                // The hook that took the copy is no part of where the program was.
                let hook_frames = stack.symbols.iter().take_while(|id| probe_symbols.contains(id)).count();
                stack.symbols.drain(..hook_frames);
                (thread, EventKind::Stack(stack.into()))
            }
        };
        writer.event(threads.entry(thread).or_insert_with(|| ThreadWriter::new(thread)), event);
    }
}
