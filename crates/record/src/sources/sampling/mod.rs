//! Collects copies of stacks, has them unwound on another thread, and writes the results.
//!
//! Copies come from the kernel's samples, from the probe where the kernel will not sample, and from long waits.
//! Unwinding the first stack in a large library can take seconds, which a round of the recorder cannot spare.
//! So the copies wait in a queue, and each stack becomes an event of its own, which a reader finds by its time.
//!
//! ```text
//! kernel's rings ─▶ polling thread ─┐
//!                                   ├─▶ queue ─▶ unwinding thread ─▶ recorder's thread ─▶ capture
//! probe, overdue frames ─▶ `add` ───┘
//! ```
//!
//! The recorder's thread never waits for the queue. If the queue is full, the copy is dropped.

mod kernel;
mod overdue;
mod ring;

use crate::unwind::{Input, MapsReading, Output, Snapshot, Unwinder};
use framelight_capture::{EventKind, Fact, Origin, Sampling, Symbol, ThreadId, ThreadWriter, Writer};
use kernel::InheritedEvents;
use overdue::OverdueSampler;
use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::{Receiver, Sender, SyncSender, channel, sync_channel};
use std::time::Duration;

/// The queue holds some seconds of samples, for the time that it takes to read a large file's symbols.
const MAX_QUEUED: usize = 4096;
const POLLING_INTERVAL: Duration = Duration::from_millis(5);
/// How old the last reading of a process's mappings may be when one of its stacks is queued.
const MAX_MAPS_AGE_NS: u64 = 250_000_000;
const MAX_REMEMBERED_PROCESSES: usize = 1024;

/// Why the kernel will not sample for this user, if it will not.
pub fn kernel_refusal() -> Option<io::Error> {
    InheritedEvents::open().err()
}

pub struct Sampler {
    pub sampling: Sampling,
    /// Whether the kernel samples the whole run.
    pub is_by_kernel: bool,
    origin_ns: u64,
    overdue: Option<OverdueSampler>,
    queue: SyncSender<Input>,
    unwound: Receiver<Output>,
    /// It tells the polling thread to end.
    is_over: Arc<AtomicBool>,
    lost_samples: Arc<AtomicU64>,
    /// When each process's mappings were last read.
    maps_read_ns: HashMap<u32, u64>,
    /// The ids of the probe's own symbols.
    probe_symbols: HashSet<u32>,
}

/// Reading a large library's symbols takes a while, and must not take a processor from the program.
fn give_way_to_the_program() {
    const NICENESS: i32 = 10;
    let _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICENESS);
}

/// Runs until every sender to the queue is gone.
fn unwind_all(queue: Receiver<Input>, unwound: Sender<Output>, kernel_reports_mappings: bool) {
    let send = |output| {
        // This fails only if the recorder has given up, and then nobody wants the result.
        let _ = unwound.send(output);
    };
    let mut unwinder = Unwinder::new(kernel_reports_mappings);
    for input in queue {
        unwinder.add(input, &send);
    }
    unwinder.finish(&mut |symbol| send(Output::Symbol(symbol)));
}

impl Sampler {
    /// The kernel samples every program that this thread starts from now on: all the time if `is_always`,
    /// and otherwise while a frame is overdue.
    pub fn start(origin_ns: u64, is_always: bool) -> Self {
        let (queue, queue_receiver) = sync_channel(MAX_QUEUED);
        let (unwound_sender, unwound) = channel();
        let events = if is_always { InheritedEvents::open().ok() } else { None };
        let is_by_kernel = events.is_some();
        std::thread::spawn(move || {
            if !is_always {
                give_way_to_the_program();
            }
            unwind_all(queue_receiver, unwound_sender, is_by_kernel);
        });
        let sampler = Self {
            sampling: if is_always { Sampling::Always } else { Sampling::Overdue },
            is_by_kernel,
            origin_ns,
            overdue: if is_always { None } else { Some(OverdueSampler::start()) },
            queue,
            unwound,
            is_over: Arc::default(),
            lost_samples: Arc::default(),
            maps_read_ns: HashMap::new(),
            probe_symbols: HashSet::new(),
        };
        if let Some(events) = events {
            sampler.poll_on_a_thread(events);
        }
        sampler
    }

