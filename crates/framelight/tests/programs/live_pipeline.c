/* Runs the pipeline that its first argument describes, and prints what really happened in it.
 *
 * An element named `stall` stalls at its buffers 40 and 200, in the way that the second argument names.
 * An element named `lossy` loses every twentieth buffer. With `source` and `sink`, which must pass the same
 * buffers in the same order, it measures the latency between them. It also prints the count of `jitter`. */
#include <gst/gst.h>
#include <stdlib.h>
#include <string.h>

#define NAMED __attribute__((noinline))

enum { STALL_US = 400000, MOST_BUFFERS = 4096 };

static const char *manner = "sleep";
static gint64 left_us[MOST_BUFFERS], latencies_us[MOST_BUFFERS];
static int sent, received;

static NAMED void *read_subtitles(void *unused)
{
    g_usleep(STALL_US);
    return unused;
}

static NAMED void draw_subtitles(void)
{
    for (gint64 end_us = g_get_monotonic_time() + STALL_US; g_get_monotonic_time() < end_us;)
        for (volatile int step = 0; step < 100000; step++)
            ;
}

static GstPadProbeReturn stall(GstPad *pad, GstPadProbeInfo *info, gpointer unused)
{
    static int count;
    count++;
    if (count != 40 && count != 200)
        return GST_PAD_PROBE_OK;
    g_print("stall%d_us=%" G_GINT64_FORMAT "\n", count, g_get_monotonic_time());
    if (strcmp(manner, "spin") == 0)
        draw_subtitles();
    else if (strcmp(manner, "join") == 0)
        g_thread_join(g_thread_new("reader", read_subtitles, NULL));
    else
        read_subtitles(NULL);
    return GST_PAD_PROBE_OK;
}

static GstPadProbeReturn lose(GstPad *pad, GstPadProbeInfo *info, gpointer unused)
{
    static int count;
    return ++count % 20 == 10 ? GST_PAD_PROBE_DROP : GST_PAD_PROBE_OK;
}

static GstPadProbeReturn note_departure(GstPad *pad, GstPadProbeInfo *info, gpointer unused)
{
    left_us[sent++ % MOST_BUFFERS] = g_get_monotonic_time();
    return GST_PAD_PROBE_OK;
}

static GstPadProbeReturn note_arrival(GstPad *pad, GstPadProbeInfo *info, gpointer unused)
{
    if (received < MOST_BUFFERS) {
        latencies_us[received] = g_get_monotonic_time() - left_us[received];
        received++;
    }
    return GST_PAD_PROBE_OK;
}

static void watch(GstElement *pipeline, const char *name, const char *pad, GstPadProbeCallback callback)
{
    GstElement *element = gst_bin_get_by_name(GST_BIN(pipeline), name);
    if (element)
        gst_pad_add_probe(gst_element_get_static_pad(element, pad), GST_PAD_PROBE_TYPE_BUFFER, callback, NULL, NULL);
}

static int compare(const void *a, const void *b)
{
    return (*(const gint64 *)a > *(const gint64 *)b) - (*(const gint64 *)a < *(const gint64 *)b);
}

static void print_truth(GstElement *pipeline)
{
    if (received > 0) {
        qsort(latencies_us, received, sizeof *latencies_us, compare);
        g_print("buffers=%d median_us=%" G_GINT64_FORMAT "\n", received, latencies_us[(received - 1) / 2]);
    }
    GstElement *jitter_buffer = gst_bin_get_by_name(GST_BIN(pipeline), "jitter");
    if (jitter_buffer) {
        GstStructure *statistics;
        guint64 lost = 0;
        g_object_get(jitter_buffer, "stats", &statistics, NULL);
        gst_structure_get_uint64(statistics, "num-lost", &lost);
        g_print("lost=%" G_GUINT64_FORMAT "\n", lost);
    }
}

int main(int argc, char **argv)
{
    gst_init(NULL, NULL);
    GError *error = NULL;
    GstElement *pipeline = gst_parse_launch(argv[1], &error);
    if (error) {
        g_printerr("%s\n", error->message);
        return 1;
    }
    if (argc > 2)
        manner = argv[2];
    watch(pipeline, "stall", "sink", stall);
    watch(pipeline, "lossy", "sink", lose);
    watch(pipeline, "source", "src", note_departure);
    watch(pipeline, "sink", "sink", note_arrival);

    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    GstMessage *end = gst_bus_timed_pop_filtered(gst_element_get_bus(pipeline), GST_CLOCK_TIME_NONE,
                                                 GST_MESSAGE_EOS | GST_MESSAGE_ERROR);
    print_truth(pipeline);
    gst_element_set_state(pipeline, GST_STATE_NULL);
    return GST_MESSAGE_TYPE(end) == GST_MESSAGE_ERROR;
}
