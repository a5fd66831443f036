// Repaints a window 60 times. Repaint 40 uses a mesh pattern, which X cannot draw.
#include <cairo-xlib.h>
#include <unistd.h>

enum { SIDE = 1000 };

static cairo_pattern_t *layers_of_mesh(void) {
    cairo_pattern_t *pattern = cairo_pattern_create_mesh();
    for (int layer = 0; layer < 8; layer++) {
        cairo_mesh_pattern_begin_patch(pattern);
        for (int corner = 0; corner < 4; corner++) {
            cairo_mesh_pattern_line_to(pattern, corner % 3 ? SIDE : 0, corner / 2 * SIDE);
            cairo_mesh_pattern_set_corner_color_rgb(pattern, corner, corner & 1, corner >> 1, 0.5);
        }
        cairo_mesh_pattern_end_patch(pattern);
    }
    return pattern;
}

int main(void) {
    Display *display = XOpenDisplay(NULL);
    Window window = XCreateSimpleWindow(display, DefaultRootWindow(display), 0, 0, SIDE, SIDE, 0, 0, 0);
    XMapWindow(display, window);
    cairo_surface_t *surface = cairo_xlib_surface_create(display, window, DefaultVisual(display, 0), SIDE, SIDE);
    for (int repaint = 0; repaint < 60; repaint++) {
        cairo_t *cr = cairo_create(surface);
        cairo_set_source_rgb(cr, repaint / 60.0, 0, 0);
        if (repaint == 40) cairo_set_source(cr, layers_of_mesh());
        cairo_paint(cr);
        cairo_destroy(cr);
        XSync(display, False);
        usleep(5000);
    }
    return 0;
}
