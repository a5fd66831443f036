/* Draws, says so, waits for a line, and then makes more calls than a pool holds. */
#include "counting.h"

int main(void)
{
    struct canvas canvas = start_drawing();
    count(1000);
    canvas_swap(&canvas);
    finish();
    getchar();
    count(1000000);
    return finish();
}
