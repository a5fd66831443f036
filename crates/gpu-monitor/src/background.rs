//! Reads a source of counters on a thread of its own, so that whoever takes the samples can be late.

use crate::error::Error;
use crate::local;
use crate::source::{CounterRequest, CounterSource};
use framelight_capture::{CounterSample, CounterSet, CounterTotals};
use std::collections::VecDeque;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

const POLLING_INTERVAL: Duration = Duration::from_millis(5);
/// Beyond this, the oldest samples are dropped.
const MAX_BUFFERED_BYTES: usize = 32 << 20;

/// What has been read and not yet taken.
#[derive(Default)]
pub struct Gathered {
    pub samples: VecDeque<CounterSample>,
    /// Why there will be no more samples.
    pub failure: Option<String>,
}

pub struct Background {
    pub set: CounterSet,
    gathered: Arc<Mutex<Gathered>>,
    reader: Option<ReaderThread>,
}

struct ReaderThread {
    /// Nothing is ever sent. The thread ends when this is dropped.
    stop: Sender<()>,
    handle: JoinHandle<Option<CounterTotals>>,
}

/// Locks a mutex even if a thread has panicked while it held the lock.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Signals are for the main thread. Threads that a vendor's library starts inherit this mask.
fn block_signals() {
    // SAFETY: the set is filled before it is read.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
    }
}

/// Reads until the source fails or the other end of `stop` is dropped.
fn gather(source: &mut dyn CounterSource, stop: &Receiver<()>, gathered: &Mutex<Gathered>) -> CounterTotals {
    let sample_bytes = size_of::<CounterSample>() + size_of::<Option<f64>>() * source.set().counters.len();
    let max_samples = MAX_BUFFERED_BYTES / sample_bytes;
    while stop.recv_timeout(POLLING_INTERVAL) == Err(RecvTimeoutError::Timeout) {
        match source.read() {
            Ok(more) => {
                let samples = &mut lock(gathered).samples;
                samples.extend(more);
                samples.drain(..samples.len().saturating_sub(max_samples));
            }
            Err(error) => {
                lock(gathered).failure = Some(error.to_string());
                break;
            }
        }
    }
    let (last, totals) = source.finish();
    lock(gathered).samples.extend(last);
    totals
}

impl Background {
    pub fn start(request: &CounterRequest) -> Result<Self, Error> {
        let (stop, stop_receiver) = mpsc::channel();
        let (opened_sender, opened) = mpsc::channel();
        let gathered = Arc::<Mutex<Gathered>>::default();
        let shared = gathered.clone();
        let request = request.clone();
        let handle = std::thread::spawn(move || {
            block_signals();
            match local::open(&request) {
                Ok(mut source) => {
                    opened_sender.send(Ok(source.set().clone())).ok()?;
                    Some(gather(&mut *source, &stop_receiver, &shared))
                }
                Err(error) => {
                    let _ = opened_sender.send(Err(error));
                    None
                }
            }
        });
        let set = opened.recv().unwrap_or(Err(Error::ReaderCrashed))?;
        Ok(Self { set, gathered, reader: Some(ReaderThread { stop, handle }) })
    }

    pub fn gathered(&self) -> MutexGuard<'_, Gathered> {
        lock(&self.gathered)
    }

    /// Closes the source, whose last samples can then be taken.
    pub fn finish(&mut self) -> Option<CounterTotals> {
        let ReaderThread { stop, handle } = self.reader.take()?;
        drop(stop);
        handle.join().ok()?
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.finish();
    }
}
