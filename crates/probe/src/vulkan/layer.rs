//! The loader's interface: the two lookups, and the two functions that extend the chain of layers.

use super::counters::Counters;
use super::timestamps::Timestamps;
use super::{chained, device, list, overlay};
use crate::core::memory::Span;
use crate::core::sys::Lock;
use crate::core::thread::{self, Marker, Thread};
use crate::core::{marks, process, routes};
use alloc::collections::BTreeMap;
use ash::vk::{self, Handle};
use core::ffi::{CStr, c_char, c_void};
use core::mem::transmute;
use framelight_api::Api;
use framelight_gpu_queries::vulkan::enumerate;
use framelight_wire::record::Directness;
use framelight_wire::tracepoint::Detail;

type Lookup = unsafe extern "C" fn(u64, *const c_char) -> usize;
pub type SetLoaderData = unsafe extern "C" fn(vk::Device, vk::CommandBuffer) -> vk::Result;

const CALIBRATION: &CStr = ash::ext::calibrated_timestamps::NAME;

#[repr(C)]
struct Negotiation {
    kind: u32,
    next: usize,
    version: u32,
    instance_lookup: Lookup,
    device_lookup: Lookup,
    physical_device_lookup: usize,
}

/// What the loader puts in the chain of a create info. `function` 0 is a link, and 1 a callback.
#[repr(C)]
struct LoaderInfo {
    kind: vk::StructureType,
    next: *const c_void,
    function: u32,
    value: *mut Link,
}

#[repr(C)]
struct Link {
    next: *mut Link,
    instance_lookup: Lookup,
    /// For a device only.
    device_lookup: Lookup,
}

/// The layer below, for an instance or a device.
#[derive(Clone, Copy)]
struct Below {
    lookup: Lookup,
    handle: u64,
    /// Not so for an instance that a GL driver made for itself.
    is_the_programs: bool,
    may_calibrate: bool,
}

/// By dispatch key. A new object replaces a destroyed one with the same key.
static BELOW: Lock<BTreeMap<usize, Below>> = Lock::new(BTreeMap::new());

/// An instance shares this with its physical devices, and a device with its queues and buffers.
///
/// # Safety
/// `handle` is a live dispatchable handle.
pub unsafe fn key(handle: u64) -> usize {
    // SAFETY: the loader's table is the first word behind it.
    unsafe { *(handle as *const usize) }
}

#[unsafe(no_mangle)]
unsafe extern "C" fn vkNegotiateLoaderLayerInterfaceVersion(negotiation: &mut Negotiation) -> vk::Result {
    negotiation.version = 2;
    negotiation.instance_lookup = instance_lookup;
    negotiation.device_lookup = device_lookup;
    negotiation.physical_device_lookup = 0;
    vk::Result::SUCCESS
}

fn wrap(name: &CStr, real: usize, is_the_programs: bool) -> usize {
    match framelight_api::find(name.to_bytes()) {
        _ if real == 0 || !is_the_programs => real,
        Some(function) => routes::wrap(function, real),
        None => {
            thread::note_unrecorded(name.to_bytes());
            real
        }
    }
}

unsafe extern "C" fn instance_lookup(handle: u64, name: *const c_char) -> usize {
    // SAFETY: the name is a C string, and the handle is null or live.
    unsafe {
        match CStr::from_ptr(name).to_bytes() {
            b"vkGetInstanceProcAddr" => instance_lookup as *const () as usize,
            b"vkCreateInstance" => create_instance as *const () as usize,
            b"vkCreateDevice" => create_device as *const () as usize,
            _ => device_lookup(handle, name),
        }
    }
}

unsafe extern "C" fn device_lookup(handle: u64, name: *const c_char) -> usize {
    // SAFETY: the name is a C string, and the handle is null or live.
    unsafe {
        let text = CStr::from_ptr(name);
        if text == c"vkGetDeviceProcAddr" {
            return device_lookup as *const () as usize;
        }
        let Some(below) = below(handle) else { return 0 };
        let real = (below.lookup)(handle, name);
        let own = overlay::in_place_of(text).filter(|_| real != 0 && below.is_the_programs);
        wrap(text, own.unwrap_or(real), below.is_the_programs)
    }
}

/// # Safety
/// `handle` is null or a live dispatchable handle.
unsafe fn below(handle: u64) -> Option<Below> {
    // SAFETY: the caller's promise.
    let key = (handle != 0).then(|| unsafe { key(handle) })?;
    BELOW.with(|known| known.get(&key).copied())
}

/// The function of the layer below.
///
/// # Safety
/// `handle` is a live device or queue, and `F` is that function's type.
pub unsafe fn function_below<F>(handle: u64, name: &CStr) -> Option<F> {
    // SAFETY: the caller's promise.
    unsafe {
        let below = below(handle)?;
        Some((below.lookup)(below.handle, name.as_ptr()))
            .filter(|&found| found != 0)
            .map(|found| core::mem::transmute_copy(&found))
    }
}

/// Returns this layer's link, and moves the chain on for the layer below.
///
/// # Safety
/// `next` is the chain of a create info that came from the loader.
unsafe fn take_link<'a>(next: *const c_void, kind: vk::StructureType) -> Option<&'a Link> {
    // SAFETY: the loader's structures are there to be changed by each layer in turn.
    unsafe {
        let info = chained::<LoaderInfo>(next, kind).find(|&info| (*info).function == 0)?;
        let link = (*info).value.as_ref()?;
        (*info).value = link.next;
        Some(link)
    }
}

/// # Safety
/// Each of `names` is a C string.
pub unsafe fn has(names: &[*const c_char], wanted: &CStr) -> bool {
    // SAFETY: the caller's promise.
    names.iter().any(|&name| unsafe { CStr::from_ptr(name) } == wanted)
}

