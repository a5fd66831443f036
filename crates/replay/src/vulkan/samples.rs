//! Reads each sample of a multisampled image.
//!
//! Only a shader can tell samples apart, and the program's image need not be one that shaders may read. So a layer is
//! copied to an image of our own, from which a compute shader writes it to a buffer. For colours that copy has a format
//! of integers, so that the shader passes their bits on as they are.

use super::device::{Device, plain_image};
use super::gpu::Gpu;
use super::inspect::HostBuffer;
use ash::prelude::VkResult;
use ash::vk::{self, Handle, ImageAspectFlags as Aspect, ImageLayout};
use framelight_snapshot::vulkan::{Shape, Subject, Subresource, full_barrier};
use rspirv::binary::Assemble;
use rspirv::dr::{Builder, Operand};
use rspirv::spirv::{self, Decoration, StorageClass};

/// The side of the square of texels that one work group reads.
const GROUP_SIDE: u32 = 8;
const BINDINGS: [vk::DescriptorType; 2] =
    [vk::DescriptorType::SAMPLED_IMAGE, vk::DescriptorType::STORAGE_BUFFER];

/// A shader that writes the first `words` channels of each sample, one plane after another.
fn fetching_shader(extent: vk::Extent3D, words: u32, aspect: Aspect) -> Result<Vec<u32>, rspirv::dr::Error> {
    let mut code = Builder::new();
    code.set_version(1, 0);
    code.capability(spirv::Capability::Shader);
    code.memory_model(spirv::AddressingModel::Logical, spirv::MemoryModel::GLSL450);
    let void = code.type_void();
    let boolean = code.type_bool();
    let word = code.type_int(32, 0);
    let two_words = code.type_vector(word, 2);
    let three_words = code.type_vector(word, 3);
    let channel = if aspect == Aspect::DEPTH { code.type_float(32, None) } else { word };
    let four_channels = code.type_vector(channel, 4);

    let image = code.type_image(channel, spirv::Dim::Dim2D, 0, 0, 1, 1, spirv::ImageFormat::Unknown, None);
    let to_image = code.type_pointer(None, StorageClass::UniformConstant, image);
    let source = code.variable(to_image, None, StorageClass::UniformConstant, None);
    let channels = code.type_runtime_array(channel);
    code.decorate(channels, Decoration::ArrayStride, [Operand::LiteralBit32(4)]);
    let block = code.type_struct([channels]);
    code.decorate(block, Decoration::BufferBlock, []);
    code.member_decorate(block, 0, Decoration::Offset, [Operand::LiteralBit32(0)]);
    let [to_block, to_channel] =
        [block, channel].map(|kind| code.type_pointer(None, StorageClass::Uniform, kind));
    let planes = code.variable(to_block, None, StorageClass::Uniform, None);
    for (binding, variable) in [(0, source), (1, planes)] {
        code.decorate(variable, Decoration::DescriptorSet, [Operand::LiteralBit32(0)]);
        code.decorate(variable, Decoration::Binding, [Operand::LiteralBit32(binding)]);
    }
    let to_input = code.type_pointer(None, StorageClass::Input, three_words);
    let input = code.variable(to_input, None, StorageClass::Input, None);
    code.decorate(input, Decoration::BuiltIn, [Operand::BuiltIn(spirv::BuiltIn::GlobalInvocationId)]);
    let small = [0, 1, 2, 3, 4].map(|value| code.constant_bit32(word, value));
    let [width, height] = [extent.width, extent.height].map(|value| code.constant_bit32(word, value));

    let signature = code.type_function(void, []);
    let main = code.begin_function(void, None, spirv::FunctionControl::NONE, signature)?;
    code.begin_block(None)?;
    let invocation = code.load(three_words, None, input, None, [])?;
    // An invocation beyond the edge repeats the work of one in the first row or column.
    let mut along = |axis, side| {
        let place = code.composite_extract(word, None, invocation, [axis])?;
        let is_inside = code.u_less_than(boolean, None, place, side)?;
        code.select(word, None, is_inside, place, small[0])
    };
    let x = along(0, width)?;
    let y = along(1, height)?;
    let sample = code.composite_extract(word, None, invocation, [2])?;
    let place = code.composite_construct(two_words, None, [x, y])?;
    let source = code.load(image, None, source, None, [])?;
    let by_sample = Some(spirv::ImageOperands::SAMPLE);
    let texel = code.image_fetch(four_channels, None, source, place, by_sample, [Operand::IdRef(sample)])?;
    let mut index = sample;
    for (factor, term) in [(height, y), (width, x), (small[words as usize], small[0])] {
        let product = code.i_mul(word, None, index, factor)?;
        index = code.i_add(word, None, product, term)?;
    }
    for number in 0..words {
        let index = code.i_add(word, None, index, small[number as usize])?;
        let pointer = code.access_chain(to_channel, None, planes, [small[0], index])?;
        let value = code.composite_extract(channel, None, texel, [number])?;
        code.store(pointer, value, None, [])?;
    }
    code.ret()?;
    code.end_function()?;
    code.entry_point(spirv::ExecutionModel::GLCompute, main, "main", [input]);
    code.execution_mode(main, spirv::ExecutionMode::LocalSize, [GROUP_SIDE, GROUP_SIDE, 1]);
    Ok(code.module().assemble())
}

