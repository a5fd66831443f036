/* A game for the simulated GL driver. README.md lists its arguments. */
#include "game.h"

#define GL_GLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <GL/glcorearb.h>

static EGLDisplay display;
static EGLConfig config;
static EGLContext context;
static EGLSurface surface;

static void create_context(void)
{
    const EGLint config_wanted[] = {
        EGL_SURFACE_TYPE, EGL_WINDOW_BIT, EGL_RENDERABLE_TYPE, EGL_OPENGL_BIT, EGL_NONE,
    };
    const EGLint context_wanted[] = {EGL_CONTEXT_MAJOR_VERSION, 3, EGL_CONTEXT_MINOR_VERSION, 3, EGL_NONE};
    EGLint count;
    display = eglGetDisplay(EGL_DEFAULT_DISPLAY);
    require(eglInitialize(display, NULL, NULL), "eglInitialize");
    require(eglBindAPI(EGL_OPENGL_API), "eglBindAPI");
    require(eglChooseConfig(display, config_wanted, &config, 1, &count) && count == 1, "eglChooseConfig");
    context = eglCreateContext(display, config, EGL_NO_CONTEXT, context_wanted);
    require(context != EGL_NO_CONTEXT, "eglCreateContext");
}

/* GL has no call that asks for a number of images. */
static void ask_for_images(void)
{
    char text[32];
    snprintf(text, sizeof text, "%ld", game.images);
    setenv("SIMULATED_GL_IMAGES", text, true);
}

static void create_surface(void)
{
    const EGLNativeWindowType window = 1;
    EGLSurface old = surface;
    surface = eglCreateWindowSurface(display, config, window, NULL);
    require(eglMakeCurrent(display, surface, surface, context), "eglMakeCurrent");
    require(eglSwapInterval(display, game.vsync), "eglSwapInterval");
    if (old != EGL_NO_SURFACE)
        eglDestroySurface(display, old);
}

static void load_texture(void)
{
    uint8_t *pixels = allocate(ASSET_BYTES);
    load_asset(pixels);
    GLuint texture;
    glGenTextures(1, &texture);
    glBindTexture(GL_TEXTURE_2D, texture);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA8, ASSET_SIDE, ASSET_SIDE, 0, GL_RGBA, GL_UNSIGNED_BYTE, pixels);
    free(pixels);
}

static GLsync new_fence(void) { return glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0); }

static void wait_and_delete(GLsync fence)
{
    GLenum outcome = glClientWaitSync(fence, GL_SYNC_FLUSH_COMMANDS_BIT, UINT64_MAX);
    require(outcome == GL_ALREADY_SIGNALED || outcome == GL_CONDITION_SATISFIED, "the fence is signalled");
    glDeleteSync(fence);
}

static void draw_scene(long frame)
{
    glClear(GL_COLOR_BUFFER_BIT);
    for (long draw = 0; draw < draw_count(frame); draw++) {
        glDrawArrays(GL_TRIANGLE_STRIP, 0, draw_size(frame, draw));
        if (game.flush_every > 0 && (draw + 1) % game.flush_every == 0)
            glFlush();
    }
}

static void run_frame(long frame)
{
    static GLsync fences[MOST_IN_FLIGHT];
    GLsync *fence = game.in_flight > 0 ? &fences[frame % game.in_flight] : NULL;

    if (frame == game.recreate_frame)
        create_surface();
    update_game(frame);
    if (fence && *fence)
        wait_and_delete(*fence);
    if (is_loading(frame))
        load_texture();
    draw_scene(frame);
    if (fence)
        *fence = new_fence();
    if (game.takes_turns)
        wait_and_delete(new_fence());
    require(eglSwapBuffers(display, surface), "eglSwapBuffers");
}

int main(int count, char **arguments)
{
    parse_arguments(count, arguments);
    require(game.limiter == LIMITER_NONE || limits_itself(), "reflex and antilag are used with Vulkan");
    require(game.queues == 1 && game.layout == LAYOUT_PLAIN && !game.reads_timing,
            "queues, layout and timing are used with Vulkan");
    ask_for_images();
    create_context();
    create_surface();

    for (long frame = 0; frame < game.frames; frame++)
        run_frame(frame);

    glFinish();
    require(glGetError() == GL_NO_ERROR, "there was no GL error");
    eglMakeCurrent(display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    eglDestroySurface(display, surface);
    eglDestroyContext(display, context);
    eglTerminate(display);
    return 0;
}
