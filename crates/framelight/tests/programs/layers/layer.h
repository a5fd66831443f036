/* What every test layer needs, for a program with one device at a time. */
#include "common.h"

#include <vulkan/vk_layer.h>

#define BELOW(name) ((PFN_##name)device_below(device, #name))

static PFN_vkGetInstanceProcAddr instance_below;
static PFN_vkGetDeviceProcAddr device_below;
static VkDevice device;

/* Each layer defines this. It returns the layer's own device function of that name, or NULL. */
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
    return ((PFN_vkCreateInstance)instance_below(NULL, "vkCreateInstance"))(info, allocator, made);
}

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *made)
{
    VkLayerDeviceCreateInfo *link = find_link(info->pNext, VK_STRUCTURE_TYPE_LOADER_DEVICE_CREATE_INFO);
    device_below = link->u.pLayerInfo->pfnNextGetDeviceProcAddr;
    link->u.pLayerInfo = link->u.pLayerInfo->pNext;
    VkResult result = ((PFN_vkCreateDevice)instance_below(NULL, "vkCreateDevice"))(physical, info, allocator, made);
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
    if (same_text(name, "vkCreateInstance"))
        return (PFN_vkVoidFunction)create_instance;
    if (same_text(name, "vkCreateDevice"))
        return (PFN_vkVoidFunction)create_device;
    return instance_below ? instance_below(handle, name) : NULL;
}
