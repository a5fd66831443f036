/* Adds a vendor's counters to the real driver, as FAKE_EXTENSION says. It aborts when they are misused.
 * Each counter counts the draws, times its number. The third is a percentage. */
#include "gl_common.h"

#include <dlfcn.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))
enum { PERCENTAGE = 3, MOST = 999 };

static const char *NAMES[] = {"", "ones", "twos", "busy"};
static struct { unsigned chosen, draws, has_ended; } queries[MOST];
static unsigned made, running;

void glDrawArrays(GLenum mode, GLint first, GLsizei count)
{
    queries[running].draws++;
    REAL(glDrawArrays)(mode, first, count);
}

static const GLubyte *get_extension(GLenum name, GLuint index)
{
    return index ? REAL(glGetStringi)(name, index) : (GLubyte *)getenv("FAKE_EXTENSION");
}

static void begin(GLuint query)
{
    require(!running && queries[query].chosen, "one query runs at a time");
    running = query;
}

static void end(GLuint query)
{
    require(running == query, "the running query is ended");
    queries[query].has_ended = true, running = 0;
}

static GLuint value(GLuint query, GLuint counter)
{
    require(queries[query].has_ended, "a query is read after its end");
    float percentage = queries[query].draws * counter;
    GLuint bits = percentage;
    return counter == PERCENTAGE ? *(GLuint *)memcpy(&bits, &percentage, 4) : bits;
}

static void ignore(void) {}

/* AMD's: one group, of which one counter runs at a time. */
static void get_groups(GLint *count, GLsizei room, GLuint *groups) { *count = 1; if (room) *groups = 9; }
static void get_counters(GLuint group, GLint *count, GLint *most, GLsizei room, GLuint *ids)
{
    *count = group == 9 ? 3 : 0, *most = 1;
    for (int i = 0; i < room; i++) ids[i] = i + 1;
}
static void get_name(GLuint, GLuint id, GLsizei, GLsizei *, GLchar *name) { strcpy(name, NAMES[id]); }
static void get_type(GLuint, GLuint id, GLenum, GLuint *type) { *type = id == PERCENTAGE ? GL_PERCENTAGE_AMD : GL_UNSIGNED_INT; }
static void generate(GLsizei, GLuint *query) { *query = ++made; }
static void choose(GLuint query, GLboolean, GLuint, GLint, GLuint *id)
{
    require(!queries[query].chosen, "no more counters are chosen than the group allows");
    queries[query].chosen = *id;
}
static void get_data(GLuint query, GLenum name, GLsizei, GLuint *data, GLint *bytes)
{
    GLuint id = queries[query].chosen, result[] = {9, id, value(query, id)};
    memcpy(data, result, *bytes = name == GL_PERFMON_RESULT_AMD ? 12 : 4);
}

/* Intel's: set 1 has the first counter, set 2 the first two, and set 3 the third. */
static void first_set(GLuint *set) { *set = 1; }
static void next_set(GLuint set, GLuint *next) { *next = (set + 1) % 4; }
static void get_set(GLuint set, GLuint, GLchar *, GLuint *bytes, GLuint *count) { *bytes = 16, *count = set == 2 ? 2 : 1; }
static void get_member(GLuint set, GLuint number, GLuint, GLchar *name, GLuint, GLchar *, GLuint *offset, GLuint *, GLuint *kind, GLuint *type)
{
    require(number > 0, "counters count from 1");
    number = set == 3 ? PERCENTAGE : number;
    strcpy(name, NAMES[number]), *offset = 4 * number;
    *kind = number == PERCENTAGE ? GL_PERFQUERY_COUNTER_DURATION_NORM_INTEL : GL_PERFQUERY_COUNTER_EVENT_INTEL;
    *type = number == PERCENTAGE ? GL_PERFQUERY_COUNTER_DATA_FLOAT_INTEL : GL_PERFQUERY_COUNTER_DATA_UINT32_INTEL;
}
static void create(GLuint set, GLuint *query) { queries[*query = ++made].chosen = set; }
static void get_results(GLuint query, GLuint, GLsizei, GLuint *data, GLuint *bytes)
{
    for (GLuint set = queries[query].chosen, number = set == 3 ? 3 : 1; number <= set; number++) data[number] = value(query, number);
    *bytes = 16;
}

EGLBoolean eglMakeCurrent(EGLDisplay display, EGLSurface draw, EGLSurface read, EGLContext context)
{
    return REAL(eglMakeCurrent)(display, draw, read, context);
}

__eglMustCastToProperFunctionPointerType eglGetProcAddress(const char *name)
{
    const struct { const char *start; void *function; } fakes[] = {
        {"glGetStringi", get_extension}, {"glBeginPerf", begin}, {"glEndPerf", end}, {"glDeletePerf", ignore},
        {"glGetPerfMonitorGroups", get_groups}, {"glGetPerfMonitorGroupString", ignore}, {"glGetPerfMonitorCounters", get_counters},
        {"glGetPerfMonitorCounterString", get_name}, {"glGetPerfMonitorCounterInfo", get_type}, {"glGenPerf", generate},
        {"glSelectPerf", choose}, {"glGetPerfMonitorCounterData", get_data}, {"glGetFirstPerf", first_set}, {"glGetNextPerf", next_set},
        {"glGetPerfQueryInfo", get_set}, {"glGetPerfCounterInfo", get_member}, {"glCreatePerf", create}, {"glGetPerfQueryData", get_results},
    };
    for (size_t i = 0; i < sizeof fakes / sizeof *fakes; i++)
        if (strstr(name, fakes[i].start) == name) return fakes[i].function;
    return REAL(eglGetProcAddress)(name);
}
