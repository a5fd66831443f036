/* Long waits with little stack to spare: on the smallest `thread` that libc allows, or on a `fibre`. */
#include "planted.h"

#include <limits.h>
#include <poll.h>
#include <ucontext.h>

enum { USED_BYTES = 8192, FIBRE_BYTES = 4096 };

static sem_t done;
static int ends[2];
static bool uses_fibre;

static void wait_in_many_ways(void)
{
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
    struct timespec deadline = in_ms(CLOCK_REALTIME, LONG_MS);
    pthread_mutex_lock(&mutex);
    EXPECT(pthread_cond_timedwait(&condition, &mutex, &deadline) == ETIMEDOUT);
    pthread_mutex_unlock(&mutex);

    char byte = 0;
    EXPECT(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, LONG_MS) == 0);
    EXPECT(write(ends[1], &byte, 1) == 1 && read(ends[0], &byte, 1) == 1);
}

static void finish_late(void)
{
    become_culprit();
    hold_up();
    sem_post(&done);
}

static void *run_on_fibre(void *body)
{
    /* Nothing is mapped for a long way above it either, so a copy of the stack has to stop at its top. */
    char *stack = guarded_stack(1 << 20);
    EXPECT(munmap(stack + getpagesize(), (1 << 20) - getpagesize()) == 0);
    ucontext_t thread, fibre;
    getcontext(&fibre);
    fibre.uc_stack = (stack_t){.ss_sp = stack, .ss_size = FIBRE_BYTES};
    fibre.uc_link = &thread;
    makecontext(&fibre, (void (*)(void))body, 0);
    EXPECT(swapcontext(&thread, &fibre) == 0);
    return NULL;
}

static void *run_deep_in_stack(void *body)
{
    volatile char used[USED_BYTES];
    used[0] = 1;
    ((void (*)(void))body)();
    EXPECT(used[0] == 1);
    return NULL;
}

static pthread_t start_small(void (*body)(void))
{
    if (uses_fibre)
        return start_thread(run_on_fibre, body);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    EXPECT(pthread_attr_setstacksize(&attributes, PTHREAD_STACK_MIN) == 0);
    pthread_t thread;
    EXPECT(pthread_create(&thread, &attributes, run_deep_in_stack, body) == 0);
    return thread;
}

static void wait_for_small_stack(void)
{
    pthread_t culprit = start_small(finish_late);
    sem_wait(&done);
    join(culprit);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2 && sem_init(&done, 0, 0) == 0 && pipe(ends) == 0);
    uses_fibre = strcmp(argv[1], "fibre") == 0;
    join(start_small(wait_in_many_ways));
    draw_frames(wait_for_small_stack);
}
