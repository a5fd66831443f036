#version 450
#extension GL_EXT_buffer_reference : require

// Adds what two pointers lead to. One is in memory, and the other is pushed.
layout(buffer_reference) buffer Numbers { uint at[]; };
layout(binding = 0) buffer Table { Numbers first; } table;
layout(binding = 1) buffer Sums { uint at[]; } sums;
layout(push_constant) uniform Pushed { Numbers second; } pushed;

void main()
{
    uint index = gl_GlobalInvocationID.x;
    sums.at[index] = sums.at[index] * 3 + table.first.at[index] + pushed.second.at[index];
}
