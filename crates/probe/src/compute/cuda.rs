//! CUDA's calls and contexts, by CUPTI's callbacks.
//!
//! Counters disturb a kernel's time, so a profile's first pass takes only the timeline, and later ones only counters.

use super::{activity, send};
use crate::core::declared::Declaration;
use crate::core::memory::Memory;
use crate::core::per_thread::per_thread;
use crate::core::sys::{self, KeepErrno, Lock, Once};
use crate::core::thread::{Thread, with_thread};
use crate::core::{guard, process};
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec::Vec;
use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};
use framelight_gpu_queries::cupti::{self, Cupti, Failure, KernelProfiler, Modules, PcSampler, Stall};
use framelight_gpu_queries::{Category, Counter, Gap, Request, RollUp, Value, to_bytes};
use framelight_wire::compute::{self as wire, Work};
use framelight_wire::options::Options;
use framelight_wire::tracepoint::Detail;

const DRIVER: u32 = 1;
const RUNTIME: u32 = 2;
const RESOURCE: u32 = 3;
const CONTEXT_MADE: u32 = 1;
const CONTEXT_ENDING: u32 = 2;
const MODULE_LOADED: u32 = 6;
const MOST_FUNCTIONS: usize = 2048;

pub static CUPTI: Once<Cupti> = Once::new();
static IS_OWNER: AtomicBool = AtomicBool::new(false);
/// Held from a measured kernel's launch to its return.
static IS_MEASURING: AtomicBool = AtomicBool::new(false);
/// For the declarations of each domain's functions, by their numbers.
static DRIVER_STATES: [AtomicU64; MOST_FUNCTIONS] = [const { AtomicU64::new(0) }; MOST_FUNCTIONS];
static RUNTIME_STATES: [AtomicU64; MOST_FUNCTIONS] = [const { AtomicU64::new(0) }; MOST_FUNCTIONS];
static CONTEXTS: Lock<Contexts> = Lock::new(Contexts {
    profilers: BTreeMap::new(),
    samplers: BTreeMap::new(),
    modules: Modules::new(),
    counters: None,
    launches: 0,
});

struct Contexts {
    /// With `None` for one that was refused.
    profilers: BTreeMap<u64, Option<KernelProfiler>>,
    samplers: BTreeMap<u64, PcSampler>,
    modules: Modules,
    /// How many the recorder has been told of.
    counters: Option<usize>,
    launches: u64,
}

/// Where a thread is among CUDA's calls. The runtime's calls of the driver are not the program's.
#[derive(Clone, Copy, Default)]
struct Nesting {
    depth: u32,
    is_recorded: bool,
    is_measuring: bool,
    /// CUPTI is working for the probe, and may call the driver.
    is_busy: bool,
    /// The id that the recorder knows the launch by, once there is one.
    launch: Option<u32>,
}

per_thread! {
    static CUDA_NESTING: Nesting;
}

/// CUPTI's `CUpti_CallbackData`.
#[repr(C)]
struct Call {
    is_exit: u32,
    name: *const c_char,
    parameters: u64,
    result: u64,
    kernel: u64,
    context: u64,
    context_id: u32,
    slot: u64,
    id: u32,
}

fn refuse(failure: Failure) {
    send(wire::Refusal {}, alloc::format!("CUDA cannot be measured in full: {failure}").as_bytes());
}

fn counting() -> Option<&'static Request> {
    process::request()
        .filter(|request| !request.is_first && request.names.iter().any(|name| cupti::is_its_name(name)))
}

/// Whatever the driver is called for meanwhile is not looked at.
fn with_contexts<R>(action: impl FnOnce(&mut Contexts) -> R) -> R {
    CUDA_NESTING.update(|nesting| nesting.is_busy = true);
    let result = CONTEXTS.with(action);
    CUDA_NESTING.update(|nesting| nesting.is_busy = false);
    result
}

impl Contexts {
    fn read_samples(&mut self) {
        let report = |Stall { function, line, reason, samples }: Stall| {
            let (file, line) = line.map_or(("", 0), |(file, line)| (file, *line));
            send(wire::Stall { samples, line }, [function, file, reason].join("\0").as_bytes());
        };
        for sampler in self.samplers.values_mut() {
            sampler.read(&self.modules, report).unwrap_or_else(refuse);
        }
    }

    /// Returns whether the kernel is being measured.
    fn begin_kernel(&mut self, cupti: Cupti, request: &Request, context: u64, name: &str) -> bool {
        // SAFETY: the profiler is dropped when its context is about to end.
        let open =
            || unsafe { KernelProfiler::open(cupti, context, &request.names, refuse) }.map_err(refuse).ok();
        let Some(profiler) = self.profilers.entry(context).or_insert_with(open) else { return false };
        let count = *self.counters.get_or_insert_with(|| {
            send(
                wire::KernelCounters { collected: profiler.counters.len() as u64 },
                profiler.counters.iter().map(Counter::to_line).collect::<String>().as_bytes(),
            );
            profiler.counters.len()
        });
        let is_wanted = name.contains(&request.kernel)
            && self.launches < request.most_launches
            && count == profiler.counters.len();
        self.launches += u64::from(is_wanted);
        is_wanted && profiler.begin().map_err(refuse).is_ok()
    }

