//! What each command does to a pixel.

use super::super::state::Members;
use super::pixel::Pixel;
use super::work::{Surface, Visit};
use crate::inspection::{Spot, blit_source};
use ash::vk;
use framelight_api::Vk;
use framelight_capture::Node;

/// As far as a command's arguments tell.
pub enum Effect {
    /// Its trials tell.
    Draws,
    Writes {
        source: Option<Spot>,
    },
    /// It is known only by a change of the colour.
    MayWrite,
}

/// The two corners of a rectangle.
fn corners(offset: &Node, extent: &Node) -> [[i64; 2]; 2] {
    let [x, y] = ["x", "y"].map(|axis| i64::from(offset.number(axis) as i32));
    [[x, y], [x + extent.number("width") as i64, y + extent.number("height") as i64]]
}

fn covers(rectangle: &Node, at: [u32; 2]) -> bool {
    let corners = corners(rectangle.part("offset"), rectangle.part("extent"));
    blit_source(at, corners, corners).is_some()
}

fn has(first: u64, count: u64, wanted: u32) -> bool {
    (first..first + count).contains(&wanted.into())
}

impl Pixel {
    /// For a copy, a blit or a resolve.
    fn copied(self, info: &Node) -> Option<Effect> {
        let Surface { level, layer, .. } = self.surface;
        for region in info.part("pRegions").items().iter().rev() {
            let to = region.member("dstSubresource").unwrap_or(region.part("imageSubresource"));
            if to.number("mipLevel") != u64::from(level)
                || !has(to.number("baseArrayLayer"), to.number("layerCount"), layer)
            {
                continue;
            }
            let area = |offset, offsets| match region.part(offsets).items() {
                [first, last] => [first, last].map(|corner| corners(corner, &Node::Null)[0]),
                _ if region.member("imageExtent").is_some() => {
                    corners(region.part("imageOffset"), region.part("imageExtent"))
                }
                _ => corners(region.part(offset), region.part("extent")),
            };
            let Some(at) =
                blit_source(self.at, area("srcOffset", "srcOffsets"), area("dstOffset", "dstOffsets"))
            else {
                continue;
            };
            let source = region.member("srcSubresource").map(|from| Surface {
                image: info.number("srcImage"),
                level: from.number("mipLevel") as u32,
                layer: (from.number("baseArrayLayer") + u64::from(layer) - to.number("baseArrayLayer"))
                    as u32,
            });
            return Some(Effect::Writes { source: source.map(|source| Spot { target: source.name(), at }) });
        }
        None
    }

    fn outside_pass(self, visit: &Visit) -> Option<Effect> {
        let Surface { image, level, layer } = self.surface;
        if matches!(visit.hook, Some(Vk::CmdNextSubpass | Vk::CmdNextSubpass2)) {
            // The next subpass may be the first to use the image, and clear it.
            return Some(Effect::MayWrite);
        } else if visit.hook == Some(Vk::CmdDispatch) {
            let usage = visit.tracking.resources.images.get(&image)?.usage;
            return usage.contains(vk::ImageUsageFlags::STORAGE).then_some(Effect::MayWrite);
        } else if !visit.function.name.contains("Image") {
            return None;
        }
        let arguments = visit.arguments();
        let info = arguments.later_form();
        if visit.function.name == "vkCmdClearColorImage" && info.number("image") == image {
            let has_surface = |range: &Node| {
                has(range.number("baseMipLevel"), range.number("levelCount"), level)
                    && has(range.number("baseArrayLayer"), range.number("layerCount"), layer)
            };
            return info
                .part("pRanges")
                .items()
                .iter()
                .any(has_surface)
                .then_some(Effect::Writes { source: None });
        }
        if info.number("dstImage") == image { self.copied(info) } else { None }
    }

    pub fn effect_of(self, visit: &Visit) -> Option<Effect> {
        let Some((role, _)) = visit.attachments().find(|&(_, view)| Surface::of_view(view) == self.surface)
        else {
            return self.outside_pass(visit);
        };
        let [x, y] = self.at.map(i64::from);
        let [left, top, width, height] = visit.bound.area;
        if !(left..left + width).contains(&x) || !(top..top + height).contains(&y) {
            return None;
        }
        if let Some(index) = role.strip_prefix("resolve ") {
            let (_, source) = visit
                .attachments()
                .find(|&(role, _)| visit.ends_subpass() && role == format!("color {index}"))?;
            return Some(Effect::Writes {
                source: Some(Spot { target: Surface::of_view(source).name(), at: self.at }),
            });
        }
        let index: u64 = role.strip_prefix("color ")?.parse().ok()?;
        let is_written = if visit.is_draw() {
            return Some(if visit.can_query() { Effect::Draws } else { Effect::MayWrite });
        } else if visit.function.name == "vkCmdClearAttachments" {
            let arguments = visit.arguments();
            let is_own =
                |own: &Node| own.number("aspectMask") & 1 != 0 && own.number("colorAttachment") == index;
            arguments.part("pAttachments").items().iter().any(is_own)
                && arguments.part("pRects").items().iter().any(|own| covers(own.part("rect"), self.at))
        } else {
            visit.begins_pass()
                && visit.bound.attachments.iter().any(|own| own.role == role && own.is_cleared)
        };
        is_written.then_some(Effect::Writes { source: None })
    }
}
