/* Succeeds if the screen shows the overlay's ground, and its white text, in plenty. */
#include <X11/Xutil.h>

int main(void)
{
    Display *display = XOpenDisplay(NULL);
    XImage *screen = XGetImage(display, DefaultRootWindow(display), 0, 0, 800, 800, AllPlanes, ZPixmap);
    int ground = 0, text = 0;
    for (int y = 0; y < 800; y++)
        for (int x = 1; x < 800; x++) {
            int is_ground = (XGetPixel(screen, x, y) & 0xffffff) == 0x14161c;
            ground += is_ground;
            text += is_ground && (XGetPixel(screen, x - 1, y) & 0xffffff) == 0xffffff;
        }
    return !(ground > 3000 && text > 50);
}
