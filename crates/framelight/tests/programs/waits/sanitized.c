/* For sanitizers. It hands data over by each kind of wait, which is sound unless the argument is `race`. */
#include "planted.h"

enum { ROUNDS = 200 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_rwlock_t rwlock = PTHREAD_RWLOCK_INITIALIZER;
static pthread_barrier_t barrier;
static sem_t semaphore;
static int ends[2];
static int by_condition, by_rwlock, by_semaphore, by_pipe, by_barrier;
static volatile int unguarded;

static void *produce(void *unused)
{
    for (int round = 1; round <= ROUNDS; round++) {
        if (round == ROUNDS)
            sleep_ms(LONG_MS);
        pthread_mutex_lock(&mutex);
        by_condition = round;
        pthread_cond_signal(&condition);
        pthread_mutex_unlock(&mutex);
        pthread_rwlock_wrlock(&rwlock);
        by_rwlock = round;
        pthread_rwlock_unlock(&rwlock);
        by_semaphore = round;
        sem_post(&semaphore);
        by_pipe = round;
        EXPECT(write(ends[1], "x", 1) == 1);
        by_barrier = round;
        pthread_barrier_wait(&barrier);
        pthread_barrier_wait(&barrier);
    }
    return unused;
}

static void consume(int round)
{
    pthread_mutex_lock(&mutex);
    while (by_condition != round)
        pthread_cond_wait(&condition, &mutex);
    pthread_mutex_unlock(&mutex);
    pthread_rwlock_rdlock(&rwlock);
    EXPECT(by_rwlock >= round - 1);
    pthread_rwlock_unlock(&rwlock);
    EXPECT(sem_wait(&semaphore) == 0 && by_semaphore == round);
    char byte;
    EXPECT(read(ends[0], &byte, 1) == 1 && by_pipe == round);
    pthread_barrier_wait(&barrier);
    EXPECT(by_barrier == round);
    pthread_barrier_wait(&barrier);
}

/* If the probe's work in a sleep looked like synchronisation, it would hide this race. */
static void *race(void *delay_ms)
{
    sleep_ms((intptr_t)delay_ms);
    unguarded++;
    sleep_ms(LONG_MS);
    return NULL;
}

int main(int argc, char **argv)
{
    EXPECT(sem_init(&semaphore, 0, 0) == 0 && pipe(ends) == 0 && pthread_barrier_init(&barrier, NULL, 2) == 0);
    pthread_t producer = start_thread(produce, NULL);
    for (int round = 1; round <= ROUNDS; round++)
        consume(round);
    join(producer);

    if (argc > 1 && strcmp(argv[1], "race") == 0) {
        pthread_t rival = start_thread(race, (void *)0);
        race((void *)(2 * LONG_MS));
        join(rival);
    }
    draw_frames(wait_for_culprit);
}
