// Runs a script in cairo's own interpreter, and saves the last of its largest surfaces.
// Usage: cairo_interpreter draw SCRIPT PNG, or cairo_interpreter bind SCRIPT BINARY_SCRIPT
#include <cairo-script-interpreter.h>
#include <stdio.h>
#include <string.h>

static cairo_surface_t *largest;
static double largest_area;

static cairo_surface_t *create(void *unused, cairo_content_t content, double width, double height, long id) {
    cairo_format_t format = CAIRO_FORMAT_ARGB32;
    if (content == CAIRO_CONTENT_COLOR) format = CAIRO_FORMAT_RGB24;
    if (content == CAIRO_CONTENT_ALPHA) format = CAIRO_FORMAT_A8;
    cairo_surface_t *surface = cairo_image_surface_create(format, width, height);
    if (width * height >= largest_area) {
        cairo_surface_destroy(largest);
        largest = cairo_surface_reference(surface);
        largest_area = width * height;
    }
    return surface;
}

static cairo_status_t put(void *file, const unsigned char *bytes, unsigned length) {
    return fwrite(bytes, 1, length, file) == length ? CAIRO_STATUS_SUCCESS : CAIRO_STATUS_WRITE_ERROR;
}

int main(int count, char **words) {
    if (strcmp(words[1], "bind") == 0)
        return cairo_script_interpreter_translate_stream(fopen(words[2], "r"), put, fopen(words[3], "w"));
    cairo_script_interpreter_t *interpreter = cairo_script_interpreter_create();
    cairo_script_interpreter_hooks_t hooks = {.surface_create = create};
    cairo_script_interpreter_install_hooks(interpreter, &hooks);
    cairo_status_t status = cairo_script_interpreter_run(interpreter, words[2]);
    if (status) {
        unsigned line = cairo_script_interpreter_get_line_number(interpreter);
        fprintf(stderr, "line %u: %s\n", line, cairo_status_to_string(status));
        return 1;
    }
    return cairo_surface_write_to_png(largest, words[3]);
}
