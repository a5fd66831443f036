/* Counts keys in a label of GTK 3 or 4, as keys.h describes. */
#include "keys.h"

#include <gtk/gtk.h>

static GtkWidget *window;
static GtkWidget *label;
static GMainLoop *loop;
static bool is_drawn;

static void announce_if_ready(void)
{
    if (is_drawn && gtk_window_is_active(GTK_WINDOW(window)))
        announce_ready();
}

static gboolean quit(gpointer unused G_GNUC_UNUSED)
{
    g_main_loop_quit(loop);
    return G_SOURCE_REMOVE;
}

static gboolean on_key(void)
{
    receive_key();
    char text[16];
    snprintf(text, sizeof text, "%d", keys_received);
    gtk_label_set_text(GTK_LABEL(label), text);
    return GDK_EVENT_STOP;
}

static void after_paint(void)
{
    if (present_keys(keys_received))
        g_timeout_add(LINGER_MS, quit, NULL);
    is_drawn = true;
    announce_if_ready();
}

#if GTK_MAJOR_VERSION == 3
static void make_window(void)
{
    gtk_init(NULL, NULL);
    window = gtk_window_new(GTK_WINDOW_TOPLEVEL);
    label = gtk_label_new("0");
    gtk_container_add(GTK_CONTAINER(window), label);
    gtk_widget_show(label);
    g_signal_connect(window, "key-press-event", G_CALLBACK(on_key), NULL);
}
#else
static void make_window(void)
{
    gtk_init();
    window = gtk_window_new();
    label = gtk_label_new("0");
    gtk_window_set_child(GTK_WINDOW(window), label);
    GtkEventController *keys = gtk_event_controller_key_new();
    g_signal_connect(keys, "key-pressed", G_CALLBACK(on_key), NULL);
    gtk_widget_add_controller(window, keys);
}
#endif

int main(int argc, char **argv)
{
    read_arguments(argc, argv);
    make_window();
    gtk_window_set_title(GTK_WINDOW(window), TITLE);
    gtk_window_set_default_size(GTK_WINDOW(window), WIDTH, HEIGHT);
    g_signal_connect(window, "notify::is-active", announce_if_ready, NULL);
    gtk_widget_show(window);
    /* GDK commits a Wayland surface in its own handler of this signal, which must run first. */
    g_signal_connect_after(gtk_widget_get_frame_clock(window), "after-paint", after_paint, NULL);

    loop = g_main_loop_new(NULL, FALSE);
    g_main_loop_run(loop);
}
