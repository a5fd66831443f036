//! Follows every OpenGL and Vulkan object from the call that makes it to its end.
//!
//! The [`Inventory`] is a fold that holds only the living objects. It keeps no results. It tells a [`Watcher`] of
//! each change, and the watchers make of those what they need:
//!
//! ```text
//! blocks ──▶ Inventory ──▶ Growth          the `growth` finding
//!                     ├──▶ LabelRecorder   debug names, for any call
//!                     ├──▶ Origins         where the objects were made
//!                     └──▶ leaks, the `objects` table and the timeline's tracks, in their own modules
//! ```
//!
//! What a function does comes from the API table's effects. Most functions do nothing to objects, and cost one
//! look into a list.

mod bindings;
mod contexts;
mod growth;
mod images;
mod label_recorder;
mod object;
mod opengl;
mod origins;
mod space;
mod trend;
mod vulkan;

pub use contexts::{Contexts, Current};
pub use growth::Growth;
pub use label_recorder::{LabelRecorder, read_labels};
pub use object::{Change, Ending, Heap, Object, Watcher};
pub use origins::Origins;

use crate::handles::{Kind, Kinds, SpaceId, ThreadSpaces};
use bindings::Binder;
use contexts::{Gone, concerns_contexts};
use framelight_api::{Api, Hook, ObjectUpdate};
use framelight_capture::{
    Block, Call, CallId, Capture, Event, EventKind, FunctionId, Names, Observation, Origin, Signature,
    ThreadId, Topic,
};
use object::Reporter;
use opengl::GlCall;
use rustc_hash::FxHashMap;
use space::{Limits, Space};

/// This many just fill a table of 8 MB. The objects of a share group beyond them are only counted.
const MOST_LISTED: usize = 57_344;

/// What the inventory does with the calls of one function, besides following what they bind.
enum Rule {
    Context(Hook),
    Gl(opengl::Rule),
    Vulkan(vulkan::Rule),
}

impl Rule {
    fn of(signature: &Signature, has_checks: bool, kinds: &mut Kinds) -> Option<Self> {
        let function = framelight_api::named(&signature.name)?;
        match function.api {
            _ if concerns_contexts(function.hook) => Some(Self::Context(function.hook)),
            Api::Gl => opengl::Rule::of(function, has_checks).map(Self::Gl),
            Api::Vulkan => vulkan::Rule::of(function, signature, kinds).map(Self::Vulkan),
            _ => None,
        }
    }
}

#[derive(Clone, Copy)]
enum Step {
    Skip,
    Bind(Binder),
    /// It has a rule, and may bind too.
    Apply(Option<Binder>),
}

/// Whether the program gave any object a debug name.
pub fn has_labels(names: &Names) -> bool {
    let functions = names.functions().filter_map(|(_, signature)| framelight_api::named(&signature.name));
    functions.into_iter().any(|function| function.effects().object_update == Some(ObjectUpdate::Label))
}

pub struct Inventory<'a> {
    capture: &'a Capture,
    pub kinds: Kinds,
    /// These two are by function id.
    steps: Vec<Step>,
    rules: Vec<Option<Rule>>,
    limits: Limits,
    contexts: Contexts<opengl::Context, Space>,
    gl_spaces: u32,
    next_block: usize,
    vulkan: FxHashMap<u32, vulkan::Process>,
    /// The first call of each process's current frame.
    frame_starts: FxHashMap<u32, CallId>,
    /// The objects that each thread made last, whose origin is yet to come.
    created: FxHashMap<ThreadId, Vec<(Kind, u64)>>,
}

/// The places of the block's calls that raised an error, in order.
fn failed_calls(block: &Block) -> Vec<usize> {
    /// A remark follows its call closely. This bounds the search where other threads' calls lie between.
    const FURTHEST: usize = 1024;
    let mut places = Vec::new();
    for event in &block.events {
        if matches!(&event.kind, EventKind::Remark(remark) if remark.topic == Topic::Error) {
            let mut earlier = (0..event.position).rev().take(FURTHEST);
            places.extend(earlier.find(|&place| block.callers.get(place) == Some(&event.thread)));
        }
    }
    places.sort_unstable();
    places
}

