// Measures its own ranges through the SDK. With an argument, it draws more in each pass.
#include "counting.h"

#include "../../../sdk/include/framelight.h"

int main(int argc, char **argv) {
    start_drawing();
    const char *metrics[] = {"gpu.draws", "gpu.vertices", "ones", "busy"};
    struct framelight_session *session = framelight_session_new("gpu.vertices, ones,busy");
    int passes = 0;
    for (; !framelight_is_ready(session); passes++) {
        framelight_begin_pass(session);
        framelight_push_range(session, "F");
        draw_quad();
        framelight_push_range(session, "A");
        for (int draw = 0; draw < 2 + (argc - 1) * passes; draw++) draw_quad();
        framelight_pop_range(session);
        framelight_pop_range(session);
        framelight_end_pass(session);
    }
    for (size_t range = 0; framelight_range_path(session, range); range++) {
        printf("%s", framelight_range_path(session, range));
        for (int metric = 0; metric < 4; metric++) {
            double value;
            const char *reason = framelight_range_value(session, range, metrics[metric], &value);
            reason ? printf(" (%s)", reason) : printf(" %g", value);
        }
        printf("\n");
    }
    framelight_session_free(session);
    printf("passes=%d\n", passes);
    return 0;
}
