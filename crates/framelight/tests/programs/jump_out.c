/* Leaves a call by longjmp, from the driver's debug callback, and goes on from deeper in the stack. */
#include "counting.h"

#include <setjmp.h>

static jmp_buf recovery;

static void on_message(GLenum source, GLenum type, GLuint id, GLenum severity, GLsizei length,
                       const GLchar *message, const void *user)
{
    longjmp(recovery, 1);
}

__attribute__((noinline)) static void count_from_deeper(void)
{
    volatile char frame[4096];
    for (size_t i = 0; i < sizeof frame; i++)
        frame[i] = 0;
    count(10);
}

/* Calls from below the abandoned frame, without writing over it. */
__attribute__((noinline)) static void present_from_deeper(const struct canvas *canvas)
{
    volatile char frame[16384];
    frame[0] = 0;
    canvas_swap(canvas);
    count(10);
    canvas_swap(canvas);
    frame[0] = 1;
}

int main(int argc, char **argv)
{
    struct canvas canvas = start_drawing();
    glEnable(GL_DEBUG_OUTPUT);
    glEnable(GL_DEBUG_OUTPUT_SYNCHRONOUS);
    glDebugMessageCallback(on_message, NULL);
    if (setjmp(recovery) == 0)
        glEnable(0xbad);
    if (argc > 1)
        present_from_deeper(&canvas);
    else
        count_from_deeper();
    count(10);
    _exit(finish());
}
