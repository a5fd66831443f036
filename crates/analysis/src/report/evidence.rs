//! The calls that show why a frame took as long as it did.

use crate::calls::{Selection, caller_of, with_call};
use crate::frames::{Cause, Frame, Span, Times};
use crate::samples::{self, HotFunction};
use crate::{describe, units};
use framelight_api::Work;
use framelight_capture::{Call, Capture, ThreadId};
use serde::Serialize;
use std::collections::HashMap;

const MOST_EVIDENCE: usize = 3;
const CALL_CHARACTERS: usize = 300;

#[derive(Serialize)]
pub struct ExplainedFrame {
    pub pid: u32,
    pub tid: u32,
    pub thread_name: Option<String>,
    pub surface: u64,
    pub frame: u64,
    pub start_ns: u64,
    pub dur_ns: Option<u64>,
    pub gpu_ns: Option<u64>,
    pub calls: u64,
    pub draws: u64,
    pub first_call: u64,
    pub last_call: u64,
    pub slow: bool,
    pub startup: bool,
    /// For a frame that is not slow, the largest part of its time.
    pub cause: Cause,
    /// For a slow frame: the usual length of its neighbours, and what `cause` usually takes in them.
    pub typical_ns: Option<u64>,
    pub usual_ns: Option<u64>,
    pub time_ns: Times,
    pub summary: String,
    /// For `app-cpu`, where there are samples.
    pub busiest: Option<HotFunction>,
    pub advice: &'static str,
    /// The longest first.
    pub evidence: Vec<Evidence>,
}

#[derive(Serialize)]
pub struct Evidence {
    pub call: u64,
    pub name: String,
    /// The time lay in the program's own code after the call, not in the call.
    pub after: bool,
    pub dur_ns: u64,
    pub text: String,
    pub caller: Option<String>,
}

#[derive(Default)]
struct Share {
    count: u64,
    ns: u64,
    bytes: u64,
    longest: (u64, u64),
}

/// What the frame's calls add up to.
#[derive(Default)]
struct Contents {
    /// Of its own thread, by function, less the long calls that are known to have another cause.
    functions: HashMap<u16, Share>,
    /// The longest call of any other thread that moves data or compiles: its duration and its id.
    elsewhere: Option<(u64, u64)>,
}

impl Contents {
    fn of(capture: &Capture, frame: &Frame, cause: Cause) -> Self {
        let mut contents = Self::default();
        let own = ThreadId { pid: frame.pid, tid: frame.tid };
        let span = frame.start_ns..=frame.start_ns + frame.duration_ns.unwrap_or(0);
        Selection { pid: Some(frame.pid), starts_ns: Some(span), ..Selection::default() }.for_each(
            capture,
            |call| {
                let ns = call.duration_ns.unwrap_or(0);
                if call.thread == own {
                    if frame
                        .spans
                        .iter()
                        .any(|span| span.call == call.id && !span.is_gap && span.cause != cause)
                    {
                        return;
                    }
                    let share = contents.functions.entry(call.function).or_default();
                    share.count += 1;
                    share.ns = share.ns.saturating_add(ns);
                    share.bytes = share.bytes.saturating_add(describe::payload_bytes(&call).unwrap_or(0));
                    share.longest = share.longest.max((ns, call.id));
                } else if Some((ns, call.id)) > contents.elsewhere
                    && matches!(Work::of(&call.signature.name), Work::Compile | Work::Upload | Work::Readback)
                {
                    contents.elsewhere = Some((ns, call.id));
                }
            },
        );
        contents
    }
}

fn evidence(call: &Call, after: bool, dur_ns: u64) -> Evidence {
    Evidence {
        call: call.id,
        name: call.signature.name.clone(),
        after,
        dur_ns,
        text: describe::call_text(call, CALL_CHARACTERS),
        caller: None,
    }
}

