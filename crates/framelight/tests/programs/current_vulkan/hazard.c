/* Writes a buffer twice with no barrier between, which only the validation of synchronisation reports. */
#include "device.h"

int main(void)
{
    open_device(NULL, 0, NULL);
    VkCommandBuffer commands = begin_frame();
    vkCmdFillBuffer(commands, r.buffer, 0, VK_WHOLE_SIZE, 1);
    vkCmdFillBuffer(commands, r.buffer, 0, VK_WHOLE_SIZE, 2);
    run_frames(commands);
    close_device();
}
