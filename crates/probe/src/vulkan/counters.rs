//! A device's counters in a pass of a profile: the features that they need, and their query pools.
//!
//! Invariant: the device is alive, and was made by [`Counters::create_device`].

use super::chained;
use crate::core::sys::Lock;
use alloc::sync::Arc;
use alloc::vec::Vec;
use ash::khr::performance_query;
use ash::vk::{self, Handle};
use core::ffi::{CStr, c_char, c_void};
use core::sync::atomic::AtomicBool;
use framelight_gpu_queries::vulkan::{Device, Pools, Queries};
use framelight_gpu_queries::{Choice, Request};

const LOCK_PATIENCE_NS: u64 = 5_000_000_000;
const MOST_POOLS: usize = 1024;
const NO_LOCK: &str = "the Vulkan driver refused its profiling lock; on Intel, run `sudo sysctl dev.i915.perf_stream_paranoid=0` (dev.xe.observation_paranoid on xe), and stop other profilers";

pub struct Counters {
    pub request: &'static Request,
    pub choice: Choice,
    pub queries: Queries,
    pub family: u32,
    pub refusal: Option<&'static str>,
    /// The program has secondary buffers, queries or mesh shaders, which a query that spans a render pass could collide with.
    pub forbids_spanning: AtomicBool,
    /// Pipelines in order of first use, which unlike a handle is the same in each run.
    pipelines: Lock<Vec<u64>>,
    pools: Lock<Vec<Arc<Pools>>>,
    release_lock: Option<vk::PFN_vkReleaseProfilingLockKHR>,
}

/// The features that the program asks for by Vulkan 1.1's way, and whether they head the chain.
///
/// # Safety
/// The create info is valid.
unsafe fn chained_features<'a>(
    info: &vk::DeviceCreateInfo,
) -> Option<(vk::PhysicalDeviceFeatures2<'a>, bool)> {
    // SAFETY: the caller's promise.
    unsafe {
        let found = chained::<vk::PhysicalDeviceFeatures2>(
            info.p_next,
            vk::StructureType::PHYSICAL_DEVICE_FEATURES_2,
        )
        .next()?;
        let is_loaders =
            |link: &&vk::BaseInStructure| link.s_type == vk::StructureType::LOADER_DEVICE_CREATE_INFO;
        let mut links = core::iter::successors(info.p_next.cast::<vk::BaseInStructure>().as_ref(), |link| {
            link.p_next.as_ref()
        });
        Some((
            *found,
            links.find(|link| !is_loaders(link)).is_some_and(|first| core::ptr::eq(first, found.cast())),
        ))
    }
}

/// # Safety
/// The create info is valid.
unsafe fn has_mesh_shaders(info: &vk::DeviceCreateInfo) -> bool {
    // SAFETY: the caller's promise. NVIDIA's structure begins as the standard one does.
    unsafe {
        let kinds = [
            vk::StructureType::PHYSICAL_DEVICE_MESH_SHADER_FEATURES_EXT,
            vk::StructureType::PHYSICAL_DEVICE_MESH_SHADER_FEATURES_NV,
        ];
        let mut all = kinds
            .into_iter()
            .flat_map(|kind| chained::<vk::PhysicalDeviceMeshShaderFeaturesNV>(info.p_next, kind));
        all.any(|features| (*features).mesh_shader != 0)
    }
}

impl Counters {
    /// # Safety
    /// `find` looks functions up in the instance that has this device, and the create info is valid.
    pub unsafe fn prepare(
        request: &'static Request,
        find: &dyn Fn(&CStr) -> *const c_void,
        physical: vk::PhysicalDevice,
        info: &vk::DeviceCreateInfo,
        may_extend: bool,
    ) -> Option<Self> {
        // SAFETY: the caller's promise.
        let device = unsafe {
            // Deeper in the chain, they are in the program's own memory and cannot be changed.
            let fixed =
                chained_features(info).filter(|&(_, is_first)| !is_first).map(|(own, _)| own.features);
            Device::open(find, physical, |features| *features = fixed.unwrap_or(*features), may_extend)?
        };
        let choice = Choice::new(&device, request);
        let pipelines = Lock::new(Vec::new());
        let pools = Lock::new(Vec::new());
        // SAFETY: the caller's promise.
        let queries = Queries::new(&device, &choice.places, unsafe { has_mesh_shaders(info) });
        let forbids_spanning = queries.separates_meshes.into();
        Some(Self {
            request,
            choice,
            queries,
            family: device.family,
            refusal: None,
            forbids_spanning,
            pipelines,
            pools,
            release_lock: None,
        })
    }

