/* Another preloaded library, as an overlay is: it wraps two functions and makes calls of its own. */
#include "gl_common.h"

#include <dlfcn.h>

static EGLBoolean (*real_swap)(EGLDisplay, EGLSurface);
static int uniforms, swaps;

__attribute__((constructor)) static void find_swap(void)
{
    real_swap = dlsym(dlopen("libEGL.so.1", RTLD_NOW), "eglSwapBuffers");
}

void glUniform1f(GLint location, GLfloat value)
{
    uniforms++;
    ((PFNGLUNIFORM1FPROC)dlsym(RTLD_NEXT, "glUniform1f"))(location, value);
}

EGLBoolean eglSwapBuffers(EGLDisplay display, EGLSurface surface)
{
    swaps++;
    glIsEnabled(GL_BLEND);
    return real_swap(display, surface);
}

__attribute__((destructor)) static void report(void)
{
    if (swaps > 0)
        printf("overlay uniforms=%d swaps=%d\n", uniforms, swaps);
}
