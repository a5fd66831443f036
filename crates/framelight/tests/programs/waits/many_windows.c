/* Presents to each of 40 surfaces in turn. One sleep makes a frame of every one of them late. */
#include "gl_common.h"

enum { WINDOWS = 40, SIDE = 16, ROUNDS = 50, STALLED_ROUND = 30, ROUND_US = 10000, STALL_US = 400000 };

static __attribute__((noinline)) void hold_up(void)
{
    usleep(STALL_US);
}

int main(void)
{
    struct canvas canvas = canvas_open(SIDE);
    EGLint config_id, found;
    EGLConfig config;
    eglQuerySurface(canvas.display, canvas.surface, EGL_CONFIG_ID, &config_id);
    eglChooseConfig(canvas.display, (EGLint[]){EGL_CONFIG_ID, config_id, EGL_NONE}, &config, 1, &found);
    const EGLint size[] = {EGL_WIDTH, SIDE, EGL_HEIGHT, SIDE, EGL_NONE};
    EGLSurface windows[WINDOWS];
    for (int i = 0; i < WINDOWS; i++)
        windows[i] = eglCreatePbufferSurface(canvas.display, config, size);

    for (int round = 0; round < ROUNDS; round++) {
        usleep(ROUND_US);
        if (round == STALLED_ROUND)
            hold_up();
        for (int i = 0; i < WINDOWS; i++) {
            canvas.surface = windows[i];
            canvas_make_current(&canvas);
            canvas_swap(&canvas);
        }
    }
}