    /// The rings hold only some milliseconds of samples, and a round of the recorder can take longer.
    fn poll_on_a_thread(&self, mut events: InheritedEvents) {
        let queue = self.queue.clone();
        let is_over = self.is_over.clone();
        let lost_samples = self.lost_samples.clone();
        let origin_ns = self.origin_ns;
        std::thread::spawn(move || {
            let mut is_last = false;
            while !is_last {
                std::thread::park_timeout(POLLING_INTERVAL);
                is_last = is_over.load(Relaxed);
                for input in events.drain(origin_ns, &lost_samples) {
                    let _ = queue.send(input);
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

    /// Reads what a process has mapped, so that its stacks can be named even after it has ended.
    pub fn read_maps(&mut self, pid: u32, now_ns: u64) {
        if self.maps_read_ns.len() >= MAX_REMEMBERED_PROCESSES {
            self.maps_read_ns.clear();
        }
        self.maps_read_ns.insert(pid, now_ns);
        if let Some(reading) = MapsReading::take(pid, pid) {
            let _ = self.queue.try_send(Input::Maps(pid, reading));
        }
    }

    fn read_maps_if_old(&mut self, snapshot: &Snapshot) {
        let pid = snapshot.thread.pid;
        if self.maps_read_ns.get(&pid).is_none_or(|&read_ns| read_ns + MAX_MAPS_AGE_NS < snapshot.time_ns) {
            self.read_maps(pid, snapshot.time_ns);
        }
    }

    /// Queues the stack of a call that created objects.
    pub fn add_creation(&mut self, snapshot: Snapshot, origin: Origin) {
        self.read_maps_if_old(&snapshot);
        let _ = self.queue.try_send(Input::Creation { snapshot, origin });
    }

    /// Queues a copy of a stack. `waited_on` is the address of the lock or the like that the thread waited for.
    pub fn add(&mut self, snapshot: Snapshot, waited_on: Option<u64>) {
        self.read_maps_if_old(&snapshot);
        if snapshot.weight_ns == 0 {
            let _ = self.queue.try_send(Input::Stack { snapshot, waited_on });
        } else if self.queue.try_send(Input::Sample(snapshot)).is_err() {
            self.lost_samples.fetch_add(1, Relaxed);
        }
    }

    /// Writes what has been unwound so far.
    pub fn write_unwound(&mut self, writer: &mut Writer<impl Write>) {
        write(self.unwound.try_iter(), &mut self.probe_symbols, writer);
    }

    /// Waits until everything in the queue has been unwound, and writes it.
    pub fn finish(mut self, writer: &mut Writer<impl Write>) {
        self.sample_overdue(None);
        self.is_over.store(true, Relaxed);
        drop(self.queue);
        write(self.unwound.into_iter(), &mut self.probe_symbols, writer);
        // Samples of overdue frames are a few of many in any case, so a capture is whole without some.
        let lost = self.lost_samples.load(Relaxed);
        if lost > 0 && self.sampling == Sampling::Always {
            let message = format!("{lost} stack samples are missing: the recorder fell behind");
            writer.fact(Fact::Missing { message });
        }
    }
}

/// The hook that took a copy is no part of where the program was.
fn remove_hook(symbols: &mut Vec<u32>, probe_symbols: &HashSet<u32>) {
    let hook_frames = symbols.iter().take_while(|id| probe_symbols.contains(id)).count();
    symbols.drain(..hook_frames);
}

fn write(
    outputs: impl Iterator<Item = Output>,
    probe_symbols: &mut HashSet<u32>,
    writer: &mut Writer<impl Write>,
) {
    let mut threads = HashMap::new();
    for output in outputs {
        let (thread, event) = match output {
            Output::Symbol(symbol) => {
                if symbol.library == Symbol::PROBE {
                    probe_symbols.insert(symbol.id);
                }
                writer.fact(Fact::Symbol(symbol));
                continue;
            }
            Output::Sample(thread, sample) => (thread, EventKind::Sample(sample.into())),
            Output::Stack(thread, mut stack) => {
                remove_hook(&mut stack.symbols, probe_symbols);
                (thread, EventKind::Stack(stack.into()))
            }
            Output::Creation(thread, mut stack) => {
                remove_hook(&mut stack.symbols, probe_symbols);
                (thread, EventKind::CreationStack(stack.into()))
            }
        };
        writer.event(threads.entry(thread).or_insert_with(|| ThreadWriter::new(thread)), event);
    }
}
