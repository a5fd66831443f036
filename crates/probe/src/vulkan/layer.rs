//! The loader's interface: the two lookups, and the two functions that extend the chain of layers.
//!
//! The program's calls pass through the layer even after the probe has failed. So all that forwarding
//! needs is outside any guard, and is written so that it cannot panic.

use super::counters::Counters;
use super::timestamps::Timestamps;
use super::{chained, device, display_timing, list, overlay, pipeline_feedback, replayable};
use crate::core::sys::Lock;
use crate::core::thread::{self, Thread, as_call};
use crate::core::{guard, loader, marks, process, routes};
use alloc::vec::Vec;
use ash::vk::{self, Handle};
use core::ffi::{CStr, c_char, c_void};
use core::mem::transmute;
use framelight_api::Api;
use framelight_gpu_queries::vulkan::enumerate;
use framelight_wire::options::Options;
use framelight_wire::record::{self, Directness};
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
    /// Only for a device: whether it tells how it built a pipeline.
    gives_feedback: bool,
    /// Only for a device to which the layer has added display timing: where its presents go next.
    timed_present: Option<vk::PFN_vkQueuePresentKHR>,
}

/// Each with its dispatch key.
static BELOW: Lock<Vec<(usize, Below)>> = Lock::new(Vec::new());

/// A new object replaces a destroyed one with the same key.
///
/// # Safety
/// The handle in `below` is live.
unsafe fn remember(below: Below) -> vk::Result {
    // SAFETY: the caller's promise.
    let key = unsafe { key(below.handle) };
    BELOW.with_unguarded(|known| {
        known.retain(|&(other, _)| other != key);
        if known.try_reserve(1).is_err() {
            return vk::Result::ERROR_OUT_OF_HOST_MEMORY;
        }
        known.push((key, below));
        vk::Result::SUCCESS
    })
}

/// An instance shares this with its physical devices, and a device with its queues and buffers.
///
/// # Safety
/// `handle` is a live dispatchable handle.
pub unsafe fn key(handle: u64) -> usize {
    // SAFETY: the loader's table is the first word behind it.
    unsafe { *(handle as *const usize) }
}

#[cfg_attr(not(test), unsafe(no_mangle))]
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
            super::unknown_commands::wrap(name.to_bytes(), real)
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
        let timed = below.timed_present.and_then(|_| display_timing::in_place_of(text));
        let next = timed.unwrap_or_else(|| below.with_overlay(text, (below.lookup)(handle, name)));
        let asking = pipeline_feedback::in_place_of(text).filter(|_| below.gives_feedback && next != 0);
        let readable = replayable::in_place_of(text).filter(|_| below.is_the_programs && next != 0);
        wrap(text, asking.or(readable).unwrap_or(next), below.is_the_programs)
    }
}

/// # Safety
/// `handle` is null or a live dispatchable handle.
unsafe fn below(handle: u64) -> Option<Below> {
    if handle == 0 {
        return None;
    }
    // SAFETY: the caller's promise.
    let key = unsafe { key(handle) };
    BELOW.with_unguarded(|known| known.iter().find(|&&(other, _)| other == key).map(|&(_, below)| below))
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

/// `None` unless the layer has added display timing to the device.
///
/// # Safety
/// `handle` is a live device or queue.
pub unsafe fn timed_present(handle: u64) -> Option<vk::PFN_vkQueuePresentKHR> {
    // SAFETY: the caller's promise.
    unsafe { below(handle) }?.timed_present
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
        if result != vk::Result::SUCCESS {
            return result;
        }
        let extensions = list(info.pp_enabled_extension_names, info.enabled_extension_count);
        let may_calibrate = info
            .p_application_info
            .as_ref()
            .is_some_and(|program| program.api_version >= vk::API_VERSION_1_1)
            || has(extensions, ash::khr::get_physical_device_properties2::NAME);
        remember(Below {
            lookup,
            handle: *instance,
            is_the_programs,
            may_calibrate,
            gives_feedback: false,
            timed_present: None,
        })
    }
}

/// What the layer adds to a device that is about to be made.
struct Additions {
    detail: Detail,
    calibrates: bool,
    times_display: bool,
    gives_feedback: bool,
    /// The program's and the layer's, with room for the one that the counters may add.
    extensions: Vec<*const c_char>,
    counters: Option<Counters>,
}

impl Below {
    /// # Safety
    /// Its handle is live.
    unsafe fn find(self, name: &CStr) -> *const c_void {
        // SAFETY: the caller's promise.
        unsafe { (self.lookup)(self.handle, name.as_ptr()) as *const c_void }
    }

    /// The overlay's function of this name if it has one, or else `real`.
    fn with_overlay(self, name: &CStr, real: usize) -> usize {
        overlay::in_place_of(name).filter(|_| real != 0 && self.is_the_programs).unwrap_or(real)
    }
}

