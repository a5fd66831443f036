/* Prints the result and errno of waits and wakes that succeed and that fail, both quickly and slowly. */
#include "planted.h"

#include <linux/futex.h>
#include <poll.h>
#include <sys/epoll.h>

/* No call here sets errno to EDOM. */
#define SHOW(call)                                              \
    do {                                                        \
        errno = EDOM;                                           \
        long result = (call);                                   \
        int error = errno;                                      \
        printf("%s = %ld, errno %d\n", #call, result, error);   \
    } while (0)

enum { CLOSED = 900 };

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static int ends[2];

static const struct timespec *soon(void)
{
    static struct timespec deadline;
    deadline = in_ms(CLOCK_REALTIME, LONG_MS);
    return &deadline;
}

static void *wake_slowly(void *unused)
{
    EXPECT(errno == 0);
    sleep_ms(LONG_MS);
    sem_post(&semaphore);
    sleep_ms(LONG_MS);
    EXPECT(write(ends[1], "x", 1) == 1);
    sleep_ms(LONG_MS);
    return unused;
}

int main(void)
{
    printf("errno at the start: %d\n", errno);
    char byte;
    int word = 0;
    pthread_t waker;
    EXPECT(sem_init(&semaphore, 0, 0) == 0 && pipe(ends) == 0);

    SHOW(pthread_create(&waker, NULL, wake_slowly, NULL));
    SHOW(sem_wait(&semaphore));
    SHOW(read(ends[0], &byte, 1));
    SHOW(pthread_join(waker, NULL));
    SHOW(usleep(1000 * LONG_MS));
    SHOW(pthread_mutex_lock(&mutex));
    SHOW(pthread_mutex_timedlock(&mutex, soon()));
    SHOW(pthread_cond_timedwait(&condition, &mutex, soon()));
    SHOW(pthread_cond_broadcast(&condition));
    SHOW(pthread_mutex_unlock(&mutex));
    SHOW(sem_timedwait(&semaphore, soon()));
    SHOW(sem_post(&semaphore));
    SHOW(poll(&(struct pollfd){ends[0], POLLIN, 0}, 1, LONG_MS));
    SHOW(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 0, &(struct timespec){0, LONG_MS * 1000000}));
    SHOW(syscall(SYS_futex, &word, FUTEX_WAKE_PRIVATE, 1));

    SHOW(syscall(SYS_futex, &word, FUTEX_WAIT_PRIVATE, 1, NULL));
    SHOW(syscall(SYS_futex, NULL, FUTEX_WAIT, 0, NULL));
    SHOW(syscall(SYS_futex, NULL, FUTEX_WAKE, 1));
    SHOW(syscall(SYS_close, CLOSED));
    SHOW(read(CLOSED, &byte, 1));
    SHOW(read(-1, &byte, 1));
    SHOW(write(CLOSED, &byte, 1));
    SHOW(write(-1, &byte, 1));
    SHOW(fsync(ends[1]));
    SHOW(poll(&(struct pollfd){CLOSED, POLLIN, 0}, 1, LONG_MS));
    SHOW(poll((struct pollfd *)guarded_stack(0) - 1, 1, 0));
    SHOW(epoll_wait(CLOSED, &(struct epoll_event){0}, 1, 0));
    SHOW(nanosleep(&(struct timespec){0, -1}, NULL));
    SHOW(waitpid(-1, NULL, 0));
    SHOW(pthread_join(pthread_self(), NULL));
    SHOW(fgetc(stdout));
    SHOW(fflush(NULL));
    SHOW(prctl(PR_SET_SECCOMP, 2, NULL));
    SHOW(prctl(PR_SET_SECCOMP, 2, guarded_stack(0) - 64));
    draw_frames(wait_for_culprit);
}
