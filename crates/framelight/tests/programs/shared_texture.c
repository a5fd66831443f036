// One thread uploads part of a picture, under odd pixel-store settings, and another draws with it.
#include "gl_common.h"

#include <pthread.h>

static struct canvas canvas;
static GLuint texture;
static GLsync uploaded;

static void *upload(void *unused)
{
    eglBindAPI(EGL_OPENGL_API);
    EGLContext context = eglCreateContext(canvas.display, EGL_NO_CONFIG_KHR, canvas.context, NULL);
    require(eglMakeCurrent(canvas.display, EGL_NO_SURFACE, EGL_NO_SURFACE, context), "eglMakeCurrent");
    uint32_t noise[64 * 64];
    fill_with_noise(noise, sizeof noise, &(uint64_t){7});
    glPixelStorei(GL_UNPACK_ROW_LENGTH, 37);
    glPixelStorei(GL_UNPACK_SKIP_ROWS, 5);
    glPixelStorei(GL_UNPACK_SKIP_PIXELS, 3);
    glPixelStorei(GL_UNPACK_ALIGNMENT, 8);
    texture = bind_new_texture(16, noise);
    uploaded = glFenceSync(GL_SYNC_GPU_COMMANDS_COMPLETE, 0);
    glFlush();
    eglMakeCurrent(canvas.display, EGL_NO_SURFACE, EGL_NO_SURFACE, EGL_NO_CONTEXT);
    return unused;
}

int main(void)
{
    canvas = canvas_open(16);
    use_new_program(GLSL QUAD_VERTEX_BODY, GLSL "uniform sampler2D picture; out vec4 colour;"
                                                "void main() { colour = texelFetch(picture, ivec2(gl_FragCoord.xy), 0); }");
    pthread_t thread;
    require(pthread_create(&thread, NULL, upload, NULL) == 0 && pthread_join(thread, NULL) == 0, "thread");
    glWaitSync(uploaded, 0, GL_TIMEOUT_IGNORED);
    glBindTexture(GL_TEXTURE_2D, texture);
    draw_quad();
    printf("checksum=%lx\n", canvas_checksum(&canvas));
}
