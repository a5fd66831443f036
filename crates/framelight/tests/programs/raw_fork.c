/* Forks without the handlers that fork runs. */
#include "counting.h"

#include <sys/syscall.h>
#include <sys/wait.h>

int main(void)
{
    count(10);
    long child = syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
    count(50000);
    return child == 0 ? 0 : wait(NULL) != child;
}
