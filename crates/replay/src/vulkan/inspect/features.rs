//! Enables what the frame debugger needs of a device, beside what the program did.

use super::super::gpu::Gpu;
use super::super::player::Purpose;
use crate::Error;
use crate::edits::Overlay;
use ash::vk::{self, TaggedStructure};
use framelight_structures::native::{chained, list};
use std::ffi::CStr;

/// The link of that type in the info's chain, which gets a new one if it has none.
///
/// # Safety
/// The info has been decoded.
unsafe fn link<'a, T: TaggedStructure + Default + 'a>(info: &mut vk::DeviceCreateInfo) -> &'a mut T {
    // SAFETY: the caller's promise, and every link begins as a base structure does.
    unsafe {
        if let Some(found) = chained::<T>(info.p_next, T::STRUCTURE_TYPE).next() {
            return &mut *found;
        }
        let new = Box::into_raw(Box::<T>::default());
        (*new.cast::<vk::BaseOutStructure>()).p_next = info.p_next.cast_mut().cast();
        info.p_next = new.cast();
        &mut *new
    }
}

/// # Safety
/// The info has been decoded.
unsafe fn add_extension(info: &mut vk::DeviceCreateInfo, name: &'static CStr) {
    // SAFETY: the caller's promise.
    let mut names = unsafe { list(info.pp_enabled_extension_names, info.enabled_extension_count) }.to_vec();
    // SAFETY: the same.
    names.retain(|&own| !own.is_null() && unsafe { CStr::from_ptr(own) } != name);
    names.push(name.as_ptr());
    info.enabled_extension_count = names.len() as u32;
    info.pp_enabled_extension_names = names.leak().as_ptr();
}

/// # Safety
/// The info has been decoded, and so may be written to.
pub unsafe fn enable_features(
    gpu: &Gpu,
    purpose: Purpose,
    info: &mut vk::DeviceCreateInfo,
) -> Result<(), Error> {
    let need = |is_present: bool, name: &str| match is_present {
        true => Ok(()),
        false => Err(Error::CannotInspect { device: gpu.name.clone(), lacks: name.into() }),
    };
    need(gpu.properties.api_version >= vk::API_VERSION_1_3, "Vulkan 1.3")?;
    // SAFETY: the caller's promise.
    unsafe {
        let offered = gpu.instance.get_physical_device_features(gpu.physical);
        let core = match info.p_enabled_features.cast_mut().as_mut() {
            Some(core) => core,
            None => &mut link::<vk::PhysicalDeviceFeatures2>(info).features,
        };
        let Some(overlay) = purpose.overlay else {
            core.pipeline_statistics_query = offered.pipeline_statistics_query;
            need(gpu.has_extension(ash::ext::color_write_enable::NAME), "VK_EXT_color_write_enable")?;
            add_extension(info, ash::ext::color_write_enable::NAME);
            link::<vk::PhysicalDeviceColorWriteEnableFeaturesEXT>(info).color_write_enable = vk::TRUE;
            if gpu.has_extension(ash::ext::transform_feedback::NAME) {
                add_extension(info, ash::ext::transform_feedback::NAME);
                link::<vk::PhysicalDeviceTransformFeedbackFeaturesEXT>(info).transform_feedback = vk::TRUE;
            }
            return Ok(());
        };
        need(offered.fragment_stores_and_atomics == vk::TRUE, "fragmentStoresAndAtomics")?;
        need(overlay != Overlay::Wireframe || offered.fill_mode_non_solid == vk::TRUE, "fillModeNonSolid")?;
        core.fragment_stores_and_atomics = vk::TRUE;
        core.fill_mode_non_solid = offered.fill_mode_non_solid;
        // A chain may have only one of these two.
        type Together<'a> = vk::PhysicalDeviceVulkan12Features<'a>;
        match chained::<Together>(info.p_next, Together::STRUCTURE_TYPE).next() {
            Some(together) => {
                let mut offered = Together::default();
                let mut all = vk::PhysicalDeviceFeatures2::default().push_next(&mut offered);
                gpu.instance.get_physical_device_features2(gpu.physical, &mut all);
                (*together).buffer_device_address = vk::TRUE;
                // With that memory model, the counting shader's atomics need this.
                (*together).vulkan_memory_model_device_scope =
                    (*together).vulkan_memory_model & offered.vulkan_memory_model_device_scope;
            }
            None => {
                link::<vk::PhysicalDeviceBufferDeviceAddressFeatures>(info).buffer_device_address = vk::TRUE
            }
        }
    }
    Ok(())
}
