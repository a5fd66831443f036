//! The part of a capture that a command looks at.

use crate::calls::Selection;
use framelight_capture::Capture;

/// A call, a frame or a range is in scope if it begins there.
#[derive(Clone, PartialEq)]
pub struct Scope {
    pub pid: Option<u32>,
    pub span_ns: std::ops::Range<u64>,
    /// Whether to look for misuse even in a capture that was recorded without `--check`.
    pub with_checks: bool,
    /// Whether to skip the search for misuse and waste. The calls' arguments then need not be decoded, which
    /// halves the time of a survey.
    pub skips_gl_checks: bool,
}

impl Scope {
    /// The whole recording, for one process or for all of them.
    pub fn of(pid: Option<u32>) -> Self {
        Self { pid, span_ns: 0..u64::MAX, with_checks: false, skips_gl_checks: false }
    }

    /// Whether it is narrowed to some of the time.
    pub fn has_span(&self) -> bool {
        self.span_ns != (0..u64::MAX)
    }

    /// Whether misuse is looked for.
    pub fn has_checks(&self, capture: &Capture) -> bool {
        self.with_checks || capture.facts().recording.checked
    }

    pub fn has_process(&self, pid: u32) -> bool {
        self.pid.is_none_or(|only| only == pid)
    }

    pub fn has(&self, pid: u32, start_ns: u64) -> bool {
        self.has_process(pid) && self.span_ns.contains(&start_ns)
    }

    /// Selects the calls that are in this scope.
    pub fn calls(&self) -> Selection {
        let starts_ns = Some(self.span_ns.start..=self.span_ns.end.saturating_sub(1));
        Selection { pid: self.pid, starts_ns, ..Selection::default() }
    }
}
