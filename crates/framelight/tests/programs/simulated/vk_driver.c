/* A simulated Vulkan driver: the loader's interface, the instance and the device. It has the entry points
 * that vk_game.c, vk_hazards.c and a layer's timestamps need, and no others. */
#include "vk_commands.h"
#include "vk_present.h"

struct VkPhysicalDevice_T {
    VK_LOADER_DATA loader;
};

struct VkInstance_T {
    VK_LOADER_DATA loader;
    struct VkPhysicalDevice_T physical[2];
};

static const VkExtensionProperties INSTANCE_EXTENSIONS[] = {
    {VK_KHR_SURFACE_EXTENSION_NAME, 25},
    {VK_EXT_DEBUG_UTILS_EXTENSION_NAME, 2},
    {VK_EXT_HEADLESS_SURFACE_EXTENSION_NAME, 1},
    {VK_KHR_GET_PHYSICAL_DEVICE_PROPERTIES_2_EXTENSION_NAME, 2},
};

enum extension {
    SWAPCHAIN,
    CALIBRATED_TIMESTAMPS,
    LOW_LATENCY,
    ANTI_LAG,
    DISPLAY_TIMING,
    DYNAMIC_RENDERING,
    SYNCHRONIZED_QUEUES,
    UNHEARD_OF,
    CORE,
};

static const VkExtensionProperties DEVICE_EXTENSIONS[] = {
    [SWAPCHAIN] = {VK_KHR_SWAPCHAIN_EXTENSION_NAME, 70},
    [CALIBRATED_TIMESTAMPS] = {VK_EXT_CALIBRATED_TIMESTAMPS_EXTENSION_NAME, 2},
    [LOW_LATENCY] = {VK_NV_LOW_LATENCY_2_EXTENSION_NAME, 2},
    [ANTI_LAG] = {VK_AMD_ANTI_LAG_EXTENSION_NAME, 1},
    [DISPLAY_TIMING] = {VK_GOOGLE_DISPLAY_TIMING_EXTENSION_NAME, 1},
    [DYNAMIC_RENDERING] = {VK_KHR_DYNAMIC_RENDERING_EXTENSION_NAME, 1},
    [SYNCHRONIZED_QUEUES] = {"VK_KHR_internally_synchronized_queues", 1},
    [UNHEARD_OF] = {"VK_EXT_unheard_of", 1},
};

static bool is_offered(enum extension extension)
{
    if (extension == DISPLAY_TIMING)
        return display.tells_timing;
    return extension != CALIBRATED_TIMESTAMPS || settings.calibrates;
}

/* For the calls that have no bearing on time. It ignores its arguments, whatever they are. */
static VkResult do_nothing(void) { return VK_SUCCESS; }

static VkResult create_empty_object(void *parent, const void *info, const VkAllocationCallbacks *allocator,
                                    void **made)
{
    *made = allocate(1);
    return VK_SUCCESS;
}

static VkResult create_compute_pipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                         const VkComputePipelineCreateInfo *infos,
                                         const VkAllocationCallbacks *allocator, VkPipeline *made)
{
    for (uint32_t i = 0; i < count; i++)
        made[i] = allocate(1);
    return VK_SUCCESS;
}

/* The instance. */

static VkResult enumerate_instance_version(uint32_t *version)
{
    *version = VK_API_VERSION_1_2;
    return VK_SUCCESS;
}

static VkResult enumerate_instance_extensions(const char *layer, uint32_t *count, VkExtensionProperties *out)
{
    return RETURN_ARRAY(INSTANCE_EXTENSIONS, count, out);
}

static VkResult create_instance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator,
                                VkInstance *made)
{
    VkInstance instance = allocate(sizeof *instance);
    set_loader_magic_value(instance);
    for (int i = 0; i < settings.gpus; i++)
        set_loader_magic_value(&instance->physical[i]);
    *made = instance;
    return VK_SUCCESS;
}

static void destroy_instance_or_device(void *object, const VkAllocationCallbacks *allocator) { free(object); }

static VkResult enumerate_physical_devices(VkInstance instance, uint32_t *count, VkPhysicalDevice *out)
{
    const VkPhysicalDevice devices[] = {&instance->physical[0], &instance->physical[1]};
    return return_list(devices, settings.gpus, sizeof *out, count, out);
}

