//! Runs commands, one at a time.
//!
//! A recorded call cannot simply be made again. Its pointers led into the program's memory, and the names
//! and syncs in it are those that the program's driver gave. `arguments` makes each of these anew, and after
//! the call the player learns what this driver gave in their place. Most calls have only numbers, and as
//! long as no name differs they skip all that: their bytes go from the capture straight to the driver.
//!
//! A capture is trusted as far as its program was: one that lies about a size can crash this process.

mod added;
mod arguments;
mod checkpoint;

use super::inspect::Counter;
use super::memory::{Memory, OUTPUT_BYTES};
use super::names::Names;
use super::plan::{Action, Plan};
use super::state::{States, attached_shaders, name};
use super::window_system::{Binding, WindowSystem};
use crate::backend::NO_CALL;
use crate::callers::{MOST_WORDS, Target, Words};
use crate::edits::Replacements;
use crate::{Error, Fidelity};
use arguments::Held;
use checkpoint::Checkpoint;
use framelight_api::{Fixup, Function, Hook, Kind, MapTarget, Meaning, Object, Rectangle, ShaderSource, gl};
use framelight_capture::{ApiName, Capture, Command, Ending, Number, Payloads, Row, Value};
use framelight_history::{Call, History};
use rustc_hash::FxHashMap;
use std::ops::Range;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// How many programs may be made only to use their names up.
const MOST_SKIPPED_NAMES: u32 = 100_000;
/// The timeout for a wait that the program saw end.
const WAIT_TIMEOUT_NS: u64 = 10_000_000_000;

/// What was last read back or mapped, which the added call after it may check against a hash.
struct Readback {
    thread: u32,
    addresses: Range<u64>,
}

/// What the replayer must know of a context without asking it.
#[derive(Default)]
pub struct Status {
    pub in_primitive: bool,
    pub in_list: bool,
    /// The vertex arrays that were given for the next draw, or for the last.
    arrays: Vec<Held>,
    has_drawn: bool,
    was_bound: bool,
}

pub struct Player<'a> {
    pub capture: &'a Capture,
    pub pid: u32,
    pub windows: WindowSystem,
    pub fidelity: Fidelity,
    /// By function id.
    pub plans: Rc<[Option<Plan<'a>>]>,
    /// The shaders that each program was linked from, by share group, if they are wanted. A program
    /// may detach them afterwards.
    pub linked_shaders: Option<FxHashMap<(u32, u32), States>>,
    /// Present if it is to take checkpoints.
    pub history: Option<History>,
    checkpoint: Option<Checkpoint>,
    pub replacements: Replacements,
    pub(super) counter: Counter,
    /// Reading state has changed something that could not be put back.
    pub is_disturbed: bool,
    /// Whether pictures are compared with the program's, and the hash of the next one.
    pub checks_pictures: bool,
    expected_picture: Option<u64>,
    /// After a restart, programs get the names that they had, by passing over at most so many others.
    skippable_names: u32,
    /// By context.
    statuses: Vec<Status>,
    names: Names,
    syncs: FxHashMap<u64, u64>,
    memory: Memory,
    pub payloads: Payloads<'a>,
    readback: Option<Readback>,
    /// A thread and its program, whose attributes have been moved since it was linked.
    unlinked: Option<(u32, u32)>,
    /// The id of the call that is running, for the parent to read after a crash.
    progress: &'static AtomicU64,
}

impl<'a> Player<'a> {
    pub fn new(
        capture: &'a Capture,
        pid: u32,
        in_window: bool,
        progress: &'static AtomicU64,
    ) -> Result<Self, Error> {
        let windows = WindowSystem::open(in_window)?;
        let table = capture.names();
        let plans = (0..table.function_limit())
            .map(|id| Some(Plan::new(table.function(id as u16)?, &windows.gl)))
            .collect();
        Ok(Self {
            capture,
            pid,
            windows,
            fidelity: Fidelity::default(),
            plans,
            linked_shaders: None,
            history: None,
            checkpoint: None,
            replacements: Replacements::default(),
            counter: Counter::default(),
            is_disturbed: false,
            checks_pictures: false,
            expected_picture: None,
            skippable_names: 0,
            statuses: Vec::new(),
            names: Names::default(),
            syncs: FxHashMap::default(),
            memory: Memory::new()?,
            payloads: capture.payloads(),
            readback: None,
            unlinked: None,
            progress,
        })
    }