    /// Calls `create` with a copy of `info` that also asks for what the counters need. If `extensions` has
    /// room for one more, this does not allocate, and so cannot panic.
    ///
    /// # Safety
    /// The create info is valid, and came from the loader.
    pub unsafe fn create_device(
        &self,
        info: &vk::DeviceCreateInfo,
        mut extensions: Vec<*const c_char>,
        create: impl FnOnce(&vk::DeviceCreateInfo) -> vk::Result,
    ) -> vk::Result {
        let widened = |mut features: vk::PhysicalDeviceFeatures| {
            features.pipeline_statistics_query |= u32::from(!self.queries.statistics.is_empty());
            features.occlusion_query_precise |= u32::from(self.queries.counts_samples);
            features
        };
        // SAFETY: the caller's promise. The loader's links are there to be changed, and are put back.
        unsafe {
            let mut chained_copy = chained_features(info);
            let mut info = *info;
            let plain = widened(info.p_enabled_features.as_ref().copied().unwrap_or_default());
            let mut link = &raw mut info.p_next;
            while (*link)
                .cast::<vk::BaseInStructure>()
                .as_ref()
                .is_some_and(|next| next.s_type == vk::StructureType::LOADER_DEVICE_CREATE_INFO)
            {
                link = (&raw mut (*(*link).cast_mut().cast::<vk::BaseOutStructure>()).p_next).cast();
            }
            let own = *link;
            match &mut chained_copy {
                Some((copy, true)) => {
                    copy.features = widened(copy.features);
                    *link = (&raw const *copy).cast();
                }
                Some(_) => {}
                None => info.p_enabled_features = &plain,
            }
            let mut hardware = vk::PhysicalDevicePerformanceQueryFeaturesKHR {
                p_next: (*link).cast_mut(),
                ..Default::default()
            }
            .performance_counter_query_pools(true);
            if self.queries.uses_hardware() && !super::layer::has(&extensions, performance_query::NAME) {
                extensions.push(performance_query::NAME.as_ptr());
                *link = (&raw mut hardware).cast();
            }
            let result = create(&info.enabled_extension_names(&extensions));
            *link = own;
            result
        }
    }

    /// # Safety
    /// `find` looks up the functions of the device, which has just been made.
    pub unsafe fn lock(&mut self, device: u64, find: impl Fn(&CStr) -> *const c_void) {
        if self.queries.uses_hardware() {
            let f = performance_query::DeviceFn::load(find);
            let info = vk::AcquireProfilingLockInfoKHR::default().timeout(LOCK_PATIENCE_NS);
            // SAFETY: the caller's promise, and the extension was enabled.
            match unsafe { (f.acquire_profiling_lock_khr)(vk::Device::from_raw(device), &info) } {
                vk::Result::SUCCESS => self.release_lock = Some(f.release_profiling_lock_khr),
                _ => self.refusal = Some(NO_LOCK),
            }
        }
    }

    pub fn number_of(&self, pipeline: u64) -> usize {
        self.pipelines.with(|known| {
            if let Some(place) = known.iter().position(|&other| other == pipeline) {
                return place + 1;
            }
            known.push(pipeline);
            known.len()
        })
    }

    /// Pools that no recording and no unread submission holds.
    pub fn take_pools(&self, f: &ash::DeviceFnV1_0, device: vk::Device) -> Option<Arc<Pools>> {
        self.pools.with(|all| {
            if all.iter().all(|pools| Arc::strong_count(pools) > 1)
                && all.len() < MOST_POOLS
                && self.refusal.is_none()
            {
                // SAFETY: by the invariant.
                all.push(Arc::new(unsafe { self.queries.create(f, device) }?));
            }
            all.iter().find(|pools| Arc::strong_count(pools) == 1).cloned()
        })
    }

    /// Only once the GPU has finished with all of them.
    pub fn destroy(&self, f: &ash::DeviceFnV1_0, device: vk::Device) {
        // SAFETY: by the invariant and the condition above.
        unsafe {
            for pools in self.pools.with(core::mem::take) {
                pools.destroy(f, device);
            }
            if let Some(release) = self.release_lock {
                release(device);
            }
        }
    }
}
