//! The form that all findings of waste share: what some calls did, and how long they took.

use super::{Finding, Severity};
use crate::calls::with_call;
use crate::units::{duration, percent};
use framelight_capture::{Call, CallId, Capture, FunctionId};

pub(crate) const MOST_CALLS_LISTED: usize = 1000;
/// Waste is a warning from this share of the run, in hundredths.
const NOTABLE_PERCENT: u64 = 1;

impl Finding {
    /// `what` completes a sentence that begins with the function's name.
    pub(crate) fn waste(
        capture: &Capture,
        kind: &'static str,
        function: FunctionId,
        what: &str,
        cost_ns: u64,
        advice: &str,
    ) -> Self {
        let name = capture.names().function(function).map_or("", |known| known.name.as_str());
        let cost_ns = capture.is_timed().then_some(cost_ns);
        let whole_ns = capture.recorded_ns();
        let notable_ns = cost_ns.filter(|&ns| ns >= whole_ns / 100 * NOTABLE_PERCENT);
        let share =
            notable_ns.map(|ns| format!(", {} of the run", percent(ns, whole_ns))).unwrap_or_default();
        let cost = cost_ns.map(|ns| format!(", which took {}{share}", duration(ns))).unwrap_or_default();
        let severity = if notable_ns.is_some() { Severity::Warning } else { Severity::Note };
        Self { cost_ns, severity, ..Self::warning(kind, name, format!("{name} {what}{cost}."), advice) }
    }
}

/// Some wasteful calls of one function.
#[derive(Default)]
pub(crate) struct Cost {
    pub count: u64,
    pub ns: u64,
    calls: Vec<CallId>,
}

impl Cost {
    pub fn add(&mut self, call: &Call) {
        self.count += 1;
        self.ns = self.ns.saturating_add(call.duration_ns.unwrap_or(0));
        if self.calls.len() < MOST_CALLS_LISTED {
            self.calls.push(call.id);
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.ns = self.ns.saturating_add(other.ns);
        let room = MOST_CALLS_LISTED - self.calls.len();
        self.calls.extend(other.calls.into_iter().take(room));
    }

    pub fn finding(
        &self,
        capture: &Capture,
        kind: &'static str,
        (pid, function): (u32, FunctionId),
        what: &str,
        advice: &str,
    ) -> Finding {
        let call = self.calls.first().copied();
        Finding {
            pid: Some(pid),
            frame: call.and_then(|call| with_call(capture, call, |call| call.frame())?),
            call,
            count: self.count,
            calls: self.calls.clone(),
            ..Finding::waste(capture, kind, function, what, self.ns, advice)
        }
    }
}
