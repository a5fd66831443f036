//! Runs the real binary on real programs, with Mesa's software driver. `./x test` installs them.

mod causes;
mod commands;
mod damage;
mod endings;
mod gpu;
mod gstreamer;
mod habits;
mod obstacles;
mod real_programs;
mod sdk;
mod support;
mod u_trace;
mod vulkan;
