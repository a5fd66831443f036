//! Reads a few frames call by call, to find how small their draws are and what changes between them.
//!
//! Programs often set state to what it already is before each draw, and that keeps no draws apart. So a function
//! counts as changing something only if its calls between two draws differ from those that it last had.

use crate::calls::Selection;
use crate::calls::number_set::NumberSet;
use crate::frames::Frame;
use framelight_api::{DrawState, Geometry, Hook, Purpose, Role, Vk};
use framelight_capture::{Call, CallId, Capture, Form, FunctionId, Signature};
use rustc_hash::{FxHashMap, FxHasher};
use std::hash::Hasher;

/// A draw of up to this many vertices, over all of its instances, gives a GPU less to do than it costs the CPU.
const SMALL_VERTICES: u64 = 300;
/// So many kinds of state are named.
const MOST_NAMED: usize = 2;

#[derive(Clone, Copy)]
enum Part {
    /// With the places of its counts of vertices and instances, if it has them as plain numbers.
    Draw {
        vertices: Option<usize>,
        instances: Option<usize>,
    },
    /// These two are of immediate mode, whose `End` is the draw.
    Vertex,
    End,
    State(DrawState),
}

impl Part {
    fn of(signature: &Signature) -> Option<Self> {
        let function = framelight_api::named(&signature.name);
        let Purpose { role, geometry, .. } = Purpose::of(&signature.name);
        let number = |names: &[&str]| {
            let position = names.iter().find_map(|name| signature.position(name));
            position.filter(|&position| signature.params[position].form == Form::Value)
        };
        let is_draw = role == Role::Draw
            || function
                .is_some_and(|function| matches!(function.hook, Hook::Vulkan(Vk::CmdDraw | Vk::CmdDrawMesh)));
        match geometry {
            Some(Geometry::Vertex) => Some(Self::Vertex),
            Some(Geometry::End) => Some(Self::End),
            _ if is_draw => Some(Self::Draw {
                vertices: number(&["count", "vertexCount", "indexCount"]),
                instances: number(&["instancecount", "instanceCount", "primcount"]),
            }),
            _ => function?.effects().draw_state.map(Self::State),
        }
    }
}

/// How often one function changed the state between two draws.
#[derive(Clone, Copy)]
pub struct Change {
    pub state: DrawState,
    pub function: FunctionId,
    pub count: u64,
}

/// What one thread has done since its last draw.
#[derive(Default)]
struct Thread {
    has_drawn: bool,
    /// By function, a hash of its calls since that draw.
    pending: FxHashMap<FunctionId, (DrawState, FxHasher)>,
    /// The same as of the last draw before which it was called.
    applied: FxHashMap<FunctionId, u64>,
    pending_ns: u64,
    vertices: u64,
}

/// The sums over the frames.
#[derive(Default)]
pub struct Sample {
    pub draws: u64,
    pub small_draws: u64,
    pub small_vertices: u64,
    pub first_small: Option<(CallId, FunctionId)>,
    /// How many small draws follow another draw.
    pub gaps: u64,
    changes: FxHashMap<FunctionId, Change>,
    /// By thread: the time in small draws, and in the calls that set their state.
    thread_ns: FxHashMap<u32, u64>,
}

impl Sample {
    pub fn read(capture: &Capture, frames: &[Frame]) -> Self {
        let functions = capture.names().functions();
        let parts: FxHashMap<_, _> =
            functions.filter_map(|(id, signature)| Some((id, Part::of(signature)?))).collect();
        let mut sample = Self::default();
        for frame in frames {
            let ids = NumberSet::of_numbers(frame.first_call.0..=frame.last_call.0);
            let selection = Selection { pid: Some(frame.pid), ids: Some(ids), ..Selection::default() };
            let mut threads: FxHashMap<u32, Thread> = FxHashMap::default();
            for block in selection.blocks(capture).filter_map(|number| capture.block(number)) {
                for call in selection.calls(capture, &block) {
                    if let Some(&part) = parts.get(&call.function) {
                        sample.add(threads.entry(call.thread.tid).or_default(), part, &call);
                    }
                }
            }
        }
        sample
    }

    fn add(&mut self, thread: &mut Thread, part: Part, call: &Call) {
        thread.pending_ns += call.duration_ns.unwrap_or(0);
        match part {
            Part::Vertex => thread.vertices += 1,
            Part::End => {
                let vertices = std::mem::take(&mut thread.vertices);
                self.add_draw(thread, Some(vertices), call);
            }
            Part::Draw { vertices, instances } => {
                let word = |position: Option<usize>| call.word(position?);
                let all =
                    word(vertices).map(|vertices| vertices.saturating_mul(word(instances).unwrap_or(1)));
                self.add_draw(thread, all, call);
            }
            Part::State(state) => {
                let (_, hasher) = thread.pending.entry(call.function).or_insert((state, FxHasher::default()));
                for value in call.arguments() {
                    // Where the values lie in memory is no part of the state.
                    if value.kept().is_empty() {
                        hasher.write_u64(value.number.word())
                    } else {
                        hasher.write(value.kept())
                    }
                }
            }
        }
    }

    fn add_draw(&mut self, thread: &mut Thread, vertices: Option<u64>, call: &Call) {
        let small = vertices.filter(|&vertices| vertices <= SMALL_VERTICES);
        let follows_draw = std::mem::replace(&mut thread.has_drawn, true);
        let cost_ns = std::mem::take(&mut thread.pending_ns);
        self.draws += 1;
        if let Some(vertices) = small {
            self.small_draws += 1;
            self.small_vertices += vertices;
            self.first_small.get_or_insert((call.id, call.function));
            self.gaps += u64::from(follows_draw);
            *self.thread_ns.entry(call.thread.tid).or_default() += cost_ns;
        }
        for (function, (state, hasher)) in thread.pending.drain() {
            let has_changed = thread.applied.insert(function, hasher.finish()) != Some(hasher.finish());
            if has_changed && follows_draw && small.is_some() {
                self.changes.entry(function).or_insert(Change { state, function, count: 0 }).count += 1;
            }
        }
    }

    /// Threads that record side by side hold a frame up only as long as the busiest does.
    pub fn busiest_thread_ns(&self) -> u64 {
        self.thread_ns.values().copied().max().unwrap_or(0)
    }

    /// The kinds of state that change before at least that share of the draws, each with its busiest function.
    pub fn ranked_changes(&self, least_percent: u64) -> Vec<Change> {
        let often = self.changes.values().filter(|change| change.count * 100 >= self.gaps * least_percent);
        let mut ranked: Vec<_> = often.copied().collect();
        // New vertex data is mostly the result of a broken batch, so it is the cause only if nothing else changes.
        if ranked.iter().any(|change| change.state != DrawState::Vertices) {
            ranked.retain(|change| change.state != DrawState::Vertices);
        }
        ranked.sort_by_key(|change| (std::cmp::Reverse(change.count), change.state, change.function));
        let mut named: Vec<Change> = Vec::new();
        for change in ranked {
            if named.len() < MOST_NAMED && named.iter().all(|earlier| earlier.state != change.state) {
                named.push(change);
            }
        }
        named
    }
}
