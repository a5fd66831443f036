//! Runs Vulkan's calls, one at a time, on one thread.
//!
//! A capture is trusted as far as its program was: one that misuses the driver can crash this process.

mod added;
mod answers;
mod checkpoint;
mod frames;
mod objects;
mod queues;

use super::device::Device;
use super::experiments::Starver;
use super::gpu::Gpu;
use super::handles::{Object, is_left_out};
use super::inspect::{self, Inspector};
use super::profile::Probe;
use super::replacement::Replacer;
use super::suitability::Checker;
use super::tracking::Tracking;
use super::translation::Translation;
use crate::backend::NO_CALL;
use crate::backend::{Backend, Inspectable, Shot};
use crate::callers::{Target, Words, caller};
use crate::edits::{Overlay, Replacements};
use crate::inspection::{Mesh, MeshStage, Moment, PixelEvent, PixelQuery};
use crate::outline::Outliner;
use crate::state::Files;
use crate::tape::Tape;
use crate::x11::Screen;
use crate::{Error, Fidelity, PlayOptions, State};
use ash::vk;
use checkpoint::Checkpoint;
use framelight_api::{Api, FUNCTION_COUNT, Function, Hook, Kind, Meaning, Replay, Vk, VulkanHandle};
use framelight_capture::{ApiName, CallId, Capture, Command, Form, FrameNumber, Row, Signature};
use framelight_formulas::experiments::Experiment;
use framelight_history::Call;
use framelight_snapshot::vulkan::Command as Known;
use framelight_structures::decoder::{self, Decoder, has_failed};
use queues::Postponed;
use rustc_hash::FxHashMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a replay is for, which decides how much it follows and changes.
#[derive(Clone, Copy, Default)]
pub struct Purpose {
    pub experiment: Option<Experiment>,
    /// The program's objects are followed.
    pub is_tracked: bool,
    pub reads_states: bool,
    /// Pipelines are made so that draws can be tried with other state.
    pub inspects: bool,
    pub overlay: Option<Overlay>,
    pub rewinds: bool,
    pub in_window: bool,
}

impl Purpose {
    pub fn for_questions(steps_back: bool, inspects: bool) -> Self {
        Self {
            is_tracked: true,
            reads_states: true,
            inspects,
            rewinds: steps_back || inspects,
            ..Self::default()
        }
    }

    /// A part that begins in mid-run is run twice.
    pub fn for_measuring(capture: &Capture, experiment: Option<Experiment>) -> Self {
        let rewinds = capture.facts().recording.in_parts;
        Self { experiment, is_tracked: rewinds, rewinds, ..Self::default() }
    }

    pub fn for_playing(capture: &Capture, options: &PlayOptions, overlay: Option<Overlay>) -> Self {
        let presents = capture.names().functions().any(|(_, function)| function.name == "vkQueuePresentKHR");
        let rewinds = options.loops > 0;
        // With no present, a frame's picture is what its last draw drew to.
        let is_tracked = rewinds || overlay.is_some() || options.takes_pictures() && !presents;
        Self { is_tracked, rewinds, overlay, in_window: options.in_window, ..Self::default() }
    }
}

/// What one of the capture's functions is to this replay.
#[derive(Clone, Copy)]
enum Plan {
    OtherApi,
    /// A later release knows it, or knows it with other parameters.
    Unknown,
    Number(u16),
}

impl Plan {
    fn of(signature: &Signature) -> Self {
        let number = framelight_api::number_of(&signature.name);
        match number.and_then(framelight_api::function).zip(number) {
            Some((function, _)) if function.api != Api::Vulkan => Self::OtherApi,
            Some((function, number)) if function.params.len() == signature.params.len() => {
                Self::Number(number as u16)
            }
            _ if signature.api == ApiName::Vulkan => Self::Unknown,
            _ => Self::OtherApi,
        }
    }
}

/// Whether a call has been run, or must wait until the program's own had returned.
#[derive(PartialEq)]
enum Outcome {
    Done,
    TooEarly,
}

