//! The probe's side of the SDK's range profiler: the program repeats its OpenGL work until every counter has been read.
//!
//! Invariant: a session is used only while the context in which it was made is current.

use crate::core::sys::KeepErrno;
use crate::core::thread::with_thread;
use crate::core::{attachments, marks};
use crate::gl::with_current;
use alloc::boxed::Box;
use alloc::collections::VecDeque;
use alloc::ffi::CString;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::c_char;
use framelight_gpu_queries::gl::{Meters, Timing};
use framelight_gpu_queries::{Ledger, RollUp, Source, plan, portable};

#[repr(C)]
pub struct Passes {
    new: extern "C" fn(u64, i64) -> Box<Session>,
    begin_pass: extern "C" fn(&mut Session),
    push_range: extern "C" fn(&mut Session, u64, i64),
    pop_range: extern "C" fn(&mut Session),
    end_pass: extern "C" fn(&mut Session),
    is_ready: extern "C" fn(&Session) -> bool,
    path: extern "C" fn(&Session, usize) -> *const c_char,
    value: extern "C" fn(&mut Session, usize, u64, i64, &mut f64) -> *const c_char,
    free: extern "C" fn(Box<Session>),
}

pub const TABLE: Passes =
    Passes { new, begin_pass, push_range, pop_range, end_pass, is_ready, path, value, free };

#[derive(Clone)]
struct Run {
    path: CString,
    draws: u64,
    values: Vec<(String, framelight_gpu_queries::Value)>,
}

#[derive(Default)]
pub struct Session {
    meters: Option<Meters>,
    /// The counters of each pass that is still to come, and how deep it cuts.
    plan: VecDeque<(Vec<usize>, usize)>,
    ledger: Ledger,
    /// The ranges of the first pass, and of this one.
    first: Option<Vec<Run>>,
    runs: Vec<Run>,
    open: Vec<usize>,
    deepest: usize,
    is_in_pass: bool,
    is_in_segment: bool,
    has_differed: bool,
    /// The last that was given out.
    reason: CString,
}

fn text(address: u64, length: i64) -> String {
    String::from_utf8_lossy(&marks::own_text(attachments::string(address, Some(length)), usize::MAX)).into()
}

/// What the driver is asked meanwhile is not recorded. It gives the context's count of draws.
fn quietly(action: impl FnOnce(u64)) {
    let _errno = KeepErrno::new();
    with_thread(|thread, _| with_current(thread, |context| action(context.ranges.draws)));
}

impl Session {
    /// Ends any segment, makes the change, and begins the next segment, unless this pass does not cut so deep.
    fn at_edge(&mut self, depth: usize, change: impl FnOnce(&mut Self)) {
        let cuts = self.plan.front().is_some_and(|&(_, level)| depth <= level);
        if let Some(meters) =
            self.meters.as_mut().filter(|_| cuts && core::mem::take(&mut self.is_in_segment))
        {
            meters.end();
            self.ledger.end_segment();
        }
        change(self);
        if let Some(meters) = self.meters.as_mut().filter(|_| cuts && !self.open.is_empty()) {
            meters.begin();
            self.ledger.begin_segment();
            self.is_in_segment = true;
        }
    }

    fn pop(&mut self, draws: u64) {
        let Some(&place) = self.open.last() else { return };
        self.at_edge(self.open.len() - 1, |session| {
            session.open.pop();
            session.runs[place].draws = draws - session.runs[place].draws;
            session.ledger.end(place as u64);
        });
    }
}

extern "C" fn new(metrics: u64, length: i64) -> Box<Session> {
    let _errno = KeepErrno::new();
    let mut session = Box::<Session>::default();
    let names: Vec<_> = text(metrics, length).split(',').map(|name| name.trim().into()).collect();
    with_thread(|thread, _| {
        with_current(thread, |context| session.meters = context.driver.meters(Timing::Here))
    });
    let passes = session.meters.iter().flat_map(|meters| plan(meters, &meters.find(&names), usize::MAX));
    session.plan = passes.map(|counters| (counters, usize::MAX)).collect();
    if session.plan.is_empty() {
        session.plan.push_back((Vec::new(), usize::MAX));
    }
    session
}

