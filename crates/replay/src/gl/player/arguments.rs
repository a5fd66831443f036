//! Makes a call's arguments again, with this run's names and memory.
//!
//! A pointer is the hard case. If the capture has its data, that is held until the call returns, or for a
//! vertex array until the next draw's arrays are given. If it has none, the pointer is an offset into a
//! bound buffer, or memory that an added call has reserved, or else data that is missing, for which zeros
//! stand in. An output goes to scratch memory, unless it too is an offset.

use super::Player;
use crate::callers::{MOST_WORDS, Words};
use crate::gl::memory::OUTPUT_BYTES;
use crate::gl::names;
use crate::gl::window_system::Binding;
use framelight_api::{Fixup, Function, Kind, Meaning, Object, PointerOffset, Size, gl, sizes};
use framelight_capture::{Data, Value};

/// Follows what is copied, for the end of a string and for a driver that reads a whole vector.
const SLACK_WORDS: usize = 16;
/// Below this an address can only be an offset into a buffer, so the driver need not be asked.
const FIRST_ADDRESS: u64 = 1 << 20;

/// Memory that is aligned for any type, and stays where it is.
pub enum Held {
    Copied(Vec<u64>),
    Shared(Data<'static>),
}

impl Held {
    fn copy(bytes: &[u8]) -> Self {
        let (whole, rest) = bytes.as_chunks();
        let last = rest.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
        Self::Copied(
            whole
                .iter()
                .map(|&word| u64::from_le_bytes(word))
                .chain([last])
                .chain([0; SLACK_WORDS])
                .collect(),
        )
    }

    fn of(data: Data) -> Self {
        match data {
            Data::Inline(bytes) => Self::copy(bytes),
            Data::Stored(pack, part) => Self::Shared(Data::Stored(pack, part)),
        }
    }

    fn address(&self) -> u64 {
        match self {
            Self::Copied(words) => words.as_ptr() as u64,
            Self::Shared(data) => data.as_ptr() as u64,
        }
    }
}

pub struct Arguments {
    pub words: Words,
    /// Where pixels or a buffer's data will be read to, unless that is a buffer object.
    pub readback: Option<u64>,
    held: Vec<Held>,
}

impl Arguments {
    fn hold(&mut self, memory: Held) -> u64 {
        self.held.push(memory);
        self.held[self.held.len() - 1].address()
    }
}

/// Where each of `count` strings begins in `data`. One with a given length may hold a NUL.
fn text_offsets(data: &[u8], count: usize, lengths: Option<&[u8]>) -> Vec<usize> {
    let lengths = lengths.unwrap_or_default().as_chunks().0;
    let mut offsets = Vec::new();
    let mut offset = 0;
    for index in 0..count {
        offsets.push(offset);
        let rest = &data[offset..];
        let given = lengths.get(index).and_then(|&length| usize::try_from(i32::from_le_bytes(length)).ok());
        let length = match given {
            Some(length) if rest.get(length) == Some(&0) => length,
            _ => rest.iter().position(|&byte| byte == 0).unwrap_or(0),
        };
        offset = data.len().min(offset + length + 1);
    }
    offsets
}

/// The buffer binding that turns a pointer into an offset.
fn binding_of(function: &Function, kind: Kind) -> Option<u32> {
    let is_pixels = |size| {
        matches!(
            size,
            Size::Pixels { .. } | Size::Bitmap { .. } | Size::Compressed { .. } | Size::Level { .. }
        )
    };
    let offset = function.effects().pointer_offset;
    match kind {
        Kind::Payload(Size::Vertices) => Some(gl::ARRAY_BUFFER_BINDING),
        Kind::Payload(Size::Indices { .. }) => Some(gl::ELEMENT_ARRAY_BUFFER_BINDING),
        Kind::Payload(Size::Indirect { .. }) => Some(gl::DRAW_INDIRECT_BUFFER_BINDING),
        Kind::Payload(size) => is_pixels(size).then_some(gl::PIXEL_UNPACK_BUFFER_BINDING),
        Kind::Readback(size) => is_pixels(size).then_some(gl::PIXEL_PACK_BUFFER_BINDING),
        Kind::In(..) => (offset == Some(PointerOffset::PixelMap)).then_some(gl::PIXEL_UNPACK_BUFFER_BINDING),
        _ => Some(match offset? {
            PointerOffset::QueryResult => gl::QUERY_BUFFER_BINDING,
            PointerOffset::PixelMap | PointerOffset::CompressedImage => gl::PIXEL_PACK_BUFFER_BINDING,
        }),
    }
}

impl Player<'_> {
    /// The program whose uniforms a call is about.
    fn subject(&self, function: &Function, words: &Words) -> u32 {
        if let Some(position) = function.position("program") {
            return words[position] as u32;
        }
        let gl = &self.windows.gl;
        match gl.integer(gl::CURRENT_PROGRAM) {
            0 => {
                let pipeline = gl.integer(gl::PROGRAM_PIPELINE_BINDING);
                gl.glGetProgramPipelineiv(pipeline, gl::ACTIVE_PROGRAM).first().unwrap_or(0)
            }
            program => program,
        }
    }

