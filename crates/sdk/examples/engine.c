/* Uses tracepoints, CPU ranges, frame marks and custom GPU timestamps. The GPU is simulated: it runs
 * each submission at once, and has a clock of its own.
 *
 *     cc -I ../include -o engine engine.c -ldl
 *     framelight record -- ./engine
 */
#include <framelight.h>
#include <time.h>
#include <unistd.h>

FRAMELIGHT_TRACEPOINT(spawned, (text, kind), (u64, count), (f64, height), (i64, offset), (flag, visible))

enum { FRAMES = 10, MOST_COMMANDS = 8 };

/* Keeps the GPU busy for `work_ms` or, if that is 0, writes a timestamp to `slot`. */
struct command {
    unsigned work_ms, slot;
};

struct commands {
    struct command list[MOST_COMMANDS];
    int count;
};

static uint64_t stamps[FRAMES][MOST_COMMANDS];

static uint64_t gpu_now(void *user)
{
    (void)user;
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
}

static void add(struct commands *commands, struct command command)
{
    commands->list[commands->count++] = command;
}

static void gpu_write(void *user, void *commands, uint32_t slot)
{
    (void)user;
    add(commands, (struct command){.slot = slot});
}

static bool gpu_read(void *user, uint64_t submission, uint32_t slot, uint64_t *ns)
{
    (void)user;
    *ns = stamps[submission][slot];
    return *ns != 0;
}

static void gpu_run(const struct commands *commands, int submission)
{
    for (const struct command *next = commands->list; next < commands->list + commands->count; next++) {
        if (next->work_ms > 0)
            usleep(1000 * next->work_ms);
        else
            stamps[submission][next->slot] = gpu_now(0);
    }
}

int main(void)
{
    const struct framelight_clock clock = {0, gpu_write, gpu_read, gpu_now};
    struct framelight_queue *queue = framelight_queue_new(&clock);

    /* Recorded once, and submitted in every frame. */
    struct framelight_buffer *ranges = framelight_buffer_new(&clock);
    struct commands commands = {.count = 0};
    framelight_begin(ranges, &commands, "scene");
    framelight_begin(ranges, &commands, "shadows");
    add(&commands, (struct command){.work_ms = 3});
    framelight_end(ranges, &commands);
    add(&commands, (struct command){.work_ms = 1});
    framelight_end(ranges, &commands);

    for (int frame = 0; frame < FRAMES; frame++) {
        framelight_push("update");
        trace_spawned("crab", frame, 0.5, -3, true);
        framelight_pop();
        framelight_submit(queue, ranges, frame);
        gpu_run(&commands, frame);
        framelight_frame_mark();
    }
    framelight_buffer_free(ranges);
    framelight_queue_free(queue);
}