impl ExplainedFrame {
    pub fn new(capture: &Capture, frame: &Frame) -> Self {
        let largest = frame.time.ranked().first().map_or(Cause::Unknown, |&(cause, _)| cause);
        let cause = frame.slow.as_ref().map_or(largest, |slow| slow.cause);
        let mut spans: Vec<&Span> = frame.spans.iter().filter(|span| span.cause == cause).collect();
        spans.sort_by_key(|span| std::cmp::Reverse(span.duration_ns));
        let shown = |span: &&Span| {
            with_call(capture, span.call, |call| evidence(&call, span.is_gap, span.duration_ns))
        };
        let mut proof: Vec<_> = spans.iter().take(MOST_EVIDENCE).filter_map(shown).collect();

        let contents = Contents::of(capture, frame, cause);
        let name = |function: u16| {
            capture.names().function(function).map_or("", |signature| signature.name.as_str())
        };
        let is_first_draw =
            |item: &Evidence| cause == Cause::ShaderCompile && Work::of(&item.name) == Work::Render;
        let guilty =
            contents.functions.iter().filter(|&(&function, _)| cause.can_come_from(Work::of(name(function))));
        let guilty = guilty.max_by_key(|&(&function, share)| (share.ns, function));

        let mut summary = format!("{} {}", units::duration(frame.time[cause]), short_phrase(cause));
        match (proof.first(), guilty) {
            (Some(first), _) if cause == Cause::SoftwareFallback => summary += &format!(": {}", first.name),
            (Some(first), _) if is_first_draw(first) => {
                summary += ", at the first draw with a new program or state"
            }
            (_, Some((&function, share))) => {
                summary += &match share.count {
                    1 => format!(": {}", name(function)),
                    count => format!(": {} × {}", units::number(count), name(function)),
                };
                if share.bytes > 0 {
                    summary += &format!(", {}", units::bytes(share.bytes));
                }
                // Many short calls have no long one to show, so the longest stands for them.
                if proof.is_empty() {
                    proof.extend(with_call(capture, share.longest.1, |call| {
                        evidence(&call, false, share.longest.0)
                    }));
                }
            }
            _ => {}
        }
        let (thread, span_ns) = (
            ThreadId { pid: frame.pid, tid: frame.tid },
            frame.start_ns..frame.start_ns + frame.duration_ns.unwrap_or(0),
        );
        let busiest = (cause == Cause::AppCpu).then(|| samples::busiest(capture, thread, span_ns)).flatten();
        if let Some((function, all_ns)) = &busiest {
            summary += &format!(": {} in {}", units::percent(function.cpu_ns, *all_ns), function.text);
        }
        if let Some(first) = proof.first_mut().filter(|first| {
            !first.after && (cause == Cause::SoftwareFallback || !capture.facts().symbols.is_empty())
        }) {
            first.caller = caller_of(capture, first.call);
            summary.extend(first.caller.iter().map(|caller| format!(", from {caller}")));
        }
        if let Some(slow) = frame.slow.as_ref().filter(|slow| slow.usual_ns > frame.time[cause] / 100) {
            summary += &format!(" (usually {})", units::duration(slow.usual_ns));
        }
        if let Some(gpu_ns) = frame.gpu_ns.filter(|_| matches!(cause, Cause::Gpu | Cause::PresentWait)) {
            summary += &format!("; the GPU worked for {}", units::duration(gpu_ns));
        }
        let compiled_ns = frame.time[Cause::ShaderCompile];
        if matches!(cause, Cause::Gpu | Cause::PresentWait) && compiled_ns > frame.time[cause] / 50 {
            let compiled = units::duration(compiled_ns);
            summary +=
                &format!("; it also compiled shaders for {compiled}, which a driver may finish in this wait");
        }
        // The other thread may be what this one waited for. That cannot be known, so it is only told.
        if let Some((ns, id)) =
            contents.elsewhere.filter(|&(ns, _)| cause == Cause::AppBlocked && ns > frame.time[cause] / 2)
        {
            with_call(capture, id, |call| {
                summary += &format!(
                    "; meanwhile thread {} spent {} in {}",
                    call.thread.tid,
                    units::duration(ns),
                    call.signature.name
                );
                proof.push(evidence(&call, false, ns));
            });
        }

        Self {
            pid: frame.pid,
            tid: frame.tid,
            thread_name: capture.facts().threads.get(&ThreadId { pid: frame.pid, tid: frame.tid }).cloned(),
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
            startup: frame.startup,
            cause,
            typical_ns: frame.slow.as_ref().map(|slow| slow.typical_ns),
            usual_ns: frame.slow.as_ref().map(|slow| slow.usual_ns),
            time_ns: frame.time,
            summary,
            busiest: busiest.map(|(function, _)| function),
            advice: cause.advice(),
            evidence: proof,
        }
    }
}

/// Follows a duration.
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
            Some(Signature { name, api: "vulkan".into(), params: vec![], result: None })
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
        let (mut spans, mut now_ns) = (Vec::new(), 0);
        for (number, (_, duration_ns, cause)) in (0..).zip(CALLS) {
            let function = writer.function(number).unwrap();
            writer.call(
                &mut thread,
                function,
                now_ns,
                now_ns + duration_ns,
                Row { inputs: &[], outputs: &[] },
            );
            spans.push(Span { call: number.into(), is_gap: false, duration_ns, cause });
            now_ns += duration_ns;
        }
        writer.finish().unwrap();
        let mut time = Times::default();
        (time[Cause::DriverCpu], time[Cause::PresentWait]) = (12 * MS, 10 * MS);
        let frame = Frame {
            pid: 1,
            tid: 1,
            surface: 1,
            number: 0,
            start_ns: 0,
            duration_ns: Some(now_ns),
            first_call: 0,
            last_call: 1,
            calls: 2,
            draws: 0,
            api_ns: now_ns,
            gpu_ns: None,
            time,
            spans,
            startup: true,
            slow: None,
        };
        let summary = ExplainedFrame::new(&Capture::open(file.path()).unwrap(), &frame).summary;
        assert!(summary.ends_with("on the CPU in the driver: vkCreateDevice"), "{summary}");
    }
}
