//! Turns the overlay's picture, which is upright sRGB, into a region of a swapchain's image.
//!
//! A copy converts nothing. So the pixels are given the swapchain's format, transfer function and rotation here.
//! The primaries are left alone, which only makes the colours more saturated on a wide gamut.

use alloc::vec::Vec;
use ash::vk::{self, ColorSpaceKHR as Space, Format, SurfaceTransformFlagsKHR as Transform};
use libm::{logf, powf, sqrtf};

/// The white of graphics on an HDR display, from ITU-R BT.2408: in nits, and as HLG's scene light.
const WHITE_NITS: f32 = 203.0;
const WHITE_IN_HLG: f32 = 0.265;

/// How the channels of a pixel lie in memory.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    Rgba8,
    Bgra8,
    A2Bgr10,
    A2Rgb10,
    Rgba16,
    Rgba16Float,
}

impl Layout {
    fn of(format: Format) -> Option<Self> {
        Some(match format {
            Format::R8G8B8A8_UNORM
            | Format::R8G8B8A8_SRGB
            | Format::A8B8G8R8_UNORM_PACK32
            | Format::A8B8G8R8_SRGB_PACK32 => Self::Rgba8,
            Format::B8G8R8A8_UNORM | Format::B8G8R8A8_SRGB => Self::Bgra8,
            Format::A2B10G10R10_UNORM_PACK32 => Self::A2Bgr10,
            Format::A2R10G10B10_UNORM_PACK32 => Self::A2Rgb10,
            Format::R16G16B16A16_UNORM => Self::Rgba16,
            Format::R16G16B16A16_SFLOAT => Self::Rgba16Float,
            _ => return None,
        })
    }

    /// The bits of a colour channel for a signal from 0 to 1.
    fn code(self, signal: f32) -> u16 {
        let highest = match self {
            Self::Rgba8 | Self::Bgra8 => 255.0,
            Self::A2Bgr10 | Self::A2Rgb10 => 1023.0,
            Self::Rgba16 => 65535.0,
            // A half has 13 fewer bits of mantissa, and its exponent has a bias of 15.
            Self::Rgba16Float => return (signal.to_bits() >> 13).saturating_sub((127 - 15) << 10) as u16,
        };
        (signal * highest + 0.5) as u16
    }

    /// Appends an opaque pixel.
    fn push(self, [red, green, blue]: [u16; 3], out: &mut Vec<u8>) {
        let packed = |low: u16, high: u16| {
            (3 << 30 | u32::from(high) << 20 | u32::from(green) << 10 | u32::from(low)).to_le_bytes()
        };
        match self {
            Self::Rgba8 => out.extend([red as u8, green as u8, blue as u8, 255]),
            Self::Bgra8 => out.extend([blue as u8, green as u8, red as u8, 255]),
            Self::A2Bgr10 => out.extend(packed(red, blue)),
            Self::A2Rgb10 => out.extend(packed(blue, red)),
            Self::Rgba16 | Self::Rgba16Float => {
                out.extend([red, green, blue, self.code(1.0)].map(u16::to_le_bytes).as_flattened())
            }
        }
    }
}

fn linear_light(srgb: f32) -> f32 {
    if srgb <= 0.04045 { srgb / 12.92 } else { powf((srgb + 0.055) / 1.055, 2.4) }
}

/// The perceptual quantiser of SMPTE ST 2084, whose signal of 1 is 10,000 nits.
fn pq_signal(srgb: f32) -> f32 {
    let power = powf(linear_light(srgb) * WHITE_NITS / 10_000.0, 2610.0 / 16384.0);
    powf((3424.0 + 77_216.0 * power) / (4096.0 + 76_544.0 * power), 2523.0 / 32.0)
}

/// The hybrid log-gamma curve of ITU-R BT.2100.
fn hlg_signal(srgb: f32) -> f32 {
    let light = linear_light(srgb) * WHITE_IN_HLG;
    if light <= 1.0 / 12.0 {
        sqrtf(3.0 * light)
    } else {
        0.178_832_77 * logf(12.0 * light - 0.284_668_92) + 0.559_910_7
    }
}

