//! Turns the tallies into findings.

use super::remarks::error_name;
use super::tallies::{Case, Tallies, Tally};
use crate::calls::describe::call_text;
use crate::calls::with_call;
use crate::findings::{Finding, Severity, kind};
use crate::handles::Labels;
use crate::objects::Ending;
use crate::units::{self, counted};
use framelight_capture::{CallId, Capture};

const CALLS_NAMED: usize = 8;

/// Misuse in the order of its kinds, and then waste, the costliest first.
pub fn findings(capture: &Capture, labels: &Labels, tallies: Tallies) -> Vec<Finding> {
    let mut all: Vec<_> = tallies.all.into_iter().collect();
    for (_, tally) in &mut all {
        tally.caller =
            tally.calls.iter().find_map(|call| tallies.callers.get(call)).cloned().or(tally.caller.take());
    }
    all.sort_unstable_by_key(|&((pid, case), _)| (case, pid));
    let mut findings: Vec<_> =
        all.into_iter().map(|((pid, case), tally)| finding(capture, labels, pid, case, tally)).collect();
    findings.sort_by_key(|finding| finding.cost_ns.map(std::cmp::Reverse));
    findings
}

fn finding(
    capture: &Capture,
    labels: &Labels,
    pid: u32,
    case: Case,
    Tally { count, cost_ns, bytes, calls, detail, caller, .. }: Tally,
) -> Finding {
    let call = calls.first().copied();
    let first = call.and_then(|id| {
        with_call(capture, id, |call| (call.frame(), format!("call {id}, {}", call_text(&call, labels, 120))))
    });
    let (frame, first) = first.unwrap_or((None, "a thread of the driver's".into()));
    let first = if count == 1 { first } else { format!("first {first}") };
    let name = |function| capture.names().function(function).map_or("", |known| known.name.as_str());
    let times = units::times(count);
    let draws = counted(count, "draw");
    let found = |severity, kind, subject: &str, message: String, advice: &str| Finding {
        severity,
        ..Finding::warning(kind, subject, message, advice)
    };
    let waste = |kind, function, what: String, advice| {
        Finding::waste(capture, kind, function, &what, cost_ns, advice)
    };
    let finding = match case {
        Case::Error(function, code) => {
            let words = if detail.is_empty() {
                detail
            } else {
                format!(" The driver says: {}.", detail.trim_end_matches('.'))
            };
            let message =
                format!("{} raised {} {times}: {first}.{words}", name(function), error_name(code.into()));
            found(
                Severity::Error,
                kind::API_ERROR,
                name(function),
                message,
                "The call had no effect. Correct its arguments, or the state that it needs.",
            )
        }
        Case::Overrun { function, is_skipped } => {
            let message = format!(
                "{} {} out of bounds {times}: {first}; {detail}.",
                name(function),
                if is_skipped { "was skipped for reading" } else { "read" }
            );
            found(
                Severity::Error,
                kind::OUT_OF_BOUNDS,
                name(function),
                message,
                "That may crash or draw garbage. Check the counts, offsets and indices.",
            )
        }
        Case::IncompleteFramebuffer => {
            let message =
                format!("{} used an incomplete framebuffer: {first}, on {detail}.", counted(count, "call"));
            found(
                Severity::Warning,
                kind::INCOMPLETE_FRAMEBUFFER,
                "framebuffer",
                message,
                "Attach images that can be rendered to, and ask glCheckFramebufferStatus.",
            )
        }
        Case::IncompleteTexture => {
            let message = format!("{draws} sampled an incomplete texture: {first}, with {detail}.");
            found(
                Severity::Warning,
                kind::INCOMPLETE_TEXTURE,
                "texture",
                message,
                "It reads as black. Give it every level, or a filter that needs only those it has.",
            )
        }
        Case::UseAfterDelete(noun) => {
            let message = format!("A deleted {noun} was used {times}: {first}, names {detail}.");
            found(
                Severity::Warning,
                kind::USE_AFTER_DELETE,
                noun,
                message,
                "Its contents are gone. Delete it later, or clear the name when you do.",
            )
        }
        Case::Leak(noun, ending) => {
            let (severity, when) = match ending {
                Ending::Owner => (Severity::Warning, "when the context ended"),
                Ending::Exit => (Severity::Warning, "when the program ended"),
                Ending::Stop | Ending::Deleted | Ending::Unknown => {
                    (Severity::Note, "when the program was stopped")
                }
            };
            let mut named: Vec<_> = calls.iter().take(CALLS_NAMED).map(CallId::to_string).collect();
            if calls.len() > CALLS_NAMED {
                named.push("…".into());
            }
            let objects = counted(count, &format!("{noun} object"));
            let origin = match calls.len() {
                0 => String::new(),
                1 => format!(", made by call {}", named[0]),
                _ => format!(", made by calls {}", named.join(", ")),
            };
            let message = format!("{objects} had not been deleted {when}{origin}.");
            found(
                severity,
                kind::LEAK,
                noun,
                message,
                "That matters if their number grows with the run. `framelight dump FILE --calls N` shows a call.",
            )
        }
        Case::Message { is_minor, kind, .. } => {
            let severity = if is_minor { Severity::Note } else { Severity::Warning };
            found(
                severity,
                kind::DRIVER_MESSAGE,
                kind,
                format!("The driver said {times}, in {first}: {}.", detail.trim_end_matches('.')),
                "The words are the driver's own.",
            )
        }
        Case::Redundant(function) => waste(
            kind::REDUNDANT_STATE,
            function,
            format!("set what was already set {times}"),
            "Remember the state in the program, and skip those calls.",
        ),
        Case::RepeatedUpload(function) => waste(
            kind::REPEATED_UPLOAD,
            function,
            format!("sent data that had been sent before {times} ({})", units::bytes(bytes)),
            "Upload it once, and keep the texture or the buffer.",
        ),
        Case::MidRunCompile(function) => waste(
            kind::MID_RUN_COMPILE,
            function,
            format!(
                "made {} {times} after loading",
                if name(function).contains("Pipelines") { "pipelines" } else { "shaders" }
            ),
            "Make them while loading, or on a thread that no frame waits for.",
        ),
        Case::Stall(function) => waste(
            kind::STALLING_READBACK,
            function,
            format!("held up a frame {times} to read data back"),
            "Read into a buffer object, and map it a frame or two later.",
        ),
    };
    Finding { pid: Some(pid), frame, call, count, calls, ..finding }
        .called_from(caller.map(|caller| caller.to_string()))
}

pub fn unhashed(uploads: u64) -> Finding {
    let message = format!("Whether any of {} repeats earlier data is not known.", counted(uploads, "upload"));
    let advice = "To find repeated uploads, record with --check or --replayable.";
    Finding {
        severity: Severity::Note,
        count: uploads,
        ..Finding::warning(kind::NOT_CHECKED, "uploads", message, advice)
    }
}
