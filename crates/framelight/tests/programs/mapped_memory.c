// Writes a coherent mapping in each way that could go unseen: by read(), from another thread, back
// to an earlier value, and after closing every descriptor. Each write colours one pixel.
#include "gl_common.h"

#include <pthread.h>
#include <unistd.h>

enum { SIDE = 8, STRIDE = 3 * 4096 + 4 };

static GLuint buffer;
static char *mapping;
static int drawn;

static void draw(int record)
{
    glViewport(drawn % SIDE, drawn / SIDE, 1, 1);
    glBindVertexBuffer(0, buffer, record * STRIDE, 4);
    glDrawArrays(GL_POINTS, 0, 1);
    glFinish();
    drawn++;
}

static void *write_record(void *record)
{
    memset(mapping + (long)record * STRIDE, 0x10 + drawn, 4);
    return NULL;
}

static void write_in_every_way(void)
{
    int ends[2];
    require(pipe(ends) == 0 && write(ends[1], &(int){0x44332211 + drawn}, 4) == 4, "write");
    require(read(ends[0], mapping + STRIDE, 4) == 4, "read into the mapping");
    draw(1);
    pthread_t thread;
    require(pthread_create(&thread, NULL, write_record, (void *)2) == 0 && pthread_join(thread, NULL) == 0, "thread");
    draw(2);
    memset(mapping + 2 * STRIDE, 0, 4);
    draw(2);
    write_record((void *)3);
    draw(3);
}

int main(void)
{
    struct canvas canvas = canvas_open(SIDE);
    use_new_program(GLSL "in vec4 record; flat out vec4 tint; void main() { tint = record; gl_Position = vec4(0, 0, 0, 1); }",
                    GLSL "flat in vec4 tint; out vec4 colour; void main() { colour = tint; }");
    const GLbitfield access = GL_MAP_WRITE_BIT | GL_MAP_PERSISTENT_BIT | GL_MAP_COHERENT_BIT;
    glGenBuffers(1, &buffer);
    glBindBuffer(GL_ARRAY_BUFFER, buffer);
    glBufferStorage(GL_ARRAY_BUFFER, 4 * STRIDE, NULL, access);
    mapping = glMapBufferRange(GL_ARRAY_BUFFER, 0, 4 * STRIDE, access);
    void *asked;
    glGetBufferPointerv(GL_ARRAY_BUFFER, GL_BUFFER_MAP_POINTER, &asked);
    require(asked == mapping, "one address for the mapping");
    glEnableVertexAttribArray(0);
    glVertexAttribFormat(0, 4, GL_UNSIGNED_BYTE, GL_TRUE, 0);
    for (int round = 0; round < 2; round++) {
        write_in_every_way();
        closefrom(3);
    }
    printf("checksum=%lx\n", canvas_checksum(&canvas));
}
