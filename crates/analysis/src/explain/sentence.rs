//! Says in one sentence why a frame was slow. Names from the program are in backticks.

use super::blame::{Blame, Waiter};
use super::compiled::Compiled;
use super::guilty_calls::GuiltyCalls;
use super::place::Place;
use crate::cause::Cause;
use crate::frames::Frame;
use crate::threads::is_idle_wait;
use crate::threads::runtimes::switch_for_names;
use crate::threads::samples::covers_whole_run;
use crate::units::{bytes, counted, duration, number};
use framelight_capture::{Facts, FrameNumber, Symbol, ThreadId, Wait, WaitKind, WaitRole};

/// A longer chain is cut down to its two ends.
const MOST_WAITERS: usize = 3;
/// A name is cut to this many characters, since a C++ function's can fill a screen.
const LONGEST_NAME: usize = 80;

/// What is known besides the blame.
#[derive(Default)]
pub struct Details<'a> {
    pub calls: Option<&'a GuiltyCalls>,
    pub compiled: Option<&'a Compiled>,
    /// The earlier frame that the GPU was still busy with.
    pub gpu_frame: Option<FrameNumber>,
}

pub(crate) fn quoted(name: &str) -> String {
    let mut text: String =
        name.chars().take(LONGEST_NAME).map(|letter| if letter == '`' { '\'' } else { letter }).collect();
    if name.chars().count() > LONGEST_NAME {
        text.push('…');
    }
    format!("`{text}`")
}

/// The end of a path says most, so a long one loses its start.
fn quoted_path(path: &str) -> String {
    let surplus = path.chars().count().saturating_sub(LONGEST_NAME);
    if surplus == 0 {
        quoted(path)
    } else {
        quoted(&format!("…{}", path.chars().skip(surplus + 1).collect::<String>()))
    }
}

/// Names a thread so that it can be told from `previous`, the thread that was named just before it.
fn thread_name(facts: &Facts, thread: ThreadId, previous: ThreadId) -> String {
    let name = facts.threads.get(&thread);
    let mut text = match name {
        Some(name) if thread == previous || Some(name) != facts.threads.get(&previous) => quoted(name),
        Some(name) if thread.pid != previous.pid => quoted(name),
        Some(name) => format!("{} ({})", quoted(name), thread.tid),
        None => thread.tid.to_string(),
    };
    if thread.pid != previous.pid {
        text += &format!(" of process {}", thread.pid);
    }
    text
}

fn short_function(symbol: &Symbol) -> String {
    // A C++ or Java function's parameters are left to the stack.
    let label = symbol.label();
    let name = label.replace("(anonymous namespace)::", "");
    match name.split_once('(') {
        Some((bare, _)) if !bare.is_empty() && !bare.ends_with("operator") => quoted(bare),
        _ => quoted(&name),
    }
}

impl Place {
    /// Such as " in `load` (assets.c:12)". It is empty if the place is not known.
    pub fn clause(&self) -> String {
        place_clause(self)
    }
}

fn place_clause(place: &Place) -> String {
    let Some(function) = place.function() else { return String::new() };
    let mut text = match (&function.function, function.offset) {
        (None, None) if function.library == Symbol::GENERATED => " in generated code".into(),
        (None, None) => return String::new(),
        _ => format!(" in {}", short_function(function)),
    };
    match (function.file.as_ref().and_then(|file| file.rsplit(['/', '\\']).next()), function.line) {
        (Some(file), Some(line)) => text += &format!(" ({file}:{line})"),
        _ if function.function.is_some() && function.library != Symbol::GENERATED => {
            text += &format!(" ({})", function.library)
        }
        _ => {}
    }
    if let Some((caller, is_direct)) = place.caller() {
        let relation = if is_direct { "called from" } else { "under" };
        text += &format!(", {relation} {}", short_function(caller));
    }
    text
}

