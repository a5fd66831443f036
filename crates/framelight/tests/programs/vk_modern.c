/* Vulkan 1.3: dynamic rendering that is suspended across two buffers, a pass with two views, and
 * vkQueueSubmit2. */
#include "vk_common.h"

#define FIND(name) ((PFN_##name)vkGetInstanceProcAddr(r.instance, #name))

static void render(VkCommandBuffer commands, VkRenderingFlags flags, uint32_t views)
{
    vkCmdBeginRendering(commands, &(VkRenderingInfo){VK_STRUCTURE_TYPE_RENDERING_INFO, NULL, flags, {.extent = {8, 8}}, 1, views});
}

int main(int argc, char **argv)
{
    struct renderer r = {0};
    const char *labels = VK_EXT_DEBUG_UTILS_EXTENSION_NAME;
    VkApplicationInfo program = {VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_3};
    CHECK(vkCreateInstance(&(VkInstanceCreateInfo){VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, NULL, 0, &program, 0, NULL, 1, &labels}, NULL, &r.instance));
    vkEnumeratePhysicalDevices(r.instance, &(uint32_t){1}, &r.physical);
    VkPhysicalDeviceVulkan11Features older = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_1_FEATURES, .multiview = true};
    VkPhysicalDeviceVulkan13Features features = {VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_3_FEATURES, &older, .synchronization2 = true, .dynamicRendering = true};
    VkDeviceQueueCreateInfo queue = {VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO, NULL, 0, 0, 1, &(float){1}};
    CHECK(vkCreateDevice(r.physical, &(VkDeviceCreateInfo){VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO, &features, 0, 1, &queue}, NULL, &r.device));
    vkGetDeviceQueue2(r.device, &(VkDeviceQueueInfo2){VK_STRUCTURE_TYPE_DEVICE_QUEUE_INFO_2}, &r.queue);
    CHECK(vkCreateCommandPool(r.device, &(VkCommandPoolCreateInfo){VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO}, NULL, &r.pool));

    VkCommandBuffer first = new_commands(&r), second = new_commands(&r);
    begin_commands(first);
    render(first, VK_RENDERING_SUSPENDING_BIT, 0);
    vkCmdEndRendering(first);
    CHECK(vkEndCommandBuffer(first));
    begin_commands(second);
    render(second, VK_RENDERING_RESUMING_BIT, 0);
    vkCmdEndRendering(second);
    render(second, 0, 3);
    FIND(vkCmdBeginDebugUtilsLabelEXT)(second, &(VkDebugUtilsLabelEXT){VK_STRUCTURE_TYPE_DEBUG_UTILS_LABEL_EXT, NULL, "views"});
    FIND(vkCmdEndDebugUtilsLabelEXT)(second);
    vkCmdEndRendering(second);
    CHECK(vkEndCommandBuffer(second));

    VkCommandBufferSubmitInfo buffers[] = {{VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO, NULL, first}, {VK_STRUCTURE_TYPE_COMMAND_BUFFER_SUBMIT_INFO, NULL, second}};
    for (int round = 0; round < 3; round++) {
        CHECK(vkQueueSubmit2(r.queue, 1, &(VkSubmitInfo2){VK_STRUCTURE_TYPE_SUBMIT_INFO_2, .commandBufferInfoCount = 2, .pCommandBufferInfos = buffers}, NULL));
        CHECK(vkQueueWaitIdle(r.queue));
    }
    vkDestroyCommandPool(r.device, r.pool, NULL);
    if (argc == 1) /* with an argument, it leaks the device */
        vkDestroyDevice(r.device, NULL);
    vkDestroyInstance(r.instance, NULL);
}
