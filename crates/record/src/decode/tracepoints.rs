//! Pairs the marks of a process's command streams into ranges, and joins the GPU's timestamps to
//! them when those arrive.
//!
//! The probe sends three things for each context or queue: the beginnings and ends of ranges, a mark
//! for each timestamp that it gives the GPU to write, and, frames later, the timestamps' values in the
//! same order. A range keeps the first stamp after its beginning and the last before its end. It waits
//! in a queue until both have values, so that ranges are written in the order in which they ended.
//!
//! Drivers do give wrong timestamps. One that lies before it was asked for, or after it was read, makes
//! the range's GPU time unavailable, and never becomes a number.
//!
//! Some Vulkan devices cannot read their clock for the host. Their stamps are placed as early as they can be:
//! with the least offset between the clocks that puts no work before its submit. That is right to within the
//! driver's latency once any submit has found the GPU idle. Durations come from the GPU's clock alone.

use crate::decode::declared;
use framelight_capture::{
    EventKind, Fact, FrameNumber, GpuTime, Range, RangeKind, ThreadWriter, Unavailable, Writer,
};
use framelight_gpu_queries::{Gap, Ledger};
use framelight_wire::tracepoint::{Mark, Point, Scope, no_result, stamp};
use std::cell::Cell;
use std::collections::{BTreeMap, VecDeque};
use std::io::Write;
use std::rc::Rc;

/// The two clocks are compared once a second, and may drift apart by this much in between.
const CLOCK_SLACK_NS: u64 = 2_000_000;
/// Labels that are nested deeper than this are left out.
const DEEPEST: usize = 64;
/// A context whose results never come holds up no more ranges than this, or twice as many for a frame.
const MOST_WAITING: usize = 131_072;

type Reading = Result<u64, Unavailable>;

struct Stamp {
    written_ns: u64,
    /// The capture's clock and the GPU's, at one moment before it was written.
    calibration: Option<(u64, u64)>,
    /// When its submit began.
    submitted_ns: u64,
    is_spoilt: Cell<bool>,
    /// Only where there is no calibration.
    uncalibrated: Cell<Option<Uncalibrated>>,
    reading: Cell<Option<Reading>>,
}

#[derive(Clone, Copy)]
struct Uncalibrated {
    gpu_ns: u64,
    read_ns: u64,
}

/// A stretch of work, by its two stamps.
type Stamps = (Rc<Stamp>, Rc<Stamp>);

/// Its start and its duration, once both stamps are settled.
fn between((start, end): &Stamps) -> Option<Result<(u64, u64), Unavailable>> {
    let (start_ns, end_ns) = match (start.reading.get()?, end.reading.get()?) {
        (Ok(start_ns), Ok(end_ns)) => (start_ns, end_ns),
        (Err(reason), _) | (_, Err(reason)) => return Some(Err(reason)),
    };
    let duration_ns = match (start.uncalibrated.get(), end.uncalibrated.get()) {
        (Some(first), Some(last)) => {
            let longest_ns = last.read_ns.saturating_sub(start.submitted_ns) + CLOCK_SLACK_NS;
            Some(last.gpu_ns.wrapping_sub(first.gpu_ns)).filter(|&duration_ns| duration_ns <= longest_ns)
        }
        _ => end_ns.checked_sub(start_ns),
    };
    Some(duration_ns.map(|duration_ns| (start_ns, duration_ns)).ok_or(Unavailable::Impossible))
}

struct Open {
    scope: Scope,
    range: Range,
    first_stamp: Option<Rc<Stamp>>,
}

struct Waiting {
    range: Range,
    stamps: Option<Stamps>,
    batches: Batches,
}

/// The batches of a frame: those whose stamps are still to come, and the sum of the others.
struct Batches {
    awaited: VecDeque<Stamps>,
    busy_ns: Reading,
}

impl Default for Batches {
    fn default() -> Self {
        Self { awaited: VecDeque::new(), busy_ns: Ok(0) }
    }
}

impl Batches {
    fn sum_those_ready(&mut self) {
        while let Some(time) = self.awaited.front().and_then(between) {
            self.busy_ns = self.busy_ns.and_then(|sum| Ok(sum + time?.1));
            self.awaited.pop_front();
        }
    }
}

