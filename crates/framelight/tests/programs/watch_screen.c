// Preloaded, it hashes each picture that a software driver sends to the X server, into the file
// `shown`, and ends the program after FRAMES of them. So it tells what a program drew without making
// one call of OpenGL or Vulkan.
#include <X11/Xlib.h>
#include <dlfcn.h>
#include <execinfo.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(library, function) ((typeof(function) *)dlsym(dlopen(library, RTLD_LAZY), #function))

// The probe's own hook may lie between the driver and this library.
static bool is_called_by_driver(void)
{
    void *callers[8];
    int count = backtrace(callers, 8);
    for (int i = 0; i < count; i++) {
        Dl_info library;
        if (dladdr(callers[i], &library) && (strstr(library.dli_fname, "_mesa.so") || strstr(library.dli_fname, "libvulkan_lvp")))
            return true;
    }
    return false;
}

static void note(Drawable window, const char *pixels, unsigned stride)
{
    static Display *display;
    static int frames;
    if (!is_called_by_driver())
        return;
    // The driver may send more than the window shows.
    unsigned width, height, unused;
    display = display ?: REAL("libX11.so.6", XOpenDisplay)(NULL);
    REAL("libX11.so.6", XGetGeometry)(display, window, &(Window){0}, &(int){0}, &(int){0}, &width, &height, &unused, &unused);
    uint64_t hash = 0xcbf29ce484222325;
    for (unsigned y = 0; y < height; y++)
        for (unsigned x = 0; x < width; x++)
            for (int channel = 2; channel >= 0; channel--)
                hash = (hash ^ (uint8_t)pixels[y * stride + x * 4 + channel]) * 0x100000001b3;
    FILE *out = fopen("shown", "a");
    fprintf(out, "%lu\n", hash);
    fclose(out);
    if (++frames == atoi(getenv("FRAMES")))
        exit(0);
}

int XPutImage(Display *display, Drawable to, GC gc, XImage *image, int x, int y, int to_x, int to_y, unsigned width,
              unsigned height)
{
    note(to, image->data, image->bytes_per_line);
    return REAL("libX11.so.6", XPutImage)(display, to, gc, image, x, y, to_x, to_y, width, height);
}

Bool XShmPutImage(Display *display, Drawable to, GC gc, XImage *image, int x, int y, int to_x, int to_y, unsigned width,
                  unsigned height, Bool tell)
{
    note(to, image->data, image->bytes_per_line);
    return REAL("libXext.so.6", XShmPutImage)(display, to, gc, image, x, y, to_x, to_y, width, height, tell);
}

unsigned xcb_put_image(void *connection, uint8_t format, uint32_t to, uint32_t gc, uint16_t width, uint16_t height,
                       int16_t x, int16_t y, uint8_t pad, uint8_t depth, uint32_t bytes, const char *pixels)
{
    note(to, pixels, width * 4);
    return REAL("libxcb.so.1", xcb_put_image)(connection, format, to, gc, width, height, x, y, pad, depth, bytes, pixels);
}
