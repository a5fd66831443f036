//! Goes through a submit's commands in the order in which they run.

use super::super::Player;
use super::super::state::{self, Arguments, Bound, MOST_NESTING, Place, Stop, hook_of, secondaries_of};
use super::super::tracking::Tracking;
use crate::Error;
use crate::backend::Backend;
use crate::image::Image;
use crate::tape::Tape;
use ash::vk;
use framelight_api::{Function, Vk};
use framelight_capture::{CallId, Command, Node};
use framelight_history::Call;
use framelight_snapshot::vulkan::View;
use std::ops::ControlFlow;

/// One layer of one level of an image, by the program's handle.
#[derive(Clone, Copy, PartialEq)]
pub struct Surface {
    pub image: u64,
    pub level: u32,
    pub layer: u32,
}

impl Surface {
    pub fn of_view(view: View) -> Self {
        Self { image: view.image, level: view.range.base_mip_level, layer: view.range.base_array_layer }
    }

    pub fn name(self) -> String {
        let mut name = format!("image {:#x}", self.image);
        for (part, number) in [("level", self.level), ("layer", self.layer)] {
            if number > 0 {
                name += &format!(", {part} {number}");
            }
        }
        name
    }

    pub fn from_name(name: &str) -> Option<Self> {
        let mut parts = name.split(", ");
        let image = u64::from_str_radix(parts.next()?.strip_prefix("image 0x")?, 16).ok()?;
        let number = |part| parts.clone().find_map(|own| own.strip_prefix(part)?.parse().ok()).unwrap_or(0);
        Some(Self { image, level: number("level "), layer: number("layer ") })
    }

    pub(super) fn size(self, tracking: &Tracking) -> Option<[u32; 2]> {
        let extent = tracking.resources.images.get(&self.image)?.shape.level_extent(self.level);
        Some([extent.width, extent.height])
    }

    pub(super) fn read(self, player: &mut Player) -> Option<Image> {
        let format = player.tracking.as_ref()?.resources.images.get(&self.image)?.shape.format;
        let range = vk::ImageSubresourceRange::default()
            .base_mip_level(self.level)
            .base_array_layer(self.layer)
            .layer_count(1);
        state::read_layers(player, View { image: self.image, format, range }, vk::ImageAspectFlags::COLOR)
    }
}

/// One command, as the walk comes to it.
pub struct Visit<'a> {
    /// How many calls have come before it in the submit, as [`state::partial::run_whole`] counts them.
    pub number: usize,
    pub id: CallId,
    pub function: &'static Function,
    pub hook: Option<Vk>,
    pub tracking: &'a Tracking,
    /// With the attachments that it uses. For the end of a subpass, they are that subpass's.
    pub bound: &'a Bound,
    call: Call<'a>,
    all_arguments: &'a Arguments<'a>,
    earlier: &'a [u64],
    /// For each command buffer on the way to it: its handle, and the `count` and the `secondaries` of a [`Stop`].
    way: &'a [(u64, usize, Vec<u64>)],
}

impl<'a> Visit<'a> {
    pub fn arguments(&self) -> Node<'a> {
        self.all_arguments.of(self.call)
    }

    pub fn is_draw(&self) -> bool {
        matches!(self.hook, Some(Vk::CmdDraw | Vk::CmdDrawMesh))
    }

    pub fn begins_pass(&self) -> bool {
        matches!(self.hook, Some(Vk::CmdBeginRenderPass | Vk::CmdBeginRenderPass2 | Vk::CmdBeginRendering))
    }

    pub fn ends_subpass(&self) -> bool {
        matches!(self.hook, Some(Vk::CmdEndPass | Vk::CmdNextSubpass | Vk::CmdNextSubpass2))
    }

    /// Each attachment's role, such as `color 0`, with its view.
    pub fn attachments(&self) -> impl Iterator<Item = (&'a str, View)> {
        let views = &self.tracking.resources.views;
        self.bound.attachments.iter().filter_map(|own| Some((own.role.as_str(), *views.get(&own.view)?)))
    }

    /// In a pass with several views, a query takes one place for each.
    pub fn can_query(&self) -> bool {
        let layers = |view: View| {
            self.tracking.resources.images.get(&view.image).map_or(1, |image| image.shape.layers)
        };
        self.attachments().all(|(_, view)| view.range.layer_count.min(layers(view)) == 1)
    }

    /// The place just after it.
    pub fn place(&self) -> Place {
        let stop = |(command_buffer, count, secondaries): &(u64, usize, Vec<u64>)| Stop {
            command_buffer: *command_buffer,
            calls: self.tracking.history.vulkan.recordings[command_buffer].calls.clone(),
            count: *count,
            secondaries: secondaries.clone(),
        };
        Place { earlier: self.earlier.into(), stops: self.way.iter().map(stop).collect() }
    }
}

