//! buGLe's files of chains and of statistics.

#![no_main]

use framelight_formats::bugle::Chain;
use framelight_metrics::{Statistics, Text};

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let text = || Text::new("fuzzed", &String::from_utf8_lossy(input));
    let _ = (
        Chain::read(text(), "a").map_err(|mistake| mistake.to_string()),
        Statistics::load(Some(text())).map_err(|mistake| mistake.to_string()),
    );
});
