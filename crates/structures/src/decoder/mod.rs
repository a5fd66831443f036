//! Turns a recorded call of Vulkan back into the arguments that a driver takes.
//!
//! The bytes are not trusted. Whatever they are, each pointer in the result is null or leads to as many items of
//! its type as the member that counts them says, so its structures can be read like a valid program's. Only a
//! pointer that was never followed keeps its address, and so does a list of the builds of an acceleration structure.

mod arena;
mod walk;

use alloc::vec::Vec;
use arena::Arena;
use framelight_api::structures::{Arrangement, Direction, Element, Path, Step};
use framelight_api::{
    Count, Function, Group, Kind, Meaning, STRUCTURES, Scalar, Size, StructureId, VulkanHandle,
};
use framelight_wire::attachment::{Attachment, Hash};
use walk::{Pending, Walk};

/// The most parameters that a function has.
pub const MOST_WORDS: usize = 24;
pub type Words = [u64; MOST_WORDS];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Error {
    /// The bytes do not fit the function.
    Malformed,
    /// Some of its data was too long to keep, or has been lost.
    Missing,
}

/// Changes a call's inputs as they are decoded.
pub trait Translator {
    /// Without this, a pointer to data that is stored apart becomes null.
    const READS_PIECES: bool = false;

    /// Is given each handle, address, and value of the groups in [`TRANSLATED_GROUPS`].
    fn value(&mut self, _meaning: Meaning, word: u64) -> u64 {
        word
    }

    /// Is given each structure that has an `sType`, once its members are in place.
    fn structure(&mut self, _id: StructureId, _bytes: &mut [u8]) {}

    /// Is given the bytes of each pointer to data that has no type, within a structure or a command.
    fn data(&mut self, _bytes: &mut [u8]) {}

    /// Whether a link stays in its chain. `None` is a link of a type that the probe did not know.
    fn keeps_link(&mut self, _id: Option<StructureId>) -> bool {
        true
    }

    /// Fills `into` with a piece of just that size, and returns whether there is one.
    fn read_piece(&mut self, _hash: &Hash, _into: &mut [u8]) -> bool {
        false
    }
}

/// Leaves everything as it was recorded.
pub struct AsRecorded;

impl Translator for AsRecorded {}

pub const TRANSLATED_GROUPS: [Group; 9] = [
    Group::VkAttachmentStoreOp,
    Group::VkCommandBufferUsageFlagBits,
    Group::VkImageCreateFlagBits,
    Group::VkImageLayout,
    Group::VkImageUsageFlagBits,
    Group::VkPipelineCreateFlagBits,
    Group::VkPipelineCreateFlagBits2,
    Group::VkQueryResultFlagBits,
    Group::VkSharingMode,
];

#[inline]
fn is_translated(meaning: Meaning) -> bool {
    match meaning {
        Meaning::VulkanHandle(_) | Meaning::Address => true,
        Meaning::Enum(group) | Meaning::Mask(group) => TRANSLATED_GROUPS.contains(&group),
        _ => false,
    }
}

/// Whether its bytes can be copied as they are, with nothing for a [`Translator`] in them.
fn is_inert(path: Path) -> bool {
    let is_element_inert = match path.element {
        Element::Value(value) => !is_translated(value.meaning),
        Element::Structure(id) => {
            path.is_flat() && id.structure().members.iter().all(|member| is_inert(member.path))
        }
        Element::None => false,
    };
    is_element_inert && path.steps.iter().all(|step| matches!(step, Step::Array(_)))
}

/// A handle that the call gave the program.
#[derive(Clone, Copy)]
pub struct Output {
    pub kind: VulkanHandle,
    pub recorded: u64,
    place: *const u64,
}

impl Output {
    /// What the driver has put in its place.
    ///
    /// # Safety
    /// The decoder has not been used since.
    pub unsafe fn current(&self) -> u64 {
        // SAFETY: the caller's promise, and the place is an aligned word of the arena.
        unsafe { self.place.read() }
    }
}

/// One call at a time. Its pointers last until the next.
pub struct Decoder {
    /// An output holds what was recorded there, until the driver overwrites it.
    pub words: Words,
    /// `None` if the function has none, the call never returned, or it is an added one.
    pub result: Option<u64>,
    pub outputs: Vec<Output>,
    arena: Arena,
    pending: Vec<Pending>,
    /// By structure.
    inert: Vec<bool>,
}

impl Default for Decoder {
    fn default() -> Self {
        let is_copied = |id: StructureId| {
            let structure = id.structure();
            matches!(structure.arrangement, Arrangement::Flat | Arrangement::Union)
                && structure.members.iter().all(|member| is_inert(member.path))
        };
        Self {
            words: [0; MOST_WORDS],
            result: None,
            outputs: Vec::new(),
            arena: Arena::default(),
            pending: Vec::new(),
            inert: STRUCTURES.iter().map(|structure| is_copied(structure.id)).collect(),
        }
    }
}

