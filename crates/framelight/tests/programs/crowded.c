/* Does the same work in every frame. In frame 40, busy threads share its one processor. */
#include "counting.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

static atomic_bool crowding;
static pthread_barrier_t start;

static void *crowd(void *unused)
{
    pthread_barrier_wait(&start);
    while (crowding)
        ;
    return unused;
}

int main(void)
{
    enum { CROWD = 20 };
    struct canvas canvas = start_drawing();
    cpu_set_t one = {0};
    CPU_SET(sched_getcpu(), &one);
    sched_setaffinity(0, sizeof one, &one);
    pthread_barrier_init(&start, NULL, CROWD + 1);
    for (int i = 0; i < CROWD; i++)
        pthread_create(&(pthread_t){0}, NULL, crowd, NULL);
    for (int frame = 0; frame < 80; frame++) {
        crowding = frame == 40;
        if (crowding)
            pthread_barrier_wait(&start);
        for (int64_t end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + 8 * NS_PER_MS; clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns;)
            ;
        canvas_swap(&canvas);
    }
}
