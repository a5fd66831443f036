/* Preloaded after the probe, it refuses one of the probe's allocations: the one whose number, from 1, is in
 * REFUSED_ALLOCATION. That is a panic in the probe. The program's own allocations go on as ever. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdatomic.h>
#include <stdlib.h>

static int is_in_probe(void *address)
{
    static _Atomic(void *) probe_base;
    Dl_info file;
    if (!probe_base && dladdr(dlsym(RTLD_DEFAULT, "framelight_sdk_v1"), &file))
        probe_base = file.dli_fbase;
    return dladdr(address, &file) && file.dli_fbase == probe_base;
}

void *aligned_alloc(size_t alignment, size_t bytes)
{
    static atomic_int count;
    if (is_in_probe(__builtin_return_address(0)) && ++count == atoi(getenv("REFUSED_ALLOCATION")))
        return NULL;
    return memalign(alignment, bytes);
}
