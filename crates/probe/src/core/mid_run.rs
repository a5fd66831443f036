//! Decides which frames are captured, in a recording that keeps only some.
//!
//! While it waits, the probe records calls as in a plain recording, and the recorder keeps only their history. As a
//! capture begins, the API that ended the frame before adds a snapshot. From then on the recording is a replayable one.

use super::sys::{self, Lock, Once};
use super::thread::Thread;
use super::{contents, process};
use alloc::vec::Vec;
use core::ops::RangeInclusive;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicU32};
use framelight_wire::options::{FRAMES_VARIABLE, Options};
use framelight_wire::record::{CaptureBegin, CaptureEnd};

static IS_CAPTURING: AtomicBool = AtomicBool::new(false);
/// How many captures have begun with a snapshot.
static EDITION: AtomicU32 = AtomicU32::new(0);
static COUNTS: Lock<Counts> = Lock::new(Counts::NONE);

struct Counts {
    presents: u64,
    submits: u64,
    /// How many of the single frames that the recorder has asked for have been begun.
    requests: u32,
    is_wanted: bool,
}

impl Counts {
    const NONE: Self = Self { presents: 0, submits: 0, requests: 0, is_wanted: false };
}

/// What has ended a frame.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    GlPresent,
    VulkanPresent,
    /// On a device that cannot present.
    Submit,
}

fn is_listed(frame: u64) -> bool {
    static FRAMES: Once<Vec<RangeInclusive<u64>>> = Once::new();
    let read = || {
        // SAFETY: the name is a C string, and so is the value if there is one.
        let text = unsafe { sys::c_string_at(libc::getenv(FRAMES_VARIABLE.as_ptr()) as u64) };
        let span = |word: &str| {
            let (first, last) = word.split_once('-')?;
            Some(first.parse().ok()?..=last.parse().ok()?)
        };
        Some(text.split(' ').filter_map(span).collect())
    };
    FRAMES.get_or_try(read).is_some_and(|spans| spans.iter().any(|span| span.contains(&frame)))
}

/// For a process that has had no frame. A capture of the first needs no snapshot.
///
/// # Safety
/// No other thread is in the probe: it is being loaded, or this is the child of a fork.
pub unsafe fn start() {
    let is_wanted = is_listed(0);
    IS_CAPTURING.store(is_wanted, Relaxed);
    // SAFETY: the caller's promise.
    unsafe { COUNTS.take_over(|counts| *counts = Counts { is_wanted, ..Counts::NONE }) };
}

#[inline(always)]
pub fn is_on() -> bool {
    process::options().has(Options::MID_RUN)
}

#[inline(always)]
pub fn is_capturing() -> bool {
    IS_CAPTURING.load(Relaxed)
}

#[inline(always)]
pub fn is_waiting() -> bool {
    is_on() && !is_capturing()
}

pub fn edition() -> u32 {
    EDITION.load(Relaxed)
}

/// A capture that is to begin with the next frame.
#[must_use]
pub struct Due(CaptureBegin);

/// Ends a capture if that was its last frame.
pub fn end_frame(thread: Thread, ending: Ending) -> Option<Due> {
    let asked = process::with_control(|control| {
        Some((control.captures.load(Relaxed), control.captures_all.load(Relaxed)))
    });
    let (requests, captures_all) = asked.unwrap_or_default();
    let (frame, was_wanted, is_wanted) = COUNTS.with(|counts| {
        let count = if ending == Ending::Submit { &mut counts.submits } else { &mut counts.presents };
        *count += 1;
        let frame = *count;
        // Submits end frames only in a process that never presents.
        if ending == Ending::Submit && counts.presents > 0 {
            return None;
        }
        let is_requested = counts.requests != requests;
        counts.requests = counts.requests.wrapping_add(is_requested.into());
        let is_wanted = is_requested || captures_all != 0 || is_listed(frame);
        Some((frame, core::mem::replace(&mut counts.is_wanted, is_wanted), is_wanted))
    })?;
    if was_wanted && !is_wanted {
        IS_CAPTURING.store(false, Relaxed);
        thread.send(CaptureEnd {});
    }
    let counts_submits = (ending == Ending::Submit).into();
    let is_vulkan = (ending != Ending::GlPresent).into();
    (is_wanted && !was_wanted).then_some(Due(CaptureBegin { frame, counts_submits, is_vulkan }))
}

impl Due {
    pub fn begin(self, thread: Thread, add_snapshot: impl FnOnce()) {
        thread.send(self.0);
        contents::forget_sent();
        EDITION.fetch_add(1, Relaxed);
        IS_CAPTURING.store(true, Relaxed);
        thread.charge_to_profiler(add_snapshot);
    }
}
