/* Runs GL commands on a worker thread, as Mesa's glthread does.
 *
 * The program's thread fills one batch of a ring while the worker runs the others. It sleeps when the ring is
 * full, and when it needs an answer. Invariant: it touches `pipe_state` only after `finish_worker`. */
#ifndef GL_THREAD_H
#define GL_THREAD_H

#include "gl_commands.h"

#include <pthread.h>

/* Mesa has 8 batches of 8 KiB. A draw with its share of state is taken to be 64 bytes. */
enum { BATCHES = 8, BATCH_COMMANDS = 128 };

struct batch {
    struct command commands[BATCH_COMMANDS];
    int count;
};

static struct {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    pthread_cond_t has_progressed;
    struct batch batches[BATCHES];
    uint64_t queued;
    uint64_t finished;
} worker = {
    .lock = PTHREAD_MUTEX_INITIALIZER,
    .has_work = PTHREAD_COND_INITIALIZER,
    .has_progressed = PTHREAD_COND_INITIALIZER,
};

static struct batch *open_batch(void) { return &worker.batches[worker.queued % BATCHES]; }

static void run_batch(struct batch *batch)
{
    for (int i = 0; i < batch->count; i++)
        run_command(&batch->commands[i]);
    batch->count = 0;
}

static _Noreturn void *run_worker(void *unused)
{
    (void)unused;
    pthread_setname_np(pthread_self(), "gl0");
    for (;;) {
        pthread_mutex_lock(&worker.lock);
        while (worker.finished == worker.queued)
            pthread_cond_wait(&worker.has_work, &worker.lock);
        pthread_mutex_unlock(&worker.lock);

        run_batch(&worker.batches[worker.finished % BATCHES]);

        pthread_mutex_lock(&worker.lock);
        worker.finished++;
        pthread_mutex_unlock(&worker.lock);
        pthread_cond_signal(&worker.has_progressed);
    }
}

static void start_worker(void)
{
    pthread_t thread;
    require(pthread_create(&thread, NULL, run_worker, NULL) == 0, "the worker starts");
    pthread_detach(thread);
}

static void wait_for_backlog_of(uint64_t batches)
{
    pthread_mutex_lock(&worker.lock);
    while (worker.queued - worker.finished > batches)
        pthread_cond_wait(&worker.has_progressed, &worker.lock);
    pthread_mutex_unlock(&worker.lock);
}

static void queue_open_batch(void)
{
    pthread_mutex_lock(&worker.lock);
    worker.queued++;
    pthread_mutex_unlock(&worker.lock);
    pthread_cond_signal(&worker.has_work);
    wait_for_backlog_of(BATCHES - 1);
}

static void send_to_worker(struct command command)
{
    struct batch *batch = open_batch();
    batch->commands[batch->count] = command;
    batch->count++;
    if (batch->count == BATCH_COMMANDS || command.kind == COMMAND_FLUSH)
        queue_open_batch();
}

/* As in _mesa_glthread_finish, the batch that is only partly filled runs on the caller's thread. */
static void finish_worker(void)
{
    wait_for_backlog_of(0);
    run_batch(open_batch());
}

#endif
