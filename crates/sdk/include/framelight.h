/* Tracepoints, ranges and frame marks for engines and drivers. examples/engine.c uses them all.
 *
 * This header is the whole SDK: there is nothing to link (but -ldl before glibc 2.34). Nothing here
 * does anything unless the program runs under `framelight record`; off, each use costs a branch.
 *
 * SPDX-License-Identifier: MIT OR Apache-2.0 */
#ifndef FRAMELIGHT_H
#define FRAMELIGHT_H

#include <dlfcn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* How to get timestamps from a GPU of one's own. None of these may wait for it. */
struct framelight_clock {
    void *user;
    /* Adds a command that stores the time in `slot`. A buffer's slots count from 0. */
    void (*write)(void *user, void *commands, uint32_t slot);
    /* Gives what that submission stored in `slot`, in nanoseconds, or false if it has not yet. */
    bool (*read)(void *user, uint64_t submission, uint32_t slot, uint64_t *ns);
    /* The GPU's clock now, in nanoseconds. */
    uint64_t (*now)(void *user);
};

/* Ranges gather in a buffer, and reach the capture each time that it is submitted to a queue. Each
 * is for one thread at a time, and is null when nothing is being recorded. */
struct framelight_queue;
struct framelight_buffer;
/* Measures OpenGL ranges in as many passes as their metrics need. It belongs to the current context. */
struct framelight_session;

struct framelight_tracepoint {
    const char *name, *fields;
    uint64_t state;
};

/* A length of -1 means that the text ends at its NUL. */
struct framelight_table {
    void (*emit)(struct framelight_tracepoint *, const uint64_t *words);
    void (*frame)(void);
    void (*push)(const char *name, int64_t length);
    void (*pop)(void);
    struct framelight_queue *(*queue_new)(const struct framelight_clock *);
    void (*queue_poll)(struct framelight_queue *);
    void (*queue_free)(struct framelight_queue *);
    struct framelight_buffer *(*buffer_new)(const struct framelight_clock *);
    void (*buffer_begin)(struct framelight_buffer *, void *commands, const char *name, int64_t length);
    void (*buffer_end)(struct framelight_buffer *, void *commands);
    void (*buffer_free)(struct framelight_buffer *);
    void (*submit)(struct framelight_queue *, const struct framelight_buffer *, uint64_t submission);
    struct framelight_session *(*session_new)(const char *metrics, int64_t length);
    void (*begin_pass)(struct framelight_session *);
    void (*push_range)(struct framelight_session *, const char *name, int64_t length);
    void (*pop_range)(struct framelight_session *);
    void (*end_pass)(struct framelight_session *);
    bool (*is_ready)(const struct framelight_session *);
    const char *(*range_path)(const struct framelight_session *, size_t range);
    const char *(*range_value)(struct framelight_session *, size_t range, const char *metric, int64_t length, double *);
    void (*session_free)(struct framelight_session *);
};

static const struct framelight_table *framelight_;

__attribute__((constructor)) static void framelight_find_(void)
{
    framelight_ = (const struct framelight_table *)dlsym((void *)0, "framelight_sdk_v1");
    dlerror();
}

#define FRAMELIGHT_CALL_(call) (__builtin_expect(framelight_ != 0, 0) ? framelight_->call : (void)0)

#define framelight_is_on() (framelight_ != 0)
/* Ends a frame. A process that calls this gets its frames from it, and not from its presents. */
#define framelight_frame_mark() FRAMELIGHT_CALL_(frame())
/* A range of this thread's time. */
#define framelight_push(name) FRAMELIGHT_CALL_(push(name, -1))
#define framelight_pop() FRAMELIGHT_CALL_(pop())

#define framelight_queue_new(clock) (framelight_ ? framelight_->queue_new(clock) : 0)
#define framelight_buffer_new(clock) (framelight_ ? framelight_->buffer_new(clock) : 0)
#define framelight_begin(buffer, commands, name) FRAMELIGHT_CALL_(buffer_begin(buffer, commands, name, -1))
#define framelight_end(buffer, commands) FRAMELIGHT_CALL_(buffer_end(buffer, commands))
/* Call it just before the GPU gets the commands. `submission` comes back in `read`. */
#define framelight_submit(queue, buffer, submission) FRAMELIGHT_CALL_(submit(queue, buffer, submission))
/* Reads the timestamps that are ready. Submitting and freeing do so too. */
#define framelight_poll(queue) FRAMELIGHT_CALL_(queue_poll(queue))
#define framelight_queue_free(queue) FRAMELIGHT_CALL_(queue_free(queue))
#define framelight_buffer_free(buffer) FRAMELIGHT_CALL_(buffer_free(buffer))

