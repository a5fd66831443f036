/* Interrupts each kind of wait with a signal. With the argument `jump`, the handler leaves by siglongjmp. */
#include "endless.h"

#include <setjmp.h>

static pthread_t main_thread;
static pid_t main_tid;
static bool jumps;
static sigjmp_buf before_wait;

static void on_signal(int number)
{
    if (jumps)
        siglongjmp(before_wait, number);
}

static void *interrupt_main(void *unused)
{
    pthread_detach(pthread_self());
    wait_until_asleep(&main_tid);
    sleep_ms(LONG_MS);
    pthread_kill(main_thread, SIGUSR1);
    return unused;
}

static void interrupt(const struct endless_wait *kind)
{
    if (sigsetjmp(before_wait, true) != 0) {
        printf("jumped out of %s\n", kind->name);
        return;
    }
    start_thread(interrupt_main, NULL);
    EXPECT(kind->wait() == -1 && errno == EINTR);
    printf("interrupted %s\n", kind->name);
    clearerr(empty_stream);
}

static bool is_most_of_an_hour(long seconds)
{
    return seconds > HOUR_S / 2 && seconds < HOUR_S;
}

static void check_remaining_time(void)
{
    const struct timespec hour = {HOUR_S, 0};
    struct timespec left = {0};
    start_thread(interrupt_main, NULL);
    EXPECT(nanosleep(&hour, &left) == -1 && is_most_of_an_hour(left.tv_sec));

    left.tv_sec = 0;
    start_thread(interrupt_main, NULL);
    EXPECT(clock_nanosleep(CLOCK_MONOTONIC, 0, &hour, &left) == EINTR && is_most_of_an_hour(left.tv_sec));

    start_thread(interrupt_main, NULL);
    EXPECT(is_most_of_an_hour(sleep(HOUR_S)));

    struct timeval timeout = {HOUR_S, 0};
    start_thread(interrupt_main, NULL);
    EXPECT(select(0, NULL, NULL, NULL, &timeout) == -1 && is_most_of_an_hour(timeout.tv_sec));
}

int main(int argc, char **argv)
{
    jumps = argc > 1 && strcmp(argv[1], "jump") == 0;
    main_thread = pthread_self();
    main_tid = gettid();
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal}, NULL);
    prepare_waits();
    for (size_t i = 0; i < COUNT_OF(WAITS); i++) {
        /* A jump out of stdio would leave its stream locked. */
        bool is_stdio = WAITS[i].wait == in_fread || WAITS[i].wait == in_fgets;
        if (WAITS[i].is_interruptible && !(jumps && is_stdio))
            interrupt(&WAITS[i]);
    }
    if (!jumps)
        check_remaining_time();
    draw_frames(wait_for_culprit);
}