#[derive(Default)]
struct Stream {
    open: Vec<Open>,
    labels_too_deep: u64,
    batches: Batches,
    waiting: VecDeque<Waiting>,
    outstanding: VecDeque<Rc<Stamp>>,
    last_stamp: Option<Rc<Stamp>>,
    /// The time of the latest result. A GPU runs one stream's commands in order.
    latest_ns: u64,
    calibration: Option<(u64, u64)>,
    /// With no calibration: the capture's clock and the GPU's, at what is taken to be one moment.
    estimate: Option<(u64, u64)>,
    /// When the last submit began.
    submitted_ns: u64,
    has_no_timers: bool,
    draws: u64,
    /// Only in a pass of a profile.
    ledger: Option<Ledger>,
}

impl Stream {
    fn begin(&mut self, scope: Scope, label: &[u8], mut range: Range) {
        if scope == Scope::Label && self.open.len() > DEEPEST {
            self.labels_too_deep += 1;
            return;
        }
        if scope != Scope::Label {
            self.abandon(scope, range.start_ns);
        }
        if scope == Scope::Submit {
            self.submitted_ns = range.start_ns;
        }
        let mut labels = self.open.iter().filter(|open| open.scope == Scope::Label);
        let name =
            if scope == Scope::Label { String::from_utf8_lossy(label) } else { range.kind.name().into() };
        (range.path, range.depth) = match labels.next_back().filter(|_| scope != Scope::Frame) {
            Some(parent) => (format!("{}/{name}", parent.range.path), parent.range.depth + 1),
            None => (name.into_owned(), 0),
        };
        if let Some(ledger) = &mut self.ledger
            && scope != Scope::Batch
        {
            ledger.begin(range.id);
        }
        self.open.push(Open { scope, range, first_stamp: None });
    }

    /// Only labels nest, and no pass outlasts its submit. A range that is still open when it cannot be was
    /// ended by a command that the probe did not see, and has no last stamp.
    fn abandon(&mut self, scope: Scope, time_ns: u64) {
        if let Some(open) = self.open.iter_mut().find(|open| open.scope == scope) {
            open.first_stamp = None;
            open.range.gpu = Err(Unavailable::NoTimers);
            self.end(scope, time_ns);
        }
    }

    fn end(&mut self, scope: Scope, time_ns: u64) {
        if scope == Scope::Submit {
            self.abandon(Scope::Pass, time_ns);
        }
        if scope == Scope::Label && self.labels_too_deep > 0 {
            self.labels_too_deep -= 1;
            return;
        }
        let Some(place) = self.open.iter().rposition(|open| open.scope == scope) else { return };
        let Open { mut range, first_stamp, .. } = self.open.remove(place);
        let stamps = first_stamp.zip(self.last_stamp.clone());
        if scope == Scope::Batch {
            if let Some(stamps) = stamps {
                self.batches.awaited.push_back(stamps);
            }
            return self.batches.sum_those_ready();
        }
        if let Some(ledger) = &mut self.ledger {
            ledger.end(range.id);
        }
        range.duration_ns = Some(time_ns.saturating_sub(range.start_ns));
        range.draws = self.draws.saturating_sub(range.draws).min(u32::MAX.into());
        let batches =
            if scope == Scope::Frame { std::mem::take(&mut self.batches) } else { Batches::default() };
        self.waiting.push_back(Waiting { range, stamps, batches });
    }

    fn stamp(&mut self, is_before_work: bool, outcome: u64, time_ns: u64) {
        let was_written = outcome == stamp::WRITTEN;
        let failure = if self.has_no_timers || outcome == stamp::NOT_ALLOWED {
            Unavailable::NoTimers
        } else {
            Unavailable::TooMany
        };
        let reading = Cell::new((!was_written).then_some(Err(failure)));
        let stamp = Rc::new(Stamp {
            written_ns: time_ns,
            calibration: self.calibration,
            submitted_ns: self.submitted_ns,
            is_spoilt: false.into(),
            uncalibrated: Cell::new(None),
            reading,
        });
        if was_written {
            self.outstanding.push_back(stamp.clone());
        }
        if is_before_work {
            for open in &mut self.open {
                open.first_stamp.get_or_insert_with(|| stamp.clone());
            }
        }
        self.last_stamp = Some(stamp);
    }

    /// Where a stamp lies on the capture's clock, on a device that has no calibration.
    fn estimate(&mut self, stamp: &Stamp, gpu_ns: u64, time_ns: u64) -> u64 {
        let placed_ns = self
            .estimate
            .and_then(|(own_ns, its_ns)| own_ns.checked_add_signed(gpu_ns.wrapping_sub(its_ns) as i64));
        // The clocks drift apart, and the estimate is moved no further than it must be.
        let placed_ns = placed_ns.unwrap_or(0).max(stamp.submitted_ns).min(time_ns);
        self.estimate = Some((placed_ns, gpu_ns));
        placed_ns
    }

