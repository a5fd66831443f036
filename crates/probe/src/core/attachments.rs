//! Records a call together with what lies behind its pointers, as the function table describes it.
//!
//! The entry's record holds every scalar, and then one [`Attachment`] for each input pointer. The return's
//! holds the result, and then one for each output pointer. An attachment says how many bytes the pointer
//! covers, and keeps only the first few, unless the caller supplies the [`Whole`].

use super::call::{self, Call};
use super::contents::Contents;
use super::memory::{Memory, Span};
use super::process;
use super::stream::RecordWriter;
use super::thread::Thread;
use framelight_api::{Count, Kind, Size, sizes};
use framelight_wire::attachment::{self, Attachment, INLINE_ARRAY_BYTES};
use framelight_wire::options::Options;
use framelight_wire::record::AddedCall;

/// Enough for four matrices. Longer arrays keep this much, and their size.
pub const ARRAY_BYTES: usize = 256;
/// Longer text keeps this much, and its size. A replayable capture stores it apart.
pub const TEXT_BYTES: usize = 1 << 20;
const MOST_STRINGS: usize = 1 << 20;
const MOST_ATTRIBUTES: usize = 1024;

/// All the memory behind one parameter, by its position, in place of the little that is usually kept.
pub type Whole<'a> = (usize, Contents<'a>);

/// Returns whether the entry was recorded.
#[inline(always)]
pub fn enter(thread: Thread, call: &Call, wholes: &[Whole]) -> bool {
    enter_with(thread, call, |out, position, kind| put_input(out, call, wholes, position, kind))
}

/// The same, where `put` writes the attachment of the input at a position.
#[inline(always)]
pub fn enter_with(thread: Thread, call: &Call, put: impl Fn(&mut RecordWriter, usize, Kind)) -> bool {
    let entered = thread.enter_with(call.number as u16, |out| {
        put_scalars(out, call);
        // A page that was readable may have been unmapped since. Even then the call is on record.
        out.flush();
        put_inputs(out, call, put);
    });
    entered.is_some()
}

#[inline(always)]
pub fn leave(thread: Thread, call: &Call, result: u64) {
    leave_with(thread, call, result, |out, position, kind| {
        put_attachment(out, call, kind, call.words[position])
    });
}

/// The same, where `put` writes the attachment of the output at a position.
#[inline(always)]
pub fn leave_with(thread: Thread, call: &Call, result: u64, put: impl Fn(&mut RecordWriter, usize, Kind)) {
    thread.leave_with(|out| {
        if let Some(kind) = call.function.result {
            put_scalar(out, kind, result);
            put_attachment(out, call, kind, result);
        }
        for (position, param) in call.function.params.iter().enumerate() {
            if param.kind.is_read_after() {
                put(out, position, param.kind);
            }
        }
    });
}

/// Records a call that the program did not make.
pub fn add(thread: Thread, number: usize, words: &[u64], wholes: &[Whole]) {
    let Some(function) = framelight_api::function(number) else { return };
    let call = &Call { number, function, words, memory: Memory::CHECKED };
    add_with(thread, call, |out, position, kind| put_input(out, call, wholes, position, kind));
}

/// The same, where `put` writes the attachment of the input at a position.
pub fn add_with(thread: Thread, call: &Call, put: impl Fn(&mut RecordWriter, usize, Kind)) {
    thread.send_with(AddedCall { function: call.number as u16 }, None, |out| {
        put_scalars(out, call);
        put_inputs(out, call, put);
    });
}

/// Records what it is given as the thread's added calls.
pub struct Added(pub Thread);

impl framelight_snapshot::Sink for Added {
    fn add(&mut self, function: usize, words: &[u64], data: &[(usize, &[u8])]) {
        /// Small writes are mostly alike, and compress far better together than their hashes would.
        const INLINE_BYTES: usize = 2048;
        let whole = |&(position, bytes)| (position, Contents::of(self.0, Span::of(bytes), INLINE_BYTES));
        add(self.0, function, words, &data.iter().map(whole).collect::<alloc::vec::Vec<_>>());
    }
}

/// The same for a function of the table, by its name.
pub fn add_named(thread: Thread, name: &str, words: &[u64], wholes: &[Whole]) {
    if let Some(number) = framelight_api::find(name.as_bytes()) {
        add(thread, number, words, wholes);
    }
}

#[inline(always)]
fn put_scalar(out: &mut RecordWriter, kind: Kind, word: u64) {
    // Constant lengths keep these as single moves.
    match kind {
        Kind::Value(value) if value.scalar.bytes() == 1 => out.put(&[word as u8]),
        Kind::Value(value) if value.scalar.bytes() == 2 => out.put(&(word as u16).to_le_bytes()),
        Kind::Value(value) if value.scalar.bytes() == 4 => out.put(&(word as u32).to_le_bytes()),
        _ => out.put(&word.to_le_bytes()),
    }
}

