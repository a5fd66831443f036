//! The state that a draw's trials change, or that tells where its vertices are. What has not been set is absent.

use super::spirv::Outputs;
use crate::callers::Words;
use ash::vk::{self, DynamicState, Handle, StencilFaceFlags as Face};
use framelight_structures::native::{find, list, list_at};
use std::collections::BTreeMap;

/// Every device has this many colour attachments, or more.
const COLOUR_ATTACHMENTS: usize = 8;

/// What is dynamic in every pipeline of the replay, even if it was not in the program's.
#[derive(Clone, Default)]
pub struct Switches {
    pub cull_mode: Option<vk::CullModeFlags>,
    pub scissors: Option<Vec<vk::Rect2D>>,
    /// The number of scissors is dynamic too.
    counts_scissors: bool,
    pub depth_test: Option<bool>,
    pub depth_write: Option<bool>,
    pub depth_bounds: Option<bool>,
    pub stencil_test: Option<bool>,
    /// For the front and the back.
    pub stencil_masks: [Option<u32>; 2],
    pub colour_writes: Option<Vec<vk::Bool32>>,
}

/// For each of these, a new value replaces an old one.
macro_rules! take_present {
    ($old:ident, $new:ident, $($field:ident),*) => {
        $(if $new.$field.is_some() {
            $old.$field.clone_from(&$new.$field);
        })*
    };
}

impl Switches {
    pub const DYNAMIC: [DynamicState; 8] = [
        DynamicState::CULL_MODE,
        DynamicState::SCISSOR,
        DynamicState::DEPTH_TEST_ENABLE,
        DynamicState::DEPTH_WRITE_ENABLE,
        DynamicState::DEPTH_BOUNDS_TEST_ENABLE,
        DynamicState::STENCIL_TEST_ENABLE,
        DynamicState::STENCIL_WRITE_MASK,
        DynamicState::COLOR_WRITE_ENABLE_EXT,
    ];

    pub fn all_colours(are_written: bool) -> Option<Vec<vk::Bool32>> {
        Some(vec![are_written.into(); COLOUR_ATTACHMENTS])
    }

    /// What binding a pipeline with these must set, if the program made only `dynamic` dynamic.
    pub fn set_by_pipeline(&self, dynamic: &[DynamicState]) -> Self {
        let is_fixed = |state| !dynamic.contains(&state);
        let switch = |state, own: Option<bool>| is_fixed(state).then_some(own.unwrap_or(false));
        Self {
            cull_mode: is_fixed(DynamicState::CULL_MODE).then_some(self.cull_mode.unwrap_or_default()),
            scissors: self.scissors.clone(),
            counts_scissors: false,
            depth_test: switch(DynamicState::DEPTH_TEST_ENABLE, self.depth_test),
            depth_write: switch(DynamicState::DEPTH_WRITE_ENABLE, self.depth_write),
            depth_bounds: switch(DynamicState::DEPTH_BOUNDS_TEST_ENABLE, self.depth_bounds),
            stencil_test: switch(DynamicState::STENCIL_TEST_ENABLE, self.stencil_test),
            stencil_masks: self
                .stencil_masks
                .map(|mask| is_fixed(DynamicState::STENCIL_WRITE_MASK).then_some(mask.unwrap_or(0))),
            colour_writes: self
                .colour_writes
                .clone()
                .or(Self::all_colours(true))
                .filter(|_| is_fixed(DynamicState::COLOR_WRITE_ENABLE_EXT)),
        }
    }

    fn take(&mut self, new: &Self) {
        if new.scissors.is_some() {
            self.counts_scissors = new.counts_scissors;
        }
        take_present!(
            self,
            new,
            cull_mode,
            scissors,
            depth_test,
            depth_write,
            depth_bounds,
            stencil_test,
            colour_writes
        );
        self.stencil_masks = [0, 1].map(|face| new.stencil_masks[face].or(self.stencil_masks[face]));
    }

    /// # Safety
    /// The command buffer is being recorded, on a device with the features of `enable_features`.
    pub unsafe fn record(&self, instance: &ash::Instance, device: &ash::Device, commands: vk::CommandBuffer) {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(mode) = self.cull_mode {
                device.cmd_set_cull_mode(commands, mode);
            }
            match &self.scissors {
                Some(scissors) if self.counts_scissors => {
                    device.cmd_set_scissor_with_count(commands, scissors)
                }
                Some(scissors) => device.cmd_set_scissor(commands, 0, scissors),
                None => {}
            }
            let functions = device.fp_v1_3();
            for (switch, set) in [
                (self.depth_test, functions.cmd_set_depth_test_enable),
                (self.depth_write, functions.cmd_set_depth_write_enable),
                (self.depth_bounds, functions.cmd_set_depth_bounds_test_enable),
                (self.stencil_test, functions.cmd_set_stencil_test_enable),
            ] {
                if let Some(is_on) = switch {
                    set(commands, is_on.into());
                }
            }
            for (face, mask) in [Face::FRONT, Face::BACK].into_iter().zip(self.stencil_masks) {
                if let Some(mask) = mask {
                    device.cmd_set_stencil_write_mask(commands, face, mask);
                }
            }
            if let Some(writes) = &self.colour_writes {
                let set = ash::ext::color_write_enable::Device::new(instance, device)
                    .fp()
                    .cmd_set_color_write_enable_ext;
                set(commands, writes.len() as u32, writes.as_ptr());
            }
        }
    }
}

