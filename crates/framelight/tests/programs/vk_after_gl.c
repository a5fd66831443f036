/* Makes an OpenGL context, as an engine does to see what the machine offers, and then draws with Vulkan. */
#include "gl_common.h"
#undef QUAD_VERTICES /* Both headers have one. */
#include "vk_common.h"

int main(void)
{
    struct canvas canvas = canvas_open(16);
    puts((const char *)glGetString(GL_VERSION));
    canvas_close(&canvas);

    struct renderer renderer = renderer_open(NULL);
    clear_image(&renderer);
    renderer_close(&renderer);
}
