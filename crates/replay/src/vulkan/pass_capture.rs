//! Writes the capture of a pass, from the capture that was replayed and the probe's recording of that replay.
//!
//! The recording has the ranges and their counters, but its calls are the replay's own, and its frames count from 0.
//! So the pass takes the original's calls and frames, with the times that they took in the replay, and puts the
//! ranges among them. Set-up and frames that were not asked for go into pauses, and their ranges are dropped.

use crate::tape::Tape;
use crate::{Error, Frames};
use framelight_capture::{
    CallId, Capture, Command, Context, Copier, Counts, Ending, EventKind, Fact, FrameNumber, Range,
    RangeKind, Recording, ThreadId, Usage,
};
use rustc_hash::FxHashMap;
use std::fs::File;
use std::io::BufWriter;
use std::ops::ControlFlow;
use std::path::Path;

/// A call that has been written.
struct Written {
    id: CallId,
    thread: ThreadId,
    start_ns: u64,
    end_ns: u64,
}

struct Merger<'a> {
    copier: Copier<'a, BufWriter<File>>,
    /// The recording's ranges by its own frames, and their counters by range.
    ranges: FxHashMap<FrameNumber, Vec<Range>>,
    counts: FxHashMap<u64, Counts>,
    /// The recording's number for the frame that is being written, and the calls of that frame so far.
    replayed_frame: FrameNumber,
    calls: Vec<Written>,
    end_of_last_ns: u64,
    /// When the use of the CPU was last written, unless a pause has come since.
    usage_ns: Option<u64>,
}

impl<'a> Merger<'a> {
    fn new(copier: Copier<'a, BufWriter<File>>, recorded: &Capture) -> Self {
        let mut ranges = FxHashMap::<_, Vec<_>>::default();
        let mut counts = FxHashMap::default();
        for event in recorded.blocks().flat_map(|block| block.events) {
            match event.kind {
                EventKind::Range(range) => ranges.entry(range.frame).or_default().push(*range),
                EventKind::Counts(own) => {
                    counts.insert(own.range, *own);
                }
                _ => {}
            }
        }
        Self {
            copier,
            ranges,
            counts,
            replayed_frame: FrameNumber(0),
            calls: Vec::new(),
            end_of_last_ns: 0,
            usage_ns: None,
        }
    }

    /// Takes in what the probe learnt of the device and its counters.
    fn copy_facts(&mut self, recorded: &Capture, pid: u32) {
        let facts = recorded.facts();
        let writer = &mut self.copier.writer;
        for context in &facts.contexts {
            writer.fact(Fact::Context(Context { pid, ..context.clone() }));
        }
        for metric in facts.metrics.values() {
            writer.fact(Fact::Metric(metric.clone()));
        }
        for reason in &facts.no_counters {
            writer.fact(Fact::NoCounters { reason: reason.clone() });
        }
        for (_, reason) in &facts.no_timers {
            writer.fact(Fact::NoTimers { pid, reason: reason.clone() });
        }
    }

    /// Writes the ranges of the current frame, each with the call during which it began.
    fn write_ranges(&mut self) {
        // Calls that only set the frame up have been given no time.
        let first_timed = self.calls.iter().find(|call| call.end_ns > call.start_ns);
        let frame_start_ns = first_timed.map_or(0, |call| call.start_ns);
        for range in self.ranges.remove(&self.replayed_frame).unwrap_or_default() {
            let place = self.calls.partition_point(|call| call.end_ns < range.start_ns);
            let Some(&Written { id, thread, .. }) = self.calls.get(place).or(self.calls.last()) else {
                return;
            };
            if range.kind == RangeKind::Submit {
                self.copier
                    .event(thread, EventKind::Submit { queue: range.queue.into(), draws: range.draws });
            }
            // A frame's range begins as the one before ends, which may be before a pause.
            let start_ns = range.start_ns.max(frame_start_ns);
            let duration_ns = range.duration_ns.map(|ns| ns.saturating_sub(start_ns - range.start_ns));
            let progress = self.copier.writer.progress(thread.pid);
            let counts = self.counts.remove(&range.id);
            let placed = Range { tid: thread.tid, first_call: id, progress, start_ns, duration_ns, ..range };
            self.copier.event(thread, EventKind::Range(placed.into()));
            if let Some(counts) = counts {
                self.copier.event(thread, EventKind::Counts(counts.into()));
            }
        }
    }

