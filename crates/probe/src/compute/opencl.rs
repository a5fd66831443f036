//! The probe as an OpenCL layer. Each command's event gives its time on the device.
//!
//! Every argument of OpenCL is an integer or a pointer, so one shim that passes on the most words that any
//! function takes serves them all. The words that a caller did not pass are never used.

use super::opencl_functions::SHIMS;
use super::{send, stream_of};
use crate::core::declared::Declaration;
use crate::core::memory::Memory;
use crate::core::sys::KeepErrno;
use crate::core::thread::{Marker, Thread};
use crate::core::{guard, marks, process};
use alloc::boxed::Box;
use alloc::vec::Vec;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicU64, AtomicUsize};
use framelight_wire::clock::monotonic_ns;
use framelight_wire::compute::{Completion, KernelCounters, Launch, Work};
use framelight_wire::tracepoint::Detail;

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
const COMMAND_START: u64 = 0x1282;
const COMMAND_END: u64 = 0x1283;
const LAYER_API_VERSION: u32 = 0x4240;
const INVALID_VALUE: i32 = -30;

static BELOW: [AtomicUsize; ENTRIES] = [const { AtomicUsize::new(0) }; ENTRIES];
static STATES: [AtomicU64; ENTRIES] = [const { AtomicU64::new(0) }; ENTRIES];
/// The ids of launches begin above CUDA's, which have 32 bits.
const FIRST_LAUNCH: u64 = 1 << 32;
static LAUNCHES: AtomicU64 = AtomicU64::new(FIRST_LAUNCH);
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
    work: Work,
    id: u64,
    stream: u64,
    queued_ns: u64,
}

/// The device's clock is tied to the capture's by the moment at which the command was queued.
unsafe extern "C" fn complete(event: u64, status: i32, command: Box<Command>) {
    let _errno = KeepErrno::new();
    let Command { work, id, stream, queued_ns } = *command;
    let device_ns = |moment: u64| {
        let mut ns = 0u64;
        // SAFETY: the layer holds the event, and the answer has a word.
        let status = unsafe { below(GET_EVENT_PROFILING_INFO, &[event, moment, 8, &raw mut ns as u64]) };
        (status as i32 == 0).then_some(ns)
    };
    if status == 0
        && let [Some(queued), Some(start), Some(end)] =
            [COMMAND_QUEUED, COMMAND_START, COMMAND_END].map(device_ns)
    {
        let start_ns = queued_ns + start.saturating_sub(queued);
        let end_ns = queued_ns + end.saturating_sub(queued);
        send(Completion { launch: id, work, stream, start_ns, end_ns }, &[]);
    }
    // SAFETY: this is the layer's own reference.
    unsafe { below(RELEASE_EVENT, &[event]) };
    AWAITED.fetch_sub(1, Relaxed);
}

extern "C" fn await_events() {
    marks::poll_briefly(|| AWAITED.load(Relaxed) == 0);
}

/// Reports a launch, and has the driver call [`complete`] once it has run.
///
/// # Safety
/// `words` have just queued a command that is named `clEnqueue` and then `what`, and the layer holds its event.
unsafe fn follow(what: &str, words: &Words, event: u64, queued_ns: u64) {
    let work = if matches!(what, "NDRangeKernel" | "Task") { Work::Kernel } else { Work::Copy };
    let mut name = [0u8; 1024];
    if work == Work::Kernel {
        // SAFETY: the caller's promise, and the name has as much room as the driver is told.
        unsafe {
            below(
                GET_KERNEL_INFO,
                &[words[1], KERNEL_FUNCTION_NAME, name.len() as u64, name.as_mut_ptr() as u64],
            )
        };
    }
    let name =
        name.split(|&byte| byte == 0).next().filter(|name| !name.is_empty()).unwrap_or(what.as_bytes());
    let id = LAUNCHES.fetch_add(1, Relaxed);
    send(Launch { id, work }, name);
    let command = Box::into_raw(Box::new(Command { work, id, stream: stream_of([words[0], 0]), queued_ns }));
    AWAITED.fetch_add(1, Relaxed);
    // SAFETY: the caller's promise. The probe is never unloaded, and the box is freed once.
    unsafe {
        if id == FIRST_LAUNCH {
            libc::atexit(await_events);
        }
        if below(SET_EVENT_CALLBACK, &[event, 0, complete as *const () as u64, command as u64]) as i32 != 0 {
            complete(event, INVALID_VALUE, Box::from_raw(command));
        }
    }
}

/// Calls the function with an event, whether or not the program asks for one.
///
/// # Safety
/// The words are valid arguments of that function, which is named `clEnqueue` and then `what`.
unsafe fn enqueue(place: usize, what: &str, event_position: usize, mut words: Words) -> u64 {
    let mut own_event = 0u64;
    let programs_event = words[event_position];
    if programs_event == 0 {
        words[event_position] = &raw mut own_event as u64;
    }
    let queued_ns = monotonic_ns();
    // SAFETY: the caller's promise.
    let result = unsafe { below(place, &words) };
    // Those that map give a pointer, and the others a status.
    let has_failed = if what.starts_with("Map") { result == 0 } else { result as i32 != 0 };
    if has_failed {
        return result;
    }
    let _errno = KeepErrno::new();
    // SAFETY: a command that was queued has an event.
    guard::run(|| unsafe {
        let event = (words[event_position] as *const u64).read();
        if programs_event != 0 {
            below(RETAIN_EVENT, &[event]);
        }
        follow(what, &words, event, queued_ns);
    });
    result
}

