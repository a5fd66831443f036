/* Makes and destroys the Vulkan game's objects. */
#ifndef VK_RENDERER_H
#define VK_RENDERER_H

#include "game.h"
#include "vk_latency.h"

#define CHECK(call) require((call) == VK_SUCCESS, #call)
#define DEVICE_FUNCTION(name) ((PFN_##name)vkGetDeviceProcAddr(vk.device, #name))

enum { MOST_IMAGES = 8, MOST_QUEUES = 2 };

/* Each buffer has a pool of its own, so that any thread can record it. */
struct commands {
    VkCommandPool pool;
    VkCommandBuffer buffer;
};

struct buffer {
    VkBuffer handle;
    VkDeviceMemory memory;
};

/* What a frame in flight needs. */
struct slot {
    struct commands scene[MOST_QUEUES];
    struct commands to_screen;
    struct buffer staging;
    VkSemaphore acquired;
    VkFence done;
};

static struct {
    VkInstance instance;
    VkSurfaceKHR surface;
    VkPhysicalDevice physical;
    VkDevice device;
    /* The first one presents. */
    VkQueue queues[MOST_QUEUES];
    VkPipelineLayout layout;
    VkPipeline pipeline;
    VkSwapchainKHR swapchain;
    VkImage images[MOST_IMAGES];
    VkSemaphore rendered[MOST_IMAGES];
    struct slot slots[MOST_IN_FLIGHT];
    struct buffer assets[LOADING_FRAMES];
    /* Passes the work from one queue to the other. */
    VkSemaphore chain;
    VkSemaphore reflex;
    PFN_vkLatencySleepNV latency_sleep;
    PFN_vkAntiLagUpdateAMD anti_lag_update;
    PFN_vkGetPastPresentationTimingGOOGLE get_past_timing;
} vk;

/* The SPIR-V of a compute shader that does nothing, an instruction to a line. */
static const uint32_t EMPTY_SHADER[] = {
    0x07230203, 0x00010000, 0, 5, 0,       /* the header */
    0x00020011, 1,                         /* OpCapability Shader */
    0x0003000e, 0, 1,                      /* OpMemoryModel Logical GLSL450 */
    0x0005000f, 5, 1, 0x6e69616d, 0,       /* OpEntryPoint GLCompute %1 "main" */
    0x00060010, 1, 17, 1, 1, 1,            /* OpExecutionMode %1 LocalSize 1 1 1 */
    0x00020013, 2,                         /* %2 = OpTypeVoid */
    0x00030021, 3, 2,                      /* %3 = OpTypeFunction %2 */
    0x00050036, 2, 1, 0, 3,                /* %1 = OpFunction %2 None %3 */
    0x000200f8, 4,                         /* %4 = OpLabel */
    0x000100fd,                            /* OpReturn */
    0x00010038,                            /* OpFunctionEnd */
};

static void create_instance(void)
{
    const char *const extensions[] = {VK_KHR_SURFACE_EXTENSION_NAME, VK_EXT_HEADLESS_SURFACE_EXTENSION_NAME};
    const VkApplicationInfo application = {
        .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
        .apiVersion = VK_API_VERSION_1_2,
    };
    const VkInstanceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pApplicationInfo = &application,
        .enabledExtensionCount = COUNT_OF(extensions),
        .ppEnabledExtensionNames = extensions,
    };
    CHECK(vkCreateInstance(&info, NULL, &vk.instance));

    uint32_t count = 1;
    CHECK(vkEnumeratePhysicalDevices(vk.instance, &count, &vk.physical));
    const VkHeadlessSurfaceCreateInfoEXT surface = {
        .sType = VK_STRUCTURE_TYPE_HEADLESS_SURFACE_CREATE_INFO_EXT,
    };
    CHECK(vkCreateHeadlessSurfaceEXT(vk.instance, &surface, NULL, &vk.surface));
}

