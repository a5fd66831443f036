/* Cost: two threads that do nothing but wake each other. */
#include "common.h"
#include "futex.h"

#include <pthread.h>
#include <sched.h>

#define ARGUMENTS "condition|futex|pipe free|pinned BATCHES"

enum { BATCH = 1000 };

/* What one thread waits on. */
static struct side {
    pthread_mutex_t lock;
    pthread_cond_t changed;
    bool has_turn;
    atomic_int futex;
    int pipe[2];
} ping, pong;

static void give_by_condition(struct side *side)
{
    pthread_mutex_lock(&side->lock);
    side->has_turn = true;
    pthread_mutex_unlock(&side->lock);
    pthread_cond_signal(&side->changed);
}

static void take_by_condition(struct side *side)
{
    pthread_mutex_lock(&side->lock);
    while (!side->has_turn)
        pthread_cond_wait(&side->changed, &side->lock);
    side->has_turn = false;
    pthread_mutex_unlock(&side->lock);
}

static void give_by_futex(struct side *side) { futex_post(&side->futex); }
static void take_by_futex(struct side *side) { futex_take(&side->futex); }

static void give_by_pipe(struct side *side)
{
    require(write(side->pipe[1], "x", 1) == 1, "a byte is written");
}

static void take_by_pipe(struct side *side)
{
    char byte;
    require(read(side->pipe[0], &byte, 1) == 1, "a byte is read");
}

static const struct way {
    const char *name;
    void (*give)(struct side *);
    void (*take)(struct side *);
} WAYS[] = {
    {"condition", give_by_condition, take_by_condition},
    {"futex", give_by_futex, take_by_futex},
    {"pipe", give_by_pipe, take_by_pipe},
};

static const struct way *way;
static long batches;

static void *answer(void *unused)
{
    for (long trip = 0; trip < batches * BATCH; trip++) {
        way->take(&pong);
        way->give(&ping);
    }
    return unused;
}

static void open_side(struct side *side)
{
    pthread_mutex_init(&side->lock, NULL);
    pthread_cond_init(&side->changed, NULL);
    require(pipe(side->pipe) == 0, "a pipe opens");
}

/* Threads that start later inherit it. */
static void stay_on_this_core(void)
{
    cpu_set_t cores;
    CPU_ZERO(&cores);
    CPU_SET(sched_getcpu(), &cores);
    require(sched_setaffinity(0, sizeof cores, &cores) == 0, "the thread is pinned");
}

int main(int argc, char **argv)
{
    if (argc != 4)
        usage(ARGUMENTS);
    for (size_t i = 0; i < COUNT_OF(WAYS); i++) {
        if (same_text(argv[1], WAYS[i].name))
            way = &WAYS[i];
    }
    bool is_pinned = same_text(argv[2], "pinned");
    if (!way || !(is_pinned || same_text(argv[2], "free")))
        usage(ARGUMENTS);
    batches = parse_number(argv[3], 1);

    if (is_pinned)
        stay_on_this_core();
    open_side(&ping);
    open_side(&pong);
    pthread_t partner;
    require(pthread_create(&partner, NULL, answer, NULL) == 0, "a thread starts");

    int64_t *batch_ns = allocate(batches * sizeof *batch_ns);
    for (long batch = 0; batch < batches; batch++) {
        int64_t start_ns = wall_ns();
        for (int trip = 0; trip < BATCH; trip++) {
            way->give(&pong);
            way->take(&ping);
        }
        batch_ns[batch] = wall_ns() - start_ns;
    }
    pthread_join(partner, NULL);
    printf("median_ns=%.2f\n", (double)median_time(batch_ns, batches) / BATCH);
    return 0;
}
