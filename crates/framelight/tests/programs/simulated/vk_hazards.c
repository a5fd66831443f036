/* Ways of using Vulkan that are hard for a layer that adds timestamps. It runs on the simulated driver, whose
 * GPU keeps perfect time, and which exits where a real one could hang. */
#include "vk_workers.h"

#include <dlfcn.h>

enum { FRAMES = 200 };

static VkCommandBuffer begin_primary(VkCommandBufferUsageFlags flags)
{
    return begin_buffer(vk.pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, flags);
}

static VkCommandBuffer buffer_of(const char *label, uint32_t us, VkCommandBufferUsageFlags flags)
{
    VkCommandBuffer buffer = begin_primary(flags);
    labelled_work(buffer, label, us);
    CHECK(vkEndCommandBuffer(buffer));
    return buffer;
}

static void run_frames(int frames, uint32_t count, const VkCommandBuffer *buffers)
{
    VkFence fence = new_fence();
    open_window();
    for (int frame = 0; frame < frames; frame++) {
        submit_and_wait(vk.queues[0], count, buffers, fence);
        present();
    }
}

static void plain_frames(void) { run_frames(FRAMES, 1, (VkCommandBuffer[]){buffer_of("work", 50, 0)}); }

static void many_labels(void)
{
    VkCommandBuffer buffer = begin_primary(0);
    for (int i = 0; i < 5000; i++)
        labelled_work(buffer, "work", 1);
    CHECK(vkEndCommandBuffer(buffer));
    run_frames(3, 1, &buffer);
}

static long kernel_objects(void)
{
    char *path = sibling_path("vk_driver");
    _Atomic long *count = dlsym(dlopen(path, RTLD_NOW | RTLD_NOLOAD), "simulated_kernel_objects");
    require(count != NULL, "the driver is the simulated one");
    free(path);
    return *count;
}

/* A long submit holds up a thousand others, and then twice more holds up forty. */
static void many_submits(void)
{
    enum { SUBMITS = 1000 };
    static VkCommandBuffer buffers[SUBMITS];
    for (int i = 0; i < SUBMITS; i++)
        buffers[i] = i == 0 ? buffer_of("long", 500000, 0) : buffer_of("short", 10, 0);
    long objects = 0;
    for (int round = 0; round < 3; round++) {
        for (int i = 0; i < (round == 0 ? SUBMITS : 40); i++)
            submit(vk.queues[0], 1, &buffers[i], VK_NULL_HANDLE);
        CHECK(vkQueueWaitIdle(vk.queues[0]));
        if (round == 0)
            objects = kernel_objects();
    }
    printf("later_objects=%ld\n", kernel_objects() - objects);
}

static void *submit_again_and_again(void *buffer)
{
    VkFence fence = new_fence();
    for (int i = 0; i < FRAMES; i++)
        submit_and_wait(vk.queues[0], 1, &(VkCommandBuffer){buffer}, fence);
    return NULL;
}

static void shared_queue(void)
{
    VkCommandBuffer buffers[] = {buffer_of("first", 10, 0), buffer_of("second", 20, 0)};
    pthread_t other;
    require(pthread_create(&other, NULL, submit_again_and_again, buffers[1]) == 0, "a thread starts");
    submit_again_and_again(buffers[0]);
    pthread_join(other, NULL);
}

/* One buffer runs on both queues at once, beside one that goes from each to the other. */
static void two_queues(void)
{
    VkCommandBuffer both = buffer_of("both", 300, VK_COMMAND_BUFFER_USAGE_SIMULTANEOUS_USE_BIT);
    VkCommandBuffer moving = buffer_of("moving", 30, 0);
    VkFence fence = new_fence();
    for (int i = 0; i < FRAMES; i++) {
        submit(vk.queues[0], 1, &both, VK_NULL_HANDLE);
        submit(vk.queues[1], 1, &both, VK_NULL_HANDLE);
        submit_and_wait(vk.queues[i % 2], 1, &moving, fence);
    }
}

/* A part of a render pass, with 10 us of drawing. The other arguments name its commands. */
static void render(VkCommandBuffer buffer, VkRenderingFlags flags, const char *begin, const char *end)
{
    const VkRenderingInfo info = {.sType = VK_STRUCTURE_TYPE_RENDERING_INFO, .flags = flags};
    ((PFN_vkCmdBeginRendering)device_function(begin))(buffer, &info);
    vkCmdDraw(buffer, 10 * VERTICES_PER_US, 1, 0, 0);
    ((PFN_vkCmdEndRendering)device_function(end))(buffer);
}

