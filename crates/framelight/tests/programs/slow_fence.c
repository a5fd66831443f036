/* Stands in for a GPU that is still busy: a wait for a fence with any timeout takes 200 ms. */
#include <stdint.h>
#include <unistd.h>

unsigned glClientWaitSync(void *fence, unsigned flags, uint64_t timeout_ns)
{
    enum { CONDITION_SATISFIED = 0x911c };
    if (timeout_ns > 0)
        usleep(200000);
    return CONDITION_SATISFIED;
}
