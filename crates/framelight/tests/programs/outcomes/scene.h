/* One scene for OpenGL and Vulkan, in which each draw meets another fate. It is drawn off the screen, and then
 * copied SHIFT pixels to the right. Two small indexed instances are drawn after that. */
#ifndef SCENE_H
#define SCENE_H

#include <stdint.h>

enum { SIZE = 64, SHIFT = 8, FRAMES = 3 };

enum fate { FIRST, SCISSOR, CULLED, DISCARDED, STENCIL, DEPTH, ELSEWHERE, LAST, FATES };

static const float CLEAR_COLOUR[4] = {0.2f, 0.4f, 0.6f, 1};
static const uint16_t INDICES[] = {9, 2, 0, 1};

static const struct {
    /* A triangle that covers everything, and one in the left quarter. */
    float positions[6][2];
    /* These two advance by instance, and a draw's first instance is its fate. */
    uint8_t tints[FATES][4];
    float depths[FATES];
} VERTICES = {
    {{-1, -1}, {3, -1}, {-1, 3}, {-1, -0.5f}, {-0.5f, -0.5f}, {-1, 0.5f}},
    {{255, 0, 0, 255}, {1, 1, 1, 255}, {2, 2, 2, 255}, {3, 3, 3, 0}, {4, 4, 4, 255}, {5, 5, 5, 255},
     {0, 0, 255, 255}, {0, 255, 51, 255}},
    {0.5f, 0.25f, 0.25f, 0.25f, 0.25f, 0.75f, 0.125f, 0.25f},
};

#endif
