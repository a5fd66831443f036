//! What each thread keeps, and the records that it writes round a call.
//!
//! Invariant: only its own thread touches a `State`, and no reference to one is held while the
//! driver runs, since the driver may call back into the probe.

use crate::arch::thread_slot;
use crate::cairo::Drawing;
use crate::compute::Nesting;
use crate::core::stream::{RecordWriter, Stream};
use crate::core::sys::KeepErrno;
use crate::core::{caller, memory, process, usage};
use crate::gl::Context;
use crate::shim::{Arguments, Scalar};
use crate::vulkan::Remembered;
use crate::waits;
use core::ffi::c_void;
use core::ptr::NonNull;
use framelight_wire::clock::TickSource;
use framelight_wire::options::Options;
use framelight_wire::pipeline::{Mark, Note};
use framelight_wire::record::{Header, Usage, tag};

struct State {
    /// The address of the `Marker` of the call in progress, or 0.
    outer: usize,
    clock: TickSource,
    next_usage_ticks: u64,
    /// `None` in the child of a fork, until its first call.
    stream: Option<Stream>,
    meter: usage::Meter,
    own_work: usage::OwnWork,
    element_clock: usage::ElementClock,
    is_presenting: bool,
    /// The stream of the thread's own CPU ranges, once it has any.
    own_stream: Option<u32>,
    /// The Vulkan command buffer that was last recorded into.
    recording: Option<Remembered>,
    /// The GL context that is current.
    context: Option<NonNull<Context>>,
    cairo: Drawing,
    cuda: Nesting,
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
        (&raw const self.0).addr() < outer && memory::element(outer as u64, 0, 8) == Some(!outer as u64)
    }
}

#[derive(Clone, Copy)]
pub struct Thread(NonNull<State>);

impl Thread {
    #[inline(always)]
    pub fn existing() -> Option<Self> {
        NonNull::new(thread_slot::get().cast()).map(Self)
    }

    #[inline(always)]
    fn with<R>(self, action: impl FnOnce(&mut State) -> R) -> R {
        // SAFETY: by the invariant. No action calls the driver, and a signal handler that calls GL
        // in the middle of one finds the marker and only forwards.
        action(unsafe { &mut *self.0.as_ptr() })
    }

    #[cold]
    fn create() -> Option<Self> {
        let _errno = KeepErrno::new();
        let (clock, key) = process::prepare()?;
        // SAFETY: the block is large enough and aligned for a `State`, and the key is live.
        unsafe {
            let state = NonNull::new(libc::malloc(size_of::<State>()).cast::<State>())?;
            state.write(State {
                outer: 0,
                clock,
                next_usage_ticks: 0,
                stream: None,
                meter: Default::default(),
                own_work: Default::default(),
                element_clock: Default::default(),
                is_presenting: false,
                own_stream: None,
                recording: None,
                context: None,
                cairo: Drawing::default(),
                cuda: Nesting::default(),
            });
            libc::pthread_setspecific(key, state.as_ptr().cast());
            thread_slot::set(state.as_ptr().cast());
            Some(Self(state))
        }
    }

    /// `None` if the call is not the program's own, or nothing is being recorded.
    #[inline(always)]
    pub fn begin_call(marker: &mut Marker) -> Option<Self> {
        if !process::may_record() {
            return None;
        }
        let thread = Self::existing().or_else(Self::create)?;
        thread.with(|state| {
            (!marker.is_inside(state.outer)).then(|| {
                state.outer = marker.plant();
                thread
            })
        })
    }

    #[inline(always)]
    pub fn end_call(self) {
        self.with(|state| state.outer = 0);
    }

    /// For a present that seems to come from inside another call. Only a present presents, so the
    /// program must have jumped out of that call, and nothing has overwritten its marker since.
    #[cold]
    pub fn recover(marker: &mut Marker) -> Option<Self> {
        let thread = Self::existing().filter(|thread| !thread.with(|state| state.is_presenting))?;
        thread.end_call();
        let thread = Self::begin_call(marker)?;
        thread.record(tag::MISSING, None, |out| out.put(b"it jumped out of the driver, and its calls until its next present looked like the driver's own"));
        Some(thread)
    }

    #[inline]
    pub fn with_recording<R>(self, action: impl FnOnce(&mut Option<Remembered>) -> R) -> R {
        self.with(|state| action(&mut state.recording))
    }

    pub fn with_cuda<R>(self, action: impl FnOnce(&mut Nesting) -> R) -> R {
        self.with(|state| action(&mut state.cuda))
    }

    pub fn own_stream(self) -> u32 {
        self.with(|state| *state.own_stream.get_or_insert_with(crate::core::marks::new_stream))
    }