    /// Makes the command's context current, if its thread has one.
    #[inline]
    pub fn bind(&mut self, command: &Command) -> Result<Option<Binding>, Error> {
        let binding = self.windows.bind(command.id, command.thread.tid)?;
        let is_new = |&context: &usize| !self.statuses.get(context).is_some_and(|status| status.was_bound);
        if let Some(context) = binding.map(|binding| binding.context as usize).filter(is_new) {
            self.statuses.resize_with(self.statuses.len().max(context + 1), Status::default);
            self.statuses[context].was_bound = true;
            self.windows.draw_to_back();
            self.fidelity.renderer = self.windows.gl.string(gl::RENDERER).unwrap_or("unknown".into());
        }
        Ok(binding)
    }

    /// From now on, a crash is no call's doing.
    pub fn leave_calls(&self) {
        self.progress.store(NO_CALL.0, Relaxed);
    }

    /// This run's name for a shader or a program.
    pub fn real_program(&self, binding: Binding, traced: u64) -> u32 {
        self.real_name(Object::Program, binding, traced)
    }

    pub fn real_name(&self, object: Object, binding: Binding, traced: u64) -> u32 {
        self.names.get(object, binding, 0, traced) as u32
    }

    pub fn plan(&self, command: &Command) -> Option<&Plan<'a>> {
        self.plans.get(usize::from(command.function))?.as_ref()
    }

    pub fn status(&self, binding: Binding) -> &Status {
        &self.statuses[binding.context as usize]
    }

    #[inline]
    pub fn run(&mut self, command: &Command) -> Result<(), Error> {
        let plans = self.plans.clone();
        let Some(Some(plan)) = plans.get(usize::from(command.function)) else { return Ok(()) };
        self.progress.store(command.id.0, Relaxed);
        self.fidelity.calls += u64::from(command.ending != Ending::Added);
        self.run_planned(command, plan)
    }

    #[inline]
    fn run_planned(&mut self, command: &Command, plan: &Plan) -> Result<(), Error> {
        if let Some(history) = &mut self.history {
            let Row { inputs, outputs } = command.row;
            let call = Call {
                tid: command.thread.tid,
                id: None,
                function: plan.number,
                is_added: !command.has_id,
                inputs,
                outputs,
            };
            history.add(call, &mut Vec::new());
        }
        if self.unlinked.is_some() && !plan.is_attribute() {
            self.link_again(command.id)?;
        }
        let (Action::Call(target), Some(function)) = (plan.action, plan.function) else {
            return self.run_other(command, plan);
        };
        let Some(binding) = self.bind(command)? else { return Ok(()) };
        match plan.scalars.as_ref().filter(|_| self.names.are_all_the_same()) {
            Some(scalars) => {
                let mut words = [0; MOST_WORDS];
                let mut inputs = command.row.inputs;
                for (word, &scalar) in words.iter_mut().zip(scalars) {
                    *word = Number::read(scalar, inputs).map_or(0, Number::word);
                    inputs = inputs.get(scalar.bytes()..).unwrap_or_default();
                }
                // SAFETY: the caller is the function's own, and it takes no pointer.
                unsafe { target.call(&words) };
            }
            None => self.call(command, plan, function, binding, target)?,
        }
        if function.hook != Hook::None {
            let status = &mut self.statuses[binding.context as usize];
            match function.hook {
                Hook::Begin | Hook::End => status.in_primitive = function.hook == Hook::Begin,
                Hook::NewList | Hook::EndList => status.in_list = function.hook == Hook::NewList,
                Hook::Work { is_draw: true } => status.has_drawn = true,
                _ => {}
            }
        }
        Ok(())
    }

    /// Runs a command that does not go to the driver as it was recorded.
    #[inline(never)]
    fn run_other(&mut self, command: &Command, plan: &Plan) -> Result<(), Error> {
        let values = || command.row.arguments(plan.signature).collect::<Vec<_>>();
        match (plan.action, plan.function) {
            (Action::Unsupported, _) => self.fidelity.add_unsupported(&plan.signature.name),
            (Action::WindowSystem, Some(function)) => {
                let result = command.row.result(plan.signature).map(|result| result.number);
                self.windows.follow(command.id, command.thread.tid, function, &values(), result)?
            }
            (Action::Present, _) => {
                self.compare_picture(command)?;
                self.bind(command)?;
                self.windows.present(command.row.scalar(plan.signature, 1).map_or(0, Number::word));
            }
            (Action::Added(number), _) => self.run_added(command, number, plan, &values())?,
            // Binding learns the renderer, which is told even for a program that only asks questions.
            (Action::Skip, _) if self.fidelity.renderer.is_empty() && plan.signature.api == ApiName::Gl => {
                self.bind(command)?;
            }
            (Action::Poll, _) => self.poll(command, &values())?,
            _ => {}
        }
        Ok(())
    }

    /// If the program found a fence signalled, this waits until it is signalled here too.
    fn poll(&mut self, command: &Command, values: &[Value]) -> Result<(), Error> {
        if self.bind(command)?.is_none() {
            return Ok(());
        }
        let answer = values.last().and_then(|answer| answer.kept().first_chunk());
        if answer == Some(&gl::SIGNALED.to_le_bytes())
            && let Some(&sync) = values.first().and_then(|sync| self.syncs.get(&sync.number.word()))
        {
            // SAFETY: the sync is one of this driver's.
            unsafe {
                self.windows.gl.glClientWaitSync(
                    sync as *const _,
                    gl::SYNC_FLUSH_COMMANDS_BIT,
                    WAIT_TIMEOUT_NS,
                )
            };
        }
        Ok(())
    }

    /// The slow path, for a call with pointers, names or a result.
    #[inline(never)]
    fn call(
        &mut self,
        command: &Command,
        plan: &Plan,
        function: &Function,
        binding: Binding,
        target: Target,
    ) -> Result<(), Error> {
        let values: Vec<_> = command.row.arguments(plan.signature).collect();
        let traced = command.row.result(plan.signature).map(|result| result.number.word());
        let Some(mut arguments) = self.arguments(function, binding, &values) else { return Ok(()) };
        match function.effects().fixup {
            Some(Fixup::GrowSurface(rectangle)) => {
                self.windows.grow(command.id, far_corner(rectangle, &values))?
            }
            Some(Fixup::Wait) if traced.is_some_and(wait_has_ended) => {
                arguments.words[1] = gl::SYNC_FLUSH_COMMANDS_BIT.into();
                arguments.words[2] = WAIT_TIMEOUT_NS;
            }
            Some(Fixup::Link) => {
                let program = arguments.words[0] as u32;
                self.names.forget_locations(binding, program);
                if let Some(linked) = &mut self.linked_shaders {
                    linked.insert((binding.group, program), attached_shaders(&self.windows.gl, program));
                }
            }
            Some(Fixup::DeleteSync) => {
                self.syncs.remove(&values[0].number.word());
            }
            _ => {}
        }
        if arguments.readback.is_some() {
            self.windows.gl.clear_errors();
        }
        // SAFETY: the caller is the function's own, and each pointer leads to all that the program's did.
        let mut real = unsafe { target.call(&arguments.words) };
        let makes_program = function.params.len() <= 1
            && matches!(function.result, Some(Kind::Value(result)) if result.meaning == Meaning::Name(Object::Program));
        while makes_program && self.skippable_names > 0 && (1..traced.unwrap_or(0)).contains(&real) {
            self.skippable_names -= 1;
            // SAFETY: the same.
            real = unsafe { target.call(&arguments.words) };
        }
        if !self.replacements.is_empty() && function.effects().fixup == Some(Fixup::Link) {
            self.check_replaced(arguments.words[0] as u32)?;
        }
        if let Some(start) = arguments.readback {
            let readback =
                Readback { thread: command.thread.tid, addresses: start..start + self.memory.bulk_bytes };
            self.readback = if self.windows.gl.has_failed() { None } else { Some(readback) };
        }
        self.learn_names(function, binding, &values, &arguments.words);
        if !self.replacements.is_empty() && plan.purpose.source == Some(ShaderSource::Shader) {
            self.replace_shader(arguments.words[0] as u32)?;
        }
        if plan.purpose.source == Some(ShaderSource::Program)
            && let Some(linked) = &mut self.linked_shaders
            && let [stage, _, texts] = &values[..]
        {
            let source = self.payloads.joined_text(texts).unwrap_or_default();
            let shaders = States::from_iter([(name(stage.number.word() as u32), source.into())]);
            linked.insert((binding.group, real as u32), shaders);
        }
        if let Some(traced) = traced {
            self.learn_result(command, function, binding, &arguments.words, traced, real);
        }
        Ok(())
    }

    /// Learns this run's names for the objects that a call has created.
    fn learn_names(&mut self, function: &Function, binding: Binding, values: &[Value], words: &Words) {
        for ((param, value), &address) in function.params.iter().zip(values).zip(words) {
            let Kind::Out(element, _) = param.kind else { continue };
            let Meaning::Name(object) = element.meaning else { continue };
            let known: Vec<_> = value.elements().map(Number::word).collect();
            let Some(last) = known.len().checked_sub(1) else { continue };
            let count = value.total_bytes().unwrap_or(0).min(OUTPUT_BYTES) / 4;
            for place in 0..count as usize {
                // Only the start of a long array is in the capture, and such names run on from there.
                let traced = known[place.min(last)] + place.saturating_sub(last) as u64;
                // SAFETY: the address is that of an output, which has room for this many names.
                let real = unsafe { (address as *const u32).add(place).read() };
                self.names.set(object, binding, 0, traced, real.into());
            }
        }
    }

    /// How much a call has mapped.
    fn mapped_bytes(&self, function: &Function, target: MapTarget, words: &Words) -> u64 {
        if let Some(length) = function.position("length") {
            return words[length];
        }
        let gl = &self.windows.gl;
        let buffer = words[0] as u32;
        let size = match target {
            MapTarget::Bound => gl.glGetBufferParameteriv(buffer, gl::BUFFER_SIZE),
            MapTarget::Named => gl.glGetNamedBufferParameteriv(buffer, gl::BUFFER_SIZE),
            MapTarget::NamedExt => gl.glGetNamedBufferParameterivEXT(buffer, gl::BUFFER_SIZE),
        };
        size.first().unwrap_or(0).into()
    }

    /// Learns what stands for the call's recorded result in this run.
    fn learn_result(
        &mut self,
        command: &Command,
        function: &Function,
        binding: Binding,
        words: &Words,
        traced: u64,
        real: u64,
    ) {
        let effects = function.effects();
        if let Some(target) = effects.maps {
            let bytes = self.mapped_bytes(function, target, words);
            self.memory.map(traced, bytes, real);
            self.readback =
                (real != 0).then_some(Readback { thread: command.thread.tid, addresses: real..real + bytes });
        } else if let Some(lookup @ (Fixup::LookUpLocation | Fixup::LookUpIndex)) = effects.fixup {
            let interface = function.position("programInterface").map(|at| words[at] as u32);
            let object = match (lookup, interface) {
                (Fixup::LookUpLocation, None | Some(gl::UNIFORM)) => Object::Location,
                (Fixup::LookUpIndex, None | Some(gl::UNIFORM_BLOCK)) => Object::UniformBlock,
                (Fixup::LookUpIndex, Some(gl::SHADER_STORAGE_BLOCK)) => Object::StorageBlock,
                _ => return,
            };
            self.names.set(object, binding, words[0] as u32, traced, real);
        } else if let Some(Kind::Value(result)) = function.result
            && let Meaning::Name(object) = result.meaning
        {
            if object == Object::Sync {
                self.syncs.insert(traced, real);
            } else {
                self.names.set(object, binding, 0, traced, real);
            }
        }
    }
}

fn wait_has_ended(status: u64) -> bool {
    matches!(status as u32, gl::ALREADY_SIGNALED | gl::CONDITION_SATISFIED)
}

/// The far corner of the first viewport, or of a blit's destination.
fn far_corner(rectangle: Rectangle, values: &[Value]) -> [i64; 2] {
    let whole = |number| match number {
        Number::Single(value) => value as i64,
        other => other.word() as i64,
    };
    let mut numbers = Vec::new();
    for value in values {
        if value.total_bytes().is_none() {
            numbers.push(whole(value.number));
        }
        numbers.extend(value.elements().map(whole));
    }
    match (rectangle, &numbers[..]) {
        (Rectangle::BlitDestination, &[_, _, _, _, left, bottom, right, top, ..]) => {
            [left.max(right), bottom.max(top)]
        }
        (Rectangle::Viewport, &[x, y, width, height])
        | (Rectangle::IndexedViewport, &[0, x, y, width, height])
        | (Rectangle::ViewportArray, &[0, _, x, y, width, height, ..]) => {
            [x.saturating_add(width), y.saturating_add(height)]
        }
        _ => [0, 0],
    }
}
