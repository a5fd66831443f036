//! The findings about a pipeline, and its part of the verdict.

use super::waste::{self, Effect, Stage};
use super::{Burst, ElementCost, NOTICEABLY_LATE_NS, Part, Pipeline, Stream};
use crate::findings::{Finding, Severity, kind};
use crate::units::{counted, duration, number, percent};

/// The verdict tells of this many bursts.
const BURSTS_IN_VERDICT: usize = 2;

fn about(
    element: &ElementCost,
    kind: &'static str,
    count: u64,
    message: String,
    advice: impl Into<String>,
) -> Finding {
    Finding { pid: Some(element.pid), count, ..Finding::warning(kind, &element.name, message, advice) }
}

pub(super) fn listed(mut items: Vec<String>) -> String {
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

/// The advice for the cause of the worst of these bursts.
fn advice_for<'a>(pipeline: &Pipeline, bursts: impl Iterator<Item = &'a Burst>) -> String {
    match bursts.filter(|burst| burst.cause.is_some()).max_by_key(|burst| burst.harm_ns()).and_then(|burst| burst.cause) {
        Some(cause) => pipeline.advice_for(cause),
        None => "No one element stalled or was too slow. Look at the timestamps of the source, and at whether the \
                 pipeline's latency allows for all its elements."
            .into(),
    }
}

/// The bursts in which the element dropped or missed anything.
fn bursts_at(pipeline: &Pipeline, element: usize) -> impl Iterator<Item = &Burst> {
    pipeline.bursts.iter().filter(move |burst| burst.losses.iter().any(|loss| loss.element == element))
}

fn lost_packets(pipeline: &Pipeline, index: usize) -> Option<Finding> {
    let element = Some(&pipeline.elements[index]).filter(|element| element.lost > 0)?;
    let passed = if element.kind() == "rtpjitterbuffer" { element.buffers_out } else { element.buffers_in };
    let sent = passed.saturating_add(element.lost);
    let message = format!(
        "{} missed {} of {} ({:.1}%).",
        pipeline.title(element),
        number(element.lost),
        counted(sent, "RTP packet"),
        100.0 * element.lost as f64 / sent as f64
    );
    let advice = advice_for(pipeline, bursts_at(pipeline, index));
    Some(about(element, kind::LOST_PACKETS, element.lost, message, advice))
}

fn late_or_dropped(pipeline: &Pipeline, index: usize) -> Option<Finding> {
    let element = &pipeline.elements[index];
    if element.dropped > 0 {
        let why = if element.is_queue() { "it was full" } else { "they were late" };
        let advice = advice_for(pipeline, bursts_at(pipeline, index));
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
    let bursts = pipeline.bursts.iter().filter(|burst| burst.pid == element.pid && burst.late > 0);
    Some(about(element, kind::LATE_BUFFERS, element.late, message, advice_for(pipeline, bursts)))
}

/// One for each element, which tells of its longest stall.
fn stalled_elements(pipeline: &Pipeline) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut told = Vec::new();
    for stall in &pipeline.stalls {
        if told.contains(&stall.element) {
            continue;
        }
        told.push(stall.element);
        let element = &pipeline.elements[stall.element];
        let count = pipeline.stalls.iter().filter(|other| other.element == stall.element).count();
        let advice = format!(
            "Move what stalls {} off its streaming thread, or find what it waits for.",
            pipeline.title(element)
        );
        findings.push(about(element, kind::STALLED_ELEMENT, count as u64, stall.sentence.clone(), advice));
    }
    findings
}

fn paused() -> Finding {
    Finding::warning(
        kind::NOTHING_RECORDED,
        "paused",
        "The recording was paused for all of this time.",
        "Run `framelight control start` while the program runs, or look at a time that was recorded.",
    )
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
    if pipeline.coverage.is_paused {
        return vec![paused()];
    }
    let mut findings = stalled_elements(pipeline);
    findings.extend(waste::chains(pipeline).iter().filter_map(|chain| wasted_work(pipeline, chain)));
    for element in 0..pipeline.elements.len() {
        findings.extend(late_or_dropped(pipeline, element));
        findings.extend(lost_packets(pipeline, element));
    }
    if let Some(finding) = limiting_element(pipeline) {
        findings.push(finding);
    }
    findings.extend(unlinked_pads(pipeline));
    findings
}

