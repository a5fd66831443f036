/* A plug-in with a libxcb of its own, as in a Python wheel. Its connections mean nothing to the system's copy. */
#include <stdbool.h>
#include <stddef.h>

static char connection;
static char reply;

void *xcb_connect(const char *name, int *screen)
{
    return &connection;
}

void *xcb_wait_for_reply(void *given, unsigned request, void *error)
{
    return given == &connection ? &reply : NULL;
}

bool reaches_own_copy(void)
{
    return xcb_wait_for_reply(xcb_connect(NULL, NULL), 1, NULL) == &reply;
}
