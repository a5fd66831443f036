/* One stalled frame. It waits for a thread that is in an SDK `range`, for a `child` that exits as soon as
 * it has posted a semaphore, or for a line from the FIFO that is named. */
#include "planted.h"

static sem_t done;

static void *load_in_range(void *unused)
{
    become_culprit();
    framelight_push("already over");
    framelight_pop();
    framelight_push("load level");
    hold_up();
    /* The range is still open when the frame ends. */
    sem_post(&done);
    sleep_ms(LONG_MS);
    framelight_pop();
    return unused;
}

static void wait_for_range(void)
{
    sem_init(&done, 0, 0);
    pthread_detach(start_thread(load_in_range, NULL));
    sem_wait(&done);
}

static void wait_for_child(void)
{
    sem_t *shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    EXPECT(shared != MAP_FAILED && sem_init(shared, true, 0) == 0);
    if (fork() == 0) {
        post_late(shared);
        _exit(0);
    }
    sem_wait(shared);
}

/* Whoever runs the program makes the FIFO, and answers a line on its standard output through it. */
static FILE *fifo;

static NAMED void read_level(void)
{
    char line[16];
    puts("reading");
    fflush(stdout);
    EXPECT(fgets(line, sizeof line, fifo) != NULL);
}

int main(int argc, char **argv)
{
    EXPECT(argc == 2);
    if (strcmp(argv[1], "range") == 0) {
        draw_frames(wait_for_range);
        sleep_ms(2 * LONG_MS);
    } else if (strcmp(argv[1], "child") == 0) {
        draw_frames(wait_for_child);
    } else {
        fifo = fopen(argv[1], "r+");
        EXPECT(fifo != NULL);
        draw_frames(read_level);
    }
}
