//! Runs a submit only as far as one command, by recording its command buffers again in stand-ins.

use super::super::Player;
use super::{Place, Stop, hook_of};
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

fn record(player: &mut Player, call: Call) -> Result<(), Error> {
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

/// Records the call that executes a stop's secondaries, without those that come after.
fn record_secondaries(player: &mut Player, stop: &Stop, call: Call) -> Result<(), Error> {
    let handles: Vec<u8> = stop.secondaries.iter().flat_map(|handle| handle.to_le_bytes()).collect();
    let words = [stop.command_buffer, stop.secondaries.len() as u64, framelight_snapshot::SOME_ADDRESS];
    let mut shortened = framelight_history::Calls::default();
    shortened.add(call.tid, call.function.into(), &words, &[(2, &handles)]);
    shortened.iter().try_for_each(|call| record(player, call))
}

fn record_until(player: &mut Player, stop: &Stop) -> Result<(), Error> {
    let is_rendering = |call: Call| Command::of(call.function.into()) == Command::CmdBeginRendering;
    let last_rendering = stop.calls.iter().take(stop.count).rposition(is_rendering);
    let mut open = Open::default();
    for (index, call) in stop.calls.iter().enumerate() {
        let is_ending = open.follow(call);
        player.translation.ends_pass = Some(index) == last_rendering;
        if index + 1 == stop.count && !stop.secondaries.is_empty() {
            record_secondaries(player, stop, call)?;
        } else if index < stop.count {
            open.begin(call);
            record(player, call)?;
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

pub(super) fn run(player: &mut Player, place: &Place) -> Result<(), Error> {
    let primary = place.stops[0].command_buffer;
    let Some(index) = player.object(VulkanHandle::VkCommandBuffer, primary).map(|object| object.device)
    else {
        return Ok(());
    };
    let info = vk::CommandPoolCreateInfo::default().queue_family_index(player.gpu.family);
    let functions = player.device(index)?.transfers.device.clone();
    // SAFETY: the info is valid.
    let pool = unsafe { functions.create_command_pool(&info, None) }?;
    let mut originals = Vec::new();
    for stop in place.stops.iter().rev() {
        let level = if stop.command_buffer == primary {
            vk::CommandBufferLevel::PRIMARY
        } else {
            vk::CommandBufferLevel::SECONDARY
        };
        let info =
            vk::CommandBufferAllocateInfo::default().command_pool(pool).level(level).command_buffer_count(1);
        // SAFETY: the same.
        let stand_in = unsafe { functions.allocate_command_buffers(&info) }?[0];
        originals.push((stop.command_buffer, replace(player, stop.command_buffer, stand_in.as_raw())));
        record_until(player, stop)?;
    }

    // The wait gives the batch a barrier, in place of whatever semaphores the submit had.
    let mut batch = Batch { waits: vec![Signal { semaphore: 0, value: 0 }], ..Batch::default() };
    for &recorded in place.earlier.iter().chain([&primary]) {
        batch.command_buffers.push(player.translation.real(VulkanHandle::VkCommandBuffer, recorded));
        if let Some(tracking) = &mut player.tracking {
            tracking.resources.execute(recorded);
        }
    }
    let device = player.device(index)?;
    device.schedule.execute(&device.transfers, &[&batch])?;
    device.wait_for_all()?;
    for (recorded, original) in originals {
        replace(player, recorded, original);
    }
    // SAFETY: the GPU is done with its command buffers.
    unsafe { functions.destroy_command_pool(pool, None) };
    Ok(())
}
