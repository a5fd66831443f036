/* Cost: locking and unlocking a mutex that nobody else wants. */
#include "common.h"

#include <pthread.h>

enum { BATCH = 1000 };

static void *do_nothing(void *unused)
{
    pause();
    return unused;
}

int main(int argc, char **argv)
{
    if (argc != 2)
        usage("BATCHES");
    long batches = parse_number(argv[1], 1);

    /* libc leaves out its atomic instructions until there is a second thread. */
    pthread_t thread;
    require(pthread_create(&thread, NULL, do_nothing, NULL) == 0, "a thread starts");

    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    int64_t *batch_ns = allocate(batches * sizeof *batch_ns);
    for (long batch = 0; batch < batches; batch++) {
        int64_t start_ns = wall_ns();
        for (int pair = 0; pair < BATCH; pair++) {
            pthread_mutex_lock(&mutex);
            pthread_mutex_unlock(&mutex);
        }
        batch_ns[batch] = wall_ns() - start_ns;
    }
    printf("median_ns=%.2f\n", (double)median_time(batch_ns, batches) / BATCH);
    return 0;
}
