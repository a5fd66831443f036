/* A child that is killed for any system call but those that it needs. It installs its filter by `prctl`,
 * or by `seccomp` for all its threads at once. Then it waits, starts a thread, forks, and holds up a
 * frame of its parent's. */
#include "planted.h"

#include <linux/filter.h>
#include <linux/seccomp.h>

#define ALLOW(name) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static struct shared {
    sem_t is_ready, request, reply;
} *shared;
static sem_t is_confined;
static int ends[2];

static void confine(const char *way)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(read), ALLOW(write), ALLOW(futex), ALLOW(clock_nanosleep), ALLOW(wait4),
        ALLOW(clone), ALLOW(clone3), ALLOW(rseq), ALLOW(set_robust_list), ALLOW(rt_sigprocmask),
        ALLOW(mmap), ALLOW(mprotect), ALLOW(madvise), ALLOW(exit), ALLOW(exit_group),
#ifndef WITHOUT_MUNMAP
        /* The program does not need it, but a thread's first malloc or free does. */
        ALLOW(munmap),
#endif
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog filter = {COUNT_OF(rules), rules};
    EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    if (strcmp(way, "prctl") == 0)
        EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0);
    else
        EXPECT(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter) == 0);
}

static void *write_late(void *unused)
{
    sleep_ms(LONG_MS);
    EXPECT(write(ends[1], "x", 1) == 1);
    return unused;
}

static void *write_once_confined(void *unused)
{
    sem_wait(&is_confined);
    return write_late(unused);
}

static void read_byte(void)
{
    char byte;
    EXPECT(read(ends[0], &byte, 1) == 1);
}

static _Noreturn void be_child(const char *way)
{
    become_culprit();
    EXPECT(sem_init(&is_confined, 0, 0) == 0 && pipe(ends) == 0);
    pthread_t older = start_thread(write_once_confined, NULL);
    sleep_ms(LONG_MS);
    confine(way);

    pthread_t newer = start_thread(write_late, NULL);
    read_byte();
    join(newer);

    sem_post(&is_confined);
    read_byte();
    join(older);

    pid_t grandchild = fork();
    if (grandchild == 0) {
        write_late(NULL);
        exit(0);
    }
    read_byte();
    EXPECT(status_of(grandchild) == 0);

    sem_post(&shared->is_ready);
    sem_wait(&shared->request);
    hold_up();
    sem_post(&shared->reply);
    sem_wait(&shared->request);
    exit(0);
}

static void wait_for_sandbox(void)
{
    sem_post(&shared->request);
    sem_wait(&shared->reply);
}

static void *watch(void *child)
{
    EXPECT(status_of((intptr_t)child) == 0);
    return NULL;
}

int main(int argc, char **argv)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(argc == 2 && shared != MAP_FAILED);
    sem_init(&shared->is_ready, true, 0);
    sem_init(&shared->request, true, 0);
    sem_init(&shared->reply, true, 0);
    intptr_t child = fork();
    if (child == 0)
        be_child(argv[1]);
    pthread_t watcher = start_thread(watch, (void *)child);
    sem_wait(&shared->is_ready);
    draw_frames(wait_for_sandbox);
    sem_post(&shared->request);
    join(watcher);
}