unsafe extern "C" fn create_instance(
    info: &vk::InstanceCreateInfo,
    allocator: usize,
    instance: *mut u64,
) -> vk::Result {
    type Create = unsafe extern "C" fn(&vk::InstanceCreateInfo, usize, *mut u64) -> vk::Result;
    // SAFETY: the loader passes valid arguments, and the function below has this one's type.
    unsafe {
        let Some(link) = take_link(info.p_next, vk::StructureType::LOADER_INSTANCE_CREATE_INFO) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let lookup = link.instance_lookup;
        let name = c"vkCreateInstance";
        let is_the_programs = !Thread::is_in_call();
        let result = transmute::<usize, Create>(wrap(name, lookup(0, name.as_ptr()), is_the_programs))(
            info, allocator, instance,
        );
        if result == vk::Result::SUCCESS {
            let may_calibrate = info
                .p_application_info
                .as_ref()
                .is_some_and(|program| program.api_version >= vk::API_VERSION_1_1)
                || has(
                    list(info.pp_enabled_extension_names, info.enabled_extension_count),
                    ash::khr::get_physical_device_properties2::NAME,
                );
            BELOW.with(|known| {
                known.insert(
                    key(*instance),
                    Below { lookup, handle: *instance, is_the_programs, may_calibrate },
                )
            });
        }
        result
    }
}

unsafe extern "C" fn create_device(
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
    allocator: usize,
    device: *mut u64,
) -> vk::Result {
    type Create =
        unsafe extern "C" fn(vk::PhysicalDevice, &vk::DeviceCreateInfo, usize, *mut u64) -> vk::Result;
    const KIND: vk::StructureType = vk::StructureType::LOADER_DEVICE_CREATE_INFO;
    // SAFETY: the loader passes valid arguments, and the functions below have their usual types.
    unsafe {
        let (Some(link), Some(instance)) = (take_link(info.p_next, KIND), below(physical.as_raw())) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let lookup = link.device_lookup;
        let name = c"vkCreateDevice";
        let create =
            wrap(name, (link.instance_lookup)(instance.handle, name.as_ptr()), instance.is_the_programs);
        let in_instance = |name: &CStr| (instance.lookup)(instance.handle, name.as_ptr()) as *const c_void;
        let functions = ash::InstanceFnV1_0::load(in_instance);

        let mut extensions = list(info.pp_enabled_extension_names, info.enabled_extension_count).to_vec();
        let detail = if instance.is_the_programs { process::gpu_detail() } else { Detail::Off };
        let offered = || {
            enumerate(|count, out| {
                (functions.enumerate_device_extension_properties)(physical, core::ptr::null(), count, out)
            })
        };
        let is_offered = |known: &vk::ExtensionProperties| known.extension_name_as_c_str() == Ok(CALIBRATION);
        let calibrates = detail > Detail::Off && instance.may_calibrate && offered().iter().any(is_offered);
        if calibrates
            && !has(&extensions, CALIBRATION)
            && !has(&extensions, ash::khr::calibrated_timestamps::NAME)
        {
            extensions.push(CALIBRATION.as_ptr());
        }
        let create = |info: &vk::DeviceCreateInfo| {
            transmute::<usize, Create>(create)(physical, info, allocator, device)
        };
        let request = process::request().filter(|_| instance.is_the_programs);
        let mut counters = request.and_then(|request| {
            Counters::prepare(request, &in_instance, physical, info, instance.may_calibrate)
        });
        let result = match &counters {
            Some(counters) => counters.create_device(info, extensions, create),
            None => create(&info.enabled_extension_names(&extensions)),
        };
        if result != vk::Result::SUCCESS {
            return result;
        }
        let handle = *device;
        BELOW.with(|known| known.insert(key(handle), Below { lookup, handle, ..instance }));

        let mut marker = Marker::new();
        if let Some(thread) = instance.is_the_programs.then(|| Thread::begin_call(&mut marker)).flatten() {
            let (mut properties, mut memory) = Default::default();
            (functions.get_physical_device_properties)(physical, &mut properties);
            (functions.get_physical_device_memory_properties)(physical, &mut memory);
            let families = enumerate(|count, out| {
                (functions.get_physical_device_queue_family_properties)(physical, count, out)
            });
            describe(thread, handle, &properties);
            let set_loader_data =
                chained::<LoaderInfo>(info.p_next, KIND).find(|&info| (*info).function == 1);
            let set_loader_data =
                set_loader_data.map(|info| transmute::<*mut Link, SetLoaderData>((*info).value));
            let find = |name: &CStr| lookup(handle, name.as_ptr()) as *const c_void;
            counters.iter_mut().for_each(|counters| counters.lock(handle, find));
            let mut timestamps =
                Timestamps::new(handle, find, set_loader_data, &properties, memory, detail, calibrates);
            timestamps.counters = counters;
            device::add(key(handle), key(physical.as_raw()), timestamps, families);
            overlay::add_device(
                handle,
                physical,
                (instance.lookup)(instance.handle, overlay::CAPABILITIES.as_ptr()),
            );
            thread.end_call();
        }
        result
    }
}

fn describe(thread: Thread, handle: u64, properties: &vk::PhysicalDeviceProperties) {
    let vendor = alloc::format!("{:#06x}", properties.vendor_id);
    let version = alloc::format!(
        "{}.{}",
        vk::api_version_major(properties.api_version),
        vk::api_version_minor(properties.api_version)
    );
    let texts = [
        vendor.as_bytes(),
        properties.device_name_as_c_str().unwrap_or_default().to_bytes(),
        version.as_bytes(),
    ];
    marks::describe(thread, Api::Vulkan, handle, Directness::Unknown, texts.map(Span::of));
}
