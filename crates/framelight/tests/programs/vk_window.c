/* Clears a window to black through an imageless framebuffer, until an image comes back with something else on
 * it. Prints the box round that, and its brightest value. With `shared`, it ends after a few frames.
 * Each present says that only one pixel has changed.
 *
 * usage: vk_window plain|hdr|rotated|shared */
#define VK_USE_PLATFORM_XLIB_KHR
#include "vk_common.h"

#include <sys/param.h>

enum { WINDOW_SIDE = 700, MOST_IMAGES = 8, SHARED_FRAMES = 5 };

static const VkFormat WINDOW_FORMAT = VK_FORMAT_B8G8R8A8_UNORM;
static const VkImageUsageFlags USAGE = VK_IMAGE_USAGE_COLOR_ATTACHMENT_BIT | VK_IMAGE_USAGE_TRANSFER_SRC_BIT;

static VkSurfaceKHR open_window(struct renderer *r)
{
    const char *surfaces[] = {VK_KHR_SURFACE_EXTENSION_NAME, VK_KHR_XLIB_SURFACE_EXTENSION_NAME};
    const VkInstanceCreateInfo instance = {
        .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
        .pApplicationInfo = &(VkApplicationInfo){VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2},
        .enabledExtensionCount = COUNT_OF(surfaces),
        .ppEnabledExtensionNames = surfaces,
    };
    CHECK(vkCreateInstance(&instance, NULL, &r->instance));
    require(vkEnumeratePhysicalDevices(r->instance, &(uint32_t){1}, &r->physical) >= 0, "there is a Vulkan device");
    const VkDeviceCreateInfo device = {
        .sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
        .pNext = &(VkPhysicalDeviceVulkan12Features){VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES, .imagelessFramebuffer = true},
        .queueCreateInfoCount = 1,
        .pQueueCreateInfos = &(VkDeviceQueueCreateInfo){VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, .queueCount = 1, .pQueuePriorities = &(float){1}},
        .enabledExtensionCount = 2,
        .ppEnabledExtensionNames = (const char *[]){VK_KHR_SWAPCHAIN_EXTENSION_NAME, VK_KHR_INCREMENTAL_PRESENT_EXTENSION_NAME},
    };
    CHECK(vkCreateDevice(r->physical, &device, NULL, &r->device));
    vkGetDeviceQueue(r->device, 0, 0, &r->queue);
    const VkCommandPoolCreateInfo pool = {VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO, .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT};
    CHECK(vkCreateCommandPool(r->device, &pool, NULL, &r->pool));
    CHECK(vkCreateFence(r->device, &(VkFenceCreateInfo){VK_STRUCTURE_TYPE_FENCE_CREATE_INFO}, NULL, &r->fence));

    Display *display = XOpenDisplay(NULL);
    require(display != NULL, "there is a display");
    Window window = XCreateSimpleWindow(display, DefaultRootWindow(display), 0, 0, WINDOW_SIDE, WINDOW_SIDE, 0, 0, 0);
    XMapWindow(display, window);
    const VkXlibSurfaceCreateInfoKHR info = {VK_STRUCTURE_TYPE_XLIB_SURFACE_CREATE_INFO_KHR, .dpy = display, .window = window};
    VkSurfaceKHR surface;
    CHECK(vkCreateXlibSurfaceKHR(r->instance, &info, NULL, &surface));
    return surface;
}

static VkSwapchainKHR new_swapchain(const struct renderer *r, VkSurfaceKHR surface, const char *kind)
{
    const VkSwapchainCreateInfoKHR info = {
        .sType = VK_STRUCTURE_TYPE_SWAPCHAIN_CREATE_INFO_KHR,
        .surface = surface,
        .minImageCount = 3,
        .imageFormat = WINDOW_FORMAT,
        .imageColorSpace = same_text(kind, "hdr") ? VK_COLOR_SPACE_HDR10_ST2084_EXT : VK_COLOR_SPACE_SRGB_NONLINEAR_KHR,
        .imageExtent = {WINDOW_SIDE, WINDOW_SIDE},
        .imageArrayLayers = 1,
        .imageUsage = USAGE,
        .preTransform = same_text(kind, "rotated") ? VK_SURFACE_TRANSFORM_ROTATE_90_BIT_KHR : VK_SURFACE_TRANSFORM_IDENTITY_BIT_KHR,
        .compositeAlpha = VK_COMPOSITE_ALPHA_OPAQUE_BIT_KHR,
        .presentMode = same_text(kind, "shared") ? VK_PRESENT_MODE_SHARED_DEMAND_REFRESH_KHR : VK_PRESENT_MODE_FIFO_KHR,
    };
    VkSwapchainKHR swapchain;
    CHECK(vkCreateSwapchainKHR(r->device, &info, NULL, &swapchain));
    return swapchain;
}

