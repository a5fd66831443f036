//! Completes the times of a software OpenGL driver.
//!
//! Such a driver runs its vertex and compute shaders inside the call that draws or dispatches, and leaves only the
//! pixels to its threads. Its timers and a wait for it see only the latter, so the calls' own time must be added.

use super::FIRST_FRAME;
use super::pass::Run;
use crate::findings::is_software;
use framelight_api::Role;
use framelight_capture::{ApiName, Capture, FrameNumber, ThreadId};
use rustc_hash::{FxHashMap, FxHashSet};

/// The draws and dispatches of one thread, in order.
#[derive(Default)]
struct Draws {
    /// The middle of each, which lies in its ranges whichever of their edges the probe timed first.
    middles_ns: Vec<u64>,
    /// For each, its duration and those of all before it.
    sums_ns: Vec<u64>,
}

impl Draws {
    fn add(&mut self, start_ns: u64, duration_ns: u64) {
        self.middles_ns.push(start_ns + duration_ns / 2);
        self.sums_ns.push(self.sums_ns.last().unwrap_or(&0) + duration_ns);
    }

    fn time_before(&self, ns: u64) -> u64 {
        let count = self.middles_ns.partition_point(|&middle_ns| middle_ns < ns);
        count.checked_sub(1).map_or(0, |last| self.sums_ns[last])
    }
}

/// The processes whose OpenGL is drawn in software. zink is none of those, since Vulkan does all its work.
fn software_processes(capture: &Capture) -> FxHashSet<u32> {
    let mut pids = FxHashSet::default();
    for context in &capture.facts().contexts {
        if context.api != ApiName::Vulkan
            && is_software(&context.renderer)
            && !context.renderer.starts_with("zink")
        {
            pids.insert(context.pid);
        }
    }
    pids
}

fn read_draws(capture: &Capture, pids: &FxHashSet<u32>) -> FxHashMap<ThreadId, Draws> {
    let names = capture.names();
    let mut functions = FxHashSet::default();
    for (id, function) in names.functions() {
        if function.api == ApiName::Gl && matches!(Role::of(&function.name), Role::Draw | Role::Dispatch) {
            functions.insert(id);
        }
    }
    let mut threads = FxHashMap::<_, Draws>::default();
    for block in capture.blocks() {
        for call in block.calls(names) {
            if functions.contains(&call.function) && pids.contains(&call.thread.pid) {
                threads.entry(call.thread).or_default().add(call.start_ns, call.duration_ns.unwrap_or(0));
            }
        }
    }
    threads
}

/// `capture` is the pass that the runs come from.
pub fn add_vertex_work(runs: &mut [Run], capture: &Capture) {
    let pids = software_processes(capture);
    if pids.is_empty() {
        return;
    }
    let threads = read_draws(capture, &pids);
    let is_later = |run: &&Run| {
        run.range.frame > FrameNumber(0) && capture.presented(run.pid, run.range.frame).is_some()
    };
    let later_paths: FxHashSet<_> = runs.iter().filter(is_later).map(|run| run.range.path.clone()).collect();
    for run in runs {
        let range = &run.range;
        let end_ns = range.start_ns + range.duration_ns.unwrap_or(0);
        // A replay's ranges hold the work of all threads, and a program's only that of their own.
        let is_replayed = range.drawn.is_some();
        let mut drawing_ns = 0;
        for (thread, draws) in &threads {
            if thread.pid == run.pid && (is_replayed || thread.tid == range.tid) {
                drawing_ns += draws.time_before(end_ns) - draws.time_before(range.start_ns);
            }
        }
        // A first draw compiles its shaders in the same call, which can take longer than many frames.
        let is_compiling =
            drawing_ns > 0 && range.frame == FrameNumber(0) && later_paths.contains(&range.path);
        run.untimed_ns = if is_compiling { Err(FIRST_FRAME) } else { Ok(drawing_ns) };
    }
}
