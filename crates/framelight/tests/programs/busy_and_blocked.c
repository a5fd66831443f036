// Works between short sleeps of every kind that a signal interrupts even with SA_RESTART.
#include "counting.h"

#include <errno.h>
#include <poll.h>
#include <pthread.h>
#include <sys/epoll.h>

static void __attribute__((noinline)) work(void) {
    for (volatile int spin = 0; spin < 200000; spin++) {}
}

static void *alternate(void *interrupted) {
    eglGetError();
    int epoll = epoll_create1(0);
    struct epoll_event event;
    for (int round = 0; round < 1500; round++) {
        work();
        int result = round % 50 == 0   ? epoll_wait(epoll, &event, 1, 1)
                     : round % 2 == 0 ? ppoll(NULL, 0, &(struct timespec){0, 50000}, NULL)
                                      : nanosleep(&(struct timespec){0, 50000}, NULL);
        *(int *)interrupted += result < 0 && errno == EINTR;
    }
    return NULL;
}

int main(void) {
    start_drawing();
    int interrupted[2] = {0};
    pthread_t other;
    pthread_create(&other, NULL, alternate, &interrupted[1]);
    alternate(&interrupted[0]);
    pthread_join(other, NULL);
    printf("interrupted=%d\n", interrupted[0] + interrupted[1]);
    return 0;
}