/// Such as "waited on a semaphore".
pub fn waiting_phrase(wait: &Wait, variable: Option<&str>) -> String {
    let object = wait.object.as_deref().map(quoted_path);
    let on = |kind: &str| match variable {
        Some(variable) => format!("waited on the {kind} {}", quoted(variable)),
        None => format!("waited on a {kind}"),
    };
    match (wait.kind, object) {
        (WaitKind::Mutex, _) => on("mutex"),
        (WaitKind::Rwlock, _) => on("read-write lock"),
        (WaitKind::Condition, _) => on("condition variable"),
        (WaitKind::Semaphore, _) => on("semaphore"),
        (WaitKind::Barrier, _) => on("barrier"),
        (WaitKind::Futex, _) => on("futex"),
        (WaitKind::Join, _) => "waited for a thread to end".into(),
        (WaitKind::Child, _) => "waited for a child process to end".into(),
        (WaitKind::Start, _) => "waited to be started".into(),
        (WaitKind::Sleep, _) => "slept".into(),
        (WaitKind::Poll, _) if wait.role == WaitRole::DisplayEvent => "waited for the display server".into(),
        (WaitKind::Poll, Some(object)) => format!("waited for data on {object}"),
        (WaitKind::Poll, None) => "waited for events".into(),
        (WaitKind::Read, object) => format!("waited to read {}", object.as_deref().unwrap_or("a file")),
        (WaitKind::Write, object) => format!("waited to write to {}", object.as_deref().unwrap_or("a file")),
        (WaitKind::Kernel, object) => format!("was blocked in {}", object.as_deref().unwrap_or("the kernel")),
    }
}

/// Whether another thread must have ended the wait, although none is known to have.
fn lacks_waker(wait: &Wait) -> bool {
    let object = wait.object.as_deref().unwrap_or_default();
    let is_channel = ["pipe:", "socket", "eventfd"].iter().any(|kind| object.starts_with(kind));
    match wait.kind {
        _ if wait.timed_out || wait.waker.is_some() || wait.role == WaitRole::DisplayEvent => false,
        WaitKind::Sleep | WaitKind::Kernel | WaitKind::Child => false,
        WaitKind::Read | WaitKind::Write => is_channel,
        _ => true,
    }
}

fn is_idle(wait: &Wait) -> bool {
    wait.timed_out && is_idle_wait(wait.kind)
}

/// What the guilty thread did, such as "built 31 pipelines".
pub fn doing_phrase(blame: &Blame, details: &Details) -> String {
    if let Some((wait, variable)) = &blame.wait {
        return match (blame.cause, wait.kind, wait.object.as_deref()) {
            (Cause::AppCpu, WaitKind::Read, Some(file)) => format!("was busy reading {}", quoted_path(file)),
            (Cause::AppCpu, WaitKind::Write, Some(file)) => format!("was busy writing {}", quoted_path(file)),
            _ if is_idle(wait) => "was idle until a timeout".into(),
            _ => waiting_phrase(wait, variable.as_deref()),
        };
    }
    let calls = details.calls;
    if let Some(pipelines) = calls.and_then(|calls| calls.pipelines) {
        return format!("built {}", counted(pipelines, "pipeline"));
    }
    let data = calls.filter(|calls| calls.bytes > 0).map_or("data".into(), |calls| bytes(calls.bytes));
    let phrase = match (blame.cause, details.gpu_frame) {
        (Cause::Gpu | Cause::PresentWait, Some(frame)) => {
            format!("waited for the GPU to finish frame {frame}")
        }
        (Cause::AppCpu, _) => return "computed".into(),
        (Cause::AppBlocked, _) => return "was asleep or blocked".into(),
        (Cause::Preempted, _) => return "waited for a free processor".into(),
        (Cause::Profiler, _) => return "was held up by framelight".into(),
        (Cause::Unknown, _) if calls.is_none() => return "did something that was not seen".into(),
        (Cause::Unknown, _) => "slept in the driver".into(),
        (Cause::DriverCpu, _) => "ran the driver's code".into(),
        (Cause::ShaderCompile, _) => "compiled shaders".into(),
        (Cause::Upload, _) => format!("uploaded {data}"),
        (Cause::Readback, _) => format!("read back {data}"),
        (Cause::Gpu, _) => "waited for the GPU".into(),
        (Cause::PresentWait, _) => "waited for the swap or the display".into(),
        (Cause::SoftwareFallback, _) => "made cairo fall back to software".into(),
    };
    match calls {
        Some(calls) if calls.is_first_draw => {
            format!("{phrase} (the first {} with a new program or state)", calls.name)
        }
        Some(calls) if calls.count > 1 => format!("{phrase} ({} × {})", number(calls.count), calls.name),
        Some(calls) => format!("{phrase} ({})", calls.name),
        None => phrase,
    }
}

