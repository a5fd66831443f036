//! Follows OpenGL's calls through their contexts, to find misuse and waste.
//!
//! What only the driver knows comes as remarks, from a probe that was checking. The rest is worked out
//! here, and so for any capture.

mod contexts;
mod objects;
mod redundancy;
mod remarks;
pub mod requirements;
mod tallies;
mod waste;
mod wording;

pub use remarks::{Message, error_name};

use crate::calls::functions::{FunctionCost, extend_by_function};
use crate::findings::Finding;
use crate::scope::Scope;
use contexts::Contexts;
use framelight_api::Hook;
use framelight_capture::{
    Block, Call, Capture, Ending, EventKind, FunctionId, Payloads, Remark, ThreadId, Topic,
};
use redundancy::{Inputs, Setter};
use requirements::Requirements;
use rustc_hash::FxHashMap;
use std::ops::Range;
use tallies::{Case, Site, Tallies};

/// What each part has to do for a function.
struct Rules {
    hook: Hook,
    objects: Option<objects::Rule>,
    redundancy: Option<redundancy::Rule>,
    waste: Option<waste::Rule>,
    is_shader_source: bool,
    /// If it has no other rule than that for redundancy, and for that only a few numbers.
    plain: Option<Inputs>,
}

pub struct Inspection<'a> {
    capture: &'a Capture,
    scope: &'a Scope,
    has_checks: bool,
    /// By function id.
    rules: Vec<Rules>,
    contexts: Contexts,
    waste: FxHashMap<u32, waste::Process>,
    /// Each thread's latest call, as of the last block.
    latest: FxHashMap<ThreadId, Site>,
    /// A call, and the driver's words about its error.
    explanation: Option<(u64, String)>,
    /// The highest `#version` of any shader.
    glsl: u32,
    payloads: Payloads<'a>,
    tallies: Tallies,
}

impl<'a> Inspection<'a> {
    pub fn new(capture: &'a Capture, scope: &'a Scope) -> Self {
        let (has_checks, mut rules) = (scope.with_checks || capture.facts().recording.checked, Vec::new());
        let mut signatures = (0..).map(|id: usize| capture.names().function(id as FunctionId));
        extend_by_function(&mut rules, capture.names(), |name| {
            let known =
                framelight_api::find(name.as_bytes()).map(|number| &framelight_api::FUNCTIONS[number]);
            let rules = Rules {
                plain: None,
                hook: known.map_or(Hook::None, |function| function.hook),
                objects: known.filter(|_| has_checks).and_then(objects::Rule::of),
                redundancy: known.and_then(redundancy::Rule::of),
                waste: known.and_then(waste::Rule::of),
                is_shader_source: has_checks
                    && (name.starts_with("glShaderSource") || name.starts_with("glCreateShaderProgramv")),
            };
            let has_others = rules.hook != Hook::None
                || rules.objects.is_some()
                || rules.waste.is_some()
                || rules.is_shader_source;
            let inputs = signatures
                .next()
                .flatten()
                .and_then(Inputs::of)
                .or(rules.redundancy.is_none().then(Inputs::default));
            Rules { plain: inputs.filter(|_| !has_others), ..rules }
        });
        let (contexts, waste, latest, explanation, glsl) = Default::default();
        Self {
            capture,
            scope,
            has_checks,
            rules,
            contexts,
            waste,
            latest,
            explanation,
            glsl,
            payloads: capture.payloads(),
            tallies: Tallies::new(scope),
        }
    }

    /// A part of the capture is missing, so nothing that went before can be relied on.
    pub fn interrupt(&mut self) {
        self.contexts.interrupt();
        self.latest.clear();
    }

