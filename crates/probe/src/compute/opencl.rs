//! The probe as an OpenCL layer. Each command's event gives its time on the device.
//!
//! Every argument of OpenCL is an integer or a pointer, so one shim that passes on the most words that any
//! function takes serves them all. The words that a caller did not pass are never used.

use super::opencl_functions::SHIMS;
use super::{stream_of, tell};
use crate::core::declared::Declaration;
use crate::core::sys::KeepErrno;
use crate::core::thread::{Marker, Thread};
use crate::core::{marks, memory, process};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use framelight_wire::clock::monotonic_ns;
use framelight_wire::compute::{Step, launch};

const ENTRIES: usize = 149;
pub type Words = [u64; 14];
pub type Function =
    unsafe extern "C" fn(u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64, u64) -> u64;

const GET_KERNEL_INFO: usize = 39;
const RETAIN_EVENT: usize = 43;
const RELEASE_EVENT: usize = 44;
const GET_EVENT_PROFILING_INFO: usize = 45;
const SET_EVENT_CALLBACK: usize = 81;
const QUEUE_PROPERTIES: u64 = 0x1093;
const PROFILING_ENABLE: u64 = 1 << 1;
const KERNEL_FUNCTION_NAME: u64 = 0x1190;
const COMMAND_QUEUED: u64 = 0x1280;
const LAYER_API_VERSION: u32 = 0x4240;
const INVALID_VALUE: i32 = -30;

static BELOW: [AtomicUsize; ENTRIES] = [const { AtomicUsize::new(0) }; ENTRIES];
static STATES: [AtomicU64; ENTRIES] = [const { AtomicU64::new(0) }; ENTRIES];
/// Apart from CUDA's ids, which have 32 bits.
static LAUNCHES: AtomicU64 = AtomicU64::new(1 << 32);
static AWAITED: AtomicU64 = AtomicU64::new(0);

macro_rules! functions {
    ($($place:literal $name:ident $fields:literal $result:literal;)*) => {
        pub const SHIMS: &[(usize, super::opencl::Function)] = &[$(($place, {
            unsafe extern "C" fn shim(a: u64, b: u64, c: u64, d: u64, e: u64, f: u64, g: u64, h: u64, i: u64, j: u64, k: u64, l: u64, m: u64, n: u64) -> u64 {
                // SAFETY: the program is calling that function.
                unsafe { super::opencl::intercept($place, &[stringify!($name), $fields, $result], [a, b, c, d, e, f, g, h, i, j, k, l, m, n]) }
            }
            shim
        }),)*];
    };
}
pub(super) use functions;

/// # Safety
/// The words are valid arguments of the function at that place.
unsafe fn below(place: usize, words: &[u64]) -> u64 {
    let [a, b, c, d, e, f, g, h, i, j, k, l, m, n] =
        core::array::from_fn(|index| words.get(index).copied().unwrap_or(0));
    // SAFETY: the caller's promise, and the loader's table has the function or null.
    unsafe {
        core::mem::transmute::<usize, Option<Function>>(BELOW[place].load(Relaxed))
            .map_or(INVALID_VALUE as u64, |function| function(a, b, c, d, e, f, g, h, i, j, k, l, m, n))
    }
}

struct Command {
    step: Step,
    id: u64,
    stream: u64,
    queued_ns: u64,
}

/// The device's clock is tied to the capture's by the moment at which the command was queued.
unsafe extern "C" fn complete(event: u64, status: i32, command: Box<Command>) {
    let _errno = KeepErrno::new();
    let Command { step, id, stream, queued_ns } = *command;
    // SAFETY: the layer holds the event, and each answer has a word.
    unsafe {
        let stamp = |which, mut ns: u64| {
            (below(GET_EVENT_PROFILING_INFO, &[event, COMMAND_QUEUED + which, 8, &raw mut ns as u64]) as i32
                == 0)
                .then_some(ns)
        };
        if let (0, [Some(queued), Some(start), Some(end)]) = (status, [0, 2, 3].map(|which| stamp(which, 0)))
        {
            tell(
                step,
                [
                    id,
                    stream,
                    queued_ns + start.saturating_sub(queued),
                    queued_ns + end.saturating_sub(queued),
                ],
                &[],
            );
        }
        below(RELEASE_EVENT, &[event]);
    }
    AWAITED.fetch_sub(1, Relaxed);
}

