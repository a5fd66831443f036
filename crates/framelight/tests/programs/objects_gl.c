/* Objects with known sizes, names and ends. With "leak", a texture is kept in every frame and freed at exit.
 * With "pooled", the names of those textures are generated in batches. */
#include "gl_common.h"

enum { FRAMES = 160, POOL = 60, BATCH = 100 };

static GLuint kept[FRAMES], pool[POOL];

/* Both callers have frames of one size, so only the whole stack tells them apart. */
static __attribute__((noinline)) GLuint new_texture(int side, const char *name)
{
    GLuint texture = bind_new_texture(side, NULL);
    glObjectLabel(GL_TEXTURE, texture, -1, name);
    return texture;
}

static __attribute__((noinline)) void draw_scratch(GLuint *texture)
{
    *texture = new_texture(8, "scratch");
}

static __attribute__((noinline)) void keep_decal(GLuint *texture)
{
    *texture = new_texture(64, "decal");
}

static __attribute__((noinline)) void fill_pooled_name(int frame)
{
    if (frame % (FRAMES / 2) == 0)
        glGenTextures(FRAMES / 2, &kept[frame]);
    glBindTexture(GL_TEXTURE_2D, kept[frame]);
    glTexStorage2D(GL_TEXTURE_2D, 1, GL_R8, 4, 4);
}

static void label(GLenum kind, GLuint object, const char *name)
{
    glObjectLabel(kind, object, -1, name);
}

static void make_fixed_objects(void)
{
    GLuint textures[2], buffers[2], arrays[2], cube, depth;
    glGenTextures(2, textures);
    glActiveTexture(GL_TEXTURE3);
    glBindTexture(GL_TEXTURE_2D, textures[0]);
    glActiveTexture(GL_TEXTURE0);
    glBindTexture(GL_TEXTURE_2D, textures[1]);
    glCompressedTexImage2D(GL_TEXTURE_2D, 0, GL_COMPRESSED_RED_RGTC1, 8, 8, 0, 32, (char[32]){0});
    glActiveTexture(GL_TEXTURE3);
    glTexImage2D(GL_TEXTURE_2D, 0, GL_RGBA16F, 4, 2, 0, GL_RGBA, GL_FLOAT, NULL);
    glGenerateMipmap(GL_TEXTURE_2D);
    glActiveTexture(GL_TEXTURE0);
    label(GL_TEXTURE, textures[0], "mipmapped");
    label(GL_TEXTURE, textures[1], "compressed");

    glCreateTextures(GL_TEXTURE_CUBE_MAP, 1, &cube);
    glTextureStorage2D(cube, 2, GL_RGBA8, 4, 4);
    label(GL_TEXTURE, cube, "sky");
    glGenRenderbuffers(1, &depth);
    glBindRenderbuffer(GL_RENDERBUFFER, depth);
    glRenderbufferStorageMultisample(GL_RENDERBUFFER, 4, GL_DEPTH24_STENCIL8, 10, 10);
    label(GL_RENDERBUFFER, depth, "depth");

    glGenBuffers(2, buffers);
    glGenVertexArrays(2, arrays);
    for (int i = 0; i < 2; i++) {
        glBindVertexArray(arrays[i]);
        glBindBuffer(GL_ELEMENT_ARRAY_BUFFER, buffers[i]);
    }
    glBufferData(GL_ELEMENT_ARRAY_BUFFER, 22, NULL, GL_STATIC_DRAW);
    glBindVertexArray(arrays[0]);
    glBufferData(GL_ELEMENT_ARRAY_BUFFER, 11, NULL, GL_STATIC_DRAW);
    label(GL_BUFFER, buffers[0], "first indices");
    label(GL_BUFFER, buffers[1], "second indices");
    glDeleteBuffers(1, &buffers[1]);
}

static void build_programs(void)
{
    int64_t end_ns = thread_cpu_ns() + 200 * NS_PER_MS;
    for (int variant = 0; thread_cpu_ns() < end_ns; variant++) {
        char source[1024];
        snprintf(source, sizeof source, GLSL "#define VARIANT %d\n" LOOPING_FRAGMENT_BODY, variant);
        GLuint program = use_new_program(GLSL QUAD_VERTEX_BODY, source);
        label(GL_PROGRAM, program, "water");
        glUseProgram(0);
        glDeleteProgram(program);
    }
}

int main(int argc, char **argv)
{
    bool leaks = argc > 1 && strcmp(argv[1], "leak") == 0;
    bool has_pool = argc > 1 && strcmp(argv[1], "pooled") == 0;
    bool compiles = argc > 1 && strcmp(argv[1], "compile") == 0;
    struct canvas canvas = canvas_open(16);
    make_fixed_objects();

    /* Another context has a texture with the same name. */
    struct canvas other = canvas_open(16);
    new_texture(2, "of the other context");
    canvas_close(&other);
    canvas_make_current(&canvas);

    for (int frame = 0; frame < FRAMES; frame++) {
        GLuint scratch, queries[BATCH];
        draw_scratch(&scratch);
        glDeleteTextures(1, &scratch);
        if (leaks)
            keep_decal(&kept[frame]);
        if (has_pool)
            fill_pooled_name(frame);
        if (frame / 2 < POOL && !pool[frame / 2])
            glCreateBuffers(1, &pool[frame / 2]);
        /* They are made one by one, and deleted in one long list. */
        for (int i = 0; frame % 4 == 0 && i < BATCH; i++)
            glGenQueries(1, &queries[i]);
        if (frame % 4 == 0)
            glDeleteQueries(BATCH, queries);
        if (compiles && frame == 80)
            build_programs();
        glClear(GL_COLOR_BUFFER_BIT);
        canvas_swap(&canvas);
    }
    glDeleteTextures(FRAMES, kept);
    canvas_close(&canvas);
}
