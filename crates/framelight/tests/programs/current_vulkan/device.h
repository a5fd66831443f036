/* A Vulkan 1.4 device with no window, for programs that each use one recent feature. Each records a buffer
 * with the label "work", submits it a few times, and prints a checksum of the result. */
#include "vk_common.h"

#define FIND(name) ((PFN_##name)vkGetDeviceProcAddr(r.device, #name))

enum { FRAMES = 3, MOST_BUFFERS = 16 };

static struct renderer r;

struct buffer {
    VkBuffer handle;
    VkDeviceMemory memory;
    VkDeviceAddress address;
    void *bytes;
};

static struct buffer buffers[MOST_BUFFERS];
static size_t buffer_count;

/* `features` is a chain of those that the extensions add. */
static void open_device(const char *const *extensions, uint32_t extension_count, void *features)
{
    const VkInstanceCreateInfo instance = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pApplicationInfo = &(VkApplicationInfo){VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_4},
        .enabledExtensionCount = 1,
        .ppEnabledExtensionNames = &(const char *){VK_EXT_DEBUG_UTILS_EXTENSION_NAME},
    };
    CHECK(vkCreateInstance(&instance, NULL, &r.instance));
    require(vkEnumeratePhysicalDevices(r.instance, &(uint32_t){1}, &r.physical) >= 0, "there is a Vulkan device");

    VkPhysicalDeviceVulkan12Features version_2 = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, features, .bufferDeviceAddress = true};
    VkPhysicalDeviceVulkan13Features version_3 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, &version_2,
        .synchronization2 = true, .dynamicRendering = true, .maintenance4 = true,
    };
    VkPhysicalDeviceVulkan14Features version_4 = {
        VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_4_FEATURES, &version_3,
        .dynamicRenderingLocalRead = true, .maintenance5 = true, .maintenance6 = true, .pushDescriptor = true,
    };
    const VkDeviceCreateInfo device = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &version_4,
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &(VkDeviceQueueCreateInfo){VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1}},
        .enabledExtensionCount = extension_count,
        .ppEnabledExtensionNames = extensions,
    };
    CHECK(vkCreateDevice(r.physical, &device, NULL, &r.device));
    vkGetDeviceQueue(r.device, 0, 0, &r.queue);
    CHECK(vkCreateCommandPool(r.device, &(VkCommandPoolCreateInfo){VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO}, NULL, &r.pool));
    CHECK(vkCreateFence(r.device, &(VkFenceCreateInfo){VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, NULL, &r.fence));
    create_image(&r);
    create_buffer(&r);
    create_pass(&r);
    create_pipeline(&r);
    clear_image(&r);
}

/* The layer's own objects must be gone too, or the validation layer reports them here. */
static void close_device(void)
{
    for (size_t i = 0; i < buffer_count; i++) {
        vkDestroyBuffer(r.device, buffers[i].handle, NULL);
        vkFreeMemory(r.device, buffers[i].memory, NULL);
    }
    renderer_close(&r);
}

/* It is mapped, and filled with zeros. lavapipe's first memory type can do everything. */
static struct buffer new_buffer(VkDeviceSize size, VkBufferUsageFlags usage)
{
    struct buffer buffer;
    const VkBufferCreateInfo info = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = size, .usage = usage | VK_BUFFER_USAGE_SHADER_DEVICE_ADDRESS_BIT};
    CHECK(vkCreateBuffer(r.device, &info, NULL, &buffer.handle));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(r.device, buffer.handle, &needs);
    const VkMemoryAllocateFlagsInfo flags = {VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_FLAGS_INFO, .flags = VK_MEMORY_ALLOCATE_DEVICE_ADDRESS_BIT};
    CHECK(vkAllocateMemory(r.device, &(VkMemoryAllocateInfo){VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, &flags, needs.size}, NULL, &buffer.memory));
    CHECK(vkBindBufferMemory(r.device, buffer.handle, buffer.memory, 0));
    CHECK(vkMapMemory2(r.device, &(VkMemoryMapInfo){VK_STRUCTURE_TYPE_MEMORY_MAP_INFO, .memory = buffer.memory, .size = VK_WHOLE_SIZE}, &buffer.bytes));
    memset(buffer.bytes, 0, size);
    buffer.address = vkGetBufferDeviceAddress(r.device, &(VkBufferDeviceAddressInfo){VK_STRUCTURE_TYPE_BUFFER_DEVICE_ADDRESS_INFO, NULL, buffer.handle});
    require(buffer_count < MOST_BUFFERS, "there are few buffers");
    buffers[buffer_count++] = buffer;
    return buffer;
}

static void begin_label(VkCommandBuffer commands, const char *name)
{
    FIND(vkCmdBeginDebugUtilsLabelEXT)(commands, &(VkDebugUtilsLabelEXT){VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, NULL, name});
}

static void end_label(VkCommandBuffer commands)
{
    FIND(vkCmdEndDebugUtilsLabelEXT)(commands);
}

static VkCommandBuffer begin_frame(void)
{
    VkCommandBuffer commands = new_commands(&r);
    begin_commands(commands);
    wait_for_writes(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_ACCESS_MEMORY_READ_BIT | VK_ACCESS_MEMORY_WRITE_BIT);
    begin_label(commands, "work");
    return commands;
}

static void run_frames(VkCommandBuffer commands)
{
    end_label(commands);
    wait_for_writes(commands, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    CHECK(vkEndCommandBuffer(commands));
    for (int frame = 0; frame < FRAMES; frame++) {
        submit(&r, &commands, 1);
        wait_for_submit(&r);
    }
}

static void print_checksum(uint64_t checksum)
{
    printf("checksum=%016" PRIx64 "\n", checksum);
}
