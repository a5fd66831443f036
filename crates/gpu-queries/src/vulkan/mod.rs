//! A Vulkan device's counters: pipeline statistics, occlusion and `VK_KHR_performance_query`.

mod pools;

pub use pools::{Pools, Queries};

use crate::counter::{Category, Counter, RollUp};
use crate::plan::Source;
use crate::portable;
use alloc::string::String;
use alloc::vec::Vec;
use ash::khr::performance_query;
use ash::vk::{self, Handle, PerformanceCounterUnitKHR as Unit, QueryPipelineStatisticFlags as Statistic};
use core::ffi::{CStr, c_void};
use core::ptr::null;

/// Asks for the count, and then for the items. If `ask` fails, the list is empty or short.
pub fn enumerate<T: Default + Clone, Status>(ask: impl Fn(&mut u32, *mut T) -> Status) -> Vec<T> {
    let mut count = 0;
    ask(&mut count, core::ptr::null_mut());
    let mut items = alloc::vec![T::default(); count as usize];
    ask(&mut count, items.as_mut_ptr());
    items.truncate(count as usize);
    items
}

/// A device's counters come in this order, and statistics in that of their bits.
#[derive(Clone, Copy)]
enum Place {
    Statistic(Statistic),
    Occlusion,
    Hardware(u32, vk::PerformanceCounterStorageKHR),
}

/// Invariant: its instance is alive.
pub struct Device {
    pub name: String,
    /// The one queue family that is measured.
    pub family: u32,
    physical: vk::PhysicalDevice,
    extension: performance_query::InstanceFn,
    counters: Vec<Counter>,
    places: Vec<Place>,
}

fn describe(counter: &vk::PerformanceCounterKHR, about: &vk::PerformanceCounterDescriptionKHR) -> Counter {
    let [name, description] = [about.name_as_c_str(), about.description_as_c_str()]
        .map(|text| text.unwrap_or_default().to_string_lossy());
    let (unit, category, roll_up) = match counter.unit {
        // RADV says that its hit ratios are bytes.
        _ if name.ends_with(" ratio") => ("percent", Category::Activity, RollUp::Own),
        Unit::GENERIC => ("count", Category::Work, RollUp::Sum),
        Unit::BYTES => ("bytes", Category::Work, RollUp::Sum),
        Unit::PERCENTAGE => ("percent", Category::Activity, RollUp::Own),
        Unit::NANOSECONDS => ("ns", Category::Timing, RollUp::Own),
        Unit::CYCLES => ("cycles", Category::Timing, RollUp::Own),
        Unit::BYTES_PER_SECOND => ("bytes/s", Category::Throughput, RollUp::Own),
        other => (
            ["K", "W", "V", "A", "hz"]
                .get((other.as_raw() - Unit::KELVIN.as_raw()) as usize)
                .copied()
                .unwrap_or(""),
            Category::Activity,
            RollUp::Own,
        ),
    };
    Counter::new(&name, unit, &description, category, roll_up)
}

