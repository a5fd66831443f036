/* A simulated driver that takes the place of libEGL and libGL: the entry points of one OpenGL 3.3 context.
 *
 * Link it with -Bsymbolic. Otherwise eglGetProcAddress would hand out a preloaded library's functions. */
#include "gl_thread.h"

#define GL_GLEXT_PROTOTYPES
#define EGL_EGLEXT_PROTOTYPES
#include <EGL/egl.h>
#include <EGL/eglext.h>
#include <GL/glcorearb.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

#define THE_DISPLAY ((EGLDisplay)&display)
#define THE_CONFIG ((EGLConfig)&settings)
#define THE_CONTEXT ((EGLContext)&context)

enum { MOST_QUERIES = 262144, MOST_SYNCING_FUNCTIONS = 32 };

static const char *const GL_EXTENSION_NAMES[] = {"GL_ARB_sync", "GL_ARB_timer_query"};

static struct {
    bool is_threaded;
    bool waits_in_swap;
} settings;

static struct {
    bool exists;
    GLenum error;
    GLuint last_object;
    GLuint last_query;
    /* Zero for a query that was never written. */
    int64_t query_ns[MOST_QUERIES];
    struct frames_in_flight in_flight;
    /* From a frame's first clear or draw to its swap. */
    bool is_mid_frame;
} context;

static _Thread_local bool is_current;

static struct {
    const char *function;
    long count;
} mid_frame_syncs[MOST_SYNCING_FUNCTIONS];

__attribute__((destructor)) static void print_mid_frame_syncs(void)
{
    if (!settings.is_threaded)
        return;
    long total = 0;
    for (int i = 0; mid_frame_syncs[i].function; i++) {
        printf("synced function=%s count=%ld\n", mid_frame_syncs[i].function, mid_frame_syncs[i].count);
        total += mid_frame_syncs[i].count;
    }
    printf("mid_frame_syncs=%ld\n", total);
}

static void count_mid_frame_sync(const char *function)
{
    int i = 0;
    while (mid_frame_syncs[i].function && mid_frame_syncs[i].function != function)
        i++;
    mid_frame_syncs[i].function = function;
    mid_frame_syncs[i].count++;
}

/* For the calls that need an answer, or that read the program's memory. */
static void synchronise(const char *function)
{
    if (!settings.is_threaded)
        return;
    if (context.is_mid_frame)
        count_mid_frame_sync(function);
    finish_worker();
}

static void issue(struct command command)
{
    if (command.kind == COMMAND_CLEAR || command.kind == COMMAND_DRAW)
        context.is_mid_frame = true;
    if (settings.is_threaded)
        send_to_worker(command);
    else
        run_command(&command);
}

/* Drawing. */

static void change_state(void) { issue((struct command){.kind = COMMAND_STATE}); }

static void generate_names(GLsizei count, GLuint *names, GLuint *last)
{
    for (GLsizei i = 0; i < count; i++) {
        *last += 1;
        names[i] = *last;
    }
}

void glClear(GLbitfield mask) { issue((struct command){.kind = COMMAND_CLEAR}); }

void glDrawArrays(GLenum mode, GLint first, GLsizei count)
{
    issue((struct command){.kind = COMMAND_DRAW, .gpu_ns = (int64_t)count * NS_PER_VERTEX});
}

void glFlush(void) { issue((struct command){.kind = COMMAND_FLUSH}); }

void glFinish(void)
{
    synchronise(__func__);
    flush_to_gpu();
    wait_until(pipe_state.queue.idle_ns);
}

void glGenTextures(GLsizei count, GLuint *names)
{
    synchronise(__func__);
    generate_names(count, names, &context.last_object);
}

void glGenFramebuffers(GLsizei count, GLuint *names)
{
    synchronise(__func__);
    generate_names(count, names, &context.last_object);
}

GLenum glCheckFramebufferStatus(GLenum target)
{
    synchronise(__func__);
    return GL_FRAMEBUFFER_COMPLETE;
}

void glBindTexture(GLenum target, GLuint texture) { change_state(); }

