//! One queue's range for the frame that is under way, which a submit begins and a present on any thread ends.
//!
//! It has a lock apart from the queue's. Threads that wait for the GPU hold that one all the time to read
//! timestamps, and a present could neither wait for them nor leave the end to them: the recorder gives a range
//! to the frame in which its end was written. This lock is never held across a call of the driver.

use crate::core::marks::mark_at;
use crate::core::sys::Lock;
use crate::core::thread::Thread;
use framelight_wire::tracepoint::{Mark, Point, Scope};

pub struct FrameRange {
    /// `None` if no ranges are recorded.
    stream: Option<u32>,
    /// While the range is open, the queue's count of draws.
    draws: Lock<Option<u64>>,
}

impl FrameRange {
    pub fn new(stream: Option<u32>) -> Self {
        Self { stream, draws: Lock::new(None) }
    }

    fn mark(&self, thread: Thread, mark: Mark, draws: u64) {
        if let Some(stream) = self.stream {
            mark_at(thread, None, Point { mark, stream, value: draws }, None);
        }
    }

    /// Puts the marks that `write` writes inside the range. It is given the count of draws, and returns the new one.
    pub fn extend(&self, thread: Thread, draws: u64, write: impl FnOnce(u64) -> u64) -> u64 {
        self.draws.with(|open| {
            if open.is_none() {
                self.mark(thread, Mark::Begin(Scope::Frame), draws);
            }
            *open.insert(write(draws))
        })
    }

    pub fn end(&self, thread: Thread) {
        self.draws.with(|open| {
            if let Some(draws) = open.take() {
                self.mark(thread, Mark::End(Scope::Frame), draws);
            }
        });
    }
}
