#include "counting.h"

#include <sys/resource.h>

int main(void)
{
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    start_drawing();
    count(100);
    glBindBuffer(GL_ARRAY_BUFFER, 0);
    GLuint buffer;
    glCreateBuffers(1, &buffer);
    glNamedBufferData(buffer, 4096, (void *)16, GL_STATIC_DRAW);
}