extern "C" fn begin_pass(session: &mut Session) {
    let Some((chosen, _)) = session.plan.front().filter(|_| !session.is_in_pass) else { return };
    session.is_in_pass = true;
    session.ledger = Ledger::default();
    if let Some(meters) = &mut session.meters {
        meters.choose(chosen);
        session.ledger.counters = chosen.iter().map(|&place| meters.counters()[place].clone()).collect();
    }
}

extern "C" fn push_range(session: &mut Session, name: u64, length: i64) {
    let push = |session: &mut Session, draws| {
        let outer = session
            .open
            .last()
            .map(|&outer| [session.runs[outer].path.as_bytes(), b"/"].concat())
            .unwrap_or_default();
        let path = CString::new([outer, text(name, length).into()].concat()).unwrap_or_default();
        session.deepest = session.deepest.max(session.open.len());
        session.ledger.begin(session.runs.len() as u64);
        session.open.push(session.runs.len());
        session.runs.push(Run { path, draws, values: Vec::new() });
    };
    session
        .is_in_pass
        .then(|| quietly(|draws| session.at_edge(session.open.len(), |session| push(session, draws))));
}

extern "C" fn pop_range(session: &mut Session) {
    quietly(|draws| session.pop(draws));
}

extern "C" fn end_pass(session: &mut Session) {
    if !core::mem::take(&mut session.is_in_pass) {
        return;
    }
    quietly(|draws| {
        (0..session.open.len()).for_each(|_| session.pop(draws));
        session.meters.iter_mut().for_each(|meters| meters.read(|values| session.ledger.settle(values)));
    });
    let runs = core::mem::take(&mut session.runs);
    let Session { ledger, first, plan, deepest, .. } = &mut *session;
    let first = first.get_or_insert_with(|| runs.clone());
    let is_same =
        first.iter().map(|run| (&run.path, run.draws)).eq(runs.iter().map(|run| (&run.path, run.draws)));
    for settled in ledger.take_settled().into_iter().filter(|_| is_same) {
        first[settled.range as usize]
            .values
            .extend(ledger.counters.iter().map(|counter| counter.name.clone()).zip(settled.values));
    }
    if let Some((chosen, usize::MAX)) =
        plan.pop_front().filter(|_| ledger.counters.iter().any(|counter| counter.roll_up == RollUp::Own))
    {
        plan.extend((0..*deepest).map(|level| (chosen.clone(), level)));
    }
    session.has_differed |= !is_same;
}

extern "C" fn is_ready(session: &Session) -> bool {
    session.plan.is_empty()
}

extern "C" fn path(session: &Session, range: usize) -> *const c_char {
    session.first.as_ref().and_then(|runs| runs.get(range)).map_or(core::ptr::null(), |run| run.path.as_ptr())
}

extern "C" fn value(
    session: &mut Session,
    range: usize,
    metric: u64,
    length: i64,
    out: &mut f64,
) -> *const c_char {
    let (name, Some(run)) = (text(metric, length), session.first.as_ref().and_then(|runs| runs.get(range)))
    else {
        return c"there is no such range".as_ptr();
    };
    let values = || run.values.iter().filter(|(known, _)| *known == name).map(|&(_, value)| value);
    let reason = match values().find(Result::is_ok).or(values().next()) {
        found if name == portable::DRAWS || found.is_some_and(|found| found.is_ok()) => {
            *out = found.and_then(Result::ok).unwrap_or(run.draws as f64);
            return core::ptr::null();
        }
        _ if session.has_differed => "the passes did different work",
        Some(Err(gap)) => gap.reason(),
        _ => "it was not asked for, or the context has no such counter",
    };
    session.reason = CString::new(reason).unwrap_or_default();
    session.reason.as_ptr()
}

extern "C" fn free(mut session: Box<Session>) {
    end_pass(&mut session);
}
