//! Runs the real binary on real programs, with Mesa's software driver. `./x test` installs them.

mod apitrace;
mod cairo;
mod causes;
mod chains;
mod checks;
mod commands;
mod compute;
mod damage;
mod endings;
mod gpu;
mod gstreamer;
mod habits;
mod monitor;
mod oa;
mod obstacles;
mod overlay;
mod pictures;
mod profile;
mod real_programs;
mod replay;
mod sampling;
mod sdk;
mod support;
mod top;
mod u_trace;
mod vulkan;
