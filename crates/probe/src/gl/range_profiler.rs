//! The probe's side of the SDK's range profiler: the program repeats its OpenGL work until every counter has been read.
//!
//! A session plans its passes when it is made: one for each set of counters that can be collected together.
//! In a pass, the work is cut into segments at the edges of ranges. A counter whose segments cannot be
//! added needs more passes, one for each level of nesting, in which deeper ranges do not cut. Values count
//! only if a pass had the same ranges and draws as the first.
//!
//! Invariant: a session is used only while the context in which it was made is current. One that could not
//! be made is null, and so every function takes null.

use super::context::with_current;
use crate::core::memory::Memory;
use crate::core::sys::KeepErrno;
use crate::core::thread::with_thread;
use crate::core::{call, guard};
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::c_char;
use core::ptr::null;
use framelight_gpu_queries::gl::{Meters, Timing};
use framelight_gpu_queries::{Ledger, RollUp, Source, Value, plan, portable};

/// The second part of the table that `framelight.h` describes.
#[repr(C)]
pub struct Table {
    new: extern "C" fn(u64, i64) -> Option<Box<Session>>,
    begin_pass: extern "C" fn(Option<&mut Session>),
    push_range: extern "C" fn(Option<&mut Session>, u64, i64),
    pop_range: extern "C" fn(Option<&mut Session>),
    end_pass: extern "C" fn(Option<&mut Session>),
    is_ready: extern "C" fn(Option<&Session>) -> bool,
    path: extern "C" fn(Option<&Session>, usize) -> *const c_char,
    value: extern "C" fn(Option<&mut Session>, usize, u64, i64, &mut f64) -> *const c_char,
    free: extern "C" fn(Option<Box<Session>>),
}

pub const TABLE: Table =
    Table { new, begin_pass, push_range, pop_range, end_pass, is_ready, path, value, free };

#[derive(Clone)]
struct Range {
    path: CString,
    /// While it is open, the context's count at its beginning.
    draws: u64,
    values: Vec<(String, Value)>,
}

struct Pass {
    counters: Vec<usize>,
    /// Ranges that are nested deeper than this do not cut the work. With `None`, all do.
    level: Option<usize>,
}

#[derive(Default)]
struct Session {
    meters: Option<Meters>,
    /// The passes that are still to come, beginning with any that is in progress.
    plan: VecDeque<Pass>,
    ledger: Ledger,
    /// The ranges of the first pass, which gather the values.
    first: Option<Vec<Range>>,
    /// The ranges of this pass.
    ranges: Vec<Range>,
    open: Vec<usize>,
    deepest: usize,
    is_in_pass: bool,
    is_in_segment: bool,
    has_differed: bool,
    /// The last one that the program was given, which must outlive the call.
    reason: CString,
}

fn text(address: u64, length: i64) -> String {
    let text = call::text(Memory::CHECKED, address, length).map_or(Vec::new(), |text| text.to_vec());
    String::from_utf8_lossy(&text).into()
}

/// What the driver is asked meanwhile is not recorded. `action` gets the context's count of draws.
fn unrecorded(action: impl FnOnce(u64)) {
    let _errno = KeepErrno::new();
    with_thread(|_| with_current(|context| action(context.ranges.draws)));
}

impl Session {
    fn new(metrics: &str) -> Self {
        let names: Vec<_> = metrics.split(',').map(|name| name.trim().into()).collect();
        let mut session = Self::default();
        with_thread(|_| with_current(|context| session.meters = context.driver.meters(Timing::Here)));
        if let Some(meters) = &session.meters {
            for counters in plan(meters, &meters.find(&names), usize::MAX) {
                session.plan.push_back(Pass { counters, level: None });
            }
        }
        if session.plan.is_empty() {
            session.plan.push_back(Pass { counters: Vec::new(), level: None });
        }
        session
    }

    fn begin_pass(&mut self) {
        let Some(pass) = self.plan.front().filter(|_| !self.is_in_pass) else { return };
        self.is_in_pass = true;
        self.ledger = Ledger::default();
        if let Some(meters) = &mut self.meters {
            meters.choose(&pass.counters);
            self.ledger.counters =
                pass.counters.iter().map(|&place| meters.counters()[place].clone()).collect();
        }
    }

    /// Ends any segment, makes the change, and begins the next segment, unless this pass does not cut so deep.
    fn at_edge(&mut self, depth: usize, change: impl FnOnce(&mut Self)) {
        let cuts = self.plan.front().is_some_and(|pass| pass.level.is_none_or(|level| depth <= level));
        if cuts
            && self.is_in_segment
            && let Some(meters) = &mut self.meters
        {
            meters.end();
            self.ledger.end_segment();
            self.is_in_segment = false;
        }
        change(self);
        if cuts
            && !self.open.is_empty()
            && let Some(meters) = &mut self.meters
        {
            meters.begin();
            self.ledger.begin_segment();
            self.is_in_segment = true;
        }
    }

    fn push(&mut self, name: &str, draws: u64) {
        let path = match self.open.last() {
            Some(&outer) => [self.ranges[outer].path.as_bytes(), name.as_bytes()].join(&b'/'),
            None => name.into(),
        };
        let path = CString::new(path).unwrap_or_default();
        self.deepest = self.deepest.max(self.open.len());
        self.at_edge(self.open.len(), |session| {
            session.ledger.begin(session.ranges.len() as u64);
            session.open.push(session.ranges.len());
            session.ranges.push(Range { path, draws, values: Vec::new() });
        });
    }

    fn pop(&mut self, draws: u64) {
        let Some(&place) = self.open.last() else { return };
        self.at_edge(self.open.len() - 1, |session| {
            session.open.pop();
            session.ranges[place].draws = draws - session.ranges[place].draws;
            session.ledger.end(place as u64);
        });
    }

