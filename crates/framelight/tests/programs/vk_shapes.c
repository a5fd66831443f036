/* A secondary buffer with a label, a dispatch, a label that spans two primaries, and buffers that
 * are submitted again before their last run has been waited for. */
#include "vk_common.h"

#include "nothing_comp.h"

#define FIND(name) ((PFN_##name)vkGetInstanceProcAddr(r.instance, #name))
#define LABEL(text) &(VkDebugUtilsLabelEXT){VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, NULL, text}

static void begin(VkCommandBuffer commands, VkFlags flags, const VkCommandBufferInheritanceInfo *inherited)
{
    CHECK(vkBeginCommandBuffer(commands, &(VkCommandBufferBeginInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO, NULL, flags, inherited}));
}

int main(void)
{
    struct renderer r = renderer_open(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
    VkCommandBuffer inner, drawing = new_commands(&r), computing = new_commands(&r), closing = new_commands(&r);
    VkShaderModule module;
    VkPipeline compute;
    CHECK(vkCreateShaderModule(r.device, &(VkShaderModuleCreateInfo){VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO, NULL, 0, sizeof nothing_comp, nothing_comp}, NULL, &module));
    VkPipelineShaderStageCreateInfo stage = {VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO, NULL, 0, VK_SHADER_STAGE_COMPUTE_BIT, module, "main"};
    CHECK(vkCreateComputePipelines(r.device, NULL, 1, &(VkComputePipelineCreateInfo){VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO, NULL, 0, stage, r.layout}, NULL, &compute));
    CHECK(vkAllocateCommandBuffers(r.device, &(VkCommandBufferAllocateInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO, NULL, r.pool, VK_COMMAND_BUFFER_LEVEL_SECONDARY, 1}, &inner));

    begin(inner, VK_COMMAND_BUFFER_USAGE_RENDER_PASS_CONTINUE_BIT, &(VkCommandBufferInheritanceInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO, NULL, r.pass});
    FIND(vkCmdBeginDebugUtilsLabelEXT)(inner, LABEL("inner"));
    vkCmdBindPipeline(inner, VK_PIPELINE_BIND_POINT_GRAPHICS, r.pipeline);
    vkCmdSetScissor(inner, 0, 1, &(VkRect2D){.extent = {SIDE, SIDE}});
    vkCmdSetViewport(inner, 0, 1, &(VkViewport){0, 0, 8, 8, 0, 1});
    push_shading(&r, inner, (struct shading){2, 0.5f});
    for (int i = 0; i < 100; i++)
        vkCmdDraw(inner, QUAD_VERTICES, 1, 0, 0);
    FIND(vkCmdEndDebugUtilsLabelEXT)(inner);
    CHECK(vkEndCommandBuffer(inner));

    begin(drawing, 0, NULL);
    FIND(vkCmdBeginDebugUtilsLabelEXT)(drawing, LABEL("outer"));
    VkRenderPassBeginInfo pass = {VK_STRUCTURE_TYPE_RENDER_PASS_BEGIN_INFO, NULL, r.pass, r.framebuffer, {.extent = {SIDE, SIDE}}};
    vkCmdBeginRenderPass(drawing, &pass, VK_SUBPASS_CONTENTS_SECONDARY_COMMAND_BUFFERS);
    vkCmdExecuteCommands(drawing, 1, &inner);
    vkCmdEndRenderPass(drawing);
    CHECK(vkEndCommandBuffer(drawing));

    begin(computing, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT, NULL);
    vkCmdBindPipeline(computing, VK_PIPELINE_BIND_POINT_COMPUTE, compute);
    vkCmdDispatch(computing, 1, 1, 1);
    CHECK(vkEndCommandBuffer(computing));

    begin(closing, 0, NULL);
    FIND(vkCmdEndDebugUtilsLabelEXT)(closing);
    CHECK(vkEndCommandBuffer(closing));

    for (int round = 0; round < 3; round++) {
        VkSubmitInfo batch = {VK_STRUCTURE_TYPE_SUBMIT_INFO, .commandBufferCount = 1, .pCommandBuffers = &drawing};
        CHECK(vkQueueSubmit(r.queue, 1, &batch, NULL));
        batch.pCommandBuffers = &computing;
        for (int i = 0; i < 4; i++)
            CHECK(vkQueueSubmit(r.queue, 1, &batch, NULL));
        submit(&r, &closing, 1);
        wait_for_submit(&r);
    }
    printf("checksum=%016" PRIx64 "\n", renderer_checksum(&r));
    vkDestroyPipeline(r.device, compute, NULL);
    vkDestroyShaderModule(r.device, module, NULL);
    renderer_close(&r);
}
