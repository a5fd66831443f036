//! Recordings of Intel's OA unit. Files are told apart by content, so it is the seeds that choose the parser.

#![no_main]

use framelight_fuzz::open_and_read;

libfuzzer_sys::fuzz_target!(|input: &[u8]| open_and_read(input));
