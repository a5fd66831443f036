//! Makes the program's resources so that the probe can read them. These functions lie beneath the shims, so the
//! capture has the program's own arguments.
//!
//! Memory that the host does not cache takes about a hundred times as long to read. So an allocation of such a type
//! gets a cached type instead, and a resource that cannot live in that one is not offered the uncached type.
//!
//! For a capture in mid-run, each buffer and image may also be the source of a transfer. A view inherits its image's
//! usage, and an imageless framebuffer takes only views with exactly the usage that the program expects. So on a
//! device that has those, views are narrowed to the program's usage.

use super::super::layer::function_below;
use super::super::overlay;
use super::{STATE, device_of};
use crate::core::{guard, mid_run, process};
use ash::vk::{self, Handle, MemoryPropertyFlags as Properties};
use core::ffi::CStr;
use framelight_structures::native::find;
use framelight_wire::options::Options;

type Create<Info> = unsafe extern "C" fn(u64, &Info, usize, *mut u64) -> vk::Result;

/// For each type of memory, the one that is allocated in its place.
pub struct CachedTypes([u32; vk::MAX_MEMORY_TYPES]);

impl CachedTypes {
    pub fn of(memory: &vk::PhysicalDeviceMemoryProperties) -> Self {
        let cached = Properties::HOST_VISIBLE | Properties::HOST_COHERENT | Properties::HOST_CACHED;
        let special = Properties::PROTECTED | Properties::DEVICE_COHERENT_AMD;
        let types = memory.memory_types_as_slice();
        Self(core::array::from_fn(|index| {
            let own = types.get(index).map(|kind| kind.property_flags).unwrap_or_default();
            let is_slow = own.contains(Properties::HOST_VISIBLE) && !own.contains(Properties::HOST_CACHED);
            let suits = |other: Properties| other.contains(cached) && other & special == own & special;
            let substitute = types.iter().position(|kind| is_slow && suits(kind.property_flags));
            substitute.unwrap_or(index) as u32
        }))
    }

    /// Those of the allowed types whose substitutes are allowed too. If that is none, the program gets them all.
    fn narrow(&self, allowed: u32) -> u32 {
        let is_kept = |&index: &usize| allowed >> index & 1 == 1 && allowed >> self.0[index] & 1 == 1;
        match (0..vk::MAX_MEMORY_TYPES).filter(is_kept).map(|index| 1 << index).sum() {
            0 => allowed,
            kept => kept,
        }
    }
}

/// The usage that an image is really made with. A transient attachment may have no other.
pub fn image_usage(programs: vk::ImageUsageFlags) -> vk::ImageUsageFlags {
    let is_read = mid_run::is_on() && !programs.contains(vk::ImageUsageFlags::TRANSIENT_ATTACHMENT);
    if is_read { programs | vk::ImageUsageFlags::TRANSFER_SRC } else { programs }
}

fn buffer_usage(programs: vk::BufferUsageFlags) -> vk::BufferUsageFlags {
    if mid_run::is_on() { programs | vk::BufferUsageFlags::TRANSFER_SRC } else { programs }
}

/// The overlay's function of the first of these names that the device has, or else that of the layer below.
///
/// # Safety
/// The device is live, and `F` is the function's type.
unsafe fn next<F>(device: u64, names: &[&CStr]) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe {
        match overlay::in_place_of(names[0]) {
            Some(own) => Some(core::mem::transmute_copy(&own)),
            None => names.iter().find_map(|name| function_below(device, name)),
        }
    }
}

/// # Safety
/// The arguments are valid for the function of that name.
unsafe fn create<Info>(
    name: &CStr,
    device: u64,
    info: &Info,
    allocator: usize,
    made: *mut u64,
) -> vk::Result {
    // SAFETY: the caller's promise.
    unsafe {
        next::<Create<Info>>(device, &[name])
            .map_or(vk::Result::ERROR_UNKNOWN, |next| next(device, info, allocator, made))
    }
}

unsafe extern "C" fn allocate(
    device: u64,
    info: &vk::MemoryAllocateInfo,
    allocator: usize,
    made: *mut u64,
) -> vk::Result {
    // SAFETY: the arguments are the program's valid ones.
    unsafe {
        let is_imported = find::<vk::ImportMemoryFdInfoKHR>(info.p_next).is_some()
            || find::<vk::ImportMemoryHostPointerInfoEXT>(info.p_next).is_some()
            || find::<vk::ExportMemoryAllocateInfo>(info.p_next).is_some();
        let cached =
            guard::run(|| device_of(device)?.cached_types.0.get(info.memory_type_index as usize).copied());
        let kind = cached.flatten().filter(|_| !is_imported).unwrap_or(info.memory_type_index);
        create(c"vkAllocateMemory", device, &info.memory_type_index(kind), allocator, made)
    }
}

