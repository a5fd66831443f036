/* Cancels a thread in each kind of wait, and ends one with pthread_exit. Cleanup handlers must run. */
#include "endless.h"

static pid_t waiter;

static void clean_up(void *name)
{
    /* A cancelled wait on a condition takes its mutex back first. */
    printf("cleaned up after %s, holding the mutex: %d\n", (char *)name, pthread_mutex_unlock(&mutex) == 0);
}

static void *wait_for_ever(void *argument)
{
    const struct endless_wait *kind = argument;
    pthread_cleanup_push(clean_up, (void *)kind->name);
    __atomic_store_n(&waiter, gettid(), __ATOMIC_SEQ_CST);
    kind->wait();
    pthread_cleanup_pop(false);
    return NULL;
}

static void *exit_early(void *result)
{
    pthread_cleanup_push(clean_up, "pthread_exit");
    pthread_exit(result);
    pthread_cleanup_pop(false);
    return NULL;
}

/* None of these calls is a cancellation point, so the probe's own work in them must not be one. */
static void *pass_no_cancellation_point(void *has_passed)
{
    pthread_cancel(pthread_self());
    struct timespec deadline = in_ms(CLOCK_REALTIME, LONG_MS);
    EXPECT(pthread_mutex_timedlock(&mutex, &deadline) == ETIMEDOUT);
    pthread_cond_signal(&condition);
    sem_post(&semaphore);
    *(bool *)has_passed = true;
    pthread_testcancel();
    return NULL;
}

int main(void)
{
    prepare_waits();
    for (size_t i = 0; i < COUNT_OF(WAITS); i++) {
        waiter = 0;
        pthread_t thread = start_thread(wait_for_ever, (void *)&WAITS[i]);
        wait_until_asleep(&waiter);
        pthread_cancel(thread);
        EXPECT(join(thread) == PTHREAD_CANCELED);
    }
    EXPECT(join(start_thread(exit_early, &waiter)) == &waiter);

    bool has_passed = false;
    pthread_mutex_lock(&mutex);
    EXPECT(join(start_thread(pass_no_cancellation_point, &has_passed)) == PTHREAD_CANCELED && has_passed);
    draw_frames(wait_for_culprit);
}