/// The objects that run the shader. Those that have not been made yet are null.
#[derive(Default)]
struct Fetcher {
    view: vk::ImageView,
    module: vk::ShaderModule,
    set_layout: vk::DescriptorSetLayout,
    layout: vk::PipelineLayout,
    pipeline: vk::Pipeline,
    pool: vk::DescriptorPool,
    set: vk::DescriptorSet,
}

impl Fetcher {
    /// # Safety
    /// The code is valid, and has the [`BINDINGS`].
    unsafe fn make_pipeline(&mut self, device: &ash::Device, code: &[u32]) -> VkResult<()> {
        let compute = vk::ShaderStageFlags::COMPUTE;
        let bindings = [0, 1].map(|number| {
            let binding = vk::DescriptorSetLayoutBinding::default().binding(number).stage_flags(compute);
            binding.descriptor_type(BINDINGS[number as usize]).descriptor_count(1)
        });
        // SAFETY: the caller's promise, and each info names only what has been made before it.
        unsafe {
            self.module =
                device.create_shader_module(&vk::ShaderModuleCreateInfo::default().code(code), None)?;
            let info = vk::DescriptorSetLayoutCreateInfo::default().bindings(&bindings);
            self.set_layout = device.create_descriptor_set_layout(&info, None)?;
            let sets = [self.set_layout];
            self.layout = device
                .create_pipeline_layout(&vk::PipelineLayoutCreateInfo::default().set_layouts(&sets), None)?;
            let stage =
                vk::PipelineShaderStageCreateInfo::default().stage(compute).module(self.module).name(c"main");
            let info = vk::ComputePipelineCreateInfo::default().stage(stage).layout(self.layout);
            let made = device.create_compute_pipelines(vk::PipelineCache::null(), &[info], None);
            self.pipeline = made.map_err(|(_, error)| error)?[0];
        }
        Ok(())
    }

