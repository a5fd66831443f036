//! Safe calls into NVIDIA's management library, which is opened at run time.
//!
//! Each call gives `None` or an empty list if the library lacks the function or the function fails, as many
//! do on some GPUs. The `nvml-wrapper` crate is not used over these bindings, since it reads memory only
//! through a function that older drivers lack and that counts used memory differently.

use nvml_wrapper_sys::bindings::{
    self as sys, NvmlLib, nvmlDevice_t, nvmlMemory_t, nvmlProcessInfo_t, nvmlProcessUtilizationSample_t,
    nvmlReturn_t, nvmlUtilization_t,
};
use std::ffi::{CStr, c_char, c_uint};

const SUCCESS: nvmlReturn_t = sys::nvmlReturn_enum_NVML_SUCCESS;
const MAX_PROCESSES: usize = 1024;
const MAX_NAME_BYTES: usize = 128;

/// A function that takes a device and the place for one answer.
type Getter<T> = unsafe extern "C" fn(nvmlDevice_t, *mut T) -> nvmlReturn_t;
/// A function that takes a device, the length of a list, and the list.
type ProcessLister = unsafe extern "C" fn(nvmlDevice_t, *mut c_uint, *mut nvmlProcessInfo_t) -> nvmlReturn_t;

/// Invariant: `nvmlInit_v2` has succeeded.
pub struct Library(Box<NvmlLib>);

/// Invariant: the library gave out this handle.
pub struct Device<'a> {
    functions: &'a NvmlLib,
    handle: nvmlDevice_t,
}

/// # Safety
/// Zeros are a valid `T`, and `call` writes nothing but a valid `T`.
unsafe fn query<T>(call: impl FnOnce(*mut T) -> nvmlReturn_t) -> Option<T> {
    // SAFETY: the caller promises that zeros are valid.
    let mut answer = unsafe { std::mem::zeroed() };
    let status = call(&raw mut answer);
    (status == SUCCESS).then_some(answer)
}

/// # Safety
/// As for [`query`], and `call` writes no more items than the length that it is given.
unsafe fn query_list<T: Clone>(call: impl FnOnce(*mut c_uint, *mut T) -> nvmlReturn_t) -> Vec<T> {
    // SAFETY: the caller promises that zeros are valid.
    let mut items = vec![unsafe { std::mem::zeroed::<T>() }; MAX_PROCESSES];
    let mut length = MAX_PROCESSES as c_uint;
    if call(&raw mut length, items.as_mut_ptr()) != SUCCESS {
        return Vec::new();
    }
    items.truncate(length as usize);
    items
}

fn text(characters: &[c_char]) -> String {
    let bytes: Vec<_> = characters.iter().flat_map(|character| character.to_ne_bytes()).collect();
    CStr::from_bytes_until_nul(&bytes).unwrap_or_default().to_string_lossy().into()
}

impl Library {
    pub fn open() -> Option<Self> {
        // SAFETY: the library of this name is NVIDIA's, whose header the bindings were made from.
        let functions = Box::new(unsafe { NvmlLib::new("libnvidia-ml.so.1") }.ok()?);
        let init = functions.nvmlInit_v2.as_ref().ok()?;
        // SAFETY: the function has no preconditions.
        let status = unsafe { init() };
        (status == SUCCESS).then_some(Self(functions))
    }

    pub fn device_count(&self) -> Option<u32> {
        let get = self.0.nvmlDeviceGetCount_v2.as_ref().ok()?;
        // SAFETY: the function writes one number.
        unsafe { query(|count| get(count)) }
    }

    pub fn device(&self, index: u32) -> Option<Device<'_>> {
        let get = self.0.nvmlDeviceGetHandleByIndex_v2.as_ref().ok()?;
        // SAFETY: the function writes one pointer.
        let handle = unsafe { query(|handle| get(index, handle)) }?;
        Some(Device { functions: &self.0, handle })
    }
}

impl Device<'_> {
    /// The functions that are passed here all answer with integers, or with structures of integers.
    fn get<T, E>(&self, getter: &Result<Getter<T>, E>) -> Option<T> {
        let get = getter.as_ref().ok()?;
        // SAFETY: the handle is valid, zeros are valid integers, and the function writes one answer.
        unsafe { query(|answer| get(self.handle, answer)) }
    }

    pub fn name(&self) -> Option<String> {
        let get = self.functions.nvmlDeviceGetName.as_ref().ok()?;
        // SAFETY: the handle is valid, and the function is told how much room there is.
        let name: [c_char; MAX_NAME_BYTES] = unsafe {
            query(|name: *mut [c_char; MAX_NAME_BYTES]| {
                get(self.handle, name.cast(), MAX_NAME_BYTES as c_uint)
            })
        }?;
        Some(text(&name))
    }

    /// The address as sysfs spells it.
    pub fn pci_address(&self) -> Option<String> {
        Some(text(&self.get(&self.functions.nvmlDeviceGetPciInfo_v3)?.busIdLegacy).to_lowercase())
    }

    pub fn utilization(&self) -> Option<nvmlUtilization_t> {
        self.get(&self.functions.nvmlDeviceGetUtilizationRates)
    }

    pub fn throttle_reasons(&self) -> Option<u64> {
        self.get(&self.functions.nvmlDeviceGetCurrentClocksThrottleReasons)
    }

    pub fn memory(&self) -> Option<nvmlMemory_t> {
        self.get(&self.functions.nvmlDeviceGetMemoryInfo)
    }

    pub fn power_milliwatts(&self) -> Option<u32> {
        self.get(&self.functions.nvmlDeviceGetPowerUsage)
    }

    pub fn power_limit_milliwatts(&self) -> Option<u32> {
        self.get(&self.functions.nvmlDeviceGetEnforcedPowerLimit)
    }

    pub fn temperature_celsius(&self) -> Option<u32> {
        let get = self.functions.nvmlDeviceGetTemperature.as_ref().ok()?;
        let sensor = sys::nvmlTemperatureSensors_enum_NVML_TEMPERATURE_GPU;
        // SAFETY: the handle is valid, and the function writes one number.
        unsafe { query(|degrees| get(self.handle, sensor, degrees)) }
    }

    pub fn clock_mhz(&self, clock: sys::nvmlClockType_t) -> Option<u32> {
        let get = self.functions.nvmlDeviceGetClockInfo.as_ref().ok()?;
        // SAFETY: the handle is valid, and the function writes one number.
        unsafe { query(|mhz| get(self.handle, clock, mhz)) }
    }

    /// Lists the processes with a compute context, and then those with a graphics context.
    pub fn running_processes(&self) -> Vec<nvmlProcessInfo_t> {
        let listers: [&Result<ProcessLister, _>; 2] = [
            &self.functions.nvmlDeviceGetComputeRunningProcesses_v3,
            &self.functions.nvmlDeviceGetGraphicsRunningProcesses_v3,
        ];
        let mut processes = Vec::new();
        for list in listers.into_iter().flatten() {
            // SAFETY: the handle is valid, the items hold only integers, and the function heeds the length.
            processes.extend(unsafe { query_list(|length, items| list(self.handle, length, items)) });
        }
        processes
    }

    /// The samples of each process's load that are newer than `since_us`.
    pub fn process_loads(&self, since_us: u64) -> Vec<nvmlProcessUtilizationSample_t> {
        let Ok(list) = &self.functions.nvmlDeviceGetProcessUtilization else { return Vec::new() };
        // SAFETY: the handle is valid, the items hold only integers, and the function heeds the length.
        unsafe { query_list(|length, items| list(self.handle, items, length, since_us)) }
    }
}
