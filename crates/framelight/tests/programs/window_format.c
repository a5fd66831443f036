// Picks a window format in one of the ways that programs do, draws with it, and prints what it got.
// Usage: window_format glx|visual|egl choose|walk SAMPLES ALPHA DEPTH STENCIL SRGB
#include <EGL/egl.h>
#include <GL/glx.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SIDE = 64, MOST_CONFIGS = 2048 };
static int walks, samples, alpha, depth, stencil, srgb;
static Display *x;

static Window open_window(XVisualInfo *visual) {
    Window root = DefaultRootWindow(x);
    XSetWindowAttributes wanted = {.colormap = XCreateColormap(x, root, visual->visual, AllocNone)};
    return XCreateWindow(x, root, 0, 0, SIDE, SIDE, 0, visual->depth, InputOutput, visual->visual,
                         CWColormap | CWBorderPixel, &wanted);
}

static void draw(void) {
    glViewport(0, 0, SIDE, SIDE);
    // The grey comes out lighter only on a surface that is sRGB.
    glEnable(GL_FRAMEBUFFER_SRGB);
    glClearColor(0.5, 0.5, 0.5, 1);
    glClear(GL_COLOR_BUFFER_BIT);
    glRotatef(11, 0, 0, 1);
    glRectf(-0.6, -0.6, 0.6, 0.6);
    GLenum names[] = {GL_SAMPLES, GL_ALPHA_BITS, GL_DEPTH_BITS, GL_STENCIL_BITS};
    for (int i = 0; i < 4; i++) {
        GLint value;
        glGetIntegerv(names[i], &value);
        printf("%d ", value);
    }
}

static int glx_matches(GLXFBConfig config, const int *wanted) {
    for (; *wanted != None; wanted += 2) {
        int value;
        glXGetFBConfigAttrib(x, config, wanted[0], &value);
        if (value != wanted[1]) return 0;
    }
    return glXGetVisualFromFBConfig(x, config) != NULL;
}

static void with_glx(int by_visual) {
    x = XOpenDisplay(NULL);
    int wanted[] = {GLX_DOUBLEBUFFER, 1,     GLX_RED_SIZE,   8,     GLX_SAMPLES,      samples,
                    GLX_ALPHA_SIZE,   alpha, GLX_DEPTH_SIZE, depth, GLX_STENCIL_SIZE, stencil,
                    GLX_FRAMEBUFFER_SRGB_CAPABLE_ARB, srgb, None};
    XVisualInfo *visual;
    GLXContext context;
    if (by_visual) {
        // Here these two attributes have no value.
        wanted[1] = GLX_RGBA;
        visual = glXChooseVisual(x, 0, wanted);
        context = glXCreateContext(x, visual, NULL, True);
    } else {
        int count;
        GLXFBConfig *config = walks ? glXGetFBConfigs(x, 0, &count) : glXChooseFBConfig(x, 0, wanted, &count);
        while (walks && !glx_matches(*config, wanted)) {
            if (--count == 0) exit(1);
            config++;
        }
        visual = glXGetVisualFromFBConfig(x, *config);
        context = glXCreateNewContext(x, *config, GLX_RGBA_TYPE, NULL, True);
    }
    Window window = open_window(visual);
    glXMakeCurrent(x, window, context);
    draw();
    glXSwapBuffers(x, window);
}

static int egl_matches(EGLDisplay display, EGLConfig config, const EGLint *wanted) {
    for (; *wanted != EGL_SURFACE_TYPE; wanted += 2) {
        EGLint value;
        eglGetConfigAttrib(display, config, wanted[0], &value);
        if (value != wanted[1]) return 0;
    }
    return 1;
}

static void with_egl(void) {
    EGLDisplay display = eglGetDisplay(EGL_DEFAULT_DISPLAY);
    eglInitialize(display, NULL, NULL);
    eglBindAPI(EGL_OPENGL_API);
    EGLint wanted[] = {EGL_SAMPLES,      samples, EGL_ALPHA_SIZE, alpha, EGL_DEPTH_SIZE,   depth,
                       EGL_STENCIL_SIZE, stencil, EGL_RED_SIZE,   8,     EGL_SURFACE_TYPE, EGL_PBUFFER_BIT,
                       EGL_NONE};
    EGLConfig configs[MOST_CONFIGS], *config = configs;
    EGLint count;
    if (walks)
        eglGetConfigs(display, configs, MOST_CONFIGS, &count);
    else
        eglChooseConfig(display, wanted, configs, 1, &count);
    while (walks && !egl_matches(display, *config, wanted)) {
        if (--count == 0) exit(1);
        config++;
    }
    EGLint shape[] = {EGL_WIDTH, SIDE, EGL_HEIGHT, SIDE, srgb ? EGL_GL_COLORSPACE : EGL_NONE,
                      EGL_GL_COLORSPACE_SRGB, EGL_NONE};
    EGLSurface surface = eglCreatePbufferSurface(display, *config, shape);
    eglMakeCurrent(display, surface, surface, eglCreateContext(display, *config, NULL, NULL));
    draw();
    eglSwapBuffers(display, surface);
}

int main(int count, char **words) {
    walks = strcmp(words[2], "walk") == 0;
    samples = atoi(words[3]);
    alpha = atoi(words[4]);
    depth = atoi(words[5]);
    stencil = atoi(words[6]);
    srgb = atoi(words[7]);
    if (strcmp(words[1], "egl") == 0)
        with_egl();
    else
        with_glx(strcmp(words[1], "visual") == 0);
}