    /// # Safety
    /// The pipeline has been made, shaders may read that aspect of the image, and they may write the buffer.
    unsafe fn make_set(
        &mut self,
        device: &ash::Device,
        copy: Subject,
        aspect: Aspect,
        buffer: vk::Buffer,
    ) -> VkResult<()> {
        let range = vk::ImageSubresourceRange::default().aspect_mask(aspect).level_count(1).layer_count(1);
        let view = vk::ImageViewCreateInfo::default()
            .image(copy.image)
            .view_type(vk::ImageViewType::TYPE_2D)
            .format(copy.shape.format)
            .subresource_range(range);
        let sizes = BINDINGS.map(|ty| vk::DescriptorPoolSize { ty, descriptor_count: 1 });
        let sets = [self.set_layout];
        // SAFETY: the caller's promise, and the pool has room for the set.
        unsafe {
            self.view = device.create_image_view(&view, None)?;
            let info = vk::DescriptorPoolCreateInfo::default().max_sets(1).pool_sizes(&sizes);
            self.pool = device.create_descriptor_pool(&info, None)?;
            let info = vk::DescriptorSetAllocateInfo::default().descriptor_pool(self.pool).set_layouts(&sets);
            self.set = device.allocate_descriptor_sets(&info)?[0];
        }
        let image =
            [vk::DescriptorImageInfo::default().image_view(self.view).image_layout(ImageLayout::GENERAL)];
        let buffer = [vk::DescriptorBufferInfo::default().buffer(buffer).range(vk::WHOLE_SIZE)];
        let write = |binding: u32| {
            let write = vk::WriteDescriptorSet::default().dst_set(self.set).dst_binding(binding);
            write.descriptor_type(BINDINGS[binding as usize])
        };
        // SAFETY: the set is not in use, and has those bindings.
        unsafe {
            device.update_descriptor_sets(&[write(0).image_info(&image), write(1).buffer_info(&buffer)], &[])
        };
        Ok(())
    }

    /// # Safety
    /// All has been made, and the command buffer is being recorded.
    unsafe fn dispatch(&self, device: &ash::Device, commands: vk::CommandBuffer, shape: Shape) {
        let point = vk::PipelineBindPoint::COMPUTE;
        let [across, down] = [shape.extent.width, shape.extent.height].map(|side| side.div_ceil(GROUP_SIDE));
        // SAFETY: the caller's promise.
        unsafe {
            device.cmd_bind_pipeline(commands, point, self.pipeline);
            device.cmd_bind_descriptor_sets(commands, point, self.layout, 0, &[self.set], &[]);
            device.cmd_dispatch(commands, across, down, shape.samples);
        }
    }

    /// # Safety
    /// The objects are the device's, and the GPU is done with them.
    unsafe fn destroy(self, device: &ash::Device) {
        // SAFETY: the caller's promise, and destroying a null handle does nothing.
        unsafe {
            device.destroy_descriptor_pool(self.pool, None);
            device.destroy_pipeline(self.pipeline, None);
            device.destroy_pipeline_layout(self.layout, None);
            device.destroy_descriptor_set_layout(self.set_layout, None);
            device.destroy_shader_module(self.module, None);
            device.destroy_image_view(self.view, None);
        }
    }
}

/// The image that a layer is copied to. It is `None` if the device cannot make one that shaders may read.
fn copy_info(gpu: &Gpu, shape: Shape, aspect: Aspect) -> Option<vk::ImageCreateInfo<'static>> {
    let format = match shape.block_bytes(aspect)? {
        _ if aspect != Aspect::COLOR => shape.format,
        1 => vk::Format::R8_UINT,
        2 => vk::Format::R16_UINT,
        4 => vk::Format::R32_UINT,
        8 => vk::Format::R32G32_UINT,
        16 => vk::Format::R32G32B32A32_UINT,
        _ => return None,
    };
    let info = plain_image(format, shape.extent)
        .samples(vk::SampleCountFlags::from_raw(shape.samples))
        .usage(vk::ImageUsageFlags::TRANSFER_DST | vk::ImageUsageFlags::SAMPLED);
    // SAFETY: the physical device is the instance's.
    let offered = unsafe {
        gpu.instance.get_physical_device_image_format_properties(
            gpu.physical,
            format,
            info.image_type,
            info.tiling,
            info.usage,
            info.flags,
        )
    };
    offered.ok()?.sample_counts.contains(info.samples).then_some(info)
}

