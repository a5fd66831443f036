//! i915's interface to the OA unit. The names and layouts are those of the kernel's `i915_drm.h`.

use super::decoder::Decoder;
use super::device::{Device, Topology};
use super::kernel::{KernelDriver, StreamOptions, ioctl, ioctl_opening_file, uuid_of};
use super::records::next_record;
use super::set::Set;
use std::fs::File;
use std::io;

const IOCTL_GETPARAM: u64 = 0xc010_6446;
const IOCTL_QUERY: u64 = 0xc010_6479;
const IOCTL_REG_READ: u64 = 0xc010_6471;
const IOCTL_PERF_OPEN: u64 = 0x4010_6476;
const IOCTL_PERF_ADD_CONFIG: u64 = 0x4048_6477;
const IOCTL_PERF_REMOVE_CONFIG: u64 = 0x4008_6478;

const PARAM_CHIPSET_ID: i32 = 4;
const PARAM_REVISION: i32 = 32;
const PARAM_CS_TIMESTAMP_FREQUENCY: i32 = 51;
const PARAM_OA_TIMESTAMP_FREQUENCY: i32 = 57;

const QUERY_TOPOLOGY_INFO: u64 = 1;

const PERF_FLAG_FD_CLOEXEC: u32 = 1;
const PERF_FLAG_FD_NONBLOCK: u32 = 2;
const PERF_FLAG_DISABLED: u32 = 4;

const PERF_PROP_CTX_HANDLE: u64 = 1;
const PERF_PROP_SAMPLE_OA: u64 = 2;
const PERF_PROP_OA_METRICS_SET: u64 = 3;
const PERF_PROP_OA_FORMAT: u64 = 4;
const PERF_PROP_OA_EXPONENT: u64 = 5;

const RENDER_TIMESTAMP_REGISTER: u64 = 0x2358;
/// This flag has the kernel read a 64-bit register as two halves.
const REG_READ_8B_WA: u64 = 1;

#[repr(C)]
struct GetParam {
    param: i32,
    value: *mut u32,
}

#[repr(C)]
struct Query {
    num_items: u32,
    flags: u32,
    items_ptr: u64,
}

#[repr(C)]
struct QueryItem {
    query_id: u64,
    /// The kernel replaces a length of 0 with the one that it needs, and any length with a negative `errno`.
    length: i32,
    flags: u32,
    data_ptr: u64,
}

#[repr(C)]
struct RegRead {
    offset: u64,
    value: u64,
}

#[repr(C)]
struct PerfOpenParam {
    flags: u32,
    num_properties: u32,
    properties_ptr: u64,
}

#[repr(C)]
struct PerfOaConfig {
    uuid: [u8; 36],
    n_mux_regs: u32,
    n_boolean_regs: u32,
    n_flex_regs: u32,
    mux_regs_ptr: u64,
    boolean_regs_ptr: u64,
    flex_regs_ptr: u64,
}

#[derive(Default)]
pub struct I915 {
    /// The clock that can be read is the command streamer's, which on some chips is slower than the reports'.
    report_ticks_per_streamer_tick: u64,
}

fn get_param(node: &File, param: i32) -> io::Result<u32> {
    let mut value = 0;
    // SAFETY: the structure is the request's, and points to a place for the value.
    unsafe { ioctl(node, IOCTL_GETPARAM, &mut GetParam { param, value: &raw mut value }) }?;
    Ok(value)
}

/// Fills `data`, unless it is empty, and returns the answer's length.
fn query(node: &File, query_id: u64, data: &mut [u8]) -> io::Result<usize> {
    let data_ptr = if data.is_empty() { 0 } else { data.as_mut_ptr() as u64 };
    let mut item = QueryItem { query_id, length: data.len() as i32, flags: 0, data_ptr };
    let mut query = Query { num_items: 1, flags: 0, items_ptr: &raw mut item as u64 };
    // SAFETY: the structure is the request's, it points to one item, and the item's length is that of `data`.
    unsafe { ioctl(node, IOCTL_QUERY, &mut query) }?;
    usize::try_from(item.length).map_err(|_| io::Error::from_raw_os_error(-item.length))
}

