/* Finds libxcb as SDL and GLFW do, by `dlopen` and `dlsym`, and puts a picture in a window. It then unloads the
 * library and does it again. With an argument, it also uses the second copy of libxcb in that plug-in. */
#include "common.h"

#include <dlfcn.h>
#include <sys/mman.h>
#include <xcb/xcb.h>

#define CALL(library, name) ((__typeof__(&name))find(library, #name))

static void *find(void *library, const char *name)
{
    void *function = dlsym(library, name);
    require(function != NULL && dlerror() == NULL, name);
    return function;
}

static void require_absent(void *library, const char *name)
{
    require(dlsym(library, name) == NULL && dlerror() != NULL, "a lookup fails as it would alone");
}

static void show_picture(const char *plug_in)
{
    void *xcb = dlopen("libxcb.so.1", RTLD_NOW | RTLD_LOCAL);
    require(xcb != NULL, "libxcb loads");
    require_absent(RTLD_DEFAULT, "xcb_connect");
    require_absent(xcb, "XPutImage");

    xcb_connection_t *connection = CALL(xcb, xcb_connect)(NULL, NULL);
    require(!CALL(xcb, xcb_connection_has_error)(connection), "the display opens");
    if (plug_in) {
        bool (*reaches_own_copy)(void) = find(dlopen(plug_in, RTLD_NOW | RTLD_LOCAL), "reaches_own_copy");
        require(reaches_own_copy(), "the plug-in's calls reach its own copy");
    }
    xcb_screen_t *screen = CALL(xcb, xcb_setup_roots_iterator)(CALL(xcb, xcb_get_setup)(connection)).data;
    xcb_window_t window = CALL(xcb, xcb_generate_id)(connection);
    CALL(xcb, xcb_create_window)(connection, 24, window, screen->root, 0, 0, 1, 1, 0, XCB_WINDOW_CLASS_INPUT_OUTPUT,
                                 screen->root_visual, 0, NULL);
    xcb_gcontext_t context = CALL(xcb, xcb_generate_id)(connection);
    CALL(xcb, xcb_create_gc)(connection, context, window, 0, NULL);
    const uint8_t pixel[4] = {0};
    xcb_void_cookie_t put = CALL(xcb, xcb_put_image_checked)(connection, XCB_IMAGE_FORMAT_Z_PIXMAP, window, context, 1,
                                                             1, 0, 0, 0, 24, sizeof pixel, pixel);
    require(CALL(xcb, xcb_request_check)(connection, put) == NULL, "the server accepts the picture");
    CALL(xcb, xcb_disconnect)(connection);

    /* Its old place is taken, so that the library comes back at another. */
    uintptr_t code = (uintptr_t)find(xcb, "xcb_flush");
    dlclose(xcb);
    mmap((void *)(code & -(uintptr_t)4096), 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0);
}

int main(int argc, char **argv)
{
    require_absent(RTLD_DEFAULT, "wl_display_connect");
    require_absent(RTLD_DEFAULT, "avcodec_receive_frame");
    require_absent(RTLD_NEXT, "xcb_wait_for_event");
    show_picture(NULL);
    show_picture(argc > 1 ? argv[1] : NULL);
}
