/* Old OpenGL: draws that read too far, others that only look as if they did, and an error inside glBegin.
   With an argument, one more draw reads unmapped memory. */
#include "gl_common.h"
#include <sys/mman.h>

extern void glBegin(GLenum), glEnd(void), glEnableClientState(GLenum);
extern void glVertexPointer(GLint, GLenum, GLsizei, const void *);

static int heard;

static void hear(GLenum source, GLenum type, GLuint id, GLenum severity, GLsizei length, const char *text, const void *user)
{
    heard += type == GL_DEBUG_TYPE_ERROR && user == &heard;
}

static void bind_new_buffer(GLenum target, int bytes, const void *data)
{
    GLuint buffer;
    glGenBuffers(1, &buffer);
    glBindBuffer(target, buffer);
    glBufferData(target, bytes, data, GL_STATIC_DRAW);
}

int main(int argc, char **argv)
{
    struct canvas canvas = canvas_open_with(16, EGL_OPENGL_API, NULL);
    glDebugMessageCallback(hear, &heard);
    glBegin(GL_POINTS);
    glLineWidth(2);
    glEnd();
    GLboolean was_enabled;
    glGetBooleanv(GL_DEBUG_OUTPUT, &was_enabled);
    glEnable(GL_DEBUG_OUTPUT);
    glEnable(GL_TRIANGLES);
    GLenum first = glGetError(), second = glGetError();

    if (argc > 1) {
        glEnableClientState(0x8074);
        glVertexPointer(2, GL_FLOAT, 0, mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
        glDrawArrays(GL_TRIANGLES, 0, 3);
    }
    use_new_program(GLSL "layout(location = 1) in vec2 place; void main() { gl_Position = vec4(place, 0, 1); }",
                    GLSL FLAT_FRAGMENT_BODY);
    bind_new_buffer(GL_ARRAY_BUFFER, 24, (float[6]){0});
    for (int index = 1; index <= 2; index++) {
        /* The shader does not read the second. */
        glVertexAttribPointer(index, 2, GL_FLOAT, GL_FALSE, 0, (void *)(uintptr_t)(index == 1 ? 0 : 4000));
        glEnableVertexAttribArray(index);
    }
    bind_new_buffer(GL_ELEMENT_ARRAY_BUFFER, 6, (GLubyte[]){0, 1, 2, 0, 1, 3});
    glDrawArrays(GL_TRIANGLES, 0, 3);
    glDrawArrays(GL_TRIANGLES, 1, 3);
    glDrawArrays(0x7777, 1, 3);
    glDrawElements(GL_TRIANGLES, 3, GL_UNSIGNED_BYTE, 0);
    glDrawElements(GL_TRIANGLES, 6, GL_UNSIGNED_BYTE, 0);
    glDrawElementsInstanced(GL_TRIANGLES, 9, GL_UNSIGNED_BYTE, 0, 1);
    glDrawRangeElements(GL_TRIANGLES, 0, 1, 3, GL_UNSIGNED_BYTE, 0);
    glVertexAttribDivisor(1, 1);
    glDrawArraysInstanced(GL_TRIANGLES, 0, 300, 3);
    glDrawArraysInstanced(GL_TRIANGLES, 0, 3, 4);
    canvas_swap(&canvas);
    printf("first=%x second=%x enabled=%d heard=%d\n", first, second, was_enabled, heard);
}
