//! CUPTI's records of kernels and copies, which come in buffers on a thread of its own.
//!
//! A record carries no version, so only the fields that every version has in the same place are read.

use super::{stream_of, tell};
use crate::core::process;
use crate::core::sys::{KeepErrno, Lock};
use alloc::collections::BTreeMap;
use alloc::vec::Vec;
use framelight_gpu_queries::cupti::{Cupti, Failure, text_at};
use framelight_gpu_queries::{Gap, to_bytes};
use framelight_wire::clock::monotonic_ns;
use framelight_wire::compute::Step;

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

    fn tell(self) {
        let kind = self.at(0);
        let [start, end] = self.at::<[u64; 2]>(16);
        let numbers = |id, stream| {
            [
                self.at::<u32>(id).into(),
                stream_of(self.at::<[u32; 2]>(stream).map(|half| u64::from(half) + 1)),
                start,
                end,
            ]
        };
        match kind {
            _ if start == 0 || end == 0 => {}
            KERNEL => {
                process::request().inspect(|_| {
                    tell(
                        Step::Counts,
                        [self.at::<u32>(92).into()],
                        &to_bytes(&[self.waves().ok_or(Gap::Failed)]),
                    )
                });
                // SAFETY: a kernel's name is a C string.
                tell(Step::KernelDone, numbers(92, 44), unsafe { text_at(self.at(104)) }.as_bytes());
            }
            COPY => {
                let name = match self.at::<u8>(4) {
                    1 | 3 => "host to device",
                    2 | 4 => "device to host",
                    9 => "host to host",
                    10 => "peer to peer",
                    _ => "device to device",
                };
                tell(Step::CopyDone, numbers(44, 36), name.as_bytes());
            }
            FILL => tell(Step::CopyDone, numbers(44, 36), b"memset"),
            _ => tell(Step::CopyDone, numbers(60, 36), b"peer to peer"),
        }
    }
}

extern "C" fn now() -> u64 {
    monotonic_ns()
}

extern "C" fn provide(buffer: &mut u64, bytes: &mut usize, most_records: &mut usize) {
    // SAFETY: it has no preconditions. CUPTI takes null for a refusal.
    (*buffer, *bytes, *most_records) = (unsafe { libc::malloc(BUFFER_BYTES) } as u64, BUFFER_BYTES, 0);
}

unsafe extern "C" fn complete(context: u64, stream: u32, buffer: u64, _: usize, filled: u64) {
    let (_errno, Some(cupti), mut next, mut dropped, mut work) =
        (KeepErrno::new(), super::cuda::CUPTI.get(), 0u64, 0u64, Vec::new())
    else {
        return;
    };
    // SAFETY: the buffer is one of `provide`'s, and is freed only after its records have been read.
    unsafe {
        while cupti.call("cuptiActivityGetNextRecord", [buffer, filled, &raw mut next as u64]).is_ok() {
            match (Record(next), Record(next).at(0)) {
                (device, DEVICE) => {
                    _ = LIMITS.with(|limits| {
                        limits.insert(device.at(112), [44, 52, 56, 60, 64].map(|offset| device.at(offset)))
                    })
                }
                (record, KERNEL | COPY | FILL | PEER_COPY) => work.push(record),
                _ => {}
            }
        }
        work.sort_by_key(|record| record.at::<u64>(16));
        work.into_iter().for_each(Record::tell);
        libc::free(buffer as *mut _);
        if cupti
            .call("cuptiActivityGetNumDroppedRecords", [context, stream.into(), &raw mut dropped as u64])
            .is_ok()
            && dropped > 0
        {
            tell(Step::Refusal, [], b"CUPTI dropped some records, so those kernels and copies have no GPU time; the machine may be short of memory");
        }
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
        [DEVICE, KERNEL, COPY, FILL, PEER_COPY]
            .into_iter()
            .try_for_each(|kind| cupti.call("cuptiActivityEnable", [kind.into()]))?;
        cupti.call("cuptiActivityFlushPeriod", [FLUSH_PERIOD_MS])
    }
}

/// Takes every record, finished or not. It does not wait for the GPU.
pub fn flush(cupti: &Cupti) {
    // SAFETY: it takes a flag.
    let _ = unsafe { cupti.call("cuptiActivityFlushAll", [1]) };
}
