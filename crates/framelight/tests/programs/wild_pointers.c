/* Passes pointers that the driver never follows, and arrays shorter than their count. */
#include "counting.h"

#include <sys/mman.h>

int main(void)
{
    start_drawing();
    char *pages = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memset(pages, 'x', 4096);
    mprotect(pages + 4096, 4096, PROT_NONE);
    glUniform1fv(0, 1000, (GLfloat *)(pages + 4092));
    glUniform4fv(-1, 1, (GLfloat *)(pages + 4096));
    glUniform4fv(-1, 1, (GLfloat *)UINTPTR_MAX);
    glDeleteTextures(-1, (GLuint *)8);
    glGenTextures(-1, NULL);
    glShaderSource(0, 1, (const char *const *)(pages + 4096), NULL);
    glBindAttribLocation(0, 0, pages + 4000);
    glGetShaderInfoLog(0, 8192, NULL, pages);
    count(3);
    return finish();
}
