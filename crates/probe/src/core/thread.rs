//! What each thread keeps, and the records that it writes round a call.
//!
//! Only the program's own calls are recorded. The driver may call the same functions, and so may the
//! probe, or a signal handler in the middle of either. So a call plants a [`Marker`] on the stack, and
//! any call that finds a live marker above it is only forwarded.
//!
//! Invariant: only its own thread touches a `State`, and no reference to one is held while the
//! driver runs, since the driver may call back into the probe.

use super::memory::Memory;
use super::scalars::{Arguments, Scalar};
use super::stream::{RecordWriter, Stream};
use super::sys::KeepErrno;
use super::usage::{self, NameWatcher, OwnWork, UsageReader};
use super::{caller, guard, marks, process};
use crate::{MODULES, arch};
use core::cell::{Cell, UnsafeCell};
use core::ffi::c_void;
use core::ptr::NonNull;
use core::sync::atomic::Ordering::SeqCst;
use core::sync::atomic::compiler_fence;
use framelight_wire::clock::{TickSource, Ticks};
use framelight_wire::options::Options;
use framelight_wire::record::{self, Header, Record, Tag, Usage};

/// What a thread owns. A signal handler may read the two cells while `state` is borrowed.
struct Block {
    /// The address of the `Marker` of the call in progress, or 0.
    marker: Cell<usize>,
    is_borrowed: Cell<bool>,
    clock: TickSource,
    state: UnsafeCell<State>,
}

struct State {
    clock: TickSource,
    next_usage_ticks: Ticks,
    /// `None` until the first record, and again in the child of a fork.
    stream: Option<Stream>,
    usage: UsageReader,
    name: NameWatcher,
    own_work: OwnWork,
    is_presenting: bool,
    /// The stream of the thread's own CPU ranges, once it has any.
    own_stream: Option<u32>,
}

arch::define_thread_memory!(THREAD: Option<Thread>);

#[inline(always)]
fn slot() -> Option<NonNull<Option<Thread>>> {
    arch::thread_memory!(THREAD: Option<Thread>)
}

fn set_current(thread: Option<Thread>) {
    if let Some(slot) = slot() {
        // SAFETY: the slot is this thread's own.
        unsafe { slot.write(thread) };
    }
}

/// A word on the stack of the call in progress. A count of depth would stay wrong for good after a
/// `longjmp` or an exception out of the driver; a marker that is gone or overwritten tells of it.
pub struct Marker(usize);

impl Marker {
    #[inline(always)]
    pub fn new() -> Self {
        Self(0)
    }

    #[inline(always)]
    fn plant(&mut self) -> usize {
        let address = (&raw mut self.0).expose_provenance();
        self.0 = !address;
        address
    }

    /// Whether `outer` belongs to a call that is still running beneath this marker.
    #[inline(always)]
    fn is_inside(&self, outer: usize) -> bool {
        // SAFETY: the address is on a stack on which this thread has an unfinished call.
        let memory = unsafe { Memory::cached() };
        (&raw const self.0).addr() < outer && memory.element(outer as u64, 0, 8) == Some(!outer as u64)
    }
}

/// The calling thread. It cannot be sent to another, and all zeros is `None` of it.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct Thread(NonNull<Block>);

impl Thread {
    #[inline(always)]
    pub fn existing() -> Option<Self> {
        // SAFETY: the slot is this thread's own, and zeros are valid in it.
        unsafe { slot()?.read() }
    }

    #[inline(always)]
    fn block(&self) -> &Block {
        // SAFETY: the block is freed only as its thread ends.
        unsafe { self.0.as_ref() }
    }

    #[inline(always)]
    fn with<R>(self, action: impl FnOnce(&mut State) -> R) -> R {
        let block = self.block();
        block.is_borrowed.set(true);
        compiler_fence(SeqCst);
        // SAFETY: by the invariant, no action calls the driver. A signal handler that enters a shim in
        // the middle of one finds the marker, and one that enters `with_thread` finds the flag.
        let result = action(unsafe { &mut *block.state.get() });
        compiler_fence(SeqCst);
        block.is_borrowed.set(false);
        result
    }