fn unsaturated(pipeline: &Pipeline) -> String {
    let Some(busiest) = pipeline.streams.first() else {
        let when = if pipeline.coverage.is_partial { " in the time that this report covers" } else { "" };
        return format!("No data flowed through the pipeline{when}.");
    };
    let share = percent(busiest.busy_ns, busiest.duration_ns);
    let thread = thread_title(pipeline, busiest);
    let load = if busiest.is_saturated() {
        let length = duration(busiest.duration_ns);
        format!(
            "No thread holds the pipeline back: the busiest, {thread}, works {share} of the time, but is done in {length}."
        )
    } else {
        format!("No thread is saturated: the busiest, {thread}, works {share} of the time.")
    };
    let pace = |(stream, part): (&Stream, &Part)| {
        let element = &pipeline.elements[part.element];
        let awaited = if element.is_sink() { "the clock or its output" } else { "its data" };
        let share = percent(part.asleep_ns.min(stream.duration_ns), stream.duration_ns);
        format!(" {} sets the pace, waiting {share} of the time for {awaited}.", pipeline.title(element))
    };
    load + &pipeline.pacer().map(pace).unwrap_or_default()
}

/// The worst bursts, in order of time. Scattered losses of packets are left to their finding.
fn trouble(pipeline: &Pipeline) -> Vec<String> {
    let mut bursts: Vec<_> = pipeline.bursts.iter().collect();
    bursts.retain(|burst| !burst.is_packet_loss() || burst.stall().is_some());
    bursts.sort_by_key(|burst| std::cmp::Reverse(burst.harm_ns()));
    bursts.truncate(BURSTS_IN_VERDICT);
    bursts.sort_by_key(|burst| burst.start_ns);
    let mut sentences: Vec<_> = bursts.iter().map(|burst| burst.sentence.clone()).collect();
    if !bursts.is_empty() && pipeline.burst_count > bursts.len() as u64 {
        sentences.push(format!(
            "In all, {} had {} and {}.",
            counted(pipeline.burst_count, "burst"),
            counted(pipeline.dropped, "drop"),
            counted(pipeline.late, "late buffer")
        ));
    }
    sentences
}

fn longest_latency(pipeline: &Pipeline) -> Option<String> {
    let latency = pipeline.latencies.first().filter(|_| pipeline.is_live())?;
    let title = |element: usize| pipeline.title(&pipeline.elements[element]);
    let mut text = format!(
        "Latency from {} to {} is {}",
        title(latency.source),
        title(latency.sink),
        duration(latency.median_ns)
    );
    if let Some(part) = latency.parts.iter().find(|part| part.mean_ns > latency.mean_ns / 2) {
        text += &format!(", mostly in {}", title(part.element));
    }
    if let Some(declared_ns @ 1..) = latency.declared_ns {
        text += &format!("; the pipeline declares {}", duration(declared_ns));
    }
    Some(text + ".")
}

fn costliest(pipeline: &Pipeline) -> Option<String> {
    let element = *pipeline.ranked().first().filter(|element| element.cpu_ns > 0)?;
    let whole_ns = pipeline.cpu.whole_ns();
    let mut name = pipeline.title(element).to_owned();
    if element.is_group {
        name += &format!(", made {},", counted(element.instances, "time"));
    }
    let share = percent(element.cpu_ns, whole_ns);
    Some(format!("{name} uses the most CPU: {share} of the {} that the program used.", duration(whole_ns)))
}

/// The verdict. `findings` are those of the whole capture.
pub fn sentences(pipeline: &Pipeline, findings: &[Finding]) -> Vec<String> {
    let found =
        |kind| findings.iter().find(|finding| finding.kind == kind).map(|finding| finding.message.clone());
    if pipeline.coverage.is_paused {
        return vec![format!("Nothing was recorded. {}", paused().message)];
    }
    let mut sentences = trouble(pipeline);
    sentences.extend(found(kind::STALLED_ELEMENT));
    sentences.extend(found(kind::LOST_PACKETS));
    sentences.extend(longest_latency(pipeline));
    sentences.push(found(kind::LIMITING_ELEMENT).unwrap_or_else(|| unsaturated(pipeline)));
    sentences.extend(costliest(pipeline));
    sentences.extend(found(kind::WASTED_WORK));
    sentences
}
