//! xe's interface to the OA unit. The names and layouts are those of the kernel's `xe_drm.h`.

use super::bytes::{u32_at, u64_at};
use super::decoder::{Decoder, Loss};
use super::device::{Device, EngineCounts, Topology};
use super::kernel::{KernelDriver, StreamOptions, ioctl, ioctl_opening_file, uuid_of};
use super::set::Set;
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{FdFlags, fcntl_setfd};
use std::fs::File;
use std::io;

const IOCTL_DEVICE_QUERY: u64 = 0xc028_6440;
const IOCTL_OBSERVATION: u64 = 0x4020_644b;
const IOCTL_STREAM_STATUS: u64 = 0x6903;

const QUERY_ENGINES: u32 = 0;
const QUERY_CONFIG: u32 = 2;
const QUERY_GT_TOPOLOGY: u32 = 5;
const QUERY_ENGINE_CYCLES: u32 = 6;
const QUERY_OA_UNITS: u32 = 8;

const ENGINE_CLASS_COPY: u32 = 1;
const ENGINE_CLASS_COMPUTE: u32 = 4;

const TOPO_DSS_GEOMETRY: u32 = 1;
const TOPO_DSS_COMPUTE: u32 = 2;
const TOPO_EU_PER_DSS: u32 = 4;
const TOPO_SIMD16_EU_PER_DSS: u32 = 5;

/// The main unit, as against those of the media engines.
const OA_UNIT_TYPE_OAG: u32 = 0;

const OP_STREAM_OPEN: u64 = 0;
const OP_ADD_CONFIG: u64 = 1;
const OP_REMOVE_CONFIG: u64 = 2;

const PROPERTY_OA_UNIT_ID: u32 = 1;
const PROPERTY_SAMPLE_OA: u32 = 2;
const PROPERTY_OA_METRIC_SET: u32 = 3;
const PROPERTY_OA_FORMAT: u32 = 4;
const PROPERTY_OA_PERIOD_EXPONENT: u32 = 5;
const PROPERTY_OA_DISABLED: u32 = 6;
const PROPERTY_EXEC_QUEUE_ID: u32 = 7;

const STATUS_REPORT_LOST: u64 = 1;
const STATUS_BUFFER_OVERFLOW: u64 = 1 << 1;

#[repr(C)]
#[derive(Default)]
struct DeviceQuery {
    extensions: u64,
    query: u32,
    /// The kernel replaces a size of 0 with the one that it needs.
    size: u32,
    data: u64,
    reserved: [u64; 2],
}

#[repr(C)]
#[derive(Default)]
struct ObservationParam {
    extensions: u64,
    /// OA is type 0.
    observation_type: u64,
    observation_op: u64,
    param: u64,
}

#[repr(C)]
struct OaConfig {
    extensions: u64,
    uuid: [u8; 36],
    n_regs: u32,
    regs_ptr: u64,
}

/// One link of the list of a stream's properties.
#[repr(C)]
#[derive(Default)]
struct SetProperty {
    next_extension: u64,
    /// The extension that sets a property is number 0.
    name: u32,
    extension_pad: u32,
    property: u32,
    pad: u32,
    value: u64,
    reserved: [u64; 2],
}

#[repr(C)]
#[derive(Default)]
struct StreamStatus {
    extensions: u64,
    oa_status: u64,
    reserved: [u64; 3],
}

#[derive(Default)]
pub struct Xe {
    unit_id: u32,
    /// The `drm_xe_engine_class_instance` of the first engine, whose clock is the one that is read.
    engine: u64,
    report_ticks_per_engine_tick: u64,
}