    fn allocate(clock: TickSource, stream: Option<Stream>) -> Option<Self> {
        let state = State {
            clock,
            next_usage_ticks: Ticks(0),
            stream,
            usage: UsageReader::default(),
            name: NameWatcher::default(),
            own_work: OwnWork::default(),
            is_presenting: false,
            own_stream: None,
        };
        // SAFETY: the allocation is large enough and aligned for a `Block`.
        unsafe {
            let block = NonNull::new(libc::malloc(size_of::<Block>()).cast::<Block>())?;
            block.write(Block {
                marker: Cell::new(0),
                is_borrowed: Cell::new(false),
                clock,
                state: state.into(),
            });
            Some(Self(block))
        }
    }

    #[cold]
    #[inline(never)]
    fn create() -> Option<Self> {
        let _errno = KeepErrno::new();
        let (clock, key) = guard::run(process::prepare)??;
        let thread = Self::allocate(clock, None)?;
        // SAFETY: the key is live.
        unsafe { libc::pthread_setspecific(key, thread.0.as_ptr().cast()) };
        set_current(Some(thread));
        Some(thread)
    }

    #[cfg(test)]
    pub fn writing_to(stream: Stream) -> Self {
        Self::allocate(TickSource::Monotonic, Some(stream)).unwrap()
    }

    /// `None` if the call is not the program's own, or nothing is being recorded.
    #[inline(always)]
    pub fn begin_call(marker: &mut Marker) -> Option<Self> {
        if !process::may_record() {
            return None;
        }
        let thread = Self::existing().or_else(Self::create)?;
        if marker.is_inside(thread.block().marker.get()) {
            return None;
        }
        thread.block().marker.set(marker.plant());
        Some(thread)
    }

    /// The same, but it is also `None` whenever finding out would take more than a few loads.
    #[inline(always)]
    pub fn begin_outermost_call(marker: &mut Marker) -> Option<Self> {
        let thread =
            Self::existing().filter(|thread| process::is_recording() && thread.block().marker.get() == 0)?;
        thread.block().marker.set(marker.plant());
        Some(thread)
    }

    #[inline(always)]
    pub fn end_call(self) {
        self.block().marker.set(0);
    }

    /// For a present that seems to come from inside another call. Only a present presents, so the
    /// program must have jumped out of that call, and nothing has overwritten its marker since.
    #[cold]
    #[inline(never)]
    pub fn recover(marker: &mut Marker) -> Option<Self> {
        const REASON: &[u8] =
            b"it jumped out of the driver, and its calls until its next present looked like the driver's own";
        let thread = Self::existing()?;
        if thread.block().is_borrowed.get() || thread.with(|state| state.is_presenting) {
            return None;
        }
        thread.end_call();
        let thread = Self::begin_call(marker)?;
        guard::run(|| thread.send_text(record::Missing {}, REASON));
        Some(thread)
    }

    pub fn own_stream(self) -> u32 {
        self.with(|state| *state.own_stream.get_or_insert_with(marks::new_stream))
    }

    pub fn set_presenting(self, is_presenting: bool) {
        self.with(|state| state.is_presenting = is_presenting);
    }

    pub fn is_in_call() -> bool {
        Self::existing().is_some_and(|thread| Marker::new().is_inside(thread.block().marker.get()))
    }

    /// The same without looking at the marker, which could take a system call that a sandbox forbids.
    /// After a jump out of the driver, it is wrong until the thread's next call.
    pub fn has_call_marker() -> bool {
        Self::existing().is_some_and(|thread| thread.block().marker.get() != 0)
    }

    #[inline(always)]
    pub fn clock(self) -> TickSource {
        self.block().clock
    }

    #[inline(always)]
    pub fn now(self) -> Ticks {
        self.clock().now()
    }

    /// Records the entry into a plain function, and returns whether that worked.
    #[inline(always)]
    pub fn enter<A: Arguments>(self, function: usize, arguments: A) -> bool {
        self.with(|state| {
            let mut ticks = state.clock.now();
            let has_room = state.stream.as_ref().is_some_and(|stream| stream.room(A::BYTES).is_some());
            if ticks >= state.next_usage_ticks || !has_room {
                ticks = state.get_ready(A::BYTES);
            }
            state.write_scalars(function as u16, ticks, arguments)
        })
    }