/* `metrics` has commas between its names. Draw the same ranges in each pass, until the data is ready. */
#define framelight_session_new(metrics) (framelight_ ? framelight_->session_new(metrics, -1) : 0)
#define framelight_begin_pass(session) FRAMELIGHT_CALL_(begin_pass(session))
#define framelight_push_range(session, name) FRAMELIGHT_CALL_(push_range(session, name, -1))
#define framelight_pop_range(session) FRAMELIGHT_CALL_(pop_range(session))
/* It waits for the GPU. */
#define framelight_end_pass(session) FRAMELIGHT_CALL_(end_pass(session))
#define framelight_is_ready(session) (!framelight_ || framelight_->is_ready(session))
/* Ranges count from 0, in the order of their pushes. It is null past the last. */
#define framelight_range_path(session, range) (framelight_ ? framelight_->range_path(session, range) : 0)
/* Null if it has stored the value, and otherwise the reason why there is none. */
#define framelight_range_value(session, range, metric, value) \
    (framelight_ ? framelight_->range_value(session, range, metric, -1, value) : "nothing is being recorded")
#define framelight_session_free(session) FRAMELIGHT_CALL_(session_free(session))

/* FRAMELIGHT_TRACEPOINT(level_loaded, (text, name), (u64, triangles)) declares the function
 * trace_level_loaded(const char *name, uint64_t triangles). It takes one to eight fields, of the
 * types i64, u64, f64, flag and text. */
#define FRAMELIGHT_TRACEPOINT(name, ...)                                                            \
    static inline void trace_##name(FRAMELIGHT_EACH_(FRAMELIGHT_PARAM_, FRAMELIGHT_COMMA_, __VA_ARGS__)) \
    {                                                                                               \
        static struct framelight_tracepoint framelight_declared_ = {                                \
            #name, FRAMELIGHT_EACH_(FRAMELIGHT_FIELD_, FRAMELIGHT_NONE_, __VA_ARGS__), 0};          \
        if (__builtin_expect(framelight_ != 0, 0)) {                                                \
            const uint64_t framelight_words_[] = {                                                  \
                FRAMELIGHT_EACH_(FRAMELIGHT_WORDS_, FRAMELIGHT_COMMA_, __VA_ARGS__)};               \
            framelight_->emit(&framelight_declared_, framelight_words_);                            \
        }                                                                                           \
    }

typedef int64_t framelight_i64_;
typedef uint64_t framelight_u64_;
typedef double framelight_f64_;
typedef bool framelight_flag_;
typedef const char *framelight_text_;

static inline uint64_t framelight_bits_(double value)
{
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

#define FRAMELIGHT_WORD_i64(value) (uint64_t)(value)
#define FRAMELIGHT_WORD_u64(value) (value)
#define FRAMELIGHT_WORD_f64(value) framelight_bits_(value)
#define FRAMELIGHT_WORD_flag(value) (uint64_t)(value)
#define FRAMELIGHT_WORD_text(value) (uint64_t)(uintptr_t)(value)
#define FRAMELIGHT_PARAM_(type, name) framelight_##type##_ name
#define FRAMELIGHT_FIELD_(type, name) #type " " #name ","
#define FRAMELIGHT_WORDS_(type, name) FRAMELIGHT_WORD_##type(name), UINT64_MAX
#define FRAMELIGHT_COMMA_() ,
#define FRAMELIGHT_NONE_()
#define FRAMELIGHT_1_(f, s, a) f a
#define FRAMELIGHT_2_(f, s, a, ...) f a s() FRAMELIGHT_1_(f, s, __VA_ARGS__)
#define FRAMELIGHT_3_(f, s, a, ...) f a s() FRAMELIGHT_2_(f, s, __VA_ARGS__)
#define FRAMELIGHT_4_(f, s, a, ...) f a s() FRAMELIGHT_3_(f, s, __VA_ARGS__)
#define FRAMELIGHT_5_(f, s, a, ...) f a s() FRAMELIGHT_4_(f, s, __VA_ARGS__)
#define FRAMELIGHT_6_(f, s, a, ...) f a s() FRAMELIGHT_5_(f, s, __VA_ARGS__)
#define FRAMELIGHT_7_(f, s, a, ...) f a s() FRAMELIGHT_6_(f, s, __VA_ARGS__)
#define FRAMELIGHT_8_(f, s, a, ...) f a s() FRAMELIGHT_7_(f, s, __VA_ARGS__)
#define FRAMELIGHT_NINTH_(a, b, c, d, e, f, g, h, n, ...) FRAMELIGHT_##n##_
#define FRAMELIGHT_EACH_(f, s, ...) FRAMELIGHT_NINTH_(__VA_ARGS__, 8, 7, 6, 5, 4, 3, 2, 1, 0)(f, s, __VA_ARGS__)

#endif