impl<'a> Inventory<'a> {
    /// With checks, it also looks for names that are used after they were deleted.
    pub fn new(capture: &'a Capture, has_checks: bool) -> Self {
        let names = capture.names();
        let mut kinds = Kinds::default();
        let mut steps = Vec::new();
        let mut rules = Vec::new();
        for id in 0..names.function_limit() {
            let signature = names.function(id as FunctionId);
            let binder = signature.and_then(|own| Binder::of(framelight_api::named(&own.name)?, own));
            let rule = signature.and_then(|own| Rule::of(own, has_checks, &mut kinds));
            steps.push(if rule.is_some() {
                Step::Apply(binder)
            } else {
                binder.map_or(Step::Skip, Step::Bind)
            });
            rules.push(rule);
        }
        Self {
            capture,
            kinds,
            steps,
            rules,
            // A flight recorder's window begins in the middle of a run.
            limits: Limits { most_listed: MOST_LISTED, has_checks, has_gap: capture.start_ns() > 0 },
            contexts: Contexts::default(),
            gl_spaces: 0,
            next_block: 0,
            vulkan: FxHashMap::default(),
            frame_starts: FxHashMap::default(),
            created: FxHashMap::default(),
        }
    }

    /// It then tells of every object, however many are alive at once.
    pub fn without_limit(mut self) -> Self {
        self.limits.most_listed = usize::MAX;
        self
    }

    /// Takes every block in order, with `None` for one that is damaged or stands for a pause.
    pub fn add(&mut self, block: Option<&Block>, watcher: &mut dyn Watcher) {
        match (block, self.capture.paused_block(self.next_block)) {
            (Some(block), _) => self.add_block(block, watcher),
            (None, Some(paused)) => self.add_pause(&paused, watcher),
            (None, None) => self.interrupt(watcher),
        }
        self.next_block += 1;
    }

    /// A pause keeps the calls that make, name and delete objects, but not those that give them storage.
    fn add_pause(&mut self, block: &Block, watcher: &mut dyn Watcher) {
        self.limits.has_gap = true;
        watcher.watch(&Change::Gap, None);
        watcher.watch(&Change::Paused { next_call: Some(block.first_call) }, None);
        self.add_block(block, watcher);
        watcher.watch(&Change::Paused { next_call: None }, None);
        self.forget_bindings();
    }

    fn forget_bindings(&mut self) {
        for context in self.contexts.states() {
            context.bindings.forget();
        }
    }

    fn add_block(&mut self, block: &Block, watcher: &mut dyn Watcher) {
        let names = self.capture.names();
        let failed = failed_calls(block);
        block.for_each_run(|places, event| {
            for (index, &function) in places.clone().zip(block.functions.get(places).unwrap_or_default()) {
                match self.steps[usize::from(function)] {
                    Step::Skip => {}
                    Step::Bind(binder) => self.bind(binder, block, index),
                    Step::Apply(binder) => {
                        let has_failed = failed.binary_search(&index).is_ok();
                        if let Some(binder) = binder.filter(|_| !has_failed) {
                            self.bind(binder, block, index);
                        }
                        if let Some(call) = block.call(names, index) {
                            self.add_call(&call, has_failed, watcher);
                        }
                    }
                }
            }
            if let Some((thread, event)) = event {
                self.add_event(block, thread, event, watcher);
            }
        });
    }

    /// The same, but it does not decode the arguments of a block that only binds. A later call that relies on
    /// one of those binds is then missed.
    pub fn skim(&mut self, block: Option<&Block>, watcher: &mut dyn Watcher) {
        let has_rule = |&function: &FunctionId| matches!(self.steps[usize::from(function)], Step::Apply(_));
        let Some(block) = block.filter(|block| !block.functions.iter().any(has_rule)) else {
            return self.add(block, watcher);
        };
        self.forget_bindings();
        self.next_block += 1;
        for event in &block.events {
            self.add_event(block, block.threads[usize::from(event.thread)], event, watcher);
        }
    }

    #[inline]
    fn bind(&mut self, binder: Binder, block: &Block, index: usize) {
        if let Some(current) = self.contexts.current(block.threads[usize::from(block.callers[index])]) {
            current.context.bindings.follow(binder, block.bytes_from(self.capture.names(), index));
        }
    }

