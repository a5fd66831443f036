//! Runs cairo's commands once through. It holds one reference to each object, until the program's was freed.

use super::advances::Advances;
use super::backend::Device;
use super::fonts::Fonts;
use super::held::Held;
use super::images;
use super::library::{Cairo, terminated};
use super::user_fonts::{self, Argument, Glyph, Step};
use crate::callers::{Caller, MOST_WORDS};
use crate::job::Notes;
use framelight_api::{Function, Handle, Kind, cairo};
use framelight_capture::{Payloads, Value};
use rustc_hash::FxHashMap;
use std::collections::HashSet;
use std::rc::Rc;
use std::time::{Duration, Instant};

/// What lasts from pass to pass.
pub struct Stage<'a> {
    pub cairo: Rc<Cairo>,
    pub device: Device,
    pub fonts: Fonts,
    pub payloads: Payloads<'a>,
    pub targets: HashSet<usize>,
    /// This pass's pixels are looked at, for a screenshot or a readback.
    pub needs_pixels: bool,
}

pub struct Pass<'a, 'b> {
    pub stage: &'b mut Stage<'a>,
    pub notes: Notes,
    /// By the program's address.
    objects: FxHashMap<u64, Rc<Held>>,
    /// The objects that exist only while a glyph of a user font is drawn, by address.
    glyph_objects: FxHashMap<u64, Rc<Glyph>>,
    advances: Advances,
    described: usize,
    /// The largest target so far, with its area, if that is wanted. It is held too.
    pub largest: Option<Option<(u64, u64)>>,
}

