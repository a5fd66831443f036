//! Sums up cairo's time by kind of surface, and finds where it fell back to software.
//!
//! A call names its context or its surface only by address. When the program makes a context, the probe adds
//! a remark with the target's back end and size, and from then on both addresses stand for that kind of
//! surface.

mod fallback;

use crate::calls::functions::extend_by_function;
use crate::findings::Finding;
use crate::scope::Scope;
use fallback::{Fallbacks, Rasterised};
use framelight_api::{CairoHook, Group, Handle, Hook, Role, cairo};
use framelight_capture::{
    ApiName, Block, Call, CallId, Capture, EventKind, Item, Observation, Remark, ThreadId,
};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// A program reuses addresses, so about as many are known as it has objects alive at once.
const MOST_OBJECTS: usize = 1 << 18;
/// Beyond this many kinds of surface, the further sizes of a back end are counted together.
const MOST_KINDS: usize = 4096;

/// All of a process's surfaces of one back end and size.
#[derive(Clone, Default, Serialize, ts_rs::TS)]
pub struct SurfaceCost {
    pub pid: u32,
    pub backend: String,
    /// The size is absent if the surfaces have no bounds.
    pub width: Option<u32>,
    pub height: Option<u32>,
    pub contexts: u64,
    pub calls: u64,
    pub draws: u64,
    pub total_ns: u64,
    /// The part of the total that pixman took, for surfaces other than images.
    pub fallback_ns: u64,
}

#[derive(Clone, Copy, Default)]
struct Rule {
    /// Whether the function's first argument is a context or a surface.
    has_subject: bool,
    is_draw: bool,
    gives_surface: bool,
}

pub struct SurfaceFold<'a> {
    capture: &'a Capture,
    scope: &'a Scope,
    /// What each function does, by function id. It is empty if the capture has no cairo.
    rules: Vec<Rule>,
    costs: Vec<SurfaceCost>,
    /// The index in `costs` for each process, back end and size.
    kinds: FxHashMap<(u32, u32, [u32; 2]), usize>,
    /// The index in `costs` for each process and address of a context or a surface.
    objects: FxHashMap<(u32, u64), usize>,
    /// Each thread's latest call: its id, its start, and its result.
    latest: FxHashMap<ThreadId, (CallId, u64, u64)>,
    fallbacks: Fallbacks,
}

impl<'a> SurfaceFold<'a> {
    pub fn new(capture: &'a Capture, scope: &'a Scope) -> Self {
        let mut rules = Vec::new();
        if capture.names().uses(ApiName::Cairo) {
            extend_by_function(&mut rules, capture.names(), |name| {
                let known = framelight_api::named(name);
                known.map_or_else(Rule::default, |function| Rule {
                    has_subject: matches!(
                        function.params.first().and_then(|first| first.kind.handle()),
                        Some(Handle::Context | Handle::Surface)
                    ),
                    is_draw: function.effects().purpose.role == Role::Paint,
                    gives_surface: matches!(
                        function.hook,
                        Hook::Cairo(CairoHook::NewSurface | CairoHook::NewWindow)
                    ),
                })
            });
        }
        Self {
            capture,
            scope,
            rules,
            costs: Vec::new(),
            kinds: FxHashMap::default(),
            objects: FxHashMap::default(),
            latest: FxHashMap::default(),
            fallbacks: Fallbacks::default(),
        }
    }

    pub fn add(&mut self, block: &Block) {
        if self.rules.is_empty() {
            return;
        }
        block.for_each_item(|item| match item {
            Item::Call(index) => {
                if let Some(call) = block.call(self.capture.names(), index) {
                    self.add_call(&call);
                }
            }
            Item::Event(thread, event) => match &event.kind {
                EventKind::Remark(remark) => self.add_remark(thread, remark),
                &EventKind::Repaint { surface } => self.fallbacks.end_page(thread, surface),
                _ => {}
            },
        });
    }

    fn add_call(&mut self, call: &Call) {
        let rule = self.rules[usize::from(call.function)];
        let pid = call.thread.pid;
        let result = call.result().map_or(0, |result| result.number.word());
        self.latest.insert(call.thread, (call.id, call.start_ns, result));
        if rule.has_subject
            && self.scope.has(pid, call.start_ns)
            && let Some(subject) = call.word(0)
            && let Some(&index) = self.objects.get(&(pid, subject))
        {
            let cost = &mut self.costs[index];
            cost.calls += 1;
            cost.draws += u64::from(rule.is_draw);
            cost.total_ns = cost.total_ns.saturating_add(call.times()[1].unwrap_or(0));
        }
        // A new surface may have the address of one that is gone.
        if rule.gives_surface {
            self.objects.remove(&(pid, result));
            self.fallbacks.forget(pid, result);
        }
    }

    fn add_remark(&mut self, thread: ThreadId, remark: &Remark) {
        let pid = thread.pid;
        let Some(&(call, start_ns, result)) = self.latest.get(&thread) else { return };
        let is_in_scope = self.scope.has(pid, start_ns);
        match remark.observation() {
            Observation::Target { surface, backend, width, height } => {
                let index = self.index_of_kind(pid, backend, [width, height]);
                self.costs[index].contexts += u64::from(is_in_scope);
                if self.objects.len() >= MOST_OBJECTS {
                    self.objects.clear();
                }
                self.objects.insert((pid, surface), index);
                // The call's result is the new context.
                self.objects.insert((pid, result), index);
            }
            Observation::Paint { surface, paint } => {
                let Some(&index) = self.objects.get(&(pid, surface)) else { return };
                let backend = &self.costs[index].backend;
                self.fallbacks.add_paint(thread, surface, backend, call, cairo::Paint::from_word(paint));
            }
            Observation::Caller { .. } => self.fallbacks.add_caller(thread, call, &remark.text),
            Observation::Fallback { surface, ns, pixels } if is_in_scope => {
                let Some(&index) = self.objects.get(&(pid, surface)) else { return };
                let cost = &mut self.costs[index];
                cost.fallback_ns = cost.fallback_ns.saturating_add(ns);
                self.fallbacks.add(thread, surface, &cost.backend, Rasterised { call, ns, pixels });
            }
            _ => {}
        }
    }

    /// Finds or adds a row of `costs`. `size` is 0 by 0 for a surface with no bounds.
    fn index_of_kind(&mut self, pid: u32, backend: u32, size: [u32; 2]) -> usize {
        let has_room = self.kinds.len() < MOST_KINDS || self.kinds.contains_key(&(pid, backend, size));
        let size = if has_room { size } else { [0; 2] };
        let [width, height] = size;
        *self.kinds.entry((pid, backend, size)).or_insert_with(|| {
            self.costs.push(SurfaceCost {
                pid,
                backend: cairo::short_name(Group::CairoSurfaceType, backend).to_lowercase(),
                width: (size != [0; 2]).then_some(width),
                height: (size != [0; 2]).then_some(height),
                ..SurfaceCost::default()
            });
            self.costs.len() - 1
        })
    }

    /// The costliest first.
    pub fn finish(mut self) -> (Vec<SurfaceCost>, Vec<Finding>) {
        self.costs.retain(|cost| cost.calls > 0);
        self.costs.sort_by_key(|cost| std::cmp::Reverse((cost.total_ns, cost.calls)));
        (self.costs, self.fallbacks.findings(self.capture))
    }
}
