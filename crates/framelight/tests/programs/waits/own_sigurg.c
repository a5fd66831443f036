/* Takes SIGURG for itself, by `signal` or by `sigaction`, while two threads compute. It must get only the
 * one that it raises. With the argument `ask`, it prints instead whether the signal had a handler. */
#include "planted.h"

#include <stdatomic.h>

static atomic_int received;
static atomic_bool is_over;

static void on_urgent(int number)
{
    received += number == SIGURG;
}

static NAMED void compute_for_ms(int ms)
{
    struct timespec start, now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &start);
    do {
        for (volatile int step = 0; step < 100000; step++)
            continue;
        clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    } while ((now.tv_sec - start.tv_sec) * 1000 + (now.tv_nsec - start.tv_nsec) / 1000000 < ms);
}

static void *compute_until_over(void *unused)
{
    while (!is_over)
        compute_for_ms(1);
    return unused;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    draw_frames(wait_for_culprit);
    pthread_t older = start_thread(compute_until_over, NULL);
    compute_for_ms(50);

    struct sigaction earlier;
    if (strcmp(argv[1], "signal") == 0)
        earlier.sa_handler = signal(SIGURG, on_urgent);
    else
        sigaction(SIGURG, &(struct sigaction){.sa_handler = on_urgent}, &earlier);
    pthread_t newer = start_thread(compute_until_over, NULL);
    compute_for_ms(50);
    raise(SIGURG);
    is_over = true;
    join(older);
    join(newer);

    if (strcmp(argv[1], "ask") == 0)
        printf("it had a handler: %d\n", earlier.sa_handler != SIG_DFL);
    else
        printf("received=%d\n", received);
}