    /// `None` for a sync that does not exist here, which a driver might take for a pointer.
    fn name(
        &self,
        function: &Function,
        binding: Binding,
        words: &Words,
        values: &[Value],
        object: Object,
        traced: u64,
    ) -> Option<u64> {
        Some(match object {
            Object::Sync if traced == 0 => 0,
            Object::Sync => *self.syncs.get(&traced)?,
            _ if self.names.are_all_the_same() => traced,
            Object::OfKind(at) => names::kind(values[usize::from(at)].number.word() as u32)
                .map_or(traced, |object| self.names.get(object, binding, 0, traced)),
            Object::Location | Object::UniformBlock | Object::StorageBlock => {
                self.names.get(object, binding, self.subject(function, words), traced)
            }
            _ => self.names.get(object, binding, 0, traced),
        })
    }

    fn is_offset(&self, function: &Function, kind: Kind) -> bool {
        binding_of(function, kind).is_some_and(|binding| self.windows.gl.integer(binding) != 0)
    }

    /// For a pointer whose memory is not in the capture: an offset, or memory that the driver never read.
    /// `None` if nothing can stand in for it.
    fn bare_pointer(&mut self, function: &Function, kind: Kind, value: &Value) -> Option<u64> {
        let address = value.number.word();
        let is_for_draw =
            matches!(kind, Kind::Payload(Size::Vertices | Size::Indices { .. } | Size::Indirect { .. }));
        let is_lost_source = matches!(kind, Kind::Texts { .. }) && address != 0;
        if value.has_data() || is_lost_source {
            self.fidelity.missing_data += 1;
            return self.zeros_for(value);
        }
        if address == 0 || is_for_draw && address < FIRST_ADDRESS {
            return Some(address);
        }
        if let Some(reserved) = self.memory.reserved(address) {
            return Some(reserved);
        }
        if self.is_offset(function, kind) {
            return Some(address);
        }
        let zeros = self.zeros_for(value);
        if zeros.is_none() {
            self.fidelity.missing_data += 1;
        }
        zeros
    }

    fn fits_bulk_area(&self, value: &Value) -> bool {
        value.total_bytes().is_none_or(|bytes| bytes <= self.memory.bulk_bytes)
    }

    fn zeros_for(&self, value: &Value) -> Option<u64> {
        self.fits_bulk_area(value).then_some(self.memory.zeros)
    }

    fn index_lists(
        &mut self,
        data: &[u8],
        counts: &Value,
        component: &Value,
        arguments: &mut Arguments,
    ) -> Option<u64> {
        let counts = self.payloads.of(counts)?;
        let index_bytes = sizes::component_bytes(component.number.word() as u32)?;
        let (addresses, mut indices) = data.split_at_checked(counts.len() * 2)?;
        if indices.is_empty() {
            return Some(arguments.hold(Held::copy(addresses)));
        }
        let mut addresses = Vec::new();
        for &count in counts.as_chunks().0 {
            let bytes = u64::from(u32::from_le_bytes(count)) * index_bytes;
            let run = indices.split_off(..bytes as usize)?;
            addresses.push(arguments.hold(Held::copy(run)));
        }
        Some(arguments.hold(Held::Copied(addresses)))
    }

