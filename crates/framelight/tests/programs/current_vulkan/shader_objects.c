/* Draws with shader objects and no pipeline, through commands that Vulkan 1.4 added. It ends its rendering
 * with vkCmdEndRendering2KHR. */
#include "device.h"

static VkShaderEXT new_shader(VkShaderStageFlagBits stage, VkShaderStageFlags next, const uint32_t *code, size_t size)
{
    const VkShaderCreateInfoEXT info = {
        .sType = VK_STRUCTURE_TYPE_SHADER_CREATE_INFO_EXT,
        .stage = stage,
        .nextStage = next,
        .codeType = VK_SHADER_CODE_TYPE_SPIRV_EXT,
        .codeSize = size,
        .pCode = code,
        .pName = "main",
        .pushConstantRangeCount = 1,
        .pPushConstantRanges = &(VkPushConstantRange){VK_SHADER_STAGE_FRAGMENT_BIT, 0, sizeof(struct shading)},
    };
    VkShaderEXT shader;
    CHECK(FIND(vkCreateShadersEXT)(r.device, 1, &info, NULL, &shader));
    return shader;
}

static void set_state(VkCommandBuffer commands)
{
    vkCmdSetViewportWithCount(commands, 1, &(VkViewport){0, 0, SIDE, SIDE, 0, 1});
    vkCmdSetScissorWithCount(commands, 1, &(VkRect2D){.extent = {SIDE, SIDE}});
    vkCmdSetRasterizerDiscardEnable(commands, false);
    vkCmdSetPrimitiveTopology(commands, VK_PRIMITIVE_TOPOLOGY_TRIANGLE_LIST);
    vkCmdSetPrimitiveRestartEnable(commands, false);
    vkCmdSetCullMode(commands, VK_CULL_MODE_NONE);
    vkCmdSetFrontFace(commands, VK_FRONT_FACE_CLOCKWISE);
    vkCmdSetDepthTestEnable(commands, false);
    vkCmdSetDepthWriteEnable(commands, false);
    vkCmdSetDepthBiasEnable(commands, false);
    vkCmdSetStencilTestEnable(commands, false);
    FIND(vkCmdSetVertexInputEXT)(commands, 0, NULL, 0, NULL);
    FIND(vkCmdSetPolygonModeEXT)(commands, VK_POLYGON_MODE_FILL);
    FIND(vkCmdSetRasterizationSamplesEXT)(commands, VK_SAMPLE_COUNT_1_BIT);
    FIND(vkCmdSetSampleMaskEXT)(commands, VK_SAMPLE_COUNT_1_BIT, &(VkSampleMask){1});
    FIND(vkCmdSetAlphaToCoverageEnableEXT)(commands, false);
    FIND(vkCmdSetColorBlendEnableEXT)(commands, 0, 1, &(VkBool32){false});
    FIND(vkCmdSetColorWriteMaskEXT)(commands, 0, 1, &(VkColorComponentFlags){VK_COLOR_COMPONENT_R_BIT | VK_COLOR_COMPONENT_B_BIT});
}

int main(void)
{
    const char *extensions[] = {VK_EXT_SHADER_OBJECT_EXTENSION_NAME, VK_KHR_MAINTENANCE_10_EXTENSION_NAME};
    VkPhysicalDeviceMaintenance10FeaturesKHR maintenance = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_10_FEATURES_KHR, .maintenance10 = true};
    VkPhysicalDeviceShaderObjectFeaturesEXT features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_OBJECT_FEATURES_EXT, &maintenance, true};
    open_device(extensions, COUNT_OF(extensions), &features);
    const VkShaderStageFlagBits stages[] = {VK_SHADER_STAGE_VERTEX_BIT, VK_SHADER_STAGE_FRAGMENT_BIT};
    const VkShaderEXT shaders[] = {
        new_shader(stages[0], stages[1], quad_vert, sizeof quad_vert),
        new_shader(stages[1], 0, looping_frag, sizeof looping_frag),
    };
    const uint16_t order[QUAD_VERTICES] = {0, 1, 2, 3, 4, 5};
    struct buffer indices = new_buffer(sizeof order, VK_BUFFER_USAGE_INDEX_BUFFER_BIT);
    memcpy(indices.bytes, order, sizeof order);

    const VkRenderingInfo rendering = {
        .sType = VK_STRUCTURE_TYPE_RENDERING_INFO,
        .renderArea.extent = {SIDE, SIDE},
        .layerCount = 1,
        .colorAttachmentCount = 1,
        .pColorAttachments = &(VkRenderingAttachmentInfo){VK_STRUCTURE_TYPE_RENDERING_ATTACHMENT_INFO, NULL, r.view, VK_IMAGE_LAYOUT_GENERAL},
    };
    const VkPushConstantsInfo constants = {
        .sType = VK_STRUCTURE_TYPE_PUSH_CONSTANTS_INFO,
        .layout = r.layout,
        .stageFlags = VK_SHADER_STAGE_FRAGMENT_BIT,
        .size = sizeof(struct shading),
        .pValues = &(struct shading){1, 0.5f},
    };
    VkCommandBuffer commands = begin_frame();
    vkCmdBeginRendering(commands, &rendering);
    vkCmdSetRenderingAttachmentLocations(commands, &(VkRenderingAttachmentLocationInfo){VK_STRUCTURE_TYPE_RENDERING_ATTACHMENT_LOCATION_INFO, NULL, 1, &(uint32_t){0}});
    FIND(vkCmdBindShadersEXT)(commands, COUNT_OF(stages), stages, shaders);
    set_state(commands);
    vkCmdPushConstants2(commands, &constants);
    vkCmdBindIndexBuffer2(commands, indices.handle, 0, sizeof order, VK_INDEX_TYPE_UINT16);
    vkCmdDrawIndexed(commands, QUAD_VERTICES, 1, 0, 0, 0);
    FIND(vkCmdEndRendering2KHR)(commands, NULL);
    run_frames(commands);

    print_checksum(renderer_checksum(&r));
    for (size_t i = 0; i < COUNT_OF(shaders); i++)
        FIND(vkDestroyShaderEXT)(r.device, shaders[i], NULL);
    close_device();
}
