/* Usage: gl SAMPLES VERTEX_SHADER FRAGMENT_SHADER. It draws the scene, and then with the fixed function. */
#include "gl_common.h"
#include "scene.h"

#include <stddef.h>

/* The core profile's header lacks these. */
void glBegin(GLenum);
void glColor3f(GLfloat, GLfloat, GLfloat);
void glEnableClientState(GLenum);
void glEnd(void);
void glLoadIdentity(void);
void glTranslatef(GLfloat, GLfloat, GLfloat);
void glVertex2f(GLfloat, GLfloat);
void glVertexPointer(GLint, GLenum, GLsizei, const void *);

static GLuint new_target(int samples, GLuint texture)
{
    GLuint framebuffer, buffers[2];
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
    glCreateRenderbuffers(2, buffers);
    glNamedRenderbufferStorageMultisample(buffers[0], samples, GL_RGBA8, SIZE, SIZE);
    glNamedRenderbufferStorageMultisample(buffers[1], samples, GL_DEPTH24_STENCIL8, SIZE, SIZE);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_RENDERBUFFER, buffers[0]);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_DEPTH_STENCIL_ATTACHMENT, GL_RENDERBUFFER, buffers[1]);
    if (texture)
        glFramebufferTexture(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, texture, 0);
    return framebuffer;
}

static void set_up_vertices(void)
{
    GLuint buffers[2];
    glGenBuffers(2, buffers);
    glBindBuffer(GL_ARRAY_BUFFER, buffers[0]);
    glBufferData(GL_ARRAY_BUFFER, sizeof VERTICES, &VERTICES, GL_STATIC_DRAW);
    glBindBuffer(GL_ELEMENT_ARRAY_BUFFER, buffers[1]);
    glBufferData(GL_ELEMENT_ARRAY_BUFFER, sizeof INDICES, INDICES, GL_STATIC_DRAW);
    glVertexAttribPointer(0, 2, GL_FLOAT, GL_FALSE, 0, NULL);
    glVertexAttribPointer(1, 4, GL_UNSIGNED_BYTE, GL_TRUE, 0, (void *)offsetof(__typeof__(VERTICES), tints));
    glVertexAttribPointer(2, 1, GL_FLOAT, GL_FALSE, 0, (void *)offsetof(__typeof__(VERTICES), depths));
    for (int index = 0; index < 3; index++) {
        glEnableVertexAttribArray(index);
        glVertexAttribDivisor(index, index > 0);
    }
    glBindBuffer(GL_ARRAY_BUFFER, 0);
}

static void draw_fates(void)
{
    glPushDebugGroup(GL_DEBUG_SOURCE_APPLICATION, 0, -1, "fates");
    glClearColor(CLEAR_COLOUR[0], CLEAR_COLOUR[1], CLEAR_COLOUR[2], CLEAR_COLOUR[3]);
    glClear(GL_COLOR_BUFFER_BIT | GL_DEPTH_BUFFER_BIT | GL_STENCIL_BUFFER_BIT);
    glEnable(GL_DEPTH_TEST);
    glScissor(0, 0, 1, 1);
    glCullFace(GL_FRONT);
    glStencilFunc(GL_EQUAL, 1, 255);
    for (int fate = 0; fate < FATES; fate++) {
        const GLenum test = fate == SCISSOR ? GL_SCISSOR_TEST : fate == CULLED ? GL_CULL_FACE : fate == STENCIL ? GL_STENCIL_TEST : GL_DITHER;
        glEnable(test);
        glDrawArraysInstancedBaseInstance(GL_TRIANGLES, fate == ELSEWHERE ? 3 : 0, 3, 1, fate);
        glDisable(test);
    }
    glPopDebugGroup();
}

static void draw_with_fixed_function(void)
{
    const float corners[] = {0, 0, 0.25f, 0, 0, 0.25f, 0.25f, 0.25f};
    glUseProgram(0);
    glBindVertexArray(0);
    glLoadIdentity();
    glTranslatef(0.75f, 0.75f, 0);
    glColor3f(1, 1, 1);
    glEnableClientState(GL_VERTEX_ARRAY);
    glVertexPointer(2, GL_FLOAT, 0, corners);
    glDrawArrays(GL_TRIANGLE_STRIP, 0, 4);
    glBegin(GL_TRIANGLES);
    glVertex2f(0, 0);
    glColor3f(1, 0, 1);
    glVertex2f(0.5f, 0);
    glVertex2f(0, 0.5f);
    glEnd();
}

int main(int argc, char **argv)
{
    require(argc == 4, "there are three arguments");
    const EGLint compatible[] = {EGL_NONE};
    struct canvas canvas = canvas_open_with(SIZE, EGL_OPENGL_API, compatible);
    const GLuint program = use_new_program(argv[2], argv[3]);
    const GLuint scene = new_target(atoi(argv[1]) > 1 ? atoi(argv[1]) : 0, 0);
    const GLuint resolved = new_target(0, 0);
    const GLuint last_texture = bind_new_texture(SIZE, NULL);
    const GLuint last = new_target(0, last_texture);
    const GLuint copy = bind_new_texture(SIZE, NULL);
    set_up_vertices();
    for (int frame = 0; frame < FRAMES; frame++) {
        glUseProgram(program);
        glBindVertexArray(canvas.vertex_array);
        glBindFramebuffer(GL_FRAMEBUFFER, scene);
        draw_fates();
        glBlitNamedFramebuffer(scene, resolved, 0, 0, SIZE, SIZE, 0, 0, SIZE, SIZE, GL_COLOR_BUFFER_BIT, GL_NEAREST);
        glBindFramebuffer(GL_FRAMEBUFFER, resolved);
        glCopyTexSubImage2D(GL_TEXTURE_2D, 0, 2, 0, 0, 0, SIZE - 2, SIZE);
        glCopyImageSubData(copy, GL_TEXTURE_2D, 0, 0, 0, 0, last_texture, GL_TEXTURE_2D, 0, 2, 0, 0, SIZE - 2, SIZE, 1);
        glBindFramebuffer(GL_FRAMEBUFFER, 0);
        glBindFramebuffer(GL_READ_FRAMEBUFFER, last);
        glBlitFramebuffer(4, 0, SIZE - SHIFT + 4, SIZE, SHIFT, 0, SIZE, SIZE, GL_COLOR_BUFFER_BIT, GL_NEAREST);
        glDrawElementsInstancedBaseVertexBaseInstance(GL_TRIANGLES, 3, GL_UNSIGNED_SHORT, (void *)sizeof INDICES[0], 2, 3, ELSEWHERE);
        draw_with_fixed_function();
        canvas_swap(&canvas);
    }
    require(glGetError() == GL_NO_ERROR, "no call has failed");
    canvas_close(&canvas);
}
