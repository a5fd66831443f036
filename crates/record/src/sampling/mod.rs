//! Stack samples, from the kernel or else from the probe, unwound and named on a thread of their own.

mod kernel;
mod unwinder;

use framelight_capture::{EventKind, Fact, Sample, Symbol, ThreadId, ThreadWriter, Writer};
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, SyncSender, channel, sync_channel};
use std::time::Duration;
use unwinder::{Mapping, Sighting, Unwinder};

/// Some seconds of them, for while a large file's symbols are read.
const MOST_WAITING: usize = 4096;
const POLLING_INTERVAL: Duration = Duration::from_millis(5);

/// A thread as it was found.
pub struct Snapshot {
    pub thread: ThreadId,
    pub time_ns: u64,
    pub weight_ns: u64,
    /// The instruction, stack and frame pointers.
    pub registers: [u64; 3],
    pub stack: Vec<u8>,
}

enum Report {
    Snapshot(Snapshot),
    Mapped(u32, Mapping),
    /// What `/proc` said of it while it lived.
    Seen(u32, Sighting),
    Forked {
        parent: u32,
        child: u32,
    },
    /// It has ended, or runs another program.
    Emptied(u32),
}

enum Found {
    Symbol(Symbol),
    Sample(ThreadId, Sample),
}

/// Why the kernel will not sample for this user, if it will not.
pub fn kernel_refusal() -> Option<io::Error> {
    kernel::Rings::open().err()
}

pub struct Sampler {
    pub is_by_kernel: bool,
    reports: SyncSender<Report>,
    found: Receiver<Found>,
    is_over: Arc<AtomicBool>,
    lost: Arc<AtomicU64>,
}

impl Sampler {
    /// The kernel samples every program that this thread starts from now on.
    pub fn start(origin_ns: u64) -> Self {
        let ((reports, reported), (sender, found)) = (sync_channel(MOST_WAITING), channel());
        let rings = kernel::Rings::open().ok();
        let sampler = Self {
            is_by_kernel: rings.is_some(),
            reports,
            found,
            is_over: Arc::default(),
            lost: Arc::default(),
        };
        let is_by_kernel = sampler.is_by_kernel;
        std::thread::spawn(move || {
            let mut unwinder = Unwinder::new(is_by_kernel);
            reported.into_iter().for_each(|report| unwinder.add(report, |found| _ = sender.send(found)));
            unwinder.finish(&mut |symbol| _ = sender.send(Found::Symbol(symbol)));
        });
        if let Some(mut rings) = rings {
            let (reports, is_over, lost) =
                (sampler.reports.clone(), sampler.is_over.clone(), sampler.lost.clone());
            std::thread::spawn(move || {
                let mut is_last = false;
                while !is_last {
                    std::thread::park_timeout(POLLING_INTERVAL);
                    is_last = is_over.load(Relaxed);
                    rings.drain(origin_ns, &lost).into_iter().for_each(|report| _ = reports.send(report));
                }
            });
        }
        sampler
    }

    /// Notes what a process has mapped, so that its stacks can be named even after it has ended.
    pub fn see(&self, pid: u32) {
        if let Some(sighting) = Sighting::take(pid, pid) {
            let _ = self.reports.try_send(Report::Seen(pid, sighting));
        }
    }

    pub fn add(&self, snapshot: Snapshot) {
        self.lost.fetch_add(self.reports.try_send(Report::Snapshot(snapshot)).is_err().into(), Relaxed);
    }

    pub fn write_found(&self, writer: &mut Writer<impl Write>) {
        write(self.found.try_iter(), writer);
    }

    pub fn finish(self, writer: &mut Writer<impl Write>) {
        self.is_over.store(true, Relaxed);
        drop(self.reports);
        write(self.found.into_iter(), writer);
        if let lost @ 1.. = self.lost.load(Relaxed) {
            writer.fact(Fact::Missing {
                message: format!("{lost} stack samples are missing: the recorder fell behind"),
            });
        }
    }
}

fn write(all: impl Iterator<Item = Found>, writer: &mut Writer<impl Write>) {
    let mut threads = std::collections::HashMap::new();
    for found in all {
        match found {
            Found::Symbol(symbol) => writer.fact(Fact::Symbol(symbol)),
            Found::Sample(thread, sample) => writer.event(
                threads.entry(thread).or_insert_with(|| ThreadWriter::new(thread)),
                EventKind::Sample(sample.into()),
            ),
        }
    }
}