unsafe extern "C" fn create_buffer(
    device: u64,
    info: &vk::BufferCreateInfo,
    allocator: usize,
    made: *mut u64,
) -> vk::Result {
    // SAFETY: the arguments are the program's valid ones.
    unsafe { create(c"vkCreateBuffer", device, &info.usage(buffer_usage(info.usage)), allocator, made) }
}

unsafe extern "C" fn create_image(
    device: u64,
    info: &vk::ImageCreateInfo,
    allocator: usize,
    made: *mut u64,
) -> vk::Result {
    // SAFETY: the arguments are the program's valid ones.
    unsafe { create(c"vkCreateImage", device, &info.usage(image_usage(info.usage)), allocator, made) }
}

unsafe extern "C" fn create_swapchain(
    device: u64,
    info: &vk::SwapchainCreateInfoKHR,
    allocator: usize,
    made: *mut u64,
) -> vk::Result {
    // SAFETY: the arguments are the program's valid ones. Every driver's surfaces allow this usage.
    unsafe {
        create(
            c"vkCreateSwapchainKHR",
            device,
            &info.image_usage(image_usage(info.image_usage)),
            allocator,
            made,
        )
    }
}

unsafe extern "C" fn create_view(
    device: u64,
    info: &vk::ImageViewCreateInfo,
    allocator: usize,
    made: *mut u64,
) -> vk::Result {
    // SAFETY: the arguments are the program's valid ones.
    unsafe {
        let programs_usage = guard::run(|| {
            device_of(device).filter(|device| device.has_imageless_framebuffers)?;
            STATE.with(|state| Some(state.resources.images.get(&info.image.as_raw())?.usage))
        });
        let has_own_usage = find::<vk::ImageViewUsageCreateInfo>(info.p_next).is_some();
        let narrowed = programs_usage
            .flatten()
            .filter(|&usage| usage != image_usage(usage) && !has_own_usage)
            .map(|usage| vk::ImageViewUsageCreateInfo { p_next: info.p_next, usage, ..Default::default() });
        let p_next = narrowed.as_ref().map_or(info.p_next, |link| core::ptr::from_ref(link).cast());
        create(c"vkCreateImageView", device, &vk::ImageViewCreateInfo { p_next, ..*info }, allocator, made)
    }
}

/// Asks the first function of these names for the requirements of `subject`, and narrows their types.
///
/// # Safety
/// The arguments are valid for that function, and `needs` lies within what it writes at `answer`.
unsafe fn ask<Answer>(
    names: &[&CStr],
    device: u64,
    subject: u64,
    answer: *mut Answer,
    needs: *mut vk::MemoryRequirements,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let Some(next) = next::<unsafe extern "C" fn(u64, u64, *mut Answer)>(device, names) else { return };
        next(device, subject, answer);
        if let Some(Some(device)) = guard::run(|| device_of(device)) {
            (*needs).memory_type_bits = device.cached_types.narrow((*needs).memory_type_bits);
        }
    }
}

/// # Safety
/// As for [`ask`].
unsafe fn ask2<Info>(names: [&CStr; 2], device: u64, info: &Info, answer: *mut vk::MemoryRequirements2) {
    // SAFETY: the caller's promise.
    unsafe {
        ask(&names, device, core::ptr::from_ref(info) as u64, answer, &raw mut (*answer).memory_requirements)
    }
}

const OF_BUFFER: &CStr = c"vkGetBufferMemoryRequirements";
const OF_IMAGE: &CStr = c"vkGetImageMemoryRequirements";
const OF_BUFFER_2: [&CStr; 2] = [c"vkGetBufferMemoryRequirements2", c"vkGetBufferMemoryRequirements2KHR"];
const OF_IMAGE_2: [&CStr; 2] = [c"vkGetImageMemoryRequirements2", c"vkGetImageMemoryRequirements2KHR"];
const OF_BUFFER_INFO: [&CStr; 2] =
    [c"vkGetDeviceBufferMemoryRequirements", c"vkGetDeviceBufferMemoryRequirementsKHR"];
