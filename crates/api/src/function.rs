//! The shape of the function table. A parameter refers to another by its position.

use crate::generated::effects::{EFFECTS, Like};
use crate::structures::{Direction, Path};
use crate::{CallClass, Effects, Group, Hook, Replay, VulkanHandle};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Api {
    Gl,
    Egl,
    Glx,
    Vulkan,
    Cairo,
}

impl Api {
    pub fn name(self) -> &'static str {
        match self {
            Self::Gl => "gl",
            Self::Egl => "egl",
            Self::Glx => "glx",
            Self::Vulkan => "vulkan",
            Self::Cairo => "cairo",
        }
    }
}

#[derive(Debug)]
pub struct Function {
    pub name: &'static str,
    pub api: Api,
    pub hook: Hook,
    pub replay: Replay,
    pub class: CallClass,
    /// Its row of `EFFECTS`. A pointer here would cost the probe a relocation for each function.
    effects: Like,
    /// It has only scalars to record: no memory to look at.
    pub plain: bool,
    /// Its return has an attachment.
    pub has_outputs: bool,
    /// Its first argument is a Vulkan command buffer.
    pub is_command: bool,
    pub params: &'static [Param],
    pub result: Option<Kind>,
}

impl Function {
    #[expect(clippy::too_many_arguments, reason = "they are the columns of a generated row")]
    pub(crate) const fn new(
        name: &'static str,
        api: Api,
        hook: Hook,
        replay: Replay,
        class: CallClass,
        effects: Like,
        result: Option<Kind>,
        params: &'static [Param],
    ) -> Self {
        let mut plain = matches!(result, None | Some(Kind::Value(_)));
        let mut has_outputs = !plain;
        let mut index = 0;
        while index < params.len() {
            plain &= matches!(params[index].kind, Kind::Value(_));
            has_outputs |= params[index].kind.is_read_after();
            index += 1;
        }
        let is_command = matches!(
            params.first(),
            Some(Param {
                kind: Kind::Value(Type { meaning: Meaning::VulkanHandle(VulkanHandle::VkCommandBuffer), .. }),
                ..
            })
        );
        Self { name, api, hook, replay, class, effects, plain, has_outputs, is_command, params, result }
    }

    #[inline]
    pub const fn effects(&self) -> &'static Effects {
        &EFFECTS[self.effects as usize]
    }

    /// Whether its result is a `VkResult`.
    pub fn returns_status(&self) -> bool {
        matches!(self.result, Some(Kind::Value(Type { meaning: Meaning::Enum(Group::VkResult), .. })))
    }

    pub fn position(&self, param: &str) -> Option<usize> {
        self.params.iter().position(|candidate| candidate.name == param)
    }

    /// Its name without the suffix of an extension that means the same.
    pub fn stem(&self) -> &'static str {
        ["ARB", "EXT", "KHR", "OES"]
            .iter()
            .find_map(|suffix| self.name.strip_suffix(suffix))
            .unwrap_or(self.name)
    }
}

#[derive(Debug)]
pub struct Param {
    pub name: &'static str,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// A number, or a pointer of which only the address is kept.
    Value(Type),
    /// An array that the driver reads.
    In(Type, Count),
    /// An array that the driver fills.
    Out(Type, Count),
    /// A string that the driver reads or returns. A negative length means "up to the NUL".
    Text { length: Option<u8> },
    /// The same, where it is a length of 0 that means "up to the NUL".
    Marker { length: u8 },
    /// A buffer that the driver fills with a NUL-terminated string.
    TextOut { capacity: u8 },
    /// An array of strings, perhaps with an array of their lengths.
    Texts { count: u8, lengths: Option<u8> },
    /// Bulk data that the driver reads, or an offset into a buffer. Only a replayable capture keeps it.
    Payload(Size),
    /// Bulk data that the driver writes, of which only the size is kept.
    Readback(Size),
    /// A pointer of Vulkan's that is no string and no plain array: mostly one to structures.
    Structure(&'static Path, Direction),
}

impl Kind {
    /// The type of the value or of the array's elements.
    pub fn element(self) -> Option<Type> {
        match self {
            Self::Value(element) | Self::In(element, _) | Self::Out(element, _) => Some(element),
            _ => None,
        }
    }

