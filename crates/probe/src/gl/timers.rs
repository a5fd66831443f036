//! Timestamp queries: written into the command stream, and read when they are ready, never before.
//!
//! Writing one costs little, but any call with an answer makes a threaded driver finish all that it has queued.
//! So results are read, names are generated and the clock is calibrated together, at moments when the driver
//! has just done that anyway: when a context is made or left, and after a frame's end. A context that ends no
//! frames uses the calls that wait for the GPU. Only one that runs out of names does it in mid-frame.
//!
//! Timestamps nest freely with the program's own queries. Invariant: the context is current, and is
//! neither between `glBegin` and `glEnd` nor compiling a list.

use super::driver::Driver;
use crate::core::call::Call;
use crate::core::marks::{self, CALIBRATION_INTERVAL_NS, Priority, mark_at};
use crate::core::memory::Span;
use crate::core::sys::KeepErrno;
use crate::core::thread::Thread;
use alloc::collections::VecDeque;
use alloc::vec::Vec;
use core::ffi::CStr;
use framelight_api::gl;
use framelight_wire::clock::monotonic_ns;
use framelight_wire::record::Directness;
use framelight_wire::tracepoint::{Detail, GpuClock, Mark, Point, stamp};

/// The most stamps that can await their results. Any more are not written.
const MOST_QUERIES: usize = 131_072;
/// So many of those are kept for the stamps that time a frame.
const RESERVE: usize = 16_384;
/// The names that a context begins with if it times each draw.
const FIRST_FOR_DRAWS: usize = 2048;
/// Names are generated so many at a time.
const BLOCK: usize = 256;
const STARVED_PAUSE_NS: u64 = 100_000_000;
/// A context that has ended no frame for this long is taken to be one that ends none.
const FRAMELESS_NS: u64 = 1_000_000_000;

struct Functions {
    generate: unsafe extern "C" fn(i32, *mut u32),
    delete: unsafe extern "C" fn(i32, *const u32),
    counter: unsafe extern "C" fn(u32, u32),
    result: unsafe extern "C" fn(u32, u32, *mut u64),
    integer: unsafe extern "C" fn(u32, *mut i32),
    integer64: unsafe extern "C" fn(u32, *mut u64),
    bind_buffer: unsafe extern "C" fn(u32, u32),
    bits: u32,
    is_es: bool,
    has_query_buffers: bool,
}

impl Functions {
    fn find(driver: Driver) -> Result<Self, &'static str> {
        const ABSENT: &str = "the driver has no timestamp queries";
        let renderer = driver.string(gl::RENDERER);
        if renderer.starts_with(b"llvmpipe") || renderer.starts_with(b"softpipe") {
            return Err(
                "the timers of llvmpipe and softpipe cannot be trusted, since they do not follow the rendering",
            );
        }
        let (is_es, version) = driver.version();
        let has_timestamps =
            if is_es { driver.has_extension("GL_EXT_disjoint_timer_query") } else { version >= 33 };
        if !has_timestamps {
            return Err(ABSENT);
        }
        let name = |es: &'static CStr, desktop: &'static CStr| if is_es { es } else { desktop };
        // SAFETY: each has the type that the registry gives it, and the context supports them all.
        let found = || unsafe {
            let describe: unsafe extern "C" fn(u32, u32, *mut i32) =
                driver.function(name(c"glGetQueryivEXT", c"glGetQueryiv"))?;
            let mut bits = 0;
            describe(gl::TIMESTAMP, gl::QUERY_COUNTER_BITS, &mut bits);
            Some(Self {
                generate: driver.function(name(c"glGenQueriesEXT", c"glGenQueries")).filter(|_| bits > 0)?,
                delete: driver.function(name(c"glDeleteQueriesEXT", c"glDeleteQueries"))?,
                counter: driver.function(name(c"glQueryCounterEXT", c"glQueryCounter"))?,
                result: driver.function(name(c"glGetQueryObjectui64vEXT", c"glGetQueryObjectui64v"))?,
                integer: driver.function(c"glGetIntegerv")?,
                integer64: driver.function(if version < 30 {
                    c"glGetInteger64vEXT"
                } else {
                    c"glGetInteger64v"
                })?,
                bind_buffer: driver.function(c"glBindBuffer")?,
                bits: bits as u32,
                is_es,
                has_query_buffers: !is_es
                    && (version >= 44 || driver.has_extension("GL_ARB_query_buffer_object")),
            })
        };
        found().ok_or(ABSENT)
    }

    fn integer(&self, name: u32) -> i32 {
        let mut value = 0;
        // SAFETY: by the invariant, and each name that is asked for has one value.
        unsafe { (self.integer)(name, &mut value) };
        value
    }

    fn generate(&self, names: &mut [u32]) {
        // SAFETY: by the invariant, and there is room for that many.
        unsafe { (self.generate)(names.len() as i32, names.as_mut_ptr()) };
    }

    fn result(&self, query: u32, name: u32) -> u64 {
        let mut value = 0;
        // SAFETY: by the invariant. The query has been written, and no query buffer is bound.
        unsafe { (self.result)(query, name, &mut value) };
        value
    }

    /// A bound query buffer would turn the pointer for a result into an offset.
    fn without_query_buffer(&self, action: impl FnOnce()) {
        let bound = if self.has_query_buffers { self.integer(gl::QUERY_BUFFER_BINDING) as u32 } else { 0 };
        if bound == 0 {
            return action();
        }
        // SAFETY: by the invariant, and the buffer is the one that was bound.
        let bind = |buffer| unsafe { (self.bind_buffer)(gl::QUERY_BUFFER, buffer) };
        bind(0);
        action();
        bind(bound);
    }
}

