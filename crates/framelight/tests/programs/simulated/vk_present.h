/* The simulated Vulkan driver's surfaces and swapchains, with display timing, Reflex and Anti-Lag. */
#ifndef VK_PRESENT_H
#define VK_PRESENT_H

#include "vk_sync.h"

enum { TIMING_HISTORY = 32, LATENCY_MARGIN_NS = 1000000 };

struct VkSwapchainKHR_T {
    VkDevice device;
    struct swapchain chain;
    VkImage images[MOST_IMAGES];
    int interval;
    bool is_retired;
    /* The presents whose times have not been read, oldest first. */
    VkPastPresentationTimingGOOGLE timings[TIMING_HISTORY];
    uint32_t timing_count;
    VkLatencySleepModeInfoNV sleep_mode;
};

static VkResult get_surface_support(VkPhysicalDevice physical, uint32_t family, VkSurfaceKHR surface,
                                    VkBool32 *is_supported)
{
    *is_supported = VK_TRUE;
    return VK_SUCCESS;
}

static VkResult get_surface_capabilities(VkPhysicalDevice physical, VkSurfaceKHR surface,
                                         VkSurfaceCapabilitiesKHR *capabilities)
{
    const VkExtent2D screen = {SCREEN_WIDTH, SCREEN_HEIGHT};
    *capabilities = (VkSurfaceCapabilitiesKHR){
        .minImageCount = 2,
        .maxImageCount = MOST_IMAGES,
        .currentExtent = screen,
        .minImageExtent = screen,
        .maxImageExtent = screen,
        .maxImageArrayLayers = 1,
        .supportedTransforms = VK_SURFACE_TRANSFORM_IDENTITY_BIT_KHR,
        .currentTransform = VK_SURFACE_TRANSFORM_IDENTITY_BIT_KHR,
        .supportedCompositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR,
        .supportedUsageFlags = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_TRANSFER_DST_BIT,
    };
    return VK_SUCCESS;
}

static VkResult get_surface_formats(VkPhysicalDevice physical, VkSurfaceKHR surface, uint32_t *count,
                                    VkSurfaceFormatKHR *out)
{
    const VkSurfaceFormatKHR formats[] = {{VK_FORMAT_B8G8R8A8_UNORM, VK_COLOR_SPACE_SRGB_NONLINEAR_KHR}};
    return RETURN_ARRAY(formats, count, out);
}

static VkResult get_surface_present_modes(VkPhysicalDevice physical, VkSurfaceKHR surface, uint32_t *count,
                                          VkPresentModeKHR *out)
{
    const VkPresentModeKHR modes[] = {VK_PRESENT_MODE_FIFO_KHR, VK_PRESENT_MODE_IMMEDIATE_KHR};
    return RETURN_ARRAY(modes, count, out);
}

static VkResult create_swapchain(VkDevice device, const VkSwapchainCreateInfoKHR *info,
                                 const VkAllocationCallbacks *allocator, VkSwapchainKHR *made)
{
    bool is_fifo = info->presentMode == VK_PRESENT_MODE_FIFO_KHR;
    require(is_fifo || info->presentMode == VK_PRESENT_MODE_IMMEDIATE_KHR, "the present mode is supported");
    if (info->oldSwapchain)
        info->oldSwapchain->is_retired = true;
    VkSwapchainKHR swapchain = allocate(sizeof *swapchain);
    swapchain->device = device;
    swapchain->chain = swapchain_create(info->minImageCount);
    swapchain->interval = is_fifo ? 1 : 0;
    /* An image has no contents, so any address of its own will do. */
    for (int i = 0; i < MOST_IMAGES; i++)
        swapchain->images[i] = (VkImage)&swapchain->images[i];
    *made = swapchain;
    return VK_SUCCESS;
}

static VkResult get_swapchain_images(VkDevice device, VkSwapchainKHR swapchain, uint32_t *count, VkImage *out)
{
    return return_list(swapchain->images, swapchain->chain.image_count, sizeof *out, count, out);
}

/* With implicit sync, Mesa's x11_acquire_next_image waits until an image is idle. With explicit sync, it
 * needs only to know which image will be, and leaves the wait to the semaphore. */
static VkResult acquire_next_image(VkDevice device, VkSwapchainKHR swapchain, uint64_t timeout_ns,
                                   VkSemaphore semaphore, VkFence fence, uint32_t *index)
{
    if (swapchain->is_retired)
        return VK_ERROR_OUT_OF_DATE_KHR;
    int image = swapchain_next_image(&swapchain->chain);
    int64_t free_ns = swapchain->chain.free_ns[image];
    if (device->acquire_blocks || free_ns == NEVER) {
        int64_t deadline_ns = deadline_after(timeout_ns);
        if (free_ns > deadline_ns) {
            wait_until(deadline_ns);
            return timeout_ns == 0 ? VK_NOT_READY : VK_TIMEOUT;
        }
    }
    swapchain_acquire(&swapchain->chain, image);
    if (device->acquire_blocks)
        wait_until(free_ns);

    lock_driver();
    signal_semaphore_at(semaphore, 0, free_ns);
    signal_fence_at(fence, free_ns);
    unlock_driver();
    *index = image;
    return VK_SUCCESS;
}