const OF_IMAGE_INFO: [&CStr; 2] =
    [c"vkGetDeviceImageMemoryRequirements", c"vkGetDeviceImageMemoryRequirementsKHR"];

unsafe extern "C" fn of_buffer(device: u64, buffer: u64, needs: *mut vk::MemoryRequirements) {
    // SAFETY: the arguments are the program's valid ones.
    unsafe { ask(&[OF_BUFFER], device, buffer, needs, needs) }
}

unsafe extern "C" fn of_image(device: u64, image: u64, needs: *mut vk::MemoryRequirements) {
    // SAFETY: the arguments are the program's valid ones.
    unsafe { ask(&[OF_IMAGE], device, image, needs, needs) }
}

unsafe extern "C" fn of_buffer2(
    device: u64,
    info: &vk::BufferMemoryRequirementsInfo2,
    answer: *mut vk::MemoryRequirements2,
) {
    // SAFETY: the arguments are the program's valid ones.
    unsafe { ask2(OF_BUFFER_2, device, info, answer) }
}

unsafe extern "C" fn of_image2(
    device: u64,
    info: &vk::ImageMemoryRequirementsInfo2,
    answer: *mut vk::MemoryRequirements2,
) {
    // SAFETY: the arguments are the program's valid ones.
    unsafe { ask2(OF_IMAGE_2, device, info, answer) }
}

unsafe extern "C" fn of_buffer_info(
    device: u64,
    info: &vk::DeviceBufferMemoryRequirements,
    answer: *mut vk::MemoryRequirements2,
) {
    // SAFETY: the arguments are the program's valid ones.
    unsafe {
        let buffer = (*info.p_create_info).usage(buffer_usage((*info.p_create_info).usage));
        ask2(
            OF_BUFFER_INFO,
            device,
            &vk::DeviceBufferMemoryRequirements { p_create_info: &buffer, ..*info },
            answer,
        )
    }
}

unsafe extern "C" fn of_image_info(
    device: u64,
    info: &vk::DeviceImageMemoryRequirements,
    answer: *mut vk::MemoryRequirements2,
) {
    // SAFETY: the arguments are the program's valid ones.
    unsafe {
        let image = (*info.p_create_info).usage(image_usage((*info.p_create_info).usage));
        ask2(
            OF_IMAGE_INFO,
            device,
            &vk::DeviceImageMemoryRequirements { p_create_info: &image, ..*info },
            answer,
        )
    }
}

/// The function that takes the place of the one with this name, if any does.
pub fn in_place_of(name: &CStr) -> Option<usize> {
    let own = match name.to_bytes() {
        _ if !process::options().has(Options::REPLAYABLE) => return None,
        b"vkAllocateMemory" => allocate as *const (),
        _ if name == OF_BUFFER => of_buffer as *const (),
        _ if name == OF_IMAGE => of_image as *const (),
        _ if OF_BUFFER_2.contains(&name) => of_buffer2 as *const (),
        _ if OF_IMAGE_2.contains(&name) => of_image2 as *const (),
        _ if OF_BUFFER_INFO.contains(&name) => of_buffer_info as *const (),
        _ if OF_IMAGE_INFO.contains(&name) => of_image_info as *const (),
        _ if !mid_run::is_on() => return None,
        b"vkCreateBuffer" => create_buffer as *const (),
        b"vkCreateImage" => create_image as *const (),
        b"vkCreateImageView" => create_view as *const (),
        b"vkCreateSwapchainKHR" => create_swapchain as *const (),
        _ => return None,
    };
    Some(own as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn uncached_types_give_way_to_a_cached_one_and_are_offered_only_with_it() {
        let visible = Properties::HOST_VISIBLE | Properties::HOST_COHERENT;
        let local = Properties::DEVICE_LOCAL;
        let types = [local, visible, visible | Properties::HOST_CACHED, visible | local]
            .map(|property_flags| vk::MemoryType { property_flags, heap_index: 0 });
        let cached = CachedTypes::of(&vk::PhysicalDeviceMemoryProperties::default().memory_types(&types));
        assert_eq!(cached.0[..4], [0, 2, 2, 2]);
        assert_eq!([0b1111, 0b1001, 0b1000].map(|allowed| cached.narrow(allowed)), [0b1111, 0b0001, 0b1000]);
    }
}