/// The function from an sRGB value to the signal that looks the same.
fn transfer_function(space: Space, layout: Layout) -> fn(f32) -> f32 {
    match (space, layout) {
        (Space::HDR10_ST2084_EXT | Space::DOLBYVISION_EXT, _) => pq_signal,
        (Space::HDR10_HLG_EXT, _) => hlg_signal,
        (
            Space::EXTENDED_SRGB_LINEAR_EXT
            | Space::DISPLAY_P3_LINEAR_EXT
            | Space::BT709_LINEAR_EXT
            | Space::BT2020_LINEAR_EXT
            | Space::ADOBERGB_LINEAR_EXT,
            _,
        ) => linear_light,
        // The program tells the compositor itself what its pixels mean. A wrong guess here only dims the picture.
        (Space::PASS_THROUGH_EXT | Space::DISPLAY_NATIVE_AMD, Layout::Rgba16Float) => linear_light,
        (
            Space::PASS_THROUGH_EXT | Space::DISPLAY_NATIVE_AMD,
            Layout::A2Bgr10 | Layout::A2Rgb10 | Layout::Rgba16,
        ) => pq_signal,
        _ => |srgb| srgb,
    }
}

/// What the program has done to its own picture: mirrored it or not, and then turned it clockwise.
#[derive(Clone, Copy)]
struct Orientation {
    is_mirrored: bool,
    quarter_turns: u32,
}

impl Orientation {
    fn of(transform: Transform) -> Self {
        let (is_mirrored, quarter_turns) = match transform {
            Transform::ROTATE_90 => (false, 1),
            Transform::ROTATE_180 => (false, 2),
            Transform::ROTATE_270 => (false, 3),
            Transform::HORIZONTAL_MIRROR => (true, 0),
            Transform::HORIZONTAL_MIRROR_ROTATE_90 => (true, 1),
            Transform::HORIZONTAL_MIRROR_ROTATE_180 => (true, 2),
            Transform::HORIZONTAL_MIRROR_ROTATE_270 => (true, 3),
            _ => (false, 0),
        };
        Self { is_mirrored, quarter_turns }
    }

    /// The size of an upright rectangle in the image, or the other way round.
    fn turned(self, [width, height]: [u32; 2]) -> [u32; 2] {
        if self.quarter_turns % 2 == 1 { [height, width] } else { [width, height] }
    }

    /// Where a pixel of an upright rectangle of that size goes.
    fn place(self, [x, y]: [u32; 2], [width, height]: [u32; 2]) -> [u32; 2] {
        let x = if self.is_mirrored { width - 1 - x } else { x };
        match self.quarter_turns {
            0 => [x, y],
            1 => [height - 1 - y, x],
            2 => [width - 1 - x, height - 1 - y],
            _ => [y, width - 1 - x],
        }
    }
}

/// A rectangle of the image, and its pixels in rows with no padding.
pub struct Region {
    pub offset: vk::Offset3D,
    pub extent: vk::Extent3D,
    pub bytes: Vec<u8>,
}

pub struct Encoder {
    layout: Layout,
    /// The bits of a channel, for each of its sRGB values.
    codes: [u16; 256],
    orientation: Orientation,
    /// The size of the window as the user sees it.
    window: [u32; 2],
}

impl Encoder {
    /// `None` if the format is not known.
    pub fn new(info: &vk::SwapchainCreateInfoKHR) -> Option<Self> {
        let layout = Layout::of(info.image_format)?;
        let signal = transfer_function(info.image_color_space, layout);
        let orientation = Orientation::of(info.pre_transform);
        Some(Self {
            layout,
            codes: core::array::from_fn(|srgb| layout.code(signal(srgb as f32 / 255.0))),
            orientation,
            window: orientation.turned([info.image_extent.width, info.image_extent.height]),
        })
    }

