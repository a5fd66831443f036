//! In a pass of a profile, measures the work between the edges of a context's ranges.
//!
//! Unlike a recording, this waits for the GPU: at each present, and when many results are due.

use super::driver::Driver;
use crate::core::marks::mark_at;
use crate::core::memory::Span;
use crate::core::process;
use crate::core::sys::KeepErrno;
use crate::core::thread::Thread;
use framelight_gpu_queries::gl::{Meters, Timing};
use framelight_gpu_queries::{Choice, Request};
use framelight_wire::tracepoint::{Mark, Point};

const MOST_UNREAD: usize = 512;

pub struct Segments {
    pub request: &'static Request,
    pub driver: Driver,
    stream: u32,
    meters: Meters,
    is_open: bool,
}

fn write_mark(thread: Thread, stream: u32, mark: Mark, value: u64, text: &[u8]) {
    mark_at(thread, None, Point { mark, stream, value }, Some(Span::of(text)));
}

impl Segments {
    pub fn open(thread: Thread, stream: u32, driver: Driver) -> Option<Self> {
        let request = process::request()?;
        let mut meters = driver.meters(Timing::WithoutTimestamps)?;
        let choice = Choice::new(&meters, request);
        meters.choose(&choice.places);
        write_mark(thread, stream, Mark::Counters, choice.places.len() as u64, choice.to_text().as_bytes());
        Some(Self { request, driver, stream, meters, is_open: false })
    }

    pub fn before_work(&mut self, thread: Thread, is_dispatch: bool) {
        let _errno = KeepErrno::new();
        if is_dispatch {
            write_mark(thread, self.stream, Mark::Dispatch, 0, &[]);
        }
        if !core::mem::replace(&mut self.is_open, true) {
            write_mark(thread, self.stream, Mark::BeginSegment, 0, &[]);
            self.meters.begin();
        }
    }

    pub fn cut(&mut self, thread: Thread) {
        let _errno = KeepErrno::new();
        if core::mem::take(&mut self.is_open) {
            thread.charge_to_profiler(|| self.meters.end());
            write_mark(thread, self.stream, Mark::EndSegment, 0, &[]);
            if self.meters.unread() >= MOST_UNREAD {
                self.read(thread);
            }
        }
    }

    /// The driver is about to render what it has been given.
    pub fn before_rendering(&mut self, thread: Thread) {
        if self.meters.is_timed_by_waiting() {
            self.cut(thread);
        }
    }

    pub fn read(&mut self, thread: Thread) {
        let _errno = KeepErrno::new();
        self.cut(thread);
        thread.charge_to_profiler(|| {
            self.meters.read(|values| {
                write_mark(thread, self.stream, Mark::Counts, 0, &framelight_gpu_queries::to_bytes(values))
            })
        });
    }
}
