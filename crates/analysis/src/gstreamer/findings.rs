//! The findings about a pipeline, and its part of the verdict.

use super::waste::{self, Effect, Stage};
use super::{ElementCost, Part, Pipeline, Stream};
use crate::findings::{Finding, Severity, kind};
use crate::units::{counted, duration, number, percent};

/// A buffer is usually a little late, and nobody notices until it is this much.
const NOTICEABLY_LATE_NS: u64 = 20_000_000;

fn about(
    element: &ElementCost,
    kind: &'static str,
    count: u64,
    message: String,
    advice: impl Into<String>,
) -> Finding {
    Finding { pid: Some(element.pid), count, ..Finding::warning(kind, &element.name, message, advice) }
}

fn listed(mut items: Vec<String>) -> String {
    let last = items.pop().unwrap_or_default();
    if items.is_empty() { last } else { format!("{} and {last}", items.join(", ")) }
}

fn thread_title(pipeline: &Pipeline, stream: &Stream) -> String {
    match stream.owner {
        Some(owner) => format!("the thread of {}", pipeline.title(&pipeline.elements[owner])),
        None => format!("thread {}", stream.tid),
    }
}

fn limiting_element(pipeline: &Pipeline) -> Option<Finding> {
    let (stream, part) = pipeline.limiter()?;
    let element = &pipeline.elements[part.element];
    let name = pipeline.title(element);
    let worker_ns = element.worker_cpu_ns.unwrap_or(0);
    let mut message = format!(
        "{name} limits throughput: it takes {} of {}, which is saturated ({} busy)",
        percent(part.busy_ns, stream.busy_ns),
        thread_title(pipeline, stream),
        percent(stream.busy_ns, stream.duration_ns)
    );
    let advice = if worker_ns > element.cpu_ns / 2 {
        message += &format!(", and its worker threads use {} of CPU", duration(worker_ns));
        "Choose faster settings for it, give it less data, or run it on more cores.".to_owned()
    } else if part.busy_ns.saturating_sub(part.cpu_ns).min(part.asleep_ns) > part.busy_ns / 2 {
        message += &format!(", but it sleeps for {} of its time", percent(part.asleep_ns, part.busy_ns));
        "It waits for a device, another thread, the clock, or a free buffer from downstream.".into()
    } else if part.busy_ns < stream.busy_ns - stream.busy_ns / 5 {
        let side = match (element.buffers_in, element.buffers_out) {
            (0, _) => "after",
            (_, 0) => "before",
            _ => "on each side of",
        };
        format!("Put a `queue` {side} {name}, so that the rest of that thread's work runs beside it.")
    } else {
        "Give it less data or faster settings, or more threads if it has such a property.".into()
    };
    Some(Finding {
        severity: Severity::Note,
        ..about(element, kind::LIMITING_ELEMENT, 1, message + ".", advice)
    })
}

/// How a misplaced stage makes the others' work a waste.
fn describe_misplaced(pipeline: &Pipeline, stage: &Stage) -> String {
    let Stage { element, input, output, .. } = stage;
    let name = pipeline.title(element);
    let sizes = format!("{}×{} to {}×{}", input.width, input.height, output.width, output.height);
    match stage.effect() {
        Effect::DropsFrames => {
            format!("{name} later drops {:.0}% of the frames", 100.0 * (1.0 - stage.frames))
        }
        Effect::Shrinks => format!("{name} later shrinks {sizes}"),
        Effect::Enlarges => format!("{name} first enlarges {sizes}"),
        Effect::KeepsAmount | Effect::RepeatsFrames => format!(
            "{name} first repeats {} as {}",
            counted(element.buffers_in, "frame"),
            number(element.buffers_out)
        ),
    }
}

fn wasted_work(pipeline: &Pipeline, chain: &[Stage]) -> Option<Finding> {
    let wasted_ns: u64 = chain.iter().map(|stage| stage.wasted_ns).sum();
    if wasted_ns <= pipeline.cpu.elements_ns / 10 {
        return None;
    }
    let worst = chain.iter().max_by_key(|stage| stage.wasted_ns)?;
    let is_wasteful = |stage: &Stage| stage.wasted_ns > wasted_ns / 50;
    let mut wasteful = Vec::new();
    let mut reasons = Vec::new();
    for (index, stage) in chain.iter().enumerate() {
        if is_wasteful(stage) {
            wasteful.push(pipeline.title(stage.element).to_owned());
        }
        let is_misplaced = match stage.effect() {
            Effect::DropsFrames | Effect::Shrinks => chain[..index].iter().any(is_wasteful),
            Effect::KeepsAmount => false,
            Effect::Enlarges | Effect::RepeatsFrames => chain[index + 1..].iter().any(is_wasteful),
        };
        if is_misplaced {
            reasons.push(describe_misplaced(pipeline, stage));
        }
    }
    let message = format!(
        "About {} of CPU in {} is thrown away, since {}.",
        duration(wasted_ns),
        listed(wasteful),
        listed(reasons),
    );
    let mut order: Vec<_> =
        chain.iter().filter(|stage| stage.effect() != Effect::KeepsAmount || is_wasteful(stage)).collect();
    order.sort_by_key(|stage| stage.effect());
    let order: Vec<_> = order.iter().map(|stage| stage.element.kind()).collect();
    let advice =
        format!("Use the order `{}`, with caps after each that say what it is to change.", order.join(" ! "));
    Some(about(worst.element, kind::WASTED_WORK, worst.element.buffers_in, message, advice))
}

