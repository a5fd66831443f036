# Exits with 7. It needs no 32-bit libraries to build.
.globl _start
_start:
    movl $1, %eax
    movl $7, %ebx
    int $0x80
