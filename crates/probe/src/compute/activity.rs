//! CUPTI's records of kernels and copies, which come in buffers on a thread of its own.
//!
//! A record carries no version, so only the fields that every version has in the same place are read.

use super::{send, stream_of};
use crate::core::sys::{self, KeepErrno, Lock};
use crate::core::{guard, process};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use framelight_gpu_queries::cupti::{Cupti, Failure};
use framelight_gpu_queries::{Gap, to_bytes};
use framelight_wire::clock::monotonic_ns;
use framelight_wire::compute::{Completion, KernelCounts, Refusal, Work};

const BUFFER_BYTES: usize = 4 << 20;
const FLUSH_PERIOD_MS: u64 = 200;
const COPY: u32 = 1;
const FILL: u32 = 2;
const DEVICE: u32 = 8;
const KERNEL: u32 = 10;
const PEER_COPY: u32 = 22;

/// By device: its multiprocessors, and the warps, blocks, bytes of shared memory and registers of each.
static LIMITS: Lock<BTreeMap<u32, [u32; 5]>> = Lock::new(BTreeMap::new());

/// Invariant: it is a record in a buffer that has not been freed, and only fields that its kind has are read.
#[derive(Clone, Copy)]
struct Record(u64);

impl Record {
    fn at<T>(self, offset: u64) -> T {
        // SAFETY: by the invariant.
        unsafe { ((self.0 + offset) as *const T).read_unaligned() }
    }

    /// How many times a kernel's blocks fill the device.
    fn waves(self) -> Option<f64> {
        let [processors, warps, blocks, shared, registers] =
            LIMITS.with(|limits| limits.get(&self.at(40)).copied())?.map(u64::from);
        let product = |offset| {
            self.at::<[u32; 3]>(offset)
                .into_iter()
                .fold(1u64, |product, side| product.saturating_mul(side.into()))
        };
        let own_warps = product(64).div_ceil(32);
        let own_shared = u64::from(self.at::<u32>(76)) + u64::from(self.at::<u32>(80));
        let own_registers = (32 * u64::from(self.at::<u16>(6))).next_multiple_of(256) * own_warps;
        let resident = [
            Some(blocks),
            warps.checked_div(own_warps),
            shared.checked_div(own_shared),
            registers.checked_div(own_registers),
        ]
        .into_iter()
        .flatten()
        .min()?;
        Some(product(52) as f64 / (processors * resident).max(1) as f64)
    }

    /// `launch_at` and `stream_at` are the offsets of the launch's id, and of its context and stream.
    fn completion(self, work: Work, launch_at: u64, stream_at: u64) -> Completion {
        let [start_ns, end_ns] = self.at(16);
        let stream = stream_of(self.at::<[u32; 2]>(stream_at).map(|half| u64::from(half) + 1));
        Completion { launch: self.at::<u32>(launch_at).into(), work, stream, start_ns, end_ns }
    }

    fn report(self) {
        if self.at::<[u64; 2]>(16).contains(&0) {
            return;
        }
        match self.at(0) {
            KERNEL => {
                let completion = self.completion(Work::Kernel, 92, 44);
                if process::request().is_some() {
                    let waves = self.waves().ok_or(Gap::Failed);
                    send(KernelCounts { launch: completion.launch, is_last: false }, &to_bytes(&[waves]));
                }
                // SAFETY: a kernel's name is a C string.
                send(completion, unsafe { sys::c_string_at(self.at(104)) }.as_bytes());
            }
            COPY => {
                let name = match self.at::<u8>(4) {
                    1 | 3 => "host to device",
                    2 | 4 => "device to host",
                    9 => "host to host",
                    10 => "peer to peer",
                    _ => "device to device",
                };
                send(self.completion(Work::Copy, 44, 36), name.as_bytes());
            }
            FILL => send(self.completion(Work::Copy, 44, 36), b"memset"),
            _ => send(self.completion(Work::Copy, 60, 36), b"peer to peer"),
        }
    }
}

extern "C" fn now() -> u64 {
    monotonic_ns()
}

extern "C" fn provide(buffer: &mut u64, bytes: &mut usize, most_records: &mut usize) {
    // SAFETY: it has no preconditions. CUPTI takes null for a refusal.
    *buffer = unsafe { libc::malloc(BUFFER_BYTES) } as u64;
    *bytes = BUFFER_BYTES;
    *most_records = 0;
}

/// # Safety
/// CUPTI has filled that many bytes of the buffer.
unsafe fn report_records(cupti: &Cupti, buffer: u64, filled: u64) {
    let mut next = 0u64;
    let mut work = Vec::new();
    // SAFETY: the caller's promise.
    while unsafe { cupti.call("cuptiActivityGetNextRecord", [buffer, filled, &raw mut next as u64]) }.is_ok()
    {
        let record = Record(next);
        match record.at(0) {
            DEVICE => {
                let own = [44, 52, 56, 60, 64].map(|offset| record.at(offset));
                LIMITS.with(|limits| limits.insert(record.at(112), own));
            }
            KERNEL | COPY | FILL | PEER_COPY => work.push(record),
            _ => {}
        }
    }
    work.sort_by_key(|record| record.at::<u64>(16));
    for record in work {
        record.report();
    }
}

unsafe extern "C" fn complete(context: u64, stream: u32, buffer: u64, _: usize, filled: u64) {
    const DROPPED: &[u8] = b"CUPTI dropped some records, so those kernels and copies have no GPU time; the machine may be short of memory";
    let _errno = KeepErrno::new();
    let Some(cupti) = super::cuda::CUPTI.get() else { return };
    // SAFETY: the buffer is one of `provide`'s, and is freed only after its records have been read.
    unsafe {
        guard::run(|| {
            report_records(cupti, buffer, filled);
            let mut dropped = 0u64;
            let asked = cupti
                .call("cuptiActivityGetNumDroppedRecords", [context, stream.into(), &raw mut dropped as u64]);
            if asked.is_ok() && dropped > 0 {
                send(Refusal {}, DROPPED);
            }
        });
        libc::free(buffer as *mut _);
    }
}

pub fn start(cupti: &Cupti) -> Result<(), Failure> {
    // SAFETY: each callback has the type that CUPTI gives it, and the probe is never unloaded.
    unsafe {
        cupti.call("cuptiActivityRegisterTimestampCallback", [now as *const () as u64])?;
        cupti.call(
            "cuptiActivityRegisterCallbacks",
            [provide as *const () as u64, complete as *const () as u64],
        )?;
        for kind in [DEVICE, KERNEL, COPY, FILL, PEER_COPY] {
            cupti.call("cuptiActivityEnable", [kind.into()])?;
        }
        cupti.call("cuptiActivityFlushPeriod", [FLUSH_PERIOD_MS])
    }
}

/// Takes every record, finished or not. It does not wait for the GPU.
pub fn flush(cupti: &Cupti) {
    // SAFETY: it takes a flag.
    let _ = unsafe { cupti.call("cuptiActivityFlushAll", [1]) };
}
