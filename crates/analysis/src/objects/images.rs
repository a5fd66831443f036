//! The storage of an OpenGL texture or renderbuffer, as its calls define it.

use framelight_api::{Group, gl, texels};
use framelight_capture::Call;
use std::fmt;

/// No image is so large that it has more.
const MOST_LEVELS: u64 = 32;
const CUBE_FACES: u32 = 6;

#[derive(Clone, Copy, Default)]
struct Level {
    face: u8,
    number: u8,
    /// `None` if only the driver knows.
    bytes: Option<u64>,
}

#[derive(Clone, Default)]
pub struct Image {
    /// It is 0 while only calls that take no target have named the object.
    pub target: u32,
    /// These three are those of level 0.
    format: u32,
    extent: [u64; 3],
    samples: u64,
    levels: Vec<Level>,
}

/// The target to which the texture is bound that a call with this target means, and the face of it.
pub fn split_target(target: u32) -> (u32, u8) {
    match target.checked_sub(gl::TEXTURE_CUBE_MAP_POSITIVE_X) {
        Some(face) if face < CUBE_FACES => (gl::TEXTURE_CUBE_MAP, face as u8),
        _ => (target, 0),
    }
}

/// The first of these arguments that the call has. A negative one is an error, and counts as absent.
fn number(call: &Call, names: &[&str]) -> Option<u64> {
    names.iter().find_map(|name| call.row().scalar(call.signature, call.signature.position(name)?))?.whole()
}

fn format_and_extent(call: &Call) -> Option<(u32, [u64; 3])> {
    let format = number(call, &["internalformat", "internalFormat"])? as u32;
    let [height, depth] = ["height", "depth"].map(|name| number(call, &[name]).unwrap_or(1));
    Some((format, [number(call, &["width"])?, height, depth]))
}

impl Image {
    pub fn of_target(target: u32) -> Self {
        Self { target, ..Self::default() }
    }

    /// `None` if it has no storage, or any of it has a size that is not known.
    pub fn bytes(&self) -> Option<u64> {
        let mut levels = self.levels.iter().map(|level| level.bytes);
        let first = levels.next()??;
        levels.try_fold(first, |sum, bytes| sum.checked_add(bytes?))?.checked_mul(self.samples.max(1))
    }

    pub fn has_storage(&self) -> bool {
        !self.levels.is_empty()
    }

    fn put(&mut self, level: Level) {
        self.levels.retain(|known| (known.face, known.number) != (level.face, level.number));
        self.levels.push(level);
    }

    /// For `glTexImage2D` and its like.
    pub fn set_level(&mut self, call: &Call, face: u8) {
        let Some((format, extent)) = format_and_extent(call) else { return };
        let Some(level) = number(call, &["level"]).filter(|&level| level < MOST_LEVELS) else { return };
        if level == 0 || self.levels.is_empty() {
            self.format = format;
            self.extent = extent;
        }
        let bytes = number(call, &["imageSize"]).or_else(|| texels::image_bytes(format, extent));
        self.put(Level { face, number: level as u8, bytes });
    }

    /// For `glTexStorage2D`, `glRenderbufferStorage` and their like.
    pub fn set_storage(&mut self, call: &Call) {
        let Some((format, extent)) = format_and_extent(call) else { return };
        self.format = format;
        self.extent = extent;
        self.samples = number(call, &["samples", "colorSamples"]).unwrap_or(0);
        self.levels.clear();
        self.put_levels(0..number(call, &["levels"]).unwrap_or(1).min(MOST_LEVELS));
    }

    pub fn add_mipmaps(&mut self) {
        if self.levels.iter().any(|level| level.number == 0) {
            let longest = self.extent[..self.shrinking_axes()].iter().copied().max().unwrap_or(1);
            self.put_levels(1..u64::from(longest.max(1).ilog2() + 1).min(MOST_LEVELS));
        }
    }

    /// The axes after these count layers, which are as many at every level.
    fn shrinking_axes(&self) -> usize {
        match self.target {
            gl::TEXTURE_1D_ARRAY => 1,
            gl::TEXTURE_3D => 3,
            _ => 2,
        }
    }

    fn put_levels(&mut self, numbers: std::ops::Range<u64>) {
        let faces = if self.target == gl::TEXTURE_CUBE_MAP { CUBE_FACES } else { 1 };
        for number in numbers {
            let mut extent = self.extent;
            for length in &mut extent[..self.shrinking_axes()] {
                *length = (*length >> number).max(1).min(*length);
            }
            for face in 0..faces as u8 {
                self.put(Level {
                    face,
                    number: number as u8,
                    bytes: texels::image_bytes(self.format, extent),
                });
            }
        }
    }
}

impl fmt::Display for Image {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [width, height, depth] = self.extent;
        write!(f, "{width}×{height}")?;
        if depth > 1 {
            write!(f, "×{depth}")?;
        }
        match Group::InternalFormat.name_of(self.format).filter(|_| self.format > 4) {
            Some(name) => write!(f, " {name}")?,
            None => write!(f, " of format {}", self.format)?,
        }
        if self.target == gl::TEXTURE_CUBE_MAP {
            f.write_str(", a cube")?;
        }
        match self.levels.iter().filter(|level| level.face == 0).count() {
            levels @ 2.. => write!(f, ", {levels} levels"),
            _ if self.samples > 1 => write!(f, ", {} samples", self.samples),
            _ => Ok(()),
        }
    }
}