static void create_device(void)
{
    const char *extensions[3] = {VK_KHR_SWAPCHAIN_EXTENSION_NAME};
    uint32_t extension_count = 1;
    if (game.limiter == LIMITER_REFLEX)
        extensions[extension_count++] = VK_NV_LOW_LATENCY_2_EXTENSION_NAME;
    if (game.limiter == LIMITER_ANTI_LAG)
        extensions[extension_count++] = VK_AMD_ANTI_LAG_EXTENSION_NAME;
    if (game.reads_timing)
        extensions[extension_count++] = VK_GOOGLE_DISPLAY_TIMING_EXTENSION_NAME;

    VkPhysicalDeviceAntiLagFeaturesAMD anti_lag = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_ANTI_LAG_FEATURES_AMD,
        .antiLag = VK_TRUE,
    };
    const VkPhysicalDeviceVulkan12Features features = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES,
        .pNext = game.limiter == LIMITER_ANTI_LAG ? &anti_lag : NULL,
        .timelineSemaphore = VK_TRUE,
    };
    const float priorities[MOST_QUEUES] = {1, 1};
    const VkDeviceQueueCreateInfo queues = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
        .queueCount = game.queues,
        .pQueuePriorities = priorities,
    };
    const VkDeviceCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &features,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &queues,
        .enabledExtensionCount = extension_count,
        .ppEnabledExtensionNames = extensions,
    };
    CHECK(vkCreateDevice(vk.physical, &info, NULL, &vk.device));

    for (int i = 0; i < game.queues; i++)
        vkGetDeviceQueue(vk.device, 0, i, &vk.queues[i]);
    vk.latency_sleep = DEVICE_FUNCTION(vkLatencySleepNV);
    vk.anti_lag_update = DEVICE_FUNCTION(vkAntiLagUpdateAMD);
    vk.get_past_timing = DEVICE_FUNCTION(vkGetPastPresentationTimingGOOGLE);
}

static void create_pipeline(void)
{
    const VkShaderModuleCreateInfo source = {
        .sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO,
        .codeSize = sizeof EMPTY_SHADER,
        .pCode = EMPTY_SHADER,
    };
    VkShaderModule module;
    CHECK(vkCreateShaderModule(vk.device, &source, NULL, &module));
    const VkPipelineLayoutCreateInfo layout = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO};
    CHECK(vkCreatePipelineLayout(vk.device, &layout, NULL, &vk.layout));
    const VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
        .stage.stage = VK_SHADER_STAGE_COMPUTE_BIT,
        .stage.module = module,
        .stage.pName = "main",
        .layout = vk.layout,
    };
    CHECK(vkCreateComputePipelines(vk.device, VK_NULL_HANDLE, 1, &info, NULL, &vk.pipeline));
    vkDestroyShaderModule(vk.device, module, NULL);
}

static void turn_on_reflex(void)
{
    const VkLatencySleepModeInfoNV mode = {
        .sType = VK_STRUCTURE_TYPE_LATENCY_SLEEP_MODE_INFO_NV,
        .lowLatencyMode = VK_TRUE,
        .minimumIntervalUs = game.fps > 0 ? (uint32_t)(1e6 / game.fps + 0.5) : 0,
    };
    CHECK(DEVICE_FUNCTION(vkSetLatencySleepModeNV)(vk.device, vk.swapchain, &mode));
}

/* It replaces any that there is. */
static void create_swapchain(void)
{
    VkSurfaceCapabilitiesKHR capabilities;
    CHECK(vkGetPhysicalDeviceSurfaceCapabilitiesKHR(vk.physical, vk.surface, &capabilities));
    const VkSwapchainLatencyCreateInfoNV latency = {
        .sType = VK_STRUCTURE_TYPE_SWAPCHAIN_LATENCY_CREATE_INFO_NV,
        .latencyModeEnable = VK_TRUE,
    };
    const VkSwapchainCreateInfoKHR info = {
        .sType = VK_STRUCTURE_TYPE_SWAPCHAIN_CREATE_INFO_KHR,
        .pNext = game.limiter == LIMITER_REFLEX ? &latency : NULL,
        .surface = vk.surface,
        .minImageCount = game.images,
        .imageFormat = VK_FORMAT_B8G8R8A8_UNORM,
        .imageColorSpace = VK_COLOR_SPACE_SRGB_NONLINEAR_KHR,
        .imageExtent = capabilities.currentExtent,
        .imageArrayLayers = 1,
        .imageUsage = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT,
        .preTransform = capabilities.currentTransform,
        .compositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR,
        .presentMode = game.vsync ? VK_PRESENT_MODE_FIFO_KHR : VK_PRESENT_MODE_IMMEDIATE_KHR,
        .clipped = VK_TRUE,
        .oldSwapchain = vk.swapchain,
    };
    CHECK(vkCreateSwapchainKHR(vk.device, &info, NULL, &vk.swapchain));
    if (info.oldSwapchain)
        vkDestroySwapchainKHR(vk.device, info.oldSwapchain, NULL);

    uint32_t count;
    CHECK(vkGetSwapchainImagesKHR(vk.device, vk.swapchain, &count, NULL));
    require(count == game.images, "the swapchain has the images that were asked for");
    CHECK(vkGetSwapchainImagesKHR(vk.device, vk.swapchain, &count, vk.images));
    if (game.limiter == LIMITER_REFLEX)
        turn_on_reflex();
}

