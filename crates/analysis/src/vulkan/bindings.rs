//! Commands that bind what a command buffer already has bound.
//!
//! A bind is redundant only if it is the very call that last bound those slots. Whatever may have disturbed them
//! since makes them be forgotten. So a redundant bind can be missed, but one that is needed is never reported.

use framelight_api::{Binding, Function};
use framelight_capture::{Call, Form, Signature};
use rustc_hash::FxHasher;
use std::hash::Hasher;
use std::ops::Range;

/// More than the slots of any device.
const MOST_BOUND: usize = 128;

/// What a command does to the bindings, and the places of the arguments that say which.
pub struct Rule {
    binding: Binding,
    bind_point: Option<usize>,
    layout: Option<usize>,
    /// The first slot. The count of slots is the next argument.
    first: Option<usize>,
    /// It may set the vertex strides too, which are dynamic state.
    sets_strides: bool,
}

impl Rule {
    pub fn of(function: &Function, signature: &Signature) -> Option<Self> {
        Some(Self {
            binding: function.effects().binding?,
            bind_point: signature.position("pipelineBindPoint"),
            layout: signature.position("layout"),
            first: signature.position("firstSet").or(signature.position("firstBinding")),
            sets_strides: signature.position("pStrides").is_some(),
        })
    }

    pub fn forgets_all(&self) -> bool {
        self.binding == Binding::Unknown
    }
}

/// What one call bound.
#[derive(PartialEq)]
struct Bound {
    binding: Binding,
    bind_point: u64,
    layout: u64,
    slots: Range<u64>,
    digest: u64,
}

impl Bound {
    /// Sets that were bound with another layout may be disturbed, wherever they are.
    fn disturbs(&self, earlier: &Self) -> bool {
        let overlaps = self.slots.start < earlier.slots.end && earlier.slots.start < self.slots.end;
        self.binding == earlier.binding
            && self.bind_point == earlier.bind_point
            && (overlaps || self.layout != earlier.layout)
    }
}

#[derive(Default)]
pub struct Bindings {
    bound: Vec<Bound>,
    /// Dynamic state has been set since the last draw. Binding the same pipeline again may be meant to undo that.
    has_loose_state: bool,
    /// Changes with whatever may change the vertex strides.
    stride_changes: u64,
}

/// `None` if the capture lacks some of what the call was given.
fn digest(call: &Call, seed: u64) -> Option<u64> {
    let mut hasher = FxHasher::default();
    hasher.write_u64(seed);
    hasher.write_u16(call.function);
    for value in call.arguments() {
        if value.param.form == Form::Value {
            hasher.write_u64(value.number.word());
        } else if value.is_whole() {
            hasher.write(value.kept());
        } else if value.number.word() != 0 {
            return None;
        }
    }
    Some(hasher.finish())
}

impl Bindings {
    pub fn is_redundant(&mut self, rule: &Rule, call: &Call) -> bool {
        match rule.binding {
            Binding::Draw => self.has_loose_state = false,
            Binding::DynamicState => {
                self.has_loose_state = true;
                self.stride_changes += 1;
            }
            Binding::OtherDescriptors => self.bound.retain(|bound| bound.binding != Binding::DescriptorSets),
            Binding::Unknown => *self = Self::default(),
            Binding::Pipeline | Binding::DescriptorSets | Binding::VertexBuffers | Binding::IndexBuffer => {
                return self.bind(rule, call);
            }
        }
        false
    }

    fn bind(&mut self, rule: &Rule, call: &Call) -> bool {
        let word = |position: Option<usize>| position.and_then(|position| call.word(position));
        let first = word(rule.first).unwrap_or(0);
        let count = word(rule.first.map(|first| first + 1)).unwrap_or(1);
        let digest = digest(call, if rule.sets_strides { self.stride_changes } else { 0 });
        let own = Bound {
            binding: rule.binding,
            bind_point: word(rule.bind_point).unwrap_or(0),
            layout: word(rule.layout).unwrap_or(0),
            slots: first..first.saturating_add(count),
            digest: digest.unwrap_or(0),
        };
        let is_pipeline = rule.binding == Binding::Pipeline;
        let may_undo_state = is_pipeline && self.has_loose_state;
        if digest.is_some() && !may_undo_state && self.bound.contains(&own) {
            return true;
        }
        self.stride_changes += u64::from(is_pipeline);
        self.has_loose_state |= rule.sets_strides;
        self.bound.retain(|earlier| !own.disturbs(earlier));
        if digest.is_some() && self.bound.len() < MOST_BOUND {
            self.bound.push(own);
        }
        false
    }
}
