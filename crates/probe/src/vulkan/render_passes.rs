//! What each subpass of the program's render passes draws to.
//!
//! A pipeline ignores its depth and blend states if its subpass has no such attachments, and nothing in its own
//! create info says so.

use super::list;
use crate::core::sys::Lock;
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use ash::vk;
use framelight_structures::Subpass;

/// By device and render pass.
static SUBPASSES: Lock<BTreeMap<(u64, u64), Vec<Subpass>>> = Lock::new(BTreeMap::new());

fn uses<T>(colors: &[T], depth_stencil: Option<&T>, attachment: fn(&T) -> u32) -> Subpass {
    let is_used = |reference| attachment(reference) != vk::ATTACHMENT_UNUSED;
    Subpass { has_color: colors.iter().any(is_used), has_depth_stencil: depth_stencil.is_some_and(is_used) }
}

fn remember(device: u64, render_pass: u64, subpasses: impl Iterator<Item = Subpass>) {
    let subpasses = subpasses.collect();
    SUBPASSES.with(|known| known.insert((device, render_pass), subpasses));
}

/// # Safety
/// The render pass has just been made from `info`.
pub unsafe fn add(device: u64, render_pass: u64, info: &vk::RenderPassCreateInfo) {
    // SAFETY: the caller's promise.
    unsafe {
        let of = |subpass: &vk::SubpassDescription| {
            let colors = list(subpass.p_color_attachments, subpass.color_attachment_count);
            uses(colors, subpass.p_depth_stencil_attachment.as_ref(), |reference| reference.attachment)
        };
        remember(device, render_pass, list(info.p_subpasses, info.subpass_count).iter().map(of));
    }
}

/// The same for `vkCreateRenderPass2`.
///
/// # Safety
/// The render pass has just been made from `info`.
pub unsafe fn add2(device: u64, render_pass: u64, info: &vk::RenderPassCreateInfo2) {
    // SAFETY: the caller's promise.
    unsafe {
        let of = |subpass: &vk::SubpassDescription2| {
            let colors = list(subpass.p_color_attachments, subpass.color_attachment_count);
            uses(colors, subpass.p_depth_stencil_attachment.as_ref(), |reference| reference.attachment)
        };
        remember(device, render_pass, list(info.p_subpasses, info.subpass_count).iter().map(of));
    }
}

pub fn remove(device: u64, render_pass: u64) {
    SUBPASSES.with(|known| known.remove(&(device, render_pass)));
}

/// One that is not known has no attachments, so that neither state is read.
pub fn subpass(device: u64, render_pass: u64, index: u32) -> Subpass {
    SUBPASSES
        .with(|known| known.get(&(device, render_pass))?.get(index as usize).copied())
        .unwrap_or_default()
}

/// # Safety
/// Only in the child of a fork.
pub unsafe fn forget_parent() {
    // SAFETY: the caller's promise. Another thread may have left the map half changed, so it is leaked.
    unsafe { SUBPASSES.take_over(|known| core::mem::forget(core::mem::take(known))) };
}
