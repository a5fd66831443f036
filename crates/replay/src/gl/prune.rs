//! Chooses the commands that a trimmed capture keeps.
//!
//! Most calls before the wanted frames only set state that is set again before anything uses it. So a call
//! that only sets state is held as pending. If another sets the same state first, it is dropped. If a call
//! that is kept may use it, it is kept too, together with the calls that chose what it acted on: a
//! `glTexParameteri` needs its `glBindTexture`, which needs its `glActiveTexture`.
//!
//! What each function does to state is the [`Trim`] column of the function table.

use crate::Frames;
use framelight_api::{Function, Hook, MatrixOperation, Owner, State, Trim, gl, is_of_texture_unit};
use framelight_capture::{Command, FrameNumber, Names, Number, Signature};
use roaring::RoaringTreemap;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// How much of the past the wanted frames are taken to depend on.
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

/// A piece of state that decides what other calls act on.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Selector {
    TextureUnit,
    ClientUnit,
    Program,
    MatrixMode,
    VertexArray,
    DrawFramebuffer,
    /// By target.
    Buffer(u32),
    /// By target, on the active unit.
    Texture(u32),
}

/// One piece of state.
#[derive(PartialEq, Eq, Hash)]
struct Key {
    state: State,
    /// The object or the unit that has it.
    owner: [u64; 2],
    /// The arguments that tell it from other pieces with the same owner.
    arguments: [u64; 6],
}

/// One level of a stack of matrices.
#[derive(Default)]
struct Level {
    push: Option<Rc<Step>>,
    changes: Vec<Rc<Step>>,
}

#[derive(Default)]
struct Context {
    /// Each selector's value, and the call that set it. A texture's is by unit, and an index buffer's by vertex array.
    selected: FxHashMap<(Selector, u64), (u64, Rc<Step>)>,
    pending: FxHashMap<Key, Rc<Step>>,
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

    /// Returns a selector's value, and adds the calls that gave it that value to `needs`.
    fn value(&self, selector: Selector, needs: &mut Vec<Rc<Step>>) -> u64 {
        let Some((value, step)) = self.selected.get(&self.slot(selector, needs)) else { return 0 };
        needs.push(step.clone());
        *value
    }

    fn unit(&self, selector: Selector, needs: &mut Vec<Rc<Step>>) -> u64 {
        self.value(selector, needs).saturating_sub(gl::TEXTURE0.into())
    }

    fn keep_state(&mut self, keeps: &mut RoaringTreemap) {
        for (_, step) in self.pending.drain() {
            keep(&step, keeps);
        }
        for level in self.matrices.drain().flat_map(|(_, levels)| levels) {
            for step in level.push.iter().chain(&level.changes) {
                keep(step, keeps);
            }
        }
    }

    fn select(&mut self, state: State, place: u64, word: impl Fn(usize) -> u64) {
        let (selector, target, value) = match state {
            State::ActiveTexture => (Selector::TextureUnit, 0, word(0)),
            State::ClientActiveTexture => (Selector::ClientUnit, 0, word(0)),
            State::MatrixMode => (Selector::MatrixMode, 0, word(0)),
            State::BindVertexArray => (Selector::VertexArray, 0, word(0)),
            State::BindBuffer => (Selector::Buffer(word(0) as u32), word(0), word(1)),
            State::BindTexture => (Selector::Texture(word(0) as u32), word(0), word(1)),
            State::BindFramebuffer => (Selector::DrawFramebuffer, word(0), word(1)),
            _ => (Selector::Program, 0, word(0)),
        };
        let mut needs = Vec::new();
        let slot = self.slot(selector, &mut needs);
        let step = Rc::new(Step { place, needs });
        if target != u64::from(gl::READ_FRAMEBUFFER) {
            self.selected.insert(slot, (value, step.clone()));
        }
        self.pending.insert(Key { state, owner: [slot.1, target], arguments: [0; 6] }, step);
    }

    /// Which object or unit a setter acts on. `first` is its first argument.
    fn owner(&self, state: State, owner: Owner, first: u32, needs: &mut Vec<Rc<Step>>) -> [u64; 2] {
        match owner {
            Owner::Context => [0, 0],
            Owner::TextureUnit if state == State::Enable && !is_of_texture_unit(first) => [0, 0],
            Owner::TextureUnit => [self.unit(Selector::TextureUnit, needs), 0],
            Owner::Program => [self.value(Selector::Program, needs), 0],
            Owner::Buffer => [self.value(Selector::Buffer(first), needs), 0],
            Owner::Texture | Owner::TextureImage => [self.value(Selector::Texture(first), needs), 0],
            Owner::VertexArray | Owner::TexCoordArray => {
                // A pointer is an offset into whichever buffer is bound.
                self.value(Selector::Buffer(gl::ARRAY_BUFFER), needs);
                let vertex_array = self.value(Selector::VertexArray, needs);
                let is_per_unit = owner == Owner::TexCoordArray || first == gl::TEXTURE_COORD_ARRAY;
                let unit = if is_per_unit { self.unit(Selector::ClientUnit, needs) } else { 0 };
                // The 1 tells `glEnableClientState` from `glEnable`.
                [vertex_array, 1 + unit]
            }
        }
    }