fn topology(node: &File) -> io::Result<Topology> {
    let mut block = vec![0; query(node, QUERY_TOPOLOGY_INFO, &mut [])?];
    let length = query(node, QUERY_TOPOLOGY_INFO, &mut block)?;
    block.resize(length, 0);
    Topology::parse(&block).ok_or(io::ErrorKind::InvalidData.into())
}

impl KernelDriver for I915 {
    fn paranoid_setting(&self) -> &'static str {
        "dev.i915.perf_stream_paranoid"
    }

    fn describe(&mut self, node: &File) -> io::Result<Device> {
        let streamer_hz = get_param(node, PARAM_CS_TIMESTAMP_FREQUENCY)?;
        let timestamp_hz = get_param(node, PARAM_OA_TIMESTAMP_FREQUENCY).unwrap_or(streamer_hz);
        self.report_ticks_per_streamer_tick = (timestamp_hz / streamer_hz.max(1)).max(1).into();
        Ok(Device {
            id: get_param(node, PARAM_CHIPSET_ID)?,
            revision: get_param(node, PARAM_REVISION)?,
            timestamp_hz: timestamp_hz.into(),
            topology: topology(node)?,
            ..Device::default()
        })
    }

    fn add_config(&self, node: &File, set: &Set) -> io::Result<u64> {
        let registers = &set.registers;
        let mut config = PerfOaConfig {
            uuid: uuid_of(set),
            n_mux_regs: registers.mux.len() as u32,
            n_boolean_regs: registers.boolean.len() as u32,
            n_flex_regs: registers.flex.len() as u32,
            mux_regs_ptr: registers.mux.as_ptr() as u64,
            boolean_regs_ptr: registers.boolean.as_ptr() as u64,
            flex_regs_ptr: registers.flex.as_ptr() as u64,
        };
        // SAFETY: the structure is the request's, and each list is as long as it says.
        let id = unsafe { ioctl(node, IOCTL_PERF_ADD_CONFIG, &mut config) }?;
        Ok(id as u64)
    }

    fn remove_config(&self, node: &File, mut config: u64) {
        // SAFETY: the request takes the address of the id.
        let _ = unsafe { ioctl(node, IOCTL_PERF_REMOVE_CONFIG, &mut config) };
    }

    fn open_stream(&self, node: &File, options: StreamOptions) -> io::Result<File> {
        let mut properties = vec![
            [PERF_PROP_SAMPLE_OA, 1],
            [PERF_PROP_OA_METRICS_SET, options.config],
            [PERF_PROP_OA_FORMAT, options.layout.i915_format().unwrap_or(0).into()],
            [PERF_PROP_OA_EXPONENT, options.exponent],
        ];
        if let Some(handle) = options.context {
            properties.push([PERF_PROP_CTX_HANDLE, handle.into()]);
        }
        let mut param = PerfOpenParam {
            flags: PERF_FLAG_FD_CLOEXEC | PERF_FLAG_FD_NONBLOCK | PERF_FLAG_DISABLED,
            num_properties: properties.len() as u32,
            properties_ptr: properties.as_ptr() as u64,
        };
        // SAFETY: the structure is the request's, there are that many pairs, and the result is a new stream.
        unsafe { ioctl_opening_file(node, IOCTL_PERF_OPEN, &mut param) }
    }

    fn now(&self, node: &File) -> io::Result<u64> {
        let mut register = RegRead { offset: RENDER_TIMESTAMP_REGISTER | REG_READ_8B_WA, value: 0 };
        // SAFETY: the structure is the request's.
        unsafe { ioctl(node, IOCTL_REG_READ, &mut register) }?;
        Ok(register.value.wrapping_mul(self.report_ticks_per_streamer_tick))
    }

    fn decode(&self, _: &File, read: io::Result<&[u8]>, decoder: &mut Decoder) -> io::Result<()> {
        let mut bytes = read?;
        while let Ok(Some(record)) = next_record(&mut bytes) {
            record.decode(decoder);
        }
        Ok(())
    }
}
