//! Cuts the bytes that a writer gives out into their records, as they come.

use super::container::{HEADER_BYTES, Header, PREAMBLE_BYTES};

#[derive(Default)]
pub struct Splitter {
    is_past_preamble: bool,
    unread: Vec<u8>,
}

impl Splitter {
    /// `take` gets each record's kind and payload.
    pub fn feed(&mut self, bytes: &[u8], mut take: impl FnMut(u32, &[u8])) {
        self.unread.extend_from_slice(bytes);
        let mut done = if self.is_past_preamble { 0 } else { PREAMBLE_BYTES as usize };
        while let Some(header) = self.unread.get(done..).and_then(Header::parse)
            && let Some(payload) = self.unread.get(done + HEADER_BYTES..done + header.record_bytes() as usize)
        {
            take(header.kind, payload);
            done += header.record_bytes() as usize;
        }
        if done <= self.unread.len() {
            self.is_past_preamble = true;
            self.unread.drain(..done);
        }
    }
}
