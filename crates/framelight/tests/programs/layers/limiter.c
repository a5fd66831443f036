/* A layer like MangoHud's. In each present it makes calls of its own, and sleeps to hold 25 frames a second.
 * It uses an event for those calls, since the test programs have none. */
#include "layer.h"

static const int64_t PERIOD_NS = 40 * NS_PER_MS;

static VkResult present(VkQueue queue, const VkPresentInfoKHR *info)
{
    VkEvent event;
    BELOW(vkCreateEvent)(device, &(VkEventCreateInfo){VK_STRUCTURE_TYPE_EVENT_CREATE_INFO}, NULL, &event);
    BELOW(vkDestroyEvent)(device, event, NULL);

    VkResult result = BELOW(vkQueuePresentKHR)(queue, info);
    nanosleep(&(struct timespec){.tv_nsec = PERIOD_NS - wall_ns() % PERIOD_NS}, NULL);
    return result;
}

static PFN_vkVoidFunction own_function(const char *name)
{
    return same_text(name, "vkQueuePresentKHR") ? (PFN_vkVoidFunction)present : NULL;
}
