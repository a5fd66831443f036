/* glibc has two sets of functions for conditions. An old condition is one pointer, and a new one has a
 * clock. A call that reached the wrong set would overwrite the canary, or time out at the wrong moment. */
#include "planted.h"

struct functions {
    int (*init)(pthread_cond_t *, const pthread_condattr_t *);
    int (*wait)(pthread_cond_t *, pthread_mutex_t *);
    int (*timedwait)(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
    int (*signal)(pthread_cond_t *);
    int (*broadcast)(pthread_cond_t *);
};

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static union {
    pthread_cond_t condition;
    struct {
        void *pointer;
        char canary[sizeof(pthread_cond_t)];
    } old;
} memory;
static bool is_ready;

static void *signal_late(void *argument)
{
    const struct functions *functions = argument;
    become_culprit();
    hold_up();
    pthread_mutex_lock(&mutex);
    is_ready = true;
    functions->signal(&memory.condition);
    pthread_mutex_unlock(&mutex);
    return NULL;
}

static void wait_with(const struct functions *functions)
{
    is_ready = false;
    pthread_t culprit = start_thread(signal_late, (void *)functions);
    pthread_mutex_lock(&mutex);
    while (!is_ready)
        EXPECT(functions->wait(&memory.condition, &mutex) == 0);
    pthread_mutex_unlock(&mutex);
    join(culprit);
}

static void exercise(const struct functions *functions, clockid_t clock)
{
    pthread_condattr_t attributes;
    pthread_condattr_init(&attributes);
    pthread_condattr_setclock(&attributes, clock);
    EXPECT(functions->init(&memory.condition, &attributes) == 0);
    wait_with(functions);
    EXPECT(functions->broadcast(&memory.condition) == 0);

    struct timespec deadline = in_ms(clock, LONG_MS);
    pthread_mutex_lock(&mutex);
    EXPECT(functions->timedwait(&memory.condition, &mutex, &deadline) == ETIMEDOUT);
    pthread_mutex_unlock(&mutex);
    struct timespec now = in_ms(clock, 0);
    EXPECT(now.tv_sec > deadline.tv_sec || (now.tv_sec == deadline.tv_sec && now.tv_nsec >= deadline.tv_nsec));
}

static void *find(const char *name, const char *version)
{
    void *function = version ? dlvsym(RTLD_DEFAULT, name, version) : dlsym(RTLD_DEFAULT, name);
    EXPECT(function != NULL);
    return function;
}

static struct functions look_up(const char *version)
{
    return (struct functions){
        find("pthread_cond_init", version),      find("pthread_cond_wait", version),
        find("pthread_cond_timedwait", version), find("pthread_cond_signal", version),
        find("pthread_cond_broadcast", version),
    };
}

#ifdef __x86_64__
int old_init(pthread_cond_t *, const pthread_condattr_t *);
int old_wait(pthread_cond_t *, pthread_mutex_t *);
int old_timedwait(pthread_cond_t *, pthread_mutex_t *, const struct timespec *);
int old_signal(pthread_cond_t *);
int old_broadcast(pthread_cond_t *);
__asm__(".symver old_init, pthread_cond_init@GLIBC_2.2.5\n"
        ".symver old_wait, pthread_cond_wait@GLIBC_2.2.5\n"
        ".symver old_timedwait, pthread_cond_timedwait@GLIBC_2.2.5\n"
        ".symver old_signal, pthread_cond_signal@GLIBC_2.2.5\n"
        ".symver old_broadcast, pthread_cond_broadcast@GLIBC_2.2.5");

static void exercise_old(struct functions functions, const char *way)
{
    memset(memory.old.canary, 0x5a, sizeof memory.old.canary);
    exercise(&functions, CLOCK_REALTIME);
    for (size_t i = 0; i < sizeof memory.old.canary; i++)
        EXPECT(memory.old.canary[i] == 0x5a);
    printf("the old functions work through %s\n", way);
}
#endif

static const struct functions LINKED = {
    pthread_cond_init, pthread_cond_wait, pthread_cond_timedwait, pthread_cond_signal, pthread_cond_broadcast,
};

static void wait_on_new_condition(void)
{
    wait_with(&LINKED);
}

int main(void)
{
#ifdef __x86_64__
    exercise_old((struct functions){old_init, old_wait, old_timedwait, old_signal, old_broadcast}, ".symver");
    exercise_old(look_up("GLIBC_2.2.5"), "dlvsym");
    struct functions versioned = look_up("GLIBC_2.3.2");
    exercise(&versioned, CLOCK_MONOTONIC);
#endif
    struct functions unversioned = look_up(NULL);
    exercise(&unversioned, CLOCK_MONOTONIC);
    exercise(&LINKED, CLOCK_MONOTONIC);
    puts("the new functions keep their clock");
    draw_frames(wait_on_new_condition);
}
