//! `VK_GOOGLE_display_timing`, which tells the display's period and when each present was shown.
//!
//! The driver gives each result once, to whoever asks first. So if the program has enabled the extension, the
//! layer only looks at the ids that it chains and the results that it gets. Otherwise the layer enables it, hides
//! its functions from the program, gives each present an id, and asks after each present.

use super::layer::{self, function_below};
use super::{chained, list};
use crate::core::per_thread::per_thread;
use alloc::collections::VecDeque;
use ash::vk::{self, Handle};
use core::ffi::{CStr, c_char};
use core::sync::atomic::AtomicU32;
use core::sync::atomic::Ordering::Relaxed;
use framelight_wire::display::{Pacing, Presentation};

pub const EXTENSION: &CStr = ash::google::display_timing::NAME;
pub const PRESENT: &CStr = c"vkQueuePresentKHR";
const GET_REFRESH: &CStr = c"vkGetRefreshCycleDurationGOOGLE";
const GET_RESULTS: &CStr = c"vkGetPastPresentationTimingGOOGLE";
/// A present to more swapchains than this gets no id.
const MOST_SWAPCHAINS: usize = 8;
const MOST_PENDING: usize = 256;
const RESULTS_AT_ONCE: usize = 16;

per_thread! {
    /// The id that the thread's present is to be given on its way down.
    static OWN_PRESENT_ID: Option<u32>;
}

/// Whether the layer may enable the extension beside those that the program has asked for. Drivers build its
/// successor on the same results.
///
/// # Safety
/// Each of `enabled` is a C string.
pub unsafe fn may_add(enabled: &[*const c_char]) -> bool {
    // SAFETY: the caller's promise.
    let has = |name| unsafe { layer::has(enabled, name) };
    has(ash::khr::swapchain::NAME) && !has(EXTENSION) && !has(c"VK_EXT_present_timing")
}

/// What stands for this function on a device to which the layer has added the extension. 0 hides it.
pub fn in_place_of(name: &CStr) -> Option<usize> {
    if name == PRESENT {
        Some(present as *const () as usize)
    } else if name == GET_REFRESH || name == GET_RESULTS {
        Some(0)
    } else {
        None
    }
}

/// The id that the program has given to the present of its first swapchain.
///
/// # Safety
/// `info` is valid.
pub unsafe fn programs_id(info: &vk::PresentInfoKHR) -> Option<u32> {
    // SAFETY: the caller's promise.
    unsafe {
        let times =
            chained::<vk::PresentTimesInfoGOOGLE>(info.p_next, vk::StructureType::PRESENT_TIMES_INFO_GOOGLE)
                .next()?;
        Some(list((*times).p_times, (*times).swapchain_count).first()?.present_id)
    }
}

/// Chooses an id for the present that the thread is about to make.
pub fn name_next_present() -> u32 {
    static LAST_ID: AtomicU32 = AtomicU32::new(0);
    let id = LAST_ID.fetch_add(1, Relaxed).wrapping_add(1);
    OWN_PRESENT_ID.set(Some(id));
    id
}

/// Lies beneath the shim. It runs even after the probe has failed, and so must not panic.
unsafe extern "system" fn present(queue: vk::Queue, info: &vk::PresentInfoKHR) -> vk::Result {
    // SAFETY: the queue is live.
    let Some(below) = (unsafe { layer::timed_present(queue.as_raw()) }) else {
        return vk::Result::ERROR_DEVICE_LOST;
    };
    let id = OWN_PRESENT_ID.replace(None).filter(|_| info.swapchain_count as usize <= MOST_SWAPCHAINS);
    let Some(present_id) = id else {
        // SAFETY: the arguments are the program's.
        return unsafe { below(queue, info) };
    };
    // A desired time of 0 asks for no delay.
    let times = [vk::PresentTimeGOOGLE { present_id, desired_present_time: 0 }; MOST_SWAPCHAINS];
    let link = vk::PresentTimesInfoGOOGLE {
        p_next: info.p_next,
        swapchain_count: info.swapchain_count,
        p_times: times.as_ptr(),
        ..Default::default()
    };
    // SAFETY: the arguments are the program's, with a link that has a time for each swapchain.
    unsafe { below(queue, &vk::PresentInfoKHR { p_next: (&raw const link).cast(), ..*info }) }
}

/// The layer's own use of the extension, for one swapchain.
#[derive(Clone, Copy)]
pub struct OwnTiming {
    device: vk::Device,
    swapchain: vk::SwapchainKHR,
    get_refresh: vk::PFN_vkGetRefreshCycleDurationGOOGLE,
    get_results: vk::PFN_vkGetPastPresentationTimingGOOGLE,
}

