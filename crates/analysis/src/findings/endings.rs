//! Crashes, and calls that never returned.

use super::{Finding, Severity, kind};
use crate::calls::{describe, with_call};
use framelight_capture::{Capture, Facts, FunctionId, Status};

/// Calls that never returned are listed up to this many, the latest first.
const MOST_UNRETURNED: usize = 64;

/// Linux's numbers on x86 and Arm.
pub fn signal_name(number: i32) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT CHLD CONT STOP TSTP \
                         TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let name = usize::try_from(number).ok().and_then(|number| NAMES.split(' ').nth(number.checked_sub(1)?));
    name.map_or_else(|| format!("signal {number}"), |name| format!("SIG{name}"))
}

fn fatal_signal(facts: &Facts, pid: u32) -> Option<String> {
    let Some(Status::Signal(number)) = facts.exits.get(&pid)?.status else { return None };
    Some(signal_name(number)).filter(|name| {
        ["SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV", "SIGSYS"].contains(&name.as_str())
    })
}

/// The signal of a process that died by its own fault.
pub fn crash(facts: &Facts) -> Option<String> {
    facts.exits.keys().find_map(|&pid| fatal_signal(facts, pid))
}

pub(crate) fn about_endings(
    capture: &Capture,
    only: Option<u32>,
    unreturned: &[(u64, FunctionId)],
) -> Vec<Finding> {
    let facts = capture.facts();
    let process = |pid| {
        facts.process_name(pid).map_or_else(|| format!("Process {pid}"), |name| format!("{name} (pid {pid})"))
    };
    let latest = unreturned.iter().rev().take(MOST_UNRETURNED);
    let mut findings: Vec<_> = latest
        .filter_map(|&(id, _)| {
            with_call(capture, id, |call| {
                let (pid, text, name) = (call.thread.pid, describe::call_text(&call, 240), &call.signature.name);
                let finding = match fatal_signal(facts, pid) {
                    Some(signal) => Finding::warning(
                        kind::CRASH,
                        name,
                        format!("{} died of {signal} while thread {} was inside call {id}, {text}.", process(pid), call.thread.tid),
                        format!(
                            "Check that call's pointers and sizes. `framelight dump FILE --calls {}-{id}` shows what led up to it.",
                            id.saturating_sub(20)
                        ),
                    ),
                    None => Finding {
                        severity: Severity::Note,
                        ..Finding::warning(
                            kind::UNFINISHED_CALL,
                            name,
                            format!("Call {id} never returned: {text}."),
                            "That is usual when a program is stopped by a signal. If the program hung or crashed, this is where.",
                        )
                    },
                };
                Finding { pid: Some(pid), frame: call.frame(), call: Some(id), ..finding }
            })
        })
        .collect();
    for &pid in facts.exits.keys().filter(|&&pid| only.is_none_or(|only| only == pid)) {
        if let Some(signal) =
            fatal_signal(facts, pid).filter(|_| findings.iter().all(|finding| finding.pid != Some(pid)))
        {
            // Without every block, a call that was running may simply be missing.
            let place = if capture.damage().is_empty() { ", outside any recorded call" } else { "" };
            let message = format!("{} died of {signal}{place}.", process(pid));
            let advice =
                "Run it in a debugger. The fault may be in its own code or on a thread of the driver's.";
            findings
                .push(Finding { pid: Some(pid), ..Finding::warning(kind::CRASH, signal, message, advice) });
        }
    }
    findings
}
