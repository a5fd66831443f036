//! Runs cairo's commands once through. It holds one reference to each object, until the program's was freed.

use super::advances::Advances;
use super::backend::Device;
use super::fonts::Fonts;
use super::held::Held;
use super::images;
use super::library::{Cairo, terminated};
use super::user_fonts::{self, Argument, Glyph, Step};
use crate::Fidelity;
use crate::callers::{MOST_WORDS, Target};
use framelight_api::{CairoHook, Function, Handle, Hook, Kind, added, cairo};
use framelight_capture::{CallId, Payloads, Value};
use rustc_hash::FxHashMap;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// What lasts from pass to pass.
pub struct Resources<'a> {
    pub cairo: Rc<Cairo>,
    pub device: Device,
    pub fonts: Fonts,
    pub payloads: Payloads<'a>,
    /// The described surfaces that are drawn on, by their order.
    pub targets: HashSet<usize>,
    /// This pass's pixels are looked at, for a screenshot or a readback.
    pub needs_pixels: bool,
}

pub struct Pass<'a, 'b> {
    pub resources: &'b mut Resources<'a>,
    pub fidelity: Fidelity,
    /// By the program's address.
    objects: FxHashMap<u64, Rc<Held>>,
    /// The objects that exist only while a glyph of a user font is drawn, by address.
    glyph_objects: FxHashMap<u64, Rc<Glyph>>,
    advances: Advances,
    /// How many surfaces added calls have described.
    described: usize,
    /// A capture without frames has one screenshot, which is of its largest target.
    keeps_largest: bool,
    pub largest: Option<Largest>,
}

#[derive(Clone, Copy)]
pub struct Largest {
    area: u64,
    /// It has a reference of its own.
    pub surface: u64,
}

pub fn time_of(work: impl FnOnce()) -> Duration {
    let start = Instant::now();
    work();
    start.elapsed()
}

/// An array of exactly so many.
fn doubles<const N: usize>(value: &Value) -> Option<[f64; N]> {
    let numbers: Vec<_> = value.elements().map(|number| f64::from_bits(number.word())).collect();
    numbers.try_into().ok()
}

impl<'a, 'b> Pass<'a, 'b> {
    pub fn new(resources: &'b mut Resources<'a>, keeps_largest: bool) -> Self {
        Self {
            resources,
            fidelity: Fidelity::default(),
            objects: FxHashMap::default(),
            glyph_objects: FxHashMap::default(),
            advances: Advances::default(),
            described: 0,
            keeps_largest,
            largest: None,
        }
    }

    fn hold(&mut self, address: u64, kind: Handle, object: u64) {
        self.objects.insert(address, Held::new(&self.resources.cairo, kind, object).into());
    }

    fn held(&self, kind: Handle, address: u64) -> Option<&Rc<Held>> {
        self.objects.get(&address).filter(|held| held.kind == kind)
    }

    pub fn object(&self, kind: Handle, address: u64) -> Option<u64> {
        Some(self.held(kind, address)?.object)
    }

    /// Documents are written now, and the X server catches up.
    pub fn finish(&mut self) {
        self.objects.clear();
        self.glyph_objects.clear();
        self.advances = Advances::default();
        if let Some(Largest { surface, .. }) = self.largest.take() {
            self.resources.cairo.cairo_surface_destroy(surface);
        }
        self.resources.device.finish(&self.resources.cairo);
    }

    /// What a pointer led to. It is in words for their alignment, and has a NUL after it.
    fn memory(&mut self, value: &Value) -> Option<Vec<u64>> {
        let bytes = self.resources.payloads.of(value)?;
        let (whole, rest) = bytes.as_chunks();
        let mut last = [0; 8];
        last[..rest.len()].copy_from_slice(rest);
        Some(whole.iter().chain([&last]).map(|&word| u64::from_le_bytes(word)).collect())
    }

