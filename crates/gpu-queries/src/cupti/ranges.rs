//! Measures one kernel at a time. CUPTI runs it again for each pass, and restores the memory in between.
//!
//! Invariant: the context is alive, and the two images stay in place until the value is dropped.

use super::host::{Host, Purpose};
use super::library::{Cupti, Failure, Names};
use super::{DURATION, is_its_name};
use crate::counter::{Counter, Gap, Value};
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

const AUTO_RANGE: u64 = 1;
const KERNEL_REPLAY: u64 = 2;

pub struct KernelProfiler {
    /// Those that were asked for, their sub-units, and the duration by which those are weighted.
    pub counters: Vec<Counter>,
    cupti: Cupti,
    host: Host,
    object: u64,
    names: Names,
    config: Vec<u8>,
    data: Vec<u8>,
}

impl KernelProfiler {
    /// A name that the chip lacks is told to `refuse`, and left out.
    ///
    /// # Safety
    /// `context` is a CUDA context that outlives the result.
    pub unsafe fn open(
        cupti: Cupti,
        context: u64,
        wanted: &[String],
        mut refuse: impl FnMut(Failure),
    ) -> Result<Self, Failure> {
        let mut device = 0u32;
        // SAFETY: the caller's promise, and each image has the size that was asked for.
        unsafe {
            cupti.call("cuptiGetDeviceId", [context, &raw mut device as u64])?;
            let chip = cupti.chip_of(device)?;
            let [_, bytes, _] = cupti.block("cuptiProfilerGetCounterAvailability", 40, [context, 0, 0])?;
            let mut availability = vec![0; bytes as usize];
            cupti.block(
                "cuptiProfilerGetCounterAvailability",
                40,
                [context, bytes, availability.as_mut_ptr() as u64],
            )?;
            let host = Host::open(cupti, &chip, Purpose::Ranges, &availability)?;

            let own = wanted.iter().filter(|name| is_its_name(name)).cloned();
            let mut names: Vec<String> = own.chain([DURATION.into()]).rev().collect();
            let mut counters: Vec<Counter> = Vec::new();
            while let Some(name) = names.pop() {
                match host.counter(&name) {
                    Ok(counter) if counters.iter().all(|known| known.name != name) => {
                        names.splice(
                            ..0,
                            counter.parts.iter().filter(|part| host.check(part).is_ok()).cloned(),
                        );
                        counters.push(counter);
                    }
                    Ok(_) => {}
                    Err(failure) => refuse(failure),
                }
            }
            names.extend(counters.iter().map(|counter| counter.name.clone()));
            let (config, _) = host.configure(&names)?;
            let names = Names::new(&names);
            let [_, object] = cupti.block("cuptiRangeProfilerEnable", 32, [context, 0])?;
            let mut profiler = Self { counters, cupti, host, object, names, config, data: Vec::new() };
            let [.., bytes] = cupti.block(
                "cuptiRangeProfilerGetCounterDataSize",
                64,
                [object, profiler.names.address(), profiler.names.count(), 1, 1, 0],
            )?;
            profiler.data = vec![0; bytes as usize];
            Ok(profiler)
        }
    }

    /// Just before a launch.
    pub fn begin(&mut self) -> Result<(), Failure> {
        let c = self.cupti;
        let object = self.object;
        let data = self.data.as_mut_ptr() as u64;
        let bytes = self.data.len() as u64;
        let modes = AUTO_RANGE | KERNEL_REPLAY << 32;
        let levels = 1 | 1 << 16;
        // SAFETY: by the invariant.
        unsafe {
            c.block("cuptiRangeProfilerCounterDataImageInitialize", 40, [object, bytes, data])?;
            c.block(
                "cuptiRangeProfilerSetConfig",
                90,
                [
                    object,
                    self.config.len() as u64,
                    self.config.as_ptr() as u64,
                    bytes,
                    data,
                    modes,
                    1,
                    levels,
                    0,
                    1,
                ],
            )?;
            c.block("cuptiRangeProfilerStart", 24, [object]).map(drop)
        }
    }

    /// Just after it.
    pub fn end(&mut self) -> Result<Vec<Value>, Failure> {
        let c = self.cupti;
        // SAFETY: by the invariant, and the image is evaluated only if it holds the range.
        unsafe {
            c.block("cuptiRangeProfilerStop", 41, [self.object, 0, 0, 0])?;
            let [_, dropped] = c.block("cuptiRangeProfilerDecodeData", 32, [self.object, 0])?;
            match c.block(
                "cuptiRangeProfilerGetCounterDataInfo",
                40,
                [self.data.as_ptr() as u64, self.data.len() as u64, 0],
            )? {
                [.., 1] if dropped == 0 => self.host.evaluate(&self.data, 0, &self.names),
                _ => Ok(vec![Err(Gap::Failed); self.counters.len()]),
            }
        }
    }
}

impl Drop for KernelProfiler {
    fn drop(&mut self) {
        // SAFETY: by the invariant.
        let _ = unsafe { self.cupti.block("cuptiRangeProfilerDisable", 24, [self.object]) };
    }
}
