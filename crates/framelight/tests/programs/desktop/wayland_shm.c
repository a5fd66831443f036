/* Commits 120 frames of shared memory to a Wayland window, paced by frame callbacks. Frames 30, 60 and 90 are
 * replaced at once by the next, so the compositor discards them. It asks for each frame's presentation feedback
 * and prints it, unless the argument is `silent`. The argument `timed` is silent too, and prints the median CPU
 * time of a frame at the end.
 *
 * It needs wayland-scanner's client header and private code for xdg-shell and presentation-time. */
#include "common.h"
#include "presentation-time-client-protocol.h"
#include "xdg-shell-client-protocol.h"

#include <pthread.h>
#include <sys/mman.h>
#include <wayland-client.h>

enum { FRAMES = 120, DISCARD_EVERY = 30, BUFFERS = 4, SIDE = 128, BUFFER_BYTES = SIDE * SIDE * 4, LINGER_US = 100000 };

struct buffer {
    struct wl_buffer *proxy;
    uint32_t *pixels;
    bool is_busy;
};

static bool is_silent;
static struct wl_display *display;
static struct wl_compositor *compositor;
static struct wl_shm *shm;
static struct xdg_wm_base *shell;
static struct wp_presentation *presentation;
static clockid_t presentation_clock;

static struct wl_surface *surface;
static struct buffer buffers[BUFFERS];
static bool is_configured;
static int callbacks_awaited;
static int feedbacks_awaited;

/* A listener must take every argument of its event. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

static void dispatch(void)
{
    /* With one queue it never returns 0, and many programs stop when it does. */
    require(wl_display_dispatch(display) > 0, "an event comes");
}

static void roundtrip(void)
{
    require(wl_display_roundtrip(display) >= 0, "the connection lasts");
}

static void on_ping(void *data, struct xdg_wm_base *base, uint32_t serial)
{
    xdg_wm_base_pong(base, serial);
}

static void on_clock_id(void *data, struct wp_presentation *proxy, uint32_t clock)
{
    presentation_clock = clock;
}

static void on_global(void *data, struct wl_registry *registry, uint32_t name, const char *interface, uint32_t version)
{
    static const struct xdg_wm_base_listener shell_listener = {.ping = on_ping};
    static const struct wp_presentation_listener presentation_listener = {.clock_id = on_clock_id};
    if (same_text(interface, wl_compositor_interface.name)) {
        compositor = wl_registry_bind(registry, name, &wl_compositor_interface, 1);
    } else if (same_text(interface, wl_shm_interface.name)) {
        shm = wl_registry_bind(registry, name, &wl_shm_interface, 1);
    } else if (same_text(interface, xdg_wm_base_interface.name)) {
        shell = wl_registry_bind(registry, name, &xdg_wm_base_interface, 1);
        xdg_wm_base_add_listener(shell, &shell_listener, NULL);
    } else if (same_text(interface, wp_presentation_interface.name) && !is_silent) {
        presentation = wl_registry_bind(registry, name, &wp_presentation_interface, 1);
        wp_presentation_add_listener(presentation, &presentation_listener, NULL);
    }
}

static void on_global_remove(void *data, struct wl_registry *registry, uint32_t name)
{
}

static void connect_to_compositor(void)
{
    static const struct wl_registry_listener listener = {.global = on_global, .global_remove = on_global_remove};
    display = wl_display_connect(NULL);
    require(display != NULL, "the display opens");
    wl_registry_add_listener(wl_display_get_registry(display), &listener, NULL);
    roundtrip();
    require(compositor && shm && shell, "the compositor has wl_compositor, wl_shm and xdg_wm_base");
    require(presentation || is_silent, "the compositor has wp_presentation");
}

static void on_configure(void *data, struct xdg_surface *window, uint32_t serial)
{
    xdg_surface_ack_configure(window, serial);
    is_configured = true;
}

static void open_window(void)
{
    static const struct xdg_surface_listener listener = {.configure = on_configure};
    surface = wl_compositor_create_surface(compositor);
    struct xdg_surface *window = xdg_wm_base_get_xdg_surface(shell, surface);
    xdg_surface_add_listener(window, &listener, NULL);
    xdg_surface_get_toplevel(window);
    /* This commit has no buffer, and is no frame. */
    wl_surface_commit(surface);
    while (!is_configured)
        dispatch();
}

static void on_release(void *data, struct wl_buffer *proxy)
{
    struct buffer *buffer = data;
    buffer->is_busy = false;
}