    /// The glyph that a call helps to draw, if it does.
    fn glyph_of(&self, function: &Function, values: &[Value]) -> Option<Rc<Glyph>> {
        if self.glyph_objects.is_empty() {
            return None;
        }
        let mut objects =
            function.params.iter().zip(values).filter(|(param, _)| param.kind.handle().is_some());
        objects.find_map(|(_, value)| self.glyph_objects.get(&value.number.word())).cloned()
    }

    /// The arguments of a call that is kept for when cairo asks for its glyph.
    fn kept_arguments(&mut self, function: &Function, values: &[Value]) -> Option<Vec<Argument>> {
        let mut arguments = Vec::new();
        for (param, value) in function.params.iter().zip(values) {
            let word = value.number.word();
            arguments.push(match (param.kind, param.kind.handle()) {
                (_, Some(kind)) if self.glyph_objects.contains_key(&word) => Argument::Local(kind, word),
                (_, Some(kind)) => {
                    let held = self.held(kind, word)?;
                    if user_fonts::is_user_font(&self.resources.cairo, held) {
                        return None;
                    }
                    Argument::Object(held.clone())
                }
                (Kind::Value(_), _) => Argument::Word(word),
                _ if word == 0 => Argument::Word(0),
                _ => Argument::Memory(self.memory(value)?),
            });
        }
        Some(arguments)
    }

    /// `None` if something that it needs is not in the capture.
    pub fn call(
        &mut self,
        function: &'static Function,
        target: Target,
        values: &[Value],
        result: Option<u64>,
    ) -> Option<Duration> {
        if let Some(glyph) = self.glyph_of(function, values) {
            let arguments = self.kept_arguments(function, values)?;
            glyph.steps.borrow_mut().push(Step { function, target, arguments, result: result.unwrap_or(0) });
            if let Some(address) = result {
                self.glyph_objects.insert(address, glyph);
            }
            return Some(Duration::ZERO);
        }
        let mut words = [0; MOST_WORDS];
        let mut memory = Vec::new();
        for (place, (param, value)) in function.params.iter().zip(values).enumerate() {
            words[place] = match (param.kind, value.number.word()) {
                (Kind::Value(_), word) => param
                    .kind
                    .handle()
                    .filter(|&kind| word != 0 || kind != Handle::Face)
                    .map_or(Some(word), |kind| self.object(kind, word))?,
                (_, 0) => 0,
                _ => {
                    let mut copy = self.memory(value)?;
                    if param.name == "glyphs" {
                        self.advances.place(&self.resources.cairo, words[0], &mut copy);
                    }
                    let address = copy.as_ptr() as u64;
                    memory.push(copy);
                    address
                }
            };
        }
        // Its picture is still to be taken.
        if function.hook == Hook::Cairo(CairoHook::Finish)
            && self.largest.is_some_and(|largest| largest.surface == words[0])
        {
            return Some(Duration::ZERO);
        }
        let start = Instant::now();
        // SAFETY: the caller is the function's own, its objects are held, and each pointer leads to all that the program's did.
        let made = unsafe { target.call(&words) };
        let time = start.elapsed();
        if let Some(held) = Held::result(&self.resources.cairo, function, made) {
            self.objects.insert(result.unwrap_or(0), held.into());
        }
        Some(time)
    }

    fn describe(&mut self, address: u64, [backend, content, format, width, height]: [u32; 5]) {
        let Resources { cairo: c, device, targets, .. } = &*self.resources;
        let size = [width, height];
        let format = if backend == cairo::IMAGE { format } else { cairo::format_for(content) };
        let is_target = targets.contains(&self.described);
        // No program pays for clearing its window, and a script may describe the window anew for each draw.
        let is_window_as_image = backend != cairo::IMAGE && device.backend == super::Backend::Image;
        let surface = if is_window_as_image && !self.resources.needs_pixels {
            images::uncleared(c, format, size)
        } else if is_target {
            device.surface(c, format, size)
        } else {
            c.cairo_image_surface_create(format, width, height)
        };
        // cairo refuses a longer side, and gives a surface that shows nothing.
        let is_valid = width.max(height) <= cairo::LONGEST_SIDE;
        let area = if is_valid { u64::from(width) * u64::from(height) } else { 0 };
        if self.keeps_largest && is_target && self.largest.is_none_or(|largest| area >= largest.area) {
            let largest = Largest { area, surface: c.cairo_surface_reference(surface) };
            if let Some(old) = self.largest.replace(largest) {
                c.cairo_surface_destroy(old.surface);
            }
        }
        self.described += 1;
        self.hold(address, Handle::Surface, surface);
    }

