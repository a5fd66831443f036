/* What the hazard programs share. Each makes glUniform1f calls whose values count up from 0, so a
 * call that is lost, doubled or out of order shows. */
#include "gl_common.h"

static int counted;

static inline struct canvas start_drawing(void)
{
    struct canvas canvas = canvas_open(16);
    use_new_program(GLSL QUAD_VERTEX_BODY, GLSL FLAT_FRAGMENT_BODY);
    return canvas;
}

static inline void count(int calls)
{
    while (calls-- > 0)
        glUniform1f(0, (float)counted++);
}

static inline int finish(void)
{
    printf("uniform1f=%d\n", counted);
    return fflush(stdout);
}
