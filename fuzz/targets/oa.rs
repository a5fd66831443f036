//! Recordings of Intel's OA unit, and the XML of a set of its metrics.

#![no_main]

use framelight_counters::oa::{Device, Set};
use framelight_fuzz::open_and_read;

libfuzzer_sys::fuzz_target!(|input: &[u8]| match str::from_utf8(input) {
    Ok(xml) if xml.starts_with('<') =>
        _ = Set::parse(xml, &Device::default()).map(|set| set.evaluate(&[u64::MAX; 82]).count()),
    _ => open_and_read(input),
});
