/* A layer that stands for a display with HDR, rotation and shared images. It takes a swapchain that asks for
 * those, and makes a plain one in its place. A shared image supports only the usage that vk_window.c needs.
 * It prints the width of what each present says has changed. */
#include "layer.h"

static VkResult create_swapchain(VkDevice handle, const VkSwapchainCreateInfoKHR *info,
                                 const VkAllocationCallbacks *allocator, VkSwapchainKHR *made)
{
    if (info->presentMode == VK_PRESENT_MODE_SHARED_DEMAND_REFRESH_KHR)
        require(!(info->imageUsage & VK_IMAGE_USAGE_TRANSFER_DST_BIT), "the shared image supports the usage");
    VkSwapchainCreateInfoKHR plain = *info;
    plain.imageColorSpace = VK_COLOR_SPACE_SRGB_NONLINEAR_KHR;
    plain.preTransform = VK_SURFACE_TRANSFORM_IDENTITY_BIT_KHR;
    plain.presentMode = VK_PRESENT_MODE_FIFO_KHR;
    return BELOW(vkCreateSwapchainKHR)(handle, &plain, allocator, made);
}

static VkResult present(VkQueue queue, const VkPresentInfoKHR *info)
{
    const VkPresentRegionsKHR *changes = info->pNext;
    if (changes && changes->sType == VK_STRUCTURE_TYPE_PRESENT_REGIONS_KHR)
        printf("changed=%u\n", changes->pRegions->pRectangles->extent.width);
    else
        printf("changed=all\n");
    return BELOW(vkQueuePresentKHR)(queue, info);
}

static PFN_vkVoidFunction own_function(const char *name)
{
    if (same_text(name, "vkQueuePresentKHR"))
        return (PFN_vkVoidFunction)present;
    return same_text(name, "vkCreateSwapchainKHR") ? (PFN_vkVoidFunction)create_swapchain : NULL;
}
