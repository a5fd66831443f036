//! The ranges of a replay, which are the same in every pass: a frame, its labels or its runs of one
//! program or target, and its draws.

use crate::gl::plan::Plan;
use crate::gl::window_system::Binding;
use framelight_api::{Hook, Role, gl};
use framelight_capture::{Command, Number, RangeKind};
use framelight_gpu_queries::Grouping;
use rustc_hash::FxHashMap;

const DEEPEST_LABEL: usize = 64;
const LONGEST_LABEL: usize = 256;

pub enum Edge {
    Begin(RangeKind, String),
    /// Ends the ranges from this place among the open ones on.
    End(usize),
}

/// What a context draws with, and into.
#[derive(Clone, Copy, Default)]
pub struct Bound {
    pub program: u32,
    pub target: u64,
}

/// Finds the edges of the ranges among the commands.
pub struct RangeFinder {
    pub grouping: Grouping,
    /// By context.
    bound: FxHashMap<u32, Bound>,
    /// The program or the target of the run that is open.
    run: Option<u64>,
    /// How many ranges are open, and whether the last is a draw.
    open: usize,
    is_in_draw: bool,
}

impl RangeFinder {
    pub fn new(grouping: Grouping) -> Self {
        Self { grouping, bound: FxHashMap::default(), run: None, open: 0, is_in_draw: false }
    }

    pub fn bound(&self, binding: Binding) -> Bound {
        self.bound.get(&binding.context).copied().unwrap_or_default()
    }

    fn begin(&mut self, edges: &mut Vec<Edge>, kind: RangeKind, name: &str) {
        self.open += 1;
        self.is_in_draw = kind == RangeKind::Draw;
        edges.push(Edge::Begin(kind, name.into()));
    }

    fn end(&mut self, place: usize) -> Edge {
        self.open = self.open.min(place);
        self.is_in_draw = false;
        Edge::End(place)
    }

    pub fn end_frame(&mut self) -> Edge {
        self.run = None;
        self.end(0)
    }

    /// This must see the commands outside the ranges too.
    pub fn follow_bindings(&mut self, command: &Command, plan: &Plan, binding: Binding) {
        let bound = self.bound.entry(binding.context).or_default();
        let word = |place| command.row.scalar(plan.signature, place).map_or(0, Number::word);
        match plan.hook() {
            Hook::BindFramebuffer if word(0) != u64::from(gl::READ_FRAMEBUFFER) => bound.target = word(1),
            Hook::None if plan.purpose.role == Role::UseProgram => bound.program = word(0) as u32,
            _ => {}
        }
    }

    /// `live` is the command's context, unless that is compiling a list or is inside a primitive.
    pub fn before(&mut self, command: &Command, plan: &Plan, live: Option<Binding>) -> Vec<Edge> {
        let mut edges = Vec::new();
        if self.open == 0 {
            self.begin(&mut edges, RangeKind::Frame, "frame");
        }
        let Some(binding) = live.filter(|_| !self.is_in_draw) else { return edges };
        self.follow_bindings(command, plan, binding);
        let bound = self.bound(binding);
        match plan.hook() {
            hook @ (Hook::Work { .. } | Hook::Begin) => {
                let is_draw = hook != Hook::Work { is_draw: false };
                let run = match self.grouping {
                    Grouping::Programs if is_draw => {
                        Some((bound.program.into(), RangeKind::Label, format!("program {}", bound.program)))
                    }
                    Grouping::Targets => Some((bound.target, RangeKind::Pass, "pass".into())),
                    _ => None,
                };
                if let Some((subject, kind, name)) = run
                    && self.run != Some(subject)
                {
                    self.run = Some(subject);
                    edges.push(self.end(1));
                    self.begin(&mut edges, kind, &name);
                }
                if is_draw {
                    self.begin(&mut edges, RangeKind::Draw, "draw");
                }
            }
            Hook::PushLabel { text } if self.grouping.keeps_labels() && self.open < DEEPEST_LABEL => {
                let label = command
                    .row
                    .arguments(plan.signature)
                    .nth(text.into())
                    .map_or(&[][..], |label| label.kept());
                self.begin(
                    &mut edges,
                    RangeKind::Label,
                    &String::from_utf8_lossy(&label[..label.len().min(LONGEST_LABEL)]),
                );
            }
            _ => {}
        }
        edges
    }

    /// `is_live` is as above, now that the command has run.
    pub fn after(&mut self, command: &Command, plan: &Plan, is_live: bool) -> Option<Edge> {
        match plan.hook() {
            _ if command.presents.is_some() => Some(self.end_frame()),
            Hook::Work { .. } | Hook::End if is_live && self.is_in_draw => Some(self.end(self.open - 1)),
            Hook::PopLabel if is_live && self.grouping.keeps_labels() => Some(self.end(self.open.max(2) - 1)),
            _ => None,
        }
    }
}
