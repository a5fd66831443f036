//! Samples the threads that are running while a frame is overdue.
//!
//! Events that every thread inherits would be simpler. But even switched off they add a third of a
//! microsecond to each context switch, and one for each processor has to be copied for each new thread.

use super::kernel::ThreadEvent;
use crate::unwind::Snapshot;
use framelight_capture::ThreadId;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

/// The first size holds twenty samples, which outlast a late round of the recorder. The second is for a user
/// who may lock less memory.
const RING_BYTES: [usize; 2] = [512 << 10, 128 << 10];
const MAX_THREADS: usize = 16;

pub struct OverdueSampler {
    /// The first event on a machine takes tens of milliseconds to open, while the kernel patches its
    /// scheduler. So one is opened at the start, on a thread that ends at once. It is `None` if that was refused.
    first_event: Arc<OnceLock<Option<ThreadEvent>>>,
    /// A thread that may not be sampled has `None`, so that it is not tried in every round.
    events: HashMap<ThreadId, Option<ThreadEvent>>,
}

fn open_event(thread: ThreadId) -> Option<ThreadEvent> {
    RING_BYTES.into_iter().find_map(|ring_bytes| ThreadEvent::open(thread.tid, ring_bytes).ok())
}

impl OverdueSampler {
    pub fn start() -> Self {
        let first_event = Arc::<OnceLock<_>>::default();
        let shared = first_event.clone();
        std::thread::spawn(move || {
            let tid = rustix::thread::gettid().as_raw_nonzero().get() as u32;
            let _ = shared.set(ThreadEvent::open(tid, 0).ok());
        });
        Self { first_event, events: HashMap::new() }
    }

    /// Returns the samples since the last call. `running` has the threads that are not known to be waiting,
    /// and is `None` if no frame is overdue.
    pub fn round(&mut self, running: Option<&[ThreadId]>, origin_ns: u64) -> Vec<Snapshot> {
        let mut snapshots = Vec::new();
        for event in self.events.values_mut().flatten() {
            snapshots.extend(event.take_snapshots(origin_ns));
        }
        let is_allowed = cfg!(target_arch = "x86_64") && matches!(self.first_event.get(), Some(Some(_)));
        match running {
            Some(running) if is_allowed => self.sample(running),
            _ => self.events.clear(),
        }
        snapshots
    }

    /// A thread that has stopped running keeps its event until the room is needed.
    fn sample(&mut self, running: &[ThreadId]) {
        if self.events.len() >= MAX_THREADS {
            self.events.retain(|thread, _| running.contains(thread));
        }
        for &thread in running {
            if self.events.len() < MAX_THREADS {
                self.events.entry(thread).or_insert_with(|| open_event(thread));
            }
        }
    }
}
