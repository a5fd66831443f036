/* Waits and wakes in signal handlers on a small alternate stack: first a storm of them, which lands in
 * the middle of other waits and wakes, and then one that holds up a frame. */
#include "planted.h"

#include <poll.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/time.h>

/* What a handler has beyond the kernel's own frame. */
enum { SPARE_BYTES = 2048, SIGNALS = 3000, SIGNALS_TO_A_SLEEP = 500 };

static sem_t posts, done;
static int ends[2];
static atomic_int handled;
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;

static void use_small_stack(void)
{
    size_t kernel_bytes = getauxval(AT_MINSIGSTKSZ);
    size_t bytes = (kernel_bytes ? kernel_bytes : (size_t)MINSIGSTKSZ) + SPARE_BYTES;
    EXPECT(sigaltstack(&(stack_t){.ss_sp = guarded_stack(bytes), .ss_size = bytes}, NULL) == 0);
}

static void on_alarm(int number)
{
    (void)number;
    int saved_errno = errno;
    char byte = 0;
    EXPECT(write(ends[1], &byte, 1) == 1 && read(ends[0], &byte, 1) == 1 && sem_post(&posts) == 0);
    if (++handled % SIGNALS_TO_A_SLEEP == 0)
        poll(NULL, 0, LONG_MS);
    errno = saved_errno;
}

static void *wait_and_wake(void *unused)
{
    use_small_stack();
    while (handled < SIGNALS) {
        struct timespec deadline = in_ms(CLOCK_REALTIME, 1);
        pthread_mutex_lock(&mutex);
        pthread_cond_signal(&condition);
        pthread_cond_timedwait(&condition, &mutex, &deadline);
        pthread_mutex_unlock(&mutex);
    }
    return unused;
}

static void on_request(int number)
{
    (void)number;
    hold_up();
    sem_post(&done);
}

static void *handle_slowly(void *unused)
{
    become_culprit();
    use_small_stack();
    raise(SIGUSR1);
    return unused;
}

static void wait_for_handler(void)
{
    pthread_t culprit = start_thread(handle_slowly, NULL);
    EXPECT(sem_wait(&done) == 0);
    join(culprit);
}

int main(void)
{
    EXPECT(sem_init(&posts, 0, 0) == 0 && sem_init(&done, 0, 0) == 0 && pipe(ends) == 0);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm, .sa_flags = SA_ONSTACK | SA_RESTART}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_request, .sa_flags = SA_ONSTACK}, NULL);

    pthread_t partner = start_thread(wait_and_wake, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 100}, {0, 100}}, NULL);
    wait_and_wake(NULL);
    join(partner);
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);

    int posted;
    EXPECT(sem_getvalue(&posts, &posted) == 0 && posted == handled);
    draw_frames(wait_for_handler);
}
