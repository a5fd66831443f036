//! Runs a submit only as far as one command, or with other commands among its own, by
//! recording its command buffers again in stand-ins.

use super::super::Player;
use super::{MOST_NESTING, Place, Stop, hook_of, secondaries_of};
use crate::Error;
use ash::vk::{self, Handle};
use framelight_api::{Vk, VulkanHandle};
use framelight_history::Call;
use framelight_snapshot::vulkan::{Batch, Command, Signal};

/// What has been begun in a command buffer, and must be ended there.
#[derive(Default)]
struct Open {
    pass: bool,
    condition: bool,
    feedback: bool,
    /// Each with its pool.
    queries: Vec<[u64; 2]>,
}

impl Open {
    /// Follows a command. Returns whether it leads towards the end of what was open.
    fn follow(&mut self, call: Call) -> bool {
        use Command::*;
        let query = || {
            framelight_api::function(call.function.into())
                .map_or([0; 2], |function| [1, 2].map(|at| call.word(function, at)))
        };
        match Command::of(call.function.into()) {
            CmdNextSubpass | CmdNextSubpass2 => self.pass,
            CmdEndRenderPass | CmdEndRenderPass2 | CmdEndRendering | CmdEndRendering2 => {
                std::mem::take(&mut self.pass)
            }
            CmdEndConditionalRendering => std::mem::take(&mut self.condition),
            CmdEndTransformFeedback => std::mem::take(&mut self.feedback),
            CmdEndQuery | CmdEndQueryIndexed => {
                self.queries.extract_if(.., |open| *open == query()).count() > 0
            }
            command => command == EndCommandBuffer,
        }
    }

    fn begin(&mut self, call: Call) {
        use Command::*;
        match Command::of(call.function.into()) {
            CmdBeginRenderPass | CmdBeginRenderPass2 | CmdBeginRendering => self.pass = true,
            CmdBeginConditionalRendering => self.condition = true,
            CmdBeginTransformFeedback => self.feedback = true,
            CmdBeginQuery | CmdBeginQueryIndexed => self.queries.extend(
                framelight_api::function(call.function.into())
                    .map(|function| [1, 2].map(|at| call.word(function, at))),
            ),
            _ => {}
        }
    }
}

/// Records one of the program's calls, and may add commands round it.
type Recorder<'a> = &'a mut dyn FnMut(&mut Player, Call) -> Result<(), Error>;

/// The same, with how many calls have come before it in the submit.
type NumberedRecorder<'a> = &'a mut dyn FnMut(&mut Player, usize, Call) -> Result<(), Error>;

pub fn record(player: &mut Player, call: Call) -> Result<(), Error> {
    let Some(function) = framelight_api::function(call.function.into()) else { return Ok(()) };
    // A label may be ended in a later command buffer, which is not going to run.
    if matches!(hook_of(call), Some(Vk::CmdBeginLabel | Vk::CmdEndLabel)) {
        return Ok(());
    }
    if let Some(tracking) = &mut player.tracking {
        tracking.follow_resources(function, call);
    }
    player.record_command(function, call)
}

/// The stand-in that a call is recorded into.
pub fn command_buffer(player: &Player, call: Call) -> vk::CommandBuffer {
    let recorded = call.inputs.first_chunk().map_or(0, |&handle| u64::from_le_bytes(handle));
    Handle::from_raw(player.translation.real(VulkanHandle::VkCommandBuffer, recorded))
}

/// Records a call that executes secondaries, with these in place of its own.
fn record_secondaries(
    player: &mut Player,
    command_buffer: u64,
    secondaries: &[u64],
    call: Call,
) -> Result<(), Error> {
    let handles: Vec<u8> = secondaries.iter().flat_map(|handle| handle.to_le_bytes()).collect();
    let words = [command_buffer, secondaries.len() as u64, framelight_snapshot::SOME_ADDRESS];
    let mut shortened = framelight_history::Calls::default();
    shortened.add(call.tid, call.function.into(), &words, &[(2, &handles)]);
    shortened.iter().try_for_each(|call| record(player, call))
}

fn record_until(player: &mut Player, stop: &Stop, recorder: Recorder) -> Result<(), Error> {
    let is_rendering = |call: Call| Command::of(call.function.into()) == Command::CmdBeginRendering;
    let last_rendering = stop.calls.iter().take(stop.count).rposition(is_rendering);
    let mut open = Open::default();
    for (index, call) in stop.calls.iter().enumerate() {
        let is_ending = open.follow(call);
        player.translation.ends_pass = Some(index) == last_rendering;
        if index + 1 == stop.count && !stop.secondaries.is_empty() {
            record_secondaries(player, stop.command_buffer, &stop.secondaries, call)?;
        } else if index < stop.count {
            open.begin(call);
            recorder(player, call)?;
        } else if is_ending {
            record(player, call)?;
        }
    }
    player.translation.ends_pass = false;
    Ok(())
}

/// Puts another command buffer behind one of the program's handles, and returns the one that was there.
fn replace(player: &mut Player, recorded: u64, real: u64) -> u64 {
    let object = player.translation.handles.get_mut(&(VulkanHandle::VkCommandBuffer, recorded));
    object.map_or(0, |object| std::mem::replace(&mut object.real, real))
}

