/* What the programs that answer keys share. It is also valid C++.
 *
 * Each shows a count of the keys pressed, and is slow to answer keys 5, 15 and 25. For each key it prints
 * when its handler was entered, and when the frame that shows the key had been handed to the display server. */
#ifndef KEYS_H
#define KEYS_H

#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* With no window manager, a test has to find the window by this title and give it the focus. */
#define TITLE "Key counter"

enum { KEYS = 30, SLOW_MS = 80, LINGER_MS = 200, WIDTH = 320, HEIGHT = 200 };

static bool handler_sleeps;
static int keys_received;
static int keys_presented;
static long long received_ns[KEYS + 1];

static inline long long clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static inline void read_arguments(int argc, char **argv)
{
    handler_sleeps = argc == 2 && strcmp(argv[1], "sleep") == 0;
    if (argc > 1 && !handler_sleeps) {
        fprintf(stderr, "usage: %s [sleep]\n", argv[0]);
        exit(2);
    }
}

#ifdef __cplusplus
extern "C"
#endif
__attribute__((noinline)) void planted_handler(void)
{
    const long slow_ns = SLOW_MS * 1000000L;
    if (handler_sleeps) {
        struct timespec left = {0, slow_ns};
        while (nanosleep(&left, &left) != 0)
            continue;
        return;
    }
    long long end_ns = clock_ns(CLOCK_THREAD_CPUTIME_ID) + slow_ns;
    while (clock_ns(CLOCK_THREAD_CPUTIME_ID) < end_ns) {
        /* Reading this clock is a system call, and samples should land here instead. */
        for (int i = 0; i < 100000; i++)
            __asm__ volatile("");
    }
}

/* Call it once the window is drawn and has the focus. Only the first call prints. */
static inline void announce_ready(void)
{
    static bool announced;
    if (announced)
        return;
    announced = true;
    puts("ready");
    fflush(stdout);
}

/* Call it first in the handler, and then show `keys_received`. Keys after the last are ignored. */
static inline void receive_key(void)
{
    if (keys_received == KEYS)
        return;
    keys_received++;
    received_ns[keys_received] = clock_ns(CLOCK_MONOTONIC);
    if (keys_received % 10 == 5)
        planted_handler();
}

/* Call it just after a frame that shows the count `shown`. It returns whether that answered the last key.
 * The lines stay in stdout's buffer, since waking their reader could delay the frame. */
static inline bool present_keys(int shown)
{
    long long now_ns = clock_ns(CLOCK_MONOTONIC);
    if (shown == keys_presented)
        return false;
    for (int key = keys_presented + 1; key <= shown; key++)
        printf("key=%d received_ns=%lld presented_ns=%lld\n", key, received_ns[key], now_ns);
    keys_presented = shown;
    return shown == KEYS;
}

#endif