pub fn timed<R>(work: impl FnOnce() -> R) -> (R, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

/// An array of exactly so many.
fn doubles<const N: usize>(value: &Value) -> Option<[f64; N]> {
    let numbers: Vec<_> = value.elements().map(|number| f64::from_bits(number.word())).collect();
    numbers.try_into().ok()
}

impl<'a, 'b> Pass<'a, 'b> {
    pub fn new(stage: &'b mut Stage<'a>, keeps_largest: bool) -> Self {
        Self {
            stage,
            notes: Notes::default(),
            objects: FxHashMap::default(),
            glyph_objects: FxHashMap::default(),
            advances: Advances::default(),
            described: 0,
            largest: keeps_largest.then_some(None),
        }
    }

    fn hold(&mut self, address: u64, kind: Handle, object: u64) {
        self.objects.insert(address, Held::new(&self.stage.cairo, kind, object).into());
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
        if let Some((_, surface)) = self.largest.take().flatten() {
            self.stage.cairo.cairo_surface_destroy(surface);
        }
        self.stage.device.finish(&self.stage.cairo);
    }

    /// What a pointer led to. It is in words for their alignment, and has a NUL after it.
    fn memory(&mut self, value: &Value) -> Option<Vec<u64>> {
        let bytes = self.stage.payloads.of(value)?;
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
                    if user_fonts::is_user_font(&self.stage.cairo, held) {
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
        target: (Caller, usize),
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
                        self.advances.place(&self.stage.cairo, words[0], &mut copy);
                    }
                    let address = copy.as_ptr() as u64;
                    memory.push(copy);
                    address
                }
            };
        }
        // Its picture is still to be taken.
        if function.name == "cairo_surface_finish"
            && self.largest.flatten().is_some_and(|(_, kept)| kept == words[0])
        {
            return Some(Duration::ZERO);
        }
        let (caller, address) = target;
        // SAFETY: the caller is the function's own, its objects are held, and each pointer leads to all that the program's did.
        let (made, time) = timed(|| unsafe { caller(address, &words) });
        if let Some(held) = Held::result(&self.stage.cairo, function, made) {
            self.objects.insert(result.unwrap_or(0), held.into());
        }
        Some(time)
    }

    fn describe(&mut self, address: u64, [backend, content, format, width, height]: [u32; 5]) {
        let (Stage { cairo: c, device, targets, .. }, size) = (&*self.stage, [width, height]);
        let (format, is_target) = (
            if backend == cairo::IMAGE { format } else { cairo::format_for(content) },
            targets.contains(&self.described),
        );
        // No program pays for clearing its window, and a script may describe the window anew for each draw.
        let is_window_as_image = backend != cairo::IMAGE && device.backend == super::Backend::Image;
        let surface = if is_window_as_image && !self.stage.needs_pixels {
            images::uncleared(c, format, size)
        } else if is_target {
            device.surface(c, format, size)
        } else {
            c.cairo_image_surface_create(format, width, height)
        };
        // cairo refuses a longer side, and gives a surface that shows nothing.
        let is_valid = width.max(height) <= cairo::LONGEST_SIDE;
        let area = if is_valid { u64::from(width) * u64::from(height) } else { 0 };
        if let Some(largest) =
            self.largest.as_mut().filter(|largest| is_target && largest.is_none_or(|(most, _)| area >= most))
        {
            largest
                .replace((area, c.cairo_surface_reference(surface)))
                .inspect(|&(_, old)| c.cairo_surface_destroy(old));
        }
        self.described += 1;
        self.hold(address, Handle::Surface, surface);
    }

    /// Runs a call that the probe added, and returns the time that cairo took over it.
    pub fn run_added(&mut self, name: &str, id: u64, values: &[Value]) -> Option<Duration> {
        let word = |place: usize| values.get(place).map_or(0, |value| value.number.word());
        let (address, surface) = (word(0), self.object(Handle::Surface, word(0)));
        match name {
            "flCairoSurface" => {
                return Some(
                    timed(|| self.describe(address, std::array::from_fn(|place| word(1 + place) as u32))).1,
                );
            }
            "flCairoEnd" => {
                self.glyph_objects.remove(&address);
                let ((), took) = timed(|| drop(self.objects.remove(&address)));
                return Some(took);
            }
            "flCairoUserFace" => {
                let characters = self
                    .stage
                    .payloads
                    .of(values.get(2)?)
                    .map(|bytes| bytes.as_chunks().0.iter().copied().map(u32::from_le_bytes).collect());
                let face = user_fonts::create(&self.stage.cairo, doubles(&values[1]), characters);
                self.objects.insert(address, face.into());
            }
            "flCairoGlyph" => {
                let face = self.object(Handle::Face, address)?;
                let extents = doubles(values.get(3)?);
                let glyph = user_fonts::add_glyph(&self.stage.cairo, face, word(1), word(2), extents)?;
                self.glyph_objects.insert(word(2), glyph);
            }
            "flCairoPixels" => {
                let (surface, data) = (surface?, self.stage.payloads.of(values.get(7)?)?);
                return Some(
                    timed(|| {
                        images::put(
                            &self.stage.cairo,
                            surface,
                            std::array::from_fn(|place| word(1 + place) as u32),
                            &data,
                        )
                    })
                    .1,
                );
            }
            "flCairoCopy" => {
                return surface.zip(self.object(Handle::Surface, word(1))).map(|(surface, source)| {
                    timed(|| images::copy(&self.stage.cairo, surface, source, [0.0; 2])).1
                });
            }
            // Other back ends draw other pixels.
            "flCairoReadback"
                if self.stage.device.backend == super::Backend::Image && self.stage.needs_pixels =>
            {
                let is_same = images::hash(&self.stage.cairo, surface?) == Some(word(1));
                (self.notes.readbacks, self.notes.changed_readbacks) =
                    (self.notes.readbacks + 1, self.notes.changed_readbacks + u64::from(!is_same));
                self.notes.first_changed_readback =
                    self.notes.first_changed_readback.or((!is_same).then(|| id.saturating_sub(1)));
            }
            "flCairoFace" => {
                let (Stage { cairo: c, fonts, payloads, .. }, [_, pattern, _, _, file, _]) =
                    (&mut *self.stage, values)
                else {
                    return None;
                };
                let key = [
                    pattern.kept(),
                    file.kept(),
                    file.pieces().as_flattened(),
                    &word(2).to_le_bytes(),
                    &word(3).to_le_bytes(),
                ]
                .concat();
                let face = fonts.face(c, key, pattern.kept(), [word(2), word(3)], || {
                    payloads.of(file).map(|data| data.to_vec()).filter(|data| !data.is_empty())
                })?;
                self.hold(address, Handle::Face, face);
            }
            "flCairoOptions" => {
                let c = &self.stage.cairo;
                let options = c.cairo_font_options_create();
                let setters = [
                    Cairo::cairo_font_options_set_antialias,
                    Cairo::cairo_font_options_set_subpixel_order,
                    Cairo::cairo_font_options_set_hint_style,
                    Cairo::cairo_font_options_set_hint_metrics,
                ];
                (1..).zip(setters).for_each(|(place, set)| set(c, options, word(place) as u32));
                values.get(5).filter(|value| value.has_data()).inspect(|value| {
                    c.cairo_font_options_set_variations(options, &terminated(value.kept())[0])
                });
                self.hold(address, Handle::Options, options);
            }
            _ => {}
        }
        Some(Duration::ZERO)
    }
}
