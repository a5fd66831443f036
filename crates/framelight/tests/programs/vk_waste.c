/*
 * Sixty frames that each end with vkGetFenceStatus, and have the habit that the argument names:
 * none, rebind, allocate, idle, submits or draws.
 */
#include "vk_common.h"

enum { FRAMES = 60, MANY_SUBMITS = 24, MANY_DRAWS = 3000 };

static struct renderer r, other;
static const char *habit;

static int has(const char *name)
{
    return strcmp(habit, name) == 0;
}

static void bind(VkCommandBuffer commands, VkPipeline pipeline)
{
    vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_GRAPHICS, pipeline);
}

static void draw(VkCommandBuffer commands)
{
    vkCmdDraw(commands, QUAD_VERTICES, 1, 0, 0);
}

/* Each of these binds looks like an earlier one, and is needed. */
static void bind_as_needed(VkCommandBuffer commands)
{
    vkCmdBindVertexBuffers(commands, 0, 1, &r.buffer, &(VkDeviceSize){0});
    vkCmdBindVertexBuffers(commands, 0, 2, (VkBuffer[]){r.buffer, r.buffer}, (VkDeviceSize[]){8, 8});
    vkCmdBindVertexBuffers(commands, 0, 1, &r.buffer, &(VkDeviceSize){0});
    bind(commands, other.pipeline);
    draw(commands);
    bind(commands, r.pipeline);
    draw(commands);
}

static void record(VkCommandBuffer commands)
{
    begin_commands(commands);
    begin_pass(&r, commands);
    bind(commands, r.pipeline);
    vkCmdSetScissor(commands, 0, 1, &(VkRect2D){.extent = {SIDE, SIDE}});
    vkCmdSetViewport(commands, 0, 1, &(VkViewport){0, 0, 2, 2, 0, 1});
    push_shading(&r, commands, (struct shading){1, 0.5f});
    draw(commands);
    bind_as_needed(commands);
    if (has("rebind")) {
        bind(commands, r.pipeline);
        vkCmdBindVertexBuffers(commands, 1, 1, &r.buffer, &(VkDeviceSize){16});
        vkCmdBindVertexBuffers(commands, 0, 1, &r.buffer, &(VkDeviceSize){0});
        draw(commands);
    }
    for (int i = 0; has("draws") && i < MANY_DRAWS; i++) {
        vkCmdSetScissor(commands, 0, 1, &(VkRect2D){.extent = {SIDE, SIDE}});
        push_shading(&r, commands, (struct shading){1, i});
        draw(commands);
    }
    vkCmdEndRenderPass(commands);
    CHECK(vkEndCommandBuffer(commands));
}

int main(int argc, char **argv)
{
    if (argc != 2)
        usage("HABIT");
    habit = argv[1];
    r = renderer_open(NULL);
    other = r;
    create_pipeline(&other);
    VkCommandBuffer commands = new_commands(&r);
    for (int frame = 0; frame < FRAMES; frame++) {
        record(commands);
        for (int i = 0; has("submits") && i < MANY_SUBMITS; i++)
            CHECK(vkQueueSubmit(r.queue, 0, NULL, VK_NULL_HANDLE));
        submit(&r, &commands, 1);
        /* Waiting now and then, as after an upload, is no habit. */
        if (has("idle") || frame % 20 == 10)
            CHECK(vkQueueWaitIdle(r.queue));
        wait_for_submit(&r);
        if (has("allocate") && frame >= FRAMES / 2)
            vkFreeMemory(r.device, new_memory(&r, (VkMemoryRequirements){1 << 20, 1, ~0u}, 0), NULL);
        vkGetFenceStatus(r.device, r.fence);
    }
}
