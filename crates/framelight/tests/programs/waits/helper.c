/* Asks a helper process over a pipe, which holds up a frame. The helper is this program again, started
 * through the launcher that the arguments give. */
#include "planted.h"

static int requests[2], replies[2];

static int be_helper(void)
{
    become_culprit();
    for (char is_slow; read(STDIN_FILENO, &is_slow, 1) == 1;) {
        if (is_slow)
            hold_up();
        EXPECT(write(STDOUT_FILENO, "x", 1) == 1);
    }
    return 0;
}

static void ask(char is_slow)
{
    char reply;
    EXPECT(write(requests[1], &is_slow, 1) == 1 && read(replies[0], &reply, 1) == 1);
}

static void wait_for_helper(void)
{
    ask(true);
}

int main(int argc, char **argv)
{
    if (argc == 1)
        return be_helper();
    EXPECT(pipe2(requests, O_CLOEXEC) == 0 && pipe2(replies, O_CLOEXEC) == 0);
    pid_t helper = fork();
    if (helper == 0) {
        char **words = calloc(argc + 1, sizeof *words);
        memcpy(words, argv + 1, (argc - 1) * sizeof *words);
        words[argc - 1] = argv[0];
        dup2(requests[0], STDIN_FILENO);
        dup2(replies[1], STDOUT_FILENO);
        execvp(words[0], words);
        _exit(1);
    }
    close(replies[1]);
    ask(false);
    draw_frames(wait_for_helper);
    close(requests[1]);
    EXPECT(status_of(helper) == 0);
}
