/* Length: a run that can be made as long as is wanted, in each of the ways that cost a reader memory. */
#include "gl_common.h"

enum { SIDE = 16, BLOCK_WORDS = 32, STEPS_PER_FRAME = 1000 };

/* Every upload is new, so none can be shared with an earlier one. */
static void stream(const struct canvas *canvas, long uploads)
{
    GLuint buffer;
    glGenBuffers(1, &buffer);
    glBindBuffer(GL_UNIFORM_BUFFER, buffer);
    glBufferData(GL_UNIFORM_BUFFER, sizeof(long[BLOCK_WORDS]), NULL, GL_DYNAMIC_DRAW);
    for (long i = 0; i < uploads; i++) {
        long block[BLOCK_WORDS] = {i};
        glBufferSubData(GL_UNIFORM_BUFFER, 0, sizeof block, block);
        if (i % STEPS_PER_FRAME == STEPS_PER_FRAME - 1) {
            draw_quad();
            canvas_swap(canvas);
        }
    }
    glDeleteBuffers(1, &buffer);
}

static void frames(const struct canvas *canvas, long count)
{
    for (long i = 0; i < count; i++) {
        glClearColor(i % 2, 0, 0, 1);
        canvas_swap(canvas);
    }
}

/* One name in every two is deleted again. */
static void leak(const struct canvas *canvas, long buffers)
{
    for (long i = 0; i < buffers; i++) {
        GLuint names[2];
        glGenBuffers(2, names);
        glDeleteBuffers(1, &names[0]);
        if (i % STEPS_PER_FRAME == STEPS_PER_FRAME - 1)
            canvas_swap(canvas);
    }
}

int main(int argc, char **argv)
{
    if (argc != 3)
        usage("N stream|frames|leak");
    long count = parse_number(argv[1], 1);

    struct canvas canvas = canvas_open(SIDE);
    use_new_program(GLSL QUAD_VERTEX_BODY, GLSL FLAT_FRAGMENT_BODY);
    if (same_text(argv[2], "stream"))
        stream(&canvas, count);
    else if (same_text(argv[2], "frames"))
        frames(&canvas, count);
    else if (same_text(argv[2], "leak"))
        leak(&canvas, count);
    else
        usage("N stream|frames|leak");
    printf("steps=%ld\n", count);
    canvas_close(&canvas);
    return 0;
}
