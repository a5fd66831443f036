//! CUDA's calls and contexts, by CUPTI's callbacks.
//!
//! Counters disturb a kernel's time, so a profile's first pass takes only the timeline, and later ones only counters.

use super::{activity, tell};
use crate::core::declared::Declaration;
use crate::core::sys::{self, KeepErrno, Lock, Once};
use crate::core::thread::{Thread, with_thread};
use crate::core::{memory, process};
use alloc::collections::BTreeMap;
use alloc::string::String;
use core::ffi::{CStr, c_char};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicU64};
use framelight_gpu_queries::cupti::{
    self, Cupti, Failure, KernelProfiler, Modules, PcSampler, Stall, text_at,
};
use framelight_gpu_queries::{Category, Counter, Gap, Request, RollUp, to_bytes};
use framelight_wire::compute::{Step, launch};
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
static STATES: [[AtomicU64; MOST_FUNCTIONS]; 2] =
    [const { [const { AtomicU64::new(0) }; MOST_FUNCTIONS] }; 2];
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
pub struct Nesting {
    depth: u32,
    is_recorded: bool,
    is_measuring: bool,
    /// CUPTI is working for the probe, and may call the driver.
    is_busy: bool,
    /// The id that the recorder knows the launch by, once there is one.
    launch: Option<u32>,
}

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
    tell(Step::Refusal, [], alloc::format!("CUDA cannot be measured in full: {failure}").as_bytes());
}

fn counting() -> Option<&'static Request> {
    process::request()
        .filter(|request| !request.is_first && request.names.iter().any(|name| cupti::is_its_name(name)))
}

/// Whatever the driver is called for meanwhile is not looked at.
fn with_contexts<R>(thread: Thread, action: impl FnOnce(&mut Contexts) -> R) -> R {
    thread.with_cuda(|nesting| nesting.is_busy = true);
    let result = CONTEXTS.with(action);
    thread.with_cuda(|nesting| nesting.is_busy = false);
    result
}

impl Contexts {
    fn read_samples(&mut self) {
        let report = |Stall { function, line, reason, samples }: Stall| {
            let (file, line) = line.map_or(("", 0), |(file, line)| (file, *line));
            tell(Step::Stall, [samples.into(), line.into()], [function, file, reason].join("\0").as_bytes());
        };
        self.samplers
            .values_mut()
            .for_each(|sampler| sampler.read(&self.modules, report).unwrap_or_else(refuse));
    }

