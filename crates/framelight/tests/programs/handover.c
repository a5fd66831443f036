/* Frames of 3 ms. A thread that has long been idle takes the surface over at frame 50, and
 * computes for 80 ms. */
#include "counting.h"

#include <pthread.h>

static struct canvas canvas;
static pthread_barrier_t turn;

static void frames(int count, int microseconds)
{
    while (count-- > 0) {
        usleep(microseconds);
        canvas_swap(&canvas);
    }
}

static void *take_over(void *unused)
{
    eglBindAPI(EGL_OPENGL_API);
    pthread_barrier_wait(&turn);
    canvas_make_current(&canvas);
    for (int64_t end_ns = thread_cpu_ns() + 80 * NS_PER_MS; thread_cpu_ns() < end_ns;)
        ;
    frames(50, 3000);
    return unused;
}

int main(void)
{
    pthread_t other;
    canvas = start_drawing();
    pthread_barrier_init(&turn, NULL, 2);
    pthread_create(&other, NULL, take_over, NULL);
    frames(50, 3000);
    canvas_release(&canvas);
    pthread_barrier_wait(&turn);
    return pthread_join(other, NULL);
}
