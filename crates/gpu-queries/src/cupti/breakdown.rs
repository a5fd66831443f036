//! The sub-units of a throughput. CUPTI has no call for them, but the library beneath it has.

use super::host::Kind;
use super::library::{Cupti, Failure, terminated, text_at};
use alloc::collections::BTreeSet;
use alloc::string::String;
use alloc::vec;
use alloc::vec::Vec;

pub fn parts(c: &Cupti, chip: &str, throughput: &str) -> Result<Vec<String>, Failure> {
    let chip = terminated(chip);
    // SAFETY: the scratch memory outlives the evaluator that lies in it, and each list is as long as it says.
    unsafe {
        let words = |first: u64, count: u64| {
            (0..count as usize).map(move |place| (first as *const u64).add(place).read())
        };
        c.block("NVPW_InitializeHost", 16, [])?;
        let [.., bytes] = c.block(
            "NVPW_CUDA_MetricsEvaluator_CalculateScratchBufferSize",
            40,
            [chip.as_ptr() as u64, 0, 0],
        )?;
        let mut scratch = vec![0u64; bytes.div_ceil(8) as usize];
        let [.., evaluator] = c.block(
            "NVPW_CUDA_MetricsEvaluator_Initialize",
            72,
            [scratch.as_mut_ptr() as u64, bytes, chip.as_ptr() as u64, 0, 0, 0, 0],
        )?;
        let names = |kind: Kind| {
            let [.., text, offsets, count] =
                c.block("NVPW_MetricsEvaluator_GetMetricNames", 56, [evaluator, kind as u64, 0, 0, 0])?;
            Ok::<Vec<_>, Failure>(words(offsets, count).map(|offset| text_at(text + offset)).collect())
        };
        let counters = names(Kind::Counter)?;
        let mut found = BTreeSet::new();
        let mut waiting = Vec::from_iter(
            names(Kind::Throughput)?.iter().position(|known| known == throughput).map(|place| place as u64),
        );
        while let Some(index) = waiting.pop() {
            let [.., count, own, inner_count, inner] = c.block(
                "NVPW_MetricsEvaluator_GetThroughputMetricProperties",
                80,
                [evaluator, index, 0, 0, 0, 0, 0, 0],
            )?;
            found.extend(words(own, count).filter_map(|place| counters.get(place as usize)).cloned());
            waiting.extend(words(inner, inner_count));
        }
        c.block("NVPW_MetricsEvaluator_Destroy", 24, [evaluator])?;
        Ok(found.into_iter().collect())
    }
}