    /// Runs a call that the probe added, and returns the time that cairo took over it.
    pub fn run_added(&mut self, number: usize, id: CallId, values: &[Value]) -> Option<Duration> {
        let word = |place: usize| values.get(place).map_or(0, |value| value.number.word());
        let address = word(0);
        let surface = self.object(Handle::Surface, address);
        let mut time = Duration::ZERO;
        match number {
            added::CAIRO_SURFACE => {
                let description = std::array::from_fn(|place| word(1 + place) as u32);
                time = time_of(|| self.describe(address, description));
            }
            added::CAIRO_END => {
                self.glyph_objects.remove(&address);
                time = time_of(|| drop(self.objects.remove(&address)));
            }
            added::CAIRO_USER_FACE => {
                let characters = self.resources.payloads.of(values.get(2)?);
                let characters = characters
                    .map(|bytes| bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect());
                let face = user_fonts::create(&self.resources.cairo, doubles(&values[1]), characters);
                self.objects.insert(address, face.into());
            }
            added::CAIRO_GLYPH => {
                let face = self.object(Handle::Face, address)?;
                let extents = doubles(values.get(3)?);
                let glyph = user_fonts::add_glyph(&self.resources.cairo, face, word(1), word(2), extents)?;
                self.glyph_objects.insert(word(2), glyph);
            }
            added::CAIRO_PIXELS => {
                let surface = surface?;
                let data = self.resources.payloads.of(values.get(7)?)?;
                let layout = std::array::from_fn(|place| word(1 + place) as u32);
                time = time_of(|| images::put(&self.resources.cairo, surface, layout, &data));
            }
            added::CAIRO_COPY => {
                let surface = surface?;
                let source = self.object(Handle::Surface, word(1))?;
                time = time_of(|| images::copy(&self.resources.cairo, surface, source, [0.0; 2]));
            }
            // Other back ends draw other pixels.
            added::CAIRO_READBACK
                if self.resources.device.backend == super::Backend::Image && self.resources.needs_pixels =>
            {
                let is_same = images::hash(&self.resources.cairo, surface?) == Some(word(1));
                self.fidelity.add_readback(id, is_same);
            }
            added::CAIRO_FACE => {
                let face = self.font_face(values)?;
                self.hold(address, Handle::Face, face);
            }
            added::CAIRO_OPTIONS => {
                let c = &self.resources.cairo;
                let options = c.cairo_font_options_create();
                c.cairo_font_options_set_antialias(options, word(1) as u32);
                c.cairo_font_options_set_subpixel_order(options, word(2) as u32);
                c.cairo_font_options_set_hint_style(options, word(3) as u32);
                c.cairo_font_options_set_hint_metrics(options, word(4) as u32);
                if let Some(variations) = values.get(5).filter(|value| value.has_data()) {
                    c.cairo_font_options_set_variations(options, &terminated(variations.kept())[0]);
                }
                self.hold(address, Handle::Options, options);
            }
            _ => {}
        }
        Some(time)
    }

    /// The face that an added call describes.
    fn font_face(&mut self, values: &[Value]) -> Option<u64> {
        let [_, pattern, index, flags, file, _] = values else { return None };
        let index = index.number.word();
        let flags = flags.number.word();
        let key = [
            pattern.kept(),
            file.kept(),
            file.pieces().as_flattened(),
            &index.to_le_bytes(),
            &flags.to_le_bytes(),
        ]
        .concat();
        let Resources { cairo, fonts, payloads, .. } = &mut *self.resources;
        let read_file = || payloads.of(file).map(|data| data.to_vec()).filter(|data| !data.is_empty());
        fonts.face(cairo, key, pattern.kept(), [index, flags], read_file)
    }
}
