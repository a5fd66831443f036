/* Its malloc takes a pthread mutex, as jemalloc's does. A hook that allocated would enter it again. */
#include "planted.h"

enum { THREADS = 4, ROUNDS = 2000, ROUNDS_TO_A_SLEEP = 1000 };

void *__libc_malloc(size_t);
void *__libc_calloc(size_t, size_t);
void *__libc_realloc(void *, size_t);
void __libc_free(void *);

static pthread_mutex_t heap = PTHREAD_ERRORCHECK_MUTEX_INITIALIZER_NP;
static __thread bool is_in_heap;
static sem_t is_held;

static void enter_heap(void)
{
    EXPECT(!is_in_heap);
    is_in_heap = true;
    EXPECT(pthread_mutex_lock(&heap) == 0);
}

static void *leave_heap(void *result)
{
    EXPECT(pthread_mutex_unlock(&heap) == 0);
    is_in_heap = false;
    return result;
}

void *malloc(size_t bytes)
{
    enter_heap();
    return leave_heap(__libc_malloc(bytes));
}

void *calloc(size_t count, size_t bytes)
{
    enter_heap();
    return leave_heap(__libc_calloc(count, bytes));
}

void *realloc(void *block, size_t bytes)
{
    enter_heap();
    return leave_heap(__libc_realloc(block, bytes));
}

void free(void *block)
{
    enter_heap();
    __libc_free(block);
    leave_heap(NULL);
}

static void allocate_once(void)
{
    void *volatile block = malloc(100);
    free(block);
}

static void *allocate_often(void *unused)
{
    for (int round = 0; round < ROUNDS; round++) {
        allocate_once();
        if (round % ROUNDS_TO_A_SLEEP == 0) {
            enter_heap();
            sleep_ms(LONG_MS);
            leave_heap(NULL);
        }
    }
    return unused;
}

static void *hold_heap(void *unused)
{
    become_culprit();
    enter_heap();
    sem_post(&is_held);
    hold_up();
    return leave_heap(unused);
}

static void wait_in_malloc(void)
{
    pthread_t culprit = start_thread(hold_heap, NULL);
    sem_wait(&is_held);
    allocate_once();
    join(culprit);
}

int main(void)
{
    sem_init(&is_held, 0, 0);
    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(allocate_often, NULL);
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
    draw_frames(wait_in_malloc);
}
