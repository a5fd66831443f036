//! The one instance of a replay, and the physical device that it runs on.

use crate::Error;
use ash::vk;
use libloading::Library;
use std::ffi::{CStr, CString};

/// Invariant: the loader and the instance stay for as long as the process does.
pub struct Gpu {
    pub entry: ash::Entry,
    pub instance: ash::Instance,
    pub physical: vk::PhysicalDevice,
    pub name: String,
    pub properties: vk::PhysicalDeviceProperties,
    pub memory: vk::PhysicalDeviceMemoryProperties,
    /// The family of the one queue that does all the work.
    pub family: u32,
    extensions: Vec<CString>,
}

fn names_of(extensions: &[vk::ExtensionProperties]) -> Vec<CString> {
    extensions
        .iter()
        .filter_map(|extension| extension.extension_name_as_c_str().ok())
        .map(Into::into)
        .collect()
}

fn name_of(properties: &vk::PhysicalDeviceProperties) -> String {
    properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into()
}

fn load() -> Result<ash::Entry, libloading::Error> {
    // SAFETY: the loader may be loaded at any time, and that is the function's type.
    unsafe {
        let library = Box::leak(Box::new(Library::new("libvulkan.so.1")?));
        let get_instance_proc_addr = *library.get(b"vkGetInstanceProcAddr\0")?;
        Ok(ash::Entry::from_static_fn(ash::StaticFn { get_instance_proc_addr }))
    }
}

fn create_instance(entry: &ash::Entry, in_window: bool) -> ash::prelude::VkResult<ash::Instance> {
    let mut wanted = vec![ash::ext::debug_utils::NAME];
    if in_window {
        wanted.extend([ash::khr::surface::NAME, ash::khr::xlib_surface::NAME]);
    }
    // SAFETY: the infos are valid, and name only extensions that the loader has.
    unsafe {
        let offered = names_of(&entry.enumerate_instance_extension_properties(None)?);
        let names: Vec<_> = wanted
            .into_iter()
            .filter(|&name| offered.iter().any(|own| **own == *name))
            .map(CStr::as_ptr)
            .collect();
        // A device has no more of Vulkan than its instance asks for, and a loader of 1.1 or later takes any version.
        let program = vk::ApplicationInfo::default()
            .application_name(c"framelight")
            .api_version(vk::make_api_version(0, 1, 4, 0));
        let version = entry.try_enumerate_instance_version()?.unwrap_or(vk::API_VERSION_1_0);
        let program = program.api_version(program.api_version.min(version));
        entry.create_instance(
            &vk::InstanceCreateInfo::default().application_info(&program).enabled_extension_names(&names),
            None,
        )
    }
}

impl Gpu {
    /// It takes the device with the `recorded` name if there is one, and else the likeliest to be fast.
    pub fn open(recorded: &str, in_window: bool) -> Result<Self, Error> {
        let entry = load().map_err(|cause| Error::NoVulkanDriver(cause.to_string()))?;
        let no_device = || Error::NoVulkanDriver("the loader finds no device".into());
        let instance = create_instance(&entry, in_window).map_err(|_| no_device())?;
        // SAFETY: the instance is alive, and these are its devices.
        unsafe {
            let rank = |&physical: &vk::PhysicalDevice| {
                let properties = instance.get_physical_device_properties(physical);
                let kind = properties.device_type;
                (
                    name_of(&properties) != recorded,
                    kind != vk::PhysicalDeviceType::DISCRETE_GPU,
                    kind == vk::PhysicalDeviceType::CPU,
                )
            };
            let all = instance.enumerate_physical_devices().unwrap_or_default();
            let physical = all.into_iter().min_by_key(rank).ok_or_else(no_device)?;
            let properties = instance.get_physical_device_properties(physical);
            let families = instance.get_physical_device_queue_family_properties(physical);
            let first_with = |wanted| families.iter().position(|family| family.queue_flags.contains(wanted));
            let family = first_with(vk::QueueFlags::GRAPHICS | vk::QueueFlags::COMPUTE)
                .or(first_with(vk::QueueFlags::COMPUTE));
            Ok(Self {
                name: name_of(&properties),
                properties,
                memory: instance.get_physical_device_memory_properties(physical),
                family: family.unwrap_or(0) as u32,
                extensions: names_of(&instance.enumerate_device_extension_properties(physical)?),
                entry,
                instance,
                physical,
            })
        }
    }

    pub fn has_extension(&self, name: &CStr) -> bool {
        self.extensions.iter().any(|own| **own == *name)
    }

    /// The size of a descriptor of that type in a heap. It is 0 on a device that has no heaps.
    pub fn heap_descriptor_bytes(&self, kind: u32) -> usize {
        type Ask = unsafe extern "system" fn(vk::PhysicalDevice, u32) -> u64;
        // SAFETY: by the invariant, and that is the function's type.
        unsafe {
            let found = self.entry.get_instance_proc_addr(
                self.instance.handle(),
                c"vkGetPhysicalDeviceDescriptorSizeEXT".as_ptr(),
            );
            let ask = found
                .filter(|_| self.has_extension(c"VK_EXT_descriptor_heap"))
                .map(|found| std::mem::transmute::<unsafe extern "system" fn(), Ask>(found));
            ask.map_or(0, |ask| ask(self.physical, kind) as usize)
        }
    }

    pub fn format_properties(&self, format: vk::Format) -> vk::FormatProperties {
        // SAFETY: by the invariant.
        unsafe { self.instance.get_physical_device_format_properties(self.physical, format) }
    }
}