    /// The same for a function whose attachments `fill` writes at an address, and returns the end of. It gives up,
    /// with nothing written, if anything else would have to be done first.
    ///
    /// # Safety
    /// `fill` writes at most `most_bytes`, which is 0 if there are no attachments. It does not panic.
    #[inline(always)]
    pub unsafe fn enter_at_once<A: Arguments>(
        self,
        function: usize,
        arguments: A,
        most_bytes: usize,
        fill: impl FnOnce(*mut u8) -> *mut u8,
    ) -> bool {
        // Inlining makes the lengths constants.
        self.with(
            #[inline(always)]
            |state| {
                let ticks = state.clock.now();
                let Some(stream) = state.stream.as_mut().filter(|_| ticks < state.next_usage_ticks) else {
                    return false;
                };
                let Some(chunk) = stream.room(A::BYTES + record::HEADER_BYTES + most_bytes) else {
                    return false;
                };
                let header =
                    Header { tag: function as u16, body_bytes: A::BYTES, more: most_bytes > 0, ticks };
                // SAFETY: the chunk has room. The scalars are a fragment of their own, so that the call is on record
                // even if one of its pointers crashes the program.
                unsafe {
                    let scalars = stream.body(chunk);
                    arguments.store(scalars);
                    stream.commit(chunk, header);
                    if most_bytes > 0 {
                        let attachments = scalars.add(A::BYTES + record::HEADER_BYTES);
                        let body_bytes = fill(attachments).offset_from_unsigned(attachments);
                        stream.commit(chunk, Header { body_bytes, more: false, ..header });
                    }
                }
                true
            },
        )
    }

    #[inline(always)]
    pub fn leave<R: Scalar>(self, result: R) {
        let is_usage_due = self.with(|state| {
            let ticks = state.clock.now();
            state.write_scalars(Tag::Leave as u16, ticks, (result,));
            ticks >= state.next_usage_ticks
        });
        if is_usage_due {
            self.after_slow_call();
        }
    }

    /// Records the return from a call that has outputs in memory, which `fill` writes.
    #[inline]
    pub fn leave_with(self, fill: impl FnOnce(&mut RecordWriter)) {
        let is_usage_due = self.with(|state| {
            let ticks = state.clock.now();
            state.write(Tag::Leave as u16, Some(ticks), fill);
            ticks >= state.next_usage_ticks
        });
        if is_usage_due {
            self.after_slow_call();
        }
    }

    /// A long call is always followed by a reading of the CPU time.
    #[cold]
    #[inline(never)]
    fn after_slow_call(self) {
        guard::run(|| {
            self.write_usage();
            for module in MODULES {
                (module.after_slow_call)();
            }
            if process::options().has(Options::CALLERS) {
                caller::report(self);
            }
        });
    }

    /// Writes the thread's CPU time now.
    pub fn write_usage(self) {
        self.with(State::write_usage);
    }

    /// Records the entry into a function whose inputs `fill` writes, and returns its time if that worked.
    /// `fill` must not call the driver.
    #[inline]
    pub fn enter_with(self, tag: u16, fill: impl FnOnce(&mut RecordWriter)) -> Option<Ticks> {
        self.with(|state| {
            state.write_usage_if_due();
            state.write(tag, None, fill)
        })
    }

    pub fn write_usage_if_due(self) {
        self.with(State::write_usage_if_due);
    }

    /// Writes a record and whatever `fill` adds to it, and returns whether that worked. Its time is
    /// `ticks`, or else the moment when it is done. `fill` must not call the driver.
    #[inline]
    pub fn send_with<R: Record>(
        self,
        record: R,
        ticks: Option<Ticks>,
        fill: impl FnOnce(&mut RecordWriter),
    ) -> bool {
        self.with(|state| state.send(record, ticks, fill))
    }

    #[inline]
    pub fn send(self, record: impl Record) {
        self.send_with(record, None, |_| {});
    }

    #[inline]
    pub fn send_text(self, record: impl Record, text: &[u8]) -> bool {
        self.send_with(record, None, |out| out.put(text))
    }

    /// The same as `send`, by the quick path of a plain call.
    #[inline(always)]
    pub fn send_at<R: Record>(self, record: R, ticks: Ticks) {
        self.with(|state| {
            // SAFETY: it writes exactly that many bytes.
            let is_written = unsafe {
                state.write_fixed(R::TAG as u16, ticks, size_of::<R>(), |to| {
                    to.cast::<R>().write_unaligned(record)
                })
            };
            if !is_written {
                state.send(record, Some(ticks), |_| {});
            }
        });
    }

    /// The thread is about to get a new name, which is then looked for at the next chance.
    pub fn expect_new_name(self) {
        self.with(|state| state.name.look_soon());
    }

    pub fn write_name_if_changed(self) {
        self.with(State::write_name_if_changed);
    }