pub struct Player<'a> {
    pub(super) capture: &'a Capture,
    pub(super) gpu: Gpu,
    pub(super) purpose: Purpose,
    pub(super) translation: Translation<'a>,
    /// In the order of their creation, with `None` for those that have been destroyed.
    pub(super) devices: Vec<Option<Device>>,
    pub(super) tracking: Option<Tracking>,
    pub(super) fidelity: Fidelity,
    pub(super) inspector: Option<Inspector>,
    pub(super) probe: Option<Probe>,
    /// Reading a state has changed the objects' contents.
    pub(super) is_spoiled: bool,
    pub(super) checkpoint: Option<Checkpoint>,
    /// By function id.
    plans: Vec<Plan>,
    decoder: Decoder,
    checker: Checker,
    screen: Option<Screen>,
    postponed: Vec<Postponed>,
    /// The thread of the last call, and whether another has made any.
    last_thread: Option<u32>,
    is_threaded: bool,
    /// How many more times than once the program has been given each handle. A driver may give equal objects one.
    shared_handles: FxHashMap<(VulkanHandle, u64), u32>,
    /// The queue family that the program gave each of this run's command pools.
    pool_families: FxHashMap<u64, u32>,
    checks_pictures: bool,
    expected_picture: Option<u64>,
    /// Those of the command that is running.
    call: CallId,
    frame: FrameNumber,
    /// The id of that command, for the parent to read after a crash.
    progress: &'static AtomicU64,
}

/// The kind of handle that a parameter holds, if it is one.
fn handle_kind(kind: Kind) -> Option<VulkanHandle> {
    let Kind::Value(value) = kind else { return None };
    if let Meaning::VulkanHandle(kind) = value.meaning { Some(kind) } else { None }
}

impl<'a> Player<'a> {
    pub fn new(tape: Tape<'a>, purpose: Purpose, progress: &'static AtomicU64) -> Result<Self, Error> {
        let capture = tape.capture;
        let names = capture.names();
        // The first release recorded Vulkan without its structures.
        let has_structures =
            |signature: &Signature| signature.params.iter().any(|param| param.form == Form::Structure);
        if names
            .functions()
            .any(|(_, function)| function.name == "vkCreateDevice" && !has_structures(function))
        {
            return Err(Error::NotReplayable);
        }
        let contexts = &capture.facts().contexts;
        let recorded =
            contexts.iter().rfind(|context| context.pid == tape.pid && context.api == ApiName::Vulkan);
        let (name, version) = recorded.map_or(("", ""), |context| (&context.renderer, &context.version));
        let screen = purpose.in_window.then(Screen::open).transpose()?;
        let gpu = Gpu::open(name, purpose.in_window)?;

        let mut translation = Translation::new(capture.payloads());
        translation.starver = purpose.experiment.map(Starver::new);
        translation.repeats_commands = purpose.reads_states || purpose.experiment.is_some();
        translation.stores_attachments = purpose.reads_states;
        translation.is_in_part = capture.facts().recording.in_parts || purpose.rewinds;
        let plan_of = |id| names.function(id as u16).map_or(Plan::OtherApi, Plan::of);
        let mut player = Self {
            capture,
            fidelity: Fidelity { renderer: gpu.name.clone(), ..Fidelity::default() },
            gpu,
            purpose,
            translation,
            devices: Vec::new(),
            tracking: purpose.is_tracked.then(Tracking::default),
            inspector: purpose.inspects.then(Inspector::default),
            probe: None,
            is_spoiled: false,
            checkpoint: None,
            plans: (0..names.function_limit()).map(plan_of).collect(),
            decoder: Decoder::default(),
            checker: Checker::new(name, version),
            screen,
            postponed: Vec::new(),
            last_thread: None,
            is_threaded: false,
            shared_handles: FxHashMap::default(),
            pool_families: FxHashMap::default(),
            checks_pictures: true,
            expected_picture: None,
            call: CallId(0),
            frame: FrameNumber(0),
            progress,
        };
        if player.gpu.name != name {
            player.check_ahead(tape)?;
        }
        Ok(player)
    }

    pub fn replace_shaders(&mut self, replacements: Replacements) {
        if !replacements.is_empty() {
            self.translation.replacer = Some(Replacer { replacements, ..Replacer::default() });
        }
    }

    /// The arguments that the driver got last.
    pub(super) fn last_words(&self) -> Words {
        self.decoder.words
    }

    /// Fails with all that the capture uses and this device lacks.
    fn check_ahead(&mut self, mut tape: Tape) -> Result<(), Error> {
        tape.play_while(
            |_| true,
            |command| {
                if let Some((function, call)) = self.function(command).zip(self.call_of(command))
                    && Checker::concerns(function, Known::of(call.function.into()))
                    && !has_failed(function, call.outputs)
                {
                    self.progress.store(command.id.0, Relaxed);
                    self.checker.check(&self.gpu, function, call);
                }
                Ok(())
            },
        )?;
        self.checker.verdict(&self.gpu)
    }

