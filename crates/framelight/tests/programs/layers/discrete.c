/* A layer that makes lavapipe as strict as a discrete GPU, after RADV's types of memory: one that the host cannot
 * map, one that it does not cache, and one that it does. Buffers need a coarse alignment, and images the first type
 * unless they are linear. With TRANSFER_FAMILY_FIRST, queue family 0 cannot draw. It ends a program that ignores any
 * of this, and prints the type of each allocation that is mapped. */
#include "layer.h"

enum { LOCAL, UNCACHED, CACHED, TYPES, ALIGNMENT = 65536, MOST_OBJECTS = 4096 };

static struct {
    uint64_t handle;
    uint32_t value;
} noted[MOST_OBJECTS];
static size_t noted_count;

static void note(uint64_t handle, uint32_t value)
{
    require(noted_count < MOST_OBJECTS, "the program makes few objects");
    noted[noted_count].handle = handle;
    noted[noted_count++].value = value;
}

/* The latest object with a handle is the living one. */
static uint32_t noted_of(uint64_t handle)
{
    size_t index = noted_count - 1;
    while (noted[index].handle != handle)
        index--;
    return noted[index].value;
}

static uint32_t drawing_family(void)
{
    return getenv("TRANSFER_FAMILY_FIRST") != NULL;
}

static void memory_properties(VkPhysicalDevice physical, VkPhysicalDeviceMemoryProperties *memory)
{
    const VkMemoryPropertyFlags visible = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT;
    *memory = (VkPhysicalDeviceMemoryProperties){
        TYPES, {{VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT, 0}, {visible, 1}, {visible | VK_MEMORY_PROPERTY_HOST_CACHED_BIT, 1}},
        2, {{1 << 30, VK_MEMORY_HEAP_DEVICE_LOCAL_BIT}, {1 << 30}},
    };
}

static void family_properties(VkPhysicalDevice physical, uint32_t *count, VkQueueFamilyProperties *families)
{
    *count = 1 + drawing_family();
    if (!families)
        return;
    families[0] = (VkQueueFamilyProperties){VK_QUEUE_TRANSFER_BIT, 1};
    families[drawing_family()] = (VkQueueFamilyProperties){VK_QUEUE_GRAPHICS_BIT | VK_QUEUE_COMPUTE_BIT | VK_QUEUE_TRANSFER_BIT, 1, 64, {1, 1, 1}};
}

static VkResult create_own_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info, const VkAllocationCallbacks *allocator, VkDevice *made)
{
    VkDeviceQueueCreateInfo queue = info->pQueueCreateInfos[0];
    require(queue.queueFamilyIndex == drawing_family(), "the queue can draw");
    queue.queueFamilyIndex = 0;
    VkDeviceCreateInfo plain = *info;
    plain.pQueueCreateInfos = &queue;
    return create_device(physical, &plain, allocator, made);
}

static void get_queue(VkDevice handle, uint32_t family, uint32_t index, VkQueue *queue)
{
    require(family == drawing_family(), "the device has that queue");
    BELOW(vkGetDeviceQueue)(handle, 0, index, queue);
}

static VkResult create_pool(VkDevice handle, const VkCommandPoolCreateInfo *info, const VkAllocationCallbacks *allocator, VkCommandPool *made)
{
    require(info->queueFamilyIndex == drawing_family(), "the pool's family can draw");
    VkCommandPoolCreateInfo plain = *info;
    plain.queueFamilyIndex = 0;
    return BELOW(vkCreateCommandPool)(handle, &plain, allocator, made);
}

static VkResult allocate_memory(VkDevice handle, const VkMemoryAllocateInfo *info, const VkAllocationCallbacks *allocator, VkDeviceMemory *made)
{
    VkMemoryAllocateInfo plain = *info;
    plain.memoryTypeIndex = 0;
    VkResult result = BELOW(vkAllocateMemory)(handle, &plain, allocator, made);
    note((uint64_t)*made, info->memoryTypeIndex);
    return result;
}

static VkResult map(VkDevice handle, VkDeviceMemory memory, VkDeviceSize offset, VkDeviceSize size, VkMemoryMapFlags flags, void **address)
{
    const uint32_t type = noted_of((uint64_t)memory);
    require(type != LOCAL, "the host can see the memory");
    fprintf(stderr, "mapped %s memory\n", type == CACHED ? "cached" : "uncached");
    return BELOW(vkMapMemory)(handle, memory, offset, size, flags, address);
}

static void buffer_needs(VkDevice handle, VkBuffer buffer, VkMemoryRequirements *needs)
{
    BELOW(vkGetBufferMemoryRequirements)(handle, buffer, needs);
    needs->alignment = ALIGNMENT;
    needs->memoryTypeBits = (1 << TYPES) - 1;
}

static VkResult bind_buffer(VkDevice handle, VkBuffer buffer, VkDeviceMemory memory, VkDeviceSize offset)
{
    require(offset % ALIGNMENT == 0, "the buffer is aligned");
    return BELOW(vkBindBufferMemory)(handle, buffer, memory, offset);
}

static VkResult create_image(VkDevice handle, const VkImageCreateInfo *info, const VkAllocationCallbacks *allocator, VkImage *made)
{
    VkResult result = BELOW(vkCreateImage)(handle, info, allocator, made);
    note((uint64_t)*made, info->tiling == VK_IMAGE_TILING_LINEAR ? (1 << TYPES) - 1 : 1 << LOCAL);
    return result;
}

static void image_needs(VkDevice handle, VkImage image, VkMemoryRequirements *needs)
{
    BELOW(vkGetImageMemoryRequirements)(handle, image, needs);
    needs->memoryTypeBits = noted_of((uint64_t)image);
}

static VkResult bind_image(VkDevice handle, VkImage image, VkDeviceMemory memory, VkDeviceSize offset)
{
    require(noted_of((uint64_t)image) >> noted_of((uint64_t)memory) & 1, "the image can live in that memory");
    return BELOW(vkBindImageMemory)(handle, image, memory, offset);
}

static PFN_vkVoidFunction own_function(const char *name)
{
    static const struct {
        const char *name;
        void *function;
    } own[] = {
        {"vkGetPhysicalDeviceMemoryProperties", memory_properties},
        {"vkGetPhysicalDeviceQueueFamilyProperties", family_properties},
        {"vkCreateDevice", create_own_device},
        {"vkGetDeviceQueue", get_queue},
        {"vkCreateCommandPool", create_pool},
        {"vkAllocateMemory", allocate_memory},
        {"vkMapMemory", map},
        {"vkGetBufferMemoryRequirements", buffer_needs},
        {"vkBindBufferMemory", bind_buffer},
        {"vkCreateImage", create_image},
        {"vkGetImageMemoryRequirements", image_needs},
        {"vkBindImageMemory", bind_image},
    };
    for (size_t i = 0; i < COUNT_OF(own); i++)
        if (same_text(name, own[i].name))
            return own[i].function;
    return NULL;
}
