// In frame 1 of each run after the first, range B has one more draw, or with an argument a longer one.
#include "counting.h"

int main(int argc, char **argv) {
    struct canvas canvas = start_drawing();
    bool is_later = access("ran", F_OK) == 0;
    fclose(fopen("ran", "w"));
    for (int frame = 0; frame < 3; frame++) {
        bool differs = is_later && frame == 1;
        glPushDebugGroup(GL_DEBUG_SOURCE_APPLICATION, 0, -1, "B");
        glDrawArrays(GL_TRIANGLES, 0, differs && argc > 1 ? 6 : 3);
        if (differs && argc == 1) draw_quad();
        glPopDebugGroup();
        canvas_swap(&canvas);
    }
    return 0;
}