    /// Whether the memory behind the pointer is looked at after the call, not before it.
    pub const fn is_output(self) -> bool {
        matches!(self, Self::Out(..) | Self::TextOut { .. } | Self::Structure(_, Direction::Out))
    }

    /// Whether it is looked at after the call, and perhaps before it too.
    pub const fn is_read_after(self) -> bool {
        self.is_output() || matches!(self, Self::Structure(_, Direction::Both))
    }
}

/// How many elements an array has.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Count {
    Fixed(u8),
    /// A parameter times a factor.
    Times(u8, u8),
    /// As many as the state that this parameter names has.
    OfState(u8),
    /// Pairs of a key and a value, up to and including this key.
    PairsUntil(u16),
    /// `glXChooseVisual`'s list, in which some keys have no value.
    VisualAttributes,
    /// An evaluator's control points: its target is parameter 0, and each of these is a stride before an order.
    ControlPoints(&'static [u8]),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Size {
    Bytes(u8),
    /// A box of pixels, without the padding that pixel-store settings add.
    Pixels {
        format: u8,
        component: u8,
        extents: &'static [u8],
    },
    /// One pixel, to which those settings do not apply.
    Pixel {
        format: u8,
        component: u8,
    },
    /// A bit for each pixel. With no extents it is 32 by 32.
    Bitmap {
        extents: &'static [u8],
    },
    Compressed {
        bytes: u8,
        extents: &'static [u8],
    },
    /// A whole level of a texture.
    Level {
        format: u8,
        component: u8,
    },
    /// Names of display lists.
    Lists {
        count: u8,
        component: u8,
    },
    Indices {
        count: u8,
        component: u8,
    },
    /// The addresses of several runs of indices and then, if they are not offsets, the runs themselves.
    IndexLists {
        counts: u8,
        component: u8,
        draws: u8,
    },
    /// Commands of this many bytes. Several have a count, with a stride just after it.
    Indirect {
        bytes: u8,
        count: Option<u8>,
    },
    /// So many structures of this size.
    Records {
        count: u8,
        bytes: u8,
    },
    /// A vertex array, whose size only a draw tells.
    Vertices,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Type {
    pub scalar: Scalar,
    pub meaning: Meaning,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scalar {
    I8,
    U8,
    I16,
    U16,
    I32,
    U32,
    I64,
    U64,
    F32,
    F64,
}

impl Scalar {
    pub const fn bytes(self) -> usize {
        match self {
            Self::I8 | Self::U8 => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 => 8,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Number,
    Boolean,
    /// A pointer or an opaque handle.
    Address,
    Enum(Group),
    Mask(Group),
    /// An element of a list of pairs whose keys are in this group.
    Attribute(Group),
    /// A number or an enum, depending on the state that this parameter names.
    Setting(u8),
    /// The name of an object, which another run may give another.
    Name(Object),
    /// Where the driver writes an answer of a size that is not known.
    Answer,
    Handle(Handle),
    VulkanHandle(VulkanHandle),
}

/// A pointer to one of cairo's objects.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Handle {
    Context,
    Surface,
    Pattern,
    Face,
    Font,
    Options,
}

impl Kind {
    pub fn handle(self) -> Option<Handle> {
        if let Self::Value(Type { meaning: Meaning::Handle(handle), .. }) = self {
            Some(handle)
        } else {
            None
        }
    }
}

/// Display lists and assembly programs are not here: a program may choose those names itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Object {
    Buffer,
    Texture,
    /// Or a shader.
    Program,
    Renderbuffer,
    Sampler,
    Sync,
    Framebuffer,
    VertexArray,
    Query,
    Pipeline,
    TransformFeedback,
    /// These three belong to a program.
    Location,
    UniformBlock,
    StorageBlock,
    /// Of the kind that this parameter names.
    OfKind(u8),
}

impl Object {
    /// Whether each context has its own objects of this kind, even within a share group.
    pub fn is_per_context(self) -> bool {
        matches!(
            self,
            Self::Framebuffer | Self::VertexArray | Self::Query | Self::Pipeline | Self::TransformFeedback
        )
    }
}
