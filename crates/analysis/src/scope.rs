//! The part of a capture that a command looks at.

use crate::calls::Selection;

/// A call, a frame or a range is in scope if it begins there.
#[derive(Clone, PartialEq)]
pub struct Scope {
    pub pid: Option<u32>,
    pub span_ns: std::ops::Range<u64>,
    /// Look for misuse even in a capture that was not recorded to be checked.
    pub with_checks: bool,
    /// Look for neither misuse nor waste, which leaves the arguments packed and halves the time.
    pub skips_gl_checks: bool,
}

impl Scope {
    /// All the time of one process, or of all.
    pub fn of(pid: Option<u32>) -> Self {
        Self { pid, span_ns: 0..u64::MAX, with_checks: false, skips_gl_checks: false }
    }

    pub fn has_process(&self, pid: u32) -> bool {
        self.pid.is_none_or(|only| only == pid)
    }

    pub fn has(&self, pid: u32, start_ns: u64) -> bool {
        self.has_process(pid) && self.span_ns.contains(&start_ns)
    }

    pub fn calls(&self) -> Selection {
        let starts_ns = Some(self.span_ns.start..=self.span_ns.end.saturating_sub(1));
        Selection { pid: self.pid, starts_ns, ..Selection::default() }
    }
}