static void create_imageless_pass(struct renderer *r)
{
    const VkRenderPassCreateInfo pass = {
        .sType = VK_STRUCTURE_TYPE_RENDER_PASS_CREATE_INFO,
        .attachmentCount = 1,
        .pAttachments = &(VkAttachmentDescription){
            .format = WINDOW_FORMAT,
            .samples = VK_SAMPLE_COUNT_1_BIT,
            .loadOp = VK_ATTACHMENT_LOAD_OP_CLEAR,
            .finalLayout = VK_IMAGE_LAYOUT_PRESENT_SRC_KHR,
        },
        .subpassCount = 1,
        .pSubpasses = &(VkSubpassDescription){
            .colorAttachmentCount = 1,
            .pColorAttachments = &(VkAttachmentReference){0, VK_IMAGE_LAYOUT_COLOR_ATTACHMENT_OPTIMAL},
        },
    };
    CHECK(vkCreateRenderPass(r->device, &pass, NULL, &r->pass));
    const VkFramebufferAttachmentImageInfo image = {
        .sType = VK_STRUCTURE_TYPE_FRAMEBUFFER_ATTACHMENT_IMAGE_INFO,
        .usage = USAGE,
        .width = WINDOW_SIDE,
        .height = WINDOW_SIDE,
        .layerCount = 1,
        .viewFormatCount = 1,
        .pViewFormats = &WINDOW_FORMAT,
    };
    const VkFramebufferCreateInfo framebuffer = {
        .sType = VK_STRUCTURE_TYPE_FRAMEBUFFER_CREATE_INFO,
        .pNext = &(VkFramebufferAttachmentsCreateInfo){VK_STRUCTURE_TYPE_FRAMEBUFFER_ATTACHMENTS_CREATE_INFO, NULL, 1, &image},
        .flags = VK_FRAMEBUFFER_CREATE_IMAGELESS_BIT,
        .renderPass = r->pass,
        .attachmentCount = 1,
        .width = WINDOW_SIDE,
        .height = WINDOW_SIDE,
        .layers = 1,
    };
    CHECK(vkCreateFramebuffer(r->device, &framebuffer, NULL, &r->framebuffer));
}

/* Returns the memory of the buffer that images are read into. */
static const uint32_t *create_readback(struct renderer *r)
{
    const VkBufferCreateInfo buffer = {VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO, .size = WINDOW_SIDE * WINDOW_SIDE * 4, .usage = VK_BUFFER_USAGE_TRANSFER_DST_BIT};
    CHECK(vkCreateBuffer(r->device, &buffer, NULL, &r->buffer));
    VkMemoryRequirements needs;
    vkGetBufferMemoryRequirements(r->device, r->buffer, &needs);
    r->buffer_memory = new_memory(r, needs, VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT);
    CHECK(vkBindBufferMemory(r->device, r->buffer, r->buffer_memory, 0));
    void *pixels;
    CHECK(vkMapMemory(r->device, r->buffer_memory, 0, VK_WHOLE_SIZE, 0, &pixels));
    return memset(pixels, 0, buffer.size);
}

static void read_image(const struct renderer *r, VkCommandBuffer commands, VkImage image)
{
    const VkImageMemoryBarrier barrier = {
        .sType = VK_STRUCTURE_TYPE_IMAGE_MEMORY_BARRIER,
        .dstAccessMask = VK_ACCESS_TRANSFER_READ_BIT,
        .oldLayout = VK_IMAGE_LAYOUT_PRESENT_SRC_KHR,
        .newLayout = VK_IMAGE_LAYOUT_TRANSFER_SRC_OPTIMAL,
        .image = image,
        .subresourceRange = WHOLE_IMAGE,
    };
    const VkBufferImageCopy everything = {
        .imageSubresource = {VK_IMAGE_ASPECT_COLOR_BIT, 0, 0, 1},
        .imageExtent = {WINDOW_SIDE, WINDOW_SIDE, 1},
    };
    begin_commands(commands);
    vkCmdPipelineBarrier(commands, VK_PIPELINE_STAGE_ALL_COMMANDS_BIT, VK_PIPELINE_STAGE_TRANSFER_BIT, 0, 0, NULL, 0, NULL, 1, &barrier);
    vkCmdCopyImageToBuffer(commands, image, barrier.newLayout, r->buffer, 1, &everything);
    wait_for_writes(commands, VK_PIPELINE_STAGE_HOST_BIT, VK_ACCESS_HOST_READ_BIT);
    run_commands(r, commands);
}

