/* Closes every descriptor, before its first call and after it, and expects to own the numbers. */
#include "counting.h"

#include <fcntl.h>

static void close_all(void)
{
    for (int descriptor = 3; descriptor < 1024; descriptor++)
        close(descriptor);
}

int main(void)
{
    close_all();
    count(1);
    require(open("/dev/null", O_RDONLY) == 3, "no descriptor was left open");
    close_all();
    count(200000);
    return finish();
}