    fn end_pass(&mut self) {
        if !core::mem::take(&mut self.is_in_pass) {
            return;
        }
        unrecorded(|draws| {
            while !self.open.is_empty() {
                self.pop(draws);
            }
            if let Some(meters) = &mut self.meters {
                meters.read(|values| self.ledger.settle(values));
            }
        });
        self.keep_values();

        let needs_levels = self.ledger.counters.iter().any(|counter| counter.roll_up == RollUp::Own);
        if let Some(Pass { counters, level: None }) = self.plan.pop_front()
            && needs_levels
        {
            for level in 0..self.deepest {
                self.plan.push_back(Pass { counters: counters.clone(), level: Some(level) });
            }
        }
    }

    /// Adds this pass's values to the ranges of the first, if the two did the same work.
    fn keep_values(&mut self) {
        let ranges = core::mem::take(&mut self.ranges);
        let first = self.first.get_or_insert_with(|| ranges.clone());
        let is_same =
            |(ours, theirs): (&Range, &Range)| ours.path == theirs.path && ours.draws == theirs.draws;
        if first.len() != ranges.len() || !first.iter().zip(&ranges).all(is_same) {
            self.has_differed = true;
            return;
        }
        for settled in self.ledger.take_settled() {
            let names = self.ledger.counters.iter().map(|counter| counter.name.clone());
            first[settled.range as usize].values.extend(names.zip(settled.values));
        }
    }

    fn range(&self, index: usize) -> Option<&Range> {
        self.first.as_ref()?.get(index)
    }

    fn value(&self, range: usize, metric: &str) -> Result<f64, &'static str> {
        let range = self.range(range).ok_or("there is no such range")?;
        let mut values = range.values.iter().filter(|(name, _)| name == metric).map(|&(_, value)| value);
        match values.clone().find(Result::is_ok).or(values.next()) {
            Some(Ok(value)) => Ok(value),
            _ if metric == portable::DRAWS => Ok(range.draws as f64),
            _ if self.has_differed => Err("the passes did different work"),
            Some(Err(gap)) => Err(gap.reason()),
            None => Err("it was not asked for, or the context has no such counter"),
        }
    }
}

fn guarded<R>(session: Option<&mut Session>, action: impl FnOnce(&mut Session) -> R) -> Option<R> {
    let session = session?;
    guard::run(|| action(session))
}

extern "C" fn new(metrics: u64, length: i64) -> Option<Box<Session>> {
    let _errno = KeepErrno::new();
    guard::run(|| Box::new(Session::new(&text(metrics, length))))
}

extern "C" fn begin_pass(session: Option<&mut Session>) {
    guarded(session, Session::begin_pass);
}

extern "C" fn push_range(session: Option<&mut Session>, name: u64, length: i64) {
    guarded(session, |session| {
        if session.is_in_pass {
            unrecorded(|draws| session.push(&text(name, length), draws));
        }
    });
}

extern "C" fn pop_range(session: Option<&mut Session>) {
    guarded(session, |session| unrecorded(|draws| session.pop(draws)));
}

extern "C" fn end_pass(session: Option<&mut Session>) {
    guarded(session, Session::end_pass);
}

/// After a failure it is true, so that the program's loop of passes ends.
extern "C" fn is_ready(session: Option<&Session>) -> bool {
    guard::has_failed() || session.is_none_or(|session| session.plan.is_empty())
}

extern "C" fn path(session: Option<&Session>, range: usize) -> *const c_char {
    guard::run(|| Some(session?.range(range)?.path.as_ptr())).flatten().unwrap_or(null())
}

/// Returns null, or the reason why there is no value.
extern "C" fn value(
    session: Option<&mut Session>,
    range: usize,
    metric: u64,
    length: i64,
    out: &mut f64,
) -> *const c_char {
    let reason = guarded(session, |session| match session.value(range, &text(metric, length)) {
        Ok(value) => {
            *out = value;
            null()
        }
        Err(reason) => {
            session.reason = CString::new(reason).unwrap_or_default();
            session.reason.as_ptr()
        }
    });
    reason.unwrap_or(c"nothing is being recorded".as_ptr())
}

extern "C" fn free(session: Option<Box<Session>>) {
    let Some(mut session) = session else { return };
    guard::run(move || {
        session.end_pass();
        // A session that a panic has left half changed is not dropped.
        if guard::has_failed() {
            core::mem::forget(session);
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn run_pass(session: &mut Session, shadow_draws: u64) {
        session.plan.push_back(Pass { counters: Vec::new(), level: None });
        session.begin_pass();
        session.push("scene", 10);
        session.push("shadows", 11);
        session.pop(11 + shadow_draws);
        session.pop(20);
        session.is_in_pass = false;
        session.keep_values();
    }

    #[test]
    fn ranges_get_their_paths_and_their_draws() {
        let mut session = Session::default();
        run_pass(&mut session, 3);
        assert_eq!(session.range(1).unwrap().path.as_c_str(), c"scene/shadows");
        assert_eq!([0, 1].map(|range| session.value(range, portable::DRAWS)), [Ok(10.0), Ok(3.0)]);
        assert_eq!(session.value(2, portable::DRAWS), Err("there is no such range"));
    }

    #[test]
    fn a_pass_with_other_draws_is_noticed() {
        let mut session = Session::default();
        run_pass(&mut session, 3);
        run_pass(&mut session, 3);
        assert!(!session.has_differed);
        run_pass(&mut session, 4);
        assert_eq!(session.value(0, portable::TIME), Err("the passes did different work"));
    }
}