/// Command buffers that stand behind the program's handles for one run.
struct StandIns {
    device: u32,
    functions: ash::Device,
    pool: vk::CommandPool,
    /// Each handle with what was behind it.
    originals: Vec<(u64, u64)>,
}

impl StandIns {
    /// `None` if the replay does not have that command buffer.
    fn beside(player: &mut Player, primary: u64) -> Result<Option<Self>, Error> {
        if player.is_blocked() {
            let doubt = "work that was submitted earlier is still waiting for the program here, so its results are missing";
            player.fidelity.doubts.insert(doubt.into());
        }
        let Some(device) = player.object(VulkanHandle::VkCommandBuffer, primary).map(|object| object.device)
        else {
            return Ok(None);
        };
        player.is_spoiled = true;
        let info = vk::CommandPoolCreateInfo::default().queue_family_index(player.gpu.family);
        let functions = player.device(device)?.transfers.device.clone();
        // SAFETY: the info is valid.
        let pool = unsafe { functions.create_command_pool(&info, None) }?;
        Ok(Some(Self { device, functions, pool, originals: Vec::new() }))
    }

    fn add(&mut self, player: &mut Player, recorded: u64, is_primary: bool) -> Result<(), Error> {
        let level =
            if is_primary { vk::CommandBufferLevel::PRIMARY } else { vk::CommandBufferLevel::SECONDARY };
        let info = vk::CommandBufferAllocateInfo::default()
            .command_pool(self.pool)
            .level(level)
            .command_buffer_count(1);
        // SAFETY: the info is valid.
        let stand_in = unsafe { self.functions.allocate_command_buffers(&info) }?[0];
        self.originals.push((recorded, replace(player, recorded, stand_in.as_raw())));
        Ok(())
    }

    /// Records all of a command buffer and of its secondaries, without the program's queries.
    fn add_whole(
        &mut self,
        player: &mut Player,
        recorded: u64,
        depth: usize,
        number: &mut usize,
        recorder: NumberedRecorder,
    ) -> Result<(), Error> {
        use Command::*;
        let recording =
            player.tracking.as_ref().and_then(|tracking| tracking.history.vulkan.recordings.get(&recorded));
        let Some(calls) = recording.filter(|_| depth < MOST_NESTING).map(|recording| recording.calls.clone())
        else {
            return Ok(());
        };
        self.add(player, recorded, depth == 0)?;
        for call in calls.iter() {
            *number += 1;
            match Command::of(call.function.into()) {
                CmdBeginQuery
                | CmdBeginQueryIndexed
                | CmdEndQuery
                | CmdEndQueryIndexed
                | CmdCopyQueryPoolResults => {}
                CmdExecuteCommands => {
                    for secondary in secondaries_of(call) {
                        self.add_whole(player, secondary, depth + 1, number, recorder)?;
                        record_secondaries(player, recorded, &[secondary], call)?;
                    }
                }
                _ => recorder(player, *number - 1, call)?,
            }
        }
        Ok(())
    }

    /// Runs this run's command buffers and waits for them. The handles then get their own back.
    fn run(self, player: &mut Player, command_buffers: Vec<u64>) -> Result<(), Error> {
        // The wait gives the batch a barrier, in place of whatever semaphores the submit had.
        let batch =
            Batch { waits: vec![Signal { semaphore: 0, value: 0 }], command_buffers, ..Batch::default() };
        let device = player.device(self.device)?;
        device.schedule.execute(&device.transfers, &[&batch])?;
        device.wait_for_all()?;
        for (recorded, original) in self.originals.into_iter().rev() {
            replace(player, recorded, original);
        }
        // SAFETY: the GPU is done with its command buffers.
        unsafe { self.functions.destroy_command_pool(self.pool, None) };
        Ok(())
    }
}

pub(in super::super) fn run(player: &mut Player, place: &Place, recorder: Recorder) -> Result<(), Error> {
    let primary = place.stops[0].command_buffer;
    let Some(mut stand_ins) = StandIns::beside(player, primary)? else { return Ok(()) };
    for stop in place.stops.iter().rev() {
        stand_ins.add(player, stop.command_buffer, stop.command_buffer == primary)?;
        record_until(player, stop, recorder)?;
    }
    let mut command_buffers = Vec::new();
    for &recorded in place.earlier.iter().chain([&primary]) {
        command_buffers.push(player.translation.real(VulkanHandle::VkCommandBuffer, recorded));
        if let Some(tracking) = &mut player.tracking {
            tracking.resources.execute(recorded);
        }
    }
    stand_ins.run(player, command_buffers)
}

/// The images' layouts are not followed, so nothing can be read until the contents have been restored.
pub fn run_whole(player: &mut Player, primaries: &[u64], recorder: NumberedRecorder) -> Result<(), Error> {
    let Some(mut stand_ins) = StandIns::beside(player, primaries[0])? else { return Ok(()) };
    let mut number = 0;
    let mut command_buffers = Vec::new();
    for &primary in primaries {
        stand_ins.add_whole(player, primary, 0, &mut number, recorder)?;
        command_buffers.push(player.translation.real(VulkanHandle::VkCommandBuffer, primary));
    }
    stand_ins.run(player, command_buffers)
}