    pub fn set_presenting(self, is_presenting: bool) {
        self.with(|state| state.is_presenting = is_presenting);
    }

    pub fn is_in_call() -> bool {
        Self::existing().is_some_and(|thread| thread.with(|state| Marker::new().is_inside(state.outer)))
    }

    /// The same without looking at the marker, so that it is safe in a signal handler and in a sandbox.
    /// After a jump out of the driver, it is wrong until the thread's next call.
    pub fn has_call_marker() -> bool {
        // SAFETY: the state is this thread's own. No reference is made, since one may be alive beneath.
        Self::existing()
            .is_some_and(|thread| unsafe { (&raw const (*thread.0.as_ptr()).outer).read_volatile() } != 0)
    }

    /// Whether the calling thread has noted anything of a pipeline.
    pub fn is_in_pipeline() -> bool {
        Self::existing().is_some_and(|thread| thread.with(|state| state.element_clock.has_run()))
    }

    /// Adds the thread's CPU time to the note if a reading is due.
    #[inline(always)]
    pub fn note(self, note: Note, texts: &[&[u8]]) {
        self.with(|state| state.note(note, texts));
    }

    /// Records the entry into a plain function, and returns whether that worked.
    #[inline(always)]
    pub fn enter<A: Arguments>(self, function: usize, arguments: A) -> bool {
        self.with(|state| {
            let mut ticks = state.clock.now();
            if ticks >= state.next_usage_ticks
                || state.stream.as_ref().and_then(|stream| stream.room(A::BYTES)).is_none()
            {
                ticks = state.get_ready(A::BYTES);
            }
            state.write(function as u16, ticks, arguments)
        })
    }

    #[inline(always)]
    pub fn leave<R: Scalar>(self, result: R) {
        let ticks = self.with(|state| {
            let ticks = state.clock.now();
            state.write(tag::LEAVE, ticks, (result,));
            ticks
        });
        self.account_for_call(ticks);
    }

    /// The same as `account_for`, just after a call. A long one is always followed by a reading.
    #[inline(always)]
    pub fn account_for_call(self, ticks: u64) {
        #[cold]
        fn read(thread: Thread) {
            thread.with(State::write_usage);
            waits::tell_call_site();
            if process::options().has(Options::CALLERS) {
                caller::tell(thread);
            }
        }
        if ticks >= self.with(|state| state.next_usage_ticks) {
            read(self);
        }
    }

    #[inline(always)]
    pub fn with_drawing<R>(self, action: impl FnOnce(&mut Drawing) -> R) -> R {
        self.with(|state| action(&mut state.cairo))
    }

    #[inline]
    pub fn now(self) -> u64 {
        self.with(|state| state.clock.now())
    }

    /// Writes the thread's CPU time if a reading is due at `ticks`.
    #[inline]
    pub fn account_for(self, ticks: u64) {
        self.with(|state| {
            if ticks >= state.next_usage_ticks {
                state.write_usage();
            }
        });
    }

    /// Writes a record of any size, stamped with `ticks` or else with the time when it is done.
    /// `fill` must not call the driver.
    #[inline]
    pub fn record(self, tag: u16, ticks: Option<u64>, fill: impl FnOnce(&mut RecordWriter)) -> Option<u64> {
        self.with(|state| state.record(tag, ticks, fill))
    }

    #[inline]
    pub fn context(self) -> Option<NonNull<Context>> {
        self.with(|state| state.context)
    }

    pub fn replace_context(self, context: Option<NonNull<Context>>) -> Option<NonNull<Context>> {
        self.with(|state| core::mem::replace(&mut state.context, context))
    }

    /// From now on the thread does work of the probe's own, which must not be taken for the program's.
    /// Returns whether it was doing some already.
    #[inline(never)]
    pub fn begin_own_work(self) -> bool {
        self.with(|state| state.own_work.begin(state.clock))
    }

    #[inline(never)]
    pub fn end_own_work(self) {
        self.with(|state| state.own_work.end(state.clock));
    }

    /// The same round one piece of work, which may be part of a larger one.
    pub fn charge_to_profiler(self, work: impl FnOnce()) {
        let was_working = self.begin_own_work();
        work();
        if !was_working {
            self.end_own_work();
        }
    }

    #[cold]
    pub fn count_lost_call(self) {
        self.with(|state| state.stream.as_ref().map(Stream::count_lost_call));
    }
}

