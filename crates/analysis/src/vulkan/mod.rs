//! Finds waste in a Vulkan program's calls: binds that change nothing, and costly habits in its steady frames.
//!
//! Whether a frame is steady is known only some frames later. So what each frame did waits here until the frame
//! has been judged, and counts only then.

mod bindings;
mod habits;

use crate::findings::{Cost, Finding, kind};
use crate::frames::{Frame, Phase};
use crate::scope::Scope;
use crate::units::times;
use bindings::{Bindings, Rule};
use framelight_api::Waste;
use framelight_capture::{ApiName, Block, Call, Capture, FrameNumber, FunctionId};
use habits::{FrameHabits, Habits};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

/// Frames that are never judged, as after damage, are dropped once this many are waiting.
const MOST_WAITING_FRAMES: usize = 1 << 14;

#[derive(Default)]
struct Rules {
    binding: Option<Rule>,
    habit: Option<Waste>,
}

pub struct WasteFold<'a> {
    capture: &'a Capture,
    scope: &'a Scope,
    /// By function id. It is empty if the capture has no Vulkan.
    rules: Vec<Rules>,
    /// By process and handle, for the command buffers that are being recorded.
    buffers: FxHashMap<(u32, u64), Bindings>,
    redundant: BTreeMap<(u32, FunctionId), Cost>,
    waiting: BTreeMap<(FrameNumber, u32), FrameHabits>,
    /// By process.
    habits: BTreeMap<u32, Habits>,
}

impl<'a> WasteFold<'a> {
    pub fn new(capture: &'a Capture, scope: &'a Scope) -> Self {
        let names = capture.names();
        let mut rules = Vec::new();
        if names.uses(ApiName::Vulkan) && !scope.skips_gl_checks {
            rules.resize_with(names.function_limit(), Rules::default);
            for (id, signature) in names.functions().filter(|(_, signature)| signature.api == ApiName::Vulkan)
            {
                let Some(function) = framelight_api::named(&signature.name) else { continue };
                let habit = function.effects().waste.filter(|&waste| habits::concerns(waste));
                rules[usize::from(id)] = Rules { binding: Rule::of(function, signature), habit };
            }
        }
        Self {
            capture,
            scope,
            rules,
            buffers: FxHashMap::default(),
            redundant: BTreeMap::new(),
            waiting: BTreeMap::new(),
            habits: BTreeMap::new(),
        }
    }

    /// A part of the capture is missing, so what is bound is no longer known.
    pub fn interrupt(&mut self) {
        self.buffers.clear();
    }

    pub fn add(&mut self, block: &Block) {
        if self.rules.is_empty() {
            return;
        }
        for (index, &function) in block.functions.iter().enumerate() {
            let rules = &self.rules[usize::from(function)];
            if (rules.binding.is_some() || rules.habit.is_some())
                && let Some(call) = block.call(self.capture.names(), index)
                && self.scope.has_process(call.thread.pid)
            {
                self.add_call(&call);
            }
        }
    }

    fn add_call(&mut self, call: &Call) {
        let pid = call.thread.pid;
        let rules = &self.rules[usize::from(call.function)];
        if let Some(rule) = &rules.binding
            && let Some(buffer) = call.word(0)
        {
            if rule.forgets_all() {
                self.buffers.remove(&(pid, buffer));
            } else if self.buffers.entry((pid, buffer)).or_default().is_redundant(rule, call)
                && self.scope.has(pid, call.start_ns)
            {
                self.redundant.entry((pid, call.function)).or_default().add(call);
            }
        }
        if let Some(habit) = rules.habit
            && let Some(frame) = call.frame()
        {
            self.waiting.entry((frame, pid)).or_default().add(habit, call);
            if self.waiting.len() > MOST_WAITING_FRAMES {
                self.waiting.pop_first();
            }
        }
    }

    pub fn add_frame(&mut self, frame: &Frame) {
        if self.rules.is_empty() {
            return;
        }
        let own = self.waiting.remove(&(frame.number, frame.pid)).unwrap_or_default();
        // A compute job has a frame for each submit, and its waiting for each is no fault.
        if frame.phase == Phase::Steady && !self.capture.frames_are_submits(frame.pid) {
            self.habits.entry(frame.pid).or_default().add(frame, own);
        }
    }

    pub fn finish(self) -> Vec<Finding> {
        let mut findings = Vec::new();
        for ((pid, function), cost) in self.redundant {
            let what = format!("bound what was already bound {}", times(cost.count));
            let advice = "Remember what each command buffer has bound, and skip those calls.";
            findings.push(cost.finding(self.capture, kind::REDUNDANT_STATE, (pid, function), &what, advice));
        }
        for (pid, habits) in self.habits {
            findings.extend(habits.findings(self.capture, pid));
        }
        findings
    }
}