    fn end_kernel(&mut self, context: u64, is_measuring: bool) -> Vec<Value> {
        match self.profilers.get_mut(&context) {
            Some(Some(profiler)) if is_measuring => profiler.end().map_err(refuse).unwrap_or_default(),
            _ => alloc::vec![Err(Gap::LeftOut); self.counters.unwrap_or(0)],
        }
    }
}

/// What the function with this name starts on the GPU.
fn work_of(function: &str) -> Option<Work> {
    let action = function.strip_prefix("cuda").or(function.strip_prefix("cu"))?;
    let kinds = [
        ("LaunchKernel", Work::Kernel),
        ("LaunchCooperativeKernel", Work::Kernel),
        ("GraphLaunch", Work::Graph),
        ("Memcpy", Work::Copy),
        ("Memset", Work::Copy),
    ];
    kinds.into_iter().find(|(start, _)| action.starts_with(start)).map(|(_, work)| work)
}

/// The entry into a call of the driver or the runtime, or the return from one.
struct Edge<'a> {
    call: &'a Call,
    name: &'a str,
    is_driver: bool,
    work: Option<Work>,
    declaration: Option<Declaration<'a>>,
}

impl<'a> Edge<'a> {
    /// # Safety
    /// `call` is CUPTI's account of the call.
    unsafe fn new(domain: u32, number: u32, call: &'a Call) -> Self {
        // SAFETY: the caller's promise.
        let name = unsafe { CStr::from_ptr(call.name) }.to_str().unwrap_or_default();
        let work = work_of(name).filter(|_| process::gpu_detail() > Detail::Off);
        let fields = if work == Some(Work::Kernel) { &b"text kernel,"[..] } else { b"" };
        let states = if domain == RUNTIME { &RUNTIME_STATES } else { &DRIVER_STATES };
        let declaration = states.get(number as usize).map(|state| Declaration {
            state,
            name: name.as_bytes(),
            fields,
            api: "cuda",
            result: "i32 result",
            ends_frame: false,
        });
        Self { call, name, is_driver: domain == DRIVER, work, declaration }
    }

    /// The request, if this launches a kernel in a pass that collects counters.
    fn counted(&self) -> Option<&'static Request> {
        counting().filter(|_| self.is_driver && self.work == Some(Work::Kernel))
    }

    fn enter(&self, thread: Thread, cupti: Cupti, nesting: &mut Nesting) {
        let mut kernel = String::new();
        if self.work == Some(Work::Kernel) {
            // SAFETY: a launch has its kernel's name, or null.
            kernel = unsafe { sys::c_string_at(self.call.kernel) };
        }
        if nesting.depth == 0 {
            // SAFETY: it reads only the kernel's name, which is alive.
            let memory = unsafe { Memory::cached() };
            let argument = |_| [kernel.as_ptr() as u64, kernel.len() as u64];
            nesting.launch = None;
            nesting.is_recorded =
                self.declaration.is_some_and(|own| own.enter(thread, memory, argument).is_some());
        }
        if let Some(work) = self.work
            && self.is_driver
            && (work == Work::Kernel || counting().is_none())
        {
            nesting.launch = Some(self.call.id);
            send(wire::Launch { id: self.call.id.into(), work }, kernel.as_bytes());
        }
        if let Some(request) = self.counted() {
            while IS_MEASURING.swap(true, Acquire) {
                guard::abandon_if_failed();
                sys::nap();
            }
            nesting.is_measuring =
                with_contexts(|contexts| contexts.begin_kernel(cupti, request, self.call.context, &kernel));
        }
        nesting.depth += 1;
    }

    fn leave(&self, thread: Thread, nesting: &mut Nesting) {
        nesting.depth -= 1;
        if let Some(id) = nesting.launch
            && self.counted().is_some()
        {
            let values =
                with_contexts(|contexts| contexts.end_kernel(self.call.context, nesting.is_measuring));
            IS_MEASURING.store(false, Release);
            send(wire::KernelCounts { launch: id.into(), is_last: true }, &to_bytes(&values));
        }
        if nesting.depth > 0 {
            return;
        }
        if let Some(declaration) = self.declaration
            && nesting.is_recorded
        {
            // SAFETY: CUPTI has just passed the result's address.
            let result = unsafe { Memory::cached() }.element(self.call.result, 0, 4);
            declaration.leave(thread, None, result.unwrap_or(0));
        }
        let may_have_samples = self.work.is_some() || self.name.contains("Synchronize");
        if may_have_samples && process::options().has(Options::KERNEL_SAMPLES) {
            with_contexts(Contexts::read_samples);
        }
    }

    fn follow(&self, thread: Thread, cupti: Cupti) {
        let mut nesting = CUDA_NESTING.get();
        if self.call.is_exit == 0 {
            self.enter(thread, cupti, &mut nesting);
        } else if nesting.depth > 0 {
            self.leave(thread, &mut nesting);
        }
        CUDA_NESTING.set(nesting);
    }
}

