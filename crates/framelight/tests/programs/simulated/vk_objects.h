/* What every part of the simulated Vulkan driver needs. A handle is a pointer to the driver's structure. */
#ifndef VK_OBJECTS_H
#define VK_OBJECTS_H

#include "gpu.h"
#include "vk_latency.h"

#include <pthread.h>
#include <vulkan/vk_icd.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

/* The timestamp counter runs at 100 MHz, as AMD's does. */
enum { QUEUES = 2, NS_PER_TICK = 10 };

/* The loader owns the first word of each dispatchable object. */
struct VkQueue_T {
    VK_LOADER_DATA loader;
    struct gpu_queue gpu;
    /* The batch that is being played has suspended a render pass. */
    bool is_suspended;
};

struct VkDevice_T {
    VK_LOADER_DATA loader;
    struct VkQueue_T queues[QUEUES];
    /* A bit for each of the driver's extensions. */
    uint32_t enabled_extensions;
    bool acquire_blocks;
    bool latency_sleep_blocks;
    bool is_group;
    int query_pools;
    /* When low-latency pacing last let a frame begin, and how long a frame then took to be presented. */
    int64_t frame_start_ns;
    int64_t frame_cpu_ns;
};

static struct {
    bool calibrates;
    bool loses_timestamps;
    int gpus;
    int most_query_pools;
    int64_t submit_ns;
} settings;

__attribute__((constructor)) static void read_vulkan_settings(void)
{
    settings.calibrates = !setting_is_other("SIMULATED_CALIBRATION", "on", "off");
    settings.loses_timestamps = setting_is_other("SIMULATED_TIMESTAMPS", "written", "lost");
    settings.gpus = setting_is_other("SIMULATED_GPUS", "1", "2") ? 2 : 1;
    settings.most_query_pools = number_setting("SIMULATED_QUERY_POOLS", INT32_MAX);
    settings.submit_ns = 1000 * number_setting("SIMULATED_SUBMIT_US", 0);
}

/* How many objects have been made that cost a real driver a call of the kernel. A test program can read it. */
_Atomic long simulated_kernel_objects;

/* It guards every time that the driver keeps, and is never held during a sleep. */
static pthread_mutex_t driver_lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_driver(void) { pthread_mutex_lock(&driver_lock); }

static void unlock_driver(void) { pthread_mutex_unlock(&driver_lock); }

static uint64_t gpu_ticks(int64_t time_ns) { return gpu_clock_ns(time_ns) / NS_PER_TICK; }

static int64_t device_idle_ns(VkDevice device)
{
    int64_t idle_ns = 0;
    for (int i = 0; i < QUEUES; i++)
        idle_ns = later(idle_ns, device->queues[i].gpu.idle_ns);
    return idle_ns;
}

static void *find_in_chain(const void *chain, VkStructureType type)
{
    VkBaseOutStructure *link = (VkBaseOutStructure *)chain;
    while (link && link->sType != type)
        link = link->pNext;
    return link;
}

/* Vulkan's way to return a list: its length if `out` is null, and otherwise as much as there is room for. */
static VkResult return_list(const void *items, uint32_t length, size_t item_size, uint32_t *count, void *out)
{
    if (!out || *count > length)
        *count = length;
    if (out)
        memcpy(out, items, *count * item_size);
    return *count < length ? VK_INCOMPLETE : VK_SUCCESS;
}

#define RETURN_ARRAY(array, count, out) return_list(array, COUNT_OF(array), sizeof(array)[0], count, out)

/* For objects that own nothing else. */
static void destroy_object(void *parent, void *object, const VkAllocationCallbacks *allocator)
{
    free(object);
}

#endif
