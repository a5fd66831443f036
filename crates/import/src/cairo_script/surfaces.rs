//! The operators that make surfaces, and that move pixels between them.

use super::Outcome;
use super::calls::Argument::{self, Data, Word};
use super::calls::Object;
use super::item::{Dictionary, Item};
use super::machine::{BYTES_PER_STEP, Machine};
use super::pixels;
use super::state::{State, Surface, surface_of};
use framelight_api::{Group, Handle, added, cairo};
use std::rc::Rc;

/// What a dictionary says of an image.
struct Image {
    format: u32,
    size: [u32; 2],
    pixels: Option<Vec<u8>>,
}

/// The back end of the program's own surface, if the script names it.
fn backend(dictionary: &Dictionary) -> u32 {
    let Some(Item::Literal(name)) = dictionary.get("type") else { return cairo::SCRIPT };
    let mut backends = Group::CairoSurfaceType.members().map(|(value, _)| value);
    backends
        .find(|&backend| name.eq_ignore_ascii_case(cairo::short_name(Group::CairoSurfaceType, backend)))
        .unwrap_or(cairo::SCRIPT)
}

/// Whether the memory of one image would do for the other.
fn are_alike(a: &Surface, b: &Surface) -> bool {
    let layout = |format| if format == cairo::RGB24 { cairo::ARGB32 } else { format };
    a.size == b.size && layout(a.format) == layout(b.format)
}

