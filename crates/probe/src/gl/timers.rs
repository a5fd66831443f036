//! Timestamp queries: written into the command stream, and read when they are ready, never before.
//!
//! Timestamps nest freely with the program's own queries. Invariant: the context is current, and is
//! neither between `glBegin` and `glEnd` nor compiling a list.

use super::driver::Driver;
use crate::core::call::Call;
use crate::core::marks::{self, CALIBRATION_INTERVAL_NS, mark_at};
use crate::core::memory::Span;
use crate::core::sys::KeepErrno;
use crate::core::thread::Thread;
use core::ffi::CStr;
use framelight_api::gl;
use framelight_wire::clock::monotonic_ns;
use framelight_wire::record::Directness;
use framelight_wire::tracepoint::{Detail, GpuClock, Mark, Point, stamp};

/// The most stamps that can await their results. Any more are not written.
const QUERIES: usize = 2048;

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

    fn new_query(&self) -> u32 {
        let mut name = 0;
        // SAFETY: by the invariant.
        unsafe { (self.generate)(1, &mut name) };
        name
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
    /// The probe read the flag that tells of a jump, which cleared it for the program.
    owes_disjoint: bool,
}

/// The probe's query names. Those that await results are in a ring, and the rest in a stack.
struct Queries {
    ring: [u32; QUERIES],
    read: usize,
    written: usize,
    spare: [u32; QUERIES],
    spares: usize,
    /// The least and the greatest of them all.
    bounds: (u32, u32),
}

impl Queries {
    fn waiting(&self) -> impl Iterator<Item = u32> {
        (self.read..self.written).map(|place| self.ring[place % QUERIES])
    }

    fn all(&self) -> impl Iterator<Item = u32> {
        self.waiting().chain(self.spare[..self.spares].iter().copied())
    }

    fn holds(&self, name: u32) -> bool {
        (self.bounds.0..=self.bounds.1).contains(&name) && self.all().any(|own| own == name)
    }

    /// A name for the next stamp.
    fn next(&mut self, generate: impl FnOnce() -> u32) -> Option<u32> {
        let mut name = 0;
        if self.spares > 0 {
            self.spares -= 1;
            name = self.spare[self.spares];
        } else if self.written - self.read < QUERIES {
            name = generate();
        }
        if name == 0 {
            return None;
        }
        self.bounds = (self.bounds.0.min(name), self.bounds.1.max(name));
        self.ring[self.written % QUERIES] = name;
        self.written += 1;
        Some(name)
    }

    fn retire(&mut self, count: usize) {
        for place in self.read..self.read + count {
            self.spare[self.spares] = self.ring[place % QUERIES];
            self.spares += 1;
        }
        self.read += count;
    }
}

impl Timers {
    /// Its marks are written, but none of its stamps.
    pub fn stopped(stream: u32) -> Self {
        let queries = Queries {
            ring: [0; QUERIES],
            read: 0,
            written: 0,
            spare: [0; QUERIES],
            spares: 0,
            bounds: (u32::MAX, 0),
        };
        Self {
            stream,
            functions: None,
            queries,
            clock: GpuClock::new(64, 1.0),
            next_calibration_ns: 0,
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
                timers.functions = Some(functions);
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

    pub fn stamp(&mut self, thread: Thread, mark: Mark) {
        let _errno = KeepErrno::new();
        self.calibrate(thread);
        let query = self
            .functions
            .as_ref()
            .and_then(|functions| Some((functions, self.queries.next(|| functions.new_query())?)));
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

    pub fn collect(&mut self, thread: Thread) {
        let Self { stream, functions: Some(functions), queries, clock, .. } = self else { return };
        if queries.read == queries.written {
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
            !self.are_running() || self.queries.read == self.queries.written
        });
    }

    /// The program is about to use the query `name`. If that is one of the probe's, timing stops.
    pub fn give_way_to(&mut self, thread: Thread, name: u32) {
        if let Some(functions) = self.functions.take_if(|_| self.queries.holds(name)) {
            let _errno = KeepErrno::new();
            for own in self.queries.all() {
                // SAFETY: by the invariant, and the name is the probe's own.
                unsafe { (functions.delete)(1, &own) };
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
        for name in 1..=QUERIES as u32 {
            assert_eq!(queries.next(|| 2 * name), Some(2 * name));
        }
        assert_eq!(queries.next(|| unreachable!()), None);
        queries.retire(2);
        assert_eq!(queries.waiting().next(), Some(6));
        assert_eq!(queries.next(|| unreachable!()), Some(4));
        assert_eq!([2, 3, 4].map(|name| queries.holds(name)), [true, false, true]);
    }
}
