/* Draws with a texture on a unit that has no enum of its own. With an argument it shows no frame. */
#include "gl_common.h"

int main(int argc, char **argv)
{
    (void)argv;
    struct canvas canvas = canvas_open(16);
    use_new_program(GLSL QUAD_VERTEX_BODY, GLSL FLAT_FRAGMENT_BODY);
    for (int unit = 0; unit <= 47; unit++)
        glActiveTexture(GL_TEXTURE0 + unit);
    bind_new_texture(4, NULL);
    glEnable(GL_BLEND);
    draw_quad();
    if (argc == 1)
        canvas_swap(&canvas);
}