pub struct Timers {
    stream: u32,
    functions: Option<Functions>,
    queries: Queries,
    clock: GpuClock,
    next_calibration_ns: u64,
    /// From this time on, a wait for the GPU stands in for a frame's end.
    frameless_from_ns: u64,
    /// Few names came free when they ran out, and the driver is not asked again in mid-frame before this time.
    starved_until_ns: u64,
    /// The probe read the flag that tells of a jump, which cleared it for the program.
    owes_disjoint: bool,
}

/// The probe's query names. Memory is allocated only when names are added.
#[derive(Default)]
struct Queries {
    /// Those that await results, oldest first.
    waiting: VecDeque<u32>,
    spare: Vec<u32>,
    /// Sorted.
    all: Vec<u32>,
}

impl Queries {
    fn waiting(&self) -> impl Iterator<Item = u32> {
        self.waiting.iter().copied()
    }

    fn holds(&self, name: u32) -> bool {
        self.all.binary_search(&name).is_ok()
    }

    /// How many more such stamps can be written with the names that there are.
    fn room(&self, priority: Priority) -> usize {
        let limit = if priority == Priority::Frame { MOST_QUERIES } else { MOST_QUERIES - RESERVE };
        self.spare.len().min(limit.saturating_sub(self.waiting.len()))
    }

    /// A name for the next stamp.
    fn next(&mut self, priority: Priority) -> Option<u32> {
        if self.room(priority) == 0 {
            return None;
        }
        let name = self.spare.pop()?;
        self.waiting.push_back(name);
        Some(name)
    }

    /// Adds blocks of names, as far as there is room, until `wanted` are spare.
    fn top_up(&mut self, wanted: usize, generate: impl FnOnce(&mut [u32])) {
        let room = MOST_QUERIES - self.all.len();
        let count = wanted.saturating_sub(self.spare.len()).next_multiple_of(BLOCK).min(room);
        if count == 0 {
            return;
        }
        let mut names = alloc::vec![0; count];
        generate(&mut names);
        // A lost context gives no names.
        if names.contains(&0) {
            return;
        }
        self.all.extend(&names);
        self.all.sort_unstable();
        self.spare.extend(&names);
        self.spare.reserve(self.all.len() - self.spare.len());
        self.waiting.reserve(self.all.len() - self.waiting.len());
    }

    fn retire(&mut self, count: usize) {
        self.spare.extend(self.waiting.drain(..count));
    }
}

