/* What the GL game and the Vulkan game share: their arguments, and a frame's work on the CPU. */
#ifndef GAME_H
#define GAME_H

#include "common.h"

#include <fcntl.h>

/* Stacks must show these functions by their own names. */
#define NAMED_IN_STACKS __attribute__((noipa))

enum {
    /* The drivers charge 10 ns for a vertex or a workgroup. */
    GPU_UNITS_PER_MS = 100000,
    MOST_SPIKES = 32,
    MOST_IN_FLIGHT = 8,
    NO_FRAME = -1,
    LOADING_FRAMES = 10,
    ASSET_SIDE = 1024,
    ASSET_BYTES = ASSET_SIDE * ASSET_SIDE * 4,
};

enum limiter { LIMITER_NONE, LIMITER_SLEEP, LIMITER_SPIN, LIMITER_REFLEX, LIMITER_ANTI_LAG };
static const char *const LIMITER_NAMES[] = {"none", "sleep", "spin", "reflex", "antilag", NULL};

enum spike_kind { SPIKE_CPU, SPIKE_SLEEP, SPIKE_GPU };
static const char *const SPIKE_NAMES[] = {"cpu", "sleep", "gpu", NULL};

enum layout { LAYOUT_PLAIN, LAYOUT_DXVK };
static const char *const LAYOUT_NAMES[] = {"plain", "dxvk", NULL};

static const char *const SWITCH_NAMES[] = {"off", "on", NULL};

struct spike {
    long frame;
    enum spike_kind kind;
    double ms;
};

/* README.md describes each argument. */
static struct {
    long frames;
    double cpu_ms;
    double gpu_ms;
    double uneven_ms;
    long draws;
    uint64_t random_state;
    bool vsync;
    long images;
    /* Zero if it was not given. */
    long in_flight;
    bool takes_turns;
    enum limiter limiter;
    double fps;
    long flush_every;
    long queues;
    enum layout layout;
    bool reads_timing;
    long recreate_frame;
    long loading_frame;
    struct spike spikes[MOST_SPIKES];
    int spike_count;
} game = {
    .frames = 120,
    .cpu_ms = 2,
    .gpu_ms = 2,
    .draws = 20,
    .random_state = 1,
    .vsync = true,
    .images = 3,
    .queues = 1,
    .recreate_frame = NO_FRAME,
    .loading_frame = NO_FRAME,
};

static double parse_decimal(const char *text)
{
    char *end;
    double number = strtod(text, &end);
    require(end != text && *end == '\0' && number >= 0, "the argument is a number, and not negative");
    return number;
}

static int parse_choice(const char *text, const char *const *names)
{
    int choice = 0;
    while (names[choice] && !same_text(names[choice], text))
        choice++;
    require(names[choice] != NULL, "the argument is one of those in README.md");
    return choice;
}

static void parse_spike(char *text)
{
    const char *frame = strsep(&text, ":");
    const char *kind = strsep(&text, ":");
    require(text != NULL, "a spike is FRAME:cpu|sleep|gpu:MS");
    require(game.spike_count < MOST_SPIKES, "there are at most 32 spikes");
    game.spikes[game.spike_count] = (struct spike){
        .frame = parse_number(frame, 0),
        .kind = parse_choice(kind, SPIKE_NAMES),
        .ms = parse_decimal(text),
    };
    game.spike_count++;
}

static void parse_argument(const char *key, char *value)
{
    if (same_text(key, "frames"))
        game.frames = parse_number(value, 1);
    else if (same_text(key, "cpu"))
        game.cpu_ms = parse_decimal(value);
    else if (same_text(key, "gpu"))
        game.gpu_ms = parse_decimal(value);
    else if (same_text(key, "uneven"))
        game.uneven_ms = parse_decimal(value);
    else if (same_text(key, "draws"))
        game.draws = parse_number(value, 1);
    else if (same_text(key, "seed"))
        game.random_state = parse_number(value, 0);
    else if (same_text(key, "vsync"))
        game.vsync = parse_choice(value, SWITCH_NAMES);
    else if (same_text(key, "images"))
        game.images = parse_number(value, 2);
    else if (same_text(key, "in_flight"))
        game.in_flight = parse_number(value, 1);
    else if (same_text(key, "turns"))
        game.takes_turns = parse_choice(value, SWITCH_NAMES);
    else if (same_text(key, "limiter"))
        game.limiter = parse_choice(value, LIMITER_NAMES);
    else if (same_text(key, "fps"))
        game.fps = parse_decimal(value);
    else if (same_text(key, "flush"))
        game.flush_every = parse_number(value, 1);
    else if (same_text(key, "queues"))
        game.queues = parse_number(value, 1);
    else if (same_text(key, "layout"))
        game.layout = parse_choice(value, LAYOUT_NAMES);
    else if (same_text(key, "timing"))
        game.reads_timing = parse_choice(value, SWITCH_NAMES);
    else if (same_text(key, "recreate"))
        game.recreate_frame = parse_number(value, 1);
    else if (same_text(key, "loading"))
        game.loading_frame = parse_number(value, 0);
    else if (same_text(key, "spike"))
        parse_spike(value);
    else
        usage("[KEY=VALUE]..., with the keys in README.md");
}

