//! When the pointers that may be ignored are read.
//!
//! The registry marks a pointer `noautovalidity` if it need not always be valid, and leaves the rest to the
//! specification's prose. This table is that prose. A marked pointer that it lacks is never followed, so a
//! newer registry cannot make the probe crash.

/// One of the conditions of `framelight_api::structures::Condition`, with names in place of numbers.
#[derive(Clone, Copy)]
pub enum Rule {
    OneOf(&'static str, &'static [&'static str]),
    NotZero(&'static str),
    HasBit(&'static str, &'static str),
    LacksBit(&'static str, &'static str),
    /// A `VkDynamicState`, without its prefix.
    Static(&'static str),
    PipelineHas(&'static str),
    Secondary,
}

use Rule::*;

const CONCURRENT: &[&str] = &["VK_SHARING_MODE_CONCURRENT"];
const SAMPLERS: &[&str] = &["VK_DESCRIPTOR_TYPE_SAMPLER", "VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER"];
const IMAGES: &[&str] = &[
    "VK_DESCRIPTOR_TYPE_SAMPLER",
    "VK_DESCRIPTOR_TYPE_COMBINED_IMAGE_SAMPLER",
    "VK_DESCRIPTOR_TYPE_SAMPLED_IMAGE",
    "VK_DESCRIPTOR_TYPE_STORAGE_IMAGE",
    "VK_DESCRIPTOR_TYPE_INPUT_ATTACHMENT",
    "VK_DESCRIPTOR_TYPE_SAMPLE_WEIGHT_IMAGE_QCOM",
    "VK_DESCRIPTOR_TYPE_BLOCK_MATCH_IMAGE_QCOM",
];
const BUFFERS: &[&str] = &[
    "VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER",
    "VK_DESCRIPTOR_TYPE_STORAGE_BUFFER",
    "VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER_DYNAMIC",
    "VK_DESCRIPTOR_TYPE_STORAGE_BUFFER_DYNAMIC",
];
const TEXEL_BUFFERS: &[&str] =
    &["VK_DESCRIPTOR_TYPE_UNIFORM_TEXEL_BUFFER", "VK_DESCRIPTOR_TYPE_STORAGE_TEXEL_BUFFER"];

/// The conditions, all of which must hold. `None` if the table does not have that pointer.
pub fn rules(owner: &str, pointer: &str) -> Option<&'static [Rule]> {
    if owner == "VkGraphicsPipelineCreateInfo" {
        return pipeline_rules(pointer);
    }
    Some(match (owner, pointer) {
        ("VkWriteDescriptorSet", "pImageInfo") => &[OneOf("descriptorType", IMAGES)],
        ("VkWriteDescriptorSet", "pBufferInfo") => &[OneOf("descriptorType", BUFFERS)],
        ("VkWriteDescriptorSet", "pTexelBufferView") => &[OneOf("descriptorType", TEXEL_BUFFERS)],
        ("VkDescriptorSetLayoutBinding", "pImmutableSamplers") => &[OneOf("descriptorType", SAMPLERS)],
        ("VkSwapchainCreateInfoKHR", "pQueueFamilyIndices") => &[OneOf("imageSharingMode", CONCURRENT)],
        (_, "pQueueFamilyIndices") if owner.ends_with("CreateInfo") => &[OneOf("sharingMode", CONCURRENT)],
        (
            "VkPhysicalDeviceImageDrmFormatModifierInfoEXT" | "VkTensorCreateInfoARM",
            "pQueueFamilyIndices",
        ) => &[OneOf("sharingMode", CONCURRENT)],
        ("VkCommandBufferBeginInfo", "pInheritanceInfo") => &[Secondary],
        ("VkCommandBufferInheritanceViewportScissorInfoNV", "pViewportDepths") => {
            &[NotZero("viewportScissor2D")]
        }
        ("VkFramebufferCreateInfo", "pAttachments") => {
            &[LacksBit("flags", "VK_FRAMEBUFFER_CREATE_IMAGELESS_BIT")]
        }
        ("VkImageCompressionControlEXT", "pFixedRateFlags") => {
            &[HasBit("flags", "VK_IMAGE_COMPRESSION_FIXED_RATE_EXPLICIT_EXT")]
        }

        ("VkPipelineViewportStateCreateInfo", "pViewports") => {
            &[Static("VIEWPORT"), Static("VIEWPORT_WITH_COUNT")]
        }
        ("VkPipelineViewportStateCreateInfo", "pScissors") => {
            &[Static("SCISSOR"), Static("SCISSOR_WITH_COUNT")]
        }
        ("VkPipelineMultisampleStateCreateInfo", "pSampleMask") => &[Static("SAMPLE_MASK_EXT")],
        ("VkPipelineColorBlendStateCreateInfo", "pAttachments") => &[PipelineHas("BlendAttachments")],
        ("VkPipelineColorWriteCreateInfoEXT", "pColorWriteEnables") => &[Static("COLOR_WRITE_ENABLE_EXT")],
        ("VkPipelineViewportSwizzleStateCreateInfoNV", "pViewportSwizzles") => {
            &[Static("VIEWPORT_SWIZZLE_NV")]
        }
        ("VkPipelineViewportWScalingStateCreateInfoNV", "pViewportWScalings") => {
            &[NotZero("viewportWScalingEnable"), Static("VIEWPORT_W_SCALING_NV")]
        }
        ("VkPipelineViewportExclusiveScissorStateCreateInfoNV", "pExclusiveScissors") => {
            &[Static("EXCLUSIVE_SCISSOR_NV")]
        }
        ("VkPipelineViewportShadingRateImageStateCreateInfoNV", "pShadingRatePalettes") => {
            &[NotZero("shadingRateImageEnable"), Static("VIEWPORT_SHADING_RATE_PALETTE_NV")]
        }
        ("VkPipelineDiscardRectangleStateCreateInfoEXT", "pDiscardRectangles") => {
            &[PipelineHas("Rasterization"), Static("DISCARD_RECTANGLE_EXT")]
        }
        ("VkPipelineCoverageModulationStateCreateInfoNV", "pCoverageModulationTable") => {
            &[NotZero("coverageModulationTableEnable"), Static("COVERAGE_MODULATION_TABLE_NV")]
        }
        ("VkPipelineRenderingCreateInfo" | "VkCustomResolveCreateInfoEXT", "pColorAttachmentFormats")
        | ("VkAttachmentSampleCountInfoAMD", "pColorAttachmentSamples")
        | ("VkRenderingAttachmentLocationInfo", "pColorAttachmentLocations") => &[PipelineHas("Rendering")],

        // These are marked because of what they point to, or because they may be null.
        ("VkRenderPassBeginInfo", "pClearValues")
        | ("VkRenderingAreaInfo", "pColorAttachmentFormats")
        | ("VkShaderCreateInfoEXT", "pSetLayouts")
        | ("vkCmdClearColorImage", "pColor")
        | ("vkCmdDrawMultiEXT", "pVertexInfo")
        | ("vkCmdDrawMultiIndexedEXT", "pIndexInfo") => &[],
        _ => return None,
    })
}

fn pipeline_rules(pointer: &str) -> Option<&'static [Rule]> {
    Some(match pointer {
        "pStages" => &[PipelineHas("Stages")],
        "pVertexInputState" => &[PipelineHas("VertexInput"), Static("VERTEX_INPUT_EXT")],
        "pInputAssemblyState" => &[PipelineHas("VertexInput")],
        "pTessellationState" => &[PipelineHas("Tessellation")],
        "pViewportState" => &[PipelineHas("Viewport")],
        "pRasterizationState" => &[PipelineHas("Rasterization")],
        "pMultisampleState" => &[PipelineHas("Multisample")],
        "pDepthStencilState" => &[PipelineHas("DepthStencil")],
        "pColorBlendState" => &[PipelineHas("ColorBlend")],
        _ => return None,
    })
}
