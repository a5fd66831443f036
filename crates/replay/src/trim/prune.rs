//! Chooses the commands to keep.
//!
//! A call that only sets state waits. If another sets the same state first, it is dropped; if a call
//! that is kept may use it, it is kept too, with the calls that chose what it acted on.

use super::rules::{Owner, Rule, Selector, rule};
use crate::job::Frames;
use framelight_api::{Function, Hook, gl};
use framelight_capture::{Command, Names, Number, Signature};
use roaring::RoaringTreemap;
use rustc_hash::FxHashMap;
use std::rc::Rc;

#[derive(Clone, Copy)]
pub struct Guess {
    /// How many frames before each that is wanted are kept whole.
    pub earlier_frames: u64,
    /// Every draw into a framebuffer object is kept, not only the last frame's of one that is then left alone.
    pub keeps_offscreen: bool,
}

/// A command by its place, with those that it needs.
struct Step {
    place: u64,
    needs: Vec<Rc<Step>>,
}

/// A family, the owner's name and the arguments that tell one piece of state from another.
type Key = (&'static str, [u64; 2], [u64; 6]);

/// One level of a stack of matrices.
#[derive(Default)]
struct Level {
    push: Option<Rc<Step>>,
    changes: Vec<Rc<Step>>,
}

#[derive(Default)]
struct Context {
    /// With a texture's unit, or the vertex array of an index buffer.
    selected: FxHashMap<(Selector, u64), (u64, Rc<Step>)>,
    waiting: FxHashMap<Key, Rc<Step>>,
    /// By mode and unit. The first level is whichever was on top when state was last kept.
    matrices: FxHashMap<[u64; 2], Vec<Level>>,
    in_list: bool,
    in_kept_primitive: bool,
}

fn keep(step: &Step, keeps: &mut RoaringTreemap) {
    keeps.insert(step.place);
    for needed in &step.needs {
        keep(needed, keeps);
    }
}

impl Context {
    fn slot(&self, selector: Selector, needs: &mut Vec<Rc<Step>>) -> (Selector, u64) {
        match selector {
            Selector::Texture(gl::TEXTURE_CUBE_MAP_POSITIVE_X..=gl::TEXTURE_CUBE_MAP_NEGATIVE_Z) => {
                self.slot(Selector::Texture(gl::TEXTURE_CUBE_MAP), needs)
            }
            Selector::Texture(_) => (selector, self.unit(Selector::TextureUnit, needs)),
            Selector::Buffer(gl::ELEMENT_ARRAY_BUFFER) => {
                (selector, self.value(Selector::VertexArray, needs))
            }
            _ => (selector, 0),
        }
    }

    /// Adds the calls that gave it that value to `needs`.
    fn value(&self, selector: Selector, needs: &mut Vec<Rc<Step>>) -> u64 {
        let selected = self.selected.get(&self.slot(selector, needs));
        needs.extend(selected.map(|(_, step)| step.clone()));
        selected.map_or(0, |&(value, _)| value)
    }

    fn unit(&self, selector: Selector, needs: &mut Vec<Rc<Step>>) -> u64 {
        self.value(selector, needs).saturating_sub(gl::TEXTURE0.into())
    }

    fn keep_state(&mut self, keeps: &mut RoaringTreemap) {
        self.waiting.drain().for_each(|(_, step)| keep(&step, keeps));
        for level in self.matrices.drain().flat_map(|(_, levels)| levels) {
            level.push.iter().chain(&level.changes).for_each(|step| keep(step, keeps));
        }
    }

    fn select(&mut self, function: &Function, place: u64, word: impl Fn(usize) -> u64) {
        let (selector, value) = match function.stem().trim_start_matches("gl") {
            "ActiveTexture" => (Selector::TextureUnit, word(0)),
            "ClientActiveTexture" => (Selector::ClientUnit, word(0)),
            "MatrixMode" => (Selector::MatrixMode, word(0)),
            "BindVertexArray" => (Selector::VertexArray, word(0)),
            "BindBuffer" => (Selector::Buffer(word(0) as u32), word(1)),
            "BindTexture" => (Selector::Texture(word(0) as u32), word(1)),
            "BindFramebuffer" => (Selector::DrawFramebuffer, word(1)),
            _ => (Selector::Program, word(0)),
        };
        let mut needs = Vec::new();
        let (slot, target) =
            (self.slot(selector, &mut needs), if function.params.len() > 1 { word(0) } else { 0 });
        let step = Rc::new(Step { place, needs });
        if target != u64::from(gl::READ_FRAMEBUFFER) {
            self.selected.insert(slot, (value, step.clone()));
        }
        self.waiting.insert((function.stem(), [slot.1, target], [0; 6]), step);
    }

    /// `None` if it takes its data from a buffer, whose contents may change.
    fn set(
        &self,
        (family, keys, owner): (&'static str, usize, Owner),
        place: u64,
        word: impl Fn(usize) -> u64,
    ) -> Option<(Key, Rc<Step>)> {
        let (mut needs, first) = (Vec::new(), word(0) as u32);
        let is_per_unit = family != "Enable"
            || matches!(
                first,
                gl::TEXTURE_GEN_S
                    ..=gl::TEXTURE_GEN_Q
                        | gl::TEXTURE_1D
                        | gl::TEXTURE_2D
                        | gl::TEXTURE_3D
                        | gl::TEXTURE_CUBE_MAP
                        | gl::TEXTURE_RECTANGLE
            );
        let name = match owner {
            Owner::TextureUnit if is_per_unit => [self.unit(Selector::TextureUnit, &mut needs), 0],
            Owner::Context | Owner::TextureUnit => [0, 0],
            Owner::Program => [self.value(Selector::Program, &mut needs), 0],
            Owner::Buffer => [self.value(Selector::Buffer(first), &mut needs), 0],
            Owner::Texture => [self.value(Selector::Texture(first), &mut needs), 0],
            Owner::VertexArray => {
                self.value(Selector::Buffer(gl::ARRAY_BUFFER), &mut needs);
                let is_per_unit = family.contains("TexCoord") || first == gl::TEXTURE_COORD_ARRAY;
                [
                    self.value(Selector::VertexArray, &mut needs),
                    1 + if is_per_unit { self.unit(Selector::ClientUnit, &mut needs) } else { 0 },
                ]
            }
        };
        if family.contains("Image") && owner == Owner::Texture {
            (self.value(Selector::Buffer(gl::PIXEL_UNPACK_BUFFER), &mut needs) == 0).then_some(())?;
            needs.extend(
                self.waiting.iter().filter(|(key, _)| key.0 == "PixelStore").map(|(_, step)| step.clone()),
            );
        }
        let family = if owner == Owner::Program { "Uniform" } else { family };
        let arguments = std::array::from_fn(|place| if place < keys { word(place) } else { 0 });
        Some(((family, name, arguments), Rc::new(Step { place, needs })))
    }

    fn change_matrix(&mut self, rule: Rule, place: u64, keeps: &mut RoaringTreemap) {
        let mut needs = Vec::new();
        let mode = Some(self.value(Selector::MatrixMode, &mut needs))
            .filter(|&mode| mode != 0)
            .unwrap_or(gl::MODELVIEW.into());
        let unit =
            if mode == u64::from(gl::TEXTURE) { self.unit(Selector::TextureUnit, &mut needs) } else { 0 };
        let (step, levels) = (
            Rc::new(Step { place, needs }),
            self.matrices.entry([mode, unit]).or_insert_with(|| vec![Level::default()]),
        );
        match (rule, levels.len() - 1) {
            (Rule::PushMatrix, _) => levels.push(Level { push: Some(step), changes: Vec::new() }),
            // Its push has been kept.
            (Rule::PopMatrix, 0) => {
                levels[0].changes.clear();
                keep(&step, keeps);
            }
            (Rule::PopMatrix, top) => levels.truncate(top),
            (Rule::LoadMatrix, top) => levels[top].changes = vec![step],
            (_, top) => levels[top].changes.push(step),
        }
    }
}

struct Pruner<'a> {
    rules: &'a [Option<(&'a Signature, &'static Function, Rule)>],
    frames: &'a Frames,
    guess: Guess,
    contexts: FxHashMap<u64, Context>,
    /// By thread.
    current: FxHashMap<u32, u64>,
    /// By context and framebuffer: the last frame that drew into it.
    last_drawn: FxHashMap<(u64, u64), u64>,
    next_place: u64,
    keeps: RoaringTreemap,
}

impl Pruner<'_> {
    /// The first pass only learns `last_drawn`.
    fn add(&mut self, command: &Command, is_first_pass: bool) {
        let Guess { earlier_frames, keeps_offscreen } = self.guess;
        let place = self.next_place;
        self.next_place += 1;
        let wanted = self.frames.next_from(command.frame).unwrap_or(command.frame);
        let is_whole = wanted - command.frame <= earlier_frames;
        if is_whole {
            self.keeps.insert(place);
        }
        let Some(&Some((signature, function, rule))) = self.rules.get(usize::from(command.function)) else {
            return;
        };
        let word = |place| command.row.scalar(signature, place).map_or(0, Number::word);
        if let Hook::MakeCurrent { context } = function.hook {
            self.current.insert(command.thread.tid, word(context.into()));
        }
        let handle = self.current.get(&command.thread.tid).copied().unwrap_or(0);
        let context = self.contexts.entry(handle).or_default();
        let mut is_needed = is_whole || context.in_list || context.in_kept_primitive;
        match rule {
            _ if context.in_list => {}
            Rule::Drop => {}
            Rule::Keep => {
                let mut needs = Vec::new();
                function
                    .position("target")
                    .map(|target| context.value(Selector::Buffer(word(target) as u32), &mut needs));
                keep(&Step { place, needs }, &mut self.keeps);
            }
            Rule::KeepWithState => is_needed = true,
            Rule::Draw => {
                let target = context.value(Selector::DrawFramebuffer, &mut Vec::new());
                if is_first_pass {
                    self.last_drawn.insert((handle, target), command.frame);
                }
                is_needed |= target != 0
                    && (keeps_offscreen || self.last_drawn.get(&(handle, target)) == Some(&command.frame));
            }
            Rule::Select => context.select(function, place, word),
            Rule::Set { family, keys, owner } => match context.set((family, keys, owner), place, word) {
                Some((key, step)) => _ = context.waiting.insert(key, step),
                None => is_needed = true,
            },
            _ => context.change_matrix(rule, place, &mut self.keeps),
        }
        match function.hook {
            Hook::NewList | Hook::EndList => context.in_list = function.hook == Hook::NewList,
            Hook::Begin | Hook::End => context.in_kept_primitive = function.hook == Hook::Begin && is_needed,
            _ => {}
        }
        // A context's end takes with it what was set there, but not the data of shared objects.
        if is_needed || matches!(function.hook, Hook::DestroyContext { .. }) && self.contexts.len() > 1 {
            self.keeps.insert(place);
            self.contexts.values_mut().for_each(|context| context.keep_state(&mut self.keeps));
        }
        if let Hook::DestroyContext { context } = function.hook {
            self.contexts.remove(&word(context.into()));
        }
    }
}

/// The places of the commands to keep, among those that `for_each` gives.
pub fn choose(
    names: &Names,
    frames: &Frames,
    guess: Guess,
    for_each: impl Fn(&mut dyn FnMut(&Command)),
) -> RoaringTreemap {
    let known = |id: usize| {
        let signature = names.function(id as u16)?;
        let function = framelight_api::function(framelight_api::number_of(&signature.name)?)?;
        Some((signature, function, rule(function)))
    };
    let rules: Vec<_> = (0..names.function_limit()).map(known).collect();
    let new_pruner = |last_drawn| Pruner {
        rules: &rules,
        frames,
        guess,
        contexts: FxHashMap::default(),
        current: FxHashMap::default(),
        last_drawn,
        next_place: 0,
        keeps: RoaringTreemap::new(),
    };
    let mut first_pass = new_pruner(FxHashMap::default());
    for_each(&mut |command| first_pass.add(command, true));
    let mut pruner = new_pruner(first_pass.last_drawn);
    for_each(&mut |command| pruner.add(command, false));
    pruner.keeps
}