#[inline(always)]
fn put_scalars(out: &mut RecordWriter, call: &Call) {
    for (param, &word) in call.function.params.iter().zip(call.words) {
        put_scalar(out, param.kind, word);
    }
}

#[inline(always)]
fn put_inputs(out: &mut RecordWriter, call: &Call, put: impl Fn(&mut RecordWriter, usize, Kind)) {
    for (position, param) in call.function.params.iter().enumerate() {
        if !matches!(param.kind, Kind::Value(_)) && !param.kind.is_output() {
            put(out, position, param.kind);
        }
    }
}

fn put_input(out: &mut RecordWriter, call: &Call, wholes: &[Whole], position: usize, kind: Kind) {
    match wholes.iter().find(|(own_position, _)| *own_position == position) {
        Some((_, contents)) => contents.put(out),
        None => put_attachment(out, call, kind, call.words[position]),
    }
}

fn put_attachment(out: &mut RecordWriter, call: &Call, kind: Kind, address: u64) {
    put_attachment_up_to(out, call, kind, address, ARRAY_BYTES);
}

/// The same, where an ordinary array keeps `array_bytes`.
pub fn put_attachment_up_to(
    out: &mut RecordWriter,
    call: &Call,
    kind: Kind,
    address: u64,
    array_bytes: usize,
) {
    if put_known(out, call, kind, address, array_bytes).is_none() {
        out.put(&attachment::UNKNOWN);
    }
}

/// `None`, with nothing written, if the size is not known or the memory cannot be read.
fn put_known(
    out: &mut RecordWriter,
    call: &Call,
    kind: Kind,
    address: u64,
    array_bytes: usize,
) -> Option<()> {
    match kind {
        Kind::Value(_) => {}
        // Vulkan's module records these.
        Kind::Structure(..) => return None,
        Kind::In(element, count) | Kind::Out(element, count) => {
            let bytes = element.scalar.bytes();
            put_array(out, call, address, elements(call, count, address, bytes)?, bytes, array_bytes)?;
        }
        Kind::Text { .. } | Kind::Marker { .. } => put_text(out, call.text(kind, address)?),
        Kind::TextOut { capacity } => {
            let capacity = call.size(capacity).filter(|&capacity| capacity > 0)?;
            put_text(out, call.memory.string(address, capacity as usize)?);
        }
        Kind::Texts { .. } => Strings::of(call, kind, address)?.put(out),
        Kind::Payload(size) | Kind::Readback(size) => {
            out.put(&Attachment::header(payload_bytes(call, size)?, 0))
        }
    }
    Some(())
}

/// How many elements the array at `address` has.
pub fn elements(call: &Call, count: Count, address: u64, element_bytes: usize) -> Option<u64> {
    let list = |end: u64, stands_alone: fn(u64) -> bool| {
        let mut index = 0;
        while index < MOST_ATTRIBUTES {
            match call.memory.element(address, index, element_bytes)? {
                key if key == end => return Some(index as u64 + 1),
                key => index += if stands_alone(key) { 1 } else { 2 },
            }
        }
        None
    };
    match count {
        Count::Fixed(count) => Some(count.into()),
        Count::Times(position, factor) => call.size(position)?.checked_mul(factor.into()),
        Count::OfState(position) => sizes::state_values(call.token(position)),
        Count::PairsUntil(end) => list(end.into(), |_| false),
        // GLX_USE_GL, GLX_RGBA, GLX_DOUBLEBUFFER and GLX_STEREO take no value.
        Count::VisualAttributes => list(0, |key| matches!(key, 1 | 4 | 5 | 6)),
        Count::ControlPoints(strides) => {
            let mut values = sizes::control_point_values(call.token(0))?;
            // Each stride is followed by its order.
            for &stride in strides {
                values += call.size(stride)? * call.size(stride + 1)?.checked_sub(1)?;
            }
            Some(values)
        }
    }
}

fn put_array(
    out: &mut RecordWriter,
    call: &Call,
    address: u64,
    count: u64,
    element_bytes: usize,
    array_bytes: usize,
) -> Option<()> {
    let total = count.checked_mul(element_bytes as u64)?;
    // Objects can be followed only by whole lists of names.
    let keeps_lists = total > array_bytes as u64 && call.function.effects().creates_or_deletes()
        || process::options().has(Options::CHECKS);
    let limit = if keeps_lists { INLINE_ARRAY_BYTES } else { array_bytes };
    let readable = call.memory.readable_part(address, (total as usize).min(limit));
    let kept = readable.first(readable.len() & !(element_bytes - 1));
    if address == 0 || kept.len() == 0 && total > 0 {
        return None;
    }
    out.put_computed(Attachment::header(total, kept.len() as u32));
    out.put_span(kept);
    Some(())
}

pub fn put_text(out: &mut RecordWriter, text: Span) {
    let kept = text.first(TEXT_BYTES);
    out.put(&Attachment::header(text.len() as u64, kept.len() as u32));
    out.put_span(kept);
}