    /// From now on the thread does work of the probe's own, which must not be taken for the program's.
    /// Returns whether it was doing some already.
    #[inline(never)]
    pub fn begin_own_work(self) -> bool {
        self.with(|state| state.own_work.begin(|| state.clock.now()))
    }

    #[inline(never)]
    pub fn end_own_work(self) {
        self.with(|state| state.own_work.end(state.clock.now()));
    }

    /// The same round some work, which may be part of a larger one.
    pub fn charge_to_profiler(self, work: impl FnOnce()) {
        let was_working = self.begin_own_work();
        work();
        if !was_working {
            self.end_own_work();
        }
    }

    /// The call could not be recorded. After a failure, the recorder knows the reason already.
    #[cold]
    pub fn count_lost_call(self) {
        self.with(|state| {
            if let Some(stream) = &state.stream
                && !guard::has_failed()
            {
                stream.count_lost_call();
            }
        });
    }
}

impl State {
    /// Writes a small record in one step, and returns whether that worked.
    ///
    /// # Safety
    /// `store` writes `body_bytes` bytes, which would fit an empty chunk.
    #[inline(always)]
    unsafe fn write_fixed(
        &mut self,
        tag: u16,
        ticks: Ticks,
        body_bytes: usize,
        store: impl FnOnce(*mut u8),
    ) -> bool {
        let Some(stream) = &mut self.stream else { return false };
        let Some(chunk) = stream.room(body_bytes).or_else(|| stream.refill()) else { return false };
        store(stream.body(chunk));
        // SAFETY: `chunk` is the current chunk, and by the caller's promise it has room.
        unsafe { stream.commit(chunk, Header { tag, body_bytes, more: false, ticks }) };
        true
    }

    #[inline(always)]
    fn write_scalars<A: Arguments>(&mut self, tag: u16, ticks: Ticks, body: A) -> bool {
        // SAFETY: the scalars have that size, which is at most a few hundred bytes.
        unsafe { self.write_fixed(tag, ticks, A::BYTES, |to| body.store(to)) }
    }

    /// Does all that could take time before a call, so that the call is not charged for it.
    #[cold]
    #[inline(never)]
    fn get_ready(&mut self, body_bytes: usize) -> Ticks {
        if self.stream.is_none() || self.clock.now() >= self.next_usage_ticks {
            guard::run(|| self.write_usage());
        }
        if let Some(stream) = &mut self.stream
            && stream.room(body_bytes).is_none()
        {
            stream.refill();
        }
        self.clock.now()
    }

    /// Writes a record of any size, and returns its time if that worked.
    #[inline]
    fn write(
        &mut self,
        tag: u16,
        ticks: Option<Ticks>,
        fill: impl FnOnce(&mut RecordWriter),
    ) -> Option<Ticks> {
        if self.stream.is_none() {
            self.write_usage();
        }
        let mut record = self.stream.as_mut()?.record(tag);
        fill(&mut record);
        let ticks = ticks.unwrap_or_else(|| self.clock.now());
        record.finish(ticks).then_some(ticks)
    }

    #[inline]
    fn send<R: Record>(
        &mut self,
        record: R,
        ticks: Option<Ticks>,
        fill: impl FnOnce(&mut RecordWriter),
    ) -> bool {
        let written = self.write(R::TAG as u16, ticks, |out| {
            out.put(record.as_bytes());
            fill(out);
        });
        written.is_some()
    }

    #[inline]
    fn write_usage_if_due(&mut self) {
        if self.clock.now() >= self.next_usage_ticks {
            self.write_usage();
        }
    }

    /// It also opens the thread's stream, which so begins with a reading.
    #[cold]
    fn write_usage(&mut self) {
        if self.stream.is_none() {
            self.stream = process::open_stream();
        }
        let Some(stream) = &mut self.stream else { return };
        // The wait for room, if there is one, belongs in this very reading.
        if stream.room(size_of::<Usage>()).is_none() {
            stream.refill();
        }
        let ticks = self.clock.now();
        let usage = Usage {
            stalled_ns: stream.stalled_ns,
            probe_ticks: self.own_work.total_at(ticks),
            ..self.usage.read()
        };
        for module in MODULES {
            (module.on_usage)(ticks, &usage);
        }
        self.next_usage_ticks = ticks + usage::interval_ticks(self.clock);
        self.send(usage, Some(ticks), |_| {});
        self.write_name_if_changed();
    }

