/* Truth: one copy, and a launch of each kernel that is named, inside the NVTX ranges F and F/A. It opens
 * the driver by itself, so it builds without CUDA. With no names it runs `spin`, the one real kernel. */
#include "common.h"

#include <dlfcn.h>
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#else
#define nvtxRangePushA(name) (void)0
#define nvtxRangePop() (void)0
#endif

enum { BLOCKS = 4096, THREADS = 256 };

static const char CODE[] = ".version 6.4\n.target sm_75\n.address_size 64\n.file 1 \"spin.cu\"\n"
                           ".visible .entry spin(.param .u64 out) {\n"
                           "  .reg .pred p; .reg .b32 i; .reg .f32 x; .reg .b64 a;\n"
                           "  .loc 1 7 0\n  mov.u32 i, 0; mov.f32 x, 0f3f000000;\n"
                           "again: fma.rn.f32 x, x, x, x; add.u32 i, i, 1; setp.lt.u32 p, i, 20000; @p bra again;\n"
                           "  ld.param.u64 a, [out]; st.global.f32 [a], x; ret; }\n";

static void *driver;

static void call(const char *name, const uintptr_t words[11])
{
    typedef uintptr_t W;
    int (*function)(W, W, W, W, W, W, W, W, W, W, W) = dlsym(driver, name);
    const W *w = words;
    require(function && function(w[0], w[1], w[2], w[3], w[4], w[5], w[6], w[7], w[8], w[9], w[10]) == 0, name);
}
#define CALL(name, ...) call(#name, (uintptr_t[11]){__VA_ARGS__})

int main(int argc, char **argv)
{
    require((driver = dlopen("libcuda.so.1", RTLD_NOW)), "NVIDIA's driver is installed");
    uintptr_t context = 0, module = 0, kernel = 0, memory = 0;
    CALL(cuInit, 0);
    CALL(cuCtxCreate_v2, (uintptr_t)&context, 0, 0);
    CALL(cuModuleLoadData, (uintptr_t)&module, (uintptr_t)CODE);
    CALL(cuMemAlloc_v2, (uintptr_t)&memory, sizeof CODE);
    nvtxRangePushA("F");
    CALL(cuMemcpyHtoD_v2, memory, (uintptr_t)CODE, sizeof CODE);
    nvtxRangePushA("A");
    for (int name = argc > 1; name < argc; name++) {
        void *parameters[] = {&memory};
        CALL(cuModuleGetFunction, (uintptr_t)&kernel, module, (uintptr_t)(name ? argv[name] : "spin"));
        CALL(cuLaunchKernel, kernel, BLOCKS, 1, 1, THREADS, 1, 1, 0, 0, (uintptr_t)parameters, 0);
    }
    nvtxRangePop();
    CALL(cuCtxSynchronize, 0);
    nvtxRangePop();
    CALL(cuCtxDestroy_v2, context);
    return 0;
}