static VkResult enumerate_groups(VkInstance instance, uint32_t *count, VkPhysicalDeviceGroupProperties *out)
{
    *count = 1;
    if (!out)
        return VK_SUCCESS;
    out->physicalDeviceCount = settings.gpus;
    return enumerate_physical_devices(instance, &out->physicalDeviceCount, out->physicalDevices);
}

/* The physical device. */

static void get_properties(VkPhysicalDevice physical, VkPhysicalDeviceProperties *properties)
{
    *properties = (VkPhysicalDeviceProperties){
        .apiVersion = VK_API_VERSION_1_2,
        .driverVersion = 1,
        .deviceType = VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU,
        .deviceName = "Simulated GPU 1000",
        .limits.maxImageDimension2D = 16384,
        .limits.maxMemoryAllocationCount = 4096,
        .limits.maxComputeWorkGroupCount = {INT32_MAX, 65535, 65535},
        .limits.maxComputeWorkGroupSize = {1024, 1024, 64},
        .limits.maxComputeWorkGroupInvocations = 1024,
        .limits.minMemoryMapAlignment = 16,
        .limits.nonCoherentAtomSize = 16,
        .limits.timestampComputeAndGraphics = VK_TRUE,
        .limits.timestampPeriod = NS_PER_TICK,
    };
}

static void get_properties2(VkPhysicalDevice physical, VkPhysicalDeviceProperties2 *properties)
{
    get_properties(physical, &properties->properties);
    VkPhysicalDeviceVulkan12Properties *core =
        find_in_chain(properties->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_PROPERTIES);
    if (core)
        core->maxTimelineSemaphoreValueDifference = UINT64_MAX;
}

static void get_features(VkPhysicalDevice physical, VkPhysicalDeviceFeatures *features)
{
    *features = (VkPhysicalDeviceFeatures){0};
}

static void get_features2(VkPhysicalDevice physical, VkPhysicalDeviceFeatures2 *features)
{
    get_features(physical, &features->features);
    VkPhysicalDeviceVulkan12Features *core =
        find_in_chain(features->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES);
    if (core) {
        core->timelineSemaphore = VK_TRUE;
        core->hostQueryReset = VK_TRUE;
    }
    VkPhysicalDeviceAntiLagFeaturesAMD *anti_lag =
        find_in_chain(features->pNext, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ANTI_LAG_FEATURES_AMD);
    if (anti_lag)
        anti_lag->antiLag = VK_TRUE;
}

static void get_queue_families(VkPhysicalDevice physical, uint32_t *count, VkQueueFamilyProperties *out)
{
    const VkQueueFamilyProperties families[] = {{
        .queueFlags = VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT,
        .queueCount = QUEUES,
        .timestampValidBits = 64,
        .minImageTransferGranularity = {1, 1, 1},
    }};
    RETURN_ARRAY(families, count, out);
}

static void get_memory_properties(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *memory)
{
    *memory = (VkPhysicalDeviceMemoryProperties){
        .memoryTypeCount = 1,
        .memoryTypes[0].propertyFlags = VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT |
                                        VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT |
                                        VK_MEMORY_PROPERTY_HOST_COHERENT_BIT,
        .memoryHeapCount = 1,
        .memoryHeaps[0] = {1024 * MIB, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT},
    };
}

static void get_format_properties(VkPhysicalDevice physical, VkFormat format, VkFormatProperties *properties)
{
    *properties = (VkFormatProperties){
        .optimalTilingFeatures = VK_FORMAT_FEATURE_COLOR_ATTACHMENT_BIT | VK_FORMAT_FEATURE_TRANSFER_DST_BIT,
    };
}

static VkResult get_image_format_properties(VkPhysicalDevice physical, VkFormat format, VkImageType type,
                                            VkImageTiling tiling, VkImageUsageFlags usage,
                                            VkImageCreateFlags flags, VkImageFormatProperties *properties)
{
    *properties = (VkImageFormatProperties){
        .maxExtent = {SCREEN_WIDTH, SCREEN_HEIGHT, 1},
        .maxMipLevels = 1,
        .maxArrayLayers = 1,
        .sampleCounts = VK_SAMPLE_COUNT_1_BIT,
        .maxResourceSize = 1024 * MIB,
    };
    return VK_SUCCESS;
}

