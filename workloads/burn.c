/* A GStreamer pipeline whose CPU time per element is known.
 *
 * fakesrc ! head ! early ! tee
 *   tee. ! left ! fakesink
 *   tee. ! queue ! late ! tail ! fakesink
 *
 * head, left and tail burn in their chain function. early and late burn in a
 * private pthread, started at READY->PAUSED and at the first buffer. */
#include <gst/gst.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/resource.h>
#include <time.h>

typedef enum { IN_CHAIN, WORKER_AT_STATE_CHANGE, WORKER_AT_FIRST_BUFFER } Place;

typedef struct {
    GstElement element;
    GstPad *src;
    Place place;
    uint64_t ns_per_buffer, burned_ns, buffers, bytes;
    pthread_t worker;
    sem_t job, done;
    gboolean worker_running;
} Burner;

typedef GstElementClass BurnerClass;
G_DEFINE_TYPE(Burner, burner, GST_TYPE_ELEMENT)

static uint64_t thread_cpu_ns(void)
{
    struct timespec t;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &t);
    return (uint64_t)t.tv_sec * GST_SECOND + t.tv_nsec;
}

/* Aims at the running total, so one buffer's overshoot shortens the next. */
static void burn(Burner *self)
{
    uint64_t goal = self->buffers * self->ns_per_buffer, start = thread_cpu_ns(), spent;
    do {
        for (volatile int i = 0; i < 2000; i++) {}
        spent = thread_cpu_ns() - start;
    } while (self->burned_ns + spent < goal);
    self->burned_ns += spent;
}

static void await(sem_t *sem)
{
    while (sem_wait(sem) != 0) {} /* a profiler's signal may interrupt the wait */
}

static void *worker_main(void *arg)
{
    Burner *self = arg;
    for (await(&self->job); self->worker_running; await(&self->job)) {
        burn(self);
        sem_post(&self->done);
    }
    return NULL;
}

static void start_worker(Burner *self)
{
    self->worker_running = TRUE;
    if (pthread_create(&self->worker, NULL, worker_main, self) != 0)
        g_error("cannot start a worker thread");
}

static GstFlowReturn chain(GstPad *pad G_GNUC_UNUSED, GstObject *parent, GstBuffer *buffer)
{
    Burner *self = (Burner *)parent;
    self->buffers++;
    self->bytes += gst_buffer_get_size(buffer);
    if (self->place == IN_CHAIN) {
        burn(self);
    } else {
        if (!self->worker_running)
            start_worker(self);
        sem_post(&self->job);
        await(&self->done);
    }
    return gst_pad_push(self->src, buffer);
}

static GstStateChangeReturn change_state(GstElement *element, GstStateChange step)
{
    Burner *self = (Burner *)element;
    if (step == GST_STATE_CHANGE_READY_TO_PAUSED && self->place == WORKER_AT_STATE_CHANGE)
        start_worker(self);
    GstStateChangeReturn result = GST_ELEMENT_CLASS(burner_parent_class)->change_state(element, step);
    if (step == GST_STATE_CHANGE_PAUSED_TO_READY && self->worker_running) {
        self->worker_running = FALSE;
        sem_post(&self->job);
        pthread_join(self->worker, NULL);
    }
    return result;
}

static void burner_class_init(BurnerClass *klass)
{
    klass->change_state = change_state;
    gst_element_class_set_static_metadata(klass, "Burner", "Filter",
                                          "Spends a set CPU time per buffer", "framelight");
}

static void burner_init(Burner *self)
{
    GstPad *sink = gst_pad_new("sink", GST_PAD_SINK);
    self->src = gst_pad_new("src", GST_PAD_SRC);
    gst_pad_set_chain_function(sink, chain);
    gst_element_add_pad(&self->element, sink);
    gst_element_add_pad(&self->element, self->src);
    sem_init(&self->job, 0, 0);
    sem_init(&self->done, 0, 0);
}

static const struct { const char *name; Place place; } burners[] = {
    {"head", IN_CHAIN}, {"early", WORKER_AT_STATE_CHANGE}, {"left", IN_CHAIN},
    {"late", WORKER_AT_FIRST_BUFFER}, {"tail", IN_CHAIN},
};

/* The pipeline keeps the element alive. */
static Burner *find_burner(GstElement *pipeline, const char *name)
{
    GstElement *element = gst_bin_get_by_name(GST_BIN(pipeline), name);
    gst_object_unref(element);
    return (Burner *)element;
}

static GstElement *build_pipeline(guint32 number)
{
    GRand *rng = g_rand_new_with_seed(number);
    int buffers = g_rand_int_range(rng, 100, 301), size = g_rand_int_range(rng, 1000, 9001);
    char *text = g_strdup_printf(
        "fakesrc name=source num-buffers=%d sizetype=fixed sizemax=%d"
        " ! burner name=head ! burner name=early ! tee name=split"
        " split. ! burner name=left ! fakesink name=sink_left async=false"
        " split. ! queue name=hop ! burner name=late ! burner name=tail"
        " ! fakesink name=sink_tail async=false", buffers, size);
    GError *error = NULL;
    GstElement *pipeline = gst_parse_launch(text, &error);
    if (error)
        g_error("cannot build the pipeline: %s", error->message);
    for (size_t i = 0; i < G_N_ELEMENTS(burners); i++) {
        Burner *burner = find_burner(pipeline, burners[i].name);
        burner->place = burners[i].place;
        burner->ns_per_buffer = g_rand_int_range(rng, 100, 601) * GST_MSECOND / buffers;
    }
    g_free(text);
    g_rand_free(rng);
    return pipeline;
}

static gboolean run_to_end(GstElement *pipeline)
{
    gboolean ok = gst_element_set_state(pipeline, GST_STATE_PLAYING) != GST_STATE_CHANGE_FAILURE;
    if (ok) {
        GstMessage *last = gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline), GST_CLOCK_TIME_NONE,
                                                      GST_MESSAGE_EOS | GST_MESSAGE_ERROR);
        ok = GST_MESSAGE_TYPE(last) == GST_MESSAGE_EOS;
        gst_message_unref(last);
    }
    gst_element_set_state(pipeline, GST_STATE_NULL);
    return ok;
}

int main(int argc, char **argv)
{
    guint64 number;
    if (argc != 2 || !g_ascii_string_to_unsigned(argv[1], 10, 0, G_MAXUINT32, &number, NULL)) {
        fprintf(stderr, "usage: burn NUMBER (0..4294967295; picks the amounts)\n");
        return 2;
    }
    gst_init(NULL, NULL);
    gst_element_register(NULL, "burner", GST_RANK_NONE, burner_get_type());
    GstElement *pipeline = build_pipeline(number);
    if (!run_to_end(pipeline)) {
        fprintf(stderr, "burn: the pipeline failed\n");
        return 1;
    }
    for (size_t i = 0; i < G_N_ELEMENTS(burners); i++) {
        Burner *burner = find_burner(pipeline, burners[i].name);
        printf("truth element=%s cpu_ms=%.3f buffers=%" G_GUINT64_FORMAT " bytes=%" G_GUINT64_FORMAT "\n",
               burners[i].name, burner->burned_ns / 1e6, burner->buffers, burner->bytes);
    }
    gst_object_unref(pipeline);

    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    printf("rusage_cpu_ms=%.3f\n", (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e3 +
                                   (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e3);
    return 0;
}