/// For a command that gives the device work: its name after `clEnqueue`, and the position of its event.
fn timed_command<'a>(name: &'a str, fields: &str) -> Option<(&'a str, usize)> {
    const TIMED: [&str; 10] =
        ["NDRange", "Task", "Read", "Write", "Copy", "Fill", "Map", "Unmap", "Migrate", "SVMMem"];
    let what =
        name.strip_prefix("clEnqueue").filter(|what| TIMED.iter().any(|start| what.starts_with(start)))?;
    Some((what, fields.split(',').position(|field| field == "address event")?))
}

/// A list of a queue's properties, with profiling turned on.
fn with_profiling(list: u64) -> Vec<u64> {
    let word = |place| Memory::CHECKED.element(list, place, 8);
    let mut changed = Vec::new();
    let mut flags = 0;
    for (key, value) in (0..).map_while(|pair| word(2 * pair).filter(|&key| key != 0).zip(word(2 * pair + 1)))
    {
        if key == QUEUE_PROPERTIES {
            flags = value;
        } else {
            changed.extend([key, value]);
        }
    }
    changed.extend([QUEUE_PROPERTIES, flags | PROFILING_ENABLE, 0]);
    changed
}

/// Calls the function, with what it takes to time the device's work.
///
/// # Safety
/// The words are valid arguments of the function at that place, which has this name and these fields.
unsafe fn call_timed(place: usize, name: &str, fields: &str, mut words: Words) -> u64 {
    if let Some((what, event_position)) = timed_command(name, fields) {
        // SAFETY: the caller's promise.
        return unsafe { enqueue(place, what, event_position, words) };
    }
    let mut properties = None;
    match name {
        "clCreateCommandQueue" => words[2] |= PROFILING_ENABLE,
        "clCreateCommandQueueWithProperties" => properties = guard::run(|| with_profiling(words[2])),
        _ => {}
    }
    if let Some(properties) = &properties {
        words[2] = properties.as_ptr() as u64;
    }
    // SAFETY: the caller's promise, and a changed list of properties outlives the call.
    unsafe { below(place, &words) }
}

/// # Safety
/// The program is calling the function at that place, with these words.
#[inline(never)]
pub unsafe fn intercept(place: usize, &[name, fields, result]: &[&str; 3], words: Words) -> u64 {
    let mut marker = Marker::new();
    // SAFETY: the caller's promise.
    let Some(thread) = Thread::begin_call(&mut marker) else { return unsafe { below(place, &words) } };
    let declaration = Declaration {
        state: &STATES[place],
        name: name.as_bytes(),
        fields: fields.as_bytes(),
        api: "opencl",
        result,
        ends_frame: false,
    };
    let entered =
        guard::run(|| declaration.enter(thread, Memory::CHECKED, |index| [words[index], 0])).flatten();
    let is_timed = guard::run(process::gpu_detail).is_some_and(|detail| detail > Detail::Off);
    // SAFETY: the caller's promise.
    let answer =
        unsafe { if is_timed { call_timed(place, name, fields, words) } else { below(place, &words) } };
    if entered.is_some() {
        guard::run(|| declaration.leave(thread, None, answer));
    }
    thread.end_call();
    answer
}

#[cfg_attr(not(test), unsafe(no_mangle))]
extern "C" fn clGetLayerInfo(
    name: u32,
    room: usize,
    value: Option<&mut u32>,
    size: Option<&mut usize>,
) -> i32 {
    if name != LAYER_API_VERSION || value.is_some() && room < 4 {
        return INVALID_VALUE;
    }
    if let Some(value) = value {
        *value = 100;
    }
    if let Some(size) = size {
        *size = 4;
    }
    0
}

#[cfg_attr(not(test), unsafe(no_mangle))]
unsafe extern "C" fn clInitLayer(
    count: u32,
    next: *const usize,
    own_count: &mut u32,
    own: &mut *const usize,
) -> i32 {
    // SAFETY: the loader's table has that many entries.
    let next = unsafe { core::slice::from_raw_parts(next, ENTRIES.min(count as usize)) };
    let table = guard::run(|| own_table(next)).unwrap_or(next);
    *own_count = table.len() as u32;
    *own = table.as_ptr();
    0
}

/// A copy of the table of the layer below, with a shim in place of each function.
fn own_table(next: &[usize]) -> &'static [usize] {
    let table = Box::leak(Box::<[usize]>::from(next));
    // A second copy of the loader would otherwise get a layer that calls the first one's table.
    if BELOW[0].load(Relaxed) == 0 && process::has_recorder() {
        for &(place, shim) in SHIMS {
            if let Some(function) = table.get_mut(place).filter(|function| **function != 0) {
                BELOW[place].store(*function, Relaxed);
                *function = shim as usize;
            }
        }
    }
    if process::request().is_some() {
        send(KernelCounters { collected: 0 }, &[]);
    }
    table
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::address;

    #[test]
    fn profiling_is_added_to_a_queues_properties_and_the_rest_are_kept() {
        assert_eq!(with_profiling(0), [QUEUE_PROPERTIES, 2, 0]);
        let given = [QUEUE_PROPERTIES, 1, 0x1094, 0, 0];
        assert_eq!(with_profiling(address(&given)), [0x1094, 0, QUEUE_PROPERTIES, 3, 0]);
    }

    #[test]
    fn only_commands_that_give_the_device_work_are_timed() {
        let fields = "address queue,address event_wait_list,address event,";
        assert_eq!(timed_command("clEnqueueReadBuffer", fields), Some(("ReadBuffer", 2)));
        assert_eq!(timed_command("clEnqueueMarker", fields), None);
    }
}