    /// A stamp must lie between the time when it was written and the time when it was read.
    fn result(&mut self, gpu_ns: u64, time_ns: u64) {
        let Some(stamp) = self.outstanding.pop_front() else { return };
        if self.calibration.is_none() && !stamp.is_spoilt.get() {
            stamp.uncalibrated.set(Some(Uncalibrated { gpu_ns, read_ns: time_ns }));
            stamp.reading.set(Some(Ok(self.estimate(&stamp, gpu_ns, time_ns))));
            return;
        }
        // The clocks are compared only now and then, so after a pause the later comparison is the nearer.
        let calibrations = stamp.calibration.into_iter().chain(self.calibration);
        let ns = calibrations
            .min_by_key(|&(own_ns, _)| own_ns.abs_diff(stamp.written_ns))
            .and_then(|(own_ns, its_ns)| own_ns.checked_add_signed(gpu_ns.wrapping_sub(its_ns) as i64));
        let possible =
            stamp.written_ns.max(self.latest_ns).saturating_sub(CLOCK_SLACK_NS)..=time_ns + CLOCK_SLACK_NS;
        let reading = match ns.filter(|ns| possible.contains(ns)) {
            _ if stamp.is_spoilt.get() => Err(Unavailable::Disjoint),
            None => Err(Unavailable::Impossible),
            // A new calibration can step back a little, and children must stay inside their parents.
            Some(ns) => {
                self.latest_ns = self.latest_ns.max(ns).max(stamp.written_ns);
                Ok(self.latest_ns)
            }
        };
        stamp.reading.set(Some(reading));
    }

    fn give_up(&mut self, reason: Unavailable) {
        for stamp in self.outstanding.drain(..) {
            stamp.reading.set(Some(Err(reason)));
        }
    }

    /// A frame that was never presented is no frame, but a label that was never closed is a range.
    fn close(&mut self) {
        self.give_up(Unavailable::Unfinished);
        if let Some(ledger) = &mut self.ledger {
            ledger.close();
        }
        for Open { mut range, .. } in
            self.open.drain(..).filter(|open| !matches!(open.scope, Scope::Frame | Scope::Batch))
        {
            range.draws = self.draws.saturating_sub(range.draws).min(u32::MAX.into());
            range.gpu = Err(Unavailable::Unfinished);
            self.waiting.push_back(Waiting { range, stamps: None, batches: Batches::default() });
        }
    }

    /// The oldest range, if its GPU time is settled.
    fn next_range(&mut self) -> Option<Range> {
        let count = self.waiting.len();
        let Waiting { range, stamps, batches } = self.waiting.front_mut()?;
        let is_overdue = count > if range.kind == RangeKind::Frame { 2 * MOST_WAITING } else { MOST_WAITING };
        if let Some(stamps) = stamps {
            let time = between(stamps).or(is_overdue.then_some(Err(Unavailable::TooMany)))?;
            batches.sum_those_ready();
            range.gpu = time.and_then(|(start_ns, duration_ns)| {
                let busy_ns = if range.kind == RangeKind::Frame {
                    batches.busy_ns?.min(duration_ns)
                } else {
                    duration_ns
                };
                Ok(GpuTime { start_ns, duration_ns, busy_ns })
            });
        }
        self.waiting.pop_front().map(|waiting| waiting.range)
    }

    fn write_settled(&mut self, thread: &mut ThreadWriter, writer: &mut Writer<impl Write>) {
        while let Some(range) = self.next_range() {
            writer.event(thread, EventKind::Range(range.into()));
        }
        if let Some(ledger) = &mut self.ledger {
            for settled in ledger.take_settled() {
                writer.event(
                    thread,
                    EventKind::Counts(framelight_vocabulary::counts_of(&ledger.counters, settled).into()),
                );
            }
        }
    }

    /// Takes a mark about counters, which mean something only in a pass of a profile.
    fn count(&mut self, mark: Mark, value: u64, text: &[u8]) {
        let Some(ledger) = &mut self.ledger else { return };
        match mark {
            Mark::BeginSegment => ledger.begin_segment(),
            Mark::EndSegment => ledger.end_segment(),
            Mark::NoSegment => ledger.spoil(Gap::from_number(value)),
            Mark::Dispatch => ledger.add_dispatch(),
            Mark::Counts => ledger.settle(&framelight_gpu_queries::from_bytes(text)),
            _ => {}
        }
    }
}

