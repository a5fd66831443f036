//! Counts the calls that are cases of the same thing.

use crate::findings::MOST_CALLS_LISTED;
use crate::objects::Ending;
use crate::scope::Scope;
use framelight_capture::{Call, CallId, FunctionId};
use rustc_hash::{FxHashMap, FxHashSet};
use std::rc::Rc;

/// This many just fill a table of 1.6 MB.
const MOST_CALLERS: usize = 57_344;
/// A driver may give each message an id of its own. Those after this many are counted together.
const MOST_MESSAGES: usize = 200;

#[derive(Clone, Copy)]
pub struct Site {
    pub pid: u32,
    pub call: CallId,
    pub function: FunctionId,
    pub start_ns: u64,
    pub duration_ns: u64,
}

impl Site {
    #[inline]
    pub fn of(call: &Call) -> Self {
        let &Call { id, thread, function, start_ns, duration_ns, .. } = call;
        Self { pid: thread.pid, call: id, function, start_ns, duration_ns: duration_ns.unwrap_or(0) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Case {
    /// With its code.
    Error(FunctionId, u32),
    Overrun {
        function: FunctionId,
        is_skipped: bool,
    },
    IncompleteFramebuffer,
    IncompleteTexture,
    UseAfterDelete(&'static str),
    Leak(&'static str, Ending),
    Message {
        is_minor: bool,
        kind: &'static str,
        id: u64,
    },
    Redundant(FunctionId),
    RepeatedUpload(FunctionId),
    MidRunCompile(FunctionId),
    Stall(FunctionId),
}

#[derive(Default)]
pub struct Tally {
    pub count: u64,
    pub cost_ns: u64,
    pub bytes: u64,
    pub calls: Vec<CallId>,
    /// About the first.
    pub detail: String,
    pub caller: Option<Rc<str>>,
    last_call: Option<CallId>,
}

pub struct Tallies {
    scope: Scope,
    /// Whether misuse is looked for, and not only waste.
    pub has_checks: bool,
    messages: usize,
    /// By call. Those of the calls that make objects are needed long after.
    pub callers: FxHashMap<CallId, Rc<str>>,
    /// Each place in the code once, for the calls to share.
    places: FxHashSet<Rc<str>>,
    pub all: FxHashMap<(u32, Case), Tally>,
}

impl Tallies {
    pub fn new(scope: &Scope, has_checks: bool) -> Self {
        Self {
            scope: scope.clone(),
            has_checks,
            messages: 0,
            callers: FxHashMap::default(),
            places: FxHashSet::default(),
            all: FxHashMap::default(),
        }
    }

    pub fn is_in_scope(&self, site: Site) -> bool {
        self.scope.has(site.pid, site.start_ns)
    }

    /// Whether all that the process did is in scope, whenever it was.
    pub fn has_whole_run_of(&self, pid: u32) -> bool {
        self.scope.has(pid, 0) && self.scope.span_ns.end == u64::MAX
    }

    pub fn entry(&mut self, pid: u32, mut case: Case, detail: impl FnOnce() -> String) -> &mut Tally {
        if let Case::Message { is_minor, kind, .. } = case
            && !self.all.contains_key(&(pid, case))
        {
            self.messages += 1;
            if self.messages > MOST_MESSAGES {
                case = Case::Message { is_minor, kind, id: u64::MAX };
            }
        }
        self.all.entry((pid, case)).or_insert_with(|| Tally { detail: detail(), ..Tally::default() })
    }

    /// `None` if the call is outside the scope.
    #[inline]
    pub fn add(&mut self, case: Case, site: Site, detail: impl FnOnce() -> String) -> Option<&mut Tally> {
        if !self.is_in_scope(site) {
            return None;
        }
        let tally = self.entry(site.pid, case, detail);
        tally.count += 1;
        tally.cost_ns = tally.cost_ns.saturating_add(site.duration_ns);
        if tally.last_call.replace(site.call) != Some(site.call) && tally.calls.len() < MOST_CALLS_LISTED {
            tally.calls.push(site.call);
        }
        Some(tally)
    }

    pub fn add_caller(&mut self, call: CallId, caller: &str) {
        let caller = self.places.get(caller).cloned().unwrap_or_else(|| caller.into());
        for tally in self.all.values_mut() {
            if tally.last_call == Some(call) && tally.caller.is_none() {
                tally.caller = Some(caller.clone());
            }
        }
        if self.callers.len() < MOST_CALLERS {
            self.places.insert(caller.clone());
            self.callers.insert(call, caller);
        }
    }

    /// Takes back the latest, if that was this call.
    pub fn retract(&mut self, case: Case, site: Site) {
        if let Some(tally) =
            self.all.get_mut(&(site.pid, case)).filter(|tally| tally.last_call == Some(site.call))
        {
            tally.count -= 1;
            tally.last_call = None;
            tally.calls.retain(|&call| call != site.call);
            if tally.count == 0 {
                self.all.remove(&(site.pid, case));
            }
        }
    }
}
