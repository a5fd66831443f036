//! Records calls of functions that are in no table, such as the program's own tracepoints. Each is
//! described to the recorder at its first call.

use super::memory::Memory;
use super::thread::Thread;
use super::{attachments, call, marks};
use core::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicU32, AtomicU64};
use framelight_wire::attachment;
use framelight_wire::clock::Ticks;
use framelight_wire::record::{Declare, FIRST_DECLARED_TAG, FIRST_SPECIAL_TAG, FrameMark, Leave};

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
    /// Its calls are the program's own marks of the ends of frames.
    pub ends_frame: bool,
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
        let number = DECLARED.fetch_add(1, Relaxed).checked_add(FIRST_DECLARED_TAG.into())?;
        let tag = u16::try_from(number).ok().filter(|&tag| tag < FIRST_SPECIAL_TAG)?;
        thread.send_with(Declare { tag }, None, |out| {
            out.put(self.name);
            for part in [self.fields, self.api.as_bytes(), self.result.as_bytes()] {
                out.put(&[0]);
                out.put(part);
            }
        });
        self.state.store(generation << 16 | u64::from(tag), Release);
        Some(tag)
    }

    /// `argument` gives a field's value or, for a text, its address and length. Returns the time of entry.
    pub fn enter(
        self,
        thread: Thread,
        memory: Memory,
        argument: impl Fn(usize) -> [u64; 2],
    ) -> Option<Ticks> {
        let tag = self.tag(thread)?;
        let fields = self.fields.split(|&byte| byte == b',').filter(|field| !field.is_empty()).enumerate();
        if self.ends_frame {
            thread.write_usage_if_due();
            thread.send(FrameMark {});
        }
        thread.enter_with(tag, |out| {
            for (index, field) in fields.clone() {
                let [value, _] = argument(index);
                out.put(&narrowed(field, value));
            }
            for (index, _) in fields.filter(|(_, field)| field.starts_with(b"text ")) {
                let [address, length] = argument(index);
                match call::text(memory, address, length as i64) {
                    Some(text) => attachments::put_text(out, text),
                    None => out.put(&attachment::UNKNOWN),
                }
            }
        })
    }

    pub fn leave(self, thread: Thread, ticks: Option<Ticks>, result: u64) {
        thread.send_with(Leave {}, ticks, |out| {
            if !self.result.is_empty() {
                out.put(&narrowed(self.result.as_bytes(), result));
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::TestPool;
    use framelight_wire::record::Tag;

    #[test]
    fn a_function_is_declared_once_and_its_narrow_fields_lose_their_upper_halves() {
        let pool = TestPool::new(1);
        let thread = Thread::writing_to(pool.stream());
        let state = AtomicU64::new(0);
        let declaration = Declaration {
            state: &state,
            name: b"f",
            fields: b"i32 a,u32 b,",
            api: "x",
            result: "",
            ends_frame: false,
        };
        for _ in 0..2 {
            declaration.enter(thread, Memory::CHECKED, |_| [0x1234_ffff_fffe, 0]).unwrap();
        }
        let [declared] = &pool.bodies(Tag::Declare)[..] else { panic!("it was not declared once") };
        assert_eq!(&declared[2..], b"f\0i32 a,u32 b,\0x\0");
        let tag = u16::from_le_bytes([declared[0], declared[1]]);
        let calls: Vec<_> = pool
            .fragments()
            .into_iter()
            .filter(|(header, _)| header.tag == tag)
            .map(|(_, body)| body)
            .collect();
        let arguments = [(-2i64).to_le_bytes(), 0xffff_fffe_i64.to_le_bytes()].concat();
        assert_eq!(calls, [arguments.clone(), arguments]);
    }
}
