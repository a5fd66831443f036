/* Cost: N cheap frames in a window, after two seconds of them in which an overlay can appear. */
#include "common.h"

#include <GL/glx.h>

static void present(Display *display, Window window, long frame)
{
    glClearColor(frame % 256 / 255.0f, 0.5f, 0.5f, 1);
    glClear(GL_COLOR_BUFFER_BIT);
    glXSwapBuffers(display, window);
}

int main(int argc, char **argv)
{
    if (argc != 2)
        usage("N");
    long frames = parse_number(argv[1], 1);

    Display *display = XOpenDisplay(NULL);
    require(display != NULL, "XOpenDisplay");
    XVisualInfo *visual = glXChooseVisual(display, 0, (int[]){GLX_RGBA, GLX_DOUBLEBUFFER, None});
    require(visual != NULL, "glXChooseVisual");
    Window root = DefaultRootWindow(display);
    XSetWindowAttributes attributes = {.colormap = XCreateColormap(display, root, visual->visual, AllocNone)};
    Window window = XCreateWindow(display, root, 0, 0, 300, 300, 0, visual->depth, InputOutput,
                                  visual->visual, CWColormap, &attributes);
    XMapWindow(display, window);
    require(glXMakeCurrent(display, window, glXCreateContext(display, visual, NULL, True)), "glXMakeCurrent");
    for (int64_t end_ns = wall_ns() + 2000 * NS_PER_MS; wall_ns() < end_ns;)
        present(display, window, 0);

    int64_t start_ns = wall_ns();
    for (long frame = 0; frame < frames; frame++)
        present(display, window, frame);
    printf("frames=%ld wall_us_per_frame=%.2f\n", frames, (wall_ns() - start_ns) / 1e3 / frames);
    return 0;
}
