/* Light submits. Pipelines are made before number 30, and number 60 is heavy. */
#include "vk_common.h"

int main(void)
{
    struct renderer r = renderer_open(NULL);
    VkCommandBuffer commands = new_commands(&r);
    for (int submit = 1; submit < 100; submit++) {
        struct renderer spare = r;
        for (int64_t end_ns = thread_cpu_ns() + 100 * NS_PER_MS; submit == 30 && thread_cpu_ns() < end_ns;)
            create_pipeline(&spare);
        begin_commands(commands);
        begin_pass(&r, commands);
        vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, r.pipeline);
        vkCmdSetScissor(commands, 0, 1, &(VkRect2D){.extent = {SIDE, SIDE}});
        vkCmdSetViewport(commands, 0, 1, &(VkViewport){0, 0, SIDE, SIDE, 0, 1});
        push_shading(&r, commands, (struct shading){submit == 60 ? 20000 : 4, 0.5f});
        vkCmdDraw(commands, QUAD_VERTICES, 1, 0, 0);
        vkCmdEndRenderPass(commands);
        run_commands(&r, commands);
    }
}