#[derive(Default)]
pub struct Tracepoints(BTreeMap<u32, Stream>);

impl Tracepoints {
    pub fn add(
        &mut self,
        thread: &mut ThreadWriter,
        time_ns: u64,
        point: Point,
        text: &[u8],
        writer: &mut Writer<impl Write>,
    ) {
        let Point { mark, stream: queue, value } = point;
        let stream = self.0.entry(queue).or_default();
        let id = thread.id();
        if matches!(mark, Mark::Begin(_) | Mark::End(_) | Mark::Close) {
            stream.draws = value;
        }
        match mark {
            Mark::Begin(scope) => {
                let kind = match scope {
                    Scope::Frame | Scope::Batch => RangeKind::Frame,
                    Scope::Label => RangeKind::Label,
                    Scope::Pass => RangeKind::Pass,
                    Scope::Draw => RangeKind::Draw,
                    Scope::Submit => RangeKind::Submit,
                    Scope::Dispatch => RangeKind::Dispatch,
                };
                if scope == Scope::Submit {
                    // The id before a submit's is left for its frame, should submits be the frames.
                    writer.next_range_id();
                }
                let range = Range {
                    id: if scope == Scope::Batch { 0 } else { writer.next_range_id() },
                    kind,
                    path: String::new(),
                    depth: 0,
                    queue,
                    tid: id.tid,
                    frame: FrameNumber(0),
                    progress: writer.progress(id.pid),
                    first_call: writer.next_call(),
                    start_ns: time_ns,
                    duration_ns: None,
                    draws: value,
                    gpu: Err(Unavailable::NoWork),
                    drawn: None,
                };
                stream.begin(scope, text, range);
            }
            Mark::End(scope) => {
                // Another surface may have been presented meanwhile. This frame is the one that ends now.
                for open in stream.open.iter_mut().filter(|open| scope == Scope::Frame && open.scope == scope)
                {
                    open.range.progress = writer.progress(id.pid);
                }
                stream.end(scope, time_ns);
            }
            Mark::StampBeforeWork | Mark::StampAfterWork => {
                stream.stamp(mark == Mark::StampBeforeWork, value, time_ns)
            }
            Mark::Result => stream.result(value, time_ns),
            Mark::NoResult => {
                if let Some(stamp) = stream.outstanding.pop_front() {
                    let reason =
                        if value == no_result::NO_ROOM { Unavailable::TooMany } else { Unavailable::Lost };
                    stamp.reading.set(Some(Err(reason)));
                }
            }
            Mark::Calibration => stream.calibration = Some((time_ns, value)),
            Mark::Disjoint => {
                for stamp in &stream.outstanding {
                    stamp.is_spoilt.set(true);
                }
            }
            Mark::NoTimers => {
                stream.has_no_timers = true;
                stream.give_up(Unavailable::NoTimers);
                writer
                    .fact(Fact::NoTimers { pid: id.pid, reason: String::from_utf8_lossy(text).into_owned() });
            }
            Mark::Close => stream.close(),
            Mark::Counters => {
                stream.ledger.get_or_insert_default().counters = declared::counters(text, value, writer)
            }
            Mark::NoCounters => {
                writer.fact(Fact::NoCounters { reason: String::from_utf8_lossy(text).into() })
            }
            Mark::BeginSegment | Mark::EndSegment | Mark::NoSegment | Mark::Dispatch | Mark::Counts => {
                stream.count(mark, value, text)
            }
        }
        stream.write_settled(thread, writer);
        if mark == Mark::Close {
            self.0.remove(&queue);
        }
    }

    /// Ends the frame's range and begins another, on each stream that has flushed some work and begun no more.
    pub fn cut_frames(&mut self, thread: &mut ThreadWriter, time_ns: u64, writer: &mut Writer<impl Write>) {
        let mut ready = Vec::new();
        for (&number, stream) in &self.0 {
            let has_work =
                stream.open.iter().any(|open| open.scope == Scope::Frame && open.first_stamp.is_some());
            if has_work && stream.open.iter().all(|open| open.scope != Scope::Batch) {
                ready.push((number, stream.draws));
            }
        }
        for (stream, value) in ready {
            for mark in [Mark::End(Scope::Frame), Mark::Begin(Scope::Frame)] {
                self.add(thread, time_ns, Point { mark, stream, value }, &[], writer);
            }
        }
    }

    pub fn finish(self, thread: &mut ThreadWriter, writer: &mut Writer<impl Write>) {
        for mut stream in self.0.into_values() {
            stream.close();
            stream.write_settled(thread, writer);
        }
    }
}