/// Such as "`loader` (holding `assets`)".
fn awaited(facts: &Facts, waiter: &Waiter, thread: ThreadId, previous: ThreadId) -> String {
    let name = thread_name(facts, thread, previous);
    match (waiter.wait.kind, &waiter.variable) {
        (kind, Some(lock)) if kind.is_lock() => format!("{name} (holding {})", quoted(lock)),
        (kind, None) if kind.is_lock() => format!("{name} (holding a lock)"),
        _ => name,
    }
}

pub fn sentence(frame: &Frame, facts: &Facts, blame: &Blame, details: &Details) -> String {
    if blame.ns == 0 {
        return format!("Frame {} has no measured time.", frame.number);
    }
    let presenter = ThreadId { pid: frame.pid, tid: frame.tid };
    let mut text = format!("Frame {} ", frame.number);
    let mut named_ns = blame.ns;
    match &blame.waiters[..] {
        [] => {
            text += &format!(
                "spent {} on thread {}",
                duration(blame.ns),
                thread_name(facts, presenter, presenter)
            )
        }
        [first, .., last] if blame.waiters.len() > MOST_WAITERS => {
            named_ns = last.ns.min(first.ns);
            let between = counted(blame.waiters.len() as u64 - 1, "other thread");
            text += &format!(
                "waited {}, through {between}, for thread {}",
                duration(named_ns),
                awaited(facts, last, blame.thread, presenter)
            );
        }
        waiters => {
            named_ns = waiters[0].ns;
            text += &format!("waited {} for thread ", duration(named_ns));
            for (index, waiter) in waiters.iter().enumerate() {
                if index > 0 {
                    text += ", which waited for ";
                }
                let next = waiters.get(index + 1).map_or(blame.thread, |next| next.thread);
                text += &awaited(facts, waiter, next, waiter.thread);
            }
        }
    }
    text += ", which ";
    // If much of the wait went to other things, the sentence says how much went to this one.
    if blame.ns < named_ns / 4 * 3 {
        text += &format!("for {} of that ", duration(blame.ns));
    }
    text += &doing_phrase(blame, details);
    text += &place_clause(&blame.place);
    if let Some(range) = &blame.range {
        text += &format!(", inside the range {}", quoted_path(range));
    }
    if blame.cause != Cause::AppCpu && blame.wait.as_ref().is_some_and(|(wait, _)| lacks_waker(wait)) {
        text += "; what woke it is not known";
    }
    text + &compiled_clause(details) + &remainder_clause(frame, blame, named_ns) + "."
}

/// Such as "; the slowest was pipeline `water` (…)".
pub fn compiled_clause(details: &Details) -> String {
    let (Some(calls), Some(compiled)) = (details.calls, details.compiled) else { return String::new() };
    if calls.is_first_draw {
        format!("; the draw used {compiled}")
    } else if calls.pipelines.unwrap_or(calls.count) > 1 {
        format!("; the slowest was {compiled}")
    } else {
        format!("; that was {compiled}")
    }
}

