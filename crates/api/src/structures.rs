//! The shape of the table of Vulkan's structures, as they lie in a 64-bit program's memory.
//!
//! A member is a list of [`Step`]s that lead to an [`Element`]. `const char* const* ppEnabledExtensionNames`
//! is a `List`, then a `Text`. A pointer that is a command's parameter is described the same way, as if the
//! command's arguments were a structure with a 64-bit word for each.

use crate::generated::structures::{CHAINABLE, STRUCTURES};
use crate::{StructureId, Type};

#[derive(Debug)]
pub struct Structure {
    pub id: StructureId,
    pub name: &'static str,
    pub bytes: u16,
    pub arrangement: Arrangement,
    pub members: &'static [Member],
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Arrangement {
    /// It is only numbers, with no padding, so its bytes can be copied as they are.
    Flat,
    Sequence,
    /// It begins with `sType`, which has this value, and `pNext`.
    Chainable(u32),
    /// A union whose member in use is not told. It has no pointer to follow.
    Union,
    /// A union, with the place of the member that each value of its selector stands for.
    Choice(&'static [(u32, u8)]),
}

#[derive(Debug)]
pub struct Member {
    pub name: &'static str,
    pub offset: u16,
    pub path: Path,
}

/// The way from a member or a parameter to what it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Path {
    pub steps: &'static [Step],
    pub element: Element,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Element {
    Value(Type),
    Structure(StructureId),
    /// The last step says it all: it is text, data or a chain.
    None,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    /// An array in place.
    Array(u16),
    /// An array in place, of which only the first few are in use.
    Filled { capacity: u16, count: Field },
    /// A string in an array of this size.
    Chars(u16),
    /// A bit field of a 32-bit word.
    Bits { shift: u8, width: u8 },
    /// A union whose member in use is told by this field.
    Selected(Field),
    /// A pointer to one.
    Pointer,
    /// A pointer to several.
    List(Length),
    /// A pointer to several, which lie `stride` bytes apart.
    Strided { count: Field, stride: Field },
    /// A pointer to bytes that have no type.
    Data(Length),
    /// A pointer to a string.
    Text,
    /// `pNext`.
    Chain,
    /// The pointer that comes next is ignored, and may be wild, unless this holds.
    If(Condition),
    /// The pointer that comes next leads to memory that the driver fills.
    Filling,
}

/// An unsigned integer or an enum in the enclosing structure.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field {
    pub offset: u16,
    pub bytes: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Length {
    Fixed(u16),
    Of(Field),
    /// As many 32-bit words as hold a bit for each of this many samples.
    SampleWords(Field),
    /// A field of what the pointer at this offset points to.
    Behind {
        pointer: u16,
        field: Field,
    },
    /// The same in an array of structures of this size, for the one with this list's own index.
    BehindEach {
        pointer: u16,
        stride: u16,
        field: Field,
    },
}

/// When the specification has a pointer read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Condition {
    OneOf(Field, &'static [u32]),
    NotZero(Field),
    HasBit(Field, u32),
    LacksBit(Field, u32),
    /// The graphics pipeline that is being made does not list this `VkDynamicState`.
    Static(u32),
    /// The graphics pipeline that is being made, if one is, has this part.
    PipelineHas(PipelinePart),
    /// The call's command buffer is a secondary one.
    Secondary,
}

/// The parts of `VkGraphicsPipelineCreateInfo` that some pipelines ignore.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PipelinePart {
    Stages,
    VertexInput,
    Tessellation,
    Rasterization,
    Viewport,
    Multisample,
    DepthStencil,
    ColorBlend,
    BlendAttachments,
    /// What the chain says of the attachments of dynamic rendering.
    Rendering,
}

/// When the memory behind a parameter is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    In,
    Out,
    /// Before the call, and again after it if it leads to something that the driver fills.
    Both,
}

impl StructureId {
    #[inline]
    pub const fn structure(self) -> &'static Structure {
        &STRUCTURES[self as usize]
    }

    /// The structure that has this `sType`.
    pub fn of_type(structure_type: u32) -> Option<Self> {
        let place = CHAINABLE.binary_search_by_key(&structure_type, |&(known, _)| known).ok()?;
        Some(CHAINABLE[place].1)
    }
}

impl Field {
    #[inline]
    pub fn read(self, structure: &[u8]) -> Option<u64> {
        let bytes = structure.get(self.offset.into()..)?;
        Some(match self.bytes {
            1 => (*bytes.first()?).into(),
            2 => u16::from_le_bytes(*bytes.first_chunk()?).into(),
            4 => u32::from_le_bytes(*bytes.first_chunk()?).into(),
            _ => u64::from_le_bytes(*bytes.first_chunk()?),
        })
    }
}

impl Element {
    #[inline]
    pub const fn bytes(self) -> usize {
        match self {
            Self::Value(value) => value.scalar.bytes(),
            Self::Structure(id) => id.structure().bytes as usize,
            Self::None => 0,
        }
    }

    /// Whether its bytes can be copied as they are.
    #[inline]
    pub const fn is_flat(self) -> bool {
        match self {
            Self::Value(_) => true,
            Self::Structure(id) => {
                matches!(id.structure().arrangement, Arrangement::Flat | Arrangement::Union)
            }
            Self::None => false,
        }
    }
}

impl Path {
    /// Its first step, and the way on from there.
    #[inline]
    pub const fn split(self) -> Option<(Step, Self)> {
        let Some((&first, steps)) = self.steps.split_first() else { return None };
        Some((first, Self { steps, ..self }))
    }

    /// The size of what it starts at.
    #[inline]
    pub fn bytes(self) -> usize {
        let mut count = 1;
        for step in self.steps {
            match *step {
                Step::Array(length) | Step::Filled { capacity: length, .. } => count *= usize::from(length),
                Step::Chars(length) => return count * usize::from(length),
                Step::Bits { .. } | Step::Selected(_) => {}
                _ => return count * size_of::<u64>(),
            }
        }
        count * self.element.bytes()
    }

    /// Whether it starts at bytes that can be copied as they are.
    #[inline]
    pub fn is_flat(self) -> bool {
        self.element.is_flat() && self.steps.iter().all(|step| matches!(step, Step::Array(_)))
    }
}

impl core::fmt::Debug for StructureId {
    fn fmt(&self, formatter: &mut core::fmt::Formatter) -> core::fmt::Result {
        formatter.write_str(self.structure().name)
    }
}

/// The short words in which the generated tables are spelt.
pub(crate) mod spelling {
    use super::{Arrangement, Element, Field, Member, Path, Step, Structure};
    use crate::{Meaning, Scalar, StructureId, Type};

    pub const NOTHING: Element = Element::None;

    pub const fn structure(
        id: StructureId,
        name: &'static str,
        bytes: u16,
        arrangement: Arrangement,
        members: &'static [Member],
    ) -> Structure {
        Structure { id, name, bytes, arrangement, members }
    }

    pub const fn path(steps: &'static [Step], element: Element) -> Path {
        Path { steps, element }
    }

    pub const fn m(name: &'static str, offset: u16, steps: &'static [Step], element: Element) -> Member {
        Member { name, offset, path: path(steps, element) }
    }

    pub const fn v(scalar: Scalar, meaning: Meaning) -> Element {
        Element::Value(Type { scalar, meaning })
    }

    pub const fn s(id: StructureId) -> Element {
        Element::Structure(id)
    }

    pub const fn f(offset: u16, bytes: u8) -> Field {
        Field { offset, bytes }
    }
}
