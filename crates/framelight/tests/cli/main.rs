//! Runs the real binary on real programs, with Mesa's software driver. `./x test` installs them.
//!
//! A test that cannot run everywhere is marked `#[ignore]`, so that it is never counted as passed
//! without having run. If its name ends in `_given_` and a need, such as `_given_samples`, `./x test`
//! runs it where that need is met. The other ignored tests are heavy, and are for `./x test --all`.

mod apitrace;
mod budgets;
mod cairo;
mod cairo_scripts;
mod causes;
mod chains;
mod chains_of_waits;
mod checks;
mod commands;
mod compute;
mod control;
mod current_vulkan;
mod damage;
mod diff;
mod display;
mod endings;
mod evidence;
mod fleet;
mod flight;
mod frame_ends;
mod gfxreconstruct;
mod gpu;
mod gstreamer;
mod habits;
mod layers;
mod length;
mod limiters;
mod live_pipelines;
mod made_up;
mod manual;
mod monitor;
mod names;
mod oa;
mod objects;
mod obstacles;
mod outputs;
mod overlay;
mod pace;
mod panics;
mod pictures;
mod pipeline_stalls;
mod present_modes;
mod profile;
mod real_programs;
mod release;
mod replay;
mod sampling;
mod sdk;
mod simulated;
mod spans;
mod state;
mod structures;
mod support;
mod toolkits;
mod top;
mod tracks;
mod u_trace;
mod vulkan;
mod vulkan_hazards;
mod waits_unnoticed;
mod wakers;
mod waste;