    fn write_name_if_changed(&mut self) {
        if let Some(stream) = &mut self.stream
            && let Some(name) = self.name.new_name()
        {
            let mut record = stream.record(record::ThreadName::TAG as u16);
            record.put(name);
            record.finish(self.clock.now());
        }
    }
}

/// Runs `action` inside a guard, as if it were a call of the program's: what it asks of the driver is not
/// recorded. It does not run if the thread is in a call already, or nothing is being recorded.
#[inline(always)]
pub fn as_call<R>(action: impl FnOnce(Thread) -> R) -> Option<R> {
    let mut marker = Marker::new();
    let thread = Thread::begin_call(&mut marker)?;
    let result = guard::run(|| action(thread));
    thread.end_call();
    result
}

/// The same for an `action` that writes anything but a call, and so may also run inside one. It does not
/// run in a signal handler that has interrupted the writing of a record.
#[inline(always)]
pub fn with_thread<R>(action: impl FnOnce(Thread) -> R) -> Option<R> {
    let mut marker = Marker::new();
    let begun = Thread::begin_call(&mut marker);
    let thread = match begun {
        Some(thread) => thread,
        None => {
            Thread::existing().filter(|thread| process::may_record() && !thread.block().is_borrowed.get())?
        }
    };
    let result = guard::run(|| action(thread));
    if begun.is_some() {
        thread.end_call();
    }
    result
}

/// Tells the recorder of a function that the program can now call unseen.
pub fn note_unrecorded(name: &[u8]) {
    with_thread(|thread| thread.send_text(record::Unrecorded {}, name));
}

/// The destructor of the thread's key.
///
/// # Safety
/// `block` is the calling thread's own.
pub unsafe extern "C" fn finish(block: *mut c_void) {
    let _errno = KeepErrno::new();
    let Some(thread) = NonNull::new(block.cast()).map(Thread) else { return };
    set_current(None);
    guard::run(|| {
        if thread.with(|state| state.stream.is_none()) {
            return;
        }
        for module in MODULES {
            (module.at_thread_exit)(thread);
        }
        thread.expect_new_name();
        thread.write_name_if_changed();
        thread.send(record::ThreadEnd {});
        if let Some(stream) = thread.with(|state| state.stream.take()) {
            stream.close();
        }
    });
    // SAFETY: the block came from `allocate`, and nothing refers to it now.
    unsafe { libc::free(block) };
}

/// In the child of a fork, lets go of the parent's chunk.
pub fn forget_parent() {
    if let Some(thread) = Thread::existing() {
        thread.with(|state| {
            state.stream = None;
            state.usage = UsageReader::default();
            state.name = NameWatcher::default();
            state.next_usage_ticks = Ticks(0);
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::TestPool;

    #[test]
    fn a_plain_call_is_its_packed_arguments_and_then_its_result() {
        let pool = TestPool::new(1);
        let thread = Thread::writing_to(pool.stream());
        assert!(thread.enter(42, (1u8, 0x0302u16, 1.0f32)));
        thread.leave(-2i32);
        let fragments = pool.fragments();
        let entry = fragments.iter().find(|(header, _)| header.tag == 42).unwrap();
        assert_eq!(entry.1, [1, 2, 3, 0, 0, 0x80, 0x3f]);
        assert_eq!(pool.bodies(Tag::Leave), [[0xfe, 0xff, 0xff, 0xff]]);
    }

    #[test]
    fn a_marker_that_has_been_overwritten_no_longer_hides_calls() {
        let mut markers = [Marker::new(), Marker::new()];
        let outer = markers[1].plant();
        assert!(markers[0].is_inside(outer));
        markers[1] = Marker::new();
        assert!(!core::hint::black_box(&markers)[0].is_inside(outer));
    }

    #[test]
    fn what_interrupts_the_writing_of_a_record_writes_nothing() {
        let pool = TestPool::new(1);
        let thread = Thread::writing_to(pool.stream());
        set_current(Some(thread));
        // The marker of an outer call, above every frame of this test's.
        let mut outer = Marker::new();
        thread.block().marker.set(outer.plant());
        let interrupt = core::hint::black_box::<fn() -> Option<()>>(|| {
            with_thread(|thread| thread.send(record::FrameMark {}))
        });

        thread.send_with(record::Missing {}, None, |_| assert_eq!(interrupt(), None));
        assert_eq!(pool.bodies(Tag::FrameMark).len(), 0);
        assert_eq!(interrupt(), Some(()));
        assert_eq!(pool.bodies(Tag::FrameMark).len(), 1);
    }
}
