//! A frame with all that shows why it took as long as it did.

use super::blame::Blame;
use super::clues::{ClueReader, Clues};
use super::compiled::Compiled;
use super::guilty_calls::{GuiltyCalls, frame_of_fence, long_spans};
use super::place::Place;
use super::sentence::{self, Details};
use crate::calls::{caller_of, describe, with_call};
use crate::cause::{Cause, Times};
use crate::frames::{Frame, Phase, Span};
use crate::handles::Labels;
use crate::threads::samples::{self, HotFunction};
use crate::units;
use framelight_capture::{CallId, Capture, Facts, FrameNumber, Symbol, ThreadId};
use serde::Serialize;
use std::ops::{Deref, Range};

const MOST_EVIDENCE: usize = 3;
const CALL_CHARACTERS: usize = 300;
/// A path with more segments than this is shown by its longest.
const MOST_SEGMENTS: usize = 500;

#[derive(Serialize, ts_rs::TS)]
pub struct ExplainedFrame {
    pub pid: u32,
    pub tid: u32,
    pub thread_name: Option<String>,
    pub surface: u64,
    pub frame: FrameNumber,
    pub start_ns: u64,
    pub dur_ns: Option<u64>,
    pub idle_ns: u64,
    /// From the end of any pause. The frame is judged by this.
    pub active_ns: Option<u64>,
    pub gpu_ns: Option<u64>,
    pub calls: u64,
    pub draws: u64,
    pub first_call: CallId,
    pub last_call: CallId,
    pub slow: bool,
    pub startup: bool,
    pub phase: Phase,
    pub displayed_ns: Option<u64>,
    pub dropped: Option<bool>,
    /// That of the earliest input that it answers.
    pub input_latency_ns: Option<u64>,
    /// For a frame that is not slow, the largest part of its time.
    pub cause: Cause,
    #[serde(flatten)]
    pub source: Source,
    /// For a slow frame: the usual length of its neighbours, and what `cause` usually takes in them.
    pub typical_ns: Option<u64>,
    pub usual_ns: Option<u64>,
    /// How many surfaces the same stall held up.
    pub windows: u32,
    pub time_ns: Times,
    pub sentence: String,
    pub summary: String,
    /// The function with the most samples, if the cause is `app-cpu` and there are any.
    pub busiest: Option<HotFunction>,
    /// What took longest to compile, if that is the cause.
    pub compiled: Option<Compiled>,
    pub advice: String,
    /// From the presenter to the thread that spent the time.
    pub chain: Vec<ChainLink>,
    /// In order of time.
    pub path: Vec<PathSegment>,
    /// The longest first.
    pub evidence: Vec<Evidence>,
}

/// Where a frame's cause lay.
#[derive(Serialize, ts_rs::TS)]
pub struct Source {
    pub cause_pid: u32,
    pub cause_tid: u32,
    /// The frame whose work it was: an earlier one, if the GPU was still busy with that.
    pub cause_frame: FrameNumber,
    pub cause_stack: Option<String>,
    pub cause_detail: Option<String>,
    pub cause_range: Option<String>,
}

#[derive(Serialize, ts_rs::TS)]
pub struct ChainLink {
    pub pid: u32,
    pub tid: u32,
    pub thread: Option<String>,
    pub process: Option<String>,
    /// Its time waiting for the next link or, for the last, in the frame's cause.
    pub ns: u64,
    pub doing: String,
    pub start_ns: u64,
    pub end_ns: u64,
    /// The outermost first.
    pub stack: Vec<StackFrame>,
}

#[derive(Serialize, ts_rs::TS)]
pub struct StackFrame {
    pub function: Option<String>,
    pub library: String,
    pub file: Option<String>,
    pub line: Option<u32>,
    pub text: String,
}

#[derive(Serialize, ts_rs::TS)]
pub struct PathSegment {
    pub pid: u32,
    pub tid: u32,
    pub start_ns: u64,
    pub end_ns: u64,
    pub cause: Cause,
}

#[derive(Serialize, ts_rs::TS)]
pub struct Evidence {
    pub call: CallId,
    pub name: String,
    /// Whether the time lay in the program's own code after the call, and not in the call.
    pub after: bool,
    pub dur_ns: u64,
    pub text: String,
    pub caller: Option<String>,
}

impl ExplainedFrame {
    /// For many frames, an [`Explainer`] is quicker.
    pub fn new(capture: &Capture, labels: &Labels, frame: &Frame) -> Self {
        Explainer::new(capture, &labels).explain(frame)
    }
}

/// The sentence for a frame of a capture that is still being written. It cannot count calls.
pub fn live_sentence(frame: &Frame, facts: &Facts, clues: &Clues) -> String {
    let gpu_frame = frame.slow.as_ref().and_then(|slow| slow.gpu_frame).map(|(number, _)| number);
    let details =
        Details { gpu_frame: gpu_frame.filter(|&number| number != frame.number), ..Details::default() };
    sentence::sentence(frame, facts, &Blame::of(frame, facts, clues), &details)
}

