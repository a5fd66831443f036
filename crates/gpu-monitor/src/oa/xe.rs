//! xe's observation interface.

use super::decoder::{Decoder, Loss};
use super::ioctl::{Kernel, Opening, ioctl, open_by, uuid_words};
use super::layout::word;
use super::{Device, Set, Topology};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::io::{FdFlags, fcntl_setfd};
use std::fs::File;
use std::io;

const DEVICE_QUERY: u64 = 0xc028_6440;
const OBSERVATION: u64 = 0x4020_644b;
const STATUS: u64 = 0x6903;
const ENGINES: u64 = 0;
const CONFIG: u64 = 2;
const TOPOLOGY: u64 = 5;
const CYCLES: u64 = 6;
const OA_UNITS: u64 = 8;
const COPY_CLASS: u32 = 1;
const COMPUTE_CLASS: u32 = 4;
const BUFFER_OVERFLOW: u64 = 1 << 1;
const REPORT_LOST: u64 = 1;

#[derive(Default)]
pub struct Xe {
    unit: u64,
    /// The first engine, whose clock is read, and how many of the reports' ticks one of its own is.
    engine: u64,
    scale: u64,
}

/// `start` is what the query reads first.
fn query(node: &File, what: u64, start: &[u64]) -> io::Result<Vec<u8>> {
    let mut words = [0, what, 0, 0, 0];
    // SAFETY: it first asks for the size, and then has that much room.
    unsafe {
        ioctl(node, DEVICE_QUERY, words.as_mut_ptr())?;
        let mut data: Vec<_> = start.iter().flat_map(|word| word.to_le_bytes()).collect();
        data.resize((words[1] >> 32) as usize, 0);
        words[2] = data.as_mut_ptr() as u64;
        ioctl(node, DEVICE_QUERY, words.as_mut_ptr()).map(|_| data)
    }
}

fn wide(bytes: &[u8], place: usize) -> u64 {
    bytes.as_chunks().0.get(place).copied().map_or(0, u64::from_le_bytes)
}

/// Of the first GT.
fn topology(mut entries: &[u8]) -> Topology {
    let (mut cores, mut units_in_a_core) = (0, 0);
    while let Some((head, mask)) = entries
        .split_off(..8)
        .and_then(|head| Some((word(head, 0), entries.split_off(..word(head, 1) as usize)?)))
    {
        let mask = mask.iter().take(8).rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
        match (head & 0xffff, head >> 16) {
            (0, 1 | 2) => cores |= mask,
            (0, 4 | 5) => units_in_a_core = mask.count_ones(),
            _ => {}
        }
    }
    Topology { slices: vec![cores], execution_units: cores.count_ones() * units_in_a_core }
}

impl Kernel for Xe {
    fn paranoia(&self) -> &'static str {
        "dev.xe.observation_paranoid"
    }

    fn describe(&mut self, node: &File) -> io::Result<Device> {
        let (ids, units, engines) =
            (wide(&query(node, CONFIG, &[])?, 1), query(node, OA_UNITS, &[])?, query(node, ENGINES, &[])?);
        let mut rest = units.get(16..).unwrap_or_default();
        let mut each_unit =
            std::iter::from_fn(|| rest.split_off(..72 + 8 * wide(rest, 8).min(1024) as usize));
        let unit =
            each_unit.find(|unit| word(unit, 3) == 0).ok_or(io::Error::from_raw_os_error(libc::ENODEV))?;
        let count = |class| {
            engines
                .get(8..)
                .unwrap_or_default()
                .chunks(32)
                .filter(|engine| word(engine, 0) & 0xffff == class)
                .count() as u64
        };
        let (id, revision, topology) =
            (ids as u16 as u32, (ids >> 16) as u8 as u32, topology(&query(node, TOPOLOGY, &[])?));
        let device = Device {
            id,
            revision,
            timestamp_hz: wide(unit, 3),
            topology,
            engines: Some([COMPUTE_CLASS, COPY_CLASS].map(count)),
            ..Device::default()
        };
        *self = Self {
            unit: word(unit, 2).into(),
            engine: wide(&engines, 1),
            scale: if (125..200).contains(&device.generation()) { 2 } else { 1 },
        };
        Ok(device)
    }

    fn add_config(&self, node: &File, set: &Set) -> io::Result<u64> {
        let registers = set.registers.concat();
        let config = [&[0], &uuid_words(set, registers.len())[..], &[registers.as_ptr() as u64]].concat();
        // SAFETY: the list is as long as it is said to be.
        unsafe { ioctl(node, OBSERVATION, [0, 0, 1, config.as_ptr() as u64].as_mut_ptr()) }
            .map(|id| id as u64)
    }

    fn remove_config(&self, node: &File, config: u64) {
        // SAFETY: it takes the id's address.
        let _ = unsafe { ioctl(node, OBSERVATION, [0, 0, 2, &raw const config as u64].as_mut_ptr()) };
    }

    fn open(&self, node: &File, Opening { config, layout, exponent, context }: Opening) -> io::Result<File> {
        let properties =
            [[1, self.unit], [2, 1], [3, config], [4, layout.numbers()[2]], [5, exponent], [6, 1]]
                .into_iter()
                .chain(context.map(|queue| [7, queue.into()]));
        let mut links: Vec<_> = properties.map(|[property, value]| [0, 0, property, value, 0, 0]).collect();
        (1..links.len()).for_each(|next| links[next - 1][0] = &raw const links[next] as u64);
        // SAFETY: each link leads to the next, and the last to none.
        let stream = unsafe { open_by(node, OBSERVATION, [0, 0, 0, links.as_ptr() as u64].as_mut_ptr()) }?;
        fcntl_setfl(&stream, OFlags::NONBLOCK).and(fcntl_setfd(&stream, FdFlags::CLOEXEC))?;
        Ok(stream)
    }

    fn now(&self, node: &File) -> io::Result<u64> {
        query(node, CYCLES, &[self.engine, libc::CLOCK_MONOTONIC as u64])
            .map(|answer| wide(&answer, 2).wrapping_mul(self.scale))
    }

    fn decode(&self, stream: &File, read: io::Result<&[u8]>, decoder: &mut Decoder) -> io::Result<()> {
        if read.as_ref().is_err_and(|error| error.raw_os_error() == Some(libc::EIO)) {
            let mut status = [0; 5];
            // SAFETY: it has room for the status.
            unsafe { ioctl(stream, STATUS, status.as_mut_ptr()) }?;
            [(REPORT_LOST, Loss::Report), (BUFFER_OVERFLOW, Loss::Buffer)]
                .into_iter()
                .filter(|(bit, _)| status[1] & bit != 0)
                .for_each(|(_, loss)| decoder.lose(loss));
            return Ok(());
        }
        read.map(|bytes| {
            bytes.chunks_exact(decoder.set.layout.bytes()).for_each(|report| decoder.report(report))
        })
    }
}
