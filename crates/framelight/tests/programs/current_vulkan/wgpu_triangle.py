"""Draws a labelled triangle in a window until it is stopped, with wgpu on Vulkan."""

import wgpu
from rendercanvas.glfw import RenderCanvas, loop

SHADERS = """
@vertex fn vertex(@builtin(vertex_index) index: u32) -> @builtin(position) vec4f {
    let angle = f32(index) * 2.1;
    return vec4f(sin(angle), cos(angle), 0, 1);
}
@fragment fn fragment() -> @location(0) vec4f {
    return vec4f(1, 0.5, 0, 1);
}
"""

canvas = RenderCanvas(size=(320, 240), update_mode="continuous", max_fps=30)
adapter = next(found for found in wgpu.gpu.enumerate_adapters_sync() if found.info["backend_type"] == "Vulkan")
device = adapter.request_device_sync()
context = canvas.get_context("wgpu")
texture_format = context.get_preferred_format(adapter)
context.configure(device=device, format=texture_format)
module = device.create_shader_module(code=SHADERS)
pipeline = device.create_render_pipeline(
    layout="auto",
    vertex={"module": module, "entry_point": "vertex"},
    fragment={"module": module, "entry_point": "fragment", "targets": [{"format": texture_format}]},
)


def draw():
    view = context.get_current_texture().create_view()
    encoder = device.create_command_encoder()
    render_pass = encoder.begin_render_pass(color_attachments=[{"view": view, "load_op": "clear", "store_op": "store"}])
    render_pass.push_debug_group("triangle")
    render_pass.set_pipeline(pipeline)
    render_pass.draw(3)
    render_pass.pop_debug_group()
    render_pass.end()
    device.queue.submit([encoder.finish()])


canvas.request_draw(draw)
loop.run()
