//! Records a call together with what lies behind its pointers, as the function table describes it.

use crate::core::contents::Contents;
use crate::core::memory::{self, Span};
use crate::core::process;
use crate::core::stream::RecordWriter;
use crate::core::thread::Thread;
use framelight_api::{Count, FUNCTIONS, Kind, Param, Size, sizes};
use framelight_wire::attachment::{self, Attachment, INLINE_ARRAY_BYTES};
use framelight_wire::options::Options;
use framelight_wire::record::tag;

/// Enough for four matrices. Longer arrays keep this much, and their size.
pub const ARRAY_BYTES: usize = 256;
/// Longer text keeps this much, and its size. A replayable capture stores it apart.
pub const TEXT_BYTES: usize = 1 << 20;
/// A string with no NUL this far in is taken for a bad pointer.
const LONGEST_STRING: usize = 256 << 20;
const MOST_STRINGS: usize = 1 << 20;
const MOST_ATTRIBUTES: usize = 1024;

fn put_scalar(out: &mut RecordWriter, kind: Kind, word: u64) {
    // Constant lengths keep these as single moves.
    match kind {
        Kind::Value(value) if value.scalar.bytes() == 1 => out.put(&[word as u8]),
        Kind::Value(value) if value.scalar.bytes() == 2 => out.put(&(word as u16).to_le_bytes()),
        Kind::Value(value) if value.scalar.bytes() == 4 => out.put(&(word as u32).to_le_bytes()),
        _ => out.put(&word.to_le_bytes()),
    }
}

/// All the memory behind one parameter, by its position, in place of the little that is usually kept.
pub type Whole = (usize, Contents);

fn put_inputs(
    out: &mut RecordWriter,
    params: &[Param],
    words: &[u64],
    wholes: &[Whole],
    shows_scalars_first: bool,
) {
    params.iter().zip(words).for_each(|(param, &word)| put_scalar(out, param.kind, word));
    if shows_scalars_first {
        out.flush();
    }
    for (position, (param, &word)) in
        params.iter().zip(words).enumerate().filter(|(_, (param, _))| !param.kind.is_output())
    {
        match wholes.iter().find(|whole| whole.0 == position) {
            Some((_, contents)) => contents.put(out),
            None => write(out, param.kind, word, words),
        }
    }
}

/// Returns whether the entry was recorded.
#[inline(never)]
pub fn enter(thread: Thread, number: usize, words: &[u64], wholes: &[Whole]) -> bool {
    thread.account_for(thread.now());
    // A page that was readable may have been unmapped since. Even then the call is on record.
    thread
        .record(number as u16, None, |out| put_inputs(out, FUNCTIONS[number].params, words, wholes, true))
        .is_some()
}

/// Records a call that the program did not make.
pub fn add(thread: Thread, number: usize, words: &[u64], wholes: &[Whole]) {
    thread.record(tag::ADDED, None, |out| {
        out.put(&(number as u16).to_le_bytes());
        put_inputs(
            out,
            framelight_api::function(number).map_or(&[], |function| function.params),
            words,
            wholes,
            false,
        );
    });
}

#[inline(never)]
pub fn leave(thread: Thread, number: usize, words: &[u64], result: u64) {
    let ticks = thread.now();
    let function = &FUNCTIONS[number];
    thread.record(tag::LEAVE, Some(ticks), |out| {
        if let Some(kind) = function.result {
            put_scalar(out, kind, result);
            write(out, kind, result, words);
        }
        for (param, &word) in function.params.iter().zip(words).filter(|(param, _)| param.kind.is_output()) {
            write(out, param.kind, word, words);
        }
    });
    thread.account_for_call(ticks);
}

/// The text of a parameter that is one string going in.
pub fn text(kind: Kind, address: u64, words: &[u64]) -> Option<Span> {
    let signed = |position: u8| words[usize::from(position)] as i64;
    match kind {
        Kind::Text { length } => string(address, length.map(signed)),
        Kind::Marker { length } => string(address, Some(signed(length)).filter(|&length| length != 0)),
        _ => None,
    }
}

/// `words` are the call's arguments, and `address` is the pointer's own value.
fn write(out: &mut RecordWriter, kind: Kind, address: u64, words: &[u64]) {
    let signed = |position: u8| words[usize::from(position)] as i64;
    let written = match kind {
        Kind::Value(_) => return,
        Kind::In(element, count) | Kind::Out(element, count) => {
            let bytes = element.scalar.bytes();
            elements(count, address, bytes, words).and_then(|count| array(out, address, count, bytes))
        }
        Kind::Text { .. } | Kind::Marker { .. } => text(kind, address, words).map(|text| one_text(out, text)),
        Kind::TextOut { capacity } => {
            let capacity = usize::try_from(signed(capacity)).ok().filter(|&capacity| capacity > 0);
            capacity.and_then(|capacity| Span::string(address, capacity)).map(|text| one_text(out, text))
        }
        Kind::Texts { .. } => Strings::of(kind, address, words).map(|strings| strings.put(out)),
        Kind::Payload(size) | Kind::Readback(size) => {
            payload_bytes(size, words).map(|bytes| out.put(&Attachment::header(bytes, 0)))
        }
    };
    if written.is_none() {
        out.put(&attachment::UNKNOWN);
    }
}

