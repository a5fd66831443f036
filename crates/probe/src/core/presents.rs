//! Remembers recent presents, so that a picture on its way to the window system can be tied to its frame.
//!
//! A driver sends the picture either inside the present or later, from a thread of its own. A toolkit sends
//! it soon after the repaint, on the same thread. Whoever sees it go *claims* the frame. A driver's thread
//! says nothing of which present it serves, so there the order is all that there is to go by.

use super::per_thread::per_thread;
use super::sys::Lock;
use alloc::collections::VecDeque;
use core::sync::atomic::AtomicBool;
use core::sync::atomic::Ordering::Relaxed;
use framelight_wire::clock::monotonic_ns;

/// More than any driver lets a program queue.
const MOST_UNCLAIMED: usize = 16;
/// How long the order is not trusted once it has been in doubt.
const DOUBT_NS: u64 = 1_000_000_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    pub surface: u64,
    /// Just before the call that ends it.
    pub monotonic_ns: u64,
}

impl Frame {
    pub fn ending_now(surface: u64) -> Self {
        Self { surface, monotonic_ns: monotonic_ns() }
    }
}

/// A thread's latest frame.
#[derive(Clone, Copy, Default)]
enum Latest {
    /// It has ended none, and so may be a driver's.
    #[default]
    Never,
    Present(Frame),
    Repaint(Frame),
    Claimed,
}

per_thread! {
    static LATEST_FRAME: Latest;
}

static HAS_ANY: AtomicBool = AtomicBool::new(false);
static UNCLAIMED: Lock<Unclaimed> = Lock::new(Unclaimed::new());

/// The presents that a driver's thread may yet send.
struct Unclaimed {
    frames: VecDeque<Frame>,
    /// A surface whose pictures are sent inside its presents.
    sent_inside: Option<u64>,
    doubted_until_ns: u64,
}

impl Unclaimed {
    const fn new() -> Self {
        Self { frames: VecDeque::new(), sent_inside: None, doubted_until_ns: 0 }
    }

    fn add(&mut self, frame: Frame) {
        if self.frames.len() == MOST_UNCLAIMED {
            self.frames.clear();
            self.doubted_until_ns = frame.monotonic_ns + DOUBT_NS;
        }
        if self.sent_inside != Some(frame.surface) {
            self.frames.push_back(frame);
        }
    }

    fn note_sent_inside(&mut self, surface: u64) {
        self.sent_inside = Some(surface);
        self.frames.retain(|frame| frame.surface != surface);
    }

    fn claim_oldest(&mut self) -> Option<Frame> {
        let newest = *self.frames.back()?;
        if self.frames.iter().any(|frame| frame.surface != newest.surface) {
            // Either there are several windows, or an old swapchain's last presents were never sent.
            self.frames.retain(|frame| frame.surface == newest.surface);
            self.doubted_until_ns = newest.monotonic_ns + DOUBT_NS;
        }
        self.frames.pop_front().filter(|frame| frame.monotonic_ns >= self.doubted_until_ns)
    }
}

/// The thread's next call presents to this surface. Only inside a guard.
pub fn note_present(surface: u64) {
    let frame = Frame::ending_now(surface);
    HAS_ANY.store(true, Relaxed);
    LATEST_FRAME.set(Latest::Present(frame));
    UNCLAIMED.with(|unclaimed| unclaimed.add(frame));
}

/// The thread's next call ends a repaint of this surface.
pub fn note_repaint(surface: u64) {
    HAS_ANY.store(true, Relaxed);
    LATEST_FRAME.set(Latest::Repaint(Frame::ending_now(surface)));
}

/// Whether the process has had a present or a repaint.
pub fn has_any() -> bool {
    HAS_ANY.load(Relaxed)
}

/// The frame of the picture that the thread is sending, if that can be told. Only inside a guard.
pub fn claim(is_in_call: bool) -> Option<Frame> {
    let frame = match LATEST_FRAME.get() {
        Latest::Never if !is_in_call => return UNCLAIMED.with(Unclaimed::claim_oldest),
        Latest::Present(frame) if is_in_call => {
            UNCLAIMED.with(|unclaimed| unclaimed.note_sent_inside(frame.surface));
            frame
        }
        Latest::Repaint(frame) => frame,
        _ => return None,
    };
    LATEST_FRAME.set(Latest::Claimed);
    Some(frame)
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_parent() {
    HAS_ANY.store(false, Relaxed);
    LATEST_FRAME.set(Latest::Never);
    // SAFETY: the caller's promise. The parent's queue may be half changed, so it is leaked.
    unsafe { UNCLAIMED.take_over(|unclaimed| core::ptr::write(unclaimed, Unclaimed::new())) };
}

#[cfg(test)]
mod tests {
    use super::*;

    fn frame(surface: u64, monotonic_ns: u64) -> Frame {
        Frame { surface, monotonic_ns }
    }

    #[test]
    fn a_drivers_thread_claims_one_surfaces_presents_in_order() {
        let mut unclaimed = Unclaimed::new();
        unclaimed.add(frame(1, 10));
        unclaimed.add(frame(1, 20));
        let claims = [(); 3].map(|()| unclaimed.claim_oldest());
        assert_eq!(claims, [Some(frame(1, 10)), Some(frame(1, 20)), None]);
    }

    #[test]
    fn a_present_that_was_never_sent_does_not_shift_those_of_the_next_swapchain() {
        let mut unclaimed = Unclaimed::new();
        unclaimed.add(frame(1, 10));
        unclaimed.add(frame(2, 20));
        assert_eq!(unclaimed.claim_oldest(), None);
        unclaimed.add(frame(2, 20 + DOUBT_NS));
        assert_eq!(unclaimed.claim_oldest(), Some(frame(2, 20 + DOUBT_NS)));
    }

    #[test]
    fn another_thread_cannot_claim_what_is_sent_inside_its_present() {
        let mut unclaimed = Unclaimed::new();
        unclaimed.add(frame(1, 10));
        unclaimed.note_sent_inside(1);
        unclaimed.add(frame(1, 20));
        assert_eq!(unclaimed.claim_oldest(), None);
    }
}
