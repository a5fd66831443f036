/* Uses all that the first release of framelight.h offered, with the types that it had. */
#include <framelight.h>
#include <stdio.h>
#include <time.h>

#define HAS_TYPE(expression, type) \
    _Static_assert(__builtin_types_compatible_p(__typeof__(expression), type), #expression " is no longer " #type)

FRAMELIGHT_TRACEPOINT(one, (u64, count))
FRAMELIGHT_TRACEPOINT(eight, (i64, a), (u64, b), (f64, c), (flag, d), (text, e), (i64, f), (i64, g), (i64, h))
HAS_TYPE(&trace_one, void (*)(uint64_t));
HAS_TYPE(&trace_eight, void (*)(int64_t, uint64_t, double, bool, const char *, int64_t, int64_t, int64_t));

static uint64_t now(void *user)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static void write_time(void *user, void *commands, uint32_t slot) {}

static bool read_time(void *user, uint64_t submission, uint32_t slot, uint64_t *ns)
{
    *ns = now(user);
    return true;
}

static void use_own_gpu(void)
{
    const struct framelight_clock clock = {.user = NULL, .write = write_time, .read = read_time, .now = now};
    HAS_TYPE(framelight_queue_new(&clock), struct framelight_queue *);
    HAS_TYPE(framelight_buffer_new(&clock), struct framelight_buffer *);
    struct framelight_queue *queue = framelight_queue_new(&clock);
    struct framelight_buffer *buffer = framelight_buffer_new(&clock);
    void *commands = NULL;
    framelight_begin(buffer, commands, "gpu");
    framelight_end(buffer, commands);
    framelight_submit(queue, buffer, 1);
    framelight_poll(queue);
    framelight_buffer_free(buffer);
    framelight_queue_free(queue);
}

/* It needs an OpenGL context, so it is compiled but not run. own_passes.c runs a session. */
void use_session(void)
{
    double value;
    struct framelight_session *session = framelight_session_new("gpu.draws");
    HAS_TYPE(framelight_session_new("gpu.draws"), struct framelight_session *);
    HAS_TYPE(framelight_range_path(session, 0), const char *);
    HAS_TYPE(framelight_range_value(session, 0, "gpu.draws", &value), const char *);
    while (!framelight_is_ready(session)) {
        framelight_begin_pass(session);
        framelight_push_range(session, "scene");
        framelight_pop_range(session);
        framelight_end_pass(session);
    }
    framelight_session_free(session);
}

int main(void)
{
    printf("on=%d\n", framelight_is_on());
    framelight_push("cpu");
    trace_one(7);
    trace_eight(-1, 2, 0.5, true, "five", 6, 7, 8);
    framelight_pop();
    use_own_gpu();
    framelight_frame_mark();
    return 0;
}