    #[inline(never)]
    fn add_call(&mut self, call: &Call, has_failed: bool, watcher: &mut dyn Watcher) {
        let reporter = &mut Reporter { watcher, call: Some(call) };
        let created = self.created.entry(call.thread).or_default();
        created.clear();
        match &self.rules[usize::from(call.function)] {
            None => {}
            &Some(Rule::Context(hook)) => self.follow_contexts(hook, call, reporter),
            Some(Rule::Gl(rule)) => {
                if let Some(Current { context, group, .. }) = self.contexts.current(call.thread) {
                    let frame_start = self.frame_starts.get(&call.thread.pid).copied().unwrap_or_default();
                    GlCall {
                        call,
                        frame_start,
                        context,
                        shared: group,
                        limits: self.limits,
                        reporter,
                        created,
                    }
                    .apply(rule, has_failed);
                }
            }
            Some(Rule::Vulkan(rule)) => {
                let process = self.vulkan.entry(call.thread.pid).or_default();
                process.apply(rule, call, &mut self.kinds, created, reporter);
            }
        }
    }

    fn follow_contexts(&mut self, hook: Hook, call: &Call, reporter: &mut Reporter) {
        for gone in self.contexts.follow(hook, call) {
            self.end_context(gone, Ending::Owner, reporter);
        }
        let Some(Current { context, group, .. }) = self.contexts.current(call.thread) else { return };
        for space in [&mut context.objects, &mut *group] {
            if space.id == SpaceId::Unknown {
                self.gl_spaces = self.gl_spaces.wrapping_add(1);
                space.id = SpaceId::Gl(self.gl_spaces);
            }
        }
        reporter.tell(Change::MadeCurrent(ThreadSpaces { own: context.objects.id, shared: group.id }));
    }

    fn end_context(&self, gone: Gone<opengl::Context, Space>, ending: Ending, reporter: &mut Reporter) {
        // After a gap, what seems to be left may have been deleted in the part that is missing.
        let ending = if self.limits.has_gap { Ending::Unknown } else { ending };
        gone.context.objects.end(gone.pid, ending, reporter);
        if let Some(shared) = gone.group {
            shared.end(gone.pid, ending, reporter);
        }
    }

    fn add_event(&mut self, block: &Block, thread: ThreadId, event: &Event, watcher: &mut dyn Watcher) {
        let reporter = &mut Reporter { watcher, call: None };
        match &event.kind {
            EventKind::Present { .. } => {
                let time_ns = block.starts.get(event.position).copied().unwrap_or(0);
                let next_call = block.call_id(event.position + 1);
                self.frame_starts.insert(thread.pid, next_call);
                reporter.tell(Change::FrameEnded { thread, time_ns, next_call });
            }
            EventKind::Remark(remark) => {
                if let Observation::Origin(origin) = remark.observation() {
                    self.set_origin(thread, origin);
                }
            }
            EventKind::CreationStack(stack) => reporter.tell(Change::Stack { pid: thread.pid, stack }),
            EventKind::NewImage => {
                self.contexts.forget_process(thread.pid);
                if let Some(process) = self.vulkan.remove(&thread.pid) {
                    process.end(Ending::Exit, reporter);
                }
            }
            EventKind::ThreadEnd => {
                self.created.remove(&thread);
            }
            _ => {}
        }
    }

    fn set_origin(&mut self, thread: ThreadId, origin: Origin) {
        let Some(created) = self.created.get_mut(&thread) else { return };
        for (kind, handle) in created.drain(..) {
            let object = if kind.api() == Api::Vulkan {
                self.vulkan.get_mut(&thread.pid).and_then(|process| process.get(kind, handle))
            } else {
                self.contexts.current(thread).and_then(|Current { context, group, .. }| {
                    if kind.is_per_context() {
                        context.objects.get(kind, handle)
                    } else {
                        group.get(kind, handle)
                    }
                })
            };
            if let Some(object) = object {
                object.set_origin(origin);
            }
        }
    }

    /// A part of the capture is missing, so nothing that went before can be relied on.
    fn interrupt(&mut self, watcher: &mut dyn Watcher) {
        self.limits.has_gap = true;
        watcher.watch(&Change::Gap, None);
        self.finish(watcher);
    }

    /// Ends the objects that are still alive.
    pub fn finish(&mut self, watcher: &mut dyn Watcher) {
        // A program that is still running has leaked nothing yet.
        self.limits.has_gap |= self.capture.is_growing();
        let facts = self.capture.facts();
        let reporter = &mut Reporter { watcher, call: None };
        for (gone, ending) in std::mem::take(&mut self.contexts).finish(facts) {
            self.end_context(gone, ending, reporter);
        }
        for (pid, process) in std::mem::take(&mut self.vulkan) {
            process.end(
                if self.limits.has_gap { Ending::Unknown } else { Ending::of_process(facts, pid) },
                reporter,
            );
        }
        self.created.clear();
    }
}
