//! Counts a frame's fragments, by putting a shader that adds to a buffer in place of every fragment shader.

use super::super::Player;
use super::super::state::{Arguments, Bound};
use super::host_buffer::HostBuffer;
use super::pipelines::decoded;
use super::spirv::counting_shader;
use super::work::Surface;
use crate::Error;
use crate::callers::Words;
use crate::edits::Overlay;
use crate::overlay::{Counting, Counts};
use ash::vk::{self, BufferUsageFlags as Usage, Handle};
use framelight_api::{Function, Hook, Vk};
use framelight_capture::Command;
use framelight_history::Call;
use framelight_snapshot::vulkan::{Transfers, full_barrier};
use framelight_structures::native::at;
use std::ptr::null;

/// No larger picture can be counted.
const SIDE: u32 = 4096;
/// Where the word lies that each fragment adds.
const WEIGHT_OFFSET: usize = 4 * (SIDE * SIDE) as usize;

const DYNAMIC_TESTS: [&str; 3] =
    ["vkCmdSetDepthTestEnable", "vkCmdSetDepthBoundsTestEnable", "vkCmdSetStencilTestEnable"];

pub struct Counter {
    overlay: Overlay,
    counts: HostBuffer,
    code: Vec<u32>,
    module: vk::ShaderModule,
}

impl Counter {
    /// The device must have the features of `enable_features`.
    pub fn new(transfers: &Transfers, overlay: Overlay) -> Result<Self, Error> {
        let usage = Usage::STORAGE_BUFFER | Usage::SHADER_DEVICE_ADDRESS | Usage::TRANSFER_DST;
        let mut counts = HostBuffer::new(transfers, WEIGHT_OFFSET + 4, usage)?;
        let device = &transfers.device;
        // SAFETY: the buffer is new, and the infos are valid.
        unsafe {
            counts.contents().fill(0);
            let address = device
                .get_buffer_device_address(&vk::BufferDeviceAddressInfo::default().buffer(counts.buffer));
            let code =
                counting_shader(address, SIDE).map_err(|cause| Error::System { cause: cause.to_string() })?;
            let module =
                device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(&code), None)?;
            Ok(Self { overlay, counts, code, module })
        }
    }

    /// # Safety
    /// It is the device's, and the GPU is done with it.
    pub unsafe fn destroy(self, device: &ash::Device) {
        // SAFETY: the caller's promise.
        unsafe {
            device.destroy_shader_module(self.module, None);
            self.counts.destroy(device);
        }
    }

    /// # Safety
    /// The words are the function's, and have been decoded.
    pub unsafe fn before_creation(&self, function: &Function, words: &Words) {
        let is_fragment = |stage| stage == vk::ShaderStageFlags::FRAGMENT;
        // SAFETY: the caller's promise.
        unsafe {
            if function.name == "vkCreateShadersEXT" {
                for info in decoded::<vk::ShaderCreateInfoEXT>(words[2], words[1])
                    .iter_mut()
                    .filter(|info| is_fragment(info.stage))
                {
                    info.p_code = self.code.as_ptr().cast();
                    info.code_size = size_of_val(&self.code[..]);
                    info.p_name = c"main".as_ptr();
                    info.p_specialization_info = null();
                }
            } else if function.name == "vkCreateGraphicsPipelines" {
                for info in decoded::<vk::GraphicsPipelineCreateInfo>(words[3], words[2]) {
                    let stages = decoded::<vk::PipelineShaderStageCreateInfo>(
                        info.p_stages as u64,
                        info.stage_count.into(),
                    );
                    for stage in stages.iter_mut().filter(|stage| is_fragment(stage.stage)) {
                        *stage = vk::PipelineShaderStageCreateInfo::default()
                            .stage(stage.stage)
                            .module(self.module)
                            .name(c"main");
                    }
                    if let Some(own) = info
                        .p_rasterization_state
                        .cast_mut()
                        .as_mut()
                        .filter(|_| self.overlay == Overlay::Wireframe)
                    {
                        own.polygon_mode = vk::PolygonMode::LINE;
                        own.line_width = 1.0;
                    }
                    // A driver may make these tests before the shader runs.
                    if let Some(own) = info.p_depth_stencil_state.cast_mut().as_mut() {
                        own.depth_test_enable = vk::FALSE;
                        own.depth_bounds_test_enable = vk::FALSE;
                        own.stencil_test_enable = vk::FALSE;
                    }
                    // A pixel counts once, however many samples it has.
                    if let Some(own) = info.p_multisample_state.cast_mut().as_mut() {
                        own.sample_shading_enable = vk::FALSE;
                    }
                }
            }
        }
    }

    /// The GPU must be idle. The counts then start again.
    fn take(&mut self, [width, height]: [u32; 2]) -> Vec<u8> {
        let mut fragments = Vec::new();
        // SAFETY: the GPU is idle.
        for row in unsafe { self.counts.contents() }.chunks(4 * SIDE as usize).take(height as usize) {
            let counts = row.as_chunks().0.iter().take(width as usize);
            fragments.extend(counts.map(|&count| u32::from_ne_bytes(count).min(u8::MAX.into()) as u8));
        }
        // SAFETY: the same.
        let counted = unsafe { &mut self.counts.contents()[..4 * (SIDE * height) as usize] };
        counted.fill(0);
        fragments
    }
}

