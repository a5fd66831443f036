/* Presents with state that an overlay must work round, and fails if any of it changes. It ends when the
   file `stop` exists. Now and then it takes a texture name that it never generated. */
#define GL_GLEXT_PROTOTYPES
#include <GL/glx.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

static const GLenum WATCHED[] = {
    GL_SCISSOR_TEST, GL_SCISSOR_BOX, GL_COLOR_CLEAR_VALUE, GL_COLOR_WRITEMASK, GL_TEXTURE_BINDING_2D,
    GL_READ_FRAMEBUFFER_BINDING, GL_DRAW_FRAMEBUFFER_BINDING, GL_UNPACK_ROW_LENGTH, GL_UNPACK_ALIGNMENT,
    GL_PIXEL_UNPACK_BUFFER_BINDING,
};
enum { COUNT = sizeof WATCHED / sizeof *WATCHED };

static void look(float state[COUNT][4])
{
    memset(state, 0, sizeof(float[COUNT][4]));
    for (int i = 0; i < COUNT; i++)
        glGetFloatv(WATCHED[i], state[i]);
}

int main(void)
{
    Display *display = XOpenDisplay(NULL);
    XVisualInfo *visual = glXChooseVisual(display, 0, (int[]){GLX_RGBA, GLX_DOUBLEBUFFER, None});
    XSetWindowAttributes attributes = {.colormap = XCreateColormap(display, DefaultRootWindow(display), visual->visual, AllocNone)};
    Window window = XCreateWindow(display, DefaultRootWindow(display), 0, 0, 300, 200, 0, visual->depth, InputOutput,
                                  visual->visual, CWColormap, &attributes);
    XMapWindow(display, window);
    glXMakeCurrent(display, window, glXCreateContext(display, visual, NULL, True));
    GLuint framebuffer, buffer;
    glGenFramebuffers(1, &framebuffer);
    glGenBuffers(1, &buffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
    glBindBuffer(GL_PIXEL_UNPACK_BUFFER, buffer);
    glPixelStorei(GL_UNPACK_ROW_LENGTH, 7);
    glPixelStorei(GL_UNPACK_ALIGNMENT, 8);
    glEnable(GL_SCISSOR_TEST);
    glScissor(290, 190, 1, 1);
    glColorMask(0, 0, 1, 0);
    glClearColor(0.5, 0, 1, 0);
    for (GLuint name = 1; access("stop", F_OK) != 0; name++) {
        float before[COUNT][4], after[COUNT][4];
        GLint width;
        glBindTexture(GL_TEXTURE_2D, name);
        glGetTexLevelParameteriv(GL_TEXTURE_2D, 0, GL_TEXTURE_WIDTH, &width);
        look(before);
        glXSwapBuffers(display, window);
        look(after);
        if (width != 0 || memcmp(before, after, sizeof before) != 0 || glGetError() != GL_NO_ERROR)
            return printf("disturbed in frame %u\n", name), 1;
        usleep(5000);
    }
}