impl State {
    #[inline(always)]
    fn write<A: Arguments>(&mut self, tag: u16, ticks: u64, body: A) -> bool {
        let Some(stream) = &mut self.stream else { return false };
        let Some(chunk) = stream.room(A::BYTES).or_else(|| stream.refill()) else { return false };
        // SAFETY: `chunk` is the current chunk and has room; even an empty one holds any scalars.
        unsafe {
            body.store(stream.body(chunk));
            stream.commit(chunk, Header { tag, body_bytes: A::BYTES, more: false, ticks });
        }
        true
    }

    /// Does all that could take time before a call, so that the call is not charged for it.
    #[cold]
    fn get_ready(&mut self, body_bytes: usize) -> u64 {
        if self.stream.is_none() || self.clock.now() >= self.next_usage_ticks {
            self.write_usage();
        }
        if let Some(stream) = &mut self.stream
            && stream.room(body_bytes).is_none()
        {
            stream.refill();
        }
        self.clock.now()
    }

    #[inline]
    fn record(&mut self, tag: u16, ticks: Option<u64>, fill: impl FnOnce(&mut RecordWriter)) -> Option<u64> {
        if self.stream.is_none() {
            self.write_usage();
        }
        let mut record = self.stream.as_mut()?.record(tag);
        fill(&mut record);
        let ticks = ticks.unwrap_or_else(|| self.clock.now());
        record.finish(ticks).then_some(ticks)
    }

    #[inline(always)]
    fn note(&mut self, mut note: Note, texts: &[&[u8]]) {
        let ticks = self.clock.now();
        if self.element_clock.is_due(ticks, self.clock) || note.mark == Mark::Clock {
            note.reading = Some(self.element_clock.read(self.clock));
        }
        let words = note.to_words();
        let [a, b, c, d, e, f] = words.map(u64::from_ne_bytes);
        // A push has no text, and is written as a plain call is.
        if !texts.is_empty() || !self.write(tag::PIPELINE, ticks, (a, b, c, d, e, f)) {
            self.record(tag::PIPELINE, Some(ticks), |out| {
                out.put(words.as_flattened());
                texts.iter().for_each(|text| out.put(text));
            });
        }
        if note.mark == Mark::Task {
            // GStreamer names the thread next.
            self.meter.expect_new_name();
        } else if note.reading.is_some() {
            self.write_name(false);
        }
    }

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
        let usage =
            Usage { probe_ticks: self.own_work.total_at(ticks), ..self.meter.read(stream.stalled_ns) };
        waits::share_usage(ticks, &usage);
        self.next_usage_ticks = ticks + usage::interval_ticks(self.clock);
        self.record(tag::USAGE, Some(ticks), |out| out.put(usage.to_words().as_flattened()));
        self.write_name(false);
    }

    fn write_name(&mut self, check_now: bool) {
        if let (Some(stream), Some(name)) = (&mut self.stream, self.meter.new_name(check_now)) {
            let mut record = stream.record(tag::THREAD_NAME);
            record.put(name);
            record.finish(self.clock.now());
        }
    }
}

/// Runs `action` to write records from outside a shim. It is told whether the thread is outside any
/// call; inside one, it may write anything but another call.
#[inline(always)]
pub fn with_thread(action: impl FnOnce(Thread, bool)) {
    let mut marker = Marker::new();
    let begun = Thread::begin_call(&mut marker);
    if let Some(thread) = begun.or_else(|| Thread::existing().filter(|_| process::may_record())) {
        action(thread, begun.is_some());
    }
    begun.into_iter().for_each(Thread::end_call);
}

/// Tells the recorder of a function that the program can now call unseen.
pub fn note_unrecorded(name: &[u8]) {
    with_thread(|thread, _| _ = thread.record(tag::UNRECORDED, None, |out| out.put(name)));
}

/// The destructor of the thread's key.
///
/// # Safety
/// `state` is the calling thread's own.
pub unsafe extern "C" fn finish(state: *mut c_void) {
    let _errno = KeepErrno::new();
    thread_slot::set(core::ptr::null_mut());
    // SAFETY: the block came from `create`, and nothing refers to it now.
    let mut state = unsafe {
        let owned = state.cast::<State>().read();
        libc::free(state);
        owned
    };
    if state.stream.is_some() {
        if state.element_clock.has_run() {
            state.note(Note { mark: Mark::Clock, object: 0, values: [0; 3], reading: None }, &[]);
        }
        state.write_name(true);
        state.record(tag::THREAD_END, None, |_| {});
    }
    if let Some(stream) = state.stream {
        stream.close();
    }
}

/// In the child of a fork, lets go of the parent's chunk.
pub fn forget_parent() {
    if let Some(thread) = Thread::existing() {
        thread.with(|state| {
            state.stream = None;
            state.meter = Default::default();
            state.next_usage_ticks = 0;
            state.context = None;
            state.element_clock = Default::default();
        });
    }
}
