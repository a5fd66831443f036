#version 450
layout(location = 0) in vec2 position;
layout(location = 1) in vec4 tint;
layout(location = 2) in float depth;
layout(location = 0) out vec4 passed;
void main() {
    gl_Position = vec4(position, depth, 1) * 2;
    passed = tint;
}
