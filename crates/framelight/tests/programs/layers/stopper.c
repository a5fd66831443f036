/* A layer that sends its program SIGTERM after FRAMES presents. If AWAITS_OVERLAY is set, it counts only from
 * the first copy of a buffer to a swapchain's image, which is how the overlay is drawn. */
#include "layer.h"

#include <signal.h>

enum { MOST_IMAGES = 256 };

static VkImage images[MOST_IMAGES];
static _Atomic uint32_t image_count;
static _Atomic bool has_overlay;
static _Atomic long frames;

static VkResult get_images(VkDevice handle, VkSwapchainKHR swapchain, uint32_t *count, VkImage *found)
{
    VkResult result = BELOW(vkGetSwapchainImagesKHR)(handle, swapchain, count, found);
    for (uint32_t i = 0; found && i < *count; i++)
        images[image_count++ % MOST_IMAGES] = found[i];
    return result;
}

static void copy_to_image(VkCommandBuffer commands, VkBuffer buffer, VkImage image, VkImageLayout layout,
                          uint32_t count, const VkBufferImageCopy *regions)
{
    for (size_t i = 0; i < MOST_IMAGES; i++)
        has_overlay |= images[i] == image;
    BELOW(vkCmdCopyBufferToImage)(commands, buffer, image, layout, count, regions);
}

static VkResult present(VkQueue queue, const VkPresentInfoKHR *info)
{
    VkResult result = BELOW(vkQueuePresentKHR)(queue, info);
    if ((has_overlay || !getenv("AWAITS_OVERLAY")) && ++frames == parse_number(getenv("FRAMES"), 1))
        kill(getpid(), SIGTERM);
    return result;
}

static PFN_vkVoidFunction own_function(const char *name)
{
    if (same_text(name, "vkGetSwapchainImagesKHR"))
        return (PFN_vkVoidFunction)get_images;
    if (same_text(name, "vkCmdCopyBufferToImage"))
        return (PFN_vkVoidFunction)copy_to_image;
    return same_text(name, "vkQueuePresentKHR") ? (PFN_vkVoidFunction)present : NULL;
}
