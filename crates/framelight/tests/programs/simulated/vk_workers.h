/* Threads that free, allocate and record command buffers, as an engine's do. In the last frames they count
 * their allocations, and the kernel stops any system call that could make one wait for another. */
#ifndef VK_WORKERS_H
#define VK_WORKERS_H

#include "vk_bare.h"

#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { WORKERS = 8, WORKER_BUFFERS = 20, WARM_UP_FRAMES = 4, WORKER_FRAMES = 10 };

static _Thread_local bool is_watched;
static atomic_long allocations;
static atomic_int frames_begun, recordings_done;
static VkCommandBuffer recorded[WORKERS][WORKER_BUFFERS];

void *__libc_malloc(size_t size);
void *__libc_memalign(size_t alignment, size_t size);

void *malloc(size_t size)
{
    if (is_watched)
        allocations++;
    return __libc_malloc(size);
}

void *aligned_alloc(size_t alignment, size_t size)
{
    if (is_watched)
        allocations++;
    return __libc_memalign(alignment, size);
}

static void report_system_call(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    dprintf(STDERR_FILENO, "a worker made system call %d\n", info->si_syscall);
    _exit(1);
}

#define ALLOW(name) \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void forbid_system_calls(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        /* The worker's own. */
        ALLOW(sched_yield), ALLOW(write), ALLOW(exit_group),
        /* The probe reads a thread's CPU time and name now and then, and asks once about each page. */
        ALLOW(clock_gettime), ALLOW(getrusage), ALLOW(prctl), ALLOW(rt_sigprocmask),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_TRAP),
    };
    const struct sock_fprog filter = {COUNT_OF(rules), rules};
    require(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0, "the thread gives up privileges");
    require(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0, "the kernel takes the filter");
}

static void wait_for_count(atomic_int *count, int wanted)
{
    while (*count < wanted)
        sched_yield();
}

/* It goes from one buffer to the next at each command, which defeats any cache of the last one. */
static void record_frame(VkCommandPool pool, VkCommandBuffer *buffers, VkCommandBuffer *secondaries)
{
    for (int i = 0; i < WORKER_BUFFERS; i++) {
        buffers[i] = begin_buffer(pool, VK_COMMAND_BUFFER_LEVEL_PRIMARY, 0);
        secondaries[i] = begin_buffer(pool, VK_COMMAND_BUFFER_LEVEL_SECONDARY, 0);
    }
    for (int i = 0; i < WORKER_BUFFERS; i++) {
        vkCmdSetScissor(buffers[i], 0, 1, &(VkRect2D){.extent = {1, 1}});
        labelled_work(secondaries[i], "inner", 1);
        begin_label(buffers[i], "outer");
        CHECK(vkEndCommandBuffer(secondaries[i]));
        vkCmdExecuteCommands(buffers[i], 1, &secondaries[i]);
        vk.end_label(buffers[i]);
        CHECK(vkEndCommandBuffer(buffers[i]));
    }
}

/* It never returns, since the end of a thread takes system calls. */
static void *work(void *own_buffers)
{
    VkCommandBuffer *buffers = own_buffers;
    VkCommandBuffer secondaries[WORKER_BUFFERS];
    VkCommandPool pool = new_pool();
    for (int frame = 0;; frame++) {
        wait_for_count(&frames_begun, frame + 1);
        if (frame == WARM_UP_FRAMES) {
            forbid_system_calls();
            is_watched = true;
        }
        if (frame > 0) {
            vkFreeCommandBuffers(vk.device, pool, WORKER_BUFFERS, secondaries);
            vkFreeCommandBuffers(vk.device, pool, WORKER_BUFFERS, buffers);
            CHECK(vkResetCommandPool(vk.device, pool, 0));
        }
        record_frame(pool, buffers, secondaries);
        recordings_done++;
    }
    return NULL;
}

static void record_on_workers(void)
{
    sigaction(SIGSYS, &(struct sigaction){.sa_sigaction = report_system_call, .sa_flags = SA_SIGINFO}, NULL);
    for (int i = 0; i < WORKERS; i++)
        require(pthread_create(&(pthread_t){0}, NULL, work, recorded[i]) == 0, "a thread starts");
    VkFence fence = new_fence();
    for (int frame = 1; frame <= WORKER_FRAMES; frame++) {
        frames_begun = frame;
        wait_for_count(&recordings_done, frame * WORKERS);
        submit_and_wait(vk.queues[0], WORKERS * WORKER_BUFFERS, recorded[0], fence);
    }
    printf("allocations=%ld\n", allocations);
}

#endif
