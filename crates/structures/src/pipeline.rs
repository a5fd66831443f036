//! Works out which parts of a `VkGraphicsPipelineCreateInfo` the specification has a driver read.
//!
//! A pipeline, or a library for one, has some of four subsets of state, and ignores the members of the others.
//! Within a subset, it ignores what its shader stages, its dynamic states, a discarded rasterisation or its
//! attachments make needless. The rules are those of "Graphics Pipelines" in the specification. They are applied
//! in order, so that working out one part reads only parts that are known to be valid.

use crate::chain::link_header;
use crate::{Program, Subpass};
use ash::vk::{
    self, DynamicState, GraphicsPipelineCreateInfo as CreateInfo, GraphicsPipelineLibraryFlagsEXT as Subsets,
    ShaderStageFlags, StructureType,
};
use core::mem::offset_of;
use framelight_api::structures::{Field, PipelinePart};
use framelight_wire::structure::MOST_LINKS;

/// More of any of a pipeline's arrays than a valid one has.
const MOST_ITEMS: u32 = 1024;

pub struct Pipeline<'a> {
    /// The `VkDynamicState`s, as they lie in memory.
    dynamic_states: &'a [u8],
    subsets: Subsets,
    stages: ShaderStageFlags,
    discards: bool,
    has_render_pass: bool,
    attachments: Subpass,
}

fn u32_at(bytes: &[u8], offset: usize) -> u32 {
    Field { offset: offset as u16, bytes: 4 }.read(bytes).unwrap_or(0) as u32
}

fn u64_at(bytes: &[u8], offset: usize) -> u64 {
    Field { offset: offset as u16, bytes: 8 }.read(bytes).unwrap_or(0)
}

/// The bytes of `count` of `T`. They are none if the pointer is null or cannot be read.
fn array<T>(program: &impl Program, address: u64, count: u32) -> &[u8] {
    if address == 0 || count == 0 || count > MOST_ITEMS {
        return &[];
    }
    program.bytes(address, count as usize * size_of::<T>()).unwrap_or_default()
}

/// The bytes of the `T` in the create info's chain.
fn chained<'a, T>(program: &'a impl Program, info: &[u8], wanted: StructureType) -> Option<&'a [u8]> {
    let mut address = u64_at(info, offset_of!(CreateInfo, p_next));
    for _ in 0..MOST_LINKS {
        if address == 0 {
            break;
        }
        let (structure_type, next) = link_header(program, address)?;
        if structure_type == wanted {
            return program.bytes(address, size_of::<T>());
        }
        address = next;
    }
    None
}

fn subsets(program: &impl Program, info: &[u8]) -> Subsets {
    type Stated<'a> = vk::GraphicsPipelineLibraryCreateInfoEXT<'a>;
    type WideFlags<'a> = vk::PipelineCreateFlags2CreateInfoKHR<'a>;
    type Libraries<'a> = vk::PipelineLibraryCreateInfoKHR<'a>;

    if let Some(stated) =
        chained::<Stated>(program, info, StructureType::GRAPHICS_PIPELINE_LIBRARY_CREATE_INFO_EXT)
    {
        return Subsets::from_raw(u32_at(stated, offset_of!(Stated, flags)));
    }
    let flags =
        match chained::<WideFlags>(program, info, StructureType::PIPELINE_CREATE_FLAGS_2_CREATE_INFO_KHR) {
            Some(wide) => u32_at(wide, offset_of!(WideFlags, flags)),
            None => u32_at(info, offset_of!(CreateInfo, flags)),
        };
    let is_library = flags & vk::PipelineCreateFlags::LIBRARY_KHR.as_raw() != 0;
    let links_libraries =
        chained::<Libraries>(program, info, StructureType::PIPELINE_LIBRARY_CREATE_INFO_KHR)
            .is_some_and(|libraries| u32_at(libraries, offset_of!(Libraries, library_count)) > 0);
    if is_library || links_libraries {
        return Subsets::empty();
    }
    Subsets::VERTEX_INPUT_INTERFACE
        | Subsets::PRE_RASTERIZATION_SHADERS
        | Subsets::FRAGMENT_SHADER
        | Subsets::FRAGMENT_OUTPUT_INTERFACE
}

fn dynamic_states<'a>(program: &'a impl Program, info: &[u8]) -> &'a [u8] {
    type Dynamic<'a> = vk::PipelineDynamicStateCreateInfo<'a>;
    let dynamic = array::<Dynamic>(program, u64_at(info, offset_of!(CreateInfo, p_dynamic_state)), 1);
    let count = u32_at(dynamic, offset_of!(Dynamic, dynamic_state_count));
    array::<DynamicState>(program, u64_at(dynamic, offset_of!(Dynamic, p_dynamic_states)), count)
}