/// # Safety
/// The physical device is the instance's, and the create info is valid.
unsafe fn plan_additions(
    instance: Below,
    physical: vk::PhysicalDevice,
    info: &vk::DeviceCreateInfo,
) -> Additions {
    let detail = process::gpu_detail();
    // SAFETY: the caller's promise.
    unsafe {
        let find = |name: &CStr| instance.find(name);
        let list_offered = ash::InstanceFnV1_0::load(find).enumerate_device_extension_properties;
        let offered: Vec<vk::ExtensionProperties> =
            enumerate(|count, out| list_offered(physical, core::ptr::null(), count, out));
        let is_offered = |name| offered.iter().any(|known| known.extension_name_as_c_str() == Ok(name));
        let calibrates = detail > Detail::Off && instance.may_calibrate && is_offered(CALIBRATION);

        let mut extensions = list(info.pp_enabled_extension_names, info.enabled_extension_count).to_vec();
        if calibrates
            && !has(&extensions, CALIBRATION)
            && !has(&extensions, ash::khr::calibrated_timestamps::NAME)
        {
            extensions.push(CALIBRATION.as_ptr());
        }
        let times_display = is_offered(display_timing::EXTENSION) && display_timing::may_add(&extensions);
        if times_display {
            extensions.push(display_timing::EXTENSION.as_ptr());
        }
        let gives_feedback = is_offered(pipeline_feedback::EXTENSION);
        if gives_feedback && !has(&extensions, pipeline_feedback::EXTENSION) {
            extensions.push(pipeline_feedback::EXTENSION.as_ptr());
        }
        extensions.reserve(1);
        let counters = process::request()
            .and_then(|request| Counters::prepare(request, &find, physical, info, instance.may_calibrate));
        Additions { detail, calibrates, times_display, gives_feedback, extensions, counters }
    }
}

/// Begins to follow a device.
///
/// # Safety
/// It has just been made with these additions, from that physical device of the instance and that create info.
unsafe fn add_device(
    thread: Thread,
    instance: Below,
    physical: vk::PhysicalDevice,
    device: Below,
    info: &vk::DeviceCreateInfo,
    additions: Additions,
) {
    let Additions { detail, calibrates, mut counters, .. } = additions;
    let handle = device.handle;
    let mut properties = vk::PhysicalDeviceProperties::default();
    let mut memory = vk::PhysicalDeviceMemoryProperties::default();
    // SAFETY: the caller's promise. The loader's structure with function 1 holds that callback.
    unsafe {
        let functions = ash::InstanceFnV1_0::load(|name| instance.find(name));
        (functions.get_physical_device_properties)(physical, &mut properties);
        (functions.get_physical_device_memory_properties)(physical, &mut memory);
        let families = enumerate(|count, out| {
            (functions.get_physical_device_queue_family_properties)(physical, count, out)
        });
        describe(thread, handle, &properties);

        let set_loader_data =
            chained::<LoaderInfo>(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO)
                .find(|&info| (*info).function == 1)
                .map(|info| transmute::<*mut Link, SetLoaderData>((*info).value));
        let find = |name: &CStr| device.find(name);
        if let Some(counters) = &mut counters {
            counters.lock(handle, find);
        }
        if process::options().has(Options::REPLAYABLE) {
            replayable::add_device(handle, info, find, set_loader_data, memory);
        }
        let mut timestamps =
            Timestamps::new(handle, find, set_loader_data, &properties, memory, detail, calibrates);
        timestamps.counters = counters;
        device::add(physical, info, timestamps, families);
        overlay::add_device(handle, physical, info, instance.find(overlay::CAPABILITIES).addr());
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
    const NAME: &CStr = c"vkCreateDevice";
    // SAFETY: the loader passes valid arguments, and the function below has this one's type.
    unsafe {
        let link = take_link(info.p_next, vk::StructureType::LOADER_DEVICE_CREATE_INFO);
        let (Some(link), Some(instance)) = (link, below(physical.as_raw())) else {
            return vk::Result::ERROR_INITIALIZATION_FAILED;
        };
        let lookup = link.device_lookup;
        let next =
            wrap(NAME, (link.instance_lookup)(instance.handle, NAME.as_ptr()), instance.is_the_programs);
        let create = |extended: &vk::DeviceCreateInfo| {
            super::arguments::recording_as(info, || {
                transmute::<usize, Create>(next)(physical, extended, allocator, device)
            })
        };

        let mut additions = if instance.is_the_programs {
            guard::run(|| plan_additions(instance, physical, info))
        } else {
            None
        };
        let result = match &mut additions {
            Some(Additions { counters: Some(counters), extensions, .. }) => {
                counters.create_device(info, core::mem::take(extensions), create)
            }
            Some(Additions { extensions, .. }) => create(&info.enabled_extension_names(extensions)),
            None => create(info),
        };
        if result != vk::Result::SUCCESS {
            return result;
        }
        let mut made = Below { lookup, handle: *device, ..instance };
        made.gives_feedback = additions.as_ref().is_some_and(|additions| additions.gives_feedback);
        if additions.as_ref().is_some_and(|additions| additions.times_display) {
            let present =
                made.with_overlay(display_timing::PRESENT, made.find(display_timing::PRESENT).addr());
            made.timed_present = transmute::<usize, Option<vk::PFN_vkQueuePresentKHR>>(present);
        }
        let result = remember(made);
        if let Some(additions) = additions
            && result == vk::Result::SUCCESS
        {
            as_call(|thread| {
                report_layers_below(thread, link);
                add_device(thread, instance, physical, made, info, additions);
            });
        }
        result
    }
}

/// Each link leads to one layer, but for the last, which leads to the loader's own end of the chain.
///
/// # Safety
/// `link` is this layer's, in a device's chain that the loader is still making.
unsafe fn report_layers_below(thread: Thread, mut link: &Link) {
    // SAFETY: the caller's promise.
    while let Some(next) = unsafe { link.next.as_ref() } {
        loader::with_library_path(link.device_lookup as usize, |path| {
            thread.send_text(record::Layer {}, path);
        });
        link = next;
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
    marks::describe(thread, Api::Vulkan.name(), handle, Directness::Unknown, texts);
}
