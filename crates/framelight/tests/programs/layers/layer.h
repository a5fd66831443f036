/* What every test layer needs, for a program with one device at a time. */
#include "common.h"

#include <vulkan/vk_layer.h>

#define BELOW(name) ((PFN_##name)device_below(device, #name))

static PFN_vkGetInstanceProcAddr instance_below;
static PFN_vkGetDeviceProcAddr device_below;
static VkDevice device;

/* An instance and its physical devices begin with the same word. */
static struct {
    VkInstance handle;
    void *key;
} instances[16];
static size_t instance_count;

/* Each layer defines this. It returns the layer's own function of that name, or NULL. */
static PFN_vkVoidFunction own_function(const char *name);

/* The loader's structures for an instance and for a device begin alike. */
static void *find_link(const void *chain, VkStructureType type)
{
    const VkLayerDeviceCreateInfo *link = chain;
    while (link->sType != type || link->function != VK_LAYER_LINK_INFO)
        link = link->pNext;
    return (void *)link;
}

static VkResult create_instance(const VkInstanceCreateInfo *info, const VkAllocationCallbacks *allocator, VkInstance *made)
{
    VkLayerInstanceCreateInfo *link = find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_INSTANCE_CREATE_INFO);
    instance_below = link->u.pLayerInfo->pfnNextGetInstanceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result = ((PFN_vkCreateInstance)instance_below(NULL, "vkCreateInstance"))(info, allocator, made);
    if (result == VK_SUCCESS) {
        require(instance_count < COUNT_OF(instances), "the program makes few instances");
        instances[instance_count].handle = *made;
        instances[instance_count++].key = *(void **)*made;
    }
    return result;
}

static VkInstance instance_of(VkPhysicalDevice physical)
{
    size_t index = instance_count - 1;
    while (instances[index].key != *(void **)physical)
        index--;
    return instances[index].handle;
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *made)
{
    VkLayerDeviceCreateInfo *link = find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    device_below = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    PFN_vkCreateDevice below = (PFN_vkCreateDevice)instance_below(instance_of(physical), "vkCreateDevice");
    VkResult result = below(physical, info, allocator, made);
    device = *made;
    return result;
}

PFN_vkVoidFunction vkGetDeviceProcAddr(VkDevice handle, const char *name)
{
    if (same_text(name, "vkGetDeviceProcAddr"))
        return (PFN_vkVoidFunction)vkGetDeviceProcAddr;
    return own_function(name) ?: device_below(handle, name);
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance handle, const char *name)
{
    if (own_function(name))
        return own_function(name);
    if (same_text(name, "vkCreateInstance"))
        return (PFN_vkVoidFunction)create_instance;
    if (same_text(name, "vkCreateDevice"))
        return (PFN_vkVoidFunction)create_device;
    return instance_below ? instance_below(handle, name) : NULL;
}
