// A circle over an opaque rectangle. Usage: BACKEND WAY
#include <cairo-pdf.h>
#include <cairo-ps.h>
#include <cairo-svg.h>
#include <cairo-xlib.h>
#include <string.h>

enum { SIDE = 100 };

static cairo_surface_t *open_surface(const char *backend) {
    if (!strcmp(backend, "ps")) return cairo_ps_surface_create("page", SIDE, SIDE);
    if (!strcmp(backend, "pdf")) return cairo_pdf_surface_create("page", SIDE, SIDE);
    if (!strcmp(backend, "svg")) return cairo_svg_surface_create("page", SIDE, SIDE);
    if (!strcmp(backend, "image")) return cairo_image_surface_create(CAIRO_FORMAT_ARGB32, SIDE, SIDE);
    Display *display = XOpenDisplay(NULL);
    Pixmap pixmap = XCreatePixmap(display, DefaultRootWindow(display), SIDE, SIDE, DefaultDepth(display, 0));
    return cairo_xlib_surface_create(display, pixmap, DefaultVisual(display, 0), SIDE, SIDE);
}

static cairo_pattern_t *mesh(void) {
    cairo_pattern_t *pattern = cairo_pattern_create_mesh();
    cairo_mesh_pattern_begin_patch(pattern);
    cairo_mesh_pattern_move_to(pattern, 0, 0);
    cairo_mesh_pattern_line_to(pattern, SIDE, 0);
    cairo_mesh_pattern_curve_to(pattern, 80, 30, 120, 60, SIDE, SIDE);
    cairo_mesh_pattern_line_to(pattern, 0, SIDE);
    for (int corner = 0; corner < 4; corner++)
        cairo_mesh_pattern_set_corner_color_rgb(pattern, corner, corner & 1, corner >> 1, 0.5);
    cairo_mesh_pattern_end_patch(pattern);
    return pattern;
}

static void __attribute__((noinline)) draw_circle(cairo_t *cr, const char *way) {
    cairo_set_source_rgba(cr, 0, 0, 1, strcmp(way, "alpha") ? 1 : 0.5);
    if (!strcmp(way, "XOR")) cairo_set_operator(cr, CAIRO_OPERATOR_XOR);
    if (!strcmp(way, "DIFFERENCE")) cairo_set_operator(cr, CAIRO_OPERATOR_DIFFERENCE);
    if (!strcmp(way, "mesh")) cairo_set_source(cr, mesh());
    cairo_arc(cr, 50, 50, 30, 0, 6.2832);
    cairo_fill(cr);
    cairo_new_path(cr);
}

int main(int argc, char **argv) {
    cairo_surface_t *surface = open_surface(argv[1]);
    cairo_t *cr = cairo_create(surface);
    cairo_set_source_rgb(cr, 1, 0, 0);
    cairo_rectangle(cr, 10, 10, 50, 50);
    cairo_fill(cr);
    draw_circle(cr, argv[2]);
    int status = cairo_status(cr);
    cairo_destroy(cr);
    if (!strcmp(argv[1], "image")) cairo_surface_write_to_png(surface, "own.png");
    cairo_surface_finish(surface);
    return status;
}
