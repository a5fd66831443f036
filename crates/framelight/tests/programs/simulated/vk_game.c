/* A game for the simulated Vulkan driver. Its draws are dispatches. README.md lists its arguments. */
#include "vk_renderer.h"

#include <pthread.h>

static struct slot *slot_of(long frame) { return &vk.slots[frame % game.in_flight]; }

/* Pacing by the driver. */

static void sleep_for_reflex(long frame)
{
    const uint64_t value = frame + 1;
    const VkLatencySleepInfoNV sleep = {
        .sType = VK_STRUCTURE_TYPE_LATENCY_SLEEP_INFO_NV,
        .signalSemaphore = vk.reflex,
        .value = value,
    };
    CHECK(vk.latency_sleep(vk.device, vk.swapchain, &sleep));
    const VkSemaphoreWaitInfo wait = {
        .sType = VK_STRUCTURE_TYPE_SEMAPHORE_WAIT_INFO,
        .semaphoreCount = 1,
        .pSemaphores = &vk.reflex,
        .pValues = &value,
    };
    CHECK(vkWaitSemaphores(vk.device, &wait, UINT64_MAX));
}

static void update_anti_lag(long frame, VkAntiLagStageAMD stage)
{
    const VkAntiLagPresentationInfoAMD presentation = {
        .sType = VK_STRUCTURE_TYPE_ANTI_LAG_PRESENTATION_INFO_AMD,
        .stage = stage,
        .frameIndex = frame,
    };
    const VkAntiLagDataAMD data = {
        .sType = VK_STRUCTURE_TYPE_ANTI_LAG_DATA_AMD,
        .mode = VK_ANTI_LAG_MODE_ON_AMD,
        .maxFPS = (uint32_t)(game.fps + 0.5),
        .pPresentationInfo = &presentation,
    };
    vk.anti_lag_update(vk.device, &data);
}

/* The game's own use of display timing. */

/* Unlike any frame's number, so that a layer's identifiers cannot pass for the game's. */
enum { FIRST_PRESENT_ID = 70000 };

static void print_past_timings(void)
{
    VkPastPresentationTimingGOOGLE timings[16];
    uint32_t count = COUNT_OF(timings);
    require(vk.get_past_timing(vk.device, vk.swapchain, &count, timings) >= 0, "the timings can be read");
    for (uint32_t i = 0; i < count; i++) {
        long frame = (long)timings[i].presentID - FIRST_PRESENT_ID;
        printf("timing frame=%ld time_ns=%" PRIu64 "\n", frame, timings[i].actualPresentTime);
    }
}

static void finish_with_swapchain(void)
{
    CHECK(vkDeviceWaitIdle(vk.device));
    if (game.reads_timing) {
        /* The last images have yet to be shown. */
        sleep_until(wall_ns() + 200 * NS_PER_MS);
        print_past_timings();
    }
}

/* Recording. */

static VkCommandBuffer begin_commands(struct commands commands)
{
    const VkCommandBufferBeginInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
        .flags = VK_COMMAND_BUFFER_USAGE_ONE_TIME_SUBMIT_BIT,
    };
    CHECK(vkResetCommandPool(vk.device, commands.pool, 0));
    CHECK(vkBeginCommandBuffer(commands.buffer, &info));
    return commands.buffer;
}

static void upload_asset(long frame, VkCommandBuffer commands)
{
    struct buffer staging = slot_of(frame)->staging;
    void *mapped;
    CHECK(vkMapMemory(vk.device, staging.memory, 0, ASSET_BYTES, 0, &mapped));
    load_asset(mapped);
    vkUnmapMemory(vk.device, staging.memory);

    struct buffer *asset = &vk.assets[frame - game.loading_frame];
    *asset = create_asset_buffer(VK_BUFFER_USAGE_TRANSFER_DST_BIT);
    const VkBufferCopy whole = {.size = ASSET_BYTES};
    vkCmdCopyBuffer(commands, staging.handle, asset->handle, 1, &whole);
}

/* The queues get alternate draws. */
static void record_scene(long frame)
{
    for (int queue = 0; queue < game.queues; queue++) {
        VkCommandBuffer commands = begin_commands(slot_of(frame)->scene[queue]);
        if (queue == 0 && is_loading(frame))
            upload_asset(frame, commands);
        vkCmdBindPipeline(commands, VK_PIPELINE_BIND_POINT_COMPUTE, vk.pipeline);
        for (long draw = queue; draw < draw_count(frame); draw += game.queues)
            vkCmdDispatch(commands, draw_size(frame, draw), 1, 1);
        CHECK(vkEndCommandBuffer(commands));
    }
}