    /// `None` for a command that is not Vulkan's.
    #[inline]
    pub(super) fn call_of<'c>(&self, command: &Command<'c>) -> Option<Call<'c>> {
        let Plan::Number(function) = *self.plans.get(usize::from(command.function))? else { return None };
        let Row { inputs, outputs } = command.row;
        let id = command.has_id.then_some(command.id.0);
        Some(Call { tid: command.thread.tid, id, function, is_added: !command.has_id, inputs, outputs })
    }

    pub(super) fn function(&self, command: &Command) -> Option<&'static Function> {
        framelight_api::function(self.call_of(command)?.function.into())
    }

    /// From now on, a crash is no call's doing.
    pub(super) fn leave_calls(&self) {
        self.progress.store(NO_CALL.0, Relaxed);
    }

    pub(super) fn object(&self, kind: VulkanHandle, recorded: u64) -> Option<Object> {
        self.translation.handles.get(&(kind, recorded)).copied()
    }

    /// Runs `action` so that a profile of this replay does not see it.
    pub(super) fn hidden(
        &mut self,
        action: impl FnOnce(&mut Self) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Some(probe) = self.probe else { return action(self) };
        let mut action = Some(action);
        let mut result = Ok(());
        probe.hide(&mut || {
            if let Some(action) = action.take() {
                result = action(self);
            }
        });
        result
    }

    /// Runs a call at once, in whatever order it comes.
    pub(super) fn run_now(&mut self, call: Call) -> Result<(), Error> {
        self.try_call(call, false).map(drop)
    }

    #[inline]
    fn try_call(&mut self, call: Call, can_wait: bool) -> Result<Outcome, Error> {
        let Some(function) = framelight_api::function(call.function.into()) else { return Ok(Outcome::Done) };
        if has_failed(function, call.outputs) {
            return Ok(Outcome::Done);
        }
        if function.is_command {
            self.record_command(function, call)?;
        } else if self.run_other(function, call, can_wait)? == Outcome::TooEarly {
            return Ok(Outcome::TooEarly);
        }
        if let Some(tracking) = &mut self.tracking {
            tracking.add(function, call);
        }
        Ok(Outcome::Done)
    }

    /// Returns whether the call can be made with the decoder's words.
    #[inline]
    fn decode(&mut self, function: &Function, call: Call) -> Result<bool, Error> {
        match self.decoder.decode(function, call.inputs, call.outputs, &mut self.translation) {
            Ok(()) if !self.translation.has_unknown_handle => return Ok(true),
            Ok(()) if !self.lacks_object(function, call) => return Ok(true),
            Err(decoder::Error::Malformed) => return Err(Error::Malformed(self.call)),
            _ => self.fidelity.left_out += 1,
        }
        self.translation.unsupported = None;
        Ok(false)
    }

    /// For a call with a handle that stands for nothing here. In a structure, most kinds may be ignored rubbish.
    #[cold]
    fn lacks_object(&mut self, function: &Function, call: Call) -> bool {
        self.translation.has_unknown_handle = false;
        let mut is_lacking = std::mem::take(&mut self.translation.lacks_resource);
        for (position, param) in function.params.iter().enumerate() {
            let is_needed = handle_kind(param.kind).is_some_and(|kind| !is_left_out(kind));
            is_lacking |=
                is_needed && self.decoder.words[position] == 0 && call.word(function, position) != 0;
        }
        is_lacking
    }

    /// Gives the decoder's words to the driver. It is `None` if that lacks the function.
    #[inline]
    fn call_driver(&mut self, device: u32, function: &Function, call: Call) -> Result<Option<u64>, Error> {
        if let Some(part) = self.translation.unsupported.take() {
            self.fidelity.add_unsupported(&format!("{} with {part}", function.name));
        }
        let number = usize::from(call.function);
        let address =
            self.devices[device as usize].as_mut().map_or(0, |device| device.address(&self.gpu, number));
        if address == 0 {
            // A label changes no picture.
            if !function.name.contains("Debug") {
                self.fidelity.add_unsupported(function.name);
            }
            return Ok(None);
        }
        // SAFETY: the caller is the function's own, and each pointer leads to all that the program's did.
        let result = unsafe { Target { caller: caller(number), address }.call(&self.decoder.words) };
        if function.result.is_some() && function.returns_status() && (result as i32) < 0 {
            return Err(vk::Result::from_raw(result as i32).into());
        }
        Ok(Some(result))
    }

    /// Records a command into its command buffer.
    #[inline]
    pub(super) fn record_command(&mut self, function: &Function, call: Call) -> Result<(), Error> {
        match function.replay {
            Replay::Skip => return Ok(()),
            Replay::Unsupported => {
                self.fidelity.add_unsupported(function.name);
                return Ok(());
            }
            _ => {}
        }
        let recorded = call.inputs.first_chunk().map_or(0, |&handle| u64::from_le_bytes(handle));
        let Some(command_buffer) = self.object(VulkanHandle::VkCommandBuffer, recorded) else {
            self.fidelity.left_out += 1;
            return Ok(());
        };
        self.translation.family = command_buffer.family;
        self.translation.has_shader_data = true;
        if !self.decode(function, call)? {
            return Ok(());
        }
        if let Some(starver) = &mut self.translation.starver
            // SAFETY: the words have been decoded.
            && !unsafe { starver.command(function, Known::of(call.function.into()), &mut self.decoder.words) }
        {
            return Ok(());
        }
        if self.purpose.overlay.is_some() || self.purpose.inspects {
            return self.record_inspected(command_buffer.device, function, call);
        }
        self.call_driver(command_buffer.device, function, call).map(drop)
    }

    /// Records a command that has been decoded, with what the frame debugger adds to it.
    #[cold]
    fn record_inspected(&mut self, index: u32, function: &Function, call: Call) -> Result<(), Error> {
        let mut words = self.decoder.words;
        // SAFETY: the words have been decoded.
        unsafe { self.prepare_counting(index, function, call, &mut words) };
        self.decoder.words = words;
        self.call_driver(index, function, call)?;
        if let Some((inspector, device)) = self.inspector.as_mut().zip(self.devices[index as usize].as_ref())
        {
            // SAFETY: the command has just been recorded with them.
            unsafe { inspector.after_command(&self.gpu, &device.transfers.device, function, &words) };
        }
        Ok(())
    }

    /// Runs a call that does not go into a command buffer.
    fn run_other(&mut self, function: &Function, call: Call, can_wait: bool) -> Result<Outcome, Error> {
        let known = Known::of(call.function.into());
        if function.replay == Replay::Unsupported {
            self.fidelity.add_unsupported(function.name);
        }
        if usize::from(call.function) >= FUNCTION_COUNT {
            // The probe must see the objects end, or it would keep what it has made for them.
            if usize::from(call.function) == framelight_api::added::VK_RESTART {
                self.end()?;
            } else {
                self.hidden(|player| player.run_added(function, call))?;
            }
            return Ok(Outcome::Done);
        }
        // A sparse bind is left out, but later work may wait for what it signals.
        if function.replay != Replay::Run && !known.is_submit() {
            return Ok(Outcome::Done);
        }
        if can_wait && queues::is_wait(known) {
            return Ok(Outcome::TooEarly);
        }
        if matches!(
            known,
            Known::CreateInstance | Known::CreateDevice | Known::CreateImage | Known::CreateSwapchain
        ) {
            self.checker.check(&self.gpu, function, call);
            self.checker.verdict(&self.gpu)?;
        }
        self.translation.has_shader_data = known == Known::UpdateDescriptorSets;
        match known {
            Known::CreateInstance => {}
            Known::CreateDevice => self.create_device(function, call)?,
            _ if function.name.starts_with("vkDestroy") || known == Known::FreeMemory => {
                self.destroy_named(function, call)?
            }
            _ => return self.run_on_device(function, call, can_wait),
        }
        Ok(Outcome::Done)
    }

    /// Runs a call whose first argument is a device or a queue.
    fn run_on_device(&mut self, function: &Function, call: Call, can_wait: bool) -> Result<Outcome, Error> {
        let known = Known::of(call.function.into());
        let kind = function.params.first().and_then(|param| handle_kind(param.kind));
        let Some(Object { device, .. }) = kind.and_then(|kind| self.object(kind, call.word(function, 0)))
        else {
            self.fidelity.left_out += 1;
            return Ok(Outcome::Done);
        };
        if known == Known::GetQueryPoolResults {
            self.await_queries(device, function, call)?;
            return Ok(Outcome::Done);
        }
        if !self.decode(function, call)? {
            return Ok(Outcome::Done);
        }
        // SAFETY: the call has been decoded.
        unsafe {
            if function.effects().creates_objects() {
                return self.create(device, function, call, can_wait);
            }
            let is_done = self.synchronize(device, function, call)?
                || self.bind_memory(device, known)?
                || self.ask_again(device, function, call)?;
            if is_done {
                self.translation.unsupported = None;
                return Ok(Outcome::Done);
            }
        }
        let open_labels = &mut self.device(device)?.open_labels;
        match function.hook {
            // It was begun before this part of the capture.
            Hook::Vulkan(Vk::QueueEndLabel) if *open_labels == 0 => return Ok(Outcome::Done),
            Hook::Vulkan(Vk::QueueEndLabel) => *open_labels -= 1,
            _ => {}
        }
        if self.call_driver(device, function, call)?.is_some()
            && function.hook == Hook::Vulkan(Vk::QueueBeginLabel)
        {
            self.device(device)?.open_labels += 1;
        }
        self.translation.host_data.clear();
        Ok(Outcome::Done)
    }

    pub(super) fn device(&mut self, index: u32) -> Result<&mut Device, Error> {
        self.devices[index as usize].as_mut().ok_or(Error::Malformed(self.call))
    }

    /// Names the running call in the driver's error.
    fn placed<T>(&self, result: Result<T, Error>) -> Result<T, Error> {
        match result {
            Err(Error::Failed { status, .. }) => Err(Error::Failed { call: self.call, status }),
            other => other,
        }
    }

    #[inline]
    fn run_in_turn(&mut self, command: &Command, call: Call) -> Result<(), Error> {
        if !self.postponed.is_empty() {
            self.run_postponed_before(command)?;
        }
        self.is_threaded |= self.last_thread.replace(call.tid).is_some_and(|last| last != call.tid);
        if self.try_call(call, true)? == Outcome::TooEarly {
            self.postpone(command, call);
        }
        Ok(())
    }
}

