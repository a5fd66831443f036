/* Truth: stalls that reach the thread that draws through other kinds of wait than `engine`'s.
 *
 *   render <-- futexes --> game <-- semaphores --> worker <-- pipes --> streamer
 *                               <-- a pair of sockets --> server, another process
 *                               <-- shared semaphores --> baker, another process
 *
 * `decoy` computes at the lowest priority during some stalls, and nobody ever waits for it. */
#include "futex.h"
#include "gl_common.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define NAMED __attribute__((noinline))

enum stall { NONE, GAME_CPU, WORKER_CPU, STREAMER_SLEEP, SERVER_CPU, BAKER_SLEEP, STALLS };
enum { FRAMES = 160, FIRST_STALL = 20, APART = 6, SIDE = 16, STALL_MS = 100, FRAME_US = 5000 };

static const char *const TRUTHS[STALLS] = {
    [GAME_CPU] = "cause=app-cpu thread=game function=plan_routes",
    [WORKER_CPU] = "cause=app-cpu thread=worker function=skin_meshes",
    [STREAMER_SLEEP] = "cause=app-blocked thread=streamer function=fetch_tile",
    [SERVER_CPU] = "cause=app-cpu thread=server function=answer_query",
    [BAKER_SLEEP] = "cause=app-blocked thread=baker function=await_lightmap",
};

/* Every helper is asked in every frame, so a stall does not stand out by who was woken. */
struct semaphores {
    sem_t request, reply;
};

static atomic_int frame_wanted, frame_ready;
static struct semaphores worker, *baker;
static int streamer_requests[2], streamer_replies[2], server_sockets[2];
static sem_t decoy_requests;
static atomic_bool is_over;
static enum stall plan[FRAMES];

static void send_byte(int fd)
{
    require(write(fd, "x", 1) == 1, "a byte is written");
}

static void receive_byte(int fd)
{
    char byte;
    require(read(fd, &byte, 1) == 1, "a byte is read");
}

static void ask(struct semaphores *helper)
{
    sem_post(&helper->request);
    sem_wait(&helper->reply);
}

static inline __attribute__((always_inline)) void compute_for(int64_t ns, uint64_t start)
{
    volatile uint64_t state = start;
    for (int64_t end_ns = thread_cpu_ns() + ns; thread_cpu_ns() < end_ns;)
        for (int step = 0; step < 20000; step++)
            state = state * 3 + 1;
}

static NAMED void plan_routes(void) { compute_for(STALL_MS * NS_PER_MS, 1); }
static NAMED void skin_meshes(void) { compute_for(STALL_MS * NS_PER_MS, 2); }
static NAMED void answer_query(void) { compute_for(STALL_MS * NS_PER_MS, 3); }
static NAMED void compress_saves(void) { compute_for(STALL_MS * NS_PER_MS, 4); }

static NAMED void fetch_tile(void)
{
    require(usleep(STALL_MS * 1000) == 0, "the sleep is whole");
}

static NAMED void await_lightmap(void)
{
    require(nanosleep(&(struct timespec){0, STALL_MS * NS_PER_MS}, NULL) == 0, "the sleep is whole");
}

static void run_server(void)
{
    for (int frame = 0; frame < FRAMES; frame++) {
        receive_byte(server_sockets[1]);
        if (plan[frame] == SERVER_CPU)
            answer_query();
        send_byte(server_sockets[1]);
    }
}

static void run_baker(void)
{
    for (int frame = 0; frame < FRAMES; frame++) {
        sem_wait(&baker->request);
        if (plan[frame] == BAKER_SLEEP)
            await_lightmap();
        sem_post(&baker->reply);
    }
}

static void *run_streamer(void *unused)
{
    pthread_setname_np(pthread_self(), "streamer");
    for (int frame = 0; frame < FRAMES; frame++) {
        receive_byte(streamer_requests[0]);
        if (plan[frame] == STREAMER_SLEEP)
            fetch_tile();
        send_byte(streamer_replies[1]);
    }
    return unused;
}

