/* Has handlers of its own, takes signals all through its calls, and watches errno. */
#include "counting.h"

#include <setjmp.h>
#include <signal.h>
#include <sys/time.h>

static sigjmp_buf recovery;
static volatile sig_atomic_t alarms;

static void on_fault(int signal) { siglongjmp(recovery, signal); }
static void on_alarm(int signal) { alarms += signal != 0; }

int main(void)
{
    signal(SIGSEGV, on_fault);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL);
    for (int i = 0; i < 100000; i++) {
        errno = 1234;
        count(1);
        glUniformMatrix4fv(0, 1, GL_FALSE, (const GLfloat *)0x7f0000000000);
        require(errno == 1234, "errno is kept");
    }
    require(alarms > 0, "the alarm handler runs");
    if (sigsetjmp(recovery, 1) == 0)
        raise(SIGSEGV);
    count(5);
    return finish();
}
