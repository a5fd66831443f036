//! Samples the threads that are running while a frame is overdue.
//!
//! Events that every thread inherits would be simpler. But even switched off they add a third of a
//! microsecond to each context switch, and one for each processor has to be copied for each new thread.

use super::kernel::{Ring, Target};
use crate::unwind::Snapshot;
use framelight_capture::ThreadId;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

/// Twenty samples, which outlast a late round of the recorder. The smaller is for a user who may lock less.
const RING_BYTES: [usize; 2] = [512 << 10, 128 << 10];
const MOST_THREADS: usize = 16;

pub struct OverdueSampler {
    /// The first event on a machine takes tens of milliseconds to open, while the kernel patches its
    /// scheduler. So one is opened at the start, on a thread that ends at once. `None` if that was refused.
    first_event: Arc<OnceLock<Option<Ring>>>,
    /// `None` for a thread that may not be sampled, so that it is not tried in every round.
    rings: HashMap<ThreadId, Option<Ring>>,
}

impl OverdueSampler {
    pub fn start() -> Self {
        let first_event = Arc::<OnceLock<_>>::default();
        let shared = first_event.clone();
        std::thread::spawn(move || {
            let target = Target::Thread { tid: rustix::thread::gettid().as_raw_nonzero().get() as u32 };
            shared.set(Ring::open(target, 0).ok()).ok()
        });
        Self { first_event, rings: HashMap::new() }
    }

    /// Returns the samples since the last call. `running` are the threads that are not known to be waiting,
    /// or `None` if no frame is overdue.
    pub fn round(&mut self, running: Option<&[ThreadId]>, origin_ns: u64) -> Vec<Snapshot> {
        let snapshots =
            self.rings.values_mut().flatten().flat_map(|ring| ring.take_snapshots(origin_ns)).collect();
        let is_allowed = cfg!(target_arch = "x86_64") && self.first_event.get().is_some_and(Option::is_some);
        let Some(running) = running.filter(|_| is_allowed) else {
            self.rings.clear();
            return snapshots;
        };
        if self.rings.len() >= MOST_THREADS {
            self.rings.retain(|thread, _| running.contains(thread));
        }
        for &thread in running {
            if self.rings.len() < MOST_THREADS {
                let open = |bytes| Ring::open(Target::Thread { tid: thread.tid }, bytes).ok();
                self.rings.entry(thread).or_insert_with(|| RING_BYTES.into_iter().find_map(open));
            }
        }
        snapshots
    }
}