#[derive(Clone, Default)]
pub struct VertexInput {
    pub attributes: Vec<vk::VertexInputAttributeDescription>,
    /// For each binding that advances by instance, after how many it does.
    pub divisors: BTreeMap<u32, u32>,
}

#[derive(Clone, Default)]
pub struct DrawState {
    pub switches: Switches,
    pub discards: Option<bool>,
    pub viewport: Option<vk::Viewport>,
    pub topology: Option<vk::PrimitiveTopology>,
    pub restarts: Option<bool>,
    pub input: Option<VertexInput>,
    /// These two are by binding. A buffer is this run's handle and an offset.
    pub strides: BTreeMap<u32, u64>,
    pub vertex_buffers: BTreeMap<u32, [u64; 2]>,
    pub index_buffer: Option<([u64; 2], vk::IndexType)>,
    /// By location.
    pub input_names: Option<BTreeMap<u32, String>>,
    /// The inner one is absent if the shaders cannot write them.
    pub outputs: Option<Option<Outputs>>,
}

impl DrawState {
    pub fn take(&mut self, new: &Self) {
        self.switches.take(&new.switches);
        take_present!(self, new, discards, viewport, topology, restarts, input, input_names, outputs);
        self.strides.extend(&new.strides);
    }

    /// # Safety
    /// The info has been decoded.
    unsafe fn add_vertex_input(&mut self, info: &vk::PipelineVertexInputStateCreateInfo, has_strides: bool) {
        let mut input = VertexInput::default();
        // SAFETY: the caller's promise.
        unsafe {
            input.attributes =
                list(info.p_vertex_attribute_descriptions, info.vertex_attribute_description_count).into();
            for binding in list(info.p_vertex_binding_descriptions, info.vertex_binding_description_count) {
                if has_strides {
                    self.strides.insert(binding.binding, binding.stride.into());
                }
                if binding.input_rate == vk::VertexInputRate::INSTANCE {
                    input.divisors.insert(binding.binding, 1);
                }
            }
            if let Some(link) = find::<vk::PipelineVertexInputDivisorStateCreateInfoKHR>(info.p_next) {
                let divisors = list(link.p_vertex_binding_divisors, link.vertex_binding_divisor_count);
                input.divisors.extend(divisors.iter().map(|own| (own.binding, own.divisor)));
            }
        }
        self.input = Some(input);
    }

