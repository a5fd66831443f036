//! Reads a feed on a thread of its own, so that whoever takes the samples can be late.

use crate::Error;
use crate::feed::{self, Wish};
use framelight_capture::{CounterSample, CounterSet, CounterTotals};
use std::collections::VecDeque;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::JoinHandle;
use std::time::Duration;

const PAUSE: Duration = Duration::from_millis(5);
/// Beyond this, the oldest samples go.
const MOST_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Gathered {
    pub samples: VecDeque<CounterSample>,
    /// Why there will be no more.
    pub failure: Option<String>,
}

pub struct Background {
    pub set: CounterSet,
    gathered: Arc<Mutex<Gathered>>,
    /// The thread ends when the sender is dropped.
    running: Option<(Sender<()>, JoinHandle<Option<CounterTotals>>)>,
}

fn lock(gathered: &Mutex<Gathered>) -> MutexGuard<'_, Gathered> {
    gathered.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Signals are for the main thread. Threads that a vendor's library starts inherit this.
fn block_signals() {
    // SAFETY: the set is filled before it is read.
    unsafe {
        let mut all = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, std::ptr::null_mut());
    }
}

impl Background {
    pub fn start(wish: &Wish) -> Result<Self, Error> {
        let ((stop, stopped), (tell, told), gathered) =
            (mpsc::channel(), mpsc::channel(), Arc::<Mutex<Gathered>>::default());
        let (wish, shared) = (wish.clone(), gathered.clone());
        let thread = std::thread::spawn(move || {
            block_signals();
            let mut feed = feed::open(&wish).map_err(|error| tell.send(Err(error))).ok()?;
            let most = MOST_BYTES
                / (size_of::<CounterSample>() + size_of::<Option<f64>>() * feed.set().counters.len());
            tell.send(Ok(feed.set().clone())).ok()?;
            while stopped.recv_timeout(PAUSE) == Err(RecvTimeoutError::Timeout)
                && lock(&shared).failure.is_none()
            {
                let (read, mut gathered) = (feed.read(), lock(&shared));
                gathered.failure = read.map(|more| gathered.samples.extend(more)).err().map(|error| error.0);
                let excess = gathered.samples.len().saturating_sub(most);
                gathered.samples.drain(..excess);
            }
            let (last, totals) = feed.finish();
            lock(&shared).samples.extend(last);
            Some(totals)
        });
        let set = told.recv().unwrap_or_else(|_| Err(Error("the counters' reader crashed".into())))?;
        Ok(Self { set, gathered, running: Some((stop, thread)) })
    }

    pub fn gathered(&self) -> MutexGuard<'_, Gathered> {
        lock(&self.gathered)
    }

    /// Closes the feed, whose last samples can then be taken.
    pub fn finish(&mut self) -> Option<CounterTotals> {
        let (stop, thread) = self.running.take()?;
        drop(stop);
        thread.join().ok()?
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        self.finish();
    }
}