/// Returns a query's answer. Some queries first read `input` from the start of the place for it.
fn query(node: &File, what: u32, input: &[u64]) -> io::Result<Vec<u8>> {
    let mut query = DeviceQuery { query: what, ..DeviceQuery::default() };
    // SAFETY: the structure is the request's, and with a size of 0 it points to nothing.
    unsafe { ioctl(node, IOCTL_DEVICE_QUERY, &mut query) }?;
    let mut data: Vec<_> = input.iter().flat_map(|word| word.to_le_bytes()).collect();
    data.resize(query.size as usize, 0);
    query.data = data.as_mut_ptr() as u64;
    // SAFETY: the structure is the request's, and `data` has the size that it gives.
    unsafe { ioctl(node, IOCTL_DEVICE_QUERY, &mut query) }?;
    Ok(data)
}

fn observation<T>(operation: u64, param: *const T) -> ObservationParam {
    ObservationParam { observation_op: operation, param: param as u64, ..ObservationParam::default() }
}

/// Reads the first GT's topology from a list of `drm_xe_query_topology_mask`.
fn parse_topology(mut entries: &[u8]) -> Topology {
    let mut cores = 0;
    let mut units_per_core = 0;
    while let Some(header) = entries.split_off(..8)
        && let Some(mask) = entries.split_off(..u32_at(header, 1) as usize)
    {
        let gt = u32_at(header, 0) & 0xffff;
        let kind = u32_at(header, 0) >> 16;
        let mask = mask.iter().take(8).rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
        match (gt, kind) {
            (0, TOPO_DSS_GEOMETRY | TOPO_DSS_COMPUTE) => cores |= mask,
            (0, TOPO_EU_PER_DSS | TOPO_SIMD16_EU_PER_DSS) => units_per_core = mask.count_ones(),
            _ => {}
        }
    }
    Topology { slices: vec![cores], execution_units: cores.count_ones() * units_per_core }
}

struct OaUnit {
    id: u32,
    timestamp_hz: u64,
}

/// Looks through a `drm_xe_query_oa_units`. Each of its units ends with a list of engines.
fn find_main_unit(units: &[u8]) -> Option<OaUnit> {
    const HEADER_BYTES: usize = 16;
    const UNIT_BYTES: usize = 72;
    const ENGINE_BYTES: usize = 8;
    const MAX_ENGINES: u64 = 1024;
    let mut rest = units.get(HEADER_BYTES..)?;
    loop {
        let engine_count = u64_at(rest, 8).min(MAX_ENGINES) as usize;
        let unit = rest.split_off(..UNIT_BYTES + ENGINE_BYTES * engine_count)?;
        let unit_type = u32_at(unit, 3);
        if unit_type == OA_UNIT_TYPE_OAG {
            return Some(OaUnit { id: u32_at(unit, 2), timestamp_hz: u64_at(unit, 3) });
        }
    }
}

/// Counts the engines of one class in a `drm_xe_query_engines`.
fn count_engines(engines: &[u8], class: u32) -> u64 {
    const HEADER_BYTES: usize = 8;
    const ENGINE_BYTES: usize = 32;
    let engines = engines.get(HEADER_BYTES..).unwrap_or_default().chunks(ENGINE_BYTES);
    engines.filter(|engine| u32_at(engine, 0) & 0xffff == class).count() as u64
}