pub struct Explainer<'a> {
    capture: &'a Capture,
    /// They may be read only when they are first needed.
    labels: &'a dyn Deref<Target = Labels>,
    reader: ClueReader<'a>,
}

impl<'a> Explainer<'a> {
    pub fn new(capture: &'a Capture, labels: &'a dyn Deref<Target = Labels>) -> Self {
        Self { capture, labels, reader: ClueReader::new(capture) }
    }

    /// Only where the cause lay, which needs fewer of the capture's calls.
    pub fn source(&mut self, frame: &Frame) -> Source {
        let clues = self.reader.clues(&frame.span_of_clues());
        let blame = Blame::of(frame, self.capture.facts(), &clues);
        let mut compiled = None;
        if blame.cause == Cause::ShaderCompile {
            let calls = GuiltyCalls::find(self.capture, frame, &blame, &long_spans(frame, &blame));
            compiled = self.compiled(&blame, calls.as_ref());
        }
        self.source_of(frame, &blame, &guilty_spans(frame, &blame), compiled.as_ref())
    }

    fn compiled(&self, blame: &Blame, calls: Option<&GuiltyCalls>) -> Option<Compiled> {
        let calls = calls.filter(|_| blame.cause == Cause::ShaderCompile)?;
        let call = if calls.is_first_draw { calls.program_call? } else { calls.longest.1 };
        Compiled::by_call(self.capture, self.labels, call)
    }

    fn source_of(&self, frame: &Frame, blame: &Blame, spans: &[Span], compiled: Option<&Compiled>) -> Source {
        let by_timers = frame.slow.as_ref().and_then(|slow| slow.gpu_frame).map(|(number, _)| number);
        let wait = spans.first().filter(|_| blame.cause == Cause::Gpu && blame.thread.pid == frame.pid);
        let gpu_frame = by_timers.or_else(|| frame_of_fence(self.capture, wait?.call));
        Source {
            cause_pid: blame.thread.pid,
            cause_tid: blame.thread.tid,
            cause_frame: gpu_frame.unwrap_or(frame.number).min(frame.number),
            cause_stack: blame.place.joined(),
            cause_detail: blame.detail().or_else(|| compiled?.label.clone()),
            cause_range: blame.range.clone(),
        }
    }

    pub fn explain(&mut self, frame: &Frame) -> ExplainedFrame {
        let capture = self.capture;
        let facts = capture.facts();
        let clues = self.reader.clues(&frame.span_of_clues());
        let blame = Blame::of(frame, facts, &clues);
        let spans = guilty_spans(frame, &blame);
        let calls = GuiltyCalls::find(capture, frame, &blame, &long_spans(frame, &blame));
        let compiled = self.compiled(&blame, calls.as_ref());
        let source = self.source_of(frame, &blame, &spans, compiled.as_ref());
        let evidence = self.evidence(&blame, &spans, calls.as_ref());
        let busiest =
            if blame.cause == Cause::AppCpu { samples::busiest(facts, blame.samples(&clues)) } else { None };

        let gpu_frame = Some(source.cause_frame).filter(|&number| number != frame.number);
        let details = Details { calls: calls.as_ref(), compiled: compiled.as_ref(), gpu_frame };
        let sentence = sentence::sentence(frame, facts, &blame, &details);
        let summary = if blame.waiters.is_empty() {
            summary(frame, &blame, &details, busiest.as_ref(), evidence.first())
        } else {
            sentence.clone()
        };
        ExplainedFrame {
            pid: frame.pid,
            tid: frame.tid,
            thread_name: facts.threads.get(&ThreadId { pid: frame.pid, tid: frame.tid }).cloned(),
            surface: frame.surface,
            frame: frame.number,
            start_ns: frame.start_ns,
            dur_ns: frame.duration_ns,
            gpu_ns: frame.gpu_ns,
            calls: frame.calls,
            draws: frame.draws,
            first_call: frame.first_call,
            last_call: frame.last_call,
            slow: frame.slow.is_some(),
            startup: frame.is_startup(),
            phase: frame.phase,
            idle_ns: frame.idle_ns(),
            active_ns: frame.active_ns(),
            displayed_ns: frame.displayed_ns,
            dropped: frame.is_dropped,
            input_latency_ns: frame.inputs.first().and_then(|input| frame.latency_ns(input)),
            cause: blame.cause,
            source,
            typical_ns: frame.slow.as_ref().map(|slow| slow.typical_ns),
            usual_ns: frame.slow.as_ref().map(|slow| slow.usual_ns),
            windows: frame.slow.as_ref().map_or(1, |slow| slow.windows),
            time_ns: frame.time,
            sentence,
            summary,
            busiest: busiest.map(|(function, _)| function),
            advice: sentence::advice(facts, &blame),
            chain: chain(facts, &blame, &details),
            path: path_segments(frame),
            evidence,
            compiled,
        }
    }