fn late_or_dropped(pipeline: &Pipeline, element: &ElementCost) -> Option<Finding> {
    const HURRY: &str = "Make the elements before it faster, or put a `queue` between the costly ones.";
    if element.dropped > 0 {
        let (why, advice) = match element.is_queue() {
            true => ("it was full", "What follows it cannot keep up. Make that faster, or send less."),
            false => ("they were late", HURRY),
        };
        let name = pipeline.title(element);
        let given = element.buffers_in.max(element.dropped);
        let message = format!(
            "{name} dropped {} of {} because {why}.",
            number(element.dropped),
            counted(given, "buffer")
        );
        return Some(about(element, kind::DROPPED_BUFFERS, element.dropped, message, advice));
    }
    let worst = duration(element.worst_late_ns.filter(|&ns| ns >= NOTICEABLY_LATE_NS)?);
    let message = format!(
        "{} reached {} late, by up to {worst}.",
        counted(element.late, "buffer"),
        pipeline.title(element)
    );
    Some(about(element, kind::LATE_BUFFERS, element.late, message, HURRY))
}

fn unlinked_pads(pipeline: &Pipeline) -> impl Iterator<Item = Finding> {
    pipeline.links.iter().filter(|link| link.to.is_none()).filter_map(|link| {
        let element = &pipeline.elements[link.from?];
        let pad = link.from_pad.as_deref().unwrap_or("a pad");
        let message = format!(
            "{} pushed {} on {pad}, which leads nowhere.",
            pipeline.title(element),
            counted(link.buffers, "buffer")
        );
        let advice = "Link the pad, or stop that stream from being made.";
        Some(Finding {
            severity: Severity::Note,
            ..about(element, kind::UNLINKED_PAD, link.buffers, message, advice)
        })
    })
}

pub fn findings(pipeline: &Pipeline) -> Vec<Finding> {
    let mut findings: Vec<_> =
        waste::chains(pipeline).iter().filter_map(|chain| wasted_work(pipeline, chain)).collect();
    findings.extend(pipeline.elements.iter().filter_map(|element| late_or_dropped(pipeline, element)));
    if let Some(finding) = limiting_element(pipeline) {
        findings.push(finding);
    }
    findings.extend(unlinked_pads(pipeline));
    findings
}

fn unsaturated(pipeline: &Pipeline) -> String {
    let Some(busiest) = pipeline.streams.first() else {
        return "No data flowed through the pipeline.".into();
    };
    let longest_ns = pipeline.streams.iter().map(|stream| stream.duration_ns).max().unwrap_or(0);
    let pace = |(stream, part): (&Stream, &Part)| {
        let element = &pipeline.elements[part.element];
        let awaited = if element.buffers_out == 0 { "the clock or its output" } else { "its data" };
        let share = percent(part.asleep_ns.min(stream.duration_ns), stream.duration_ns);
        format!(" {} sets the pace, waiting {share} of the time for {awaited}.", pipeline.title(element))
    };
    format!(
        "No thread is saturated: the busiest, {}, works {} of the time.{}",
        thread_title(pipeline, busiest),
        percent(busiest.busy_ns, longest_ns),
        pipeline.pacer().map(pace).unwrap_or_default()
    )
}

/// The verdict. `findings` are those of the whole capture.
pub fn sentences(pipeline: &Pipeline, findings: &[Finding]) -> Vec<String> {
    let found =
        |kind| findings.iter().find(|finding| finding.kind == kind).map(|finding| finding.message.clone());
    let mut sentences = vec![found(kind::LIMITING_ELEMENT).unwrap_or_else(|| unsaturated(pipeline))];
    let whole_ns = pipeline.cpu.whole_ns();
    if let Some(costliest) = pipeline.ranked().first()
        && costliest.cpu_ns > 0
    {
        let name = pipeline.title(costliest);
        let share = percent(costliest.cpu_ns, whole_ns);
        sentences.push(format!("{name} uses the most CPU: {share} of {}.", duration(whole_ns)));
    }
    sentences.extend([kind::WASTED_WORK, kind::DROPPED_BUFFERS].into_iter().filter_map(found));
    sentences
}
