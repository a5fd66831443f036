/* Cost: a job system that wakes its workers up to a million times a second. */
#include "gl_common.h"

#include <pthread.h>

enum { WORKERS = 3, JOBS = 10000, JOB_STEPS = 50, FRAME_MS = 10, SIDE = 16 };

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t job_added = PTHREAD_COND_INITIALIZER, all_done = PTHREAD_COND_INITIALIZER;
static int queued, unfinished;
static bool is_over;

static void run_job(void)
{
    volatile uint64_t state = 1;
    for (int step = 0; step < JOB_STEPS; step++)
        state = state * 3 + 1;
}

static void *run_worker(void *unused)
{
    pthread_mutex_lock(&lock);
    while (!is_over) {
        if (queued == 0) {
            pthread_cond_wait(&job_added, &lock);
            continue;
        }
        queued--;
        pthread_mutex_unlock(&lock);
        run_job();
        pthread_mutex_lock(&lock);
        if (--unfinished == 0)
            pthread_cond_signal(&all_done);
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

static void run_all_jobs(void)
{
    for (int job = 0; job < JOBS; job++) {
        pthread_mutex_lock(&lock);
        queued++;
        unfinished++;
        pthread_mutex_unlock(&lock);
        pthread_cond_signal(&job_added);
    }
    pthread_mutex_lock(&lock);
    while (unfinished > 0)
        pthread_cond_wait(&all_done, &lock);
    pthread_mutex_unlock(&lock);
}

static void sleep_until(int64_t time_ns)
{
    const int64_t ns_per_second = 1000 * NS_PER_MS;
    struct timespec time = {time_ns / ns_per_second, time_ns % ns_per_second};
    clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        usage("FRAMES");
    long frames = parse_number(argv[1], 1);
    struct canvas canvas = canvas_open(SIDE);
    pthread_t workers[WORKERS];
    for (int i = 0; i < WORKERS; i++)
        require(pthread_create(&workers[i], NULL, run_worker, NULL) == 0, "a thread starts");

    int64_t start_ns = wall_ns();
    for (long frame = 0; frame < frames; frame++) {
        int64_t frame_start_ns = wall_ns();
        run_all_jobs();
        sleep_until(frame_start_ns + FRAME_MS * NS_PER_MS);
        canvas_swap(&canvas);
    }
    double seconds = (wall_ns() - start_ns) / 1e9;

    pthread_mutex_lock(&lock);
    is_over = true;
    pthread_cond_broadcast(&job_added);
    pthread_mutex_unlock(&lock);
    for (int i = 0; i < WORKERS; i++)
        pthread_join(workers[i], NULL);
    canvas_close(&canvas);
    printf("wakes=%ld seconds=%.3f\n", frames * JOBS, seconds);
    return 0;
}
