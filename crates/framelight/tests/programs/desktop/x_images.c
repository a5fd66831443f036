/* Puts 20 pictures in an X11 window, about 60 a second, in the way that its argument names.
 * Halfway between two of them it puts one in a pixmap of the same size in the same way, which is no frame. */
#include "common.h"

#include <X11/Xlib.h>
#include <X11/extensions/XShm.h>
#include <sys/shm.h>
#include <xcb/xcb.h>

enum { PICTURES = 20, SIDE = 128, DEPTH = 24, PICTURE_BYTES = SIDE * SIDE * 4, HALF_PERIOD_US = 8200 };

static uint32_t *pixels;

static Display *display;
static XImage *image;
static Pixmap back_buffer;

static xcb_connection_t *connection;
static xcb_gcontext_t xcb_context;

static void paint(uint32_t colour)
{
    for (int i = 0; i < SIDE * SIDE; i++)
        pixels[i] = colour;
}

static void show_pictures(void (*put)(Drawable), Drawable window, Drawable off_screen)
{
    for (int picture = 1; picture <= PICTURES; picture++) {
        paint(picture * 0x0c0000);
        put(window);
        usleep(HALF_PERIOD_US);
        paint(picture * 0x00000c);
        put(off_screen);
        usleep(HALF_PERIOD_US);
    }
}

static void put_whole(Drawable target)
{
    XPutImage(display, target, DefaultGC(display, 0), image, 0, 0, 0, 0, SIDE, SIDE);
    XFlush(display);
}

static void put_shared_halves(Drawable target)
{
    for (int top = 0; top < SIDE; top += SIDE / 2)
        XShmPutImage(display, target, DefaultGC(display, 0), image, 0, top, 0, top, SIDE, SIDE / 2, False);
    /* The server must have read the pixels before they change. */
    XSync(display, False);
}

static void put_and_copy(Drawable target)
{
    XPutImage(display, back_buffer, DefaultGC(display, 0), image, 0, 0, 0, 0, SIDE, SIDE);
    XCopyArea(display, back_buffer, target, DefaultGC(display, 0), 0, 0, SIDE, SIDE, 0, 0);
    XFlush(display);
}

static void put_through_xcb(Drawable target)
{
    xcb_put_image(connection, XCB_IMAGE_FORMAT_Z_PIXMAP, target, xcb_context, SIDE, SIDE, 0, 0, 0, DEPTH,
                  PICTURE_BYTES, (const uint8_t *)pixels);
    xcb_flush(connection);
}

static XImage *make_private_image(void)
{
    return XCreateImage(display, DefaultVisual(display, 0), DEPTH, ZPixmap, 0, allocate(PICTURE_BYTES), SIDE, SIDE,
                        32, 0);
}

static XImage *make_shared_image(void)
{
    static XShmSegmentInfo segment;
    require(XShmQueryExtension(display), "the server has MIT-SHM");
    segment.shmid = shmget(IPC_PRIVATE, PICTURE_BYTES, IPC_CREAT | 0600);
    require(segment.shmid >= 0, "shared memory is available");
    segment.shmaddr = shmat(segment.shmid, NULL, 0);
    /* Linux lets the server attach a segment that is marked for removal, so none is ever left behind. */
    shmctl(segment.shmid, IPC_RMID, NULL);
    XShmAttach(display, &segment);
    return XShmCreateImage(display, DefaultVisual(display, 0), DEPTH, ZPixmap, segment.shmaddr, &segment, SIDE, SIDE);
}

static void run_on_xlib(XImage *(*make_image)(void), void (*put)(Drawable))
{
    display = XOpenDisplay(NULL);
    require(display != NULL, "the display opens");
    Window window = XCreateSimpleWindow(display, DefaultRootWindow(display), 0, 0, SIDE, SIDE, 0, 0, 0);
    Pixmap off_screen = XCreatePixmap(display, window, SIDE, SIDE, DEPTH);
    back_buffer = XCreatePixmap(display, window, SIDE, SIDE, DEPTH);
    image = make_image();
    pixels = (uint32_t *)image->data;
    XMapWindow(display, window);
    XSync(display, False);

    show_pictures(put, window, off_screen);
    /* Xlib ends the program here if the server refused a request. */
    XCloseDisplay(display);
}

static void run_on_xcb(void)
{
    connection = xcb_connect(NULL, NULL);
    require(!xcb_connection_has_error(connection), "the display opens");
    xcb_screen_t *screen = xcb_setup_roots_iterator(xcb_get_setup(connection)).data;
    xcb_window_t window = xcb_generate_id(connection);
    xcb_create_window(connection, DEPTH, window, screen->root, 0, 0, SIDE, SIDE, 0, XCB_WINDOW_CLASS_INPUT_OUTPUT,
                      screen->root_visual, 0, NULL);
    xcb_pixmap_t off_screen = xcb_generate_id(connection);
    xcb_create_pixmap(connection, DEPTH, off_screen, window, SIDE, SIDE);
    xcb_context = xcb_generate_id(connection);
    xcb_create_gc(connection, xcb_context, window, 0, NULL);
    pixels = allocate(PICTURE_BYTES);
    xcb_map_window(connection, window);

    show_pictures(put_through_xcb, window, off_screen);
    /* After a round trip every error has arrived, and no event was asked for. */
    free(xcb_get_input_focus_reply(connection, xcb_get_input_focus(connection), NULL));
    require(xcb_poll_for_event(connection) == NULL, "the server sends no error or event");
    xcb_disconnect(connection);
}

int main(int argc, char **argv)
{
    const char *way = argc == 2 ? argv[1] : "";
    if (same_text(way, "xlib"))
        run_on_xlib(make_private_image, put_whole);
    else if (same_text(way, "shm"))
        run_on_xlib(make_shared_image, put_shared_halves);
    else if (same_text(way, "pixmap"))
        run_on_xlib(make_private_image, put_and_copy);
    else if (same_text(way, "xcb"))
        run_on_xcb();
    else
        usage("xlib|shm|pixmap|xcb");
}
