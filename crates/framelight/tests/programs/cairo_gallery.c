// One picture with most of what cairo can draw, saved as own.png.
#include <cairo.h>
#include <stdint.h>

static void shapes(cairo_t *cr) {
    cairo_pattern_t *radial = cairo_pattern_create_radial(60, 60, 5, 60, 60, 40);
    cairo_pattern_add_color_stop_rgba(radial, 0, 1, 0, 0, 1);
    cairo_pattern_add_color_stop_rgba(radial, 1, 0, 0, 1, 0.25);
    cairo_pattern_set_extend(radial, CAIRO_EXTEND_REFLECT);
    cairo_push_group(cr);
    cairo_set_source(cr, radial);
    cairo_arc(cr, 60, 60, 55, 0, 5);
    cairo_fill_preserve(cr);
    cairo_path_t *outline = cairo_copy_path(cr);
    cairo_new_path(cr);
    cairo_pop_group_to_source(cr);
    cairo_paint_with_alpha(cr, 0.75);
    cairo_pattern_destroy(radial);

    cairo_save(cr);
    cairo_translate(cr, 100, 0);
    cairo_append_path(cr, outline);
    cairo_set_dash(cr, (double[]){6, 3, 1}, 3, 2);
    cairo_set_line_cap(cr, CAIRO_LINE_CAP_ROUND);
    cairo_set_source_rgb(cr, 0, 0.5, 0);
    cairo_stroke(cr);
    cairo_restore(cr);
    cairo_path_destroy(outline);
}

static void images(cairo_t *cr) {
    static uint32_t texels[16 * 16];
    cairo_surface_t *image = cairo_image_surface_create_for_data((void *)texels, CAIRO_FORMAT_RGB24, 16, 16, 64);
    for (int round = 0; round < 2; round++) {
        cairo_surface_flush(image);
        for (int i = 0; i < 256; i++) texels[i] = i * (round ? 0x010305 : 0x070100);
        cairo_surface_mark_dirty(image);
        cairo_save(cr);
        cairo_transform(cr, &(cairo_matrix_t){3, 0.5, 0, 3, 10 + 70 * round, 125});
        cairo_set_source_surface(cr, image, 0, 0);
        cairo_paint(cr);
        cairo_restore(cr);
    }
    cairo_surface_destroy(image);
}

static void text(cairo_t *cr) {
    cairo_select_font_face(cr, "DejaVu Serif", CAIRO_FONT_SLANT_NORMAL, CAIRO_FONT_WEIGHT_BOLD);
    cairo_set_font_size(cr, 22);
    cairo_set_source_rgb(cr, 0, 0, 0);
    cairo_move_to(cr, 5, 215);
    cairo_show_text(cr, "Größe (1) \\");
    cairo_show_glyphs(cr, (cairo_glyph_t[]){{36, 170, 215}, {300, 200, 230}}, 2);
}

int main(void) {
    cairo_surface_t *surface = cairo_image_surface_create(CAIRO_FORMAT_ARGB32, 240, 240);
    cairo_t *cr = cairo_create(surface);
    cairo_set_source_rgb(cr, 1, 1, 1);
    cairo_paint(cr);
    shapes(cr);
    images(cr);
    text(cr);
    int status = cairo_status(cr);
    cairo_destroy(cr);
    status |= cairo_surface_write_to_png(surface, "own.png");
    cairo_surface_destroy(surface);
    return status;
}