static VkSemaphore create_semaphore(VkSemaphoreType type)
{
    const VkSemaphoreTypeCreateInfo typed = {
        .sType = VK_STRUCTURE_TYPE_SEMAPHORE_TYPE_CREATE_INFO,
        .semaphoreType = type,
    };
    const VkSemaphoreCreateInfo info = {.sType = VK_STRUCTURE_TYPE_SEMAPHORE_CREATE_INFO, .pNext = &typed};
    VkSemaphore semaphore;
    CHECK(vkCreateSemaphore(vk.device, &info, NULL, &semaphore));
    return semaphore;
}

static struct commands create_commands(void)
{
    struct commands commands;
    const VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO};
    CHECK(vkCreateCommandPool(vk.device, &pool, NULL, &commands.pool));
    const VkCommandBufferAllocateInfo buffer = {
        .sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
        .commandPool = commands.pool,
        .commandBufferCount = 1,
    };
    CHECK(vkAllocateCommandBuffers(vk.device, &buffer, &commands.buffer));
    return commands;
}

/* The driver has one type of memory, and the host can see it. */
static struct buffer create_asset_buffer(VkBufferUsageFlags usage)
{
    struct buffer buffer;
    const VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = ASSET_BYTES,
        .usage = usage,
    };
    CHECK(vkCreateBuffer(vk.device, &info, NULL, &buffer.handle));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(vk.device, buffer.handle, &needs);
    const VkMemoryAllocateInfo memory = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
        .allocationSize = needs.size,
    };
    CHECK(vkAllocateMemory(vk.device, &memory, NULL, &buffer.memory));
    CHECK(vkBindBufferMemory(vk.device, buffer.handle, buffer.memory, 0));
    return buffer;
}

static void destroy_buffer(struct buffer buffer)
{
    vkDestroyBuffer(vk.device, buffer.handle, NULL);
    vkFreeMemory(vk.device, buffer.memory, NULL);
}

static void create_slot(struct slot *slot)
{
    for (int i = 0; i < game.queues; i++)
        slot->scene[i] = create_commands();
    slot->to_screen = create_commands();
    slot->staging = create_asset_buffer(VK_BUFFER_USAGE_TRANSFER_SRC_BIT);
    slot->acquired = create_semaphore(VK_SEMAPHORE_TYPE_BINARY);
    const VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    CHECK(vkCreateFence(vk.device, &fence, NULL, &slot->done));
}

static void destroy_slot(const struct slot *slot)
{
    for (int i = 0; i < game.queues; i++)
        vkDestroyCommandPool(vk.device, slot->scene[i].pool, NULL);
    vkDestroyCommandPool(vk.device, slot->to_screen.pool, NULL);
    destroy_buffer(slot->staging);
    vkDestroySemaphore(vk.device, slot->acquired, NULL);
    vkDestroyFence(vk.device, slot->done, NULL);
}

static void create_renderer(void)
{
    create_instance();
    create_device();
    create_pipeline();
    create_swapchain();
    for (int i = 0; i < game.images; i++)
        vk.rendered[i] = create_semaphore(VK_SEMAPHORE_TYPE_BINARY);
    for (int i = 0; i < game.in_flight; i++)
        create_slot(&vk.slots[i]);
    vk.chain = create_semaphore(VK_SEMAPHORE_TYPE_TIMELINE);
    vk.reflex = create_semaphore(VK_SEMAPHORE_TYPE_TIMELINE);
}

/* The device must be idle. */
static void destroy_renderer(void)
{
    vkDestroySwapchainKHR(vk.device, vk.swapchain, NULL);
    for (int i = 0; i < game.images; i++)
        vkDestroySemaphore(vk.device, vk.rendered[i], NULL);
    for (int i = 0; i < game.in_flight; i++)
        destroy_slot(&vk.slots[i]);
    for (int i = 0; i < LOADING_FRAMES; i++)
        destroy_buffer(vk.assets[i]);
    vkDestroySemaphore(vk.device, vk.chain, NULL);
    vkDestroySemaphore(vk.device, vk.reflex, NULL);
    vkDestroyPipeline(vk.device, vk.pipeline, NULL);
    vkDestroyPipelineLayout(vk.device, vk.layout, NULL);
    vkDestroyDevice(vk.device, NULL);
    vkDestroySurfaceKHR(vk.instance, vk.surface, NULL);
    vkDestroyInstance(vk.instance, NULL);
}

#endif
