/* The GPU and the display that both simulated drivers share.
 *
 * Nothing renders, and no thread stands for the hardware. Work is given its start and its end on
 * CLOCK_MONOTONIC when it is submitted, and an image is given the time it will be shown when it is presented.
 * To wait for either is to wait for that time. So the hardware keeps perfect time on a busy machine.
 *
 * The display flips, as it does for a full-screen window: an image is free once the next one is shown.
 *
 *     refresh      |         |         |         |
 *     on screen    | image 0 | image 1 | image 2 | image 0
 *     GPU           [into 2]  [into 0]  [into 1]
 *
 * Nothing here locks. That is up to the driver. */
#ifndef GPU_H
#define GPU_H

#include "common.h"

#include <linux/futex.h>
#include <sched.h>
#include <sys/syscall.h>

/* The time of something that has not been submitted yet. */
#define NEVER INT64_MAX
#define NS_PER_SECOND (1000 * NS_PER_MS)

enum {
    NS_PER_VERTEX = 10,
    NS_PER_WORKGROUP = 10,
    UPLOAD_BYTES_PER_NS = 8,
    MOST_IMAGES = 8,
    MOST_IN_FLIGHT = 8,
    RECREATION_MS = 60,
    SCREEN_WIDTH = 1280,
    SCREEN_HEIGHT = 720,
};

static inline int64_t later(int64_t a, int64_t b) { return a > b ? a : b; }

static inline int64_t earlier(int64_t a, int64_t b) { return a < b ? a : b; }

static inline double number_setting(const char *name, double usual)
{
    const char *text = getenv(name);
    if (!text)
        return usual;
    char *end;
    double number = strtod(text, &end);
    require(end != text && *end == '\0' && number >= 0, name);
    return number;
}

/* Whether a variable with two possible values has the other one. */
static inline bool setting_is_other(const char *name, const char *usual, const char *other)
{
    const char *text = getenv(name);
    if (!text || same_text(text, usual))
        return false;
    require(same_text(text, other), name);
    return true;
}

struct shown_frame {
    int64_t time_ns;
    int64_t missed;
};

static struct {
    int64_t period_ns;
    bool is_variable;
    /* Whether the driver offers the extensions that tell of the refresh rate and of display times. */
    bool tells_timing;
    bool has_had_swapchain;
    /* Every frame that was presented. The last few lie in the future. */
    struct shown_frame *frames;
    size_t frame_count;
} display;

static bool waits_by_spinning;

__attribute__((constructor)) static void read_gpu_settings(void)
{
    double rate = number_setting("SIMULATED_HZ", 60);
    require(rate >= 1, "SIMULATED_HZ is at least 1");
    display.period_ns = (int64_t)(NS_PER_SECOND / rate + 0.5);
    display.is_variable = setting_is_other("SIMULATED_REFRESH", "fixed", "variable");
    display.tells_timing = !setting_is_other("SIMULATED_TIMING", "on", "off");
    waits_by_spinning = setting_is_other("SIMULATED_WAIT", "sleep", "spin");
}

__attribute__((destructor)) static void print_shown_frames(void)
{
    for (size_t frame = 0; frame < display.frame_count; frame++) {
        const struct shown_frame *shown = &display.frames[frame];
        printf("shown frame=%zu time_ns=%" PRId64 " missed=%" PRId64 "\n", frame, shown->time_ns,
               shown->missed);
    }
    fflush(stdout);
    free(display.frames);
}

static inline struct timespec as_timespec(int64_t time_ns)
{
    return (struct timespec){time_ns / NS_PER_SECOND, time_ns % NS_PER_SECOND};
}

static inline int64_t deadline_after(uint64_t timeout_ns)
{
    int64_t now = wall_ns();
    return timeout_ns >= (uint64_t)(NEVER - now) ? NEVER : now + (int64_t)timeout_ns;
}

/* Real drivers block in an ioctl, a poll or a futex. A nanosleep would look like a frame limiter. */
static inline void block_until(int64_t time_ns)
{
    const struct timespec deadline = as_timespec(time_ns);
    uint32_t never_woken = 0;
    while (wall_ns() < time_ns)
        syscall(SYS_futex, &never_woken, FUTEX_WAIT_BITSET_PRIVATE, 0, &deadline, NULL,
                FUTEX_BITSET_MATCH_ANY);
}

