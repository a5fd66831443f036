/* Lists its open descriptors at the start, after a long wait, and in a child. */
#include "planted.h"

#include <dirent.h>

static void list_descriptors(const char *when)
{
    printf("%s:", when);
    DIR *folder = opendir("/proc/self/fd");
    EXPECT(folder != NULL);
    for (struct dirent *entry; (entry = readdir(folder));)
        printf(" %s", entry->d_name);
    closedir(folder);
    printf("\n");
    fflush(stdout);
}

int main(void)
{
    list_descriptors("at the start");
    wait_for_culprit();
    list_descriptors("after a wait");
    pid_t child = fork();
    if (child == 0) {
        sleep_ms(LONG_MS);
        list_descriptors("in a child");
        _exit(0);
    }
    EXPECT(status_of(child) == 0);
    draw_frames(wait_for_culprit);
}
