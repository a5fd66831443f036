/* Three frames of OpenGL ES. Then it asks whether the GPU's clock jumped, twice, and just exits. */
#include "gl_common.h"

int main(void)
{
    struct canvas canvas = canvas_open_with(16, EGL_OPENGL_ES_API, (EGLint[]){EGL_CONTEXT_MAJOR_VERSION, 3, EGL_NONE});
    for (int frame = 0; frame < 3; frame++) {
        glClear(GL_COLOR_BUFFER_BIT);
        canvas_swap(&canvas);
    }
    GLint first, second;
    glGetIntegerv(0x8fbb, &first);
    glGetIntegerv(0x8fbb, &second);
    printf("jumped=%d,%d error=%d\n", first, second, glGetError());
}
