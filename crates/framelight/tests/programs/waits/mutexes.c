/* Checks the rules of one kind of lock, which the argument names, and then stalls on it. */
#include "planted.h"

static pthread_mutex_t mutex;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static sem_t is_held;

static void *die_holding(void *unused)
{
    pthread_mutex_lock(&mutex);
    sem_post(&is_held);
    sleep_ms(LONG_MS);
    return unused;
}

static void inherit_from_the_dead(void)
{
    pthread_t owner = start_thread(die_holding, NULL);
    sem_wait(&is_held);
    EXPECT(pthread_mutex_lock(&mutex) == EOWNERDEAD);
    join(owner);
}

static void check_robust(pthread_mutexattr_t *attributes)
{
    pthread_mutexattr_setrobust(attributes, PTHREAD_MUTEX_ROBUST);
    EXPECT(pthread_mutex_init(&mutex, attributes) == 0);
    inherit_from_the_dead();
    EXPECT(pthread_mutex_consistent(&mutex) == 0 && pthread_mutex_unlock(&mutex) == 0);
    inherit_from_the_dead();
    EXPECT(pthread_mutex_unlock(&mutex) == 0 && pthread_mutex_lock(&mutex) == ENOTRECOVERABLE);
    pthread_mutex_destroy(&mutex);
}

static void *fail_to_take(void *unused)
{
    struct timespec deadline = in_ms(CLOCK_REALTIME, LONG_MS);
    EXPECT(pthread_mutex_trylock(&mutex) == EBUSY && pthread_mutex_timedlock(&mutex, &deadline) == ETIMEDOUT);
    EXPECT(pthread_mutex_unlock(&mutex) == EPERM);
    return unused;
}

static void check_recursive(pthread_mutexattr_t *attributes)
{
    pthread_mutexattr_settype(attributes, PTHREAD_MUTEX_RECURSIVE);
    EXPECT(pthread_mutex_init(&mutex, attributes) == 0);
    for (int depth = 0; depth < 3; depth++)
        EXPECT(pthread_mutex_lock(&mutex) == 0);
    for (int depth = 0; depth < 3; depth++) {
        join(start_thread(fail_to_take, NULL));
        EXPECT(pthread_mutex_unlock(&mutex) == 0);
    }
    EXPECT(pthread_mutex_unlock(&mutex) == EPERM);
}

static void check_error_checking(pthread_mutexattr_t *attributes)
{
    pthread_mutexattr_settype(attributes, PTHREAD_MUTEX_ERRORCHECK);
    EXPECT(pthread_mutex_init(&mutex, attributes) == 0);
    EXPECT(pthread_mutex_lock(&mutex) == 0 && pthread_mutex_lock(&mutex) == EDEADLK);
    join(start_thread(fail_to_take, NULL));
    EXPECT(pthread_mutex_unlock(&mutex) == 0 && pthread_mutex_unlock(&mutex) == EPERM);
    EXPECT(pthread_cond_wait(&(pthread_cond_t)PTHREAD_COND_INITIALIZER, &mutex) == EPERM);
}

static void check_rwlock(void)
{
    EXPECT(pthread_rwlock_rdlock(&rwlock) == 0 && pthread_rwlock_rdlock(&rwlock) == 0);
    EXPECT(pthread_rwlock_unlock(&rwlock) == 0 && pthread_rwlock_trywrlock(&rwlock) == EBUSY);
    EXPECT(pthread_rwlock_unlock(&rwlock) == 0 && pthread_rwlock_wrlock(&rwlock) == 0);
    EXPECT(pthread_rwlock_wrlock(&rwlock) == EDEADLK && pthread_rwlock_rdlock(&rwlock) == EDEADLK);
    EXPECT(pthread_rwlock_unlock(&rwlock) == 0);
}

static int lock_mutex(void) { return pthread_mutex_lock(&mutex); }
static int unlock_mutex(void) { return pthread_mutex_unlock(&mutex); }
static int lock_to_read(void) { return pthread_rwlock_rdlock(&rwlock); }
static int lock_to_write(void) { return pthread_rwlock_wrlock(&rwlock); }
static int unlock_rwlock(void) { return pthread_rwlock_unlock(&rwlock); }

static int (*culprit_lock)(void) = lock_mutex;
static int (*victim_lock)(void) = lock_mutex;
static int (*unlock)(void) = unlock_mutex;

static void *hold_long(void *unused)
{
    become_culprit();
    EXPECT(culprit_lock() == 0);
    sem_post(&is_held);
    hold_up();
    EXPECT(unlock() == 0);
    return unused;
}

static void wait_for_lock(void)
{
    pthread_t culprit = start_thread(hold_long, NULL);
    sem_wait(&is_held);
    EXPECT(victim_lock() == 0 && unlock() == 0);
    join(culprit);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    const char *kind = argv[1];
    sem_init(&is_held, 0, 0);
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    if (strcmp(kind, "robust") == 0) {
        check_robust(&attributes);
    } else if (strcmp(kind, "recursive") == 0) {
        check_recursive(&attributes);
    } else if (strcmp(kind, "error-checking") == 0) {
        check_error_checking(&attributes);
    } else if (strcmp(kind, "priority-inheriting") == 0) {
        pthread_mutexattr_setprotocol(&attributes, PTHREAD_PRIO_INHERIT);
        check_error_checking(&attributes);
    } else {
        bool is_reader = strcmp(kind, "reader") == 0;
        EXPECT(is_reader || strcmp(kind, "writer") == 0);
        check_rwlock();
        culprit_lock = is_reader ? lock_to_write : lock_to_read;
        victim_lock = is_reader ? lock_to_read : lock_to_write;
        unlock = unlock_rwlock;
    }
    EXPECT(pthread_mutex_init(&mutex, &attributes) == 0);
    draw_frames(wait_for_lock);
}
