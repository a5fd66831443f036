/* The least Vulkan that the simulated driver needs: a device with two queues, command buffers and a window. */
#ifndef VK_BARE_H
#define VK_BARE_H

#include "common.h"

#include <vulkan/vulkan.h>

#define CHECK(call) require((call) == VK_SUCCESS, #call)

/* Of VK_KHR_internally_synchronized_queues. */
enum { INTERNALLY_SYNCHRONIZED = 1 << 2 };
/* What the simulated GPU does in a microsecond. */
enum { VERTICES_PER_US = 100, WORKGROUPS_PER_US = 100 };

static struct {
    VkInstance instance;
    VkDevice device;
    VkQueue queues[2];
    VkCommandPool pool;
    VkSwapchainKHR swapchain;
    VkFence acquired;
    PFN_vkCmdBeginDebugUtilsLabelEXT begin_label;
    PFN_vkCmdEndDebugUtilsLabelEXT end_label;
} vk;

static inline void *device_function(const char *name)
{
    void *function = vkGetDeviceProcAddr(vk.device, name);
    require(function != NULL, name);
    return function;
}

static inline VkCommandPool new_pool(void)
{
    const VkCommandPoolCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
        .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
    };
    VkCommandPool pool;
    CHECK(vkCreateCommandPool(vk.device, &info, NULL, &pool));
    return pool;
}

static inline VkFence new_fence(void)
{
    const VkFenceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    VkFence fence;
    CHECK(vkCreateFence(vk.device, &info, NULL, &fence));
    return fence;
}

static inline void open_instance(void)
{
    const char *const extensions[] = {"VK_KHR_surface", "VK_EXT_headless_surface", "VK_EXT_debug_utils"};
    const VkInstanceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pApplicationInfo = &(VkApplicationInfo){.apiVersion = VK_API_VERSION_1_2},
        .enabledExtensionCount = COUNT_OF(extensions),
        .ppEnabledExtensionNames = extensions,
    };
    CHECK(vkCreateInstance(&info, NULL, &vk.instance));
}

/* The device has all of the driver's GPUs. */
static inline void open_device(VkDeviceQueueCreateFlags queue_flags)
{
    VkPhysicalDeviceGroupProperties group = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_GROUP_PROPERTIES};
    CHECK(vkEnumeratePhysicalDeviceGroups(vk.instance, &(uint32_t){1}, &group));
    const VkDeviceGroupDeviceCreateInfo gpus = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_GROUP_DEVICE_CREATE_INFO,
        .physicalDeviceCount = group.physicalDeviceCount,
        .pPhysicalDevices = group.physicalDevices,
    };
    const VkDeviceQueueCreateInfo queues = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
        .flags = queue_flags,
        .queueCount = COUNT_OF(vk.queues),
        .pQueuePriorities = (float[]){1, 1},
    };
    const char *const extensions[] = {"VK_KHR_swapchain", "VK_KHR_dynamic_rendering",
                                      "VK_KHR_internally_synchronized_queues", "VK_EXT_unheard_of"};
    const VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &gpus,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queues,
        .enabledExtensionCount = COUNT_OF(extensions),
        .ppEnabledExtensionNames = extensions,
    };
    CHECK(vkCreateDevice(group.physicalDevices[0], &info, NULL, &vk.device));
    for (uint32_t i = 0; i < COUNT_OF(vk.queues); i++) {
        const VkDeviceQueueInfo2 queue = {
            .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_INFO_2,
            .flags = queue_flags,
            .queueIndex = i,
        };
        vkGetDeviceQueue2(vk.device, &queue, &vk.queues[i]);
    }
    vk.pool = new_pool();
    vk.begin_label = device_function("vkCmdBeginDebugUtilsLabelEXT");
    vk.end_label = device_function("vkCmdEndDebugUtilsLabelEXT");
}

static inline void open_window(void)
{
    const VkHeadlessSurfaceCreateInfoEXT headless = {.sType = VK_STRUCTURE_TYPE_HEADLESS_SURFACE_CREATE_INFO_EXT};
    VkSwapchainCreateInfoKHR info = {
        .sType = VK_STRUCTURE_TYPE_SWAPCHAIN_CREATE_INFO_KHR,
        .minImageCount = 3,
        .presentMode = VK_PRESENT_MODE_IMMEDIATE_KHR,
    };
    CHECK(vkCreateHeadlessSurfaceEXT(vk.instance, &headless, NULL, &info.surface));
    CHECK(vkCreateSwapchainKHR(vk.device, &info, NULL, &vk.swapchain));
    vk.acquired = new_fence();
}

static inline void present(void)
{
    uint32_t image;
    CHECK(vkResetFences(vk.device, 1, &vk.acquired));
    CHECK(vkAcquireNextImageKHR(vk.device, vk.swapchain, UINT64_MAX, VK_NULL_HANDLE, vk.acquired, &image));
    const VkPresentInfoKHR info = {
        .sType = VK_STRUCTURE_TYPE_PRESENT_INFO_KHR,
        .swapchainCount = 1,
        .pSwapchains = &vk.swapchain,
        .pImageIndices = &image,
    };
    CHECK(vkQueuePresentKHR(vk.queues[0], &info));
}

/* Allocates a buffer, and begins it. */
static inline VkCommandBuffer begin_buffer(VkCommandPool pool, VkCommandBufferLevel level,
                                           VkCommandBufferUsageFlags flags)
{
    const VkCommandBufferAllocateInfo request = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = pool,
        .level = level,
        .commandBufferCount = 1,
    };
    VkCommandBuffer buffer;
    CHECK(vkAllocateCommandBuffers(vk.device, &request, &buffer));
    const VkCommandBufferBeginInfo begin = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO,
        .flags = flags,
        .pInheritanceInfo = &(VkCommandBufferInheritanceInfo){VK_STRUCTURE_TYPE_COMMAND_BUFFER_INHERITANCE_INFO},
    };
    CHECK(vkBeginCommandBuffer(buffer, &begin));
    return buffer;
}

static inline void begin_label(VkCommandBuffer buffer, const char *name)
{
    const VkDebugUtilsLabelEXT label = {.sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, .pLabelName = name};
    vk.begin_label(buffer, &label);
}

/* A label round a dispatch that takes exactly this long. */
static inline void labelled_work(VkCommandBuffer buffer, const char *name, uint32_t us)
{
    begin_label(buffer, name);
    vkCmdDispatch(buffer, us * WORKGROUPS_PER_US, 1, 1);
    vk.end_label(buffer);
}

static inline void submit(VkQueue queue, uint32_t count, const VkCommandBuffer *buffers, VkFence fence)
{
    const VkSubmitInfo batch = {
        .sType = VK_STRUCTURE_TYPE_SUBMIT_INFO,
        .commandBufferCount = count,
        .pCommandBuffers = buffers,
    };
    CHECK(vkQueueSubmit(queue, 1, &batch, fence));
}

static inline void submit_and_wait(VkQueue queue, uint32_t count, const VkCommandBuffer *buffers, VkFence fence)
{
    submit(queue, count, buffers, fence);
    CHECK(vkWaitForFences(vk.device, 1, &fence, VK_TRUE, UINT64_MAX));
    CHECK(vkResetFences(vk.device, 1, &fence));
}

#endif
