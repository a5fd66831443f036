//! Captures. Their checksums are put right first, or nearly every change would stop there.

#![no_main]

use framelight_fuzz::open_and_read;
use xxhash_rust::xxh3::xxh3_64;

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (mut file, mut at) = (input.to_vec(), 16);
    while let Some((header, rest)) = file.get_mut(at..).and_then(<[u8]>::split_first_chunk_mut::<24>)
        && let Some(payload) = rest.get(..u32::from_le_bytes(header.as_chunks().0[2]) as usize)
    {
        header[12..20].copy_from_slice(&xxh3_64(payload).to_le_bytes());
        let check = xxh3_64(&header[..20]) as u32;
        header[20..].copy_from_slice(&check.to_le_bytes());
        at += header.len() + payload.len();
    }
    open_and_read(&file);
});
