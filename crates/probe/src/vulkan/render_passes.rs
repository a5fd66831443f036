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

fn uses(mut colors: impl Iterator<Item = u32>, depth_stencil: Option<u32>) -> Subpass {
    Subpass {
        has_color: colors.any(|attachment| attachment != vk::ATTACHMENT_UNUSED),
        has_depth_stencil: depth_stencil.is_some_and(|attachment| attachment != vk::ATTACHMENT_UNUSED),
    }
}

/// # Safety
/// The render pass has just been made from `info`.
pub unsafe fn add(device: u64, render_pass: u64, info: &vk::RenderPassCreateInfo) {
    let mut subpasses = Vec::new();
    // SAFETY: the caller's promise.
    unsafe {
        for subpass in list(info.p_subpasses, info.subpass_count) {
            let colors = list(subpass.p_color_attachments, subpass.color_attachment_count);
            let depth_stencil = subpass.p_depth_stencil_attachment.as_ref();
            subpasses.push(uses(
                colors.iter().map(|color| color.attachment),
                depth_stencil.map(|own| own.attachment),
            ));
        }
    }
    SUBPASSES.with(|known| known.insert((device, render_pass), subpasses));
}

/// The same for `vkCreateRenderPass2`.
///
/// # Safety
/// The render pass has just been made from `info`.
pub unsafe fn add2(device: u64, render_pass: u64, info: &vk::RenderPassCreateInfo2) {
    let mut subpasses = Vec::new();
    // SAFETY: the caller's promise.
    unsafe {
        for subpass in list(info.p_subpasses, info.subpass_count) {
            let colors = list(subpass.p_color_attachments, subpass.color_attachment_count);
            let depth_stencil = subpass.p_depth_stencil_attachment.as_ref();
            subpasses.push(uses(
                colors.iter().map(|color| color.attachment),
                depth_stencil.map(|own| own.attachment),
            ));
        }
    }
    SUBPASSES.with(|known| known.insert((device, render_pass), subpasses));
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
