/* One call of each shape, on a thread whose name is hostile to whatever shows it. */
#include "counting.h"

#include <sys/prctl.h>

int main(void)
{
    prctl(PR_SET_NAME, "=1\033[2J<b>\"x");
    struct canvas canvas = start_drawing();
    static GLfloat many[400] = {7};
    static char source[100000];
    GLint viewport[4];
    GLuint textures[2];
    memset(source, ' ', sizeof source - 1);

    glClearColor(0.1f, 0, 1, -2);
    glClear(GL_COLOR_BUFFER_BIT | GL_DEPTH_BUFFER_BIT);
    glColorMask(GL_TRUE, GL_FALSE, GL_TRUE, GL_TRUE);
    glDepthRange(0.25, 1);
    glGetIntegerv(GL_VIEWPORT, viewport);
    glGenTextures(2, textures);
    glTexParameteri(GL_TEXTURE_2D, GL_TEXTURE_MIN_FILTER, GL_LINEAR);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGB8, 8, 5, 0, GL_RGB, GL_UNSIGNED_BYTE, many);
    glUniform2fv(-1, 2, (GLfloat[]){1, 2, 3, 4.5f});
    glUniform4fv(-1, 100, many);
    glPushDebugGroup(GL_DEBUG_SOURCE_APPLICATION, 3, 6, "a\"\033\n\xc3\xa9 and more");
    glShaderSource(glCreateShader(GL_GEOMETRY_SHADER), 3, (const char *[]){"one", "two!", source}, (GLint[]){-1, 3, -1});
    glEnable(0xbad);
    glGetError();
    eglGetProcAddress("glNotInAnyRegistry");
    canvas_swap(&canvas);
    glFinish();
}
