/* Loads a plug-in twice, at different addresses, and asks the loader what a program with no GL asks. */
#include "common.h"

#include <dlfcn.h>
#include <sys/mman.h>

int main(int argc, char **argv)
{
    require(dlsym(RTLD_DEFAULT, "glClear") == NULL && dlerror() != NULL, "GL is not there by default");
    require(dlsym(RTLD_NEXT, "glClear") == NULL && dlerror() != NULL, "GL is not next");
    require(dlsym(dlopen(NULL, RTLD_NOW), "eglSwapBuffers") == NULL, "EGL is not in the program");
    require(dlsym(RTLD_NEXT, "puts") == (void *)puts && dlerror() == NULL, "other names are as ever");
    for (int round = 0; round < 6; round++) {
        void *plugin = dlopen(argv[argc - 1], RTLD_NOW | RTLD_LOCAL);
        require(plugin != NULL, "the plug-in loads");
        ((void (*)(int, int))dlsym(plugin, "draw"))(round * 20, 10);
        void (*uniform1f)(int, float) = dlsym(plugin, "glUniform1f");
        for (int i = 10; i < 20; i++)
            uniform1f(0, (float)(round * 20 + i));
        require(dlsym(plugin, "glXSwapBuffers") == NULL, "an absent function stays absent");
        dlclose(plugin);
        mmap((void *)((uintptr_t)uniform1f & ~4095ul), 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    }
    puts("uniform1f=120");
}