    /// As much of a picture as fits in the window's lower left corner. `None` if that is nothing.
    pub fn region(&self, [width, height]: [u32; 2], pixels: &[[u8; 4]]) -> Option<Region> {
        let [window_width, window_height] = self.window;
        let shown = [width.min(window_width), height.min(window_height)];
        let [shown_width, shown_height] = shown;
        let [region_width, region_height] = self.orientation.turned(shown);

        let mut turned = alloc::vec![[0; 4]; (shown_width * shown_height) as usize];
        for y in 0..shown_height {
            for x in 0..shown_width {
                let [column, row] = self.orientation.place([x, y], shown);
                turned[(row * region_width + column) as usize] = *pixels.get((y * width + x) as usize)?;
            }
        }
        let mut bytes = Vec::with_capacity(turned.len() * 8);
        for [red, green, blue, _] in turned {
            self.layout.push([red, green, blue].map(|srgb| self.codes[usize::from(srgb)]), &mut bytes);
        }
        if bytes.is_empty() {
            return None;
        }

        let [x, y] = self.orientation.place([0, window_height - shown_height], self.window);
        let [other_x, other_y] = self.orientation.place([shown_width - 1, window_height - 1], self.window);
        Some(Region {
            offset: vk::Offset3D { x: x.min(other_x) as i32, y: y.min(other_y) as i32, z: 0 },
            extent: vk::Extent3D { width: region_width, height: region_height, depth: 1 },
            bytes,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const WHITE: [u8; 4] = [255; 4];

    fn swapchain(format: Format) -> vk::SwapchainCreateInfoKHR<'static> {
        vk::SwapchainCreateInfoKHR::default()
            .image_format(format)
            .image_extent(vk::Extent2D { width: 8, height: 6 })
    }

    fn encoded(format: Format, space: Space, pixel: [u8; 4]) -> Vec<u8> {
        Encoder::new(&swapchain(format).image_color_space(space))
            .unwrap()
            .region([1, 1], &[pixel])
            .unwrap()
            .bytes
    }

    #[test]
    fn a_pixel_takes_the_swapchains_layout() {
        let srgb = Space::SRGB_NONLINEAR;
        assert_eq!(encoded(Format::B8G8R8A8_SRGB, srgb, [1, 2, 3, 255]), [3, 2, 1, 255]);
        assert_eq!(
            encoded(Format::A2R10G10B10_UNORM_PACK32, srgb, [255, 0, 0, 255]),
            0xfff0_0000_u32.to_le_bytes()
        );
        // 1.0 is 0x3c00 as a half.
        assert_eq!(
            encoded(Format::R16G16B16A16_SFLOAT, srgb, [255, 0, 0, 255]),
            [0, 0x3c, 0, 0, 0, 0, 0, 0x3c]
        );
        assert!(Encoder::new(&swapchain(Format::R5G6B5_UNORM_PACK16)).is_none());
    }

    #[test]
    fn white_on_an_hdr_swapchain_has_the_signal_that_bt_2408_gives() {
        let percent = |space| {
            let bytes = encoded(Format::A2B10G10R10_UNORM_PACK32, space, WHITE);
            (f32::from(u16::from_le_bytes([bytes[0], bytes[1]]) & 1023) / 10.23).round()
        };
        assert_eq!(percent(Space::HDR10_ST2084_EXT), 58.0);
        assert_eq!(percent(Space::HDR10_HLG_EXT), 75.0);
        assert_eq!(percent(Space::PASS_THROUGH_EXT), 58.0);
        assert_eq!(percent(Space::SRGB_NONLINEAR), 100.0);
    }

    #[test]
    fn only_a_linear_space_gets_linear_light() {
        // sRGB's 188 is half of white's light.
        let red = |space| encoded(Format::R16G16B16A16_UNORM, space, [188, 0, 0, 255])[1];
        assert_eq!([Space::BT709_LINEAR_EXT, Space::EXTENDED_SRGB_NONLINEAR_EXT].map(red), [128, 188]);
    }

    #[test]
    fn the_picture_turns_with_the_programs_own() {
        // 1 2 3
        // 4 5 6
        let pixels = [1, 2, 3, 4, 5, 6].map(|red| [red, 0, 0, 255]);
        for (transform, offset, width, reds) in [
            (Transform::IDENTITY, [0, 4], 3, [1, 2, 3, 4, 5, 6]),
            (Transform::ROTATE_90, [0, 0], 2, [4, 1, 5, 2, 6, 3]),
            (Transform::ROTATE_180, [5, 0], 3, [6, 5, 4, 3, 2, 1]),
            (Transform::ROTATE_270, [6, 3], 2, [3, 6, 2, 5, 1, 4]),
            (Transform::HORIZONTAL_MIRROR, [5, 4], 3, [3, 2, 1, 6, 5, 4]),
            (Transform::HORIZONTAL_MIRROR_ROTATE_90, [0, 3], 2, [6, 3, 5, 2, 4, 1]),
        ] {
            let encoder = Encoder::new(&swapchain(Format::R8G8B8A8_UNORM).pre_transform(transform)).unwrap();
            let region = encoder.region([3, 2], &pixels).unwrap();
            let found: Vec<_> = region.bytes.iter().step_by(4).copied().collect();
            assert_eq!(
                ([region.offset.x, region.offset.y], region.extent.width, &found[..]),
                (offset, width, &reds[..])
            );
        }
    }

    #[test]
    fn a_picture_is_cut_to_the_turned_window() {
        let encoder =
            Encoder::new(&swapchain(Format::R8G8B8A8_UNORM).pre_transform(Transform::ROTATE_90)).unwrap();
        let region = encoder.region([7, 7], &[WHITE; 49]).unwrap();
        assert_eq!([region.extent.width, region.extent.height], [7, 6]);
        assert!(encoder.region([0, 0], &[]).is_none());
    }
}
