//! i915's perf interface.

use super::decoder::Decoder;
use super::ioctl::{Kernel, Opening, ioctl, open_by, uuid_words};
use super::recording::{decode, next_record};
use super::{Device, Set, Topology};
use std::fs::File;
use std::io;

const GETPARAM: u64 = 0xc010_6446;
const QUERY: u64 = 0xc010_6479;
const ADD_CONFIG: u64 = 0x4048_6477;
const REMOVE_CONFIG: u64 = 0x4008_6478;
const PERF_OPEN: u64 = 0x4010_6476;
const REG_READ: u64 = 0xc010_6471;
const TIMESTAMP_REGISTER: u64 = 0x2359;
const CLOEXEC_NONBLOCK_DISABLED: u64 = 7;

#[derive(Default)]
pub struct I915 {
    /// How many of the reports' ticks one of the command streamer's is.
    scale: u64,
}

fn parameter(node: &File, number: u64) -> io::Result<u32> {
    let mut value = 0u32;
    // SAFETY: it takes the number and a place for the value.
    unsafe { ioctl(node, GETPARAM, [number, &raw mut value as u64].as_mut_ptr()) }.map(|_| value)
}

fn topology(node: &File) -> io::Result<Topology> {
    let (mut item, mut block) = ([1, 0, 0], Vec::new());
    for _ in 0..2 {
        // SAFETY: there is one item, which first asks for the size and then has that much room.
        unsafe { ioctl(node, QUERY, [1, item.as_mut_ptr() as u64].as_mut_ptr()) }?;
        block.resize(
            usize::try_from(item[1] as i32).map_err(|_| io::Error::from_raw_os_error(-(item[1] as i32)))?,
            0u8,
        );
        item[2] = block.as_mut_ptr() as u64;
    }
    Topology::parse(&block).ok_or(io::ErrorKind::InvalidData.into())
}

impl Kernel for I915 {
    fn paranoia(&self) -> &'static str {
        "dev.i915.perf_stream_paranoid"
    }

    fn describe(&mut self, node: &File) -> io::Result<Device> {
        let streamer_hz = parameter(node, 51)?;
        let timestamp_hz = parameter(node, 57).unwrap_or(streamer_hz);
        self.scale = (timestamp_hz / streamer_hz.max(1)).max(1).into();
        Ok(Device {
            id: parameter(node, 4)?,
            revision: parameter(node, 32)?,
            timestamp_hz: timestamp_hz.into(),
            topology: topology(node)?,
            ..Device::default()
        })
    }

    fn add_config(&self, node: &File, set: &Set) -> io::Result<u64> {
        let [multiplexer, boolean, flexible] = &set.registers;
        let mut words = [
            &uuid_words(set, multiplexer.len())[..],
            &[boolean.len() as u64 | (flexible.len() as u64) << 32],
            &set.registers.each_ref().map(|own| own.as_ptr() as u64),
        ]
        .concat();
        // SAFETY: each list is as long as it is said to be.
        unsafe { ioctl(node, ADD_CONFIG, words.as_mut_ptr()) }.map(|id| id as u64)
    }

    fn remove_config(&self, node: &File, mut config: u64) {
        // SAFETY: it takes the id.
        let _ = unsafe { ioctl(node, REMOVE_CONFIG, &mut config) };
    }

    fn open(&self, node: &File, Opening { config, layout, exponent, context }: Opening) -> io::Result<File> {
        let properties: Vec<_> = [[2, 1], [3, config], [4, layout.numbers()[0]], [5, exponent]]
            .into_iter()
            .chain(context.map(|handle| [1, handle.into()]))
            .collect();
        // SAFETY: there are that many pairs.
        unsafe {
            open_by(
                node,
                PERF_OPEN,
                [CLOEXEC_NONBLOCK_DISABLED | (properties.len() as u64) << 32, properties.as_ptr() as u64]
                    .as_mut_ptr(),
            )
        }
    }

    fn now(&self, node: &File) -> io::Result<u64> {
        let mut words = [TIMESTAMP_REGISTER, 0];
        // SAFETY: it takes the register and a place for its value.
        unsafe { ioctl(node, REG_READ, words.as_mut_ptr()) }.map(|_| words[1].wrapping_mul(self.scale))
    }

    fn decode(&self, _: &File, read: io::Result<&[u8]>, decoder: &mut Decoder) -> io::Result<()> {
        let mut bytes = read?;
        while let Ok(Some((kind, payload))) = next_record(&mut bytes) {
            decode(decoder, kind, payload);
        }
        Ok(())
    }
}