impl Player<'_> {
    /// Whether the pass that a call begins has the size of the picture, as a shadow map's has not.
    fn is_counted(&self, device: u32, call: Call) -> Option<bool> {
        let tracking = self.tracking.as_ref()?;
        let mut bound = Bound::default();
        bound.follow(&Arguments::new(self.capture.names()), tracking, call);
        let view = tracking.resources.views.get(&bound.attachments.first()?.view)?;
        let size = Surface::of_view(*view).size(tracking)?;
        let swapchains = &self.devices[device as usize].as_ref()?.swapchains;
        Some(swapchains.is_empty() || swapchains.values().any(|swapchain| swapchain.size() == size))
    }

    /// For a command that is about to be recorded.
    ///
    /// # Safety
    /// The words are the call's, and have been decoded.
    pub(in super::super) unsafe fn prepare_counting(
        &self,
        index: u32,
        function: &Function,
        call: Call,
        words: &mut Words,
    ) {
        let Some(device) = &self.devices[index as usize] else { return };
        let Some(counter) = &device.counter else { return };
        let functions = &device.transfers.device;
        let commands = vk::CommandBuffer::from_raw(words[0]);
        if function.name == "vkCmdSetPolygonModeEXT" && counter.overlay == Overlay::Wireframe {
            words[1] = vk::PolygonMode::LINE.as_raw() as u64;
            // SAFETY: the command buffer is being recorded. The program need not have set this for triangles.
            unsafe { functions.cmd_set_line_width(commands, 1.0) };
        } else if DYNAMIC_TESTS.contains(&function.stem()) {
            words[1] = vk::FALSE.into();
        }
        // SAFETY: the caller's promise, and no pass is open or suspended.
        unsafe {
            let begins_pass = match function.hook {
                Hook::Vulkan(Vk::CmdBeginRenderPass | Vk::CmdBeginRenderPass2) => true,
                Hook::Vulkan(Vk::CmdBeginRendering) => {
                    words[1] != 0
                        && !at::<vk::RenderingInfo>(words[1]).flags.contains(vk::RenderingFlags::RESUMING)
                }
                _ => false,
            };
            if begins_pass {
                let weight = self.is_counted(index, call).unwrap_or(false).into();
                full_barrier(functions, commands);
                functions.cmd_fill_buffer(commands, counter.counts.buffer, WEIGHT_OFFSET as u64, 4, weight);
                full_barrier(functions, commands);
            }
        }
    }
}

impl Counting for Player<'_> {
    fn run_and_count(&mut self, command: &Command, _: Overlay) -> Result<Option<Counts>, Error> {
        if command.presents.is_none() {
            return crate::backend::Backend::run(self, command).map(|()| None);
        }
        let Some(size) = self.run_for_picture(command)?.map(|image| image.size) else { return Ok(None) };
        if size.iter().any(|&side| side > SIDE) {
            return Err(Error::Refused {
                call: command.id,
                wanted: format!("an overlay of over {SIDE} pixels a side"),
            });
        }
        self.wait_for_all()?;
        let counter = self.devices.iter_mut().flatten().last().and_then(|device| device.counter.as_mut());
        Ok(counter.map(|counter| Counts { size, fragments: counter.take(size) }))
    }
}