    /// Holds a setter as pending. Returns false if it cannot wait, since it reads a buffer that may change.
    fn set(&mut self, state: State, keys: u8, owner: Owner, place: u64, word: impl Fn(usize) -> u64) -> bool {
        let mut needs = Vec::new();
        let arguments = std::array::from_fn(|index| if index < keys.into() { word(index) } else { 0 });
        let key = Key { state, owner: self.owner(state, owner, word(0) as u32, &mut needs), arguments };
        if owner == Owner::TextureImage {
            if self.value(Selector::Buffer(gl::PIXEL_UNPACK_BUFFER), &mut needs) != 0 {
                return false;
            }
            let settings = self.pending.iter().filter(|(key, _)| key.state == State::PixelStore);
            needs.extend(settings.map(|(_, step)| step.clone()));
        }
        self.pending.insert(key, Rc::new(Step { place, needs }));
        true
    }

    fn change_matrix(&mut self, operation: MatrixOperation, place: u64, keeps: &mut RoaringTreemap) {
        let mut needs = Vec::new();
        let mode = match self.value(Selector::MatrixMode, &mut needs) {
            0 => gl::MODELVIEW.into(),
            mode => mode,
        };
        let unit =
            if mode == u64::from(gl::TEXTURE) { self.unit(Selector::TextureUnit, &mut needs) } else { 0 };
        let step = Rc::new(Step { place, needs });
        let levels = self.matrices.entry([mode, unit]).or_insert_with(|| vec![Level::default()]);
        let top = levels.len() - 1;
        match operation {
            MatrixOperation::Push => levels.push(Level { push: Some(step), changes: Vec::new() }),
            // Its push has been kept, so it must be kept too.
            MatrixOperation::Pop if top == 0 => {
                levels[0].changes.clear();
                keep(&step, keeps);
            }
            MatrixOperation::Pop => levels.truncate(top),
            MatrixOperation::Load => levels[top].changes = vec![step],
            MatrixOperation::Multiply => levels[top].changes.push(step),
        }
    }
}

struct Pruner<'a> {
    /// By function id.
    functions: &'a [Option<(&'a Signature, &'static Function)>],
    frames: &'a Frames,
    guess: Guess,
    contexts: FxHashMap<u64, Context>,
    /// By thread.
    current: FxHashMap<u32, u64>,
    /// By context and framebuffer: the last frame that drew into it.
    last_drawn: FxHashMap<(u64, u64), FrameNumber>,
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
        let Some(&Some((signature, function))) = self.functions.get(usize::from(command.function)) else {
            return;
        };
        let word = |place| command.row.scalar(signature, place).map_or(0, Number::word);
        if let Hook::MakeCurrent { context } = function.hook {
            self.current.insert(command.thread.tid, word(context.into()));
        }
        let handle = self.current.get(&command.thread.tid).copied().unwrap_or(0);
        let context = self.contexts.entry(handle).or_default();
        let mut is_needed = is_whole || context.in_list || context.in_kept_primitive;
        match function.effects().trim {
            _ if context.in_list => {}
            Trim::Drop => {}
            Trim::Keep => {
                let mut needs = Vec::new();
                if let Some(target) = function.position("target") {
                    context.value(Selector::Buffer(word(target) as u32), &mut needs);
                }
                keep(&Step { place, needs }, &mut self.keeps);
            }
            Trim::KeepWithState => is_needed = true,
            Trim::Draw => {
                let target = context.value(Selector::DrawFramebuffer, &mut Vec::new());
                if is_first_pass {
                    self.last_drawn.insert((handle, target), command.frame);
                }
                is_needed |= target != 0
                    && (keeps_offscreen || self.last_drawn.get(&(handle, target)) == Some(&command.frame));
            }
            Trim::Select(state) => context.select(state, place, word),
            Trim::Set { state, keys, owner } => {
                let is_pending = context.set(state, keys, owner, place, word);
                is_needed |= !is_pending;
            }
            Trim::Matrix(operation) => context.change_matrix(operation, place, &mut self.keeps),
        }
        match function.hook {
            Hook::NewList | Hook::EndList => context.in_list = function.hook == Hook::NewList,
            Hook::Begin | Hook::End => context.in_kept_primitive = function.hook == Hook::Begin && is_needed,
            _ => {}
        }
        // A context's end takes with it what was set there, but not the data of shared objects.
        if is_needed || matches!(function.hook, Hook::DestroyContext { .. }) && self.contexts.len() > 1 {
            self.keeps.insert(place);
            for context in self.contexts.values_mut() {
                context.keep_state(&mut self.keeps);
            }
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
        Some((signature, framelight_api::named(&signature.name)?))
    };
    let functions: Vec<_> = (0..names.function_limit()).map(known).collect();
    let new_pruner = |last_drawn| Pruner {
        functions: &functions,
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