static void make_buffers(void)
{
    static const struct wl_buffer_listener listener = {.release = on_release};
    const int pool_bytes = BUFFERS * BUFFER_BYTES;
    int file = memfd_create("pixels", MFD_CLOEXEC);
    require(file >= 0 && ftruncate(file, pool_bytes) == 0, "shared memory is available");
    uint32_t *pixels = mmap(NULL, pool_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    require(pixels != MAP_FAILED, "shared memory can be mapped");
    struct wl_shm_pool *pool = wl_shm_create_pool(shm, file, pool_bytes);
    for (int i = 0; i < BUFFERS; i++) {
        struct buffer *buffer = &buffers[i];
        buffer->pixels = pixels + i * SIDE * SIDE;
        buffer->proxy = wl_shm_pool_create_buffer(pool, i * BUFFER_BYTES, SIDE, SIDE, SIDE * 4, WL_SHM_FORMAT_XRGB8888);
        wl_buffer_add_listener(buffer->proxy, &listener, buffer);
    }
    wl_shm_pool_destroy(pool);
    close(file);
}

static struct buffer *take_free_buffer(void)
{
    for (;;) {
        for (int i = 0; i < BUFFERS; i++) {
            if (!buffers[i].is_busy) {
                buffers[i].is_busy = true;
                return &buffers[i];
            }
        }
        dispatch();
    }
}

/* The clocks are read again if the thread was interrupted between the readings. */
static int64_t to_monotonic_ns(int64_t presentation_ns)
{
    const int64_t longest_reading_ns = 20000;
    if (presentation_clock == CLOCK_MONOTONIC)
        return presentation_ns;
    for (;;) {
        int64_t before_ns = wall_ns();
        int64_t theirs_ns = clock_ns(presentation_clock);
        int64_t after_ns = wall_ns();
        if (after_ns - before_ns < longest_reading_ns)
            return presentation_ns - theirs_ns + (before_ns + after_ns) / 2;
    }
}

static void on_sync_output(void *frame, struct wp_presentation_feedback *feedback, struct wl_output *output)
{
}

static void on_presented(void *frame, struct wp_presentation_feedback *feedback, uint32_t seconds_high,
                         uint32_t seconds_low, uint32_t nanoseconds, uint32_t refresh_ns, uint32_t sequence_high,
                         uint32_t sequence_low, uint32_t flags)
{
    int64_t seconds = (int64_t)seconds_high << 32 | seconds_low;
    int64_t presented_ns = to_monotonic_ns(seconds * 1000 * NS_PER_MS + nanoseconds);
    printf("frame=%" PRIdPTR " presented_ns=%" PRId64 " refresh_ns=%" PRIu32 "\n", (intptr_t)frame, presented_ns,
           refresh_ns);
    wp_presentation_feedback_destroy(feedback);
    feedbacks_awaited--;
}

static void on_discarded(void *frame, struct wp_presentation_feedback *feedback)
{
    printf("frame=%" PRIdPTR " discarded\n", (intptr_t)frame);
    wp_presentation_feedback_destroy(feedback);
    feedbacks_awaited--;
}

static void ask_for_feedback(intptr_t frame)
{
    static const struct wp_presentation_feedback_listener listener = {
        .sync_output = on_sync_output,
        .presented = on_presented,
        .discarded = on_discarded,
    };
    wp_presentation_feedback_add_listener(wp_presentation_feedback(presentation, surface), &listener, (void *)frame);
    feedbacks_awaited++;
}

static void on_frame_done(void *data, struct wl_callback *callback, uint32_t time_ms)
{
    wl_callback_destroy(callback);
    callbacks_awaited--;
}

static void ask_for_frame_callback(void)
{
    static const struct wl_callback_listener listener = {.done = on_frame_done};
    wl_callback_add_listener(wl_surface_frame(surface), &listener, NULL);
    callbacks_awaited++;
}

static void commit_frame(int frame)
{
    struct buffer *buffer = take_free_buffer();
    for (int i = 0; i < SIDE * SIDE; i++)
        buffer->pixels[i] = frame * 0x020000;
    wl_surface_attach(surface, buffer->proxy, 0, 0);
    wl_surface_damage(surface, 0, 0, SIDE, SIDE);
    ask_for_frame_callback();
    if (!is_silent)
        ask_for_feedback(frame);
    wl_surface_commit(surface);
}

static void *ask_for_reply_later(void *unused)
{
    static const struct wl_callback_listener listener = {.done = on_frame_done};
    usleep(LINGER_US);
    wl_callback_add_listener(wl_display_sync(display), &listener, NULL);
    wl_display_flush(display);
    return unused;
}

/* Dispatches through a time in which the program itself is sent nothing. */
static void linger(void)
{
    pthread_t thread;
    callbacks_awaited++;
    require(pthread_create(&thread, NULL, ask_for_reply_later, NULL) == 0, "a thread starts");
    while (callbacks_awaited > 0)
        dispatch();
    pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
    bool is_timed = argc == 2 && same_text(argv[1], "timed");
    is_silent = is_timed || (argc == 2 && same_text(argv[1], "silent"));
    if (argc > 1 && !is_silent)
        usage("[silent|timed]");
    connect_to_compositor();
    open_window();
    make_buffers();

    int64_t frame_cpu_ns[FRAMES];
    int64_t last_cpu_ns = thread_cpu_ns();
    for (int frame = 1; frame <= FRAMES; frame++) {
        commit_frame(frame);
        int64_t cpu_ns = thread_cpu_ns();
        frame_cpu_ns[frame - 1] = cpu_ns - last_cpu_ns;
        last_cpu_ns = cpu_ns;
        /* Nothing is sent before the next dispatch, so the compositor reads both commits together. */
        if (frame % DISCARD_EVERY == 0 && frame < FRAMES)
            continue;
        while (callbacks_awaited > 0)
            dispatch();
    }
    while (feedbacks_awaited > 0)
        dispatch();
    /* A frame's callback comes before it is shown, and the last one should be shown in a silent run too. */
    linger();
    roundtrip();
    wl_display_disconnect(display);
    if (is_timed)
        printf("frame_cpu_ns=%" PRId64 "\n", median_time(frame_cpu_ns, FRAMES));
}
