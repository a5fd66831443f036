/* A small game's scene, with a fault for the frame debugger to find: one of its coins is magenta. */
#include "gl_common.h"

enum { SIDE = 320, FRAMES = 8, COIN_SIDE = 16, COINS = 5, FAULTY_COIN = 2 };

static const char VERTEX[] = GLSL
    "layout(location = 0) in vec2 position;\n"
    "uniform vec4 box;\n"
    "out vec2 uv;\n"
    "\n"
    "void main() {\n"
    "    uv = position;\n"
    "    gl_Position = vec4(box.xy + position * box.zw, 0, 1);\n"
    "}\n";

static const char GRADIENT[] = GLSL
    "uniform vec3 low, high;\n"
    "in vec2 uv;\n"
    "out vec4 colour;\n"
    "\n"
    "void main() {\n"
    "    colour = vec4(mix(low, high, uv.y), 1);\n"
    "}\n";

#define SPRITE(result)                        \
    GLSL "uniform sampler2D sprite;\n"        \
         "in vec2 uv;\n"                      \
         "out vec4 colour;\n"                 \
         "\n"                                 \
         "void main() {\n"                    \
         "    vec4 texel = texture(sprite, uv);\n" \
         "    if (texel.a < 0.5)\n"           \
         "        discard;\n"                 \
         "    colour = " result ";\n"         \
         "}\n"

static void bind_coin(void)
{
    uint32_t texels[COIN_SIDE][COIN_SIDE] = {0};
    for (int y = 0; y < COIN_SIDE; y++) {
        for (int x = 0; x < COIN_SIDE; x++) {
            float squared = (x - 7.5f) * (x - 7.5f) + (y - 7.5f) * (y - 7.5f);
            if (squared < 64)
                texels[y][x] = squared < 36 ? 0xff20d8ff : 0xff1090c8;
        }
    }
    bind_new_texture(COIN_SIDE, texels);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MAG_FILTER, GL_NEAREST);
}

static void bind_square(void)
{
    const float corners[] = {0, 0, 1, 0, 0, 1, 1, 1};
    GLuint buffer;
    glGenBuffers(1, &buffer);
    glBindBuffer(GL_ARRAY_BUFFER, buffer);
    glBufferData(GL_ARRAY_BUFFER, sizeof corners, corners, GL_STATIC_DRAW);
    glVertexAttribPointer(0, 2, GL_FLOAT, GL_FALSE, 0, NULL);
    glEnableVertexAttribArray(0);
}

static void draw_box(GLuint program, float left, float bottom, float width, float height)
{
    glUseProgram(program);
    glUniform4f(glGetUniformLocation(program, "box"), left, bottom, width, height);
    glDrawArrays(GL_TRIANGLE_STRIP, 0, 4);
}

static void set_gradient(GLuint program, const float low[3], const float high[3])
{
    glProgramUniform3fv(program, glGetUniformLocation(program, "low"), 1, low);
    glProgramUniform3fv(program, glGetUniformLocation(program, "high"), 1, high);
}

int main(void)
{
    struct canvas canvas = canvas_open(SIDE);
    GLuint gradient = use_new_program(VERTEX, GRADIENT);
    GLuint plain = use_new_program(VERTEX, SPRITE("texel"));
    GLuint faulty = use_new_program(VERTEX, SPRITE("texel.rbga"));
    bind_square();
    bind_coin();
    for (int frame = 0; frame < FRAMES; frame++) {
        glClear(GL_COLOR_BUFFER_BIT);

        glPushDebugGroup(GL_DEBUG_SOURCE_APPLICATION, 0, -1, "Background");
        set_gradient(gradient, (float[]){0.75f, 0.88f, 0.95f}, (float[]){0.2f, 0.42f, 0.8f});
        draw_box(gradient, -1, -1, 2, 2);
        set_gradient(gradient, (float[]){0.12f, 0.3f, 0.15f}, (float[]){0.35f, 0.65f, 0.3f});
        draw_box(gradient, -1, -1, 2, 0.5f);
        glPopDebugGroup();

        glPushDebugGroup(GL_DEBUG_SOURCE_APPLICATION, 0, -1, "Coins");
        for (int coin = 0; coin < COINS; coin++) {
            float bottom = -0.15f - 0.08f * (coin - 2) * (coin - 2) + 0.04f * frame;
            draw_box(coin == FAULTY_COIN ? faulty : plain, -0.87f + 0.36f * coin, bottom, 0.3f, 0.3f);
        }
        glPopDebugGroup();
        canvas_swap(&canvas);
    }
    printf("frames=%d\n", FRAMES);
    canvas_close(&canvas);
}