    /// `None` if the call is better left out.
    pub(super) fn arguments(
        &mut self,
        function: &Function,
        binding: Binding,
        values: &[Value],
    ) -> Option<Arguments> {
        let mut arguments = Arguments { words: [0; MOST_WORDS], readback: None, held: Vec::new() };
        let mut outputs = 0..;
        if values.len() != function.params.len() {
            return None;
        }
        for (place, (param, value)) in function.params.iter().zip(values).enumerate() {
            let kind = param.kind;
            let word = value.number.word();
            let is_readback = matches!(kind, Kind::Readback(_));
            let is_bulk_output =
                is_readback || matches!(kind, Kind::Value(own) if own.meaning == Meaning::Answer);
            let is_output = is_bulk_output || kind.is_output();
            let data =
                if is_output || matches!(kind, Kind::Value(_)) { None } else { self.payloads.of(value) };
            arguments.words[place] = match (kind, data) {
                _ if is_output && function.effects().fixup == Some(Fixup::KeepsPointer) => {
                    self.memory.lasting_output
                }
                _ if is_output && self.is_offset(function, kind) => word,
                _ if is_output && !self.fits_bulk_area(value) => return None,
                _ if is_bulk_output || is_output && value.total_bytes() > Some(OUTPUT_BYTES) => {
                    if is_readback {
                        arguments.readback = Some(self.memory.bulk_output);
                    }
                    self.memory.bulk_output
                }
                _ if is_output => self.memory.output(outputs.next()?),
                (Kind::Value(own), _) => match own.meaning {
                    Meaning::Name(object) => {
                        self.name(function, binding, &arguments.words, values, object, word)?
                    }
                    _ => word,
                },
                (_, None) => self.bare_pointer(function, kind, value)?,
                // No data, from a null pointer, is how storage is made.
                (Kind::Payload(_), Some(data)) if data.is_empty() && word == 0 => 0,
                (Kind::In(element, _), Some(data)) => match element.meaning {
                    Meaning::Name(object) if !self.names.are_all_the_same() => {
                        let name = |traced: &[u8; 4]| {
                            self.names.get(object, binding, 0, u32::from_le_bytes(*traced).into()) as u32
                        };
                        let names: Vec<_> =
                            data.as_chunks().0.iter().flat_map(|traced| name(traced).to_le_bytes()).collect();
                        arguments.hold(Held::copy(&names))
                    }
                    _ => arguments.hold(Held::of(data)),
                },
                (Kind::Texts { count, lengths }, Some(data)) => {
                    let lengths = lengths.and_then(|at| self.payloads.of(&values[usize::from(at)]));
                    let count = values[usize::from(count)].number.whole()?.min(data.len() as u64);
                    let offsets = text_offsets(&data, count as usize, lengths.as_deref());
                    let start = arguments.hold(Held::copy(&data));
                    let addresses = offsets.into_iter().map(|offset| start + offset as u64);
                    arguments.hold(Held::Copied(addresses.chain([start]).collect()))
                }
                (Kind::Payload(Size::IndexLists { counts, component, .. }), Some(data)) => self.index_lists(
                    &data,
                    &values[usize::from(counts)],
                    &values[usize::from(component)],
                    &mut arguments,
                )?,
                (Kind::Payload(Size::Vertices), Some(data)) => {
                    let status = &mut self.statuses[binding.context as usize];
                    // Each draw is given all its arrays again.
                    if std::mem::take(&mut status.has_drawn) {
                        status.arrays.clear();
                    }
                    status.arrays.push(Held::of(data));
                    status.arrays.last()?.address()
                }
                (Kind::Payload(_), Some(data)) => arguments.hold(Held::of(data)),
                (_, Some(text)) => arguments.hold(Held::copy(&text)),
            };
        }
        Some(arguments)
    }
}

#[cfg(test)]
mod tests {
    use super::text_offsets;

    #[test]
    fn only_a_string_with_a_length_may_hold_a_nul() {
        let data = b"a\0b\0cd\0";
        assert_eq!(text_offsets(data, 2, None), [0, 2]);
        assert_eq!(text_offsets(data, 2, Some([3, -1].map(i32::to_le_bytes).as_flattened())), [0, 4]);
    }
}
