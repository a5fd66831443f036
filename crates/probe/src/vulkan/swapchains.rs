//! The program's swapchains: how each is paced, and which of its presents await their display times.

use super::display_timing::{self, OwnTiming, PendingPresents};
use super::{chained, list};
use crate::core::pacing::PacingReporter;
use crate::core::sys::Lock;
use crate::core::thread::Thread;
use alloc::collections::BTreeMap;
use ash::vk::{self, Handle};
use framelight_wire::clock::monotonic_ns;
use framelight_wire::display::{Pacing, PresentMode};

struct Swapchain {
    /// Its `VkSurfaceKHR`.
    window: u64,
    reporter: PacingReporter,
    /// Only if the layer, and not the program, has enabled the extension.
    own_timing: Option<OwnTiming>,
    is_refresh_due: bool,
    pending: PendingPresents,
}

#[derive(Default)]
struct Known {
    swapchains: BTreeMap<u64, Swapchain>,
    /// For each window, the last swapchain that presented to it, which may have been destroyed since.
    last_presented: BTreeMap<u64, u64>,
}

static KNOWN: Lock<Known> = Lock::new(Known { swapchains: BTreeMap::new(), last_presented: BTreeMap::new() });

fn with_swapchain<R>(handle: u64, action: impl FnOnce(&mut Swapchain) -> R) -> Option<R> {
    KNOWN.with(|known| known.swapchains.get_mut(&handle).map(action))
}

fn mode_of(mode: vk::PresentModeKHR) -> PresentMode {
    match mode {
        vk::PresentModeKHR::IMMEDIATE => PresentMode::Immediate,
        vk::PresentModeKHR::MAILBOX => PresentMode::Mailbox,
        vk::PresentModeKHR::FIFO => PresentMode::Fifo,
        vk::PresentModeKHR::FIFO_RELAXED => PresentMode::FifoRelaxed,
        _ => PresentMode::Unknown,
    }
}

/// # Safety
/// The program has just made the swapchain `handle` on that device.
pub unsafe fn create(device: u64, info: &vk::SwapchainCreateInfoKHR, handle: u64) {
    let window = info.surface.as_raw();
    let mut reporter = PacingReporter::new(handle);
    // SAFETY: the caller's promise.
    let own_timing = unsafe { OwnTiming::of(device, handle) };
    if let Some(timing) = own_timing {
        // SAFETY: the program does not have the handle yet.
        reporter.set_refresh(unsafe { timing.refresh_ns() });
    }
    KNOWN.with(|known| {
        reporter.set(Pacing {
            mode: mode_of(info.present_mode),
            images: info.min_image_count,
            replaces: known.last_presented.get(&window).copied().unwrap_or(0),
            ..reporter.pacing()
        });
        let pending = PendingPresents::default();
        known
            .swapchains
            .insert(handle, Swapchain { window, reporter, own_timing, is_refresh_due: false, pending });
    });
}

/// # Safety
/// The program is about to destroy the swapchain.
pub unsafe fn destroy(thread: Thread, handle: u64) {
    // SAFETY: the caller's promise.
    unsafe { read_own_timing(thread, handle) };
    KNOWN.with(|known| known.swapchains.remove(&handle));
}

/// A later window may get the same handle.
pub fn forget_window(window: u64) {
    KNOWN.with(|known| known.last_presented.remove(&window));
}

/// Returns the frame's surface, which is the first swapchain.
///
/// # Safety
/// The program is about to present with `info`.
pub unsafe fn before_present(thread: Thread, info: &vk::PresentInfoKHR) -> u64 {
    // SAFETY: the caller's promise.
    let (handles, new_mode, programs_id) = unsafe {
        let modes = chained::<vk::SwapchainPresentModeInfoEXT>(
            info.p_next,
            vk::StructureType::SWAPCHAIN_PRESENT_MODE_INFO_EXT,
        )
        .next();
        (
            list(info.p_swapchains, info.swapchain_count),
            modes.and_then(|modes| list((*modes).p_present_modes, (*modes).swapchain_count).first().copied()),
            display_timing::programs_id(info),
        )
    };
    let handle = handles.first().map_or(0, |first| first.as_raw());
    KNOWN.with(|known| {
        let Some(swapchain) = known.swapchains.get_mut(&handle) else { return };
        let reporter = &mut swapchain.reporter;
        if let Some(mode) = new_mode {
            reporter.set(Pacing { mode: mode_of(mode), ..reporter.pacing() });
        }
        let now_ns = monotonic_ns();
        if reporter.before_present(thread, now_ns) {
            known.last_presented.insert(swapchain.window, handle);
            swapchain.is_refresh_due = true;
        }
        if let Some(id) = programs_id {
            swapchain.pending.add(id, now_ns);
        } else if swapchain.own_timing.is_some() {
            swapchain.pending.add(display_timing::name_next_present(), now_ns);
        }
    });
    handle
}

/// # Safety
/// The program's present with `info` has just returned.
pub unsafe fn after_present(thread: Thread, info: &vk::PresentInfoKHR) {
    // SAFETY: the caller's promise.
    unsafe {
        if let Some(first) = list(info.p_swapchains, info.swapchain_count).first() {
            read_own_timing(thread, first.as_raw());
        }
    }
}

/// # Safety
/// The thread is inside a call of the program's, for which that has the swapchain to itself.
unsafe fn read_own_timing(thread: Thread, handle: u64) {
    let found = with_swapchain(handle, |swapchain| {
        Some((swapchain.own_timing?, core::mem::take(&mut swapchain.is_refresh_due)))
    });
    let Some((timing, is_refresh_due)) = found.flatten() else { return };
    // SAFETY: the caller's promise.
    unsafe {
        if is_refresh_due {
            set_refresh(handle, timing.refresh_ns());
        }
        timing.read_results(|results| add_results(thread, handle, results));
    }
}

pub fn set_refresh(handle: u64, refresh_ns: u64) {
    with_swapchain(handle, |swapchain| swapchain.reporter.set_refresh(refresh_ns));
}

/// The driver has told the program or the layer when these presents were displayed.
pub fn add_results(thread: Thread, handle: u64, results: &[vk::PastPresentationTimingGOOGLE]) {
    with_swapchain(handle, |swapchain| {
        let pacing = swapchain.reporter.pacing();
        // A program that seldom asks may miss results, since the driver keeps only so many.
        let are_gaps_drops = swapchain.own_timing.is_some() && pacing.mode == PresentMode::Mailbox;
        for result in results {
            swapchain
                .pending
                .settle(result, pacing, are_gaps_drops, |presentation| thread.send(presentation));
        }
    });
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_parent() {
    // SAFETY: the caller's promise. Another thread may have left the maps half changed, so they are leaked.
    unsafe { KNOWN.take_over(|known| core::mem::forget(core::mem::take(known))) };
}
