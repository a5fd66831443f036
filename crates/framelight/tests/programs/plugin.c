/* A library that links GL, for a host that does not. */
#include "gl_common.h"

#include <dlfcn.h>

void draw(int first, int calls)
{
    require(dlsym(RTLD_DEFAULT, "glUniform1f") != NULL, "a plug-in finds its own GL library");
    for (int i = 0; i < calls; i++)
        glUniform1f(0, (float)(first + i));
}