impl Timers {
    /// Its marks are written, but none of its stamps.
    pub fn stopped(stream: u32) -> Self {
        Self {
            stream,
            functions: None,
            queries: Queries::default(),
            clock: GpuClock::new(64, 1.0),
            next_calibration_ns: 0,
            frameless_from_ns: 0,
            starved_until_ns: 0,
            owes_disjoint: false,
        }
    }

    pub fn open(
        thread: Thread,
        stream: u32,
        driver: Driver,
        detail: Detail,
        directness: Directness,
        is_orphaned: bool,
    ) -> Self {
        let mut timers = Self::stopped(stream);
        let found = match directness {
            _ if detail == Detail::Off => return timers,
            _ if is_orphaned => Err(marks::ORPHANED),
            Directness::Indirect => Err("rendering is indirect"),
            _ => Functions::find(driver),
        };
        match found {
            Ok(functions) => {
                timers.clock = GpuClock::new(functions.bits, 1.0);
                let wanted = if detail == Detail::Draws { FIRST_FOR_DRAWS } else { BLOCK };
                timers.queries.top_up(wanted, |names| functions.generate(names));
                timers.functions = Some(functions);
                timers.calibrate(thread);
            }
            Err(reason) => timers.mark(thread, Mark::NoTimers, 0, Some(Span::of(reason.as_bytes()))),
        }
        timers
    }

    pub fn are_running(&self) -> bool {
        self.functions.is_some()
    }

    pub fn mark(&self, thread: Thread, mark: Mark, value: u64, text: Option<Span>) {
        mark_at(thread, None, Point { mark, stream: self.stream, value }, text);
    }

    /// Returns whether it was refused for want of a name.
    pub fn stamp(&mut self, thread: Thread, mark: Mark, priority: Priority) -> bool {
        let _errno = KeepErrno::new();
        if self.queries.room(priority) == 0 && self.are_running() && monotonic_ns() >= self.starved_until_ns {
            thread.charge_to_profiler(|| self.synchronise(thread));
            if self.queries.room(priority) < BLOCK / 2 {
                self.starved_until_ns = monotonic_ns() + STARVED_PAUSE_NS;
            }
        }
        let query =
            self.functions.as_ref().and_then(|functions| Some((functions, self.queries.next(priority)?)));
        // The mark comes first, so that its time is before the stamp's.
        mark_at(
            thread,
            None,
            Point {
                mark,
                stream: self.stream,
                value: if query.is_some() { stamp::WRITTEN } else { stamp::NO_ROOM },
            },
            None,
        );
        if let Some((functions, query)) = query {
            // SAFETY: by the invariant, and the query is the probe's own.
            unsafe { (functions.counter)(query, gl::TIMESTAMP) };
        }
        query.is_none() && self.are_running()
    }

    /// The program has just ended a frame.
    pub fn after_frame(&mut self, thread: Thread) {
        if self.are_running() {
            self.frameless_from_ns = monotonic_ns() + FRAMELESS_NS;
            self.synchronise(thread);
        }
    }

    /// The program has just waited for the GPU.
    pub fn after_wait(&mut self, thread: Thread) {
        if self.are_running() && monotonic_ns() >= self.frameless_from_ns {
            self.synchronise(thread);
        }
    }

    /// Does all that needs an answer from the driver.
    pub fn synchronise(&mut self, thread: Thread) {
        let _errno = KeepErrno::new();
        // As many may be needed before the next time as are waiting now.
        let wanted = self.queries.waiting.len().max(BLOCK / 2);
        // After a pause, the stamps that are read now are nearest to this calibration.
        self.calibrate(thread);
        self.collect(thread);
        // The clock may have been found to have jumped.
        self.calibrate(thread);
        if let Some(functions) = &self.functions {
            self.queries.top_up(wanted, |names| functions.generate(names));
        }
        self.starved_until_ns = 0;
    }

    fn calibrate(&mut self, thread: Thread) {
        let Some(functions) = self.functions.as_ref().filter(|_| monotonic_ns() >= self.next_calibration_ns)
        else {
            return;
        };
        self.next_calibration_ns = monotonic_ns() + CALIBRATION_INTERVAL_NS;
        marks::calibrate(thread, self.stream, &mut self.clock, || {
            let mut ticks = 0;
            // SAFETY: by the invariant.
            unsafe { (functions.integer64)(gl::TIMESTAMP, &mut ticks) };
            Some(ticks)
        });
    }