impl Backend for Player<'_> {
    #[inline]
    fn run(&mut self, command: &Command) -> Result<(), Error> {
        let Some(call) = self.call_of(command) else {
            if let Some(Plan::Unknown) = self.plans.get(usize::from(command.function))
                && let Some(signature) = self.capture.names().function(command.function)
            {
                self.fidelity.add_unsupported(&signature.name);
            }
            return Ok(());
        };
        self.call = command.id;
        self.frame = command.frame;
        self.progress.store(command.id.0, Relaxed);
        self.fidelity.calls += u64::from(command.has_id);
        let result = self.run_in_turn(command, call);
        self.placed(result)
    }

    fn present(&mut self, command: &Command, shot: Shot) -> Result<Option<String>, Error> {
        let image = self.run_for_picture(command);
        self.placed(image)?.map(|image| shot.take(&image.opaque())).transpose()
    }

    fn finish(&mut self) -> Result<(), Error> {
        let result = self.wait_for_all();
        self.placed(result)
    }

    fn fidelity(&mut self) -> &mut Fidelity {
        &mut self.fidelity
    }

    fn stop_checking(&mut self) {
        self.checks_pictures = false;
    }

    fn mark(&mut self) -> Result<bool, Error> {
        let result = self.take_checkpoint();
        self.placed(result)
    }

    fn rewind(&mut self) -> Result<(), Error> {
        let result = self.restore_checkpoint();
        self.placed(result)
    }

    fn loops_from_checkpoint(&self) -> bool {
        true
    }

    /// A part begins with the commands that its command buffers held.
    fn is_set_up(&self, command: &Command) -> bool {
        self.capture.facts().recording.in_parts
            && self.function(command).is_some_and(|function| function.is_command)
    }
}

impl Inspectable for Player<'_> {
    fn can_reach(&self, tape: &Tape, call: CallId) -> bool {
        !self.is_spoiled && (tape.next_call <= call || super::state::is_yet_to_run(self, tape, call))
    }

    fn state(&mut self, tape: &mut Tape, moment: Moment, files: &Files) -> Result<State, Error> {
        let state = super::state::after(self, tape, moment, files);
        self.placed(state)
    }

    fn pixel(&mut self, tape: &mut Tape, query: &PixelQuery) -> Result<Vec<PixelEvent>, Error> {
        let events = inspect::history(self, tape, query);
        self.placed(events)
    }

    fn mesh(&mut self, tape: &mut Tape, moment: Moment, stage: MeshStage) -> Result<Mesh, Error> {
        let mesh = inspect::mesh(self, tape, moment, stage);
        self.placed(mesh)
    }

    fn outline(&mut self, tape: &mut Tape, end: CallId, outliner: &mut Outliner) -> Result<(), Error> {
        let result = inspect::outline(self, tape, end, outliner);
        self.placed(result)
    }
}
