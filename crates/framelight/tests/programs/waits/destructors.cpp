// Cancels a thread in each kind of wait, and ends one with pthread_exit. Unwinding must reach its destructors.
#include "endless.h"

static pid_t waiter;
static size_t destroyed;

struct Guard {
    const char *name;

    ~Guard()
    {
        destroyed++;
        printf("destroyed after %s, holding the mutex: %d\n", name, pthread_mutex_unlock(&mutex) == 0);
    }
};

static void *wait_for_ever(void *argument)
{
    auto kind = static_cast<const endless_wait *>(argument);
    Guard guard{kind->name};
    __atomic_store_n(&waiter, gettid(), __ATOMIC_SEQ_CST);
    kind->wait();
    return nullptr;
}

static void *exit_early(void *result)
{
    Guard guard{"pthread_exit"};
    pthread_exit(result);
}

int main()
{
    prepare_waits();
    for (endless_wait kind : WAITS) {
        waiter = 0;
        pthread_t thread = start_thread(wait_for_ever, &kind);
        wait_until_asleep(&waiter);
        pthread_cancel(thread);
        EXPECT(join(thread) == PTHREAD_CANCELED);
    }
    EXPECT(join(start_thread(exit_early, &waiter)) == &waiter);
    EXPECT(destroyed == COUNT_OF(WAITS) + 1);
    draw_frames(wait_for_culprit);
}
