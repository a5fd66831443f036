/* The simulated Vulkan driver's fences and semaphores. Each holds the time at which it is signalled. */
#ifndef VK_SYNC_H
#define VK_SYNC_H

#include "vk_objects.h"

enum { MOST_PENDING_SIGNALS = 64 };

struct VkFence_T {
    int64_t signalled_ns;
};

struct timeline_signal {
    uint64_t value;
    int64_t time_ns;
};

struct VkSemaphore_T {
    bool is_timeline;
    /* For a binary semaphore. */
    int64_t signalled_ns;
    /* For a timeline: the value that it is known to have passed, and the signals since. */
    uint64_t passed;
    struct timeline_signal pending[MOST_PENDING_SIGNALS];
    int pending_count;
};

/* Wakes the threads that wait for something whose time was not known. */
static pthread_cond_t time_is_known = PTHREAD_COND_INITIALIZER;

/* The functions from here to `wait_on_host` are called with the lock held. */

static void signal_fence_at(VkFence fence, int64_t time_ns)
{
    if (!fence)
        return;
    fence->signalled_ns = time_ns;
    pthread_cond_broadcast(&time_is_known);
}

static void retire_past_signals(VkSemaphore semaphore)
{
    int64_t now_ns = wall_ns();
    int kept = 0;
    for (int i = 0; i < semaphore->pending_count; i++) {
        struct timeline_signal signal = semaphore->pending[i];
        if (signal.time_ns > now_ns) {
            semaphore->pending[kept] = signal;
            kept++;
        } else if (signal.value > semaphore->passed) {
            semaphore->passed = signal.value;
        }
    }
    semaphore->pending_count = kept;
}

static void signal_semaphore_at(VkSemaphore semaphore, uint64_t value, int64_t time_ns)
{
    if (!semaphore)
        return;
    if (!semaphore->is_timeline) {
        require(semaphore->signalled_ns == NEVER, "a binary semaphore is waited for between its signals");
        semaphore->signalled_ns = time_ns;
        return;
    }
    retire_past_signals(semaphore);
    require(semaphore->pending_count < MOST_PENDING_SIGNALS, "a timeline has at most 64 signals pending");
    semaphore->pending[semaphore->pending_count] = (struct timeline_signal){value, time_ns};
    semaphore->pending_count++;
    pthread_cond_broadcast(&time_is_known);
}

static int64_t time_of_value(VkSemaphore semaphore, uint64_t value)
{
    if (semaphore->passed >= value)
        return 0;
    int64_t time_ns = NEVER;
    for (int i = 0; i < semaphore->pending_count; i++) {
        if (semaphore->pending[i].value >= value)
            time_ns = earlier(time_ns, semaphore->pending[i].time_ns);
    }
    return time_ns;
}

/* Returns when a queue's wait for the semaphore ends. */
static int64_t wait_on_queue(VkSemaphore semaphore, uint64_t value)
{
    int64_t time_ns = semaphore->is_timeline ? time_of_value(semaphore, value) : semaphore->signalled_ns;
    require(time_ns != NEVER, "a queue waits only for a signal that has been submitted");
    semaphore->signalled_ns = NEVER;
    return time_ns;
}

/* Either fences or timeline semaphores. */
struct host_wait {
    uint32_t count;
    bool needs_all;
    const VkFence *fences;
    const VkSemaphore *semaphores;
    const uint64_t *values;
};

static int64_t end_of_wait(const struct host_wait *wait)
{
    int64_t end_ns = wait->needs_all ? 0 : NEVER;
    for (uint32_t i = 0; i < wait->count; i++) {
        int64_t time_ns = wait->fences ? wait->fences[i]->signalled_ns
                                       : time_of_value(wait->semaphores[i], wait->values[i]);
        end_ns = wait->needs_all ? later(end_ns, time_ns) : earlier(end_ns, time_ns);
    }
    return end_ns;
}

static VkResult wait_on_host(const struct host_wait *wait, uint64_t timeout_ns)
{
    int64_t deadline_ns = deadline_after(timeout_ns);
    const struct timespec deadline = as_timespec(deadline_ns);
    lock_driver();
    while (end_of_wait(wait) == NEVER && wall_ns() < deadline_ns)
        pthread_cond_clockwait(&time_is_known, &driver_lock, CLOCK_MONOTONIC, &deadline);
    int64_t end_ns = end_of_wait(wait);
    unlock_driver();
    wait_until(earlier(end_ns, deadline_ns));
    return end_ns <= deadline_ns ? VK_SUCCESS : VK_TIMEOUT;
}

static VkResult create_fence(VkDevice device, const VkFenceCreateInfo *info,
                             const VkAllocationCallbacks *allocator, VkFence *made)
{
    VkFence fence = allocate(sizeof *fence);
    simulated_kernel_objects++;
    fence->signalled_ns = info->flags & VK_FENCE_CREATE_SIGNALED_BIT ? 0 : NEVER;
    *made = fence;
    return VK_SUCCESS;
}

static VkResult reset_fences(VkDevice device, uint32_t count, const VkFence *fences)
{
    lock_driver();
    for (uint32_t i = 0; i < count; i++)
        fences[i]->signalled_ns = NEVER;
    unlock_driver();
    return VK_SUCCESS;
}

static VkResult wait_for_fences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 needs_all,
                                uint64_t timeout_ns)
{
    const struct host_wait wait = {.count = count, .needs_all = needs_all, .fences = fences};
    return wait_on_host(&wait, timeout_ns);
}

static VkResult get_fence_status(VkDevice device, VkFence fence)
{
    return wait_for_fences(device, 1, &fence, VK_TRUE, 0) == VK_SUCCESS ? VK_SUCCESS : VK_NOT_READY;
}

static VkResult create_semaphore(VkDevice device, const VkSemaphoreCreateInfo *info,
                                 const VkAllocationCallbacks *allocator, VkSemaphore *made)
{
    const VkSemaphoreTypeCreateInfo *type =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO);
    VkSemaphore semaphore = allocate(sizeof *semaphore);
    semaphore->signalled_ns = NEVER;
    if (type && type->semaphoreType == VK_SEMAPHORE_TYPE_TIMELINE) {
        semaphore->is_timeline = true;
        semaphore->passed = type->initialValue;
    }
    *made = semaphore;
    return VK_SUCCESS;
}

static VkResult wait_semaphores(VkDevice device, const VkSemaphoreWaitInfo *info, uint64_t timeout_ns)
{
    const struct host_wait wait = {
        .count = info->semaphoreCount,
        .needs_all = !(info->flags & VK_SEMAPHORE_WAIT_ANY_BIT),
        .semaphores = info->pSemaphores,
        .values = info->pValues,
    };
    return wait_on_host(&wait, timeout_ns);
}

static VkResult signal_semaphore(VkDevice device, const VkSemaphoreSignalInfo *info)
{
    lock_driver();
    signal_semaphore_at(info->semaphore, info->value, wall_ns());
    unlock_driver();
    return VK_SUCCESS;
}

static VkResult get_semaphore_counter_value(VkDevice device, VkSemaphore semaphore, uint64_t *value)
{
    lock_driver();
    retire_past_signals(semaphore);
    *value = semaphore->passed;
    unlock_driver();
    return VK_SUCCESS;
}

static VkResult queue_wait_idle(VkQueue queue)
{
    wait_until(queue->gpu.idle_ns);
    return VK_SUCCESS;
}

static VkResult device_wait_idle(VkDevice device)
{
    wait_until(device_idle_ns(device));
    return VK_SUCCESS;
}

#endif
