/* What the programs of this folder share. It is also valid C++.
 *
 * Each marks frames, and in one of them waits for a thread named `culprit` that sleeps in `hold_up`.
 * A capture that says so proves that waits were being followed. */
#ifndef PLANTED_H
#define PLANTED_H

#include <errno.h>
#include <fcntl.h>
#include <framelight.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define NAMED __attribute__((noinline, unused))
#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define EXPECT(condition) ((condition) ? (void)0 : fail(__FILE__, __LINE__, #condition))

/* A wait of LONG_MS makes the probe do all that it can, which includes copying the stack. */
enum { FRAMES = 40, STALLED_FRAME = 30, FRAME_MS = 2, STALL_MS = 150, LONG_MS = 25 };

static inline void fail(const char *file, int line, const char *condition)
{
    fprintf(stderr, "%s:%d: failed: %s\n", file, line, condition);
    _exit(1);
}

static inline void sleep_ms(int ms)
{
    struct timespec left = {ms / 1000, ms % 1000 * 1000000L};
    while (nanosleep(&left, &left) != 0)
        continue;
}

static inline struct timespec in_ms(clockid_t clock, int ms)
{
    struct timespec time;
    clock_gettime(clock, &time);
    long long ns = time.tv_nsec + ms * 1000000LL;
    time.tv_sec += ns / 1000000000;
    time.tv_nsec = ns % 1000000000;
    return time;
}

static inline pthread_t start_thread(void *(*body)(void *), void *argument)
{
    pthread_t thread;
    EXPECT(pthread_create(&thread, NULL, body, argument) == 0);
    return thread;
}

static inline void *join(pthread_t thread)
{
    void *result;
    EXPECT(pthread_join(thread, &result) == 0);
    return result;
}

static inline int status_of(pid_t child)
{
    int status;
    EXPECT(waitpid(child, &status, 0) == child);
    return status;
}

/* Returns once another thread has stored its id there, and has then gone to sleep. */
static inline void wait_until_asleep(const pid_t *tid)
{
    for (char state = 0; state != 'S'; sleep_ms(1)) {
        char path[64];
        snprintf(path, sizeof path, "/proc/self/task/%d/stat", __atomic_load_n(tid, __ATOMIC_SEQ_CST));
        FILE *file = fopen(path, "r");
        if (file) {
            EXPECT(fscanf(file, "%*d %*s %c", &state) == 1);
            fclose(file);
        }
    }
}

/* The bottom of a stack, below which any access is fatal. */
static inline char *guarded_stack(size_t bytes)
{
    const size_t guard_bytes = 1 << 16;
    char *guard = (char *)mmap(NULL, guard_bytes + bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    EXPECT(guard != MAP_FAILED && mprotect(guard + guard_bytes, bytes, PROT_READ | PROT_WRITE) == 0);
    return guard + guard_bytes;
}

static inline void become_culprit(void)
{
    prctl(PR_SET_NAME, "culprit");
}

static NAMED void hold_up(void)
{
    sleep_ms(STALL_MS);
}

static inline void draw_frames(void (*stall)(void))
{
    for (int frame = 0; frame < FRAMES; frame++) {
        sleep_ms(FRAME_MS);
        if (frame == STALLED_FRAME)
            stall();
        framelight_frame_mark();
    }
}

static inline void *post_late(void *semaphore)
{
    become_culprit();
    hold_up();
    sem_post((sem_t *)semaphore);
    return NULL;
}

/* The stall of a program that has none of its own. */
static inline void wait_for_culprit(void)
{
    sem_t done;
    sem_init(&done, 0, 0);
    pthread_t culprit = start_thread(post_late, &done);
    while (sem_wait(&done) != 0)
        continue;
    join(culprit);
}

#endif
