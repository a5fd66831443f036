/* i915's and xe's side of OA, for LD_PRELOAD. FRAMELIGHT_SYSROOT is its machine, whose GPU is the chip
 * FAKE_CHIP at 1 GHz. It refuses what the kernel refuses. With FAKE_LOSS, 100 ms of reports overflow.
 * With FAKE_UNSTEADY, its clock drifts and every fourth reading of it is held up. */
#include "oa.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <libdrm/i915_drm.h>
#include <stdarg.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/timerfd.h>

#define REFUSE_UNLESS(condition, error) if (!(condition)) return errno = error, -1
#define CHIP chip_named(getenv("FAKE_CHIP"))
#define METRICS "/sys/class/drm/card0/metrics"

typedef uint64_t W;
static int stream = -1, unit = -1;
static W step, next_ticks, loss_ticks, only_context, status;
static bool is_enabled;

static const char *rooted(const char *format, ...)
{
    static __thread char path[4096];
    va_list rest;
    va_start(rest, format);
    int root = snprintf(path, sizeof path, "%s", getenv("FRAMELIGHT_SYSROOT"));
    vsnprintf(path + root, sizeof path - root, format, rest);
    return va_end(rest), path;
}

int open64(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    bool is_its = !strncmp(path, "/sys/class/drm", 14) || !strncmp(path, "/sys/dev/char", 13) || !strncmp(path, "/dev/dri", 8);
    return syscall(SYS_openat, AT_FDCWD, is_its ? rooted("%s", path) : path, flags, va_arg(rest, int));
}

static W now_ticks(void) { return (unsigned __int128)wall_ns() * CHIP.hz / 1000000000 + (UINT64_C(5) << 32); }
static W read_clock(void)
{
    static W readings;
    if (!getenv("FAKE_UNSTEADY")) return now_ticks();
    W ticks = now_ticks() - 200 * readings;
    if (readings++ % 4 == 0) usleep(15000);
    return ticks;
}

static bool is_permitted(void) { return !getenv("FAKE_PARANOID"); }
static const char *config_link(W id) { return rooted("/config-%d", (int)id); }

static int add_config(const char *uuid, W count, const uint32_t *first_register)
{
    REFUSE_UNLESS(is_permitted(), EACCES);
    REFUSE_UNLESS(count > 0 && *first_register % 4 == 0 && *first_register && uuid[8] == '-' && uuid[35], EINVAL);
    char *folder = strdup(rooted(METRICS "/%.36s", uuid));
    REFUSE_UNLESS(mkdir(folder, 0777) == 0, EADDRINUSE);
    int id = 2;
    while (symlink(folder, config_link(id))) id++;
    FILE *file = fopen(rooted("/config-%d/id", id), "w");
    return fprintf(file, "%d\n", id), fclose(file), id;
}

static int remove_config(W id)
{
    char *folder = realpath(config_link(id), NULL);
    REFUSE_UNLESS(folder, ENOENT);
    return unlink(rooted("/config-%d/id", (int)id)), unlink(config_link(id)), rmdir(folder);
}

static int enable(void)
{
    next_ticks = now_ticks(), loss_ticks = getenv("FAKE_LOSS") ? next_ticks + CHIP.hz / 10 : -1, is_enabled = true;
    return timerfd_settime(stream, 0, &(struct itimerspec){ { 0, 5 * NS_PER_MS }, { 0, 5 * NS_PER_MS } }, NULL);
}

/* i915 and xe number these properties alike: sampling, the configuration, the format and the exponent. */
static int open_stream(const W *property, W format, W context, bool is_disabled)
{
    REFUSE_UNLESS(property[2] == 1 && !access(config_link(property[3]), F_OK) && property[4] == format && property[5] < 32, EINVAL);
    REFUSE_UNLESS(is_permitted() && CHIP.hz >> (property[5] + 1) <= 100000, EACCES);
    REFUSE_UNLESS(context < 2, ENOENT);
    int held = open64(rooted("/unit"), O_CREAT | O_CLOEXEC, 0666);
    if (flock(held, LOCK_EX | LOCK_NB)) return close(held), errno = EBUSY, -1;
    unit = held, step = UINT64_C(2) << property[5], only_context = context, is_enabled = false, status = 0;
    stream = timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK);
    return is_disabled ? stream : (enable(), stream);
}

