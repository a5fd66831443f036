//! Runs commands, one at a time.
//!
//! A capture is trusted as far as its program was: one that lies about a size can crash this process.

mod added;
mod arguments;

use crate::callers::{Caller, MOST_WORDS, Words};
use crate::job::{Error, NO_CALL, Notes};
use crate::memory::{Memory, OUTPUT_BYTES};
use crate::names::Names;
use crate::plan::{Action, Plan, Special};
use crate::stage::{Binding, Stage};
use crate::state::{States, attached_shaders, name};
use arguments::Held;
use framelight_api::{Function, Hook, Kind, Meaning, Object, gl};
use framelight_capture::{Block, Capture, Command, Ending, Number, Payloads, Value};
use rustc_hash::FxHashMap;
use std::ops::ControlFlow;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::mpsc::sync_channel;

/// For a wait that the program saw end.
const PATIENCE_NS: u64 = 10_000_000_000;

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
    pub stage: Stage,
    pub notes: Notes,
    /// By function id.
    pub plans: Rc<[Option<Plan<'a>>]>,
    /// The shaders that each program was linked from, by share group, if they are wanted. A program
    /// may detach them afterwards.
    pub linked_shaders: Option<FxHashMap<(u32, u32), States>>,
    /// By context.
    statuses: Vec<Status>,
    names: Names,
    syncs: FxHashMap<u64, u64>,
    memory: Memory,
    pub payloads: Payloads<'a>,
    /// The thread that last read something back, and where that is.
    readback: Option<(u32, std::ops::Range<u64>)>,
    /// A thread and its program, whose attributes have been moved since it was linked.
    unlinked: Option<(u32, u32)>,
    progress: &'static AtomicU64,
}

impl<'a> Player<'a> {
    pub fn new(
        capture: &'a Capture,
        pid: u32,
        in_window: bool,
        progress: &'static AtomicU64,
    ) -> Result<Self, Error> {
        let (stage, table) = (Stage::open(in_window)?, capture.names());
        let plans = (0..table.function_limit())
            .map(|id| Some(Plan::new(table.function(id as u16)?, &stage.gl)))
            .collect();
        let (notes, statuses, names, syncs, readback, unlinked) = Default::default();
        let (memory, payloads) = (Memory::new()?, capture.payloads());
        Ok(Self {
            capture,
            pid,
            stage,
            notes,
            plans,
            linked_shaders: None,
            statuses,
            names,
            syncs,
            memory,
            payloads,
            readback,
            unlinked,
            progress,
        })
    }

    /// Gives each block in turn, while another thread decodes the next.
    pub fn for_each_block(
        &mut self,
        mut visit: impl FnMut(&mut Self, Block) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        let (capture, (sender, receiver)) = (self.capture, sync_channel(2));
        std::thread::scope(|scope| {
            scope.spawn(move || {
                capture
                    .blocks()
                    .inspect(|block| block.unpack(capture.names()))
                    .all(|block| sender.send(block).is_ok())
            });
            receiver
                .into_iter()
                .map(|block| visit(self, block))
                .find(|flow| !matches!(flow, Ok(ControlFlow::Continue(()))))
                .transpose()
                .map(drop)
        })
    }

