//! Turns bytes into text. Every reader of text comes here.

use encoding_rs::{UTF_8, WINDOWS_1252};
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::borrow::Cow;
use std::io::Read;

/// A byte-order mark tells the encoding, and is dropped. Without one it is UTF-8, or else Windows-1252.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    let encoding = if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 };
    encoding.decode(bytes).0
}

/// For a file too large to hold: UTF-16 becomes UTF-8, so that the stream can be cut into lines for [`decode`].
pub fn narrowed(input: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_that_windows_saves_text_gives_the_same_characters() {
        let text = "“5 µs” – 1 €";
        let units = || "\u{feff}".encode_utf16().chain(text.encode_utf16());
        for bytes in [
            text.as_bytes().to_vec(),
            format!("\u{feff}{text}").into_bytes(),
            units().flat_map(u16::to_le_bytes).collect(),
            units().flat_map(u16::to_be_bytes).collect(),
            b"\x935 \xb5s\x94 \x96 1 \x80".to_vec(),
        ] {
            assert_eq!(decode(&bytes), text);
            let mut streamed = Vec::new();
            narrowed(&bytes[..]).read_to_end(&mut streamed).unwrap();
            assert_eq!(decode(&streamed), text);
        }
    }
}
