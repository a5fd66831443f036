//! cairo's time by surface, and where it fell back to software.

mod fallback;

use crate::calls::functions::extend_by_function;
use crate::findings::Finding;
use crate::scope::Scope;
use fallback::Fallbacks;
use framelight_api::{CairoHook, Group, Handle, Hook, Role, cairo};
use framelight_capture::{Block, Call, Capture, EventKind, Item, Remark, ThreadId, Topic};
use rustc_hash::FxHashMap;
use serde::Serialize;

/// Addresses are used again, so there are about as many as objects alive at once.
const MOST_OBJECTS: usize = 1 << 18;
/// Further sizes of a back end are counted together.
const MOST_KINDS: usize = 4096;

/// All of a process's surfaces of one back end and size.
#[derive(Clone, Serialize)]
pub struct SurfaceCost {
    pub pid: u32,
    pub backend: String,
    /// Absent if they have no bounds.
    pub width: Option<u32>,
    pub height: Option<u32>,
    pub contexts: u64,
    pub calls: u64,
    pub draws: u64,
    pub total_ns: u64,
    /// The part of that in pixman, if they are not images.
    pub fallback_ns: u64,
}

#[derive(Clone, Copy, Default)]
struct Rule {
    /// Its first argument is a context or a surface.
    has_subject: bool,
    is_draw: bool,
    gives_surface: bool,
}

pub struct SurfaceFold<'a> {
    capture: &'a Capture,
    scope: &'a Scope,
    /// By function id. It is empty if there is no cairo.
    rules: Vec<Rule>,
    costs: Vec<SurfaceCost>,
    /// Places among the costs: by process, back end and size; and by the address of a context or a surface.
    kinds: FxHashMap<(u32, u64, u64), usize>,
    objects: FxHashMap<(u32, u64), usize>,
    /// Each thread's latest call: its id, its start, and its result.
    latest: FxHashMap<ThreadId, (u64, u64, u64)>,
    fallbacks: Fallbacks,
}

impl<'a> SurfaceFold<'a> {
    pub fn new(capture: &'a Capture, scope: &'a Scope) -> Self {
        let mut rules = Vec::new();
        if capture.names().functions().any(|(_, function)| function.api == "cairo") {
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
        let (costs, kinds, objects, latest, fallbacks) = Default::default();
        Self { capture, scope, rules, costs, kinds, objects, latest, fallbacks }
    }

    pub fn add(&mut self, block: &Block) {
        if self.rules.is_empty() {
            return;
        }
        block.for_each_item(|item| match item {
            Item::Call(index) => {
                block.call(self.capture.names(), index).into_iter().for_each(|call| self.add_call(&call))
            }
            Item::Event(thread, event) => match &event.kind {
                EventKind::Remark(remark) => self.add_remark(thread, remark),
                &EventKind::Repaint { surface } => self.fallbacks.end_page(thread, surface),
                _ => {}
            },
        });
    }

    fn add_call(&mut self, call: &Call) {
        let (rule, pid) = (self.rules[usize::from(call.function)], call.thread.pid);
        let result = call.result().map_or(0, |result| result.number.word());
        self.latest.insert(call.thread, (call.id, call.start_ns, result));
        let place = rule.has_subject.then(|| self.objects.get(&(pid, call.word(0)?))).flatten();
        if let Some(cost) =
            place.filter(|_| self.scope.has(pid, call.start_ns)).map(|&place| &mut self.costs[place])
        {
            (cost.calls, cost.draws) = (cost.calls + 1, cost.draws + u64::from(rule.is_draw));
            cost.total_ns = cost.total_ns.saturating_add(call.times()[1].unwrap_or(0));
        }
        if rule.gives_surface {
            self.objects.remove(&(pid, result));
            self.fallbacks.forget(pid, result);
        }
    }

    fn add_remark(&mut self, thread: ThreadId, remark: &Remark) {
        let ([surface, second, third], pid) = (remark.numbers, thread.pid);
        let Some(&(call, start_ns, result)) = self.latest.get(&thread) else { return };
        let cost = self.objects.get(&(pid, surface)).map(|&place| &mut self.costs[place]);
        match (remark.topic, cost) {
            (Topic::Target, _) => {
                let size = if self.kinds.len() < MOST_KINDS || self.kinds.contains_key(&(pid, second, third))
                {
                    third
                } else {
                    0
                };
                let place = *self.kinds.entry((pid, second, size)).or_insert_with(|| {
                    let backend = cairo::short_name(Group::CairoSurfaceType, second as u32).to_lowercase();
                    let [width, height] =
                        [(size >> 32) as u32, size as u32].map(|side| (size != 0).then_some(side));
                    self.costs.push(SurfaceCost {
                        pid,
                        backend,
                        width,
                        height,
                        contexts: 0,
                        calls: 0,
                        draws: 0,
                        total_ns: 0,
                        fallback_ns: 0,
                    });
                    self.costs.len() - 1
                });
                self.costs[place].contexts += u64::from(self.scope.has(pid, start_ns));
                if self.objects.len() >= MOST_OBJECTS {
                    self.objects.clear();
                }
                self.objects.extend([((pid, surface), place), ((pid, result), place)]);
            }
            (Topic::Paint, Some(cost)) => self.fallbacks.add_paint(
                thread,
                surface,
                &cost.backend,
                call,
                cairo::Paint::from_word(second),
            ),
            (Topic::Caller, _) => self.fallbacks.add_caller(thread, call, &remark.text),
            (Topic::Fallback, Some(cost)) if self.scope.has(pid, start_ns) => {
                cost.fallback_ns = cost.fallback_ns.saturating_add(second);
                self.fallbacks.add(thread, surface, &cost.backend, call, [second, third]);
            }
            _ => {}
        }
    }

    /// The costliest first.
    pub fn finish(mut self) -> (Vec<SurfaceCost>, Vec<Finding>) {
        self.costs.retain(|cost| cost.calls > 0);
        self.costs.sort_by_key(|cost| std::cmp::Reverse((cost.total_ns, cost.calls)));
        (self.costs, self.fallbacks.findings(self.capture))
    }
}
