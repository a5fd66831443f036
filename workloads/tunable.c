/* Truth: each frame does just the work that its settings say. */
#include "gl_common.h"

#include <signal.h>

enum { SIDE = 64, HITCH_MS = 120 };

static long setting(char **words, const char *name, long otherwise)
{
    for (; *words; words++)
        if (!strncmp(*words, name, strlen(name)))
            return parse_number(*words + strlen(name), 0);
    return otherwise;
}

__attribute__((noinline)) static void simulate(long thousands)
{
    static volatile uint64_t state;
    uint64_t own = state;
    for (long step = 0; step < 1000 * thousands; step++)
        own = own * own + 3;
    state = own;
}

static void draw(const char *label, long draws)
{
    glPushDebugGroup(GL_DEBUG_SOURCE_APPLICATION, 0, -1, label);
    while (draws-- > 0)
        draw_quad();
    glPopDebugGroup();
}

int main(int argc, char **argv)
{
    if (argc < 2)
        usage("FRAMES [shadows=DRAWS] [rounds=N] [simulate=THOUSANDS] [calls=N] [load=MS] [hitch=FRAME] [every=FRAMES] [crash=FRAME]");
    const long frames = parse_number(argv[1], 1), hitch = setting(argv, "hitch=", -1), every = setting(argv, "every=", frames);
    struct canvas canvas = canvas_open(SIDE);
    GLint rounds = glGetUniformLocation(use_new_program(GLSL QUAD_VERTEX_BODY, GLSL LOOPING_FRAGMENT_BODY), "rounds");
    usleep(1000 * setting(argv, "load=", 0));
    for (long frame = 0; frame < frames; frame++) {
        simulate(setting(argv, "simulate=", 0));
        for (long call = setting(argv, "calls=", 0); call > 0; call--)
            glUniform1i(rounds, call % 2);
        glUniform1i(rounds, setting(argv, "rounds=", 0));
        glViewport(0, 0, 2, 2);
        draw("shadows", setting(argv, "shadows=", 1));
        glViewport(0, 0, SIDE, SIDE);
        draw("main", 1);
        if (hitch >= 0 && frame >= hitch && (frame - hitch) % every == 0)
            usleep(1000 * (HITCH_MS + 20 * ((frame - hitch) / every % 3)));
        if (frame == setting(argv, "crash=", -1))
            raise(SIGSEGV);
        glFinish();
        canvas_swap(&canvas);
    }
    printf("checksum=%016" PRIx64 " frames=%ld\n", canvas_checksum(&canvas), frames);
    canvas_close(&canvas);
    return 0;
}
