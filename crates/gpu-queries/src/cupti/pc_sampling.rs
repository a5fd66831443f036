//! Samples where a context's kernels are, and why they wait there.
//!
//! Invariant: the context is alive, and the blocks that CUPTI was given stay in place, until the value is dropped.

use super::library::{Cupti, Failure, terminated, text_at};
use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

const MOST_PLACES: usize = 1024;
const LONGEST_REASON: usize = 128;
/// Each of these counts a part of another reason's samples again.
const REPEATS: [&str; 3] = ["_not_issued", "sample_count", "samples_data_dropped"];

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Place {
    size: usize,
    module: u64,
    offset: u64,
    function_index: u64,
    function: u64,
    reason_count: usize,
    reasons: u64,
    correlation: u32,
}

#[repr(C)]
#[derive(Default)]
struct Data {
    size: usize,
    room: usize,
    samples: u64,
    dropped: u64,
    filled: usize,
    remaining: usize,
    range: u64,
    places: u64,
    outside_kernels: u64,
    is_full: u8,
}

/// The program's loaded code, by its checksum, which gives source lines.
#[derive(Default)]
pub struct Modules(BTreeMap<u64, Vec<u8>>);

impl Modules {
    pub const fn new() -> Self {
        Self(BTreeMap::new())
    }

    pub fn add(&mut self, cupti: &Cupti, code: &[u8]) {
        let mut block = [32, code.len() as u64, code.as_ptr() as u64, 0];
        // SAFETY: that is its block, which has no null pointer after its size.
        if unsafe { cupti.call("cuptiGetCubinCrc", [block.as_mut_ptr() as u64]) }.is_ok() {
            self.0.insert(block[3], code.to_vec());
        }
    }

    /// It needs code that was built with `-lineinfo`.
    fn line(&self, cupti: &Cupti, module: u64, function: &str, offset: u64) -> Option<(String, u32)> {
        let code = self.0.get(&module)?;
        let function = terminated(function);
        let mut block =
            [64, code.as_ptr() as u64, function.as_ptr() as u64, code.len() as u64, 0, offset, 0, 0];
        // SAFETY: that is its block. It gives two C strings, which are the caller's to free.
        unsafe {
            cupti.call("cuptiGetSassToSourceCorrelation", [block.as_mut_ptr() as u64]).ok()?;
            let [file, folder] = [block[6], block[7]].map(|text| {
                let copy = text_at(text);
                libc::free(text as *mut _);
                copy
            });
            Some((
                if file.starts_with('/') || folder.is_empty() {
                    file
                } else {
                    alloc::format!("{folder}/{file}")
                },
                block[4] as u32,
            ))
        }
    }
}

pub struct Stall<'a> {
    pub function: &'a str,
    pub line: Option<&'a (String, u32)>,
    pub reason: &'a str,
    pub samples: u32,
}

pub struct PcSampler {
    cupti: Cupti,
    context: u64,
    reasons: BTreeMap<u32, String>,
    data: Box<Data>,
    places: Vec<Place>,
    /// For each place, room for every reason's index and count.
    counts: Vec<Vec<[u32; 2]>>,
    lines: BTreeMap<(u64, String, u64), Option<(String, u32)>>,
}

impl PcSampler {
    /// # Safety
    /// `context` is a CUDA context that outlives the result.
    pub unsafe fn start(cupti: Cupti, context: u64) -> Result<Self, Failure> {
        // SAFETY: the caller's promise, and each array has as many items as CUPTI is told.
        unsafe {
            cupti.block("cuptiPCSamplingEnable", 24, [context])?;
            let mut sampler = Self {
                cupti,
                context,
                reasons: BTreeMap::new(),
                data: Box::default(),
                places: Vec::new(),
                counts: Vec::new(),
                lines: BTreeMap::new(),
            };
            let mut count = 0usize;
            cupti.block("cuptiPCSamplingGetNumStallReasons", 32, [context, &raw mut count as u64])?;
            let mut indices = vec![0u32; count];
            let mut names = vec![[0u8; LONGEST_REASON]; count];
            let pointers: Vec<_> = names.iter_mut().map(|name| name.as_mut_ptr()).collect();
            cupti.block(
                "cuptiPCSamplingGetStallReasons",
                48,
                [context, count as u64, indices.as_mut_ptr() as u64, pointers.as_ptr() as u64],
            )?;
            let named = indices.iter().zip(&names).map(|(&index, name)| {
                (index, crate::text(name).replace("smsp__pcsamp_warps_issue_stalled_", ""))
            });
            sampler.reasons =
                named.filter(|(_, name)| !REPEATS.iter().any(|ending| name.ends_with(ending))).collect();

            sampler.counts = vec![vec![[0; 2]; count]; MOST_PLACES];
            sampler.places = sampler
                .counts
                .iter_mut()
                .map(|own| Place {
                    size: size_of::<Place>(),
                    reasons: own.as_mut_ptr() as u64,
                    ..Place::default()
                })
                .collect();
            *sampler.data = Data {
                size: size_of::<Data>(),
                room: MOST_PLACES,
                places: sampler.places.as_mut_ptr() as u64,
                ..Data::default()
            };
            // The reasons, the place for the data, and the mode: continuous.
            let mut settings = [
                [2, count as u64, indices.as_ptr() as u64, 0],
                [8, &raw mut *sampler.data as u64, 0, 0],
                [5, 1, 0, 0],
            ];
            cupti.block(
                "cuptiPCSamplingSetConfigurationAttribute",
                40,
                [context, settings.len() as u64, settings.as_mut_ptr() as u64],
            )?;
            Ok(sampler)
        }
    }

    /// Gives what has been sampled since the last time. It does not wait for the GPU.
    pub fn read(&mut self, modules: &Modules, mut visit: impl FnMut(Stall)) -> Result<(), Failure> {
        loop {
            // SAFETY: by the invariant.
            unsafe {
                self.cupti.block("cuptiPCSamplingGetData", 32, [self.context, &raw mut *self.data as u64])
            }?;
            let filled = core::mem::take(&mut self.data.filled);
            for (place, counts) in self.places.iter().zip(&self.counts).take(filled) {
                // SAFETY: it is a C string of CUPTI's.
                let function = &unsafe { text_at(place.function) };
                let line = self
                    .lines
                    .entry((place.module, function.clone(), place.offset))
                    .or_insert_with(|| modules.line(&self.cupti, place.module, function, place.offset))
                    .as_ref();
                for &[index, samples] in counts.iter().take(place.reason_count) {
                    if let Some(reason) = self.reasons.get(&index) {
                        visit(Stall { function, line, reason, samples });
                    }
                }
            }
            if self.data.remaining == 0 || filled == 0 {
                return Ok(());
            }
        }
    }
}

impl Drop for PcSampler {
    fn drop(&mut self) {
        // SAFETY: by the invariant.
        let _ = unsafe { self.cupti.block("cuptiPCSamplingDisable", 24, [self.context]) };
    }
}