impl Device {
    /// Has the shader write one layer of `subject`, by way of `copy`.
    ///
    /// # Safety
    /// As for [`Self::read_samples`], and the fetcher has been made for the copy.
    unsafe fn fetch_layer(
        &self,
        subject: Subject,
        layer: Subresource,
        copy: Subject,
        fetcher: &Fetcher,
    ) -> VkResult<()> {
        const READ: ImageLayout = ImageLayout::TRANSFER_SRC_OPTIMAL;
        let transfers = &self.transfers;
        let device = &transfers.device;
        let first = vk::ImageSubresourceLayers::default().aspect_mask(layer.aspect).layer_count(1);
        let region = vk::ImageCopy::default()
            .src_subresource(first.base_array_layer(layer.layer))
            .dst_subresource(first)
            .extent(copy.shape.extent);
        // SAFETY: the caller's promise. The two images have the same extent and samples, and texels of one size.
        unsafe {
            transfers.run(&[], |commands| {
                transfers.change_layouts(commands, copy, &copy.shape.subresources(), |own| {
                    [ImageLayout::UNDEFINED, own]
                });
                transfers.change_layouts(commands, subject, &[layer], |own| [own, READ]);
                device.cmd_copy_image(
                    commands,
                    subject.image,
                    READ,
                    copy.image,
                    ImageLayout::GENERAL,
                    &[region],
                );
                transfers.change_layouts(commands, subject, &[layer], |own| [READ, own]);
                full_barrier(device, commands);
                fetcher.dispatch(device, commands, copy.shape);
            })
        }
    }

    /// For each layer, the texels of each sample. Colours and stencil are as a copy to a buffer would give them, and
    /// depths are floats of 32 bits. A layer with no contents gives zeros.
    ///
    /// # Safety
    /// The subject is one of the device's multisampled images, and has those layouts.
    pub(super) unsafe fn read_samples(
        &mut self,
        gpu: &Gpu,
        subject: Subject,
        layers: &[Subresource],
    ) -> Option<Vec<u8>> {
        let aspect = layers.first()?.aspect;
        let shape = subject.shape;
        let info = copy_info(gpu, shape, aspect)?;
        let texel_bytes = if aspect == Aspect::DEPTH { 4 } else { shape.block_bytes(aspect)? as usize };
        let written_bytes = texel_bytes.next_multiple_of(4);
        let layer_texels =
            shape.extent.width as usize * shape.extent.height as usize * shape.samples as usize;
        if layer_texels * written_bytes > gpu.properties.limits.max_storage_buffer_range as usize {
            return None;
        }
        let code = fetching_shader(shape.extent, written_bytes as u32 / 4, aspect).ok()?;
        let usage = vk::BufferUsageFlags::STORAGE_BUFFER;
        let mut planes = HostBuffer::new(&self.transfers, layer_texels * written_bytes, usage).ok()?;
        let mut fetcher = Fetcher::default();
        // SAFETY: the device has said that it can make such an image.
        let image = unsafe { self.create_image(&info) }.ok();
        let texels = image.and_then(|image| {
            let copy = Subject { image, shape: Shape::of(&info), layouts: &[ImageLayout::GENERAL; 2] };
            // SAFETY: the shader, the copy and the buffer were made for this.
            unsafe {
                fetcher.make_pipeline(&self.transfers.device, &code).ok()?;
                fetcher.make_set(&self.transfers.device, copy, aspect, planes.buffer).ok()?;
            }
            let mut texels = Vec::new();
            for &layer in layers {
                if !subject.has_contents(&[layer]) {
                    texels.resize(texels.len() + layer_texels * texel_bytes, 0);
                    continue;
                }
                // SAFETY: the caller's promise.
                unsafe { self.fetch_layer(subject, layer, copy, &fetcher) }.ok()?;
                // SAFETY: the fetch has been waited for.
                let written = unsafe { planes.contents() };
                for texel in written.chunks_exact(written_bytes) {
                    texels.extend_from_slice(&texel[..texel_bytes]);
                }
            }
            Some(texels)
        });
        // SAFETY: they are the device's, and each fetch has been waited for.
        unsafe {
            fetcher.destroy(&self.transfers.device);
            planes.destroy(&self.transfers.device);
            if let Some(image) = image {
                self.destroy_image(image.as_raw());
            }
        }
        texels
    }
}