static void get_sparse_format_properties(VkPhysicalDevice physical, VkFormat format, VkImageType type,
                                         VkSampleCountFlagBits samples, VkImageUsageFlags usage,
                                         VkImageTiling tiling, uint32_t *count,
                                         VkSparseImageFormatProperties *out)
{
    *count = 0;
}

static VkResult get_time_domains(VkPhysicalDevice physical, uint32_t *count, VkTimeDomainEXT *out)
{
    const VkTimeDomainEXT domains[] = {VK_TIME_DOMAIN_DEVICE_EXT, VK_TIME_DOMAIN_CLOCK_MONOTONIC_EXT};
    return RETURN_ARRAY(domains, count, out);
}

static VkResult enumerate_device_extensions(VkPhysicalDevice physical, const char *layer, uint32_t *count,
                                            VkExtensionProperties *out)
{
    VkExtensionProperties offered[CORE];
    uint32_t length = 0;
    for (int i = 0; i < CORE; i++) {
        if (is_offered(i))
            offered[length++] = DEVICE_EXTENSIONS[i];
    }
    return return_list(offered, length, sizeof *out, count, out);
}

/* The device. */

/* Zero for an extension that is not offered. */
static uint32_t extension_bit(const char *name)
{
    for (uint32_t i = 0; i < CORE; i++) {
        if (is_offered(i) && same_text(DEVICE_EXTENSIONS[i].extensionName, name))
            return 1u << i;
    }
    return 0;
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *made)
{
    uint32_t enabled = 1u << CORE;
    for (uint32_t i = 0; i < info->enabledExtensionCount; i++) {
        uint32_t bit = extension_bit(info->ppEnabledExtensionNames[i]);
        if (bit == 0)
            return VK_ERROR_EXTENSION_NOT_PRESENT;
        enabled |= bit;
    }
    VkDevice device = allocate(sizeof *device);
    set_loader_magic_value(device);
    for (int i = 0; i < QUEUES; i++)
        set_loader_magic_value(&device->queues[i]);
    device->enabled_extensions = enabled;
    const VkDeviceGroupDeviceCreateInfo *group =
        find_in_chain(info->pNext, VK_STRUCTURE_TYPE_DEVICE_GROUP_DEVICE_CREATE_INFO);
    device->is_group = group && group->physicalDeviceCount > 1;
    device->acquire_blocks = !setting_is_other("SIMULATED_ACQUIRE", "blocks", "returns");
    device->latency_sleep_blocks = setting_is_other("SIMULATED_LATENCY_SLEEP", "returns", "blocks");
    *made = device;
    return VK_SUCCESS;
}

static void get_device_queue(VkDevice device, uint32_t family, uint32_t index, VkQueue *queue)
{
    require(family == 0 && index < QUEUES, "the queue exists");
    *queue = &device->queues[index];
}

static void get_device_queue2(VkDevice device, const VkDeviceQueueInfo2 *info, VkQueue *queue)
{
    get_device_queue(device, info->queueFamilyIndex, info->queueIndex, queue);
}

/* The lookups. */

static PFN_vkVoidFunction get_device_proc_addr(VkDevice device, const char *name);

