/* Three presents to each of its own frames, and a tracepoint on both sides of a fork. */
#include "counting.h"

#include <framelight.h>
#include <sys/wait.h>

FRAMELIGHT_TRACEPOINT(step, (i64, number))

int main(void)
{
    struct canvas canvas = start_drawing();
    for (int swap = 1; swap <= 6; swap++) {
        trace_step(swap);
        canvas_swap(&canvas);
        if (swap % 3 == 0)
            framelight_frame_mark();
    }
    if (fork() == 0) {
        trace_step(7);
        _exit(0);
    }
    wait(NULL);
}
