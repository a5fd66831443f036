//! What a program leaves in the recorder's shared memory, and the capture that comes of it.

#![no_main]

use framelight_formats::vocabulary::ApiVocabulary;
use framelight_fuzz::open_and_read;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut capture = Vec::new();
    framelight_record::transcribe(input, Box::<ApiVocabulary>::default(), &mut capture)
        .expect("memory has room");
    open_and_read(&capture);
});
