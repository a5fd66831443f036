/* Draws ten frames through GLX and never swaps. Its argument says what ends a frame:
 *
 *   single          glFlush, in a single-buffered window
 *   front           glFlush, on the front buffer of a double-buffered window
 *   gremedy         glFrameTerminatorGREMEDY on the back buffer, if the extension is listed; Mesa does not list it
 *   gremedy-always  the same, without looking at the list; Mesa alone answers it with an error
 *   offscreen       glFinish, in a framebuffer object, so that the single-buffered window shows nothing */
#define GL_GLEXT_PROTOTYPES
#include "common.h"

#include <GL/glx.h>

enum { FRAMES = 10, SIDE = 64, PAUSE_US = 16000 };
enum buffering { SINGLE_BUFFERED, DOUBLE_BUFFERED };

static Display *display;

static void open_window(enum buffering buffering)
{
    display = XOpenDisplay(NULL);
    require(display != NULL, "the display opens");
    int wanted[] = {GLX_RGBA, GLX_RED_SIZE, 8, buffering == DOUBLE_BUFFERED ? GLX_DOUBLEBUFFER : None, None};
    XVisualInfo *visual = glXChooseVisual(display, DefaultScreen(display), wanted);
    require(visual != NULL, "a visual has that buffering");
    Window root = DefaultRootWindow(display);
    XSetWindowAttributes attributes = {.colormap = XCreateColormap(display, root, visual->visual, AllocNone)};
    Window window = XCreateWindow(display, root, 0, 0, SIDE, SIDE, 0, visual->depth, InputOutput, visual->visual,
                                  CWColormap | CWBorderPixel, &attributes);
    XMapWindow(display, window);
    GLXContext context = glXCreateContext(display, visual, NULL, True);
    require(glXMakeCurrent(display, window, context), "the context becomes current");
}

static void bind_new_framebuffer(void)
{
    GLuint colour;
    glGenRenderbuffers(1, &colour);
    glBindRenderbuffer(GL_RENDERBUFFER, colour);
    glRenderbufferStorage(GL_RENDERBUFFER, GL_RGBA8, SIDE, SIDE);
    GLuint framebuffer;
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_RENDERBUFFER, colour);
}

static void terminate_frame(void)
{
    void (*terminator)(void) = glXGetProcAddress((const GLubyte *)"glFrameTerminatorGREMEDY");
    require(terminator != NULL, "glFrameTerminatorGREMEDY has an address");
    terminator();
}

static void draw_frames(void (*end_frame)(void))
{
    for (int frame = 0; frame < FRAMES; frame++) {
        glClearColor((float)frame / FRAMES, 0, 0, 1);
        glClear(GL_COLOR_BUFFER_BIT);
        glRectf(-0.5f, -0.5f, 0.5f, 0.5f);
        end_frame();
        usleep(PAUSE_US);
    }
}

int main(int argc, char **argv)
{
    const char *way = argc == 2 ? argv[1] : "";
    if (same_text(way, "single")) {
        open_window(SINGLE_BUFFERED);
        draw_frames(glFlush);
    } else if (same_text(way, "front")) {
        open_window(DOUBLE_BUFFERED);
        glDrawBuffer(GL_FRONT);
        draw_frames(glFlush);
    } else if (same_text(way, "gremedy")) {
        open_window(DOUBLE_BUFFERED);
        bool is_listed = strstr((const char *)glGetString(GL_EXTENSIONS), "GL_GREMEDY_frame_terminator") != NULL;
        printf("listed=%d\n", is_listed);
        draw_frames(is_listed ? terminate_frame : glFlush);
    } else if (same_text(way, "gremedy-always")) {
        open_window(DOUBLE_BUFFERED);
        draw_frames(terminate_frame);
    } else if (same_text(way, "offscreen")) {
        open_window(SINGLE_BUFFERED);
        bind_new_framebuffer();
        draw_frames(glFinish);
    } else {
        usage("single|front|gremedy|gremedy-always|offscreen");
    }
    require(glGetError() == GL_NO_ERROR, "GL reports no error");
    XCloseDisplay(display);
}