static int i915(unsigned long request, void *argument)
{
    struct drm_i915_getparam *get = argument;
    struct drm_i915_perf_oa_config *config = argument;
    struct drm_i915_perf_open_param *opening = argument;
    W property[DRM_I915_PERF_PROP_MAX] = { 0 };
    switch (request) {
    case DRM_IOCTL_I915_GETPARAM:
        *get->value = get->param == I915_PARAM_CHIPSET_ID ? CHIP.id : get->param == I915_PARAM_CS_TIMESTAMP_FREQUENCY ? CHIP.hz
            : get->param == I915_PARAM_PERF_REVISION ? 5 : get->param == I915_PARAM_REVISION;
        REFUSE_UNLESS(*get->value, EINVAL);
        return 0;
    case DRM_IOCTL_I915_QUERY: {
        struct drm_i915_query_item *item = (void *)((struct drm_i915_query *)argument)->items_ptr;
        bool is_sound = item->query_id == DRM_I915_QUERY_TOPOLOGY_INFO && (!item->length || item->length >= TOPOLOGY_BYTES);
        if (is_sound && item->length) put_topology((void *)item->data_ptr, CHIP);
        return item->length = is_sound ? TOPOLOGY_BYTES : -EINVAL, 0;
    }
    case DRM_IOCTL_I915_REG_READ:
        REFUSE_UNLESS(*(W *)argument == (0x2358 | I915_REG_READ_8B_WA), EINVAL);
        return ((W *)argument)[1] = read_clock(), 0;
    case DRM_IOCTL_I915_PERF_ADD_CONFIG:
        return add_config(config->uuid, config->n_mux_regs + config->n_boolean_regs, (void *)(config->n_mux_regs ? config->mux_regs_ptr : config->boolean_regs_ptr));
    case DRM_IOCTL_I915_PERF_REMOVE_CONFIG: return remove_config(*(W *)argument);
    case DRM_IOCTL_I915_PERF_OPEN:
        for (const W *pair = (W *)opening->properties_ptr; pair < (W *)opening->properties_ptr + 2 * opening->num_properties; pair += 2) {
            REFUSE_UNLESS(pair[0] && pair[0] < COUNT_OF(property), EINVAL);
            property[pair[0]] = pair[1];
        }
        return open_stream(property, CHIP.format, property[DRM_I915_PERF_PROP_CTX_HANDLE], opening->flags & I915_PERF_FLAG_DISABLED);
    }
    return errno = EINVAL, -1;
}

static int xe(unsigned long request, W *words)
{
    if (request == 0xc0286440) {
        const W engines[] = { 1, 0, 0, 0, 0 }, config[] = { 1, CHIP.id | 1 << 16 }, cycles[] = { 0, 0, now_ticks(), 0, 0 };
        const W topology[] = { 1 << 16 | (W)8 << 32, (1 << CHIP.subslices) - 1, 4 << 16 | (W)8 << 32, (1 << CHIP.units) - 1 };
        const W units[] = { 0, 1, 0, 0, 1, CHIP.hz, 0, 0, 0, 0, 1, 0 };
#define ANSWER(array) { array, sizeof array }
        const struct { const W *data; W size; } answers[] = { ANSWER(engines), [2] = ANSWER(config), [5] = ANSWER(topology), ANSWER(cycles), [8] = ANSWER(units) };
        uint32_t query = words[1], size = words[1] >> 32;
        REFUSE_UNLESS(query < COUNT_OF(answers) && answers[query].data && (!size || size == answers[query].size), EINVAL);
        memcpy((void *)words[2], answers[query].data, size);
        return words[1] = query | answers[query].size << 32, 0;
    }
    W *given = (W *)words[3], property[14] = { 0 };
    REFUSE_UNLESS(request == 0x4020644b && !words[0] && !words[1] && words[2] < 3, EINVAL);
    if (words[2]) return words[2] == 1 ? add_config((char *)(given + 1), given[5] >> 32, (void *)given[6]) : remove_config(*given);
    for (; given; given = (W *)given[0]) {
        REFUSE_UNLESS(!given[1] && given[2] && given[2] < COUNT_OF(property), EINVAL);
        property[given[2]] = given[3];
    }
    return open_stream(property, CHIP.format == 11 ? 0x10105 : 0x500, property[7], property[6]);
}

int ioctl(int descriptor, unsigned long request, void *argument)
{
    if (descriptor == stream && request == I915_PERF_IOCTL_ENABLE) return enable();
    if (descriptor == stream && request == 0x6903) return ((W *)argument)[1] = status, status = 0, 0;
    if (_IOC_TYPE(request) != DRM_IOCTL_BASE) return syscall(SYS_ioctl, descriptor, request, argument);
    return CHIP.is_xe ? xe(request, argument) : i915(request, argument);
}

/* The first counter is busy for half of the clocks, and two contexts take turns of 20 ms. */
ssize_t read(int descriptor, void *out, size_t room)
{
    if (descriptor != stream) return syscall(SYS_read, descriptor, out, room);
    const struct chip chip = CHIP;
    W now = now_ticks(), counters[64], filled = 0, head = chip.is_xe ? 0 : 8;
    REFUSE_UNLESS(is_enabled, EIO);
    REFUSE_UNLESS(room >= head + LONGEST_REPORT, ENOSPC);
    syscall(SYS_read, descriptor, counters, 8);
    if (next_ticks >= loss_ticks) {
        next_ticks += chip.hz / 10, loss_ticks = -1, status = 2;
        REFUSE_UNLESS(!chip.is_xe, EIO);
        return memcpy(out, (uint32_t[]){ OA_BUFFER_LOST, 8 << 16 }, 8), 8;
    }
    for (; next_ticks <= now && next_ticks < loss_ticks && filled + head + LONGEST_REPORT <= room; next_ticks += step) {
        W clocks = (unsigned __int128)next_ticks * 1000000000 / chip.hz, context = 0x10 + next_ticks / (chip.hz / 50) % 2;
        for (int i = 0; i < 64; i++) counters[i] = clocks / (i + 2);
        W size = head + put_report((char *)out + filled + head, chip, next_ticks, clocks, only_context && context != 0x10 ? UINT32_MAX : context, counters);
        memcpy((char *)out + filled, (uint32_t[]){ OA_REPORT, size << 16 }, head);
        filled += size;
    }
    REFUSE_UNLESS(filled, EAGAIN);
    return filled;
}

int close(int descriptor)
{
    if (descriptor == stream) syscall(SYS_close, unit), stream = -1;
    return syscall(SYS_close, descriptor);
}
