/* A layer that adds VK_KHR_performance_query to the real driver, and aborts when that is misused. A pass has
 * room for one counter. Each counts the draws, times its number from 1; the second is a percentage. */
#include "common.h"

#include <vulkan/vk_layer.h>

enum { SLOTS = 512 };
struct pool { uint32_t counter, draws[SLOTS], was_reset; };

static PFN_vkGetInstanceProcAddr instance_below;
static PFN_vkGetDeviceProcAddr device_below;
static PFN_vkEnumerateDeviceExtensionProperties extensions_below;
static VkInstance instance;
static VkDevice device;
static struct pool pools[64];
static uint32_t pool_count, *running;
static bool is_locked;

#define BELOW(name) ((PFN_##name)(device ? device_below(device, #name) : NULL) ?: (PFN_##name)instance_below(instance, #name))
#define OWN(handle) ((struct pool *)handle >= pools && (struct pool *)handle < pools + 64 ? (struct pool *)handle : NULL)

static void *chained(const void *next, VkStructureType type)
{
    const VkLayerDeviceCreateInfo *link = next;
    while (link && (link->sType != type || (type <= VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO && link->function))) link = link->pNext;
    return (void *)link;
}

static VkResult CreateInstance(const VkInstanceCreateInfo *info, void *allocator, VkInstance *made)
{
    VkLayerInstanceCreateInfo *link = chained(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    instance_below = link->u.pLayerInfo->pfnNextGetInstanceProcAddr, link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result = ((PFN_vkCreateInstance)instance_below(NULL, "vkCreateInstance"))(info, allocator, made);
    extensions_below = (PFN_vkEnumerateDeviceExtensionProperties)instance_below(*made, "vkEnumerateDeviceExtensionProperties");
    return instance = *made, result;
}

static VkResult CreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info, void *allocator, VkDevice *made)
{
    VkLayerDeviceCreateInfo *link = chained(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    device_below = link->u.pLayerInfo->pfnNextGetDeviceProcAddr, link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkDeviceCreateInfo own = *info;
    if (own.enabledExtensionCount && strstr(own.ppEnabledExtensionNames[own.enabledExtensionCount - 1], "performance_query")) {
        VkPhysicalDevicePerformanceQueryFeaturesKHR *features = chained(info->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PERFORMANCE_QUERY_FEATURES_KHR);
        require(features && features->performanceCounterQueryPools, "the feature is enabled");
        own.enabledExtensionCount--, features->performanceCounterQueryPools = false;
    }
    VkResult result = BELOW(vkCreateDevice)(physical, &own, allocator, made);
    return device = *made, result;
}

static VkResult EnumerateDeviceExtensionProperties(VkPhysicalDevice physical, const char *layer, uint32_t *count, VkExtensionProperties *all)
{
    extensions_below(physical, layer, count, all);
    if (all) strcpy(all[*count].extensionName, VK_KHR_PERFORMANCE_QUERY_EXTENSION_NAME);
    return ++*count, VK_SUCCESS;
}

static VkResult EnumeratePhysicalDeviceQueueFamilyPerformanceQueryCountersKHR(VkPhysicalDevice, uint32_t, uint32_t *count,
    VkPerformanceCounterKHR *counters, VkPerformanceCounterDescriptionKHR *abouts)
{
    for (int i = 0; i < 2 && counters; i++) {
        counters[i].scope = VK_PERFORMANCE_COUNTER_SCOPE_COMMAND_KHR, counters[i].storage = VK_PERFORMANCE_COUNTER_STORAGE_FLOAT64_KHR;
        counters[i].unit = i ? VK_PERFORMANCE_COUNTER_UNIT_PERCENTAGE_KHR : VK_PERFORMANCE_COUNTER_UNIT_GENERIC_KHR;
        if (abouts) strcpy(abouts[i].name, i ? "busy" : "ones");
    }
    return *count = 2, VK_SUCCESS;
}

static void GetPhysicalDeviceQueueFamilyPerformanceQueryPassesKHR(VkPhysicalDevice, const VkQueryPoolPerformanceCreateInfoKHR *info, uint32_t *passes)
{
    *passes = info->counterIndexCount;
}

static VkResult AcquireProfilingLockKHR(void) { return (is_locked = !getenv("FAKE_ERROR")) ? VK_SUCCESS : VK_TIMEOUT; }
static void ReleaseProfilingLockKHR(void) { is_locked = false; }

static VkResult CreateQueryPool(VkDevice, const VkQueryPoolCreateInfo *info, void *allocator, VkQueryPool *made)
{
    VkQueryPoolPerformanceCreateInfoKHR *own = chained(info->pNext, VK_STRUCTURE_TYPE_QUERY_POOL_PERFORMANCE_CREATE_INFO_KHR);
    if (!own) return BELOW(vkCreateQueryPool)(device, info, allocator, made);
    require(own->counterIndexCount == 1 && info->queryCount <= SLOTS, "a pool needs one pass");
    pools[pool_count].counter = *own->pCounterIndices + 1;
    return *made = (VkQueryPool)&pools[pool_count++], VK_SUCCESS;
}

static void DestroyQueryPool(VkDevice, VkQueryPool pool, void *allocator)
{
    if (!OWN(pool)) BELOW(vkDestroyQueryPool)(device, pool, allocator);
}

static void CmdResetQueryPool(VkCommandBuffer commands, VkQueryPool pool, uint32_t first, uint32_t count)
{
    if (!OWN(pool)) return BELOW(vkCmdResetQueryPool)(commands, pool, first, count);
    OWN(pool)->was_reset = true;
}

static void CmdBeginQuery(VkCommandBuffer commands, VkQueryPool pool, uint32_t slot, VkQueryControlFlags flags)
{
    if (!OWN(pool)) return BELOW(vkCmdBeginQuery)(commands, pool, slot, flags);
    require(is_locked && !running, "the lock is held, and queries do not nest");
    *(running = &OWN(pool)->draws[slot]) = 0;
}

static void CmdEndQuery(VkCommandBuffer commands, VkQueryPool pool, uint32_t slot)
{
    if (!OWN(pool)) return BELOW(vkCmdEndQuery)(commands, pool, slot);
    require(running == &OWN(pool)->draws[slot], "the running query is ended");
    running = NULL;
}

static void CmdDraw(VkCommandBuffer commands, uint32_t vertices, uint32_t instances, uint32_t first, uint32_t first_instance)
{
    if (running) ++*running;
    BELOW(vkCmdDraw)(commands, vertices, instances, first, first_instance);
}

static VkResult GetQueryPoolResults(VkDevice, VkQueryPool pool, uint32_t slot, uint32_t count, size_t bytes, void *data, VkDeviceSize stride, VkFlags flags)
{
    if (!OWN(pool)) return BELOW(vkGetQueryPoolResults)(device, pool, slot, count, bytes, data, stride, flags);
    require(!flags && OWN(pool)->was_reset, "results are read with no flag, from a pool that was reset");
    return *(double *)data = OWN(pool)->draws[slot] * OWN(pool)->counter, VK_SUCCESS;
}

#define HOOK(hook) if (same_text(name, "vk" #hook)) return (PFN_vkVoidFunction)hook;

PFN_vkVoidFunction vkGetDeviceProcAddr(VkDevice handle, const char *name)
{
    HOOK(AcquireProfilingLockKHR) HOOK(ReleaseProfilingLockKHR) HOOK(CreateQueryPool) HOOK(DestroyQueryPool) HOOK(CmdResetQueryPool)
    HOOK(CmdBeginQuery) HOOK(CmdEndQuery) HOOK(CmdDraw) HOOK(GetQueryPoolResults)
    return same_text(name, "vkGetDeviceProcAddr") ? (PFN_vkVoidFunction)vkGetDeviceProcAddr : device_below(handle, name);
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance handle, const char *name)
{
    HOOK(CreateInstance) HOOK(CreateDevice) HOOK(EnumerateDeviceExtensionProperties)
    HOOK(EnumeratePhysicalDeviceQueueFamilyPerformanceQueryCountersKHR) HOOK(GetPhysicalDeviceQueueFamilyPerformanceQueryPassesKHR)
    return instance_below ? instance_below(handle, name) : NULL;
}