    /// Reads the stamps that are ready.
    fn collect(&mut self, thread: Thread) {
        let Self { stream, functions: Some(functions), queries, clock, .. } = self else { return };
        if queries.waiting.is_empty() {
            return;
        }
        let _errno = KeepErrno::new();
        let write_mark = |mark, value| mark_at(thread, None, Point { mark, stream: *stream, value }, None);
        let mut has_jumped = false;
        functions.without_query_buffer(|| {
            let ready = queries
                .waiting()
                .take_while(|&query| functions.result(query, gl::QUERY_RESULT_AVAILABLE) != 0)
                .count();
            has_jumped = ready > 0 && functions.is_es && functions.integer(gl::GPU_DISJOINT_EXT) != 0;
            if has_jumped {
                write_mark(Mark::Disjoint, 0);
            }
            for query in queries.waiting().take(ready) {
                write_mark(Mark::Result, clock.to_ns(functions.result(query, gl::QUERY_RESULT)));
            }
            queries.retire(ready);
        });
        if has_jumped {
            self.owes_disjoint = true;
            self.next_calibration_ns = 0;
        }
    }

    /// Polls for a bounded time, since no result can be had after this.
    pub fn collect_last(&mut self, thread: Thread) {
        marks::poll_briefly(|| {
            self.collect(thread);
            !self.are_running() || self.queries.waiting.is_empty()
        });
    }

    /// The program is about to use the query `name`. If that is one of the probe's, timing stops.
    pub fn give_way_to(&mut self, thread: Thread, name: u32) {
        if let Some(functions) = self.functions.take_if(|_| self.queries.holds(name)) {
            let _errno = KeepErrno::new();
            for own in &self.queries.all {
                // SAFETY: by the invariant, and the name is the probe's own.
                unsafe { (functions.delete)(1, own) };
            }
            let reason =
                b"the program uses query names that it did not generate, and needed one of framelight's";
            self.mark(thread, Mark::NoTimers, 0, Some(Span::of(reason)));
        }
    }

    /// The program has just read the flag, which clears it, as a value of `bytes` bytes. Each side tells the
    /// other what it saw.
    pub fn share_disjoint_flag(&mut self, thread: Thread, call: &Call, bytes: usize) {
        if !self.functions.as_ref().is_some_and(|functions| functions.is_es) {
            return;
        }
        let address = call.word(1);
        let Some(seen) = call.memory.element(address, 0, bytes) else { return };
        if seen != 0 {
            self.mark(thread, Mark::Disjoint, 0, None);
            self.next_calibration_ns = 0;
        }
        if core::mem::take(&mut self.owes_disjoint) {
            // SAFETY: the driver has just written a little-endian 0 or 1 there.
            unsafe { (address as *mut u8).write(1) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn query_names_run_out_until_results_have_been_read_and_are_then_used_again() {
        let mut queries = Timers::stopped(1).queries;
        let mut even = (2..).step_by(2);
        let mut generate = |names: &mut [u32]| names.fill_with(|| even.next().unwrap());
        queries.top_up(1, &mut generate);
        assert_eq!(queries.spare.len(), BLOCK);
        queries.top_up(BLOCK, |_| unreachable!());
        queries.top_up(2 * MOST_QUERIES, &mut generate);

        let used: Vec<_> = core::iter::from_fn(|| queries.next(Priority::Detail)).collect();
        assert_eq!(used.len(), MOST_QUERIES - RESERVE);
        assert_eq!(core::iter::from_fn(|| queries.next(Priority::Frame)).count(), RESERVE);
        queries.top_up(1, |_| unreachable!());
        queries.retire(2);
        assert_eq!(queries.waiting().next(), Some(used[2]));
        assert_eq!(queries.next(Priority::Frame), Some(used[1]));
        assert_eq!([2, 3, 4].map(|name| queries.holds(name)), [true, false, true]);
    }
}