/// What a stalled thread did, such as "waited for thread `loader`, which slept in `load` (assets.c:12)".
pub fn stall_phrase(facts: &Facts, blame: &Blame) -> String {
    let mut text = String::new();
    if let Some((first, last)) = blame.waiters.first().zip(blame.waiters.last()) {
        text += "waited";
        if let Some(function) = first.place.function().filter(|symbol| symbol.function.is_some()) {
            text += &format!(" in {}", short_function(function));
        }
        if blame.waiters.len() > 1 {
            text += &format!(" through {}", counted(blame.waiters.len() as u64 - 1, "other thread"));
        }
        text += &format!(" for thread {}, which ", awaited(facts, last, blame.thread, first.thread));
    }
    // An element that waits with a time limit is not idle, as a thread between two frames would be.
    match &blame.wait {
        Some((wait, variable)) if is_idle(wait) => text += &waiting_phrase(wait, variable.as_deref()),
        _ => text += &doing_phrase(blame, &Details::default()),
    }
    text += &place_clause(&blame.place);
    if let Some(range) = &blame.range {
        text += &format!(", inside the range {}", quoted_path(range));
    }
    text
}

/// A sentence that names only a small part of the frame says where the larger part went.
fn remainder_clause(frame: &Frame, blame: &Blame, named_ns: u64) -> String {
    let preempted_ns = frame.time[Cause::Preempted];
    let on_other_threads_ns = frame.time[blame.cause].saturating_sub(blame.ns);
    if on_other_threads_ns > named_ns {
        format!("; on other threads, {} more went to {}", duration(on_other_threads_ns), blame.cause.phrase())
    } else if blame.cause != Cause::Preempted && preempted_ns > named_ns {
        format!("; {} of the frame went to {}", duration(preempted_ns), Cause::Preempted.phrase())
    } else {
        String::new()
    }
}

fn remedy(blame: &Blame) -> &'static str {
    let is_on_other_thread = !blame.waiters.is_empty();
    let wait = blame.wait.as_ref().map(|(wait, _)| wait);
    match blame.cause {
        Cause::AppCpu if is_on_other_thread => {
            "Spread that code over frames, or do not make the frame wait for it."
        }
        Cause::AppBlocked if wait.is_some_and(is_idle) => {
            "If the program had nothing to show then, this is no fault. Otherwise wake that thread as soon \
             as it has work."
        }
        Cause::AppBlocked if wait.is_some_and(|wait| wait.role == WaitRole::DisplayEvent) => {
            "The program was ready sooner. Look at the compositor, and at the display's refresh rate."
        }
        Cause::AppBlocked if wait.is_some_and(lacks_waker) => {
            "Look at what that thread waits for. If it is input or another program, this may be no fault; \
             to follow a helper program, start it under the same `record`."
        }
        Cause::AppBlocked if blame.waiters.iter().any(|waiter| waiter.wait.kind.is_lock()) => {
            "Do not hold that lock across a read or a sleep."
        }
        Cause::AppBlocked if is_on_other_thread => {
            "Start that work earlier, or draw the frame without its result."
        }
        Cause::AppBlocked if wait.is_some() => {
            "Move reads, writes, locks and sleeps off the thread that draws."
        }
        Cause::Unknown if is_on_other_thread => {
            "Look at what that thread was doing. Its sandbox or a full buffer kept framelight from seeing it."
        }
        cause => cause.advice(),
    }
}

/// What to change in the program and, if the guilty code has no name, how to record one.
pub fn advice(facts: &Facts, blame: &Blame) -> String {
    let mut text = remedy(blame).to_owned();
    let stack = &blame.place.stack;
    if blame.cause == Cause::AppCpu && stack.is_empty() && !covers_whole_run(facts) {
        text += " `record --sample` names it.";
    }
    let is_generated = |symbol: &Symbol| symbol.library == Symbol::GENERATED;
    let names_no_script =
        blame.place.function().is_some_and(|symbol| !is_generated(symbol) || symbol.function.is_none());
    let has_unnamed_script = stack.iter().any(|symbol| is_generated(symbol) && symbol.function.is_none());
    let libraries = stack.iter().map(|symbol| &*symbol.library).chain(facts.process_name(blame.thread.pid));
    if names_no_script
        && has_unnamed_script
        && let Some(switch) = switch_for_names(libraries)
    {
        text += &format!(" {switch}");
    }
    text
}
