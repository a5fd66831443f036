//! Prints u_trace's text table: a log's own events again, or a start and an end for each GPU range.

use framelight_capture::{ApiName, Call, Capture, EventKind, FrameNumber, Range, RangeKind};
use framelight_import::u_trace::Event;
use std::collections::BTreeMap;
use std::io::{self, Write};

/// A frame's ranges have all arrived by the time that this many later frames have any.
const FRAMES_HELD: usize = 256;

/// A frame's batches, by queue or by number. Each event has a key that puts it in order.
type Batches = BTreeMap<u64, Vec<((u64, u64), Event)>>;

fn one_line(text: &str) -> String {
    text.chars().map(|character| if character.is_control() { ' ' } else { character }).collect()
}

fn logged(call: &Call) -> Option<(u64, Event)> {
    let [time, batch, arguments] = call.arguments().collect::<Vec<_>>().try_into().ok()?;
    let arguments = String::from_utf8_lossy(arguments.kept()).into_owned();
    Some((
        batch.number.whole()?,
        Event { time_ns: time.number.whole()?, name: call.signature.name.clone(), arguments },
    ))
}

/// At one moment, inner ranges end first, then outer ones, and then the next ones start.
fn edges(range: &Range) -> Option<[((u64, u64), Event); 2]> {
    let gpu = range.gpu.ok().filter(|_| range.kind != RangeKind::Frame)?;
    let own = range.path.rsplit('/').next().unwrap_or_default();
    let name: String =
        own.chars().map(|character| if character.is_alphanumeric() { character } else { '_' }).collect();
    let edge = |time_ns, order, word, arguments| {
        ((time_ns, order), Event { time_ns, name: format!("{word}_{name}"), arguments })
    };
    let end_order = if gpu.duration_ns == 0 { u64::MAX } else { u64::MAX / 2 } - range.id;
    Some([
        edge(
            gpu.start_ns,
            u64::MAX / 2 + range.id,
            "start",
            format!("path={}, draws={}", range.path, range.draws),
        ),
        edge(gpu.start_ns + gpu.duration_ns, end_order, "end", String::new()),
    ])
}

fn print_frame(
    out: &mut impl Write,
    ((number, _), batches): ((FrameNumber, u32), Batches),
) -> io::Result<()> {
    for mut events in batches.into_values() {
        events.sort_by_key(|&(order, _)| order);
        writeln!(out, "+----- NS -----+ +-- Δ --+  +----- MSG -----")?;
        let first_ns = events.first().map_or(0, |(_, event)| event.time_ns);
        let mut last_ns = first_ns;
        for (_, Event { time_ns, name, arguments }) in events {
            let delta = time_ns.wrapping_sub(last_ns) as i64;
            last_ns = time_ns;
            let separator = if arguments.is_empty() { "" } else { ": " };
            writeln!(
                out,
                "{time_ns:016} {delta:+9}: {}{separator}{}",
                one_line(&name),
                one_line(&arguments)
            )?;
        }
        writeln!(out, "ELAPSED: {} ns", last_ns.saturating_sub(first_ns))?;
    }
    if number != FrameNumber::MAX { writeln!(out, "END OF FRAME {number}") } else { Ok(()) }
}

/// Returns how many events it printed.
pub fn export(capture: &Capture, only: Option<u32>, mut out: impl Write) -> io::Result<u64> {
    let mut events = 0;
    let is_log = capture.names().uses(ApiName::UTrace);
    let mut frames: BTreeMap<(FrameNumber, u32), Batches> = BTreeMap::new();
    for block in capture.blocks() {
        let mut add = |pid, frame: Option<FrameNumber>, batch, event| {
            if only.is_none_or(|only| only == pid) {
                events += 1;
                frames
                    .entry((frame.unwrap_or(FrameNumber::MAX), pid))
                    .or_default()
                    .entry(batch)
                    .or_default()
                    .push(event);
            }
        };
        for call in block.calls(capture.names()).filter(|_| is_log) {
            if let Some((batch, event)) = logged(&call) {
                add(call.thread.pid, call.frame(), batch, ((call.id.0, 0), event));
            }
        }
        for event in block.events.iter().filter(|_| !is_log) {
            let EventKind::Range(range) = &event.kind else { continue };
            let pid = block.threads[usize::from(event.thread)].pid;
            for edge in edges(range).into_iter().flatten() {
                add(pid, capture.presented(pid, range.frame), range.queue.into(), edge);
            }
        }
        while frames.len() > FRAMES_HELD
            && let Some(frame) = frames.pop_first()
        {
            print_frame(&mut out, frame)?;
        }
    }
    for frame in frames {
        print_frame(&mut out, frame)?;
    }
    out.flush()?;
    Ok(events)
}
