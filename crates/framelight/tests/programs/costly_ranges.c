/* Debug groups whose order, and whose cost for one run, both hide which costs most.
 *
 *   small 0 ... small 39   each covers 8 x 8 pixels
 *   large                  covers 128 x 128
 *   repeated               covers 64 x 64, twenty times: 81,920 of the frame's 100,864 pixels
 *   mesh                   only with an argument: 300,000 vertices that cover no pixel
 */
#include "gl_common.h"

static void push_group(const char *name)
{
    glPushDebugGroup(GL_DEBUG_SOURCE_APPLICATION, 0, -1, name);
}

static void draw_square(const char *name, int side)
{
    push_group(name);
    glViewport(0, 0, side, side);
    draw_quad();
    glPopDebugGroup();
}

int main(int argc, char **argv)
{
    (void)argv;
    struct canvas canvas = canvas_open(128);
    GLuint mesh = use_new_program(
        GLSL "void main() { float x = gl_VertexID; for (int i = 0; i < 60; i++) x = cos(x) + 0.5;"
             " gl_Position = vec4(x * 1e-4, 0, 0, 1); }",
        GLSL "out vec4 colour; void main() { colour = vec4(1); }");
    GLuint squares = use_new_program(GLSL QUAD_VERTEX_BODY, GLSL LOOPING_FRAGMENT_BODY);
    glUniform1i(glGetUniformLocation(squares, "rounds"), argc > 1 ? 1 : 400);

    for (int frame = 0; frame < 4; frame++) {
        glUseProgram(squares);
        for (int i = 0; i < 40; i++) {
            char name[16];
            snprintf(name, sizeof name, "small %d", i);
            draw_square(name, 8);
        }
        draw_square("large", 128);
        for (int i = 0; i < 20; i++)
            draw_square("repeated", 64);
        if (argc > 1) {
            push_group("mesh");
            glUseProgram(mesh);
            glDrawArrays(GL_TRIANGLES, 0, 300000);
            glPopDebugGroup();
        }
        glFinish();
        canvas_swap(&canvas);
    }
    canvas_close(&canvas);
    return 0;
}
