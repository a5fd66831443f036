/* A wait of each kind that is a cancellation point. None ends by itself. It is also valid C++. */
#include "planted.h"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/select.h>
#include <sys/socket.h>
#include <threads.h>

enum { HOUR_S = 3600, HOUR_MS = 1000 * HOUR_S };

static pthread_mutex_t mutex = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static sem_t semaphore;
static int empty_pipe[2], full_pipe[2], sockets[2], epoll;
static FILE *empty_stream;
static pthread_t endless_thread;
static pid_t endless_child;
static char bytes[4096];

static long in_cond_wait(void)
{
    pthread_mutex_lock(&mutex);
    return pthread_cond_wait(&condition, &mutex);
}

static long in_cond_timedwait(void)
{
    struct timespec deadline = in_ms(CLOCK_REALTIME, HOUR_MS);
    pthread_mutex_lock(&mutex);
    return pthread_cond_timedwait(&condition, &mutex, &deadline);
}

static long in_cond_clockwait(void)
{
    struct timespec deadline = in_ms(CLOCK_MONOTONIC, HOUR_MS);
    pthread_mutex_lock(&mutex);
    return pthread_cond_clockwait(&condition, &mutex, CLOCK_MONOTONIC, &deadline);
}

static long in_sem_timedwait(void)
{
    struct timespec deadline = in_ms(CLOCK_REALTIME, HOUR_MS);
    return sem_timedwait(&semaphore, &deadline);
}

static long in_nanosleep(void)
{
    struct timespec hour = {HOUR_S, 0};
    return nanosleep(&hour, NULL);
}

static long in_poll(void)
{
    struct pollfd watched = {empty_pipe[0], POLLIN, 0};
    return poll(&watched, 1, -1);
}

static long in_select(void)
{
    fd_set readable;
    FD_ZERO(&readable);
    FD_SET(empty_pipe[0], &readable);
    return select(empty_pipe[0] + 1, &readable, NULL, NULL, NULL);
}

static long in_epoll_wait(void)
{
    struct epoll_event event;
    return epoll_wait(epoll, &event, 1, -1);
}

static long in_join(void) { return pthread_join(endless_thread, NULL); }
static long in_sem_wait(void) { return sem_wait(&semaphore); }
static long in_waitpid(void) { return waitpid(endless_child, NULL, 0); }
static long in_read(void) { return read(empty_pipe[0], bytes, 1); }
static long in_write(void) { return write(full_pipe[1], bytes, 1); }
static long in_recv(void) { return recv(sockets[0], bytes, 1, 0); }
static long in_fread(void) { return fread(bytes, 1, 1, empty_stream) == 1 ? 1 : -1; }
static long in_fgets(void) { return fgets(bytes, sizeof bytes, empty_stream) ? 1 : -1; }

static const struct endless_wait {
    const char *name;
    long (*wait)(void);
    /* A signal makes it fail with EINTR. */
    bool is_interruptible;
} WAITS[] = {
    {"pthread_cond_wait", in_cond_wait, false},
    {"pthread_cond_timedwait", in_cond_timedwait, false},
    {"pthread_cond_clockwait", in_cond_clockwait, false},
    {"pthread_join", in_join, false},
    {"sem_wait", in_sem_wait, true},
    {"sem_timedwait", in_sem_timedwait, true},
    {"nanosleep", in_nanosleep, true},
    {"waitpid", in_waitpid, true},
    {"poll", in_poll, true},
    {"select", in_select, true},
    {"epoll_wait", in_epoll_wait, true},
    {"read", in_read, true},
    {"write", in_write, true},
    {"recv", in_recv, true},
    {"fread", in_fread, true},
    {"fgets", in_fgets, true},
};

static void *never_end(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static void prepare_waits(void)
{
    EXPECT(sem_init(&semaphore, 0, 0) == 0 && pipe(empty_pipe) == 0 && pipe2(full_pipe, O_NONBLOCK) == 0);
    while (write(full_pipe[1], bytes, sizeof bytes) > 0)
        continue;
    EXPECT(fcntl(full_pipe[1], F_SETFL, 0) == 0 && socketpair(AF_UNIX, SOCK_STREAM, 0, sockets) == 0);
    epoll = epoll_create1(0);
    empty_stream = fdopen(empty_pipe[0], "r");
    endless_child = fork();
    if (endless_child == 0) {
        /* It ends with its parent, which holds the other end. */
        close(sockets[1]);
        _exit(read(sockets[0], bytes, 1));
    }
    endless_thread = start_thread(never_end, NULL);
}
