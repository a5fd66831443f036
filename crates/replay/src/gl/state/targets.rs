//! The images that are drawn to, under names that last from one call to another.

use super::super::functions::Gl;
use super::super::image::Aspect;
use super::super::player::Player;
use super::images::Reader;
use crate::image::Image;
use crate::state::Files;
use framelight_api::gl::*;
use framelight_capture::Command;
use framelight_snapshot::gl::Borrowed;

/// One colour buffer of a framebuffer.
pub struct Target {
    pub name: String,
    pub size: [u32; 2],
    framebuffer: u32,
    point: u32,
    format: u32,
}

/// What is at an attachment point of the framebuffer that is bound to `binding`.
pub(super) fn name_at(gl: &Gl, binding: u32, point: u32) -> Option<String> {
    let get = |token| gl.glGetFramebufferAttachmentParameteriv(binding, point, token).first().unwrap_or(0);
    let kind = get(FRAMEBUFFER_ATTACHMENT_OBJECT_TYPE);
    let object = get(FRAMEBUFFER_ATTACHMENT_OBJECT_NAME);
    if kind != TEXTURE {
        return (kind == RENDERBUFFER).then(|| format!("renderbuffer {object}"));
    }
    let face = get(FRAMEBUFFER_ATTACHMENT_TEXTURE_CUBE_MAP_FACE).saturating_sub(TEXTURE_CUBE_MAP_POSITIVE_X);
    let parts = [
        ("level", get(FRAMEBUFFER_ATTACHMENT_TEXTURE_LEVEL)),
        ("layer", get(FRAMEBUFFER_ATTACHMENT_TEXTURE_LAYER) + face),
    ];
    let parts = parts
        .into_iter()
        .filter(|&(_, number)| number > 0)
        .map(|(part, number)| format!(", {part} {number}"));
    Some(format!("texture {object}{}", parts.collect::<String>()))
}

/// Gives `action` a reader, and puts the context back afterwards.
fn with_reader<R>(player: &mut Player, action: impl FnOnce(&Gl, &Reader) -> R) -> R {
    let gl = &player.windows.gl;
    let (result, is_disturbed) = player.with_driver(|driver| {
        let _borrowed = Borrowed::from(driver);
        let reader = Reader::new(gl, &Files { folder: None });
        (action(gl, &reader), reader.is_disturbed.get())
    });
    player.is_disturbed |= is_disturbed;
    result
}

/// The colour buffer of that name among those that a framebuffer draws to. With no name, the first that it has.
pub fn colour_target(
    player: &mut Player,
    command: &Command,
    framebuffer: u32,
    wanted: Option<&str>,
) -> Option<Target> {
    if framebuffer == 0 {
        let surface = player.bind(command).ok()??.draw;
        let size =
            player.windows.size(surface).filter(|_| wanted.is_none_or(|name| name == Target::WINDOW))?;
        return Some(Target { name: Target::WINDOW.into(), size, framebuffer, point: BACK, format: RGBA });
    }
    if wanted == Some(Target::WINDOW) {
        return None;
    }
    with_reader(player, |gl, reader| {
        let is_read = wanted.is_none() && gl.integer(READ_FRAMEBUFFER_BINDING) == framebuffer;
        gl.glBindFramebuffer(FRAMEBUFFER, framebuffer);
        let drawn = (0..gl.integer(MAX_DRAW_BUFFERS).max(1)).map(|index| DRAW_BUFFER0 + index);
        let points = is_read
            .then_some(READ_BUFFER)
            .into_iter()
            .chain(drawn)
            .map(|state| gl.integer(state))
            .filter(|&point| point != NONE);
        let mut named = points.filter_map(|point| Some((point, name_at(gl, FRAMEBUFFER, point)?)));
        let (point, name) = named.find(|(_, name)| wanted.is_none_or(|wanted| wanted == name))?;
        let (size, format) = reader.attached(point)?;
        Some(Target { name, size, framebuffer, point, format })
    })
}

impl Target {
    pub const WINDOW: &'static str = "window";

    /// Gives `action` a reader, with this as the read buffer.
    fn read<R>(&self, player: &mut Player, action: impl FnOnce(&Reader) -> R) -> R {
        with_reader(player, |gl, reader| {
            gl.glBindFramebuffer(FRAMEBUFFER, self.framebuffer);
            let read_buffer = gl.integer(READ_BUFFER);
            gl.glReadBuffer(self.point);
            let result = action(reader);
            gl.glBindFramebuffer(FRAMEBUFFER, self.framebuffer);
            gl.glReadBuffer(read_buffer);
            result
        })
    }

    pub fn read_all(&self, player: &mut Player) -> Option<Image> {
        self.read(player, |reader| reader.read_attachment(self.size, self.format, Aspect::Colour))
    }

    /// `pixel` counts from the bottom.
    pub fn read_pixel(&self, player: &mut Player, pixel @ [x, y]: [u32; 2]) -> Option<[f64; 4]> {
        match self.read(player, |reader| reader.read_area(pixel, [1, 1], Aspect::Colour)) {
            Some(image) => image.colour_at([0, 0]),
            // It has several samples.
            None => self.read_all(player)?.colour_at([x, self.size[1] - 1 - y]),
        }
    }
}

/// A renderbuffer, or a level of a plain texture, which need not be attached to anything.
#[derive(Clone, Copy)]
pub enum Storage {
    Renderbuffer(u32),
    Texture { name: u32, level: u32 },
}

impl Storage {
    /// As a target is named.
    pub fn name(self) -> String {
        match self {
            Self::Renderbuffer(name) => format!("renderbuffer {name}"),
            Self::Texture { name, level: 0 } => format!("texture {name}"),
            Self::Texture { name, level } => format!("texture {name}, level {level}"),
        }
    }

    /// Attaches it to a framebuffer of its own for the time of `action`.
    pub fn as_target<R>(
        self,
        player: &mut Player,
        action: impl FnOnce(&mut Player, &Target) -> R,
    ) -> Option<R> {
        let point = COLOR_ATTACHMENT0;
        let framebuffer = player.windows.gl.new_framebuffer()?;
        let attached = with_reader(player, |gl, reader| {
            gl.glBindFramebuffer(FRAMEBUFFER, framebuffer);
            match self {
                Self::Renderbuffer(name) => {
                    gl.glFramebufferRenderbuffer(FRAMEBUFFER, point, RENDERBUFFER, name)
                }
                Self::Texture { name, level } => {
                    gl.glFramebufferTexture2D(FRAMEBUFFER, point, TEXTURE_2D, name, level)
                }
            }
            reader.attached(point)
        });
        let result = attached.map(|(size, format)| {
            action(player, &Target { name: self.name(), size, framebuffer, point, format })
        });
        // SAFETY: it reads one name.
        unsafe { player.windows.gl.glDeleteFramebuffers(1, &framebuffer) };
        result
    }
}

/// Its rows run from the top.
pub fn read_stencil(player: &mut Player, framebuffer: u32, size: [u32; 2]) -> Option<Vec<u8>> {
    with_reader(player, |gl, reader| {
        gl.glBindFramebuffer(FRAMEBUFFER, framebuffer);
        Some(reader.read_area([0, 0], size, Aspect::Stencil)?.bytes)
    })
}
