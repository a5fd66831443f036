// A Windows program that spends its time two calls below `main`, and has no frame pointers.
static volatile double sink;

__declspec(dllexport) __attribute__((noinline)) void pathfind_spike(void) {
    for (long i = 0; i < 100000000; i++)
        sink += i * .5;
}

__attribute__((noinline)) void update_world(void) {
    volatile char locals[200];
    locals[0] = 1;
    pathfind_spike();
    sink += locals[0];
}

int main(void) {
    update_world();
    return 0;
}
