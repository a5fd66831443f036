/* Frames for the frame debugger's tests. Each draws off the screen, and blits that to the window.
 * The last one is 10,000 small draws. */
#include "gl_common.h"
#include <math.h>

/* The core profile's header lacks these. */
void glBegin(GLenum mode);
void glVertex2f(GLfloat x, GLfloat y);
void glEnd(void);

enum { SIDE = 64, FRAMES = 30, MANY_DRAWS = 10000 };

/* The last corner is behind the eye, so the triangle spreads from the middle of the target to its top. */
static const char BEHIND_THE_EYE[] = GLSL
    "const vec4 corners[] = vec4[](vec4(-0.5, 0, 0, 1), vec4(0.5, 0, 0, 1), vec4(0, 1, 0, -1));\n"
    "void main() { gl_Position = corners[gl_VertexID % 3]; }\n";

static const char SAMPLING[] = GLSL
    "uniform sampler2D image;\n"
    "out vec4 colour;\n"
    "void main() { colour = vec4(texelFetch(image, ivec2(0), 0).rgb, 1); }\n";

static GLuint new_float_texture(void)
{
    const float large[] = {0.25f, 0.5f, 1, 1, NAN, 0, 0, 1, INFINITY, 0, 0, 1, 4, 2, 0, 1};
    const float small[] = {0.1f, 0.2f, 0.3f, 1};
    GLuint texture = bind_new_texture(1, NULL);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA32F, 2, 2, 0, GL_RGBA, GL_FLOAT, large);
    glTexImage2D(GL_TEXTURE_2D, 1, GL_RGBA32F, 1, 1, 0, GL_RGBA, GL_FLOAT, small);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_NEAREST_MIPMAP_NEAREST);
    return texture;
}

static void draw_white_corner(void)
{
    glUseProgram(0);
    glBegin(GL_TRIANGLE_FAN);
    glVertex2f(0.75f, -1);
    glVertex2f(1, -1);
    glVertex2f(1, -0.75f);
    glVertex2f(0.75f, -0.75f);
    glEnd();
}

int main(void)
{
    struct canvas canvas = canvas_open_with(SIDE, EGL_OPENGL_API, (EGLint[]){EGL_NONE});
    GLuint sampling = use_new_program(GLSL QUAD_VERTEX_BODY, SAMPLING);
    GLuint clipped = use_new_program(BEHIND_THE_EYE, GLSL FLAT_FRAGMENT_BODY);
    GLuint framebuffer;
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
    glFramebufferTexture(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, bind_new_texture(SIDE, NULL), 0);
    GLuint texture = new_float_texture();
    glClearColor(1, 0, 0, 1);
    glScissor(0, 0, 8, 8);
    for (int frame = 0; frame < FRAMES; frame++) {
        glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
        glClear(GL_COLOR_BUFFER_BIT);
        glPushDebugGroup(GL_DEBUG_SOURCE_APPLICATION, 0, -1, "<img src=x onerror=window.hacked=1>");
        glUseProgram(sampling);
        glBindTexture(GL_TEXTURE_2D, texture);
        draw_quad();
        glBindTexture(GL_TEXTURE_2D, 0);
        glEnable(GL_SCISSOR_TEST);
        draw_quad();
        glDisable(GL_SCISSOR_TEST);
        glPopDebugGroup();
        glUseProgram(clipped);
        glDrawArrays(GL_TRIANGLES, 0, 150);
        draw_white_corner();
        glBindFramebuffer(GL_DRAW_FRAMEBUFFER, 0);
        glBlitFramebuffer(0, 0, SIDE, SIDE, 0, 0, SIDE, SIDE, GL_COLOR_BUFFER_BIT, GL_NEAREST);
        canvas_swap(&canvas);
    }
    glUseProgram(clipped);
    for (int draw = 0; draw < MANY_DRAWS; draw++)
        glDrawArrays(GL_POINTS, 0, 1);
    canvas_swap(&canvas);
    canvas_close(&canvas);
}
