/* More threads in all than a pool has chunks. */
#include "counting.h"

#include <pthread.h>

static void *work(void *unused)
{
    count(2);
    return unused;
}

int main(void)
{
    for (int i = 0; i < 5000; i++) {
        pthread_t thread;
        require(pthread_create(&thread, NULL, work, NULL) == 0, "pthread_create");
        pthread_join(thread, NULL);
    }
    return finish();
}