    fn evidence(&self, blame: &Blame, spans: &[Span], calls: Option<&GuiltyCalls>) -> Vec<Evidence> {
        let of_call = |id, after, dur_ns| {
            with_call(self.capture, id, |call| Evidence {
                call: id,
                name: call.signature.name.clone(),
                after,
                dur_ns,
                text: describe::call_text(&call, self.labels, CALL_CHARACTERS),
                caller: None,
            })
        };
        let shown = spans.iter().take(MOST_EVIDENCE);
        let mut evidence: Vec<_> =
            shown.filter_map(|span| of_call(span.call, span.is_gap, span.duration_ns)).collect();
        // Many short calls have no long one to show, so the longest stands for them.
        if evidence.is_empty()
            && let Some(&GuiltyCalls { longest: (dur_ns, id), .. }) = calls
            && let Some(longest) = of_call(id, false, dur_ns)
        {
            evidence.push(longest);
        }
        if let Some(first) = evidence.first_mut().filter(|first| !first.after) {
            first.caller =
                caller_of(self.capture, first.call).or_else(|| blame.place.function().map(Symbol::to_string));
        }
        evidence
    }
}

/// The guilty thread's long calls and gaps that had the frame's cause, the longest first.
fn guilty_spans(frame: &Frame, blame: &Blame) -> Vec<Span> {
    let mut spans = long_spans(frame, blame);
    spans.retain(|span| span.cause == blame.cause);
    spans.sort_by_key(|span| std::cmp::Reverse(span.duration_ns));
    spans
}

fn chain(facts: &Facts, blame: &Blame, details: &Details) -> Vec<ChainLink> {
    let link = |thread: ThreadId, ns, doing, span_ns: Range<u64>, place: &Place| ChainLink {
        pid: thread.pid,
        tid: thread.tid,
        thread: facts.threads.get(&thread).cloned(),
        process: facts.process_name(thread.pid).map(Into::into),
        ns,
        doing,
        start_ns: span_ns.start,
        end_ns: span_ns.end,
        stack: place.stack.iter().rev().map(StackFrame::from).collect(),
    };
    let mut links = Vec::new();
    for waiter in &blame.waiters {
        let doing = sentence::waiting_phrase(&waiter.wait, waiter.variable.as_deref());
        links.push(link(
            waiter.thread,
            waiter.ns,
            doing,
            waiter.wait.start_ns..waiter.wait.end_ns,
            &waiter.place,
        ));
    }
    links.push(link(
        blame.thread,
        blame.ns,
        sentence::doing_phrase(blame, details),
        blame.bounds_ns(),
        &blame.place,
    ));
    links
}

impl From<&Symbol> for StackFrame {
    fn from(symbol: &Symbol) -> Self {
        let Symbol { function, library, file, line, .. } = symbol.clone();
        Self { function, library, file, line, text: symbol.to_string() }
    }
}

fn path_segments(frame: &Frame) -> Vec<PathSegment> {
    let Some(path) = &frame.path else { return Vec::new() };
    let mut segments = Vec::<PathSegment>::new();
    for segment in path.segments.iter().rev() {
        let ThreadId { pid, tid } = path.thread_of(segment);
        let cause = segment.time.largest_cause();
        let Range { start: start_ns, end: end_ns } = segment.span_ns;
        match segments.last_mut().filter(|last| (last.pid, last.tid, last.cause) == (pid, tid, cause)) {
            Some(last) => last.end_ns = end_ns,
            None => segments.push(PathSegment { pid, tid, start_ns, end_ns, cause }),
        }
    }
    if segments.len() > MOST_SEGMENTS {
        segments.sort_by_key(|segment| std::cmp::Reverse(segment.end_ns - segment.start_ns));
        segments.truncate(MOST_SEGMENTS);
        segments.sort_by_key(|segment| segment.start_ns);
    }
    segments
}