    pub fn add(&mut self, block: &Block) {
        let (names, scope) = (self.capture.names(), self.scope);
        let mut latest = vec![None; block.threads.len()];
        let site = |index: usize| block.call(names, index).as_ref().map(Site::of);
        block.for_each_run(|mut places, event| {
            while let Some(index) = places.clone().next() {
                places.start = self.add_plain_calls(block, places.clone());
                if places.start == index {
                    block
                        .call(names, index)
                        .into_iter()
                        .filter(|call| scope.has_process(call.thread.pid))
                        .for_each(|call| self.add_call(&call));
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
                EventKind::ThreadEnd => _ = self.latest.remove(&thread),
                _ => {}
            }
        });
        self.latest.extend(
            block.threads.iter().zip(latest).filter_map(|(&thread, index)| Some((thread, site(index?)?))),
        );
    }

    /// Takes the plain calls that one thread made at the start of `places`, and returns where they end.
    fn add_plain_calls(&mut self, block: &Block, places: Range<usize>) -> usize {
        let (caller, names) = (block.callers[places.start], self.capture.names());
        let thread = block.threads[usize::from(caller)];
        let mut current =
            self.contexts.current(thread).map(|(context, group)| (&mut context.settings, group.members > 1));
        for (index, (&function, &own)) in
            places.clone().zip(block.functions[places.clone()].iter().zip(&block.callers[places.clone()]))
        {
            let rules = &self.rules[usize::from(function)];
            let Some(inputs) = rules.plain.as_ref().filter(|_| own == caller) else { return index };
            if let (Some(rule), Some((settings, is_shared))) = (&rules.redundancy, &mut current)
                && settings.is_redundant(
                    rule,
                    inputs.setter(function, block.bytes_from(names, index)),
                    *is_shared,
                )
                && let Ending::Returned { duration_ns } = block.ending(index)
            {
                let site = Site {
                    pid: thread.pid,
                    call: block.first_call + index as u64,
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
            self.contexts.follow(rules.hook, call, &mut self.tallies);
        }
        let mut current = self.contexts.current(call.thread);
        if let Some((context, group)) = &mut current {
            if let Some(rule) = &rules.redundancy
                && context.settings.is_redundant(rule, Setter::of(call), group.members > 1)
            {
                self.tallies.add(Case::Redundant(call.function), Site::of(call), String::new);
            }
            if let Some(rule) = &rules.objects {
                rule.apply(call, [&mut context.objects, &mut group.objects], &mut self.tallies);
            }
        }
        if let Some(rule) = rules.waste {
            let packs_into_buffer = current.is_some_and(|(context, _)| context.settings.packs_into_buffer);
            self.waste.entry(call.thread.pid).or_default().add(
                rule,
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
        match (remark.topic, site) {
            // A replayable capture has the hashes in its calls.
            (Topic::Upload, Some(site))
                if !self.capture.facts().recording.replayable
                    && matches!(self.rules[usize::from(site.function)].waste, Some(waste::Rule::Upload)) =>
            {
                let [hash, _, bytes] = remark.numbers;
                self.waste.entry(thread.pid).or_default().add_upload(hash, bytes, site, &mut self.tallies);
            }
            (Topic::Error, Some(site)) => {
                // The call changed nothing.
                if let Some((context, group)) = self.contexts.current(thread) {
                    context.settings.forget();
                    [&mut context.objects, &mut group.objects]
                        .into_iter()
                        .for_each(|objects| objects.undo(site.call));
                }
            }
            _ => {}
        }
        remarks::tally(remark, thread.pid, site, &mut self.explanation, &mut self.tallies);
    }

    pub fn requirements(&self, functions: &[FunctionCost]) -> Option<Requirements> {
        self.has_checks.then(|| Requirements::of(self.capture, functions, self.glsl))?
    }

    pub fn finish(mut self) -> Vec<Finding> {
        self.contexts.finish(self.capture.facts(), &mut self.tallies);
        let recording = &self.capture.facts().recording;
        let uploads = self.waste.values().map(|process| process.uploads_mid_run).sum::<u64>();
        let unhashed =
            (uploads > 0 && !recording.checked && !recording.replayable).then(|| wording::unhashed(uploads));
        wording::findings(self.capture, self.tallies).into_iter().chain(unhashed).collect()
    }
}
