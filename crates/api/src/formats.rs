//! The shape of the table of Vulkan's formats.

use crate::generated::formats::FORMATS;

#[derive(Debug)]
pub struct Format {
    pub value: u32,
    /// The size and the extents of the smallest box of texels that is stored as a whole.
    pub block_bytes: u8,
    pub block_extent: [u8; 3],
    /// Its components share one word, and are listed from its highest bits down. Otherwise they follow one another.
    pub is_packed: bool,
    pub has_planes: bool,
    pub components: &'static [Component],
}

#[derive(Clone, Copy, Debug)]
pub struct Component {
    /// One of `RGBADS`.
    pub channel: u8,
    /// It is 0 in a compressed format.
    pub bits: u8,
    pub numeric: Numeric,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Numeric {
    Unorm,
    Snorm,
    Unsigned,
    Signed,
    Float,
}

impl Format {
    pub fn of(value: u32) -> Option<&'static Self> {
        let place = FORMATS.binary_search_by_key(&value, |format| format.value).ok()?;
        Some(&FORMATS[place])
    }

    pub fn component(&self, channel: u8) -> Option<Component> {
        self.components.iter().copied().find(|component| component.channel == channel)
    }
}

pub(crate) const fn f(
    value: u32,
    block_bytes: u8,
    block_extent: [u8; 3],
    is_packed: bool,
    has_planes: bool,
    components: &'static [Component],
) -> Format {
    Format { value, block_bytes, block_extent, is_packed, has_planes, components }
}

pub(crate) const fn c(channel: u8, bits: u8, numeric: Numeric) -> Component {
    Component { channel, bits, numeric }
}