fn stages(program: &impl Program, info: &[u8]) -> ShaderStageFlags {
    type Stage<'a> = vk::PipelineShaderStageCreateInfo<'a>;
    let count = u32_at(info, offset_of!(CreateInfo, stage_count));
    let listed = array::<Stage>(program, u64_at(info, offset_of!(CreateInfo, p_stages)), count);
    let mut stages = ShaderStageFlags::empty();
    for stage in listed.chunks_exact(size_of::<Stage>()) {
        stages |= ShaderStageFlags::from_raw(u32_at(stage, offset_of!(Stage, stage)));
    }
    stages
}

fn enables_discard(program: &impl Program, info: &[u8]) -> bool {
    type State<'a> = vk::PipelineRasterizationStateCreateInfo<'a>;
    let state = array::<State>(program, u64_at(info, offset_of!(CreateInfo, p_rasterization_state)), 1);
    u32_at(state, offset_of!(State, rasterizer_discard_enable)) != 0
}

/// The attachments of a pipeline for dynamic rendering, which has the fragment output subset.
fn rendering_attachments(program: &impl Program, info: &[u8]) -> Subpass {
    type Rendering<'a> = vk::PipelineRenderingCreateInfo<'a>;
    let rendering = chained::<Rendering>(program, info, StructureType::PIPELINE_RENDERING_CREATE_INFO);
    let rendering = rendering.unwrap_or_default();
    let count = u32_at(rendering, offset_of!(Rendering, color_attachment_count));
    let address = u64_at(rendering, offset_of!(Rendering, p_color_attachment_formats));
    // `VK_FORMAT_UNDEFINED` is 0.
    Subpass {
        has_color: array::<vk::Format>(program, address, count).iter().any(|&byte| byte != 0),
        has_depth_stencil: u32_at(rendering, offset_of!(Rendering, depth_attachment_format)) != 0
            || u32_at(rendering, offset_of!(Rendering, stencil_attachment_format)) != 0,
    }
}

impl<'a> Pipeline<'a> {
    pub fn read(program: &'a impl Program, info: &[u8]) -> Self {
        let render_pass = u64_at(info, offset_of!(CreateInfo, render_pass));
        let mut pipeline = Self {
            dynamic_states: dynamic_states(program, info),
            subsets: subsets(program, info),
            stages: ShaderStageFlags::empty(),
            discards: false,
            has_render_pass: render_pass != 0,
            attachments: Subpass::default(),
        };
        if pipeline.has(PipelinePart::Stages) {
            pipeline.stages = stages(program, info);
        }
        if pipeline.has(PipelinePart::Rasterization)
            && !pipeline.lists(DynamicState::RASTERIZER_DISCARD_ENABLE)
        {
            pipeline.discards = enables_discard(program, info);
        }
        if pipeline.has_render_pass {
            pipeline.attachments =
                program.subpass(render_pass, u32_at(info, offset_of!(CreateInfo, subpass)));
        } else if pipeline.has(PipelinePart::Rendering) {
            pipeline.attachments = rendering_attachments(program, info);
        } else {
            // A library of the fragment shader alone does not know its attachments, and so has the state.
            pipeline.attachments.has_depth_stencil = true;
        }
        pipeline
    }

    pub fn is_dynamic(&self, state: u32) -> bool {
        self.dynamic_states.as_chunks().0.contains(&state.to_le_bytes())
    }

    fn lists(&self, state: DynamicState) -> bool {
        self.is_dynamic(state.as_raw().cast_unsigned())
    }

    fn blends_dynamically(&self) -> bool {
        let has_equation = self.lists(DynamicState::COLOR_BLEND_EQUATION_EXT)
            || self.lists(DynamicState::COLOR_BLEND_ADVANCED_EXT);
        has_equation
            && self.lists(DynamicState::COLOR_BLEND_ENABLE_EXT)
            && self.lists(DynamicState::COLOR_WRITE_MASK_EXT)
    }