impl KernelDriver for Xe {
    fn paranoid_setting(&self) -> &'static str {
        "dev.xe.observation_paranoid"
    }

    fn describe(&mut self, node: &File) -> io::Result<Device> {
        let revision_and_id = u64_at(&query(node, QUERY_CONFIG, &[])?, 1);
        let units = query(node, QUERY_OA_UNITS, &[])?;
        let engines = query(node, QUERY_ENGINES, &[])?;
        let unit = find_main_unit(&units).ok_or(io::Error::from_raw_os_error(libc::ENODEV))?;
        let device = Device {
            id: (revision_and_id & 0xffff) as u32,
            revision: (revision_and_id >> 16 & 0xff) as u32,
            timestamp_hz: unit.timestamp_hz,
            topology: parse_topology(&query(node, QUERY_GT_TOPOLOGY, &[])?),
            engines: Some(EngineCounts {
                compute: count_engines(&engines, ENGINE_CLASS_COMPUTE),
                copy: count_engines(&engines, ENGINE_CLASS_COPY),
            }),
            ..Device::default()
        };
        self.unit_id = unit.id;
        self.engine = u64_at(&engines, 1);
        self.report_ticks_per_engine_tick = if (125..200).contains(&device.generation()) { 2 } else { 1 };
        Ok(device)
    }

    fn add_config(&self, node: &File, set: &Set) -> io::Result<u64> {
        let registers = [&set.registers.mux[..], &set.registers.boolean, &set.registers.flex].concat();
        let config = OaConfig {
            extensions: 0,
            uuid: uuid_of(set),
            n_regs: registers.len() as u32,
            regs_ptr: registers.as_ptr() as u64,
        };
        // SAFETY: this operation takes an `OaConfig`, and the list is as long as that says.
        let id = unsafe { ioctl(node, IOCTL_OBSERVATION, &mut observation(OP_ADD_CONFIG, &config)) }?;
        Ok(id as u64)
    }

    fn remove_config(&self, node: &File, config: u64) {
        // SAFETY: this operation takes the address of the id.
        let _ = unsafe { ioctl(node, IOCTL_OBSERVATION, &mut observation(OP_REMOVE_CONFIG, &config)) };
    }

    fn open_stream(&self, node: &File, options: StreamOptions) -> io::Result<File> {
        let link = |property, value| SetProperty { property, value, ..SetProperty::default() };
        let mut links = vec![
            link(PROPERTY_OA_UNIT_ID, self.unit_id.into()),
            link(PROPERTY_SAMPLE_OA, 1),
            link(PROPERTY_OA_METRIC_SET, options.config),
            link(PROPERTY_OA_FORMAT, options.layout.xe_format()),
            link(PROPERTY_OA_PERIOD_EXPONENT, options.exponent),
            link(PROPERTY_OA_DISABLED, 1),
        ];
        if let Some(queue) = options.context {
            links.push(link(PROPERTY_EXEC_QUEUE_ID, queue.into()));
        }
        for next in 1..links.len() {
            links[next - 1].next_extension = &raw const links[next] as u64;
        }
        let mut param = observation(OP_STREAM_OPEN, links.as_ptr());
        // SAFETY: each link leads to the next and the last to none, and the result is a new stream.
        let stream = unsafe { ioctl_opening_file(node, IOCTL_OBSERVATION, &mut param) }?;
        fcntl_setfl(&stream, OFlags::NONBLOCK)?;
        fcntl_setfd(&stream, FdFlags::CLOEXEC)?;
        Ok(stream)
    }

    fn now(&self, node: &File) -> io::Result<u64> {
        let answer = query(node, QUERY_ENGINE_CYCLES, &[self.engine, libc::CLOCK_MONOTONIC as u64])?;
        let engine_cycles = u64_at(&answer, 2);
        Ok(engine_cycles.wrapping_mul(self.report_ticks_per_engine_tick))
    }

    /// xe's stream is bare reports. A read fails with `EIO` when the stream has a status to tell.
    fn decode(&self, stream: &File, read: io::Result<&[u8]>, decoder: &mut Decoder) -> io::Result<()> {
        match read {
            Ok(bytes) => {
                for report in bytes.chunks_exact(decoder.set.layout.bytes()) {
                    decoder.add_report(report);
                }
            }
            Err(error) if error.raw_os_error() == Some(libc::EIO) => {
                let mut status = StreamStatus::default();
                // SAFETY: the structure is the request's.
                unsafe { ioctl(stream, IOCTL_STREAM_STATUS, &mut status) }?;
                if status.oa_status & STATUS_REPORT_LOST != 0 {
                    decoder.add_loss(Loss::Report);
                }
                if status.oa_status & STATUS_BUFFER_OVERFLOW != 0 {
                    decoder.add_loss(Loss::Buffer);
                }
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }
}
