//! Follows OpenGL's calls through their contexts, to find misuse and waste.
//!
//! What only the driver knows comes as remarks, from a probe that was checking. The rest is worked out
//! here, and so for any capture.

mod leaks;
mod redundancy;
mod remarks;
pub mod requirements;
mod tallies;
mod waste;
mod wording;

pub use remarks::{Message, error_name};

use crate::calls::functions::FunctionCost;
use crate::findings::Finding;
use crate::handles::Labels;
use crate::objects::{Contexts, Current, Watcher};
use crate::scope::Scope;
use framelight_api::{Effects, Function, Hook, Purpose, StateChange, Waste};
use framelight_capture::{
    Block, Call, CallId, Capture, Ending, EventKind, FunctionId, Observation, Payloads, Remark, Signature,
    ThreadId,
};
use redundancy::{Inputs, Setter, Settings};
use requirements::Requirements;
use rustc_hash::FxHashMap;
use std::ops::Range;
use tallies::{Case, Site, Tallies};

/// What each check has to do for the calls of one function.
struct Rules {
    hook: Hook,
    state: Option<StateChange>,
    waste: Option<Waste>,
    is_shader_source: bool,
    /// Present if its calls can take the fast path: they concern no check but that for redundancy, and
    /// that one needs only a few numbers of them.
    plain: Option<Inputs>,
}

impl Rules {
    fn new(signature: Option<&Signature>, has_checks: bool) -> Self {
        let name = signature.map_or("", |signature| &signature.name);
        let function = framelight_api::named(name);
        let effects = function.map_or(&Effects::NONE, Function::effects);
        let hook = function.map_or(Hook::None, |function| function.hook);
        let is_shader_source = has_checks && Purpose::of(name).source.is_some();
        let plain = if hook != Hook::None || effects.waste.is_some() || is_shader_source {
            None
        } else if effects.state.is_some() {
            signature.and_then(Inputs::of)
        } else {
            Some(Inputs::default())
        };
        Self { hook, state: effects.state, waste: effects.waste, is_shader_source, plain }
    }
}

pub struct Inspection<'a> {
    capture: &'a Capture,
    scope: &'a Scope,
    has_checks: bool,
    /// By function id.
    rules: Vec<Rules>,
    contexts: Contexts<Settings, ()>,
    waste: FxHashMap<u32, waste::Process>,
    /// Each thread's latest call, as of the last block.
    latest: FxHashMap<ThreadId, Site>,
    /// A call, and the driver's words about its error.
    explanation: Option<(CallId, String)>,
    /// The highest `#version` of any shader.
    glsl: u32,
    payloads: Payloads<'a>,
    tallies: Tallies,
}

impl<'a> Inspection<'a> {
    pub fn new(capture: &'a Capture, scope: &'a Scope) -> Self {
        let has_checks = scope.has_checks(capture);
        let names = capture.names();
        let rules = (0..names.function_limit())
            .map(|id| Rules::new(names.function(id as FunctionId), has_checks))
            .collect();
        Self {
            capture,
            scope,
            has_checks,
            rules,
            contexts: Contexts::default(),
            waste: FxHashMap::default(),
            latest: FxHashMap::default(),
            explanation: None,
            glsl: 0,
            payloads: capture.payloads(),
            tallies: Tallies::new(scope, has_checks),
        }
    }

    /// A part of the capture is missing, so nothing that went before can be relied on.
    pub fn interrupt(&mut self) {
        self.contexts = Contexts::default();
        self.latest.clear();
    }

    /// What finds leaks, and uses of deleted objects, among an inventory's changes.
    pub fn object_watcher(&mut self) -> &mut dyn Watcher {
        &mut self.tallies
    }

    pub fn add(&mut self, block: &Block) {
        let names = self.capture.names();
        let scope = self.scope;
        let mut latest = vec![None; block.threads.len()];
        let site = |index: usize| block.call(names, index).as_ref().map(Site::of);
        block.for_each_run(|mut places, event| {
            while let Some(index) = places.clone().next() {
                places.start = self.add_plain_calls(block, places.clone());
                if places.start == index {
                    if let Some(call) = block.call(names, index)
                        && scope.has_process(call.thread.pid)
                    {
                        self.add_call(&call);
                    }
                    places.start += 1;
                }
                latest[usize::from(block.callers[index])] = Some(places.start - 1);
            }
            let Some((thread, event)) = event.filter(|(thread, _)| scope.has_process(thread.pid)) else {
                return;
            };
            match &event.kind {
                EventKind::Remark(remark) => {
                    let own = latest[usize::from(event.thread)].and_then(site);
                    self.add_remark(thread, own.or(self.latest.get(&thread).copied()), remark);
                }
                EventKind::Present { .. } => {
                    self.waste.entry(thread.pid).or_default().end_frame(&mut self.tallies)
                }
                EventKind::NewImage => self.contexts.forget_process(thread.pid),
                EventKind::ThreadEnd => {
                    self.latest.remove(&thread);
                }
                _ => {}
            }
        });
        self.latest.extend(
            block.threads.iter().zip(latest).filter_map(|(&thread, index)| Some((thread, site(index?)?))),
        );
    }

