//! Answers a frame debugger, by recording a submit's commands again with others among them.
//!
//! For that, a replay makes the program's objects a little differently. `features` adds to its device. `pipelines`
//! makes the state that a trial changes dynamic, and has the last vertex stage write its outputs out. `draw_state`
//! follows what the commands set. `work` lists what a submit does, for `pixel` and `outline`.

mod draw_state;
mod effects;
mod features;
mod host_buffer;
mod mesh;
mod outline;
mod overlay;
mod pipelines;
mod pixel;
mod queries;
mod spirv;
mod trials;
mod work;

pub(super) use features::enable_features;
pub(super) use host_buffer::HostBuffer;
pub(super) use mesh::mesh;
pub(super) use outline::outline;
pub(super) use overlay::Counter;
pub(super) use pipelines::Inspector;
pub(super) use pixel::history;
pub(super) use work::Surface;