static const char BEGIN[] = "vkCmdBeginRenderingKHR", END[] = "vkCmdEndRenderingKHR";
static const VkRenderingFlags SUSPEND = VK_RENDERING_SUSPENDING_BIT, RESUME = VK_RENDERING_RESUMING_BIT;

/* Each third of a pass is in a secondary buffer, and each of those in a primary and a label of its own. */
static void suspended_secondaries(void)
{
    const VkRenderingFlags parts[] = {SUSPEND, RESUME | SUSPEND, RESUME};
    VkCommandBuffer primaries[COUNT_OF(parts)];
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        VkCommandBuffer secondary = begin_buffer(vk.pool, VK_COMMAND_BUFFER_LEVEL_SECONDARY, 0);
        render(secondary, parts[i], BEGIN, END);
        CHECK(vkEndCommandBuffer(secondary));
        primaries[i] = begin_primary(0);
        begin_label(primaries[i], (const char *[]){"first", "middle", "last"}[i]);
        vkCmdExecuteCommands(primaries[i], 1, &secondary);
        vk.end_label(primaries[i]);
        CHECK(vkEndCommandBuffer(primaries[i]));
    }
    run_frames(FRAMES, COUNT_OF(primaries), primaries);
}

static void unknown_commands(void)
{
    const char *const new_begin = "vkCmdBeginRenderingUnheardOfEXT", *const new_end = "vkCmdEndRenderingUnheardOfEXT";
    /* Nothing in this name says that it ends a pass. */
    const char *const odd_end = "vkCmdLeavePassUnheardOfEXT";
    void (*draw)(VkCommandBuffer, uint32_t, uint32_t, float, uint32_t, uint32_t, uint32_t, uint64_t, uint32_t) =
        device_function("vkCmdDrawUnheardOfEXT");
    VkCommandBuffer buffers[5];
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        buffers[i] = begin_primary(0);

    begin_label(buffers[0], "new");
    const VkRenderingInfo info = {.sType = VK_STRUCTURE_TYPE_RENDERING_INFO};
    ((PFN_vkCmdBeginRendering)device_function(BEGIN))(buffers[0], &info);
    begin_label(buffers[0], "draw");
    draw(buffers[0], 1, 2, 3, 4, 5, 6, 7, 20 * VERTICES_PER_US);
    vk.end_label(buffers[0]);
    ((PFN_vkCmdEndRendering)device_function(new_end))(buffers[0]);
    vk.end_label(buffers[0]);

    render(buffers[1], SUSPEND, BEGIN, odd_end);
    render(buffers[2], RESUME | SUSPEND, new_begin, new_end);
    render(buffers[3], RESUME, BEGIN, odd_end);
    labelled_work(buffers[4], "known", 5);
    render(buffers[4], 0, BEGIN, odd_end);
    for (size_t i = 0; i < COUNT_OF(buffers); i++)
        CHECK(vkEndCommandBuffer(buffers[i]));
    run_frames(FRAMES, COUNT_OF(buffers), buffers);
}

static const struct {
    const char *name;
    void (*run)(void);
    VkDeviceQueueCreateFlags queue_flags;
} CASES[] = {
    {"plain", plain_frames, 0},
    {"workers", record_on_workers, 0},
    {"labels", many_labels, 0},
    {"submits", many_submits, 0},
    {"shared-queue", shared_queue, INTERNALLY_SYNCHRONIZED},
    {"two-queues", two_queues, 0},
    {"suspended-secondaries", suspended_secondaries, 0},
    {"unknown-commands", unknown_commands, 0},
};

int main(int argc, char **argv)
{
    for (size_t i = 0; argc == 2 && i < COUNT_OF(CASES); i++) {
        if (!same_text(argv[1], CASES[i].name))
            continue;
        open_instance();
        open_device(CASES[i].queue_flags);
        CASES[i].run();
        CHECK(vkDeviceWaitIdle(vk.device));
        vkDestroyDevice(vk.device, NULL);
        return 0;
    }
    usage("CASE");
}
