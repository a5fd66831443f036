/* Usage: updates MILLISECONDS STATUS. Each of its frames spends that long in two CPU ranges, one inside the other. */
#include <framelight.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    for (int frame = 0; frame < 20; frame++) {
        framelight_push("Update");
        framelight_push("rigid bodies");
        usleep(1000 * atoi(argv[1]));
        framelight_pop();
        framelight_pop();
        framelight_frame_mark();
    }
    return atoi(argv[2]);
}
