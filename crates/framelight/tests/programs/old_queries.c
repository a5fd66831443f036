/* Old OpenGL: a display list, glBegin, a query buffer, and query names that it never generated. */
#include "gl_common.h"

extern void glBegin(GLenum), glEnd(void), glNewList(GLuint, GLenum), glEndList(void), glCallList(GLuint);
extern void glVertex2f(float, float);

int main(void)
{
    struct canvas canvas = canvas_open_with(16, EGL_OPENGL_API, NULL);
    GLuint buffer, samples = 0;
    GLint bound;
    glGenBuffers(1, &buffer);
    glBindBuffer(GL_QUERY_BUFFER, buffer);
    glNewList(1, 0x1300);
    glBegin(GL_POINTS);
    glVertex2f(0, 0);
    glEnd();
    glEndList();
    for (int frame = 0; frame < 3; frame++) {
        glCallList(1);
        glBegin(GL_POINTS);
        glVertex2f(0, 0);
        glEnd();
        glFinish();
        canvas_swap(&canvas);
    }
    glGetIntegerv(GL_QUERY_BUFFER_BINDING, &bound);
    glBindBuffer(GL_QUERY_BUFFER, 0);
    int was_query = glIsQuery(1);
    glBeginQuery(GL_SAMPLES_PASSED, 1);
    glCallList(1);
    glEndQuery(GL_SAMPLES_PASSED);
    glGetQueryObjectuiv(1, GL_QUERY_RESULT, &samples);
    printf("bound=%d was_query=%d samples=%u error=%d\n", bound, was_query, samples, glGetError());
}
