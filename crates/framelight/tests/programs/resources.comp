// Uses each resource of resources_vk.c, and gives every sample of `samples` a value of its own.
#version 450

struct Particle { vec3 place; float mass; };

layout(binding = 0, rgba32f) uniform writeonly image2DMSArray samples;
layout(binding = 1) uniform sampler2DMS depths;
layout(binding = 2) uniform usampler2DArray levels;
layout(binding = 3) uniform samplerBuffer texels;
layout(binding = 4, std140, row_major) uniform Camera { mat2 turn; float steps[2]; } camera;
layout(binding = 5, std430) readonly buffer Cloud { vec4 total; Particle particles[]; };
layout(push_constant) uniform Pushed { int shift; uint large; } pushed;

void main() {
    float used = texelFetch(depths, ivec2(0), 0).r + texelFetch(levels, ivec3(0), 0).r + texelFetch(texels, 0).r;
    used += camera.turn[0][0] + total.x + pushed.large;
    for (int plane = 0; plane < 8; plane++)
        for (int y = 0; y < 2; y++)
            imageStore(samples, ivec3(0, y, plane / 4), plane % 4, vec4(10 * plane + y + 0.5, used, 0, 1));
}
