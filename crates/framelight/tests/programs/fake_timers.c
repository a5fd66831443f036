/* Stands in for a GPU's driver whose timers misbehave as FAKE_TIMERS says: `never` ready, `wild`
 * or `disjoint`. Everything else goes to the real driver. */
#include "gl_common.h"

#include <dlfcn.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
enum { GPU_DISJOINT = 0x8fbb };

static bool has_jumped = true;

static bool mode_is(const char *mode) { return same_text(getenv("FAKE_TIMERS"), mode); }

static const GLubyte *get_string(GLenum name)
{
    return name == GL_RENDERER ? (const GLubyte *)"Fake GPU" : REAL(glGetString)(name);
}

static void get_result(GLuint query, GLenum name, GLuint64 *value)
{
    require(name == GL_QUERY_RESULT_AVAILABLE || !mode_is("never"), "nobody blocks on a result");
    if (name == GL_QUERY_RESULT_AVAILABLE)
        *value = !mode_is("never");
    else
        *value = wall_ns() + query * (mode_is("wild") ? INT64_C(627000000000) : 0);
}

static void get_time(GLenum name, GLint64 *value) { *value = name == GL_TIMESTAMP ? wall_ns() : 0; }

void glGetIntegerv(GLenum name, GLint *value)
{
    if (name != GPU_DISJOINT)
        return REAL(glGetIntegerv)(name, value);
    *value = has_jumped && mode_is("disjoint");
    has_jumped = false;
}

EGLBoolean eglMakeCurrent(EGLDisplay display, EGLSurface draw, EGLSurface read, EGLContext context)
{
    return REAL(eglMakeCurrent)(display, draw, read, context);
}

__eglMustCastToProperFunctionPointerType eglGetProcAddress(const char *name)
{
    void *fake = same_text(name, "glGetString")         ? (void *)get_string
                 : same_text(name, "glGetIntegerv")     ? (void *)glGetIntegerv
                 : same_text(name, "glGetInteger64v")   ? (void *)get_time
                 : strstr(name, "glGetQueryObjectui64") ? (void *)get_result
                                                        : NULL;
    return fake ? fake : REAL(eglGetProcAddress)(name);
}
