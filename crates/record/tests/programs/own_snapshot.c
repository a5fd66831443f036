// Writes a snapshot of its own stack, and lives until its input ends.
// The argument says how `leaf` is reached: `plain`, through a `signal` handler, or through `generated` code.
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

extern void *__libc_stack_end;
static volatile int calls;
static void *generated;

static inline __attribute__((always_inline)) void inlined(void) {
    struct {
        uint64_t instruction, stack, frame, stack_bytes, generated;
    } header;
    __asm__ volatile("lea 0(%%rip), %%rax; mov %%rax, %0; mov %%rsp, %1; mov %%rbp, %2"
                     : "=m"(header.instruction), "=m"(header.stack), "=m"(header.frame)
                     :
                     : "rax");
    header.stack_bytes = (uint64_t)__libc_stack_end - header.stack;
    header.generated = (uint64_t)generated;
    fwrite(&header, sizeof header, 1, stdout);
    fwrite((void *)header.stack, header.stack_bytes, 1, stdout);
    fflush(stdout);
}

__attribute__((noinline)) static void leaf(void) {
    inlined();
    getchar();
}

static void handler(int number) {
    leaf();
    calls += number;
}

__attribute__((noinline)) static void middle(const char *way) {
    if (!strcmp(way, "signal")) {
        signal(SIGUSR1, handler);
        raise(SIGUSR1);
    } else if (!strcmp(way, "generated")) {
        // push %rbp; mov %rsp, %rbp; call *%rdi; pop %rbp; ret
        static const char code[] = "\x55\x48\x89\xe5\xff\xd7\x5d\xc3";
        generated = mmap(0, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(generated, code, sizeof code);
        ((void (*)(void (*)(void)))generated)(leaf);
    } else {
        leaf();
    }
    calls++;
}

int main(int count, char **arguments) {
    middle(arguments[count - 1]);
    return 0;
}