/// # Safety
/// The words are valid arguments of that function, which is named `clEnqueue` and then `what`.
unsafe fn enqueue(place: usize, what: &str, event_place: usize, mut words: Words) -> u64 {
    let is_kernel = matches!(what, "NDRangeKernel" | "Task");
    let mut own_event = 0u64;
    let mut name = [0u8; 1024];
    let is_own = words[event_place] == 0;
    if is_own {
        words[event_place] = &raw mut own_event as u64;
    }
    // SAFETY: the caller's promise. A command that was queued has an event, and the name has as much room as it is told.
    unsafe {
        let queued_ns = monotonic_ns();
        let result = below(place, &words);
        let _errno = KeepErrno::new();
        let event = if is_own { own_event } else { (words[event_place] as *const u64).read() };
        // Those that map give a pointer.
        if if what.starts_with("Map") { result == 0 } else { result as i32 != 0 } {
            return result;
        }
        (!is_own).then(|| below(RETAIN_EVENT, &[event]));
        is_kernel.then(|| {
            below(
                GET_KERNEL_INFO,
                &[words[1], KERNEL_FUNCTION_NAME, name.len() as u64, name.as_mut_ptr() as u64],
            )
        });
        let name =
            name.split(|&byte| byte == 0).next().filter(|name| !name.is_empty()).unwrap_or(what.as_bytes());
        let id = LAUNCHES.fetch_add(1, Relaxed);
        let (kind, step) =
            if is_kernel { (launch::KERNEL, Step::KernelDone) } else { (launch::COPY, Step::CopyDone) };
        tell(Step::Launch, [id, kind], name);
        if id == 1 << 32 {
            extern "C" fn await_events() {
                marks::poll_briefly(|| AWAITED.load(Relaxed) == 0);
            }
            libc::atexit(await_events);
        }
        AWAITED.fetch_add(1, Relaxed);
        let command =
            Box::into_raw(Box::new(Command { step, id, stream: stream_of([words[0], 0]), queued_ns }));
        if below(SET_EVENT_CALLBACK, &[event, 0, complete as *const () as u64, command as u64]) as i32 != 0 {
            complete(event, INVALID_VALUE, Box::from_raw(command));
        }
        result
    }
}

/// A list of a queue's properties, with profiling turned on.
fn with_profiling(list: u64) -> Vec<u64> {
    let pairs = (0..).map_while(|pair| {
        memory::element(list, 2 * pair, 8).filter(|&key| key != 0).zip(memory::element(list, 2 * pair + 1, 8))
    });
    let flags = pairs.clone().find(|&(key, _)| key == QUEUE_PROPERTIES).map_or(0, |(_, flags)| flags);
    pairs
        .filter(|&(key, _)| key != QUEUE_PROPERTIES)
        .flat_map(<[u64; 2]>::from)
        .chain([QUEUE_PROPERTIES, flags | PROFILING_ENABLE, 0])
        .collect()
}

/// # Safety
/// The program is calling the function at that place, with these words.
#[inline(never)]
pub unsafe fn intercept(place: usize, &[name, fields, result]: &[&str; 3], mut words: Words) -> u64 {
    let mut marker = Marker::new();
    // SAFETY: the caller's promise. A changed list of properties outlives the call.
    unsafe {
        let Some(thread) = Thread::begin_call(&mut marker) else { return below(place, &words) };
        let declaration = Declaration {
            state: &STATES[place],
            name: name.as_bytes(),
            fields: fields.as_bytes(),
            api: "opencl",
            result,
        };
        let entered = declaration.enter(thread, None, |index| [words[index], 0]);
        let moves = |what: &&str| {
            ["NDRange", "Task", "Read", "Write", "Copy", "Fill", "Map", "Unmap", "Migrate", "SVMMem"]
                .iter()
                .any(|start| what.starts_with(start))
        };
        let answer = match (
            name,
            name.strip_prefix("clEnqueue")
                .filter(moves)
                .zip(fields.split(',').position(|field| field == "address event")),
        ) {
            _ if process::gpu_detail() == framelight_wire::tracepoint::Detail::Off => below(place, &words),
            (_, Some((what, event_place))) => enqueue(place, what, event_place, words),
            ("clCreateCommandQueue", _) => {
                below(place, &[words[0], words[1], words[2] | PROFILING_ENABLE, words[3]])
            }
            ("clCreateCommandQueueWithProperties", _) => {
                let list = with_profiling(words[2]);
                words[2] = list.as_ptr() as u64;
                below(place, &words)
            }
            _ => below(place, &words),
        };
        entered.inspect(|_| declaration.leave(thread, None, answer));
        thread.end_call();
        answer
    }
}

#[unsafe(no_mangle)]
extern "C" fn clGetLayerInfo(
    name: u32,
    room: usize,
    value: Option<&mut u32>,
    size: Option<&mut usize>,
) -> i32 {
    if name != LAYER_API_VERSION || value.is_some() && room < 4 {
        return INVALID_VALUE;
    }
    value.into_iter().for_each(|value| *value = 100);
    size.into_iter().for_each(|size| *size = 4);
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn clInitLayer(
    count: u32,
    next: *const usize,
    own_count: &mut u32,
    own: &mut *const usize,
) -> i32 {
    // SAFETY: the loader's table has that many entries.
    let next = unsafe { core::slice::from_raw_parts(next, ENTRIES.min(count as usize)) };
    // A second copy of the loader would otherwise get a layer that calls the first one's table.
    let is_first = BELOW[0].load(Relaxed) == 0 && process::has_recorder();
    let table = Box::leak(Box::<[usize]>::from(next));
    for &(place, shim) in
        SHIMS.iter().filter(|&&(place, _)| is_first && next.get(place).is_some_and(|&function| function != 0))
    {
        BELOW[place].store(core::mem::replace(&mut table[place], shim as usize), Relaxed);
    }
    process::request().inspect(|_| tell(Step::Counters, [0], &[]));
    *own_count = table.len() as u32;
    *own = table.as_ptr();
    0
}
