/* Steering: draws about a hundred frames a second until its standard input ends, and obeys the lines that come there.
 * It prints each line back once the frame that obeyed it has been presented. */
#include "gl_common.h"

#include <poll.h>
#include <pthread.h>
#include <unistd.h>

enum { SIDE = 16, FRAME_MS = 10, STALL_MS = 400 };

static void *rest(void *unused)
{
    for (;;)
        pause();
    return unused;
}

static __attribute__((noinline)) void planted_stall(void)
{
    require(usleep(1000 * STALL_MS) == 0, "the stall is not interrupted");
}

/* Its glUniform1f calls count up from 0, so a frame that is lost or doubled shows. */
static void frame(const struct canvas *canvas)
{
    static int number;
    glUniform1f(0, (float)number++);
    canvas_swap(canvas);
}

static void obey(const struct canvas *canvas, const char *line)
{
    int number;
    if (same_text(line, "stall\n")) {
        planted_stall();
    } else if (sscanf(line, "mark %d", &number) == 1) {
        glClearStencil(number);
    } else if (sscanf(line, "rush %d", &number) == 1) {
        while (number-- > 0)
            frame(canvas);
    } else {
        usage("< lines of: stall | mark N | rush FRAMES");
    }
}

int main(void)
{
    pthread_t helper;
    require(pthread_create(&helper, NULL, rest, NULL) == 0, "a thread starts");
    pthread_setname_np(helper, "helper");
    struct canvas canvas = canvas_open(SIDE);
    use_new_program(GLSL QUAD_VERTEX_BODY, GLSL FLAT_FRAGMENT_BODY);
    glObjectLabel(GL_TEXTURE, bind_new_texture(SIDE, NULL), -1, "atlas");

    /* A line that waited in a buffer would not wake the poll. */
    setvbuf(stdin, NULL, _IONBF, 0);
    for (;;) {
        char line[64] = "";
        usleep(1000 * FRAME_MS);
        if (poll(&(struct pollfd){.fd = STDIN_FILENO, .events = POLLIN}, 1, 0) > 0) {
            if (!fgets(line, sizeof line, stdin))
                break;
            obey(&canvas, line);
        }
        frame(&canvas);
        fputs(line, stdout);
        fflush(stdout);
    }
    canvas_close(&canvas);
    return 0;
}
