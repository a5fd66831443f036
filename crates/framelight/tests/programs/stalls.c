/* Draws 80 frames, and stalls frame 40 in the way that its argument names. */
#include "counting.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#define NAMED __attribute__((noinline))

enum { FRAMES = 80, STALLED = 40, STALL_US = 200000, IN_FLIGHT = 2, FETCHES = 8 };

static void *open_other_end(void *unused)
{
    usleep(STALL_US);
    close(open("level.fifo", O_WRONLY));
    return unused;
}

/* Opening a FIFO blocks until its other end is opened, and no hook wraps `open`. */
static NAMED void open_level(void)
{
    pthread_t opener;
    require(mkfifo("level.fifo", 0600) == 0, "a FIFO is made");
    pthread_create(&opener, NULL, open_other_end, NULL);
    close(open("level.fifo", O_RDONLY));
    pthread_join(opener, NULL);
}

static NAMED void *plan_paths(void *unused)
{
    for (int64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + STALL_US * 1000L; clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
        for (volatile int step = 0; step < 100000; step++)
            ;
    return unused;
}

static void *fetch(void *unused)
{
    usleep(STALL_US / FETCHES);
    return unused;
}

static void fetch_one_by_one(void)
{
    for (int i = 0; i < FETCHES; i++) {
        pthread_t fetcher;
        pthread_create(&fetcher, NULL, fetch, NULL);
        pthread_join(fetcher, NULL);
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        usage("open|fetch|worker|fence");
    struct canvas canvas = start_drawing();
    GLsync fences[IN_FLIGHT] = {0};
    for (int frame = 0; frame < FRAMES; frame++) {
        usleep(2000);
        if (frame == STALLED && same_text(argv[1], "open"))
            open_level();
        if (frame == STALLED && same_text(argv[1], "fetch"))
            fetch_one_by_one();
        if (frame == STALLED && same_text(argv[1], "worker")) {
            pthread_t worker;
            pthread_create(&worker, NULL, plan_paths, NULL);
            pthread_setname_np(worker, "worker");
            pthread_join(worker, NULL);
        }
        GLsync *fence = &fences[frame % IN_FLIGHT];
        if (*fence) {
            /* slow_fence.c makes a wait with this timeout slow. */
            glClientWaitSync(*fence, 0, frame == STALLED && same_text(argv[1], "fence") ? 1 : 0);
            glDeleteSync(*fence);
        }
        draw_quad();
        *fence = glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
        canvas_swap(&canvas);
    }
    return 0;
}
