/* In one render pass, three squares: one from vertices, one from a mesh shader, and one more from vertices. */
#include "device.h"
#include "quad_mesh.h"

static VkPipeline new_mesh_pipeline(void)
{
    const VkPipelineShaderStageCreateInfo stages[] = {
        new_stage(&r, VK_SHADER_STAGE_MESH_BIT_EXT, quad_mesh, sizeof quad_mesh),
        new_stage(&r, VK_SHADER_STAGE_FRAGMENT_BIT, looping_frag, sizeof looping_frag),
    };
    const VkDynamicState dynamic[] = {VK_DYNAMIC_STATE_VIEWPORT, VK_DYNAMIC_STATE_SCISSOR};
    const VkGraphicsPipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_GRAPHICS_PIPELINE_CREATE_INFO,
        .stageCount = COUNT_OF(stages),
        .pStages = stages,
        .pViewportState = &(VkPipelineViewportStateCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_VIEWPORT_STATE_CREATE_INFO, .viewportCount = 1, .scissorCount = 1},
        .pRasterizationState = &(VkPipelineRasterizationStateCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_RASTERIZATION_STATE_CREATE_INFO, .lineWidth = 1},
        .pMultisampleState = &(VkPipelineMultisampleStateCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_MULTISAMPLE_STATE_CREATE_INFO, .rasterizationSamples = 1},
        .pColorBlendState = &(VkPipelineColorBlendStateCreateInfo){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_COLOR_BLEND_STATE_CREATE_INFO,
            .attachmentCount = 1,
            .pAttachments = &(VkPipelineColorBlendAttachmentState){.colorWriteMask = VK_COLOR_COMPONENT_R_BIT},
        },
        .pDynamicState = &(VkPipelineDynamicStateCreateInfo){VK_STRUCTURE_TYPE_PIPELINE_DYNAMIC_STATE_CREATE_INFO, NULL, 0, COUNT_OF(dynamic), dynamic},
        .layout = r.layout,
        .renderPass = r.pass,
    };
    VkPipeline pipeline;
    CHECK(vkCreateGraphicsPipelines(r.device, VK_NULL_HANDLE, 1, &info, NULL, &pipeline));
    for (size_t i = 0; i < COUNT_OF(stages); i++)
        vkDestroyShaderModule(r.device, stages[i].module, NULL);
    return pipeline;
}

static void draw_square(VkCommandBuffer commands, const char *label, VkPipeline pipeline, uint32_t side)
{
    begin_label(commands, label);
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, pipeline);
    vkCmdSetViewport(commands, 0, 1, &(VkViewport){0, 0, side, side, 0, 1});
    vkCmdSetScissor(commands, 0, 1, &(VkRect2D){.extent = {side, side}});
    push_shading(&r, commands, (struct shading){1, 0.5f});
    if (pipeline == r.pipeline)
        vkCmdDraw(commands, QUAD_VERTICES, 1, 0, 0);
    else
        FIND(vkCmdDrawMeshTasksEXT)(commands, 1, 1, 1);
    end_label(commands);
}

int main(void)
{
    VkPhysicalDeviceMeshShaderFeaturesEXT features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MESH_SHADER_FEATURES_EXT, .meshShader = true};
    open_device(&(const char *){VK_EXT_MESH_SHADER_EXTENSION_NAME}, 1, &features);
    VkPipeline mesh = new_mesh_pipeline();

    VkCommandBuffer commands = begin_frame();
    begin_pass(&r, commands);
    draw_square(commands, "before", r.pipeline, 128);
    draw_square(commands, "mesh", mesh, 64);
    draw_square(commands, "then", r.pipeline, 32);
    vkCmdEndRenderPass(commands);
    run_frames(commands);

    print_checksum(renderer_checksum(&r));
    vkDestroyPipeline(r.device, mesh, NULL);
    close_device();
}
