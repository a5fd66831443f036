/* After its frames, it says `ready` and reads its input to the end. Then it makes more waits, wakes and
 * threads than the probe has room to tell of, and says `done`. */
#include "planted.h"

enum { THREADS = 300, ROUNDS = 200 };

static void *wait_often(void *unused)
{
    int ends[2];
    char byte = 0;
    EXPECT(pipe(ends) == 0);
    for (int round = 0; round < ROUNDS; round++) {
        usleep(round % 50 == 0 ? 1000 * LONG_MS : 500);
        EXPECT(write(ends[1], &byte, 1) == 1 && read(ends[0], &byte, 1) == 1);
    }
    return unused;
}

int main(void)
{
    draw_frames(wait_for_culprit);
    puts("ready");
    fflush(stdout);
    while (getchar() != EOF)
        continue;

    pthread_t threads[THREADS];
    for (int i = 0; i < THREADS; i++)
        threads[i] = start_thread(wait_often, NULL);
    for (int i = 0; i < THREADS; i++)
        join(threads[i]);
    puts("done");
}
