/* Thirty frames of the same tiny quads, drawn as the argument says: by `texture`, by `uniform`, or `instanced`. */
#include "gl_common.h"

enum { FRAMES = 30, QUADS = 2000 };

int main(int argc, char **argv)
{
    if (argc != 2)
        usage("texture|uniform|instanced");
    struct canvas canvas = canvas_open(16);
    GLuint program = use_new_program(GLSL QUAD_VERTEX_BODY, GLSL LOOPING_FRAGMENT_BODY);
    GLint rounds = glGetUniformLocation(program, "rounds");
    const GLuint textures[] = {bind_new_texture(1, NULL), bind_new_texture(1, NULL)};
    int by_texture = strcmp(argv[1], "texture") == 0;
    glViewport(0, 0, 1, 1);
    for (int frame = 0; frame < FRAMES; frame++) {
        if (strcmp(argv[1], "instanced") == 0) {
            glDrawArraysInstanced(GL_TRIANGLES, 0, QUAD_VERTICES, QUADS);
        } else {
            /* Both are set before each draw, but only one of them changes. */
            for (int quad = 0; quad < QUADS; quad++) {
                glBindTexture(GL_TEXTURE_2D, textures[by_texture ? quad % 2 : 0]);
                glUniform1i(rounds, by_texture ? 0 : quad % 2);
                draw_quad();
            }
        }
        canvas_swap(&canvas);
    }
}