    /// Takes the plain calls that one thread made at the start of `places`, and returns where they end.
    fn add_plain_calls(&mut self, block: &Block, places: Range<usize>) -> usize {
        let names = self.capture.names();
        let caller = block.callers[places.start];
        let thread = block.threads[usize::from(caller)];
        let mut current = self.contexts.current(thread);
        for (index, (&function, &own)) in
            places.clone().zip(block.functions[places.clone()].iter().zip(&block.callers[places.clone()]))
        {
            let rules = &self.rules[usize::from(function)];
            let Some(inputs) = rules.plain.as_ref().filter(|_| own == caller) else { return index };
            if let Some(change) = rules.state
                && let Some(Current { context: settings, is_shared, .. }) = &mut current
                && settings.is_redundant(
                    change,
                    inputs.setter(function, block.bytes_from(names, index)),
                    *is_shared,
                )
                && let Ending::Returned { duration_ns } = block.ending(index)
            {
                let site = Site {
                    pid: thread.pid,
                    call: block.call_id(index),
                    function,
                    start_ns: block.starts[index],
                    duration_ns,
                };
                self.tallies.add(Case::Redundant(function), site, String::new);
            }
        }
        places.end
    }

    fn add_call(&mut self, call: &Call) {
        let rules = &self.rules[usize::from(call.function)];
        if rules.hook != Hook::None {
            self.contexts.follow(rules.hook, call);
        }
        let mut current = self.contexts.current(call.thread);
        if let Some(Current { context: settings, is_shared, .. }) = &mut current
            && let Some(change) = rules.state
            && settings.is_redundant(change, Setter::of(call), *is_shared)
        {
            self.tallies.add(Case::Redundant(call.function), Site::of(call), String::new);
        }
        if let Some(waste) = rules.waste {
            let packs_into_buffer = current.is_some_and(|current| current.context.packs_into_buffer);
            self.waste.entry(call.thread.pid).or_default().add(
                waste,
                call,
                packs_into_buffer,
                &mut self.tallies,
            );
        }
        if rules.is_shader_source {
            self.glsl = self.glsl.max(requirements::glsl_version(call, &mut self.payloads).unwrap_or(0));
        }
    }

    fn add_remark(&mut self, thread: ThreadId, site: Option<Site>, remark: &Remark) {
        match (remark.observation(), site) {
            // A replayable capture has the hashes in its calls.
            (Observation::Upload { hash, bytes }, Some(site))
                if !self.capture.facts().recording.replayable
                    && self.rules[usize::from(site.function)].waste == Some(Waste::Upload) =>
            {
                self.waste.entry(thread.pid).or_default().add_upload(
                    hash as u64,
                    bytes,
                    site,
                    &mut self.tallies,
                );
            }
            (Observation::Error { .. }, Some(_)) => {
                // The call changed nothing.
                if let Some(current) = self.contexts.current(thread) {
                    current.context.forget();
                }
            }
            _ => {}
        }
        remarks::tally(remark, thread.pid, site, &mut self.explanation, &mut self.tallies);
    }

    pub fn requirements(&self, functions: &[FunctionCost]) -> Option<Requirements> {
        if self.has_checks { Requirements::of(self.capture, functions, self.glsl) } else { None }
    }

    pub fn finish(self, labels: &Labels) -> Vec<Finding> {
        let recording = &self.capture.facts().recording;
        let uploads = self.waste.values().map(|process| process.uploads_mid_run).sum::<u64>();
        let unhashed =
            (uploads > 0 && !recording.checked && !recording.replayable).then(|| wording::unhashed(uploads));
        wording::findings(self.capture, labels, self.tallies).into_iter().chain(unhashed).collect()
    }
}