impl Device {
    /// `may_use` says which of the device's features can be had. The extension needs Vulkan 1.1's way to ask for features.
    ///
    /// # Safety
    /// `find` looks functions up in the instance that has this device.
    pub unsafe fn open(
        find: &dyn Fn(&CStr) -> *const c_void,
        physical: vk::PhysicalDevice,
        may_use: impl FnOnce(&mut vk::PhysicalDeviceFeatures),
        may_extend: bool,
    ) -> Option<Self> {
        let f = ash::InstanceFnV1_0::load(find);
        let extension = performance_query::InstanceFn::load(find);
        let mut features = Default::default();
        let mut properties = vk::PhysicalDeviceProperties::default();
        let mut found = Vec::new();
        // SAFETY: the caller's promise, and the extension is asked only if the device has it.
        unsafe {
            (f.get_physical_device_features)(physical, &mut features);
            (f.get_physical_device_properties)(physical, &mut properties);
            may_use(&mut features);
            let families =
                enumerate(|count, out| (f.get_physical_device_queue_family_properties)(physical, count, out));
            let family =
                families.iter().position(|family| family.queue_flags.contains(vk::QueueFlags::GRAPHICS))?
                    as u32;
            let statistics = [
                (portable::VERTICES, Statistic::INPUT_ASSEMBLY_VERTICES),
                (portable::PRIMITIVES, Statistic::INPUT_ASSEMBLY_PRIMITIVES),
                (portable::FRAGMENTS, Statistic::FRAGMENT_SHADER_INVOCATIONS),
            ];
            if features.pipeline_statistics_query != 0 {
                for (name, bit) in statistics {
                    found.push((portable::counter(name), Place::Statistic(bit)));
                }
            }
            if features.occlusion_query_precise != 0 {
                found.push((portable::counter(portable::SAMPLES), Place::Occlusion));
            }
            let extensions = enumerate(|count, out| {
                (f.enumerate_device_extension_properties)(physical, null(), count, out)
            });
            if may_extend
                && extensions
                    .iter()
                    .any(|known| known.extension_name_as_c_str() == Ok(performance_query::NAME))
            {
                let list = extension.enumerate_physical_device_queue_family_performance_query_counters_khr;
                let mut counters =
                    enumerate(|count, out| list(physical, family, count, out, core::ptr::null_mut()));
                let mut abouts = alloc::vec![Default::default(); counters.len()];
                let _ = list(
                    physical,
                    family,
                    &mut (counters.len() as u32),
                    counters.as_mut_ptr(),
                    abouts.as_mut_ptr(),
                );
                // Those of a wider scope cannot be cut at ranges.
                let usable = (0..)
                    .zip(counters.iter().zip(&abouts))
                    .filter(|(_, (counter, _))| counter.scope == vk::PerformanceCounterScopeKHR::COMMAND);
                found.extend(usable.map(|(index, (counter, about))| {
                    (describe(counter, about), Place::Hardware(index, counter.storage))
                }));
            }
            let name = properties.device_name_as_c_str().unwrap_or_default().to_string_lossy().into();
            let (counters, places) = found.into_iter().unzip();
            Some(Self { name, family, physical, extension, counters, places })
        }
    }

    /// Those of a new instance, which is never destroyed.
    ///
    /// # Safety
    /// `lookup` is the loader's `vkGetInstanceProcAddr`.
    pub unsafe fn all(
        lookup: unsafe extern "C" fn(u64, *const core::ffi::c_char) -> *const c_void,
    ) -> Result<Vec<Self>, String> {
        let program = vk::ApplicationInfo::default().api_version(vk::API_VERSION_1_1);
        let mut instance = vk::Instance::null();
        // SAFETY: the caller's promise.
        unsafe {
            let create = ash::EntryFnV1_0::load(|name| lookup(0, name.as_ptr())).create_instance;
            create(&vk::InstanceCreateInfo::default().application_info(&program), null(), &mut instance)
                .result()
                .map_err(|error| alloc::format!("error {}", error.as_raw()))?;
            let find = |name: &CStr| lookup(instance.as_raw(), name.as_ptr());
            let f = ash::InstanceFnV1_0::load(find);
            let devices = enumerate(|count, out| (f.enumerate_physical_devices)(instance, count, out));
            Ok(devices.into_iter().filter_map(|physical| Self::open(&find, physical, |_| {}, true)).collect())
        }
    }

    fn hardware(&self, chosen: &[usize]) -> (Vec<u32>, Vec<vk::PerformanceCounterStorageKHR>) {
        chosen
            .iter()
            .filter_map(|&place| {
                if let Place::Hardware(index, storage) = self.places[place] {
                    Some((index, storage))
                } else {
                    None
                }
            })
            .unzip()
    }
}

impl Source for Device {
    fn counters(&self) -> &[Counter] {
        &self.counters
    }

    /// The driver would rather have one buffer submitted for each pass, but that repeats its effects.
    fn fits(&self, chosen: &[usize]) -> bool {
        let (indices, _) = self.hardware(chosen);
        let mut passes = 1;
        if !indices.is_empty() {
            let info = vk::QueryPoolPerformanceCreateInfoKHR::default()
                .queue_family_index(self.family)
                .counter_indices(&indices);
            // SAFETY: by the invariant, and the device has those counters.
            unsafe {
                (self.extension.get_physical_device_queue_family_performance_query_passes_khr)(
                    self.physical,
                    &info,
                    &mut passes,
                )
            };
        }
        passes <= 1
    }
}
