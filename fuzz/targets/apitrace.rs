//! apitrace's files. An input that begins with a version is a bare stream, which is compressed here.

#![no_main]

use framelight_fuzz::open_and_read;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    if input.first().is_none_or(|&version| version > 9) {
        return open_and_read(input);
    }
    let packed = snap::raw::Encoder::new().compress_vec(input).expect("the input is small");
    open_and_read(&[b"at", &(packed.len() as u32).to_le_bytes()[..], &packed].concat());
});