static void record_to_screen(long frame, uint32_t image)
{
    const VkImageMemoryBarrier barrier = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
        .newLayout = VK_IMAGE_LAYOUT_PRESENT_SRC_KHR,
        .srcQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
        .dstQueueFamilyIndex = VK_QUEUE_FAMILY_IGNORED,
        .image = vk.images[image],
        .subresourceRange = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 1, 0, 1},
    };
    const VkPipelineStageFlags all = VK_PIPELINE_STAGE_ALL_COMMANDS_BIT;
    VkCommandBuffer commands = begin_commands(slot_of(frame)->to_screen);
    vkCmdPipelineBarrier(commands, all, all, 0, 0, NULL, 0, NULL, 1, &barrier);
    CHECK(vkEndCommandBuffer(commands));
}

/* Submitting.
 *
 * With two queues, each waits for the other. The GPU is then never idle, though each queue is half the time.
 *
 *     queue 1   [frame 0]         [frame 1]
 *     queue 0            [frame 0]         [frame 1]
 *     chain     0        1        2        3        4 */

static const VkPipelineStageFlags WAITING_STAGES[] = {
    VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
    VK_PIPELINE_STAGE_ALL_COMMANDS_BIT,
};

static void submit_to_second_queue(long frame)
{
    const uint64_t awaited = 2 * frame;
    const uint64_t signalled = 2 * frame + 1;
    const VkTimelineSemaphoreSubmitInfo values = {
        .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
        .waitSemaphoreValueCount = 1,
        .pWaitSemaphoreValues = &awaited,
        .signalSemaphoreValueCount = 1,
        .pSignalSemaphoreValues = &signalled,
    };
    const VkSubmitInfo batch = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
        .pNext = &values,
        .waitSemaphoreCount = 1,
        .pWaitSemaphores = &vk.chain,
        .pWaitDstStageMask = WAITING_STAGES,
        .commandBufferCount = 1,
        .pCommandBuffers = &slot_of(frame)->scene[1].buffer,
        .signalSemaphoreCount = 1,
        .pSignalSemaphores = &vk.chain,
    };
    CHECK(vkQueueSubmit(vk.queues[1], 1, &batch, VK_NULL_HANDLE));
}

static void submit_to_first_queue(long frame, uint32_t image)
{
    const struct slot *slot = slot_of(frame);
    const VkCommandBuffer buffers[] = {slot->scene[0].buffer, slot->to_screen.buffer};
    const VkSemaphore awaited[] = {slot->acquired, vk.chain};
    const VkSemaphore signalled[] = {vk.rendered[image], vk.chain};
    const uint64_t awaited_values[] = {0, 2 * frame + 1};
    const uint64_t signalled_values[] = {0, 2 * frame + 2};
    const bool is_chained = game.queues == 2;
    const uint32_t semaphore_count = is_chained ? 2 : 1;
    const VkTimelineSemaphoreSubmitInfo values = {
        .sType = VK_STRUCTURE_TYPE_TIMELINE_SEMAPHORE_SUBMIT_INFO,
        .waitSemaphoreValueCount = semaphore_count,
        .pWaitSemaphoreValues = awaited_values,
        .signalSemaphoreValueCount = semaphore_count,
        .pSignalSemaphoreValues = signalled_values,
    };
    const VkSubmitInfo batch = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
        .pNext = is_chained ? &values : NULL,
        .waitSemaphoreCount = semaphore_count,
        .pWaitSemaphores = awaited,
        .pWaitDstStageMask = WAITING_STAGES,
        .commandBufferCount = COUNT_OF(buffers),
        .pCommandBuffers = buffers,
        .signalSemaphoreCount = semaphore_count,
        .pSignalSemaphores = signalled,
    };
    CHECK(vkResetFences(vk.device, 1, &slot->done));
    CHECK(vkQueueSubmit(vk.queues[0], 1, &batch, slot->done));
}

static void wait_for_gpu(long frame)
{
    CHECK(vkWaitForFences(vk.device, 1, &slot_of(frame)->done, VK_TRUE, UINT64_MAX));
}

