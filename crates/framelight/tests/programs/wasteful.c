/* Twenty frames. Each sets some state twice, and some that only looks the same; one links a program. */
#include "gl_common.h"

int main(void)
{
    struct canvas canvas = canvas_open(256);
    GLuint programs[2], textures[2], buffer;
    for (int i = 0; i < 2; i++) {
        programs[i] = use_new_program(GLSL QUAD_VERTEX_BODY, GLSL LOOPING_FRAGMENT_BODY);
        textures[i] = bind_new_texture(1, NULL);
    }
    glGenBuffers(1, &buffer);
    glBindBuffer(GL_PIXEL_PACK_BUFFER, buffer);
    glBufferData(GL_PIXEL_PACK_BUFFER, 4, NULL, GL_STREAM_READ);
    for (int frame = 0; frame < 20; frame++) {
        glBlendFunc(GL_ONE, GL_ZERO);
        glBlendFuncSeparate(GL_ONE, GL_ONE, GL_ONE, GL_ONE);
        glDepthFunc(GL_LESS);
        for (int i = 0; i < 2; i++) {
            glActiveTexture(GL_TEXTURE1 + i);
            glBindTexture(GL_TEXTURE_2D, textures[frame % 2]);
            glUseProgram(programs[i]);
            glUniform1i(glGetUniformLocation(programs[i], "rounds"), 30 + frame);
            draw_quad();
        }
        glReadPixels(0, 0, 1, 1, GL_RGBA, GL_UNSIGNED_BYTE, NULL);
        if (frame == 12) {
            use_new_program(GLSL QUAD_VERTEX_BODY, GLSL FLAT_FRAGMENT_BODY);
            glUseProgram(programs[1]);
            glDrawArraysInstanced(GL_TRIANGLES, 0, QUAD_VERTICES, 5);
            glBindBuffer(GL_PIXEL_PACK_BUFFER, 0);
            canvas_checksum(&canvas);
            glBindBuffer(GL_PIXEL_PACK_BUFFER, buffer);
        }
        canvas_swap(&canvas);
    }
}
