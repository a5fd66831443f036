/* A semaphore made of raw futex calls, as the locks of Rust, GLib and Wine are. */
#ifndef FUTEX_H
#define FUTEX_H

#include <linux/futex.h>
#include <stdatomic.h>
#include <stddef.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline void futex_post(atomic_int *count)
{
    atomic_fetch_add(count, 1);
    syscall(SYS_futex, count, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}

/* For one waiter only. */
static inline void futex_take(atomic_int *count)
{
    while (atomic_load(count) == 0)
        syscall(SYS_futex, count, FUTEX_WAIT_PRIVATE, 0, NULL, NULL, 0);
    atomic_fetch_sub(count, 1);
}

#endif
