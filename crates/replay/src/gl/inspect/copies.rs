//! Where a blit, or a copy to a texture, takes a pixel from. Pixels count from the bottom here.

use super::super::player::Player;
use super::super::state::{Storage, Target, colour_target};
use super::Work;
use crate::inspection::{Spot, blit_source};
use framelight_api::Object;
use framelight_api::gl::*;

pub enum Copied {
    Elsewhere,
    /// The source is absent if it cannot be named.
    From(Option<Spot>),
}

fn spot_in(source: &Target, [x, y]: [u32; 2]) -> Spot {
    Spot { at: [x, source.size[1].saturating_sub(y + 1)], target: source.name.clone() }
}

fn in_read_buffer(player: &mut Player, work: &Work, pixel: [u32; 2]) -> Option<Spot> {
    let framebuffer = work.framebuffer(player, &["readFramebuffer"], READ_FRAMEBUFFER_BINDING);
    Some(spot_in(&colour_target(player, &work.first(), framebuffer, None)?, pixel))
}

pub fn by_blit(player: &mut Player, work: &Work, pixel: [u32; 2]) -> Copied {
    let corner = |names: [&str; 2]| names.map(|name| work.argument(player, name).unwrap_or(0));
    let from = [["srcX0", "srcY0"], ["srcX1", "srcY1"]].map(corner);
    let to = [["dstX0", "dstY0"], ["dstX1", "dstY1"]].map(corner);
    let has_colour = work.argument(player, "mask").is_some_and(|mask| mask as u32 & COLOR_BUFFER_BIT != 0);
    match blit_source(pixel, from, to).filter(|_| has_colour) {
        Some(source) => Copied::From(in_read_buffer(player, work, source)),
        None => Copied::Elsewhere,
    }
}

/// One end of `glCopyImageSubData`, whose arguments begin with `src` or `dst`.
fn storage_at(player: &mut Player, work: &Work, end: &str) -> Option<Storage> {
    let level = work.argument(player, &format!("{end}Level"))? as u32;
    let name = format!("{end}Name");
    match work.argument(player, &format!("{end}Target"))? as u32 {
        RENDERBUFFER => Some(Storage::Renderbuffer(work.object(player, &name, Object::Renderbuffer)?)),
        TEXTURE_2D => Some(Storage::Texture { name: work.object(player, &name, Object::Texture)?, level }),
        _ => None,
    }
}

/// What the work writes to, if it is a copy to a plain texture or a renderbuffer.
pub fn destination(player: &mut Player, work: &Work) -> Option<Storage> {
    let name = match work.name(player) {
        name if name.starts_with("glCopyImageSubData") => return storage_at(player, work, "dst"),
        "glCopyTextureSubImage2D" => work.object(player, "texture", Object::Texture)?,
        "glCopyTexImage2D" | "glCopyTexSubImage2D"
            if work.argument(player, "target")? as u32 == TEXTURE_2D =>
        {
            player.windows.gl.integer(TEXTURE_BINDING_2D)
        }
        _ => return None,
    };
    Some(Storage::Texture { name, level: work.argument(player, "level")? as u32 })
}

/// For work that has a [`destination`].
pub fn to_storage(player: &mut Player, work: &Work, pixel: [u32; 2]) -> Copied {
    let either = |names: [&str; 2]| names.iter().find_map(|name| work.argument(player, name)).unwrap_or(0);
    let [width, height] = [["srcWidth", "width"], ["srcHeight", "height"]].map(either);
    let area = |names: [[&str; 2]; 2]| {
        let [x, y] = names.map(either);
        [[x, y], [x + width, y + height]]
    };
    let Some(source) = blit_source(
        pixel,
        area([["srcX", "x"], ["srcY", "y"]]),
        area([["dstX", "xoffset"], ["dstY", "yoffset"]]),
    ) else {
        return Copied::Elsewhere;
    };
    if !work.name(player).starts_with("glCopyImageSubData") {
        return Copied::From(in_read_buffer(player, work, source));
    }
    Copied::From(
        storage_at(player, work, "src")
            .and_then(|storage| storage.as_target(player, |_, target| spot_in(target, source))),
    )
}
