//! Records calls of functions that are in no table: the SDK's tracepoints, CUDA and OpenCL. Each is
//! described to the recorder at its first call.

use crate::core::thread::Thread;
use crate::core::{attachments, marks};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};
use framelight_wire::attachment;
use framelight_wire::record::tag;

#[derive(Clone, Copy)]
pub struct Declaration<'a> {
    /// Its tag, and above that the generation of the process that declared it.
    pub state: &'a AtomicU64,
    pub name: &'a [u8],
    /// Each is a type, a space, a name and a comma.
    pub fields: &'a [u8],
    pub api: &'a str,
    /// A field without its comma, or nothing.
    pub result: &'a str,
}

/// The upper half of a register that holds 32 bits may be anything.
fn narrowed(field: &[u8], word: u64) -> [u8; 8] {
    let word = match field {
        [b'i', b'3', ..] => word as i32 as u64,
        [b'u', b'3', ..] => word as u32 as u64,
        _ => word,
    };
    word.to_le_bytes()
}

impl Declaration<'_> {
    /// The tag for its records. It is declared again after a fork.
    fn tag(self, thread: Thread) -> Option<u16> {
        static DECLARED: AtomicU32 = AtomicU32::new(0);
        let state = self.state.load(Acquire);
        let generation = u64::from(marks::generation()) + 1;
        if state >> 16 == generation {
            return Some(state as u16);
        }
        let tag = u16::try_from(DECLARED.fetch_add(1, Relaxed).checked_add(tag::FIRST_DECLARED.into())?)
            .ok()
            .filter(|&tag| tag < tag::FIRST_SPECIAL)?;
        thread.record(tag::DECLARE, None, |out| {
            [
                &tag.to_le_bytes(),
                self.name,
                b"\0",
                self.fields,
                b"\0",
                self.api.as_bytes(),
                b"\0",
                self.result.as_bytes(),
            ]
            .into_iter()
            .for_each(|part| out.put(part));
        });
        self.state.store(generation << 16 | u64::from(tag), Release);
        Some(tag)
    }

    /// `pair` gives a field's value or, for a text, its address and length. Returns the time of entry.
    pub fn enter(
        self,
        thread: Thread,
        boundary: Option<u16>,
        pair: impl Fn(usize) -> [u64; 2],
    ) -> Option<u64> {
        let tag = self.tag(thread)?;
        let listed = || self.fields.split(|&byte| byte == b',').filter(|field| !field.is_empty()).enumerate();
        thread.account_for(thread.now());
        boundary.map(|boundary| thread.record(boundary, None, |_| {}));
        thread.record(tag, None, |out| {
            listed().for_each(|(index, field)| out.put(&narrowed(field, pair(index)[0])));
            for [address, length] in
                listed().filter(|(_, field)| field.starts_with(b"text ")).map(|(index, _)| pair(index))
            {
                match attachments::string(address, Some(length as i64)) {
                    Some(text) => attachments::one_text(out, text),
                    None => out.put(&attachment::UNKNOWN),
                }
            }
        })
    }

    pub fn leave(self, thread: Thread, ticks: Option<u64>, result: u64) {
        thread.record(tag::LEAVE, ticks, |out| {
            _ = (!self.result.is_empty()).then(|| out.put(&narrowed(self.result.as_bytes(), result)))
        });
    }
}
