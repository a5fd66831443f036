/* Truth: the range "scene" is held up by one stage. */
#include "gl_common.h"

enum { SIDE = 512, TEXTURE_SIDE = 4096, SMALL_DRAWS = 20000, MANY_VERTICES = 600000 };

/* Its triangles are smaller than a pixel. */
#define SPECK_VERTEX_BODY(rounds)                                                                  \
    "uniform float level;\n"                                                                       \
    "void main() { float x = gl_VertexID + level;\n"                                               \
    "  for (int i = 0; i < " #rounds "; i++) x = sin(x) + level;\n"                                \
    "  gl_Position = vec4(x * 1e-4, 0, 0, 1); }\n"
#define WHITE_BODY "out vec4 colour; void main() { colour = vec4(1); }\n"
#define SCATTERED_LOOKUPS_BODY                                                                     \
    "uniform sampler2D image; out vec4 colour;\n"                                                  \
    "void main() { colour = vec4(0);\n"                                                            \
    "  for (int i = 1; i < 9; i++) colour += texture(image, gl_FragCoord.yx * (0.0137 * i)); }\n"

static GLuint prepare(const char *stage)
{
    if (same_text(stage, "cpu"))
        return use_new_program(GLSL SPECK_VERTEX_BODY(0), GLSL WHITE_BODY);
    if (same_text(stage, "vertex"))
        return use_new_program(GLSL SPECK_VERTEX_BODY(20), GLSL WHITE_BODY);
    if (same_text(stage, "fragment"))
        return use_new_program(GLSL QUAD_VERTEX_BODY, GLSL LOOPING_FRAGMENT_BODY);
    uint64_t random = 1;
    uint32_t *texels = allocate((size_t)4 * TEXTURE_SIDE * TEXTURE_SIDE);
    fill_with_noise(texels, (size_t)4 * TEXTURE_SIDE * TEXTURE_SIDE, &random);
    bind_new_texture(TEXTURE_SIDE, texels);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_LINEAR);
    free(texels);
    return use_new_program(GLSL QUAD_VERTEX_BODY, GLSL SCATTERED_LOOKUPS_BODY);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        usage("cpu|vertex|fragment|texture");
    struct canvas canvas = canvas_open(SIDE);
    GLuint program = prepare(argv[1]);
    GLint level = glGetUniformLocation(program, "level");
    glUniform1i(glGetUniformLocation(program, "rounds"), 20);
    for (int frame = 0; frame < 4; frame++) {
        glPushDebugGroup(GL_DEBUG_SOURCE_APPLICATION, 0, -1, "scene");
        for (int draw = 0; draw < (same_text(argv[1], "cpu") ? SMALL_DRAWS : 1); draw++) {
            glUniform1f(level, draw % 2 * 0.5f);
            glDrawArrays(GL_TRIANGLES, 0, same_text(argv[1], "vertex") ? MANY_VERTICES : 6);
        }
        glPopDebugGroup();
        glFinish();
        canvas_swap(&canvas);
    }
    require(glGetError() == GL_NO_ERROR, "GL reports no error");
    printf("truth limiter=%s\n", argv[1]);
    canvas_close(&canvas);
    return 0;
}