pub fn unsigned(words: &[u64], position: u8) -> Option<u64> {
    u64::try_from(words[usize::from(position)] as i64).ok()
}

pub fn elements(count: Count, address: u64, element_bytes: usize, words: &[u64]) -> Option<u64> {
    let list = |end: u64, stands_alone: fn(u64) -> bool| {
        let mut index = 0;
        while index < MOST_ATTRIBUTES {
            match memory::element(address, index, element_bytes)? {
                key if key == end => return Some(index as u64 + 1),
                key => index += if stands_alone(key) { 1 } else { 2 },
            }
        }
        None
    };
    match count {
        Count::Fixed(count) => Some(count.into()),
        Count::Times(position, factor) => unsigned(words, position)?.checked_mul(factor.into()),
        Count::OfState(position) => sizes::state_values(words[usize::from(position)] as u32),
        Count::PairsUntil(end) => list(end.into(), |_| false),
        // GLX_USE_GL, GLX_RGBA, GLX_DOUBLEBUFFER and GLX_STEREO.
        Count::VisualAttributes => list(0, |key| matches!(key, 1 | 4 | 5 | 6)),
        Count::ControlPoints(strides) => {
            strides.iter().try_fold(sizes::control_point_values(words[0] as u32)?, |sum, &stride| {
                Some(sum + unsigned(words, stride)? * unsigned(words, stride + 1)?.checked_sub(1)?)
            })
        }
    }
}

fn array(out: &mut RecordWriter, address: u64, count: u64, element_bytes: usize) -> Option<()> {
    let total = count.checked_mul(element_bytes as u64)?;
    // A leak can be told only from whole lists of names.
    let limit = if process::options().has(Options::CHECKS) { INLINE_ARRAY_BYTES } else { ARRAY_BYTES };
    let readable = Span::readable_part(address, (total as usize).min(limit));
    let (kept, _) = readable.split_at(readable.len() & !(element_bytes - 1));
    if address == 0 || kept.len() == 0 && total > 0 {
        return None;
    }
    out.put(&Attachment::header(total, kept.len() as u32));
    out.put_span(kept);
    Some(())
}

pub fn string(address: u64, length: Option<i64>) -> Option<Span> {
    match length.map(usize::try_from) {
        Some(Ok(length)) if length <= LONGEST_STRING && address != 0 => {
            Some(Span::readable_part(address, length)).filter(|text| text.len() == length)
        }
        Some(Ok(_)) => None,
        _ => Span::string(address, LONGEST_STRING).filter(|text| text.len() < LONGEST_STRING),
    }
}

pub fn one_text(out: &mut RecordWriter, text: Span) {
    let (kept, _) = text.split_at(TEXT_BYTES);
    out.put(&Attachment::header(text.len() as u64, kept.len() as u32));
    out.put_span(kept);
}

/// An array of strings, such as a shader's source, all of which can be read.
pub struct Strings {
    array: u64,
    count: usize,
    /// The address of their lengths, or 0.
    lengths: u64,
    /// With a NUL after each.
    pub total_bytes: usize,
}

impl Strings {
    pub fn of(kind: Kind, array: u64, words: &[u64]) -> Option<Self> {
        let Kind::Texts { count, lengths } = kind else { return None };
        let count = unsigned(words, count)? as usize;
        if count > MOST_STRINGS || array == 0 {
            return None;
        }
        let lengths = lengths.map_or(0, |position| words[usize::from(position)]);
        let mut strings = Self { array, count, lengths, total_bytes: 0 };
        for index in 0..count {
            strings.total_bytes += strings.get(index)?.len() + 1;
        }
        Some(strings)
    }

    fn get(&self, index: usize) -> Option<Span> {
        let length = match self.lengths {
            0 => None,
            lengths => Some(i64::from(memory::element(lengths, index, 4)? as i32)),
        };
        string(memory::element(self.array, index, 8)?, length)
    }

    /// Each string, followed by a NUL.
    pub fn parts(&self) -> impl Iterator<Item = Span> {
        (0..self.count).filter_map(|index| self.get(index)).flat_map(|text| [text, Span::of(&[0])])
    }

    fn put(&self, out: &mut RecordWriter) {
        let mut room = self.total_bytes.min(TEXT_BYTES);
        out.put(&Attachment::header(self.total_bytes as u64, room as u32));
        for part in self.parts() {
            let (kept, _) = part.split_at(room);
            out.put_span(kept);
            room -= kept.len();
        }
    }
}

fn payload_bytes(size: Size, words: &[u64]) -> Option<u64> {
    match size {
        Size::Bytes(position) | Size::Compressed { bytes: position, .. } => unsigned(words, position),
        Size::Records { count, bytes } => unsigned(words, count)?.checked_mul(bytes.into()),
        Size::Pixels { format, component, extents } => {
            let bits =
                sizes::pixel_bits(words[usize::from(format)] as u32, words[usize::from(component)] as u32)?;
            let (&width, rest) = extents.split_first()?;
            let row = (unsigned(words, width)? * bits).div_ceil(8);
            rest.iter().try_fold(row, |bytes, &extent| bytes.checked_mul(unsigned(words, extent)?))
        }
        _ => None,
    }
}
