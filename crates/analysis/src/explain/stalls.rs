//! Says what an element was doing while it held a pipeline up.
//!
//! The stall is treated as a frame that ends when the element lets go of its thread: the same walk follows its
//! waits to the thread that was at work, and the same clues name the function.

use super::blame::{Blame, span_of_clues};
use super::clues::{ClueReader, Clues};
use super::place::Place;
use super::sentence::stall_phrase;
use crate::cause::Cause;
use crate::gstreamer::{Burst, Pipeline};
use crate::threads::{CallTime, Histories, History, Path, critical_path};
use crate::units::duration;
use framelight_capture::{Block, Capture, EventKind, Facts, ThreadId, ThreadState, Wait};
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A thread that got less than one part in this many of a core was starved, whatever it had to do.
const LEAST_SHARE_OF_CORE: u64 = 10;

/// The waits and states of the threads in some blocks.
#[derive(Default)]
pub struct ThreadHistories(FxHashMap<ThreadId, History>);

impl ThreadHistories {
    pub fn add_block(&mut self, block: &Block) {
        for event in &block.events {
            let EventKind::Slice(slice) = &event.kind else { continue };
            let thread = block.threads[usize::from(event.thread)];
            if let Some(wait) = Wait::from_slice(slice) {
                // Calls are not read here, so a driver's wait is followed like any other.
                self.0.entry(thread).or_default().add_wait(Wait { in_call: false, ..wait });
            } else if let Some(state) = ThreadState::from_slice(slice) {
                self.0.entry(thread).or_default().add_state(state);
            }
        }
    }

    pub fn forget_before(&mut self, ns: u64) {
        for history in self.0.values_mut() {
            history.forget_before(ns);
        }
        self.0.retain(|_, history| !history.is_empty());
    }
}

impl Histories for ThreadHistories {
    fn of(&self, thread: ThreadId) -> Option<(&History, CallTime)> {
        Some((self.0.get(&thread)?, CallTime::default()))
    }
}

struct Explanation {
    /// As in "slept in `load` (assets.c:12)".
    doing: String,
    place: Place,
}

fn explain_stall(
    thread: ThreadId,
    span_ns: Range<u64>,
    path: &Path,
    facts: &Facts,
    clues: &Clues,
) -> Option<Explanation> {
    let time = path.time();
    let (mut cause, _) = *time.ranked().first().filter(|(cause, _)| *cause != Cause::Unknown)?;
    // On a busy machine, code that runs for long also waits for a processor, and the code is what to change.
    if cause == Cause::Preempted && time[Cause::AppCpu] > time[Cause::Preempted] / LEAST_SHARE_OF_CORE {
        cause = Cause::AppCpu;
    }
    let mut blame = Blame::unplaced(cause, thread, time[cause], span_ns).placed(Some(path), facts, clues);
    // The probe starts a pipeline's threads, so its code at the foot of a stack is no recorded call.
    if matches!(cause, Cause::AppCpu | Cause::Preempted) && blame.wait.is_none() {
        let stacks: Vec<_> =
            blame.samples(clues).iter().map(|sample| (sample.weight_ns, &sample.stack[..])).collect();
        blame.place = Place::of(facts, &stacks);
    }
    let mut doing = stall_phrase(facts, &blame);
    if cause != Cause::Preempted && time[Cause::Preempted] > time.total() / 4 {
        doing +=
            &format!("; {} of that went to {}", duration(time[Cause::Preempted]), Cause::Preempted.phrase());
    }
    Some(Explanation { doing, place: blame.place })
}

fn put_in_words(burst: &mut Burst, pipeline: &Pipeline, explanation: Option<Explanation>) {
    burst.sentence = pipeline.describe_burst(burst, explanation.as_ref().map(|known| known.doing.as_str()));
    if let Some(Explanation { place, .. }) = explanation {
        burst.function = place.function().map(|symbol| symbol.label().into_owned());
        burst.stack = place.joined();
    }
}

/// Gives a burst its sentence, in a capture that is still being written.
pub fn explain_burst(
    burst: &mut Burst,
    pipeline: &Pipeline,
    facts: &Facts,
    threads: &ThreadHistories,
    clues: &Clues,
) {
    let explanation = burst.stall().and_then(|(thread, span_ns)| {
        let path = critical_path(threads, thread, span_ns.clone());
        explain_stall(thread, span_ns, &path, facts, clues)
    });
    put_in_words(burst, pipeline, explanation);
}

/// Gives each of the pipeline's bursts and stalls its sentence. The blocks round each stall are read again.
pub fn explain_bursts(capture: &Capture, pipeline: &mut Pipeline) {
    let facts = capture.facts();
    let mut reader = ClueReader::new(capture);
    let mut explain = |(thread, span_ns): (ThreadId, Range<u64>)| {
        let mut threads = ThreadHistories::default();
        for block in
            capture.blocks_telling_of(&span_ns).into_iter().filter_map(|number| capture.block(number))
        {
            threads.add_block(&block);
        }
        let path = critical_path(&threads, thread, span_ns.clone());
        let clues = reader.clues(&span_of_clues(span_ns.clone(), Some(&path)));
        explain_stall(thread, span_ns, &path, facts, &clues)
    };
    let mut bursts = std::mem::take(&mut pipeline.bursts);
    for burst in &mut bursts {
        let explanation = burst.stall().and_then(&mut explain);
        put_in_words(burst, pipeline, explanation);
    }
    pipeline.bursts = bursts;
    let mut stalls = std::mem::take(&mut pipeline.stalls);
    for stall in &mut stalls {
        // A wait is recorded when it ends, so nothing tells what an unfinished stall did.
        let explanation = if stall.has_ended { explain(stall.thread_and_span()) } else { None };
        stall.sentence =
            pipeline.describe_stall(stall, explanation.as_ref().map(|known| known.doing.as_str()));
    }
    pipeline.stalls = stalls;
}