#[inline]
fn passed(kind: Kind) -> Scalar {
    if let Kind::Value(value) = kind { value.scalar } else { Scalar::U64 }
}

#[inline]
fn take_word(input: &mut &[u8], scalar: Scalar) -> Option<u64> {
    let bytes = input.split_off(..scalar.bytes())?;
    Some(match *bytes {
        [a, b, c, d] => u32::from_le_bytes([a, b, c, d]).into(),
        [a, b] => u16::from_le_bytes([a, b]).into(),
        [a] => a.into(),
        _ => u64::from_le_bytes(*bytes.first_chunk()?),
    })
}

/// Whether the recorded call returned an error. `outputs` is that part of its row.
#[inline]
pub fn has_failed(function: &Function, outputs: &[u8]) -> bool {
    function.returns_status() && outputs.first_chunk().is_some_and(|&status| i32::from_le_bytes(status) < 0)
}

impl Decoder {
    /// Takes the two parts of a call's row.
    pub fn decode<T: Translator>(
        &mut self,
        function: &Function,
        mut inputs: &[u8],
        mut outputs: &[u8],
        translator: &mut T,
    ) -> Result<(), Error> {
        self.arena.clear();
        self.outputs.clear();
        self.pending.clear();
        for (word, param) in self.words.iter_mut().zip(function.params) {
            *word = take_word(&mut inputs, passed(param.kind)).ok_or(Error::Malformed)?;
            if let Kind::Value(value) = param.kind
                && is_translated(value.meaning)
            {
                *word = translator.value(value.meaning, *word);
            }
        }
        self.result = function.result.and_then(|kind| take_word(&mut outputs, passed(kind)));
        if function.plain {
            return Ok(());
        }
        for (position, param) in function.params.iter().enumerate() {
            if matches!(param.kind, Kind::Value(_)) {
                continue;
            }
            let before = if param.kind.is_output() { None } else { Attachment::take(&mut inputs) };
            let after = if param.kind.is_read_after() { Attachment::take(&mut outputs) } else { None };
            if self.words[position] != 0 {
                self.words[position] = self.pointer(param.kind, after.or(before), translator)?;
            }
        }
        let mut parent = [0; MOST_WORDS * size_of::<u64>()];
        for (bytes, word) in parent.as_chunks_mut().0.iter_mut().zip(&self.words[..function.params.len()]) {
            *bytes = word.to_le_bytes();
        }
        walk::settle(&mut self.pending, 0, &mut parent)?;
        for (word, &bytes) in self.words[..function.params.len()].iter_mut().zip(parent.as_chunks().0) {
            *word = u64::from_le_bytes(bytes);
        }
        Ok(())
    }

    fn array_bytes(&self, scalar: Scalar, count: Count) -> Result<u64, Error> {
        let items = match count {
            Count::Fixed(count) => count.into(),
            Count::Times(position, factor) => self.words[usize::from(position)].saturating_mul(factor.into()),
            _ => return Err(Error::Malformed),
        };
        Ok(items.saturating_mul(scalar.bytes() as u64))
    }

    fn pointer<T: Translator>(
        &mut self,
        kind: Kind,
        attachment: Option<Attachment>,
        translator: &mut T,
    ) -> Result<u64, Error> {
        let expected_bytes = match kind {
            Kind::In(element, count) | Kind::Out(element, count) => {
                self.array_bytes(element.scalar, count)?
            }
            Kind::Payload(Size::Bytes(position)) => self.words[usize::from(position)],
            _ => attachment.map_or(0, |attachment| attachment.total_bytes),
        };
        let is_output = kind.is_output();
        let mut walk = Walk {
            input: attachment.map_or(&[], |attachment| attachment.kept),
            translator,
            arena: &mut self.arena,
            pending: &mut self.pending,
            outputs: is_output.then_some(&mut self.outputs),
            inert: &self.inert,
            depth: 0,
            taken_bytes: 0,
        };
        let Some(attachment) = attachment else {
            // A call that never returned is still made, since it may be the one that crashed.
            return match kind {
                Kind::Out(..) => Ok(walk.allocate(expected_bytes)?.as_ptr() as u64),
                _ => Err(Error::Missing),
            };
        };
        if attachment.total_bytes != expected_bytes {
            return Err(Error::Malformed);
        }
        match kind {
            Kind::Payload(_) | Kind::In(..) if !attachment.pieces.is_empty() => walk
                .stored(expected_bytes, attachment.pieces)
                .map(|bytes| bytes.map_or(0, |bytes| bytes.as_ptr() as u64)),
            _ if !attachment.is_whole() => Err(Error::Missing),
            Kind::In(element, _) | Kind::Out(element, _) => {
                let count = attachment.kept.len() / element.scalar.bytes();
                walk.list(Path { steps: &[], element: Element::Value(element) }, count)
            }
            Kind::Structure(&path, Direction::In | Direction::Out | Direction::Both) => walk.pointer(path),
            _ => Ok(walk.terminated(attachment.kept.len())?.as_ptr() as u64),
        }
    }
}