void glTexImage2D(GLenum target, GLint level, GLint internal_format, GLsizei width, GLsizei height,
                  GLint border, GLenum format, GLenum type, const void *pixels)
{
    synchronise(__func__);
    if (!pixels)
        return;
    require(format == GL_RGBA && type == GL_UNSIGNED_BYTE, "a texture is uploaded as 8-bit RGBA");
    size_t size = (size_t)width * height * 4;
    static void *staging;
    free(staging);
    staging = allocate(size);
    memcpy(staging, pixels, size);
    pipe_state.batch_ns += size / UPLOAD_BYTES_PER_NS;
}

/* State. */

/* For the questions that are not modelled. */
static uintptr_t answer_nothing(void)
{
    synchronise("other");
    return 0;
}

GLenum glGetError(void)
{
    synchronise(__func__);
    GLenum error = context.error;
    context.error = GL_NO_ERROR;
    return error;
}

GLboolean glIsEnabled(GLenum capability)
{
    synchronise(__func__);
    return GL_FALSE;
}

const GLubyte *glGetString(GLenum name)
{
    synchronise(__func__);
    switch (name) {
    case GL_VENDOR:
        return (const GLubyte *)"Simulated";
    case GL_RENDERER:
        return (const GLubyte *)"Simulated GPU 1000";
    case GL_VERSION:
        return (const GLubyte *)"3.3 (Core Profile) Simulated";
    case GL_SHADING_LANGUAGE_VERSION:
        return (const GLubyte *)"3.30";
    default:
        context.error = GL_INVALID_ENUM;
        return NULL;
    }
}

const GLubyte *glGetStringi(GLenum name, GLuint index)
{
    synchronise(__func__);
    if (name != GL_EXTENSIONS || index >= COUNT_OF(GL_EXTENSION_NAMES)) {
        context.error = GL_INVALID_VALUE;
        return NULL;
    }
    return (const GLubyte *)GL_EXTENSION_NAMES[index];
}

/* State that is not modelled reads as zero. */
static int64_t integer_state(GLenum name)
{
    switch (name) {
    case GL_TIMESTAMP:
        return gpu_clock_ns(wall_ns());
    case GL_MAJOR_VERSION:
    case GL_MINOR_VERSION:
        return 3;
    case GL_NUM_EXTENSIONS:
        return COUNT_OF(GL_EXTENSION_NAMES);
    case GL_CONTEXT_PROFILE_MASK:
        return GL_CONTEXT_CORE_PROFILE_BIT;
    case GL_ACTIVE_TEXTURE:
        return GL_TEXTURE0;
    default:
        return 0;
    }
}

/* glthread keeps its own copy of a few bindings, and answers from that. */
static bool is_tracked(GLenum name)
{
    switch (name) {
    case GL_ACTIVE_TEXTURE:
    case GL_ARRAY_BUFFER_BINDING:
    case GL_CURRENT_PROGRAM:
    case GL_DRAW_FRAMEBUFFER_BINDING:
    case GL_PIXEL_PACK_BUFFER_BINDING:
    case GL_PIXEL_UNPACK_BUFFER_BINDING:
    case GL_QUERY_BUFFER_BINDING:
    case GL_READ_FRAMEBUFFER_BINDING:
        return true;
    default:
        return false;
    }
}

void glGetIntegerv(GLenum name, GLint *value)
{
    if (!is_tracked(name))
        synchronise(__func__);
    *value = (GLint)integer_state(name);
}

void glGetInteger64v(GLenum name, GLint64 *value)
{
    synchronise(__func__);
    *value = integer_state(name);
}

/* Timestamp queries. */

void glGenQueries(GLsizei count, GLuint *names)
{
    synchronise(__func__);
    generate_names(count, names, &context.last_query);
    require(context.last_query < MOST_QUERIES, "query names are used again");
}

void glDeleteQueries(GLsizei count, const GLuint *names) { change_state(); }

