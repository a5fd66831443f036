/* Each submit leaks a tiny allocation, and every third a large one. It fills the buffer that the argument names. */
#include "vk_common.h"

static struct renderer r;

static void leak(VkDeviceSize bytes)
{
    const VkMemoryAllocateInfo request = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO, .allocationSize = bytes};
    VkDeviceMemory memory;
    CHECK(vkAllocateMemory(r.device, &request, NULL, &memory));
}

int main(int argc, char **argv)
{
    if (argc != 2)
        usage("NAME");
    r = renderer_open(VK_EXT_DEBUG_UTILS_EXTENSION_NAME);
    const VkDebugUtilsObjectNameInfoEXT name = {
        .sType = VK_STRUCTURE_TYPE_DEBUG_UTILS_OBJECT_NAME_INFO_EXT,
        .objectType = VK_OBJECT_TYPE_BUFFER,
        .objectHandle = (uint64_t)r.buffer,
        .pObjectName = argv[1],
    };
    ((PFN_vkSetDebugUtilsObjectNameEXT)vkGetInstanceProcAddr(r.instance, "vkSetDebugUtilsObjectNameEXT"))(r.device, &name);
    VkCommandBuffer commands = new_commands(&r);
    for (int frame = 0; frame < 120; frame++) {
        leak(256);
        if (frame % 3 == 0)
            new_memory(&r, (VkMemoryRequirements){1 << 20, 1, ~0u}, 0);
        begin_commands(commands);
        vkCmdFillBuffer(commands, r.buffer, 0, 4, 0);
        run_commands(&r, commands);
    }
}