/// An array of strings, such as a shader's source, all of which can be read.
pub struct Strings {
    memory: Memory,
    array: u64,
    count: usize,
    /// The address of their lengths, or 0.
    lengths: u64,
    /// With a NUL after each.
    pub total_bytes: usize,
}

impl Strings {
    pub fn of(call: &Call, kind: Kind, array: u64) -> Option<Self> {
        let Kind::Texts { count, lengths } = kind else { return None };
        let count = call.size(count)? as usize;
        if count > MOST_STRINGS || array == 0 {
            return None;
        }
        let lengths = lengths.map_or(0, |position| call.word(position));
        let mut strings = Self { memory: call.memory, array, count, lengths, total_bytes: 0 };
        for index in 0..count {
            strings.total_bytes += strings.get(index)?.len() + 1;
        }
        Some(strings)
    }

    fn get(&self, index: usize) -> Option<Span<'static>> {
        let length = match self.lengths {
            0 => -1,
            lengths => self.memory.element(lengths, index, 4)? as i32,
        };
        call::text(self.memory, self.memory.element(self.array, index, 8)?, length.into())
    }

    /// Each string, followed by a NUL.
    pub fn parts(&self) -> impl Iterator<Item = Span<'static>> {
        (0..self.count).filter_map(|index| self.get(index)).flat_map(|text| [text, Span::of(&[0])])
    }

    fn put(&self, out: &mut RecordWriter) {
        let mut room = self.total_bytes.min(TEXT_BYTES);
        out.put(&Attachment::header(self.total_bytes as u64, room as u32));
        for part in self.parts() {
            let kept = part.first(room);
            out.put_span(kept);
            room -= kept.len();
        }
    }
}

/// The size of bulk data, as far as the arguments alone tell it. Rows are taken to have no padding.
fn payload_bytes(call: &Call, size: Size) -> Option<u64> {
    match size {
        Size::Bytes(position) | Size::Compressed { bytes: position, .. } => call.size(position),
        Size::Records { count, bytes } => call.size(count)?.checked_mul(bytes.into()),
        Size::Pixels { format, component, extents } => {
            let bits = sizes::pixel_bits(call.token(format), call.token(component))?;
            let (&width, rest) = extents.split_first()?;
            let row = (call.size(width)? * bits).div_ceil(8);
            rest.iter().try_fold(row, |bytes, &extent| bytes.checked_mul(call.size(extent)?))
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::core::testing::{TestPool, address, bytes_before_a_hole, call};
    use framelight_api::gl;

    /// The size and the kept bytes of the call's first input attachment.
    fn attachment(name: &str, words: &[u64]) -> Option<(u64, Vec<u8>)> {
        let pool = TestPool::new(1);
        assert!(enter(Thread::writing_to(pool.stream()), &call(name, words), &[]));
        let (_, body) = pool.fragments().pop().unwrap();
        Attachment::take(&mut &body[..]).map(|found| (found.total_bytes, found.kept.to_vec()))
    }

    #[test]
    fn a_long_array_keeps_its_size_and_its_start() {
        let matrices = [7u8; 10 * 64];
        assert_eq!(
            attachment("glUniformMatrix4fv", &[0, 10, 0, address(&matrices)]),
            Some((640, vec![7; ARRAY_BYTES]))
        );
    }

    #[test]
    fn an_array_that_ends_early_keeps_its_whole_elements() {
        let values = bytes_before_a_hole(&[1, 2, 3, 4, 5, 6]);
        assert_eq!(attachment("glUniform1fv", &[0, 3, values]), Some((12, vec![1, 2, 3, 4])));
    }

    #[test]
    fn a_negative_count_or_a_bad_pointer_is_unknown() {
        assert_eq!(attachment("glUniform1fv", &[0, -1i64 as u64, address(&[0f32])]), None);
        assert_eq!(attachment("glUniform1fv", &[0, 1, 0]), None);
        assert_eq!(attachment("glUniform1fv", &[0, 1, 1 << 60]), None);
    }

    #[test]
    fn a_shaders_strings_follow_their_lengths_or_their_nuls() {
        let strings = [address(b"void main"), address(b"() {}\0")];
        let lengths = [4, -1];
        assert_eq!(
            attachment("glShaderSource", &[1, 2, address(&strings), address(&lengths)]),
            Some((11, b"void\0() {}\0".to_vec()))
        );
    }

    #[test]
    fn a_list_of_attributes_ends_at_a_key_and_not_at_a_value() {
        const EGL_NONE: i32 = 0x3038;
        let list = [0x3057, EGL_NONE, EGL_NONE, 9];
        assert_eq!(attachment("eglCreatePbufferSurface", &[1, 1, address(&list)]).unwrap().0, 12);
    }

    #[test]
    fn an_image_has_the_size_of_its_pixels_and_none_of_its_bytes() {
        let words = [gl::TEXTURE_2D, 0, gl::RGB8, 5, 3, 0, gl::RGB, gl::UNSIGNED_BYTE, 64].map(u64::from);
        assert_eq!(attachment("glTexImage2D", &words), Some((45, vec![])));
    }
}