/// The figures of a frame whose presenter is itself the source.
fn summary(
    frame: &Frame,
    blame: &Blame,
    details: &Details,
    busiest: Option<&(HotFunction, u64)>,
    first: Option<&Evidence>,
) -> String {
    let cause = blame.cause;
    let mut text = format!("{} {}", units::duration(frame.time[cause]), short_phrase(cause));
    match (first, details.calls) {
        (Some(first), _) if cause == Cause::SoftwareFallback => text += &format!(": {}", first.name),
        (_, Some(calls)) if calls.is_first_draw => text += ", at the first draw with a new program or state",
        (_, Some(calls)) => {
            text += &match calls.count {
                1 => format!(": {}", calls.name),
                count => format!(": {} × {}", units::number(count), calls.name),
            };
            if calls.bytes > 0 {
                text += &format!(", {}", units::bytes(calls.bytes));
            }
        }
        _ => {}
    }
    if blame.wait.is_some() {
        text += &format!(": {}", sentence::doing_phrase(blame, details));
        if let Some(function) = blame.place.function() {
            text += &format!(" in {function}");
        }
    } else if let Some((function, all_ns)) = busiest {
        text += &format!(": {} in {}", units::percent(function.cpu_ns, *all_ns), function.text);
    }
    if let Some(caller) = first.and_then(|first| first.caller.as_ref()) {
        text += &format!(", from {caller}");
    }
    if let Some(slow) = frame.slow.as_ref().filter(|slow| slow.usual_ns > frame.time[cause] / 100) {
        text += &format!(" (usually {})", units::duration(slow.usual_ns));
    }
    if matches!(cause, Cause::Gpu | Cause::PresentWait) {
        text += &gpu_clauses(frame, cause, details);
    }
    text + &sentence::compiled_clause(details)
}

/// What the GPU was doing while the frame waited for it.
fn gpu_clauses(frame: &Frame, cause: Cause, details: &Details) -> String {
    let mut text = String::new();
    match (details.gpu_frame, frame.slow.as_ref().and_then(|slow| slow.gpu_frame), frame.gpu_ns) {
        (Some(number), Some((_, gpu_ns)), _) => {
            text += &format!("; the GPU worked for {} on frame {number}", units::duration(gpu_ns))
        }
        (Some(number), None, _) => text += &format!("; the GPU was still working on frame {number}"),
        (None, _, Some(gpu_ns)) => text += &format!("; the GPU worked for {}", units::duration(gpu_ns)),
        (None, _, None) => {}
    }
    let compiled_ns = frame.time[Cause::ShaderCompile];
    if compiled_ns > frame.time[cause] / 50 {
        let compiled = units::duration(compiled_ns);
        text += &format!("; it also compiled shaders for {compiled}, which a driver may finish in this wait");
    }
    text
}

/// The words that follow a duration, as in "12 ms on the CPU in the driver".
fn short_phrase(cause: Cause) -> &'static str {
    match cause {
        Cause::AppCpu => "running the program's own code",
        Cause::AppBlocked => "asleep or blocked in the program's own code",
        Cause::DriverCpu => "on the CPU in the driver",
        Cause::Unknown => "asleep in the driver, or unaccounted for",
        _ => cause.phrase(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use framelight_capture::{Row, Signature, ThreadWriter, Vocabulary, Writer};
    const MS: u64 = 1_000_000;
    const CALLS: [(&str, u64, Cause); 2] =
        [("vkCreateDevice", 10 * MS, Cause::DriverCpu), ("vkQueuePresentKHR", 12 * MS, Cause::PresentWait)];

    struct Names;

    impl Vocabulary for Names {
        fn signature(&mut self, number: u16) -> Option<Signature> {
            let name = CALLS[usize::from(number)].0.into();
            Some(Signature { name, api: framelight_capture::ApiName::Vulkan, params: vec![], result: None })
        }

        fn value_name(&self, _: &str, _: u64) -> Option<String> {
            None
        }
    }

    #[test]
    fn a_longer_call_that_slept_is_not_blamed_for_cpu_time() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let mut writer = Writer::new(file.as_file(), Box::new(Names)).unwrap();
        let mut thread = ThreadWriter::new(ThreadId { pid: 1, tid: 1 });
        let mut spans = Vec::new();
        let mut now_ns = 0;
        for (number, (_, duration_ns, cause)) in (0..).zip(CALLS) {
            let function = writer.function(number).unwrap();
            writer.call(
                &mut thread,
                function,
                now_ns,
                now_ns + duration_ns,
                Row { inputs: &[], outputs: &[] },
            );
            spans.push(Span { call: CallId(number.into()), is_gap: false, duration_ns, cause });
            now_ns += duration_ns;
        }
        writer.finish().unwrap();
        let mut time = Times::default();
        time[Cause::DriverCpu] = 12 * MS;
        time[Cause::PresentWait] = 10 * MS;
        let frame = Frame {
            pid: 1,
            tid: 1,
            surface: 1,
            number: FrameNumber(0),
            start_ns: 0,
            duration_ns: Some(now_ns),
            first_call: CallId(0),
            last_call: CallId(1),
            calls: 2,
            draws: 0,
            api_ns: now_ns,
            gpu_ns: None,
            time,
            spans,
            phase: Phase::Startup,
            ..Frame::default()
        };
        let summary =
            ExplainedFrame::new(&Capture::open(file.path()).unwrap(), &Labels::default(), &frame).summary;
        assert!(summary.ends_with("on the CPU in the driver: vkCreateDevice"), "{summary}");
    }
}