impl OwnTiming {
    /// `None` unless the layer has added the extension to the device.
    ///
    /// # Safety
    /// The device is live.
    pub unsafe fn of(device: u64, swapchain: u64) -> Option<Self> {
        // SAFETY: the caller's promise, and each function has its own type.
        unsafe {
            layer::timed_present(device)?;
            Some(Self {
                device: vk::Device::from_raw(device),
                swapchain: vk::SwapchainKHR::from_raw(swapchain),
                get_refresh: function_below(device, GET_REFRESH)?,
                get_results: function_below(device, GET_RESULTS)?,
            })
        }
    }

    /// It is 0 if the driver does not know.
    ///
    /// # Safety
    /// The swapchain is live, and no other thread is using it.
    pub unsafe fn refresh_ns(self) -> u64 {
        let mut cycle = vk::RefreshCycleDurationGOOGLE::default();
        // SAFETY: the caller's promise.
        let result = unsafe { (self.get_refresh)(self.device, self.swapchain, &mut cycle) };
        if result == vk::Result::SUCCESS { cycle.refresh_duration } else { 0 }
    }

    /// # Safety
    /// The swapchain is live, and no other thread is using it.
    pub unsafe fn read_results(self, mut take: impl FnMut(&[vk::PastPresentationTimingGOOGLE])) {
        let mut results = [vk::PastPresentationTimingGOOGLE::default(); RESULTS_AT_ONCE];
        for _ in 0..MOST_PENDING / RESULTS_AT_ONCE {
            let mut count = RESULTS_AT_ONCE as u32;
            // SAFETY: the caller's promise, and there is room for that many.
            let outcome =
                unsafe { (self.get_results)(self.device, self.swapchain, &mut count, results.as_mut_ptr()) };
            if outcome.as_raw() < 0 || count == 0 {
                return;
            }
            take(&results[..RESULTS_AT_ONCE.min(count as usize)]);
            if outcome != vk::Result::INCOMPLETE {
                return;
            }
        }
    }
}

/// A swapchain's presents that have no result yet.
#[derive(Default)]
pub struct PendingPresents {
    /// The id and the time of each, from the oldest on.
    presents: VecDeque<(u32, u64)>,
    last_id: Option<u32>,
}

impl PendingPresents {
    pub fn add(&mut self, id: u32, now_ns: u64) {
        // A program that gives every present the same id has results that cannot be told apart.
        if self.last_id.replace(id) == Some(id) {
            self.presents.clear();
            return;
        }
        if self.presents.len() == MOST_PENDING {
            self.presents.pop_front();
        }
        self.presents.push_back((id, now_ns));
    }

    /// Results come in order, so the presents before this one will get none. If `are_gaps_drops`, that means
    /// that they were never shown.
    pub fn settle(
        &mut self,
        result: &vk::PastPresentationTimingGOOGLE,
        pacing: Pacing,
        are_gaps_drops: bool,
        mut tell: impl FnMut(Presentation),
    ) {
        let Some(last) = self.presents.iter().position(|&(id, _)| id == result.present_id) else { return };
        for (id, present_monotonic_ns) in self.presents.drain(..=last) {
            let displayed_monotonic_ns = if id == result.present_id { result.actual_present_time } else { 0 };
            if displayed_monotonic_ns != 0 || are_gaps_drops {
                let Pacing { surface, refresh_ns, .. } = pacing;
                tell(Presentation { surface, present_monotonic_ns, displayed_monotonic_ns, refresh_ns });
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::pacing::PacingReporter;

    fn settled(ids: &[u32], present_id: u32, are_gaps_drops: bool) -> Vec<(u64, u64)> {
        let mut pending = PendingPresents::default();
        for (&id, now_ns) in ids.iter().zip(100..) {
            pending.add(id, now_ns);
        }
        let result =
            vk::PastPresentationTimingGOOGLE { present_id, actual_present_time: 500, ..Default::default() };
        let mut told = Vec::new();
        pending.settle(&result, PacingReporter::new(1).pacing(), are_gaps_drops, |presentation| {
            told.push((presentation.present_monotonic_ns, presentation.displayed_monotonic_ns))
        });
        told
    }

    #[test]
    fn a_present_with_no_result_is_dropped_only_where_that_is_certain() {
        assert_eq!(settled(&[1, 2, 3], 2, true), [(100, 0), (101, 500)]);
        assert_eq!(settled(&[1, 2, 3], 2, false), [(101, 500)]);
        assert_eq!(settled(&[1, 2, 3], 9, true), []);
    }

    #[test]
    fn presents_that_share_an_id_get_no_result() {
        assert_eq!(settled(&[0, 0, 0], 0, false), []);
    }
}