static const struct {
    const char *name;
    void *function;
} INSTANCE_FUNCTIONS[] = {
    {"vkCreateDevice", create_device},
    {"vkCreateHeadlessSurfaceEXT", create_empty_object},
    {"vkCreateInstance", create_instance},
    {"vkDestroyInstance", destroy_instance_or_device},
    {"vkDestroySurfaceKHR", destroy_object},
    {"vkEnumerateDeviceExtensionProperties", enumerate_device_extensions},
    {"vkEnumerateInstanceExtensionProperties", enumerate_instance_extensions},
    {"vkEnumerateInstanceVersion", enumerate_instance_version},
    {"vkEnumeratePhysicalDeviceGroups", enumerate_groups},
    {"vkEnumeratePhysicalDevices", enumerate_physical_devices},
    {"vkGetPhysicalDeviceCalibrateableTimeDomainsEXT", get_time_domains},
    {"vkGetPhysicalDeviceFeatures", get_features},
    {"vkGetPhysicalDeviceFeatures2", get_features2},
    {"vkGetPhysicalDeviceFeatures2KHR", get_features2},
    {"vkGetPhysicalDeviceFormatProperties", get_format_properties},
    {"vkGetPhysicalDeviceImageFormatProperties", get_image_format_properties},
    {"vkGetPhysicalDeviceMemoryProperties", get_memory_properties},
    {"vkGetPhysicalDeviceProperties", get_properties},
    {"vkGetPhysicalDeviceProperties2", get_properties2},
    {"vkGetPhysicalDeviceProperties2KHR", get_properties2},
    {"vkGetPhysicalDeviceQueueFamilyProperties", get_queue_families},
    {"vkGetPhysicalDeviceSparseImageFormatProperties", get_sparse_format_properties},
    {"vkGetPhysicalDeviceSurfaceCapabilitiesKHR", get_surface_capabilities},
    {"vkGetPhysicalDeviceSurfaceFormatsKHR", get_surface_formats},
    {"vkGetPhysicalDeviceSurfacePresentModesKHR", get_surface_present_modes},
    {"vkGetPhysicalDeviceSurfaceSupportKHR", get_surface_support},
};

static const struct {
    const char *name;
    void *function;
    enum extension extension;
} DEVICE_FUNCTIONS[] = {
    {"vkAcquireNextImageKHR", acquire_next_image, SWAPCHAIN},
    {"vkAllocateCommandBuffers", allocate_command_buffers, CORE},
    {"vkAllocateMemory", allocate_memory, CORE},
    {"vkAntiLagUpdateAMD", anti_lag_update, ANTI_LAG},
    {"vkBeginCommandBuffer", begin_command_buffer, CORE},
    {"vkBindBufferMemory", bind_buffer_memory, CORE},
    {"vkCmdBeginDebugUtilsLabelEXT", do_nothing, CORE},
    {"vkCmdBeginRenderingKHR", cmd_begin_rendering, DYNAMIC_RENDERING},
    {"vkCmdBeginRenderingUnheardOfEXT", cmd_begin_rendering, UNHEARD_OF},
    {"vkCmdBindPipeline", do_nothing, CORE},
    {"vkCmdCopyBuffer", cmd_copy_buffer, CORE},
    {"vkCmdCopyBufferToImage", do_nothing, CORE},
    {"vkCmdCopyQueryPoolResults", cmd_copy_query_pool_results, CORE},
    {"vkCmdDispatch", cmd_dispatch, CORE},
    {"vkCmdDraw", cmd_draw, CORE},
    {"vkCmdDrawUnheardOfEXT", cmd_draw_unheard_of, UNHEARD_OF},
    {"vkCmdEndDebugUtilsLabelEXT", do_nothing, CORE},
    {"vkCmdEndRenderingKHR", cmd_end_rendering, DYNAMIC_RENDERING},
    {"vkCmdEndRenderingUnheardOfEXT", cmd_end_rendering, UNHEARD_OF},
    {"vkCmdExecuteCommands", cmd_execute_commands, CORE},
    {"vkCmdFillBuffer", do_nothing, CORE},
    {"vkCmdLeavePassUnheardOfEXT", cmd_end_rendering, UNHEARD_OF},
    {"vkCmdPipelineBarrier", do_nothing, CORE},
    {"vkCmdResetQueryPool", cmd_reset_query_pool, CORE},
    {"vkCmdSetScissor", do_nothing, CORE},
    {"vkCmdWriteTimestamp", cmd_write_timestamp, CORE},
    {"vkCreateBuffer", create_buffer, CORE},
    {"vkCreateCommandPool", create_command_pool, CORE},
    {"vkCreateComputePipelines", create_compute_pipelines, CORE},
    {"vkCreateFence", create_fence, CORE},
    {"vkCreatePipelineLayout", create_empty_object, CORE},
    {"vkCreateQueryPool", create_query_pool, CORE},
    {"vkCreateSemaphore", create_semaphore, CORE},
    {"vkCreateShaderModule", create_empty_object, CORE},
    {"vkCreateSwapchainKHR", create_swapchain, SWAPCHAIN},
    {"vkDestroyBuffer", destroy_object, CORE},
    {"vkDestroyCommandPool", destroy_command_pool, CORE},
    {"vkDestroyDevice", destroy_instance_or_device, CORE},
    {"vkDestroyFence", destroy_object, CORE},
    {"vkDestroyPipeline", destroy_object, CORE},
    {"vkDestroyPipelineLayout", destroy_object, CORE},
    {"vkDestroyQueryPool", destroy_object, CORE},
    {"vkDestroySemaphore", destroy_object, CORE},
    {"vkDestroyShaderModule", destroy_object, CORE},
    {"vkDestroySwapchainKHR", destroy_object, SWAPCHAIN},
    {"vkDeviceWaitIdle", device_wait_idle, CORE},
    {"vkEndCommandBuffer", do_nothing, CORE},
    {"vkFreeCommandBuffers", free_command_buffers, CORE},
    {"vkFreeMemory", destroy_object, CORE},
    {"vkGetBufferMemoryRequirements", get_buffer_memory_requirements, CORE},
    {"vkGetCalibratedTimestampsEXT", get_calibrated_timestamps, CALIBRATED_TIMESTAMPS},
    {"vkGetDeviceProcAddr", get_device_proc_addr, CORE},
    {"vkGetDeviceQueue", get_device_queue, CORE},
    {"vkGetDeviceQueue2", get_device_queue2, CORE},
    {"vkGetFenceStatus", get_fence_status, CORE},
    {"vkGetPastPresentationTimingGOOGLE", get_past_presentation_timing, DISPLAY_TIMING},
    {"vkGetQueryPoolResults", get_query_pool_results, CORE},
    {"vkGetRefreshCycleDurationGOOGLE", get_refresh_cycle_duration, DISPLAY_TIMING},
    {"vkGetSemaphoreCounterValue", get_semaphore_counter_value, CORE},
    {"vkGetSwapchainImagesKHR", get_swapchain_images, SWAPCHAIN},
    {"vkLatencySleepNV", latency_sleep, LOW_LATENCY},
    {"vkMapMemory", map_memory, CORE},
    {"vkQueuePresentKHR", queue_present, SWAPCHAIN},
    {"vkQueueSubmit", queue_submit, CORE},
    {"vkQueueWaitIdle", queue_wait_idle, CORE},
    {"vkResetCommandBuffer", do_nothing, CORE},
    {"vkResetCommandPool", do_nothing, CORE},
    {"vkResetFences", reset_fences, CORE},
    {"vkResetQueryPool", reset_query_pool, CORE},
    {"vkSetLatencySleepModeNV", set_latency_sleep_mode, LOW_LATENCY},
    {"vkSignalSemaphore", signal_semaphore, CORE},
    {"vkUnmapMemory", do_nothing, CORE},
    {"vkWaitForFences", wait_for_fences, CORE},
    {"vkWaitSemaphores", wait_semaphores, CORE},
};