    /// What a pipeline or a library holds itself.
    ///
    /// # Safety
    /// The info has been decoded, which makes the pointers that are ignored null.
    pub unsafe fn of_pipeline(info: &vk::GraphicsPipelineCreateInfo, dynamic: &[DynamicState]) -> Self {
        let is_fixed = |state| !dynamic.contains(&state);
        let mut state = Self::default();
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(own) =
                info.p_vertex_input_state.as_ref().filter(|_| is_fixed(DynamicState::VERTEX_INPUT_EXT))
            {
                state.add_vertex_input(own, is_fixed(DynamicState::VERTEX_INPUT_BINDING_STRIDE));
            }
            if let Some(own) = info.p_input_assembly_state.as_ref() {
                state.topology = is_fixed(DynamicState::PRIMITIVE_TOPOLOGY).then_some(own.topology);
                state.restarts = is_fixed(DynamicState::PRIMITIVE_RESTART_ENABLE)
                    .then_some(own.primitive_restart_enable != 0);
            }
            if let Some(own) = info.p_viewport_state.as_ref() {
                if is_fixed(DynamicState::VIEWPORT) && is_fixed(DynamicState::VIEWPORT_WITH_COUNT) {
                    state.viewport = list(own.p_viewports, own.viewport_count).first().copied();
                }
                if is_fixed(DynamicState::SCISSOR) && is_fixed(DynamicState::SCISSOR_WITH_COUNT) {
                    state.switches.scissors = Some(list(own.p_scissors, own.scissor_count).into());
                }
            }
            if let Some(own) = info.p_rasterization_state.as_ref() {
                state.switches.cull_mode = Some(own.cull_mode);
                state.discards = is_fixed(DynamicState::RASTERIZER_DISCARD_ENABLE)
                    .then_some(own.rasterizer_discard_enable != 0);
            }
            if let Some(own) = info.p_depth_stencil_state.as_ref() {
                state.switches.depth_test = Some(own.depth_test_enable != 0);
                state.switches.depth_write = Some(own.depth_write_enable != 0);
                state.switches.depth_bounds = Some(own.depth_bounds_test_enable != 0);
                state.switches.stencil_test = Some(own.stencil_test_enable != 0);
                state.switches.stencil_masks = [Some(own.front.write_mask), Some(own.back.write_mask)];
            }
            if let Some(own) = info
                .p_color_blend_state
                .as_ref()
                .and_then(|own| find::<vk::PipelineColorWriteCreateInfoEXT>(own.p_next))
            {
                state.switches.colour_writes =
                    Some(list(own.p_color_write_enables, own.attachment_count).into());
            }
        }
        state
    }

    /// # Safety
    /// The words are those of a decoded `vkCmdSetVertexInputEXT`.
    unsafe fn set_vertex_input(&mut self, words: &Words) {
        let mut input = VertexInput::default();
        // SAFETY: the caller's promise.
        let (bindings, attributes) = unsafe {
            (
                list_at::<vk::VertexInputBindingDescription2EXT>(words[2], words[1]),
                list_at::<vk::VertexInputAttributeDescription2EXT>(words[4], words[3]),
            )
        };
        for binding in bindings {
            self.strides.insert(binding.binding, binding.stride.into());
            if binding.input_rate == vk::VertexInputRate::INSTANCE {
                input.divisors.insert(binding.binding, binding.divisor);
            }
        }
        for &vk::VertexInputAttributeDescription2EXT { location, binding, format, offset, .. } in attributes {
            input.attributes.push(vk::VertexInputAttributeDescription { location, binding, format, offset });
        }
        self.input = Some(input);
    }

    /// `stem` is the name of a command without a vendor's suffix.
    ///
    /// # Safety
    /// The words are that command's, and have been decoded.
    pub unsafe fn follow(&mut self, stem: &str, words: &Words) {
        let is_on = Some(words[1] as u32 != 0);
        let switches = &mut self.switches;
        // SAFETY: the caller's promise.
        unsafe {
            match stem {
                "vkBeginCommandBuffer" => *self = Self::default(),
                "vkCmdSetCullMode" => switches.cull_mode = Some(vk::CullModeFlags::from_raw(words[1] as u32)),
                "vkCmdSetScissor" if words[1] as u32 == 0 => {
                    switches.scissors = Some(list_at(words[3], words[2]).into());
                    switches.counts_scissors = false;
                }
                "vkCmdSetScissorWithCount" => {
                    switches.scissors = Some(list_at(words[2], words[1]).into());
                    switches.counts_scissors = true;
                }
                "vkCmdSetDepthTestEnable" => switches.depth_test = is_on,
                "vkCmdSetDepthWriteEnable" => switches.depth_write = is_on,
                "vkCmdSetDepthBoundsTestEnable" => switches.depth_bounds = is_on,
                "vkCmdSetStencilTestEnable" => switches.stencil_test = is_on,
                "vkCmdSetStencilWriteMask" => {
                    for (face, mask) in [Face::FRONT, Face::BACK].into_iter().zip(&mut switches.stencil_masks)
                    {
                        if Face::from_raw(words[1] as u32).contains(face) {
                            *mask = Some(words[2] as u32);
                        }
                    }
                }
                "vkCmdSetColorWriteEnable" => {
                    switches.colour_writes = Some(list_at(words[2], words[1]).into())
                }
                "vkCmdSetRasterizerDiscardEnable" => self.discards = is_on,
                "vkCmdSetViewport" if words[1] as u32 == 0 => {
                    self.viewport = list_at(words[3], words[2]).first().copied()
                }
                "vkCmdSetViewportWithCount" => self.viewport = list_at(words[2], words[1]).first().copied(),
                "vkCmdSetPrimitiveTopology" => {
                    self.topology = Some(vk::PrimitiveTopology::from_raw(words[1] as i32))
                }
                "vkCmdSetPrimitiveRestartEnable" => self.restarts = is_on,
                "vkCmdSetVertexInput" => self.set_vertex_input(words),
                "vkCmdBindVertexBuffers" | "vkCmdBindVertexBuffers2" => {
                    let buffers = list_at::<vk::Buffer>(words[3], words[2])
                        .iter()
                        .zip(list_at::<u64>(words[4], words[2]));
                    self.vertex_buffers.extend(
                        (words[1] as u32..).zip(buffers.map(|(buffer, &offset)| [buffer.as_raw(), offset])),
                    );
                    if stem.ends_with('2') {
                        self.strides.extend(
                            (words[1] as u32..).zip(list_at::<u64>(words[6], words[2]).iter().copied()),
                        );
                    }
                }
                "vkCmdBindIndexBuffer" | "vkCmdBindIndexBuffer2" => {
                    let kind = if stem.ends_with('2') { words[4] } else { words[3] };
                    self.index_buffer = Some(([words[1], words[2]], vk::IndexType::from_raw(kind as i32)));
                }
                _ => {}
            }
        }
    }
}
