//! Crashes, and calls that never returned.

use super::{Finding, kind};
use crate::calls::{describe, with_call};
use crate::handles::Labels;
use framelight_capture::{Call, CallId, Capture, Facts, FunctionId, Status};

/// Calls that never returned are listed up to this many, the latest first.
const MOST_UNRETURNED: usize = 64;

/// The name of a signal, by Linux's numbers on x86 and Arm.
pub fn signal_name(number: i32) -> String {
    const NAMES: &str = "HUP INT QUIT ILL TRAP ABRT BUS FPE KILL USR1 SEGV USR2 PIPE ALRM TERM STKFLT \
                         CHLD CONT STOP TSTP TTIN TTOU URG XCPU XFSZ VTALRM PROF WINCH IO PWR SYS";
    let name = usize::try_from(number).ok().and_then(|number| NAMES.split(' ').nth(number.checked_sub(1)?));
    name.map_or_else(|| format!("signal {number}"), |name| format!("SIG{name}"))
}

/// The signal that ended a process, if it is one that a bug raises.
fn fatal_signal(facts: &Facts, pid: u32) -> Option<String> {
    const FAULTS: [&str; 7] = ["SIGILL", "SIGTRAP", "SIGABRT", "SIGBUS", "SIGFPE", "SIGSEGV", "SIGSYS"];
    let Some(Status::Signal(number)) = facts.exits.get(&pid)?.status else { return None };
    let name = signal_name(number);
    FAULTS.contains(&name.as_str()).then_some(name)
}

/// The signal of a process that died by its own fault.
pub fn crash(facts: &Facts) -> Option<String> {
    facts.exits.keys().find_map(|&pid| fatal_signal(facts, pid))
}

fn process_title(facts: &Facts, pid: u32) -> String {
    match facts.process_name(pid) {
        Some(name) => format!("{name} (pid {pid})"),
        None => format!("Process {pid}"),
    }
}

fn about_unreturned(facts: &Facts, labels: &Labels, call: &Call) -> Finding {
    let Call { id, thread, .. } = *call;
    let name = &call.signature.name;
    let text = describe::call_text(call, labels, 240);
    let finding = if let Some(signal) = fatal_signal(facts, thread.pid) {
        let process = process_title(facts, thread.pid);
        let message =
            format!("{process} died of {signal} while thread {} was inside call {id}, {text}.", thread.tid);
        let advice = format!(
            "Check that call's pointers and sizes. `framelight dump FILE --calls {}-{id}` shows what led up \
             to it.",
            id.saturating_sub(20)
        );
        Finding::warning(kind::CRASH, name, message, advice)
    } else {
        let advice = "That is usual when a program is stopped by a signal. If the program hung or crashed, \
                      this is where.";
        Finding::note(kind::UNFINISHED_CALL, name, format!("Call {id} never returned: {text}."), advice)
    };
    Finding { pid: Some(thread.pid), frame: call.frame(), call: Some(id), ..finding }
}

pub(crate) fn about_endings(
    capture: &Capture,
    labels: &Labels,
    only_pid: Option<u32>,
    unreturned: &[(CallId, FunctionId)],
) -> Vec<Finding> {
    let facts = capture.facts();
    let latest = unreturned.iter().rev().take(MOST_UNRETURNED);
    let mut findings: Vec<_> = latest
        .filter_map(|&(id, _)| with_call(capture, id, |call| about_unreturned(facts, labels, &call)))
        .collect();
    for &pid in facts.exits.keys().filter(|&&pid| only_pid.is_none_or(|only| only == pid)) {
        let Some(signal) = fatal_signal(facts, pid) else { continue };
        if findings.iter().any(|finding| finding.pid == Some(pid)) {
            continue;
        }
        // In a damaged capture, a call that was running may simply be missing.
        let place = if capture.damage().is_empty() { ", outside any recorded call" } else { "" };
        let message = format!("{} died of {signal}{place}.", process_title(facts, pid));
        let advice = "Run it in a debugger. The fault may be in its own code or on a thread of the driver's.";
        findings.push(Finding { pid: Some(pid), ..Finding::warning(kind::CRASH, signal, message, advice) });
    }
    findings
}
