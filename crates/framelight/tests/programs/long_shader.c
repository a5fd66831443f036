/* Paints red with a fragment shader of 3 MiB, given in three strings. */
#include "gl_common.h"

int main(void)
{
    char *comment = allocate(3 * MIB + 1);
    for (long i = 0; i < 3 * MIB; i++)
        comment[i] = i % 80 ? ' ' : '\n';
    comment[3 * MIB] = 0;
    const char *source[] = {"#version 420 core\n", comment, "out vec4 colour; void main() { colour = vec4(1, 0, 0, 1); }\n"};

    struct canvas canvas = canvas_open(8);
    GLuint program = glCreateProgram();
    attach_shader(program, GL_VERTEX_SHADER, GLSL QUAD_VERTEX_BODY);
    GLuint shader = glCreateShader(GL_FRAGMENT_SHADER);
    glShaderSource(shader, 3, source, NULL);
    glCompileShader(shader);
    glAttachShader(program, shader);
    glLinkProgram(program);
    glUseProgram(program);
    draw_quad();
    unsigned char pixel[4];
    glReadPixels(0, 0, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, pixel);
    require(pixel[0] == 255, "the shader paints red");
    canvas_swap(&canvas);
    canvas_close(&canvas);
    return 0;
}
