/* Binds one of each awkward kind of resource, with values that tell every plane and member apart.
 * Draw 0 fills a multisampled target, draw 1 goes to a layered one, and draw 2 to the window with all bound.
 * Before draw 3 a texture is unbound, and before draw 4 a buffer. */
#include "gl_common.h"

#define VERSION "#version 450\n"

enum { TEXELS = 300, WEIGHTS = 1000, PARTICLES = 20 };

static GLuint bind_texture(int unit, GLenum target)
{
    GLuint texture;
    glCreateTextures(target, 1, &texture);
    glBindTextureUnit(unit, texture);
    return texture;
}

static GLuint new_buffer(size_t size, const void *data)
{
    GLuint buffer;
    glCreateBuffers(1, &buffer);
    glNamedBufferData(buffer, size, data, GL_STATIC_DRAW);
    return buffer;
}

static void bind_new_framebuffer(void)
{
    GLuint framebuffer;
    glGenFramebuffers(1, &framebuffer);
    glBindFramebuffer(GL_FRAMEBUFFER, framebuffer);
}

static void bind_integer_textures(void)
{
    GLuint large = bind_texture(1, GL_TEXTURE_2D);
    glTextureStorage2D(large, 2, GL_R32UI, 1, 2);
    glTextureSubImage2D(large, 0, 0, 0, 1, 2, GL_RED_INTEGER, GL_UNSIGNED_INT, (GLuint[]){16777217, 4294967295});
    glClearTexImage(large, 1, GL_RED_INTEGER, GL_UNSIGNED_INT, NULL);

    GLint texels[4 + TEXELS];
    for (int i = 0; i < 4 + TEXELS; i++)
        texels[i] = -100000001 - i;
    GLuint buffer = new_buffer(sizeof texels, texels);
    glTextureBufferRange(bind_texture(2, GL_TEXTURE_BUFFER), GL_R32I, buffer, 4 * sizeof(GLint), TEXELS * sizeof(GLint));
}

static void draw_samples(void)
{
    GLuint floats = bind_texture(3, GL_TEXTURE_2D_MULTISAMPLE);
    glTextureStorage2DMultisample(floats, 4, GL_RGBA32F, 1, 2, GL_TRUE);
    GLuint renderbuffers[2];
    glCreateRenderbuffers(2, renderbuffers);
    glNamedRenderbufferStorageMultisample(renderbuffers[0], 4, GL_SRGB8_ALPHA8, 1, 2);
    glNamedRenderbufferStorageMultisample(renderbuffers[1], 4, GL_DEPTH32F_STENCIL8, 1, 2);
    bind_new_framebuffer();
    glFramebufferTexture(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, floats, 0);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT1, GL_RENDERBUFFER, renderbuffers[0]);
    glFramebufferRenderbuffer(GL_FRAMEBUFFER, GL_DEPTH_STENCIL_ATTACHMENT, GL_RENDERBUFFER, renderbuffers[1]);
    glDrawBuffers(2, (GLenum[]){GL_COLOR_ATTACHMENT0, GL_COLOR_ATTACHMENT1});
    glClearBufferfi(GL_DEPTH_STENCIL, 0, 0.25, 5);
    use_new_program(VERSION QUAD_VERTEX_BODY,
                    VERSION "layout(location = 0) out vec4 exact;\n"
                            "layout(location = 1) out vec4 bytes;\n"
                            "void main() {\n"
                            "    exact = vec4(10 * gl_SampleID + floor(gl_FragCoord.y) + 0.5);\n"
                            "    bytes = vec4(100 + gl_SampleID) / 255;\n"
                            "}\n");
    draw_quad();
}

static void draw_layers(void)
{
    GLuint layers = bind_texture(4, GL_TEXTURE_2D_ARRAY);
    glTextureStorage3D(layers, 1, GL_R8, 1, 2, 3);
    glPixelStorei(GL_UNPACK_ALIGNMENT, 1);
    glTextureSubImage3D(layers, 0, 0, 0, 0, 1, 2, 3, GL_RED, GL_UNSIGNED_BYTE, (GLubyte[]){1, 2, 3, 4, 5, 6});
    bind_new_framebuffer();
    glFramebufferTexture(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, layers, 0);
    glDrawArrays(GL_TRIANGLES, 0, 0);
}

static void bind_blocks(void)
{
    float counting[WEIGHTS + 4];
    for (int i = 0; i < WEIGHTS + 4; i++)
        counting[i] = i;
    glBindBufferBase(GL_UNIFORM_BUFFER, 1, new_buffer(sizeof counting, counting));
    glBindBufferBase(GL_SHADER_STORAGE_BUFFER, 0, new_buffer(sizeof counting, counting));
    glBindBufferRange(GL_SHADER_STORAGE_BUFFER, 2, new_buffer(sizeof counting, counting), 256, PARTICLES * 16);
    use_new_program(VERSION QUAD_VERTEX_BODY,
                    VERSION "struct Particle { vec3 place; float mass; };\n"
                            "layout(binding = 1, std140, row_major) uniform Camera { mat2 turn; };\n"
                            "layout(binding = 0, std430) buffer Sums { vec4 total; float weights[]; };\n"
                            "layout(binding = 2, std430) buffer Cloud { Particle particles[]; } cloud;\n"
                            "out vec4 colour;\n"
                            "void main() {\n"
                            "    float used = turn[0][0] + total.x + weights[1] + cloud.particles[0].place.x + cloud.particles[0].mass;\n"
                            "    colour = vec4(1, min(used, 0), 0, 0.2);\n"
                            "}\n");
}

int main(void)
{
    struct canvas canvas = canvas_open(2);
    draw_samples();
    draw_layers();
    glBindFramebuffer(GL_FRAMEBUFFER, 0);
    bind_integer_textures();
    bind_blocks();
    draw_quad();
    glBindTextureUnit(1, 0);
    draw_quad();
    glBindBufferBase(GL_UNIFORM_BUFFER, 1, 0);
    glDrawArrays(GL_TRIANGLES, 0, 0);
    canvas_swap(&canvas);
    require(glGetError() == GL_NO_ERROR, "every call is valid");
    canvas_close(&canvas);
}
