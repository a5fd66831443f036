/* Makes children in the way that the argument names, while other threads wait and wake. The last child
 * holds up a frame. */
#include "planted.h"

#include <spawn.h>
#include <stdatomic.h>

enum { CHILDREN = 10, CHILD_STATUS = 7 };

static char *program, *way;
static atomic_bool is_over;
static sem_t turns[2];

static void *take_turns(void *argument)
{
    intptr_t side = (intptr_t)argument;
    while (!is_over) {
        sem_post(&turns[!side]);
        sem_wait(&turns[side]);
        usleep(100);
    }
    sem_post(&turns[!side]);
    return NULL;
}

static _Noreturn void be_child(bool is_slow)
{
    become_culprit();
    if (is_slow)
        hold_up();
    sleep_ms(1);
    EXPECT(write(STDOUT_FILENO, "child\n", 6) == 6);
    _exit(CHILD_STATUS);
}

static pid_t start_child(bool is_slow)
{
    char *arguments[] = {program, is_slow ? "slow-child" : "child", NULL};
    pid_t child;
    if (strcmp(way, "posix_spawn") == 0) {
        EXPECT(posix_spawn(&child, program, NULL, NULL, arguments, environ) == 0);
    } else if (strcmp(way, "vfork") == 0) {
        child = vfork();
        if (child == 0) {
            /* These run on the parent's stack, and with its thread-local storage. */
            sleep_ms(1);
            EXPECT(write(STDOUT_FILENO, "before exec\n", 12) == 12);
            execv(program, arguments);
            _exit(1);
        }
    } else {
        bool is_raw = strcmp(way, "clone") == 0;
        EXPECT(is_raw || strcmp(way, "fork") == 0);
        child = is_raw ? syscall(SYS_clone, SIGCHLD, NULL, NULL, NULL, NULL) : fork();
        if (child == 0)
            be_child(is_slow);
    }
    return child;
}

static void wait_for_slow_child(void)
{
    EXPECT(status_of(start_child(true)) == W_EXITCODE(CHILD_STATUS, 0));
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    program = argv[0];
    way = argv[1];
    if (strstr(way, "child"))
        be_child(strcmp(way, "slow-child") == 0);

    sem_init(&turns[0], 0, 0);
    sem_init(&turns[1], 0, 0);
    pthread_t first = start_thread(take_turns, (void *)0);
    pthread_t second = start_thread(take_turns, (void *)1);
    for (int count = 0; count < CHILDREN; count++)
        EXPECT(status_of(start_child(false)) == W_EXITCODE(CHILD_STATUS, 0));
    draw_frames(wait_for_slow_child);
    is_over = true;
    join(first);
    join(second);
}