void glGetQueryiv(GLenum target, GLenum name, GLint *value)
{
    synchronise(__func__);
    *value = name == GL_QUERY_COUNTER_BITS ? 64 : 0;
}

static bool is_query(GLuint name) { return name != 0 && name <= context.last_query; }

void glQueryCounter(GLuint query, GLenum target)
{
    if (target != GL_TIMESTAMP || !is_query(query)) {
        context.error = GL_INVALID_OPERATION;
        return;
    }
    issue((struct command){.kind = COMMAND_MARKER, .time_ns = &context.query_ns[query]});
}

static int64_t read_query(const char *function, GLuint query, GLenum name)
{
    synchronise(function);
    if (!is_query(query) || context.query_ns[query] == 0) {
        context.error = GL_INVALID_OPERATION;
        return 0;
    }
    int64_t time_ns = time_of_marker(&context.query_ns[query]);
    if (name == GL_QUERY_RESULT_AVAILABLE)
        return wall_ns() >= time_ns;
    wait_until(time_ns);
    return gpu_clock_ns(time_ns);
}

void glGetQueryObjectiv(GLuint query, GLenum name, GLint *value)
{
    *value = (GLint)earlier(read_query(__func__, query, name), INT32_MAX);
}

void glGetQueryObjectuiv(GLuint query, GLenum name, GLuint *value)
{
    *value = (GLuint)earlier(read_query(__func__, query, name), UINT32_MAX);
}

void glGetQueryObjecti64v(GLuint query, GLenum name, GLint64 *value)
{
    *value = read_query(__func__, query, name);
}

void glGetQueryObjectui64v(GLuint query, GLenum name, GLuint64 *value)
{
    *value = read_query(__func__, query, name);
}

/* Fences. A GLsync points at the time when it is signalled. */

/* Mesa's glthread synchronises here. This one does not, so that a sync that follows it is counted alone. */
GLsync glFenceSync(GLenum condition, GLbitfield flags)
{
    int64_t *time_ns = allocate(sizeof *time_ns);
    issue((struct command){.kind = COMMAND_MARKER, .time_ns = time_ns});
    return (GLsync)time_ns;
}

void glDeleteSync(GLsync fence)
{
    issue((struct command){.kind = COMMAND_DELETE_FENCE, .time_ns = (int64_t *)fence});
}

GLenum glClientWaitSync(GLsync fence, GLbitfield flags, GLuint64 timeout_ns)
{
    synchronise(__func__);
    int64_t time_ns = time_of_marker((int64_t *)fence);
    if (wall_ns() >= time_ns)
        return GL_ALREADY_SIGNALED;
    int64_t deadline_ns = deadline_after(timeout_ns);
    wait_until(earlier(time_ns, deadline_ns));
    return time_ns <= deadline_ns ? GL_CONDITION_SATISFIED : GL_TIMEOUT_EXPIRED;
}

/* EGL. */

EGLint eglGetError(void) { return EGL_SUCCESS; }

EGLDisplay eglGetDisplay(EGLNativeDisplayType native) { return THE_DISPLAY; }

EGLBoolean eglInitialize(EGLDisplay handle, EGLint *major, EGLint *minor)
{
    if (major)
        *major = 1;
    if (minor)
        *minor = 5;
    return EGL_TRUE;
}

EGLBoolean eglTerminate(EGLDisplay handle) { return EGL_TRUE; }

EGLBoolean eglBindAPI(EGLenum api) { return api == EGL_OPENGL_API; }

const char *eglQueryString(EGLDisplay handle, EGLint name)
{
    switch (name) {
    case EGL_VENDOR:
        return "Simulated";
    case EGL_VERSION:
        return "1.5";
    case EGL_CLIENT_APIS:
        return "OpenGL";
    case EGL_EXTENSIONS:
        if (handle == THE_DISPLAY && display.tells_timing)
            return "EGL_ANGLE_sync_control_rate EGL_CHROMIUM_sync_control";
        return "";
    default:
        return NULL;
    }
}