    /// Returns whether the kernel is being measured.
    fn begin_kernel(&mut self, cupti: Cupti, request: &Request, context: u64, name: &str) -> bool {
        // SAFETY: the profiler is dropped when its context is about to end.
        let open =
            || unsafe { KernelProfiler::open(cupti, context, &request.names, refuse) }.map_err(refuse).ok();
        let Some(profiler) = self.profilers.entry(context).or_insert_with(open) else { return false };
        let count = *self.counters.get_or_insert_with(|| {
            tell(
                Step::Counters,
                [profiler.counters.len() as u64],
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
}

fn launch_kind(function: &str) -> Option<u64> {
    let action = function.strip_prefix("cuda").or(function.strip_prefix("cu"))?;
    let kinds = [
        ("LaunchKernel", launch::KERNEL),
        ("LaunchCooperativeKernel", launch::KERNEL),
        ("GraphLaunch", launch::GRAPH),
        ("Memcpy", launch::COPY),
        ("Memset", launch::COPY),
    ];
    kinds.into_iter().find(|(start, _)| action.starts_with(start)).map(|(_, kind)| kind)
}

/// # Safety
/// It is CUPTI's account of the call.
unsafe fn follow_call(thread: Thread, cupti: Cupti, domain: u32, number: u32, call: &Call) {
    // SAFETY: the caller's promise.
    let name = unsafe { CStr::from_ptr(call.name) }.to_str().unwrap_or_default();
    let kind = launch_kind(name).filter(|_| process::gpu_detail() > Detail::Off);
    let mut nesting = thread.with_cuda(|nesting| *nesting);
    let fields = if kind == Some(launch::KERNEL) { &b"text kernel,"[..] } else { b"" };
    let declaration = STATES[usize::from(domain == RUNTIME)].get(number as usize).map(|state| Declaration {
        state,
        name: name.as_bytes(),
        fields,
        api: "cuda",
        result: "i32 result",
    });
    let measuring = counting().filter(|_| domain == DRIVER && kind == Some(launch::KERNEL));
    if call.is_exit == 0 {
        let kernel =
            // SAFETY: a launch has its kernel's name, or null.
            if kind == Some(launch::KERNEL) { unsafe { text_at(call.kernel) } } else { String::new() };
        if nesting.depth == 0 {
            nesting.launch = None;
            nesting.is_recorded = declaration
                .and_then(|own| own.enter(thread, None, |_| [kernel.as_ptr() as u64, kernel.len() as u64]))
                .is_some();
        }
        if let Some(kind) =
            kind.filter(|&kind| domain == DRIVER && (kind == launch::KERNEL || counting().is_none()))
        {
            nesting.launch = Some(call.id);
            tell(Step::Launch, [call.id.into(), kind], kernel.as_bytes());
        }
        if let Some(request) = measuring {
            while IS_MEASURING.swap(true, Acquire) {
                sys::nap();
            }
            nesting.is_measuring = with_contexts(thread, |contexts| {
                contexts.begin_kernel(cupti, request, call.context, &kernel)
            });
        }
        nesting.depth += 1;
    } else if nesting.depth > 0 {
        nesting.depth -= 1;
        if let Some(id) = measuring.and(nesting.launch) {
            let values = with_contexts(thread, |contexts| {
                let profiler = contexts
                    .profilers
                    .get_mut(&call.context)
                    .and_then(Option::as_mut)
                    .filter(|_| nesting.is_measuring);
                profiler.map_or_else(
                    || alloc::vec![Err(Gap::LeftOut); contexts.counters.unwrap_or(0)],
                    |profiler| profiler.end().map_err(refuse).unwrap_or_default(),
                )
            });
            IS_MEASURING.store(false, Release);
            tell(Step::Counts, [id.into(), 1], &to_bytes(&values));
        }
        if nesting.depth == 0 {
            declaration
                .filter(|_| nesting.is_recorded)
                .inspect(|own| own.leave(thread, None, memory::element(call.result, 0, 4).unwrap_or(0)));
            (process::options().has(Options::KERNEL_SAMPLES)
                && (kind.is_some() || name.contains("Synchronize")))
            .then(|| with_contexts(thread, Contexts::read_samples));
        }
    }
    thread.with_cuda(|own| *own = nesting);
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
            CONTEXT_MADE if is_sampled => contexts
                .samplers
                .extend(PcSampler::start(cupti, context).map_err(refuse).map(|sampler| (context, sampler))),
            MODULE_LOADED if is_sampled => {
                let [_, bytes, code] = *(description as *const [u64; 3]);
                contexts.modules.add(&cupti, core::slice::from_raw_parts(code as *const u8, bytes as usize));
            }
            CONTEXT_ENDING => {
                contexts.read_samples();
                drop((contexts.samplers.remove(&context), contexts.profilers.remove(&context)));
            }
            _ => {}
        }
    }
}

unsafe extern "C" fn callback(_: u64, domain: u32, number: u32, data: u64) {
    let (_errno, Some(&cupti)) = (KeepErrno::new(), CUPTI.get()) else { return };
    // SAFETY: the data is what CUPTI gives for that domain.
    with_thread(|thread, _| unsafe {
        match domain {
            _ if thread.with_cuda(|nesting| nesting.is_busy) => {}
            RESOURCE => with_contexts(thread, |contexts| {
                follow_resource(contexts, cupti, number, &*(data as *const _))
            }),
            _ => follow_call(thread, cupti, domain, number, &*(data as *const _)),
        }
    });
}

extern "C" fn at_exit() {
    if let Some(cupti) = CUPTI.get().filter(|_| IS_OWNER.load(Relaxed)) {
        with_thread(|thread, _| with_contexts(thread, Contexts::read_samples));
        counting().is_none().then(|| activity::flush(cupti));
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
        tell(
            Step::Counters,
            [1],
            [waves].into_iter().chain(later).map(|counter| counter.to_line()).collect::<String>().as_bytes(),
        );
    }
    IS_OWNER.store(true, Relaxed);
    // SAFETY: each callback has the type that is wanted, and the probe is never unloaded.
    unsafe {
        cupti.call("cuptiSubscribe", [&raw mut subscriber as u64, callback as *const () as u64, 0])?;
        [DRIVER, RUNTIME, RESOURCE]
            .into_iter()
            .try_for_each(|domain| cupti.call("cuptiEnableDomain", [1, subscriber, domain.into()]))?;
        libc::atexit(at_exit);
    }
    if counting().is_none() && process::gpu_detail() > Detail::Off { activity::start(cupti) } else { Ok(()) }
}

/// The driver calls this as it starts.
#[unsafe(no_mangle)]
extern "C" fn InitializeInjection() -> i32 {
    let _errno = KeepErrno::new();
    if process::has_recorder() && CUPTI.get().is_none() {
        start().unwrap_or_else(refuse);
    }
    1
}