static void present(long frame, uint32_t image)
{
    const VkPresentTimeGOOGLE time = {.presentID = FIRST_PRESENT_ID + frame};
    const VkPresentTimesInfoGOOGLE times = {
        .sType = VK_STRUCTURE_TYPE_PRESENT_TIMES_INFO_GOOGLE,
        .swapchainCount = 1,
        .pTimes = &time,
    };
    const VkPresentInfoKHR info = {
        .sType = VK_STRUCTURE_TYPE_PRESENT_INFO_KHR,
        .pNext = game.reads_timing ? &times : NULL,
        .waitSemaphoreCount = 1,
        .pWaitSemaphores = &vk.rendered[image],
        .swapchainCount = 1,
        .pSwapchains = &vk.swapchain,
        .pImageIndices = &image,
    };
    if (game.limiter == LIMITER_ANTI_LAG)
        update_anti_lag(frame, VK_ANTI_LAG_STAGE_PRESENT_AMD);
    CHECK(vkQueuePresentKHR(vk.queues[0], &info));
    if (game.reads_timing)
        print_past_timings();
}

static void submit_and_present(long frame)
{
    uint32_t image;
    VkSemaphore acquired = slot_of(frame)->acquired;
    CHECK(vkAcquireNextImageKHR(vk.device, vk.swapchain, UINT64_MAX, acquired, VK_NULL_HANDLE, &image));
    record_to_screen(frame, image);
    if (game.queues == 2)
        submit_to_second_queue(frame);
    submit_to_first_queue(frame, image);
    if (game.takes_turns)
        wait_for_gpu(frame);
    present(frame, image);
}

/* DXVK's layout: the game's thread records, a second submits and presents, and a third waits for the GPU. */

/* How many frames have passed a stage. */
struct progress {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    long frames;
};

static struct progress recorded = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};
static struct progress presented = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};
static struct progress finished = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER, 0};

static void advance(struct progress *progress)
{
    pthread_mutex_lock(&progress->lock);
    progress->frames++;
    pthread_mutex_unlock(&progress->lock);
    pthread_cond_signal(&progress->changed);
}

static void wait_for_frame(struct progress *progress, long frame)
{
    pthread_mutex_lock(&progress->lock);
    while (progress->frames <= frame)
        pthread_cond_wait(&progress->changed, &progress->lock);
    pthread_mutex_unlock(&progress->lock);
}

static void *run_submit_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "dxvk-submit");
    for (long frame = 0; frame < game.frames; frame++) {
        wait_for_frame(&recorded, frame);
        submit_and_present(frame);
        advance(&presented);
    }
    return unused;
}

static void *run_fence_thread(void *unused)
{
    pthread_setname_np(pthread_self(), "dxvk-queue");
    for (long frame = 0; frame < game.frames; frame++) {
        wait_for_frame(&presented, frame);
        wait_for_gpu(frame);
        advance(&finished);
    }
    return unused;
}

/* The game's thread. */

static void wait_until_finished(long frame)
{
    if (game.layout == LAYOUT_DXVK)
        wait_for_frame(&finished, frame);
    else
        wait_for_gpu(frame);
}

static void run_frame(long frame)
{
    if (frame == game.recreate_frame) {
        wait_until_finished(frame - 1);
        finish_with_swapchain();
        create_swapchain();
    }
    if (game.limiter == LIMITER_REFLEX)
        sleep_for_reflex(frame);
    if (game.limiter == LIMITER_ANTI_LAG)
        update_anti_lag(frame, VK_ANTI_LAG_STAGE_INPUT_AMD);
    update_game(frame);
    if (frame >= game.in_flight)
        wait_until_finished(frame - game.in_flight);
    record_scene(frame);
    if (game.layout == LAYOUT_DXVK)
        advance(&recorded);
    else
        submit_and_present(frame);
}

static void run_frames(void)
{
    for (long frame = 0; frame < game.frames; frame++)
        run_frame(frame);
}

static void run_frames_with_threads(void)
{
    pthread_t submit_thread;
    pthread_t fence_thread;
    require(pthread_create(&submit_thread, NULL, run_submit_thread, NULL) == 0, "a thread starts");
    require(pthread_create(&fence_thread, NULL, run_fence_thread, NULL) == 0, "a thread starts");
    run_frames();
    pthread_join(submit_thread, NULL);
    pthread_join(fence_thread, NULL);
}

int main(int count, char **arguments)
{
    parse_arguments(count, arguments);
    require(game.flush_every == 0, "flush is used with GL");
    require(game.queues <= MOST_QUEUES, "there are at most 2 queues");
    require(!game.takes_turns || game.layout == LAYOUT_PLAIN, "turns is used with the plain layout");
    if (game.in_flight == 0)
        game.in_flight = 2;

    create_renderer();
    if (game.layout == LAYOUT_DXVK)
        run_frames_with_threads();
    else
        run_frames();
    finish_with_swapchain();
    destroy_renderer();
    return 0;
}