EGLBoolean eglChooseConfig(EGLDisplay handle, const EGLint *wanted, EGLConfig *configs, EGLint room,
                           EGLint *count)
{
    if (configs && room > 0)
        configs[0] = THE_CONFIG;
    *count = 1;
    return EGL_TRUE;
}

EGLContext eglCreateContext(EGLDisplay handle, EGLConfig config, EGLContext shared, const EGLint *wanted)
{
    require(!context.exists, "there is only one context");
    context.exists = true;
    settings.is_threaded = setting_is_other("SIMULATED_GL_THREAD", "off", "on");
    settings.waits_in_swap = !setting_is_other("SIMULATED_BACK_BUFFER", "swap", "clear");
    pipe_state.draw_cpu_ns = (int64_t)(number_setting("SIMULATED_DRAW_US", 0) * 1000);
    /* Mesa's dri_flush waits in each swap for the frame before. */
    context.in_flight.limit = 2;
    if (settings.is_threaded)
        start_worker();
    return THE_CONTEXT;
}

EGLBoolean eglDestroyContext(EGLDisplay handle, EGLContext destroyed) { return EGL_TRUE; }

EGLSurface eglCreateWindowSurface(EGLDisplay handle, EGLConfig config, EGLNativeWindowType window,
                                  const EGLint *wanted)
{
    struct surface *surface = allocate(sizeof *surface);
    surface->swapchain = swapchain_create((int)number_setting("SIMULATED_GL_IMAGES", 3));
    surface->back_buffer = NO_IMAGE;
    surface->swap_interval = 1;
    surface->first_frame = display.frame_count;
    return surface;
}

EGLBoolean eglDestroySurface(EGLDisplay handle, EGLSurface surface)
{
    require(surface != pipe_state.surface, "a surface is released before it is destroyed");
    free(surface);
    return EGL_TRUE;
}

EGLBoolean eglQuerySurface(EGLDisplay handle, EGLSurface surface, EGLint name, EGLint *value)
{
    switch (name) {
    case EGL_WIDTH:
        *value = SCREEN_WIDTH;
        return EGL_TRUE;
    case EGL_HEIGHT:
        *value = SCREEN_HEIGHT;
        return EGL_TRUE;
    case EGL_RENDER_BUFFER:
        *value = EGL_BACK_BUFFER;
        return EGL_TRUE;
    default:
        return EGL_FALSE;
    }
}

EGLBoolean eglMakeCurrent(EGLDisplay handle, EGLSurface draw, EGLSurface read, EGLContext wanted)
{
    synchronise(__func__);
    flush_to_gpu();
    pipe_state.surface = draw;
    is_current = wanted == THE_CONTEXT;
    return EGL_TRUE;
}

EGLContext eglGetCurrentContext(void) { return is_current ? THE_CONTEXT : EGL_NO_CONTEXT; }

EGLDisplay eglGetCurrentDisplay(void) { return is_current ? THE_DISPLAY : EGL_NO_DISPLAY; }

EGLSurface eglGetCurrentSurface(EGLint which) { return is_current ? pipe_state.surface : EGL_NO_SURFACE; }

EGLBoolean eglSwapInterval(EGLDisplay handle, EGLint interval)
{
    if (!is_current || !pipe_state.surface)
        return EGL_FALSE;
    pipe_state.surface->swap_interval = (int)later(interval, 0);
    return EGL_TRUE;
}

/* The steps are those of Mesa's loader_dri3_swap_buffers_msc, in its order. */
EGLBoolean eglSwapBuffers(EGLDisplay handle, EGLSurface swapped)
{
    struct surface *surface = swapped;
    if (!is_current || !surface || surface != pipe_state.surface)
        return EGL_FALSE;
    context.is_mid_frame = false;
    synchronise(__func__);
    flush_to_gpu();
    int64_t done_ns = pipe_state.queue.idle_ns;
    wait_until(add_frame_in_flight(&context.in_flight, done_ns));

    find_back_buffer();
    swapchain_present(&surface->swapchain, surface->back_buffer, done_ns, surface->swap_interval);
    surface->back_buffer = NO_IMAGE;
    if (settings.waits_in_swap)
        find_back_buffer();
    return EGL_TRUE;
}