static void *run_worker(void *unused)
{
    pthread_setname_np(pthread_self(), "worker");
    for (int frame = 0; frame < FRAMES; frame++) {
        sem_wait(&worker.request);
        if (plan[frame] == WORKER_CPU)
            skin_meshes();
        send_byte(streamer_requests[1]);
        receive_byte(streamer_replies[0]);
        sem_post(&worker.reply);
    }
    return unused;
}

static void *run_decoy(void *unused)
{
    pthread_setname_np(pthread_self(), "decoy");
    pthread_setschedparam(pthread_self(), SCHED_IDLE, &(struct sched_param){0});
    while (sem_wait(&decoy_requests) == 0 && !is_over)
        compress_saves();
    return unused;
}

static void *run_game(void *unused)
{
    pthread_setname_np(pthread_self(), "game");
    for (int frame = 0; frame < FRAMES; frame++) {
        futex_take(&frame_wanted);
        usleep(FRAME_US);
        if (plan[frame] == STREAMER_SLEEP || plan[frame] == BAKER_SLEEP)
            sem_post(&decoy_requests);
        if (plan[frame] == GAME_CPU)
            plan_routes();
        ask(&worker);
        send_byte(server_sockets[0]);
        receive_byte(server_sockets[0]);
        ask(baker);
        futex_post(&frame_ready);
    }
    is_over = true;
    sem_post(&decoy_requests);
    return unused;
}

static void run_renderer(const struct canvas *canvas)
{
    pthread_setname_np(pthread_self(), "render");
    for (int frame = 0; frame < FRAMES; frame++) {
        futex_post(&frame_wanted);
        futex_take(&frame_ready);
        glClear(GL_COLOR_BUFFER_BIT);
        canvas_swap(canvas);
    }
}

static pid_t start_process(const char *name, void (*body)(void))
{
    pid_t child = fork();
    require(child >= 0, "a process starts");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        pthread_setname_np(pthread_self(), name);
        body();
        exit(0);
    }
    return child;
}

static void open_channels(void)
{
    baker = mmap(NULL, sizeof *baker, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    require(baker != MAP_FAILED, "memory is available");
    sem_init(&baker->request, true, 0);
    sem_init(&baker->reply, true, 0);
    sem_init(&worker.request, false, 0);
    sem_init(&worker.reply, false, 0);
    sem_init(&decoy_requests, false, 0);
    require(pipe(streamer_requests) == 0 && pipe(streamer_replies) == 0, "the pipes open");
    require(socketpair(AF_UNIX, SOCK_STREAM, 0, server_sockets) == 0, "the sockets open");
}

/* Two of each kind, on a grid so that none is near another. Seed 0 plants none. */
static void plant(uint64_t seed)
{
    for (int planted = 0; seed != 0 && planted < 2 * (STALLS - 1);) {
        int frame = FIRST_STALL + APART * random_between(&seed, 0, (FRAMES - FIRST_STALL) / APART - 2);
        if (plan[frame] == NONE)
            plan[frame] = GAME_CPU + planted++ / 2;
    }
}

int main(int argc, char **argv)
{
    if (argc != 2)
        usage("SEED");
    plant(parse_number(argv[1], 0));
    open_channels();
    pid_t server_process = start_process("server", run_server);
    pid_t baker_process = start_process("baker", run_baker);
    struct canvas canvas = canvas_open(SIDE);

    void *(*const bodies[])(void *) = {run_game, run_worker, run_streamer, run_decoy};
    pthread_t threads[COUNT_OF(bodies)];
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        require(pthread_create(&threads[i], NULL, bodies[i], NULL) == 0, "a thread starts");
    run_renderer(&canvas);
    for (size_t i = 0; i < COUNT_OF(bodies); i++)
        pthread_join(threads[i], NULL);
    waitpid(server_process, NULL, 0);
    waitpid(baker_process, NULL, 0);

    for (int frame = 0; frame < FRAMES; frame++) {
        if (plan[frame] != NONE)
            printf("truth frame=%d origin=%d %s\n", frame, frame, TRUTHS[plan[frame]]);
    }
    printf("frames=%d\n", FRAMES);
    canvas_close(&canvas);
    return 0;
}