    /// Gives the process's commands in turn, for `visit` to run.
    #[inline]
    pub fn for_each(
        &mut self,
        mut visit: impl FnMut(&mut Self, &Command) -> Result<ControlFlow<()>, Error>,
    ) -> Result<(), Error> {
        self.for_each_block(|player, block| {
            let pid = player.pid;
            for command in block.commands(player.capture.names()).filter(|command| command.thread.pid == pid)
            {
                if visit(player, &command)?.is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }

    /// Makes the command's context current, if its thread has one.
    #[inline]
    pub fn bind(&mut self, command: &Command) -> Result<Option<Binding>, Error> {
        let binding = self.stage.bind(command.id, command.thread.tid)?;
        let is_new = |&context: &usize| !self.statuses.get(context).is_some_and(|status| status.was_bound);
        if let Some(context) = binding.map(|binding| binding.context as usize).filter(is_new) {
            self.statuses.resize_with(self.statuses.len().max(context + 1), Status::default);
            self.statuses[context].was_bound = true;
            self.stage.draw_to_back();
            self.notes.renderer = self.stage.gl.string(gl::RENDERER).unwrap_or("unknown".into());
        }
        Ok(binding)
    }

    /// From now on, a crash is no call's doing.
    pub fn leave_calls(&self) {
        self.progress.store(NO_CALL, Relaxed);
    }

    /// This run's name for a shader or a program.
    pub fn real_program(&self, binding: Binding, traced: u64) -> u32 {
        self.names.get(Object::Program, binding, 0, traced) as u32
    }

    pub fn status(&self, binding: Binding) -> &Status {
        &self.statuses[binding.context as usize]
    }

    #[inline]
    pub fn run(&mut self, command: &Command) -> Result<(), Error> {
        let plans = self.plans.clone();
        let Some(Some(plan)) = plans.get(usize::from(command.function)) else { return Ok(()) };
        self.progress.store(command.id, Relaxed);
        self.notes.calls += u64::from(command.ending != Ending::Added);
        if self.unlinked.is_some() && !plan.is_attribute() {
            self.link_again(command.id)?;
        }
        let (Action::Call { caller, address, special }, Some(function)) = (plan.action, plan.function) else {
            return self.run_other(command, plan);
        };
        let Some(binding) = self.bind(command)? else { return Ok(()) };
        match plan.scalars.as_ref().filter(|_| self.names.are_all_the_same()) {
            Some(scalars) => {
                let (mut words, mut inputs) = ([0; MOST_WORDS], command.row.inputs);
                for (word, &scalar) in words.iter_mut().zip(scalars) {
                    *word = Number::read(scalar, inputs).map_or(0, Number::word);
                    inputs = inputs.get(scalar.bytes()..).unwrap_or_default();
                }
                // SAFETY: the caller is the function's own, and it takes no pointer.
                unsafe { caller(address, &words) };
            }
            None => self.call(command, plan, function, binding, (caller, address, special))?,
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

    #[inline(never)]
    fn run_other(&mut self, command: &Command, plan: &Plan) -> Result<(), Error> {
        let values = || command.row.arguments(plan.signature).collect::<Vec<_>>();
        match (plan.action, plan.function) {
            (Action::Unsupported, _) => {
                *self.notes.unsupported.entry(plan.signature.name.clone()).or_default() += 1
            }
            (Action::WindowSystem, Some(function)) => {
                let result = command.row.result(plan.signature).map(|result| result.number);
                self.stage.follow(command.id, command.thread.tid, function, &values(), result)?
            }
            (Action::Present, _) => {
                self.bind(command)?;
                self.stage.present(command.row.scalar(plan.signature, 1).map_or(0, Number::word));
            }
            (Action::Added(number), _) => self.run_added(command, number, plan, &values())?,
            (Action::Skip, _) if self.notes.renderer.is_empty() && plan.signature.api == "gl" => {
                _ = self.bind(command)?
            }
            (Action::Poll, _) if self.bind(command)?.is_some() => {
                let values = values();
                let was_reached = values.last().and_then(|answer| answer.kept().first_chunk())
                    == Some(&gl::SIGNALED.to_le_bytes());
                if let Some(&sync) = values
                    .first()
                    .and_then(|sync| self.syncs.get(&sync.number.word()))
                    .filter(|_| was_reached)
                {
                    // SAFETY: the sync is one of this driver's.
                    unsafe {
                        self.stage.gl.call(
                            "glClientWaitSync",
                            &[sync, gl::SYNC_FLUSH_COMMANDS_BIT.into(), PATIENCE_NS],
                        )
                    };
                }
            }
            _ => {}
        }
        Ok(())
    }

    #[inline(never)]
    fn call(
        &mut self,
        command: &Command,
        plan: &Plan,
        function: &Function,
        binding: Binding,
        target: (Caller, usize, Special),
    ) -> Result<(), Error> {
        let (caller, address, special) = target;
        let values: Vec<_> = command.row.arguments(plan.signature).collect();
        let traced = command.row.result(plan.signature).map(|result| result.number.word());
        let Some(mut arguments) = self.arguments(function, special, binding, &values) else { return Ok(()) };
        match special {
            Special::Reach => self.stage.grow(command.id, reach(function, &values))?,
            Special::Wait
                if traced.is_some_and(|status| {
                    [gl::ALREADY_SIGNALED, gl::CONDITION_SATISFIED].contains(&(status as u32))
                }) =>
            {
                arguments.words[1..3].copy_from_slice(&[gl::SYNC_FLUSH_COMMANDS_BIT.into(), PATIENCE_NS])
            }
            Special::Link => {
                let program = arguments.words[0] as u32;
                self.names.forget_locations(binding, program);
                if let Some(linked) = &mut self.linked_shaders {
                    linked.insert((binding.group, program), attached_shaders(&self.stage.gl, program));
                }
            }
            Special::DeleteSync => _ = self.syncs.remove(&values[0].number.word()),
            _ => {}
        }
        arguments.readback.inspect(|_| _ = self.stage.gl.has_failed());
        // SAFETY: the caller is the function's own, and each pointer leads to all that the program's did.
        let result = unsafe { caller(address, &arguments.words) };
        if let Some(start) = arguments.readback {
            self.readback = (!self.stage.gl.has_failed())
                .then_some((command.thread.tid, start..start + self.memory.bulk_bytes));
        }
        self.learn_names(function, binding, &values, &arguments.words);
        if let (Some(linked), "glCreateShaderProgramv", [stage, _, texts]) =
            (&mut self.linked_shaders, function.stem(), &values[..])
        {
            let source = self.payloads.joined_text(texts).unwrap_or_default();
            linked.insert(
                (binding.group, result as u32),
                States::from_iter([(name(stage.number.word() as u32), source.into())]),
            );
        }
        traced.into_iter().for_each(|traced| {
            self.learn_result(command, function, binding, special, &arguments.words, [traced, result])
        });
        Ok(())
    }

    /// Of the objects that a call has made.
    fn learn_names(&mut self, function: &Function, binding: Binding, values: &[Value], words: &Words) {
        for ((param, value), &address) in function.params.iter().zip(values).zip(words) {
            if let Kind::Out(element, _) = param.kind
                && let Meaning::Name(object) = element.meaning
            {
                // Only the start of a long array is in the capture, and such names run on from there.
                let (known, count): (Vec<_>, _) =
                    (value.elements().map(Number::word).collect(), value.total_bytes().unwrap_or(0) / 4);
                for place in 0..count.min(OUTPUT_BYTES / 4) as usize {
                    let Some(last) = known.len().checked_sub(1) else { break };
                    // SAFETY: the address is that of an output, which has room for this many names.
                    let real = unsafe { (address as *const u32).add(place).read() };
                    self.names.set(
                        object,
                        binding,
                        0,
                        known[place.min(last)] + place.saturating_sub(last) as u64,
                        real.into(),
                    );
                }
            }
        }
    }

    fn learn_result(
        &mut self,
        command: &Command,
        function: &Function,
        binding: Binding,
        special: Special,
        words: &Words,
        [traced, real]: [u64; 2],
    ) {
        let (gl, first) = (&self.stage.gl, words[0] as u32);
        match (special, function.result) {
            (Special::Map, _) => {
                let whole = match function.name {
                    _ if function.position("target").is_some() => "glGetBufferParameteriv",
                    name if name.ends_with("EXT") => "glGetNamedBufferParameterivEXT",
                    _ => "glGetNamedBufferParameteriv",
                };
                let bytes = function.position("length").map(|at| words[at]);
                let bytes =
                    bytes.or_else(|| gl.word(whole, &[first, gl::BUFFER_SIZE]).map(u64::from)).unwrap_or(0);
                self.memory.map(traced, bytes, real);
                self.readback = (real != 0).then_some((command.thread.tid, real..real + bytes));
            }
            (Special::LookUp, _) => {
                let interface = function.position("programInterface").map(|at| words[at] as u32);
                let object = match (function.name.contains("Location"), interface) {
                    (true, None | Some(gl::UNIFORM)) => Object::Location,
                    (false, None | Some(gl::UNIFORM_BLOCK)) => Object::UniformBlock,
                    (false, Some(gl::SHADER_STORAGE_BLOCK)) => Object::StorageBlock,
                    _ => return,
                };
                self.names.set(object, binding, first, traced, real);
            }
            (_, Some(Kind::Value(result))) => match result.meaning {
                Meaning::Name(Object::Sync) => _ = self.syncs.insert(traced, real),
                Meaning::Name(object) => self.names.set(object, binding, 0, traced, real),
                _ => {}
            },
            _ => {}
        }
    }
}

/// The far corner of a first viewport, or of a blit's destination.
fn reach(function: &Function, values: &[Value]) -> [i64; 2] {
    let whole = |number| match number {
        Number::Single(value) => value as i64,
        other => other.word() as i64,
    };
    let all = values.iter().flat_map(|value| {
        value.total_bytes().is_none().then_some(value.number).into_iter().chain(value.elements())
    });
    let numbers: Vec<_> = all.map(whole).collect();
    match (function.stem(), &numbers[..]) {
        ("glBlitFramebuffer", &[_, _, _, _, left, bottom, right, top, ..]) => {
            [left.max(right), bottom.max(top)]
        }
        ("glViewport", &[x, y, width, height])
        | ("glViewportArrayv", &[0, _, x, y, width, height, ..])
        | (_, &[0, x, y, width, height]) => [x.saturating_add(width), y.saturating_add(height)],
        _ => [0, 0],
    }
}