    pub fn has(&self, part: PipelinePart) -> bool {
        let has_geometry = self.subsets.contains(Subsets::PRE_RASTERIZATION_SHADERS);
        let shades = self.subsets.contains(Subsets::FRAGMENT_SHADER) && !self.discards;
        let writes = self.subsets.contains(Subsets::FRAGMENT_OUTPUT_INTERFACE) && !self.discards;
        match part {
            PipelinePart::Stages => has_geometry || shades,
            PipelinePart::VertexInput => {
                self.subsets.contains(Subsets::VERTEX_INPUT_INTERFACE)
                    && (!has_geometry || self.stages.contains(ShaderStageFlags::VERTEX))
            }
            PipelinePart::Tessellation => {
                has_geometry
                    && self.stages.contains(
                        ShaderStageFlags::TESSELLATION_CONTROL | ShaderStageFlags::TESSELLATION_EVALUATION,
                    )
            }
            PipelinePart::Rasterization => has_geometry,
            PipelinePart::Viewport => has_geometry && !self.discards,
            PipelinePart::Multisample => shades || writes,
            PipelinePart::DepthStencil => shades && self.attachments.has_depth_stencil,
            PipelinePart::ColorBlend => writes && self.attachments.has_color,
            PipelinePart::BlendAttachments => !self.blends_dynamically(),
            PipelinePart::Rendering => writes && !self.has_render_pass,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use PipelinePart::*;

    /// The test's own memory, in which a render pass's handle says what it draws to.
    struct Own;

    const COLOR_PASS: u64 = 1;
    const DEPTH_PASS: u64 = 2;

    impl Program for Own {
        fn bytes(&self, address: u64, len: usize) -> Option<&[u8]> {
            assert!(address > 4096, "an ignored pointer was followed");
            // SAFETY: the tests pass only live structures, and ignored pointers that the line above refuses.
            Some(unsafe { core::slice::from_raw_parts(address as *const u8, len) })
        }

        fn text(&self, _: u64, _: usize) -> Option<&[u8]> {
            None
        }

        fn is_secondary(&self) -> bool {
            false
        }

        fn subpass(&self, render_pass: u64, _: u32) -> Subpass {
            Subpass { has_color: render_pass == COLOR_PASS, has_depth_stencil: render_pass == DEPTH_PASS }
        }
    }

    fn parts(info: CreateInfo) -> Vec<PipelinePart> {
        let address = core::ptr::from_ref(&info).expose_provenance() as u64;
        let pipeline = Pipeline::read(&Own, Own.bytes(address, size_of::<CreateInfo>()).unwrap());
        let all = [
            Stages,
            VertexInput,
            Tessellation,
            Rasterization,
            Viewport,
            Multisample,
            DepthStencil,
            ColorBlend,
        ];
        all.into_iter().filter(|&part| pipeline.has(part)).collect()
    }

    fn stage(stage: vk::ShaderStageFlags) -> vk::PipelineShaderStageCreateInfo<'static> {
        vk::PipelineShaderStageCreateInfo::default().stage(stage)
    }

    fn in_pass<'a>(handle: u64) -> CreateInfo<'a> {
        CreateInfo::default().render_pass(vk::Handle::from_raw(handle))
    }

    #[test]
    fn a_whole_pipeline_has_what_its_stages_and_its_subpass_need() {
        let vertex = [stage(vk::ShaderStageFlags::VERTEX)];
        let mesh = [stage(vk::ShaderStageFlags::MESH_EXT)];
        assert_eq!(
            parts(in_pass(COLOR_PASS).stages(&vertex)),
            [Stages, VertexInput, Rasterization, Viewport, Multisample, ColorBlend]
        );
        assert_eq!(
            parts(in_pass(DEPTH_PASS).stages(&mesh)),
            [Stages, Rasterization, Viewport, Multisample, DepthStencil]
        );
    }

    #[test]
    fn discarding_ignores_all_that_follows_unless_it_is_dynamic() {
        let vertex = [stage(vk::ShaderStageFlags::VERTEX)];
        let discard = vk::PipelineRasterizationStateCreateInfo::default().rasterizer_discard_enable(true);
        let info = in_pass(COLOR_PASS).stages(&vertex).rasterization_state(&discard);
        assert_eq!(parts(info), [Stages, VertexInput, Rasterization]);
        let states = [DynamicState::RASTERIZER_DISCARD_ENABLE];
        let dynamic = vk::PipelineDynamicStateCreateInfo::default().dynamic_states(&states);
        assert!(parts(info.dynamic_state(&dynamic)).contains(&ColorBlend));
    }

    #[test]
    fn dynamic_rendering_takes_its_attachments_from_the_chain() {
        let formats = [vk::Format::UNDEFINED];
        let mut rendering = vk::PipelineRenderingCreateInfo::default()
            .color_attachment_formats(&formats)
            .depth_attachment_format(vk::Format::D16_UNORM);
        let parts = parts(CreateInfo::default().push_next(&mut rendering));
        assert!(parts.contains(&DepthStencil) && !parts.contains(&ColorBlend));
    }

    #[test]
    fn a_library_has_only_its_own_subsets_and_a_link_of_libraries_has_none() {
        let wild = CreateInfo {
            stage_count: 2,
            p_stages: 8 as _,
            p_rasterization_state: 8 as _,
            ..CreateInfo::default()
        };
        let library = |subsets| {
            let mut stated = vk::GraphicsPipelineLibraryCreateInfoEXT::default().flags(subsets);
            parts(wild.flags(vk::PipelineCreateFlags::LIBRARY_KHR).push_next(&mut stated))
        };
        assert_eq!(library(Subsets::VERTEX_INPUT_INTERFACE), [VertexInput]);
        assert_eq!(library(Subsets::FRAGMENT_OUTPUT_INTERFACE), [Multisample]);

        let handles = [vk::Pipeline::null()];
        let mut libraries = vk::PipelineLibraryCreateInfoKHR::default().libraries(&handles);
        assert_eq!(parts(wild.push_next(&mut libraries)), []);
    }
}
