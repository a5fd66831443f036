//! Runs cairo's commands once through. It holds one reference to each object, until the program's was freed.

use super::backend::Device;
use super::fonts::Fonts;
use super::images;
use super::library::{Cairo, terminated};
use crate::callers::{Caller, MOST_WORDS};
use crate::job::Notes;
use framelight_api::{Function, Handle, Kind, cairo};
use framelight_capture::{Payloads, Value};
use rustc_hash::FxHashMap;
use std::collections::HashSet;
use std::time::{Duration, Instant};

/// What lasts from pass to pass.
pub struct Stage<'a> {
    pub cairo: Cairo,
    pub device: Device,
    pub fonts: Fonts,
    pub payloads: Payloads<'a>,
    pub targets: HashSet<usize>,
}

pub struct Pass<'a, 'b> {
    pub stage: &'b mut Stage<'a>,
    pub notes: Notes,
    /// By the program's address.
    objects: FxHashMap<u64, (Handle, u64)>,
    described: usize,
    /// The largest target so far, with its area, if that is wanted. It is held too.
    pub largest: Option<Option<(u64, u64)>>,
}

pub fn timed<R>(work: impl FnOnce() -> R) -> (R, Duration) {
    let start = Instant::now();
    (work(), start.elapsed())
}

/// A script leaves out the place of a glyph that follows on from the last.
fn place_glyphs(c: &Cairo, cr: u64, glyphs: &mut [u64]) {
    let glyphs: &mut [[u64; 3]] = glyphs.as_chunks_mut().0;
    for place in 1..glyphs.len() {
        if let ([index, x, further], last) = (glyphs[place], glyphs[place - 1])
            && f64::from_bits(x).is_nan()
        {
            let mut extents = [0.0; 6];
            c.cairo_scaled_font_glyph_extents(c.cairo_get_scaled_font(cr), &last, 1, &mut extents);
            glyphs[place] = [
                index,
                (f64::from_bits(last[1]) + extents[4] + f64::from_bits(further)).to_bits(),
                (f64::from_bits(last[2]) + extents[5]).to_bits(),
            ];
        }
    }
}

impl<'a, 'b> Pass<'a, 'b> {
    pub fn new(stage: &'b mut Stage<'a>, keeps_largest: bool) -> Self {
        Self {
            stage,
            notes: Notes::default(),
            objects: FxHashMap::default(),
            described: 0,
            largest: keeps_largest.then_some(None),
        }
    }

    fn release(&self, (kind, object): (Handle, u64)) {
        let c = &self.stage.cairo;
        match kind {
            Handle::Context => c.cairo_destroy(object),
            Handle::Surface => c.cairo_surface_destroy(object),
            Handle::Pattern => c.cairo_pattern_destroy(object),
            Handle::Face => c.cairo_font_face_destroy(object),
            Handle::Font => c.cairo_scaled_font_destroy(object),
            Handle::Options => c.cairo_font_options_destroy(object),
        }
    }

    fn hold(&mut self, address: u64, kind: Handle, object: u64) {
        self.objects.insert(address, (kind, object)).into_iter().for_each(|old| self.release(old));
    }

    pub fn object(&self, kind: Handle, address: u64) -> Option<u64> {
        self.objects.get(&address).filter(|(known, _)| *known == kind).map(|&(_, object)| object)
    }

    /// Documents are written now, and the X server catches up.
    pub fn finish(&mut self) {
        std::mem::take(&mut self.objects)
            .into_values()
            .chain(self.largest.take().flatten().map(|(_, surface)| (Handle::Surface, surface)))
            .for_each(|held| self.release(held));
        self.stage.device.finish(&self.stage.cairo);
    }

    /// `None` if something that it needs is not in the capture.
    pub fn call(
        &mut self,
        function: &Function,
        (caller, address): (Caller, usize),
        values: &[Value],
        result: Option<u64>,
    ) -> Option<Duration> {
        let (mut words, mut memory) = ([0; MOST_WORDS], Vec::<Vec<u64>>::new());
        for (place, (param, value)) in function.params.iter().zip(values).enumerate() {
            words[place] = match (param.kind, value.number.word()) {
                (Kind::Value(_), word) => param
                    .kind
                    .handle()
                    .filter(|&kind| word != 0 || kind != Handle::Face)
                    .map_or(Some(word), |kind| self.object(kind, word))?,
                (_, 0) => 0,
                _ => {
                    // In words for their alignment, and with a NUL after it.
                    let bytes = [&self.stage.payloads.of(value)?[..], &[0; 8]].concat();
                    let mut copy: Vec<_> =
                        bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
                    (param.name == "glyphs").then(|| place_glyphs(&self.stage.cairo, words[0], &mut copy));
                    memory.push(copy);
                    memory[memory.len() - 1].as_ptr() as u64
                }
            };
        }
        // Its picture is still to be taken.
        if function.name == "cairo_surface_finish"
            && self.largest.flatten().is_some_and(|(_, kept)| kept == words[0])
        {
            return Some(Duration::ZERO);
        }
        // SAFETY: the caller is the function's own, its objects are held, and each pointer leads to all that the program's did.
        let (mut made, time) = timed(|| unsafe { caller(address, &words) });
        if let Some(kind) = function.result.and_then(Kind::handle) {
            let c = &self.stage.cairo;
            made = match kind {
                _ if !function.name.contains("_get_") => made,
                Handle::Surface => c.cairo_surface_reference(made),
                Handle::Pattern => c.cairo_pattern_reference(made),
                Handle::Face => c.cairo_font_face_reference(made),
                _ => c.cairo_scaled_font_reference(made),
            };
            self.hold(result.unwrap_or(0), kind, made);
        }
        Some(time)
    }

    fn describe(&mut self, address: u64, [backend, content, format, width, height]: [u32; 5]) {
        let (Stage { cairo: c, device, targets, .. }, size) = (&*self.stage, [width, height]);
        let (format, is_target) = (
            if backend == cairo::IMAGE { format } else { cairo::format_for(content) },
            targets.contains(&self.described),
        );
        let surface = if is_target {
            device.surface(c, format, size)
        } else {
            c.cairo_image_surface_create(format, width, height)
        };
        let area = u64::from(width) * u64::from(height);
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
                return Some(timed(|| self.objects.remove(&address).map(|held| self.release(held))).1);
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
            "flCairoReadback" if self.stage.device.backend == super::Backend::Image => {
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