static void forget_timings(VkSwapchainKHR swapchain, uint32_t count)
{
    swapchain->timing_count -= count;
    size_t size = swapchain->timing_count * sizeof swapchain->timings[0];
    memmove(swapchain->timings, swapchain->timings + count, size);
}

static void remember_timing(VkSwapchainKHR swapchain, VkPresentTimeGOOGLE asked, int64_t ready_ns,
                            int64_t shown_ns)
{
    if (swapchain->timing_count == TIMING_HISTORY)
        forget_timings(swapchain, 1);
    swapchain->timings[swapchain->timing_count] = (VkPastPresentationTimingGOOGLE){
        .presentID = asked.presentID,
        .desiredPresentTime = asked.desiredPresentTime,
        .actualPresentTime = shown_ns,
        .earliestPresentTime = shown_ns,
        .presentMargin = shown_ns - ready_ns,
    };
    swapchain->timing_count++;
}

/* It never waits, since Mesa hands the image to a thread of the swapchain's. Only a present that has a
 * VkPresentTimeGOOGLE leaves a timing behind. */
static VkResult queue_present(VkQueue queue, const VkPresentInfoKHR *info)
{
    require(info->swapchainCount == 1, "there is one window");
    VkSwapchainKHR swapchain = info->pSwapchains[0];
    const VkPresentTimesInfoGOOGLE *times =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_PRESENT_TIMES_INFO_GOOGLE);
    const VkPresentTimeGOOGLE *asked = times ? times->pTimes : NULL;

    lock_driver();
    int64_t ready_ns = queue_start_ns(&queue->gpu, 0);
    for (uint32_t i = 0; i < info->waitSemaphoreCount; i++)
        ready_ns = later(ready_ns, wait_on_queue(info->pWaitSemaphores[i], 0));
    int64_t wanted_ns = later(ready_ns, asked ? (int64_t)asked->desiredPresentTime : 0);
    int64_t shown_ns =
        swapchain_present(&swapchain->chain, info->pImageIndices[0], wanted_ns, swapchain->interval);
    if (asked)
        remember_timing(swapchain, *asked, ready_ns, shown_ns);
    swapchain->device->frame_cpu_ns = later(wall_ns() - swapchain->device->frame_start_ns, 0);
    unlock_driver();

    if (info->pResults)
        info->pResults[0] = VK_SUCCESS;
    return VK_SUCCESS;
}

static VkResult get_refresh_cycle_duration(VkDevice device, VkSwapchainKHR swapchain,
                                           VkRefreshCycleDurationGOOGLE *refresh)
{
    refresh->refreshDuration = display.period_ns;
    return VK_SUCCESS;
}

/* A timing is returned once, and only after its image was shown. */
static VkResult get_past_presentation_timing(VkDevice device, VkSwapchainKHR swapchain, uint32_t *count,
                                             VkPastPresentationTimingGOOGLE *out)
{
    lock_driver();
    uint64_t now_ns = wall_ns();
    uint32_t past = 0;
    while (past < swapchain->timing_count && swapchain->timings[past].actualPresentTime <= now_ns)
        past++;
    VkResult result = return_list(swapchain->timings, past, sizeof *out, count, out);
    if (out)
        forget_timings(swapchain, *count);
    unlock_driver();
    return result;
}

/* When the next frame may begin. The vendors do not publish their methods. This one keeps to the rate and,
 * for low latency, aims to have the frame submitted just before the GPU runs out of work. */
static int64_t pace_next_frame(VkDevice device, int64_t interval_ns, bool wants_low_latency)
{
    lock_driver();
    int64_t start_ns = later(wall_ns(), device->frame_start_ns + interval_ns);
    if (wants_low_latency)
        start_ns = later(start_ns, device_idle_ns(device) - device->frame_cpu_ns - LATENCY_MARGIN_NS);
    device->frame_start_ns = start_ns;
    unlock_driver();
    return start_ns;
}

static VkResult set_latency_sleep_mode(VkDevice device, VkSwapchainKHR swapchain,
                                       const VkLatencySleepModeInfoNV *mode)
{
    swapchain->sleep_mode = mode ? *mode : (VkLatencySleepModeInfoNV){0};
    return VK_SUCCESS;
}

static VkResult latency_sleep(VkDevice device, VkSwapchainKHR swapchain, const VkLatencySleepInfoNV *info)
{
    const VkLatencySleepModeInfoNV *mode = &swapchain->sleep_mode;
    int64_t start_ns = pace_next_frame(device, mode->minimumIntervalUs * INT64_C(1000), mode->lowLatencyMode);
    if (device->latency_sleep_blocks)
        wait_until(start_ns);
    lock_driver();
    signal_semaphore_at(info->signalSemaphore, info->value, start_ns);
    unlock_driver();
    return VK_SUCCESS;
}

static void anti_lag_update(VkDevice device, const VkAntiLagDataAMD *data)
{
    const VkAntiLagPresentationInfoAMD *frame = data->pPresentationInfo;
    if (data->mode == VK_ANTI_LAG_MODE_OFF_AMD || (frame && frame->stage == VK_ANTI_LAG_STAGE_PRESENT_AMD))
        return;
    int64_t interval_ns = data->maxFPS > 0 ? NS_PER_SECOND / data->maxFPS : 0;
    wait_until(pace_next_frame(device, interval_ns, true));
}

#endif