impl Machine<'_> {
    fn read_image(&mut self, dictionary: &Dictionary) -> Outcome<Image> {
        let format = dictionary.whole("format").unwrap_or(cairo::ARGB32);
        let size = ["width", "height"].map(|key| dictionary.whole(key).unwrap_or(0));
        let mut image = Image { format, size, pixels: None };
        let Some(source) = dictionary.bytes("source").filter(|_| !size.contains(&0)) else {
            return Ok(image);
        };
        if size.iter().any(|&side| side > cairo::LONGEST_SIDE) {
            return Err(format!("it takes sides of up to {} pixels", cairo::LONGEST_SIDE));
        }
        match dictionary.get("mime-type").as_ref().and_then(Item::text) {
            Some(b"image/png") => {
                let (size, pixels) = pixels::from_png(&source).ok_or("it has a damaged PNG file")?;
                image = Image { format: cairo::ARGB32, size, pixels: Some(pixels) };
            }
            Some(_) => {
                image.pixels = pixels::from_script(&source, format, size);
                if image.pixels.is_none() && !self.has_lost_image {
                    self.has_lost_image = true;
                    self.calls.note_missing(
                        "images that the script holds as files other than PNG are blank".into(),
                    );
                }
            }
            None => {
                image.pixels =
                    Some(pixels::from_script(&source, format, size).ok_or("it has too few pixels")?)
            }
        }
        self.spend_in_procedure(image.pixels.as_ref().map_or(0, Vec::len) / BYTES_PER_STEP)?;
        Ok(image)
    }

    fn describe(&mut self, surface: Surface) -> Rc<Object> {
        let object = self.calls.object(Handle::Surface);
        let [width, height] = surface.size;
        let words = [surface.backend, cairo::content_of(surface.format), surface.format, width, height];
        let mut arguments = vec![Word(object.address)];
        arguments.extend(words.map(|word| Word(word.into())));
        self.calls.add(added::CAIRO_SURFACE, &arguments);
        object.state.replace(State::Surface(surface.into()));
        object
    }

    fn upload(&mut self, surface: &Object, image: Image) {
        let Image { format, size: [width, height], pixels: Some(pixels) } = image else { return };
        let stride = cairo::row_bytes(format, width).unwrap_or(0) as u64;
        let length = pixels.len() as u64;
        let words = [surface.address, 0, 0, format.into(), width.into(), height.into(), stride];
        let mut arguments = Vec::from(words.map(Word));
        arguments.extend([Data(pixels.into()), Word(length)]);
        self.calls.add(added::CAIRO_PIXELS, &arguments);
    }

    pub fn image(&mut self) -> Outcome<()> {
        let [dictionary] = self.take()?;
        let image = self.read_image(dictionary.dictionary()?)?;
        let surface = self.describe(Surface::new(cairo::IMAGE, image.format, image.size));
        self.upload(&surface, image);
        self.push(Item::Object(surface))
    }

    /// Makes a surface that, in a replay, has the back end under test.
    pub fn surface(&mut self) -> Outcome<()> {
        let [dictionary] = self.take()?;
        let dictionary = dictionary.dictionary()?;
        let image = self.read_image(dictionary)?;
        let format = cairo::format_for(dictionary.whole("content").unwrap_or(cairo::COLOR_ALPHA));
        let plain = Surface::new(backend(dictionary), format, image.size);
        let surface = self.describe(Surface { dictionary: Some(dictionary.clone()), ..plain });
        self.upload(&surface, image);
        let surface = Item::Object(surface);
        for (key, function) in [
            ("fallback-resolution", "cairo_surface_set_fallback_resolution"),
            ("device-offset", "cairo_surface_set_device_offset"),
            ("device-scale", "cairo_surface_set_device_scale"),
        ] {
            if let Some([x, y]) = dictionary.numbers(key) {
                self.invoke(function, &[surface.clone(), Item::Real(x as f32), Item::Real(y as f32)])?;
            }
        }
        self.push(surface)
    }

    pub fn similar(&mut self) -> Outcome<()> {
        let [other, width, height, content] = self.take()?;
        let mut content = content.integer()? as u32;
        // Early scripts give a format.
        if content & cairo::COLOR_ALPHA == 0 {
            content = cairo::content_of(content);
        }
        let operands = [other, Item::Integer(content.into()), width, height];
        let similar = self.invoke("cairo_surface_create_similar", &operands)?;
        self.push(similar)
    }

    pub fn record(&mut self) -> Outcome<()> {
        let [content, bounds] = self.take()?;
        let content = content.integer()? as u32;
        let bounds = match bounds.numbers()?[..] {
            [] => Argument::NULL,
            [width, height] => Argument::doubles(&[0.0, 0.0, width, height]),
            [x, y, width, height] => Argument::doubles(&[x, y, width, height]),
            _ => return Err("it needs bounds of 0, 2 or 4 numbers".into()),
        };
        let made = self.calls.call_named("cairo_recording_surface_create", &[Word(content.into()), bounds]);
        let made = made.ok_or("it has no function")?;
        let surface = Surface::new(cairo::RECORDING, cairo::format_for(content), [0; 2]);
        made.state.replace(State::Surface(surface.into()));
        self.push(Item::Object(made))
    }

    fn copy_pixels(&mut self, to: &Item, from: &Item) -> Outcome<()> {
        let to = to.object(Handle::Surface)?.address;
        let from = from.object(Handle::Surface)?.address;
        self.calls.add(added::CAIRO_COPY, &[Word(to), Word(from)]);
        Ok(())
    }

    /// Gives a surface a device offset and scale, unless it has them.
    fn set_device_transform(&mut self, surface: &Item, offset: [f64; 2], scale: [f64; 2]) -> Outcome<()> {
        let Some(known) = surface_of(surface) else { return Ok(()) };
        for (function, old, new) in [
            ("cairo_surface_set_device_scale", known.device_scale.get(), scale),
            ("cairo_surface_set_device_offset", known.device_offset.get(), offset),
        ] {
            if old != new {
                let [x, y] = new.map(|value| Item::Real(value as f32));
                self.invoke(function, &[surface.clone(), x, y])?;
            }
        }
        Ok(())
    }

    /// The image starts as a copy of that part of the surface.
    pub fn map_to_image(&mut self) -> Outcome<()> {
        let [bounds] = self.take()?;
        let surface = self.as_surface(&self.peek(0)?.clone())?;
        let known = surface_of(&surface).ok_or("it needs a surface")?;
        let (corner, size) = match bounds.numbers()?[..] {
            [] => ([0.0; 2], known.size),
            [x, y, width, height] => ([x.floor(), y.floor()], [width.ceil() as u32, height.ceil() as u32]),
            _ => return Err("it needs bounds of 0 or 4 numbers".into()),
        };
        let image = Item::Object(self.describe(Surface::new(cairo::IMAGE, known.format, size)));
        self.set_device_transform(&image, corner.map(|value| -value), [1.0; 2])?;
        self.copy_in_own_pixels(&surface, |machine| machine.copy_pixels(&image, &surface))?;
        self.push(image)
    }

    pub fn unmap_image(&mut self) -> Outcome<()> {
        let [image] = self.take()?;
        let image = self.as_surface(&image)?;
        let surface = self.as_surface(&self.peek(0)?.clone())?;
        self.copy_in_own_pixels(&surface, |machine| machine.copy_pixels(&surface, &image))
    }

    /// Runs `copy` while the surface has no device offset or scale.
    fn copy_in_own_pixels(
        &mut self,
        surface: &Item,
        copy: impl FnOnce(&mut Self) -> Outcome<()>,
    ) -> Outcome<()> {
        let known = surface_of(surface).ok_or("it needs a surface")?;
        let offset = known.device_offset.get();
        let scale = known.device_scale.get();
        self.set_device_transform(surface, [0.0; 2], [1.0; 2])?;
        copy(self)?;
        self.set_device_transform(surface, offset, scale)
    }

    /// As in cairo's interpreter, an image of the same size and format replaces the pixels, and any other
    /// is painted over them.
    pub fn set_source_image(&mut self) -> Outcome<()> {
        let [image] = self.take()?;
        let image = self.as_surface(&image)?;
        let surface = self.as_surface(&self.peek(0)?.clone())?;
        if surface_of(&surface).zip(surface_of(&image)).is_some_and(|(a, b)| are_alike(&a, &b)) {
            return self.copy_in_own_pixels(&surface, |machine| {
                machine.copy_in_own_pixels(&image, |machine| machine.copy_pixels(&surface, &image))
            });
        }
        let cr = self.invoke("cairo_create", &[surface])?;
        self.invoke("cairo_set_source_surface", &[cr.clone(), image, Item::Integer(0), Item::Integer(0)])?;
        self.invoke("cairo_paint", &[cr]).map(drop)
    }
}
