//! Samples a whole device's counters against time.
//!
//! Invariant: `object` is enabled, and the images stay in place, until the value is dropped.

use super::host::{Host, Purpose};
use super::library::{Cupti, Failure, Names};
use crate::counter::{Counter, Value};
use alloc::format;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;
use core::ops::Range;

const HARDWARE_BUFFER_BYTES: u64 = 256 << 20;
const MOST_SAMPLES: u64 = 4096;
const IMAGE_IS_FULL: u32 = 1;
/// Chips that count their interval in clocks are taken to run at this many to a nanosecond.
const CLOCKS_PER_NS: u64 = 1;

pub struct PmSampler {
    pub chip: String,
    pub counters: Vec<Counter>,
    cupti: Cupti,
    host: Host,
    object: u64,
    names: Names,
    config: Vec<u8>,
    data: Vec<u8>,
    is_running: bool,
}

impl PmSampler {
    pub fn start(cupti: Cupti, device: u32, wanted: &[String], interval_ns: u64) -> Result<Self, Failure> {
        let chip = cupti.chip_of(device)?;
        let host = Host::open(cupti, &chip, Purpose::Sampling, &[])?;
        let counters = wanted
            .iter()
            .map(|name| Ok(host.describe(name, host.check(name)?)))
            .collect::<Result<_, Failure>>()?;
        let (config, passes) = host.configure(wanted)?;
        if passes > 1 {
            return Err(format!(
                "those counters need {passes} passes on {chip}, and sampling has one; choose fewer, or use `framelight profile`"
            ));
        }
        let has_timer = !chip.starts_with("TU") && chip != "GA100";
        let interval = if has_timer { interval_ns } else { interval_ns * CLOCKS_PER_NS };
        // SAFETY: by the invariant, and the image has the size that was asked for.
        unsafe {
            let [_, object] = cupti.block("cuptiPmSamplingEnable", 32, [device.into(), 0])?;
            let mut sampler = Self {
                chip,
                counters,
                cupti,
                host,
                object,
                names: Names::new(wanted),
                config,
                data: Vec::new(),
                is_running: false,
            };
            cupti.block(
                "cuptiPmSamplingSetConfig",
                64,
                [
                    object,
                    sampler.config.len() as u64,
                    sampler.config.as_ptr() as u64,
                    HARDWARE_BUFFER_BYTES,
                    interval,
                    has_timer.into(),
                ],
            )?;
            let [.., bytes] = cupti.block(
                "cuptiPmSamplingGetCounterDataSize",
                56,
                [object, sampler.names.address(), sampler.names.count(), MOST_SAMPLES, 0],
            )?;
            sampler.data = vec![0; bytes as usize];
            sampler.empty_image()?;
            cupti.block("cuptiPmSamplingStart", 24, [object])?;
            sampler.is_running = true;
            Ok(sampler)
        }
    }

    fn empty_image(&mut self) -> Result<(), Failure> {
        // SAFETY: by the invariant.
        unsafe {
            self.cupti.block(
                "cuptiPmSamplingCounterDataImageInitialize",
                40,
                [self.object, self.data.len() as u64, self.data.as_mut_ptr() as u64],
            )
        }
        .map(drop)
    }

    /// Gives each new sample, with its span on the GPU's clock. Lost ones leave a hole between two spans.
    pub fn read(&mut self, mut visit: impl FnMut(Range<u64>, Vec<Value>)) -> Result<(), Failure> {
        loop {
            let c = self.cupti;
            let data = self.data.as_mut_ptr() as u64;
            let bytes = self.data.len() as u64;
            // SAFETY: by the invariant, and only completed samples are evaluated.
            let ending = unsafe {
                let [.., ending] = c.block("cuptiPmSamplingDecodeData", 45, [self.object, data, bytes, 0])?;
                let [.., completed] =
                    c.block("cuptiPmSamplingGetCounterDataInfo", 56, [data, bytes, 0, 0, 0])?;
                for index in 0..completed {
                    let [.., start, end] = c.block(
                        "cuptiPmSamplingCounterDataGetSampleInfo",
                        64,
                        [self.object, data, bytes, index, 0, 0],
                    )?;
                    visit(start..end, self.host.evaluate(&self.data, index, &self.names)?);
                }
                ending
            };
            self.empty_image()?;
            if ending as u32 != IMAGE_IS_FULL {
                return Ok(());
            }
        }
    }
}

impl Drop for PmSampler {
    fn drop(&mut self) {
        // SAFETY: by the invariant.
        unsafe {
            if self.is_running {
                let _ = self.cupti.block("cuptiPmSamplingStop", 24, [self.object]);
            }
            let _ = self.cupti.block("cuptiPmSamplingDisable", 24, [self.object]);
        }
    }
}