    /// Tells that the thread has run, or has slept, for all the time since the last such event.
    fn write_usage(&mut self, thread: ThreadId, time_ns: u64, has_slept: bool) {
        let last_ns = self.usage_ns.replace(time_ns).unwrap_or(time_ns);
        let cpu_ns = if has_slept { 0 } else { time_ns.saturating_sub(last_ns) };
        let usage = Usage { time_ns, cpu_ns, sleeps: has_slept.into(), ..Usage::default() };
        self.copier.event(thread, EventKind::Usage(usage));
    }

    fn add(&mut self, command: &Command, [start_ns, end_ns]: [u64; 2], is_measured: bool) {
        let writer = &mut self.copier.writer;
        writer.skip_to_frame(command.thread.pid, command.frame);
        if is_measured {
            writer.resume(start_ns);
            if command.has_id {
                self.calls.push(Written { id: writer.next_call(), thread: command.thread, start_ns, end_ns });
            }
            self.end_of_last_ns = end_ns;
        } else {
            writer.pause(self.end_of_last_ns);
            self.calls.clear();
            self.usage_ns = None;
        }
        if is_measured && end_ns > start_ns && (self.usage_ns.is_none() || command.presents.is_some()) {
            self.write_usage(command.thread, start_ns, false);
        }
        if command.presents.is_some() {
            self.write_ranges();
            self.replayed_frame += 1;
            self.calls.clear();
        }
        let ending = match command.ending {
            Ending::Added => Ending::Added,
            _ => Ending::Returned { duration_ns: end_ns.saturating_sub(start_ns) },
        };
        self.copier.copy(&Command { start_ns, ending, ..*command });
        // The replay waits for the GPU at the end of each frame.
        if is_measured && command.presents.is_some() {
            self.write_usage(command.thread, end_ns, true);
        }
    }
}

/// `times_ns` has the start and the end of each command that was replayed, by `CLOCK_MONOTONIC`.
pub fn write(
    original: &Capture,
    pid: u32,
    frames: Option<&Frames>,
    recorded: &Capture,
    times_ns: &[[u64; 2]],
    out: &Path,
) -> Result<(), Error> {
    let failed = |cause| Error::writing(out, cause);
    let Recording { origin_monotonic_ns, origin_unix_ns, .. } = recorded.facts().recording;
    let mut recording =
        Recording { origin_monotonic_ns, origin_unix_ns, ..original.facts().recording.clone() };
    recording.trimmed |= frames.is_some();
    recording.follows_waits = false;
    let copier = File::create(out)
        .and_then(|file| Copier::new(original, pid, recording.clone(), BufWriter::new(file)))
        .map_err(failed)?;
    let mut merger = Merger::new(copier, recorded);
    merger.copy_facts(recorded, pid);

    let mut times_ns = times_ns.iter();
    let mut first_thread = None;
    Tape::new(original, pid).play(|command, place| {
        let Some(times_ns) = times_ns.next() else { return Ok(ControlFlow::Break(())) };
        let is_measured = !place.is_in_pause() && frames.is_none_or(|frames| frames.contains(command.frame));
        merger.add(command, times_ns.map(|ns| ns.saturating_sub(origin_monotonic_ns)), is_measured);
        // A replay needs the program's own times to tell how the waits of several threads overlapped.
        recording.replayable &= *first_thread.get_or_insert(command.thread) == command.thread;
        Ok(ControlFlow::Continue(()))
    })?;
    merger.write_ranges();
    merger.copier.writer.fact(Fact::Recording(recording));
    merger.copier.writer.finish().map_err(failed)?;
    Ok(())
}