struct Walker<'a, 'b> {
    submit: CallId,
    tracking: &'a Tracking,
    arguments: Arguments<'a>,
    bound: Bound,
    number: usize,
    earlier: Vec<u64>,
    way: Vec<(u64, usize, Vec<u64>)>,
    visit: &'b mut dyn FnMut(&Visit),
}

impl Walker<'_, '_> {
    fn walk(&mut self, command_buffer: u64) {
        let tracking = self.tracking;
        let depth = self.way.len();
        let Some(recording) =
            tracking.history.vulkan.recordings.get(&command_buffer).filter(|_| depth < MOST_NESTING)
        else {
            return;
        };
        self.way.push((command_buffer, 0, Vec::new()));
        for (index, call) in recording.calls.iter().enumerate() {
            self.way[depth] = (command_buffer, index + 1, Vec::new());
            let hook = hook_of(call);
            if matches!(hook, Some(Vk::CmdBeginRenderPass | Vk::CmdBeginRenderPass2 | Vk::CmdBeginRendering))
            {
                self.bound.follow(&self.arguments, tracking, call);
            }
            if let Some(function) = framelight_api::function(call.function.into()) {
                let id = call.id.map_or(self.submit, CallId);
                let Self { number, bound, arguments, earlier, way, visit, .. } = self;
                visit(&Visit {
                    number: *number,
                    id,
                    function,
                    hook,
                    tracking,
                    bound,
                    call,
                    all_arguments: arguments,
                    earlier,
                    way,
                });
            }
            self.number += 1;
            match hook {
                Some(Vk::CmdNextSubpass | Vk::CmdNextSubpass2) => {
                    self.bound.follow(&self.arguments, tracking, call)
                }
                Some(Vk::CmdEndPass) => self.bound.attachments.clear(),
                _ => {}
            }
            for secondary in secondaries_of(call) {
                self.way[depth].2.push(secondary);
                self.walk(secondary);
            }
        }
        self.way.pop();
    }
}

/// A submit that is about to run.
pub struct Submit {
    pub id: CallId,
    pub command_buffers: Vec<u64>,
    /// The place of its device among the player's.
    pub device: u32,
}

impl Submit {
    /// `None` for any other command, and for a submit that runs nothing.
    fn of(player: &mut Player, command: &Command) -> Option<Self> {
        let (function, call) = player.function(command).zip(player.call_of(command))?;
        let batches = player.tracking.as_mut()?.batches(function, call);
        let command_buffers: Vec<_> = batches.into_iter().flat_map(|batch| batch.command_buffers).collect();
        let device =
            player.object(framelight_api::VulkanHandle::VkCommandBuffer, *command_buffers.first()?)?.device;
        Some(Self { id: command.id, command_buffers, device })
    }

    pub fn walk(&self, player: &Player, visit: &mut dyn FnMut(&Visit)) {
        let Some(tracking) = &player.tracking else { return };
        let arguments = Arguments::new(player.capture.names());
        let mut walker = Walker {
            submit: self.id,
            tracking,
            arguments,
            bound: Bound::default(),
            number: 0,
            earlier: Vec::new(),
            way: Vec::new(),
            visit,
        };
        for &command_buffer in &self.command_buffers {
            walker.walk(command_buffer);
            walker.earlier.push(command_buffer);
        }
    }
}

/// Plays up to the call `end`, and gives each submit before it runs. `end` may be one too.
pub fn for_each_submit(
    player: &mut Player,
    tape: &mut Tape,
    end: CallId,
    mut visit: impl FnMut(&mut Player, &Submit) -> Result<(), Error>,
) -> Result<(), Error> {
    tape.play(|command, _| {
        if let Some(submit) = Submit::of(player, command) {
            visit(player, &submit)?;
        }
        if command.has_id && command.id >= end {
            return Ok(ControlFlow::Break(()));
        }
        player.run(command).map(ControlFlow::Continue)
    })
}
