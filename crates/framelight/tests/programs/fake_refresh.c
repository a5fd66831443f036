/* Stands in for a GLX that asks the X server's VidMode extension for the refresh rate, as Mesa's does. Xvfb has no
 * such extension, so GetGeometry plays its part. FAKE_VIDMODE is `works`, `fails` with an X error, or has an
 * `empty` mode. Everything else goes to the real libraries. */
#include "common.h"

#include <GL/glx.h>
#include <X11/Xproto.h>
#include <dlfcn.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
enum { NO_SUCH_WINDOW = 1, HORIZONTAL_TOTAL = 3, VERTICAL_TOTAL = 8 };

static bool mode_is(const char *mode) { return same_text(getenv("FAKE_VIDMODE"), mode); }

Bool XQueryExtension(Display *display, const char *name, int *opcode, int *first_event, int *first_error)
{
    if (!same_text(name, "XFree86-VidModeExtension"))
        return REAL(XQueryExtension)(display, name, opcode, first_event, first_error);
    *opcode = X_GetGeometry;
    return True;
}

Bool XF86VidModeGetModeLine(Display *display, int screen, int *clock, unsigned short *mode)
{
    mode[HORIZONTAL_TOTAL] = mode_is("empty") ? 0 : 2200;
    mode[VERTICAL_TOTAL] = 1125;
    return True;
}

static Bool get_rate(Display *display, GLXDrawable drawable, int32_t *numerator, int32_t *denominator)
{
    require(!mode_is("empty"), "nobody asks for a rate that would divide by zero");
    Window root;
    int place;
    unsigned size;
    *numerator = 125;
    *denominator = 1;
    Window asked = mode_is("fails") ? NO_SUCH_WINDOW : DefaultRootWindow(display);
    return XGetGeometry(display, asked, &root, &place, &place, &size, &size, &size, &size);
}

static const char *list_extensions(Display *display, int screen) { return "GLX_OML_sync_control"; }

Bool glXMakeCurrent(Display *display, GLXDrawable drawable, GLXContext context)
{
    return REAL(glXMakeCurrent)(display, drawable, context);
}

__GLXextFuncPtr glXGetProcAddressARB(const GLubyte *name)
{
    if (same_text((const char *)name, "glXGetMscRateOML"))
        return (__GLXextFuncPtr)get_rate;
    if (same_text((const char *)name, "glXQueryExtensionsString"))
        return (__GLXextFuncPtr)list_extensions;
    return REAL(glXGetProcAddressARB)(name);
}