static inline void wait_until(int64_t time_ns)
{
    if (!waits_by_spinning) {
        block_until(time_ns);
        return;
    }
    while (wall_ns() < time_ns)
        sched_yield();
}

/* The GPU's clock has an origin of its own, so a timestamp means nothing until it is calibrated. */
static inline int64_t gpu_clock_ns(int64_t time_ns) { return time_ns + 987654 * NS_PER_SECOND; }

/* A queue runs its batches in order. Different queues run side by side. */
struct gpu_queue {
    int64_t idle_ns;
};

/* When a batch that is submitted now will start, if what it depends on is done at `ready_ns`. */
static inline int64_t queue_start_ns(const struct gpu_queue *queue, int64_t ready_ns)
{
    return later(wall_ns(), later(queue->idle_ns, ready_ns));
}

/* Keeps the CPU from running too far ahead of the GPU. */
struct frames_in_flight {
    int limit;
    int64_t count;
    int64_t done_ns[MOST_IN_FLIGHT];
};

/* Adds a frame that the GPU finishes at `done_ns`, and returns when the next one may begin. */
static inline int64_t add_frame_in_flight(struct frames_in_flight *frames, int64_t done_ns)
{
    frames->done_ns[frames->count % frames->limit] = done_ns;
    frames->count++;
    return frames->done_ns[frames->count % frames->limit];
}

/* Returns when an image that is ready at `ready_ns` is shown. `interval` is the least number of refreshes
 * since the image before it: 1 for FIFO, and 0 to show it at once and tear. */
static inline int64_t display_show(int64_t ready_ns, int interval)
{
    bool is_first = display.frame_count == 0;
    int64_t previous_ns = is_first ? 0 : display.frames[display.frame_count - 1].time_ns;
    int64_t shown_ns = later(ready_ns, previous_ns + interval * display.period_ns);
    if (interval > 0 && !display.is_variable) {
        int64_t refresh = (shown_ns + display.period_ns - 1) / display.period_ns;
        shown_ns = refresh * display.period_ns;
    }

    /* Where images are not shown on a fixed grid, only whole periods count. */
    int64_t periods = (shown_ns - previous_ns) / display.period_ns;
    int64_t missed = is_first ? 0 : later(periods - later(interval, 1), 0);

    display.frames = reallocarray(display.frames, display.frame_count + 1, sizeof *display.frames);
    require(display.frames != NULL, "memory is available");
    display.frames[display.frame_count] = (struct shown_frame){shown_ns, missed};
    display.frame_count++;
    return shown_ns;
}

enum { NO_IMAGE = -1 };

struct swapchain {
    int image_count;
    /* NEVER for an image that the program holds, and for the one that it presented last. */
    int64_t free_ns[MOST_IMAGES];
    int last_presented;
};

/* Only the first swapchain is free. A later one costs what a change of mode or of size does. */
static inline struct swapchain swapchain_create(int image_count)
{
    require(image_count >= 2 && image_count <= MOST_IMAGES, "a swapchain has 2 to 8 images");
    if (display.has_had_swapchain)
        block_until(wall_ns() + RECREATION_MS * NS_PER_MS);
    display.has_had_swapchain = true;
    return (struct swapchain){.image_count = image_count, .last_presented = NO_IMAGE};
}

/* The image that is free first. */
static inline int swapchain_next_image(const struct swapchain *swapchain)
{
    int best = 0;
    for (int image = 1; image < swapchain->image_count; image++) {
        if (swapchain->free_ns[image] < swapchain->free_ns[best])
            best = image;
    }
    return best;
}

/* Gives the image to the program, and returns when it may be drawn into. */
static inline int64_t swapchain_acquire(struct swapchain *swapchain, int image)
{
    int64_t free_ns = swapchain->free_ns[image];
    require(free_ns != NEVER, "the program does not hold every image");
    swapchain->free_ns[image] = NEVER;
    return free_ns;
}

/* Returns when the image is shown. */
static inline int64_t swapchain_present(struct swapchain *swapchain, int image, int64_t ready_ns,
                                        int interval)
{
    int64_t shown_ns = display_show(later(ready_ns, wall_ns()), interval);
    if (swapchain->last_presented != NO_IMAGE)
        swapchain->free_ns[swapchain->last_presented] = shown_ns;
    swapchain->last_presented = image;
    return shown_ns;
}

#endif