/// # Safety
/// `data` is CUPTI's account of that event: a context, a stream, and a description.
unsafe fn follow_resource(
    contexts: &mut Contexts,
    cupti: Cupti,
    event: u32,
    &[context, _, description]: &[u64; 3],
) {
    let is_sampled = process::options().has(Options::KERNEL_SAMPLES);
    // SAFETY: the caller's promise. A module's description is its id, the size of its code, and the code.
    unsafe {
        match event {
            CONTEXT_MADE if is_sampled => match PcSampler::start(cupti, context) {
                Ok(sampler) => {
                    contexts.samplers.insert(context, sampler);
                }
                Err(failure) => refuse(failure),
            },
            MODULE_LOADED if is_sampled => {
                let [_, bytes, code] = *(description as *const [u64; 3]);
                contexts.modules.add(&cupti, core::slice::from_raw_parts(code as *const u8, bytes as usize));
            }
            CONTEXT_ENDING => {
                contexts.read_samples();
                contexts.samplers.remove(&context);
                contexts.profilers.remove(&context);
            }
            _ => {}
        }
    }
}

unsafe extern "C" fn callback(_: u64, domain: u32, number: u32, data: u64) {
    let _errno = KeepErrno::new();
    let Some(&cupti) = CUPTI.get() else { return };
    // SAFETY: the data is what CUPTI gives for that domain.
    with_thread(|thread| unsafe {
        match domain {
            _ if CUDA_NESTING.get().is_busy => {}
            RESOURCE => {
                with_contexts(|contexts| follow_resource(contexts, cupti, number, &*(data as *const _)))
            }
            _ => Edge::new(domain, number, &*(data as *const _)).follow(thread, cupti),
        }
    });
}

extern "C" fn at_exit() {
    if let Some(cupti) = CUPTI.get().filter(|_| IS_OWNER.load(Relaxed)) {
        with_thread(|_| with_contexts(Contexts::read_samples));
        if counting().is_none() {
            guard::run(|| activity::flush(cupti));
        }
    }
}

/// CUDA does not survive a fork.
pub fn forget_parent() {
    IS_OWNER.store(false, Relaxed);
}

fn start() -> Result<(), Failure> {
    let opened = Cupti::open()?;
    let mut subscriber = 0u64;
    let cupti = CUPTI.get_or_try(|| Some(opened)).unwrap_or(&opened);
    if let Some(request) = process::request().filter(|_| counting().is_none()) {
        let waves = Counter::new(
            cupti::WAVES,
            "",
            "How many times the largest launch fills the GPU",
            Category::Work,
            RollUp::Most,
        );
        let later = request
            .names
            .iter()
            .filter(|name| cupti::is_its_name(name))
            .map(|name| Counter::new(name, "", "", Category::Work, RollUp::Own));
        send(
            wire::KernelCounters { collected: 1 },
            [waves].into_iter().chain(later).map(|counter| counter.to_line()).collect::<String>().as_bytes(),
        );
    }
    IS_OWNER.store(true, Relaxed);
    // SAFETY: each callback has the type that is wanted, and the probe is never unloaded.
    unsafe {
        cupti.call("cuptiSubscribe", [&raw mut subscriber as u64, callback as *const () as u64, 0])?;
        for domain in [DRIVER, RUNTIME, RESOURCE] {
            cupti.call("cuptiEnableDomain", [1, subscriber, domain.into()])?;
        }
        libc::atexit(at_exit);
    }
    if counting().is_none() && process::gpu_detail() > Detail::Off { activity::start(cupti) } else { Ok(()) }
}

/// The driver calls this as it starts.
#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn InitializeInjection() -> i32 {
    let _errno = KeepErrno::new();
    guard::run(|| {
        if process::has_recorder() && CUPTI.get().is_none() {
            start().unwrap_or_else(refuse);
        }
    });
    1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn launches_are_known_in_the_runtime_and_in_the_driver() {
        let names =
            ["cudaLaunchKernel", "cuLaunchKernelEx", "cuMemcpyHtoD_v2", "cudaGraphLaunch", "cudaMalloc"];
        assert_eq!(
            names.map(work_of),
            [Some(Work::Kernel), Some(Work::Kernel), Some(Work::Copy), Some(Work::Graph), None]
        );
    }
}
