/* Presents 120 pixmaps through X11's Present, one for each refresh, and prints every PresentCompleteNotify.
 * Serials 30, 60 and 90 share their target refresh with the next, so the server skips them.
 * In what is printed, mode 0 is a copy, 1 a flip and 2 a skip, and `ust` is in microseconds. */
#include "common.h"

#include <xcb/present.h>
#include <xcb/xcb.h>

enum { PRESENTS = 120, SKIP_EVERY = 30, PIXMAPS = 3, SIDE = 128 };

static xcb_connection_t *connection;
static xcb_window_t window;
static xcb_pixmap_t pixmaps[PIXMAPS];
static xcb_gcontext_t context;
static uint8_t present_opcode;

static void open_window(void)
{
    connection = xcb_connect(NULL, NULL);
    require(!xcb_connection_has_error(connection), "the display opens");
    xcb_screen_t *screen = xcb_setup_roots_iterator(xcb_get_setup(connection)).data;
    window = xcb_generate_id(connection);
    xcb_create_window(connection, screen->root_depth, window, screen->root, 0, 0, SIDE, SIDE, 0,
                      XCB_WINDOW_CLASS_INPUT_OUTPUT, screen->root_visual, 0, NULL);
    for (int i = 0; i < PIXMAPS; i++) {
        pixmaps[i] = xcb_generate_id(connection);
        xcb_create_pixmap(connection, screen->root_depth, pixmaps[i], window, SIDE, SIDE);
    }
    context = xcb_generate_id(connection);
    xcb_create_gc(connection, context, window, 0, NULL);
    xcb_map_window(connection, window);
}

static void select_completions(void)
{
    const xcb_query_extension_reply_t *extension = xcb_get_extension_data(connection, &xcb_present_id);
    require(extension->present, "the server has Present");
    present_opcode = extension->major_opcode;
    free(xcb_present_query_version_reply(connection, xcb_present_query_version(connection, 1, 0), NULL));
    xcb_present_select_input(connection, xcb_generate_id(connection), window, XCB_PRESENT_EVENT_MASK_COMPLETE_NOTIFY);
}

static void present(uint32_t serial, uint64_t target_msc)
{
    xcb_pixmap_t pixmap = pixmaps[serial % PIXMAPS];
    uint32_t colour = serial * 0x020000;
    xcb_change_gc(connection, context, XCB_GC_FOREGROUND, &colour);
    xcb_poly_fill_rectangle(connection, pixmap, context, 1, &(xcb_rectangle_t){0, 0, SIDE, SIDE});
    xcb_present_pixmap(connection, window, pixmap, serial, XCB_NONE, XCB_NONE, 0, 0, XCB_NONE, XCB_NONE, XCB_NONE,
                       XCB_PRESENT_OPTION_NONE, target_msc, 0, 0, 0, NULL);
}

/* Returns its MSC. Any other event is a failure, so a probe that lets its own events through is noticed. */
static uint64_t print_next_completion(void)
{
    xcb_present_complete_notify_event_t *event = (void *)xcb_wait_for_event(connection);
    require(event != NULL, "the connection lasts");
    require(event->response_type == XCB_GE_GENERIC && event->extension == present_opcode, "the event is Present's");
    require(event->event_type == XCB_PRESENT_COMPLETE_NOTIFY, "the event is a completion");
    require(event->kind == XCB_PRESENT_COMPLETE_KIND_PIXMAP, "the completion is of a pixmap");
    uint64_t msc = event->msc;
    printf("serial=%" PRIu32 " mode=%d ust=%" PRIu64 " msc=%" PRIu64 "\n", event->serial, event->mode, event->ust, msc);
    free(event);
    return msc;
}

int main(void)
{
    open_window();
    select_completions();

    uint64_t msc = 0;
    uint32_t completed = 0;
    for (uint32_t serial = 1; serial <= PRESENTS; serial++) {
        present(serial, msc + 1);
        if (serial % SKIP_EVERY == 0 && serial < PRESENTS)
            continue;
        xcb_flush(connection);
        for (; completed < serial; completed++)
            msc = print_next_completion();
    }
    xcb_disconnect(connection);
}