static void clear_view(const struct renderer *r, VkCommandBuffer commands, VkImageView view)
{
    const VkRenderPassBeginInfo begin = {
        .sType = VK_STRUCTURE_TYPE_RENDER_PASS_BEGIN_INFO,
        .pNext = &(VkRenderPassAttachmentBeginInfo){VK_STRUCTURE_TYPE_RENDER_PASS_ATTACHMENT_BEGIN_INFO, NULL, 1, &view},
        .renderPass = r->pass,
        .framebuffer = r->framebuffer,
        .renderArea.extent = {WINDOW_SIDE, WINDOW_SIDE},
        .clearValueCount = 1,
        .pClearValues = &(VkClearValue){.color.float32 = {0, 0, 0, 1}},
    };
    begin_commands(commands);
    vkCmdBeginRenderPass(commands, &begin, VK_SUBPASS_CONTENTS_INLINE);
    vkCmdEndRenderPass(commands);
    run_commands(r, commands);
}

/* Returns whether any pixel is not black. */
static bool print_box(const uint32_t *pixels)
{
    int left = WINDOW_SIDE, top = WINDOW_SIDE, right = 0, bottom = 0, brightest = 0;
    for (int y = 0; y < WINDOW_SIDE; y++) {
        for (int x = 0; x < WINDOW_SIDE; x++) {
            int blue = pixels[y * WINDOW_SIDE + x] & 0xff;
            if (blue == 0)
                continue;
            left = MIN(left, x);
            top = MIN(top, y);
            right = MAX(right, x + 1);
            bottom = MAX(bottom, y + 1);
            brightest = MAX(brightest, blue);
        }
    }
    if (brightest > 0)
        printf("left=%d top=%d right=%d bottom=%d brightest=%d\n", left, top, right, bottom, brightest);
    return brightest > 0;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        usage("plain|hdr|rotated|shared");
    struct renderer r = {0};
    VkSwapchainKHR swapchain = new_swapchain(&r, open_window(&r), argv[1]);
    VkImage images[MOST_IMAGES];
    VkImageView views[MOST_IMAGES] = {0};
    uint32_t count;
    CHECK(vkGetSwapchainImagesKHR(r.device, swapchain, &count, NULL));
    require(count <= MOST_IMAGES, "the swapchain has few images");
    CHECK(vkGetSwapchainImagesKHR(r.device, swapchain, &count, images));
    create_imageless_pass(&r);
    const uint32_t *pixels = create_readback(&r);
    VkCommandBuffer commands = new_commands(&r);

    const int64_t deadline_ns = wall_ns() + 60000 * NS_PER_MS;
    for (int frame = 0; !print_box(pixels) && !(same_text(argv[1], "shared") && frame == SHARED_FRAMES); frame++) {
        require(wall_ns() < deadline_ns, "the overlay shows");
        uint32_t index;
        CHECK(vkAcquireNextImageKHR(r.device, swapchain, UINT64_MAX, VK_NULL_HANDLE, r.fence, &index));
        wait_for_submit(&r);
        if (views[index]) {
            read_image(&r, commands, images[index]);
        } else {
            const VkImageViewCreateInfo view = {
                .sType = VK_STRUCTURE_TYPE_IMAGE_VIEW_CREATE_INFO,
                .image = images[index],
                .viewType = VK_IMAGE_VIEW_TYPE_2D,
                .format = WINDOW_FORMAT,
                .subresourceRange = WHOLE_IMAGE,
            };
            CHECK(vkCreateImageView(r.device, &view, NULL, &views[index]));
        }
        clear_view(&r, commands, views[index]);
        const VkPresentRegionKHR pixel = {1, &(VkRectLayerKHR){.extent = {1, 1}}};
        const VkPresentRegionsKHR changes = {VK_STRUCTURE_TYPE_PRESENT_REGIONS_KHR, NULL, 1, &pixel};
        const VkPresentInfoKHR present = {VK_STRUCTURE_TYPE_PRESENT_INFO_KHR, &changes, .swapchainCount = 1, .pSwapchains = &swapchain, .pImageIndices = &index};
        CHECK(vkQueuePresentKHR(r.queue, &present));
    }
    CHECK(vkDeviceWaitIdle(r.device));
    for (uint32_t index = 0; index < count; index++)
        vkDestroyImageView(r.device, views[index], NULL);
    vkDestroySwapchainKHR(r.device, swapchain, NULL);
}
