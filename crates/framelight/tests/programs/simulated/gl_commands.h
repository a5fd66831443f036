/* What the simulated GL driver does with a command, on whichever thread runs it.
 *
 * Commands gather in a batch, and the GPU sees none of them until that is flushed. So a timestamp or a fence
 * has no time before then. */
#ifndef GL_COMMANDS_H
#define GL_COMMANDS_H

#include "gpu.h"

enum { MOST_MARKERS = 4096 };

struct surface {
    struct swapchain swapchain;
    int back_buffer;
    int swap_interval;
    size_t first_frame;
};

enum command_kind {
    COMMAND_STATE,
    COMMAND_CLEAR,
    COMMAND_DRAW,
    COMMAND_MARKER,
    COMMAND_DELETE_FENCE,
    COMMAND_FLUSH,
};

struct command {
    enum command_kind kind;
    int64_t gpu_ns;
    /* Where a timestamp query or a fence keeps its time. */
    int64_t *time_ns;
};

/* A timestamp or a fence, `offset_ns` into the batch. */
struct marker {
    int64_t *time_ns;
    int64_t offset_ns;
};

static struct {
    struct gpu_queue queue;
    struct surface *surface;
    int64_t draw_cpu_ns;
    /* Negative when earlier draws took longer than they should have. */
    int64_t owed_cpu_ns;
    int64_t batch_ns;
    struct marker markers[MOST_MARKERS];
    int marker_count;
} pipe_state;

static void flush_to_gpu(void)
{
    int64_t start_ns = queue_start_ns(&pipe_state.queue, 0);
    for (int i = 0; i < pipe_state.marker_count; i++)
        *pipe_state.markers[i].time_ns = start_ns + pipe_state.markers[i].offset_ns;
    pipe_state.queue.idle_ns = start_ns + pipe_state.batch_ns;
    pipe_state.batch_ns = 0;
    pipe_state.marker_count = 0;
}

static void add_marker(int64_t *time_ns)
{
    if (pipe_state.marker_count == MOST_MARKERS)
        flush_to_gpu();
    *time_ns = NEVER;
    pipe_state.markers[pipe_state.marker_count] = (struct marker){time_ns, pipe_state.batch_ns};
    pipe_state.marker_count++;
}

static void delete_fence(int64_t *time_ns)
{
    static int64_t unread_ns;
    for (int i = 0; i < pipe_state.marker_count; i++) {
        if (pipe_state.markers[i].time_ns == time_ns)
            pipe_state.markers[i].time_ns = &unread_ns;
    }
    free(time_ns);
}

/* Asking about a marker flushes its batch, as it does on iris. */
static int64_t time_of_marker(const int64_t *time_ns)
{
    if (*time_ns == NEVER)
        flush_to_gpu();
    return *time_ns;
}

/* Mesa's dri3_find_back: the first use of the window after a swap waits for an idle buffer. */
static void find_back_buffer(void)
{
    struct surface *surface = pipe_state.surface;
    require(surface != NULL, "a surface is current");
    if (surface->back_buffer != NO_IMAGE)
        return;
    surface->back_buffer = swapchain_next_image(&surface->swapchain);
    wait_until(swapchain_acquire(&surface->swapchain, surface->back_buffer));
}

/* Stands for checking state and writing packets. */
static void spend_cpu_on_draw(void)
{
    pipe_state.owed_cpu_ns += pipe_state.draw_cpu_ns;
    if (pipe_state.owed_cpu_ns <= 0)
        return;
    int64_t end_ns = thread_cpu_ns() + pipe_state.owed_cpu_ns;
    while (pipe_state.owed_cpu_ns > 0)
        pipe_state.owed_cpu_ns = end_ns - thread_cpu_ns();
}

static void run_command(const struct command *command)
{
    switch (command->kind) {
    case COMMAND_STATE:
        break;
    case COMMAND_CLEAR:
        find_back_buffer();
        break;
    case COMMAND_DRAW:
        find_back_buffer();
        spend_cpu_on_draw();
        pipe_state.batch_ns += command->gpu_ns;
        break;
    case COMMAND_MARKER:
        add_marker(command->time_ns);
        break;
    case COMMAND_DELETE_FENCE:
        delete_fence(command->time_ns);
        break;
    case COMMAND_FLUSH:
        flush_to_gpu();
        break;
    }
}

#endif
