/* A child in seccomp's strict mode, which may only read, write and exit, and has no cycle counter. */
#include "planted.h"

#include <linux/seccomp.h>

int main(void)
{
    int requests[2];
    char byte = '\n';
    EXPECT(pipe(requests) == 0);
    pid_t child = fork();
    if (child == 0) {
        close(requests[1]);
        EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_STRICT) == 0);
        while (read(requests[0], &byte, 1) == 1)
            EXPECT(write(STDOUT_FILENO, &byte, 1) == 1);
        syscall(SYS_exit, 0);
    }
    for (const char *text = "ok\n"; *text; text++) {
        sleep_ms(LONG_MS);
        EXPECT(write(requests[1], text, 1) == 1);
    }
    close(requests[1]);
    EXPECT(status_of(child) == 0);
    draw_frames(wait_for_culprit);
}