static EGLBoolean get_msc_rate(EGLDisplay handle, EGLSurface surface, EGLint *numerator, EGLint *denominator)
{
    if (!display.tells_timing)
        return EGL_FALSE;
    *numerator = NS_PER_SECOND;
    *denominator = (EGLint)display.period_ns;
    return EGL_TRUE;
}

/* The time in microseconds and the number of the latest refresh, and how many swaps have been shown. */
static EGLBoolean get_sync_values(EGLDisplay handle, EGLSurface surface, EGLuint64KHR *ust, EGLuint64KHR *msc,
                                  EGLuint64KHR *sbc)
{
    if (!display.tells_timing)
        return EGL_FALSE;
    int64_t now_ns = wall_ns();
    size_t shown = display.frame_count;
    while (shown > 0 && display.frames[shown - 1].time_ns > now_ns)
        shown--;
    *sbc = later((int64_t)shown - (int64_t)((struct surface *)surface)->first_frame, 0);
    if (display.is_variable) {
        *msc = shown;
        *ust = shown > 0 ? display.frames[shown - 1].time_ns / 1000 : 0;
    } else {
        *msc = now_ns / display.period_ns;
        *ust = *msc * display.period_ns / 1000;
    }
    return EGL_TRUE;
}

#define ENTRY(name) {#name, name}

static const struct {
    const char *name;
    void *function;
} ENTRY_POINTS[] = {
    ENTRY(eglBindAPI),
    ENTRY(eglChooseConfig),
    ENTRY(eglCreateContext),
    ENTRY(eglCreateWindowSurface),
    ENTRY(eglDestroyContext),
    ENTRY(eglDestroySurface),
    ENTRY(eglGetCurrentContext),
    ENTRY(eglGetCurrentDisplay),
    ENTRY(eglGetCurrentSurface),
    ENTRY(eglGetDisplay),
    ENTRY(eglGetError),
    {"eglGetMscRateANGLE", get_msc_rate},
    {"eglGetSyncValuesCHROMIUM", get_sync_values},
    ENTRY(eglInitialize),
    ENTRY(eglMakeCurrent),
    ENTRY(eglQueryString),
    ENTRY(eglQuerySurface),
    ENTRY(eglSwapBuffers),
    ENTRY(eglSwapInterval),
    ENTRY(eglTerminate),
    ENTRY(glBindTexture),
    ENTRY(glCheckFramebufferStatus),
    ENTRY(glClear),
    ENTRY(glClientWaitSync),
    ENTRY(glDeleteQueries),
    ENTRY(glDeleteSync),
    ENTRY(glDrawArrays),
    ENTRY(glFenceSync),
    ENTRY(glFinish),
    ENTRY(glFlush),
    ENTRY(glGenFramebuffers),
    ENTRY(glGenQueries),
    ENTRY(glGenTextures),
    ENTRY(glGetError),
    ENTRY(glGetInteger64v),
    ENTRY(glGetIntegerv),
    ENTRY(glGetQueryObjecti64v),
    ENTRY(glGetQueryObjectiv),
    ENTRY(glGetQueryObjectui64v),
    ENTRY(glGetQueryObjectuiv),
    ENTRY(glGetQueryiv),
    ENTRY(glGetString),
    ENTRY(glGetStringi),
    ENTRY(glIsEnabled),
    ENTRY(glQueryCounter),
    ENTRY(glTexImage2D),
};

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

__eglMustCastToProperFunctionPointerType eglGetProcAddress(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(ENTRY_POINTS); i++) {
        if (same_text(ENTRY_POINTS[i].name, name))
            return ENTRY_POINTS[i].function;
    }
    /* Like libglvnd, it has an address for any GL function. An overlay asks for many. */
    if (starts_with(name, "glGet") || starts_with(name, "glIs"))
        return (__eglMustCastToProperFunctionPointerType)(void *)answer_nothing;
    return starts_with(name, "gl") ? change_state : NULL;
}