static PFN_vkVoidFunction find_device_function(const char *name, uint32_t extensions)
{
    for (size_t i = 0; i < COUNT_OF(DEVICE_FUNCTIONS); i++) {
        bool is_enabled = extensions & 1u << DEVICE_FUNCTIONS[i].extension;
        if (is_enabled && same_text(DEVICE_FUNCTIONS[i].name, name))
            return DEVICE_FUNCTIONS[i].function;
    }
    return NULL;
}

static PFN_vkVoidFunction get_device_proc_addr(VkDevice device, const char *name)
{
    return find_device_function(name, device->enabled_extensions);
}

PFN_vkVoidFunction vk_icdGetInstanceProcAddr(VkInstance instance, const char *name)
{
    for (size_t i = 0; i < COUNT_OF(INSTANCE_FUNCTIONS); i++) {
        if (same_text(INSTANCE_FUNCTIONS[i].name, name))
            return INSTANCE_FUNCTIONS[i].function;
    }
    return find_device_function(name, UINT32_MAX);
}

PFN_vkVoidFunction vk_icdGetPhysicalDeviceProcAddr(VkInstance instance, const char *name)
{
    return strstr(name, "vkGetPhysicalDevice") ? vk_icdGetInstanceProcAddr(instance, name) : NULL;
}

VkResult vk_icdNegotiateLoaderICDInterfaceVersion(uint32_t *version)
{
    if (*version > 5)
        *version = 5;
    return VK_SUCCESS;
}
