// Calls a function that cannot be replayed, and then crashes the driver with a wild vertex array.
#include "gl_common.h"

#include <sys/resource.h>

int main(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    canvas_open_with(16, EGL_OPENGL_API, NULL);
    ((void (*)(GLenum, void *))eglGetProcAddress("glEGLImageTargetTexture2DOES"))(GL_TEXTURE_2D, NULL);
    glBindVertexArray(0);
    glVertexAttribPointer(0, 2, GL_FLOAT, GL_FALSE, 0, (void *)16);
    glEnableVertexAttribArray(0);
    glDrawArrays(GL_TRIANGLES, 0, 3);
}