static bool limits_itself(void) { return game.limiter == LIMITER_SLEEP || game.limiter == LIMITER_SPIN; }

static void parse_arguments(int count, char **arguments)
{
    for (int i = 1; i < count; i++) {
        char *copy = strdup(arguments[i]);
        char *value = copy;
        const char *key = strsep(&value, "=");
        require(value != NULL, "an argument is KEY=VALUE");
        parse_argument(key, value);
        free(copy);
    }
    require(game.in_flight <= MOST_IN_FLIGHT, "at most 8 frames are in flight");
    require(!limits_itself() || game.fps > 0, "the limiter has a rate");
    require(game.limiter != LIMITER_NONE || game.fps == 0, "the rate has a limiter");
}

static int64_t ms_to_ns(double ms) { return (int64_t)(ms * NS_PER_MS); }

static void sleep_until(int64_t time_ns)
{
    const struct timespec deadline = {time_ns / (1000 * NS_PER_MS), time_ns % (1000 * NS_PER_MS)};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &deadline, NULL) == EINTR)
        continue;
}

/* It reads the clock seldom, so that it does not look like a limiter that spins. */
static inline __attribute__((always_inline)) void compute_for(double ms)
{
    static volatile uint64_t result;
    int64_t end_ns = thread_cpu_ns() + ms_to_ns(ms);
    while (thread_cpu_ns() < end_ns) {
        uint64_t state = result;
        for (int i = 0; i < 20000; i++)
            state = state * state + i;
        result = state;
    }
}

NAMED_IN_STACKS static void simulate_world(double ms) { compute_for(ms); }

NAMED_IN_STACKS static void planted_spike(double ms) { compute_for(ms); }

NAMED_IN_STACKS static void planted_sleep(double ms) { sleep_until(wall_ns() + ms_to_ns(ms)); }

/* A late frame moves the schedule on, so that no short frames follow it. */
NAMED_IN_STACKS static void limit_frame_rate(void)
{
    static int64_t due_ns;
    int64_t now_ns = wall_ns();
    due_ns += ms_to_ns(1000 / game.fps);
    if (due_ns <= now_ns) {
        due_ns = now_ns;
    } else if (game.limiter == LIMITER_SLEEP) {
        sleep_until(due_ns);
    } else {
        while (wall_ns() < due_ns)
            continue;
    }
}

static bool is_loading(long frame)
{
    return game.loading_frame != NO_FRAME && frame >= game.loading_frame &&
           frame < game.loading_frame + LOADING_FRAMES;
}

/* Reads and decodes for 60 to 120 ms. The program's own file stands in for an archive of assets. */
NAMED_IN_STACKS static void load_asset(uint8_t *pixels)
{
    int file = open("/proc/self/exe", O_RDONLY);
    require(file >= 0, "the program can read its own file");
    int64_t end_ns = thread_cpu_ns() + random_between(&game.random_state, 60, 120) * NS_PER_MS;
    while (thread_cpu_ns() < end_ns) {
        ssize_t size = pread(file, pixels, ASSET_BYTES, 0);
        require(size > 0, "the program can read its own file");
        pixels[0] = (uint8_t)checksum_of(pixels, size);
    }
    close(file);
}

static double spike_ms(long frame, enum spike_kind kind)
{
    double ms = 0;
    for (int i = 0; i < game.spike_count; i++) {
        if (game.spikes[i].frame == frame && game.spikes[i].kind == kind)
            ms += game.spikes[i].ms;
    }
    return ms;
}

/* All that a frame does before it calls the driver. */
static void update_game(long frame)
{
    if (limits_itself())
        limit_frame_rate();
    if (!is_loading(frame)) {
        double ms = game.cpu_ms * random_between(&game.random_state, 900, 1100) / 1000;
        ms += frame % 2 == 1 ? game.uneven_ms : -game.uneven_ms;
        simulate_world(ms);
    }
    if (spike_ms(frame, SPIKE_CPU) > 0)
        planted_spike(spike_ms(frame, SPIKE_CPU));
    if (spike_ms(frame, SPIKE_SLEEP) > 0)
        planted_sleep(spike_ms(frame, SPIKE_SLEEP));
}

static long draw_count(long frame) { return is_loading(frame) ? 1 : game.draws; }

/* The vertices or workgroups of one draw. Those of a frame add up to its GPU time exactly. */
static uint32_t draw_size(long frame, long draw)
{
    const double progress_bar_ms = 0.1;
    double ms = is_loading(frame) ? progress_bar_ms : game.gpu_ms;
    int64_t total = (int64_t)((ms + spike_ms(frame, SPIKE_GPU)) * GPU_UNITS_PER_MS + 0.5);
    long count = draw_count(frame);
    return (uint32_t)(total * (draw + 1) / count - total * draw / count);
}

#endif
